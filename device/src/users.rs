//! Which tasks of the history use what, so that a new one finds its rivals without meeting all.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use hashbrown::HashMap;
use rangemap::RangeMap;

use crate::footprint::{Bytes, Footprint};
use crate::task::Task;
use crate::{Clock, Handle};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Class {
    CheckedKernel,
    UncheckedKernel,
    Transfer,
}

/// The tasks of one stream that use a buffer alike: its address, their class, whether they write
/// it, and the stream.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Group(u64, Class, bool, Handle);

#[derive(Default)]
pub struct Users {
    /// With each task's number.
    groups: BTreeSet<(Group, u64)>,
    /// By stream, and whether it writes: the number of the last transfer of each byte.
    last_transfers: HashMap<(Handle, bool), RangeMap<u64, u64>>,
}

fn class_of(task: &Task) -> Class {
    match task.kernel() {
        Some(_) if task.is_checked => Class::CheckedKernel,
        Some(_) => Class::UncheckedKernel,
        None => Class::Transfer,
    }
}

fn entries(task: &Task, footprint: &Footprint) -> impl Iterator<Item = (Group, u64)> {
    let (class, stamp) = (class_of(task), task.stamp);
    let group = move |&(buffer, writes): &(u64, bool)| Group(buffer, class, writes, stamp.stream);
    footprint.buffers.iter().map(move |it| (group(it), stamp.number))
}

fn sides(footprint: &Footprint) -> [(&Bytes, bool); 2] {
    [(&footprint.reads, false), (&footprint.writes, true)]
}

impl Users {
    pub fn add(&mut self, task: &Task, footprint: &Footprint) {
        self.groups.extend(entries(task, footprint));
        for (bytes, writes) in sides(footprint).into_iter().filter(|_| task.kernel().is_none()) {
            let last = self.last_transfers.entry((task.stamp.stream, writes)).or_default();
            last.extend(bytes.ranges().map(|range| (range, task.stamp.number)));
        }
    }

    pub fn remove(&mut self, task: &Task, footprint: &Footprint) {
        entries(task, footprint).for_each(|entry| _ = self.groups.remove(&entry));
        for (bytes, writes) in sides(footprint).into_iter().filter(|_| task.kernel().is_none()) {
            let key = (task.stamp.stream, writes);
            let Some(last) = self.last_transfers.get_mut(&key) else { continue };
            let parts = bytes.ranges().flat_map(|range| last.overlapping(range));
            let own = parts.filter(|(_, number)| **number == task.stamp.number);
            for range in Vec::from_iter(own.map(|(range, _)| range.clone())) {
                last.remove(range);
            }
            if last.is_empty() {
                self.last_transfers.remove(&key);
            }
        }
    }

    fn first_from(&self, group: Group) -> Option<Group> {
        self.groups.range((group, 0)..).next().map(|entry| entry.0)
    }

    fn first_class(&self, buffer: u64) -> Option<Class> {
        let first = self.first_from(Group(buffer, Class::CheckedKernel, false, 0));
        first.filter(|group| group.0 == buffer).map(|group| group.1)
    }

    pub fn has_any(&self, buffer: u64) -> bool {
        self.first_class(buffer).is_some()
    }

    pub fn has_kernel(&self, buffer: u64) -> bool {
        self.first_class(buffer).is_some_and(|class| class != Class::Transfer)
    }

    /// The numbers of some of a group's tasks, latest first.
    pub fn of(&self, group: Group, numbers: RangeInclusive<u64>) -> impl Iterator<Item = u64> {
        let (first, last) = numbers.into_inner();
        self.groups.range((group, first)..=(group, last)).rev().map(|entry| entry.1)
    }

    /// Those that use a buffer.
    fn groups_of(&self, buffer: u64) -> impl Iterator<Item = Group> {
        let next = |&Group(buffer, class, writes, stream): &Group| {
            self.first_from(Group(buffer, class, writes, stream + 1))
        };
        let first = self.first_from(Group(buffer, Class::CheckedKernel, false, 0));
        std::iter::successors(first, next).take_while(move |group| group.0 == buffer)
    }

    /// Whether a task that a clock does not cover uses a buffer.
    pub fn has_beyond(&self, buffer: u64, clock: &Clock) -> bool {
        self.groups_of(buffer).any(|it| self.of(it, clock.of(it.3) + 1..=u64::MAX).next().is_some())
    }

    /// The groups that share a buffer with a task, where either writes and either is a checked
    /// kernel. With each, the first number that the task does not follow.
    pub fn rivals(&self, task: &Task, footprint: &Footprint) -> Vec<(Group, u64)> {
        let (mut rivals, is_checked) = (Vec::new(), class_of(task) == Class::CheckedKernel);
        for &(buffer, writes) in &footprint.buffers {
            for group @ Group(_, class, they_write, stream) in self.groups_of(buffer) {
                if (writes || they_write) && (is_checked || class == Class::CheckedKernel) {
                    rivals.push((group, task.last_followed(stream) + 1));
                }
            }
        }
        rivals
    }

    /// The transfers that one races with. Of each stream, the last to touch a byte stands for all.
    pub fn racing_transfers(&self, task: &Task, footprint: &Footprint) -> BTreeSet<u64> {
        let mut rivals = BTreeSet::new();
        for (&(stream, they_write), last) in &self.last_transfers {
            let followed = task.last_followed(stream);
            let own = sides(footprint).into_iter().filter(|&(_, writes)| writes || they_write);
            let met = own.flat_map(|(bytes, _)| bytes.ranges()).flat_map(|it| last.overlapping(it));
            rivals.extend(met.map(|(_, &number)| number).filter(|&number| number > followed));
        }
        rivals
    }
}
