//! Why one run of a launch does not stand for every schedule. With no reason, it does.

use std::collections::{BTreeMap, BTreeSet};

use crate::incident::Site;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    StrongAccesses,
    FenceOrder,
    MbarrierPhases,
    BarrierMembers,
    WarpMembers,
    LoadBuffering,
    UntriedLoadBuffering,
    LanesAtWait,
    ActiveMask,
    Clock,
    Multiprocessor,
    TensorColumns,
    Cancellation,
}

#[derive(Clone, Default)]
pub struct Reasons {
    /// With the first step that gives each.
    first: BTreeMap<Reason, Site>,
    /// Steps that were harmless for the values that they had: writes with no order, and choices
    /// among marked values. These call for no other schedule.
    by_value: BTreeSet<Site>,
}

impl Reason {
    /// Not even an exhaustive search tries all that could come of it.
    pub fn is_beyond_search(self) -> bool {
        use Reason::*;
        matches!(
            self,
            UntriedLoadBuffering | LanesAtWait | ActiveMask | Clock | Multiprocessor | Cancellation
        )
    }

    pub fn description(self) -> &'static str {
        match self {
            Reason::StrongAccesses => "atomics or flags can run in another order",
            Reason::FenceOrder => "sequentially consistent fences can run in another order",
            Reason::MbarrierPhases => "an arrival or a wait can fall into another phase",
            Reason::BarrierMembers => "other warps can meet at a barrier",
            Reason::WarpMembers => "other lanes can meet at a warp instruction with no mask",
            Reason::LoadBuffering => "a read can be overtaken by a later write",
            Reason::UntriedLoadBuffering => {
                "the model lets a later write overtake a read across an acquire, a fence, a \
                 barrier, a vote or a loop"
            }
            Reason::LanesAtWait => "lanes that test an mbarrier can see different phases",
            Reason::ActiveMask => "the code reads which lanes are running",
            Reason::TensorColumns => "warps can take columns of tensor memory in another order",
            Reason::Cancellation => "a request to cancel a cluster can get another answer",
            Reason::Clock => "the code reads a clock",
            Reason::Multiprocessor => "the code reads which multiprocessor it runs on",
        }
    }
}

impl Reasons {
    pub fn is_empty(&self) -> bool {
        self.first.is_empty()
    }

    pub fn contains(&self, reason: Reason) -> bool {
        self.first.contains_key(&reason)
    }

    pub fn beyond_search(&self) -> Option<(Reason, Site)> {
        self.iter().find(|(reason, _)| reason.is_beyond_search())
    }

    pub fn iter(&self) -> impl Iterator<Item = (Reason, Site)> {
        self.first.iter().map(|(&reason, &site)| (reason, site))
    }

    pub fn add(&mut self, reason: Reason, site: Site) {
        let first = self.first.entry(reason).or_insert(site);
        *first = site.min(*first);
    }

    pub fn join(&mut self, other: &Reasons) {
        other.iter().for_each(|(reason, site)| self.add(reason, site));
        self.join_values(other);
    }

    pub fn join_values(&mut self, other: &Reasons) {
        self.by_value.extend(&other.by_value);
    }

    #[inline(never)]
    pub fn rest_on_values(&mut self, site: Site) {
        self.by_value.insert(site);
    }

    pub fn rests_on_values(&self, site: Site) -> bool {
        self.by_value.contains(&site)
    }
}
