//! The steps that a lane has put off, so as to run on past a relaxed read (P31).

use std::collections::VecDeque;
use std::ops::Range;

use smallvec::SmallVec;
use warpsift_ir::Reg;

use super::region::Region;
use crate::code::Pc;
use crate::detect::Mark;

pub(super) type Planes = SmallVec<[Reg; 6]>;

pub(super) type Words = SmallVec<[(Reg, u32, Mark); 6]>;

/// `None` stands for the lane's local memory.
pub(super) type Bytes = (Option<Region>, Range<usize>);

pub(super) struct Queued {
    pub pc: Pc,
    /// Those of its operands that no queued step gives.
    pub known: Words,
    pub outputs: Planes,
    pub bytes: Option<Bytes>,
}

/// The steps that one lane has put off.
#[derive(Default)]
pub(super) struct Delayed {
    pub lane: usize,
    pub queue: VecDeque<Queued>,
    /// Planes whose values are yet to come from the queue.
    pub pending: Planes,
    /// A read in it runs earlier than the model requires.
    pub is_hurried: bool,
    pub catching_up: Option<CatchingUp>,
}

pub(super) struct CatchingUp {
    /// The queued step that the lane has been sent to.
    pub at: Option<Pc>,
    pub resume: Pc,
    /// What the queued steps overwrite.
    pub saved: Words,
}

/// The lanes of a CTA that have acquired or released, other than at a barrier.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Fencers {
    #[default]
    None,
    /// With whether a delayed read has passed one of its fences.
    One((usize, u64), bool),
    Several,
}
