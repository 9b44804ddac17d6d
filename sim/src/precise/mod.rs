//! The precise pass: runs launches that may overlap, under one schedule, with every detector on.
//!
//! A discrete-event loop picks what goes next: some lanes of a warp, or a copy in flight. Every
//! choice goes through the [`Chooser`], so a run is its list of choices. Lanes of a warp that are
//! at the same step run together, and each is still its own thread to the memory model.

mod address;
mod atomic;
mod barrier;
mod cancel;
mod chooser;
mod copy;
mod cycles;
mod delay;
mod delayed;
mod dispatch;
mod fence;
mod hang;
mod judging;
mod launches;
mod lifetime;
mod marked;
mod matrix;
mod mbarrier;
mod memory;
mod offers;
mod operands;
mod operations;
mod plain;
mod position;
mod print;
mod probe;
mod probing;
mod red_zones;
mod region;
mod registers;
mod rendezvous;
mod restrict;
mod restrictions;
mod schedule;
mod spin;
mod steering;
mod step;
mod tensor_maps;
mod tensor_memory;
mod threads;
mod transfer;
mod unmarked;
mod watch;

use bitvec::vec::BitVec;

pub use crate::code::Next;
pub use chooser::*;
pub use launches::{LARGE_GRID, LARGE_WORK};
pub use position::Position;
pub use probe::{Event, Point, Probe, Steer, What};

use crate::Options;
use crate::coverage::Reasons;
use crate::detect::{Detector, ReadsToFollow, RerunSettings, RestrictScopes};
use crate::incident::{Actor, Incidents};
use crate::memory::Global;
use crate::order::Topology;
use crate::plan::{Part, Plan};
use launches::Launches;
use memory::Memory;
use steering::Steering;
use threads::Threads;

/// Why a run ended before its launches did.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Halt {
    /// It was stuck; the incidents say how.
    Hung,
    /// It must be run again, with what it has learnt.
    Restart,
    /// Lanes that polled too early would have gone on. Another run has them poll later.
    Stuttered,
    /// The chooser has seen all that could follow, or the run has left the model.
    Redundant,
    /// A part of a large grid has shown a fault.
    Enough,
    StepLimit(Actor),
    /// An instruction's operands ask for this, which is not modelled.
    Unmodelled(Actor, &'static str),
    Interrupted,
}

/// What one run is given.
pub struct Setup<'a> {
    pub plans: &'a [Plan],
    pub options: &'a Options,
    pub policy: Policy,
    /// The clusters to run, if not all.
    pub only: Option<&'a Part>,
    pub followed_reads: &'a ReadsToFollow,
    /// From the pass before, whose conflicts `followed_reads` names.
    pub incidents: Incidents,
    pub rerun_settings: &'a mut RerunSettings,
    pub pool: &'a mut Pool,
    pub chooser: &'a mut dyn Chooser,
    pub probe: Option<&'a mut Probe>,
    /// By launch and step.
    pub reached: &'a mut [BitVec],
}

pub struct Pass {
    pub halt: Option<Halt>,
    pub incidents: Incidents,
    pub reads_to_follow: ReadsToFollow,
    pub reasons: Reasons,
    /// The clusters that it ran, if not all.
    pub part: Option<Part>,
    /// Steps, plus the lanes of each operation: roughly, time.
    pub work: u64,
    pub printed: String,
}

/// Allocations that last from one run to the next.
#[derive(Default)]
pub struct Pool {
    ctas: Vec<threads::Cta>,
    queues: threads::Queues,
    shareds: Vec<memory::Shared>,
    buffers: Vec<memory::WatchedBuffer>,
}

/// What an instruction can reach. Each family is a module of functions, and one that needs only
/// one of these takes just that.
struct Context<'a, 'm> {
    threads: Threads<'a>,
    memory: Memory<'a, 'm>,
    detector: Detector<'a>,
    steering: Steering<'a>,
}

/// The event loop.
struct Machine<'a, 'm> {
    cx: Context<'a, 'm>,
    options: &'a Options,
    reached: &'a mut [BitVec],
    launches: Launches<'a>,
    copies: Vec<copy::PendingCopy>,
    /// Rounds in which every runnable lane has yielded, since a CTA last finished.
    idle_rounds: u32,
    steps: u64,
    lanes_operated: u64,
    steps_at_last_finish: u64,
    printer: print::Printer,
    /// The chooser began with no thread put behind the others.
    has_fair_start: bool,
}

pub fn run(setup: Setup, global: &mut Global) -> Pass {
    let Setup { options, policy, followed_reads, pool, chooser, probe, .. } = setup;
    let (topology, note_policy) = (&Topology::new(setup.plans), &options.note_policy);
    let mut reads_to_follow = ReadsToFollow::default();
    reads_to_follow.follows_polls = followed_reads.follows_polls;
    let uses = &topology.uses;
    let mut detector = Detector {
        topology,
        note_policy,
        incidents: setup.incidents,
        taints: Default::default(),
        restrict_scopes: RestrictScopes::new(uses.restrict_scopes || uses.aliases),
        maps: Default::default(),
        rerun_settings: setup.rerun_settings,
        followed_reads,
        reads_to_follow,
        must_restart: false,
        // A probe looks into a finding that is known already.
        has_sure_race: probe.is_some(),
        unordered_pairs: 0,
        splits_lanes: policy.splits_lanes,
        reasons: Reasons::default(),
        site: Default::default(),
    };
    let threads = Threads::new(topology, note_policy, &mut pool.ctas, &mut pool.queues);
    pool.shareds.truncate(threads.ctas.len());
    let views_at_start = &mut detector.restrict_scopes.views_at_start;
    let mut machine = Machine {
        launches: Launches::new(topology, setup.only, &policy, views_at_start),
        has_fair_start: policy.picks == Picks::Lowest && !chooser.has_demoted(),
        cx: Context {
            threads,
            memory: Memory::new(global, &mut pool.shareds, &mut pool.buffers),
            detector,
            steering: Steering { policy, chooser, probe, halt: None },
        },
        options,
        reached: setup.reached,
        copies: Vec::new(),
        idle_rounds: 0,
        steps: 0,
        lanes_operated: 0,
        steps_at_last_finish: 0,
        printer: Default::default(),
    };
    machine.run_to_end();
    let Machine { cx, launches, steps, lanes_operated, printer, .. } = machine;
    let printed = printer.text;
    let (halt, Detector { mut incidents, reads_to_follow, reasons, .. }) =
        (cx.steering.halt, cx.detector);
    let part = (halt == Some(Halt::Enough)).then(|| launches.clusters_started());
    incidents.accept_equal_stores();
    Pass { halt, incidents, reads_to_follow, reasons, part, work: steps + lanes_operated, printed }
}
