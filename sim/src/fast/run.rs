//! Accesses of adjacent lanes to adjacent bytes, and how they fall into lines.

use std::ops::Range;

pub const LINE_BYTES: usize = 64;
/// A buffer that is written is lent in blocks of this many lines.
pub const BLOCK_LINES: usize = 1 << 10;

/// Adjacent accesses by adjacent lanes.
#[derive(Clone)]
pub struct Run {
    pub buffer: usize,
    pub bytes: Range<usize>,
    pub first_lane: usize,
    pub lane_bytes: usize,
}

/// Byte `b` of a line belongs to lane `(b - start) / bytes`.
#[derive(Clone, Copy, PartialEq)]
pub struct Owners {
    start: i32,
    bytes: u32,
}

impl Run {
    #[inline(always)]
    pub fn of_lane(buffer: usize, lane: usize, offset: usize, bytes: usize) -> Self {
        Run::of_lanes(buffer, lane, 1, offset, bytes)
    }

    #[inline(always)]
    pub fn of_lanes(buffer: usize, first: usize, count: usize, offset: usize, each: usize) -> Self {
        Run { buffer, bytes: offset..offset + count * each, first_lane: first, lane_bytes: each }
    }

    /// For each line that it falls in: the line's index, and the bytes within it.
    #[inline(always)]
    pub fn pieces(&self) -> impl Iterator<Item = (usize, Range<usize>)> {
        (self.bytes.start / LINE_BYTES..self.bytes.end.div_ceil(LINE_BYTES)).map(|line| {
            let start = line * LINE_BYTES;
            (line, self.bytes.start.saturating_sub(start)..LINE_BYTES.min(self.bytes.end - start))
        })
    }

    #[inline(always)]
    pub fn owners(&self, line: usize) -> Owners {
        let lane_zero = self.bytes.start.wrapping_sub(self.first_lane * self.lane_bytes);
        let start = lane_zero.wrapping_sub(line * LINE_BYTES) as i32;
        Owners { start, bytes: self.lane_bytes as u32 }
    }

    /// Where a piece lies among the run's own bytes.
    #[inline(always)]
    pub fn part(&self, line: usize, piece: &Range<usize>) -> Range<usize> {
        let start = line * LINE_BYTES + piece.start - self.bytes.start;
        start..start + piece.len()
    }
}

impl Owners {
    #[inline(always)]
    pub fn lane(self, byte: usize) -> usize {
        ((byte as i32 - self.start) as u32 / self.bytes) as usize
    }

    /// The largest power of two of bytes, up to 16, that no lane's access splits.
    #[inline(always)]
    pub fn shift(self) -> u8 {
        (self.start as u32 | self.bytes | 16).trailing_zeros() as u8
    }
}

/// The common lengths are spared a call to the C library.
#[inline(always)]
pub fn copy_piece(into: &mut [u8], from: &[u8]) {
    match into.len() {
        LINE_BYTES => into[..LINE_BYTES].copy_from_slice(&from[..LINE_BYTES]),
        4 => into[..4].copy_from_slice(&from[..4]),
        _ => into.copy_from_slice(from),
    }
}
