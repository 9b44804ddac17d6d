//! From an address to its allocation, and whether it may be used.

use std::ops::Range;

use warpsift_ir::{Buffer, address};

use super::{Allocation, Kind, Memory, is_on_device};
use crate::{Answer, Failure, Ordinal};

impl Memory {
    pub(crate) fn index_of(&self, address: u64) -> Option<usize> {
        self.buffers.binary_search_by_key(&address, |buffer| buffer.address).ok()
    }

    pub(crate) fn buffer_at(&self, start: u64) -> Option<&Buffer> {
        Some(&self.buffers[self.index_of(start)?])
    }

    /// The allocation that holds an address and has not been freed, and where it starts.
    pub fn find(&mut self, address: u64) -> Option<(u64, &mut Allocation)> {
        let (start, _) = self.overlapping(address..address.saturating_add(1)).next()?;
        self.buffer_at(start).filter(|buffer| !buffer.freed)?;
        Some((start, self.allocations.get_mut(&start)?))
    }

    pub fn is_pageable(&self, address: u64) -> bool {
        !is_on_device(address) && self.overlapping(address..address + 1).next().is_none()
    }

    /// The start of each allocation that a range meets, and the part of the range within it.
    pub(crate) fn overlapping(&self, range: Range<u64>) -> impl Iterator<Item = (u64, Range<u64>)> {
        let first =
            self.allocations.range(..=range.start).next_back().map_or(range.start, |it| *it.0);
        let part = move |(&start, it): (&u64, &Allocation)| {
            (start, range.start.max(start)..range.end.min(start + it.bytes))
        };
        self.allocations.range(first..range.end.max(first)).map(part).filter(|it| !it.1.is_empty())
    }

    /// Those that have not been freed.
    pub fn live(&self) -> impl Iterator<Item = (&Buffer, &Allocation)> {
        self.buffers.iter().zip(self.allocations.values()).filter(|(buffer, _)| !buffer.freed)
    }

    /// The live allocation that starts here.
    pub fn starting_at(&mut self, address: u64) -> Answer<&mut Allocation> {
        self.check_bounds(address..address.saturating_add(1))?;
        let name = self.name_of(address);
        match self.find(address) {
            Some((start, allocation)) if start == address => Ok(allocation),
            Some((start, _)) => Err(Failure::OutOfBounds(format!(
                "a pointer {} bytes into `{name}`",
                address - start
            ))),
            None => Err(Failure::OutOfBounds("a pointer to no allocation".into())),
        }
    }

    pub(crate) fn name_of(&self, address: u64) -> String {
        let index = self.buffers.partition_point(|buffer| buffer.address <= address);
        index.checked_sub(1).map(|index| self.buffers[index].name.clone()).unwrap_or_default()
    }

    pub(crate) fn is_of_a_graph(&self, range: &Range<u64>) -> bool {
        let nearest = self.of_graphs.range(..=range.start).next_back();
        nearest.is_some_and(|(start, bytes)| range.end <= start + bytes)
    }

    /// Holds a range to the live allocations that it begins in. Pageable memory passes.
    pub fn check_bounds(&self, range: Range<u64>) -> Answer {
        let mut at = range.start;
        while !self.is_pageable(range.start) {
            let nearest = self.allocations.range(..=at).next_back().filter(|&(&start, _)| {
                is_on_device(start) == is_on_device(at) && at - start < address::BUFFER_SPACING
            });
            let Some((&start, allocation)) = nearest else {
                return Err(Failure::OutOfBounds("a pointer to no device memory".into()));
            };
            let (end, buffer) = (start + allocation.bytes, self.buffer_at(start));
            let (name, is_freed) = buffer.map_or(("", true), |it| (&it.name, it.freed));
            let goes_on = allocation.kind == Kind::Mapped && self.allocations.contains_key(&end);
            let what = match range.end <= end {
                _ if is_freed => format!("`{name}`, which has been freed"),
                true => break,
                false if goes_on => {
                    at = end;
                    continue;
                }
                false => {
                    let (first, last, size) = (at - start, range.end - start, allocation.bytes);
                    format!("bytes {first}..{last} of `{name}`, which has {size}")
                }
            };
            return Err(Failure::OutOfBounds(what));
        }
        Ok(())
    }

    /// Whether a GPU's kernels may use the allocation that starts here.
    pub(crate) fn admits(&self, start: u64, gpu: Ordinal) -> Result<(), &Allocation> {
        let Some(allocation) = self.allocations.get(&start) else { return Ok(()) };
        let is_shared = matches!(allocation.kind, Kind::Device | Kind::Variable);
        let peers = self.peers.get(&allocation.gpu).filter(|_| is_shared).unwrap_or(&0);
        if (allocation.users | peers) >> gpu & 1 != 0 { Ok(()) } else { Err(allocation) }
    }
}
