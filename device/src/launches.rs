//! Runs kernels in the simulator, and reports them.
//!
//! Every launch is checked for races. But a program may repeat a kernel a million times, so the
//! search for other schedules is spent on the first launch of each shape, its second, its fourth,
//! and so on.

use std::sync::Arc;

use hashbrown::{HashMap, HashSet};
use indexmap::IndexSet;
use warpsift_ir::{Buffer, InputError, Job, Launch, Module, Scope, Space, Title};
use warpsift_readers::launch::WORKSPACE;
use warpsift_sim::{Coverage, Finding, Kind, Options, Report, Search, Simulator, Verdict};

use crate::footprint::Footprint;
use crate::history::{Standing, Undo};
use crate::memory::buffer;
use crate::queue::GpuFault;
use crate::repeats::Repeats;
use crate::task::Task;
use crate::{Answer, Checked, Code, Device, Failure, Host, KernelId, copier};

/// The counter of a cooperative launch's grid barrier.
const WORKSPACE_BYTES: usize = 8;

/// What is done with kernels that spin for ever.
#[derive(Clone, Copy, PartialEq)]
pub enum Patience {
    /// They are undone, to be tried again later.
    Waits,
    Reports,
}

/// A kernel, its grid, block and cluster, and its dynamic shared memory.
type Shape = (KernelId, [[u32; 3]; 3], u32);

#[derive(Default)]
pub struct Checker {
    simulator: Simulator,
    /// How often the launches of a job have had these shapes.
    runs: HashMap<Vec<Shape>, u64>,
    /// By the kernels of a job: each finding's id, and how far apart the threads were.
    findings: HashMap<Vec<KernelId>, HashSet<(String, Option<Scope>)>>,
    pub repeats: Repeats,
    pub copier: Option<Arc<Module>>,
}

/// What a run of some kernels has done.
pub struct Ran {
    pub report: Report,
    pub footprint: Arc<Footprint>,
    pub undo: Undo,
}

/// A C++ name without its namespaces, template arguments and parameters.
pub fn short_name(launch: &Launch) -> &str {
    let name = &launch.module.program.function(launch.kernel).name;
    let local = name.trim_start_matches("void ").trim_start_matches("(anonymous namespace)::");
    let stem = local.split(['<', '(']).next().unwrap_or(local);
    stem.rsplit([':', ' ']).find(|part| !part.is_empty()).unwrap_or(name)
}

pub fn case_name(tasks: &[&Task]) -> String {
    match Vec::from_iter(tasks.iter().filter_map(|task| Some((task.number, task.kernel()?))))[..] {
        [] => String::new(),
        [(number, only)] => format!("launch {number}: {}", short_name(&only.launch)),
        [(first, _), .., (last, _)] => format!("launches {first} to {last}"),
    }
}

pub fn standing_of(report: &Report) -> Standing {
    match (report.verdict, report.coverage) {
        (Verdict::Clean, Coverage::All) => Standing::Proved,
        (Verdict::Clean, Coverage::Sampled) => Standing::Sampled,
        _ => Standing::Faulty,
    }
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

/// Gives each launch its task's place among the others, which are sorted by number.
pub fn put_in_order(tasks: &[&Task], launches: &mut [Launch]) {
    let mut streams = IndexSet::new();
    let mut by_stream: Vec<Vec<usize>> = Vec::new();
    for (index, (task, launch)) in tasks.iter().zip(launches).enumerate() {
        let (own, _) = streams.insert_full(task.stamp.stream);
        by_stream.resize(streams.len(), Vec::new());
        let last_followed = |(&stream, members): (&u64, &Vec<usize>)| {
            let followed =
                members.partition_point(|&it| tasks[it].stamp.number <= task.last_followed(stream));
            members[..followed].last().copied()
        };
        launch.after = streams.iter().zip(&by_stream).filter_map(last_followed).collect();
        let previous = by_stream[own].last().map(|&it| tasks[it]);
        launch.dependent = previous.is_some_and(|it| it.stamp.number >= task.overlaps_from);
        if previous.is_some_and(|it| it.gpu == task.gpu) {
            launch.after.retain(|it| Some(it) != by_stream[own].last());
        }
        (launch.stream, launch.device) = (own as u32, task.gpu);
        by_stream[own].push(index);
    }
}

/// Adds a buffer that exists only for one job, above all others.
pub fn add_scratch(buffers: &mut Vec<Buffer>, name: &str, bytes: Vec<u8>) -> u64 {
    const FIRST: u64 = 0x7000 << 48;
    let above = buffers.last().map(|it| it.address + warpsift_ir::address::BUFFER_SPACING);
    buffers.push_mut(buffer(name, above.unwrap_or(0).max(FIRST), bytes)).address
}

pub fn launch_of(task: &Task, launch: &Launch, buffers: &mut Vec<Buffer>) -> Launch {
    let workspace =
        launch.cooperative.then(|| add_scratch(buffers, WORKSPACE, vec![0; WORKSPACE_BYTES]));
    Launch {
        title: Title::Number(task.number),
        workspace: workspace.unwrap_or(0),
        ..launch.clone()
    }
}

impl<H: Host> Device<H> {
    /// Checks the job of some tasks. `select` may take findings out, and says whether the rest are
    /// to get their help.
    pub(crate) fn examine(
        &mut self,
        tasks: &[&Task],
        job: &mut Job,
        select: impl Fn(&mut Report) -> bool,
    ) -> Result<(Report, warpsift_sim::Footprint), InputError> {
        let Checker { simulator, runs, findings, .. } = &mut self.checker;
        let kernels = || tasks.iter().filter_map(|task| task.kernel());
        let mut shapes = Vec::from_iter(kernels().map(|it| {
            let Launch { grid, block, cluster, dynamic_shared_bytes, .. } = it.launch;
            (it.kernel, [grid, block, cluster], dynamic_shared_bytes)
        }));
        shapes.sort_unstable();
        shapes.dedup();
        // Launches that overlap are another case than each of them alone.
        shapes.extend(shapes.first().copied().filter(|_| tasks.len() > 1));
        let findings = findings.entry(shapes.iter().map(|shape| shape.0).collect()).or_default();
        let is_checked = tasks.iter().any(|task| task.kernel().is_some() && task.is_checked);
        let runs = runs.entry(shapes).or_default();
        *runs += u64::from(is_checked);
        let mut options = Options { spares_effects: true, ..self.options.clone() };
        if kernels().count() < tasks.len() {
            options.note_policy.waivers.extend(copier::waivers());
        }
        if !is_checked || (options.search == Search::Budgeted && !runs.is_power_of_two()) {
            options.search = Search::Schedules(1);
            options.witnesses = is_checked && findings.is_empty();
        }
        let known = findings.len();
        simulator.footprint = Some(Default::default());
        let (mut report, _) = simulator.examine(job, &options, 0, |report, rerun| {
            if select(report) && is_checked {
                findings
                    .extend(report.findings.iter().map(|it| (it.id.clone(), it.clues.distance)));
                // Only a new finding is shown.
                if findings.len() > known {
                    self.host.add_help(report, rerun, &options);
                }
            }
        })?;
        select(&mut report);
        Ok((report, simulator.footprint.take().unwrap_or_default()))
    }

    /// Runs kernels as one job, and returns whether they have ended.
    pub(crate) fn run_kernels(&mut self, tasks: &[&Task], patience: Patience) -> Answer<bool> {
        let kernels =
            || tasks.iter().filter_map(|task| Some(self.modules.get(task.kernel()?.kernel)));
        let may_wait = patience == Patience::Waits && kernels().any(|kernel| kernel.polls);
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
        self.report_kernels(tasks, ran.report, &ran.undo)?;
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
            let (name, launches) = (case_name(tasks), tasks.len());
            self.host.report(Checked {
                name,
                result: Err(error),
                launches,
                revised: 0,
                before: None,
            })?;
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

    fn report_kernels(&mut self, tasks: &[&Task], mut report: Report, undo: &Undo) -> Answer {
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
        if is_checked || must_stop {
            let mut before = None;
            if self.host.saves_launches() && (must_stop || !report.findings.is_empty()) {
                let mut job = self.job_of(tasks, self.memory.buffers.clone());
                undo.iter().for_each(|(_, page)| page.restore(&mut job.buffers[page.buffer]));
                job.buffers.retain(|buffer| !buffer.bytes.is_empty());
                before = self.as_one_module(tasks, job)?;
            }
            let (name, launches) = (case_name(tasks), tasks.len());
            self.host.report(Checked { name, result: Ok(report), launches, revised: 0, before })?;
        }
        self.host.print(&printed)?;
        if must_stop { Err(Failure::Ended) } else { Ok(()) }
    }
}
