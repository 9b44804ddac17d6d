//! Copies, fills and a library's routines, and which of them make the host wait.

use std::sync::Arc;

use warpsift_ir::{Space, counted};
use warpsift_sim::{Finding, Kind as Finds, PAGE_BYTES, SavedPage};

use crate::footprint::{Bytes, Footprint};
use crate::history::{MOST_UNDO_BYTES, Standing, Undo};
use crate::task::Task;
use crate::wording::{label, of_finding};
use crate::{
    Answer, Area, Checked, Code, Device, Failure, Handle, Host, Kind, Operation, Transfer, Work,
    is_on_device, unwritten,
};

/// What a larger transfer overwrites is kept only for a kernel, since that halves its rate.
const MOST_UNDONE_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy, PartialEq)]
enum Side {
    Device,
    Managed,
    Pinned,
    Pageable,
}

impl<H: Host> Device<H> {
    fn side(&mut self, area: &Area) -> Side {
        match self.memory.find(area.address) {
            _ if is_on_device(area.address) => Side::Device,
            Some((_, allocation)) if allocation.kind == Kind::Managed => Side::Managed,
            Some(_) => Side::Pinned,
            None => Side::Pageable,
        }
    }

    /// Holds an operation to its allocations. `name` is what a report calls it.
    pub fn transfer(&mut self, name: &str, operation: Operation) -> Answer<Work> {
        self.new_transfer(name, operation, true)
    }

    /// Only work that can race needs to say where it came from.
    fn new_transfer(&mut self, name: &str, operation: Operation, may_race: bool) -> Answer<Work> {
        let (reads, writes) = operation.areas();
        for hull in reads.iter().chain(writes).map(Area::hull).filter(|hull| !hull.is_empty()) {
            if !self.memory.is_of_a_graph(&hull) {
                self.memory.check_bounds(hull.clone())?;
            }
            if self.memory.is_pageable(hull.start) {
                [hull.start, hull.end - 1]
                    .iter()
                    .try_for_each(|&at| self.host.read_into(at, &mut [0]))?;
            }
        }
        if let Operation::Copy { to, from } = &operation
            && to != from
            && to.hull().start < from.hull().end
            && from.hull().start < to.hull().end
        {
            let shared = Bytes::of(reads).first_shared(&Bytes::of(writes));
            Code::InvalidValue
                .unless(shared.is_none(), "its source and its destination overlap")?;
        }
        let callers = if may_race { self.host.callers()? } else { Vec::new() };
        Ok(Work::Transfer(Arc::new(Transfer { name: name.to_owned(), callers, operation })))
    }

    /// A copy that is not asynchronous waits, unless it goes to the device from the device or from
    /// pageable memory. Any copy to pageable memory waits too, as does one within the host.
    pub fn copy(
        &mut self,
        stream: Handle,
        name: &str,
        [to, from]: [Area; 2],
        is_async: bool,
    ) -> Answer {
        use Side::*;
        let sides = (self.side(&to), self.side(&from));
        let waits = match sides {
            _ if self.is_capturing(stream)? => false,
            (Pageable, _) | (Pinned, Pinned | Pageable) => true,
            (Device, Device | Pageable) => false,
            _ => !is_async,
        };
        let is_staged = sides.1 == Pageable && !self.is_capturing(stream)?;
        if waits || (is_staged && !is_async) {
            self.wait_for_stream(stream)?;
        }
        let may_race = !waits || !self.history.is_empty();
        let mut work = self.new_transfer(name, Operation::Copy { to, from }, may_race)?;
        if is_staged {
            let until = self.streams.now(stream)?;
            match self.catch_up(&until) {
                Err(Failure::Blocked) => {
                    let contents = self.memory.read(&self.host, &from)?;
                    work = self.transfer(name, Operation::Staged { to, contents })?;
                }
                result => result?,
            }
        }
        self.submit(stream, work)?;
        match waits {
            true => self.wait_for_stream(stream),
            false if is_staged => self.advance(),
            false => Ok(()),
        }
    }

    /// A fill waits only if it is of the host's memory, and is not asynchronous.
    pub fn fill(
        &mut self,
        stream: Handle,
        name: &str,
        to: Area,
        pattern: &[u8],
        is_async: bool,
    ) -> Answer {
        Code::InvalidValue.unless(self.side(&to) != Side::Pageable, "the pointer is the host's")?;
        let waits = !is_async && !is_on_device(to.address);
        if waits {
            self.wait_for_stream(stream)?;
        }
        let work = self.transfer(name, Operation::Fill { to, pattern: pattern.to_vec() })?;
        self.submit(stream, work)?;
        if waits { self.wait_for_stream(stream) } else { Ok(()) }
    }

    pub(crate) fn footprint_of(&self, transfer: &Transfer) -> Footprint {
        let (reads, writes) = transfer.operation.areas();
        Footprint::new(Bytes::of(reads), Bytes::of(writes), &self.memory)
    }

    pub(crate) fn run_transfer(&mut self, task: &Task) -> Answer {
        let Some(transfer) = task.transfer() else { return Ok(()) };
        let undo = self.save_destination(&transfer.operation)?;
        let (kind, message) = match self.perform(&transfer.operation, task) {
            Ok(()) => {
                let footprint = Arc::new(self.footprint_of(transfer));
                return self.remember(
                    &[&task.without_results()],
                    footprint,
                    undo,
                    Standing::Proved,
                );
            }
            Err(Failure::OutOfBounds(what)) => {
                (Finds::OutOfBounds, format!("{} is given {what}", transfer.name))
            }
            Err(Failure::Refused(_, reason)) => {
                (Finds::InvalidOperation, format!("{} fails: {reason}", transfer.name))
            }
            Err(fatal) => return Err(fatal),
        };
        let related = Vec::from_iter(label(&transfer.callers, "it is called here"));
        let finding =
            Finding { kind, space: Some(Space::Global), message, related, ..Finding::default() };
        self.host.report(Checked::of_call(of_finding(finding)))
    }

    fn save_destination(&mut self, operation: &Operation) -> Answer<Undo> {
        let (mut undo, writes) = (Undo::new(), operation.areas().1);
        let bytes: u64 = writes.iter().map(|it| it.hull().end - it.address).sum();
        let may_be_kept = bytes <= MOST_UNDO_BYTES as u64 && !operation.changes_owner();
        for area in writes.iter().filter(|_| may_be_kept) {
            for (start, part) in Vec::from_iter(self.memory.overlapping(area.hull())) {
                let is_cheap = bytes <= MOST_UNDONE_BYTES && is_on_device(start);
                if !is_cheap && !self.history.users.has_kernel(start) {
                    continue;
                }
                let Some(index) = self.memory.index_of(start) else { continue };
                if !is_on_device(start) {
                    self.memory.update_mirror(&mut self.host, index)?;
                }
                let first = (part.start - start) as usize / PAGE_BYTES * PAGE_BYTES;
                let pages = (first..(part.end - start) as usize).step_by(PAGE_BYTES);
                undo.extend(
                    pages.map(|at| {
                        (start, SavedPage::of(index, &mut self.memory.buffers[index], at))
                    }),
                );
            }
        }
        Ok(undo)
    }

    fn perform(&mut self, operation: &Operation, task: &Task) -> Answer {
        let (memory, host) = (&mut self.memory, &self.host);
        match operation {
            Operation::Copy { to, from } => {
                let bytes = memory.copy(host, to, from)?;
                self.note_unwritten(from.address, bytes)
            }
            Operation::Staged { to, contents } => memory.write(host, to, contents),
            Operation::Fill { to, pattern } => memory.fill(host, to, pattern),
            Operation::Compute { inputs, outputs, compute } => {
                let read: Answer<Vec<_>> =
                    inputs.iter().map(|area| memory.read(host, area)).collect();
                let (mut values, mut unwritten) = (Vec::new(), None);
                for (area, contents) in inputs.iter().zip(read?) {
                    unwritten =
                        unwritten.or(contents.unwritten.map(|it| (area.address, it.count_ones())));
                    values.push(contents.bytes);
                }
                let mut results = outputs.iter().zip(compute(values));
                results.try_for_each(|(area, bytes)| memory.write(host, area, &bytes.into()))?;
                unwritten.map_or(Ok(()), |(address, bytes)| {
                    self.report_unwritten_input(task, address, bytes)
                })
            }
            Operation::Access { writes, results, .. } => {
                writes.iter().zip(results).try_for_each(|(area, it)| memory.write(host, area, it))
            }
            Operation::Deferred(_) => Ok(()),
            Operation::Allocate(area) => memory.revive(area.address, task.gpu, area.width),
            Operation::Free(area) => memory.free(area.address),
        }
    }

    /// Of so many bytes that a copy from this address has brought to the host.
    fn note_unwritten(&mut self, from: u64, bytes: usize) -> Answer {
        let source = self.memory.find(from).map(|(start, _)| start);
        let source = source.and_then(|start| self.memory.buffer_at(start));
        let report = source.and_then(|it| unwritten::of_copy(it, bytes, &self.options.note_policy));
        report.map_or(Ok(()), |report| self.host.report(Checked::of_call(report)))
    }

    fn report_unwritten_input(&mut self, task: &Task, address: u64, bytes: usize) -> Answer {
        let Some(Transfer { name, callers, .. }) = task.transfer() else { return Ok(()) };
        let (bytes, buffer) =
            (counted(bytes as u64, "unwritten byte"), self.memory.name_of(address));
        let place = callers.first().map(|place| (place.clone(), "it is called here"));
        let report = unwritten::report(
            format!("{name} reads {bytes} of `{buffer}`"),
            place,
            &self.options.note_policy,
        );
        self.host.report(Checked::of_call(report))
    }
}
