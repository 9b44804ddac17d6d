//! The three functions that are warpsift's own, for Python's hooks: their requests, and the two
//! that torch's allocator calls with no interpreter at hand.

use std::collections::HashSet;
use std::sync::Arc;

use warpsift_device::{Answer, Area, Host, Operation, Transfer, Work};

use super::{Call, Runtime};
use crate::python::{self, Request};

#[derive(Default)]
pub struct Tensors {
    /// Those that a graph may use, which are never freed.
    captured: HashSet<u64>,
    /// Those that `record_stream` has been called on.
    shared: HashSet<u64>,
}

impl Runtime<'_> {
    pub(super) fn python_call(&mut self, call: &Call) -> Answer<Option<()>> {
        let [a, b, c, d, e, ..] = call.words;
        match call.stem {
            "WarpsiftAsk" => {
                let (request, stream) =
                    (Request::parse(&self.host().read(a, b)?)?, self.stream(call, c)?);
                let is_allocation = matches!(request, Request::Allocate { .. });
                let answer = python::answer(&mut self.device, stream, request);
                if is_allocation && self.device.is_capturing(stream)? {
                    self.tensors.captured.extend(answer.iter().filter_map(|it| it[0].as_u64()));
                }
                let reply = python::reply(&mut self.device, answer)?;
                self.host().write_string(d, e as u32, &reply)?;
            }
            "WarpsiftRecordStream" => _ = self.tensors.shared.insert(a),
            "WarpsiftFree" if a != 0 => self.free_tensor(call, Area::flat(a, b), d)?,
            "WarpsiftFree" => {}
            _ => return Ok(None),
        }
        Ok(Some(()))
    }

    /// Torch may hand the memory out again at once in the stream that it was allocated in, unless
    /// it was told of another.
    fn free_tensor(&mut self, call: &Call, area: Area, stream: u64) -> Answer {
        let stream = self.stream(call, stream)?;
        if self.tensors.captured.remove(&area.address) || self.device.streams.is_any_captured() {
            return Ok(());
        }
        if self.tensors.shared.remove(&area.address) {
            return self.device.advance().and_then(|()| self.device.memory.free(area.address));
        }
        let (name, callers) = ("torch's allocator".to_owned(), self.device.host.callers()?);
        let free = Transfer { name, callers, operation: Operation::Free(area) };
        self.device.submit(stream, Work::Transfer(Arc::new(free)))
    }
}
