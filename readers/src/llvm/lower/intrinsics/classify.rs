//! Looks inside floats: their class, their exponent and their fraction.

use warpsift_ir::IntegerOp::*;
use warpsift_ir::{Comparison, FloatOp, Operand, Operands, Type};

use super::{Intrinsic, Lowered};
use crate::cursor::Parsed;
use crate::llvm::lower::{Lowering, Value, ZERO};
use crate::llvm::types::Ty;

/// The binary fraction of 2/pi, most significant word first.
#[rustfmt::skip]
const TWO_OVER_PI: [u32; 38] = [
    0xa2f9836e, 0x4e441529, 0xfc2757d1, 0xf534ddc0, 0xdb629599, 0x3c439041, 0xfe5163ab, 0xdebbc561,
    0xb7246e3a, 0x424dd2e0, 0x06492eea, 0x09d1921c, 0xfe1deb1c, 0xb129a73e, 0xe88235f5, 0x2ebb4484,
    0xe99c7026, 0xb45f7e41, 0x3991d639, 0x835339f4, 0x9c845f8b, 0xbdf9283b, 0x1ff897ff, 0xde05980f,
    0xef2f118b, 0x5a0a6d1f, 0x6d367ecf, 0x27cb09b7, 0x4f463f66, 0x9e5fea2d, 0x7527bac7, 0xebe5f17b,
    0x3d0739f7, 0x8a5292ea, 0x6bfb5fb1, 0x1f8d5d08, 0x56033046, 0xfc7b6bab,
];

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
        "amdgcn.trig.preop" => {
            call.require(call.value(0)?.ty == Ty::Float(Type::F64))?;
            Ok(Some(segment_of_two_over_pi(this, &call.value(0)?.words, call.word(1)?)))
        }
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

/// 53 bits of 2/pi, for reducing the angle `x`: from the first bits that matter at its exponent,
/// `segment` times 53 further on. For the largest angles they are scaled up, so as not to underflow.
fn segment_of_two_over_pi(this: &mut Lowering, x: &[Operand], segment: Operand) -> Operands {
    let exponent = this.cut(x, 52, 11)[0];
    let at_least = this.word(Max, exponent, 1077);
    let skipped = this.word(Sub, at_least, 1077);
    let segment = this.word(And, segment, 31);
    let start = this.integer(MulAdd, Type::U32, &[&[segment, 53.into(), skipped]])[0];
    let (first, shift) = (this.word(ShiftRight, start, 5), this.word(And, start, 31));
    let mut window = Operands::from_elem(ZERO, 3);
    for (index, words) in (0..).zip(TWO_OVER_PI.windows(3)) {
        let is_here = this.test(Comparison::EQ, first, index);
        let words: Operands = words.iter().map(|&word| word.into()).collect();
        window = this.builder.select(is_here, &words, &window);
    }
    let top = [1, 0]
        .map(|at| this.integer(FunnelLeft, Type::U32, &[&[window[at + 1], window[at], shift]])[0]);
    let bits = this.cut(&top, 11, 53);
    let whole = this.convert(Type::U64, Type::F64, &bits);
    let is_huge = this.test(Comparison::GE, exponent, 1968);
    let power = this.choose(is_huge, 128 - 53, 53u32.wrapping_neg());
    let power = this.word(Sub, power, start);
    this.float(FloatOp::Scale, Type::F64, &[&whole, &[power]])
}
