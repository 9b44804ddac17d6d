//! Which warp, and how far it has come.

use smallvec::SmallVec;

/// A warp of a resident CTA. The CTAs of a cluster have adjacent slots.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct At {
    pub slot: usize,
    pub warp: usize,
}

/// Each loop around a step with its iteration, outermost first, and then the step. It rises as a
/// lane runs, so it says which of two lanes is further on.
pub type Position = SmallVec<[u32; 6]>;
