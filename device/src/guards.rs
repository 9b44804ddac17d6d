//! The host as a thread: its own accesses to pinned and managed memory.
//!
//! The pages that a task touches there are guarded until the host may know that it has ended. An
//! access that meets a guard is held against the task, as a transfer of one byte would be.

use std::ops::Range;
use std::sync::Arc;

use hashbrown::HashMap;
use rangemap::RangeMap;
use warpsift_sim::PAGE_BYTES;

use crate::clock::{HOST_STREAM, Stamp};
use crate::footprint::Footprint;
use crate::history::{Record, Standing};
use crate::task::Task;
use crate::wording::THE_HOST;
use crate::{
    Answer, Area, Callers, Checked, Clock, Device, Guard, Host, Kind, Operation, Transfer, Work,
    is_on_device,
};

const PAGE: u64 = PAGE_BYTES as u64;
/// Each access to a guarded page is slow. Past so many that do not race, between two of the host's
/// waits, a page is left open: for one page, and for all.
const MOST_STEPS_IN_PAGE: u32 = 256;
const MOST_STEPS: u32 = 4096;

/// An access of the host's that a guard has stopped.
pub struct Fault {
    pub address: u64,
    pub is_write: bool,
    /// Tells one place in the host's code from another.
    pub instruction: u64,
    pub is_in_callback: bool,
}

/// How the host goes on after a [`Fault`]. The page is open.
#[derive(Clone, Copy, PartialEq)]
pub enum Resume {
    Freely,
    /// For one instruction, and then [`Device::host_has_stepped`].
    ForOneStep,
}

/// What one instruction has done between two tasks, where a kernel may have been.
struct Accesses {
    stamp: Stamp,
    follows: Clock,
    instruction: (u64, bool),
    callers: Callers,
    bytes: Vec<Area>,
}

#[derive(Default)]
pub struct Guards {
    watched: Vec<(Task, Arc<Footprint>)>,
    /// How many of them the pages are guarded for, or `None` if all must be worked out again.
    applied: Option<usize>,
    pages: RangeMap<u64, Guard>,
    /// What the host has waited for, or has been told of by a host function or a kernel's flag.
    known: Clock,
    accesses: Vec<Accesses>,
    /// Pages that are open for one instruction.
    stepping: Vec<u64>,
    steps: HashMap<u64, u32>,
    all_steps: u32,
}

fn host_access(callers: Callers, is_write: bool, bytes: Vec<Area>) -> Transfer {
    let (reads, writes) = if is_write { (Vec::new(), bytes) } else { (bytes, Vec::new()) };
    let operation = Operation::Access { reads, writes, results: Vec::new() };
    Transfer { name: THE_HOST.into(), callers, operation }
}

fn is_in_host(footprint: &Footprint) -> bool {
    footprint.buffers.first().is_some_and(|&(start, _)| !is_on_device(start))
}

impl Guards {
    pub fn host_may_know(&mut self, ended: &Clock) {
        self.known.join(ended);
        let count = self.watched.len();
        self.watched.retain(|(task, _)| !ended.covers(task.stamp));
        if self.watched.len() < count {
            self.renew();
        }
    }

    /// Closes the pages that were left open.
    pub fn renew(&mut self) {
        (self.applied, self.steps, self.all_steps) = Default::default();
    }
}

impl<H: Host> Device<H> {
    /// Returns whether it touches the host's memory.
    pub(crate) fn watch_transfer(&mut self, task: &Task) -> bool {
        let is_shared =
            |it: &Area| !is_on_device(it.address) && !self.memory.is_pageable(it.address);
        let transfer = task.transfer().filter(|it| {
            let (reads, writes) = it.operation.areas();
            reads.iter().chain(writes).any(is_shared)
        });
        let watched = transfer.map(|it| (task.clone(), Arc::new(self.footprint_of(it))));
        self.guards.watched.extend(watched);
        transfer.is_some()
    }

    /// The host's code cannot be seen to acquire. So it is trusted with a kernel that has the means
    /// to tell it of its progress.
    pub(crate) fn watch_kernel(&mut self, task: &Task, footprint: &Arc<Footprint>) {
        let is_allocated = |address| self.memory.overlapping(address..address + 1).next().is_some();
        match task.kernel().filter(|_| is_in_host(footprint)) {
            Some(it)
                if self.modules.get(it.kernel).signals.reach_host(&it.launch, is_allocated) =>
            {
                self.guards.host_may_know(&task.at_end())
            }
            Some(_) if task.is_checked => {
                self.guards.watched.push((task.clone(), footprint.clone()))
            }
            _ => {}
        }
    }

    /// The pages to guard for some bytes. Those at the ends of registered memory hold other things.
    fn pages_of(&mut self, bytes: Range<u64>) -> Option<Range<u64>> {
        let (start, allocation) = self.memory.find(bytes.start)?;
        let mut pages = bytes.start / PAGE * PAGE..bytes.end.next_multiple_of(PAGE);
        if allocation.kind == Kind::Registered {
            let end = (start + allocation.bytes) / PAGE * PAGE;
            pages = pages.start.max(start.next_multiple_of(PAGE))..pages.end.min(end);
        }
        Some(pages).filter(|pages| !pages.is_empty())
    }

    /// Must end each call, before the host goes on.
    pub fn update_guards(&mut self) -> Answer {
        self.guards.known.forget(self.streams.settled);
        let applied = self.guards.applied.replace(self.guards.watched.len());
        let old = if applied.is_none() {
            std::mem::take(&mut self.guards.pages)
        } else {
            RangeMap::new()
        };
        let mut raised = RangeMap::new();
        for range in Vec::from_iter(self.held.ranges().filter(|_| applied.is_none())) {
            let Some(pages) = self.pages_of(range) else { continue };
            self.guards.pages.insert(pages.clone(), Guard::All);
            raised.insert(pages, Guard::All);
        }
        for index in applied.unwrap_or(0)..self.guards.watched.len() {
            let footprint = self.guards.watched[index].1.clone();
            for (bytes, guard) in
                [(&footprint.reads, Guard::Writes), (&footprint.writes, Guard::All)]
            {
                for range in bytes.ranges().take_while(|range| !is_on_device(range.start)) {
                    let Some(pages) = self.pages_of(range) else { continue };
                    let parts = match guard {
                        Guard::All => vec![pages],
                        _ => self.guards.pages.gaps(&pages).collect(),
                    };
                    for part in parts {
                        self.guards.pages.insert(part.clone(), guard);
                        raised.insert(part, guard);
                    }
                }
            }
        }
        let opened = old.iter().flat_map(|(pages, _)| self.guards.pages.gaps(pages));
        opened.into_iter().try_for_each(|pages| self.host.guard(pages, Guard::None))?;
        raised.into_iter().try_for_each(|(pages, guard)| self.host.guard(pages, guard))
    }

    /// `None` if the address is in no memory that is ever guarded.
    pub fn host_faults(&mut self, fault: &Fault) -> Answer<Option<Resume>> {
        let (address, page) = (fault.address, fault.address / PAGE * PAGE);
        if is_on_device(address) || self.memory.is_pageable(page) {
            return Ok(None);
        }
        if self.wait_for_held_kernels(fault)? {
            // It comes again if a task has that page too.
            return Ok(Some(Resume::Freely));
        }
        // Another thread may have had it opened meanwhile.
        let guard = self.guards.pages.get(&page).copied().unwrap_or(Guard::None);
        let is_write = fault.is_write || guard == Guard::Writes;
        let races = self.hold_against_tasks(fault, is_write)?;
        let guards = &mut self.guards;
        let steps = guards.steps.entry(page).and_modify(|steps| *steps += 1).or_insert(1);
        guards.all_steps += 1;
        self.host.guard(page..page + PAGE, Guard::None)?;
        if !races && *steps <= MOST_STEPS_IN_PAGE && guards.all_steps <= MOST_STEPS {
            guards.stepping.push(page);
            return Ok(Some(Resume::ForOneStep));
        }
        guards.pages.remove(page..page + PAGE);
        Ok(Some(Resume::Freely))
    }

    pub fn host_has_stepped(&mut self) -> Answer {
        for page in std::mem::take(&mut self.guards.stepping) {
            let guard = self.guards.pages.get(&page);
            guard.map_or(Ok(()), |&guard| self.host.guard(page..page + PAGE, guard))?;
        }
        Ok(())
    }

    /// Returns whether the access is known to race.
    fn hold_against_tasks(&mut self, fault: &Fault, is_write: bool) -> Answer<bool> {
        let byte = Area::flat(fault.address, 1);
        let footprint = self.footprint_of(&host_access(Callers::new(), is_write, vec![byte]));
        let callback = self.running_callback().filter(|_| fault.is_in_callback);
        let (mut kernels, mut transfer) = (Vec::new(), None);
        for (task, theirs) in &self.guards.watched {
            let comes_later = callback.is_some_and(|callback| task.follows.covers(callback));
            match (theirs.conflict(&footprint).filter(|_| !comes_later), &task.work) {
                (Some(conflict), Work::Transfer(rival)) => {
                    transfer = Some((rival.clone(), conflict))
                }
                (Some(_), _) => kernels.push(task.stamp.number),
                (None, _) => {}
            }
        }
        if !kernels.is_empty() {
            self.history.suspects.extend(kernels);
            self.accesses_of((fault.instruction, is_write))?.bytes.push(byte);
        }
        let Some((rival, conflict)) = transfer else { return Ok(false) };
        let callers = self.accesses_of((fault.instruction, is_write))?.callers.clone();
        let report =
            self.race_of_transfers([&rival, &host_access(callers, is_write, Vec::new())], conflict);
        report.map_or(Ok(()), |report| self.host.report(Checked::of_call(report))).map(|()| true)
    }

    fn accesses_of(&mut self, instruction: (u64, bool)) -> Answer<&mut Accesses> {
        let (all, known) = (&mut self.guards.accesses, &self.guards.known);
        let latest = all.iter().enumerate().rev().zip((0..=self.streams.tasks).rev());
        let mut latest =
            latest.take_while(|((_, it), number)| it.stamp.number == *number).map(|it| it.0);
        if let Some((index, _)) =
            latest.find(|(_, it)| it.instruction == instruction && it.follows == *known)
        {
            return Ok(&mut all[index]);
        }
        let (stamp, callers) = (self.streams.new_stamp(HOST_STREAM), self.host.callers()?);
        self.streams.waited.add(stamp);
        Ok(all.push_mut(Accesses {
            stamp,
            follows: known.clone(),
            instruction,
            callers,
            bytes: Vec::new(),
        }))
    }

    /// Makes suspects of the accesses that may have met a kernel.
    pub(crate) fn remember_host_accesses(&mut self) {
        for Accesses { stamp, follows, instruction, callers, bytes } in
            std::mem::take(&mut self.guards.accesses)
        {
            if bytes.is_empty() {
                continue;
            }
            let transfer = host_access(callers, instruction.1, bytes);
            let footprint = Arc::new(self.footprint_of(&transfer));
            let (work, overlaps_from) = (Work::Transfer(Arc::new(transfer)), stamp.number);
            let task =
                Task { stamp, follows, overlaps_from, gpu: 0, work, number: 0, is_checked: true };
            self.history.runs += 1;
            self.history.suspects.insert(stamp.number);
            let (run, standing) = (self.history.runs, Standing::Proved);
            self.history.add(Record {
                task,
                footprint,
                run,
                undo: Vec::new(),
                standing,
                synchronises: false,
            });
        }
    }
}
