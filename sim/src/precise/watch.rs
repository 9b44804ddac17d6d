//! What a loop that may spin has read and done in its current iteration (F4).

use std::ops::Range;

use super::region::Region;
use crate::bits::Digest;
use crate::code::{LoopId, Pc};

#[derive(Clone, PartialEq)]
pub(super) struct Watch {
    pub region: Region,
    pub bytes: Range<usize>,
    pub pc: Pc,
    pub contents: Digest,
}

/// Some lanes' current iteration of a loop that may spin.
pub(super) struct Spin {
    pub id: LoopId,
    pub steps: Range<Pc>,
    pub lanes: u64,
    pub registers: Digest,
    pub watches: Vec<Watch>,
    pub has_progressed: bool,
    pub polls: bool,
    pub read_stale: bool,
    /// The widest barrier that it has passed: of the CTA (`false`) or of the cluster.
    pub barrier: Option<bool>,
    /// The iteration before was idle, after passing such a barrier and reading these.
    pub idle: Option<(bool, Vec<Watch>)>,
    /// It has been stale long enough (F4).
    pub reads_newest: bool,
}
