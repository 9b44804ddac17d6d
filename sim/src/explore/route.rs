//! Which pass runs a phase: the fast one, the precise one, or each on its share.

use std::collections::BTreeSet;

use crate::fast::Doubt;
use crate::incident::Site;
use crate::plan::Part;

#[derive(Clone, Default, PartialEq)]
pub enum Route {
    #[default]
    Untried,
    /// The fast pass stands for every schedule.
    Fast,
    /// It has no doubt, but runs just two schedules. The budget allows no more.
    Sampled(Trial),
    Doubted(Doubts),
    Precise,
}

/// What the precise pass runs of a sampled phase.
#[derive(Clone, PartialEq)]
pub enum Trial {
    Nothing,
    /// Its start, in the second schedule, since in the fast pass a poll sees the newest value.
    StaleValues,
    /// A part or else its start, in both schedules, since in the fast pass warps keep in step, and
    /// none is early or late for a phase of a barrier.
    OpenPhases(Option<Part>),
}

#[derive(Clone, PartialEq)]
pub struct Doubts {
    /// What the precise pass runs. With none it starts from the first cluster, and may leave early.
    pub(super) part: Option<Part>,
    /// What it has doubts of, and where.
    pub(super) kinds: BTreeSet<(Doubt, Site)>,
    /// No other cluster is in doubt.
    pub(super) is_all: bool,
    /// Some doubt is between two clusters.
    pub(super) is_mutual: bool,
    /// The fast pass may be able to run the whole phase, for the values that it leaves.
    pub(super) may_finish: bool,
}
