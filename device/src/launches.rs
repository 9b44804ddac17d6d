//! Runs kernels in the simulator, and reports them.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use warpsift_ir::{Buffer, Job, Space};
use warpsift_sim::{Finding, Kind, Report, Verdict};

use crate::clock::Stamp;
use crate::footprint::Footprint;
use crate::history::Undo;
use crate::jobs::{checked_of, launch_of, put_in_order, short_name, standing_of};
use crate::repeats::Ran;
use crate::task::Task;
use crate::{Answer, Checked, Code, Device, Failure, Host, Ordinal, is_on_device};

/// What is done with kernels that spin for ever.
#[derive(Clone, Copy, PartialEq)]
pub enum Patience {
    /// They are undone, to be tried again later.
    Waits,
    Reports,
}

/// A kernel's failure, which every call returns once the host has waited for it.
pub struct GpuFault {
    pub gpu: Ordinal,
    pub stamp: Stamp,
    pub code: Code,
}

fn hangs(report: &Report) -> bool {
    report.all_findings().any(|finding| finding.kind == Kind::Deadlock)
}

/// What a GPU would make of a finding, if it is sure to notice.
fn fault_code(finding: &Finding) -> Option<Code> {
    match finding.kind {
        Kind::Assertion if finding.message.ends_with("is reached") => Some(Code::LaunchFailure),
        Kind::Assertion => Some(Code::Assert),
        Kind::Misaligned => Some(Code::MisalignedAddress),
        _ => None,
    }
}

impl<H: Host> Device<H> {
    /// Runs kernels as one job, and returns whether they have ended.
    pub(crate) fn run_kernels(&mut self, tasks: &[&Task], patience: Patience) -> Answer<bool> {
        let kernels =
            || tasks.iter().filter_map(|task| Some(self.modules.get(task.kernel()?.kernel)));
        let may_wait = patience == Patience::Waits && kernels().any(|kernel| kernel.signals.polls);
        let started = Instant::now();
        let mut ran = loop {
            self.memory.update_mirrors(&mut self.host)?;
            let lookup = match self.look_up_repeat(tasks) {
                Ok(ran) => break ran,
                Err(lookup) => lookup,
            };
            let ran = self.simulate(tasks, may_wait)?;
            let mut lacked_a_mirror = false;
            for &(start, _) in &ran.footprint.buffers {
                lacked_a_mirror |= self.memory.expose(start)?;
            }
            if !(lacked_a_mirror || (may_wait && hangs(&ran.report))) {
                self.store_repeat(lookup, &ran);
                break ran;
            }
            self.undo(&ran.undo);
            if !lacked_a_mirror {
                return Ok(false);
            }
        };
        self.memory.update_host(&self.host, &ran.undo)?;
        self.check_access_across_gpus(tasks, &mut ran);
        let standing = standing_of(&ran.report);
        let checked = Checked { elapsed: started.elapsed(), ..checked_of(tasks) };
        self.report_kernels(tasks, checked, &mut ran)?;
        tasks.iter().for_each(|task| self.watch_kernel(task, &ran.footprint));
        self.remember(tasks, ran.footprint, ran.undo, standing).map(|()| true)
    }

    fn job_of(&self, tasks: &[&Task], mut buffers: Vec<Buffer>) -> Job {
        let launch = |task: &&Task| Some(launch_of(task, &task.kernel()?.launch, &mut buffers));
        let mut launches = Vec::from_iter(tasks.iter().filter_map(launch));
        put_in_order(tasks, &mut launches);
        Job { buffers, launches, ..Job::new(self.target.clone()) }
    }

    fn simulate(&mut self, tasks: &[&Task], may_wait: bool) -> Answer<Ran> {
        let (count, buffers) =
            (self.memory.buffers.len(), std::mem::take(&mut self.memory.buffers));
        let mut job = self.job_of(tasks, buffers);
        let result = self.examine(tasks, &mut job, |report| !(may_wait && hangs(report)));
        job.buffers.truncate(count);
        self.memory.buffers = job.buffers;
        let (report, touched) = result.or_else(|error| {
            self.host.report(Checked { result: Err(error), ..checked_of(tasks) })?;
            Err(Failure::Ended)
        })?;
        let address = |index: usize| Some(self.memory.buffers.get(index)?.address);
        let pages = touched.replaced.into_iter();
        let undo = Undo::from_iter(pages.filter_map(|page| Some((address(page.buffer)?, page))));
        // A mirror that is still empty counts too.
        let whole = |index| {
            Some(
                address(index)?
                    ..address(index)? + self.memory.buffers[index].bytes.len().max(1) as u64,
            )
        };
        let reads = touched.touched.into_iter().filter_map(whole).collect();
        let writes =
            undo.iter().map(|(at, page)| at + page.bytes.start as u64..at + page.bytes.end as u64);
        let footprint = Arc::new(Footprint::new(reads, writes.collect(), &self.memory));
        undo.chunk_by(|a, b| a.0 == b.0)
            .for_each(|pages| self.memory.has_changed(pages[0].1.buffer));
        Ok(Ran { report, footprint, undo })
    }

    fn undo(&mut self, undo: &Undo) {
        for (_, page) in undo {
            page.restore(&mut self.memory.buffers[page.buffer]);
            self.memory.has_changed(page.buffer);
        }
    }

    fn check_access_across_gpus(&self, tasks: &[&Task], Ran { report, footprint, .. }: &mut Ran) {
        for &(start, _) in &footprint.buffers {
            let refusal = |task: &&Task| self.memory.admits(start, task.gpu).err();
            // Of kernels that ran together, it is not known which touched what.
            let Some(refusals) = tasks.iter().map(refusal).collect::<Option<Vec<_>>>() else {
                continue;
            };
            let Some((task, kernel)) = tasks.first().and_then(|it| Some((it, it.kernel()?))) else {
                continue;
            };
            let (name, buffer) = (short_name(&kernel.launch), self.memory.name_of(start));
            report.verdict = Verdict::Findings;
            report.findings.push(Finding {
                kind: Kind::OutOfBounds,
                space: Some(Space::Global),
                message: format!(
                    "`{name}` uses `{buffer}`, to which device {} has no access",
                    task.gpu
                ),
                details: vec![format!("it lies on device {}", refusals[0].gpu)],
                missing: Some("peer access, or the access flags of its pool or its mapping".into()),
                ..Finding::default()
            });
        }
    }

    fn report_kernels(&mut self, tasks: &[&Task], checked: Checked, ran: &mut Ran) -> Answer {
        let mut report = std::mem::take(&mut ran.report);
        let printed = std::mem::take(&mut report.printed);
        let must_stop = hangs(&report) || report.stopped.is_some();
        let is_checked = tasks.iter().any(|task| task.is_checked);
        if let Some(code) = report.all_findings().find_map(fault_code) {
            self.queue.faults.extend(tasks.iter().map(|it| GpuFault {
                gpu: it.gpu,
                stamp: it.stamp,
                code,
            }));
        }
        self.host.print(&printed)?;
        if is_checked || must_stop {
            let saves = self.host.runner().saves(!must_stop && report.findings.is_empty());
            let before = saves.then(|| self.job_before(tasks, ran));
            let before = before.map(|job| self.as_one_module(tasks, job)).transpose()?.flatten();
            self.host.report(Checked { result: Ok(report), before, ..checked })?;
        }
        if must_stop { Err(Failure::Ended) } else { Ok(()) }
    }

    /// With the buffers that the kernels touched or were pointed to, as they found them.
    fn job_before(&self, tasks: &[&Task], Ran { footprint, undo, .. }: &Ran) -> Job {
        let mut pointers = Vec::from_iter(footprint.buffers.iter().map(|&(start, _)| start));
        for launch in tasks.iter().filter_map(|task| Some(&task.kernel()?.launch)) {
            pointers
                .extend(launch.arguments.as_chunks().0.iter().map(|it| u64::from_le_bytes(*it)));
            pointers.extend(&launch.module.addresses);
        }
        let all = &self.memory.buffers;
        let holder = |pointer: u64| {
            let index = all.partition_point(|it| it.address <= pointer).checked_sub(1)?;
            (pointer - all[index].address <= all[index].bytes.len() as u64).then_some(index)
        };
        let copy = |index: usize| {
            let mut buffer = all[index].clone();
            undo.iter().filter(|it| it.1.buffer == index).for_each(|it| it.1.restore(&mut buffer));
            buffer
        };
        let needed = BTreeSet::from_iter(pointers.into_iter().filter_map(holder));
        let has_contents = |&it: &usize| !all[it].bytes.is_empty() || is_on_device(all[it].address);
        self.job_of(tasks, needed.into_iter().filter(has_contents).map(copy).collect())
    }
}
