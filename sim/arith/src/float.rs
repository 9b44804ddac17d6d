//! Arithmetic in the formats of 32 bits or fewer.
//!
//! Nothing here uses the host's fused multiply-add or its library of functions, which differ from
//! host to host.

use std::hint::select_unpredictable;

use warpsift_ir::{FloatMode, FloatOp, Rounding, Type};

use crate::format::{Format, SIGN};
use crate::{approximate, double};

pub fn any(op: FloatOp, ty: Type, mode: FloatMode, [a, b, c]: [u32; 3]) -> u32 {
    #[inline(never)]
    fn one(op: FloatOp, ty: Type, mode: FloatMode, a: u32, b: u32, c: u32) -> u32 {
        apply(op, ty, mode, a, b, c)
    }
    let low = one(op, ty, mode, a, b, c);
    if !mode.packed {
        return low;
    }
    let b = if op == FloatOp::Scale { b } else { b >> 16 };
    low | one(op, ty, mode, a >> 16, b, c >> 16) << 16
}

/// On the low half alone of a packed word.
#[inline(always)]
pub fn apply(op: FloatOp, ty: Type, mode: FloatMode, a: u32, b: u32, c: u32) -> u32 {
    use FloatOp::*;
    let format = Format::of(ty);
    let (x, y) = (format.read(a, mode.flush), format.read(b, mode.flush));
    // Rounding these to the nearest `f32` on the way to a shorter format does no harm.
    let nearest = mode.rounding == Rounding::NearestEven;
    let single = match op {
        Add if nearest => x + y,
        Sub if nearest => x - y,
        Mul if nearest => flush_tiny(x * y, 2.0 * x * y, mode.flush && ty == Type::F32),
        Div if nearest => flush_tiny(x / y, 2.0 * x / y, mode.flush && ty == Type::F32),
        Sqrt if nearest => x.sqrt(),
        Min | Max | Minimum | Maximum => extreme(op, x, y),
        Neg => -x,
        Abs => x.abs(),
        Rsqrt => 1.0 / x.sqrt(),
        Exp2 => approximate::exp2(x),
        Log2 => approximate::log2(x),
        Tanh => approximate::tanh(x),
        // An `f32` holds the product of two halves exactly.
        Fma if ty == Type::F16 => {
            single_sum_to_odd(x * y, format.read(c, mode.flush), mode.rounding)
        }
        RoundToWhole => round_to_whole(x, mode.rounding),
        _ => {
            let (x, y, z) = (f64::from(x), f64::from(y), format.read(c, mode.flush).into());
            let wide = match op {
                Add => sum_to_odd(x, y, mode.rounding),
                Sub => sum_to_odd(x, -y, mode.rounding),
                Fma => sum_to_odd(x * y, z, mode.rounding),
                // A double holds these exactly, or too closely for any rounding to tell.
                Mul => x * y,
                Div => x / y,
                Sqrt => x.sqrt(),
                Scale => libm::scalbn(x, (b as i32).clamp(-400, 400)),
                _ => double::function(op, x, y),
            };
            return format.write_double(wide, mode);
        }
    };
    format.write(single, mode)
}

/// A result that only the coarse steps of subnormals rounded up to a normal number is flushed too.
/// `doubled` is the same operation at twice the size, where the steps are fine.
#[inline(always)]
pub fn flush_tiny(result: f32, doubled: f32, flush: bool) -> f32 {
    let is_tiny = flush & (doubled.abs() < 2.0 * f32::MIN_POSITIVE);
    select_unpredictable(is_tiny, 0.0f32.copysign(result), result)
}

macro_rules! sum_to_odd {
    ($name:ident, $float:ty, $bits:ty) => {
        /// `a + b` rounded to odd, with the sign that `rounding` gives an exact zero.
        #[inline(always)]
        fn $name(a: $float, b: $float, rounding: Rounding) -> $float {
            let sum = if rounding == Rounding::Down { -(-a - b) } else { a + b };
            let part = sum - a;
            let error = (a - (sum - part)) + (b - part);
            let inexact = <$bits>::from(error.abs() > 0.0);
            let too_large = (error.to_bits() ^ sum.to_bits()) >> (<$bits>::BITS - 1) & inexact;
            <$float>::from_bits((sum.to_bits() - too_large) | inexact)
        }
    };
}

sum_to_odd!(sum_to_odd, f64, u64);
sum_to_odd!(single_sum_to_odd, f32, u32);

#[inline(always)]
fn extreme(op: FloatOp, x: f32, y: f32) -> f32 {
    #[inline(always)]
    fn rank(value: f32) -> i32 {
        let bits = value.to_bits() as i32;
        bits ^ (bits >> 31 & !SIGN as i32)
    }
    let in_order = (rank(x) < rank(y)) == matches!(op, FloatOp::Min | FloatOp::Minimum);
    let first = match op {
        FloatOp::Min | FloatOp::Max => y.is_nan() | (in_order & !x.is_nan()),
        _ => x.is_nan() | (in_order & !y.is_nan()),
    };
    if first { x } else { y }
}

#[inline(always)]
pub fn round_to_whole(x: f32, rounding: Rounding) -> f32 {
    match rounding {
        Rounding::NearestEven => x.round_ties_even(),
        Rounding::NearestAway => x.round(),
        Rounding::TowardZero => x.trunc(),
        Rounding::Down => x.floor(),
        Rounding::Up => x.ceil(),
    }
}
