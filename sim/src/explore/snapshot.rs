//! What a run left in memory, as the pages that it wrote.

use std::collections::BTreeMap;

use bitvec::vec::BitVec;

use crate::memory::{Checkpoint, Global};

/// By buffer and offset.
pub struct Snapshot(BTreeMap<(usize, usize), Page>);

struct Page {
    bytes: Vec<u8>,
    unwritten: Option<BitVec>,
}

/// Sixteen bytes that two runs left differently.
pub struct Difference {
    pub buffer: usize,
    pub offset: usize,
    pub values: [u128; 2],
}

impl Snapshot {
    pub fn take(memory: &Global, since: Checkpoint) -> Self {
        let page = |(index, range): (usize, std::ops::Range<usize>)| {
            let buffer = &memory.buffers[index];
            let unwritten = buffer.unwritten.as_ref().map(|bits| bits[range.clone()].to_bitvec());
            ((index, range.start), Page { bytes: buffer.bytes[range].to_vec(), unwritten })
        };
        Snapshot(memory.written_since(since).map(page).collect())
    }

    /// Memory must be as it was at the checkpoint, here and in [`Self::differences`].
    pub fn restore(&self, memory: &mut Global) {
        for (&(index, start), page) in &self.0 {
            let range = start..start + page.bytes.len();
            memory.will_write(index, range.clone());
            let buffer = &mut memory.buffers[index];
            buffer.bytes[range.clone()].copy_from_slice(&page.bytes);
            if let Some((now, then)) = buffer.unwritten.as_mut().zip(page.unwritten.as_ref()) {
                now[range].copy_from_bitslice(then);
            }
        }
    }

    /// The first in each buffer.
    pub fn differences(&self, other: &Snapshot, memory: &Global) -> Vec<Difference> {
        let pages: BTreeMap<_, _> =
            self.0.iter().chain(&other.0).map(|(&key, page)| (key, page.bytes.len())).collect();
        let mut found: Vec<Difference> = Vec::new();
        for ((buffer, start), length) in pages {
            let original = &memory.buffers[buffer].bytes[start..start + length];
            let size = size_of::<u128>();
            let [a, b] = [self, other].map(|snapshot| {
                snapshot.0.get(&(buffer, start)).map_or(original, |page| &page.bytes)
            });
            if a != b && found.last().is_none_or(|last| last.buffer != buffer) {
                let first =
                    a.chunks(size).zip(b.chunks(size)).enumerate().find(|(_, (a, b))| a != b);
                found.extend(first.map(|(index, (a, b))| Difference {
                    buffer,
                    offset: start + index * size,
                    values: [a, b].map(crate::bits::little_endian),
                }));
            }
        }
        found
    }
}
