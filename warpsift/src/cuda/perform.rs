//! Carries out a group of tasks: a lone transfer directly, and anything else as a job.

use std::ops::Range;

use indexmap::IndexSet;
use warpsift_ir::{Buffer, Job, Launch};
use warpsift_readers::launch::WORKSPACE;

use super::Runtime;
use super::failure::Answer;
use super::memory::{buffer, is_on_device};
use super::queue::{Source, Task, Work};
use super::transfers::Transfer;
use crate::unwritten;

/// The counter of a cooperative launch's grid barrier.
const WORKSPACE_BYTES: usize = 8;

/// A group's launches, and the buffers that exist only for them.
#[derive(Default)]
struct Staging {
    launches: Vec<Launch>,
    /// Each one's address, and where in pageable memory its bytes must go afterwards.
    scratch: Vec<(u64, Option<u64>)>,
    /// For each copy to the host: its source, and the addresses that it writes.
    to_host: Vec<(u64, Range<u64>)>,
}

impl Runtime<'_> {
    pub fn perform(&mut self, group: &[Task]) -> Answer {
        match group {
            [Task { work: Work::Copy { to, from: Source::Staged(data), .. }, .. }] => {
                self.memory.store(&self.host, *to, data)
            }
            [Task { work: Work::Copy { to, from: Source::At(from), bytes }, .. }] => {
                let data = self.memory.load(&self.host, *from, *bytes)?;
                let unwritten = data.unwritten.as_ref().filter(|_| !is_on_device(*to));
                self.note_unwritten(*from, unwritten.map_or(0, |bits| bits.count_ones()))?;
                self.memory.store(&self.host, *to, &data)
            }
            [Task { work: Work::Fill { to, value, bytes }, .. }] => {
                self.memory.store(&self.host, *to, &buffer("", 0, vec![*value; *bytes as usize]))
            }
            [Task { work: Work::Free { address, .. }, .. }] => self.memory.free(*address),
            _ => self.simulate(group),
        }
    }

    fn simulate(&mut self, group: &[Task]) -> Answer {
        let Staging { launches, scratch, to_host } = self.stage(group)?;
        let buffers = std::mem::take(&mut self.memory.buffers);
        let mut job = Job { buffers, launches, ..Job::new(self.target()?) };
        let printed = self.check(group, &mut job);
        self.memory.buffers = job.buffers;
        self.host.print(&printed?)?;
        for (from, to) in to_host {
            let unwritten = self.memory.take_unwritten(to);
            self.note_unwritten(from, unwritten)?;
        }
        for (address, destination) in scratch {
            if let Some((data, to)) = self.memory.remove(address).zip(destination) {
                self.memory.store(&self.host, to, &data)?;
            }
        }
        group.iter().try_for_each(|task| match task.work {
            Work::Free { address, .. } => self.memory.free(address),
            _ => Ok(()),
        })
    }

    /// Of so many bytes that a copy from this address has brought to the host.
    fn note_unwritten(&self, from: u64, bytes: usize) -> Answer {
        let note_policy = &self.settings.options.note_policy;
        let source = self.memory.locate(from, 0).map(|(index, _)| &self.memory.buffers[index]);
        let report = source.ok().and_then(|source| unwritten::of_copy(source, bytes, note_policy));
        report.map_or(Ok(()), |report| self.report_call(report))
    }

    /// Checks a group and leaves memory as it was.
    pub fn rehearse(&mut self, group: &[Task]) -> Answer {
        let Staging { launches, scratch, .. } = self.stage(group)?;
        let buffers = self.memory.buffers.clone();
        for (address, _) in scratch {
            self.memory.remove(address);
        }
        let mut job = Job { buffers, launches, ..Job::new(self.target()?) };
        self.check(group, &mut job).map(drop)
    }

    fn stage(&mut self, group: &[Task]) -> Answer<Staging> {
        let (mut staging, mut streams) = (Staging::default(), IndexSet::new());
        for (index, task) in group.iter().enumerate() {
            let mut launch = self.launch_of(&task.work, &mut staging)?;
            launch.stream = streams.insert_full(task.stamp.stream).0 as u32;
            launch.dependent = task.overtakes.is_some();
            let last_followed = |&stream: &u64| {
                let is_followed =
                    |other: &Task| other.stamp.stream == stream && task.follows.covers(other.stamp);
                group[..index].iter().rposition(is_followed)
            };
            let others = task.follows.stamps().map(|stamp| stamp.stream);
            let others = others.filter(|stream| *stream != task.stamp.stream);
            launch.after = others.filter_map(|stream| last_followed(&stream)).collect();
            staging.launches.push(launch);
        }
        self.memory.update_mirrors(&self.host)?;
        Ok(staging)
    }

    fn launch_of(&mut self, work: &Work, staging: &mut Staging) -> Answer<Launch> {
        let (transfer, to, bytes) = match *work {
            Work::Kernel(ref kernel) => {
                let mut launch = kernel.launch.clone();
                if launch.cooperative {
                    let counter = buffer(WORKSPACE, 0, vec![0; WORKSPACE_BYTES]);
                    launch.workspace = self.add_scratch(counter, None, staging);
                }
                return Ok(launch);
            }
            Work::Copy { to, from: Source::Staged(ref data), bytes } => {
                (Transfer::Copy { from: self.add_scratch(data.clone(), None, staging) }, to, bytes)
            }
            Work::Copy { to, from: Source::At(from), bytes } => {
                self.expose_end(from)?;
                (Transfer::Copy { from }, to, bytes)
            }
            Work::Fill { to, value, bytes } => (Transfer::Fill { value }, to, bytes),
            Work::Free { address, bytes } => (Transfer::Free, address, bytes),
        };
        self.expose_end(to)?;
        let is_to_host = !is_on_device(to);
        let to = match self.is_pageable(to) {
            true => self.add_scratch(buffer("staging", 0, vec![0; bytes as _]), Some(to), staging),
            false => to,
        };
        if let (Transfer::Copy { from }, true) = (transfer, is_to_host) {
            staging.to_host.push((from, to..to + bytes));
        }
        Ok(transfer.launch(&self.transfers()?, to, bytes)?)
    }

    pub fn is_pageable(&self, address: u64) -> bool {
        !is_on_device(address) && self.memory.region(address).is_none()
    }

    fn expose_end(&mut self, address: u64) -> Answer {
        if !is_on_device(address) {
            self.memory.update_host(&self.host)?;
            self.memory.expose([address]);
        }
        Ok(())
    }

    fn add_scratch(&mut self, data: Buffer, to: Option<u64>, staging: &mut Staging) -> u64 {
        let address = self.memory.new_address();
        self.memory.insert(Buffer { address, ..data });
        staging.scratch.push((address, to));
        address
    }
}
