//! Atomics whose results no one reads, and whose order leaves no trace.

use warpsift_arith::Chunk;
use warpsift_ir::{Atomic, AtomicOp, Type};

use super::Proved;
use super::epochs::bits_of;
use super::global::Buffers;
use super::places::Places;
use super::run::LINE_BYTES;
use super::transfer::{put_word, word_at};
use crate::bits::{little_endian, low_bits};

/// Lines that a later reduction can still be folded into.
const MAX_RECENT: usize = 1 << 14;

/// Reductions of one class commute.
#[derive(Clone, Copy, PartialEq)]
pub struct Class {
    op: AtomicOp,
    ty: Type,
}

/// What some reductions of one class do to a line of a buffer.
pub struct Partial {
    /// Each element's operands, combined.
    data: [u8; LINE_BYTES],
    /// The bytes that have any.
    pub bits: u64,
    buffer: u32,
    pub line: u32,
    pub class: Class,
}

/// A worker's reductions of global memory, until it commits them.
#[derive(Default)]
pub struct Reductions {
    log: Vec<Partial>,
    /// Indices into the log, by a few bits of the line. Any of them may be stale.
    recent: Vec<u32>,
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
    fn combine(self, a: u64, b: u64) -> u64 {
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
    fn identity(self) -> [u8; LINE_BYTES] {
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

    fn fold(self, element: &mut [u8], operand: u64) {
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

impl Reductions {
    /// The operands so far of the element at an offset, which its size must divide.
    #[inline(always)]
    fn element(&mut self, buffer: u32, offset: usize, class: Class, size: usize) -> &mut [u8] {
        let (line, byte) = ((offset / LINE_BYTES) as u32, offset % LINE_BYTES);
        let slot = line.wrapping_add(buffer.wrapping_mul(4099)) as usize % MAX_RECENT;
        let is_it = |&index: &usize| {
            let known = self.log.get(index);
            known.is_some_and(|old| (old.line, old.buffer, old.class) == (line, buffer, class))
        };
        let found = self.recent.get(slot).map(|&index| index as usize).filter(is_it);
        let index = found.unwrap_or_else(|| self.begin(slot, buffer, line, class));
        let partial = &mut self.log[index];
        partial.bits |= bits_of(byte..byte + size);
        &mut partial.data[byte..byte + size]
    }

    #[inline(never)]
    fn begin(&mut self, slot: usize, buffer: u32, line: u32, class: Class) -> usize {
        self.recent.resize(MAX_RECENT, 0);
        self.recent[slot] = self.log.len() as u32;
        self.log.push(Partial { data: class.identity(), bits: 0, buffer, line, class });
        self.log.len() - 1
    }

    pub fn add(&mut self, buffer: usize, offset: usize, class: Class, operand: u64) {
        class.fold(self.element(buffer as u32, offset, class, class.bytes()), operand);
    }

    /// [`Self::add`] for each lane, with a class of words.
    pub fn add_words(&mut self, buffer: usize, places: &Places, class: Class, operands: &[Chunk]) {
        with_word_op!(class, combine => places.for_each_word(operands, #[inline(always)] |offset, operand| {
            let word = self.element(buffer as u32, offset, class, 4);
            put_word(word, 4, combine(word_at(word, 0), operand));
        }));
    }

    pub fn is_full(&self) -> bool {
        self.log.len() > MAX_RECENT
    }

    pub fn commit(&mut self, memory: &Buffers) -> Proved {
        // Sorted, so that each block is locked once.
        let mut order = Vec::from_iter(self.log.iter());
        order.sort_unstable_by_key(|partial| (partial.buffer, partial.line));
        let mut cursor = memory.cursor();
        order.iter().try_for_each(|each| cursor.block(each.buffer, each.line).reduce(each))?;
        self.log.clear();
        Ok(())
    }
}
