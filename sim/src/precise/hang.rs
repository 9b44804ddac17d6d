//! Who waits for what, when nothing can run (F6).

use warpsift_ir::{NoteClass, Progress, Reg};

use super::position::At;
use super::region::Region;
use super::threads::{LaneGroup, State};
use super::watch::Watch;
use super::{Halt, Machine, StartOrder, barrier, mbarrier, restrictions};
use crate::Kind;
use crate::bits::lowest;
use crate::code::Next;
use crate::incident::{Awaited, FaultKey, Hang, Problem, Waiter};

/// Spins at one step on different places are told apart up to this many, which shows a cycle.
const SPINS_AT_ONE_STEP: usize = 2;

impl Hang {
    fn add(&mut self, new: Waiter) {
        let polled = |waiter: &Waiter| match waiter.awaited {
            Awaited::Change { byte_range, .. } => Some(byte_range),
            _ => None,
        };
        let place = |waiter: &Waiter| (waiter.actor.site, std::mem::discriminant(&waiter.awaited));
        let here = self.waiters.iter_mut().filter(|old| place(old) == place(&new));
        let is_alike = |(index, old): &(usize, &mut Waiter)| {
            polled(old) == polled(&new) || index + 1 == SPINS_AT_ONE_STEP
        };
        match here.enumerate().find(is_alike) {
            Some((_, old)) => old.threads += new.threads,
            None => self.waiters.push(new),
        }
    }
}

impl Machine<'_, '_> {
    /// Ends the run, as a hang if anyone is left. Returns `false`: nothing can run.
    pub(super) fn report_hang(&mut self) -> bool {
        if self.cx.threads.slots.is_empty() {
            return false;
        }
        let blames_order = self.cx.steering.policy.starts != StartOrder::Rising
            && !self.cx.steering.policy.is_exhaustive
            && self.cx.threads.topology.plans[0].target.progress == Progress::Started;
        // On a GPU these end the whole launch, so no one is left waiting.
        let ends_launch =
            |key: &FaultKey| matches!(key.kind, Kind::Assertion | Kind::InvalidOperation);
        if !self.cx.detector.incidents.faults.keys().any(ends_launch) {
            self.record_hang(
                (self.launches.wait_for_room() && blames_order).then_some(NoteClass::LaunchOrder),
            );
        }
        self.cx.steering.halt = Some(Halt::Hung);
        false
    }

    pub(super) fn record_hang(&mut self, class: Option<NoteClass>) {
        let (finished, never_started) = self.launches.ctas_finished_and_unstarted();
        let resident = self.cx.threads.slots.len() as u32;
        let mut hang = Hang { resident, finished, never_started, ..Hang::default() };
        for at in self.cx.threads.resident_warps() {
            hang.exited += (self.cx.threads.warp(at).all & !self.cx.threads.warp(at).live)
                .count_ones() as usize;
            hang.last_exit = hang.last_exit.or(self.cx.threads.ctas[at.slot].state.last_exit);
            for group in self.cx.threads.warp(at).groups.clone() {
                let watch = if let State::Parked(watches) = &group.state {
                    self.telling_watch(at, watches)
                } else {
                    None
                };
                let actor = self.cx.threads.actor(
                    at,
                    group.lanes,
                    watch.as_ref().map_or(group.pc, |watch| watch.pc),
                );
                let threads = group.lanes.count_ones() as usize;
                hang.add(Waiter { actor, threads, awaited: self.awaited(at, &group, watch) });
            }
        }
        let spins = |waiter: &Waiter| {
            matches!(
                waiter.awaited,
                Awaited::Change { .. } | Awaited::Phase { .. } | Awaited::Nothing
            )
        };
        hang.waiters.sort_by_key(|waiter| (!spins(waiter), waiter.actor.site));
        let actors = [hang.waiters.first().map(|waiter| waiter.actor), None];
        // Where the others stand varies with the schedule, so one hang stands for all.
        let key = FaultKey { kind: Kind::Deadlock, class, sites: [None; 2] };
        self.cx
            .detector
            .incidents
            .faults
            .entry(key)
            .or_insert(crate::incident::Fault { actors, problem: Problem::Hang(Box::new(hang)) });
    }

    /// The read that a loop most likely waits on: a strong one, and of global memory before shared.
    fn telling_watch(&self, at: At, watches: &[Watch]) -> Option<Watch> {
        let rank = |watch: &&Watch| {
            (
                self.cx.threads.next(at, watch.pc) != Next::Synchronisation,
                matches!(watch.region, Region::Shared(_)),
            )
        };
        watches.iter().min_by_key(rank).cloned()
    }

    fn awaited(&mut self, at: At, group: &LaneGroup, watch: Option<Watch>) -> Awaited {
        let warp = self.cx.threads.warp(at);
        let lanes_in = |state: &State| {
            warp.groups
                .iter()
                .filter(|other| other.state == *state)
                .fold(0, |lanes, other| lanes | other.lanes)
        };
        match (&group.state, watch) {
            (_, Some(watch)) => self.awaited_value(at, lowest(group.lanes), &watch),
            (State::Parked(_), None) => Awaited::Nothing,
            (&State::Meeting(mask), _) => Awaited::Lanes {
                missing: mask & warp.all & !lanes_in(&group.state)
                    | mask & warp.live & !group.lanes,
            },
            (State::Gathering, _) => Awaited::Lanes { missing: warp.all & !group.lanes },
            (State::AtBarrier, _) => barrier::awaited_at_barrier(&mut self.cx, at, group),
            (State::ForColumns, _) => Awaited::Columns,
            (State::ForWarpgroup, _) => Awaited::Warpgroup,
            (State::ForRegisters, _) => {
                restrictions::awaited_registers(&self.cx.threads, at, group.pc)
            }
            (State::ForEarlierLaunch, _) => Awaited::EarlierLaunch,
            (State::Ready | State::Held, _) => Awaited::OwnWarp,
        }
    }

    fn awaited_value(&mut self, at: At, lane: usize, watch: &Watch) -> Awaited {
        let (offset, size) = (watch.bytes.start, watch.bytes.len().min(16));
        if let Region::Shared(slot) = watch.region
            && let Some(phase) = mbarrier::awaited_phase(&self.cx.memory, at, slot, offset)
        {
            return phase;
        }
        let is_written =
            !self.cx.memory.stays_unwritten(&mut self.cx.detector, &self.cx.steering, watch.region);
        let last = is_written
            .then(|| {
                self.cx.memory.shadow(&mut self.cx.detector, watch.region).last_change(offset, size)
            })
            .flatten();
        let left_by = last.map(|record| record.actor(self.cx.threads.topology, record.lanes));
        let planes = (0..self.cx.threads.plan(at).code.planes as u32).map(Reg);
        Awaited::Change {
            registers: planes
                .map(|plane| self.cx.threads.warp(at).registers.plane(plane)[lane])
                .collect(),
            byte_range: self.cx.memory.byte_range(watch.region, offset, size),
            value: self.cx.memory.peek(watch.region, offset..offset + size),
            left_by,
        }
    }
}
