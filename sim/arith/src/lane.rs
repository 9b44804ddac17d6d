//! Any operation on one lane: which ones exist, and how their words make up their arguments.

use warpsift_ir::{Arith, FloatOp, IntegerOp, Type};

use crate::integer::{self, Width};
use crate::{compare, convert, double, float};

/// Three arguments of 128 bits.
pub const MAX_INPUT_WORDS: usize = 12;

pub fn exists(op: Arith) -> bool {
    match op {
        Arith::Integer(IntegerOp::MulWide | IntegerOp::MulAddWide, ty) => {
            !ty.is_float() && ty.bits() <= 64
        }
        Arith::Integer(_, ty) => !ty.is_float(),
        Arith::Float(_, ty, mode) => ty.is_float() && (!mode.packed || ty.bits() == 16),
        Arith::Convert { mode, .. } => !mode.packed,
        Arith::Move | Arith::Select | Arith::PermuteBytes | Arith::Compare { .. } => true,
    }
}

/// The words in each argument.
fn argument_words(op: Arith) -> [usize; 3] {
    match op {
        Arith::Move => [1, 0, 0],
        Arith::Select | Arith::PermuteBytes => [1, 1, 1],
        Arith::Compare { ty, .. } => [ty.words(), ty.words(), 0],
        Arith::Convert { from, .. } => [from.words(), 0, 0],
        Arith::Integer(integer_op, ty) => {
            use IntegerOp::*;
            let words = ty.words();
            match integer_op {
                Abs | CountOnes | LeadingZeros | TrailingZeros | ReverseBits => [words, 0, 0],
                ShiftLeft | ShiftRight => [words, 1, 0],
                FunnelLeft | FunnelRight => [words, words, 1],
                MulAdd | MulAddWide => [words, words, op.output_words()],
                _ => [words, words, 0],
            }
        }
        Arith::Float(float_op, ty, _) => {
            use FloatOp::*;
            let words = ty.words();
            match float_op {
                Fma => [words; 3],
                Scale => [words, 1, 0],
                Add | Sub | Mul | Div | Rem | Min | Max | Minimum | Maximum => [words, words, 0],
                _ => [words, 0, 0],
            }
        }
    }
}

/// How many words the operation reads.
pub fn input_words(op: Arith) -> usize {
    argument_words(op).iter().sum()
}

/// One lane's result. `None` when the operation does not exist or lacks inputs.
pub fn evaluate(op: Arith, inputs: &[u32]) -> Option<[u32; 4]> {
    let bits = (exists(op) && inputs.len() >= input_words(op)).then(|| compute(op, inputs))?;
    Some([0, 32, 64, 96].map(|shift| (bits >> shift) as u32))
}

pub fn compute(op: Arith, mut inputs: &[u32]) -> u128 {
    let arguments = argument_words(op).map(|count| {
        let (words, rest) = inputs.split_at(count);
        inputs = rest;
        words.iter().rev().fold(0, |bits, &word| bits << 32 | u128::from(word))
    });
    apply(op, arguments)
}

pub fn apply(op: Arith, [a, b, c]: [u128; 3]) -> u128 {
    let words = [a as u32, b as u32, c as u32];
    match op {
        Arith::Move => a,
        Arith::Select => select(words).into(),
        Arith::PermuteBytes => permute_bytes(words).into(),
        Arith::Integer(op, ty) => integer::any(op, Width::of(ty), [a, b, c]),
        Arith::Float(op, Type::F64, mode) => {
            double::apply(op, mode, [a as u64, b as u64, c as u64]).into()
        }
        Arith::Float(op, ty, mode) => float::any(op, ty, mode, words).into(),
        Arith::Compare { test, ty, flush } => compare::any(test, ty, flush, a, b).into(),
        Arith::Convert { from, to, mode } => convert::any(from, to, mode, a),
    }
}

#[inline(always)]
pub fn select([condition, if_true, if_false]: [u32; 3]) -> u32 {
    if condition != 0 { if_true } else { if_false }
}

#[inline(always)]
pub fn permute_bytes([low, high, selector]: [u32; 3]) -> u32 {
    #[inline(always)]
    fn byte(low: u32, high: u32, nibble: u32) -> u32 {
        let on_top = select([nibble & 4, high, low]) << (24 - 8 * (nibble & 3));
        select([nibble & 8, (on_top as i32 >> 7) as u32, on_top]) >> 24
    }
    byte(low, high, selector)
        | byte(low, high, selector >> 4) << 8
        | byte(low, high, selector >> 8) << 16
        | byte(low, high, selector >> 12) << 24
}

/// The number that these bits stand for.
pub fn to_f64(ty: Type, bits: u128) -> f64 {
    match ty {
        Type::F64 => f64::from_bits(bits as u64),
        _ if ty.is_float() => crate::format::Format::of(ty).widen(bits as u32).into(),
        _ if ty.is_signed() => integer::quad::extend(Width::of(ty), bits) as i128 as f64,
        _ => integer::quad::extend(Width::of(ty), bits) as f64,
    }
}
