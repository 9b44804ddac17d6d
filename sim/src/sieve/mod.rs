//! The fast pass: runs whole CTAs at once, and either proves a launch clean under every schedule
//! or gives up. It never reports anything; the precise pass does.

use bitvec::vec::BitVec;

use crate::Options;
use crate::memory::Global;
use crate::plan::Plan;

/// The precise pass would have had no finding and no note, and would have covered all schedules.
pub struct Proof {
    /// By `Pc`: some lane ran it, with its guard true. Only `Step::Op` need be marked.
    pub reached: BitVec<u64>,
    /// Warp instructions.
    pub steps: u64,
}

/// Leaves memory as it was when it gives up. Writes go through [`Global::will_write`].
pub fn run(_plan: &Plan, _memory: &mut Global, _options: &Options) -> Option<Proof> {
    None
}
