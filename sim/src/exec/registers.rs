//! The registers of a run of threads: one warp, or a whole CTA.
//!
//! A mask has one bit for each of those threads, from the first.

use std::ops::Range;

use warpsift_ir::{Guard, Reg, Special};

use crate::code::Computation;
use crate::plan::Plan;

pub struct Registers {}

impl Registers {
    /// With the launch's invariants computed.
    pub fn new(_plan: &Plan, _threads: Range<usize>) -> Self {
        todo!()
    }

    /// Readies them for another CTA of the same launch.
    pub fn reset(&mut self, _plan: &Plan) {
        todo!()
    }

    pub fn plane(&self, _reg: Reg) -> &[u32] {
        todo!()
    }

    pub fn plane_mut(&mut self, _reg: Reg) -> &mut [u32] {
        todo!()
    }

    /// Lanes outside the mask keep their values. `all` says that no other lane's values matter.
    pub fn compute(&mut self, _computation: &Computation, _mask: &[u64], _all: bool) {
        todo!()
    }

    /// Clears the lanes for which the guard does not hold.
    pub fn narrow(&self, _guard: Guard, _mask: &mut [u64]) {
        todo!()
    }

    /// Any value but `Clock` and `ActiveMask`, which only the scheduler knows.
    pub fn read_special(
        &mut self,
        _plan: &Plan,
        _cta: u32,
        _which: Special,
        _output: Reg,
        _mask: &[u64],
    ) {
        todo!()
    }
}
