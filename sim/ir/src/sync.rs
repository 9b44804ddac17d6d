//! Fences and barriers.

use serde::{Deserialize, Serialize};

use crate::{Address, NoteClass, Operand, Operands, Order, Reg, Regs, Scope};

/// The address spaces that a fence or barrier orders.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Spaces {
    pub shared: bool,
    pub global: bool,
}

impl Spaces {
    pub const NONE: Self = Self { shared: false, global: false };
    pub const SHARED: Self = Self { shared: true, global: false };
    pub const GLOBAL: Self = Self { shared: false, global: true };
    pub const ALL: Self = Self { shared: true, global: true };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Fence {
    pub order: Order,
    pub scope: Scope,
    pub spaces: Spaces,
    /// It orders each space only through a flag in that space, and never through a barrier (G3).
    pub one_space: bool,
    /// It releases the initialisation of mbarriers and nothing else (P10).
    pub barrier_init_only: bool,
    /// The hardware's order and not the model's: it pairs only with another such fence, and what
    /// rests on it is a note of this class (G12, G13).
    pub assumed: Option<NoteClass>,
    pub covers: Covers,
}

/// What a release passes on. A wait on one of the hardware's counters completes only some accesses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Covers {
    Everything,
    /// The copies that have been waited for (G16).
    Copies,
    /// Volatile and atomic accesses, for any reader of a flag (G13).
    StrongAccesses,
}

impl Fence {
    pub const fn new(order: Order, scope: Scope) -> Self {
        Fence {
            order,
            scope,
            spaces: Spaces::ALL,
            one_space: false,
            barrier_init_only: false,
            assumed: None,
            covers: Covers::Everything,
        }
    }
}

/// A fence between the generic proxy and another. It works by lying on the causality path (A12).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ProxyFence {
    Async(Spaces),
    TensorMapRelease(Scope),
    /// Of the map at an address, or else of every map.
    TensorMapAcquire(Scope, Option<Address>),
}

/// Which arrivals pair up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Instance {
    /// All must be at one instruction; with a count, only the lanes of each warp (B5).
    Same,
    /// The lanes of each warp must be at one instruction (C1, G6).
    SameInWarp,
    Any,
}

/// What the exit of a participant does to a barrier.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum OnExit {
    /// It is no longer waited for (B6, G8). An explicit count stays as it is (X5).
    Excused,
    /// It is waited for, for ever.
    Hangs,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Half {
    Arrive,
    Wait,
    Both,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Participants {
    /// The lanes of a mask of one or two words. With no words, the lanes that are here together.
    Warp {
        members: Operands,
    },
    /// `count` is in threads; without one, the whole CTA.
    Cta {
        number: Operand,
        count: Option<Operand>,
    },
    Cluster,
}

/// A barrier that the hardware counts.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Barrier {
    pub participants: Participants,
    pub half: Half,
    pub instance: Instance,
    /// Released by the arrive and acquired by the wait. Other spaces are ordered only by a release
    /// fence before it together with an acquire fence after it (G7, C2).
    pub fences: Spaces,
    pub on_exit: OnExit,
    pub vote: Option<Vote>,
}

/// A predicate that a barrier combines over its participants (B4).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Vote {
    pub op: VoteOp,
    pub predicate: Operand,
    pub result: Reg,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum VoteOp {
    Count,
    All,
    Any,
}

/// An operation on a barrier that lives in eight bytes of shared memory and counts lanes (M1).
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct MbarrierOp {
    pub address: Address,
    pub op: MbarrierAction,
    pub order: Order,
    pub scope: Scope,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum MbarrierAction {
    Init {
        count: Operand,
    },
    Invalidate,
    Arrive {
        count: Operand,
        /// Added to the expected bytes first (M5).
        bytes: Operand,
        /// Also lowers the count of all later phases (M6).
        drop: bool,
        must_not_complete: bool,
        /// Empty, or two words: the phase's number, then the arrivals pending before this one.
        token: Regs,
    },
    ExpectBytes(Operand),
    CompleteBytes(Operand),
    /// Arrives once the lane's earlier operations on [`crate::Queue::Copy`] are done (M9).
    ArriveAfterCopies {
        raises_pending: bool,
    },
    /// Whether the phase with this parity is over (M12). A token's first word serves as one.
    /// With no `done` register it blocks until that is so.
    Test {
        parity: Operand,
        done: Option<Reg>,
    },
}

impl MbarrierAction {
    /// Whether it may be done to another CTA's barrier (V1).
    pub fn reaches_peers(&self) -> bool {
        use MbarrierAction::*;
        match self {
            Arrive { token, .. } => token.is_empty(),
            ExpectBytes(_) | CompleteBytes(_) => true,
            Init { .. } | Invalidate | ArriveAfterCopies { .. } | Test { .. } => false,
        }
    }
}

/// An exchange between the lanes of a warp. It orders no memory (W3).
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Collective {
    pub op: CollectiveOp,
    /// The mask of lanes to wait for, in one or two words. With none, the lanes that are here.
    pub members: Operands,
    pub inputs: Operands,
    pub outputs: Regs,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CollectiveOp {
    /// `value, lane, fallback`: that lane's value, or the fallback if it takes no part.
    Gather,
    /// `value, lane`: sends the value to that lane. The highest sender wins; no sender gives 0.
    Scatter,
    /// `predicate`: the mask, in one or two words, of the lanes that take part and hold it true.
    Ballot,
    /// A value of one or two words: the mask of the lanes that hold the same.
    Match,
    /// One word, combined over all that take part.
    Reduce(crate::AtomicOp, crate::Type),
}
