//! The order that streams, events and the host's waits put on tasks.
//!
//! A GPU's legacy stream follows all its blocking streams, and they follow it. A non-blocking
//! stream follows only the events that it waits for. Every task follows what the host has waited for.

use hashbrown::HashMap;

use crate::clock::Stamp;
use crate::{Answer, Clock, Code, Handle, Ordinal};

/// Below it lie the numbers to which runtimes give meanings of their own.
const FIRST_HANDLE: Handle = 0x1000;

pub struct Capture {
    /// Unique in the process.
    pub id: Handle,
    pub graph: Handle,
    /// It has seen a call that it cannot hold, and can only be ended.
    pub is_invalid: bool,
    pub(crate) origin: Handle,
}

/// A stream's or an event's place in a capture.
#[derive(Clone)]
pub struct Member {
    pub(crate) id: Handle,
    /// The nodes that its next one would follow.
    pub(crate) frontier: Vec<Handle>,
}

#[derive(Default)]
pub struct Stream {
    pub gpu: Ordinal,
    pub is_blocking: bool,
    /// It is remembered for the program to read back.
    pub priority: i32,
    pub(crate) clock: Clock,
    pub(crate) capture: Option<Member>,
}

#[derive(Default)]
pub struct Event {
    pub has_timing: bool,
    /// What it followed when it was last recorded.
    pub clock: Option<Clock>,
    /// Where it stands in a graph, if it was last recorded in a capture.
    pub(crate) capture: Option<Member>,
}

#[derive(Default)]
struct Gpu {
    legacy: Option<Handle>,
    /// What its blocking streams know, and what all its streams do, destroyed ones included.
    blocking: Clock,
    all: Clock,
}

#[derive(Default)]
pub struct Streams {
    pub(crate) streams: HashMap<Handle, Stream>,
    events: HashMap<Handle, Event>,
    pub(crate) captures: Vec<Capture>,
    gpus: HashMap<Ordinal, Gpu>,
    handles_given: u64,
    pub(crate) tasks: u64,
    /// What the host has waited for.
    pub(crate) waited: Clock,
    /// No task up to this number can race any more, so clocks need not hold them.
    pub(crate) settled: u64,
}

impl Streams {
    pub fn new_handle(&mut self) -> Handle {
        self.handles_given += 1;
        FIRST_HANDLE + 16 * self.handles_given
    }

    pub fn create(&mut self, gpu: Ordinal, is_blocking: bool, priority: i32) -> Handle {
        let handle = self.new_handle();
        self.streams.insert(handle, Stream { gpu, is_blocking, priority, ..Stream::default() });
        handle
    }

    pub fn legacy(&mut self, gpu: Ordinal) -> Handle {
        let known = self.gpus.entry(gpu).or_default().legacy;
        let handle = known.unwrap_or_else(|| self.create(gpu, true, 0));
        *self.gpus.entry(gpu).or_default().legacy.insert(handle)
    }

    pub(crate) fn is_legacy(&self, stream: Handle) -> bool {
        self.gpus.values().any(|gpu| gpu.legacy == Some(stream))
    }

    pub fn destroy(&mut self, stream: Handle) -> Answer {
        self.get(stream)?;
        self.streams.remove(&stream);
        Ok(())
    }

    pub fn get(&mut self, stream: Handle) -> Answer<&mut Stream> {
        self.streams.get_mut(&stream).ok_or_else(|| Code::InvalidResourceHandle.no_such("stream"))
    }

    /// Puts a point in a stream that also follows `more`, and returns all that it follows.
    pub(crate) fn mark(&mut self, stream: Handle, more: &Clock) -> Answer<Clock> {
        let own = self.get(stream)?;
        let (mut clock, gpu, is_blocking) = (own.clock.clone(), own.gpu, own.is_blocking);
        let gpu = self.gpus.entry(gpu).or_default();
        match gpu.legacy {
            Some(legacy) if legacy == stream => clock.join(&gpu.blocking),
            Some(legacy) if is_blocking => clock.join(&self.streams[&legacy].clock),
            _ => {}
        }
        clock.join(more);
        clock.join(&self.waited);
        clock.forget(self.settled);
        gpu.all.join(&clock);
        if is_blocking {
            gpu.blocking.join(&clock);
        }
        self.get(stream)?.clock.clone_from(&clock);
        Ok(clock)
    }

    /// All that is in a stream so far, for the host to wait for.
    pub fn now(&mut self, stream: Handle) -> Answer<Clock> {
        self.refuse_if_capturing(stream)?;
        self.mark(stream, &Clock::default())
    }

    /// Makes a stream and a GPU's legacy stream each follow all that the other has so far.
    pub fn meet(&mut self, stream: Handle, gpu: Ordinal) -> Answer {
        let legacy = self.legacy(gpu);
        let theirs = self.now(legacy)?;
        let both = self.mark(stream, &theirs)?;
        self.mark(legacy, &both).map(drop)
    }

    pub fn all_on(&self, gpu: Ordinal) -> Clock {
        self.gpus.get(&gpu).map(|gpu| gpu.all.clone()).unwrap_or_default()
    }

    pub fn all(&self) -> Clock {
        let mut all = Clock::default();
        self.gpus.values().for_each(|gpu| all.join(&gpu.all));
        all
    }

    pub(crate) fn new_stamp(&mut self, stream: Handle) -> Stamp {
        self.tasks += 1;
        Stamp { stream, number: self.tasks }
    }

    pub fn has_waited_for(&self, clock: &Clock) -> bool {
        clock.stamps().all(|stamp| stamp.number <= self.settled || self.waited.covers(stamp))
    }

    pub(crate) fn settle(&mut self, settled: u64) {
        self.settled = settled;
        self.waited.forget(settled);
        for gpu in self.gpus.values_mut() {
            gpu.blocking.forget(settled);
            gpu.all.forget(settled);
        }
    }

    pub fn create_event(&mut self, has_timing: bool) -> Handle {
        let handle = self.new_handle();
        self.events.insert(handle, Event { has_timing, ..Event::default() });
        handle
    }

    pub fn destroy_event(&mut self, event: Handle) -> Answer {
        self.event(event)?;
        self.events.remove(&event);
        Ok(())
    }

    pub fn event(&mut self, event: Handle) -> Answer<&mut Event> {
        self.events.get_mut(&event).ok_or_else(|| Code::InvalidResourceHandle.no_such("event"))
    }

    /// What an event stands for, for the host to wait for.
    pub fn at_event(&mut self, event: Handle) -> Answer<Clock> {
        if let Some(member) = self.event(event)?.capture.clone() {
            let code =
                if self.invalidate(&member) { Code::CapturedEvent } else { Code::InvalidValue };
            return Err(code.because("the event was recorded in a capture"));
        }
        Ok(self.event(event)?.clock.clone().unwrap_or_default())
    }

    pub fn record(&mut self, event: Handle, stream: Handle) -> Answer {
        self.event(event)?;
        match self.get(stream)?.capture.clone() {
            Some(member) => self.event(event)?.capture = Some(member),
            None => {
                let clock = Some(self.now(stream)?);
                let event = self.event(event)?;
                (event.clock, event.capture) = (clock, None);
            }
        }
        Ok(())
    }

    pub fn wait_for_event(&mut self, stream: Handle, event: Handle) -> Answer {
        if self.joins_capture(stream, event)? {
            return Ok(());
        }
        self.refuse_if_capturing(stream)?;
        let clock = self.event(event)?.clock.clone().unwrap_or_default();
        self.mark(stream, &clock).map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn append(streams: &mut Streams, stream: Handle) -> Stamp {
        let (mut clock, stamp) = (Clock::default(), streams.new_stamp(stream));
        clock.add(stamp);
        streams.mark(stream, &clock).unwrap();
        stamp
    }

    fn are_ordered(streams: &mut Streams, first: Handle, second: Handle) -> bool {
        let earlier = append(streams, first);
        streams.now(second).unwrap().covers(earlier)
    }

    #[test]
    fn the_legacy_stream_is_ordered_with_its_own_blocking_streams_only() {
        let streams = &mut Streams::default();
        let [one, other, free, abroad] = [(0, true), (0, true), (0, false), (1, true)]
            .map(|(gpu, is_blocking)| streams.create(gpu, is_blocking, 0));
        let legacy = streams.legacy(0);
        assert!(are_ordered(streams, one, legacy) && are_ordered(streams, legacy, one));
        assert!(!are_ordered(streams, one, other));
        for apart in [free, abroad] {
            assert!(!are_ordered(streams, apart, legacy) && !are_ordered(streams, legacy, apart));
        }
    }

    #[test]
    fn a_destroyed_stream_still_holds_up_the_legacy_stream() {
        let streams = &mut Streams::default();
        let (stream, legacy) = (streams.create(0, true, 0), streams.legacy(0));
        let task = append(streams, stream);
        streams.destroy(stream).unwrap();
        assert!(streams.now(legacy).unwrap().covers(task));
    }
}
