//! The three functions that are warpsift's own, for Python's hooks: their requests, and the two
//! that torch's allocator calls with no interpreter at hand.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use warpsift_device::{Answer, Area, Callers, Clock, Handle, Host, Operation, Transfer, Work};

use super::{Call, Runtime};
use warpsift_device::python::{self, Request};

#[derive(Default)]
pub struct Tensors {
    /// Those that a graph may use, which are never freed.
    captured: HashSet<u64>,
    /// The streams that `record_stream` has named for each.
    recorded: HashMap<u64, Vec<Handle>>,
    /// By their own stream: those that were freed while another was using them.
    in_use: HashMap<Handle, Vec<Freed>>,
}

struct Freed {
    area: Area,
    callers: Callers,
    /// The work of its recorded streams, which torch waits for before it reuses the memory.
    awaited: Option<Clock>,
}

impl Runtime<'_> {
    pub(super) fn python_call(&mut self, call: &Call) -> Answer<Option<()>> {
        let [a, b, c, d, e, ..] = call.words;
        match call.stem {
            "WarpsiftAsk" => {
                let (request, stream) =
                    (Request::parse(&self.host().read(a, b)?)?, self.stream(call, c)?);
                let is_allocation = matches!(request, Request::Allocate { .. });
                if is_allocation && !self.device.streams.is_any_captured() {
                    let freed = self.tensors.in_use.remove(&stream).unwrap_or_default();
                    freed.into_iter().try_for_each(|it| self.reuse_tensor(it, stream))?;
                }
                let answer = python::answer(&mut self.device, stream, request);
                if is_allocation && self.device.is_capturing(stream)? {
                    self.tensors.captured.extend(answer.iter().filter_map(|it| it[0].as_u64()));
                }
                let reply = python::reply(&mut self.device, answer)?;
                self.host().write_string(d, e as u32, &reply)?;
            }
            "WarpsiftRecordStream" => {
                let stream = self.stream(call, b)?;
                let streams = self.tensors.recorded.entry(a).or_default();
                streams.extend((!streams.contains(&stream)).then_some(stream));
            }
            "WarpsiftFree" if a != 0 => self.free_tensor(call, Area::flat(a, b), d)?,
            "WarpsiftFree" => {}
            _ => return Ok(None),
        }
        Ok(Some(()))
    }

    /// Torch hands the memory out again at the next allocation in the tensor's own stream. So that
    /// stream has until then to wait for the others that use it.
    fn free_tensor(&mut self, call: &Call, area: Area, stream: u64) -> Answer {
        let (stream, recorded) =
            (self.stream(call, stream)?, self.tensors.recorded.remove(&area.address));
        if self.tensors.captured.remove(&area.address) || self.device.streams.is_any_captured() {
            return Ok(());
        }
        let mut awaited = None::<Clock>;
        for work in recorded.into_iter().flatten().flat_map(|it| self.device.streams.now(it)) {
            awaited.get_or_insert_default().join(&work);
        }
        let freed = Freed { area, callers: self.device.host.callers()?, awaited };
        if !self.is_in_use(&freed, stream)? {
            return self.reuse_tensor(freed, stream);
        }
        self.tensors.in_use.entry(stream).or_default().push(freed);
        Ok(())
    }

    fn is_in_use(&mut self, freed: &Freed, stream: Handle) -> Answer<bool> {
        let mut ended = self.device.streams.now(stream)?;
        freed.awaited.iter().for_each(|work| ended.join(work));
        self.device.is_used_beyond(freed.area.address, &ended)
    }

    fn reuse_tensor(&mut self, freed: Freed, stream: Handle) -> Answer {
        if freed.awaited.is_some() && !self.is_in_use(&freed, stream)? {
            return self.device.memory.free(freed.area.address);
        }
        let (name, operation) = ("torch's allocator".to_owned(), Operation::Free(freed.area));
        let free = Transfer { name, callers: freed.callers, operation };
        self.device.submit(stream, Work::Transfer(Arc::new(free)))
    }
}
