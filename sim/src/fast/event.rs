//! What happens to shared memory between one CTA barrier and the next.

use super::epochs::{Kind, Order};
use super::pattern::PatternId;

/// Stores of equal bytes by one run of one step. Each such event is a class of its own.
pub const EQUAL_THIS_TIME: Kind = Kind::Joint(0);

#[derive(Clone, Copy, PartialEq)]
pub enum Event {
    /// `by_warp`: any lane of a warp may touch the bytes of each (W5).
    Access {
        pattern: PatternId,
        kind: Kind,
        by_warp: bool,
    },
    EveryWarpMeets,
    LanesMeet {
        first: u16,
        members: u64,
    },
}

impl Event {
    /// A barrier changes the order. An access is returned.
    #[inline(always)]
    pub fn apply(self, order: &mut Order) -> Option<(PatternId, Kind, bool)> {
        match self {
            Event::Access { pattern, kind, by_warp } => return Some((pattern, kind, by_warp)),
            Event::EveryWarpMeets => order.every_warp_meets(),
            Event::LanesMeet { first, members } => order.lanes_meet(first.into(), members),
        }
        None
    }
}
