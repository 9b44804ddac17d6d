//! Starts clusters as the target's limits and the order of launches allow, and retires them
//! (F2 to F8, P28, A17).

use warpsift_ir::{NoteClass, Progress as Promised};

use super::barrier::completion;
use super::position::At;
use super::threads::{Cta, State};
use super::{
    Halt, LARGE_WORK, Machine, StartOrder, address, barrier, rendezvous, spin, tensor_memory,
};
use crate::Kind;
use crate::code::Pc;
use crate::incident::{Actor, Conflict, ConflictKey};
use crate::order::{Agent, Epoch};

/// Unordered accesses to one place cost the square of their number, so they count against the limit.
const PAIRS_PER_STEP: u64 = 4;

impl Machine<'_, '_> {
    pub(super) fn fill_window(&mut self) {
        while let Some(launch) = self.launches.next_to_start(true) {
            self.start_cluster(launch);
        }
    }

    pub(super) fn start_another(&mut self) -> bool {
        let launch = self.launches.next_to_start(false);
        launch.into_iter().for_each(|launch| self.start_cluster(launch));
        launch.is_some()
    }

    /// Starts a cluster when no resident one can run. Needing that is not promised to work (F3).
    pub(super) fn start_when_stuck(&mut self) -> bool {
        let Some(launch) = self.launches.next_to_start(false) else { return false };
        let plan = &self.cx.threads.topology.plans[launch];
        let is_promised = plan.launch.cooperative || plan.target.progress != Promised::Started;
        if self.cx.steering.probe.is_none()
            && !self.launches.needs_company(launch)
            && !self.launches.has_idle_device(launch)
            && spin::waits_on_global_memory(&self.cx.threads)
        {
            self.launches.set_needs_company(launch);
            if !is_promised {
                self.record_hang(Some(if self.cx.steering.policy.starts == StartOrder::Rising {
                    NoteClass::CoResidency
                } else {
                    NoteClass::LaunchOrder
                }));
            }
        }
        self.start_cluster(launch);
        true
    }

    fn start_cluster(&mut self, launch: usize) {
        let (cluster, view) = self.launches.start(launch, &mut self.cx.steering);
        let plan = &self.cx.threads.topology.plans[launch];
        for slot in self.cx.threads.start_cluster(launch, cluster, &view) {
            self.cx.memory.start_cta(slot, self.cx.threads.ctas[slot].state.id, plan);
        }
    }

    pub(super) fn exit(&mut self, at: At, pc: Pc, lanes: u64) {
        let epoch = self.cx.threads.tick(at, lanes);
        let shared = &mut self.cx.memory.shareds[at.slot];
        let is_in_cluster = self.cx.threads.topology.plan_of(epoch.cta).cluster_size > 1;
        if self.cx.threads.topology.uses.async_proxy
            || is_in_cluster
            || !shared.mbarriers.is_empty()
        {
            shared.lifetime.exit(&self.cx.threads.ctas[at.slot].party(
                self.cx.threads.topology,
                at.warp,
                lanes,
            ));
        }
        let Cta { warps, state, launch, .. } = &mut self.cx.threads.ctas[at.slot];
        let warp = &mut warps[at.warp];
        self.launches.exit(*launch, || warp.order.joined_view(lanes));
        warp.live &= !lanes;
        state.last_exit = Some(Actor::new(self.cx.threads.topology, epoch, pc));
        if let Some((copy, pc)) = warp.last_copy {
            let agent = Agent::of_queue(warp.order.who.warp, warpsift_ir::Queue::Copy, true);
            let pending = copy.lanes & lanes & !warp.order.completed.known(agent, copy.time);
            if pending != 0 {
                let actors = [
                    Some(Actor::new(
                        self.cx.threads.topology,
                        Epoch { lanes: pending, ..copy },
                        pc,
                    )),
                    None,
                ];
                self.cx.detector.incidents.note(NoteClass::CopyAtExit, actors);
            }
        }
        if warp.live != 0 {
            rendezvous::try_meetings(&mut self.cx, at);
            return barrier::try_to_arrive(&mut self.cx, at);
        }
        state.live_warps -= 1;
        if state.live_warps == 0 {
            self.launches.signal(&mut self.cx.threads.ctas[at.slot]);
            tensor_memory::require_columns_freed(&mut self.cx, at.slot);
        }
        completion::leave_barriers(&mut self.cx, at.slot);
    }

    /// Frees a cluster once its last thread has exited and its last copy has landed.
    pub(super) fn try_to_retire(&mut self, slot: usize) {
        if self.cx.threads.ctas[slot].state.live_warps != 0 {
            return;
        }
        let slots = self.cx.threads.cluster_of(slot);
        if self.cx.threads.ctas[slots.clone()].iter().any(|cta| cta.state.live_warps != 0)
            || self.copies.iter().any(|copy| slots.contains(&copy.at.slot))
        {
            return;
        }
        for slot in slots.clone() {
            let lifetime = std::mem::take(&mut self.cx.memory.shareds[slot].lifetime);
            let cta = self.cx.threads.ctas[slot].state.id;
            let code = &self.cx.threads.topology.plan_of(cta).code;
            for (epoch, pc, is_note) in lifetime.late_visits(cta, code) {
                let actor = Actor::new(self.cx.threads.topology, epoch, pc);
                match is_note {
                    true => {
                        self.cx.detector.incidents.note(NoteClass::CopyAtExit, [Some(actor), None])
                    }
                    false => address::report_dead_cta(&mut self.cx, actor, slot, false),
                }
            }
        }
        self.cx.detector.maps.forget_cluster(self.cx.threads.ctas[slot].warps[0].order.who.cluster);
        let launch = self.cx.threads.ctas[slot].launch;
        self.cx.threads.retire(slots.clone());
        let has_finished = self.launches.finish(launch);
        (self.steps_at_last_finish, self.idle_rounds) = (self.steps, 0);
        self.options
            .monitor
            .ctas_done
            .fetch_add(slots.len() as u64, std::sync::atomic::Ordering::Relaxed);
        if has_finished {
            self.launches.end_finished(&mut self.cx.detector.restrict_scopes.views_at_start);
            for at in self.cx.threads.resident_warps() {
                self.cx.threads.wake(at, 0, |group| group.state == State::ForEarlierLaunch);
            }
        } else if self.has_seen_enough(self.launches.has_finished_some(launch)) {
            self.cx.steering.halt = Some(Halt::Enough);
        } else if self.cx.detector.unordered_pairs / PAIRS_PER_STEP > self.options.step_limit {
            self.cx.steering.halt = self.cx.threads.ctas[slot].state.last_exit.map(Halt::StepLimit);
        }
    }

    /// The precise pass is slow, and the rest of a racy launch mostly repeats its first race.
    pub(super) fn has_seen_enough(&self, has_finished_some: bool) -> bool {
        let work = self.steps + self.lanes_operated;
        // A first pass may stop at a mere suspect, for the second to confirm.
        let trusts_suspects = !self.cx.detector.followed_reads.has_suspects()
            && !self.cx.detector.followed_reads.is_wary;
        let is_race = |(key, conflict): (&ConflictKey, &Conflict)| {
            matches!(key.cause.kind(), Kind::Race | Kind::LostWrite)
                && key.class.is_none()
                && conflict.count > 0
                && (conflict.reach.used || (conflict.has_suspects && trusts_suspects))
        };
        let may_leave =
            self.cx.steering.policy.leaves_early && (has_finished_some || work >= LARGE_WORK);
        self.cx.steering.policy.work_limit.is_some_and(|limit| work > limit)
            || (may_leave && self.cx.detector.incidents.conflicts.iter().any(is_race))
    }
}
