//! Fixed approximations in `f32`, from operations that every host rounds alike.
//!
//! GPUs promise only a bound on the error of these functions. Ours lie inside those bounds, and do
//! not try to make the same errors.

use std::f32::consts::{FRAC_1_SQRT_2, LOG2_E};
use std::hint::select_unpredictable as select;

/// `2^f - 1` for `f` from -1/2 to 1/2, by its series.
#[inline(always)]
fn exp2_less_one(f: f32) -> f32 {
    let [c1, c2, c3, c4, c5, c6, c7] = const {
        let (mut terms, mut term, mut index) = ([0.0; 7], 1.0, 0);
        while index < terms.len() {
            term *= std::f64::consts::LN_2 / (index + 1) as f64;
            terms[index] = term as f32;
            index += 1;
        }
        terms
    };
    f * (c1 + f * (c2 + f * (c3 + f * (c4 + f * (c5 + f * (c6 + f * c7))))))
}

/// The nearest whole number to a small `x`, and what is left over.
#[inline(always)]
fn whole_and_rest(x: f32) -> (i32, f32) {
    /// Adding this leaves the whole number in the low bits.
    const SHIFTER: f32 = (3 << 22) as f32;
    let shifted = x + SHIFTER;
    (shifted.to_bits().wrapping_sub(SHIFTER.to_bits()) as i32, x - (shifted - SHIFTER))
}

#[inline(always)]
fn power_of_two(exponent: i32) -> f32 {
    f32::from_bits((exponent.wrapping_add(127) as u32) << 23)
}

#[inline(always)]
pub fn exp2(x: f32) -> f32 {
    // Masked scores are minus infinity. Underflowing to zero would be slow on some hosts.
    let vanishes = x < -151.0;
    let (whole, rest) = whole_and_rest(select(vanishes, 0.0, select(x > 129.0, 129.0, x)));
    let half = whole >> 1;
    let result = (1.0 + exp2_less_one(rest)) * power_of_two(half) * power_of_two(whole - half);
    select(vanishes, 0.0, result)
}

#[inline(always)]
pub fn log2(x: f32) -> f32 {
    let is_subnormal = x < f32::MIN_POSITIVE;
    let bits = select(is_subnormal, x * power_of_two(24), x).to_bits() as i32;
    let exponent = bits.wrapping_sub(FRAC_1_SQRT_2.to_bits() as i32) >> 23;
    let near_one = f32::from_bits(bits.wrapping_sub(exponent << 23) as u32);
    // The series of twice the inverse hyperbolic tangent.
    let s = (near_one - 1.0) / (near_one + 1.0);
    let (first, z) = (2.0 * LOG2_E * s, s * s);
    let rest = first * z * (1.0 / 3.0 + z * (1.0 / 5.0 + z * (1.0 / 7.0 + z * (1.0 / 9.0))));
    let finite = (exponent - select(is_subnormal, 24, 0)) as f32 + (first + rest);
    let special = select(x == 0.0, f32::NEG_INFINITY, select(x < 0.0, f32::NAN, x));
    select((x > 0.0) & (x < f32::INFINITY), finite, special)
}

#[inline(always)]
pub fn tanh(x: f32) -> f32 {
    let (whole, rest) = whole_and_rest(2.0 * LOG2_E * select(x.abs() > 10.0, 10.0, x.abs()));
    let scale = power_of_two(whole);
    let less_one = scale * exp2_less_one(rest) + (scale - 1.0);
    select(x.abs() < 1e-4, x, (less_one / (less_one + 2.0)).copysign(x))
}
