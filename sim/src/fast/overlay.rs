//! One CTA's view of tracked buffers: the lines that it has touched. Accesses that its barriers do
//! not order are found here, and those of two CTAs when the lines are committed. Either shows that
//! the buffer must be recorded.

use std::ops::Range;

use fearless_simd::{Level, dispatch};
use hashbrown::HashTable;

use super::epochs::{Cell, Epoch, Kind, Order, bits_of};
use super::global::{Buffers, Cursor};
use super::prefetch::prefetch;
use super::run::{LINE_BYTES, Owners, Run, copy_piece};
use super::touched_line::{History, Line, SEVERAL_STORES};
use super::{Proved, RerunSetting, doubt_unless};
use crate::bits::ones;
use crate::code::Pc;

/// How far ahead a commit asks for the memory that it will write.
const LINES_AHEAD: usize = 12;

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
    lines: Vec<Line>,
    /// Most CTAs touch their lines in order, so lines enter this only when one must be looked up.
    table: HashTable<u32>,
    /// Above the [`key`] of every line.
    ceiling: u64,
    /// The slot that was last found or added. The next is often the same, or the one after.
    recent: usize,
    pub order: Order,
    cells: Vec<Cell>,
    /// Steps whose stores have no order, and have been equal.
    pub equal_stores: std::collections::BTreeSet<u32>,
}

#[inline(always)]
fn key(buffer: u32, index: u32) -> u64 {
    u64::from(buffer) << 32 | u64::from(index)
}

fn hash(key: u64) -> u64 {
    key.wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(26)
}

impl Line {
    #[inline(always)]
    fn key(&self) -> u64 {
        key(self.buffer, self.index)
    }

    /// Says whether all the bytes are initialised.
    #[inline(always)]
    fn copy(&mut self, piece: Range<usize>, memory: &mut Cursor, into: &mut [u8]) -> bool {
        let foreign = bits_of(piece.clone()) & !self.written;
        if foreign != 0 && !self.is_fetched {
            let (mut data, unwritten) = memory.block(self.buffer, self.index).line(self.index);
            ones(self.written).for_each(|byte| data[byte] = self.data[byte]);
            (self.data, self.unwritten, self.is_fetched) = (data, unwritten, true);
        }
        copy_piece(into, &self.data[piece]);
        foreign & self.unwritten == 0
    }
}

impl Overlay {
    pub fn new(warp_width: usize) -> Self {
        Overlay {
            lines: Vec::new(),
            table: HashTable::new(),
            ceiling: 0,
            recent: 0,
            order: Order::new(warp_width),
            cells: Vec::new(),
            equal_stores: Default::default(),
        }
    }

    pub fn commit(&mut self, memory: &Buffers, level: Level) -> Proved {
        let mut cursor = memory.cursor();
        dispatch!(level, _ => self.lines.iter().enumerate().try_for_each(#[inline(always)] |(index, line)| {
            if let Some(later) = self.lines.get(index + LINES_AHEAD) {
                prefetch(memory.extent(later.buffer as usize).start + later.index as usize * LINE_BYTES);
            }
            if cursor.block(line.buffer, line.index).commit(line)? {
                self.equal_stores.insert(line.store);
            }
            Proved::Ok(())
        }))?;
        self.forget_cta();
        Ok(())
    }

    /// Those that the CTA has touched.
    pub fn buffers(&self) -> impl Iterator<Item = u32> {
        self.lines.chunk_by(|a, b| a.buffer == b.buffer).map(|lines| lines[0].buffer)
    }

    pub fn forget_cta(&mut self) {
        self.lines.clear();
        self.table.clear();
        self.ceiling = 0;
        self.cells.clear();
        self.order.cta_meets();
    }

    #[inline(always)]
    fn find(&mut self, buffer: u32, index: u32) -> Option<usize> {
        let wanted = key(buffer, index);
        if wanted >= self.ceiling {
            return None;
        }
        let is_at = |slot: &usize| self.lines.get(*slot).is_some_and(|line| line.key() == wanted);
        let near = [self.recent, self.recent + 1].into_iter().find(is_at);
        self.recent = near.or_else(|| self.look_up(wanted))?;
        Some(self.recent)
    }

    fn look_up(&mut self, wanted: u64) -> Option<usize> {
        let key_of = |&slot: &u32| self.lines[slot as usize].key();
        for slot in self.table.len() as u32..self.lines.len() as u32 {
            self.table.insert_unique(hash(key_of(&slot)), slot, |slot| hash(key_of(slot)));
        }
        self.table.find(hash(wanted), |slot| key_of(slot) == wanted).map(|&slot| slot as usize)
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
        (self.recent, self.ceiling) = (self.lines.len(), self.ceiling.max(line.key() + 1));
        self.lines.push(line);
        self.recent
    }

    /// The current CTA has no lines yet.
    pub fn is_untouched(&self) -> bool {
        self.lines.is_empty()
    }

    /// Whether the current CTA has written the byte.
    #[inline(always)]
    pub fn has_written(&mut self, buffer: usize, offset: usize) -> bool {
        let slot = self.find(buffer as u32, (offset / LINE_BYTES) as u32);
        slot.is_some_and(|slot| self.lines[slot].written >> (offset % LINE_BYTES) & 1 != 0)
    }

    /// As [`Self::peek`], and records the read.
    #[inline(always)]
    pub fn read(
        &mut self,
        run: &Run,
        freezes: bool,
        memory: &mut Cursor,
        into: &mut [u8],
    ) -> Proved<bool> {
        let mut is_defined = true;
        for (index, piece) in run.pieces() {
            let (slot, bits) = (self.slot(run, index), bits_of(piece.clone()));
            let line = &mut self.lines[slot];
            line.frozen |= if freezes { bits } else { 0 };
            doubt_unless(
                line.frozen & line.written | line.sealed & bits == 0,
                RerunSetting::Recorded(line.buffer),
            )?;
            is_defined &= line.copy(piece.clone(), memory, &mut into[run.part(index, &piece)]);
            self.touch(slot, run.owners(index), piece, Kind::Read, false)?;
            self.lines[slot].read |= bits;
        }
        Ok(is_defined)
    }

    /// Gives the bytes as the current CTA sees them, and says whether all are initialised.
    pub fn peek(&mut self, run: &Run, memory: &mut Cursor, into: &mut [u8]) -> bool {
        run.pieces().fold(true, |is_defined, (index, piece)| {
            let (slot, into) = (self.slot(run, index), &mut into[run.part(index, &piece)]);
            is_defined & self.lines[slot].copy(piece, memory, into)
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
        match <&[u8; 4]>::try_from(data) {
            Ok(word) if run.bytes.start.is_multiple_of(4) => self.write_word(run, word, writing),
            _ => self.write_pieces(run, data, writing),
        }
    }

    /// Scattered stores, and those of matrix fragments, come one word at a time.
    #[inline(never)]
    fn write_word(&mut self, run: &Run, word: &[u8; 4], writing: Writing) -> Proved {
        let byte = run.bytes.start % LINE_BYTES / 4 * 4;
        self.write_piece(run, (run.bytes.start / LINE_BYTES, byte..byte + 4), word, writing)
    }

    #[inline(never)]
    fn write_pieces(&mut self, run: &Run, data: &[u8], writing: Writing) -> Proved {
        run.pieces().try_for_each(|(index, piece)| {
            let data = &data[run.part(index, &piece)];
            self.write_piece(run, (index, piece), data, writing)
        })
    }

    #[inline(always)]
    fn write_piece(
        &mut self,
        run: &Run,
        (index, piece): (usize, Range<usize>),
        data: &[u8],
        writing: Writing,
    ) -> Proved {
        let (slot, bits) = (self.slot(run, index), bits_of(piece.clone()));
        let line = &self.lines[slot];
        let forbidden = if writing == Writing::Alone { line.read | line.written } else { 0 };
        doubt_unless(
            (forbidden | line.frozen | line.sealed) & bits == 0,
            RerunSetting::Recorded(line.buffer),
        )?;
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
        copy_piece(&mut line.data[piece], data);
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

    #[inline(always)]
    fn touch_cells(
        &mut self,
        slot: usize,
        owners: Owners,
        piece: Range<usize>,
        kind: Kind,
        ends_joint: bool,
    ) -> Proved {
        let (first, shift) = match self.lines[slot].history {
            History::Cells { first, shift } if shift <= owners.shift() => (first as usize, shift),
            _ => self.refine(slot, owners.shift()),
        };
        for index in piece.start >> shift..piece.end >> shift {
            let cell = &mut self.cells[first + index];
            if ends_joint {
                cell.end_joint_writes(&self.order);
            }
            let epoch = self.order.of_lane(owners.lane(index << shift));
            self.equal_stores.extend(cell.unordered_equal_store(&self.order, kind, epoch));
            doubt_unless(
                cell.touch(&self.order, kind, epoch),
                RerunSetting::Recorded(self.lines[slot].buffer),
            )?;
        }
        Ok(())
    }

    /// Gives a line new cells, no coarser than `finest`. Returns the first, and their shift.
    #[inline(never)]
    fn refine(&mut self, slot: usize, finest: u8) -> (usize, u8) {
        let (line, end) = (&mut self.lines[slot], self.cells.len());
        let shift = match line.history {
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
                    let epoch = |bits: u64, time| match bits >> byte & 1 {
                        0 => Epoch::default(),
                        _ => Epoch { time, ..self.order.of_lane(owners.lane(byte)) },
                    };
                    let store = (line.store != SEVERAL_STORES).then_some(line.store);
                    Cell::new(epoch(line.read, read_at), epoch(line.written, written_at), store)
                }));
                shift
            }
        };
        line.history = History::Cells { first: end as u32, shift };
        (end, shift)
    }
}
