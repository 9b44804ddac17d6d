//! Logic, shifts and bit fields.

use warpsift_ir::IntegerOp::*;
use warpsift_ir::{Arith, Comparison, IntegerOp, Operand, Operands, Type};

use super::compare::BOOLEAN_OPS;
use super::values::{ONE, ZERO, constant};
use super::{Lowered, Lowering};
use crate::cursor::Parsed;
use crate::ptx::types::*;

const ALL_ONES: Operand = Operand::Constant(!0);

/// Each mode of `prmt` is four selectors, the first in the lowest bits.
const PERMUTATIONS: &[(&str, u64)] = &[
    ("f4e", 0x6543_5432_4321_3210),
    ("b4e", 0x0123_7012_6701_5670),
    ("rc8", 0x3333_2222_1111_0000),
    ("ecl", 0x3333_3222_3211_3210),
    ("ecr", 0x3210_2210_1110_0000),
    ("rc16", 0x3232_1010_3232_1010),
];

/// The first byte and the count of bytes of a constant field that is whole bytes of one word.
fn whole_bytes(ty: Type, start: Operand, length: Operand) -> Option<(u32, u32)> {
    let (Operand::Constant(start @ (0 | 8 | 16 | 24)), Operand::Constant(length @ (8 | 16))) =
        (start, length)
    else {
        return None;
    };
    (ty.bits() == 32 && start + length <= 32).then_some((start / 8, length / 8))
}

impl Lowering<'_, '_> {
    /// `and`, `or` and `xor`, a word at a time.
    pub fn logic(&mut self, op: IntegerOp) -> Lowered {
        let ty = self.qualifiers.ty(&[PREDICATE, BITS])?;
        let [d, a, b] = self.operands()?;
        let (a, b) = (self.read(a, ty)?, self.read(b, ty)?);
        if ty.bits() == 1 {
            let predicate = self.connect(op, a[0], b[0]);
            return self.write(d, ty, &[predicate]);
        }
        for ((output, a), b) in self.destination(d, ty)?.into_iter().zip(a).zip(b) {
            self.compute_into([output][..].into(), Arith::Integer(op, Type::U32), &[&[a, b]]);
        }
        Ok(())
    }

    pub fn not(&mut self) -> Lowered {
        let ty = self.qualifiers.ty(&[PREDICATE, BITS])?;
        let [d, a] = self.operands()?;
        let (a, ones) = (self.read(a, ty)?, constant(u128::MAX, ty.bits()));
        self.write_result(d, ty, Arith::Integer(Xor, unsigned(ty.bits().max(32))), &[&a, &ones])
    }

    pub fn lop3(&mut self) -> Lowered {
        let combine = self.qualifiers.choose(&BOOLEAN_OPS[..2]);
        self.qualifiers.require(&["b32"])?;
        let terms = self.counted_operands(5 + usize::from(combine.is_some()))?;
        let inputs = self.read_all(&terms[1..4], Type::U32)?;
        let table = self.immediate(&terms[4], |table| (0..256).contains(&table))?;
        let result = self.truth_table(&inputs, table as u32);
        let Some(op) = combine else { return self.write(&terms[0], Type::U32, &[result]) };
        let (is_set, other) =
            (self.test_word(Comparison::NE, result, 0), self.predicate(&terms[5])?);
        let predicate = self.connect(op, is_set, other);
        self.write_with_predicate(&terms[0], result, predicate)
    }

    /// The function whose table this is, the first input giving the top bit of its index.
    fn truth_table(&mut self, inputs: &[Operand], table: u32) -> Operand {
        let Some((&first, rest)) = inputs.split_first() else {
            return if table == 0 { ZERO } else { ALL_ONES };
        };
        let rows = 1 << rest.len();
        let full = (1 << rows) - 1;
        let (when_clear, when_set) = (table & full, table >> rows);
        let (op, other) = match (when_clear, when_set) {
            _ if when_clear == when_set => return self.truth_table(rest, when_set),
            (0, _) if when_set == full => return first,
            (0, _) => (And, when_set),
            _ if when_set == full => (Or, when_clear),
            _ => {
                let base = self.truth_table(rest, when_clear);
                let change = self.truth_table(inputs, (when_clear ^ when_set) << rows);
                return self.ir.word(Xor, base, change);
            }
        };
        let other = self.truth_table(rest, other);
        self.ir.word(op, first, other)
    }

    pub fn shift(&mut self, op: IntegerOp) -> Lowered {
        let ty = self.qualifiers.ty(&[BITS, INTEGERS])?;
        let [d, a, amount] = self.operands()?;
        let (a, amount) = (self.read(a, ty)?, self.word(amount)?);
        self.write_result(d, ty, Arith::Integer(op, ty.element), &[&a, &[amount]])
    }

    pub fn wraps(&mut self) -> Parsed<bool> {
        self.qualifiers.one_of(&[("wrap", true), ("clamp", false)])
    }

    fn wrapped_if(&mut self, wraps: bool, amount: Operand) -> Operand {
        if wraps { self.ir.word(And, amount, 31) } else { amount }
    }

    pub fn shf(&mut self) -> Lowered {
        let op = self.qualifiers.one_of(&[("l", FunnelLeft), ("r", FunnelRight)])?;
        let wraps = self.wraps()?;
        self.qualifiers.require(&["b32"])?;
        let [d, sources @ ..] = self.operands::<4>()?;
        let mut inputs = self.read_all(sources, Type::U32)?;
        inputs[2] = self.wrapped_if(wraps, inputs[2]);
        self.write_result(d, Type::U32, Arith::Integer(op, Type::U32), &[&inputs])
    }

    pub fn prmt(&mut self) -> Lowered {
        let mode = self.qualifiers.choose(PERMUTATIONS);
        self.qualifiers.require(&["b32"])?;
        let [d, sources @ ..] = self.operands::<4>()?;
        let mut inputs = self.read_all(sources, Type::U32)?;
        if let Some(selectors) = mode {
            let index = self.ir.word(And, inputs[2], 3);
            let amount = self.ir.word(Mul, index, 16);
            inputs[2] =
                self.integer(ShiftRight, Type::U64, &[&Operand::wide(selectors), &[amount]])[0];
        }
        self.write_result(d, Type::U32, Arith::PermuteBytes, &[&inputs])
    }

    /// `popc`, `clz` and `brev`.
    pub fn on_all_bits(&mut self, op: IntegerOp) -> Lowered {
        let ty = self.qualifiers.ty(&[WIDE_BITS])?.element;
        let [d, a] = self.operands()?;
        let (a, result) = (self.read(a, ty)?, if op == ReverseBits { ty } else { Type::U32 });
        self.write_result(d, result, Arith::Integer(op, ty), &[&a])
    }

    pub fn bfind(&mut self) -> Lowered {
        let gives_shift = self.qualifiers.take("shiftamt");
        let ty = self.qualifiers.ty(&[WIDE_INTEGERS])?.element;
        let [d, a] = self.operands()?;
        let (mut a, top) = (self.read(a, ty)?, ty.bits() - 1);
        if ty.is_signed() {
            let signs = self.integer(ShiftRight, ty, &[&a, &[top.into()]]);
            a = self.integer(Xor, ty, &[&a, &signs]);
        }
        let zeros = self.integer(LeadingZeros, unsigned(ty.bits()), &[&a])[0];
        let result = if gives_shift {
            let is_found = self.test_word(Comparison::LE, zeros, top);
            self.pick(is_found, zeros, ALL_ONES)
        } else {
            self.ir.word(Sub, top, zeros)
        };
        self.write(d, Type::U32, &[result])
    }

    /// The lowest `length` bits, or all.
    fn low_mask(&mut self, ty: Type, length: Operand) -> Operands {
        let above = self.integer(ShiftLeft, ty, &[&constant(u128::MAX, ty.bits()), &[length]]);
        self.complement(&above, ty)
    }

    /// The lowest `length` bits of a value, extended as its type asks.
    pub fn low_bits(&mut self, value: &[Operand], ty: Type, length: Operand) -> Operands {
        if !ty.is_signed() {
            let mask = self.low_mask(ty, length);
            return self.integer(And, ty, &[value, &mask]);
        }
        let kept = self.ir.word(Min, length, ty.bits());
        let spare = [self.ir.word(Sub, ty.bits(), kept)];
        let raised = self.integer(ShiftLeft, ty, &[value, &spare]);
        self.integer(ShiftRight, ty, &[&raised, &spare])
    }

    pub fn bfe(&mut self) -> Lowered {
        let ty = self.qualifiers.ty(&[WIDE_INTEGERS])?.element;
        let [d, a, start, length] = self.operands()?;
        let (a, start, length) = (self.read(a, ty)?, self.word(start)?, self.word(length)?);
        if let Some((at, bytes)) = whole_bytes(ty, start, length) {
            let parts = if ty.is_signed() { [Type::I8, Type::I16] } else { [Type::U8, Type::U16] };
            let field = self.extract(a[0], at, parts[bytes as usize - 1], 32);
            return self.write(d, ty, &[field]);
        }
        let [start, length] = [start, length].map(|word| self.ir.word(And, word, 0xff));
        let lowered = self.integer(ShiftRight, ty, &[&a, &[start]]);
        let field = self.low_bits(&lowered, ty, length);
        self.write(d, ty, &field)
    }

    pub fn bfi(&mut self) -> Lowered {
        let ty = self.qualifiers.ty(&[WIDE_BITS])?.element;
        let [d, field, base, start, length] = self.operands()?;
        let (field, base) = (self.read(field, ty)?, self.read(base, ty)?);
        let (start, length) = (self.word(start)?, self.word(length)?);
        if let Some((at, bytes)) = whole_bytes(ty, start, length) {
            let result = self.insert(base[0], at, bytes, field[0]);
            return self.write(d, ty, &[result]);
        }
        let [start, length] = [start, length].map(|word| self.ir.word(And, word, 0xff));
        let low = self.low_mask(ty, length);
        let [mask, field] =
            [low, field].map(|value| self.integer(ShiftLeft, ty, &[&value, &[start]]));
        let outside = self.complement(&mask, ty);
        let (new, old) =
            (self.integer(And, ty, &[&field, &mask]), self.integer(And, ty, &[&base, &outside]));
        self.write_result(d, ty, Arith::Integer(Or, ty), &[&new, &old])
    }

    pub fn bmsk(&mut self) -> Lowered {
        let wraps = self.wraps()?;
        self.qualifiers.require(&["b32"])?;
        let [d, start, length] = self.operands()?;
        let amounts = [self.word(start)?, self.word(length)?];
        let [start, length] = amounts.map(|amount| self.wrapped_if(wraps, amount));
        let low = self.low_mask(Type::U32, length);
        self.write_result(d, Type::U32, Arith::Integer(ShiftLeft, Type::U32), &[&low, &[start]])
    }

    pub fn szext(&mut self) -> Lowered {
        let wraps = self.wraps()?;
        let ty = self.qualifiers.ty(&[WORD_INTEGERS])?.element;
        let [d, a, length] = self.operands()?;
        let (a, length) = (self.read(a, ty)?, self.word(length)?);
        let length = self.wrapped_if(wraps, length);
        let result = self.low_bits(&a, ty, length);
        self.write(d, ty, &result)
    }

    /// A search downwards is one upwards in the reversed mask.
    pub fn fns(&mut self) -> Lowered {
        self.qualifiers.require(&["b32"])?;
        let [d, mask, base, offset] = self.operands()?;
        let (mask, base, offset) = (self.word(mask)?, self.word(base)?, self.word(offset)?);
        let is_down = self.test(Comparison::LT, Type::I32, &[offset], &[ZERO]);
        let reversed = self.integer(ReverseBits, Type::U32, &[&[mask]])[0];
        let (mask, flip) =
            (self.pick(is_down, reversed, mask), self.pick(is_down, 31.into(), ZERO));
        let base = self.ir.word(Xor, base, flip);
        let is_in_place = self.test_word(Comparison::EQ, offset, 0);
        let span = self.pick(is_in_place, ONE, ALL_ONES);
        let span = self.ir.word(ShiftLeft, span, base);
        let candidates = self.ir.word(And, mask, span);
        let distance = self.integer(Abs, Type::I32, &[&[offset]])[0];
        let wanted = self.ir.word(Max, distance, 1);
        let position = self.nth_set_bit(candidates, wanted);
        let position = self.ir.word(Xor, position, flip);
        let count = self.integer(CountOnes, Type::U32, &[&[candidates]])[0];
        let is_found = self.test_word(Comparison::GE, count, wanted);
        self.write_result(d, Type::U32, Arith::Select, &[&[is_found, position, ALL_ONES]])
    }

    /// By bisection; `n` counts from 1.
    fn nth_set_bit(&mut self, mask: Operand, n: Operand) -> Operand {
        [16, 8, 4, 2, 1].into_iter().fold(ZERO, |position, step: u32| {
            let further = self.ir.word(Add, position, step);
            let below = self.low_bits(&[mask], Type::U32, further);
            let count = self.integer(CountOnes, Type::U32, &[&below])[0];
            let is_short = self.test_word(Comparison::LT, count, n);
            self.pick(is_short, further, position)
        })
    }
}
