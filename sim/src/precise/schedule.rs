//! The event loop: what can run, and what to do when nothing can.

use super::chooser::Task;
use super::offers::InView;
use super::position::At;
use super::step::Pause;
use super::threads::{State, Warp};
use super::{Candidate, Halt, Machine, Picks, Position, copy, spin};
use crate::bits::lowest;
use crate::code::Next;
use crate::order::{Channel, Epoch};

/// With more parked warps than this, they are looked at only when nothing else can run.
const FEW_PARKED: usize = 64;
/// Rounds of yielding after which the CTAs that are being waited for may be yet to start.
const PATIENCE: u32 = 16;

impl Machine<'_, '_> {
    pub(super) fn run_to_end(&mut self) {
        let mut candidates = std::mem::take(&mut self.cx.threads.queues.candidates);
        while self.cx.steering.halt.is_none() {
            self.fill_window();
            if (self.cx.threads.queues.parked.len() <= FEW_PARKED
                || self.cx.steering.policy.is_exhaustive)
                && !self.cx.steering.leaves_parked()
            {
                spin::wake_parked(&mut self.cx);
            }
            let in_view = self.cx.threads.survey(&self.cx.steering);
            if let Some((at, lanes)) = self.known_pick(&in_view) {
                self.lanes_operated += in_view.warps / 2;
                self.run_warp(at, lanes, true);
            } else if !self.ask_chooser(&in_view, &mut candidates) {
                break;
            }
            if self.cx.detector.must_restart {
                self.cx.steering.halt = Some(Halt::Restart);
            } else if self.options.monitor.should_stop() {
                self.cx.steering.halt = Some(Halt::Interrupted);
            }
        }
        self.cx.threads.queues.candidates = candidates;
    }

    /// Returns whether anything could be done.
    fn ask_chooser(&mut self, in_view: &InView, candidates: &mut Vec<Candidate>) -> bool {
        self.list_candidates(in_view, candidates);
        self.lanes_operated += candidates.len() as u64 / 2;
        let is_private =
            |candidate: &&Candidate| Some(candidate.next) < self.cx.steering.policy.preempts;
        let private =
            self.cx.steering.policy.is_exhaustive.then(|| candidates.iter().find(is_private));
        if let Some(&Candidate { task: Task::Lanes(at, lanes), .. }) = private.flatten() {
            self.run_warp(at, lanes, false);
        } else if candidates.is_empty() {
            return self.unstick();
        } else {
            match self.cx.steering.chooser.pick(candidates) {
                Some(index) => {
                    let Candidate { task, next, .. } = candidates[index];
                    if let (Task::Lanes(at, _), Next::OrderedFence) = (task, next) {
                        self.cx.threads.warp_mut(at).is_demoted = true;
                    }
                    self.perform(task)
                }
                None => self.cx.steering.halt = Some(Halt::Redundant),
            }
        }
        true
    }

    /// The lanes that the chooser would pick, if it need not hear of that.
    fn known_pick(&self, in_view: &InView) -> Option<(At, u64)> {
        let (slot, may_demote) = match self.cx.steering.policy.picks {
            _ if !self.copies.is_empty() => return None,
            Picks::First => (in_view.first?, false),
            Picks::Lowest if self.has_fair_start => (in_view.lowest?, true),
            _ => return None,
        };
        let is_picked = |warp: &Warp| warp.offers.ready != 0 && !(may_demote && warp.is_demoted);
        let at = At { slot, warp: self.cx.threads.ctas[slot].warps.iter().position(is_picked)? };
        let group = self.cx.threads.leading_group(at)?;
        let next = self.cx.threads.next(at, group.pc);
        (!may_demote || next != Next::OrderedFence).then_some((at, group.lanes))
    }

    fn list_candidates(&self, in_view: &InView, candidates: &mut Vec<Candidate>) {
        candidates.clear();
        for &slot in self.cx.threads.queues.listed.iter().take(in_view.count) {
            let warps = self.cx.threads.ctas[slot].warps.iter().enumerate();
            for (warp, _) in warps.filter(|(_, warp)| warp.offers.ready != 0) {
                self.cx.threads.list_warp(&self.cx.steering, At { slot, warp }, candidates);
            }
        }
        let copies = self.copies.iter().enumerate();
        let may_land = |it: &copy::PendingCopy| {
            !self.cx.steering.holds_copy(it.point) && copy::commits::is_next(&self.copies, it)
        };
        for (index, copy) in copies.filter(|(_, copy)| may_land(copy)) {
            candidates.push(Candidate {
                thread: copy.thread,
                next: Next::Synchronisation,
                position: Position::new(),
                task: Task::Copy(index),
            });
        }
    }

    fn perform(&mut self, task: Task) {
        match task {
            Task::Lanes(at, lanes) => {
                if self.cx.steering.policy.is_exhaustive {
                    let epoch = self.cx.threads.epoch(at, lanes);
                    let view =
                        self.cx.threads.ctas[at.slot].warps[at.warp].order.views.of(lowest(lanes));
                    self.cx
                        .steering
                        .chooser
                        .begins(Epoch { time: epoch.time + 1, ..epoch }, &view[Channel::Execution]);
                }
                self.run_warp(at, lanes, true);
            }
            Task::Copy(index) => {
                let copy = self.copies.remove(index);
                if self.cx.steering.policy.is_exhaustive {
                    let after = copy.view[Channel::Execution]
                        .with(copy.issued.cta, &crate::order::CtaClock::of(copy.issued));
                    self.cx
                        .steering
                        .chooser
                        .begins(Epoch { time: u32::MAX, ..copy.issued }, &after);
                }
                copy::land(&mut self.cx, &copy);
                self.try_to_retire(copy.at.slot);
            }
        }
    }

    /// Runs some lanes, and then the rest of their warp for as long as there is nothing to choose.
    fn run_warp(&mut self, at: At, mut lanes: u64, mut is_picked: bool) {
        self.cx.threads.queues.changed_warps.push(at);
        loop {
            let groups = &mut self.cx.threads.warp_mut(at).groups;
            let index = groups
                .iter()
                .position(|group| group.lanes & lanes != 0)
                .expect("a candidate's lanes are in a group");
            let group = if groups[index].lanes == lanes {
                groups.swap_remove(index)
            } else {
                groups[index].split(lanes)
            };
            is_picked &= self.cx.steering.is_choice(&self.cx.threads, at, group.pc);
            let pause = self.run_group(at, group, &mut is_picked);
            let next = if self.cx.steering.splits_lanes(&self.cx.threads, at) {
                let ready = self
                    .cx
                    .threads
                    .warp(at)
                    .groups
                    .iter()
                    .filter(|group| group.state == State::Ready && !group.has_yielded);
                ready
                    .filter(|group| !self.cx.steering.is_choice(&self.cx.threads, at, group.pc))
                    .min_by_key(|group| group.pc)
            } else {
                self.cx.threads.leading_group(at).filter(|_| pause == Pause::ForItsWarp)
            };
            match next.filter(|_| self.cx.steering.halt.is_none() && !self.cx.detector.must_restart)
            {
                Some(group) => lanes = group.lanes,
                None => return self.try_to_retire(at.slot),
            }
        }
    }

    /// Nothing can run as things are. Returns whether something now can.
    fn unstick(&mut self) -> bool {
        let mut has_yielded = false;
        for &slot in &self.cx.threads.queues.listed {
            if self.cx.threads.ctas[slot].state.offers.yielded != 0 {
                let warps = 0..self.cx.threads.ctas[slot].warps.len();
                self.cx.threads.queues.changed_warps.extend(warps.map(|warp| At { slot, warp }));
            }
            let groups =
                self.cx.threads.ctas[slot].warps.iter_mut().flat_map(|warp| &mut warp.groups);
            groups.for_each(|group| has_yielded |= std::mem::take(&mut group.has_yielded));
        }
        if has_yielded {
            self.idle_rounds += 1;
            if !self.cx.steering.leaves_parked() {
                spin::wake_parked(&mut self.cx);
            } else if spin::wake_parked(&mut self.cx) {
                self.cx.steering.halt = Some(Halt::Stuttered);
            }
            if self.idle_rounds.is_multiple_of(PATIENCE) && !self.start_another() {
                self.cx.steering.release_held(&mut self.cx.threads);
            }
            return true;
        }
        if self.cx.steering.leaves_parked() && spin::wake_parked(&mut self.cx) {
            self.cx.steering.halt = Some(Halt::Stuttered);
            return false;
        }
        (self.launches.expects_company() && self.start_another())
            || spin::wake_parked(&mut self.cx)
            || self.start_when_stuck()
            || self.cx.steering.release_held(&mut self.cx.threads)
            || self.report_hang()
    }
}
