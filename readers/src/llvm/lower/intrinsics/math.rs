//! Floating-point functions. Those that the hardware approximates are computed more exactly (R5).

use std::f64::consts::{LN_2, LOG2_10, LOG2_E, LOG10_2, TAU};

use warpsift_ir::FloatOp::*;
use warpsift_ir::{Comparison, FloatOp, IntegerOp, Operand, Operands, Rounding, Type};

use super::{Intrinsic, Lowered};
use crate::cursor::Parsed;
use crate::llvm::lower::{Lowering, Value};
use crate::llvm::types::{self, Ty};

/// The intrinsics that are one operation, with the number of its arguments.
fn direct(stem: &str) -> Option<(FloatOp, usize)> {
    Some(match stem {
        "sqrt" | "amdgcn.sqrt" => (Sqrt, 1),
        "amdgcn.rsq" => (Rsqrt, 1),
        "exp2" | "amdgcn.exp2" => (Exp2, 1),
        "log2" | "amdgcn.log" => (Log2, 1),
        "minnum" | "minimumnum" => (Min, 2),
        "maxnum" | "maximumnum" => (Max, 2),
        "minimum" => (Minimum, 2),
        "maximum" => (Maximum, 2),
        "amdgcn.fdiv.fast" => (Div, 2),
        "fma" | "fmuladd" => (Fma, 3),
        _ => return None,
    })
}

fn rounding(stem: &str) -> Option<Rounding> {
    Some(match stem {
        "floor" => Rounding::Down,
        "ceil" => Rounding::Up,
        "trunc" => Rounding::TowardZero,
        "rint" | "nearbyint" | "roundeven" | "lrint" | "llrint" => Rounding::NearestEven,
        "round" | "lround" | "llround" => Rounding::NearestAway,
        _ => return None,
    })
}

/// A function that is `after * op(before * x)`.
fn scaled(stem: &str) -> Option<(f64, FloatOp, f64)> {
    Some(match stem {
        "exp" => (LOG2_E, Exp2, 1.0),
        "exp10" => (LOG2_10, Exp2, 1.0),
        "log" => (1.0, Log2, LN_2),
        "log10" => (1.0, Log2, LOG10_2),
        "sin" => (1.0, Sin, 1.0),
        "cos" => (1.0, Cos, 1.0),
        "tanh" | "amdgcn.tanh" => (1.0, Tanh, 1.0),
        // The hardware's angles are in turns.
        "amdgcn.sin" => (TAU, Sin, 1.0),
        "amdgcn.cos" => (TAU, Cos, 1.0),
        _ => return None,
    })
}

pub(super) fn lower(this: &mut Lowering, call: &Intrinsic) -> Lowered {
    let stem = call.stem;
    let arguments = match stem {
        "fabs" | "copysign" => return signs(this, call).map(Some),
        "ldexp" | "powi" => {
            call.require(matches!(call.value(1)?.ty.scalar(), Ty::Int(_)))?;
            call.like_result(1).map(|_| &call.arguments[..2])?
        }
        "fptosi.sat" | "fptoui.sat" | "lrint" | "llrint" | "lround" | "llround" => {
            std::slice::from_ref(call.value(0)?)
        }
        "canonicalize" | "amdgcn.rcp" | "amdgcn.fract" => call.like_result(1)?,
        "pow" => call.like_result(2)?,
        "amdgcn.fmed3" => call.like_result(3)?,
        _ if rounding(stem).is_some() || scaled(stem).is_some() => call.like_result(1)?,
        _ => match direct(stem) {
            Some((_, count)) => call.like_result(count)?,
            None => return Ok(None),
        },
    };
    let result = this.map(call.result(), arguments, |this, each| {
        scalar(this, stem, each, call.result().scalar())
    })?;
    Ok(Some(result.words))
}

fn scalar(this: &mut Lowering, stem: &str, arguments: &[Value], result: &Ty) -> Parsed<Operands> {
    let ty = this.float_type(&arguments[0].ty)?;
    let words: Vec<&[Operand]> = arguments.iter().map(|argument| &argument.words[..]).collect();
    let x = words[0];
    if let Some((op, _)) = direct(stem) {
        return Ok(this.float(op, ty, &words));
    }
    if let Some((before, op, after)) = scaled(stem) {
        let wide = this.convert(ty, Type::F64, x);
        let argument = times(this, Type::F64, &wide, before);
        let value = this.float(op, Type::F64, &[&argument]);
        let value = times(this, Type::F64, &value, after);
        return Ok(this.convert(Type::F64, ty, &value));
    }
    if let Some(rounding) = rounding(stem) {
        let whole = this.round(rounding, ty, x);
        return if *result == Ty::Float(ty) {
            Ok(whole)
        } else {
            saturate(this, ty, &whole, result, true)
        };
    }
    Ok(match stem {
        "fptosi.sat" | "fptoui.sat" => saturate(this, ty, x, result, stem == "fptosi.sat")?,
        "ldexp" => {
            let exponent = this.resize(&arguments[1], 32, true);
            this.float(Scale, ty, &[x, &exponent])
        }
        "pow" | "powi" => power(this, ty, x, &arguments[1])?,
        "canonicalize" => times(this, ty, x, 1.0),
        "amdgcn.rcp" => {
            let one = this.number(ty, 1.0);
            this.float(Div, ty, &[&one, x])
        }
        "amdgcn.fract" => {
            let floor = this.round(Rounding::Down, ty, x);
            let fraction = this.float(Sub, ty, &[x, &floor]);
            // A tiny negative number would round up to 1.
            let one = Value::new(&Ty::Int(ty.bits()), this.number(ty, 1.0));
            let step = Value::new(&one.ty, [1.into()][..].into());
            let below_one = this.integer_at_width(IntegerOp::Sub, false, &[&one, &step])?;
            this.float(Minimum, ty, &[&fraction, &below_one])
        }
        _ => median(this, ty, &words),
    })
}

fn times(this: &mut Lowering, ty: Type, x: &[Operand], factor: f64) -> Operands {
    let factor = this.number(ty, factor);
    this.float(Mul, ty, &[x, &factor])
}

fn saturate(
    this: &mut Lowering,
    from: Type,
    x: &[Operand],
    to: &Ty,
    signed: bool,
) -> Parsed<Operands> {
    let ty = types::integer(to.bits(), signed)
        .ok_or_else(|| this.error("a saturating conversion to this width is not modelled"))?;
    Ok(this.convert(from, ty, x))
}

/// With a NaN among the three, the least of the others.
fn median(this: &mut Lowering, ty: Type, words: &[&[Operand]]) -> Operands {
    let [low, high] = [Min, Max].map(|op| this.float(op, ty, &words[..2]));
    let upper = this.float(Min, ty, &[&high, words[2]]);
    let median = this.float(Max, ty, &[&low, &upper]);
    let least = this.float(Min, ty, &[&low, words[2]]);
    let [first, last] = [0, 1]
        .map(|at| this.builder.compare(Comparison::UNORDERED, ty, &words[at..at + 2].concat()));
    let has_nan = this.word(IntegerOp::Or, first, last);
    this.builder.select(has_nan, &least, &median)
}

/// `exp2(y * log2 |x|)` in double precision, with C's answers at the edges.
fn power(this: &mut Lowering, ty: Type, x: &[Operand], exponent: &Value) -> Parsed<Operands> {
    const WIDE: Type = Type::F64;
    let x = this.convert(ty, WIDE, x);
    let (y, from) = match exponent.ty {
        Ty::Float(from) => (exponent.words.clone(), from),
        _ => this.widen(exponent, true)?,
    };
    let y = this.convert(from, WIDE, &y);
    let holds = |this: &mut Lowering, test, a: &[Operand], b: &[Operand]| {
        this.builder.compare(test, WIDE, &[a, b].concat())
    };
    let [zero, one, nan, lowest] =
        [0.0, 1.0, f64::NAN, f64::MIN].map(|number| this.number(WIDE, number));
    let magnitude = this.float(Abs, WIDE, &[&x]);
    let logarithm = this.float(Log2, WIDE, &[&magnitude]);
    let product = this.float(Mul, WIDE, &[&y, &logarithm]);
    let mut result = this.float(Exp2, WIDE, &[&product]);
    for is_one in
        [holds(this, Comparison::EQ, &y, &zero), holds(this, Comparison::EQ, &magnitude, &one)]
    {
        result = this.builder.select(is_one, &one, &result);
    }
    let two = this.number(WIDE, 2.0);
    let parity = this.float(Rem, WIDE, &[&y, &two]);
    let parity = this.float(Abs, WIDE, &[&parity]);
    let is_odd = holds(this, Comparison::EQ, &parity, &one);
    let sign = this.word(IntegerOp::And, x[1], 1 << 31);
    let sign = this.choose(is_odd, sign, 0);
    result[1] = this.word(IntegerOp::Or, result[1], sign);
    let whole = this.round(Rounding::Down, WIDE, &y);
    let conditions = [
        (Comparison::NE.or_unordered(), &y, &whole),
        (Comparison::LT, &x, &zero),
        (Comparison::GE, &x, &lowest),
    ];
    let is_complex = conditions.into_iter().fold(1.into(), |all: Operand, (test, a, b)| {
        let condition = holds(this, test, a, b);
        this.word(IntegerOp::And, all, condition)
    });
    let result = this.builder.select(is_complex, &nan, &result);
    Ok(this.convert(WIDE, ty, &result))
}

fn signs(this: &mut Lowering, call: &Intrinsic) -> Parsed<Operands> {
    let arguments = call.like_result(if call.stem == "fabs" { 1 } else { 2 })?;
    let mut magnitude =
        |value| this.with_signs(value, |this, word, signs| this.word(IntegerOp::And, word, !signs));
    let [value, sign] = arguments else { return Ok(magnitude(&arguments[0])?.words) };
    let (value, unsigned) = (magnitude(value)?, magnitude(sign)?);
    let sign = sign.words.iter().zip(unsigned.words);
    let copy = |(word, (&signed, unsigned))| {
        let sign = this.word(IntegerOp::Xor, signed, unsigned);
        this.word(IntegerOp::Or, word, sign)
    };
    Ok(value.words.into_iter().zip(sign).map(copy).collect())
}
