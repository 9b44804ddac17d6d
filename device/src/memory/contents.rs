//! Reading and writing the bytes of either side, with which of them nothing has written.

use std::ops::Range;

use bitvec::slice::BitSlice;
use warpsift_ir::{Buffer, ByteMask};
use xxhash_rust::xxh3::Xxh3;

use super::{Memory, is_on_device};
use crate::{Answer, Area, Host};

/// The bytes of an area, with no gaps.
#[derive(Clone, Default)]
pub struct Contents {
    pub bytes: Vec<u8>,
    /// As in a [`Buffer`].
    pub unwritten: Option<ByteMask>,
}

/// A row of an area of the device: its buffer, its bytes there, and its place in the area.
type Piece = (usize, Range<usize>, Range<usize>);

impl From<Vec<u8>> for Contents {
    fn from(bytes: Vec<u8>) -> Self {
        Contents { bytes, unwritten: None }
    }
}

impl Contents {
    /// Into so many of one size.
    pub fn split(self, count: usize) -> Vec<Contents> {
        if count == 1 {
            return vec![self];
        }
        let each = self.bytes.len() / count;
        let part = |index: usize| {
            let range = index * each..(index + 1) * each;
            let unwritten = self.unwritten.as_ref().map(|bits| {
                let mut own = ByteMask::repeat(false, each);
                own[..].copy_from_bitslice(&bits[range.clone()]);
                own
            });
            Contents { bytes: self.bytes[range].to_vec(), unwritten }
        };
        (0..count).map(part).collect()
    }
}

fn unwritten_in(buffer: &Buffer, range: Range<usize>) -> Option<&BitSlice> {
    buffer.unwritten.as_ref().map(|bits| &bits[range]).filter(|bits| bits.any())
}

/// Says which bytes of a range are unwritten from now on.
pub(super) fn mark(buffer: &mut Buffer, range: Range<usize>, unwritten: Option<&BitSlice>) {
    match (unwritten, &mut buffer.unwritten) {
        (None, own) if range.len() == buffer.bytes.len() => *own = None,
        (None, own) => own.iter_mut().for_each(|own| own[range.clone()].fill(false)),
        (Some(copied), own) => {
            let own = own.get_or_insert_default();
            own.resize(buffer.bytes.len(), false);
            own[range].copy_from_bitslice(copied);
        }
    }
}

impl Memory {
    fn pieces(&self, area: &Area) -> Answer<Vec<Piece>> {
        self.check_bounds(area.hull())?;
        let mut end = 0;
        let piece = |(start, part): (u64, Range<u64>)| {
            let bytes = (part.start - start) as usize..(part.end - start) as usize;
            end += bytes.len();
            Some((self.index_of(start)?, bytes.clone(), end - bytes.len()..end))
        };
        Ok(area.ranges().flat_map(|range| self.overlapping(range)).filter_map(piece).collect())
    }

    /// The rows of an area of the host, each with its place in the area.
    fn rows(area: &Area) -> impl Iterator<Item = (u64, Range<usize>)> {
        area.ranges().enumerate().map(|(index, row)| {
            let width = (row.end - row.start) as usize;
            (row.start, index * width..(index + 1) * width)
        })
    }

    /// Must follow every change to a buffer.
    pub(crate) fn has_changed(&mut self, index: usize) {
        let allocation = self.allocations.get_mut(&self.buffers[index].address);
        allocation
            .into_iter()
            .for_each(|it| (it.digest, it.filled_with, it.is_changed) = (None, None, true));
    }

    pub fn read(&self, host: &impl Host, area: &Area) -> Answer<Contents> {
        self.read_all(host, std::slice::from_ref(area))
    }

    /// One area after another.
    pub fn read_all(&self, host: &impl Host, areas: &[Area]) -> Answer<Contents> {
        areas.iter().try_for_each(|area| self.check_bounds(area.hull()))?;
        let size = areas.iter().map(Area::bytes).sum::<u64>() as usize;
        let (mut all, mut start) = (Contents::from(vec![0; size]), 0);
        for area in areas {
            let moved = |part: Range<usize>| start + part.start..start + part.end;
            if !is_on_device(area.address) {
                Memory::rows(area)
                    .try_for_each(|(at, part)| host.read_into(at, &mut all.bytes[moved(part)]))?;
            } else {
                for (index, bytes, part) in self.pieces(area)? {
                    let (buffer, part) = (&self.buffers[index], moved(part));
                    all.bytes[part.clone()].copy_from_slice(&buffer.bytes[bytes.clone()]);
                    if let Some(bits) = unwritten_in(buffer, bytes) {
                        let own =
                            all.unwritten.get_or_insert_with(|| ByteMask::repeat(false, size));
                        own[part].copy_from_bitslice(bits);
                    }
                }
            }
            start += area.bytes() as usize;
        }
        Ok(all)
    }

    pub fn write(&mut self, host: &impl Host, area: &Area, contents: &Contents) -> Answer {
        if !is_on_device(area.address) {
            self.check_bounds(area.hull())?;
            area.ranges().for_each(|range| self.mark_stale(range));
            return Memory::rows(area)
                .try_for_each(|(at, part)| host.write(at, &contents.bytes[part]));
        }
        for (index, bytes, part) in self.pieces(area)? {
            let buffer = &mut self.buffers[index];
            buffer.bytes[bytes.clone()].copy_from_slice(&contents.bytes[part.clone()]);
            mark(buffer, bytes, contents.unwritten.as_ref().map(|bits| &bits[part]));
            self.has_changed(index);
        }
        Ok(())
    }

    /// Returns how many of the bytes nothing had written, if they go to the host.
    pub fn copy(&mut self, host: &impl Host, to: &Area, from: &Area) -> Answer<usize> {
        let is_flat = |area: &Area| area.ranges().nth(1).is_none();
        // The common copies go straight from one place to the other.
        match (is_on_device(to.address), is_on_device(from.address)) {
            (true, false) if is_flat(from) => {
                for (index, bytes, part) in self.pieces(to)? {
                    let buffer = &mut self.buffers[index];
                    host.read_into(
                        from.address + part.start as u64,
                        &mut buffer.bytes[bytes.clone()],
                    )?;
                    mark(buffer, bytes, None);
                    self.has_changed(index);
                }
                return Ok(0);
            }
            (false, true) if is_flat(to) => {
                self.check_bounds(to.hull())?;
                self.mark_stale(to.hull());
                let mut unwritten = 0;
                for (index, bytes, part) in self.pieces(from)? {
                    let buffer = &self.buffers[index];
                    host.write(to.address + part.start as u64, &buffer.bytes[bytes.clone()])?;
                    unwritten += unwritten_in(buffer, bytes).map_or(0, BitSlice::count_ones);
                }
                return Ok(unwritten);
            }
            (true, true) => {
                if let ([(own, bytes, _)], [(other, source, _)]) =
                    (&self.pieces(to)?[..], &self.pieces(from)?[..])
                    && let Ok([target, origin]) = self.buffers.get_disjoint_mut([*own, *other])
                {
                    target.bytes[bytes.clone()].copy_from_slice(&origin.bytes[source.clone()]);
                    mark(target, bytes.clone(), unwritten_in(origin, source.clone()));
                    self.has_changed(*own);
                    return Ok(0);
                }
            }
            _ => {}
        }
        let contents = self.read(host, from)?;
        self.write(host, to, &contents)?;
        Ok(contents.unwritten.filter(|_| !is_on_device(to.address)).map_or(0, |it| it.count_ones()))
    }

    /// The rows of the area must be a whole number of patterns.
    pub(crate) fn fill(&mut self, host: &impl Host, to: &Area, pattern: &[u8]) -> Answer {
        match *pattern {
            [first, ..] if is_on_device(to.address) && pattern.iter().all(|&it| it == first) => {
                for (index, bytes, _) in self.pieces(to)? {
                    self.fill_buffer(index, bytes, first);
                }
                Ok(())
            }
            _ => self.write(host, to, &pattern.repeat(to.bytes() as usize / pattern.len()).into()),
        }
    }

    /// A timing loop may clear a large buffer before each launch, to empty the cache.
    fn fill_buffer(&mut self, index: usize, bytes: Range<usize>, value: u8) {
        let buffer = &mut self.buffers[index];
        let allocation = self.allocations.get_mut(&buffer.address);
        if let Some(allocation) = allocation.filter(|it| it.filled_with != Some(value)) {
            allocation.digest = None;
            allocation.filled_with = (bytes.len() == buffer.bytes.len()).then_some(value);
            buffer.bytes[bytes.clone()].fill(value);
            mark(buffer, bytes, None);
        }
    }

    /// Of the buffer that starts here. `None` if it is gone.
    pub(crate) fn digest(&mut self, start: u64) -> Option<u128> {
        let buffer = &self.buffers[self.index_of(start)?];
        let digest = || {
            let mut hasher = Xxh3::new();
            hasher.update(&buffer.bytes);
            if let Some(bits) = buffer.unwritten.as_ref().filter(|bits| bits.any()) {
                hasher.update(bytemuck::cast_slice(bits.as_raw_slice()));
            }
            hasher.digest128()
        };
        let allocation = self.allocations.get_mut(&start).filter(|_| !buffer.freed)?;
        Some(*allocation.digest.get_or_insert_with(digest))
    }

    /// The bytes that [`Self::digest`] would have to read.
    pub(crate) fn bytes_to_digest(&self, start: u64) -> u64 {
        self.allocations.get(&start).filter(|it| it.digest.is_none()).map_or(0, |it| it.bytes)
    }
}
