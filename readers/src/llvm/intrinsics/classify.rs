//! Looks inside floats: their class, their exponent and their fraction.

use warpsift_ir::IntegerOp::{And, Or, ShiftRight, Sub};
use warpsift_ir::{Comparison, FloatOp, Operand, Operands, Type};

use super::{Intrinsic, Lowered};
use crate::cursor::Parsed;
use crate::llvm::lower::{Lowering, Value, ZERO};
use crate::llvm::types::Ty;

pub(super) fn lower(this: &mut Lowering, call: &Intrinsic) -> Lowered {
    let part = |this: &mut Lowering, ty: &Ty| {
        let split = |this: &mut Lowering, each: &[Value]| split(this, &each[0], ty.scalar());
        Ok(this.map(ty, std::slice::from_ref(call.value(0)?), split)?.words)
    };
    match call.stem {
        "is.fpclass" | "amdgcn.class" => {
            let classes = call.word(1)?;
            let test = |this: &mut Lowering, each: &[Value]| {
                let class = class(this, &each[0])?;
                let shifted = this.word(ShiftRight, classes, class);
                Ok([this.word(And, shifted, 1)][..].into())
            };
            Ok(Some(this.map(call.result(), &call.arguments[..1], test)?.words))
        }
        "amdgcn.frexp.mant" | "amdgcn.frexp.exp" => part(this, call.result()).map(Some),
        "frexp" => {
            let parts: Vec<Operands> = call
                .result()
                .members()
                .map(|member| part(this, &member.ty))
                .collect::<Parsed<_>>()?;
            Ok(Some(parts.concat().into()))
        }
        _ => Ok(None),
    }
}

/// The bit of a class mask that a value belongs to: 0 and 1 are the signalling and quiet NaNs, and
/// 2 to 9 run from negative infinity through normals, subnormals and zeros to positive infinity.
fn class(this: &mut Lowering, value: &Value) -> Parsed<Operand> {
    let ty = this.float_type(&value.ty)?;
    let fraction_bits = match ty {
        Type::F16 => 10,
        Type::Bf16 => 7,
        Type::F32 => 23,
        _ => 52,
    };
    let smallest_normal: u64 = 1 << fraction_bits;
    let infinity = (1 << (ty.bits() - 1)) - smallest_normal;
    let unsigned = Ty::Int(32 * ty.words() as u32);
    let magnitude = Value::new(&unsigned, this.cut(&value.words, 0, value.bits() - 1));
    let mut reaches = |bound: u64| {
        this.integer_compare(
            "uge",
            &magnitude,
            &Value::new(&unsigned, Operand::wide(bound)[..].into()),
        )
    };
    let steps = [reaches(1)?, reaches(smallest_normal)?, reaches(infinity)?];
    let (is_nan, is_quiet) = (reaches(infinity + 1)?, reaches(infinity + smallest_normal / 2)?);
    let negative =
        steps.into_iter().fold(5.into(), |class: Operand, step| this.word(Sub, class, step));
    let positive = this.word(Sub, 11, negative);
    let is_negative = this.cut(&value.words, value.bits() - 1, 1)[0];
    let number = this.choose(is_negative, negative, positive);
    Ok(this.choose(is_nan, is_quiet, number))
}

/// One half of `frexp`: the fraction if `wanted` is a float type, or else the exponent.
fn split(this: &mut Lowering, value: &Value, wanted: &Ty) -> Parsed<Operands> {
    const LIFT: u32 = 64;
    let ty = this.float_type(&value.ty)?;
    let wide = this.convert(ty, Type::F64, &value.words);
    let field = |this: &mut Lowering, words: &[Operand]| this.cut(words, 52, 11)[0];
    // A subnormal double is first lifted into the normal range.
    let exponent = field(this, &wide);
    let is_subnormal = this.test(Comparison::EQ, exponent, ZERO);
    let lift = this.choose(is_subnormal, LIFT, ZERO);
    let lifted = this.float(FloatOp::Scale, Type::F64, &[&wide, &[lift]]);
    let exponent = field(this, &lifted);
    let below = this.word(Sub, exponent, 1);
    let is_ordinary = this.test(Comparison::LT, below, 2046);
    if let Ty::Float(_) = wanted {
        let kept = this.word(And, lifted[1], 0x800f_ffff);
        let high = this.word(Or, kept, 1022 << 20);
        let fraction = this.convert(Type::F64, ty, &[lifted[0], high]);
        return Ok(this.builder.select(is_ordinary, &fraction, &value.words));
    }
    let unbiased = this.word(Sub, exponent, 1022);
    let unlifted = this.word(Sub, unbiased, lift);
    let exponent = Value::filled(&Ty::WORD, this.choose(is_ordinary, unlifted, ZERO));
    Ok(this.resize(&exponent, wanted.bits(), true))
}
