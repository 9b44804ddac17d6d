//! Sets of a CTA's threads.

use std::ops::{BitAnd, BitOr, Range, Sub};

use fearless_simd::prelude::*;
use fearless_simd::u16x32;
use warpsift_arith::CHUNK_LANES;

use crate::bits::{low_bits, ones};
use crate::exec::chunk::ChunkMask;

pub const MAX_THREADS: usize = 1024;
pub const MAX_CHUNKS: usize = MAX_THREADS / CHUNK_LANES;
const WORDS: usize = MAX_THREADS / 64;

pub type LaneWords = [u64; WORDS];

#[derive(Clone, Copy, Debug, Default)]
#[repr(align(64))]
pub struct Lanes(pub LaneWords);

impl Lanes {
    pub const NONE: Lanes = Lanes([0; WORDS]);

    pub fn first(count: usize) -> Self {
        Lanes(std::array::from_fn(|word| low_bits(count.saturating_sub(64 * word))))
    }

    pub fn only(lane: usize) -> Self {
        let mut lanes = Lanes::NONE;
        lanes.insert(lane);
        lanes
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.0.iter().fold(0, |any, word| any | word) == 0
    }

    #[inline(always)]
    pub fn covers(&self, other: &Lanes) -> bool {
        (*other - *self).is_empty()
    }

    #[inline(always)]
    pub fn meets(&self, other: &Lanes) -> bool {
        !(*self & *other).is_empty()
    }

    #[inline(always)]
    pub fn count(&self) -> usize {
        self.0.iter().map(|word| word.count_ones() as usize).sum()
    }

    #[inline(always)]
    pub fn insert(&mut self, lane: usize) {
        self.0[lane / 64] |= 1 << (lane % 64);
    }

    #[inline(always)]
    pub fn iter(&self) -> impl Iterator<Item = usize> {
        let words = self.0.iter().enumerate();
        words.flat_map(|(index, &word)| ones(word).map(move |bit| 64 * index + bit))
    }

    #[inline(always)]
    pub fn lowest(&self) -> Option<usize> {
        let index = self.0.iter().position(|&word| word != 0)?;
        Some(64 * index + self.0[index].trailing_zeros() as usize)
    }

    /// The lanes that pass a test.
    pub fn filter(&self, mut test: impl FnMut(usize) -> bool) -> Lanes {
        let mut passed = Lanes::NONE;
        self.iter().filter(|&lane| test(lane)).for_each(|lane| passed.insert(lane));
        passed
    }

    #[inline(always)]
    pub fn chunks(&self) -> &[ChunkMask; MAX_CHUNKS] {
        bytemuck::cast_ref(&self.0)
    }

    /// The chunks whose lanes are exactly these, one bit each.
    #[inline(always)]
    pub fn chunks_equal_to<S: Simd>(&self, simd: S, mask: ChunkMask) -> u64 {
        let (low, high) = self.chunks().split_at(MAX_CHUNKS / 2);
        u16x32::from_slice(simd, low).simd_eq(mask).to_bitmask()
            | u16x32::from_slice(simd, high).simd_eq(mask).to_bitmask() << (MAX_CHUNKS / 2)
    }

    /// From the first chunk with a lane to the last. The set must not be empty.
    #[inline(always)]
    pub fn chunk_span<S: Simd>(&self, simd: S) -> Range<usize> {
        let empty = self.chunks_equal_to(simd, 0);
        empty.trailing_ones() as usize..MAX_CHUNKS - empty.leading_ones() as usize
    }

    #[inline(always)]
    pub fn chunks_mut(&mut self) -> &mut [ChunkMask; MAX_CHUNKS] {
        bytemuck::cast_mut(&mut self.0)
    }

    /// The mask of one warp, whose width is a power of two.
    #[inline(always)]
    pub fn of_warp(&self, warp: &Range<usize>) -> u64 {
        self.0[warp.start / 64] >> (warp.start % 64) & low_bits(warp.len())
    }

    pub fn insert_in_warp(&mut self, warp: &Range<usize>, mask: u64) {
        self.0[warp.start / 64] |= mask << (warp.start % 64);
    }

    pub fn in_warp(warp: usize, width: usize, mask: u64) -> Self {
        let mut lanes = Lanes::NONE;
        lanes.insert_in_warp(&(warp * width..(warp + 1) * width), mask);
        lanes
    }

    pub fn remove_in_warp(&mut self, warp: usize, width: usize, mask: u64) {
        self.0[warp * width / 64] &= !((mask & low_bits(width)) << (warp * width % 64));
    }

    /// The index of each warp that has any, and its mask.
    #[inline(always)]
    pub fn by_warp(self, width: usize) -> impl Iterator<Item = (usize, u64)> {
        let (shift, mut first) = (width.trailing_zeros(), 0);
        std::iter::from_fn(move || {
            while first < MAX_THREADS {
                let rest = self.0[first / 64] >> (first % 64);
                if rest == 0 {
                    first = (first | 63) + 1;
                    continue;
                }
                first += width;
                if rest & low_bits(width) != 0 {
                    return Some(((first >> shift) - 1, rest & low_bits(width)));
                }
            }
            None
        })
    }

    #[inline(always)]
    fn zip(mut self, other: Lanes, op: impl Fn(u64, u64) -> u64) -> Lanes {
        for (own, other) in self.0.iter_mut().zip(&other.0) {
            *own = op(*own, *other);
        }
        self
    }
}

impl PartialEq for Lanes {
    /// The derived comparison is a call to the C library.
    #[inline(always)]
    fn eq(&self, other: &Lanes) -> bool {
        self.zip(*other, |a, b| a ^ b).is_empty()
    }
}

impl BitAnd for Lanes {
    type Output = Lanes;

    #[inline(always)]
    fn bitand(self, other: Lanes) -> Lanes {
        self.zip(other, |a, b| a & b)
    }
}

impl BitOr for Lanes {
    type Output = Lanes;

    #[inline(always)]
    fn bitor(self, other: Lanes) -> Lanes {
        self.zip(other, |a, b| a | b)
    }
}

impl Sub for Lanes {
    type Output = Lanes;

    #[inline(always)]
    fn sub(self, other: Lanes) -> Lanes {
        self.zip(other, |a, b| a & !b)
    }
}

/// The index of each warp that some adjacent threads are in, and its lanes among them.
pub fn by_warp(threads: Range<usize>, width: usize) -> impl Iterator<Item = (usize, u64)> {
    let shift = width.trailing_zeros();
    (threads.start >> shift..(threads.end + width - 1) >> shift).map(move |warp| {
        let below = |end: usize| low_bits(end.saturating_sub(warp << shift).min(width));
        (warp, below(threads.end) & !below(threads.start))
    })
}
