//! Rulings in words. Outcomes are listed in herd's format, so that its users' scripts can read them.

use std::collections::BTreeSet;

use warpsift_models::cat::Edge;
use warpsift_models::litmus::{
    Coverage, Execution, Fate, MAX_ROUNDS, Outcomes, Quantifier, Question, Test, holds_in,
};

use super::{Ruling, step_name, written};
use crate::render::{aligned, printable};

/// One ruling: its outcomes if it has them, its answer, and the reason.
pub fn describe(heading: &str, test: &Test, ruling: &Ruling) -> String {
    let mut lines = ruling.outcomes.as_ref().map_or(Vec::new(), |it| listing(test, ruling, it));
    let (question, judge) = (ruling.question.name(), &ruling.judge);
    lines.push(format!("{heading}: {question} is {} under {judge}", answer_word(ruling)));
    lines.extend(reasons(test, ruling).into_iter().map(|line| format!("  {line}")));
    printable(&(lines.join("\n") + "\n")).into_owned()
}

/// A table of several judges' answers, and of the outcomes on which they differ.
pub fn comparison(heading: &str, test: &Test, rulings: &[Ruling]) -> String {
    let row = |first: String, cell: &dyn Fn(&Ruling) -> String| {
        [first].into_iter().chain(rulings.iter().map(cell)).collect::<Vec<_>>()
    };
    let question = rulings.first().map_or("", |ruling| ruling.question.name());
    let mut rows = vec![
        row(heading.to_owned(), &|ruling| ruling.judge.clone()),
        row(format!("  {question}"), &|ruling| answer_word(ruling).to_owned()),
    ];
    let lists: Vec<_> = rulings.iter().filter_map(|ruling| ruling.outcomes.as_ref()).collect();
    let all: BTreeSet<_> = lists.iter().flat_map(|list| &list.states).collect();
    let (agreed, disputed): (Vec<_>, Vec<_>) =
        all.into_iter().partition(|state| lists.iter().all(|list| list.states.contains(*state)));
    rows.extend(disputed.into_iter().map(|state| {
        let cell = |ruling: &Ruling| {
            match &ruling.outcomes {
                Some(list) if list.states.contains(state) => "allowed",
                Some(list) if list.coverage == Coverage::All => "-",
                _ => "unknown",
            }
            .to_owned()
        };
        row(format!("  {}", state_line(test, state)), &cell)
    }));
    let mut lines = Vec::from_iter(aligned(&rows).lines().map(String::from));
    if lists.len() == rulings.len() {
        lines.push(format!("  outcomes that all allow: {}", agreed.len()));
    }
    printable(&(lines.join("\n") + "\n")).into_owned()
}

/// The answer as a plain sentence, which says what can happen and not whether a clause is true.
pub fn verdict(test: &Test, ruling: &Ruling) -> String {
    let judge = &ruling.judge;
    let Some(holds) = ruling.holds() else {
        return format!("Unknown under {judge}: the search reached its limit first");
    };
    let quantifier = test.condition.as_ref().map(|condition| condition.quantifier);
    let (word, meaning) = match (ruling.question, quantifier, holds) {
        (Question::RaceFree, _, true) => ("Race-free", "no execution has a data race"),
        (Question::RaceFree, _, false) => ("Racy", "some execution has a data race"),
        (Question::Terminates(_), _, true) => ("Terminates", "every run ends"),
        (Question::Terminates(_), _, false) => ("May hang", "some run never ends"),
        (_, Some(Quantifier::Exists), true) | (_, Some(Quantifier::NotExists), false) => {
            ("Allowed", "some execution ends with the outcome in question")
        }
        (_, Some(Quantifier::Exists | Quantifier::NotExists), _) => {
            ("Forbidden", "no execution ends with the outcome in question")
        }
        (.., true) => ("Guaranteed", "every execution meets the condition"),
        (.., false) => ("Not guaranteed", "some execution breaks the condition"),
    };
    let bound = if ruling.answer.coverage == Coverage::All { "" } else { ", in a bounded search" };
    format!("{word} under {judge}{bound}: {meaning}")
}

fn answer_word(ruling: &Ruling) -> &'static str {
    match (ruling.answer.coverage, ruling.answer.holds) {
        (Coverage::Stopped, _) => "unknown",
        (Coverage::Rounds | Coverage::Orders, true) => "true (bounded)",
        (Coverage::Rounds | Coverage::Orders, false) => "false (bounded)",
        (Coverage::All, true) => "true",
        (Coverage::All, false) => "false",
    }
}

pub(crate) fn state_line(test: &Test, state: &[i32]) -> String {
    let values = test.observed().into_iter().zip(state);
    values.map(|(it, value)| format!("{}={value};", test.name_of(it))).collect::<Vec<_>>().join(" ")
}

/// Where herd counts executions, this counts outcomes.
fn listing(test: &Test, ruling: &Ruling, outcomes: &Outcomes) -> Vec<String> {
    let kind = match test.condition.as_ref().map(|condition| condition.quantifier) {
        Some(Quantifier::Exists) => "Allowed",
        Some(Quantifier::NotExists) => "Forbidden",
        Some(Quantifier::Forall) | None => "Required",
    };
    let count = outcomes.states.len();
    let mut lines = vec![format!("Test {} {kind}", test.name), format!("States {count}")];
    lines.extend(outcomes.states.iter().map(|state| state_line(test, state)));
    if outcomes.coverage != Coverage::All {
        lines.push("Incomplete: there may be more states".to_owned());
    } else if let Some(condition) =
        test.condition.as_ref().filter(|_| ruling.question == Question::Condition)
    {
        let observed = test.observed();
        let positive = outcomes
            .states
            .iter()
            .filter(|it| holds_in(&condition.proposition, &observed, it))
            .count();
        let negative = count - positive;
        let how_often = match (positive, negative) {
            (0, _) => "Never",
            (_, 0) => "Always",
            _ => "Sometimes",
        };
        lines.push(if ruling.answer.holds { "Ok" } else { "No" }.to_owned());
        lines.push(format!("Condition {}", condition.text));
        lines.push(format!("Observation {} {how_often} {positive} {negative}", test.name));
    }
    lines.push(String::new());
    lines
}

pub(crate) fn reasons(test: &Test, ruling: &Ruling) -> Vec<String> {
    let mut lines = match ruling.answer.coverage {
        Coverage::All => Vec::new(),
        Coverage::Rounds => {
            vec![format!("a loop that is not idle was followed for only {MAX_ROUNDS} more rounds")]
        }
        Coverage::Orders => vec!["the machine left out some load buffering".to_owned()],
        Coverage::Stopped => vec!["the search reached its limit first".to_owned()],
    };
    if let Some(execution) = ruling.execution() {
        lines.push(format!("{}:", caption(test, ruling.question, execution)));
        lines.extend(steps(test, execution));
        if let Some(violation) = execution.violation.as_ref().filter(|it| !it.path.is_empty()) {
            let is_cycle = violation.path[0].from == violation.path[violation.path.len() - 1].to;
            lines.push(format!(
                "{}: {}",
                if is_cycle { "cycle" } else { "path" },
                chain(&violation.path)
            ));
        }
    }
    lines
}

/// What an execution shows.
pub(super) fn caption(test: &Test, question: Question, execution: &Execution) -> String {
    let state = state_line(test, &execution.outcome);
    match (&execution.violation, execution.race, question) {
        (Some(violation), ..) => {
            format!("the axiom `{}` forbids {state} as in this execution", violation.axiom)
        }
        (_, Some((a, b)), _) => {
            format!("{} and {} race in this execution", step_name(a), step_name(b))
        }
        (.., Question::RaceFree) => "this execution has a race".to_owned(),
        (.., Question::Terminates(_)) => "this run never ends".to_owned(),
        (.., Question::Condition) => format!("this execution ends with {state}"),
    }
}

pub(super) fn fate_words(fate: Fate) -> Option<&'static str> {
    match fate {
        Fate::Finishes => None,
        Fate::Loops => Some("goes on looping"),
        Fate::Blocked => Some("is blocked at a barrier"),
        Fate::Starves => Some("could run, and is not scheduled"),
        Fate::Waits => Some("never starts"),
    }
}

fn steps(test: &Test, execution: &Execution) -> Vec<String> {
    let source = |edge: &Edge| match execution.steps[edge.from].thread {
        Some(_) => Some(format!("{} from {}", edge.relation, step_name(edge.from))),
        None => (edge.relation == "rf").then(|| "initial value".to_owned()),
    };
    let mut lines = Vec::new();
    for (thread, (own, &fate)) in test.threads.iter().zip(&execution.fates).enumerate() {
        let steps = execution.steps.iter().enumerate().filter(|(_, it)| it.thread == Some(thread));
        lines
            .push((Some(format!("  {} {}", own.name, fate_words(fate).unwrap_or(""))), Vec::new()));
        lines.extend(steps.map(|(index, step)| {
            let sources: Vec<_> =
                execution.edges.iter().filter(|it| it.to == index).filter_map(source).collect();
            let name = format!("    {}", step_name(index));
            (
                None,
                vec![
                    name,
                    written(test, step.span.clone()),
                    step.action.clone(),
                    sources.join(", "),
                ],
            )
        }));
    }
    let (headings, rows): (Vec<_>, Vec<_>) = lines.into_iter().unzip();
    let line = |(heading, row): (Option<String>, &str)| {
        heading.as_deref().unwrap_or(row).trim_end().to_owned()
    };
    headings.into_iter().zip(aligned(&rows).lines()).map(line).collect()
}

/// `a -po-> b -rf-> c`. An edge that is followed backwards points that way.
fn chain(path: &[Edge]) -> String {
    let is_backwards = path.get(1).is_some_and(|next| ![next.from, next.to].contains(&path[0].to));
    let mut at = if is_backwards { path[0].to } else { path[0].from };
    let mut text = step_name(at);
    for Edge { from, to, relation } in path {
        let arrow = if at == *from { format!("-{relation}->") } else { format!("<-{relation}-") };
        at = if at == *from { *to } else { *from };
        text += &format!(" {arrow} {}", step_name(at));
    }
    text
}
