//! Copies and fills, and which of them make the host wait.
//!
//! A copy that is not `Async` waits unless both ends are on the device. Any copy to pageable memory
//! waits too. A fill of device memory never does.

use super::Call;
use crate::cuda::Runtime;
use crate::cuda::failure::{Answer, Code, Failure};
use crate::cuda::memory::is_on_device;
use crate::cuda::queue::{Source, Work};

/// The value of `cudaMemcpyDefault`. Below it, bit 0 is set when the destination is the device, and
/// bit 1 when the source is.
const ANY_DIRECTION: u32 = 4;

/// The rows of one call: their size and count.
#[derive(Clone, Copy)]
struct Extent {
    width: u64,
    height: u64,
}

/// Where the first row lies, and how far apart the rows are.
#[derive(Clone, Copy)]
struct End {
    address: u64,
    pitch: u64,
}

fn flat(address: u64) -> End {
    End { address, pitch: u64::MAX }
}

fn row(width: u64) -> Extent {
    Extent { width, height: 1 }
}

impl End {
    fn of_row(self, index: u64) -> u64 {
        self.address + index * self.pitch
    }
}

impl Runtime<'_> {
    pub(super) fn copy_call(&mut self, call: &Call) -> Answer<Option<()>> {
        let [a, b, c, d, e, f, g, h, ..] = call.words;
        let pitched = |address, pitch| End { address, pitch };
        match call.name.trim_end_matches("Async") {
            "cudaMemcpy" => self.copy(call, [flat(a), flat(b)], row(c), d as u32, e)?,
            "cudaMemcpy2D" => {
                let extent = Extent { width: e, height: f };
                self.copy(call, [pitched(a, b), pitched(c, d)], extent, g as u32, h)?;
            }
            "cudaMemcpyToSymbol" => {
                let to = self.variable(a)?.0.wrapping_add(d);
                self.copy(call, [flat(to), flat(b)], row(c), e as u32, f)?;
            }
            "cudaMemcpyFromSymbol" => {
                let from = self.variable(b)?.0.wrapping_add(d);
                self.copy(call, [flat(a), flat(from)], row(c), e as u32, f)?;
            }
            "cudaMemset" => self.fill(call, flat(a), b as u8, row(c), d)?,
            "cudaMemset2D" => {
                self.fill(call, pitched(a, b), c as u8, Extent { width: d, height: e }, f)?;
            }
            "cudaGetSymbolAddress" | "cudaGetSymbolSize" => {
                let (address, size) = self.variable(b)?;
                self.host
                    .write_word(a, if call.name.ends_with("Size") { size } else { address })?;
            }
            _ => return Ok(None),
        }
        Ok(Some(()))
    }

    /// The stream of a transfer, whose ends are first held to their allocations.
    fn admit(&mut self, call: &Call, handle: u64, ends: &[End], extent: Extent) -> Answer<u64> {
        let stream = self.stream(call, if call.name.ends_with("Async") { handle } else { 0 })?;
        self.apply_frees(stream, ends.iter().map(|end| end.address))?;
        for &End { address, pitch } in ends {
            Code::InvalidPitchValue
                .unless(extent.width <= pitch, "a row is wider than the pitch")?;
            let span = pitch.saturating_mul(extent.height - 1).saturating_add(extent.width);
            match self.memory.region(address) {
                Some((start, region)) if span > region.bytes - (address - start) => {
                    return Err(Failure::OutOfBounds("more bytes than the host has pinned".into()));
                }
                Some(_) => {}
                None if is_on_device(address) => drop(self.memory.locate(address, span)?),
                None => {
                    self.host.read(address, 1)?;
                    self.host.read(address.saturating_add(span - 1), 1)?;
                }
            }
        }
        Ok(stream)
    }

    fn copy(
        &mut self,
        call: &Call,
        [to, from]: [End; 2],
        extent: Extent,
        direction: u32,
        stream: u64,
    ) -> Answer {
        if extent.width == 0 || extent.height == 0 {
            return Ok(());
        }
        Code::InvalidMemcpyDirection.unless(direction <= ANY_DIRECTION, "no such direction")?;
        let is_misnamed =
            |bit: u32, end: End| direction & bit != 0 && self.is_pageable(end.address);
        let rule = "the direction names the device, and the pointer is the host's";
        Code::InvalidValue.unless(!is_misnamed(1, to) && !is_misnamed(2, from), rule)?;
        let stream = self.admit(call, stream, &[to, from], extent)?;
        let bytes = extent.width;
        for index in 0..extent.height {
            let from = match from.of_row(index) {
                at if self.is_pageable(at) => {
                    Source::Staged(self.memory.load(&self.host, at, bytes)?)
                }
                at => Source::At(at),
            };
            self.enqueue(stream, Work::Copy { to: to.of_row(index), from, bytes })?;
        }
        let is_within_device = is_on_device(to.address) && is_on_device(from.address);
        let waits = !call.name.ends_with("Async") && !is_within_device;
        if waits || self.is_pageable(to.address) { self.wait_for_stream(stream) } else { Ok(()) }
    }

    fn fill(&mut self, call: &Call, to: End, value: u8, extent: Extent, stream: u64) -> Answer {
        if extent.width == 0 || extent.height == 0 {
            return Ok(());
        }
        Code::InvalidValue.unless(!self.is_pageable(to.address), "the pointer is the host's")?;
        let stream = self.admit(call, stream, &[to], extent)?;
        for index in 0..extent.height {
            self.enqueue(stream, Work::Fill { to: to.of_row(index), value, bytes: extent.width })?;
        }
        let waits = !call.name.ends_with("Async") && !is_on_device(to.address);
        if waits { self.wait_for_stream(stream) } else { Ok(()) }
    }
}
