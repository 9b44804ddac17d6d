//! Comparisons and selections.

use smallvec::smallvec;
use warpsift_ir::IntegerOp::{And, Or, Xor};
use warpsift_ir::{Arith, Comparison, IntegerOp, Operand, Operands, Type};

use super::operands::Arg;
use super::values::{ONE, ZERO};
use super::{Lowered, Lowering};
use crate::cursor::Parsed;
use crate::ptx::types::*;

pub const BOOLEAN_OPS: &[(&str, IntegerOp)] = &[("and", And), ("or", Or), ("xor", Xor)];

pub const ORDERINGS: &[(&str, Comparison)] = &[
    ("eq", Comparison::EQ),
    ("ne", Comparison::NE),
    ("lt", Comparison::LT),
    ("le", Comparison::LE),
    ("gt", Comparison::GT),
    ("ge", Comparison::GE),
];

const UNSIGNED_ORDERINGS: &[(&str, Comparison)] = &[
    ("lo", Comparison::LT),
    ("ls", Comparison::LE),
    ("hi", Comparison::GT),
    ("hs", Comparison::GE),
];

const FLOAT_ORDERINGS: &[(&str, Comparison)] = &[
    ("equ", Comparison::EQ.or_unordered()),
    ("neu", Comparison::NE.or_unordered()),
    ("ltu", Comparison::LT.or_unordered()),
    ("leu", Comparison::LE.or_unordered()),
    ("gtu", Comparison::GT.or_unordered()),
    ("geu", Comparison::GE.or_unordered()),
    ("num", Comparison::ORDERED),
    ("nan", Comparison::UNORDERED),
];

/// What `setp` and `set` have in common.
struct Test<'a> {
    result: Arg<'a>,
    ty: Ty,
    op: Arith,
    inputs: Operands,
    combined_with: Option<(IntegerOp, Operand)>,
}

impl<'a> Lowering<'a, '_> {
    fn comparison(&mut self) -> Parsed<Test<'a>> {
        let ty = self.qualifiers.ty(&[BITS, INTEGERS, FLOATS, HALVES])?;
        let is_float = ty.element.is_float();
        let special = self.qualifiers.choose(match is_float {
            true => FLOAT_ORDERINGS,
            false if ty.element.is_signed() => &[],
            false => UNSIGNED_ORDERINGS,
        });
        let test = special.map_or_else(|| self.qualifiers.one_of(ORDERINGS), Ok)?;
        let flush = self.qualifiers.take("ftz") && is_float && ty.element != Type::F64;
        let combine = self.qualifiers.choose(BOOLEAN_OPS);
        let terms = self.counted_operands(3 + usize::from(combine.is_some()))?;
        Ok(Test {
            result: &terms[0],
            ty,
            op: Arith::Compare { test, ty: ty.element, flush },
            inputs: self.read_all(&terms[1..3], ty)?,
            combined_with: match combine {
                Some(op) => Some((op, self.predicate(&terms[3])?)),
                None => None,
            },
        })
    }

    fn combined(&mut self, test: &Test, outcome: Operand) -> Operand {
        test.combined_with.map_or(outcome, |(op, other)| self.connect(op, outcome, other))
    }

    /// Logic on two predicates. A true operand of `or` hides an uninitialised one, but marks know
    /// only whole bytes: `and` with a zero shows that, and `or` with a one does not.
    pub fn connect(&mut self, op: IntegerOp, a: Operand, b: Operand) -> Operand {
        if op != Or {
            return self.ir.word(op, a, b);
        }
        let [not_a, not_b] = [a, b].map(|predicate| self.ir.word(Xor, predicate, ONE));
        let neither = self.ir.word(And, not_a, not_b);
        self.ir.word(Xor, neither, ONE)
    }

    pub fn setp(&mut self) -> Lowered {
        let test = self.comparison()?;
        let (first, second) = test.result.sides();
        if second.is_none() && test.combined_with.is_none() && !test.ty.packed {
            return self.write_result(first, Type::U1, test.op, &[&test.inputs]);
        }
        let outcomes = if test.ty.packed {
            self.on_halves(&test.inputs, |this, pair| this.ir.compute(test.op, pair)[0])
        } else {
            let outcome = self.ir.compute(test.op, &test.inputs)[0];
            [outcome, self.ir.word(Xor, outcome, 1)]
        };
        let [p, q] = outcomes.map(|outcome| self.combined(&test, outcome));
        let mut regs = self.destination(first, Type::U1)?;
        if let Some(second) = second {
            regs.extend(self.destination(second, Type::U1)?);
        }
        self.assign_together(&regs, &[p, q]);
        Ok(())
    }

    pub fn set(&mut self) -> Lowered {
        let ty = self.qualifiers.ty(&[&["u16", "s16", "u32", "s32", "f32"], HALVES])?;
        let test = self.comparison()?;
        if test.ty.packed && ty.bits() != 32 || ty.packed && !test.ty.packed {
            return Err(self.qualifiers.bad_combination());
        }
        let truth = match ty.element {
            Type::F32 => 1f32.to_bits(),
            Type::F16 => half::f16::ONE.to_bits().into(),
            Type::Bf16 => half::bf16::ONE.to_bits().into(),
            _ => u32::MAX >> (32 - ty.bits()),
        };
        let result = self.on_elements(test.ty, &test.inputs, |this, pair| {
            let outcome = this.ir.compute(test.op, pair)[0];
            let outcome = this.combined(&test, outcome);
            this.pick(outcome, truth.into(), ZERO)
        });
        self.write(test.result, ty, &result)
    }

    /// Writes `d` or `d|p`.
    pub fn write_with_predicate(
        &mut self,
        term: Arg<'a>,
        word: Operand,
        holds: Operand,
    ) -> Lowered {
        let (d, p) = term.sides();
        self.write(d, Type::U32, &[word])?;
        p.map_or(Ok(()), |p| self.write(p, Type::U1, &[holds]))
    }

    fn write_choice(&mut self, [d, a, b]: [Arg<'a>; 3], ty: Ty, condition: Operand) -> Lowered {
        let (a, b) = (self.read(a, ty)?, self.read(b, ty)?);
        for ((output, a), b) in self.destination(d, ty)?.into_iter().zip(a).zip(b) {
            self.compute_into(smallvec![output], Arith::Select, &[&[condition, a, b]]);
        }
        Ok(())
    }

    pub fn selp(&mut self) -> Lowered {
        let ty = self.qualifiers.ty(&[BITS, INTEGERS, FLOATS])?;
        let [d, a, b, c] = self.operands()?;
        let condition = self.predicate(c)?;
        self.write_choice([d, a, b], ty, condition)
    }

    pub fn slct(&mut self) -> Lowered {
        let ty = self.qualifiers.ty(&[BITS, INTEGERS, FLOATS])?;
        let tested = self.qualifiers.ty(&[&["s32", "f32"]])?.element;
        let flush = tested.is_float() && self.qualifiers.take("ftz");
        let [d, a, b, c] = self.operands()?;
        let (c, op) =
            (self.read(c, tested)?[0], Arith::Compare { test: Comparison::GE, ty: tested, flush });
        let condition = self.ir.compute(op, &[c, ZERO])[0];
        self.write_choice([d, a, b], ty, condition)
    }
}
