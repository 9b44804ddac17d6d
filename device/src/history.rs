//! Tasks that have run, and that a task yet to run may not follow.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use warpsift_sim::{PAGE_BYTES, SavedPage};

use crate::Handle;
use crate::clock::Stamp;
use crate::footprint::Footprint;
use crate::task::Task;

/// Past this, the oldest tasks are run again on memory as later ones have left it.
pub const MOST_UNDO_BYTES: usize = 256 << 20;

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
}

#[derive(Default)]
pub struct History {
    /// By the task's number.
    pub records: BTreeMap<u64, Record>,
    /// A buffer, whether it is written, and a task's stream and number.
    users: BTreeSet<(u64, bool, Handle, u64)>,
    /// A buffer, and the number of a kernel that has touched it.
    kernel_users: BTreeSet<(u64, u64)>,
    /// Tasks that may race with one another, until that is checked.
    pub suspects: BTreeSet<u64>,
    /// How many of those have run since the last such check.
    pub new_suspects: usize,
    pub runs: u64,
    /// The latest run of any task that has been forgotten.
    pub last_retired_run: u64,
    /// The tasks that have an undo.
    undone: BTreeSet<u64>,
    undo_pages: usize,
}

impl History {
    pub fn is_empty(&self) -> bool {
        self.records.is_empty()
    }

    pub fn oldest(&self) -> Option<u64> {
        self.records.keys().next().copied()
    }

    pub fn uses(&self, buffer: u64) -> bool {
        self.users.range((buffer, false, 0, 0)..).next().is_some_and(|user| user.0 == buffer)
    }

    pub fn has_kernel_using(&self, buffer: u64) -> bool {
        self.kernel_users.range((buffer, 0)..=(buffer, u64::MAX)).next().is_some()
    }

    /// The tasks that one does not follow, and with which it shares a buffer that either writes.
    pub fn rivals(&self, task: &Task, footprint: &Footprint) -> BTreeSet<u64> {
        let mut rivals = BTreeSet::new();
        for &(buffer, writes) in &footprint.buffers {
            for they_write in [true, false].into_iter().filter(|they_write| writes || *they_write) {
                let (key, mut from) = (|stream, number| (buffer, they_write, stream, number), 0);
                while let Some(&(.., stream, _)) =
                    self.users.range(key(from, 0)..=key(u64::MAX, 0)).next()
                {
                    let unordered =
                        key(stream, task.last_followed(stream) + 1)..=key(stream, u64::MAX);
                    rivals.extend(self.users.range(unordered).map(|&(.., number)| number));
                    from = stream + 1;
                }
            }
        }
        rivals
    }

    pub fn add(&mut self, record: Record) {
        let Stamp { stream, number } = record.task.stamp;
        self.users.extend(
            record.footprint.buffers.iter().map(|&(at, writes)| (at, writes, stream, number)),
        );
        if record.task.kernel().is_some() {
            self.kernel_users.extend(record.footprint.buffers.iter().map(|&(at, _)| (at, number)));
        }
        self.undone.extend((!record.undo.is_empty()).then_some(number));
        self.undo_pages += record.undo.len();
        self.records.insert(number, record);
        while self.undo_pages * PAGE_BYTES > MOST_UNDO_BYTES && self.undone.len() > 2 {
            let oldest = self.undone.pop_first().and_then(|number| self.records.get_mut(&number));
            self.undo_pages -= oldest.map_or(0, |record| std::mem::take(&mut record.undo).len());
        }
    }

    /// Forgets the tasks that all those to come will follow.
    pub fn retire(&mut self, is_followed: impl Fn(Stamp) -> bool) {
        for (number, record) in self.records.extract_if(.., |_, it| is_followed(it.task.stamp)) {
            for &(buffer, writes) in &record.footprint.buffers {
                self.users.remove(&(buffer, writes, record.task.stamp.stream, number));
                self.kernel_users.remove(&(buffer, number));
            }
            self.last_retired_run = self.last_retired_run.max(record.run);
            self.undone.remove(&number);
            self.undo_pages -= record.undo.len();
        }
    }
}
