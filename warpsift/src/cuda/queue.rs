//! Work that the program has asked for and not yet waited for.
//!
//! Nothing runs until the host waits, since until then a later task may still overlap it. Tasks
//! that may overlap form a group, which is checked as one job. When the host waits for only part of
//! a group, the whole is rehearsed on a copy of memory, and the rest stays queued to meet whatever
//! comes next.

use warpsift_ir::{Buffer, Launch};

use super::Runtime;
use super::failure::Answer;
use super::streams::{Clock, Stamp};

/// Beyond these limits tasks run early, and what could have overlapped them counts as sampled.
const MOST_QUEUED: usize = 1024;
const MOST_REHEARSALS: u32 = 8;

pub struct Task {
    pub stamp: Stamp,
    pub follows: Clock,
    /// The task before it in its stream, if it may start before that one ends.
    pub overtakes: Option<Stamp>,
    pub work: Work,
    pub rehearsals: u32,
    /// It could have overlapped a task that was run early.
    pub has_missed_some: bool,
}

pub enum Work {
    Kernel(Box<KernelLaunch>),
    Copy { to: u64, from: Source, bytes: u64 },
    Fill { to: u64, value: u8, bytes: u64 },
    Free { address: u64, bytes: u64 },
}

pub struct KernelLaunch {
    pub launch: Launch,
    /// The address of the kernel's stub in the host.
    pub handle: u64,
    /// Among all launches, from 1.
    pub number: u64,
    /// Otherwise it runs only for its results.
    pub is_checked: bool,
}

pub enum Source {
    At(u64),
    /// Pageable memory, which is read before the call returns.
    Staged(Buffer),
}

#[derive(Default)]
pub struct Queue {
    pub tasks: Vec<Task>,
    /// Tasks that were run early, and that the host has not waited for since.
    early: Clock,
}

impl Task {
    pub fn kernel(&self) -> Option<&KernelLaunch> {
        match &self.work {
            Work::Kernel(kernel) => Some(kernel),
            _ => None,
        }
    }

    fn starts_after(&self, others: &Clock) -> bool {
        others.stamps().all(|other| self.follows.covers(other) && Some(other) != self.overtakes)
    }
}

/// Splits tasks wherever all the earlier ones end before any later one starts.
fn groups(tasks: Vec<Task>) -> impl Iterator<Item = Vec<Task>> {
    let mut groups: Vec<(Vec<Task>, Clock)> = Vec::new();
    for task in tasks {
        let (mut group, mut members) = (Vec::new(), Clock::default());
        while let Some((mut earlier, more)) = groups.pop_if(|(_, last)| !task.starts_after(last)) {
            earlier.append(&mut group);
            group = earlier;
            members.join(&more);
        }
        members.add(task.stamp);
        group.push(task);
        groups.push((group, members));
    }
    groups.into_iter().map(|(group, _)| group)
}

fn clock_of(tasks: &[Task]) -> Clock {
    let mut clock = Clock::default();
    tasks.iter().for_each(|task| clock.add(task.stamp));
    clock
}

impl Runtime<'_> {
    pub fn enqueue(&mut self, stream: u64, work: Work) -> Answer<&mut Task> {
        if self.queue.tasks.len() >= MOST_QUEUED {
            self.run_early(&clock_of(&self.queue.tasks[..MOST_QUEUED / 2]))?;
        }
        let (stamp, follows) = self.streams.append(stream);
        let mut task =
            Task { stamp, follows, overtakes: None, work, rehearsals: 0, has_missed_some: false };
        task.has_missed_some = !task.starts_after(&self.queue.early);
        Ok(self.queue.tasks.push_mut(task))
    }

    /// Runs these tasks, which the host then knows to have ended.
    pub fn wait(&mut self, until: &Clock) -> Answer {
        self.run_early(until)?;
        self.queue.early.retain(|stamp| !until.covers(stamp));
        if self.queue.tasks.is_empty() && self.queue.early.stamps().next().is_none() {
            self.streams.settle();
        }
        Ok(())
    }

    pub fn wait_for_stream(&mut self, stream: u64) -> Answer {
        let until = self.streams.now(stream);
        self.wait(&until)
    }

    pub fn wait_for_device(&mut self) -> Answer {
        let mut all = clock_of(&self.queue.tasks);
        all.join(&self.queue.early);
        self.wait(&all)
    }

    pub fn run_all_early(&mut self) -> Answer {
        self.run_early(&clock_of(&self.queue.tasks))
    }

    /// Runs these tasks without the host's knowing.
    pub fn run_early(&mut self, until: &Clock) -> Answer {
        for group in groups(std::mem::take(&mut self.queue.tasks)) {
            self.run_part(group, until)?;
        }
        self.memory.update_host(&self.host)
    }

    fn run_part(&mut self, mut group: Vec<Task>, until: &Clock) -> Answer {
        let due = group.iter().filter(|task| until.covers(task.stamp)).count();
        let is_new = group.iter().any(|task| task.rehearsals == 0);
        if is_new && due == group.len() {
            self.queue.early.join(&clock_of(&group));
            return self.perform(&group);
        }
        if is_new && due > 0 {
            self.rehearse(&group)?;
            group.iter_mut().for_each(|task| task.rehearsals += 1);
        }
        for task in group {
            if until.covers(task.stamp) || task.rehearsals >= MOST_REHEARSALS {
                self.queue.early.add(task.stamp);
                self.perform(&[task])?;
            } else {
                self.queue.tasks.push(task);
            }
        }
        Ok(())
    }
}
