//! A page of a buffer, as it was before a run wrote to it.

use std::ops::Range;

use warpsift_ir::Buffer;

pub const PAGE_BYTES: usize = 4096;

#[derive(Clone)]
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
    pub(crate) fn new(
        buffer: usize,
        start: usize,
        bytes: &mut [u8],
        unwritten: Option<&[u64]>,
    ) -> Self {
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

    /// The page that starts at this offset of a buffer, which has this index.
    pub fn of(index: usize, buffer: &mut Buffer, start: usize) -> Self {
        let unwritten = buffer.unwritten.as_ref().map(|bits| &bits.as_raw_slice()[start / 64..]);
        SavedPage::new(index, start, &mut buffer.bytes[start..], unwritten)
    }

    pub fn contents(&self) -> &[u8] {
        self.contents.as_deref().unwrap_or(&[0; PAGE_BYTES][..self.bytes.len()])
    }

    pub fn restore(&self, buffer: &mut Buffer) {
        buffer.bytes[self.bytes.clone()].copy_from_slice(self.contents());
        if let (Some(now), Some(before)) = (&mut buffer.unwritten, &self.unwritten) {
            now.as_raw_mut_slice()[self.bytes.start / 64..][..before.len()].copy_from_slice(before);
        }
    }
}
