//! Races between tasks.
//!
//! The footprints of two transfers are exact, so those decide. A kernel's is not, and it may
//! synchronise with the other. So such tasks are suspects, and before the host's next wait ends they
//! are run again as one job, on a copy of memory as they found it.

use std::collections::BTreeSet;
use std::sync::Arc;

use warpsift_ir::{Buffer, Job, Launch};
use warpsift_sim::{Finding, Kind, SavedPage, Verdict};

use crate::copier::{self, Piece};
use crate::footprint::Footprint;
use crate::history::{Record, Standing, Undo, buffers_of};
use crate::jobs::{add_scratch, checked_of, launch_of, put_in_order, standing_of};
use crate::task::Task;
use crate::wording::{STAGING, place_in_host};
use crate::{Answer, Checked, Device, Host, Operation, Transfer, is_on_device};

/// So many are checked without waiting for the host, or as many as the last check ran if that is
/// more, since each check runs their rivals again too.
const MOST_NEW_SUSPECTS: usize = 512;

/// The bytes of a buffer that a transfer touches, and what it leaves there if it writes them.
type Part = (u64, u64, Option<Vec<u8>>);

fn parts_of(transfer: &Transfer, footprint: &Footprint, buffers: &[Buffer]) -> Vec<Part> {
    // Its stand-in would race with itself on bytes that it both read and wrote.
    let (reads, mut parts) = (footprint.reads.without(&footprint.writes), Vec::new());
    for buffer in buffers {
        let whole = buffer.address..buffer.address + buffer.bytes.len() as u64;
        parts.extend(reads.within(whole.clone()).map(|it| (it.start, it.end - it.start, None)));
        for range in footprint.writes.within(whole.clone()) {
            let bytes = &buffer.bytes
                [(range.start - whole.start) as usize..(range.end - whole.start) as usize];
            // The memory's next owner may write anything.
            let flip = if transfer.operation.changes_owner() { u8::MAX } else { 0 };
            parts.push((
                range.start,
                bytes.len() as u64,
                Some(bytes.iter().map(|it| it ^ flip).collect()),
            ));
        }
    }
    parts
}

/// The host may have gone on to write other bytes of a page that a transfer wrote to.
fn restore(record: &Record, page: &SavedPage, buffer: &mut Buffer) {
    if is_on_device(buffer.address) || record.task.kernel().is_some() {
        return page.restore(buffer);
    }
    let start = buffer.address + page.bytes.start as u64;
    for range in record.footprint.writes.within(start..start + page.bytes.len() as u64) {
        let bytes = (range.start - start) as usize..(range.end - start) as usize;
        buffer.bytes[page.bytes.clone()][bytes.clone()].copy_from_slice(&page.contents()[bytes]);
    }
}

/// In another order, a kernel may use a buffer that it had left alone, and that the job lacks.
fn may_lack_a_buffer(finding: &Finding) -> bool {
    finding.kind == Kind::OutOfBounds && finding.message.ends_with("lies in no buffer")
}

impl<H: Host> Device<H> {
    /// Keeps what some tasks did in one run, and holds it against the tasks that they do not follow.
    pub(crate) fn remember(
        &mut self,
        tasks: &[&Task],
        footprint: Arc<Footprint>,
        mut undo: Undo,
        standing: Standing,
    ) -> Answer {
        for task in tasks {
            self.history.suspect(task, &footprint);
            let Some(second) = task.transfer() else { continue };
            for number in self.history.users.racing_transfers(task, &footprint).iter().rev() {
                let rival = &self.history.records[number];
                let race = rival.task.transfer().zip(rival.footprint.conflict(&footprint));
                let report =
                    race.and_then(|(first, at)| self.race_of_transfers([first, second], at));
                report.map_or(Ok(()), |it| self.host.report(Checked::of_call(it)))?;
            }
        }
        self.history.runs += 1;
        for &task in tasks {
            let (footprint, run, undo) =
                (footprint.clone(), self.history.runs, std::mem::take(&mut undo));
            let (task, synchronises) = (task.clone(), tasks.len() > 1);
            self.history.add(Record { task, footprint, run, undo, standing, synchronises });
        }
        let is_due = self.history.new_suspects >= MOST_NEW_SUSPECTS.max(self.history.last_rerun);
        if is_due { self.check_overlaps() } else { Ok(()) }
    }

    /// The tasks to undo so that the suspects find memory as they did, latest first, and whether
    /// each is to be run again.
    fn members(&self, suspects: &BTreeSet<u64>) -> Vec<(u64, bool)> {
        let records = &self.history.records;
        let own = || suspects.iter().filter_map(|number| records.get(number));
        let runs = BTreeSet::from_iter(own().map(|record| record.run));
        let (first, last) = (runs.first().copied().unwrap_or(0), runs.last().copied().unwrap_or(0));
        let may_order = |it: &&Record| it.synchronises && (first..=last).contains(&it.run);
        let touched = buffers_of(own().chain(records.values().filter(may_order)));
        // The launches between two dependent ones decide how far those overlap.
        let chains = BTreeSet::from_iter(own().map(|record| record.task.overlaps_from));
        let has_a_part = |record: &&Record| {
            record.run >= first
                && (record.feeds(&touched)
                    || may_order(record)
                    || runs.contains(&record.run)
                    || chains.contains(&record.task.overlaps_from))
        };
        let mut members = Vec::from_iter(records.values().filter(has_a_part));
        members.sort_by_key(|record| std::cmp::Reverse(record.run));
        members.iter().map(|record| (record.task.stamp.number, record.run <= last)).collect()
    }

    /// Whether each member was clean alone, and will find memory just as it could on a GPU. Then
    /// whatever goes wrong in their job comes of their order.
    fn is_exact(&self, members: &[(u64, bool)]) -> bool {
        let records = &self.history.records;
        let own = || members.iter().map(|(number, _)| &records[number]);
        let first = own().map(|record| record.run).min().unwrap_or(0);
        // A graph's allocation starts afresh, and has no undo.
        let allocates = |record: &Record| {
            record.task.transfer().is_some_and(|it| matches!(it.operation, Operation::Allocate(_)))
        };
        let is_repeatable = |record: &Record| {
            let Record { task, footprint, undo, standing, .. } = record;
            let writes = footprint.buffers.iter().any(|&(_, writes)| writes);
            // A transfer's stand-in writes the same values whatever it reads.
            let passes_on = task.kernel().is_none() && footprint.reads.ranges().next().is_some();
            task.is_checked
                && *standing != Standing::Faulty
                && footprint.buffers.iter().all(|&(at, _)| is_on_device(at))
                && !(writes && (undo.is_empty() || passes_on))
        };
        first > self.history.last_retired_run
            && own().all(is_repeatable)
            && !records.values().any(|record| record.run > first && allocates(record))
    }

    fn job_of_members(&mut self, members: &[(u64, bool)]) -> Answer<(Vec<Task>, Job)> {
        let copier = match &self.checker.copier {
            Some(module) => module.clone(),
            None => self.checker.copier.insert(copier::module(&self.target)?).clone(),
        };
        let members = members.iter().map(|(number, runs)| (&self.history.records[number], *runs));
        let touched = buffers_of(members.clone().filter(|(_, runs)| *runs).map(|it| it.0));
        let copy = |start| Some(Buffer { freed: false, ..self.memory.buffer_at(start)?.clone() });
        let (mut buffers, mut replayed) =
            (Vec::from_iter(touched.into_iter().filter_map(copy)), Vec::new());
        for (record, runs) in members {
            let parts = record
                .task
                .transfer()
                .filter(|_| runs)
                .map(|it| parts_of(it, &record.footprint, &buffers));
            replayed.extend(runs.then_some((&record.task, parts.unwrap_or_default())));
            for (start, page) in &record.undo {
                if let Ok(index) = buffers.binary_search_by_key(start, |buffer| buffer.address) {
                    restore(record, page, &mut buffers[index]);
                }
            }
        }
        replayed.sort_by_key(|(task, _)| task.stamp.number);
        let mut launches = Vec::new();
        for (task, parts) in &replayed {
            launches
                .extend(task.kernel().map(|kernel| launch_of(task, &kernel.launch, &mut buffers)));
            let launch = |it: &Transfer| stand_in(&copier, &it.name, parts, &mut buffers);
            launches.extend(task.transfer().map(launch).transpose()?);
        }
        let tasks = Vec::from_iter(replayed.iter().map(|&(task, _)| task));
        put_in_order(&tasks, &mut launches);
        Ok((
            tasks.into_iter().cloned().collect(),
            Job { buffers, launches, ..Job::new(self.target.clone()) },
        ))
    }

    pub(crate) fn check_overlaps(&mut self) -> Answer {
        self.remember_host_accesses();
        let suspects = self.history.take_suspects();
        if suspects.is_empty() {
            return Ok(());
        }
        self.memory.update_mirrors(&mut self.host)?;
        self.history.note_synchronisation(&suspects, |task| {
            task.kernel().is_some_and(|it| self.modules.get(it.kernel).signals.polls)
        });
        let members = self.members(&suspects);
        self.history.last_rerun = members.len();
        let is_exact = self.is_exact(&members);
        let (tasks, mut job) = self.job_of_members(&members)?;
        let (tasks, before) =
            (Vec::from_iter(&tasks), self.host.runner().saves(false).then(|| job.clone()));
        let is_between_tasks = |finding: &Finding| match &finding.accesses[..] {
            [a, b, ..] => {
                a.launch != b.launch && [a, b].iter().any(|it| tasks[it.launch].kernel().is_some())
            }
            _ => false,
        };
        let is_of_kernels = |finding: &Finding| {
            finding.accesses.iter().all(|it| tasks[it.launch].kernel().is_some())
        };
        let (mut report, _) = self.examine(&tasks, &mut job, |report| {
            let keeps_all = is_exact && !report.all_findings().any(may_lack_a_buffer);
            report.findings.retain(|it| is_between_tasks(it) || (keeps_all && is_of_kernels(it)));
            !report.findings.is_empty()
        })?;
        report.notes.retain(|note| !copier::is_of_unwritten_bytes(note));
        (report.printed, report.unreached) = Default::default();
        if report.verdict == Verdict::Findings && report.findings.is_empty() {
            report.verdict = Verdict::Clean;
        }
        let (standing, mut revised) = (standing_of(&report), 0);
        let at_fault = BTreeSet::from_iter(
            report.all_findings().flat_map(|it| &it.accesses).map(|it| it.launch),
        );
        for (index, task) in
            tasks.iter().enumerate().filter(|(_, it)| it.kernel().is_some() && it.is_checked)
        {
            let record = self.history.records.get_mut(&task.stamp.number);
            let is_worse = |it: &&mut Record| {
                it.standing < standing && (at_fault.is_empty() || at_fault.contains(&index))
            };
            if let Some(record) = record.filter(is_worse) {
                (record.standing, revised) = (standing, revised + 1);
            }
        }
        report.findings.iter_mut().for_each(|finding| place_in_host(finding, &tasks));
        let before = before.filter(|_| !report.findings.is_empty());
        let before = before.map(|job| self.as_one_module(&tasks, job)).transpose()?.flatten();
        let (result, kernels) = (Ok(report), Vec::new());
        self.host.report(Checked { result, kernels, revised, before, ..checked_of(&tasks) })
    }
}

/// A launch that reads and writes what a transfer did. Each piece goes to or from a scratch buffer.
fn stand_in(
    copier: &Arc<warpsift_ir::Module>,
    name: &str,
    parts: &[Part],
    buffers: &mut Vec<Buffer>,
) -> Answer<Launch> {
    let (scratch, mut staged) = (add_scratch(buffers, STAGING, Vec::new()), Vec::new());
    let piece = |(address, bytes, written): &Part| -> Piece {
        let at = scratch + staged.len() as u64;
        staged.extend(written.iter().flatten());
        staged.resize(((at - scratch + bytes) as usize).next_multiple_of(16), 0);
        if written.is_some() { [*address, at, *bytes] } else { [at, *address, *bytes] }
    };
    let (pieces, last) = (Vec::from_iter(parts.iter().map(piece)), buffers.len() - 1);
    staged.resize(staged.len().max(16), 0);
    buffers[last].bytes = staged;
    let (launch, list) =
        copier::launch(copier, name, &pieces, add_scratch(buffers, "pieces", Vec::new()))?;
    buffers[last + 1].bytes = list;
    Ok(launch)
}
