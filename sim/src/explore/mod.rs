//! The search over schedules.
//!
//! Races come from happens-before and not from luck, so one run is enough unless something in it
//! could have gone another way. If so, adversarial schedules come first, then seeded random ones,
//! within a budget counted in steps; or every schedule, on request.

mod blocks;
mod exhaustive;
mod expect;
mod first_schedules;
mod grade;
mod precise_passes;
mod rounds;
mod route;
mod routing;
mod runner;
mod sampler;
mod schedule;
mod snapshot;
mod spread;
mod stopwatch;
mod tape;
mod token;

use std::collections::BTreeSet;

use bitvec::vec::BitVec;
use indexmap::IndexMap;

pub use blocks::Block;
pub use runner::{Extras, Run, Runner};
pub use sampler::Sampler;
pub use schedule::{Schedule, Strategy};
pub use snapshot::Snapshot;
pub use token::Token;

use crate::coverage::{Reason, Reasons};
use crate::incident::{Conflict, ConflictKey, Fault, FaultKey, Problem};
use crate::plan::Part;
use crate::precise::Halt;
use crate::report::Grade;
use crate::{Coverage, Kind, Options, Search};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Key {
    Conflict(ConflictKey),
    Fault(FaultKey),
}

pub enum Incident {
    Conflict(ConflictKey, Conflict),
    Fault(FaultKey, Fault),
}

/// An incident, with the shortest schedule found that shows it.
pub struct Found {
    pub incident: Incident,
    pub grade: Grade,
    pub schedule: Schedule,
    pub work: u64,
    /// As [`Run::open_work`]. Schedules are compared by it, as only the first runs every launch.
    open_work: u64,
    pub depends_on_schedule: bool,
    pub delays_a_read: bool,
    /// All that was run of its launch, if the rest was left.
    pub part: Option<Part>,
}

pub type Finds = IndexMap<Key, Found, hashbrown::DefaultHashBuilder>;
/// By launch and step.
pub type Reached = Vec<BitVec>;

/// Returns whether any step is new.
fn add_reached(all: &mut Reached, more: &Reached) -> bool {
    let count = |reached: &Reached| reached.iter().map(|steps| steps.count_ones()).sum::<usize>();
    let before = count(all);
    all.iter_mut().zip(more).for_each(|(all, more)| *all |= more);
    count(all) > before
}

#[derive(Default)]
pub struct Exploration {
    /// These two leave out the blocks.
    pub found: Finds,
    pub schedules: u64,
    pub blocks: Vec<Block>,
    pub schedules_in_blocks: u64,
    /// A block halted after this many schedules of the whole search.
    pub cut_after: Option<u64>,
    pub coverage: Coverage,
    pub halt: Option<Halt>,
    /// As [`Run::has_open_doubt`], of any run.
    has_open_doubt: bool,
    /// As [`Run::has_left_early`]. Any other schedule would run all of that launch precisely.
    has_left_early: bool,
    /// The exhaustive search ran out of steps.
    pub is_exhausted: bool,
    pub printed: String,
    pub outcomes: BTreeSet<Vec<u8>>,
    /// What the first run left, once a later one has replaced it.
    pub first_result: Option<Snapshot>,
    pub work: u64,
    /// As [`Run::open_work`], of the first run.
    pub open_work: u64,
    /// Why the first run did not stand for all, and what later ones added.
    pub reasons: Reasons,
    /// What was run of the phase at which it halted.
    pub last_part: Option<Part>,
}

impl Key {
    fn launch(&self) -> Option<usize> {
        match self {
            Key::Conflict(key) => Some(key.sites[0].launch),
            Key::Fault(key) => key.sites[0].map(|site| site.launch),
        }
    }
}

impl Incident {
    pub fn kind(&self) -> Kind {
        match self {
            Incident::Conflict(key, _) => key.cause.kind(),
            Incident::Fault(key, _) => key.kind,
        }
    }
}

impl Exploration {
    /// What the first schedules and each block found, with its start.
    pub fn finds(&self) -> impl Iterator<Item = (u64, &Finds)> {
        let blocks = self.blocks.iter().map(|block| (block.start, &block.found));
        [(0, &self.found)].into_iter().chain(blocks)
    }

    pub fn has_finding(&self) -> bool {
        self.finds().flat_map(|(_, finds)| finds.values()).any(|found| found.grade.is_finding())
    }

    pub fn add(&mut self, options: &Options, schedule: &Schedule, run: Run) {
        self.work += run.work;
        self.has_open_doubt |= run.has_open_doubt;
        self.has_left_early |= run.has_left_early;
        self.reasons.join(&run.reasons);
        self.last_part = self.last_part.take().or(run
            .parts
            .last()
            .filter(|_| run.halt == Some(Halt::Enough))
            .cloned());
        self.schedules += u64::from(!matches!(run.halt, Some(Halt::Redundant | Halt::Stuttered)));
        self.halt = self.halt.or(run.halt.filter(|halt| {
            matches!(
                halt,
                Halt::Enough | Halt::StepLimit(_) | Halt::Unmodelled(..) | Halt::Interrupted
            )
        }));
        options.monitor.schedules_done.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
        self.outcomes.extend(run.outcome);
        if run.halt == Some(Halt::Redundant) {
            return;
        }
        let delays_a_read = schedule.reorders && run.reasons.contains(Reason::LoadBuffering);
        // A failed assertion in a run with a race is that race's witness (R1).
        let is_explained = run.is_explained;
        // Starting more CTAs did not help, so their residency is beside the point.
        let hangs_anyway = run.faults.iter().any(|(key, fault, _)| {
            key.class.is_none()
                && matches!(&fault.problem, Problem::Hang(hang) if hang.never_started == 0)
        });
        let conflicts = run.conflicts.into_iter().map(|(key, conflict, grade)| {
            (Key::Conflict(key), Incident::Conflict(key, conflict), grade)
        });
        let faults = run
            .faults
            .into_iter()
            .filter(|(key, ..)| !(is_explained && key.kind == Kind::Assertion))
            .filter(|(key, ..)| {
                !(hangs_anyway && key.kind == Kind::Deadlock && key.class.is_some())
            });
        let faults =
            faults.map(|(key, fault, grade)| (Key::Fault(key), Incident::Fault(key, fault), grade));
        for (key, incident, grade) in
            conflicts.chain(faults).filter(|&(.., grade)| grade != Grade::Silent)
        {
            if self.is_better(&key, grade, run.open_work) {
                let tape = if schedule.strategy == Strategy::Recorded {
                    run.choices.clone()
                } else {
                    Vec::new()
                };
                let schedule = Schedule { tape, ..schedule.clone() };
                let is_its_own =
                    |part: &&Part| key.launch().is_some_and(|it| !part.of_launch(it).is_empty());
                let part = run.parts.iter().find(is_its_own).cloned();
                self.found.insert(
                    key,
                    Found {
                        incident,
                        grade,
                        schedule,
                        work: run.work,
                        open_work: run.open_work,
                        depends_on_schedule: !run.reasons.is_empty(),
                        delays_a_read,
                        part,
                    },
                );
            }
        }
    }

    /// As if the runs of a later part of the search had been added here.
    fn absorb(&mut self, part: Exploration) {
        self.work += part.work;
        self.has_open_doubt |= part.has_open_doubt;
        self.has_left_early |= part.has_left_early;
        self.reasons.join(&part.reasons);
        self.last_part = self.last_part.take().or(part.last_part);
        self.schedules += part.schedules;
        self.halt = self.halt.or(part.halt);
        self.outcomes.extend(part.outcomes);
        for (key, found) in part.found {
            if self.is_better(&key, found.grade, found.open_work) {
                self.found.insert(key, found);
            }
        }
    }

    fn is_better(&self, key: &Key, grade: Grade, open_work: u64) -> bool {
        self.found.get(key).is_none_or(|known| (grade, known.open_work) > (known.grade, open_work))
    }

    /// Keeps what the first run computed, before another overwrites it.
    pub fn keep_first_result(&mut self, runner: &Runner) {
        if !runner.keeps_last_result() {
            self.first_result.get_or_insert_with(|| runner.snapshot());
        }
    }

    pub fn first_run(runner: &mut Runner) -> (Exploration, bool) {
        let (mut exploration, schedule) = (Exploration::default(), Schedule::of(Strategy::Forward));
        let mut run = runner.run(&schedule, Extras::default());
        exploration.printed = std::mem::take(&mut run.printed);
        let depends_on_schedule = !run.reasons.is_empty();
        exploration.open_work = run.open_work;
        exploration.add(runner.options, &schedule, run);
        (exploration, depends_on_schedule)
    }

    fn has_race(&self) -> bool {
        self.found
            .iter()
            .any(|(key, found)| matches!(key, Key::Conflict(_)) && found.grade.is_finding())
    }

    /// Returns whether it ran every schedule that it has. Where that leaves some out, it adds a
    /// default search, which tries a few of those.
    fn search_exhaustively(&mut self, runner: &mut Runner, plain_is_weak: bool) -> bool {
        let (first_work, retries_polls) = (self.work, runner.options.search == Search::BruteForce);
        let schedule =
            Schedule { plain_is_weak, retries_polls, ..Schedule::of(Strategy::Recorded) };
        // Delaying reads multiplies the schedules, so it waits until a run has shown a use for it.
        let is_done = self.exhaust(runner, &schedule)
            && (!self.reasons.contains(Reason::LoadBuffering)
                || self.exhaust(runner, &Schedule { reorders: true, ..schedule }));
        if !is_done || self.reasons.beyond_search().is_some() {
            self.work = first_work;
            self.sample(runner, None);
        }
        is_done
    }
}

pub fn explore(runner: &mut Runner) -> Exploration {
    let options = runner.options;
    let (mut exploration, depends_on_schedule) = Exploration::first_run(runner);
    // The outcomes of a racy program depend on its plain accesses too.
    let plain_is_weak = options.note_policy.letter || !options.observed.is_empty();
    let is_complete = match options.search {
        _ if exploration.halt.is_some() => false,
        Search::Exhaustive if !(depends_on_schedule || plain_is_weak && exploration.has_race()) => {
            !exploration.has_race()
        }
        Search::Exhaustive | Search::BruteForce => {
            exploration.search_exhaustively(runner, plain_is_weak)
                && (plain_is_weak || !exploration.has_race())
        }
        Search::Budgeted if !depends_on_schedule => !exploration.has_race(),
        Search::Schedules(_) if !depends_on_schedule && !exploration.has_race() => true,
        Search::Budgeted | Search::Schedules(_) => {
            exploration.sample(
                runner,
                if let Search::Schedules(count) = options.search { Some(count) } else { None },
            );
            false
        }
    };
    let is_complete = is_complete && exploration.reasons.beyond_search().is_none();
    exploration.coverage = if is_complete { Coverage::All } else { Coverage::Sampled };
    exploration
}
