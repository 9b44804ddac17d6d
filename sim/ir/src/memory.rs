//! Memory accesses: where they go, and how strongly they are ordered.

use std::num::NonZeroU16;

use serde::{Deserialize, Serialize};

use crate::{NoteClass, Operand, Operands, Regs, Type};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Space {
    /// Resolved at run time by the high word; see [`crate::address`].
    #[default]
    Generic,
    /// Constant memory is global memory that nothing writes.
    Global,
    /// The CTA's own shared memory, whatever rank the address holds.
    Shared,
    /// The shared memory of the CTA whose rank the address holds.
    Cluster,
    Local,
    /// The launch's argument bytes.
    Param,
    /// Tensor memory. Only reports name it: no [`Address`] leads there.
    Tensor,
}

/// `high:low + offset`. Only generic and global addresses use `high`; in the other spaces the sum
/// wraps at 32 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    pub space: Space,
    pub low: Operand,
    pub high: Operand,
    pub offset: i32,
    /// Decoding's number for the one variable that it was computed from (R4). Readers leave it out.
    pub variable: Option<NonZeroU16>,
}

impl Space {
    /// Whether its addresses have two words.
    #[inline(always)]
    pub fn is_wide(self) -> bool {
        matches!(self, Space::Generic | Space::Global)
    }
}

impl Address {
    /// From one word or two.
    pub fn new(space: Space, words: &[Operand], offset: i32) -> Self {
        let high =
            words.get(1).copied().filter(|_| space.is_wide()).unwrap_or(Operand::Constant(0));
        Address { space, low: words[0], high, offset, variable: None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scope {
    Thread,
    Warp,
    Cta,
    Cluster,
    Device,
    System,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    /// A plain access. Every other order is strong.
    Weak,
    Relaxed,
    Acquire,
    Release,
    AcqRel,
    SeqCst,
}

impl Order {
    pub const fn acquires(self) -> bool {
        matches!(self, Order::Acquire | Order::AcqRel | Order::SeqCst)
    }

    pub const fn releases(self) -> bool {
        matches!(self, Order::Release | Order::AcqRel | Order::SeqCst)
    }
}

/// What loads, stores and atomics have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Access {
    pub address: Address,
    /// Bytes in each element: 1, 2, 4, 8 or 16. An element is never torn (P26).
    pub element_bytes: u8,
    /// Adjacent elements, 32 bytes at most in all. They are packed into the data words as they lie
    /// in memory; a load of under four bytes gives zeros above them.
    pub elements: u8,
    /// The alignment that the address must have, in bytes.
    pub align: u8,
    pub order: Order,
    pub scope: Scope,
    /// Its acquire or release orders only the space that it touches (G3).
    pub one_space: bool,
    /// A compare-and-swap acquires only if it succeeds (true), or only if it fails (false).
    pub acquires_only_if: Option<bool>,
    /// The compiler may not drop or merge it. This alone does not make it strong.
    pub volatile: bool,
    /// A weak access that is treated as relaxed at `scope`, with a note of this class. The class
    /// [`NoteClass::CachedPoll`] counts only in a kernel that polls with such a load (I8).
    pub assumed_strong: Option<NoteClass>,
    /// A load through a cache that writes do not refresh (P27).
    pub non_coherent: bool,
    pub purpose: Purpose,
}

/// What a store is for, where a rule asks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Purpose {
    Data,
    /// It hands out the address of new columns of tensor memory (T21).
    AllocationSlot,
    /// It leaves its bytes uninitialised, which is no use of what it stores.
    Discard,
    /// It puts bytes of local memory out of bounds, until a `Discard` of them.
    RedZone,
}

impl Access {
    /// A plain, naturally aligned access of one element.
    pub fn plain(address: Address, bytes: u8) -> Self {
        Access {
            address,
            element_bytes: bytes,
            elements: 1,
            align: bytes,
            order: Order::Weak,
            scope: Scope::System,
            one_space: false,
            acquires_only_if: None,
            volatile: false,
            assumed_strong: None,
            non_coherent: false,
            purpose: Purpose::Data,
        }
    }

    pub const fn bytes(&self) -> usize {
        self.element_bytes as usize * self.elements as usize
    }

    pub const fn words(&self) -> usize {
        self.bytes().div_ceil(4)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AtomicOp {
    Exchange,
    /// Writes only when the old value equals `Atomic::expected` (X4).
    CompareExchange,
    Add,
    /// A float addition that flushes subnormals, except in shared memory.
    AddFlushing,
    Sub,
    Min,
    Max,
    And,
    Nand,
    Or,
    Xor,
    /// `if old >= value { 0 } else { old + 1 }`.
    Increment,
    /// `if old == 0 || old > value { value } else { old - 1 }`.
    Decrement,
}

/// A read-modify-write of each element.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Atomic {
    pub access: Access,
    pub op: AtomicOp,
    pub ty: Type,
    pub value: Operands,
    pub expected: Operands,
    /// Receives the old value. Empty for a reduction, which is no read and acquires nothing (P7).
    pub old: Regs,
}
