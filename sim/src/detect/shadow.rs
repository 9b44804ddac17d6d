//! The accesses made to each line of one buffer, or of one CTA's shared memory.

use smallvec::SmallVec;

use super::strong::Location;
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

/// Moves the last few accesses of each step to the front, in their order, and returns how many.
pub(super) fn keep_latest<T>(items: &mut [T], record: impl Fn(&T) -> &Record) -> usize {
    const OF_EACH_STEP: usize = 4;
    let mut kept = 0;
    for index in 0..items.len() {
        let is_alike = |later: &&T| record(later).pc == record(&items[index]).pc;
        if items[index + 1..].iter().filter(is_alike).nth(OF_EACH_STEP - 1).is_none() {
            items.swap(kept, index);
            kept += 1;
        }
    }
    kept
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

/// Whether a list is about to grow, and is long enough to be worth compacting first.
pub(super) fn is_due(length: usize) -> bool {
    length >= 32 && length.is_power_of_two()
}

/// Keeps the last of each key, in order, once a list has grown to a power of two at least this long.
pub fn drop_repeats<T: Copy, K: Ord>(list: &mut Vec<T>, shortest: usize, key: impl Fn(&T) -> K) {
    if list.len() < shortest || !list.len().is_power_of_two() {
        return;
    }
    let mut seen = std::collections::BTreeSet::new();
    let mut latest = Vec::from_iter(list.iter().rev().copied().filter(|it| seen.insert(key(it))));
    // Freeing little would bring the next search too soon.
    if latest.len() < list.len() / 4 * 3 {
        latest.reverse();
        *list = latest;
    }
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
