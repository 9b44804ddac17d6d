//! Makes one job of some tasks, and checks it.
//!
//! Every launch is checked for races. But a program may repeat a kernel a million times, so the
//! search for other schedules is spent on the first launch of each shape, its second, its fourth,
//! and so on.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use hashbrown::{HashMap, HashSet};
use indexmap::IndexSet;
use warpsift_ir::{Buffer, InputError, Job, Launch, Module, Scope, Title};
use warpsift_readers::launch::WORKSPACE;
use warpsift_sim::{Coverage, Options, Report, Search, Simulator, Verdict};

use crate::history::Standing;
use crate::memory::buffer;
use crate::repeats::Repeats;
use crate::task::Task;
use crate::{Checked, Device, Host, KernelId, KernelLaunch, copier};

/// The counter of a cooperative launch's grid barrier.
const WORKSPACE_BYTES: usize = 8;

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

impl Checker {
    pub fn forget_launches(&mut self) {
        (self.runs, self.findings, self.repeats) = Default::default();
    }
}

/// Stops some work at a time limit too, and leaves the monitor of the whole run as it is.
fn within<T>(limit: Option<Duration>, options: &Options, work: impl FnOnce(&Options) -> T) -> T {
    const TICK: Duration = Duration::from_millis(20);
    let Some(limit) = limit else { return work(options) };
    let (own, start) = (&Options { monitor: Arc::default(), ..options.clone() }, Instant::now());
    let (alive, ended) = mpsc::channel::<()>();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            while ended.recv_timeout(TICK.min(limit)) == Err(RecvTimeoutError::Timeout) {
                if options.monitor.should_stop() || start.elapsed() >= limit {
                    own.monitor.stop.store(true, Relaxed);
                }
            }
        });
        let _alive = alive;
        work(own)
    })
}

/// A C++ name without its namespaces, template arguments and parameters.
pub fn short_name(launch: &Launch) -> &str {
    let name = &launch.module.program.function(launch.kernel).name;
    let local = name.trim_start_matches("void ").trim_start_matches("(anonymous namespace)::");
    let stem = local.split(['<', '(', '[']).next().unwrap_or(local);
    stem.rsplit([':', ' ']).find(|part| !part.is_empty()).unwrap_or(name)
}

/// The first report of some tasks, with no result yet.
pub fn checked_of(tasks: &[&Task]) -> Checked {
    let launches = Vec::from_iter(tasks.iter().filter_map(|it| Some((it.number, it.kernel()?))));
    let (file, name) = match launches[..] {
        [] => (None, String::new()),
        [(_, KernelLaunch { heading: Some((file, case)), .. })] => {
            (Some(file.clone()), case.clone())
        }
        [(number, only)] => (None, format!("launch {number}: {}", short_name(&only.launch))),
        [(first, _), .., (last, _)] => (None, format!("launches {first} to {last}")),
    };
    let kernels = launches.iter().map(|(_, it)| short_name(&it.launch).to_owned()).collect();
    Checked { name, file, kernels, ..Checked::of_call(Report::default()) }
}

pub fn standing_of(report: &Report) -> Standing {
    match (report.verdict, report.coverage) {
        (Verdict::Clean, Coverage::All) => Standing::Proved,
        (Verdict::Clean, Coverage::Sampled) => Standing::Sampled,
        _ => Standing::Faulty,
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
            options.replays = options.witnesses || self.host.runner().saves(false);
        }
        let known = findings.len();
        simulator.footprint = Some(Default::default());
        let (mut report, _) = within(self.time_limit, &options, |options| {
            simulator.examine(job, options, 0, |report, rerun| {
                if select(report) && is_checked {
                    findings.extend(
                        report.findings.iter().map(|it| (it.id.clone(), it.clues.distance)),
                    );
                    // Only a new finding is shown.
                    if findings.len() > known {
                        self.host.runner().add_help(report, rerun, options);
                    }
                }
            })
        })?;
        select(&mut report);
        Ok((report, simulator.footprint.take().unwrap_or_default()))
    }
}
