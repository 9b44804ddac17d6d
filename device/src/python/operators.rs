//! Operators that Python computes on the host, as tasks that read and write their views' bytes.

use crate::{Answer, Area, Callers, Contents, Device, Handle, Operation};
use serde::Deserialize;
use warpsift_ir::ByteMask;

use super::PythonHost;
use super::arrays::require_room;

/// Elements on the device, and where they lie on the host with no gaps.
#[derive(Deserialize)]
struct View {
    address: u64,
    /// The bytes of the elements that are next to each other.
    width: u64,
    /// The other dimensions from the innermost: how many, and how many bytes apart.
    axes: Vec<(u64, u64)>,
    values: u64,
    /// A bit for each byte that nothing has written, in whole words, or 0 for none.
    unwritten: u64,
}

/// Gives the places of the views that have unwritten bytes.
#[derive(Deserialize)]
pub struct Read {
    views: Vec<View>,
    /// Its turn in a graph has come, so its stream does not count.
    is_deferred: bool,
}

#[derive(Deserialize)]
pub struct Write {
    name: String,
    callers: Callers,
    reads: Vec<View>,
    writes: Vec<View>,
    is_deferred: bool,
}

impl View {
    fn areas(&self) -> Answer<Vec<Area>> {
        let bytes = self.axes.iter().fold(self.width, |all, axis| all.saturating_mul(axis.0));
        let reach = |&(count, pitch): &(u64, u64)| count.saturating_mul(pitch);
        let span = self.axes.iter().map(reach).fold(self.width, u64::saturating_add);
        require_room(self.address, bytes, span)?;
        if bytes == 0 {
            return Ok(vec![Area::flat(self.address, 0)]);
        }
        let axis = |index: usize| self.axes.get(index).copied().unwrap_or((1, 0));
        let first = Area { address: self.address, width: self.width, axes: [axis(0), axis(1)] };
        Ok(self.axes.iter().skip(2).fold(vec![first], |inner, &(count, pitch)| {
            let moved = |step| {
                inner.iter().map(move |it| Area { address: it.address + step * pitch, ..*it })
            };
            (0..count).flat_map(moved).collect()
        }))
    }
}

impl Read {
    pub(super) fn run<H: PythonHost>(
        &self,
        device: &mut Device<H>,
        stream: Handle,
    ) -> Answer<Vec<usize>> {
        if !self.is_deferred {
            device.streams.now(stream).and_then(|until| device.catch_up(&until))?;
        }
        let mut partly_written = Vec::new();
        for (index, view) in self.views.iter().enumerate() {
            let areas = view.areas()?;
            if view.axes.is_empty() && view.unwritten == 0 {
                let [to, from] = [view.values, view.address].map(|it| Area::flat(it, view.width));
                let unwritten = device.memory.copy(&device.host, &to, &from)?;
                partly_written.extend((unwritten > 0).then_some(index));
                continue;
            }
            let all = device.memory.read_all(&device.host, &areas)?;
            device.host.write(view.values, &all.bytes)?;
            if let Some(bits) = all.unwritten {
                partly_written.push(index);
                if view.unwritten != 0 {
                    device.host.write(view.unwritten, bytemuck::cast_slice(bits.as_raw_slice()))?;
                }
            }
        }
        Ok(partly_written)
    }
}

impl Write {
    pub(super) fn run<H: PythonHost>(self, device: &mut Device<H>, stream: Handle) -> Answer {
        let (mut writes, mut results) = (Vec::new(), Vec::new());
        for view in &self.writes {
            let areas = view.areas()?;
            let mut all = Contents::from(vec![0; areas.len() * areas[0].bytes() as usize]);
            device.host.read_into(view.values, &mut all.bytes)?;
            if view.unwritten != 0 {
                let bits = all.unwritten.insert(ByteMask::repeat(false, all.bytes.len()));
                device
                    .host
                    .read_into(view.unwritten, bytemuck::cast_slice_mut(bits.as_raw_mut_slice()))?;
            }
            results.extend(all.split(areas.len()));
            writes.extend(areas);
        }
        let reads = self.reads.iter().map(View::areas).collect::<Answer<Vec<_>>>()?.concat();
        device.host.interpreter().callers = self.callers;
        let work = device.transfer(&self.name, Operation::Access { reads, writes, results })?;
        match self.is_deferred {
            true => device.end_deferred(work),
            // Only a task that has run lets go of its results.
            false => device.submit(stream, work).and_then(|()| device.advance()),
        }
    }
}

pub(super) fn defer<H: PythonHost>(device: &mut Device<H>, stream: Handle, number: u64) -> Answer {
    let work = device.transfer("an operator", Operation::Deferred(number))?;
    device.submit(stream, work)
}
