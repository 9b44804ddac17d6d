//! A replay as text: a line for each step, and a column for each thread.

use warpsift_sim::timeline::{Action, Edge, EdgeKind, Replay, Step, Timeline, WaitGraph};

use super::aligned;
use super::printable;

/// The finding, then its runs, then who waits for whom.
pub fn replay(replay: &Replay) -> String {
    let runs = replay.timelines.iter().map(timeline);
    let blocks = runs.chain(replay.waits.iter().map(waits));
    blocks.fold(super::finding(&replay.finding, None), |text, block| {
        format!("{text}\n{}", printable(&block))
    })
}

fn timeline(timeline: &Timeline) -> String {
    let names = timeline.rows.iter().map(|row| row.name.clone());
    let mut lines = vec![["step".into(), "line".into()].into_iter().chain(names).collect()];
    for (index, step) in timeline.steps.iter().enumerate() {
        if step.folded > 0 {
            lines.push(vec!["...".into(), String::new(), format!("{} more", step.folded)]);
        }
        if step.action != Action::Result {
            lines.push(line(timeline, index, step));
        }
    }
    let table: String = aligned(&lines).lines().map(|line| format!("  {line}\n")).collect();
    let edges = timeline.edges.iter().map(|edge| format!("  {}\n", edge_sentence(edge)));
    let kind = if timeline.is_intended { "good run" } else { "bad run" };
    let (title, outcome) = (&timeline.title, &timeline.outcome);
    format!("{kind}: {title}\n{table}{}  => {outcome}\n", edges.collect::<String>())
}

pub fn edge_sentence(edge: &Edge) -> String {
    let (from, to, label) = (edge.from + 1, edge.to + 1, &edge.label);
    match edge.kind {
        EdgeKind::Missing => format!("step {from} must come before step {to}: {label}"),
        _ => format!("step {from} {label} step {to}"),
    }
}

fn line(timeline: &Timeline, index: usize, step: &Step) -> Vec<String> {
    let mut words = match step.access {
        Some(number) => format!("({number}) {}", step.words),
        None if step.action == Action::Barrier => format!("== {} ==", step.words),
        None => step.words.clone(),
    };
    if let Some((element, value)) = step.element.as_ref().zip(step.value.as_ref()) {
        words += &format!(" {element} = {value}");
    }
    words.extend(step.intended.iter().map(|value| format!(", not {value}")));
    if step.times > 1 {
        words += &format!(", {} times", step.times);
    }
    let line = step.location.as_ref().map(|at| at.line.to_string()).unwrap_or_default();
    let cell = |row| if step.rows.contains(&row) { words.clone() } else { "|".to_owned() };
    [(index + 1).to_string(), line].into_iter().chain((0..timeline.rows.len()).map(cell)).collect()
}

fn waits(graph: &WaitGraph) -> String {
    let node =
        |index: usize| format!("{} ({})", graph.nodes[index].name, graph.nodes[index].detail);
    let edges = graph.edges.iter();
    let lines = edges.map(|it| format!("  {} {} {}\n", node(it.from), it.label, node(it.to)));
    format!("who waits for whom\n{}", lines.collect::<String>())
}
