//! Conversions between any two types. Flushing touches only a side that is an `F32`, and not even
//! that on the way to `F16`.

use std::hint::select_unpredictable;

use rustc_apfloat::ieee::Double;
use rustc_apfloat::{Float, Round, Status};
use warpsift_ir::{Clamp, FloatMode, FloatOp, Rounding, Type};

use crate::format::{Format, SIGN};
use crate::integer::{Width, quad, whole_to_word, word};
use crate::{double, float};

const TF32_STEP: u32 = 1 << 13;

pub fn any(from: Type, to: Type, mode: FloatMode, bits: u128) -> u128 {
    if !from.is_float() {
        let value = quad::extend(Width::of(from), bits);
        let negative = quad::negative(Width::of(from), bits) != 0;
        return if to.is_float() {
            integer_to_float(to, mode, value, negative).into()
        } else {
            integer_to_integer(Width::of(to), mode.clamp, value, negative)
        };
    }
    match (from, to) {
        (Type::F64, _) => from_double(to, mode, f64::from_bits(bits as u64)),
        _ if to.is_float() && to != Type::F64 => {
            between_formats(from, to, mode, bits as u32).into()
        }
        _ => from_double(to, mode, to_double(from, mode.flush, bits as u32)),
    }
}

#[inline(always)]
fn for_result(to: Type, mode: FloatMode) -> FloatMode {
    FloatMode { flush: mode.flush & (to == Type::F32), ..mode }
}

#[inline(always)]
pub fn between_formats(from: Type, to: Type, mode: FloatMode, bits: u32) -> u32 {
    let flush = mode.flush & (from == Type::F32) & (to != Type::F16);
    let value = Format::of(from).read(bits, flush);
    let result = Format::of(to).write(value, for_result(to, mode));
    // The hardware does these with integer instructions, so a NaN keeps some of its bits.
    match (from, to, mode.clamp) {
        (Type::Bf16 | Type::F32, Type::F32, Clamp::None) if !mode.flush => value.to_bits(),
        (_, Type::Tf32, Clamp::None | Clamp::Range) if mode.rounding == Rounding::NearestAway => {
            let nan = value.to_bits() & !(TF32_STEP - 1);
            let nan = nan.wrapping_sub(if mode.clamp == Clamp::Range { TF32_STEP } else { 0 });
            select_unpredictable(value.is_nan(), nan, result)
        }
        _ => result,
    }
}

/// A NaN keeps its sign and payload, unless it is flushed on the way.
#[inline(always)]
pub fn to_double(from: Type, flush: bool, bits: u32) -> f64 {
    let (format, flush) = (Format::of(from), flush & (from == Type::F32));
    let value = format.read(bits, flush);
    let nan = format.nan_to_double(if flush { !SIGN } else { bits });
    select_unpredictable(value.is_nan(), nan, value.into())
}

#[inline(always)]
pub fn double_to_format(to: Type, mode: FloatMode, value: f64) -> u32 {
    let format = Format::of(to);
    let number = format.write_double(value, for_result(to, mode));
    let keeps_nan = value.is_nan() & (mode.clamp != Clamp::Unit);
    select_unpredictable(keeps_nan, format.nan_from_double(value), number)
}

fn from_double(to: Type, mode: FloatMode, value: f64) -> u128 {
    match to {
        Type::F64 => double::write(value, for_result(to, mode)).into(),
        _ if to.is_float() => double_to_format(to, mode, value).into(),
        _ => {
            let rounding = FloatMode { rounding: mode.rounding, ..FloatMode::default() };
            let whole = double::apply(FloatOp::RoundToWhole, rounding, [value.to_bits(), 0, 0]);
            let (whole, clamp) = (f64::from_bits(whole), with_range(mode.clamp));
            let value = if whole < 0.0 { whole as i128 as u128 } else { whole as u128 };
            integer_to_integer(Width::of(to), clamp, value, whole < 0.0)
        }
    }
}

fn with_range(clamp: Clamp) -> Clamp {
    if matches!(clamp, Clamp::Relu | Clamp::RangeRelu) { Clamp::RangeRelu } else { Clamp::Range }
}

/// To an integer of 32 bits or fewer.
#[inline(always)]
pub fn single_to_word(to: Width, rounding: Rounding, value: f32) -> u32 {
    let lowest = -f64::from(word::sign_bit(to));
    let highest = lowest + f64::from(word::mask(to));
    let whole = f64::from(float::round_to_whole(value, rounding));
    let whole = if whole > lowest { whole } else { lowest };
    let whole = if whole < highest { whole } else { highest };
    whole_to_word(whole) & if value.is_nan() { 0 } else { word::mask(to) }
}

/// `value` is in two's complement when `negative`.
fn integer_to_integer(to: Width, clamp: Clamp, value: u128, negative: bool) -> u128 {
    let sign = quad::sign_bit(to);
    let clamped = match clamp {
        Clamp::Relu | Clamp::RangeRelu | Clamp::Unit if negative => 0,
        Clamp::None | Clamp::Relu => value,
        Clamp::Unit => value.min(1),
        _ if negative => value.wrapping_neg().min(sign).wrapping_neg(),
        _ => value.min(quad::mask(to) ^ sign),
    };
    clamped & quad::mask(to)
}

fn integer_to_float(to: Type, mode: FloatMode, value: u128, negative: bool) -> u64 {
    let round = if to == Type::F64 { double::direction(mode.rounding) } else { Round::TowardZero };
    let rounded = match negative {
        true => Double::from_i128_r(value as i128, round),
        false => Double::from_u128_r(value, round),
    };
    let number = double::hard(rounded.value);
    if to == Type::F64 {
        return double::write(number, mode);
    }
    let odd = number.to_bits() | u64::from(rounded.status.contains(Status::INEXACT));
    Format::of(to).write_double(f64::from_bits(odd), mode).into()
}
