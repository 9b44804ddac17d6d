//! Starts a cluster, and runs it to its end.
//!
//! Its CTAs run in turn, each until all its lanes wait. Waiting lanes simply try their step again.

use std::cell::RefCell;

use warpsift_ir::NoteClass;

use super::barriers::Barriers;
use super::cancel::Cancellations;
use super::clocks::Clocks;
use super::global::Buffers;
use super::lanes::Lanes;
use super::local::Local;
use super::marks::Marks;
use super::overlay::Overlay;
use super::places::Places;
use super::prefetch::Strides;
use super::reduction_log::Reductions;
use super::setup::Setup;
use super::shared::Shared;
use super::spins::Spins;
use super::strong_op::Staged;
use super::tensor_memory::TileCache;
use super::tiles::OperandCache;
use super::trace::Traces;
use super::turns::Turn;
use super::{Cluster, Doubt, Outcome, Pause, Proved, doubt_unless};
use crate::code::Pc;
use crate::detect::TensorMaps;
use crate::exec::Registers;
use crate::incident::Actor;
use crate::order::Epoch;
use crate::plan::Plan;
use crate::sync::{Queues, RegisterPool};

/// The monitor is told of progress after about this many warp instructions.
const STEPS_PER_REPORT: u64 = 1 << 18;

/// What belongs to one CTA's own lanes.
pub struct Cta {
    pub rank: usize,
    pub registers: Registers,
    pub marks: Marks,
    pub local: Local,
    pub overlay: Overlay,
    /// By warp. Empty unless the kernel has asynchronous operations.
    pub queues: Vec<Queues>,
    pub pool: RegisterPool,
    /// The lanes that have not exited.
    pub live: Lanes,
    /// Lanes that can run, and lanes that wait at their step, each by falling `Pc`.
    pub ready: Vec<(Pc, Lanes)>,
    pub blocked: Vec<(Pc, Lanes)>,
    /// What `blocked` and the cluster's `changes` were when they were last tried.
    retried: (Vec<(Pc, Lanes)>, u64),
    /// Where a lane last exited, and which.
    pub last_exit: (Pc, usize),
    /// It has arrived at a split barrier, and not yet waited.
    pub has_arrived: bool,
    /// Some lane has a release fence for a flag to carry.
    pub has_fenced: bool,
}

impl Cta {
    fn new(plan: &Plan, rank: usize) -> Box<Self> {
        let has_queues = plan.code.summary.uses.async_operations;
        Box::new(Cta {
            rank,
            registers: Registers::new(plan, 0..plan.threads),
            marks: Marks::new(plan.code.planes),
            local: Local::new(plan.threads),
            overlay: Overlay::new(plan.warp_width),
            queues: (0..if has_queues { plan.warps } else { 0 })
                .map(|_| Queues::default())
                .collect(),
            pool: RegisterPool::default(),
            live: Lanes::NONE,
            ready: Vec::new(),
            blocked: Vec::new(),
            retried: Default::default(),
            last_exit: (0, 0),
            has_arrived: false,
            has_fenced: false,
        })
    }

    fn begin(&mut self, setup: &Setup) {
        self.registers.reset(setup.plan);
        self.marks.reset(&setup.plan.code.undefined, &setup.threads);
        self.local.reset();
        self.queues.fill_with(Queues::default);
        self.pool = RegisterPool::default();
        (self.live, self.has_arrived, self.has_fenced) = (setup.threads, false, false);
        self.ready.push((0, setup.threads));
        self.retried.0.clear();
    }
}

impl<'a> Cluster<'a> {
    pub fn new(setup: &'a Setup<'a>) -> Self {
        let (plan, size) = (setup.plan, setup.plan.cluster_size as usize);
        Cluster {
            setup,
            plan,
            index: 0,
            cta: Cta::new(plan, 0),
            others: (1..size).map(|rank| Cta::new(plan, rank)).collect(),
            shareds: (0..size).map(|_| Shared::new(setup)).collect(),
            clocks: Clocks::new(setup),
            barriers: Barriers::default(),
            maps: TensorMaps::default(),
            reductions: Reductions::default(),
            pc: 0,
            places: Box::default(),
            spare_places: None,
            staged: Vec::new(),
            operands_of_atomics: Staged::default(),
            split_off: Lanes::NONE,
            has_split: false,
            changes: 0,
            stalled: 0,
            spins: Spins::new(plan),
            turn: Turn::new(setup),
            strides: Strides::new(setup),
            operands: OperandCache::default(),
            tiles: TileCache::default(),
            cancellations: Cancellations::default(),
            has_open_loads: false,
            invariant_predicates: vec![None; plan.code.planes],
            traces: Traces::new(setup),
            recorder: None,
            reached: vec![false; plan.code.steps.len()],
            steps: 0,
            doubts: Vec::new(),
            has_shared_flags: false,
            has_unused_order: false,
            settles: RefCell::default(),
            outcome: Outcome::default(),
            unreported: (0, 0),
        }
    }

    /// The running CTA's number within its launch.
    #[inline(always)]
    pub fn cta_number(&self) -> u32 {
        self.index * self.plan.cluster_size + self.cta.rank as u32
    }

    pub fn assign(&mut self, index: u32) {
        (self.index, self.steps, self.has_shared_flags, self.has_unused_order) =
            (index, 0, false, false);
        self.clocks.begin(index);
    }

    /// Must follow [`Self::assign`], unless a trace runs it.
    pub fn begin(&mut self) {
        while self.cta.rank != 0 {
            self.next_cta();
        }
        for cta in [&mut self.cta].into_iter().chain(&mut self.others) {
            cta.begin(self.setup);
        }
        self.shareds.iter_mut().for_each(|shared| shared.begin(self.setup, self.clocks.now));
        self.barriers.begin();
        self.cancellations.begin();
        self.spins.begin();
        self.stalled = 0;
    }

    pub fn next_cta(&mut self) {
        if let Some(next) = self.others.pop_front() {
            self.others.push_back(std::mem::replace(&mut self.cta, next));
            self.clocks.tick();
        }
    }

    pub fn run(&mut self, memory: &Buffers) -> Proved<Pause> {
        loop {
            let cta = &mut *self.cta;
            if cta.ready.is_empty() {
                std::mem::swap(&mut cta.ready, &mut cta.blocked);
                cta.retried.0.clone_from(&cta.ready);
                cta.retried.1 = self.changes;
            }
            if let Some(pause) = self.run_steps(memory)? {
                return Ok(pause);
            }
            self.check_marks();
            if self.cta.live.is_empty() && self.others.iter().all(|cta| cta.live.is_empty()) {
                return Ok(Pause::Ended);
            }
            let (before, changes) = &self.cta.retried;
            let has_moved = self.cta.blocked != *before || self.changes != *changes;
            self.stalled = if has_moved { 0 } else { self.stalled + 1 };
            self.next_cta();
            if self.stalled > self.others.len() {
                self.stalled = 0;
                self.require_within_limits(self.steps)?;
                return Ok(Pause::Waiting { is_idle: self.spins.take_idleness() });
            }
        }
    }

    /// C3 and A18.
    fn judge_late_visits(&mut self) {
        let rank = self.cta.rank;
        let lifetime = std::mem::take(&mut self.shareds[rank].lifetime);
        let (cta, plan) = (self.clocks.first_cta + rank as u32, self.plan);
        for (epoch, pc, is_note) in lifetime.late_visits(cta, &plan.code) {
            let actor = Actor::new(self.setup.topology, epoch, pc);
            match is_note {
                true => self.note(NoteClass::CopyAtExit, [Some(actor), None]),
                false => self.doubt(Doubt::InFlight),
            }
        }
    }

    /// Judges what is left once every lane has exited, and commits the writes.
    pub fn end(&mut self, memory: &Buffers) -> Proved {
        self.require_within_limits(self.steps)?;
        self.check_marks();
        for _ in 0..self.shareds.len() {
            doubt_unless(!self.cta.has_arrived, Doubt::Barrier)?;
            self.close_interval();
            if self.setup.watches_shared || self.setup.rerun_settings.contends_in_shared {
                self.judge_late_visits();
                let verdict = self.shareds[self.cta.rank].end();
                self.judge(verdict);
            }
            self.cta.overlay.commit(memory, self.plan.code.level)?;
            while let Some(pc) = self
                .cta
                .overlay
                .equal_stores
                .pop_first()
                .or_else(|| self.cta.marks.choices.pop_first())
            {
                self.rest_on_values(pc);
            }
            self.next_cta();
        }
        if self.setup.summary.uses.async_proxy {
            self.maps = TensorMaps::default();
        }
        if !self.doubts.is_empty() {
            self.learn_all(self.cure())?;
            self.outcome.suspects.extend(self.doubts.drain(..));
        }
        self.outcome.steps += self.steps;
        self.unreported =
            (self.unreported.0 + self.shareds.len() as u64, self.unreported.1 + self.steps);
        if self.unreported.1 >= STEPS_PER_REPORT {
            self.tell_monitor();
        }
        Ok(())
    }

    /// The buffers that its CTAs have touched, and have yet to commit.
    pub fn uncommitted_buffers(&self) -> impl Iterator<Item = u32> {
        [&self.cta].into_iter().chain(&self.others).flat_map(|cta| cta.overlay.buffers())
    }

    fn tell_monitor(&mut self) {
        let (ctas, _) = std::mem::take(&mut self.unreported);
        self.outcome.ctas_done += ctas;
        self.setup.request.options.monitor.add_ctas(ctas);
    }

    /// Lends out the places of the operation at hand, while its accesses are judged.
    #[inline(always)]
    pub fn take_places(&mut self) -> Box<Places> {
        std::mem::replace(&mut self.places, self.spare_places.take().unwrap_or_default())
    }

    /// Returns their lanes.
    #[inline(always)]
    pub fn put_back_places(&mut self, places: Box<Places>) -> Lanes {
        self.spare_places = Some(std::mem::replace(&mut self.places, places));
        self.places.lanes
    }

    pub fn into_outcome(mut self) -> Outcome {
        self.outcome.suspects.extend(self.doubts.drain(..));
        self.tell_monitor();
        Outcome { reached: vec![self.reached.iter().collect()], ..self.outcome }
    }

    /// The lowest of these lanes of the running CTA, now.
    pub fn epoch(&self, lanes: &Lanes) -> Epoch {
        self.clocks.epoch(self.cta.rank, lanes.lowest().unwrap_or(0))
    }

    pub fn actor(&self, lanes: &Lanes) -> Actor {
        Actor::new(self.setup.topology, self.epoch(lanes), self.pc)
    }
}
