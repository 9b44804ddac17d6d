//! The accesses made to each line of one buffer, or of one CTA's shared memory.

use smallvec::SmallVec;

use super::compaction::keep_latest;
use super::location::Location;
use super::{LINE_BYTES, Record};

#[derive(Default)]
pub struct Line {
    pub(super) writes: SmallVec<[Record; 1]>,
    pub(super) reads: Vec<Record>,
    /// Each with its bytes.
    pub(super) locations: Vec<(u64, Box<Location>)>,
    number: u32,
}

/// Lines exist only once they are touched, and keep their room when the shadow is cleared.
#[derive(Default)]
pub struct Shadow {
    /// By line number: one more than its place in `lines`.
    places: Vec<u32>,
    lines: Vec<Line>,
    used: usize,
}

impl Line {
    pub(super) fn keep_latest(&mut self) {
        let kept = keep_latest(&mut self.writes, |record| record);
        self.writes.truncate(kept);
        let kept = keep_latest(&mut self.reads, |record| record);
        self.reads.truncate(kept);
        self.locations.iter_mut().for_each(|(_, location)| location.keep_latest());
    }
}

impl Shadow {
    pub fn clear(&mut self, bytes: usize) {
        for line in &mut self.lines[..self.used] {
            self.places[line.number as usize] = 0;
            line.writes.clear();
            line.reads.clear();
            line.locations.clear();
        }
        if self.places.len() != bytes.div_ceil(LINE_BYTES) {
            self.places = vec![0; bytes.div_ceil(LINE_BYTES)];
        }
        self.used = 0;
    }

    #[inline]
    pub fn line(&mut self, number: usize) -> &mut Line {
        if self.places[number] == 0 {
            if self.used == self.lines.len() {
                self.lines.push(Line::default());
            }
            self.lines[self.used].number = number as u32;
            self.used += 1;
            self.places[number] = self.used as u32;
        }
        &mut self.lines[self.places[number] as usize - 1]
    }

    /// The write that gave these bytes their value, as far as that is still known.
    pub fn last_change(&mut self, offset: usize, size: usize) -> Option<Record> {
        self.line(offset / LINE_BYTES).last_change(offset, size)
    }
}
