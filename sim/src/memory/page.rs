//! A page of a buffer, as it was before a run wrote to it.

use std::ops::Range;

use warpsift_ir::Buffer;

pub const PAGE_BYTES: usize = 4096;

pub struct SavedPage {
    pub buffer: usize,
    pub bytes: Range<usize>,
    /// `None` when they were all zero.
    contents: Option<Box<[u8]>>,
    unwritten: Option<Box<[u64]>>,
}

fn is_zero(bytes: &[u8]) -> bool {
    bytes.chunks(PAGE_BYTES).all(|page| page == &[0; PAGE_BYTES][..page.len()])
}

impl SavedPage {
    /// `bytes` and `unwritten` run from the page's start, and may go on past its end.
    pub fn new(buffer: usize, start: usize, bytes: &mut [u8], unwritten: Option<&[u64]>) -> Self {
        // A fresh page that is read and then written faults twice, so it is written first.
        *std::hint::black_box(&mut bytes[0]) |= std::hint::black_box(0);
        let old = &bytes[..PAGE_BYTES.min(bytes.len())];
        SavedPage {
            buffer,
            bytes: start..start + old.len(),
            contents: (!is_zero(old)).then(|| old.into()),
            unwritten: unwritten.map(|words| words[..old.len().div_ceil(64)].into()),
        }
    }

    pub fn restore(&self, buffer: &mut Buffer) {
        let bytes = &mut buffer.bytes[self.bytes.clone()];
        match &self.contents {
            Some(contents) => bytes.copy_from_slice(contents),
            None => bytes.fill(0),
        }
        if let (Some(now), Some(before)) = (&mut buffer.unwritten, &self.unwritten) {
            now.as_raw_mut_slice()[self.bytes.start / 64..][..before.len()].copy_from_slice(before);
        }
    }
}
