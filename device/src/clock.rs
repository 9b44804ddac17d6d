//! Vector clocks over tasks.

use crate::Handle;

/// The host's accesses count as the tasks of this stream.
pub const HOST_STREAM: Handle = 1;

/// A task's stream, and its number among all tasks, from 1. A branch of a graph counts as a stream.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stamp {
    pub stream: Handle,
    pub number: u64,
}

/// For each stream, the last of its tasks that is known to have ended. It is sorted by stream.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Clock(Vec<Stamp>);

impl Clock {
    fn find(&self, stream: Handle) -> Result<usize, usize> {
        self.0.binary_search_by_key(&stream, |stamp| stamp.stream)
    }

    pub fn of(&self, stream: Handle) -> u64 {
        self.find(stream).map_or(0, |index| self.0[index].number)
    }

    pub(crate) fn covers(&self, stamp: Stamp) -> bool {
        self.of(stamp.stream) >= stamp.number
    }

    pub(crate) fn stamps(&self) -> impl Iterator<Item = Stamp> {
        self.0.iter().copied()
    }

    pub(crate) fn add(&mut self, stamp: Stamp) {
        match self.find(stamp.stream) {
            Ok(index) => self.0[index].number = self.0[index].number.max(stamp.number),
            Err(index) => self.0.insert(index, stamp),
        }
    }

    pub fn join(&mut self, other: &Clock) {
        other.stamps().for_each(|stamp| self.add(stamp));
    }

    /// Leaves out the tasks up to this number.
    pub(crate) fn forget(&mut self, settled: u64) {
        self.0.retain(|stamp| stamp.number > settled);
    }
}
