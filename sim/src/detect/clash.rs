//! Two accesses that overlap, and what they come to.

use super::*;

/// Two overlapping accesses, narrowed to one lane of the earlier.
pub(super) struct Clash<'a> {
    pub old: &'a Record,
    pub old_lane: u64,
    pub new: &'a Record,
    pub new_lanes: u64,
    pub bytes: u64,
}

pub(super) enum Verdict {
    Fine,
    Conflict(Cause, Option<NoteClass>),
}
