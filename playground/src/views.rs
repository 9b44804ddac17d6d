//! What `check`, `barriers`, `barriers --fix`, `litmus` and `learn --judge` say of a text.

use std::cell::RefCell;
use std::collections::HashMap;
use std::collections::hash_map::Entry;

use serde::Serialize;
use warpsift::audit::{self, Audited};
use warpsift::html::{Page, Section};
use warpsift::ir::InputError;
use warpsift::learn::{self, Lesson};
use warpsift::litmus::{self, Judge, Subject};
use warpsift::models::litmus::Question;
use warpsift::render::{self, Transcript, plain};
use warpsift::sim::Options;
use warpsift::{Input, Loader, Outcome, Pending, Status, repair};

use crate::marks::{Mark, Marks};
use crate::state::{Language, State, View};

thread_local! {
    /// By lesson. An exercise is marked at every key.
    static JUDGES: RefCell<HashMap<&'static str, learn::Judge>> = RefCell::default();
}

#[derive(Default, Serialize)]
pub struct Answer {
    status: Status,
    /// It says what a model allows, which may be a race, and so must not look clean.
    is_neutral: bool,
    /// One line.
    summary: String,
    /// What the command's page has under its title.
    html: String,
    /// What the command prints.
    text: String,
    marks: Vec<Mark>,
    /// The input with its repair, if there is one.
    repaired: Option<String>,
}

impl Answer {
    fn new(status: Status, summary: String, page: &Page, text: &str) -> Self {
        Answer { status, summary, html: page.body(), text: plain(text), ..Answer::default() }
    }

    pub fn of_error(error: &InputError) -> Self {
        let text = render::error(error);
        Answer::new(Status::Error, error.to_string(), &page_of([Section::of_text(&text)]), &text)
    }
}

fn page_of(sections: impl IntoIterator<Item = Section>) -> Page {
    Page::new("", sections.into_iter().collect())
}

fn summary_of(outcome: &Outcome) -> String {
    outcome.result.as_ref().map_or_else(InputError::to_string, render::summary)
}

/// Runs `work`, and marks its error in the editor too.
fn marked(input: &Input, work: impl FnOnce(&mut Marks) -> Result<Answer, InputError>) -> Answer {
    let mut marks = Marks::new(input);
    let answer = work(&mut marks).unwrap_or_else(|error| {
        marks.add_error(&error);
        Answer::of_error(&error)
    });
    Answer { marks: marks.finish(), ..answer }
}

pub fn judge(lesson: &Lesson, text: &str) -> Answer {
    let input = Input::new(&format!("{}.sift", lesson.name), text);
    marked(&input, |marks| {
        let mark = JUDGES.with_borrow_mut(|judges| match judges.entry(lesson.name) {
            Entry::Occupied(judge) => judge.get().mark(&input),
            Entry::Vacant(room) => {
                room.insert(learn::Judge::new(lesson, &Options::default())?).mark(&input)
            }
        })?;
        let mut page = page_of([]);
        if let learn::Mark::Faulty { outcome, replays, .. } = &mark {
            marks.add_outcome(outcome);
            let findings = outcome.result.iter().flat_map(|report| &report.findings).enumerate();
            findings.for_each(|(at, it)| page.add(Section::of_finding(it, replays.get(at), None)));
        }
        Ok(Answer::new(mark.status(), mark.sentence(), &page, ""))
    })
}

/// `progress` is told of each of several cases as it begins.
pub fn answer(state: &State, progress: &dyn Fn(String)) -> Answer {
    let input = &state.input();
    marked(input, |marks| {
        let (language, (options, flags)) = (state.language()?, state.options()?);
        let run = Run { input, loader: state.loader()?, options, flags, progress };
        match state.view(language) {
            View::Check => Ok(run.check(marks)),
            View::Audit => Ok(run.audit(marks)),
            View::Repair => run.repair(marks),
            View::Outcomes => run.outcomes(state, language),
        }
    })
}

struct Run<'a> {
    input: &'a Input,
    loader: Loader,
    options: Options,
    /// Those that a replay needs too.
    flags: Vec<String>,
    progress: &'a dyn Fn(String),
}

impl Run<'_> {
    fn cases(&self) -> impl Iterator<Item = Pending> {
        let cases = self.loader.list_text(self.input);
        let total = cases.len();
        cases.into_iter().zip(1..).map(move |(case, number): (Pending, usize)| {
            if total > 1 {
                (self.progress)(format!("case {number} of {total}"));
            }
            case
        })
    }

    fn check(&self, marks: &mut Marks) -> Answer {
        let options = Options { leaves_early: true, ..self.options.clone() };
        let (mut page, mut transcript) = (page_of([]), Transcript::default());
        let (mut text, mut summary) = (String::new(), String::new());
        for pending in self.cases() {
            let (outcome, replays) = match pending.with_best_guess(&options).load() {
                Ok(mut case) => case.illustrate(&options),
                Err(outcome) => (*outcome, Vec::new()),
            };
            marks.add_outcome(&outcome);
            page.add_check(&outcome, &replays, &self.flags);
            let (status, report) = (Status::from(&outcome), render::outcome(&outcome, &self.flags));
            // The command prints an error on its other stream, with no gap round it.
            if status == Status::Error {
                transcript.count(status);
                text += &report;
            } else {
                text += &transcript.add(status, &report);
            }
            summary = summary_of(&outcome);
        }
        text += &transcript.ending();
        Answer::new(transcript.status(), transcript.total().unwrap_or(summary), &page, &text)
    }

    fn audit(&self, marks: &mut Marks) -> Answer {
        let cases = Vec::from_iter(self.cases().map(|it| Audited::new(it.load(), &self.options)));
        let (mut transcript, mut text) = (Transcript::default(), String::new());
        for case in &cases {
            marks.add_outcome(&case.outcome);
            transcript.count((&case.outcome).into());
            text += &case.text(&self.flags);
        }
        text += &audit::across_cases(&cases);
        let summary = transcript.total().unwrap_or_else(|| summary_of(&cases[0].outcome));
        Answer::new(transcript.status(), summary, &audit::page("", &cases, &self.flags), &text)
    }

    fn repair(&self, marks: &mut Marks) -> Result<Answer, InputError> {
        let cases = self.loader.load_text(self.input)?;
        let repair = repair::repair(&self.loader, &cases, &self.options)?;
        let (mut transcript, mut text) = (Transcript::default(), String::new());
        for case in &repair.cases {
            marks.add_outcome(&case.before);
            transcript.count((&case.after).into());
            text += &repair::describe(case, &self.flags, &self.options);
        }
        text += &repair::patches(&repair);
        let summary = match (repair.is_clean(), repair.patch.is_empty()) {
            (true, true) => "nothing to repair",
            (true, false) => "this patch makes it clean",
            (false, true) => "no repair was found",
            (false, false) => "this patch makes only some cases clean",
        };
        // The patch leaves the text with its findings until it is applied.
        let status = if repair.patch.is_empty() { transcript.status() } else { Status::Findings };
        let answer =
            Answer::new(status, summary.into(), &page_of([Section::of_text(&text)]), &text);
        Ok(Answer { repaired: (!repair.patch.is_empty()).then_some(repair.text), ..answer })
    }

    fn outcomes(&self, state: &State, language: Language) -> Result<Answer, InputError> {
        let subjects = match language {
            Language::Litmus => vec![Subject::of_text(self.input)?],
            _ => {
                let cases = self.loader.load_text(self.input)?.into_iter();
                cases.map(Subject::of_case).collect::<Result<_, _>>()?
            }
        };
        let unknown = |name| InputError::new(format!("there is no question `{name}`"));
        let asked =
            state.choice("question").map(|it| Question::named(it).ok_or_else(|| unknown(it)));
        let asked = asked.transpose()?;
        let (mut page, mut text, mut status) = (page_of([]), String::new(), Status::Clean);
        let mut summary = format!("the outcomes of {} cases", subjects.len());
        for subject in &subjects {
            let request = litmus::Request {
                question: asked.unwrap_or(subject.usual_question()),
                lists_outcomes: asked.is_none(),
                explains: true,
            };
            let judge = Judge::named(state.choice("model").unwrap_or(subject.default_model))?;
            let (test, heading) = (&subject.test, [&self.input.path[..], &subject.case].join(" "));
            let ruling = judge.rule(test, request, &self.options.monitor)?;
            for warning in &test.warnings {
                page.add(Section::of_places(&format!("warning: {warning}"), &[]));
            }
            page.add(Section::of_litmus(heading.trim_end(), test, &ruling));
            text += &(litmus::describe(heading.trim_end(), test, &ruling) + "\n");
            if !ruling.is_complete() {
                status = Status::Inconclusive;
            }
            if subjects.len() == 1 {
                summary = litmus::verdict(test, &ruling);
            }
        }
        let is_neutral = status == Status::Clean;
        Ok(Answer { is_neutral, ..Answer::new(status, summary, &page, &text) })
    }
}
