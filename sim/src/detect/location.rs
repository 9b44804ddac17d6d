//! Strong accesses to exactly the same bytes, kept together so that a million atomics on one
//! counter are not compared pair by pair.

use warpsift_ir::{AtomicOp, Scope};

use super::compaction::keep_latest;
use super::*;

/// Writes with the same key give one result in any order. Its words are a value, or a type.
pub type Commutes = Option<(AtomicOp, [u32; 4])>;

/// What a strong access is, beyond its record.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Strength {
    pub scope: Scope,
    /// It is strong, or whole, only by this idiom.
    pub assumed: Option<NoteClass>,
    /// Its value is judged by P30.
    pub is_followed: bool,
    /// It writes back what it read, so no load is stale for having missed it.
    pub keeps_value: bool,
    /// It gives the same result in any order with others of this key, and its own is unused.
    pub commutes: Commutes,
}

#[derive(Clone, Copy)]
pub struct StrongAccess {
    pub record: Record,
    pub strength: Strength,
    /// The write that it made, or else the one that it observed.
    pub link: Option<(u32, u32)>,
    /// Its `link` if it is a read, as a reduction is not (P7). Of lanes that share a record, this is
    /// the first one's, which is all that each of them has seen.
    pub seen: Option<(u32, u32)>,
}

pub struct Location {
    pub(super) bytes: u64,
    pub history: History,
    pub(super) writes: Vec<StrongAccess>,
    pub(super) loads: Vec<StrongAccess>,
    /// The narrowest scope of any access, the first accessor, and how far from it the others lie.
    pub(super) scope: Scope,
    pub(super) first: Option<Who>,
    pub(super) spread: Scope,
    /// What all its accesses commute under, if they do.
    pub(super) commutes: Commutes,
    /// How many of its loads P30 follows.
    pub(super) followed: usize,
    /// A view that knows every write so far.
    pub(super) known_to: Option<View>,
    pub(super) overwrites: Option<Box<Overwrites<Linked>>>,
}

impl Location {
    pub(super) fn keep_latest(&mut self) {
        for list in [&mut self.writes, &mut self.loads] {
            let kept = keep_latest(list, |access| &access.record);
            list.truncate(kept);
        }
    }
}

/// A write, and its place in its chain.
#[derive(Clone, Copy)]
pub(super) struct Linked(pub Record, pub Option<(u32, u32)>);

impl Recorded for Linked {
    fn key(&self) -> impl Ord + use<> {
        self.0.key()
    }

    fn absorb(&mut self, Linked(new, link): &Self) -> bool {
        let step = |record: &Record| (record.cta, record.agent, record.pc, record.time);
        let is_same_step = step(&self.0) == step(new);
        if is_same_step {
            (self.0.lanes, self.1) = (self.0.lanes | new.lanes, *link);
        }
        is_same_step
    }
}
