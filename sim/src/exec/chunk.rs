//! Sixteen lanes at a time. Callers dispatch on the SIMD level once, around their loop.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{mask32x16, u32x16};
use warpsift_arith::Chunk;

/// One bit for each lane of a chunk.
pub type ChunkMask = u16;

/// The same bits, sixteen at a time.
#[inline(always)]
pub fn chunk_masks(mask: &[u64]) -> &[ChunkMask] {
    const { assert!(cfg!(target_endian = "little")) };
    bytemuck::cast_slice(mask)
}

/// From the first chunk with a lane in the mask to the last.
#[inline(always)]
pub fn chunk_span(mask: &[u64]) -> Range<usize> {
    let Some(first) = mask.iter().position(|&word| word != 0) else { return 0..0 };
    let last = mask.iter().rposition(|&word| word != 0).unwrap_or(first);
    let start = 4 * first + mask[first].trailing_zeros() as usize / 16;
    start..4 * last + 4 - mask[last].leading_zeros() as usize / 16
}

#[inline(always)]
pub fn vector<S: Simd>(simd: S, chunk: &Chunk) -> u32x16<S> {
    u32x16::load_array_ref(simd, &chunk.0)
}

/// Replaces the lanes of the mask.
#[inline(always)]
pub fn blend<S: Simd>(simd: S, into: &mut Chunk, lanes: ChunkMask, values: u32x16<S>) {
    let lanes = mask32x16::from_bitmask(simd, lanes.into());
    lanes.select(values, vector(simd, into)).store_array(&mut into.0);
}

#[inline(always)]
pub fn equal_lanes<S: Simd>(a: u32x16<S>, b: impl SimdInto<u32x16<S>, S>) -> ChunkMask {
    a.simd_eq(b).to_bitmask() as ChunkMask
}

/// The high word of an address with this low word, less than 4 GiB past `base`.
#[inline(always)]
pub fn high_of<S: Simd>(simd: S, low: u32x16<S>, base: u64) -> u32x16<S> {
    let high = u32x16::splat(simd, (base >> 32) as u32);
    low.simd_lt(base as u32).select(high + 1, high)
}
