//! Where in one block of memory the lanes of an access go, and what shape each chunk of them has.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{mask32x16, u32x16};
use warpsift_arith::{CHUNK_LANES, Chunk};

use super::epochs::bits_of;
use super::lanes::{Lanes, MAX_CHUNKS};
use crate::bits::ones;
use crate::exec::chunk::{ChunkMask, equal_lanes, vector};

pub const CHUNK_BYTES: usize = 4 * CHUNK_LANES;
pub const WINDOW_BYTES: usize = 2 * CHUNK_BYTES;
const STEPS: Chunk = Chunk([0, 4, 8, 12, 16, 20, 24, 28, 32, 36, 40, 44, 48, 52, 56, 60]);

/// The chunks of each shape, one bit each. A shape holds for any subset of a chunk's lanes too.
#[derive(Clone, Copy, Default)]
pub struct Shapes {
    /// Lane `l` is at the chunk's start plus `4 * l`.
    pub runs: u64,
    /// Every lane is at the start.
    pub broadcasts: u64,
    /// Every access lies within [`WINDOW_BYTES`] of the start.
    pub windows: u64,
    pub scattered: u64,
}

pub struct Places {
    pub lanes: Lanes,
    /// From the first chunk that may have any of those lanes to the last.
    pub chunks: Range<usize>,
    pub shapes: Shapes,
    /// The chunks that have all their lanes, one bit each.
    pub whole: u64,
    pub starts: [u32; MAX_CHUNKS],
    /// By chunk. An absent lane has the offset of one that is present.
    pub offsets: Vec<Chunk>,
}

impl Default for Places {
    fn default() -> Self {
        let (lanes, shapes) = Default::default();
        Places {
            lanes,
            chunks: 0..0,
            shapes,
            whole: 0,
            starts: [0; MAX_CHUNKS],
            offsets: Vec::new(),
        }
    }
}

impl Shapes {
    #[inline(always)]
    pub fn all(self) -> u64 {
        self.runs | self.broadcasts | self.windows | self.scattered
    }
}

/// A permute of two vectors is one instruction only where a vector holds a whole chunk.
#[inline(always)]
pub fn permutes_windows<S: Simd>(_: S) -> bool {
    S::u32s::LEN == CHUNK_LANES
}

impl Places {
    /// Places the lanes that `offsets_of` returns for each chunk, with their offsets.
    #[inline(always)]
    pub fn set<S: Simd>(
        &mut self,
        simd: S,
        chunks: Range<usize>,
        bytes: usize,
        mut offsets_of: impl FnMut(usize) -> (ChunkMask, u32x16<S>),
    ) {
        if self.offsets.len() < chunks.end {
            self.offsets.resize(chunks.end, Chunk::default());
        }
        self.lanes = Lanes::NONE;
        let (mut shapes, kept) = (Shapes::default(), &mut self.offsets[chunks.clone()]);
        let mut whole = 0;
        for (chunk, kept) in (chunks.start..MAX_CHUNKS).zip(kept) {
            let (lanes, mut offsets) = offsets_of(chunk);
            let (first, start);
            if lanes == ChunkMask::MAX {
                first = offsets.to_array()[0];
                start = first;
                whole |= 1 << chunk;
            } else if lanes != 0 {
                let leader = lanes.trailing_zeros() as usize % CHUNK_LANES;
                first = offsets.to_array()[leader];
                start = first.wrapping_sub(STEPS.0[leader]);
                let present = mask32x16::from_bitmask(simd, lanes.into());
                offsets = present.select(offsets, u32x16::splat(simd, first));
            } else {
                continue;
            }
            offsets.store_array(&mut kept.0);
            self.lanes.chunks_mut()[chunk] = lanes;
            self.starts[chunk] = if lanes & !equal_lanes(offsets, vector(simd, &STEPS) + start) == 0
            {
                shapes.runs |= 1 << chunk;
                start
            } else if equal_lanes(offsets, first) == ChunkMask::MAX {
                shapes.broadcasts |= 1 << chunk;
                first
            } else if let Some(start) = window_around(simd, offsets, first, bytes) {
                shapes.windows |= 1 << chunk;
                start
            } else {
                shapes.scattered |= 1 << chunk;
                first
            };
        }
        (self.shapes, self.whole, self.chunks) = (shapes, whole, chunks);
    }

    /// As [`Self::set`], for the offsets of `lows` past `base`, but quicker. It works only if every
    /// chunk is whole and a run, and `flaws` gives zeros for each. Returns the highest start, and
    /// all the starts ored together.
    #[inline(always)]
    pub fn set_runs<S: Simd>(
        &mut self,
        simd: S,
        lanes: &Lanes,
        (lows, base): (&[Chunk], u32),
        flaws: impl Fn(usize) -> u32x16<S>,
    ) -> Option<(u32, u32)> {
        let (chunks, steps) = (lanes.chunk_span(simd), vector(simd, &STEPS));
        let (whole, lows) = (bits_of(chunks.clone()), &lows[chunks.clone()]);
        let [first, second, ..] = lows[0].0;
        if lanes.chunks_equal_to(simd, ChunkMask::MAX) != whole || second.wrapping_sub(first) != 4 {
            return None;
        }
        let kept =
            self.offsets.get_mut(chunks.clone())?.iter_mut().zip(&mut self.starts[chunks.clone()]);
        let (mut amiss, mut highest, mut any_bits) = (u32x16::splat(simd, 0), 0, 0);
        for ((chunk, lows), (kept, start)) in chunks.clone().zip(lows).zip(kept) {
            *start = lows.0[0].wrapping_sub(base);
            (highest, any_bits) = (highest.max(*start), any_bits | *start);
            let run = steps + *start;
            amiss |= flaws(chunk) | ((run + base) ^ vector(simd, lows));
            run.store_array(&mut kept.0);
        }
        (self.lanes, self.chunks, self.whole) = (*lanes, chunks, whole);
        self.shapes = Shapes { runs: whole, ..Shapes::default() };
        (equal_lanes(amiss, 0) == ChunkMask::MAX).then_some((highest, any_bits))
    }

    /// Places these lanes side by side, lane 0 at offset 0.
    #[inline(always)]
    pub fn line_up<S: Simd>(&mut self, simd: S, lanes: &Lanes, bytes: usize) {
        let steps = (vector(simd, &STEPS) >> 2) * bytes as u32;
        self.set(
            simd,
            lanes.chunk_span(simd),
            bytes,
            #[inline(always)]
            |chunk| (lanes.chunks()[chunk], steps + (chunk * CHUNK_LANES * bytes) as u32),
        );
    }

    #[inline(always)]
    pub fn offset(&self, lane: usize) -> usize {
        bytemuck::cast_slice::<Chunk, u32>(&self.offsets)[lane] as usize
    }

    /// Whether no offset is below this one.
    pub fn are_from(&self, first: usize) -> bool {
        let is_from = |chunk: usize| match self.common_offset(chunk) {
            Some(offset) => offset >= first,
            None => self.offsets[chunk].0.iter().all(|&offset| offset as usize >= first),
        };
        first == 0 || ones(self.shapes.all()).all(is_from)
    }

    /// Whether a power of two divides every offset.
    pub fn are_multiples_of(&self, bytes: usize) -> bool {
        let offsets = ones(self.shapes.all()).flat_map(|chunk| &self.offsets[chunk].0);
        offsets.fold(0, |all, offset| all | offset) as usize & (bytes - 1) == 0
    }

    #[inline(always)]
    pub fn lanes_in(&self, chunk: usize) -> impl Iterator<Item = usize> {
        ones(self.lanes.chunks()[chunk]).map(move |lane| CHUNK_LANES * chunk + lane)
    }

    /// Calls back with each lane of a subset, and its offset.
    #[inline(always)]
    pub fn for_each(&self, lanes: &Lanes, mut visit: impl FnMut(usize, usize)) {
        for chunk in ones(self.shapes.all()) {
            let (first, offsets) = (CHUNK_LANES * chunk, &self.offsets[chunk].0);
            let mask = lanes.chunks()[chunk];
            if mask == ChunkMask::MAX {
                (first..).zip(offsets).for_each(|(lane, &offset)| visit(lane, offset as usize));
            } else {
                ones(mask).for_each(|lane| visit(first + lane, offsets[lane] as usize));
            }
        }
    }

    /// Calls back with the offset of each lane, and its word of a plane.
    #[inline(always)]
    pub fn for_each_word(&self, plane: &[Chunk], mut visit: impl FnMut(usize, u32)) {
        for chunk in ones(self.shapes.all()) {
            let (offsets, words) = (&self.offsets[chunk].0, &plane[chunk].0);
            match self.lanes.chunks()[chunk] {
                ChunkMask::MAX => {
                    offsets.iter().zip(words).for_each(|(&at, &word)| visit(at as usize, word))
                }
                mask => ones(mask).for_each(|lane| visit(offsets[lane] as usize, words[lane])),
            }
        }
    }

    /// The offset of a chunk whose lanes are all at the same place.
    #[inline(always)]
    pub fn common_offset(&self, chunk: usize) -> Option<usize> {
        (self.shapes.broadcasts >> chunk & 1 != 0).then(|| self.starts[chunk] as usize)
    }

    /// Calls back with the first lane, the count and the offset of each run of adjacent accesses.
    #[inline(always)]
    pub fn for_each_run<E>(
        &self,
        bytes: usize,
        mut visit: impl FnMut(usize, usize, usize) -> Result<(), E>,
    ) -> Result<(), E> {
        for chunk in ones(self.shapes.all()) {
            if (self.shapes.runs & self.whole) >> chunk & 1 != 0 && bytes == 4 {
                visit(CHUNK_LANES * chunk, CHUNK_LANES, self.starts[chunk] as usize)?;
                continue;
            }
            let (mask, offsets) = (u32::from(self.lanes.chunks()[chunk]), &self.offsets[chunk].0);
            let adjacent = (1..CHUNK_LANES).fold(0, |bits, lane| {
                let step = offsets[lane].wrapping_sub(offsets[lane - 1]);
                bits | u32::from(step == bytes as u32) << lane
            });
            let continues = adjacent & mask & mask << 1;
            for lane in ones(mask & !continues) {
                let count = 1 + (continues >> (lane + 1)).trailing_ones() as usize;
                visit(CHUNK_LANES * chunk + lane, count, offsets[lane] as usize)?;
            }
        }
        Ok(())
    }
}

#[inline(always)]
fn window_around<S: Simd>(simd: S, offsets: u32x16<S>, one: u32, bytes: usize) -> Option<u32> {
    let reach = (WINDOW_BYTES - bytes.next_multiple_of(4)) as u32;
    // Finding the lowest offset is slow, and most scattered chunks are plainly so without it.
    if !permutes_windows(simd) || !(offsets - one + reach).simd_le(2 * reach).all_true() {
        return None;
    }
    let start = offsets.reduce_min();
    (offsets - start).simd_le(reach).all_true().then_some(start)
}
