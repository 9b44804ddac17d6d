//! Sparse factors, which store half of each chunk of a row. A nibble of metadata says which half.

use warpsift_arith::Slab;
use warpsift_ir::{Layout, MatrixProduct, Nibbles, Type};

/// Zeros may have any, since kernels pad both with zeros past the edge of a matrix.
pub const BAD_METADATA: &str =
    "the metadata of a sparse factor gives its elements no valid positions";

/// How a type's rows are cut into chunks.
#[derive(Clone, Copy)]
pub struct Chunking {
    /// The elements that a chunk stores.
    stored: usize,
}

impl Chunking {
    pub fn of(ty: Type) -> Self {
        Chunking {
            stored: match ty.bits() {
                32 => 1,
                4 => 4,
                _ => 2,
            },
        }
    }

    #[inline]
    pub fn chunk_of(self, column: usize) -> usize {
        column / self.stored
    }

    /// A nibble has two positions, each a quarter of the chunk.
    #[inline]
    pub fn dense_column(self, column: usize, nibble: u32) -> usize {
        let within = column % self.stored;
        let position = |which: usize| (nibble >> (2 * which) & 3) as usize;
        2 * (column - within)
            + match self.stored {
                1 => position(0) / 2,
                2 => position(within),
                _ => 2 * position(within / 2) + within % 2,
            }
    }
}

/// Appends one warp's dense `a`, as K-major core matrices. `word` gives a lane's word of what is
/// stored, in that `layout`, and `metadata` has a word for each lane. `kept` is set for each place in
/// the matrix that gets an element. Returns whether the metadata is valid.
pub fn expand(
    product: &MatrixProduct,
    (selector, valid): (u8, Nibbles),
    layout: &Layout,
    word: impl Fn(usize, usize) -> u32,
    metadata: &[u32],
    dense: &mut Vec<Slab>,
    kept: &mut [bool],
) -> bool {
    let (chunking, bits, stored) =
        (Chunking::of(product.a_type), product.a_type.bits() as usize, product.k / 2);
    let (first, mut is_valid) = (dense.len(), true);
    dense.resize(first + product.m * product.k * bits / (8 * size_of::<Slab>()), Slab::default());
    let (dense, holders): (&mut [u32], _) =
        (bytemuck::cast_slice_mut(&mut dense[first..]), chunking.chunk_of(stored) / 4);
    for (entry, &index) in layout.indices.iter().enumerate() {
        let (lane, at) = (entry / layout.per_lane, entry % layout.per_lane * bits);
        let element = word(lane, at / 32) >> (at % 32) & u32::MAX >> (32 - bits);
        let (row, column) = (usize::from(index) / stored, usize::from(index) % stored);
        let chunk = chunking.chunk_of(column);
        let (holder, nibble) = match bits > 8 {
            true => (chunk / 4, row / 8 * 4 + chunk % 4),
            false => (chunk / 8 * 2 + row / 8, chunk % 8),
        };
        let nibble =
            metadata[4 * (row % 8) + usize::from(selector) * holders + holder] >> (4 * nibble);
        let column = chunking.dense_column(column, nibble);
        is_valid &= valid.has(nibble) || element == 0;
        kept[row * product.k + column] = true;
        let at = column * bits;
        dense[(at / 128 * 2 + row / 8) * 32 + row % 8 * 4 + at / 32 % 4] |= element << (at % 32);
    }
    is_valid
}
