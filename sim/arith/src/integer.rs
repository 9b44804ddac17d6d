//! Integer operations, in the narrowest of three carriers that holds the type.

use warpsift_ir::{IntegerOp, Type};

#[derive(Clone, Copy, Debug)]
pub struct Width {
    pub bits: u32,
    pub signed: bool,
}

impl Width {
    #[inline(always)]
    pub const fn of(ty: Type) -> Self {
        Width { bits: ty.bits(), signed: ty.is_signed() }
    }
}

macro_rules! carrier {
    ($name:ident, $unsigned:ty, $signed:ty, $quotient:expr) => {
        pub mod $name {
            use super::*;

            type Bits = $unsigned;

            /// Ones in the type's bits.
            #[inline(always)]
            pub fn mask(width: Width) -> Bits {
                Bits::MAX >> (Bits::BITS - width.bits)
            }

            /// Zero for an unsigned type. Flipping it makes the order of values that of their bits.
            #[inline(always)]
            pub fn sign_bit(width: Width) -> Bits {
                Bits::from(width.signed) << (width.bits - 1)
            }

            #[inline(always)]
            pub fn extend(width: Width, a: Bits) -> Bits {
                ((a & mask(width)) ^ sign_bit(width)).wrapping_sub(sign_bit(width))
            }

            /// All ones for a negative value, else zero.
            #[inline(always)]
            pub fn negative(width: Width, a: Bits) -> Bits {
                (((a & sign_bit(width)) != 0) as $signed).wrapping_neg() as Bits
            }

            #[inline(always)]
            fn negate_if(ones: Bits, a: Bits) -> Bits {
                (a ^ ones).wrapping_sub(ones)
            }

            #[inline(always)]
            fn magnitude(width: Width, a: Bits) -> Bits {
                negate_if(negative(width, a), extend(width, a))
            }

            #[inline(always)]
            fn add_saturating(width: Width, a: Bits, b: Bits, subtracts: bool) -> Bits {
                let (from, by) = (a ^ sign_bit(width), magnitude(width, b));
                let rises = (negative(width, b) != 0) == subtracts;
                let up = from.saturating_add(by).min(mask(width));
                (if rises { up } else { from.saturating_sub(by) }) ^ sign_bit(width)
            }

            #[inline(always)]
            fn mul_high(width: Width, a: Bits, b: Bits) -> Bits {
                let (_, high) = (a << (Bits::BITS - width.bits)).carrying_mul(b, 0);
                high.wrapping_sub(negative(width, a) & b).wrapping_sub(negative(width, b) & a)
            }

            #[inline(always)]
            fn quotient(width: Width, a: Bits, b: Bits) -> Bits {
                let unsigned = $quotient(magnitude(width, a), magnitude(width, b).max(1));
                negate_if(negative(width, a) ^ negative(width, b), unsigned)
            }

            /// Every operation but the two that widen.
            #[inline(always)]
            pub fn apply(op: IntegerOp, width: Width, a: Bits, b: Bits, c: Bits) -> Bits {
                use IntegerOp::*;
                let (mask, flip, bits) = (mask(width), sign_bit(width), width.bits);
                let (a, unmasked, b) = (a & mask, b, b & mask);
                let funnel = (c as u32).min(bits);
                mask & match op {
                    Add => a.wrapping_add(b),
                    Sub => a.wrapping_sub(b),
                    AddSaturating => add_saturating(width, a, b, false),
                    SubSaturating => add_saturating(width, a, b, true),
                    Mul | MulWide => a.wrapping_mul(b),
                    MulAdd | MulAddWide => a.wrapping_mul(b).wrapping_add(c),
                    MulHigh => mul_high(width, a, b),
                    Div => quotient(width, a, b) | if b == 0 { mask } else { 0 },
                    Rem => {
                        let rest = a.wrapping_sub(quotient(width, a, b).wrapping_mul(b));
                        rest | if b == 0 { mask } else { 0 }
                    }
                    Min => (a ^ flip).min(b ^ flip) ^ flip,
                    Max => (a ^ flip).max(b ^ flip) ^ flip,
                    Abs => magnitude(Width { bits, signed: true }, a),
                    And => a & b,
                    Or => a | b,
                    Xor => a ^ b,
                    ShiftLeft => a.unbounded_shl(unmasked as u32),
                    ShiftRight => {
                        let ones = negative(width, a);
                        ((a ^ ones) & mask).unbounded_shr(unmasked as u32) ^ ones
                    }
                    FunnelLeft => b.unbounded_shl(funnel) | a.unbounded_shr(bits - funnel),
                    FunnelRight => a.unbounded_shr(funnel) | b.unbounded_shl(bits - funnel),
                    CountOnes => a.count_ones().into(),
                    LeadingZeros => (a.leading_zeros() - (Bits::BITS - bits)).into(),
                    TrailingZeros => a.trailing_zeros().min(bits).into(),
                    ReverseBits => a.reverse_bits() >> (Bits::BITS - bits),
                }
            }
        }
    };
}

carrier!(word, u32, i32, word_quotient);
carrier!(pair, u64, i64, u64::wrapping_div);
carrier!(quad, u128, i128, u128::wrapping_div);

/// No vector unit divides integers, but a double holds this quotient closely enough.
#[inline(always)]
fn word_quotient(a: u32, b: u32) -> u32 {
    whole_to_word((f64::from(a) / f64::from(b)).trunc())
}

/// The low word of a whole number below 2^51. Unlike a cast, this vectorises.
#[inline(always)]
pub fn whole_to_word(whole: f64) -> u32 {
    (whole + (3u64 << 51) as f64).to_bits() as u32
}

pub fn any(op: IntegerOp, mut width: Width, [mut a, mut b, c]: [u128; 3]) -> u128 {
    if matches!(op, IntegerOp::MulWide | IntegerOp::MulAddWide) {
        (a, b) = (quad::extend(width, a), quad::extend(width, b));
        width.bits *= 2;
    }
    match width.bits {
        ..=32 => word::apply(op, width, a as u32, b as u32, c as u32).into(),
        64 => pair::apply(op, width, a as u64, b as u64, c as u64).into(),
        _ => quad::apply(op, width, a, b, c),
    }
}
