//! Integer loops. The commonest 64-bit operations work on the halves, which saves shuffling two
//! planes into one vector and back.

use fearless_simd::prelude::*;
use fearless_simd::{mask32x16, u32x16};
use warpsift_ir::IntegerOp::{self, *};
use warpsift_ir::{Arith, Comparison, Type};

use super::{join, split};
use crate::integer::{Width, pair, word};
use crate::kernel::Code;

macro_rules! with_width {
    ($width:ident, $($rest:tt)+) => {
        kernel!(_, $width, {} $($rest)+)
    };
}

pub fn code(op: IntegerOp, ty: Type) -> Option<Code> {
    match (op, ty.bits()) {
        (MulWide | MulAddWide, _) => widening(op, ty),
        (_, ..=32) => whole_word(op, ty).or_else(|| any_word(op)),
        (_, 64) => two_words(op),
        _ => None,
    }
}

/// Those that need no mask and no sign.
fn whole_word(op: IntegerOp, ty: Type) -> Option<Code> {
    match op {
        _ if ty.bits() < 32 => None,
        Add => kernel!([a, b] => [a.wrapping_add(b)]),
        MulAdd => kernel!([a, b, c] => [a.wrapping_mul(b).wrapping_add(c)]),
        ShiftLeft => kernel!([a, b] => [a.unbounded_shl(b)]),
        ShiftRight if !ty.is_signed() => kernel!([a, b] => [a.unbounded_shr(b)]),
        _ => None,
    }
}

fn any_word(op: IntegerOp) -> Option<Code> {
    macro_rules! any_width {
        ($name:ident, $inputs:tt, $($argument:tt),+) => {
            with_width!(w, $inputs => [word::apply($name, w, $($argument),+)])
        };
    }
    loops! { op, any_width,
        Abs CountOnes LeadingZeros ReverseBits: [a] => a 0 0;
        Add Sub Mul MulHigh Div Rem Min Max And Or Xor ShiftLeft ShiftRight: [a, b] => a b 0;
        MulAdd FunnelLeft FunnelRight: [a, b, c] => a b c;
    }
}

#[inline(always)]
fn add([a, a_high]: [u32; 2], [b, b_high]: [u32; 2]) -> [u32; 2] {
    let low = a.wrapping_add(b);
    [low, a_high.wrapping_add(b_high).wrapping_add(u32::from(low < a))]
}

#[inline(always)]
fn product(width: Width, a: u32, b: u32) -> [u32; 2] {
    [a.wrapping_mul(b), word::apply(MulHigh, Width { bits: 32, ..width }, a, b, 0)]
}

#[inline(always)]
fn long_product([a, a_high]: [u32; 2], [b, b_high]: [u32; 2]) -> [u32; 2] {
    let cross = a.wrapping_mul(b_high).wrapping_add(a_high.wrapping_mul(b));
    add(product(Width::of(Type::U32), a, b), [0, cross])
}

/// The bits that a shift by `amount` moves between the halves, where `onward` is its direction.
macro_rules! crossing {
    ($half:expr, $amount:expr, $onward:ident, $back:ident) => {
        $half.$back(32u32.wrapping_sub($amount)) | $half.$onward($amount.wrapping_sub(32))
    };
}

fn widening(op: IntegerOp, ty: Type) -> Option<Code> {
    match (op, ty.bits()) {
        (MulWide, 32) => with_width!(w, [a, b] => product(w, a, b)),
        (MulAddWide, 32) if ty.is_signed() => kernel!([a, b, c, d] => {
            add(split((i64::from(a as i32) * i64::from(b as i32)) as u64), [c, d])
        }),
        (MulAddWide, 32) => {
            kernel!([a, b, c, d] => add(product(Width::of(Type::U32), a, b), [c, d]))
        }
        (MulWide, 16) => {
            with_width!(w, [a, b] => [word::extend(w, a).wrapping_mul(word::extend(w, b))])
        }
        _ => None,
    }
}

fn two_words(op: IntegerOp) -> Option<Code> {
    macro_rules! joined {
        ($name:ident) => {
            with_width!(w, [a, b, c, d] => {
                split(pair::apply($name, Width { bits: 64, ..w }, join(a, b), join(c, d), 0))
            })
        };
    }
    match op {
        Add => kernel!([a, b, c, d] => add([a, b], [c, d])),
        Sub => kernel!([a, b, c, d] => {
            [a.wrapping_sub(c), b.wrapping_sub(d).wrapping_sub(u32::from(a < c))]
        }),
        Mul => kernel!([a, b, c, d] => long_product([a, b], [c, d])),
        MulAdd => kernel!([a, b, c, d, e, f] => add(long_product([a, b], [c, d]), [e, f])),
        And => kernel!([a, b, c, d] => [a & c, b & d]),
        Or => kernel!([a, b, c, d] => [a | c, b | d]),
        Xor => kernel!([a, b, c, d] => [a ^ c, b ^ d]),
        Min => joined!(Min),
        Max => joined!(Max),
        ShiftLeft => kernel!([low, high, amount] => {
            let crossing = crossing!(low, amount, unbounded_shl, unbounded_shr);
            [low.unbounded_shl(amount), high.unbounded_shl(amount) | crossing]
        }),
        ShiftRight => with_width!(w, [low, high, amount] => {
            let ones = word::negative(Width { bits: 32, ..w }, high);
            let (low, high) = (low ^ ones, high ^ ones);
            let crossing = crossing!(high, amount, unbounded_shr, unbounded_shl);
            [(low.unbounded_shr(amount) | crossing) ^ ones, high.unbounded_shr(amount) ^ ones]
        }),
        _ => None,
    }
}

/// Each test is one of three, or its opposite.
pub fn comparison(test: Comparison, ty: Type) -> Option<Code> {
    macro_rules! testing {
        ($plain:ident, $holds:ident) => {
            match ty.bits() {
                ..=32 => kernel!(Arith::Compare { test, .. }, w, {
                    let (mask, flip) = (word::mask(w), word::sign_bit(w));
                    let yes = u32::from(test.0 & Comparison::$plain.0 != 0);
                } vectors(simd) [a, b] => [answer(simd, (a & mask ^ flip).$holds(b & mask ^ flip), yes)]),
                64 => kernel!(Arith::Compare { test, .. }, w, {
                    let flip = u32::from(w.signed) << 31;
                    let yes = u32::from(test.0 & Comparison::$plain.0 != 0);
                } vectors(simd) [a, a_high, b, b_high] => [{
                    let by_high = (a_high ^ flip).$holds(b_high ^ flip);
                    answer(simd, a_high.simd_eq(b_high).select(a.$holds(b), by_high), yes)
                }]),
                _ => None,
            }
        };
    }
    match Comparison(test.0 & Comparison::ORDERED.0) {
        Comparison::EQ | Comparison::NE => testing!(EQ, simd_eq),
        Comparison::LT | Comparison::GE => testing!(LT, simd_lt),
        Comparison::GT | Comparison::LE => testing!(GT, simd_gt),
        _ => None,
    }
}

/// `yes` in the lanes of the mask, and its opposite in the others.
#[inline(always)]
fn answer<S: Simd>(simd: S, holds: mask32x16<S>, yes: u32) -> u32x16<S> {
    holds.select(u32x16::splat(simd, yes), u32x16::splat(simd, yes ^ 1))
}
