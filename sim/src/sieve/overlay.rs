//! One worker's view of global memory: the bytes as they were when its batch began, under the
//! lines that its current CTA has touched. Races within a CTA are found here, and those between
//! CTAs when the lines are committed.
//!
//! A buffer that has only been read is not tracked at all. Once it is also written, the launch
//! starts again with that buffer tracked from the start.

use std::ops::Range;

use hashbrown::HashTable;
use warpsift_ir::Buffer;

use super::order::{Cell, Kind, Order, Stamp, bits_of};
use super::reductions::Reductions;
use super::{Doubt, Proved, doubt_unless};
use crate::bits::ones;
use crate::code::Pc;

pub const LINE_BYTES: usize = 64;
/// Stands for a store's `Pc` when bytes are not simply the value of one step.
pub const SEVERAL_STORES: Pc = Pc::MAX;

#[derive(Clone, Copy, PartialEq)]
pub enum Use {
    Unused,
    Read,
    Tracked,
}

/// What one CTA did to 64 bytes of a buffer. The masks have a bit for each byte.
#[derive(Clone, Copy)]
pub struct Line {
    pub data: [u8; LINE_BYTES],
    pub buffer: u32,
    pub index: u32,
    pub written: u64,
    pub read: u64,
    /// No write may touch these, and no access at all may touch the sealed ones.
    frozen: u64,
    sealed: u64,
    /// The step that wrote all of `written`, and never changed a byte of it.
    pub store: Pc,
    history: History,
}

#[derive(Clone, Copy)]
enum History {
    /// Every access so far gave each byte to the same lane, so none raced.
    Owned { owners: Owners, read_at: u32, written_at: u32 },
    /// The first of its cells, each for `1 << shift` bytes.
    Cells { first: u32, shift: u8 },
}

/// Byte `b` of a line belongs to lane `(b - start) / bytes`.
#[derive(Clone, Copy, PartialEq)]
struct Owners {
    start: i32,
    bytes: u32,
}

/// Adjacent accesses by adjacent lanes.
#[derive(Clone)]
pub struct Run {
    pub buffer: usize,
    pub bytes: Range<usize>,
    pub first_lane: usize,
    pub lane_bytes: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Writing {
    /// It commutes with stores of the same bytes by this step.
    EqualTo(Pc),
    /// A write of this kind, whatever the bytes.
    As(Kind),
    /// Nothing else in the launch may touch its bytes.
    Alone,
}

pub struct Overlay {
    pub uses: Vec<Use>,
    /// Of every CTA since the last commit. The table has those of the current one.
    pub lines: Vec<Line>,
    table: HashTable<u32>,
    pub reductions: Reductions,
    pub order: Order,
    cells: Vec<Cell>,
}

fn hash(buffer: u32, index: u32) -> u64 {
    (u64::from(buffer) << 32 | u64::from(index)).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(26)
}

/// The bytes of a line that nothing had written when the batch began.
#[inline(always)]
pub fn unwritten_in(buffer: &Buffer, line: usize) -> u64 {
    buffer.unwritten.as_ref().map_or(0, |bits| bits.as_raw_slice()[line])
}

impl Run {
    #[inline(always)]
    pub fn of_lane(buffer: usize, lane: usize, offset: usize, bytes: usize) -> Self {
        Run { buffer, bytes: offset..offset + bytes, first_lane: lane, lane_bytes: bytes }
    }

    /// For each line that it falls in: the line's index, and the bytes within it.
    #[inline(always)]
    fn pieces(&self) -> impl Iterator<Item = (usize, Range<usize>)> {
        (self.bytes.start / LINE_BYTES..self.bytes.end.div_ceil(LINE_BYTES)).map(|line| {
            let start = line * LINE_BYTES;
            (line, self.bytes.start.saturating_sub(start)..LINE_BYTES.min(self.bytes.end - start))
        })
    }

    #[inline(always)]
    fn owners(&self, line: usize) -> Owners {
        let lane_zero = self.bytes.start.wrapping_sub(self.first_lane * self.lane_bytes);
        let start = lane_zero.wrapping_sub(line * LINE_BYTES) as i32;
        Owners { start, bytes: self.lane_bytes as u32 }
    }

    /// Where a piece lies among the run's own bytes.
    #[inline(always)]
    fn part(&self, line: usize, piece: &Range<usize>) -> Range<usize> {
        let start = line * LINE_BYTES + piece.start - self.bytes.start;
        start..start + piece.len()
    }
}

impl Line {
    #[inline(always)]
    fn new(run: &Run, index: usize) -> Self {
        Line {
            data: [0; LINE_BYTES],
            buffer: run.buffer as u32,
            index: index as u32,
            written: 0,
            read: 0,
            frozen: 0,
            sealed: 0,
            store: SEVERAL_STORES,
            history: History::Owned { owners: run.owners(index), read_at: 0, written_at: 0 },
        }
    }
}

impl Owners {
    fn lane(self, byte: usize) -> usize {
        ((byte as i32 - self.start) as u32 / self.bytes) as usize
    }

    /// The largest power of two of bytes, up to 16, that no lane's access splits.
    fn shift(self) -> u8 {
        (self.start as u32 | self.bytes | 16).trailing_zeros() as u8
    }
}

impl Overlay {
    pub fn new(uses: Vec<Use>, warp_width: usize) -> Self {
        Overlay {
            uses,
            lines: Vec::new(),
            table: HashTable::new(),
            reductions: Reductions::default(),
            order: Order::new(warp_width),
            cells: Vec::new(),
        }
    }

    pub fn begin_cta(&mut self) {
        self.table.clear();
        self.cells.clear();
        self.order.cta_meets();
    }

    /// Whether reads of the buffer must go through [`Self::read`].
    #[inline(always)]
    pub fn will_read(&mut self, buffer: usize) -> bool {
        if self.uses[buffer] == Use::Unused {
            self.uses[buffer] = Use::Read;
        }
        self.uses[buffer] == Use::Tracked
    }

    #[inline(always)]
    pub fn will_write(&mut self, buffer: usize) -> Proved {
        let old = std::mem::replace(&mut self.uses[buffer], Use::Tracked);
        doubt_unless(old != Use::Read, Doubt::Untracked(buffer as u32))
    }

    #[inline(always)]
    fn find(&self, buffer: u32, index: u32) -> Option<usize> {
        let is_it = |&slot: &u32| {
            let line = &self.lines[slot as usize];
            line.index == index && line.buffer == buffer
        };
        self.table.find(hash(buffer, index), is_it).map(|&slot| slot as usize)
    }

    #[inline(always)]
    fn slot(&mut self, run: &Run, line: usize) -> usize {
        match self.find(run.buffer as u32, line as u32) {
            Some(slot) => slot,
            None => self.add(Line::new(run, line)),
        }
    }

    #[inline(always)]
    fn add(&mut self, line: Line) -> usize {
        let (slot, own_hash) = (self.lines.len(), hash(line.buffer, line.index));
        self.lines.push(line);
        let lines = &self.lines;
        let rehash = |&slot: &u32| hash(lines[slot as usize].buffer, lines[slot as usize].index);
        self.table.insert_unique(own_hash, slot as u32, rehash);
        slot
    }

    /// The current CTA has no lines yet.
    pub fn is_untouched(&self) -> bool {
        self.table.is_empty()
    }

    /// Whether the current CTA has written the byte.
    #[inline(always)]
    pub fn has_written(&self, buffer: usize, offset: usize) -> bool {
        let slot = self.find(buffer as u32, (offset / LINE_BYTES) as u32);
        slot.is_some_and(|slot| self.lines[slot].written >> (offset % LINE_BYTES) & 1 != 0)
    }

    /// Records a read, and says whether the CTA itself wrote any of the bytes.
    #[inline]
    pub fn read(&mut self, run: &Run, freezes: bool) -> Proved<bool> {
        let mut meets_own_write = false;
        for (index, piece) in run.pieces() {
            let (slot, bits) = (self.slot(run, index), bits_of(piece.clone()));
            let line = &mut self.lines[slot];
            line.frozen |= if freezes { bits } else { 0 };
            doubt_unless(line.frozen & line.written | line.sealed & bits == 0, Doubt::Promise)?;
            meets_own_write |= line.written & bits != 0;
            self.touch(slot, run.owners(index), piece, Kind::Read, false)?;
            self.lines[slot].read |= bits;
        }
        Ok(meets_own_write)
    }

    /// The bytes as the current CTA sees them, and whether all of them are initialised.
    pub fn peek(&self, buffer: &Buffer, run: &Run, into: &mut [u8]) -> bool {
        into.copy_from_slice(&buffer.bytes[run.bytes.clone()]);
        run.pieces().fold(true, |is_defined, (index, piece)| {
            let (part, mut bits) = (run.part(index, &piece), bits_of(piece.clone()));
            if let Some(slot) = self.find(run.buffer as u32, index as u32) {
                let line = &self.lines[slot];
                for byte in ones(line.written & bits) {
                    into[part.start + byte - piece.start] = line.data[byte];
                }
                bits &= !line.written;
            }
            is_defined && bits & unwritten_in(buffer, index) == 0
        })
    }

    #[inline(always)]
    pub fn write(&mut self, run: &Run, data: &[u8], writing: Writing) -> Proved {
        // Most stores fill whole lines that the CTA has not touched before.
        let (buffer, index) = (run.buffer as u32, run.bytes.start / LINE_BYTES);
        if let (Writing::EqualTo(store), Ok(data)) = (writing, data.try_into())
            && run.bytes.start.is_multiple_of(LINE_BYTES)
            && self.find(buffer, index as u32).is_none()
        {
            let (owners, written_at) = (run.owners(index), self.order.now());
            let history = History::Owned { owners, read_at: 0, written_at };
            self.add(Line { data, written: u64::MAX, store, history, ..Line::new(run, index) });
            return Ok(());
        }
        self.write_pieces(run, data, writing)
    }

    #[inline(never)]
    fn write_pieces(&mut self, run: &Run, data: &[u8], writing: Writing) -> Proved {
        for (index, piece) in run.pieces() {
            let (slot, bits) = (self.slot(run, index), bits_of(piece.clone()));
            let (line, data) = (&self.lines[slot], &data[run.part(index, &piece)]);
            let forbidden = if writing == Writing::Alone { line.read | line.written } else { 0 };
            doubt_unless((forbidden | line.frozen | line.sealed) & bits == 0, Doubt::Promise)?;
            let is_change = |byte: usize| line.data[byte] != data[byte - piece.start];
            let changes = ones(line.written & bits).any(is_change);
            let (kind, store) = match writing {
                Writing::EqualTo(pc) => {
                    let is_only_store = line.written == 0 || (line.store == pc && !changes);
                    (Kind::equal_stores(pc), if is_only_store { pc } else { SEVERAL_STORES })
                }
                Writing::As(kind) => (kind, SEVERAL_STORES),
                Writing::Alone => (Kind::Write, SEVERAL_STORES),
            };
            let ends_joint = changes && matches!(writing, Writing::EqualTo(_));
            self.touch(slot, run.owners(index), piece.clone(), kind, ends_joint)?;
            let line = &mut self.lines[slot];
            line.sealed |= if writing == Writing::Alone { bits } else { 0 };
            (line.written, line.store) = (line.written | bits, store);
            match <[u8; LINE_BYTES]>::try_from(data) {
                Ok(whole) => line.data = whole,
                Err(_) => line.data[piece].copy_from_slice(data),
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn touch(
        &mut self,
        slot: usize,
        new_owners: Owners,
        piece: Range<usize>,
        kind: Kind,
        ends_joint: bool,
    ) -> Proved {
        match &mut self.lines[slot].history {
            History::Owned { owners, read_at, written_at } if *owners == new_owners => {
                *(if kind == Kind::Read { read_at } else { written_at }) = self.order.now();
                Ok(())
            }
            _ => self.touch_cells(slot, new_owners, piece, kind, ends_joint),
        }
    }

    fn touch_cells(
        &mut self,
        slot: usize,
        owners: Owners,
        piece: Range<usize>,
        kind: Kind,
        ends_joint: bool,
    ) -> Proved {
        let (first, shift) = self.cells_of(slot, owners.shift());
        for index in piece.start >> shift..piece.end >> shift {
            let cell = &mut self.cells[first + index];
            if ends_joint {
                cell.end_joint_writes(&self.order);
            }
            let stamp = self.order.of_lane(owners.lane(index << shift));
            doubt_unless(cell.touch(&self.order, kind, stamp), Doubt::Race)?;
        }
        Ok(())
    }

    /// The first of a line's cells and their shift, made no coarser than `finest`.
    fn cells_of(&mut self, slot: usize, finest: u8) -> (usize, u8) {
        let (line, end) = (&mut self.lines[slot], self.cells.len());
        let shift = match line.history {
            History::Cells { first, shift } if shift <= finest => return (first as usize, shift),
            History::Cells { first, shift } => {
                for index in 0..LINE_BYTES >> finest {
                    self.cells.push(self.cells[first as usize + (index >> (shift - finest))]);
                }
                finest
            }
            History::Owned { owners, read_at, written_at } => {
                let shift = finest.min(owners.shift());
                let bytes = (0..LINE_BYTES).step_by(1 << shift);
                self.cells.extend(bytes.map(|byte| {
                    let stamp = |bits: u64, time| match bits >> byte & 1 {
                        0 => Stamp::default(),
                        _ => Stamp { time, ..self.order.of_lane(owners.lane(byte)) },
                    };
                    let store = (line.store != SEVERAL_STORES).then_some(line.store);
                    Cell::new(stamp(line.read, read_at), stamp(line.written, written_at), store)
                }));
                shift
            }
        };
        line.history = History::Cells { first: end as u32, shift };
        (end, shift)
    }
}
