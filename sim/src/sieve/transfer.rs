//! Moves words between planes and memory, a chunk of lanes at a time where their offsets allow.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, mask32x16, u8x64, u32x16};
use warpsift_arith::{CHUNK_LANES, Chunk};

use super::lanes::{Lanes, low_bits};
use crate::exec::chunk::{ChunkMask, blend, equal_lanes, ones, vector};

const CHUNK_BYTES: usize = 4 * CHUNK_LANES;
pub const WINDOW_BYTES: usize = 2 * CHUNK_BYTES;
const STEPS: Chunk = Chunk([0, 4, 8, 12, 16, 20, 24, 28, 32, 36, 40, 44, 48, 52, 56, 60]);

/// How the offsets of a chunk's lanes lie. It holds for any subset of those lanes too.
#[derive(Clone, Copy, Default)]
enum Shape {
    /// Lane `l` is at this offset plus `4 * l`.
    Run(u32),
    Same(u32),
    /// Every access lies within [`WINDOW_BYTES`] of this offset.
    Window(u32),
    #[default]
    Scattered,
}

/// Where in one block of memory the lanes of an access go.
#[derive(Default)]
pub struct Places {
    pub lanes: Lanes,
    /// The chunks that have any of those lanes.
    pub chunks: Range<usize>,
    /// By chunk. An absent lane has the offset of one that is present.
    offsets: Vec<Chunk>,
    shapes: Vec<Shape>,
}

/// One word of an access: bytes `at..at + width` of each lane's.
#[derive(Clone, Copy)]
pub struct Word {
    pub at: usize,
    pub width: usize,
}

impl Word {
    #[inline(always)]
    pub fn of(index: usize, bytes: usize) -> Word {
        Word { at: 4 * index, width: 4.min(bytes - 4 * index) }
    }

    /// The bits of a register that it fills.
    #[inline(always)]
    pub fn mask(self) -> u32 {
        low_bits(8 * self.width) as u32
    }

    pub fn bytes_from(self, offset: usize) -> Range<usize> {
        offset + self.at..offset + self.at + self.width
    }
}

impl Places {
    /// Starts again with no lanes.
    pub fn begin(&mut self, chunks: Range<usize>) {
        if self.offsets.len() < chunks.end {
            self.offsets.resize(chunks.end, Chunk::default());
            self.shapes.resize(chunks.end, Shape::Scattered);
        }
        (self.lanes, self.chunks) = (Lanes::NONE, chunks);
    }

    /// Adds some lanes of a chunk, and returns the offsets as they are kept.
    #[inline(always)]
    pub fn add<S: Simd>(
        &mut self,
        simd: S,
        chunk: usize,
        lanes: ChunkMask,
        offsets: u32x16<S>,
        bytes: u32,
    ) -> u32x16<S> {
        let leader = lanes.trailing_zeros() % CHUNK_LANES as u32;
        let first = offsets.to_array()[leader as usize];
        let present = mask32x16::from_bitmask(simd, lanes.into());
        let offsets = present.select(offsets, u32x16::splat(simd, first));
        let start = first.wrapping_sub(4 * leader);
        self.shapes[chunk] = if equal_lanes(offsets, first) == ChunkMask::MAX {
            Shape::Same(first)
        } else if lanes & !equal_lanes(offsets, vector(simd, &STEPS) + start) == 0 {
            Shape::Run(start)
        } else {
            window(simd, offsets, bytes)
        };
        offsets.store_array(&mut self.offsets[chunk].0);
        self.lanes.chunks_mut()[chunk] = lanes;
        offsets
    }

    #[inline(always)]
    pub fn offsets(&self) -> &[Chunk] {
        &self.offsets
    }

    #[inline(always)]
    pub fn offset(&self, lane: usize) -> usize {
        bytemuck::cast_slice::<Chunk, u32>(&self.offsets)[lane] as usize
    }

    #[inline(always)]
    pub fn lanes_in(&self, chunk: usize) -> impl Iterator<Item = usize> {
        ones(self.lanes.chunks()[chunk]).map(move |lane| CHUNK_LANES * chunk + lane)
    }

    /// The offset of a chunk in which every lane is present, and at the same place.
    #[inline(always)]
    pub fn common_offset(&self, chunk: usize) -> Option<usize> {
        match (self.shapes[chunk], self.lanes.chunks()[chunk]) {
            (Shape::Same(offset), ChunkMask::MAX) => Some(offset as usize),
            _ => None,
        }
    }

    #[inline(always)]
    fn each<'a>(&'a self, lanes: &'a Lanes) -> impl Iterator<Item = (&'a Chunk, Shape, ChunkMask)> {
        let chunks = self.chunks.clone();
        let parts = self.offsets[chunks.clone()].iter().zip(&self.shapes[chunks.clone()]);
        parts.zip(&lanes.chunks()[chunks]).map(|((offsets, &shape), &mask)| (offsets, shape, mask))
    }

    /// Calls back with the first lane, the count and the offset of each run of adjacent accesses.
    #[inline(always)]
    pub fn for_each_run<E>(
        &self,
        bytes: usize,
        mut visit: impl FnMut(usize, usize, usize) -> Result<(), E>,
    ) -> Result<(), E> {
        for (chunk, (offsets, shape, mask)) in self.chunks.clone().zip(self.each(&self.lanes)) {
            let adjacent = match shape {
                Shape::Run(_) if bytes == 4 => u32::MAX,
                Shape::Run(_) | Shape::Same(_) => 0,
                _ => offsets.0.windows(2).rev().fold(0, |bits, pair| {
                    (bits | u32::from(pair[1].wrapping_sub(pair[0]) as usize == bytes)) << 1
                }),
            };
            let continues = adjacent & u32::from(mask) & u32::from(mask) << 1;
            for lane in ones(u32::from(mask) & !continues) {
                let count = 1 + (continues >> (lane + 1)).trailing_ones() as usize;
                visit(CHUNK_LANES * chunk + lane, count, offsets.0[lane] as usize)?;
            }
        }
        Ok(())
    }

    pub fn load(&self, level: Level, memory: &[u8], word: Word, lanes: &Lanes, into: &mut [Chunk]) {
        let (memory, into) = (&memory[word.at..], &mut into[self.chunks.clone()]);
        let kept = word.mask();
        dispatch!(level, simd => {
            for ((offsets, shape, mask), into) in self.each(lanes).zip(into) {
                if mask == ChunkMask::MAX {
                    (gather(simd, memory, offsets, shape) & kept).store_array(&mut into.0);
                } else if mask != 0 {
                    blend(simd, into, mask, gather(simd, memory, offsets, shape) & kept);
                }
            }
        });
    }

    pub fn store(
        &self,
        level: Level,
        memory: &mut [u8],
        word: Word,
        lanes: &Lanes,
        from: &[Chunk],
    ) {
        let (memory, from) = (&mut memory[word.at..], &from[self.chunks.clone()]);
        dispatch!(level, simd => {
            for ((offsets, shape, mask), from) in self.each(lanes).zip(from) {
                if let (Shape::Run(start), 4) = (shape, word.width)
                    && let Some(run) = memory.get_mut(start as usize..start as usize + CHUNK_BYTES)
                {
                    let old = u8x64::from_slice(simd, run).bitcast();
                    let present = mask32x16::from_bitmask(simd, mask.into());
                    present.select(vector(simd, from), old).to_bytes().store_slice(run);
                } else {
                    scatter(memory, offsets, mask, word.width, from);
                }
            }
        });
    }
}

/// A permute of two vectors is one instruction only where a vector holds a whole chunk.
#[inline(always)]
pub fn permutes_windows<S: Simd>(_: S) -> bool {
    S::u32s::LEN == CHUNK_LANES
}

#[inline(always)]
fn window<S: Simd>(simd: S, offsets: u32x16<S>, bytes: u32) -> Shape {
    if !permutes_windows(simd) {
        return Shape::Scattered;
    }
    let start = offsets.reduce_min();
    let fits = (offsets - start).simd_le(WINDOW_BYTES as u32 - bytes.next_multiple_of(4));
    if fits.all_true() { Shape::Window(start) } else { Shape::Scattered }
}

/// The words at these byte offsets in a window.
#[inline(always)]
pub fn permute<S: Simd>(simd: S, window: &[u8], offsets: u32x16<S>) -> u32x16<S> {
    let (low, high) = window[..WINDOW_BYTES].split_at(CHUNK_BYTES);
    let indices = (offsets * 0x0101_0101 + 0x0302_0100).to_bytes();
    u8x64::from_slice(simd, low)
        .concat_swizzle_dyn(u8x64::from_slice(simd, high), indices)
        .bitcast()
}

#[inline(always)]
fn gather<S: Simd>(simd: S, memory: &[u8], offsets: &Chunk, shape: Shape) -> u32x16<S> {
    let slice = |start: u32, bytes: usize| memory.get(start as usize..start as usize + bytes);
    match shape {
        Shape::Run(start) if let Some(run) = slice(start, CHUNK_BYTES) => {
            u8x64::from_slice(simd, run).bitcast()
        }
        Shape::Same(offset) => u32x16::splat(simd, word_at(memory, offset as usize)),
        Shape::Window(start)
            if permutes_windows(simd)
                && let Some(window) = slice(start, WINDOW_BYTES) =>
        {
            permute(simd, window, vector(simd, offsets) - start)
        }
        _ => {
            let mut words = [0; CHUNK_LANES];
            for (word, &offset) in words.iter_mut().zip(&offsets.0) {
                *word = word_at(memory, offset as usize);
            }
            u32x16::load_array(simd, words)
        }
    }
}

/// Zeros stand for bytes past the end, which a narrow access masks off.
#[inline(always)]
pub fn word_at(memory: &[u8], offset: usize) -> u32 {
    #[cold]
    fn tail(bytes: &[u8]) -> u32 {
        bytes.iter().rev().fold(0, |word, &byte| word << 8 | u32::from(byte))
    }
    match memory.get(offset..offset + 4) {
        Some(bytes) => bytemuck::pod_read_unaligned(bytes),
        None => tail(&memory[offset..]),
    }
}

#[inline(always)]
fn scatter(memory: &mut [u8], offsets: &Chunk, mask: ChunkMask, width: usize, from: &Chunk) {
    for lane in ones(mask) {
        put_word(&mut memory[offsets.0[lane] as usize..], width, from.0[lane]);
    }
}

#[inline(always)]
pub fn put_word(memory: &mut [u8], width: usize, word: u32) {
    let bytes = word.to_le_bytes();
    match width {
        4 => memory[..4].copy_from_slice(&bytes),
        3 => memory[..3].copy_from_slice(&bytes[..3]),
        2 => memory[..2].copy_from_slice(&bytes[..2]),
        _ => memory[0] = bytes[0],
    }
}
