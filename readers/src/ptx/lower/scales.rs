//! Block scales: the kinds of product that have them, and `mma` with them (T41, T43).

use smallvec::smallvec;
use warpsift_ir::IntegerOp::*;
use warpsift_ir::*;

use super::values::{ZERO, operands_of};
use super::warp::WHOLE_WARP;
use super::{Lowered, Lowering};
use crate::cursor::Parsed;
use crate::e8m0;
use crate::ptx::syntax::Term;

const ONE_SCALE: &[(&str, u8)] = &[("scale_vec::1X", 1), ("block32", 1)];
const MORE_SCALES: &[(&str, u8)] =
    &[("scale_vec::2X", 2), ("block32", 2), ("scale_vec::4X", 4), ("block16", 4)];

fn float(op: FloatOp) -> Arith {
    Arith::Float(op, Type::F32, FloatMode::default())
}

impl<'a> Lowering<'a, '_> {
    /// The kind of a scaled product, and how many scales each line has. `None` for any other.
    pub fn scaled_kind(&mut self) -> Parsed<Option<(FactorKind, u8)>> {
        let qualifiers = &mut self.qualifiers;
        let found = match qualifiers.take_any(&["kind::mxf8f6f4", "kind::mxf4", "kind::mxf4nvf4"]) {
            None => return Ok(None),
            Some("kind::mxf8f6f4") => {
                (FactorKind::Narrow, qualifiers.choose(ONE_SCALE).unwrap_or(1))
            }
            Some("kind::mxf4") => {
                (FactorKind::Nibbles, qualifiers.choose(&MORE_SCALES[..2]).unwrap_or(2))
            }
            Some(_) => (FactorKind::Nibbles, qualifiers.one_of(MORE_SCALES)?),
        };
        qualifiers.take("block_scale");
        Ok(Some(found))
    }

    /// The `f32` that a byte of `ue8m0` stands for.
    pub fn power_of_two(&mut self, exponent: Operand) -> Operand {
        e8m0::to_single(&mut self.ir, exponent, u32::MAX >> 1)
    }

    /// Of a lane's two rows or two columns, by block. `terms` are the word and its two selectors.
    fn scales_of(
        &mut self,
        terms: &'a [Term<'a>],
        of_rows: bool,
        (count, are_powers): (u8, bool),
    ) -> Parsed<Vec<[Operand; 2]>> {
        let word = self.word(&terms[0])?;
        let selectors = self.read_all(self.list(&terms[1], 2)?, Type::U16)?;
        let [group, member] = self.group_and_member();
        let (line, line_step, thread_step) = if of_rows { (group, 4, 2) } else { (member, 8, 1) };
        let holder = self.ir.word(Mul, selectors[1], thread_step);
        let first = self.integer(MulAdd, Type::U32, &[&[line, line_step.into(), holder]])[0];
        let second = self.ir.word(Add, first, if of_rows { 1 } else { 4 });
        let words = [first, second].map(|lane| self.gather(WHOLE_WARP, word, lane));
        let widen = Arith::Convert { from: Type::E4m3, to: Type::F32, mode: FloatMode::default() };
        let of_block = |block: u32| {
            let selector = self.ir.word(Add, selectors[0], 0x4440 + block);
            words.map(|word| {
                let byte = self.permute(word, ZERO, selector);
                if are_powers {
                    return self.power_of_two(byte);
                }
                let magnitude = self.ir.word(And, byte, 0x7f);
                self.ir.compute(widen, &[magnitude])[0]
            })
        };
        Ok((0..count.into()).map(of_block).collect())
    }

    /// Two powers with the same product, of which the first takes no value out of range that the
    /// second would bring back.
    fn balanced(&mut self, [first, second]: [Operand; 2]) -> [Operand; 2] {
        let both = self.ir.compute(float(FloatOp::Mul), &[first, second])[0];
        let less_one = self.ir.word(Sub, both, 1);
        let is_exact = self.test_word(Comparison::LT, less_one, f32::MAX.to_bits());
        [self.pick(is_exact, 1f32.to_bits().into(), first), self.pick(is_exact, both, second)]
    }

    /// Each block along `k` is a product of its own, with the rest of `b` zero, whose sums are then
    /// scaled and added. `terms` are the four operands that give the scales.
    pub fn emit_scaled_product(
        &mut self,
        product: MatrixProduct,
        terms: &'a [Term<'a>],
        scaling @ (count, are_powers): (u8, bool),
    ) -> Lowered {
        let rows = self.scales_of(&terms[..2], true, scaling)?;
        let columns = self.scales_of(&terms[2..], false, scaling)?;
        let [_, member] = self.group_and_member();
        let mut sums = product.c.clone();
        for (block, (rows, columns)) in (0..).zip(rows.into_iter().zip(columns)) {
            let mut part = MatrixProduct {
                c: smallvec![ZERO; sums.len()],
                d: self.ir.new_regs(sums.len()),
                ..product.clone()
            };
            if let MatrixInput::Registers { words, .. } = &mut part.b {
                // Along `k` lie the first words of a group's four lanes, then their second ones.
                let per_block = 4 * words.len() as u32 / u32::from(count);
                for (index, word) in (0..).zip(words) {
                    if !(block * per_block / 4..((block + 1) * per_block).div_ceil(4))
                        .contains(&index)
                    {
                        *word = ZERO;
                    } else if per_block < 4 {
                        let half = self.ir.word(ShiftRight, member, 1);
                        let is_inside = self.test_word(Comparison::EQ, half, block % 2);
                        *word = self.pick(is_inside, *word, ZERO);
                    }
                }
            }
            let parts = operands_of(&part.d);
            self.ir.emit(Op::Matrix(Box::new(part)));
            for (index, (sum, part)) in sums.iter_mut().zip(parts).enumerate() {
                let scales = [rows[index / 2], columns[index % 2]];
                let [first, second] = if are_powers { self.balanced(scales) } else { scales };
                let scaled = self.ir.compute(float(FloatOp::Mul), &[part, first])[0];
                *sum = self.ir.compute(float(FloatOp::Fma), &[scaled, second, *sum])[0];
            }
        }
        self.ir.assign(&product.d, &sums);
        Ok(())
    }
}
