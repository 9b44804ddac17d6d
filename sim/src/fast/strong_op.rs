//! One atomic, strong store or poll, and what it does to the bytes of its lanes.

use std::ops::Range;

use warpsift_ir::{Access, Atomic, AtomicOp, NoteClass, Operand, Reg};

use super::records::Role;
use super::reductions::Class;
use super::run::{Run, copy_piece};
use crate::code::BlindWrite;

/// What each lane gives and gets, one lane after another, as it would lie in memory.
#[derive(Default)]
pub struct Staged {
    pub values: Vec<u8>,
    pub expected: Vec<u8>,
    pub old: Vec<u8>,
    pub runs: Vec<Run>,
}

/// One instruction.
#[derive(Clone, Copy)]
pub struct Strong<'a> {
    pub access: &'a Access,
    pub atomic: Option<&'a Atomic>,
    pub inputs: &'a [Operand],
    pub outputs: &'a [Reg],
    /// It commutes with the others of this class.
    pub class: Option<Class>,
    /// The bytes that move as one.
    pub element: usize,
    /// It is strong, or whole, only by this idiom.
    pub assumed: Option<NoteClass>,
    /// An atomic that only loads, and is judged as a load is too (P30).
    pub is_followed: bool,
    /// `None` if it reads, or if no store of these launches can replace what it writes (P32).
    pub blind_write: Option<BlindWrite>,
}

impl Strong<'_> {
    pub fn writes(&self) -> bool {
        !self.inputs.is_empty()
    }

    pub fn stores_blindly(&self) -> bool {
        matches!(self.blind_write, Some(BlindWrite::Store { .. }))
    }

    pub fn is_of_words(&self) -> bool {
        self.element == self.access.bytes() && matches!(self.element, 4 | 8)
    }

    /// `observes` if, on this target, to read a write orders it before what follows the read (P20).
    pub fn role(&self, observes: bool) -> Role {
        match self.atomic {
            Some(_) => Role::Update(observes && !self.outputs.is_empty() && self.class.is_none()),
            None if self.writes() => Role::StrongStore,
            None => Role::Poll,
        }
    }

    /// Runs it for the lanes whose staged bytes these are. Returns whether memory has changed.
    #[inline(always)]
    pub fn apply(
        &self,
        memory: &mut [u8],
        staged: &mut Staged,
        bytes: Range<usize>,
        is_shared: bool,
    ) -> bool {
        let old = &mut staged.old[bytes.clone()];
        copy_piece(old, memory);
        match self.atomic {
            None if self.writes() => copy_piece(memory, &staged.values[bytes]),
            None => return false,
            Some(atomic) => {
                let expected = staged.expected.get(bytes.clone()).unwrap_or(&[]);
                let operands = [&staged.values[bytes], expected];
                warpsift_arith::combine_all(atomic.op, atomic.ty, memory, operands, is_shared);
            }
        }
        old.iter().zip(memory).fold(0, |changed, (old, new)| changed | (*old ^ *new)) != 0
    }

    /// Whether one lane, which has run it, wrote; and whether it acquired.
    pub fn effects(&self, staged: &Staged, bytes: Range<usize>) -> (bool, bool) {
        let is_swap = self.atomic.is_some_and(|atomic| atomic.op == AtomicOp::CompareExchange);
        let succeeded = !is_swap || staged.old[bytes.clone()] == staged.expected[bytes];
        let acquires = self.access.acquires_only_if.is_none_or(|wanted| wanted == succeeded);
        (self.writes() && succeeded, self.access.order.acquires() && acquires)
    }
}
