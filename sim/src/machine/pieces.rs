//! Finds where a warp's lanes go in one memory, and moves their bytes, sixteen lanes at a time.

use fearless_simd::prelude::*;
use fearless_simd::u32x16;
use warpsift_arith::{CHUNK_LANES, Chunk};
use warpsift_ir::{Access, Buffer, Operand, Reg};

use super::state::Warp;
use crate::bits::{bitmap_words, lowest, span};
use crate::code::plane;
use crate::detect::Mark;
use crate::detect::screen::{Piece, Shape};
use crate::exec::chunk::{ChunkMask, blend, equal_lanes, high_of, vector};
use crate::memory::{Global, is_written};

const LANE_NUMBERS: Chunk = Chunk([0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15]);

/// Room for the pieces of one access.
#[derive(Default)]
pub(super) struct Pieces([Piece; 64 / CHUNK_LANES]);

impl Pieces {
    /// Given the lowest lane's address, its offset and the length of its memory. `None` unless all
    /// the lanes are aligned, and in that memory.
    #[inline(always)]
    pub fn find<S: Simd>(
        &mut self,
        simd: S,
        warp: &Warp,
        lanes: u64,
        access: &Access,
        (address, offset, length): (u64, usize, usize),
    ) -> Option<&[Piece]> {
        let (first, size) = (lowest(lanes), access.bytes());
        let (last, misalignment) =
            (u32::try_from(length - size).ok()?, u32::from(access.align.max(1)) - 1);
        let lows = warp.registers.chunks(plane(access.address.low));
        let highs = access
            .address
            .space
            .is_wide()
            .then(|| warp.registers.chunks(plane(access.address.high)));
        let word = |chunks: &[Chunk]| u64::from(chunks[first / CHUNK_LANES].0[first % CHUNK_LANES]);
        // What a lane's registers would hold for the memory's first byte.
        let base = (highs.map_or(0, word) << 32 | word(lows)).wrapping_sub(offset as u64);
        let (mut count, mut is_good) = (0, address as u32 & misalignment == 0);
        for (chunk, low) in lows.iter().enumerate() {
            let active = (lanes >> (chunk * CHUNK_LANES)) as ChunkMask;
            if active == 0 {
                continue;
            }
            let words = vector(simd, low);
            let offsets = words - base as u32;
            let mut good = offsets.simd_le(last).to_bitmask() as ChunkMask
                & equal_lanes((offsets ^ offset as u32) & misalignment, 0);
            if let Some(highs) = highs {
                good &= equal_lanes(vector(simd, &highs[chunk]), high_of(simd, words, base));
            }
            is_good &= active & !good == 0;
            let start = low.0[lowest(active.into()) % CHUNK_LANES];
            let run = vector(simd, &LANE_NUMBERS) * size as u32 + start;
            let shape = if active & equal_lanes(words, run) == ChunkMask::MAX {
                Shape::Run
            } else if active & !equal_lanes(words, start) == 0 {
                Shape::Same
            } else {
                Shape::Scattered
            };
            let (offsets, start) = (offsets.into(), start.wrapping_sub(base as u32));
            self.0[count] = Piece { offsets, start, lanes: active, chunk: chunk as u8, shape };
            count += 1;
        }
        is_good.then(|| &self.0[..count])
    }
}

#[inline(always)]
fn each_range(pieces: &[Piece], size: usize, mut visit: impl FnMut(usize, usize)) {
    for piece in pieces {
        piece.each_range(
            size,
            #[inline(always)]
            |_, offset, length| visit(offset, length),
        );
    }
}

#[inline(always)]
pub(super) fn are_unmarked(marks: &[Mark], pieces: &[Piece], size: usize) -> bool {
    let mut is_clean = true;
    each_range(
        pieces,
        size,
        #[inline(always)]
        |offset, length| {
            is_clean &= Mark::are_clean(&marks[offset / 4..(offset + length).div_ceil(4)])
        },
    );
    is_clean
}

pub(super) fn are_written(buffer: &Buffer, pieces: &[Piece], size: usize) -> bool {
    let mut are_all = true;
    each_range(pieces, size, |offset, length| {
        are_all &= is_written(buffer, offset..offset + length)
    });
    are_all
}

/// Readies shared memory for values with no marks.
#[inline(always)]
pub(super) fn unmark(marks: &mut [Mark], pieces: &[Piece], size: usize) {
    each_range(
        pieces,
        size,
        #[inline(always)]
        |offset, length| match &mut marks[offset / 4..(offset + length).div_ceil(4)] {
            marks if Mark::are_clean(marks) => {}
            [mark] if length == 4 => *mark = Mark::CLEAN,
            marks if (offset | length).is_multiple_of(4) => marks.fill(Mark::CLEAN),
            marks => {
                for (word, mark) in (offset / 4..).zip(marks) {
                    let start = offset.saturating_sub(4 * word);
                    *mark = mark.keep(!span(start, offset + length - 4 * word - start) as u32);
                }
            }
        },
    );
}

/// The same for a buffer.
pub(super) fn will_write(memory: &mut Global, index: usize, pieces: &[Piece], size: usize) {
    each_range(pieces, size, |offset, length| {
        memory.will_write(index, offset..offset + length);
        if let Some(bits) = &mut memory.buffers[index].unwritten {
            for (line, bytes) in bitmap_words(offset..offset + length) {
                bits.as_raw_mut_slice()[line] &= !bytes;
            }
        }
    });
}

#[inline(always)]
pub(super) fn load<S: Simd>(
    simd: S,
    warp: &mut Warp,
    lanes: u64,
    regs: &[Reg],
    memory: &[u8],
    pieces: &[Piece],
    size: usize,
) {
    for (word, &reg) in regs.iter().enumerate() {
        let (chunks, bytes) = (warp.registers.chunks_mut(reg), &memory[4 * word..]);
        for piece in pieces {
            let into = &mut chunks[usize::from(piece.chunk)];
            match size {
                1 => gather::<_, 1>(simd, into, piece, bytes),
                2 => gather::<_, 2>(simd, into, piece, bytes),
                4 if piece.shape == Shape::Run => {
                    *into =
                        bytemuck::pod_read_unaligned(&bytes[piece.offset()..][..size_of::<Chunk>()])
                }
                _ => gather::<_, 4>(simd, into, piece, bytes),
            }
        }
        if warp.marks.any() {
            warp.marks.set(reg, lanes, Mark::CLEAN);
        }
    }
}

/// No two lanes may store to the same bytes. Returns whether any byte changed.
#[inline(always)]
pub(super) fn store(
    warp: &Warp,
    words: &[Operand],
    memory: &mut [u8],
    pieces: &[Piece],
    size: usize,
) -> bool {
    let mut has_changed = false;
    for (word, &operand) in words.iter().enumerate() {
        let (chunks, bytes) = (warp.registers.chunks(plane(operand)), &mut memory[4 * word..]);
        for piece in pieces {
            let from = &chunks[usize::from(piece.chunk)];
            has_changed |= match size {
                1 => scatter::<1>(from, piece, bytes),
                2 => scatter::<2>(from, piece, bytes),
                4 if piece.shape == Shape::Run => {
                    let into = &mut bytes[piece.offset()..][..size_of::<Chunk>()];
                    let old: Chunk = bytemuck::pod_read_unaligned(into);
                    into.copy_from_slice(bytemuck::bytes_of(from));
                    old.0.iter().zip(&from.0).fold(0, |bits, (old, new)| bits | old ^ new) != 0
                }
                _ => scatter::<4>(from, piece, bytes),
            };
        }
    }
    has_changed
}

#[inline(always)]
fn gather<S: Simd, const BYTES: usize>(simd: S, into: &mut Chunk, piece: &Piece, bytes: &[u8]) {
    let word = |offset: usize| {
        let mut word = [0; 4];
        word[..BYTES].copy_from_slice(&bytes[offset..offset + BYTES]);
        u32::from_le_bytes(word)
    };
    if piece.shape == Shape::Same {
        blend(simd, into, piece.lanes, u32x16::splat(simd, word(piece.offset())));
    } else {
        piece.each_lane(|lane, offset| into.0[lane] = word(offset));
    }
}

/// Returns whether any byte changed.
#[inline(always)]
fn scatter<const BYTES: usize>(from: &Chunk, piece: &Piece, bytes: &mut [u8]) -> bool {
    let mut has_changed = false;
    piece.each_lane(|lane, offset| {
        let (old, new) = (&mut bytes[offset..offset + BYTES], &from.0[lane].to_le_bytes()[..BYTES]);
        has_changed |= old != new;
        old.copy_from_slice(new);
    });
    has_changed
}
