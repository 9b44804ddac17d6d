//! The bytes that a task may have touched.

use std::ops::Range;

use crate::{Area, Memory};

/// Addresses, as sorted ranges that do not meet.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Bytes(Vec<Range<u64>>);

/// It is exact for a transfer. A kernel is taken to read the whole of each buffer that it touches,
/// and to write the whole of each page that it writes to. Pageable memory is left out.
#[derive(Clone, Default)]
pub struct Footprint {
    pub reads: Bytes,
    pub writes: Bytes,
    /// The address of each buffer, in order, and whether it is written.
    pub buffers: Vec<(u64, bool)>,
}

impl FromIterator<Range<u64>> for Bytes {
    fn from_iter<I: IntoIterator<Item = Range<u64>>>(ranges: I) -> Self {
        let mut ranges = Vec::from_iter(ranges.into_iter().filter(|range| !range.is_empty()));
        ranges.sort_unstable_by_key(|range| range.start);
        ranges.dedup_by(|next, last| {
            let meets = next.start <= last.end;
            last.end = if meets { last.end.max(next.end) } else { last.end };
            meets
        });
        Bytes(ranges)
    }
}

impl Bytes {
    pub fn of(areas: &[Area]) -> Self {
        areas.iter().flat_map(Area::ranges).collect()
    }

    pub fn ranges(&self) -> impl Iterator<Item = Range<u64>> {
        self.0.iter().cloned()
    }

    /// Its parts within a range.
    pub fn within(&self, range: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let first = self.0.partition_point(|own| own.end <= range.start);
        let meeting = self.0[first..].iter().take_while(move |own| own.start < range.end);
        meeting.map(move |own| own.start.max(range.start)..own.end.min(range.end))
    }

    pub fn without(&self, other: &Bytes) -> Bytes {
        let mut parts = Vec::new();
        for range in self.ranges() {
            let mut start = range.start;
            for cut in other.within(range.clone()) {
                parts.push(std::mem::replace(&mut start, cut.end)..cut.start);
            }
            parts.push(start..range.end);
        }
        parts.into_iter().collect()
    }

    pub fn first_shared(&self, other: &Bytes) -> Option<u64> {
        let (few, many) = if self.0.len() < other.0.len() { (self, other) } else { (other, self) };
        few.ranges().find_map(|range| many.within(range).next()).map(|range| range.start)
    }
}

impl Footprint {
    pub fn new(reads: Bytes, writes: Bytes, memory: &Memory) -> Self {
        let mut buffers = Vec::new();
        let mut known = |bytes: Bytes, writes: bool| {
            let mut parts = Vec::new();
            for range in bytes.0 {
                for (start, part) in memory.overlapping(range) {
                    buffers.push((start, writes));
                    parts.push(part);
                }
            }
            Bytes::from_iter(parts)
        };
        let (writes, reads) = (known(writes, true), known(reads, false));
        buffers.sort_unstable_by_key(|&(start, writes)| (start, !writes));
        buffers.dedup_by_key(|(start, _)| *start);
        Footprint { reads, writes, buffers }
    }

    /// A byte that one writes and the other touches, and whether each of the two writes it.
    pub fn conflict(&self, other: &Footprint) -> Option<(u64, [bool; 2])> {
        let pairs = [
            (&self.writes, &other.writes, [true, true]),
            (&self.writes, &other.reads, [true, false]),
            (&self.reads, &other.writes, [false, true]),
        ];
        pairs.into_iter().find_map(|(own, theirs, how)| Some((own.first_shared(theirs)?, how)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn interleaved_rows_share_no_byte_until_one_is_wider() {
        let rows = |address, width| Bytes::of(&[Area::rows(address, width, 100, 16)]);
        assert_eq!(rows(0, 8).first_shared(&rows(8, 8)), None);
        assert_eq!(rows(0, 9).first_shared(&rows(8, 8)), Some(8));
        assert_eq!(Bytes::from_iter([5..9, 0..20, 20..21, 30..30]).0.pop(), Some(0..21));
    }

    #[test]
    fn bytes_are_cut_from_the_ends_and_the_middle_of_a_range() {
        let (all, cuts) =
            (Bytes::from_iter([0..10, 20..30]), Bytes::from_iter([0..2, 4..5, 8..22]));
        assert_eq!(all.without(&cuts).0, [2..4, 5..8, 22..30]);
    }
}
