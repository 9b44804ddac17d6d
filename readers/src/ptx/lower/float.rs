//! Floating-point arithmetic. An approximate instruction gives the nearest result (R5).

use warpsift_ir::IntegerOp::{And, Or, Xor};
use warpsift_ir::{
    Arith, Clamp, Comparison, FloatMode, FloatOp, Operand, Operands, Rounding, TensorMap, Type,
};

use super::values::{constant, joined};
use super::{Lowered, Lowering};
use crate::cursor::Parsed;
use crate::ptx::types::Literal;
use crate::ptx::types::*;

pub const ROUNDINGS: &[(&str, Rounding)] = &[
    ("rn", Rounding::NearestEven),
    ("rz", Rounding::TowardZero),
    ("rm", Rounding::Down),
    ("rp", Rounding::Up),
];

const SIGN: u32 = 1 << 31;

fn one(ty: Ty) -> Operands {
    constant(ty.encode(Literal::Double(1.0)).unwrap_or_default(), ty.bits())
}

impl Lowering<'_, '_> {
    fn float_type(&mut self, allowed: &[TypeSet]) -> Parsed<(Ty, FloatMode)> {
        let ty = self.qualifiers.ty(allowed)?;
        let flush = self.qualifiers.take("ftz");
        Ok((ty, FloatMode { flush, packed: ty.packed, ..FloatMode::default() }))
    }

    /// A result and `arity` sources, all of one type.
    fn float(&mut self, op: FloatOp, arity: usize, ty: Ty, mode: FloatMode) -> Lowered {
        let terms = self.counted_operands(1 + arity)?;
        let inputs = self.read_all(&terms[1..], ty)?;
        self.write_result(&terms[0], ty, Arith::Float(op, ty.element, mode), &[&inputs])
    }

    /// `add`, `sub`, `mul`, `fma` and `mad`.
    pub fn float_basic(&mut self, op: FloatOp) -> Lowered {
        let (ty, mut mode) = self.float_type(&[FLOATS, HALVES, &["f32x2"]])?;
        mode.rounding = self.qualifiers.choose(ROUNDINGS).unwrap_or_default();
        let clamps = [("sat", Clamp::Unit), ("relu", Clamp::Relu)];
        mode.clamp = self.qualifiers.choose(&clamps).unwrap_or_default();
        let arity = if op == FloatOp::Fma { 3 } else { 2 };
        let halves = [("f16", Type::F16), ("bf16", Type::Bf16)];
        match (ty.element, ty.packed) {
            (Type::F32, true) => self.on_pairs_of_singles(op, arity, ty, mode),
            (Type::F32, false)
                if op != FloatOp::Mul
                    && let Some(from) = self.qualifiers.choose(&halves) =>
            {
                self.mixed(op, arity, from, mode)
            }
            (Type::F16 | Type::Bf16, _) if op == FloatOp::Fma && self.qualifiers.take("oob") => {
                self.fma_within_bounds(ty, mode)
            }
            _ => self.float(op, arity, ty, mode),
        }
    }

    fn on_pairs_of_singles(
        &mut self,
        op: FloatOp,
        arity: usize,
        ty: Ty,
        mode: FloatMode,
    ) -> Lowered {
        let terms = self.counted_operands(1 + arity)?;
        let words = self.read_all(&terms[1..], Type::U64)?;
        let op = Arith::Float(op, Type::F32, FloatMode { packed: false, ..mode });
        let results = [0, 1].map(|half| {
            let inputs: Operands = words.iter().copied().skip(half).step_by(2).collect();
            self.ir.compute(op, &inputs)[0]
        });
        self.write(&terms[0], ty, &results)
    }

    /// All sources but the last have a narrower type, and are widened first (T44).
    fn mixed(&mut self, op: FloatOp, arity: usize, from: Type, mode: FloatMode) -> Lowered {
        let terms = self.counted_operands(1 + arity)?;
        let widen = Arith::Convert { from, to: Type::F32, mode: FloatMode::default() };
        let mut inputs = self.read_all(&terms[1..arity], from)?;
        inputs.iter_mut().for_each(|word| *word = self.ir.compute(widen, &[*word])[0]);
        let last = self.read(&terms[arity], Type::F32)?;
        self.write_result(
            &terms[0],
            Type::F32,
            Arith::Float(op, Type::F32, mode),
            &[&inputs, &last],
        )
    }

    /// The result is zero where a factor is the NaN that fills the outside of a tensor.
    fn fma_within_bounds(&mut self, ty: Ty, mode: FloatMode) -> Lowered {
        let terms = self.counted_operands(4)?;
        let inputs = self.read_all(&terms[1..], ty)?;
        let fma = Arith::Float(FloatOp::Fma, ty.element, FloatMode { packed: false, ..mode });
        let result = self.on_elements(ty, &inputs, |this, values| {
            let sum = this.ir.compute(fma, values)[0];
            values[..2].iter().fold(sum, |result, &factor| {
                let magnitude = this.ir.word(And, factor, 0x7fff);
                let is_outside =
                    this.test_word(Comparison::EQ, magnitude, u32::from(TensorMap::NAN_FILL));
                this.pick(is_outside, 0.into(), result)
            })
        });
        self.write(&terms[0], ty, &result)
    }

    /// `abs` and `neg`.
    pub fn float_sign(&mut self, op: FloatOp) -> Lowered {
        let (ty, mode) = self.float_type(&[FLOATS, HALVES])?;
        self.float(op, 1, ty, mode)
    }

    pub fn approximate(&mut self, op: FloatOp) -> Lowered {
        self.qualifiers.require(&["approx"])?;
        let (ty, mode) = self.float_type(match op {
            FloatOp::Exp2 | FloatOp::Tanh => &[&["f32"], HALVES],
            FloatOp::Rsqrt => &[FLOATS],
            _ => &[&["f32"]],
        })?;
        self.float(op, 1, ty, mode)
    }

    /// The type and mode of an instruction that is rounded unless it `is_approximate`.
    fn rounded_type(&mut self, is_approximate: bool) -> Parsed<(Ty, FloatMode)> {
        let (ty, mut mode) = self.float_type(&[FLOATS])?;
        if !is_approximate {
            mode.rounding = self.qualifiers.one_of(ROUNDINGS)?;
        }
        Ok((ty, mode))
    }

    pub fn sqrt(&mut self) -> Lowered {
        let is_approximate = self.qualifiers.take("approx");
        let (ty, mode) = self.rounded_type(is_approximate)?;
        self.float(FloatOp::Sqrt, 1, ty, mode)
    }

    pub fn rcp(&mut self) -> Lowered {
        let is_approximate = self.qualifiers.take("approx");
        let (ty, mut mode) = self.rounded_type(is_approximate)?;
        let [d, a] = self.operands()?;
        let mut a = self.read(a, ty)?;
        if ty.element == Type::F64 && is_approximate {
            // The approximation sees only the upper word.
            a[0] = 0.into();
        } else if ty.element == Type::F64 {
            // The hardware ignores `.ftz` here.
            mode.flush = false;
        }
        self.write_result(d, ty, Arith::Float(FloatOp::Div, ty.element, mode), &[&one(ty), &a])
    }

    pub fn float_div(&mut self) -> Lowered {
        let kind = self.qualifiers.take_any(&["approx", "full"]);
        let (ty, mode) = self.rounded_type(kind.is_some())?;
        if kind != Some("approx") || ty.element != Type::F32 {
            return self.float(FloatOp::Div, 2, ty, mode);
        }
        // The fast division takes a divisor above 2^126 for an infinity.
        let [d, a, b] = self.operands()?;
        let (a, b) = (self.read(a, ty)?, self.read(b, ty)?[0]);
        let (magnitude, sign) = (self.ir.word(And, b, !SIGN), self.ir.word(And, b, SIGN));
        let is_huge = self.test(Comparison::GT, Type::F32, &[magnitude], &[(253 << 23).into()]);
        let infinity = self.ir.word(Or, sign, f32::INFINITY.to_bits());
        let divisor = self.pick(is_huge, infinity, b);
        self.write_result(d, ty, Arith::Float(FloatOp::Div, Type::F32, mode), &[&a, &[divisor]])
    }

    pub fn extreme_of_floats(&mut self, is_max: bool) -> FloatOp {
        match (is_max, self.qualifiers.take("NaN")) {
            (false, false) => FloatOp::Min,
            (true, false) => FloatOp::Max,
            (false, true) => FloatOp::Minimum,
            (true, true) => FloatOp::Maximum,
        }
    }

    /// `min` and `max`.
    pub fn float_extreme(&mut self, is_max: bool) -> Lowered {
        let (ty, mode) = self.float_type(&[FLOATS, HALVES])?;
        let op = self.extreme_of_floats(is_max);
        let of_magnitudes = ty.element != Type::F64 && self.qualifiers.take("abs");
        let xors_signs = of_magnitudes && self.qualifiers.take("xorsign");
        let takes_third = ty.element == Type::F32 && !xors_signs;
        let ([d, ..], third) = self.operands_and_optional::<3>(takes_third.into())?;
        if !of_magnitudes && third.is_empty() {
            return self.float(op, 2, ty, mode);
        }
        let inputs = self.read_all(&self.terms[1..], ty)?;
        let extreme = Arith::Float(op, ty.element, FloatMode { packed: false, ..mode });
        let sign = 1 << (ty.element.bits() - 1);
        let kept = if of_magnitudes { sign - 1 } else { u32::MAX };
        let result = self.on_elements(ty, &inputs, |this, values| {
            let first = this.ir.word(And, values[0], kept);
            let result = values[1..].iter().fold(first, |so_far, &value| {
                let next = this.ir.word(And, value, kept);
                this.ir.compute(extreme, &[so_far, next])[0]
            });
            if xors_signs { this.with_sign_of_product(result, values, ty.element) } else { result }
        });
        self.write(d, ty, &result)
    }

    /// A NaN is left as it is.
    fn with_sign_of_product(&mut self, value: Operand, factors: &[Operand], ty: Type) -> Operand {
        let differing = self.ir.word(Xor, factors[0], factors[1]);
        let sign = self.ir.word(And, differing, 1 << (ty.bits() - 1));
        let signed = self.ir.word(Or, value, sign);
        let is_nan = self.test(Comparison::UNORDERED, ty, &[value], &[value]);
        self.pick(is_nan, value, signed)
    }

    pub fn copysign(&mut self) -> Lowered {
        let ty = self.qualifiers.ty(&[FLOATS])?;
        let [d, a, b] = self.operands()?;
        let (a, mut result, top) = (self.read(a, ty)?, self.read(b, ty)?, ty.words() - 1);
        let (sign, rest) = (self.ir.word(And, a[top], SIGN), self.ir.word(And, result[top], !SIGN));
        result[top] = self.ir.word(Or, sign, rest);
        self.write(d, ty, &result)
    }

    pub fn testp(&mut self) -> Lowered {
        let classes = ["finite", "infinite", "number", "notanumber", "normal", "subnormal"];
        let class = self.qualifiers.require_any(&classes)?;
        let ty = self.qualifiers.ty(&[FLOATS])?;
        let [p, a] = self.operands()?;
        let (mut magnitude, top) = (self.read(a, ty)?, ty.words() - 1);
        magnitude[top] = self.ir.word(And, magnitude[top], !SIGN);
        let (least_normal, infinity) = match ty.element {
            Type::F32 => (f32::MIN_POSITIVE.to_bits().into(), f32::INFINITY.to_bits().into()),
            _ => (f64::MIN_POSITIVE.to_bits(), f64::INFINITY.to_bits()),
        };
        let mut is = |test, bound: u64| {
            let inputs = joined(&[&magnitude, &constant(bound.into(), ty.bits())]);
            self.ir.compare(test, unsigned(ty.bits()), &inputs)
        };
        let result = match class {
            "finite" => is(Comparison::LT, infinity),
            "infinite" => is(Comparison::EQ, infinity),
            "number" => is(Comparison::LE, infinity),
            "notanumber" => is(Comparison::GT, infinity),
            // Zero counts as normal.
            _ => {
                let (is_small, is_not_zero) =
                    (is(Comparison::LT, least_normal), is(Comparison::NE, 0));
                let is_finite = is(Comparison::LT, infinity);
                let is_subnormal = self.ir.word(And, is_small, is_not_zero);
                if class == "normal" {
                    self.ir.word(Xor, is_finite, is_subnormal)
                } else {
                    is_subnormal
                }
            }
        };
        self.write(p, Type::U1, &[result])
    }
}
