//! What decides where a run goes: its policy, its chooser and its probe.

use std::ops::Range;

use super::position::At;
use super::threads::Threads;
use super::{Chooser, Halt, Policy, Probe, Touch};
use crate::code::Pc;

pub(super) struct Steering<'a> {
    pub policy: Policy,
    pub chooser: &'a mut dyn Chooser,
    pub probe: Option<&'a mut Probe>,
    pub halt: Option<Halt>,
}

impl Steering<'_> {
    /// Tells an exhaustive search what a step depends on.
    #[inline]
    pub fn touch(&mut self, object: u64, bytes: Range<usize>, writes: bool) {
        if self.policy.is_exhaustive {
            self.chooser.touches(Touch { object, bytes, writes });
        }
    }

    /// A probe steers the run off its tape, so its lanes must be able to go on.
    pub fn leaves_parked(&self) -> bool {
        self.policy.never_wakes && self.probe.is_none()
    }

    pub fn splits_lanes(&self, threads: &Threads, at: At) -> bool {
        self.policy.splits_lanes && !threads.plan(at).target.lockstep
    }

    /// Whether the chooser is asked before a step.
    #[inline]
    pub fn is_choice(&self, threads: &Threads, at: At, pc: Pc) -> bool {
        self.policy.preempts.is_some_and(|least| threads.next(at, pc) >= least)
    }
}
