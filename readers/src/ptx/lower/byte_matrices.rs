//! `ldmatrix` and `stmatrix` on bytes (T42): those on 16-bit elements, and an exchange of lanes.

use warpsift_ir::IntegerOp::*;
use warpsift_ir::{Comparison, MatrixRows, Op, Operand, Operands, Type};

use super::addresses::SHARED_SPACES;
use super::matrix::COUNTS;
use super::values::{ZERO, operands_of};
use super::warp::WHOLE_WARP;
use super::{Lowered, Lowering};

/// The bits of an element in shared memory.
const PADDED: &[(&str, u32)] = &[("b4x16_p64", 4), ("b6x16_p32", 6)];

impl Lowering<'_, '_> {
    /// `.m16n16`, which `transposes`, or else `.m8n16`.
    pub fn load_byte_matrices(&mut self, transposes: bool) -> Lowered {
        self.qualifiers.require(if transposes {
            &["sync", "aligned", "trans"]
        } else {
            &["sync", "aligned"]
        })?;
        let count = self.qualifiers.one_of(&COUNTS[..3 - usize::from(transposes)])?
            << usize::from(transposes);
        let bits = match transposes && self.qualifiers.take("b8") {
            true => 8,
            false => self.qualifiers.require(&["b8x16"]).and(self.qualifiers.one_of(PADDED))?,
        };
        let space = self.space_among(&SHARED_SPACES[..2]);
        let [d, a] = self.operands()?;
        let rows = MatrixRows { address: self.address(a, space)?, transposed: false };
        let outputs = self.ir.new_regs(count);
        let mut words = operands_of(&outputs);
        self.ir.emit(Op::LoadMatrices { rows, outputs });
        if bits < 8 {
            words.iter_mut().for_each(|word| *word = self.spread_to_bytes(*word, bits));
        }
        if transposes {
            words = words.chunks(2).flat_map(|halves| self.transposed_bytes(halves)).collect();
        }
        let outputs = self.destinations(d, Type::U32, count)?;
        self.ir.assign(&outputs, &words);
        Ok(())
    }

    /// A group of four lanes holds a row, and each takes four elements of it.
    fn spread_to_bytes(&mut self, word: Operand, bits: u32) -> Operand {
        let [group, member] = self.group_and_member();
        let (first, start) = (self.ir.word(Mul, group, 4), self.ir.word(Mul, member, 4 * bits));
        let [low, high] = [0, 4 * bits - 1].map(|bit| {
            let bit = self.ir.word(Add, start, bit);
            let holder = self.ir.word(ShiftRight, bit, 5);
            let lane = self.ir.word(Add, first, holder);
            self.gather(WHOLE_WARP, word, lane)
        });
        let shift = self.ir.word(And, start, 31);
        let four = self.integer(FunnelRight, Type::U32, &[&[low, high, shift]])[0];
        (0..4).fold(ZERO, |bytes, index| {
            let moved = self.ir.word(ShiftLeft, four, (8 - bits) * index);
            let element = self.ir.word(And, moved, ((1 << bits) - 1) << (8 * index));
            self.ir.word(Or, bytes, element)
        })
    }

    /// From the upper and the lower eight rows of a matrix of 16 by 16.
    fn transposed_bytes(&mut self, halves: &[Operand]) -> [Operand; 2] {
        let [group, member] = self.group_and_member();
        let (odd, quad) = (self.ir.word(And, member, 1), self.ir.word(ShiftRight, group, 2));
        let first = self.integer(MulAdd, Type::U32, &[&[odd, 16.into(), quad]])[0];
        let (is_upper, byte) =
            (self.test_word(Comparison::LT, member, 2), self.ir.word(And, group, 3));
        [0, 1].map(|side| {
            (0..4).fold(ZERO, |bytes, row| {
                let lane = self.ir.word(Add, first, 4 * row + 2 * side);
                let [upper, lower] = [0, 1].map(|half| self.gather(WHOLE_WARP, halves[half], lane));
                let word = self.pick(is_upper, upper, lower);
                let element = self.permute(word, ZERO, byte);
                self.insert(bytes, row, 1, element)
            })
        })
    }

    pub fn store_byte_matrices(&mut self) -> Lowered {
        self.qualifiers.require(&["sync", "aligned", "trans", "b8"])?;
        let (count, space) =
            (self.qualifiers.one_of(COUNTS)?, self.space_among(&SHARED_SPACES[..2]));
        let [a, b] = self.operands()?;
        let rows = MatrixRows { address: self.address(a, space)?, transposed: true };
        let words = self.read_all(self.list(b, count)?, Type::U32)?;
        let [group, member] = self.group_and_member();
        let pair = self.ir.word(And, group, 3);
        let even = self.integer(MulAdd, Type::U32, &[&[pair, 8.into(), member]])[0];
        let (odd, is_left) = (self.ir.word(Add, even, 4), self.test_word(Comparison::LT, group, 4));
        let selector = self.pick(is_left, 0x5140.into(), 0x7362.into());
        let paired = |&word| {
            let [low, high] = [even, odd].map(|lane| self.gather(WHOLE_WARP, word, lane));
            self.permute(low, high, selector)
        };
        let inputs: Operands = words.iter().map(paired).collect();
        self.ir.emit(Op::StoreMatrices { rows, inputs });
        Ok(())
    }
}
