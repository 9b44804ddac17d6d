//! An example of a barrier-insertion pass, with one right policy and two wrong ones.
//!
//! It walks the program with the set of accesses that no barrier has yet ordered, and puts a barrier
//! before each operation that conflicts with one. The policies differ in what is left in that set
//! after an operation that has a barrier inside.

use std::ops::Range;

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

/// Which thread makes the access to each word.
#[derive(Clone, Copy, PartialEq)]
enum Threads {
    Own,
    Neighbours,
    /// The same only each time that the step with this number runs.
    Permuted(usize),
    Remote,
    /// None: the copy engine does.
    Bulk,
}

#[derive(Clone, PartialEq)]
struct Pending {
    bytes: Range<u32>,
    writes: bool,
    threads: Threads,
    /// An arrival has followed it, so the wait for that phase will order it.
    has_arrived: bool,
    /// A CTA barrier has passed, so only an access by another CTA can still meet it.
    is_ordered_in_cta: bool,
}

impl Pending {
    fn new(bytes: &Range<u32>, writes: bool, threads: Threads) -> Self {
        Pending {
            bytes: bytes.clone(),
            writes,
            threads,
            has_arrived: false,
            is_ordered_in_cta: false,
        }
    }
}

struct Walk {
    policy: Policy,
    next_step: usize,
    /// The number of a barrier that it takes no notice of.
    ignored: Option<usize>,
    /// The first step that needs a barrier before it, and which.
    hazard: Option<(usize, Reach)>,
}

impl Walk {
    fn steps(&mut self, steps: &[Step], pending: &mut Vec<Pending>) {
        for step in steps {
            let number = self.next_step;
            self.next_step += 1;
            match step {
                Step::Barrier { .. } if self.ignored == Some(number) => {}
                Step::Barrier { scope } => pass_barrier(*scope, pending),
                Step::Scratch { op, bytes } => self.operation(number, *op, bytes, pending),
                Step::Loop { body, optional } => {
                    let skipped = if *optional { pending.clone() } else { Vec::new() };
                    self.steps(body, pending);
                    self.next_step = number + 1;
                    self.steps(body, pending);
                    join(pending, skipped);
                }
                Step::Branch { then, otherwise } => {
                    let mut other = pending.clone();
                    self.steps(then, pending);
                    self.steps(otherwise, &mut other);
                    join(pending, other);
                }
                // No barrier in the body orders a copy, which is pending from its wait on.
                Step::Copy { bytes, body } => {
                    let copy = Pending::new(bytes, true, Threads::Own);
                    self.begin(number, &copy, pending);
                    self.steps(body, pending);
                    pending.push(copy);
                }
                Step::Mbarrier { body } => self.phase(body, pending),
                Step::BulkCopy { bytes, body } => {
                    let copy = Pending::new(bytes, true, Threads::Bulk);
                    self.begin(number, &copy, pending);
                    self.phase(body, pending);
                    pending.push(Pending { is_ordered_in_cta: true, ..copy });
                }
            }
        }
    }

    fn phase(&mut self, body: &[Step], pending: &mut Vec<Pending>) {
        pending.iter_mut().for_each(|access| access.has_arrived = true);
        self.steps(body, pending);
        for access in pending {
            access.is_ordered_in_cta |= std::mem::take(&mut access.has_arrived);
        }
    }

    /// Notes a hazard, if a step's first access has one.
    fn begin(&mut self, step: usize, first: &Pending, pending: &[Pending]) {
        let needed = pending.iter().filter_map(|earlier| barrier_between(earlier, first)).max();
        self.hazard = self.hazard.or(needed.map(|reach| (step, reach)));
    }

    fn operation(
        &mut self,
        step: usize,
        op: Operation,
        bytes: &Range<u32>,
        pending: &mut Vec<Pending>,
    ) {
        let writers = if op == Operation::Write { Threads::Permuted(step) } else { Threads::Own };
        let readers = |reach| match reach {
            Reach::Cluster => Threads::Remote,
            Reach::Cta if op == Operation::OwnRead => Threads::Own,
            Reach::Cta => Threads::Neighbours,
        };
        let store = op.writes().then(|| Pending::new(bytes, true, writers));
        let load = op.reads().map(|reach| Pending::new(bytes, false, readers(reach)));
        if let Some(first) = store.as_ref().or(load.as_ref()) {
            self.begin(step, first, pending);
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

/// Where two paths meet.
fn join(pending: &mut Vec<Pending>, mut other: Vec<Pending>) {
    other.retain(|access| !pending.contains(access));
    pending.extend(other);
}

fn pass_barrier(reach: Reach, pending: &mut Vec<Pending>) {
    match reach {
        Reach::Cluster => pending.clear(),
        Reach::Cta => pending.iter_mut().for_each(|access| access.is_ordered_in_cta = true),
    }
}

fn barrier_between(earlier: &Pending, later: &Pending) -> Option<Reach> {
    let overlaps = earlier.bytes.start < later.bytes.end && later.bytes.start < earlier.bytes.end;
    if !overlaps || earlier.threads == later.threads || !(earlier.writes || later.writes) {
        None
    } else if earlier.threads == Threads::Remote || later.threads == Threads::Remote {
        Some(Reach::Cluster)
    } else {
        (!earlier.is_ordered_in_cta).then_some(Reach::Cta)
    }
}

impl Policy {
    fn first_hazard(self, program: &Sequence, ignored: Option<usize>) -> Option<(usize, Reach)> {
        let mut walk = Walk { policy: self, next_step: 0, ignored, hazard: None };
        walk.steps(&program.steps, &mut Vec::new());
        walk.hazard
    }

    /// The numbers of the barriers of which it could do without any one.
    pub(super) fn spare_barriers(self, program: &Sequence) -> impl Iterator<Item = usize> {
        program.barriers().filter(move |&number| self.first_hazard(program, Some(number)).is_none())
    }

    pub fn insert_barriers(self, program: &Sequence) -> Sequence {
        let mut program = program.clone();
        while let Some((number, scope)) = self.first_hazard(&program, None) {
            let step = program.all_steps()[number].clone();
            program = program.replacing(number, &[Step::Barrier { scope }, step]);
        }
        // In a loop, a barrier that was added later can cover for one that was added earlier.
        loop {
            let Some(spare) = self.spare_barriers(&program).next() else { return program };
            program = program.replacing(spare, &[]);
        }
    }
}
