//! An example of a barrier-insertion pass, with one right policy and two wrong ones.
//!
//! It walks the program with the set of accesses that no barrier has yet ordered, and puts a barrier
//! before each operation that conflicts with one. The policies differ in what is left in that set
//! after an operation that has a barrier inside.

use std::ops::Range;

use arbitrary::{Arbitrary, Unstructured};
use warpsift_sim::{Doubt, Options, first_doubt};

use super::{Operation, Reach, Sequence, Step};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Policy {
    /// Forgets the store and the load, and so lets a writer overtake the load
    ClearEverything,
    /// Keeps the store and the load, and so makes a reader wait for nothing
    ClearNothing,
    /// Forgets the store and keeps the load, which is right
    KeepTheRead,
}

#[derive(Clone, PartialEq)]
struct Pending {
    /// The number of its step.
    step: usize,
    bytes: Range<u32>,
    writes: bool,
    is_remote: bool,
    /// A CTA barrier has passed, so only an access by another CTA can still meet it.
    is_ordered_in_cta: bool,
}

struct Walk {
    policy: Policy,
    next_step: usize,
    /// The first step that needs a barrier before it, and which.
    hazard: Option<(usize, Reach)>,
}

impl Walk {
    fn steps(&mut self, steps: &[Step], pending: &mut Vec<Pending>) {
        for step in steps {
            let number = self.next_step;
            self.next_step += 1;
            match step {
                Step::Barrier { scope } => pass_barrier(*scope, pending),
                Step::Scratch { op, bytes } => self.operation(number, *op, bytes, pending),
                Step::Loop { body } => {
                    self.steps(body, pending);
                    self.next_step = number + 1;
                    self.steps(body, pending);
                }
                Step::Branch { then, otherwise } => {
                    let mut other = pending.clone();
                    self.steps(then, pending);
                    self.steps(otherwise, &mut other);
                    other.retain(|access| !pending.contains(access));
                    pending.extend(other);
                }
            }
        }
    }

    fn operation(
        &mut self,
        step: usize,
        op: Operation,
        bytes: &Range<u32>,
        pending: &mut Vec<Pending>,
    ) {
        let access = |writes, is_remote| Pending {
            step,
            bytes: bytes.clone(),
            writes,
            is_remote,
            is_ordered_in_cta: false,
        };
        let store = op.writes().then(|| access(true, false));
        let load = op.reads().map(|reach| access(false, reach == Reach::Cluster));
        if let Some(first) = store.as_ref().or(load.as_ref()) {
            let needed = pending.iter().filter_map(|earlier| barrier_between(earlier, first)).max();
            self.hazard = self.hazard.or(needed.map(|reach| (step, reach)));
        }
        pending.extend(store.clone());
        if let Some(reach) = op.inner_barrier() {
            pass_barrier(reach, pending);
            match self.policy {
                Policy::ClearEverything => return,
                Policy::ClearNothing => pending.extend(store),
                Policy::KeepTheRead => {}
            }
        }
        pending.extend(load);
    }
}

fn pass_barrier(reach: Reach, pending: &mut Vec<Pending>) {
    match reach {
        Reach::Cluster => pending.clear(),
        Reach::Cta => pending.iter_mut().for_each(|access| access.is_ordered_in_cta = true),
    }
}

fn barrier_between(earlier: &Pending, later: &Pending) -> Option<Reach> {
    let overlaps = earlier.bytes.start < later.bytes.end && later.bytes.start < earlier.bytes.end;
    // A store that runs again gives each word to the same thread as before.
    let is_repeat = earlier.step == later.step && earlier.writes == later.writes;
    if !overlaps || is_repeat || !(earlier.writes || later.writes) {
        None
    } else if earlier.is_remote || later.is_remote {
        Some(Reach::Cluster)
    } else {
        (!earlier.is_ordered_in_cta).then_some(Reach::Cta)
    }
}

impl Policy {
    fn first_hazard(self, program: &Sequence) -> Option<(usize, Reach)> {
        let mut walk = Walk { policy: self, next_step: 0, hazard: None };
        walk.steps(&program.steps, &mut Vec::new());
        walk.hazard
    }

    pub fn insert_barriers(self, program: &Sequence) -> Sequence {
        let mut program = program.clone();
        while let Some((number, scope)) = self.first_hazard(&program) {
            let step = program.all_steps()[number].clone();
            program = program.replacing(number, &[Step::Barrier { scope }, step]);
        }
        // In a loop, a barrier that was added later can cover for one that was added earlier.
        loop {
            let mut fewer = program.with_one_barrier_less().map(|(_, fewer)| fewer);
            let found = fewer.find(|fewer| self.first_hazard(fewer).is_none());
            drop(fewer);
            let Some(fewer) = found else { return program };
            program = fewer;
        }
    }
}

/// Makes a program with barriers anywhere from a fuzzer's bytes. The fast pass, the precise pass and
/// the analysis of [`Policy::KeepTheRead`] must agree on whether it races.
pub fn placement_agrees(bytes: &[u8]) -> Result<(), String> {
    let bytes = &mut Unstructured::new(bytes);
    let program = Sequence::arbitrary(bytes).map_err(|error| error.to_string())?;
    // Random placements nearly always race, so these start from a right one.
    let program = Policy::KeepTheRead.insert_barriers(&program).rebuilt(|_, step| {
        let barrier = |scope| Step::Barrier { scope };
        match (bytes.int_in_range(0..=15), step) {
            (Ok(1 | 2), Step::Barrier { .. }) => Vec::new(),
            (Ok(3), Step::Barrier { .. }) => vec![barrier(Reach::Cta)],
            (Ok(4), step) => vec![step, barrier(Reach::Cta)],
            (Ok(5), step) => vec![step, barrier(Reach::Cluster)],
            (_, step) => vec![step],
        }
    });
    let precise = Options { sieve: false, witnesses: false, ..Options::default() };
    let verdicts = (program.job().and_then(|mut job| first_doubt(&mut job, &Options::default())))
        .and_then(|doubt| Ok((doubt, program.race(&precise)?)));
    let (doubt, race) = verdicts.map_err(|error| format!("{error}\n{program}"))?;
    let hazard = Policy::KeepTheRead.first_hazard(&program);
    let fast_pass_errs = doubt == if hazard.is_some() { None } else { Some(Doubt::Race) };
    if !fast_pass_errs && race.is_some() == hazard.is_some() {
        return Ok(());
    }
    let race = race.map(|finding| finding.message);
    Err(format!("analysis: {hazard:?}, fast pass: {doubt:?}, precise pass: {race:?}\n{program}"))
}
