//! The one door through which nondeterminism enters a run.

use std::ops::Range;

use super::Position;
use super::position::At;
use crate::code::Next;
use crate::order::{Clock, Epoch};

pub trait Chooser {
    /// Which goes next. `None` abandons the run as one that can show nothing new.
    fn pick(&mut self, candidates: &[Candidate]) -> Option<usize>;

    /// One of `count` alternatives, at least two. The first is the least surprising.
    fn choose(&mut self, about: Choice, count: usize) -> usize;

    /// Whether its earlier picks have put some thread behind the others.
    fn has_demoted(&mut self) -> bool {
        true
    }

    /// The picked candidate begins, knowing that what is in `after` has run.
    fn begins(&mut self, _epoch: Epoch, _after: &Clock) {}

    /// It touches this.
    fn touches(&mut self, _touch: Touch) {}

    /// All that has run precedes all that will.
    fn launches_ended(&mut self) {}
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Choice {
    /// How many writes back a load reads, or a write falls.
    Staleness,
    /// Which waiting cluster starts.
    Start,
    /// Whether a read is put off.
    Delay,
    /// Which lane of a warp falls behind.
    Laggard,
    /// Whether a request to cancel a cluster succeeds.
    Cancellation,
}

/// Something that can run, named in the same way in every schedule.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Thread {
    pub cta: u32,
    pub warp: u16,
    /// 0 when whole warps are scheduled.
    pub lane: u8,
    /// For a copy in flight, which of its lane's copies it is, from 1.
    pub copy: u32,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Task {
    Lanes(At, u64),
    Copy(usize),
}

#[derive(Clone, Debug)]
pub struct Candidate {
    pub thread: Thread,
    pub next: Next,
    /// The launch, then the place in its kernel. Empty unless the policy asks for it.
    pub position: Position,
    pub(super) task: Task,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Touch {
    /// Tells memories, barriers and the order of fences apart.
    pub object: u64,
    pub bytes: Range<usize>,
    pub writes: bool,
}

impl Touch {
    pub fn conflicts(&self, other: &Touch) -> bool {
        let overlap = self.bytes.start < other.bytes.end && other.bytes.start < self.bytes.end;
        self.object == other.object && overlap && (self.writes || other.writes)
    }
}

/// Which decisions a run puts to its chooser.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Policy {
    /// A warp gives way before each step of at least this kind. With `None`, only when it must.
    pub preempts: Option<Next>,
    pub picks: Picks,
    /// Clusters started without need; more start only when all are stuck.
    pub window: u32,
    pub starts: StartOrder,
    /// A request may cancel a cluster, and some are left unstarted for that.
    pub cancels: bool,
    /// Lanes are scheduled one by one, where the target allows it.
    pub splits_lanes: bool,
    /// Lanes of one instruction take their turns from the highest.
    pub reverses_lanes: bool,
    /// A copy that signals a barrier is a candidate of its own, instead of landing at once.
    pub delays_copies: bool,
    /// Writes may overtake a read, and CTAs share multiprocessors.
    pub reorders: bool,
    /// A lane of each warp falls behind at mbarriers. It counts only with `reorders`.
    pub lags: bool,
    /// How many older writes a load may return.
    pub staleness: usize,
    /// A write may also fall before earlier ones in coherence order. Private steps are no choice,
    /// and the chooser hears of all that is touched.
    pub is_exhaustive: bool,
    /// Lanes that park stay parked, and a run in which they would have woken is abandoned.
    pub never_wakes: bool,
    /// Plain loads may be stale too.
    pub plain_is_weak: bool,
    pub wants_positions: bool,
    /// A large grid may be left once it has shown a fault.
    pub leaves_early: bool,
    /// It is left after about this much work in any case.
    pub work_limit: Option<u64>,
}

/// What is known of the chooser's picks among warps, so that it need not be shown them all.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Picks {
    #[default]
    Any,
    First,
    /// The lowest thread that it has not demoted, as it does one that it picks for an ordered fence.
    Lowest,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum StartOrder {
    #[default]
    Rising,
    Falling,
    Chosen,
}
