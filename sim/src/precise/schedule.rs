//! The event loop: what can run, and what to do when nothing can.

use super::state::{At, LaneGroup, State, Warp};
use super::step::Pause;
use super::{Candidate, Halt, Machine, Picks, Position, Thread};
use crate::bits::{lowest, ones};
use crate::code::Next;
use crate::order::{Channel, Epoch};

/// The chooser sees the warps of at most this many CTAs, so that a large grid costs it no more.
const CTAS_IN_VIEW: usize = 64;
/// With more parked warps than this, they are looked at only when nothing else can run.
const FEW_PARKED: usize = 64;
/// Rounds of yielding after which the CTAs that are being waited for may be yet to start.
const PATIENCE: u32 = 16;

#[derive(Clone, Copy, Debug)]
pub(super) enum Task {
    Lanes(At, u64),
    Copy(usize),
}

/// How many warps can run, and how many have lanes that could if they had not yielded.
#[derive(Clone, Copy, Default)]
pub(super) struct Offers {
    ready: u32,
    /// Those of the ready that are not demoted.
    favoured: u32,
    yielded: u32,
}

/// The CTAs that the chooser may pick from: a front part of those listed.
struct InView {
    count: usize,
    warps: u64,
    /// Of those with a warp that can run, the slot of the first, and of the lowest with a favoured one.
    first: Option<usize>,
    lowest: Option<usize>,
}

impl Machine<'_, '_> {
    pub(super) fn run_to_end(&mut self) {
        let mut candidates = std::mem::take(&mut self.queues.candidates);
        while self.halt.is_none() {
            self.fill_window();
            if (self.queues.parked.len() <= FEW_PARKED || self.policy.is_exhaustive)
                && !self.leaves_parked()
            {
                self.wake_parked();
            }
            let in_view = self.survey();
            if let Some((at, lanes)) = self.known_pick(&in_view) {
                self.lanes_operated += in_view.warps / 2;
                self.run_warp(at, lanes, true);
            } else if !self.ask_chooser(&in_view, &mut candidates) {
                break;
            }
            if self.detector.must_restart {
                self.halt = Some(Halt::Restart);
            } else if self.options.monitor.should_stop() {
                self.halt = Some(Halt::Interrupted);
            }
        }
        self.queues.candidates = candidates;
    }

    /// Returns whether anything could be done.
    fn ask_chooser(&mut self, in_view: &InView, candidates: &mut Vec<Candidate>) -> bool {
        self.list_candidates(in_view, candidates);
        self.lanes_operated += candidates.len() as u64 / 2;
        let is_private = |candidate: &&Candidate| Some(candidate.next) < self.policy.preempts;
        let private = self.policy.is_exhaustive.then(|| candidates.iter().find(is_private));
        if let Some(&Candidate { task: Task::Lanes(at, lanes), .. }) = private.flatten() {
            self.run_warp(at, lanes, false);
        } else if candidates.is_empty() {
            return self.unstick();
        } else {
            match self.chooser.pick(candidates) {
                Some(index) => {
                    let Candidate { task, next, .. } = candidates[index];
                    if let (Task::Lanes(at, _), Next::OrderedFence) = (task, next) {
                        self.warp_mut(at).is_demoted = true;
                    }
                    self.perform(task)
                }
                None => self.halt = Some(Halt::Redundant),
            }
        }
        true
    }

    /// The lanes that the chooser would pick, if it need not hear of that.
    fn known_pick(&self, in_view: &InView) -> Option<(At, u64)> {
        let (slot, may_demote) = match self.policy.picks {
            _ if !self.copies.is_empty() => return None,
            Picks::First => (in_view.first?, false),
            Picks::Lowest if self.has_fair_start => (in_view.lowest?, true),
            _ => return None,
        };
        let is_picked = |warp: &Warp| warp.offers.ready != 0 && !(may_demote && warp.is_demoted);
        let at = At { slot, warp: self.ctas[slot].warps.iter().position(is_picked)? };
        let group = self.leading_group(at)?;
        let next = self.next(at, group.pc);
        (!may_demote || next != Next::OrderedFence).then_some((at, group.lanes))
    }

    /// A probe steers the run off its tape, so its lanes must be able to go on.
    pub(super) fn leaves_parked(&self) -> bool {
        self.policy.never_wakes && self.probe.is_none()
    }

    pub(super) fn splits_lanes(&self, at: At) -> bool {
        self.policy.splits_lanes && !self.plan(at).target.lockstep
    }

    /// The lane group that a warp runs next: the earliest, so that its lanes rejoin. In lockstep, one
    /// that spins holds the others up (F1).
    #[inline]
    fn leading_group(&self, at: At) -> Option<&LaneGroup> {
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
    fn survey(&mut self) -> InView {
        while let Some(at) = self.queues.stirred.pop() {
            self.update_offers(at);
        }
        let mut in_view = InView { count: 0, warps: 0, first: None, lowest: None };
        let mut room = if self.policy.is_exhaustive { usize::MAX } else { CTAS_IN_VIEW };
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

    fn list_candidates(&self, in_view: &InView, candidates: &mut Vec<Candidate>) {
        candidates.clear();
        for &slot in self.queues.listed.iter().take(in_view.count) {
            let warps = self.ctas[slot].warps.iter().enumerate();
            for (warp, _) in warps.filter(|(_, warp)| warp.offers.ready != 0) {
                self.list_warp(At { slot, warp }, candidates);
            }
        }
        for (index, copy) in self.copies.iter().enumerate().filter(|(_, copy)| !copy.is_held) {
            candidates.push(Candidate {
                thread: copy.thread,
                next: Next::Synchronisation,
                position: Position::new(),
                task: Task::Copy(index),
            });
        }
    }

    fn list_warp(&self, at: At, candidates: &mut Vec<Candidate>) {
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
            if let Some(last) = candidates.last_mut().filter(|_| self.policy.wants_positions) {
                last.position.push(launch as u32);
                last.position.extend(group.position(&self.plan(at).code));
            }
        };
        if !self.splits_lanes(at) {
            return self
                .leading_group(at)
                .into_iter()
                .for_each(|group| offer(group, group.lanes, 0));
        }
        for group in
            warp.groups.iter().filter(|group| group.state == State::Ready && !group.has_yielded)
        {
            let alone =
                if self.is_choice(at, group.pc) { self.lanes_run_alone(at, group) } else { 0 };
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

    fn perform(&mut self, task: Task) {
        match task {
            Task::Lanes(at, lanes) => {
                if self.policy.is_exhaustive {
                    let epoch = self.epoch(at, lanes);
                    let view = self.ctas[at.slot].warps[at.warp].order.views.of(lowest(lanes));
                    self.chooser
                        .begins(Epoch { time: epoch.time + 1, ..epoch }, &view[Channel::Execution]);
                }
                self.run_warp(at, lanes, true);
            }
            Task::Copy(index) => {
                let copy = self.copies.remove(index);
                if self.policy.is_exhaustive {
                    let after = copy.view[Channel::Execution]
                        .with(copy.issued.cta, &crate::order::CtaClock::of(copy.issued));
                    self.chooser.begins(Epoch { time: u32::MAX, ..copy.issued }, &after);
                }
                self.land(&copy);
                self.try_to_retire(copy.at.slot);
            }
        }
    }

    /// Runs some lanes, and then the rest of their warp for as long as there is nothing to choose.
    fn run_warp(&mut self, at: At, mut lanes: u64, mut is_picked: bool) {
        self.queues.stirred.push(at);
        loop {
            let groups = &mut self.warp_mut(at).groups;
            let index = groups
                .iter()
                .position(|group| group.lanes & lanes != 0)
                .expect("a candidate's lanes are in a group");
            let group = if groups[index].lanes == lanes {
                groups.swap_remove(index)
            } else {
                groups[index].split(lanes)
            };
            is_picked &= self.is_choice(at, group.pc);
            let pause = self.run_group(at, group, &mut is_picked);
            let next = if self.splits_lanes(at) {
                let ready = self
                    .warp(at)
                    .groups
                    .iter()
                    .filter(|group| group.state == State::Ready && !group.has_yielded);
                ready.filter(|group| !self.is_choice(at, group.pc)).min_by_key(|group| group.pc)
            } else {
                self.leading_group(at).filter(|_| pause == Pause::ForItsWarp)
            };
            match next.filter(|_| self.halt.is_none() && !self.detector.must_restart) {
                Some(group) => lanes = group.lanes,
                None => return self.try_to_retire(at.slot),
            }
        }
    }

    /// Nothing can run as things are. Returns whether something now can.
    fn unstick(&mut self) -> bool {
        let mut has_yielded = false;
        for &slot in &self.queues.listed {
            if self.ctas[slot].state.offers.yielded != 0 {
                let warps = 0..self.ctas[slot].warps.len();
                self.queues.stirred.extend(warps.map(|warp| At { slot, warp }));
            }
            let groups = self.ctas[slot].warps.iter_mut().flat_map(|warp| &mut warp.groups);
            groups.for_each(|group| has_yielded |= std::mem::take(&mut group.has_yielded));
        }
        if has_yielded {
            self.idle_rounds += 1;
            if !self.leaves_parked() {
                self.wake_parked();
            } else if self.wake_parked() {
                self.halt = Some(Halt::Stuttered);
            }
            if self.idle_rounds.is_multiple_of(PATIENCE) && !self.start_another() {
                self.release_held();
            }
            return true;
        }
        if self.leaves_parked() && self.wake_parked() {
            self.halt = Some(Halt::Stuttered);
            return false;
        }
        (self.expects_company() && self.start_another())
            || self.wake_parked()
            || self.start_when_stuck()
            || self.release_held()
            || self.report_hang()
    }
}
