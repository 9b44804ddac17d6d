//! Where a loaded value goes, followed forwards through registers.

use std::collections::{BTreeMap, BTreeSet};

use warpsift_ir::{
    Access, AtomicOp, Op, Operand, Order, Ordering, Participants, Reg, Special, TensorOp,
};

use super::flow::is_slot;
use super::graph::register;
use super::{Code, Invariant, Pc, Settled, Step};

/// The registers that hold the value, or something computed from it.
pub(super) type Holders = BTreeSet<Reg>;

/// On which of the paths that meet a register must hold the value, to hold it after them.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Paths {
    All,
    Any,
}

pub(super) enum Path {
    GoesOn,
    /// It goes on, and what the step writes holds the value too.
    Derives,
    /// It goes on with what an earlier trip of the loop around the step may have left, and no more.
    Confirms,
    Passes,
    Fails,
}

pub(super) fn holds(holders: &Holders, words: &[Operand]) -> bool {
    words.iter().filter_map(|&word| register(word)).any(|reg| holders.contains(&reg))
}

/// Whether it matters at an operation which of its warp's loads of tensor memory have settled.
#[inline]
pub fn meets_tensor_loads(op: &Op) -> bool {
    let effects = op.effects();
    effects.releases || (op.tensor().is_some() && effects.writes_memory())
}

impl Code {
    /// The steps that meet a load of tensor memory, on a path on which it is neither used nor
    /// waited for (T16). A side of a branch that never uses the value has nothing to get wrong, if the
    /// whole warp takes it.
    pub(super) fn reached_unsettled(&self, load: Pc, uniform: &BTreeSet<Reg>) -> Vec<Pc> {
        let is_uniform = |branch: usize| {
            self.steps[branch].guard().is_some_and(|guard| uniform.contains(&guard.predicate))
        };
        let possible = &self.possible_holders(load);
        let steps = self.meetings_before_use(load, possible, is_uniform, |_| false);
        // So has any such side, if its lanes release nothing until a barrier has gathered the warp.
        let gathers = |step: &Step| matches!(step, Step::Op(Op::Barrier(barrier), None) if matches!(barrier.participants, Participants::Cta { .. }));
        let is_harmless = !steps.is_empty()
            && self.meetings_before_use(load, possible, |_| true, |_| false).is_empty()
            && self.meetings_before_use(load, possible, is_uniform, gathers).is_empty();
        if is_harmless { Vec::new() } else { steps }
    }

    /// What holds a load's value on any path, at each step that it may reach unused.
    fn possible_holders(&self, load: Pc) -> BTreeMap<usize, Holders> {
        let mut possible = BTreeMap::new();
        self.follow(load, Paths::All, |pc, holders| {
            if self.completes_load(pc, holders) {
                return Path::Passes;
            }
            possible.insert(pc, Holders::new());
            Path::GoesOn
        });
        self.follow(load, Paths::Any, |pc, holders| {
            let Some(known) = possible.get_mut(&pc) else { return Path::Passes };
            known.extend(holders);
            Path::GoesOn
        });
        possible
    }

    /// Whether a step uses a value from tensor memory, or waits for it.
    fn completes_load(&self, pc: usize, holders: &Holders) -> bool {
        let is_input = holds(holders, &self.flow.reads[pc]);
        match &self.steps[pc] {
            Step::Branch(..) => is_input,
            Step::Op(op, _) if op.tensor() == Some(&TensorOp::Wait { for_stores: false }) => true,
            // Lanes may skip it, which is harmless only if they never use the value.
            Step::Op(op, Some(guard)) if !holders.contains(&guard.predicate) => {
                is_input && consumes(op) && self.is_never_used((pc + 1, holders.clone()))
            }
            Step::Op(op, _) => is_input && consumes(op),
            _ => false,
        }
    }

    /// Of the branches that `may_skip` picks, a side that never uses the value is not followed.
    fn meetings_before_use(
        &self,
        load: Pc,
        possible: &BTreeMap<usize, Holders>,
        may_skip: impl Fn(usize) -> bool,
        ends_path: impl Fn(&Step) -> bool,
    ) -> Vec<Pc> {
        let (mut steps, load) = (Vec::new(), load as usize);
        let start = (load + 1, self.flow.writes[load].iter().copied().collect());
        let matters = |branch: usize, side, holders: &Holders| {
            let holders = possible.get(&branch).unwrap_or(holders);
            !may_skip(branch) || !self.is_never_used((side, holders.clone()))
        };
        self.follow_from(start, Some(load), Paths::All, matters, |pc, holders| {
            match &self.steps[pc] {
                _ if self.completes_load(pc, holders) => return Path::Passes,
                step if ends_path(step) => return Path::Passes,
                Step::Op(op, _) if meets_tensor_loads(op) => steps.push(pc as Pc),
                _ => {}
            }
            Path::GoesOn
        });
        steps
    }

    /// The planes that hold the same value in all lanes of a warp, throughout a launch.
    pub(super) fn uniform_invariants(&self) -> BTreeSet<Reg> {
        let mut uniform = BTreeSet::new();
        for invariant in &self.invariants {
            match invariant {
                Invariant::Special { which: Special::ThreadId(_) | Special::Lane, .. } => {}
                Invariant::Constant { output, .. }
                | Invariant::Argument { output, .. }
                | Invariant::Special { output, .. } => _ = uniform.insert(*output),
                Invariant::Compute(computation) => {
                    if computation.inputs().iter().all(|input| uniform.contains(input)) {
                        uniform.extend(computation.outputs());
                    }
                }
            }
        }
        uniform
    }

    fn is_never_used(&self, start: (usize, Holders)) -> bool {
        self.follow_from(
            start,
            None,
            Paths::Any,
            |_, _, _| true,
            |pc, holders| match self.steps[pc] {
                _ if holders.is_empty() => Path::Passes,
                Step::Branch(..) | Step::Op(..) if holds(holders, &self.flow.reads[pc]) => {
                    Path::Fails
                }
                _ => Path::GoesOn,
            },
        )
    }

    /// Whether a step is a plain access that can still be in flight when its lane has arrived at a
    /// barrier that orders no memory (C3).
    pub fn may_pass_relaxed_barrier(&self, pc: Pc) -> bool {
        let is_plain = |it: &Access| it.order == Order::Weak && it.assumed_strong.is_none();
        let uses = |op: &Op| consumes(op) || matches!(op, Op::Assert { .. });
        match self.op(pc as usize) {
            Some(Op::Load { access, .. }) => {
                is_plain(access) && !self.is_used_before_release(pc, uses)
            }
            Some(Op::Store { access, .. }) => is_plain(access),
            _ => false,
        }
    }

    fn is_used_before_release(&self, load: Pc, uses: impl Fn(&Op) -> bool) -> bool {
        let is_input = |pc: usize, holders: &Holders| holds(holders, &self.flow.reads[pc]);
        self.follow(load, Paths::All, |pc, holders| match &self.steps[pc] {
            Step::Branch(..) if is_input(pc, holders) => Path::Passes,
            Step::Op(op, _) if uses(op) && is_input(pc, holders) => Path::Passes,
            Step::Op(op, _) if op.effects().releases => Path::Fails,
            _ => Path::GoesOn,
        })
    }

    pub fn settled(&self, load: Pc) -> Settled {
        let is_input = |pc: usize, holders: &Holders| holds(holders, &self.flow.reads[pc]);
        let settles = self.is_used_before_release(load, consumes);
        let feeds_collective = self.follow(load, Paths::All, |pc, holders| match &self.steps[pc] {
            Step::Op(Op::Collective(_), _) if is_input(pc, holders) => Path::Passes,
            Step::Op(op, _) if op.effects().writes_memory() || op.effects().releases => Path::Fails,
            Step::Exit => Path::Fails,
            _ => Path::GoesOn,
        });
        Settled { settles, feeds_collective }
    }

    /// Whether a load's value can reach the expected value of a compare-and-swap whose result is
    /// used, and reaches no other store until that result has been tested (I16).
    pub fn is_cas_guess(&self, load: Pc) -> bool {
        let (mut swaps, mut tests) = (BTreeSet::new(), BTreeSet::new());
        let is_never_stored = self.follow(load, Paths::Any, |pc, holders| {
            let reads = &self.flow.reads[pc];
            match self.op(pc) {
                _ if holders.is_empty() => return Path::Passes,
                _ if tests.contains(&pc) => return Path::Confirms,
                Some(Op::Atomic(atomic)) if atomic.op == AtomicOp::CompareExchange => {
                    let expected = &reads[2 + atomic.value.len()..][..atomic.expected.len()];
                    if holds(holders, expected) && self.sites[pc].result_is_read && swaps.insert(pc)
                    {
                        tests.extend(self.first_tests(pc));
                    }
                }
                Some(op) if op.effects().writes_memory() && holds(holders, reads) => {
                    return Path::Fails;
                }
                _ => {}
            }
            Path::GoesOn
        });
        is_never_stored && !swaps.is_empty()
    }

    /// On each path, the first branch on a step's result.
    fn first_tests(&self, step: usize) -> Vec<usize> {
        let mut tests = Vec::new();
        self.follow(step as Pc, Paths::Any, |pc, holders| match self.steps[pc] {
            _ if holders.is_empty() => Path::Passes,
            Step::Branch(..) if holds(holders, &self.flow.reads[pc]) => {
                tests.push(pc);
                Path::Passes
            }
            _ => Path::GoesOn,
        });
        tests
    }

    /// Whether a step follows another with no branch between, but for one that skips it.
    pub fn runs_straight(&self, from: Pc, to: Pc) -> bool {
        let between = self.steps.get(from as usize..to as usize).unwrap_or(&[]);
        let mut turns =
            between.iter().filter(|step| !matches!(step, Step::Compute(..) | Step::Op(..)));
        let skips = |step: &Step| matches!(*step, Step::Branch(_, target) if target > to);
        from < to && turns.next().is_none_or(skips) && turns.next().is_none()
    }

    /// Whether a clock's value decides nothing but how a wait passes its time.
    pub fn only_paces_spins(&self, clock: Pc) -> bool {
        self.follow(clock, Paths::Any, |pc, holders| match &self.steps[pc] {
            _ if holders.is_empty() => Path::Passes,
            _ if !holds(holders, &self.flow.reads[pc]) => Path::GoesOn,
            Step::Compute(_, None) => Path::GoesOn,
            Step::Compute(..) | Step::Branch(..) if self.is_in_spin(pc as Pc) => Path::GoesOn,
            _ => Path::Fails,
        })
    }

    /// Whether a write that does not depend on a read can follow it, in its own lane or in one that
    /// waits for it. All that follows a branch on its value depends on it (P31).
    pub fn precedes_independent_write(&self, read: Pc) -> bool {
        !self.follow(read, Paths::All, |pc, holders| {
            let is_dependent = holds(holders, &self.flow.reads[pc]);
            let Some(effects) = self.op(pc).map(Op::effects) else {
                let is_branch = matches!(self.steps[pc], Step::Branch(..));
                return if is_branch && is_dependent { Path::Passes } else { Path::GoesOn };
            };
            let meets = matches!(effects.orders, Some(Ordering::Barrier | Ordering::Mbarrier))
                || (effects.exchanges && !is_dependent)
                || matches!(self.op(pc), Some(Op::LaunchDependents));
            let writes = effects.writes_memory() && !is_dependent;
            if meets || writes { Path::Fails } else { Path::GoesOn }
        })
    }

    /// Shows `judge` each step that can follow the load. Returns whether no path fails.
    pub(super) fn follow(
        &self,
        load: Pc,
        paths: Paths,
        judge: impl FnMut(usize, &Holders) -> Path,
    ) -> bool {
        let load = load as usize;
        let start = (load + 1, self.flow.writes[load].iter().copied().collect());
        self.follow_from(start, Some(load), paths, |_, _, _| true, judge)
    }

    /// `takes` picks the sides that are followed, by the branch and the side's first step.
    fn follow_from(
        &self,
        start: (usize, Holders),
        load: Option<usize>,
        paths: Paths,
        takes: impl Fn(usize, usize, &Holders) -> bool,
        mut judge: impl FnMut(usize, &Holders) -> Path,
    ) -> bool {
        let predecessors = &self.dependences().cfg.predecessors;
        let mut at_joins = BTreeMap::<usize, Holders>::new();
        let mut pending = BTreeMap::from([start]);
        while let Some((pc, mut holders)) = pending.pop_first() {
            if pc == 0 || predecessors[pc].len() > 1 {
                if let Some(known) = at_joins.get(&pc) {
                    holders = merge(known, &holders, paths);
                    if holders == *known {
                        continue;
                    }
                }
                at_joins.insert(pc, holders.clone());
            }
            match judge(pc, &holders) {
                Path::Fails => return false,
                Path::Passes => continue,
                // A later trip's load completes after this one's, so it stands in for it.
                Path::GoesOn if Some(pc) == load => holders.extend(&self.flow.writes[pc]),
                Path::Confirms => {
                    let Some(body) = self.loops_around(pc).next().map(|id| self.body(id)) else {
                        continue;
                    };
                    holders.retain(|&reg| self.dependences().writers(reg, body.clone()).is_empty());
                }
                Path::Derives => holders.extend(&self.flow.writes[pc]),
                Path::GoesOn => self.pass_on(pc, &mut holders),
            }
            let mut successors = self.successors(pc);
            if successors.len() > 1 {
                successors.retain(|side| takes(pc, *side, &holders));
            }
            let count = successors.len();
            for (to, holders) in successors.into_iter().zip(std::iter::repeat_n(holders, count)) {
                let merged = pending.get(&to).map(|waiting| merge(waiting, &holders, paths));
                pending.insert(to, merged.unwrap_or(holders));
            }
        }
        true
    }

    fn pass_on(&self, pc: usize, holders: &mut Holders) {
        // What memory answers does not derive from the address that was asked.
        let asks_memory = self.op(pc).is_some_and(|op| {
            let effects = op.effects();
            op.access().is_some() || effects.loads() || effects.orders == Some(Ordering::Mbarrier)
        });
        let is_carried = |reg: &Reg| is_slot(*reg) || !asks_memory;
        let written = &self.flow.writes[pc];
        if self.flow.registers_read(pc).filter(is_carried).any(|reg| holders.contains(&reg)) {
            holders.extend(written);
        } else if self.steps[pc].guard().is_none() {
            written.iter().for_each(|reg| _ = holders.remove(reg));
        }
    }
}

fn merge(a: &Holders, b: &Holders, paths: Paths) -> Holders {
    if paths == Paths::All { a & b } else { a | b }
}

/// A compiler cannot move the operation, and hardware starts it only when its inputs are there.
fn consumes(op: &Op) -> bool {
    let effects = op.effects();
    effects.writes_memory()
        || matches!(op, Op::Store { .. })
        || (effects.is_convergent && !effects.loads())
}
