//! Pinned and managed memory live in the host, and a buffer mirrors each for kernels.
//!
//! Most pinned memory only stages copies, so a mirror stays empty until a kernel reaches for it.
//! From then on it takes in the pages that the host has touched. Those count as written.

use std::ops::Range;

use warpsift_sim::SavedPage;

use super::contents::mark;
use super::{Kind, Memory, is_on_device, unwritten};
use crate::{Answer, Host};

/// The most that is written back in one piece.
const MOST_PAGES: usize = 256;

impl Memory {
    /// The mirrors come before every buffer of the device.
    fn mirror_count(&self) -> usize {
        self.buffers.partition_point(|buffer| !is_on_device(buffer.address))
    }

    pub(crate) fn has_any_in_host(&self) -> bool {
        self.mirror_count() > 0
    }

    /// Whether any kernel has reached for the host's memory.
    pub(crate) fn has_mirrors(&self) -> bool {
        self.buffers[..self.mirror_count()].iter().any(|buffer| !buffer.bytes.is_empty())
    }

    /// Gives the allocation that holds an address a mirror. Returns whether it lacked one.
    pub(crate) fn expose(&mut self, address: u64) -> Answer<bool> {
        let found = self.find(address).filter(|(_, it)| it.kind.is_in_host());
        let found = found.map(|(start, it)| (start, it.bytes));
        let Some((index, bytes)) = found.and_then(|it| Some((self.index_of(it.0)?, it.1))) else {
            return Ok(false);
        };
        let buffer = &mut self.buffers[index];
        let is_new = buffer.bytes.is_empty();
        if is_new {
            (buffer.bytes, buffer.unwritten) = unwritten(bytes)?;
            self.has_changed(index);
        }
        Ok(is_new)
    }

    /// Says that the device has written to the host's memory, and not to its mirror.
    pub(super) fn mark_stale(&mut self, range: Range<u64>) {
        for (start, part) in Vec::from_iter(self.overlapping(range)) {
            self.allocations.entry(start).and_modify(|it| it.stale.insert(part));
        }
    }

    /// Must precede a kernel.
    pub(crate) fn update_mirrors(&mut self, host: &mut impl Host) -> Answer {
        (0..self.mirror_count()).try_for_each(|index| self.update_mirror(host, index))
    }

    pub(crate) fn update_mirror(&mut self, host: &mut impl Host, index: usize) -> Answer {
        let buffer = &mut self.buffers[index];
        if buffer.bytes.is_empty() {
            return Ok(());
        }
        let Some(allocation) = self.allocations.get_mut(&buffer.address) else { return Ok(()) };
        let whole = buffer.address..buffer.address + allocation.bytes;
        let mut stale = std::mem::take(&mut allocation.stale);
        match allocation.kind {
            Kind::Lent => {}
            Kind::Registered => stale.insert(whole.clone()),
            _ => stale.extend(host.take_touched(whole.clone())?),
        }
        for range in stale {
            let offset = |address: u64| (address.min(whole.end) - whole.start) as usize;
            let bytes = offset(range.start)..offset(range.end);
            host.read_into(range.start, &mut buffer.bytes[bytes.clone()])?;
            mark(buffer, bytes, None);
            allocation.digest = None;
        }
        Ok(())
    }

    /// Gives the host the bytes that a kernel has changed in some pages, and no others, since
    /// another of the host's threads may be using those.
    pub(crate) fn update_host(
        &mut self,
        host: &impl Host,
        replaced: &[(u64, SavedPage)],
    ) -> Answer {
        let mirrored = replaced.partition_point(|&(start, _)| !is_on_device(start));
        let are_adjacent = |(_, a): &(u64, SavedPage), (_, b): &(u64, SavedPage)| {
            (a.buffer, a.bytes.end) == (b.buffer, b.bytes.start)
        };
        let runs = replaced[..mirrored].chunk_by(are_adjacent);
        for pages in runs.flat_map(|run| run.chunks(MOST_PAGES)) {
            let buffer = &self.buffers[pages[0].1.buffer];
            let bytes = pages[0].1.bytes.start..pages[pages.len() - 1].1.bytes.end;
            let (address, mut merged) = (buffer.address + bytes.start as u64, vec![0; bytes.len()]);
            host.read_into(address, &mut merged)?;
            for (_, page) in pages {
                let values = page.contents().iter().zip(&buffer.bytes[page.bytes.clone()]);
                let own = &mut merged[page.bytes.start - bytes.start..];
                for (byte, (&old, &new)) in own.iter_mut().zip(values) {
                    *byte = if old == new { *byte } else { new };
                }
            }
            host.write(address, &merged)?;
        }
        Ok(())
    }
}
