//! The event loop: what can run, and what to do when nothing can.

use super::state::{At, State, Strand};
use super::step::Pause;
use super::{Candidate, Halt, Machine, Next, Position, Thread};
use crate::bits::{lowest, ones};
use crate::order::{Channel, Stamp};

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
            self.list_candidates(&mut candidates);
            self.lanes_operated += candidates.len() as u64 / 2;
            let private = candidates.iter().find(|candidate| {
                self.policy.is_exhaustive && Some(candidate.next) < self.policy.preempts
            });
            if let Some(&Candidate { task: Task::Lanes(at, lanes), .. }) = private {
                self.run_warp(at, lanes, false);
            } else if candidates.is_empty() {
                if !self.unstick() {
                    break;
                }
            } else {
                match self.chooser.pick(&candidates) {
                    Some(index) => self.perform(candidates[index].task),
                    None => self.halt = Some(Halt::Redundant),
                }
            }
            if self.detector.must_restart {
                self.halt = Some(Halt::Restart);
            } else if self.options.monitor.should_stop() {
                self.halt = Some(Halt::Interrupted);
            }
        }
        self.queues.candidates = candidates;
    }

    /// A probe steers the run off its tape, so its lanes must be able to go on.
    pub(super) fn leaves_parked(&self) -> bool {
        self.policy.never_wakes && self.probe.is_none()
    }

    pub(super) fn splits_lanes(&self, at: At) -> bool {
        self.policy.splits_lanes && !self.plan(at).target.lockstep
    }

    /// The strand that a warp runs next: the earliest, so that its lanes rejoin. In lockstep, one
    /// that spins holds the others up (F1).
    fn leading_strand(&self, at: At) -> Option<&Strand> {
        let lockstep = self.plan(at).target.lockstep;
        let competes = |strand: &&Strand| match strand.state {
            State::Ready => lockstep || !strand.has_yielded,
            State::Parked(_) | State::Held => lockstep,
            _ => false,
        };
        let earliest = self.warp(at).strands.iter().filter(competes).min_by_key(|strand| strand.pc);
        earliest.filter(|strand| strand.state == State::Ready && !strand.has_yielded)
    }

    fn list_candidates(&mut self, candidates: &mut Vec<Candidate>) {
        candidates.clear();
        let (mut index, mut in_view) = (0, 0);
        while let Some(&slot) = self
            .queues
            .listed
            .get(index)
            .filter(|_| in_view < CTAS_IN_VIEW || self.policy.is_exhaustive)
        {
            let before = candidates.len();
            (0..self.ctas[slot].warps.len())
                .for_each(|warp| self.list_warp(At { slot, warp }, candidates));
            let mut strands = self.ctas[slot].warps.iter().flat_map(|warp| &warp.strands);
            if candidates.len() > before
                || strands.any(|strand| strand.state == State::Ready && strand.has_yielded)
            {
                in_view += usize::from(candidates.len() > before);
                index += 1;
            } else {
                self.queues.listed.remove(index);
                self.ctas[slot].life.is_listed = false;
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
        let mut offer = |strand: &Strand, lanes: u64, lane: usize| {
            let mut position = Position::new();
            if self.policy.wants_positions {
                position.push(launch as u32);
                position.extend(strand.position(&self.plan(at).code));
            }
            let thread =
                Thread { cta: warp.who.cta, warp: warp.who.warp, lane: lane as u8, copy: 0 };
            candidates.push(Candidate {
                thread,
                next: self.facts.next[launch][strand.pc as usize],
                position,
                task: Task::Lanes(at, lanes),
            });
        };
        if !self.splits_lanes(at) {
            return self
                .leading_strand(at)
                .into_iter()
                .for_each(|strand| offer(strand, strand.lanes, 0));
        }
        for strand in
            warp.strands.iter().filter(|strand| strand.state == State::Ready && !strand.has_yielded)
        {
            let alone = if self.is_choice(launch, strand.pc) {
                self.lanes_run_alone(at, strand)
            } else {
                0
            };
            ones(alone).for_each(|lane| offer(strand, 1 << lane, lane));
            if let together @ 1.. = strand.lanes & !alone {
                offer(strand, together, lowest(together));
            }
        }
    }

    /// Lanes gain nothing by coming one at a time to a step at which they wait for one another. Those
    /// that test one barrier are alike, but for the first, which may go on to speak for the warp (M12).
    fn lanes_run_alone(&self, at: At, strand: &Strand) -> u64 {
        use warpsift_ir::{MemoryBarrierOp, Op};
        match self.op_at(at, strand.pc) {
            Op::Barrier(_) | Op::Matrix(_) | Op::LoadMatrices { .. } | Op::StoreMatrices { .. } => {
                0
            }
            Op::MemoryBarrier(barrier)
                if matches!(barrier.op, MemoryBarrierOp::Test { .. })
                    && strand.lanes.count_ones() > 2 =>
            {
                strand.lanes & 1
            }
            _ => strand.lanes,
        }
    }

    fn perform(&mut self, task: Task) {
        match task {
            Task::Lanes(at, lanes) => {
                if self.policy.is_exhaustive {
                    let stamp = self.stamp(at, lanes);
                    let view = self.ctas[at.slot].warps[at.warp].order.views.of(lowest(lanes));
                    self.chooser
                        .begins(Stamp { time: stamp.time + 1, ..stamp }, &view[Channel::Execution]);
                }
                self.run_warp(at, lanes, true);
            }
            Task::Copy(index) => {
                let copy = self.copies.remove(index);
                if self.policy.is_exhaustive {
                    let after = copy.view[Channel::Execution]
                        .with(copy.issued.cta, &crate::order::Cut::of(copy.issued));
                    self.chooser.begins(Stamp { time: u32::MAX, ..copy.issued }, &after);
                }
                self.land(&copy);
                self.try_to_retire(copy.at.slot);
            }
        }
    }

    /// Runs some lanes, and then the rest of their warp for as long as there is nothing to choose.
    fn run_warp(&mut self, at: At, mut lanes: u64, mut is_picked: bool) {
        let launch = self.ctas[at.slot].launch;
        loop {
            let strands = &mut self.warp_mut(at).strands;
            let index = strands
                .iter()
                .position(|strand| strand.lanes & lanes != 0)
                .expect("a candidate's lanes are in a strand");
            let strand = if strands[index].lanes == lanes {
                strands.swap_remove(index)
            } else {
                strands[index].split(lanes)
            };
            is_picked &= self.is_choice(launch, strand.pc);
            let pause = self.run_strand(at, strand, &mut is_picked);
            let next = if self.splits_lanes(at) {
                let ready = self
                    .warp(at)
                    .strands
                    .iter()
                    .filter(|strand| strand.state == State::Ready && !strand.has_yielded);
                ready
                    .filter(|strand| !self.is_choice(launch, strand.pc))
                    .min_by_key(|strand| strand.pc)
            } else {
                self.leading_strand(at).filter(|_| pause == Pause::ForItsWarp)
            };
            match next.filter(|_| self.halt.is_none() && !self.detector.must_restart) {
                Some(strand) => lanes = strand.lanes,
                None => return self.try_to_retire(at.slot),
            }
        }
    }

    /// Nothing can run as things are. Returns whether something now can.
    fn unstick(&mut self) -> bool {
        let mut has_yielded = false;
        for &slot in &self.queues.listed {
            let strands = self.ctas[slot].warps.iter_mut().flat_map(|warp| &mut warp.strands);
            strands.for_each(|strand| has_yielded |= std::mem::take(&mut strand.has_yielded));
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
