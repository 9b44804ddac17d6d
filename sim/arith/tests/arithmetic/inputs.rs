//! Operations, and seeded values that favour edge cases.

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};
use warpsift_arith::Level;
use warpsift_ir::{Arith, Clamp, Comparison, FloatMode, FloatOp, IntegerOp, Rounding, Type};

pub const ROUNDINGS: [Rounding; 5] = {
    use Rounding::*;
    [NearestEven, NearestAway, TowardZero, Down, Up]
};

const TYPES: [Type; 22] = {
    use Type::*;
    [
        U1, U4, I4, U8, I8, U16, I16, U32, I32, U64, I64, U128, I128, E4m3, E5m2, E4m3Fnuz,
        E5m2Fnuz, F16, Bf16, Tf32, F32, F64,
    ]
};

pub struct Values(ChaCha8Rng);

impl Values {
    pub fn new() -> Self {
        Values(ChaCha8Rng::seed_from_u64(1))
    }

    /// Runs of equal bits make zeros, ties, infinities and small shifts common in every format.
    pub fn word(&mut self) -> u32 {
        let [noise, choice] = [self.0.next_u32(), self.0.next_u32()];
        let ones = |at: u32| u32::MAX >> (choice >> at & 31);
        match choice & 7 {
            0 => noise,
            1 => noise & 127,
            2 => ones(3) ^ ones(8),
            3 => ones(3) ^ ones(8) ^ ones(13),
            4 => !(ones(3) ^ ones(8)),
            5 => noise & 0x83ff_ffff | 0x3c00_0000,
            6 => (noise & 0x87ff_ffff | 0x4000_0000) & !ones(3),
            _ => noise & ones(3),
        }
    }
}

pub fn levels() -> Vec<Level> {
    let mut levels = vec![Level::new(), Level::baseline()];
    #[cfg(target_arch = "x86_64")]
    levels.extend(Level::new().as_avx2().map(Level::Avx2));
    levels
}

fn modes() -> Vec<FloatMode> {
    let mut modes = Vec::new();
    for rounding in ROUNDINGS {
        for clamp in [Clamp::None, Clamp::Unit, Clamp::Relu, Clamp::Range, Clamp::RangeRelu] {
            for (flush, packed) in [(false, false), (true, false), (false, true), (true, true)] {
                modes.push(FloatMode { rounding, flush, clamp, packed });
            }
        }
    }
    modes
}

/// Every operation that can be written, whether or not it exists.
pub fn operations() -> Vec<Arith> {
    let integer_ops = {
        use IntegerOp::*;
        [
            Add,
            Sub,
            AddSaturating,
            SubSaturating,
            Mul,
            MulHigh,
            MulAdd,
            MulWide,
            MulAddWide,
            Div,
            Rem,
            Min,
            Max,
            Abs,
            And,
            Or,
            Xor,
            ShiftLeft,
            ShiftRight,
            FunnelLeft,
            FunnelRight,
            CountOnes,
            LeadingZeros,
            TrailingZeros,
            ReverseBits,
        ]
    };
    let float_ops = {
        use FloatOp::*;
        [
            Add,
            Sub,
            Mul,
            Fma,
            Div,
            Rem,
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
            RoundToWhole,
            Scale,
        ]
    };
    let mut all = vec![Arith::Move, Arith::Select, Arith::PermuteBytes];
    for ty in TYPES {
        all.extend(integer_ops.map(|op| Arith::Integer(op, ty)));
        for test in (0..16).map(Comparison) {
            all.extend([false, true].map(|flush| Arith::Compare { test, ty, flush }));
        }
        for mode in modes() {
            all.extend(float_ops.map(|op| Arith::Float(op, ty, mode)));
            all.extend(TYPES.map(|to| Arith::Convert { from: ty, to, mode }));
        }
    }
    all
}
