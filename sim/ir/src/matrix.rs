//! Tile products that a warp computes together.

use std::sync::Arc;

use crate::{Address, Operand, Operands, Regs, Type};

/// Which matrix element each lane holds: entry `lane * per_lane + i` is the row-major index of the
/// lane's element `i`. Elements are packed into its words from the low bits up. An element may be
/// held by several lanes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    pub per_lane: usize,
    pub indices: Arc<[u16]>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum MatrixInput {
    Registers {
        words: Operands,
        layout: Layout,
    },
    /// A tile of shared memory, read through the async proxy as an operation on
    /// [`crate::Queue::Matrix`]. The descriptor holds the start, the leading and the stride offset
    /// in units of 16 bytes at bits 0, 16 and 32, a base offset at bit 49, and the swizzle at bit
    /// 62. Warp `w` takes rows from `m * (w % 4)` of a left operand.
    Shared {
        descriptor: [Operand; 2],
        k_major: bool,
    },
}

impl MatrixInput {
    /// Those of its elements, if they are in registers.
    #[inline]
    pub fn words(&self) -> &[Operand] {
        match self {
            MatrixInput::Registers { words, .. } => words,
            MatrixInput::Shared { .. } => &[],
        }
    }
}

/// `d = a * b + c`, where `a` is `m` by `k` and `b` is `k` by `n`. All lanes of the warp take part.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct MatrixProduct {
    pub m: usize,
    pub n: usize,
    pub k: usize,
    pub a: MatrixInput,
    pub a_type: Type,
    pub b: MatrixInput,
    pub b_type: Type,
    pub c: Operands,
    pub c_type: Type,
    pub c_layout: Layout,
    /// A predicate; when false, `c` is ignored.
    pub accumulate: Operand,
    pub d: Regs,
    pub d_type: Type,
    pub d_layout: Layout,
    pub negate_product: bool,
    /// An integer result clamps instead of wrapping.
    pub saturate: bool,
    pub sparsity: Option<Sparsity>,
}

impl MatrixProduct {
    /// Whether `a` holds only half of its `k` columns.
    #[inline]
    pub fn is_compressed(&self) -> bool {
        matches!(self.sparsity, Some(Sparsity { form: SparseForm::Compressed { .. }, .. }))
    }
}

/// Which two of every four elements of `a` take part. The elements of `b` that the others would meet
/// are skipped, even if they are infinite.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Sparsity {
    pub metadata: Operand,
    pub form: SparseForm,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SparseForm {
    /// `a` holds just those elements, and a nibble of metadata has the positions of two. The
    /// `selector` says which lanes of each four give metadata.
    Compressed { selector: u8, valid: Nibbles },
    /// `a` has zeros for the rest, and a lane's metadata has a bit for each of its elements.
    Expanded,
}

/// A set of the values that a nibble of metadata can have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Nibbles(u16);

impl Nibbles {
    /// Any two different positions.
    pub const DISTINCT: Self = Self(!Self::of(&[0b0000, 0b0101, 0b1010, 0b1111]).0);
    pub const RISING: Self = Self::of(&[0b0100, 0b1000, 0b1001, 0b1100, 0b1101, 0b1110]);
    pub const IN_TENSOR_MEMORY: Self = Self(Self::RISING.0 | 1 << 0b0110);
    /// An element takes two positions.
    pub const OF_TF32: Self = Self::of(&[0b0100, 0b1110]);

    const fn of(values: &[u8]) -> Self {
        match values {
            [] => Self(0),
            [first, rest @ ..] => Self(1 << *first | Self::of(rest).0),
        }
    }

    /// Of the low four bits of a word.
    #[inline]
    pub fn has(self, nibble: u32) -> bool {
        self.0 >> (nibble & 15) & 1 == 1
    }
}

/// The shape of a load or store of 8 by 8 matrices of 16-bit elements, one for each data word.
///
/// Lane `8 * i + r` gives the address of row `r` of matrix `i`. Lane `l` holds elements
/// `2 * (l % 4)` and the next of row `l / 4`, or of that column when `transposed` (W5).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MatrixRows {
    pub address: Address,
    pub transposed: bool,
}
