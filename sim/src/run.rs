//! The step loop of both passes: guards, branches, loops and exits, for the lanes at one step.
//!
//! A [`Checker`] holds those lanes. The fast pass's are any of a CTA's, and the precise pass's are
//! some of one warp's, since a schedule chooses among warps and lanes.

use warpsift_ir::{Guard, Op};

use crate::code::{Computation, LoopId, Pc, Step};

/// Each method that returns a step says where the lanes that it then holds go on.
pub trait Checker {
    type Lanes: Copy + Default + PartialEq;
    /// Why the loop ends.
    type Break;

    fn lanes(&self) -> &Self::Lanes;

    /// The lanes have come to a step. Others may join them there, or run in their place.
    fn reach(&mut self, pc: Pc) -> Result<Pc, Self::Break>;

    /// Those of the lanes for which a guard holds.
    fn passing(&mut self, pc: Pc, guard: Guard) -> Self::Lanes;

    fn compute(&mut self, pc: Pc, computation: &Computation, guard: Option<Guard>);

    /// Carries out an operation and judges it, for some of the lanes or with `None` for all.
    fn operate(&mut self, pc: Pc, op: &Op, some: Option<&Self::Lanes>) -> Result<Pc, Self::Break>;

    /// Some of the lanes, but not all, leave for a later step.
    fn split(&mut self, lanes: &Self::Lanes, target: Pc);

    fn enter_loop(&mut self, id: LoopId);

    fn repeat_loop(&mut self, id: LoopId) -> Result<Pc, Self::Break>;

    fn exit(&mut self, pc: Pc) -> Result<Pc, Self::Break>;
}

#[inline(always)]
pub fn run_from<C: Checker>(checker: &mut C, steps: &[Step], mut pc: Pc) -> C::Break {
    loop {
        match step(checker, steps, pc) {
            Ok(next) => pc = next,
            Err(why) => return why,
        }
    }
}

#[inline(always)]
fn step<C: Checker>(checker: &mut C, steps: &[Step], pc: Pc) -> Result<Pc, C::Break> {
    let pc = checker.reach(pc)?;
    match &steps[pc as usize] {
        Step::Compute(computation, guard) => checker.compute(pc, computation, *guard),
        Step::Op(op, guard) => {
            let passing;
            let some = match guard {
                None => None,
                Some(guard) => {
                    passing = checker.passing(pc, *guard);
                    Some(&passing)
                }
            };
            if some != Some(&C::Lanes::default()) {
                return checker.operate(pc, op, some);
            }
        }
        Step::Jump(target) => return Ok(*target),
        Step::Branch(guard, target) => {
            let taken = checker.passing(pc, *guard);
            if taken == *checker.lanes() {
                return Ok(*target);
            } else if taken != C::Lanes::default() {
                checker.split(&taken, *target);
            }
        }
        Step::Enter(id) => checker.enter_loop(*id),
        Step::Repeat(id) => return checker.repeat_loop(*id),
        Step::Exit => return checker.exit(pc),
    }
    Ok(pc + 1)
}
