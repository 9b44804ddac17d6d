//! One complete execution, in the form in which it is shown.

use std::ops::Range;

use super::candidate::Candidate;
use super::paths::{Ending, Event};
use super::search::Judge;
use super::skeleton::Skeleton;
use super::{Fate, Tag};
use crate::cat::{COHERENCE, Edge, READS_FROM, Side};

#[derive(Clone, Debug, Default)]
pub struct Execution {
    /// Each thread's in program order, then the initial writes.
    pub steps: Vec<Step>,
    /// Reads-from, and the immediate edges of coherence and of the model's own orders.
    pub edges: Vec<Edge>,
    /// The values of [`super::Test::observed`].
    pub outcome: Vec<i32>,
    /// For each thread.
    pub fates: Vec<Fate>,
    pub race: Option<(usize, usize)>,
    /// Why the model forbids it, if it does.
    pub violation: Option<Violation>,
}

#[derive(Clone, Debug)]
pub struct Step {
    /// `None` for an initial write.
    pub thread: Option<usize>,
    /// Such as `write x = 1`.
    pub action: String,
    /// The instruction in the test's text.
    pub span: Range<usize>,
}

#[derive(Clone, Debug)]
pub struct Violation {
    pub axiom: String,
    /// A cycle, or a path between two events that the axiom wants otherwise.
    pub path: Vec<Edge>,
}

impl Execution {
    /// The judge must just have been asked about this candidate.
    pub(super) fn new(skeleton: &Skeleton, candidate: &Candidate, judge: &mut Judge) -> Self {
        let Judge { model, evaluator, .. } = judge;
        let broken = model.axioms.iter().rfind(|axiom| !evaluator.may_pass(skeleton, axiom));
        let violation = broken.map(|axiom| Violation {
            axiom: axiom.name.clone(),
            path: evaluator.offence(model, skeleton, axiom),
        });
        let mut races = model.race_flags().filter(|flag| judge.needs_race && !flag.wants_empty);
        let race =
            races.find_map(|it| evaluator.value(skeleton, it.offenders, Side::Sure).pairs().next());
        let mut edges = Vec::new();
        for (choice, bounds) in candidate.chosen.iter().enumerate() {
            let order = &bounds.sure;
            let is_immediate =
                |&(a, b): &(usize, usize)| !order.successors(a).any(|at| order.contains(at, b));
            let relation = match choice {
                READS_FROM => "rf",
                COHERENCE => "co",
                _ => &model.orders[choice - COHERENCE - 1].0,
            };
            let edge = |(from, to)| Edge { from, to, relation: relation.to_owned() };
            edges.extend(order.pairs().filter(is_immediate).map(edge));
        }
        let observed = skeleton.test.observed().into_iter();
        Execution {
            steps: skeleton.events.iter().map(|event| step(skeleton, candidate, event)).collect(),
            edges,
            outcome: observed.filter_map(|it| candidate.value_of(skeleton, it)).collect(),
            fates: skeleton.paths.iter().map(|path| fate(path.ending)).collect(),
            race,
            violation,
        }
    }
}

pub(super) fn fate(ending: Ending) -> Fate {
    match ending {
        Ending::Finished => Fate::Finishes,
        Ending::Spinning { .. } | Ending::Cut => Fate::Loops,
        Ending::Blocked | Ending::OutOfBounds(_) => Fate::Blocked,
        Ending::Paused => Fate::Starves,
        Ending::Unstarted => Fate::Waits,
    }
}

fn step(skeleton: &Skeleton, candidate: &Candidate, event: &Event) -> Step {
    let test = skeleton.test;
    let action = match event.location().zip(event.value.value(&candidate.values)) {
        Some((location, value)) => {
            let verb = if event.label.has(Tag::Read) { "read" } else { "write" };
            format!("{verb} {} = {value}", test.locations[location].name)
        }
        None if event.label.has(Tag::Barrier) => "barrier".to_owned(),
        None => "fence".to_owned(),
    };
    let span = event.thread.map(|thread| test.threads[thread].code[event.instruction].span.clone());
    Step { thread: event.thread, action, span: span.unwrap_or_default() }
}
