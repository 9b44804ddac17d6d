//! A stretch of a buffer that is written: commits what CTAs did to it, and finds the bytes that
//! two contest.
//!
//! A commit takes no account of order between CTAs. So a written byte belongs to one CTA, unless
//! all its writes are equal stores of one step, or reductions of one class. Whether that holds does
//! not depend on the order of the commits. Where it does not hold, the buffer must be recorded.

use warpsift_ir::Buffer;

use super::flags::Flags;
use super::footprint::Bitmap;
use super::reductions::{Class, Partial};
use super::run::{BLOCK_LINES, LINE_BYTES};
use super::touched_line::{Line, SEVERAL_STORES};
use super::{Proved, RerunSetting, doubt_unless, records};
use crate::bits::{low_bits, ones};
use crate::code::Pc;
use crate::memory::{PAGE_BYTES, SavedPage};

const BLOCK_BYTES: usize = BLOCK_LINES * LINE_BYTES;

pub struct Block<'m> {
    buffer: usize,
    start: usize,
    bytes: &'m mut [u8],
    unwritten: Option<&'m mut [u64]>,
    written: Bitmap,
    read: Bitmap,
    reduced: Vec<(Class, Bitmap)>,
    /// The step of every store so far.
    store: Option<Pc>,
    /// Two CTAs have stored to one byte.
    has_equal_stores: bool,
    pub meetings: Meetings,
    pub saved: Vec<SavedPage>,
    /// A bit for each page.
    is_saved: u16,
}

/// What is kept of the accesses that go straight to memory.
#[derive(Default)]
pub struct Meetings {
    pub flags: Flags,
    /// By line, in a recorded buffer.
    records: Vec<records::Line>,
}

/// A block that is set up at its first access, as a small launch leaves most of a large buffer alone.
pub struct LazyBlock<'m> {
    bytes: &'m mut [u8],
    unwritten: Option<&'m mut [u64]>,
    pub block: Option<Box<Block<'m>>>,
}

impl<'m> LazyBlock<'m> {
    pub fn all_of(buffer: &'m mut Buffer) -> impl Iterator<Item = Self> {
        let unwritten = buffer.unwritten.as_mut();
        let mut unwritten = unwritten.map(|bits| bits.as_raw_mut_slice().chunks_mut(BLOCK_LINES));
        buffer.bytes.chunks_mut(BLOCK_BYTES).map(move |bytes| LazyBlock {
            bytes,
            unwritten: unwritten.as_mut().and_then(Iterator::next),
            block: None,
        })
    }

    /// `number` counts the blocks of the buffer.
    pub fn set_up(&mut self, buffer: usize, number: usize) -> &mut Block<'m> {
        self.block.get_or_insert_with(|| {
            Box::new(Block {
                buffer,
                start: number * BLOCK_BYTES,
                bytes: std::mem::take(&mut self.bytes),
                unwritten: self.unwritten.take(),
                written: Bitmap::default(),
                read: Bitmap::default(),
                reduced: Vec::new(),
                store: None,
                has_equal_stores: false,
                meetings: Meetings::default(),
                saved: Vec::new(),
                is_saved: 0,
            })
        })
    }
}

impl Block<'_> {
    /// The bytes that were only read, and those that may have been written.
    pub fn into_touched(mut self) -> (Bitmap, Bitmap) {
        self.reduced.iter().for_each(|(_, bitmap)| self.written.join(bitmap));
        self.written.join(&self.meetings.flags.touched);
        (self.read, self.written)
    }

    /// The bytes of a line that committed accesses have touched. From here on, lines count within
    /// the block.
    #[inline(always)]
    pub fn plain_bytes(&self, line: usize) -> u64 {
        self.read.of(line) | self.written.of(line) | self.reduced_by_others(line, None)
    }

    #[inline(always)]
    pub fn unwritten(&self, line: usize) -> u64 {
        self.unwritten.as_ref().map_or(0, |words| words[line])
    }

    /// Memory from the start of a line, of which these bytes will be written.
    #[inline(always)]
    pub fn line_mut(&mut self, line: usize, written: u64) -> &mut [u8] {
        let page = line * LINE_BYTES / PAGE_BYTES;
        if written != 0 && self.is_saved >> page & 1 == 0 {
            self.save(page);
        }
        if let Some(unwritten) = &mut self.unwritten {
            unwritten[line] &= !written;
        }
        &mut self.bytes[line * LINE_BYTES..]
    }

    #[inline(always)]
    pub fn records(&mut self, line: usize) -> &mut records::Line {
        if self.meetings.records.is_empty() {
            self.meetings
                .records
                .resize_with(self.bytes.len().div_ceil(LINE_BYTES), Default::default);
        }
        &mut self.meetings.records[line]
    }

    fn contested(&self) -> RerunSetting {
        RerunSetting::Recorded(self.buffer as u32)
    }

    /// A line's bytes, and which of them nothing has written. `index` counts within the buffer.
    #[inline(always)]
    pub fn line(&self, index: u32) -> ([u8; LINE_BYTES], u64) {
        let line = index as usize % BLOCK_LINES;
        let bytes = &self.bytes[line * LINE_BYTES..];
        let padded = || std::array::from_fn(|byte| bytes.get(byte).copied().unwrap_or(0));
        let unwritten = self.unwritten.as_ref().map_or(0, |words| words[line]);
        (bytes.first_chunk().copied().unwrap_or_else(padded), unwritten)
    }

    /// Returns whether another CTA has stored the same bytes.
    #[inline(always)]
    pub fn commit(&mut self, line: &Line) -> Proved<bool> {
        let index = line.index as usize % BLOCK_LINES;
        let (written, read) = (self.written.of(index), self.read.of(index));
        let reduced = self.reduced_by_others(index, None) | self.meetings.flags.touched.of(index);
        let contested = line.read & (written | reduced) | line.written & (read | reduced);
        doubt_unless(contested == 0, self.contested())?;
        if line.read != 0 {
            self.read.add(index, line.read);
        }
        if line.written == 0 {
            return Ok(false);
        }
        let is_only_store = self.store.is_none_or(|store| store == line.store);
        self.store = Some(if is_only_store { line.store } else { SEVERAL_STORES });
        self.has_equal_stores |= line.written & written != 0;
        if self.has_equal_stores {
            let is_equal = |byte: usize| self.bytes[index * LINE_BYTES + byte] == line.data[byte];
            let are_equal = ones(line.written & written).all(is_equal);
            doubt_unless(are_equal && self.store != Some(SEVERAL_STORES), self.contested())?;
        }
        self.written.add(index, line.written);
        self.write(index, &line.data, line.written);
        Ok(line.written & written != 0)
    }

    pub fn reduce(&mut self, partial: &Partial) -> Proved {
        let (index, class, bits) =
            (partial.line as usize % BLOCK_LINES, partial.class, partial.bits);
        let plain =
            self.written.of(index) | self.read.of(index) | self.meetings.flags.touched.of(index);
        doubt_unless(
            bits & (plain | self.reduced_by_others(index, Some(class))) == 0,
            self.contested(),
        )?;
        let (mut data, unwritten) = self.line(partial.line);
        doubt_unless(bits & unwritten == 0, self.contested())?;
        let (_, bitmap) = match self.reduced.iter().position(|(known, _)| *known == class) {
            Some(known) => &mut self.reduced[known],
            None => self.reduced.push_mut((class, Bitmap::default())),
        };
        bitmap.add(index, bits);
        partial.apply_to(&mut data);
        self.write(index, &data, bits);
        Ok(())
    }

    /// The bytes of a line that reductions of any other class have touched.
    #[inline(always)]
    fn reduced_by_others(&self, line: usize, own: Option<Class>) -> u64 {
        let others = self.reduced.iter().filter(|(class, _)| Some(*class) != own);
        others.fold(0, |all, (_, bitmap)| all | bitmap.of(line))
    }

    #[inline(always)]
    fn write(&mut self, line: usize, data: &[u8; LINE_BYTES], bits: u64) {
        let bytes = self.line_mut(line, bits);
        if bits == u64::MAX {
            bytes[..LINE_BYTES].copy_from_slice(data);
        } else {
            let mut left = bits;
            while left != 0 {
                let from = left.trailing_zeros() as usize;
                let to = from + (left >> from).trailing_ones() as usize;
                bytes[from..to].copy_from_slice(&data[from..to]);
                left &= !low_bits(to);
            }
        }
    }

    #[cold]
    fn save(&mut self, page: usize) {
        self.is_saved |= 1 << page;
        let at = page * PAGE_BYTES;
        let unwritten = self.unwritten.as_ref().map(|words| &words[at / LINE_BYTES..]);
        let bytes = &mut self.bytes[at..];
        self.saved.push(SavedPage::new(self.buffer, self.start + at, bytes, unwritten));
    }
}
