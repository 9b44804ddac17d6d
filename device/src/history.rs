//! Tasks that have run, and that a task yet to run may not follow.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use hashbrown::HashMap;
use warpsift_sim::{PAGE_BYTES, SavedPage};

use crate::clock::{HOST_STREAM, Stamp};
use crate::footprint::Footprint;
use crate::task::Task;
use crate::users::{Group, Users};

/// Past this, the oldest tasks are run again on memory as later ones have left it.
pub const MOST_UNDO_BYTES: usize = 256 << 20;

/// A task with more rivals than this in one group meets only the last few of each repeated launch.
const MOST_RIVALS: usize = 256;
const MOST_REPEATS: usize = 8;
/// Tasks that the host has waited for, and that are kept for the order that they give others.
const MOST_KEPT: usize = 256;

/// Pages as they were before a task, each with the address of its buffer.
pub type Undo = Vec<(u64, SavedPage)>;

/// What has been reported of a launch so far.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Standing {
    Proved,
    Sampled,
    Faulty,
}

pub struct Record {
    pub task: Task,
    pub footprint: Arc<Footprint>,
    /// Counts in the order in which tasks ran. Those that ran together have one.
    pub run: u64,
    pub undo: Undo,
    pub standing: Standing,
    /// It may have waited for a task that it does not follow, or have released one.
    pub synchronises: bool,
}

#[derive(Default)]
pub struct History {
    /// By the task's number.
    pub records: BTreeMap<u64, Record>,
    pub users: Users,
    /// Tasks that may race with one another, until that is checked.
    pub suspects: BTreeSet<u64>,
    /// More of them, too many to list for each task: the first of a group, and each last one.
    crowds: BTreeMap<Group, (u64, BTreeSet<u64>)>,
    /// How many of those have run since the last such check.
    pub new_suspects: usize,
    /// How many tasks that check ran again.
    pub last_rerun: usize,
    pub runs: u64,
    /// The latest run of any task that has been forgotten.
    pub last_retired_run: u64,
    /// The tasks that have an undo.
    undone: BTreeSet<u64>,
    undo_pages: usize,
}

impl Record {
    /// Whether it gives any of these buffers their contents.
    pub fn feeds(&self, buffers: &BTreeSet<u64>) -> bool {
        self.footprint.buffers.iter().any(|(at, writes)| *writes && buffers.contains(at))
            && self.task.transfer().is_none_or(|it| !it.operation.changes_owner())
    }
}

/// Those that the kernels among some tasks have touched.
pub fn buffers_of<'a>(records: impl Iterator<Item = &'a Record>) -> BTreeSet<u64> {
    let kernels = records.filter(|record| record.task.kernel().is_some());
    kernels.flat_map(|it| it.footprint.buffers.iter().map(|it| it.0)).collect()
}

impl History {
    pub fn is_empty(&self) -> bool {
        self.records.is_empty()
    }

    pub fn oldest(&self) -> Option<u64> {
        self.records.keys().next().copied()
    }

    /// Makes suspects of a task and of those that it may race with, where either is a kernel.
    pub fn suspect(&mut self, task: &Task, footprint: &Footprint) {
        let mut has_rival = false;
        for (group, first) in self.users.rivals(task, footprint) {
            let mut rivals =
                Vec::from_iter(self.users.of(group, first..=u64::MAX).take(MOST_RIVALS + 1));
            if rivals.len() > MOST_RIVALS {
                let crowd = self.crowds.entry(group).or_insert((first, BTreeSet::new()));
                crowd.0 = first.min(crowd.0);
                crowd.1.insert(rivals[0]);
                has_rival = true;
                continue;
            }
            rivals.retain(|number| self.records[number].footprint.conflict(footprint).is_some());
            has_rival |= !rivals.is_empty();
            self.suspects.extend(rivals);
        }
        if has_rival {
            self.suspects.insert(task.stamp.number);
            self.new_suspects += 1;
        }
    }

    pub fn take_suspects(&mut self) -> BTreeSet<u64> {
        (self.new_suspects, self.last_rerun) = (0, 0);
        let mut suspects = std::mem::take(&mut self.suspects);
        for (group, (first, lasts)) in std::mem::take(&mut self.crowds) {
            let mut repeats = HashMap::new();
            for number in self.users.of(group, first..=lasts.last().copied().unwrap_or(first)) {
                if lasts.contains(&number) {
                    repeats = HashMap::new();
                }
                let counts = self.records[&number].task.kernel().is_none_or(|it| {
                    let key = (it.kernel, it.launch.grid, &it.launch.arguments);
                    *repeats.entry(key).and_modify(|count| *count += 1).or_insert(1) <= MOST_REPEATS
                });
                suspects.extend(counts.then_some(number));
            }
        }
        suspects
    }

    pub fn add(&mut self, record: Record) {
        let number = record.task.stamp.number;
        self.users.add(&record.task, &record.footprint);
        self.undone.extend((!record.undo.is_empty()).then_some(number));
        self.undo_pages += record.undo.len();
        self.records.insert(number, record);
        while self.undo_pages * PAGE_BYTES > MOST_UNDO_BYTES && self.undone.len() > 2 {
            let oldest = self.undone.pop_first().and_then(|number| self.records.get_mut(&number));
            self.undo_pages -= oldest.map_or(0, |record| std::mem::take(&mut record.undo).len());
        }
    }

    /// Marks the suspects that may wait for another, and those that share a buffer with them.
    pub fn note_synchronisation(
        &mut self,
        suspects: &BTreeSet<u64>,
        waits: impl Fn(&Task) -> bool,
    ) {
        let own = suspects.iter().filter_map(|number| self.records.get(number));
        let polled = buffers_of(own.filter(|record| waits(&record.task)));
        for number in suspects {
            let Some(record) = self.records.get_mut(number) else { continue };
            record.synchronises |= record.task.stamp.stream != HOST_STREAM
                && record.footprint.buffers.iter().any(|(at, _)| polled.contains(at));
        }
    }

    /// The followed tasks that one which is not followed may have synchronised with, and those that
    /// wrote their buffers. Without them it would hang, or race with what it is ordered before.
    fn still_needed(&self, is_followed: impl Fn(Stamp) -> bool) -> BTreeSet<u64> {
        let synchronising = || self.records.values().filter(|record| record.synchronises);
        let open = synchronising().filter(|record| !is_followed(record.task.stamp));
        let Some(first) = open.map(|record| record.run).min() else { return BTreeSet::new() };
        let buffers = buffers_of(synchronising().filter(|record| record.run >= first));
        let needed = self.records.values().filter(|it| {
            it.run >= first && is_followed(it.task.stamp) && (it.synchronises || it.feeds(&buffers))
        });
        let needed = BTreeSet::from_iter(needed.map(|record| record.task.stamp.number));
        if needed.len() <= MOST_KEPT { needed } else { BTreeSet::new() }
    }

    /// Forgets the tasks that all those to come will follow.
    pub fn retire(&mut self, is_followed: impl Fn(Stamp) -> bool) {
        let needed = self.still_needed(&is_followed);
        let is_over = |number: &u64, record: &mut Record| {
            is_followed(record.task.stamp) && !needed.contains(number)
        };
        for (number, record) in self.records.extract_if(.., is_over) {
            self.users.remove(&record.task, &record.footprint);
            self.last_retired_run = self.last_retired_run.max(record.run);
            self.undone.remove(&number);
            self.undo_pages -= record.undo.len();
        }
    }
}
