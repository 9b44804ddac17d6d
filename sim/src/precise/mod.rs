//! The precise machine: runs launches that may overlap, under one schedule, with every detector on.
//!
//! A discrete-event loop picks what goes next: some lanes of a warp, or a copy in flight. Every
//! choice goes through the [`Chooser`], so a run is its list of choices. Lanes of a warp that are
//! at the same step run together, and each is still its own thread to the memory model.

mod address;
mod atomic;
mod barrier;
mod chooser;
mod copy;
mod cycles;
mod delay;
mod dispatch;
mod fence;
mod hang;
mod marked;
mod matrix;
mod mbarrier;
mod plain;
mod print;
mod probe;
mod rendezvous;
mod restrictions;
mod schedule;
mod spin;
mod state;
mod step;
mod unmarked;

use bitvec::vec::BitVec;
use hashbrown::HashMap;

pub use crate::code::Next;
pub use chooser::*;
pub use dispatch::{LARGE_GRID, LARGE_WORK};
pub use probe::{Event, Point, Probe, Steer, What};
pub use state::{Pool, Position};

use crate::coverage::Reasons;
use crate::detect::{
    Actor, Detector, Incidents, ReadsToFollow, RerunSettings, RestrictScopes, Site,
};
use crate::memory::Global;
use crate::order::{Message, Topology};
use crate::plan::{Part, Plan};
use crate::{Options, code::Pc};
use state::{At, Cta};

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
    pub reached: &'a mut [BitVec<u64>],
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

struct Machine<'a, 'm> {
    topology: &'a Topology<'a>,
    options: &'a Options,
    policy: Policy,
    only: Option<&'a Part>,
    memory: &'a mut Global<'m>,
    chooser: &'a mut dyn Chooser,
    probe: Option<&'a mut Probe>,
    reached: &'a mut [BitVec<u64>],
    detector: Detector<'a>,
    ctas: &'a mut Vec<Cta>,
    shareds: &'a mut Vec<state::Shared>,
    buffers: &'a mut Vec<state::WatchedBuffer>,
    queues: &'a mut state::Queues,
    overtakable: &'a mut HashMap<Site, bool>,
    chains: cycles::Chains,
    /// The slot of each resident CTA.
    slots: HashMap<u32, usize>,
    launches: smallvec::SmallVec<[dispatch::Progress; 1]>,
    /// What sequentially consistent fences have left for later ones (P22).
    fence_order: Message,
    fences_ordered: u32,
    copies: Vec<copy::PendingCopy>,
    /// Some byte has changed since parked lanes were last looked at.
    has_changed: bool,
    /// Rounds in which every runnable lane has yielded, since a CTA last finished.
    idle_rounds: u32,
    steps: u64,
    lanes_operated: u64,
    steps_at_last_finish: u64,
    printed: String,
    halt: Option<Halt>,
    /// The chooser began with no thread put behind the others.
    has_fair_start: bool,
}

pub fn run(setup: Setup, memory: &mut Global) -> Pass {
    let Setup {
        plans,
        options,
        policy,
        only,
        followed_reads,
        incidents,
        rerun_settings,
        pool,
        chooser,
        probe,
        reached,
    } = setup;
    let topology = &Topology::new(plans);
    pool.clear(plans, memory.buffers.len());
    let Pool { ctas, shareds, buffers, queues, overtakable } = pool;
    let mut reads_to_follow = ReadsToFollow::default();
    reads_to_follow.follows_polls = followed_reads.follows_polls;
    let detector = Detector {
        topology,
        note_policy: &options.note_policy,
        incidents,
        taints: Default::default(),
        restrict_scopes: RestrictScopes::new(
            topology.uses.restrict_scopes || topology.uses.aliases,
        ),
        maps: Default::default(),
        rerun_settings,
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
    let has_fair_start = policy.picks == Picks::Lowest && !chooser.has_demoted();
    let mut machine = Machine {
        topology,
        options,
        policy,
        only,
        memory,
        chooser,
        probe,
        reached,
        detector,
        ctas,
        shareds,
        buffers,
        queues,
        overtakable,
        chains: Default::default(),
        slots: HashMap::new(),
        launches: Default::default(),
        fence_order: Message::default(),
        fences_ordered: 0,
        copies: Vec::new(),
        has_changed: false,
        idle_rounds: 0,
        steps: 0,
        lanes_operated: 0,
        steps_at_last_finish: 0,
        printed: String::new(),
        halt: None,
        has_fair_start,
    };
    machine.prepare_launches();
    machine.run_to_end();
    let part = (machine.halt == Some(Halt::Enough)).then(|| machine.clusters_started());
    let Machine { detector, halt, steps, lanes_operated, printed, .. } = machine;
    let Detector { mut incidents, reads_to_follow, reasons, .. } = detector;
    incidents.accept_equal_stores();
    Pass { halt, incidents, reads_to_follow, reasons, part, work: steps + lanes_operated, printed }
}

impl<'a> Machine<'a, '_> {
    fn plan(&self, at: At) -> &'a Plan {
        &self.topology.plans[self.ctas[at.slot].launch]
    }

    /// The lowest of these lanes, at a step, now.
    fn actor(&self, at: At, lanes: u64, pc: Pc) -> Actor {
        Actor::new(self.topology, self.epoch(at, lanes), pc)
    }
}
