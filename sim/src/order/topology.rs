//! Where CTAs lie relative to one another, among launches that may overlap.

use smallvec::SmallVec;
use warpsift_ir::{NoteClass, Scope};

use super::{Agent, Clock, Epoch};
use crate::NotePolicy;
use crate::code::{Next, Pc, Uses};
use crate::plan::Plan;

/// A warp, with the groups that hold it. A cluster goes by its first CTA.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Who {
    pub cta: u32,
    pub cluster: u32,
    pub device: u32,
    pub warp: u16,
}

impl Who {
    pub fn agent(self) -> Agent {
        Agent(self.warp)
    }

    pub(super) fn domain(self, level: Scope) -> (u32, u16) {
        match level {
            Scope::Thread | Scope::Warp => (self.cta, self.warp),
            Scope::Cta => (self.cta, 0),
            Scope::Cluster => (self.cluster, 0),
            Scope::Device => (self.device, 0),
            Scope::System => (0, 0),
        }
    }

    /// The narrowest scope that holds both, counting two lanes of one warp as a warp.
    pub fn distance(self, other: Who) -> Scope {
        let levels = [Scope::Warp, Scope::Cta, Scope::Cluster, Scope::Device];
        levels
            .into_iter()
            .find(|&level| self.domain(level) == other.domain(level))
            .unwrap_or(Scope::System)
    }
}

/// CTAs are numbered through all the launches, and after them comes one number for the end of each
/// launch, so that a clock can know a whole launch by one entry.
pub struct Topology<'a> {
    pub plans: &'a [Plan],
    pub uses: Uses,
    /// The first CTA of each launch, then the count of all.
    firsts: SmallVec<[u32; 2]>,
    /// The scopes at which some instruction acquires, rising.
    acquire_scopes: SmallVec<[Scope; 6]>,
    widest: Scope,
    has_clusters: bool,
}

impl<'a> Topology<'a> {
    pub fn new(plans: &'a [Plan]) -> Self {
        let mut firsts: SmallVec<[u32; 2]> = SmallVec::from_slice(&[0]);
        for plan in plans {
            firsts.push(firsts[firsts.len() - 1] + plan.ctas());
        }
        let one_device = plans.iter().all(|plan| plan.launch.device == plans[0].launch.device);
        let mut topology = Topology {
            plans,
            uses: plans.iter().fold(Uses::default(), |all, plan| all.join(&plan.code.summary.uses)),
            firsts,
            acquire_scopes: SmallVec::new(),
            widest: if one_device { Scope::Device } else { Scope::System },
            has_clusters: plans.iter().any(|plan| plan.cluster_size > 1),
        };
        topology.acquire_scopes =
            topology.uses.acquire_scopes.iter().map(|&it| topology.effective(it)).collect();
        topology.acquire_scopes.dedup();
        topology
    }

    /// The narrowest scope that holds the same threads.
    fn effective(&self, scope: Scope) -> Scope {
        if scope == Scope::Cluster && !self.has_clusters {
            Scope::Cta
        } else {
            scope.min(self.widest)
        }
    }

    /// The levels at which a release of this scope can meet some acquire.
    pub(super) fn meeting_levels(&self, scope: Scope) -> impl Iterator<Item = Scope> {
        let scope = self.effective(scope);
        let narrower = self.acquire_scopes.iter().copied().filter(move |&level| level < scope);
        let own = self.acquire_scopes.last().filter(|&&widest| widest >= scope).map(|_| scope);
        narrower.chain(own).filter(|&level| level > Scope::Thread)
    }

    /// Whether a message may hold something for one warp of a CTA and not for another.
    pub(super) fn tells_warps_apart(&self) -> bool {
        self.acquire_scopes.first().is_some_and(|&narrowest| narrowest <= Scope::Warp)
    }

    /// How far others could notice a step.
    #[inline]
    pub fn next(&self, plan: &Plan, pc: Pc, note_policy: &NotePolicy) -> Next {
        let holds = |class| {
            note_policy.accepts(class) && (class != NoteClass::CachedPoll || self.uses.cached_polls)
        };
        let (next, assumed) = plan.code.summary.next[pc as usize];
        if assumed.is_none_or(holds) { next } else { Next::PlainAccess }
    }

    /// The launch's index in the job, and the cluster within it.
    pub fn cluster_of(&self, cta: u32) -> (usize, u32) {
        let (launch, plan) = (self.launch_of(cta), self.plan_of(cta));
        (plan.index, (cta - self.firsts[launch]) / plan.cluster_size)
    }

    /// The narrowest scope that holds every thread.
    pub fn widest(&self) -> Scope {
        self.widest
    }

    pub fn first_cta(&self, launch: usize) -> u32 {
        self.firsts[launch]
    }

    pub fn launch_of(&self, cta: u32) -> usize {
        self.firsts.partition_point(|&first| first <= cta) - 1
    }

    pub fn plan_of(&self, cta: u32) -> &'a Plan {
        &self.plans[self.launch_of(cta)]
    }

    pub fn who(&self, cta: u32, agent: Agent) -> Who {
        let launch = self.launch_of(cta);
        let plan = &self.plans[launch];
        let rank = (cta - self.firsts[launch]) % plan.cluster_size;
        Who {
            cta,
            cluster: cta - rank,
            device: plan.launch.device,
            warp: agent.warp().unwrap_or(agent.0),
        }
    }

    /// The number that stands for the end of a launch.
    pub fn end_of(&self, launch: usize) -> u32 {
        self.firsts[self.plans.len()] + launch as u32
    }

    /// Whether the whole launch of this CTA is known, through every proxy (P28).
    #[inline]
    pub fn has_ended(&self, clock: &Clock, cta: u32) -> bool {
        self.plans.len() > 1 && clock.cta_clock(self.end_of(self.launch_of(cta))).is_some()
    }

    /// Which of the epoch's lanes are not known.
    #[inline]
    pub fn unknown(&self, clock: &Clock, epoch: Epoch) -> u64 {
        let unknown = clock.unknown(epoch);
        if unknown != 0 && self.has_ended(clock, epoch.cta) { 0 } else { unknown }
    }
}
