use rustc_apfloat::ieee::{BFloat, Float8E4M3FN, Float8E5M2, Half, Single};
use rustc_apfloat::{Float, FloatConvert, Round};
use warpsift_arith::{combine, evaluate, to_f64};
use warpsift_ir::{Arith, AtomicOp, FloatMode, FloatOp, IntegerOp, Type};

use crate::inputs::{ROUNDINGS, Values};

fn modes() -> impl Iterator<Item = (FloatMode, Round)> {
    use Round::*;
    let rounds = [NearestTiesToEven, NearestTiesToAway, TowardZero, TowardNegative, TowardPositive];
    ROUNDINGS.map(|rounding| FloatMode { rounding, ..FloatMode::default() }).into_iter().zip(rounds)
}

fn assert_same<F: Float>(op: Arith, inputs: &[u32], wanted: F) {
    let got = F::from_bits(evaluate(op, inputs).unwrap()[0].into());
    let is_same = got.bitwise_eq(wanted) || got.is_nan() && wanted.is_nan();
    assert!(is_same, "{op:?} of {inputs:x?} is {got}, not {wanted}");
}

fn check_arithmetic<F: Float>(ty: Type) {
    let mut values = Values::new();
    for (mode, round) in modes().flat_map(|mode| [mode; 20_000]) {
        let inputs = [(); 3].map(|()| values.word() >> (32 - ty.bits()));
        let [a, b, c] = inputs.map(|bits| F::from_bits(bits.into()));
        for (op, wanted) in [
            (FloatOp::Add, a.add_r(b, round)),
            (FloatOp::Sub, a.sub_r(b, round)),
            (FloatOp::Mul, a.mul_r(b, round)),
            (FloatOp::Div, a.div_r(b, round)),
            (FloatOp::Fma, a.mul_add_r(b, c, round)),
            (FloatOp::RoundToWhole, a.round_to_integral(round)),
        ] {
            assert_same(Arith::Float(op, ty, mode), &inputs, wanted.value);
        }
    }
}

#[test]
fn arithmetic_rounds_once_in_every_direction() {
    check_arithmetic::<Single>(Type::F32);
    check_arithmetic::<Half>(Type::F16);
    check_arithmetic::<BFloat>(Type::Bf16);
}

fn check_conversions<F: FloatConvert<Single>>(ty: Type)
where
    Single: FloatConvert<F>,
{
    let mut values = Values::new();
    // The reference clamps some overflows of a format with no infinity when it rounds up or down.
    let directions = if ty == Type::E4m3 { 3 } else { 5 };
    for (mode, round) in modes().take(directions).flat_map(|mode| [mode; 10_000]) {
        let bits = values.word();
        let narrow: F = Single::from_bits(bits.into()).convert_r(round, &mut false).value;
        assert_same(Arith::Convert { from: Type::F32, to: ty, mode }, &[bits], narrow);
        let wide: Single = narrow.convert(&mut false).value;
        let widen = Arith::Convert { from: ty, to: Type::F32, mode };
        assert_same(widen, &[narrow.to_bits() as u32], wide);
        let whole = F::from_i128_r((bits as i32).into(), round).value;
        assert_same(Arith::Convert { from: Type::I32, to: ty, mode }, &[bits], whole);
    }
}

#[test]
fn conversions_round_once_in_every_direction() {
    check_conversions::<Half>(Type::F16);
    check_conversions::<BFloat>(Type::Bf16);
    check_conversions::<Float8E5M2>(Type::E5m2);
    check_conversions::<Float8E4M3FN>(Type::E4m3);
}

#[test]
fn formats_with_no_negative_zero_keep_their_nan_there() {
    assert_eq!(to_f64(Type::E4m3Fnuz, 0x7f), 240.0);
    assert_eq!(to_f64(Type::E5m2Fnuz, 0xff), -57344.0);
    assert!(to_f64(Type::E4m3Fnuz, 0x80).is_nan());
    let op = Arith::Convert { from: Type::F32, to: Type::E4m3Fnuz, mode: FloatMode::default() };
    let narrow = |value: f32| evaluate(op, &[value.to_bits()]).unwrap()[0];
    assert_eq!([-0.0, -1e-9, -1.0, 1e9, f32::NAN].map(narrow), [0, 0, 0xc0, 0x80, 0x80]);
}

#[test]
fn approximations_are_within_a_few_units_in_the_last_place() {
    let steps = (-160_000..130_000).map(|step| step as f32 / 1000.0);
    let inputs = steps.chain((0..=u32::MAX).step_by(21_845).map(f32::from_bits));
    for (op, exact, units) in [
        (FloatOp::Exp2, libm::exp2 as fn(f64) -> f64, 1),
        (FloatOp::Log2, libm::log2, 3),
        (FloatOp::Tanh, libm::tanh, 4),
    ] {
        for x in inputs.clone().chain([f32::INFINITY, f32::NEG_INFINITY, -0.0]) {
            let op = Arith::Float(op, Type::F32, FloatMode::default());
            let (got, wanted) = (evaluate(op, &[x.to_bits()]).unwrap()[0], exact(x.into()) as f32);
            let error =
                got.abs_diff(if wanted.is_nan() { u32::MAX >> 1 } else { wanted.to_bits() });
            assert!(error <= units, "{op:?} of {x} is {error} units from {wanted}");
        }
    }
}

#[test]
fn powers_of_two_and_their_logarithms_are_exact() {
    let apply = |op, bits| evaluate(Arith::Float(op, Type::F32, FloatMode::default()), &[bits]);
    for exponent in -149..128 {
        let [whole, power] = [exponent as f32, libm::scalbnf(1.0, exponent)].map(f32::to_bits);
        assert_eq!(apply(FloatOp::Exp2, whole), Some([power, 0, 0, 0]));
        assert_eq!(apply(FloatOp::Log2, power), Some([whole, 0, 0, 0]));
    }
}

#[test]
fn integers_of_128_bits_agree_with_the_language() {
    let mut values = Values::new();
    for _ in 0..2000 {
        let inputs = [(); 8].map(|()| values.word());
        let join = |words: &[u32]| words.iter().rfold(0, |all, &word| all << 32 | i128::from(word));
        let (a, b) = (join(&inputs[..4]), join(&inputs[4..]) | 1);
        let inputs = [&inputs[..4], &[inputs[4] | 1], &inputs[5..]].concat();
        for (op, wanted) in [
            (IntegerOp::AddSaturating, a.saturating_add(b)),
            (IntegerOp::SubSaturating, a.saturating_sub(b)),
            (IntegerOp::Mul, a.wrapping_mul(b)),
            (IntegerOp::Div, a.wrapping_div(b)),
            (IntegerOp::Rem, a.wrapping_rem(b)),
            (IntegerOp::Min, a.min(b)),
            (IntegerOp::ShiftRight, a.unbounded_shr(b as u32)),
            (IntegerOp::TrailingZeros, a.trailing_zeros().into()),
        ] {
            assert_eq!(join(&evaluate(Arith::Integer(op, Type::I128), &inputs).unwrap()), wanted);
        }
    }
}

#[test]
fn an_atomic_addition_flushes_only_outside_shared_memory() {
    assert_eq!(combine(AtomicOp::AddFlushing, Type::F32, 1, 2, true), 3);
    assert_eq!(combine(AtomicOp::AddFlushing, Type::F32, 1, 2, false), 0);
    assert_eq!(combine(AtomicOp::Add, Type::F32, 1, 2, false), 3);
}
