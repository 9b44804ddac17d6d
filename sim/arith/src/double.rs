//! Arithmetic on doubles. Directed rounding is done in software, since Rust may not change the
//! host's mode.

use rustc_apfloat::ieee::Double;
use rustc_apfloat::{Float, Round};
use warpsift_ir::{Clamp, FloatMode, FloatOp, Rounding};

const SIGN: u64 = 1 << 63;
const QUIET: u64 = 1 << 51;
/// What an invalid operation gives.
const NAN: u64 = 0xfff8 << 48;

pub fn direction(rounding: Rounding) -> Round {
    match rounding {
        Rounding::NearestEven => Round::NearestTiesToEven,
        Rounding::NearestAway => Round::NearestTiesToAway,
        Rounding::TowardZero => Round::TowardZero,
        Rounding::Down => Round::TowardNegative,
        Rounding::Up => Round::TowardPositive,
    }
}

fn soft(value: f64) -> Double {
    Double::from_bits(value.to_bits().into())
}

pub fn hard(value: Double) -> f64 {
    f64::from_bits(value.to_bits() as u64)
}

#[inline(always)]
pub fn read(bits: u64, flush: bool) -> f64 {
    let is_small = bits & !SIGN < u64::from(flush) << 52;
    f64::from_bits(if is_small { bits & SIGN } else { bits })
}

/// Flushes and clamps.
pub fn write(value: f64, mode: FloatMode) -> u64 {
    let clamped = match mode.clamp {
        Clamp::Unit if value.is_nan() => 0.0,
        Clamp::Unit | Clamp::Relu | Clamp::RangeRelu if value <= 0.0 => 0.0,
        Clamp::Unit => value.min(1.0),
        Clamp::Range | Clamp::RangeRelu if value.is_infinite() => f64::MAX.copysign(value),
        _ => value,
    };
    read(clamped.to_bits(), mode.flush).to_bits()
}

/// A NaN result takes the payload of an argument. Pass zero for those that the operation lacks.
#[inline(always)]
pub fn settle_nan(op: FloatOp, result: f64, x: f64, y: f64, z: f64) -> f64 {
    let (x, y) = if op == FloatOp::Div { (y, x) } else { (x, y) };
    let nan = if x.is_nan() { x.to_bits() } else { NAN };
    let nan = if z.is_nan() { z.to_bits() } else { nan };
    let nan = if y.is_nan() { y.to_bits() } else { nan };
    f64::from_bits(if result.is_nan() { nan | QUIET } else { result.to_bits() })
}

pub fn apply(op: FloatOp, mode: FloatMode, arguments: [u64; 3]) -> u64 {
    use FloatOp::*;
    let [x, y, z] = arguments.map(|bits| read(bits, mode.flush));
    let round = direction(mode.rounding);
    let result = match op {
        Add if mode.rounding == Rounding::NearestEven => x + y,
        Add => hard(soft(x).add_r(soft(y), round).value),
        Sub => hard(soft(x).sub_r(soft(y), round).value),
        Mul => hard(soft(x).mul_r(soft(y), round).value),
        Div => hard(soft(x).div_r(soft(y), round).value),
        Fma => hard(soft(x).mul_add_r(soft(y), soft(z), round).value),
        Sqrt => sqrt(x, mode.rounding),
        Min | Max if x.is_nan() => y,
        Min | Max if y.is_nan() => x,
        Minimum | Maximum if x.is_nan() || y.is_nan() => f64::NAN,
        Min | Minimum => std::cmp::min_by(x, y, f64::total_cmp),
        Max | Maximum => std::cmp::max_by(x, y, f64::total_cmp),
        Neg => -x,
        Abs => x.abs(),
        RoundToWhole => hard(soft(x).round_to_integral(round).value),
        Scale => hard(soft(x).scalbn_r(arguments[1] as i32, round)),
        _ => function(op, x, y),
    };
    write(settle_nan(op, result, x, y, z), mode)
}

/// The operations that have no rounding mode.
pub fn function(op: FloatOp, x: f64, y: f64) -> f64 {
    match op {
        FloatOp::Rem => libm::fmod(x, y),
        FloatOp::Rsqrt => 1.0 / x.sqrt(),
        FloatOp::Exp2 => libm::exp2(x),
        FloatOp::Log2 => libm::log2(x),
        FloatOp::Sin => libm::sin(x),
        FloatOp::Cos => libm::cos(x),
        FloatOp::Tanh => libm::tanh(x),
        _ => unreachable!("{op:?} has a rounding mode"),
    }
}

/// Corrects the nearest root by which side of `x` its exact square falls.
fn sqrt(x: f64, rounding: Rounding) -> f64 {
    let root = x.sqrt();
    let square = |round| hard(soft(root).mul_r(soft(root), round).value);
    match rounding {
        Rounding::Down | Rounding::TowardZero if square(Round::TowardPositive) > x => {
            root.next_down()
        }
        Rounding::Up if square(Round::TowardNegative) < x => root.next_up(),
        _ => root,
    }
}
