//! Atomics whose results no one reads, and whose order leaves no trace.

use warpsift_arith::Chunk;
use warpsift_ir::{Atomic, AtomicOp, Type};

use super::places::Places;
use super::run::LINE_BYTES;
use super::transfer::{put_word, word_at};
use crate::bits::{little_endian, low_bits};

/// Reductions of one class commute.
#[derive(Clone, Copy, PartialEq)]
pub struct Class {
    pub op: AtomicOp,
    pub ty: Type,
}

/// What some reductions of one class do to a line of a buffer.
pub struct Partial {
    /// Each element's operands, combined.
    pub data: [u8; LINE_BYTES],
    /// The bytes that have any.
    pub bits: u64,
    pub buffer: u32,
    pub line: u32,
    pub class: Class,
}

/// Evaluates `$body` with `$combine` as a class's operation on words, so that it can be inlined.
macro_rules! with_word_op {
    ($class:expr, $combine:ident => $body:expr) => {{
        let class = $class;
        let sign = u32::from(class.ty.is_signed()) << 31;
        match class.op {
            AtomicOp::Add => {
                let $combine = u32::wrapping_add;
                $body
            }
            AtomicOp::Min | AtomicOp::Max => {
                let flip = if class.op == AtomicOp::Min { !sign } else { sign };
                let $combine = |a: u32, b: u32| (a ^ flip).max(b ^ flip) ^ flip;
                $body
            }
            _ => {
                let $combine = |a: u32, b: u32| class.combine(a.into(), b.into()) as u32;
                $body
            }
        }
    }};
}
pub(super) use with_word_op;

impl Class {
    /// Loads commute too. No reduction has this class.
    pub const LOADS: Class = Class { op: AtomicOp::CompareExchange, ty: Type::U8 };

    pub fn of(atomic: &Atomic) -> Option<Class> {
        use AtomicOp::*;
        let unsigned = [Type::U8, Type::U16, Type::U32, Type::U64];
        let unsigned = unsigned.into_iter().find(|ty| ty.bits() == atomic.ty.bits());
        let unsigned = unsigned.filter(|_| !atomic.ty.is_float())?;
        match atomic.op {
            Add | Sub => Some(Class { op: Add, ty: unsigned }),
            And | Or | Xor => Some(Class { op: atomic.op, ty: unsigned }),
            Min | Max => Some(Class { op: atomic.op, ty: atomic.ty }),
            _ => None,
        }
    }

    pub fn number(self) -> u16 {
        (self.op as u16) << 8 | self.ty as u16
    }

    pub fn bytes(self) -> usize {
        self.ty.bytes()
    }

    /// Only the low bytes of the result count.
    #[inline(always)]
    pub fn combine(self, a: u64, b: u64) -> u64 {
        let unused = 64 - self.ty.bits();
        let sign = if self.ty.is_signed() { 1 << 63 } else { 0 };
        let is_less = (a << unused) ^ sign < (b << unused) ^ sign;
        match self.op {
            AtomicOp::Add => a.wrapping_add(b),
            AtomicOp::And => a & b,
            AtomicOp::Or => a | b,
            AtomicOp::Xor => a ^ b,
            op => std::hint::select_unpredictable(is_less == (op == AtomicOp::Min), a, b),
        }
    }

    /// A line of the operand that changes nothing.
    pub fn identity(self) -> [u8; LINE_BYTES] {
        let (bits, ones) = (self.ty.bits(), low_bits(8 * self.bytes()));
        let sign = u64::from(self.ty.is_signed()) << (bits - 1);
        let element = match self.op {
            AtomicOp::And => ones,
            AtomicOp::Min => ones ^ sign,
            AtomicOp::Max => sign,
            _ => 0,
        };
        bytemuck::cast([(element * (u64::MAX / ones)).to_le_bytes(); LINE_BYTES / 8])
    }

    pub fn fold(self, element: &mut [u8], operand: u64) {
        let new = self.combine(little_endian(element) as u64, operand).to_le_bytes();
        element.iter_mut().zip(new).for_each(|(byte, new)| *byte = new);
    }

    /// Applies each lane's operand to its word of `memory`.
    pub fn fold_words(self, places: &Places, operands: &[Chunk], memory: &mut [u8]) {
        with_word_op!(self, combine => places.for_each_word(operands, #[inline(always)] |offset, operand| {
            let word = &mut memory[offset..offset + 4];
            put_word(word, 4, combine(word_at(word, 0), operand));
        }));
    }
}

impl Partial {
    pub fn apply_to(&self, line: &mut [u8; LINE_BYTES]) {
        let size = self.class.bytes();
        let pairs = line.chunks_exact_mut(size).zip(self.data.chunks_exact(size));
        match size {
            4 => with_word_op!(self.class, combine => for (word, operand) in pairs {
                put_word(word, 4, combine(word_at(word, 0), word_at(operand, 0)));
            }),
            _ => pairs.for_each(|(old, new)| self.class.fold(old, little_endian(new) as u64)),
        }
    }
}
