//! The fast pass: runs each step on all the lanes of a CTA that have reached it, and judges whole
//! patterns of access at once. It shows a cluster to be clean, or has a doubt about it. It never
//! reports a finding; the precise pass does, on the clusters in doubt.
//!
//! It starts by assuming the least: that clusters are independent, and that only barriers give
//! order. Where that proves too little it learns a [`RerunSetting`], and starts again.

mod access;
mod atomics;
mod barriers;
mod blind_writes;
mod block;
mod bulk;
mod cancel;
mod clocks;
mod cluster;
mod collectives;
mod copies;
mod doubts;
mod epochs;
mod event;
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
mod reduction_log;
mod reductions;
mod regions;
mod run;
mod setup;
mod shadow;
mod shared;
mod spins;
mod step;
mod strong;
mod strong_op;
mod tensor_memory;
mod tiles;
mod touched_line;
mod trace;
mod transfer;
mod turns;
mod warps;
mod words;

use std::cell::RefCell;
use std::collections::VecDeque;

use hashbrown::HashMap;
use warpsift_ir::{InputError, Job};

use self::barriers::Barriers;
use self::cancel::Cancellations;
use self::clocks::Clocks;
use self::cluster::Cta;
use self::global::Buffers;
use self::lanes::Lanes;
pub use self::outcome::{Doubt, Note, Outcome, RerunSetting, RerunSettings, Suspect};
use self::outcome::{Proved, Stop, doubt_unless};
use self::overlap::History;
use self::places::Places;
use self::prefetch::Strides;
use self::reduction_log::Reductions;
use self::setup::Setup;
use self::shared::Shared;
use self::spins::Spins;
use self::strong_op::Staged;
use self::tensor_memory::TileCache;
use self::tiles::OperandCache;
use self::trace::{Recorder, Traces};
use self::turns::Turn;
use crate::Options;
use crate::code::Pc;
use crate::detect::TensorMaps;
use crate::memory::Global;
use crate::order::{LaunchOrder, Topology, phases};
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

/// One running cluster, which is used again for the next. Each family of instructions is a module of
/// its methods.
struct Cluster<'a> {
    setup: &'a Setup<'a>,
    plan: &'a Plan,
    index: u32,
    /// The one that is running, and the rest in the order in which they will.
    cta: Box<Cta>,
    others: VecDeque<Box<Cta>>,
    /// By rank.
    shareds: Vec<Shared>,
    clocks: Clocks<'a>,
    barriers: Barriers,
    maps: TensorMaps,
    reductions: Reductions,
    /// The operation at hand, and where its lanes go outside shared memory.
    pc: Pc,
    places: Box<Places>,
    spare_places: Option<Box<Places>>,
    staged: Vec<u8>,
    operands_of_atomics: Staged,
    /// Those of its lanes that cannot go on with the others, if `has_split`.
    split_off: Lanes,
    has_split: bool,
    /// Counts what could let a waiting lane go on.
    changes: u64,
    /// CTAs in a row that could do nothing.
    stalled: usize,
    spins: Spins,
    turn: Turn,
    strides: Strides,
    operands: OperandCache,
    tiles: TileCache,
    cancellations: Cancellations,
    /// Some warp may have a load of tensor memory that it has neither used nor waited for.
    has_open_loads: bool,
    /// By plane: the lanes in which an invariant predicate holds, once a step has asked.
    invariant_predicates: Vec<Option<Box<Lanes>>>,
    traces: Traces<'a>,
    /// While the current CTA is being recorded.
    recorder: Option<Box<Recorder<'a>>>,
    reached: Vec<bool>,
    /// Warp instructions of the current cluster.
    steps: u64,
    doubts: Vec<Suspect>,
    /// It has made a strong access to shared memory, or had order there that was not followed.
    has_shared_flags: bool,
    has_unused_order: bool,
    /// By load: whether its value is used before its lane next arrives (A14).
    settles: RefCell<HashMap<Pc, bool>>,
    /// Of all the clusters that it has run.
    outcome: Outcome,
    /// CTAs that the monitor has not been told of, and their warp instructions.
    unreported: (u64, u64),
}

/// Why a cluster has stopped running.
#[derive(Clone, Copy, PartialEq)]
enum Pause {
    Ended,
    /// It has come to a strong global access, and it is not its turn.
    ForItsTurn,
    /// It has had its turn, and has other work to do.
    AfterItsTurn,
    /// All its lanes wait or spin. An idle one would do just the same again.
    Waiting {
        is_idle: bool,
    },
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
    Ok(phases(&plans).into_iter().find_map(|phase| {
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
