//! How far each launch has come, which may start a cluster, and what it passes on to later ones
//! (F2 to F8, P18, P28).

use smallvec::SmallVec;
use warpsift_ir::Progress as Promised;

use super::steering::Steering;
use super::threads::{Cta, LaneGroup, State};
use super::{Choice, Policy, StartOrder};
use crate::order::{Channel, Channels, LaunchOrder, Topology, View};
use crate::plan::{Part, Plan};

/// A launch with fewer clusters and less work than this is always run whole.
pub const LARGE_GRID: u32 = 64;
pub const LARGE_WORK: u64 = 1 << 20;
const CLUSTERS_AFTER_A_RACE: u32 = 4;
/// Clusters that are started together to cancel the others.
const RIVALS: u32 = 2;

pub(super) struct Launches<'a> {
    plans: &'a [Plan],
    /// The clusters to run, if not all.
    only: Option<&'a Part>,
    progress: SmallVec<[Progress; 1]>,
    /// Those before this one have started all their clusters.
    first_unstarted: usize,
    first_unended: usize,
}

/// In clusters.
#[derive(Default)]
struct Progress {
    wanted: u32,
    /// The most that run at once unless they are stuck.
    window: u32,
    started: u32,
    finished: u32,
    /// CTAs that have let dependent launches start, or have ended.
    signalled: u32,
    /// The clusters yet to start, when the chooser picks among them.
    waiting: Vec<u32>,
    order: LaunchOrder,
    /// The launches that follow or overtake it.
    successors: Vec<usize>,
    /// What its threads had acquired when they exited, if a launch follows it.
    acquired: Option<View>,
    has_ended: bool,
    /// Its CTAs have been seen to wait for one that had not started.
    needs_company: bool,
}

impl<'a> Launches<'a> {
    /// `views_at_start` gets what each launch knows as it starts, if there are several.
    pub fn new(
        topology: &Topology<'a>,
        only: Option<&'a Part>,
        policy: &Policy,
        views_at_start: &mut Vec<View>,
    ) -> Self {
        let (plans, mut progress) = (topology.plans, SmallVec::<[Progress; 1]>::new());
        for (launch, (plan, order)) in plans.iter().zip(LaunchOrder::of_all(topology)).enumerate() {
            if plans.len() > 1 {
                views_at_start.push(order.at_start.clone());
            }
            let wanted = only.map_or(plan.clusters, |part| part.of_launch(plan.index).len() as u32);
            let is_chosen = policy.starts == StartOrder::Chosen;
            let waiting = (0..if is_chosen { wanted } else { 0 }).collect();
            for other in order.follows.iter().copied().chain(order.overtakes) {
                progress[other].successors.push(launch);
                if !plans[other].code.summary.uses.acquire_scopes.is_empty() {
                    progress[other].acquired.get_or_insert_default();
                }
            }
            let window = match policy.cancels && plan.code.summary.uses.cancellations {
                true => policy.window.min(RIVALS).min(plan.clusters.div_ceil(2)),
                false => policy.window,
            };
            progress.push(Progress { wanted, window, waiting, order, ..Progress::default() });
        }
        let mut launches = Launches { plans, only, progress, first_unstarted: 0, first_unended: 0 };
        launches.end_finished(views_at_start);
        launches
    }

    fn all(&self) -> impl Iterator<Item = (&Progress, &Plan)> {
        self.progress.iter().zip(self.plans)
    }

    /// The first that may start a cluster, within its window or beyond.
    pub fn next_to_start(&mut self, keeps_window: bool) -> Option<usize> {
        let is_all_started = |progress: &Progress| progress.started == progress.wanted;
        while self.progress.get(self.first_unstarted).is_some_and(is_all_started) {
            self.first_unstarted += 1;
        }
        let has_signalled = |other: usize| {
            let Progress { signalled, wanted, .. } = self.progress[other];
            signalled == wanted * self.plans[other].cluster_size
        };
        (self.first_unstarted..self.progress.len()).find(|&launch| {
            let Progress { wanted, window, started, finished, ref order, .. } =
                self.progress[launch];
            let window = if keeps_window { window } else { u32::MAX };
            started < wanted
                && started - finished < window.min(self.plans[launch].capacity)
                && order.follows.iter().all(|&other| self.progress[other].has_ended)
                && order.overtakes.is_none_or(has_signalled)
        })
    }

    /// Whether a launch's device has no CTA running, and so is sure to start one.
    pub fn has_idle_device(&self, launch: usize) -> bool {
        let is_idle = |(plan, progress): (&Plan, &Progress)| {
            plan.launch.device != self.plans[launch].launch.device
                || progress.started == progress.finished
        };
        self.plans.iter().zip(&self.progress).all(is_idle)
    }

    /// Returns the cluster that starts, and what it knows.
    pub fn start(&mut self, launch: usize, steering: &mut Steering) -> (u32, View) {
        let (plan, progress) = (&self.plans[launch], &mut self.progress[launch]);
        let cluster = match (self.only, steering.policy.starts) {
            (Some(part), _) => part.of_launch(plan.index)[progress.started as usize].1,
            (_, StartOrder::Rising) => progress.started,
            (_, StartOrder::Falling) => plan.clusters - 1 - progress.started,
            (_, StartOrder::Chosen) => {
                let count = progress.waiting.len();
                let is_any_order =
                    plan.capacity < plan.clusters && plan.target.progress == Promised::AnyOrder;
                let is_free = count == 1 || (steering.policy.is_exhaustive && !is_any_order);
                let index = if is_free { 0 } else { steering.chooser.choose(Choice::Start, count) };
                progress.waiting.remove(index)
            }
        };
        progress.started += 1;
        (cluster, progress.order.at_start.clone())
    }

    /// Perhaps takes a cluster that has not started, which then counts as finished.
    pub fn cancel(&mut self, launch: usize, steering: &mut Steering) -> Option<u32> {
        let progress = &mut self.progress[launch];
        let succeeds = steering.policy.cancels
            && progress.started < progress.wanted
            && steering.chooser.choose(Choice::Cancellation, 2) == 0;
        if !succeeds {
            return None;
        }
        progress.finished += 1;
        progress.signalled += self.plans[launch].cluster_size;
        Some(self.start(launch, steering).0)
    }

    /// Some of its lanes exit, with this view.
    pub fn exit(&mut self, launch: usize, view: impl FnOnce() -> View) {
        if let Some(acquired) = &mut self.progress[launch].acquired {
            *acquired = acquired.join(&view(), Channels::PRIMARY);
        }
    }

    /// The CTA lets dependent launches start.
    pub fn signal(&mut self, cta: &mut Cta) {
        let is_new = !std::mem::replace(&mut cta.state.has_signalled, true);
        self.progress[cta.launch].signalled += u32::from(is_new);
    }

    /// Counts a cluster that has ended. Returns whether it was the last.
    pub fn finish(&mut self, launch: usize) -> bool {
        let progress = &mut self.progress[launch];
        progress.finished += 1;
        progress.finished == progress.wanted
    }

    /// A launch ends only after the one that it overtook.
    pub fn end_finished(&mut self, views_at_start: &mut [View]) {
        for launch in self.first_unended..self.progress.len() {
            let progress = &self.progress[launch];
            let has_ended = progress.finished == progress.wanted
                && progress.order.overtakes.is_none_or(|other| self.progress[other].has_ended);
            if has_ended && !std::mem::replace(&mut self.progress[launch].has_ended, true) {
                self.pass_on_acquires(launch, views_at_start);
            }
        }
        while self.progress.get(self.first_unended).is_some_and(|it| it.has_ended) {
            self.first_unended += 1;
        }
    }

    /// What a launch knew at its end is known to those after it, through every proxy.
    fn pass_on_acquires(&mut self, ended: usize, views_at_start: &mut [View]) {
        let Progress { order, acquired, successors, .. } = &mut self.progress[ended];
        if successors.is_empty() {
            return;
        }
        let known = order.after_waiting.join(&acquired.take().unwrap_or_default(), Channels::ALL);
        let global = &known[Channel::Global];
        let known = known
            .plus(Channel::ProxyGlobal, global)
            .plus(Channel::MapReleasedToSystem, global)
            .plus(Channel::MapReleased, global);
        for later in std::mem::take(successors) {
            let order = &mut self.progress[later].order;
            if order.follows.contains(&ended) {
                order.at_start = order.at_start.join(&known, Channels::ALL);
                views_at_start[later] = order.at_start.clone();
            }
            order.after_waiting = order.after_waiting.join(&known, Channels::ALL);
        }
    }

    /// Gives the lanes what the launches before their own knew, or leaves them waiting for it.
    pub fn wait_for_earlier(&self, cta: &mut Cta, warp: usize, group: &mut LaneGroup) {
        let (order, warp) = (&self.progress[cta.launch].order, &mut cta.warps[warp]);
        if order.overtakes.is_some_and(|other| !self.progress[other].has_ended) {
            return warp
                .put(LaneGroup { state: State::ForEarlierLaunch, ..group.split(group.lanes) });
        }
        let views = &mut warp.order.views;
        views.update(group.lanes, |_, view| view.join(&order.after_waiting, Channels::ALL));
    }

    pub fn needs_company(&self, launch: usize) -> bool {
        self.progress[launch].needs_company
    }

    pub fn set_needs_company(&mut self, launch: usize) {
        self.progress[launch].needs_company = true;
    }

    /// Whether starting more CTAs is known to be the way forward.
    pub fn expects_company(&self) -> bool {
        self.all().any(|(progress, plan)| {
            progress.started > progress.finished
                && (progress.needs_company || plan.launch.cooperative)
        })
    }

    pub fn wait_for_room(&self) -> bool {
        self.progress.iter().any(|it| it.started > it.finished && it.started < it.wanted)
    }

    /// Of the launches that have begun.
    pub fn ctas_finished_and_unstarted(&self) -> (u32, u32) {
        let begun = self.all().filter(|(progress, _)| progress.started > 0);
        begun.fold((0, 0), |(finished, unstarted), (progress, plan)| {
            let left = progress.wanted - progress.started;
            (finished + progress.finished * plan.cluster_size, unstarted + left * plan.cluster_size)
        })
    }

    /// Of a run that starts them in rising order.
    pub fn clusters_started(&self) -> Part {
        Part::of(self.all().flat_map(|(progress, plan)| {
            (0..progress.started).map(|cluster| (plan.index, cluster))
        }))
    }

    pub fn has_finished_some(&self, launch: usize) -> bool {
        let Progress { wanted, finished, .. } = self.progress[launch];
        wanted >= LARGE_GRID && finished.is_multiple_of(CLUSTERS_AFTER_A_RACE)
    }
}
