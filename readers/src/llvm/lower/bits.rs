//! Cuts and joins strings of bits.
//!
//! Whole bytes move by permutation, so each keeps its own mark (R3). Where they came from is
//! remembered: taking a vector apart and putting it together again gives the same registers.

use smallvec::SmallVec;
use warpsift_ir::IntegerOp::{And, FunnelRight, Or, ShiftLeft, ShiftRight};
use warpsift_ir::{Arith, Operand, Operands, Type};

use super::{Lowering, ZERO};

#[derive(Clone, Copy, PartialEq)]
pub enum Byte {
    Constant(u8),
    Of(Operand, u8),
}

impl Lowering<'_, '_> {
    /// `count` bits from bit `start`, with zeros above them and beyond the end of `words`.
    pub fn cut(&mut self, words: &[Operand], start: usize, count: usize) -> Operands {
        if (start | count).is_multiple_of(8) {
            let bytes: SmallVec<[Byte; 16]> =
                (start / 8..(start + count) / 8).map(|at| self.byte(words, at)).collect();
            return self.pack(&bytes);
        }
        let word = |index: usize| words.get(index).copied().unwrap_or(ZERO);
        let piece = |at: usize| {
            let (shift, bits) = ((at % 32) as u32, (start + count - at).min(32) as u32);
            let shifted = if shift + bits > 32 {
                self.integer(
                    FunnelRight,
                    Type::U32,
                    &[&[word(at / 32), word(at / 32 + 1), shift.into()]],
                )[0]
            } else {
                self.word(ShiftRight, word(at / 32), shift)
            };
            self.word(And, shifted, u32::MAX >> (32 - bits))
        };
        (start..start + count).step_by(32).map(piece).collect()
    }

    /// The pieces, each with its number of bits, from the lowest up.
    pub fn join(&mut self, pieces: &[(&[Operand], usize)]) -> Operands {
        if pieces.iter().all(|(_, bits)| bits.is_multiple_of(8)) {
            let bytes =
                pieces.iter().flat_map(|&(words, bits)| (0..bits / 8).map(move |at| (words, at)));
            let bytes: Vec<Byte> = bytes.map(|(words, at)| self.byte(words, at)).collect();
            return self.pack(&bytes);
        }
        let total: usize = pieces.iter().map(|(_, bits)| bits).sum();
        let mut joined = Operands::from_elem(ZERO, total.div_ceil(32));
        let mut start = 0;
        for &(words, bits) in pieces {
            for (at, &word) in (start..start + bits).step_by(32).zip(words) {
                let (index, shift) = (at / 32, (at % 32) as u32);
                let low = self.word(ShiftLeft, word, shift);
                joined[index] = self.word(Or, joined[index], low);
                if shift > 0 && start + bits > 32 * (index + 1) {
                    joined[index + 1] = self.word(ShiftRight, word, 32 - shift);
                }
            }
            start += bits;
        }
        joined
    }

    /// The word whose byte `i` is byte `order[i]` of `words`.
    pub fn reorder_bytes(
        &mut self,
        words: &[Operand],
        order: impl Iterator<Item = usize>,
    ) -> Operands {
        let bytes: Vec<Byte> = order.map(|at| self.byte(words, at)).collect();
        self.pack(&bytes)
    }

    fn byte(&self, words: &[Operand], at: usize) -> Byte {
        let index = at % 4;
        match words.get(at / 4).copied().unwrap_or(ZERO) {
            Operand::Constant(word) => Byte::Constant(word.to_le_bytes()[index]),
            Operand::Reg(reg) if self.known.bytes.contains_key(&reg) => {
                self.known.bytes[&reg][index]
            }
            word => Byte::Of(word, index as u8),
        }
    }

    fn pack(&mut self, bytes: &[Byte]) -> Operands {
        let padded = |word: &[Byte]| {
            std::array::from_fn(|at| word.get(at).copied().unwrap_or(Byte::Constant(0)))
        };
        bytes.chunks(4).map(|word| self.gather(padded(word))).collect()
    }

    fn gather(&mut self, bytes: [Byte; 4]) -> Operand {
        let constant = bytes.map(|byte| if let Byte::Constant(value) = byte { value } else { 0 });
        let mut sources: [(Operand, u8); 4] = std::array::from_fn(|at| match bytes[at] {
            Byte::Constant(_) => (u32::from_le_bytes(constant).into(), at as u8),
            Byte::Of(Operand::Undefined, _) => (Operand::Undefined, at as u8),
            Byte::Of(word, index) => (word, index),
        });
        let whole =
            |sources: &[(Operand, u8); 4]| (0..4).all(|at| sources[at] == (sources[0].0, at as u8));
        if whole(&sources) {
            return sources[0].0;
        }
        // Each step merges the bytes of two words into their places.
        while !whole(&sources) {
            let low = sources[0].0;
            let high =
                sources.iter().map(|source| source.0).find(|&word| word != low).unwrap_or(low);
            let nibble =
                |&(word, index): &(Operand, u8)| u32::from(index) + 4 * u32::from(word != low);
            let selector =
                sources.iter().rev().fold(0, |above, source| above << 4 | nibble(source));
            let merged =
                self.builder.compute(Arith::PermuteBytes, &[low, high, selector.into()])[0];
            for (at, source) in
                (0..).zip(&mut sources).filter(|(_, source)| [low, high].contains(&source.0))
            {
                *source = (merged, at);
            }
        }
        if let Operand::Reg(reg) = sources[0].0 {
            self.known.bytes.insert(reg, bytes);
        }
        sources[0].0
    }
}
