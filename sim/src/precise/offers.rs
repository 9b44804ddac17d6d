//! Which warps can run, and with which lanes.

use super::chooser::Task;
use super::position::At;
use super::steering::Steering;
use super::threads::{LaneGroup, Offers, State, Threads};
use super::{Candidate, Position, Thread};
use crate::bits::{lowest, ones};

/// The chooser sees the warps of at most this many CTAs, so that a large grid costs it no more.
const CTAS_IN_VIEW: usize = 64;

/// The CTAs that the chooser may pick from: a front part of those listed.
pub(super) struct InView {
    pub count: usize,
    pub warps: u64,
    /// Of those with a warp that can run, the slot of the first, and of the lowest with a favoured one.
    pub first: Option<usize>,
    pub lowest: Option<usize>,
}

impl Threads<'_> {
    /// The lane group that a warp runs next: the earliest, so that its lanes rejoin. In lockstep, one
    /// that spins holds the others up (F1).
    #[inline]
    pub fn leading_group(&self, at: At) -> Option<&LaneGroup> {
        let lockstep = self.plan(at).target.lockstep;
        let competes = |group: &&LaneGroup| match group.state {
            State::Ready => lockstep || !group.has_yielded,
            State::Parked(_) | State::Held => lockstep,
            _ => false,
        };
        let earliest = self.warp(at).groups.iter().filter(competes).min_by_key(|group| group.pc);
        earliest.filter(|group| group.state == State::Ready && !group.has_yielded)
    }

    fn update_offers(&mut self, at: At) {
        let has = |has_yielded: bool| {
            let is_such =
                |group: &LaneGroup| group.state == State::Ready && group.has_yielded == has_yielded;
            self.warp(at).groups.iter().any(is_such)
        };
        let can_run =
            has(false) && (!self.plan(at).target.lockstep || self.leading_group(at).is_some());
        let favoured = (can_run && !self.warp(at).is_demoted).into();
        let new = Offers { ready: can_run.into(), favoured, yielded: has(true).into() };
        let old = std::mem::replace(&mut self.warp_mut(at).offers, new);
        let sum = &mut self.ctas[at.slot].state.offers;
        sum.ready = sum.ready + new.ready - old.ready;
        sum.favoured = sum.favoured + new.favoured - old.favoured;
        sum.yielded = sum.yielded + new.yielded - old.yielded;
    }

    /// Also drops from the list the CTAs in view that have nothing to run.
    pub fn survey(&mut self, steering: &Steering) -> InView {
        while let Some(at) = self.queues.changed_warps.pop() {
            self.update_offers(at);
        }
        let mut in_view = InView { count: 0, warps: 0, first: None, lowest: None };
        let mut room = if steering.policy.is_exhaustive { usize::MAX } else { CTAS_IN_VIEW };
        let mut lowest = u32::MAX;
        while let Some(&slot) = self.queues.listed.get(in_view.count).filter(|_| room > 0) {
            let state = &mut self.ctas[slot].state;
            if state.offers.ready + state.offers.yielded == 0 {
                self.queues.listed.remove(in_view.count);
                state.is_listed = false;
                continue;
            }
            in_view.count += 1;
            if state.offers.ready != 0 {
                room -= 1;
                in_view.warps += u64::from(state.offers.ready);
                in_view.first.get_or_insert(slot);
                if state.id < lowest && state.offers.favoured != 0 {
                    (lowest, in_view.lowest) = (state.id, Some(slot));
                }
            }
        }
        in_view
    }

    pub fn list_warp(&self, steering: &Steering, at: At, candidates: &mut Vec<Candidate>) {
        let (warp, launch) = (self.warp(at), self.ctas[at.slot].launch);
        let mut offer = |group: &LaneGroup, lanes: u64, lane: usize| {
            let thread = Thread {
                cta: warp.order.who.cta,
                warp: warp.order.who.warp,
                lane: lane as u8,
                copy: 0,
            };
            candidates.push(Candidate {
                thread,
                next: self.next(at, group.pc),
                position: Position::new(),
                task: Task::Lanes(at, lanes),
            });
            if let Some(last) = candidates.last_mut().filter(|_| steering.policy.wants_positions) {
                last.position.push(launch as u32);
                last.position.extend(group.position(&self.plan(at).code));
            }
        };
        if !steering.splits_lanes(self, at) {
            return self
                .leading_group(at)
                .into_iter()
                .for_each(|group| offer(group, group.lanes, 0));
        }
        for group in
            warp.groups.iter().filter(|group| group.state == State::Ready && !group.has_yielded)
        {
            let alone = if steering.is_choice(self, at, group.pc) {
                self.lanes_run_alone(at, group)
            } else {
                0
            };
            ones(alone).for_each(|lane| offer(group, 1 << lane, lane));
            if let together @ 1.. = group.lanes & !alone {
                offer(group, together, lowest(together));
            }
        }
    }

    /// Lanes gain nothing by coming one at a time to a step at which they wait for one another. Of
    /// those that test one barrier only the first goes alone, as a warp has too many subsets. Where
    /// that could matter, the run gives a reason, and a sample lets any lane fall behind (M12).
    fn lanes_run_alone(&self, at: At, group: &LaneGroup) -> u64 {
        use warpsift_ir::{MbarrierAction, Op};
        match self.op_at(at, group.pc) {
            op @ Op::Tensor(_) if op.effects().is_convergent => 0,
            Op::Barrier(_) | Op::Matrix(_) | Op::LoadMatrices { .. } | Op::StoreMatrices { .. } => {
                0
            }
            Op::Mbarrier(barrier)
                if matches!(barrier.op, MbarrierAction::Test { .. })
                    && group.lanes.count_ones() > 2 =>
            {
                group.lanes & 1
            }
            _ => group.lanes,
        }
    }
}
