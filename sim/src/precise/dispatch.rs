//! Starts clusters as the target's limits and the order of launches allow, and retires them
//! (F2 to F8, P28, A17).

use warpsift_ir::{NoteClass, Progress as Promised};

use super::state::{At, Cta, CtaState, LaneGroup, State, Warp};
use super::{Choice, Halt, Machine, StartOrder};
use crate::Kind;
use crate::code::Pc;
use crate::detect::{Actor, Conflict, ConflictKey};
use crate::order::{Agent, Channel, Channels, Epoch, LaunchOrder, View};
use crate::plan::{Part, Plan};

/// A launch with fewer clusters and less work than this is always run whole.
pub const LARGE_GRID: u32 = 64;
pub const LARGE_WORK: u64 = 1 << 20;
/// Unordered accesses to one place cost the square of their number, so they count against the limit.
const PAIRS_PER_STEP: u64 = 4;
const CLUSTERS_AFTER_A_RACE: u32 = 4;

/// How far one launch has come, in clusters.
#[derive(Default)]
pub(super) struct Progress {
    pub wanted: u32,
    pub started: u32,
    pub finished: u32,
    /// CTAs that have let dependent launches start, or have ended.
    signalled: u32,
    /// The clusters yet to start, when the chooser picks among them.
    waiting: Vec<u32>,
    order: LaunchOrder,
    /// What its threads had acquired when they exited, if a launch follows it (P18, P28).
    acquired: Option<View>,
    has_ended: bool,
    /// Its CTAs have been seen to wait for one that had not started.
    needs_company: bool,
}

impl Machine<'_, '_> {
    pub(super) fn prepare_launches(&mut self) {
        let plans = self.topology.plans;
        for (plan, order) in plans.iter().zip(LaunchOrder::of_all(self.topology)) {
            if plans.len() > 1 {
                self.detector.restrict_scopes.views_at_start.push(order.at_start.clone());
            }
            let wanted =
                self.only.map_or(plan.clusters, |part| part.of_launch(plan.index).len() as u32);
            let is_chosen = self.policy.starts == StartOrder::Chosen;
            let waiting = (0..if is_chosen { wanted } else { 0 }).collect();
            let acquires =
                |other: &usize| !plans[*other].code.summary.uses.acquire_scopes.is_empty();
            for other in order.follows.iter().copied().chain(order.overtakes).filter(acquires) {
                self.launches[other].acquired.get_or_insert_default();
            }
            self.launches.push(Progress { wanted, waiting, order, ..Progress::default() });
        }
        self.end_launches();
    }

    fn may_start(&self, launch: usize) -> bool {
        let (progress, plan) = (&self.launches[launch], &self.topology.plans[launch]);
        let has_signalled = |other: usize| {
            self.launches[other].signalled
                == self.launches[other].wanted * self.topology.plans[other].cluster_size
        };
        progress.started < progress.wanted
            && progress.started - progress.finished < plan.capacity
            && progress.order.follows.iter().all(|&other| self.launches[other].has_ended)
            && progress.order.overtakes.is_none_or(has_signalled)
    }

    pub(super) fn fill_window(&mut self) {
        for launch in 0..self.launches.len() {
            while self.launches[launch].started - self.launches[launch].finished
                < self.policy.window
                && self.may_start(launch)
            {
                self.start_cluster(launch);
            }
        }
    }

    /// Whether starting more CTAs is known to be the way forward.
    pub(super) fn expects_company(&self) -> bool {
        let mut launches = self.launches.iter().zip(self.topology.plans);
        launches.any(|(progress, plan)| {
            progress.started > progress.finished
                && (progress.needs_company || plan.launch.cooperative)
        })
    }

    pub(super) fn start_another(&mut self) -> bool {
        let launch = (0..self.launches.len()).find(|&launch| self.may_start(launch));
        launch.into_iter().for_each(|launch| self.start_cluster(launch));
        launch.is_some()
    }

    /// Starts a cluster when no resident one can run. Needing that is not promised to work (F3).
    pub(super) fn start_when_stuck(&mut self) -> bool {
        let Some(launch) = (0..self.launches.len()).find(|&launch| self.may_start(launch)) else {
            return false;
        };
        let plan = &self.topology.plans[launch];
        let is_promised = plan.launch.cooperative || plan.target.progress != Promised::Started;
        if self.probe.is_none()
            && !self.launches[launch].needs_company
            && self.waits_on_global_memory()
        {
            self.launches[launch].needs_company = true;
            if !is_promised {
                self.record_hang(Some(if self.policy.starts == StartOrder::Rising {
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
        let (plan, progress) = (&self.topology.plans[launch], &mut self.launches[launch]);
        let cluster = match (self.only, self.policy.starts) {
            (Some(part), _) => part.of_launch(plan.index)[progress.started as usize].1,
            (_, StartOrder::Rising) => progress.started,
            (_, StartOrder::Falling) => plan.clusters - 1 - progress.started,
            (_, StartOrder::Chosen) => {
                let count = progress.waiting.len();
                let is_free = count == 1
                    || (self.policy.is_exhaustive
                        && (plan.capacity >= plan.clusters
                            || plan.target.progress != Promised::AnyOrder));
                progress.waiting.remove(if is_free {
                    0
                } else {
                    self.chooser.choose(Choice::Start, count)
                })
            }
        };
        progress.started += 1;
        let view = progress.order.at_start.clone();
        let first = self.free_slots(plan);
        for rank in 0..plan.cluster_size {
            let (slot, id) = (
                first + rank as usize,
                self.topology.first_cta(launch) + cluster * plan.cluster_size + rank,
            );
            let (cta, who) = (&mut self.ctas[slot], self.topology.who(id, Agent(0)));
            let is_listed = cta.state.is_listed && self.queues.listed.contains(&slot);
            (cta.launch, cta.state) =
                (launch, CtaState { id, live_warps: plan.warps, is_listed, ..CtaState::default() });
            cta.warps.iter_mut().zip(0..).for_each(|(state, warp)| {
                state.start(plan, crate::order::Who { warp, ..who }, &view)
            });
            cta.queues.fill_with(Default::default);
            self.shareds[slot].start(plan.shared_bytes);
            self.initialise_shared(plan, slot);
            self.queues.stirred.extend((0..plan.warps).map(|warp| At { slot, warp }));
            self.slots.insert(id, slot);
            self.list(slot);
        }
    }

    /// A few shared variables are set by the driver.
    fn initialise_shared(&mut self, plan: &Plan, slot: usize) {
        let memory = &mut self.shareds[slot].memory;
        for placed in &plan.code.shared {
            let Some(initial) = &plan.launch.module.program.variable(placed.variable).initial
            else {
                continue;
            };
            memory.bytes[placed.bytes.clone()]
                .iter_mut()
                .zip(initial)
                .for_each(|(byte, first)| *byte = *first);
            memory.marks[placed.bytes.start / 4..placed.bytes.end.div_ceil(4)]
                .fill(crate::detect::Mark::CLEAN);
        }
    }

    fn free_slots(&mut self, plan: &Plan) -> usize {
        if let Some(index) = self.queues.free.iter().rposition(|&(launch, _)| launch == plan.index)
        {
            return self.queues.free.swap_remove(index).1;
        }
        let first = self.ctas.len();
        for rank in 0..plan.cluster_size as usize {
            let warps = (0..plan.warps).map(|warp| Warp::new(plan, warp)).collect();
            let queues = (0..plan.warps).map(|_| Default::default()).collect();
            self.ctas.push(Cta { launch: 0, rank, warps, queues, state: CtaState::default() });
            self.shareds.push(Default::default());
        }
        self.queues.made.push((plan.index, first));
        first
    }

    pub(super) fn exit(&mut self, at: At, pc: Pc, lanes: u64) {
        let epoch = self.tick(at, lanes);
        let shared = &mut self.shareds[at.slot];
        let is_in_cluster = self.topology.plan_of(epoch.cta).cluster_size > 1;
        if self.topology.uses.async_proxy || is_in_cluster || !shared.mbarriers.is_empty() {
            shared.lifetime.exit(&self.ctas[at.slot].party(self.topology, at.warp, lanes));
        }
        let Cta { warps, state, launch, .. } = &mut self.ctas[at.slot];
        let warp = &mut warps[at.warp];
        if let Some(acquired) = &mut self.launches[*launch].acquired {
            *acquired = acquired.join(&warp.order.joined_view(lanes), Channels::PRIMARY);
        }
        warp.live &= !lanes;
        state.last_exit = Some(Actor::new(self.topology, epoch, pc));
        if let Some((copy, pc)) = warp.last_copy {
            let agent = Agent::of_queue(warp.order.who.warp, warpsift_ir::Queue::Copy, true);
            let pending = copy.lanes & lanes & !warp.order.completed.known(agent, copy.time);
            if pending != 0 {
                let actors =
                    [Some(Actor::new(self.topology, Epoch { lanes: pending, ..copy }, pc)), None];
                self.detector.incidents.note(NoteClass::CopyAtExit, actors);
            }
        }
        if warp.live != 0 {
            self.try_meetings(at);
            return self.try_to_arrive(at);
        }
        state.live_warps -= 1;
        if state.live_warps == 0 {
            self.signal_dependents(at.slot);
        }
        self.leave_barriers(at.slot);
    }

    /// Frees a cluster once its last thread has exited and its last copy has landed.
    pub(super) fn try_to_retire(&mut self, slot: usize) {
        if self.ctas[slot].state.live_warps != 0 {
            return;
        }
        let slots = self.cluster_of(slot);
        if self.ctas[slots.clone()].iter().any(|cta| cta.state.live_warps != 0)
            || self.copies.iter().any(|copy| slots.contains(&copy.at.slot))
        {
            return;
        }
        for slot in slots.clone() {
            for (epoch, pc) in std::mem::take(&mut self.shareds[slot].lifetime).late_visits() {
                self.report_dead_cta(Actor::new(self.topology, epoch, pc), slot, false);
            }
            self.slots.remove(&self.ctas[slot].warps[0].order.who.cta);
        }
        self.detector.maps.forget_cluster(self.ctas[slot].warps[0].order.who.cluster);
        let launch = self.ctas[slot].launch;
        self.queues.free.push((self.topology.plans[launch].index, slots.start));
        self.launches[launch].finished += 1;
        (self.steps_at_last_finish, self.idle_rounds) = (self.steps, 0);
        self.options
            .monitor
            .ctas_done
            .fetch_add(slots.len() as u64, std::sync::atomic::Ordering::Relaxed);
        if self.launches[launch].finished == self.launches[launch].wanted {
            self.end_launches();
        } else if self.has_seen_enough(self.has_finished_some(launch)) {
            self.halt = Some(Halt::Enough);
        } else if self.detector.unordered_pairs / PAIRS_PER_STEP > self.options.step_limit {
            self.halt = self.ctas[slot].state.last_exit.map(Halt::StepLimit);
        }
    }

    /// Of a run that starts them in rising order.
    pub(super) fn clusters_started(&self) -> Part {
        let launches = self.launches.iter().zip(self.topology.plans);
        Part::of(launches.flat_map(|(progress, plan)| {
            (0..progress.started).map(|cluster| (plan.index, cluster))
        }))
    }

    fn has_finished_some(&self, launch: usize) -> bool {
        let Progress { wanted, finished, .. } = self.launches[launch];
        wanted >= LARGE_GRID && finished.is_multiple_of(CLUSTERS_AFTER_A_RACE)
    }

    /// The precise pass is slow, and the rest of a racy launch mostly repeats its first race.
    pub(super) fn has_seen_enough(&self, has_finished_some: bool) -> bool {
        let work = self.steps + self.lanes_operated;
        // A first pass may stop at a mere suspect, for the second to confirm.
        let trusts_suspects =
            !self.detector.followed_reads.has_suspects() && !self.detector.followed_reads.is_wary;
        let is_race = |(key, conflict): (&ConflictKey, &Conflict)| {
            matches!(key.cause.kind(), Kind::Race | Kind::LostWrite)
                && key.class.is_none()
                && conflict.count > 0
                && (conflict.reach.used || (conflict.has_suspects && trusts_suspects))
        };
        let may_leave = self.policy.leaves_early && (has_finished_some || work >= LARGE_WORK);
        self.policy.work_limit.is_some_and(|limit| work > limit)
            || (may_leave && self.detector.incidents.conflicts.iter().any(is_race))
    }

    /// A launch ends only after the one that it overtook.
    fn end_launches(&mut self) {
        for launch in 0..self.launches.len() {
            let progress = &self.launches[launch];
            let has_ended = progress.finished == progress.wanted
                && progress.order.overtakes.is_none_or(|other| self.launches[other].has_ended);
            if has_ended && !std::mem::replace(&mut self.launches[launch].has_ended, true) {
                self.pass_on_acquires(launch);
            }
        }
        for at in self.resident_warps() {
            self.wake(at, 0, |group| group.state == State::ForEarlierLaunch);
        }
    }

    /// What a launch knew at its end is known to those after it, through every proxy.
    fn pass_on_acquires(&mut self, ended: usize) {
        let Progress { order, acquired, .. } = &self.launches[ended];
        let known = order.after_waiting.join(&acquired.clone().unwrap_or_default(), Channels::ALL);
        let global = &known[Channel::Global];
        let known = known
            .plus(Channel::ProxyGlobal, global)
            .plus(Channel::MapReleasedToSystem, global)
            .plus(Channel::MapReleased, global);
        for later in ended + 1..self.launches.len() {
            let order = &mut self.launches[later].order;
            if order.follows.contains(&ended) {
                order.at_start = order.at_start.join(&known, Channels::ALL);
                self.detector.restrict_scopes.views_at_start[later] = order.at_start.clone();
            }
            if order.follows.contains(&ended) || order.overtakes == Some(ended) {
                order.after_waiting = order.after_waiting.join(&known, Channels::ALL);
            }
        }
    }

    /// By rising CTA.
    pub(super) fn resident_warps(&self) -> Vec<At> {
        let mut resident: Vec<(u32, usize)> =
            self.slots.iter().map(|(&cta, &slot)| (cta, slot)).collect();
        resident.sort_unstable();
        resident
            .into_iter()
            .flat_map(|(_, slot)| {
                (0..self.ctas[slot].warps.len()).map(move |warp| At { slot, warp })
            })
            .collect()
    }

    pub(super) fn signal_dependents(&mut self, slot: usize) {
        let cta = &mut self.ctas[slot];
        self.launches[cta.launch].signalled +=
            u32::from(!std::mem::replace(&mut cta.state.has_signalled, true));
    }

    pub(super) fn wait_for_earlier_launches(&mut self, at: At, group: &mut LaneGroup) {
        let progress = &self.launches[self.ctas[at.slot].launch];
        if progress.order.overtakes.is_some_and(|other| !self.launches[other].has_ended) {
            let waiting = LaneGroup { state: State::ForEarlierLaunch, ..group.split(group.lanes) };
            return self.warp_mut(at).put(waiting);
        }
        self.ctas[at.slot].warps[at.warp]
            .order
            .views
            .update(group.lanes, |_, view| view.join(&progress.order.after_waiting, Channels::ALL));
    }
}
