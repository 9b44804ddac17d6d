//! The accesses made to each line of one buffer, or of one CTA's shared memory.
//!
//! A large grid mostly never returns to the lines that it has left, so those can be forgotten. A
//! run that does return to one has lost what it needs, and must start again.

use smallvec::SmallVec;

use super::strong::Location;
use super::{LINE_BYTES, Record};

const FORGOTTEN: u32 = u32::MAX;

#[derive(Default)]
pub struct Line {
    pub(super) writes: SmallVec<[Record; 1]>,
    pub(super) reads: Vec<Record>,
    /// Each with its bytes.
    pub(super) locations: Vec<(u64, Box<Location>)>,
    number: u32,
    /// It has been touched since the shadow last aged.
    is_recent: bool,
}

/// Lines exist only once they are touched, and keep their room when the shadow is cleared.
#[derive(Default)]
pub struct Shadow {
    /// By line number: one more than its place in `lines`.
    places: Vec<u32>,
    lines: Vec<Line>,
    used: usize,
    has_forgotten: bool,
    /// A line that it had forgotten has been touched.
    pub has_lost_track: bool,
}

impl Line {
    /// About how many bytes it takes.
    fn weight(&self) -> usize {
        let records = self.writes.capacity() - 1 + self.reads.capacity();
        let locations: usize = self.locations.iter().map(|(_, location)| location.weight()).sum();
        size_of::<Line>() + records * size_of::<Record>() + locations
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
        if self.places.len() != bytes.div_ceil(LINE_BYTES) || self.has_forgotten {
            self.places = vec![0; bytes.div_ceil(LINE_BYTES)];
        }
        (self.used, self.has_forgotten, self.has_lost_track) = (0, false, false);
    }

    #[inline]
    pub fn line(&mut self, number: usize) -> &mut Line {
        if matches!(self.places[number], 0 | FORGOTTEN) {
            self.has_lost_track |= self.places[number] == FORGOTTEN;
            if self.used == self.lines.len() {
                self.lines.push(Line::default());
            }
            self.lines[self.used].number = number as u32;
            self.used += 1;
            self.places[number] = self.used as u32;
        }
        let line = &mut self.lines[self.places[number] as usize - 1];
        line.is_recent = true;
        line
    }

    /// About how many bytes its lines take.
    pub fn weight(&self) -> usize {
        self.lines[..self.used].iter().map(Line::weight).sum()
    }

    /// Makes every line old, having first forgotten those that already were, if it `forgets`.
    pub fn age(&mut self, forgets: bool) {
        self.lines.truncate(self.used);
        self.used = 0;
        self.lines.retain_mut(|line| {
            let is_kept = std::mem::take(&mut line.is_recent) || !forgets;
            self.used += usize::from(is_kept);
            self.has_forgotten |= !is_kept;
            self.places[line.number as usize] = if is_kept { self.used as u32 } else { FORGOTTEN };
            is_kept
        });
    }
}

/// Whether a list is about to grow, and is long enough to be worth compacting first.
pub(super) fn is_due(length: usize) -> bool {
    length >= 32 && length.is_power_of_two()
}

/// Keeps the latest of each repeated access, so that a loop does not grow a list for ever. Returns
/// how many are left at the front, in order of time within each CTA.
pub(super) fn compact<T>(items: &mut [T], record: impl Fn(&T) -> &Record) -> usize {
    items.sort_by_key(|item| (record(item).key(), std::cmp::Reverse(record(item).time)));
    let mut kept = 0;
    for index in 0..items.len() {
        if kept == 0 || record(&items[kept - 1]).key() != record(&items[index]).key() {
            items.swap(kept, index);
            kept += 1;
        }
    }
    items[..kept].sort_by_key(|item| record(item).time);
    // Freeing little would bring the next compaction too soon.
    if kept > items.len() / 4 * 3 { items.len() } else { kept }
}
