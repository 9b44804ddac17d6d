//! Registers, operands and the types of values.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

/// One 32-bit word per lane.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, bytemuck::Pod, bytemuck::Zeroable,
)]
#[repr(transparent)]
pub struct Reg(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operand {
    Reg(Reg),
    Constant(u32),
    /// A word with no defined value: an error once it is used (R3).
    Undefined,
}

/// The words that an instruction reads, lowest first.
pub type Operands = SmallVec<[Operand; 4]>;
/// The words that an instruction writes, lowest first.
pub type Regs = SmallVec<[Reg; 4]>;

impl From<Reg> for Operand {
    fn from(reg: Reg) -> Self {
        Operand::Reg(reg)
    }
}

impl From<u32> for Operand {
    fn from(word: u32) -> Self {
        Operand::Constant(word)
    }
}

impl Operand {
    /// The two words of a 64-bit constant.
    pub fn wide(value: u64) -> [Operand; 2] {
        [Operand::Constant(value as u32), Operand::Constant((value >> 32) as u32)]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Type {
    U1,
    U4,
    I4,
    U8,
    I8,
    U16,
    I16,
    U32,
    I32,
    U64,
    I64,
    U128,
    I128,
    /// The floats of 4 and 6 bits have no infinity and no NaN. Those of 6 take a byte.
    E2m1,
    E2m3,
    E3m2,
    E4m3,
    E5m2,
    /// The 8-bit floats with no infinity, no negative zero and a bias one higher.
    E4m3Fnuz,
    E5m2Fnuz,
    F16,
    Bf16,
    /// Held as an `F32` whose low 13 bits are ignored.
    Tf32,
    F32,
    F64,
}

impl Type {
    #[inline]
    pub const fn bits(self) -> u32 {
        use Type::*;
        match self {
            U1 => 1,
            U4 | I4 | E2m1 => 4,
            U8 | I8 | E2m3 | E3m2 | E4m3 | E5m2 | E4m3Fnuz | E5m2Fnuz => 8,
            U16 | I16 | F16 | Bf16 => 16,
            U32 | I32 | Tf32 | F32 => 32,
            U64 | I64 | F64 => 64,
            U128 | I128 => 128,
        }
    }

    pub const fn bytes(self) -> usize {
        self.bits().div_ceil(8) as usize
    }

    pub const fn words(self) -> usize {
        self.bits().div_ceil(32) as usize
    }

    pub const fn is_float(self) -> bool {
        use Type::*;
        matches!(self, E2m1 | E2m3 | E3m2 | E4m3 | E5m2 | E4m3Fnuz | E5m2Fnuz)
            || matches!(self, F16 | Bf16 | Tf32 | F32 | F64)
    }

    pub const fn is_signed(self) -> bool {
        use Type::*;
        matches!(self, I4 | I8 | I16 | I32 | I64 | I128)
    }
}
