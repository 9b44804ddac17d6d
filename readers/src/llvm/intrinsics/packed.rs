//! Operations on small numbers packed into a word: dot products and conversions.

use warpsift_ir::{
    Arith, Clamp, Comparison, FloatMode, FloatOp, IntegerOp, Operand, Operands, Rounding, Type,
};

use super::{Intrinsic, Lowered, nothing, one};
use crate::llvm::chip::Generation;
use crate::llvm::lower::{Lowering, Value};
use crate::llvm::types::Ty;

/// How `s_setreg` names `FP16_OVFL`: register 1, from bit 23, one bit wide.
const OVERFLOW_MODE: u32 = 1 | 23 << 6;

/// What `fp8` and `bf8` mean on a chip.
pub fn eight_bit_float(name: &str, generation: Generation) -> Option<Type> {
    match (name, generation) {
        ("fp8", Generation::Gfx94) => Some(Type::E4m3Fnuz),
        ("bf8", Generation::Gfx94) => Some(Type::E5m2Fnuz),
        ("fp8", _) => Some(Type::E4m3),
        ("bf8", _) => Some(Type::E5m2),
        _ => None,
    }
}

pub(super) fn lower(this: &mut Lowering, call: &Intrinsic) -> Lowered {
    let parts: Vec<&str> = call.name.split('.').collect();
    match parts[..] {
        ["amdgcn", "s", "setreg"] => {
            if call.constant(0)? != OVERFLOW_MODE {
                return Err(
                    this.error("of the hardware's registers, only the bit `FP16_OVFL` is modelled")
                );
            }
            this.clamps_overflow = call.constant(1)? & 1 != 0;
            nothing()
        }
        ["amdgcn", "fdot2"] => float_dot(this, call, Type::F16),
        ["amdgcn", "fdot2" | "fdot2c", "f32", "bf16"] => float_dot(this, call, Type::Bf16),
        ["amdgcn", name @ ("sdot2" | "udot2" | "sdot4" | "udot4" | "sdot8" | "udot8")] => {
            let [a, b, c] = call.words()?;
            let signed = name.starts_with('s');
            one(integer_dot(this, name, [(a, signed), (b, signed)], c, call.constant(3)? != 0))
        }
        ["amdgcn", name @ ("sudot4" | "sudot8")] => {
            let factors =
                [(call.word(1)?, call.constant(0)? != 0), (call.word(3)?, call.constant(2)? != 0)];
            one(integer_dot(this, name, factors, call.word(4)?, call.constant(5)? != 0))
        }
        ["amdgcn", "cvt", "pkrtz"] => {
            let mode = FloatMode { rounding: Rounding::TowardZero, ..FloatMode::default() };
            let convert = Arith::Convert { from: Type::F32, to: Type::F16, mode };
            let halves = call.words::<2>()?.map(|word| this.compute(convert, &[&[word]]));
            Ok(Some(this.join(&[(&halves[0], 16), (&halves[1], 16)])))
        }
        ["amdgcn", "cvt", "f32", from] => widen(this, call, from, "f32", 1, false),
        ["amdgcn", "cvt", "pk", to @ "f32", from] => widen(this, call, from, to, 2, false),
        ["amdgcn", "cvt", "scalef32", "pk", to @ ("f32" | "f16" | "bf16"), from] => {
            widen(this, call, from, to, 2, true)
        }
        ["amdgcn", "cvt", "pk", to, "f32"] => {
            let [a, b, old] = call.words()?;
            narrow(this, to, [a, b], old, call.constant(3)? != 0)
        }
        ["amdgcn", "cvt", "scalef32", "pk", to, from @ ("f32" | "f16" | "bf16")] => {
            narrow_scaled(this, call, from, to)
        }
        _ => Ok(None),
    }
}

fn wide_float(name: &str) -> Type {
    match name {
        "f16" => Type::F16,
        "bf16" => Type::Bf16,
        _ => Type::F32,
    }
}

/// Only the exponent of a scale counts.
fn power_of_two(this: &mut Lowering, scale: Operand) -> Operand {
    let exponent = this.cut(&[scale], 23, 8)[0];
    this.word(IntegerOp::Sub, exponent, 127)
}

/// `count` 8-bit floats, from the part of a word that the last argument selects.
fn widen(
    this: &mut Lowering,
    call: &Intrinsic,
    from: &str,
    to: &str,
    count: usize,
    is_scaled: bool,
) -> Lowered {
    let Some(from) = eight_bit_float(from, this.linker.generation) else { return Ok(None) };
    let (word, to) = (call.word(0)?, wide_float(to));
    let first = count * (call.constant(1 + usize::from(is_scaled))? as usize % 4);
    let power = if is_scaled { Some(power_of_two(this, call.word(1)?)) } else { None };
    let element = |index: usize| {
        let byte = this.cut(&[word], 8 * index, 8);
        let value = this.convert(from, Type::F32, &byte);
        let value = power.map_or(value.clone(), |power| {
            this.float(FloatOp::Scale, Type::F32, &[&value, &[power]])
        });
        Value::new(&Ty::Float(to), this.convert(Type::F32, to, &value))
    };
    let elements: Vec<_> = (first..first + count).map(element).collect();
    Ok(Some(this.concatenate(&elements)))
}

/// Two singles, into one half of `old`.
fn narrow(
    this: &mut Lowering,
    to: &str,
    values: [Operand; 2],
    old: Operand,
    is_high: bool,
) -> Lowered {
    let Some(to) = eight_bit_float(to, this.linker.generation) else { return Ok(None) };
    let [a, b] = values.map(|value| {
        let plain = this.convert(Type::F32, to, &[value])[0];
        if !this.clamps_overflow {
            return plain;
        }
        let mode = FloatMode { clamp: Clamp::Range, ..FloatMode::default() };
        let clamped = this.compute(Arith::Convert { from: Type::F32, to, mode }, &[&[value]])[0];
        let magnitude = this.word(IntegerOp::And, value, u32::MAX >> 1);
        let is_finite = this.test(Comparison::LT, magnitude, f32::INFINITY.to_bits());
        this.choose(is_finite, clamped, plain)
    });
    let order = if is_high { [0, 1, 4, 8] } else { [4, 8, 2, 3] };
    Ok(Some(this.reorder_bytes(&[old, a, b], order.into_iter())))
}

fn narrow_scaled(this: &mut Lowering, call: &Intrinsic, from: &str, to: &str) -> Lowered {
    let from = wide_float(from);
    let (values, next) = match from {
        Type::F32 => ([call.word(1)?, call.word(2)?], 3),
        _ => call.word(1).map(|pair| ([0, 16].map(|at| this.cut(&[pair], at, 16)[0]), 2))?,
    };
    let power = power_of_two(this, call.word(next)?);
    let power = this.word(IntegerOp::Sub, 0, power);
    let values = values.map(|value| {
        let single = this.convert(from, Type::F32, &[value]);
        this.float(FloatOp::Scale, Type::F32, &[&single, &[power]])[0]
    });
    narrow(this, to, values, call.word(0)?, call.constant(next + 1)? != 0)
}

fn float_dot(this: &mut Lowering, call: &Intrinsic, ty: Type) -> Lowered {
    let [a, b, mut sum] = call.words()?;
    for at in [0, 16] {
        let [a, b] = [a, b].map(|word| {
            let half = this.cut(&[word], at, 16);
            this.convert(ty, Type::F32, &half)[0]
        });
        let clamp = if at > 0 && call.constant(3)? != 0 { Clamp::Unit } else { Clamp::None };
        let mode = FloatMode { clamp, ..FloatMode::default() };
        sum = this.compute(Arith::Float(FloatOp::Fma, Type::F32, mode), &[&[a, b, sum]])[0];
    }
    one(sum)
}

/// Each factor comes with whether it is signed. The name ends in the number of elements.
fn integer_dot(
    this: &mut Lowering,
    name: &str,
    factors: [(Operand, bool); 2],
    addend: Operand,
    clamps: bool,
) -> Operand {
    let bits = 32 / usize::from(name.as_bytes()[name.len() - 1] - b'0');
    let signed = name.starts_with('s');
    let (narrow, wide) = if signed { (Type::I32, Type::I64) } else { (Type::U32, Type::U64) };
    let mut sum: Operands = this.resize(&Value::filled(&Ty::WORD, addend), 64, signed);
    for at in (0..32).step_by(bits) {
        let elements = factors.map(|(word, signed)| {
            let element = Value::new(&Ty::Int(bits as u32), this.cut(&[word], at, bits));
            this.resize(&element, 32, signed)[0]
        });
        sum = this.integer(IntegerOp::MulAddWide, narrow, &[&elements, &sum]);
    }
    let mode = FloatMode { clamp: Clamp::Range, ..FloatMode::default() };
    if clamps {
        this.compute(Arith::Convert { from: wide, to: narrow, mode }, &[&sum])[0]
    } else {
        sum[0]
    }
}
