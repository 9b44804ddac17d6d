//! Why one run of a launch does not stand for every schedule. With no reason, it does.

use std::collections::BTreeMap;

use crate::incident::Site;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    StrongAccesses,
    FenceOrder,
    MbarrierPhases,
    BarrierMembers,
    WarpMembers,
    ActiveMask,
    Clock,
}

/// With the first step that gives each.
#[derive(Clone, Default)]
pub struct Reasons(BTreeMap<Reason, Site>);

impl Reason {
    /// No search tries all the values of a clock, or all the ways in which lanes run together.
    pub fn is_timing(self) -> bool {
        matches!(self, Reason::ActiveMask | Reason::Clock)
    }

    pub fn description(self) -> &'static str {
        match self {
            Reason::StrongAccesses => "atomics or flags can run in another order",
            Reason::FenceOrder => "sequentially consistent fences can run in another order",
            Reason::MbarrierPhases => "an arrival or a wait can fall into another phase",
            Reason::BarrierMembers => "other warps can meet at a barrier",
            Reason::WarpMembers => "other lanes can meet at a warp instruction with no mask",
            Reason::ActiveMask => "the code reads which lanes are running",
            Reason::Clock => "the code reads a clock",
        }
    }
}

impl Reasons {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (Reason, Site)> {
        self.0.iter().map(|(&reason, &site)| (reason, site))
    }

    pub fn add(&mut self, reason: Reason, site: Site) {
        let first = self.0.entry(reason).or_insert(site);
        *first = site.min(*first);
    }

    pub fn join(&mut self, other: &Reasons) {
        other.iter().for_each(|(reason, site)| self.add(reason, site));
    }
}
