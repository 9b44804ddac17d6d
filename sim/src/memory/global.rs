//! The job's buffers, with a journal that can undo a run.
//!
//! A page is saved when it is first written after a checkpoint, so a run costs what it writes and
//! not what is allocated.

use std::ops::Range;

use bitvec::vec::BitVec;
use warpsift_ir::Buffer;

use super::{AddressMap, PAGE_BYTES, SavedPage};
use crate::bits::bitmap_words;

pub struct Global<'a> {
    pub buffers: &'a mut [Buffer],
    pub addresses: AddressMap,
    /// For each buffer, whether a write to it has been committed.
    pub committed: BitVec,
    /// For each buffer and page, the epoch in which it was last saved. Both are filled on first use.
    saved_in: Vec<Vec<u32>>,
    epoch: u32,
    journal: Vec<SavedPage>,
    /// For each buffer, how many of the journal's pages are its own.
    journalled: Vec<u32>,
    /// What has left the journal by a commit, if that is to be kept.
    pub superseded: Option<Vec<SavedPage>>,
}

/// What a job did to its buffers.
#[derive(Default)]
pub struct Footprint {
    /// Those that any schedule read or wrote, by rising address.
    pub touched: Vec<usize>,
    /// Each page that was written, as it was before, by buffer and offset.
    pub replaced: Vec<SavedPage>,
}

/// The buffers to which a launch has written.
pub struct Written<'a> {
    committed: &'a BitVec,
    journalled: &'a [u32],
}

impl Written<'_> {
    pub fn contains(&self, buffer: usize) -> bool {
        self.committed[buffer] || self.journalled[buffer] > 0
    }
}

#[derive(Clone, Copy)]
pub struct Checkpoint(usize);

/// Whether something has written all these bytes of a buffer.
#[inline(always)]
pub fn is_written(buffer: &Buffer, bytes: Range<usize>) -> bool {
    let unwritten = buffer.unwritten.as_ref().map(|bits| bits.as_raw_slice());
    unwritten.is_none_or(|words| bitmap_words(bytes).all(|(word, bits)| bits & words[word] == 0))
}

impl<'a> Global<'a> {
    pub fn new(buffers: &'a mut [Buffer]) -> Self {
        let (addresses, saved_in) = (AddressMap::new(buffers), Vec::new());
        let committed = BitVec::repeat(false, buffers.len());
        let (journal, journalled) = (Vec::new(), vec![0; buffers.len()]);
        Global {
            buffers,
            addresses,
            committed,
            saved_in,
            epoch: 1,
            journal,
            journalled,
            superseded: None,
        }
    }

    /// Must precede every write to these bytes of a buffer, or to their `unwritten` bits.
    #[inline]
    pub fn will_write(&mut self, buffer: usize, bytes: Range<usize>) {
        for page in bytes.start / PAGE_BYTES..bytes.end.div_ceil(PAGE_BYTES) {
            if self.saved_in.get(buffer).and_then(|pages| pages.get(page)) != Some(&self.epoch) {
                self.save(buffer, page);
            }
        }
    }

    #[cold]
    fn save(&mut self, index: usize, page: usize) {
        self.saved_in.resize(self.buffers.len(), Vec::new());
        let buffer = &mut self.buffers[index];
        self.saved_in[index].resize(buffer.bytes.len().div_ceil(PAGE_BYTES), 0);
        self.saved_in[index][page] = self.epoch;
        let saved = SavedPage::of(index, buffer, page * PAGE_BYTES);
        self.add_saved([saved]);
    }

    /// Takes in the pages that were saved by one who wrote to the buffers directly.
    pub fn add_saved(&mut self, pages: impl IntoIterator<Item = SavedPage>) {
        self.journal.extend(pages.into_iter().inspect(|page| self.journalled[page.buffer] += 1));
    }

    pub fn checkpoint(&mut self) -> Checkpoint {
        self.epoch += 1;
        Checkpoint(self.journal.len())
    }

    /// Undoes every write since the checkpoint, which stays valid.
    pub fn roll_back(&mut self, to: Checkpoint) {
        self.epoch += 1;
        for page in self.journal.drain(to.0..).rev() {
            self.journalled[page.buffer] -= 1;
            page.restore(&mut self.buffers[page.buffer]);
        }
    }

    /// Keeps every write so far. Earlier checkpoints are no longer valid.
    pub fn commit(&mut self) {
        self.epoch += 1;
        for page in self.journal.drain(..) {
            self.journalled[page.buffer] = 0;
            self.committed.set(page.buffer, true);
            if let Some(kept) = &mut self.superseded {
                kept.push(page);
            }
        }
    }

    /// Commits, and leaves nothing to roll back to.
    pub fn take_footprint(&mut self) -> Footprint {
        self.commit();
        let mut replaced = self.superseded.take().unwrap_or_default();
        replaced.sort_by_key(|page| (page.buffer, page.bytes.start));
        replaced.dedup_by_key(|page| (page.buffer, page.bytes.start));
        Footprint { touched: self.addresses.touched().collect(), replaced }
    }

    /// Whether a launch has written to the buffer, even the bytes that it already held.
    pub fn was_written(&self, buffer: usize) -> bool {
        Written { committed: &self.committed, journalled: &self.journalled }.contains(buffer)
    }

    /// For one who writes to the buffers directly, and then calls [`Self::add_saved`].
    pub fn parts(&mut self) -> (&mut [Buffer], &AddressMap, Written<'_>) {
        let written = Written { committed: &self.committed, journalled: &self.journalled };
        (self.buffers, &self.addresses, written)
    }

    /// The ranges of each buffer that may have changed since the checkpoint.
    pub fn written_since(
        &self,
        checkpoint: Checkpoint,
    ) -> impl Iterator<Item = (usize, Range<usize>)> {
        self.journal[checkpoint.0..].iter().map(|page| (page.buffer, page.bytes.clone()))
    }
}
