//! Starts a cluster, runs it to its end, and collects its doubts and notes.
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
use super::{
    Cluster, Doubt, Note, Outcome, Pause, Proved, RerunSetting, Stop, Suspect, doubt_unless,
};
use crate::code::Pc;
use crate::coverage::Reason;
use crate::detect::TensorMaps;
use crate::exec::Registers;
use crate::incident::Actor;
use crate::order::Epoch;
use crate::plan::Plan;
use crate::sync::{Queues, RegisterPool};

/// More doubts about one cluster add nothing.
const MOST_DOUBTS: usize = 8;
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
            leavers: Lanes::NONE,
            has_leavers: false,
            changes: 0,
            stalled: 0,
            spins: Spins::new(plan),
            turn: Turn::new(setup),
            strides: Strides::new(setup),
            operands: OperandCache::default(),
            tiles: TileCache::default(),
            cancellations: Cancellations::default(),
            has_open_loads: false,
            truths: vec![None; plan.code.planes],
            traces: Traces::new(setup),
            recorder: None,
            reached: vec![false; plan.code.steps.len()],
            steps: 0,
            doubts: Vec::new(),
            has_shared_flags: false,
            has_unused_order: false,
            settles: RefCell::default(),
            outcome: Outcome::default(),
            untold: (0, 0),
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

    fn next_cta(&mut self) {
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
        for (epoch, pc, is_note) in lifetime.late_visits(self.clocks.first_cta + rank as u32) {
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
        self.untold = (self.untold.0 + self.shareds.len() as u64, self.untold.1 + self.steps);
        if self.untold.1 >= STEPS_PER_REPORT {
            self.tell_monitor();
        }
        Ok(())
    }

    /// The buffers that its CTAs have touched, and have yet to commit.
    pub fn uncommitted_buffers(&self) -> impl Iterator<Item = u32> {
        [&self.cta].into_iter().chain(&self.others).flat_map(|cta| cta.overlay.buffers())
    }

    fn tell_monitor(&mut self) {
        let (ctas, _) = std::mem::take(&mut self.untold);
        self.outcome.ctas_done += ctas;
        self.setup.request.options.monitor.add_ctas(ctas);
    }

    /// What may order the accesses that seem to race.
    pub fn cure(&self) -> Option<RerunSetting> {
        let (rerun_settings, uses) = (self.setup.rerun_settings, &self.setup.topology.uses);
        let contends = rerun_settings.contends_in_global || rerun_settings.contends_in_shared;
        let cures = [
            (RerunSetting::OrdersShared, self.has_unused_order),
            (
                RerunSetting::AllReleases,
                contends
                    && (uses.narrow_releases || !self.setup.rerun_settings.recorded.is_empty())
                    && !rerun_settings.follows_all_releases,
            ),
            (
                RerunSetting::ContendsInShared,
                self.has_shared_flags && !rerun_settings.contends_in_shared,
            ),
        ];
        let races = self.doubts.iter().any(|suspect| suspect.doubt == Doubt::Race);
        cures.into_iter().find_map(|(setting, may_help)| (races && may_help).then_some(setting))
    }

    /// It is of no more use after this.
    pub fn stop(&mut self, stop: Stop, memory: &Buffers) {
        match stop {
            Stop::RerunSetting(setting) => self.outcome.rerun_settings.push(setting),
            Stop::Enough => {
                self.outcome.is_cut_short = true;
                self.outcome.rerun_settings.extend(self.cure());
            }
            Stop::Doubt(doubt) => {
                self.check_marks();
                self.halt(doubt);
                // It may have gone astray for want of a rerun setting, which its last accesses would teach.
                for _ in 0..self.shareds.len() {
                    self.close_interval();
                    if let Err(Stop::RerunSetting(setting)) =
                        self.cta.overlay.commit(memory, self.plan.code.level)
                    {
                        self.outcome.rerun_settings.push(setting);
                    }
                    self.next_cta();
                }
                self.outcome.rerun_settings.extend(self.cure());
            }
        }
    }

    pub fn halt(&mut self, doubt: Doubt) {
        self.outcome.halt = Some(self.suspect(doubt, None));
    }

    /// A lane that waits, if any does.
    pub fn waiter(&self) -> Option<Actor> {
        let (cta, (pc, lanes)) = [&self.cta]
            .into_iter()
            .chain(&self.others)
            .find_map(|cta| Some((cta, cta.blocked.last()?)))?;
        Some(Actor::new(self.setup.topology, self.clocks.epoch(cta.rank, lanes.lowest()?), *pc))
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

    /// Any doubt so far may be cured by the rerun setting.
    pub fn learn_all(&mut self, rerun_settings: impl IntoIterator<Item = RerunSetting>) -> Proved {
        self.outcome.rerun_settings.extend(rerun_settings);
        self.outcome.rerun_settings.last().map_or(Ok(()), |&setting| Err(setting.into()))
    }

    pub fn into_outcome(mut self) -> Outcome {
        self.outcome.suspects.extend(self.doubts.drain(..));
        self.tell_monitor();
        Outcome { reached: vec![self.reached.iter().collect()], ..self.outcome }
    }

    fn suspect(&self, doubt: Doubt, other: Option<(usize, u32)>) -> Suspect {
        Suspect {
            cluster: (self.plan.index, self.index),
            doubt,
            site: self.setup.site(self.pc),
            other,
        }
    }

    /// The cluster goes on, so that its results and its global accesses are known.
    #[cold]
    pub fn doubt(&mut self, doubt: Doubt) {
        self.doubt_with(doubt, None);
    }

    /// A race with an access whose cluster is not known.
    #[cold]
    pub fn doubt_unknown_party(&mut self) {
        self.outcome.communicates = true;
        self.doubt(Doubt::Race);
    }

    /// `other` is a CTA, as the topology numbers them. Returns whether it is of another cluster.
    #[cold]
    pub fn doubt_with(&mut self, doubt: Doubt, other: Option<u32>) -> bool {
        let other = other.map(|cta| self.setup.topology.cluster_of(cta));
        let new = self.suspect(doubt, other.filter(|&it| it != (self.plan.index, self.index)));
        let key = |it: &Suspect| (it.doubt, it.site, it.other.is_some());
        let has_room =
            self.doubts.iter().filter(|old| key(old).2 == key(&new).2).count() < MOST_DOUBTS;
        if has_room && self.doubts.iter().all(|old| key(old) != key(&new)) {
            self.doubts.push(new);
        }
        self.recorder = None;
        new.other.is_some()
    }

    #[inline(always)]
    pub fn judge(&mut self, verdict: Result<(), Doubt>) {
        if let Err(doubt) = verdict {
            self.doubt(doubt);
        }
    }

    #[inline(always)]
    pub fn check_marks(&mut self) {
        if self.cta.marks.take_use() {
            self.doubt(Doubt::Uninitialised);
        }
    }

    /// An idiom that is denied is left for the precise pass to report.
    pub fn note(&mut self, class: NoteClass, actors: [Option<Actor>; 2]) {
        match self.setup.accepts(class) {
            true => self.outcome.add_note(Note { class, actors }),
            false => self.doubt(Doubt::Note),
        }
        self.recorder = None;
    }

    pub fn rest_on_values(&mut self, pc: Pc) {
        self.outcome.reasons.rest_on_values(self.setup.site(pc));
    }

    pub fn depend(&mut self, reason: Reason) {
        self.outcome.reasons.add(reason, self.setup.site(self.pc));
        if matches!(reason, Reason::MbarrierPhases | Reason::BarrierMembers) {
            self.outcome.add_open_phases(Some((self.plan.index, self.index)));
        }
        self.recorder = None;
    }

    /// The lowest of these lanes of the running CTA, now.
    pub fn epoch(&self, lanes: &Lanes) -> Epoch {
        self.clocks.epoch(self.cta.rank, lanes.lowest().unwrap_or(0))
    }

    pub fn actor(&self, lanes: &Lanes) -> Actor {
        Actor::new(self.setup.topology, self.epoch(lanes), self.pc)
    }
}
