//! Streams, events, waits and host functions.
//!
//! A query is no wait: the first one finds the work unfinished. One that is made again finds it
//! done, so that a program which polls goes on.

use warpsift_device::{Answer, Clock, Code, Failure, Handle, Step, Work};

use super::limits::PRIORITIES;
use super::{Call, Runtime, contexts};

/// There is no time here. A constant keeps output the same in every run, and rates finite.
const ELAPSED_MILLISECONDS: f32 = 1.0;
/// The handles of `cudaStreamLegacy` and `cudaStreamPerThread`.
const LEGACY: u64 = 1;
const PER_THREAD: u64 = 2;
const NON_BLOCKING: u32 = 1;
const WITHOUT_TIMING: u32 = 2;
/// In a capture, the event is not to be taken for an edge.
const EXTERNAL: u32 = 1;

impl Runtime<'_> {
    /// The stream that a handle means to the calling thread.
    pub(super) fn stream(&mut self, call: &Call, handle: u64) -> Answer<Handle> {
        let gpu = self.gpu(call);
        let (streams, thread) =
            (&mut self.device.streams, self.threads.entry(call.thread).or_default());
        match handle {
            0 | LEGACY if handle == LEGACY || !call.is_per_thread => Ok(streams.legacy(gpu)),
            0 | PER_THREAD => {
                Ok(*thread.streams.entry(gpu).or_insert_with(|| streams.create(gpu, true, 0)))
            }
            _ => streams.get(handle).map(|_| handle),
        }
    }

    pub(super) fn stream_call(&mut self, call: &Call) -> Answer<Option<()>> {
        let [a, b, c, ..] = call.words;
        match call.stem {
            "StreamSynchronize" => {
                self.stream(call, a).and_then(|it| self.device.wait_for_stream(it))?
            }
            "StreamQuery" => {
                let stream = self.stream(call, a)?;
                self.device.streams.now(stream).and_then(|until| self.query(stream, &until))?;
            }
            "StreamCreate" if !call.is_driver() => self.create_stream(call, 0, 0)?,
            "StreamCreate" | "StreamCreateWithFlags" => self.create_stream(call, b as u32, 0)?,
            "StreamCreateWithPriority" => self.create_stream(call, b as u32, c as i32)?,
            "StreamDestroy" => self.device.streams.destroy(a)?,
            "StreamGetFlags" | "StreamGetPriority" | "StreamGetDevice" | "StreamGetId"
            | "StreamGetCtx" => self.describe_stream(call)?,
            // Hints about caches and priorities.
            "StreamSetAttribute" | "StreamCopyAttributes" | "StreamAttachMemAsync" => {
                _ = self.stream(call, a)?
            }
            "StreamWaitEvent" => match self.stream(call, a)? {
                stream if c as u32 == EXTERNAL => self.device.capture(stream, Step::WaitFor(b))?,
                stream => self.device.streams.wait_for_event(stream, b)?,
            },
            "LaunchHostFunc" => self
                .stream(call, a)
                .and_then(|it| self.device.submit(it, Work::Callback([b, c, 0, 0])))?,
            "StreamAddCallback" => {
                let stream = self.stream(call, a)?;
                self.device.streams.now(stream)?;
                self.device.submit(stream, Work::Callback([b, a, 0, c]))?;
            }
            "EventCreate" | "EventCreateWithFlags" => {
                let has_flags = call.is_driver() || call.stem.ends_with("Flags");
                let event =
                    self.device.streams.create_event(!has_flags || b as u32 & WITHOUT_TIMING == 0);
                self.host().write_word(a, event)?;
            }
            "EventDestroy" => self.device.streams.destroy_event(a)?,
            "EventRecord" | "EventRecordWithFlags" => {
                self.queried.retain(|it| it.0 != a);
                match self.stream(call, b)? {
                    stream if call.stem.ends_with("Flags") && c as u32 == EXTERNAL => {
                        self.device.capture(stream, Step::Record(a))?
                    }
                    stream => self.device.streams.record(a, stream)?,
                }
            }
            "EventSynchronize" => {
                self.device.streams.at_event(a).and_then(|until| self.device.wait(&until))?
            }
            "EventQuery" => {
                self.device.streams.at_event(a).and_then(|until| self.query(a, &until))?
            }
            "EventElapsedTime" => {
                let mut until = Clock::default();
                for handle in [b, c] {
                    let event = self.device.streams.event(handle)?;
                    let is_timed = event.has_timing && event.clock.is_some();
                    Code::InvalidResourceHandle
                        .unless(is_timed, "an event has no timing, or was never recorded")?;
                    until.join(&self.device.streams.at_event(handle)?);
                }
                self.query(c, &until)?;
                self.host().write_int(a, ELAPSED_MILLISECONDS.to_bits())?;
            }
            _ => return Ok(None),
        }
        Ok(Some(()))
    }

    fn create_stream(&mut self, call: &Call, flags: u32, priority: i32) -> Answer {
        Code::InvalidValue.unless(flags <= NON_BLOCKING, "no such flags")?;
        let (gpu, priority) = (self.gpu(call), priority.clamp(PRIORITIES[1], PRIORITIES[0]));
        let stream = self.device.streams.create(gpu, flags == 0, priority);
        self.host().write_word(call.words[0], stream)
    }

    fn describe_stream(&mut self, call: &Call) -> Answer {
        let [handle, out, green, ..] = call.words;
        let handle = self.stream(call, handle)?;
        let stream = self.device.streams.get(handle)?;
        let (gpu, flags, priority) =
            (stream.gpu, u32::from(!stream.is_blocking), stream.priority as u32);
        match call.stem {
            "StreamGetFlags" => self.host().write_int(out, flags),
            "StreamGetPriority" => self.host().write_int(out, priority),
            "StreamGetDevice" => self.host().write_int(out, gpu),
            "StreamGetId" => self.host().write_word(out, handle),
            _ => {
                let current = self.context(call).filter(|_| self.gpu(call) == gpu);
                self.host().offer_word(if call.version > 1 { green } else { 0 }, 0)?;
                self.host().write_word(out, current.unwrap_or(contexts::primary(gpu)))
            }
        }
    }

    fn query(&mut self, handle: Handle, until: &Clock) -> Answer {
        let is_stream = self.device.streams.get(handle).is_ok();
        let streams = &self.device.streams;
        // An earlier query says nothing of work that has come since.
        let is_outdated = |work: &Clock| match is_stream {
            true => until.of(handle) > work.of(handle),
            false => work != until,
        };
        self.queried.retain(|(of, work)| {
            !(streams.has_waited_for(work) || *of == handle && is_outdated(work))
        });
        if !streams.has_waited_for(until) && self.queried.iter().all(|it| it.0 != handle) {
            self.queried.push((handle, until.clone()));
            return Err(Code::NotReady.because(""));
        }
        match self.device.wait(until) {
            Err(Failure::Blocked) => Err(Code::NotReady.because("")),
            result => result,
        }
    }
}
