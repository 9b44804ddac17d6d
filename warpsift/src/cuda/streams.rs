//! The order that streams and events put on tasks, as vector clocks.
//!
//! The legacy default stream follows all the blocking streams, and they follow it. A non-blocking
//! stream follows only the events that it waits for.

use std::collections::{BTreeMap, HashMap};

use super::failure::{Answer, Code, Failure};

/// The handle of `cudaStreamLegacy`.
pub const LEGACY: u64 = 1;
const PER_THREAD: u64 = 2;
const NON_BLOCKING: u32 = 1;
const FIRST_HANDLE: u64 = 0x1000;
/// Added to a thread's number, it gives the handle of that thread's default stream.
const THREADS_HANDLES: u64 = 1 << 62;

/// A task's stream, and its number among all tasks, from 1.
#[derive(Clone, Copy, PartialEq)]
pub struct Stamp {
    pub stream: u64,
    pub number: u64,
}

/// For each stream, the last of its tasks that is known to have ended.
#[derive(Clone, Default)]
pub struct Clock(BTreeMap<u64, u64>);

impl Clock {
    pub fn covers(&self, stamp: Stamp) -> bool {
        self.0.get(&stamp.stream).is_some_and(|&known| known >= stamp.number)
    }

    pub fn stamps(&self) -> impl Iterator<Item = Stamp> {
        self.0.iter().map(|(&stream, &number)| Stamp { stream, number })
    }

    pub fn add(&mut self, stamp: Stamp) {
        let known = self.0.entry(stamp.stream).or_default();
        *known = stamp.number.max(*known);
    }

    pub fn join(&mut self, other: &Clock) {
        other.stamps().for_each(|stamp| self.add(stamp));
    }

    pub fn retain(&mut self, keeps: impl Fn(Stamp) -> bool) {
        self.0.retain(|&stream, &mut number| keeps(Stamp { stream, number }));
    }
}

#[derive(Default)]
pub struct Stream {
    pub flags: u32,
    pub priority: u32,
    clock: Clock,
}

#[derive(Default)]
pub struct Streams {
    streams: HashMap<u64, Stream>,
    events: HashMap<u64, Clock>,
    /// What the blocking streams know, those that were destroyed included.
    blocking: Clock,
    handles_given: u64,
    tasks: u64,
    /// The host has waited for every task up to this one, so clocks need not hold them.
    settled: u64,
}

fn no_such(what: &str) -> Failure {
    Code::InvalidResourceHandle.because(format!("the {what} was never created, or was destroyed"))
}

impl Streams {
    fn new_handle(&mut self) -> u64 {
        self.handles_given += 1;
        FIRST_HANDLE + 16 * self.handles_given
    }

    pub fn create(&mut self, flags: u32, priority: u32) -> u64 {
        let handle = self.new_handle();
        self.streams.insert(handle, Stream { flags, priority, clock: Clock::default() });
        handle
    }

    pub fn destroy(&mut self, stream: u64) -> Answer {
        self.streams.remove(&stream).map(drop).ok_or_else(|| no_such("stream"))
    }

    /// The stream that a handle means to a thread, which may have a default stream of its own.
    pub fn resolve(&self, handle: u64, thread: u64, is_per_thread: bool) -> Answer<u64> {
        match handle {
            0 if is_per_thread => Ok(THREADS_HANDLES + thread),
            PER_THREAD => Ok(THREADS_HANDLES + thread),
            0 | LEGACY => Ok(LEGACY),
            _ if self.streams.contains_key(&handle) => Ok(handle),
            _ => Err(no_such("stream")),
        }
    }

    pub fn get(&mut self, stream: u64) -> &mut Stream {
        self.streams.entry(stream).or_default()
    }

    /// Puts a point in a stream that also follows `more`, and returns all that it follows.
    pub fn mark(&mut self, stream: u64, more: &Clock) -> Clock {
        let mut clock = self.get(stream).clock.clone();
        let is_blocking = self.get(stream).flags & NON_BLOCKING == 0;
        match stream {
            LEGACY => clock.join(&self.blocking),
            _ if is_blocking => clock.join(&self.get(LEGACY).clock),
            _ => {}
        }
        clock.join(more);
        clock.retain(|stamp| stamp.number > self.settled);
        if is_blocking {
            self.blocking.join(&clock);
        }
        self.get(stream).clock.clone_from(&clock);
        clock
    }

    /// All that is in a stream so far.
    pub fn now(&mut self, stream: u64) -> Clock {
        self.mark(stream, &Clock::default())
    }

    /// Numbers a new task, and returns what it follows.
    pub fn append(&mut self, stream: u64) -> (Stamp, Clock) {
        let follows = self.now(stream);
        self.tasks += 1;
        let stamp = Stamp { stream, number: self.tasks };
        self.mark(stream, &Clock(BTreeMap::from([(stream, self.tasks)])));
        (stamp, follows)
    }

    /// Says that the host has waited for every task so far.
    pub fn settle(&mut self) {
        (self.settled, self.blocking) = (self.tasks, Clock::default());
    }

    pub fn create_event(&mut self) -> u64 {
        let handle = self.new_handle();
        self.events.insert(handle, Clock::default());
        handle
    }

    pub fn destroy_event(&mut self, event: u64) -> Answer {
        self.events.remove(&event).map(drop).ok_or_else(|| no_such("event"))
    }

    /// What an event followed when it was last recorded.
    pub fn event(&mut self, event: u64) -> Answer<&mut Clock> {
        self.events.get_mut(&event).ok_or_else(|| no_such("event"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn are_ordered(streams: &mut Streams, first: u64, second: u64) -> bool {
        let (earlier, _) = streams.append(first);
        streams.append(second).1.covers(earlier)
    }

    #[test]
    fn the_legacy_stream_is_ordered_with_blocking_streams_only() {
        let mut streams = Streams::default();
        let [one, other, free] = [0, 0, NON_BLOCKING].map(|flags| streams.create(flags, 0));
        assert!(are_ordered(&mut streams, one, LEGACY) && are_ordered(&mut streams, LEGACY, one));
        assert!(!are_ordered(&mut streams, one, other));
        assert!(!are_ordered(&mut streams, free, LEGACY));
        assert!(!are_ordered(&mut streams, LEGACY, free));
    }

    #[test]
    fn a_destroyed_stream_still_holds_up_the_legacy_stream() {
        let mut streams = Streams::default();
        let stream = streams.create(0, 0);
        let (task, _) = streams.append(stream);
        assert!(streams.destroy(stream).is_ok());
        assert!(streams.now(LEGACY).covers(task));
    }
}
