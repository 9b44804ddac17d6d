//! Keeps lists of accesses from growing for ever.

use super::Record;

/// Moves the last few accesses of each step to the front, in their order, and returns how many.
pub(super) fn keep_latest<T>(items: &mut [T], record: impl Fn(&T) -> &Record) -> usize {
    const OF_EACH_STEP: usize = 4;
    let mut left = hashbrown::HashMap::<_, usize>::new();
    items.iter().for_each(|item| *left.entry(record(item).pc).or_default() += 1);
    let mut kept = 0;
    for index in 0..items.len() {
        let later = left.entry(record(&items[index]).pc).or_default();
        *later -= 1;
        if *later < OF_EACH_STEP {
            items.swap(kept, index);
            kept += 1;
        }
    }
    kept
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
