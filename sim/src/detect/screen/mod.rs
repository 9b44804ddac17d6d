//! Screens: cheap stand-ins for the shadow of a memory in which nothing is worth reporting.
//!
//! A screen admits an access only if the shadow would have had nothing to say of it. It keeps far
//! too little to report anything, so when it refuses one, the run starts again with a shadow.

mod buffer;
mod shared;

use warpsift_arith::CHUNK_LANES;

pub use buffer::BufferScreen;
pub use shared::SharedScreen;

use super::{Commutes, LINE_BYTES, Record};
use crate::bits::{lowest, ones};
use crate::exec::chunk::ChunkMask;
use crate::order::{Clock, Who};
use crate::plan::Plan;

/// A CTA with more warps is not screened.
pub const MOST_WARPS: usize = 63;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Shape {
    /// All its lanes touch the same bytes.
    #[default]
    Same,
    /// All sixteen lanes take part, and each starts where the one before ends.
    Run,
    Scattered,
}

/// An access by up to sixteen adjacent lanes of a warp.
#[derive(Clone, Copy, Default)]
pub struct Piece {
    pub offsets: [u32; CHUNK_LANES],
    /// That of its lowest lane.
    pub start: u32,
    pub lanes: ChunkMask,
    /// Which sixteen.
    pub chunk: u8,
    pub shape: Shape,
}

/// What the pieces of one instruction have in common.
#[derive(Clone, Copy)]
pub struct Toucher<'a> {
    pub who: Who,
    /// All the lanes that its warp has.
    pub all: u64,
    pub plan: &'a Plan,
    pub time: u32,
    /// What its lanes know, of accesses to this space.
    pub clock: &'a Clock,
    pub size: usize,
    pub writes: bool,
}

/// A screen's answer to a relaxed atomic.
#[derive(PartialEq)]
pub enum Admission {
    Refused,
    Admitted,
    /// Admitted, but another schedule could give another result.
    Contended,
}

impl Piece {
    /// The lanes of a record in one line.
    pub fn of_record(record: &Record, line: usize) -> impl Iterator<Item = Piece> + use<> {
        let mut offsets = [[0; CHUNK_LANES]; 64 / CHUNK_LANES];
        for (lane, start) in record.starts() {
            offsets[lane / CHUNK_LANES][lane % CHUNK_LANES] = (line * LINE_BYTES + start) as u32;
        }
        let (all, shape) =
            (record.lanes, if record.stride == 0 { Shape::Same } else { Shape::Scattered });
        let pieces = (0..).zip(offsets).map(move |(chunk, offsets)| {
            let lanes = (all >> (usize::from(chunk) * CHUNK_LANES)) as ChunkMask;
            Piece {
                offsets,
                start: offsets[lowest(lanes.into()) % CHUNK_LANES],
                lanes,
                chunk,
                shape,
            }
        });
        pieces.filter(|piece| piece.lanes != 0)
    }

    /// The part of it that these lanes of the warp make.
    #[inline(always)]
    pub fn only(&self, lanes: u64) -> Option<Piece> {
        let lanes = self.lanes & (lanes >> self.first_lane()) as ChunkMask;
        let is_broken = lanes != self.lanes && self.shape == Shape::Run;
        let shape = if is_broken { Shape::Scattered } else { self.shape };
        (lanes != 0).then(|| Piece {
            lanes,
            shape,
            start: self.offsets[lowest(lanes.into())],
            ..*self
        })
    }

    #[inline(always)]
    pub fn first_lane(&self) -> usize {
        usize::from(self.chunk) * CHUNK_LANES
    }

    #[inline(always)]
    pub fn offset(&self) -> usize {
        self.start as usize
    }

    /// Each of its lanes, counted within the sixteen, and that lane's offset.
    #[inline(always)]
    pub fn each_lane(&self, mut visit: impl FnMut(usize, usize)) {
        if self.lanes == ChunkMask::MAX {
            for (lane, &offset) in self.offsets.iter().enumerate() {
                visit(lane, offset as usize);
            }
        } else {
            for lane in ones(self.lanes).map(|lane| lane % CHUNK_LANES) {
                visit(lane, self.offsets[lane] as usize);
            }
        }
    }

    /// Each range that it touches: its lowest lane within the sixteen, its start and its length.
    #[inline(always)]
    pub fn each_range(&self, size: usize, mut visit: impl FnMut(usize, usize, usize)) {
        match self.shape {
            Shape::Same => visit(lowest(self.lanes.into()), self.offset(), size),
            Shape::Run => visit(0, self.offset(), size * CHUNK_LANES),
            Shape::Scattered => self.each_lane(
                #[inline(always)]
                |lane, offset| visit(lane, offset, size),
            ),
        }
    }
}
