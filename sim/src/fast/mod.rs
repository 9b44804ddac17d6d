//! The fast pass: runs each step on all the lanes of a CTA that have reached it, and judges whole
//! patterns of access at once. It shows a cluster to be clean, or has a doubt about it. It never
//! reports a finding; the precise pass does, on the clusters in doubt.
//!
//! It starts by assuming the least: that clusters are independent, and that only barriers give
//! order. Where that proves too little it learns a [`RerunSetting`], and starts again.

mod access;
mod atomics;
mod barriers;
mod block;
mod bulk;
mod cancel;
mod clocks;
mod cluster;
mod collectives;
mod copies;
mod epochs;
mod flags;
mod footprint;
mod global;
mod independent;
mod interval;
mod lanes;
mod local;
mod marks;
mod mbarriers;
mod operands;
mod operations;
mod outcome;
mod overlap;
mod overlay;
mod overwrites;
mod pattern;
mod pending;
mod places;
mod prefetch;
mod quick;
mod records;
mod reductions;
mod regions;
mod run;
mod setup;
mod shadow;
mod shared;
mod spins;
mod step;
mod strong;
mod tensor_memory;
mod tiles;
mod trace;
mod transfer;
mod turns;
mod warps;
mod words;

use warpsift_ir::{InputError, Job};

use self::global::Buffers;
pub use self::outcome::{Doubt, Note, Outcome, RerunSetting, RerunSettings, Suspect};
use self::outcome::{Proved, Stop, doubt_unless};
use self::overlap::History;
use self::setup::Setup;
use crate::Options;
use crate::memory::Global;
use crate::order::{LaunchOrder, Topology};
use crate::plan::{Plan, Planner};

/// One run of some launches that may overlap.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub plans: &'a [Plan],
    pub options: &'a Options,
    /// Clusters take turns at each strong access, and later warps and lanes go first.
    pub interleaves: bool,
    /// It stops once so many clusters are in doubt.
    pub most_doubts: usize,
    /// With one, the values and the doubts of a racy launch are the same in every run.
    pub jobs: usize,
}

/// What it writes is in the journal. The outcome does not depend on the number of jobs.
pub fn run(
    mut request: Request,
    rerun_settings: &mut RerunSettings,
    memory: &mut Global,
) -> Outcome {
    let topology = &Topology::new(request.plans);
    let (orders, start) = (LaunchOrder::of_all(topology), memory.checkpoint());
    loop {
        let outcome = attempt(request, topology, &orders, rerun_settings, memory);
        if !rerun_settings.learn(&outcome) {
            if !outcome.depends_on_timing_of_threads() {
                return outcome;
            }
            request.jobs = 1;
        }
        request.options.monitor.take_back_ctas(outcome.ctas_done);
        memory.roll_back(start);
    }
}

fn attempt(
    request: Request,
    topology: &Topology,
    orders: &[LaunchOrder],
    rerun_settings: &RerunSettings,
    memory: &mut Global,
) -> Outcome {
    let (mut outcome, mut history) = (Outcome::default(), History::default());
    for (launch, order) in orders.iter().enumerate() {
        let setup = &Setup::new(request, topology, launch, order, rerun_settings);
        if let Err(doubt) = setup.admit() {
            return outcome.stopped_by(doubt, setup.site(0));
        }
        let buffers = Buffers::lend(memory, setup, &mut history);
        let most_doubts = request.most_doubts - outcome.clusters_in_doubt();
        let own = match rerun_settings.contends_in_global {
            true => turns::run(setup, &buffers, most_doubts),
            false => independent::run(setup, &buffers, most_doubts),
        };
        let saved = buffers.give_back(setup, &mut history);
        memory.add_saved(saved);
        outcome.append(own);
        outcome.rerun_settings.append(&mut history.rerun_settings);
        if !outcome.is_complete() {
            break;
        }
    }
    outcome
}

/// Runs a job's launches in turn through the fast pass alone, up to the first that it cannot prove
/// clean under all schedules and free of notes.
pub fn first_doubt(job: &mut Job, options: &Options) -> Result<Option<Doubt>, InputError> {
    let plans = Planner::default().plan(job, options)?;
    let memory = &mut Global::new(&mut job.buffers);
    Ok(crate::explore::phases(&plans).into_iter().find_map(|phase| {
        let (plans, jobs) = (&plans[phase], options.jobs);
        let request = Request { plans, options, interleaves: false, most_doubts: 1, jobs };
        let start = memory.checkpoint();
        let outcome = run(request, &mut RerunSettings::default(), memory);
        outcome.first_doubt().inspect(|_| {
            options.monitor.take_back_ctas(outcome.ctas_done);
            memory.roll_back(start);
        })
    }))
}
