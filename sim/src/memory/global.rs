//! The job's buffers, with a journal that can undo a run.
//!
//! A page is saved when it is first written after a checkpoint, so a run costs what it writes and
//! not what is allocated.

use std::ops::Range;

use warpsift_ir::Buffer;

const PAGE_BYTES: usize = 4096;

pub struct Global<'a> {
    pub buffers: &'a mut [Buffer],
    /// Buffer indices by rising address.
    by_address: Vec<usize>,
    /// For each buffer and page, the epoch in which it was last saved. Filled on first use.
    saved_in: Vec<Vec<u32>>,
    epoch: u32,
    journal: Vec<SavedPage>,
    saved_bytes: Vec<u8>,
}

struct SavedPage {
    buffer: usize,
    bytes: Range<usize>,
    /// Where its contents lie in `saved_bytes`; `None` when they were all zero.
    contents: Option<usize>,
    unwritten: Option<Box<[u64]>>,
}

/// The words of `unwritten` that hold a page's bits.
fn words(page: &Range<usize>) -> Range<usize> {
    page.start / 64..page.end.div_ceil(64)
}

#[derive(Clone, Copy)]
pub struct Checkpoint(usize);

impl<'a> Global<'a> {
    pub fn new(buffers: &'a mut [Buffer]) -> Self {
        let mut by_address: Vec<usize> = (0..buffers.len()).collect();
        by_address.sort_by_key(|&index| (buffers[index].address, buffers[index].bytes.len()));
        let saved_in = vec![Vec::new(); buffers.len()];
        Global {
            buffers,
            by_address,
            saved_in,
            epoch: 1,
            journal: Vec::new(),
            saved_bytes: Vec::new(),
        }
    }

    /// The buffer and offset of `bytes` bytes at an address, if they all lie in one live buffer.
    pub fn locate(&self, address: u64, bytes: usize) -> Option<(usize, usize)> {
        let after =
            self.by_address.partition_point(|&index| self.buffers[index].address <= address);
        let index = self.by_address[after.checked_sub(1)?];
        let buffer = &self.buffers[index];
        let offset = (address - buffer.address) as usize;
        (!buffer.freed && offset.checked_add(bytes)? <= buffer.bytes.len())
            .then_some((index, offset))
    }

    /// Must precede every write to these bytes of a buffer, or to their `unwritten` bits.
    #[inline]
    pub fn will_write(&mut self, buffer: usize, bytes: Range<usize>) {
        for page in bytes.start / PAGE_BYTES..bytes.end.div_ceil(PAGE_BYTES) {
            if self.saved_in[buffer].get(page) != Some(&self.epoch) {
                self.save(buffer, page);
            }
        }
    }

    #[cold]
    fn save(&mut self, index: usize, page: usize) {
        let buffer = &mut self.buffers[index];
        self.saved_in[index].resize(buffer.bytes.len().div_ceil(PAGE_BYTES), 0);
        self.saved_in[index][page] = self.epoch;
        let bytes = page * PAGE_BYTES..buffer.bytes.len().min((page + 1) * PAGE_BYTES);
        // A fresh page that is read and then written faults twice, so it is written first.
        *std::hint::black_box(&mut buffer.bytes[bytes.start]) |= std::hint::black_box(0);
        let old = &buffer.bytes[bytes.clone()];
        let contents = (old != &[0; PAGE_BYTES][..old.len()]).then(|| {
            self.saved_bytes.extend_from_slice(old);
            self.saved_bytes.len() - old.len()
        });
        let unwritten =
            buffer.unwritten.as_ref().map(|bits| bits.as_raw_slice()[words(&bytes)].into());
        self.journal.push(SavedPage { buffer: index, bytes, contents, unwritten });
    }

    pub fn checkpoint(&mut self) -> Checkpoint {
        self.epoch += 1;
        Checkpoint(self.journal.len())
    }

    /// Undoes every write since the checkpoint, which stays valid.
    pub fn roll_back(&mut self, to: Checkpoint) {
        self.epoch += 1;
        for page in self.journal.drain(to.0..).rev() {
            let buffer = &mut self.buffers[page.buffer];
            let bytes = &mut buffer.bytes[page.bytes.clone()];
            match page.contents {
                Some(at) => {
                    bytes.copy_from_slice(&self.saved_bytes[at..]);
                    self.saved_bytes.truncate(at);
                }
                None => bytes.fill(0),
            }
            if let (Some(now), Some(before)) = (&mut buffer.unwritten, &page.unwritten) {
                now.as_raw_mut_slice()[words(&page.bytes)].copy_from_slice(before);
            }
        }
    }

    /// Keeps every write so far. Earlier checkpoints are no longer valid.
    pub fn commit(&mut self) {
        self.epoch += 1;
        self.journal.clear();
        self.saved_bytes.clear();
    }

    /// The ranges of each buffer that may have changed since the checkpoint.
    pub fn written_since(
        &self,
        checkpoint: Checkpoint,
    ) -> impl Iterator<Item = (usize, Range<usize>)> {
        self.journal[checkpoint.0..].iter().map(|page| (page.buffer, page.bytes.clone()))
    }
}
