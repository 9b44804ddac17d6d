//! A worker's reductions of global memory, folded line by line until it commits them.

use warpsift_arith::Chunk;
use warpsift_ir::AtomicOp;

use super::Proved;
use super::epochs::bits_of;
use super::global::Buffers;
use super::places::Places;
use super::reductions::{Class, Partial, with_word_op};
use super::run::LINE_BYTES;
use super::transfer::{put_word, word_at};

/// Lines that a later reduction can still be folded into.
const MAX_RECENT: usize = 1 << 14;

/// A worker's reductions of global memory, until it commits them.
#[derive(Default)]
pub struct Reductions {
    log: Vec<Partial>,
    /// Indices into the log, by a few bits of the line. Any of them may be stale.
    recent: Vec<u32>,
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
