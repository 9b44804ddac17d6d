//! Arithmetic in the formats of 32 bits or fewer.
//!
//! Nothing here uses the host's fused multiply-add or its library of functions, which differ from
//! host to host.

use warpsift_ir::{FloatMode, FloatOp, Rounding, Type};

use crate::double;
use crate::format::{Format, SIGN};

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
        Mul if nearest => x * y,
        Div if nearest => x / y,
        Sqrt if nearest => x.sqrt(),
        Min | Max | Minimum | Maximum => extreme(op, x, y),
        Neg => -x,
        Abs => x.abs(),
        Rsqrt => 1.0 / x.sqrt(),
        Exp2 => exp2(x),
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

/// `a + b` rounded to odd, with the sign that `rounding` gives an exact zero.
#[inline(always)]
fn sum_to_odd(a: f64, b: f64, rounding: Rounding) -> f64 {
    let sum = if rounding == Rounding::Down { -(-a - b) } else { a + b };
    let part = sum - a;
    let error = (a - (sum - part)) + (b - part);
    let inexact = u64::from(error.abs() > 0.0);
    let too_large = (error.to_bits() ^ sum.to_bits()) >> 63 & inexact;
    f64::from_bits((sum.to_bits() - too_large) | inexact)
}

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

/// Within one unit in the last place, and exact at whole numbers.
#[inline(always)]
fn exp2(x: f32) -> f32 {
    /// Adding this leaves the nearest whole number in the low bits.
    const SHIFTER: f32 = (3 << 22) as f32;
    /// The series of `(2^f - 1) / f`.
    const SERIES: [f32; 7] = {
        let (mut terms, mut term, mut index) = ([0.0; 7], 1.0, 0);
        while index < terms.len() {
            term *= std::f64::consts::LN_2 / (index + 1) as f64;
            terms[index] = term as f32;
            index += 1;
        }
        terms
    };
    let [c1, c2, c3, c4, c5, c6, c7] = SERIES;
    // Masked scores are minus infinity. Underflowing to zero would be slow on some hosts.
    let vanishes = x < -151.0;
    let bounded = if vanishes { 0.0 } else { x };
    let bounded = if bounded > 129.0 { 129.0 } else { bounded };
    let shifted = bounded + SHIFTER;
    let f = bounded - (shifted - SHIFTER);
    let power = 1.0 + f * (c1 + f * (c2 + f * (c3 + f * (c4 + f * (c5 + f * (c6 + f * c7))))));
    let whole = shifted.to_bits().wrapping_sub(SHIFTER.to_bits()) as i32;
    let first = f32::from_bits(((whole >> 1).wrapping_add(127) as u32) << 23);
    let second = f32::from_bits(((whole - (whole >> 1)).wrapping_add(127) as u32) << 23);
    let result = power * first * second;
    if vanishes { 0.0 } else { result }
}
