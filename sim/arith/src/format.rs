//! The float formats of 32 bits or fewer, all of which an `f32` holds exactly.
//!
//! A result that is first rounded to odd (toward zero, then the last bit set if anything was lost)
//! can be rounded again to a format at least two bits shorter with no error of double rounding.

use std::hint::select_unpredictable;

use warpsift_ir::{Clamp, FloatMode, Rounding, Type};

pub const SIGN: u32 = 1 << 31;
const INFINITY: u32 = 0x7f80_0000;
const FRACTION_BITS: u32 = 23;
const BIAS: u32 = 127;

#[derive(Clone, Copy)]
pub struct Format {
    fraction_bits: u32,
    bias: u32,
    /// The place of the sign bit, and the ignored bits below the fraction.
    sign_at: u32,
    padding: u32,
    largest: u32,
    /// What the magnitude after the largest is. Formats with no infinity have a NaN there.
    has_infinity: bool,
    /// The one NaN that arithmetic gives.
    nan: u32,
}

impl Format {
    /// Any other type counts as `F32`.
    #[inline(always)]
    pub const fn of(ty: Type) -> Self {
        let (fraction_bits, bias, largest, has_infinity, nan) = match ty {
            // With no NaN of their own, these give their largest number.
            Type::E2m1 => (1, 1, 0x7, false, 0x7),
            Type::E2m3 => (3, 1, 0x1f, false, 0x1f),
            Type::E3m2 => (2, 3, 0x1f, false, 0x1f),
            Type::E4m3 => (3, 7, 0x7e, false, 0x7f),
            Type::E5m2 => (2, 15, 0x7b, true, 0x7f),
            Type::E4m3Fnuz => (3, 8, 0x7f, false, 0x80),
            Type::E5m2Fnuz => (2, 16, 0x7f, false, 0x80),
            Type::F16 => (10, 15, 0x7bff, true, 0x7fff),
            Type::Bf16 => (7, BIAS, 0x7f7f, true, 0x7fff),
            Type::Tf32 => (10, BIAS, (INFINITY >> 13) - 1, true, !SIGN >> 13),
            _ => (FRACTION_BITS, BIAS, INFINITY - 1, true, !SIGN),
        };
        let padding = if matches!(ty, Type::Tf32) { 13 } else { 0 };
        let sign_at =
            if matches!(ty, Type::E2m3 | Type::E3m2) { 5 } else { ty.bits() - 1 - padding };
        Format { fraction_bits, bias, sign_at, padding, largest, has_infinity, nan }
    }

    #[inline(always)]
    fn sign(self) -> u32 {
        1 << self.sign_at
    }

    /// Exact. The bits of a NaN are kept only by formats with the exponent of an `f32`.
    #[inline(always)]
    pub fn widen(self, bits: u32) -> f32 {
        let bits = bits >> self.padding;
        let on_top = bits << (31 - self.sign_at);
        if self.bias == BIAS {
            return f32::from_bits(on_top);
        }
        let magnitude = bits & (self.sign() - 1);
        let normal = (magnitude << (FRACTION_BITS - self.fraction_bits))
            + ((BIAS - self.bias) << FRACTION_BITS);
        let step = f32::from_bits((BIAS + 1 - self.bias - self.fraction_bits) << FRACTION_BITS);
        let subnormal = (magnitude as i32 as f32 * step).to_bits();
        let finite = if magnitude >> self.fraction_bits == 0 { subnormal } else { normal };
        let number = (on_top & SIGN) | if magnitude > self.largest { INFINITY } else { finite };
        let is_nan = (magnitude > self.largest + u32::from(self.has_infinity))
            | ((self.nan == self.sign()) & (on_top == SIGN));
        f32::from_bits(if is_nan { !SIGN } else { number })
    }

    /// As `widen`, but with `flush` a subnormal is a zero.
    #[inline(always)]
    pub fn read(self, bits: u32, flush: bool) -> f32 {
        let value = self.widen(bits);
        let smallest_normal = (BIAS + 1 - self.bias) << FRACTION_BITS;
        let below = if flush { smallest_normal } else { 0 };
        let bits = value.to_bits();
        f32::from_bits(if bits & !SIGN < below { bits & SIGN } else { bits })
    }

    /// Rounds, flushes and clamps. `value` is exact, rounded to odd, or already in this format.
    #[inline(always)]
    pub fn write(self, value: f32, mode: FloatMode) -> u32 {
        let value = clamp(value, mode.clamp);
        let bits = value.to_bits();
        if self.fraction_bits == FRACTION_BITS && !mode.flush && mode.clamp == Clamp::None {
            return select_unpredictable(value.is_nan(), self.nan, bits);
        }
        let negative = bits & SIGN != 0;
        let (rounded, truncates) = self.round_magnitude(bits & !SIGN, negative, mode.rounding);
        let stays_finite = matches!(mode.clamp, Clamp::Range | Clamp::RangeRelu)
            | (truncates & (bits & !SIGN != INFINITY));
        let magnitude = rounded.min(self.largest + u32::from(!stays_finite));
        let is_tiny = match self.fraction_bits {
            FRACTION_BITS => value.abs() < f32::MIN_POSITIVE,
            _ => self.is_tiny(value.into(), mode.rounding),
        };
        let magnitude = if mode.flush & is_tiny { 0 } else { magnitude };
        let is_signed = negative & ((self.nan != self.sign()) | (magnitude != 0));
        let number = magnitude | if is_signed { self.sign() } else { 0 };
        // A plain `if` can turn into a branch for each lane, which stops the loop vectorising.
        select_unpredictable(value.is_nan(), self.nan, number) << self.padding
    }

    /// `write` for a double that is exact or rounded to odd.
    #[inline(always)]
    pub fn write_double(self, value: f64, mode: FloatMode) -> u32 {
        let nearest = value as f32;
        let back = f64::from(nearest);
        let truncated = nearest.to_bits().wrapping_sub(u32::from(back.abs() > value.abs()));
        let inexact = (back != value) & !value.is_nan();
        let bits = match mode.rounding {
            _ if self.fraction_bits < FRACTION_BITS => truncated | u32::from(inexact),
            Rounding::NearestEven => nearest.to_bits(),
            Rounding::NearestAway => {
                let [low, high] = [truncated, truncated.wrapping_add(1)].map(f32::from_bits);
                let tie = inexact && f64::from(low) + f64::from(high) == 2.0 * value;
                (if tie { high } else { nearest }).to_bits()
            }
            rounding => truncated + u32::from(inexact & goes_outward(rounding, value < 0.0)),
        };
        let is_flushed = mode.flush & self.is_tiny(value, mode.rounding);
        self.write(f32::from_bits(if is_flushed { bits & SIGN } else { bits }), mode)
    }

    /// Whether a result is flushed: it is, if it would be below the least normal number after
    /// rounding with no lower limit on the exponent.
    #[inline(always)]
    fn is_tiny(self, value: f64, rounding: Rounding) -> bool {
        let least = f64::from(self.widen(1 << (self.fraction_bits + self.padding)));
        let step = least / f64::from(2 << self.fraction_bits);
        match rounding {
            Rounding::NearestEven | Rounding::NearestAway => value.abs() < least - step / 2.0,
            _ if goes_outward(rounding, value < 0.0) => value.abs() <= least - step,
            _ => value.abs() < least,
        }
    }

    /// The quiet double with the sign and the payload of this NaN.
    #[inline(always)]
    pub fn nan_to_double(self, bits: u32) -> f64 {
        let bits = u64::from(bits >> self.padding);
        let payload = bits << (64 - self.fraction_bits) >> 12;
        f64::from_bits(bits >> self.sign_at << 63 | 0xfff << 51 | payload)
    }

    /// The quiet NaN with the sign of this one, and the top of its payload if there is room.
    #[inline(always)]
    pub fn nan_from_double(self, nan: f64) -> u32 {
        let (bits, quiet) = (nan.to_bits(), 1 << (self.fraction_bits - 1));
        let payload = (bits << 12 >> (64 - self.fraction_bits)) as u32;
        let kept = ((bits >> 63) as u32) << self.sign_at | (self.largest + 1) | quiet | payload;
        (if self.has_infinity { kept } else { self.nan }) << self.padding
    }

    /// The magnitude in this format with no upper limit, and whether it was rounded toward zero.
    #[inline(always)]
    fn round_magnitude(self, magnitude: u32, negative: bool, rounding: Rounding) -> (u32, bool) {
        if self.fraction_bits == FRACTION_BITS {
            return (magnitude, false);
        }
        let (exponent, lowest) = ((magnitude >> FRACTION_BITS).max(1), BIAS + 1 - self.bias);
        let kept = exponent.min(lowest);
        let rebased = magnitude - ((kept - 1) << FRACTION_BITS);
        let shift = (FRACTION_BITS - self.fraction_bits + lowest - kept).min(26);
        let lost = (1 << shift) - 1;
        let (increment, truncates) = match rounding {
            Rounding::NearestEven => ((lost >> 1) + (rebased >> shift & 1), false),
            Rounding::NearestAway => ((lost >> 1) + 1, false),
            _ if goes_outward(rounding, negative) => (lost, false),
            _ => (0, true),
        };
        ((rebased + increment) >> shift, truncates)
    }
}

/// Whether a directed rounding moves a value of this sign away from zero.
#[inline(always)]
fn goes_outward(rounding: Rounding, negative: bool) -> bool {
    ((rounding == Rounding::Down) & negative) | ((rounding == Rounding::Up) & !negative)
}

#[inline(always)]
fn clamp(value: f32, clamp: Clamp) -> f32 {
    let unit = clamp == Clamp::Unit;
    let relu = matches!(clamp, Clamp::Relu | Clamp::RangeRelu);
    let to_zero = ((unit | relu) & (value <= 0.0)) | (unit & value.is_nan());
    let value = if unit & (value > 1.0) { 1.0 } else { value };
    if to_zero { 0.0 } else { value }
}
