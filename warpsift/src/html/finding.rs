//! One finding: its source beside its runs.

use askama::Template;
use warpsift_sim::Finding;
use warpsift_sim::timeline::{Action, Cell, EdgeKind, Replay, Step, Timeline};

use super::chart::Chart;
use super::graph::Graph;
use super::listing::{self, Listing, Pin};
use super::text::{Prose, clipped};
use crate::render::{edge_sentence, headline, printable};

const LONGEST_CODE: usize = 80;

#[derive(Template)]
#[template(path = "html/finding.html")]
pub struct View {
    kind: &'static str,
    headline: Prose,
    listings: Vec<Listing>,
    notes: Vec<Prose>,
    effects: Vec<Prose>,
    missing: Option<Prose>,
    help: Option<Prose>,
    command: Option<String>,
    graph: Option<Graph>,
    runs: Vec<Run>,
    /// Of each chart.
    width: i32,
    threads: u64,
}

struct Run {
    title: Prose,
    is_intended: bool,
    outcome: Prose,
    chart: Chart,
    /// The same run as a list, which stands in for a chart that does not fit.
    items: Vec<Item>,
    /// Before the first step, and after each.
    states: Vec<State>,
}

struct Item {
    sentence: Prose,
    /// The first of its rows.
    row: usize,
    access: Option<usize>,
    is_wrong: bool,
    is_barrier: bool,
    folded: usize,
    code: Option<(u32, String)>,
    /// The arrows between it and earlier steps, each with whether that order is missing.
    edges: Vec<(Prose, bool)>,
}

struct State {
    sentence: Prose,
    place: String,
    code: Option<(u32, String)>,
    cells: Vec<Holding>,
}

struct Holding {
    owner: String,
    name: String,
    value: String,
    is_changed: bool,
    /// What it held a step ago, if that differs.
    before: Option<String>,
    intended: Option<String>,
}

impl View {
    pub fn new(finding: &Finding, replay: Option<&Replay>, command: Option<&str>) -> Self {
        // A replay numbers the accesses of its own runs.
        let finding = replay.map_or(finding, |replay| &replay.finding);
        let timelines = replay.map_or(&[][..], |replay| &replay.timelines);
        let accesses = finding.accesses.iter().zip(1..).map(|(access, number)| Pin {
            location: &access.location,
            label: Some(&access.label),
            number: Some(number),
        });
        let steps = timelines.iter().flat_map(|timeline| &timeline.steps);
        let visited = steps.flat_map(|step| &step.location);
        let pins: Vec<Pin> = accesses
            .chain(finding.related.iter().map(Pin::of_label))
            .chain(visited.map(|location| Pin { location, label: None, number: None }))
            .collect();
        let summary = finding.witness.iter().map(|witness| &witness.summary);
        let is_told = |text: &&String| timelines.iter().any(|run| run.outcome == **text);
        let notes = finding.details.iter().chain(summary.filter(|text| !is_told(text)));
        let mut runs = Vec::from_iter(timelines.iter().map(Run::new));
        Chart::align(runs.iter_mut().map(|run| &mut run.chart));
        View {
            kind: finding.kind.name(),
            headline: Prose::new(&headline(finding)),
            listings: listing::of_pins(&pins),
            notes: notes.map(|note| Prose::new(note)).collect(),
            effects: finding
                .effects
                .iter()
                .map(|it| Prose::new(&crate::render::effect(it)))
                .collect(),
            missing: crate::render::missing(finding).map(Prose::new),
            help: finding.help.as_deref().map(Prose::new),
            command: command.map(|command| printable(command).into_owned()),
            graph: replay.and_then(|replay| replay.waits.as_ref()).map(Graph::new),
            width: runs.first().map_or(0, |run| run.chart.width),
            runs,
            threads: replay.map_or(0, |replay| replay.threads),
        }
    }
}

impl Run {
    fn new(timeline: &Timeline) -> Self {
        Run {
            title: Prose::new(&timeline.title),
            is_intended: timeline.is_intended,
            outcome: Prose::new(&timeline.outcome),
            chart: Chart::new(timeline),
            items: (0..timeline.steps.len()).map(|index| Item::new(timeline, index)).collect(),
            states: (0..=timeline.steps.len()).map(|done| State::new(timeline, done)).collect(),
        }
    }
}

/// The number and the text of a step's line.
fn code_of(step: &Step) -> Option<(u32, String)> {
    let at = step.location.as_ref()?;
    let line = at.text.as_deref().unwrap_or("").lines().nth(at.line.checked_sub(1)? as usize);
    Some((at.line, clipped(line.unwrap_or("").trim(), LONGEST_CODE)))
}

impl Item {
    fn new(timeline: &Timeline, index: usize) -> Self {
        let step = &timeline.steps[index];
        let edges = timeline.edges.iter().filter(|edge| edge.from.max(edge.to) == index);
        let edges = edges.map(|it| (Prose::new(&edge_sentence(it)), it.kind == EdgeKind::Missing));
        Item {
            sentence: Prose::new(&step.sentence),
            row: step.rows.first().copied().unwrap_or(0),
            access: step.access,
            is_wrong: step.intended.is_some() || step.action == Action::Fault,
            is_barrier: step.action == Action::Barrier,
            folded: step.folded,
            code: code_of(step),
            edges: edges.collect(),
        }
    }
}

impl State {
    fn new(timeline: &Timeline, done: usize) -> Self {
        let steps = &timeline.steps[..done];
        let value = |done: usize, cell: usize| match done.checked_sub(1) {
            Some(last) => timeline.steps[last].cells[cell].clone(),
            None => timeline.cells[cell].initial.clone(),
        };
        let holding = |(index, cell): (usize, &Cell)| {
            let (now, before) = (value(done, index), value(done.saturating_sub(1), index));
            let is_its_holder = |step: &&Step| match cell.row {
                Some(row) => step.rows == [row] && step.action == Action::Read,
                None => step.element.as_ref() == Some(&cell.name) && step.action != Action::Read,
            };
            let owner = cell.row.map_or("memory", |row| &timeline.rows[row].name);
            Holding {
                owner: printable(&owner.replace('`', "")).into_owned(),
                name: printable(&cell.name).into_owned(),
                is_changed: now != before,
                before: before.filter(|before| Some(before) != now.as_ref()),
                value: now.unwrap_or("?".into()),
                intended: steps.iter().rfind(is_its_holder).and_then(|step| step.intended.clone()),
            }
        };
        let at = steps.last().and_then(|step| step.location.as_ref());
        State {
            sentence: Prose::new(steps.last().map_or("before the first step", |it| &it.sentence)),
            place: at.map(|at| listing::key(&at.file, at.line)).unwrap_or_default(),
            code: steps.last().and_then(code_of),
            cells: timeline.cells.iter().enumerate().map(holding).collect(),
        }
    }
}
