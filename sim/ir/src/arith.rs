//! Pure operations on the words of one lane.
//!
//! Inputs are the words of each argument in turn. Every operation is total: none traps, so one
//! may run on lanes whose result is thrown away.

use crate::Type;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Arith {
    /// One word.
    Move,
    /// `condition, if_true, if_false`, one word each.
    Select,
    /// `low, high, selector`: nibble `i` of the selector picks result byte `i` from the eight
    /// source bytes, and its top bit spreads that byte's sign instead.
    PermuteBytes,
    /// On 8 to 128 bits; the type says whether it is signed.
    Integer(IntegerOp, Type),
    Float(FloatOp, Type, FloatMode),
    /// `a, b` to a predicate. With `flush`, subnormal inputs count as zero.
    Compare {
        test: Comparison,
        ty: Type,
        flush: bool,
    },
    /// Between any two types. Float to integer clamps, and takes NaN to zero. Float to the same
    /// float type rounds to a whole number only with `FloatOp::RoundToWhole`, not here. Only a side
    /// that is an `F32` is flushed.
    Convert {
        from: Type,
        to: Type,
        mode: FloatMode,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum IntegerOp {
    Add,
    Sub,
    AddSaturating,
    SubSaturating,
    Mul,
    MulHigh,
    /// `a * b + c`.
    MulAdd,
    /// `a * b` at twice the width.
    MulWide,
    /// `a * b + c`, where `c` and the result have twice the width.
    MulAddWide,
    /// Dividing by zero gives all ones.
    Div,
    Rem,
    Min,
    Max,
    Abs,
    And,
    Or,
    Xor,
    /// The amount is one word. An amount of the width or more shifts everything out.
    ShiftLeft,
    ShiftRight,
    /// `low, high, amount`: the high half of `high:low << min(amount, width)`.
    FunnelLeft,
    /// `low, high, amount`: the low half of `high:low >> min(amount, width)`.
    FunnelRight,
    /// The three counts give one word.
    CountOnes,
    LeadingZeros,
    TrailingZeros,
    ReverseBits,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FloatOp {
    Add,
    Sub,
    Mul,
    /// `a * b + c` with one rounding.
    Fma,
    Div,
    /// The remainder of a division that truncates.
    Rem,
    /// `Min` and `Max` pass over a NaN; `Minimum` and `Maximum` return it. All order -0 below +0.
    Min,
    Max,
    Minimum,
    Maximum,
    Neg,
    Abs,
    Sqrt,
    Rsqrt,
    Exp2,
    Log2,
    Sin,
    Cos,
    Tanh,
    /// In the direction of the mode's rounding.
    RoundToWhole,
    /// `a * 2^b`, where `b` is one signed word.
    Scale,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct FloatMode {
    pub rounding: Rounding,
    /// Subnormal inputs and results become zeros of the same sign.
    pub flush: bool,
    pub clamp: Clamp,
    /// The word holds two 16-bit values, worked on side by side.
    pub packed: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Rounding {
    #[default]
    NearestEven,
    NearestAway,
    TowardZero,
    Down,
    Up,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Clamp {
    #[default]
    None,
    /// To [0, 1], with NaN giving +0.
    Unit,
    /// Negative results become +0.
    Relu,
    /// To the finite range of the result type, which may be an integer type.
    Range,
    RangeRelu,
}

/// The set of orderings for which a comparison holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Comparison(pub u8);

impl Comparison {
    pub const LT: Self = Self(1);
    pub const EQ: Self = Self(2);
    pub const LE: Self = Self(3);
    pub const GT: Self = Self(4);
    /// False when either side is NaN; see [`Self::or_unordered`].
    pub const NE: Self = Self(5);
    pub const GE: Self = Self(6);
    pub const ORDERED: Self = Self(7);
    pub const UNORDERED: Self = Self(8);

    pub const fn or_unordered(self) -> Self {
        Self(self.0 | Self::UNORDERED.0)
    }
}

impl Arith {
    /// How many words the operation writes.
    #[inline]
    pub const fn output_words(self) -> usize {
        use IntegerOp::*;
        match self {
            Arith::Move | Arith::Select | Arith::PermuteBytes | Arith::Compare { .. } => 1,
            Arith::Integer(CountOnes | LeadingZeros | TrailingZeros, _) => 1,
            Arith::Integer(MulWide | MulAddWide, ty) => (2 * ty.bits()).div_ceil(32) as usize,
            Arith::Integer(_, ty) | Arith::Float(_, ty, _) | Arith::Convert { to: ty, .. } => {
                ty.words()
            }
        }
    }
}
