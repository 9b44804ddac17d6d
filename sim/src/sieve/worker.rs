//! Runs one CTA after another, each step on all the lanes that have reached it.
//!
//! The lanes with the lowest `Pc` run first, so those that a branch has split rejoin as early as
//! they can. No lane ever waits for one that is further on: where it would, the sieve gives up.

use std::hash::BuildHasher;
use std::ops::Range;

use fearless_simd::{Simd, dispatch};
use hashbrown::DefaultHashBuilder;
use warpsift_arith::CHUNK_LANES;
use warpsift_ir::{Guard, Op, ProxyFence, Reg, Special};

use super::lanes::Lanes;
use super::ledger::Ledger;
use super::local::Local;
use super::marks::Marks;
use super::order::{MAX_TIME, bits_of};
use super::overlay::Overlay;
use super::phases::Phases;
use super::places::Places;
use super::prefetch::Strides;
use super::script::{Recorder, Scripts, Turn};
use super::shared::Shared;
use super::survey::Survey;
use super::{Doubt, Proved, doubt_unless};
use crate::Options;
use crate::code::{Computation, LoopId, Pc, Step, plane};
use crate::exec::Registers;
use crate::exec::chunk::{ChunkMask, chunk_span};
use crate::plan::Plan;

/// How many repeats of loops pass between looks at the monitor and for a spin.
const REPEATS_PER_LOOK: u32 = 1 << 10;

pub struct Worker<'a> {
    pub plan: &'a Plan,
    pub survey: &'a Survey,
    options: &'a Options,
    pub registers: Registers,
    pub marks: Marks,
    pub shared: Shared,
    pub phases: Phases,
    pub local: Local,
    pub overlay: Overlay,
    /// Of the access at hand, outside shared memory.
    pub places: Places,
    pub staged: Vec<u8>,
    pub strides: Strides,
    pub cta: u32,
    /// The lanes that have not exited.
    pub live: Lanes,
    /// The CTA has arrived at a split barrier, and not yet waited.
    pub has_arrived: bool,
    /// Lanes that wait for the running ones to catch up, by falling `Pc`.
    parked: Vec<(Pc, Lanes)>,
    /// By plane: the lanes in which an invariant predicate holds, once a step has asked.
    truths: Vec<Option<Box<Lanes>>>,
    spin: SpinWatch,
    pub scripts: Scripts<'a>,
    /// While the current CTA is being recorded.
    pub recorder: Option<Box<Recorder<'a>>>,
    pub reached: Vec<bool>,
    pub steps: u64,
}

/// What follows from which lanes are running.
struct Group {
    chunks: Range<usize>,
    /// No other lane of those chunks has values that matter.
    owns_chunks: bool,
    warps: u64,
    /// The lowest `Pc` of any other lane.
    next_parked: Pc,
}

#[derive(Default)]
struct SpinWatch {
    repeats: u32,
    /// A loop, with a hash of its state, at its last repeat; `None` after any store.
    last: Option<(LoopId, u64)>,
    hasher: DefaultHashBuilder,
}

impl<'a> Worker<'a> {
    pub fn new(plan: &'a Plan, survey: &'a Survey, options: &'a Options) -> Self {
        Worker {
            plan,
            survey,
            options,
            registers: Registers::new(plan, 0..plan.threads),
            marks: Marks::new(plan.code.planes),
            shared: Shared::new(plan, survey),
            phases: Phases::default(),
            local: Local::new(plan.threads),
            overlay: Overlay::new(plan.warp_width),
            places: Places::default(),
            staged: Vec::new(),
            strides: Strides::new(plan.code.steps.len()),
            cta: 0,
            live: Lanes::NONE,
            has_arrived: false,
            parked: Vec::new(),
            truths: vec![None; plan.code.planes],
            spin: SpinWatch::default(),
            scripts: Scripts::new(plan, survey, options.jobs),
            recorder: None,
            reached: vec![false; plan.code.steps.len()],
            steps: 0,
        }
    }

    pub fn run_cta(&mut self, cta: u32, memory: &Ledger) -> Proved {
        self.cta = cta;
        let steps = match self.try_script(memory)? {
            Some(steps) => steps,
            None => self.interpret(memory)?,
        };
        self.steps += steps;
        self.require_within_limits(steps)?;
        doubt_unless(!self.has_arrived, Doubt::Barrier)?;
        self.phases.end_cta()?;
        self.shared.end_cta()?;
        dispatch!(self.plan.code.level, _ => self.overlay.commit(memory))
    }

    fn interpret(&mut self, memory: &Ledger) -> Proved<u64> {
        (self.live, self.spin.last) = (self.survey.threads, None);
        self.registers.reset(self.plan);
        self.marks.reset(&self.plan.code.undefined, &self.live);
        self.local.reset();
        self.shared.begin_cta(self.survey);
        self.start_recording_if_due();
        let steps = dispatch!(self.plan.code.level, simd => self.run_steps(simd, memory))?;
        self.end_recording(steps);
        Ok(steps)
    }

    fn require_within_limits(&self, steps: u64) -> Proved {
        let has_room = steps < self.options.step_limit && self.overlay.order.now() < MAX_TIME;
        doubt_unless(has_room && !self.options.monitor.should_stop(), Doubt::Limit)
    }

    /// Returns the number of warp instructions.
    #[inline(always)]
    fn run_steps<S: Simd>(&mut self, simd: S, memory: &Ledger) -> Proved<u64> {
        let code = &self.plan.code.steps[..];
        let (mut pc, mut lanes, mut steps) = (0, self.live, 0);
        let mut group = self.group(simd, &lanes);
        loop {
            steps += group.warps;
            if self.recorder.is_some() {
                let Group { warps, next_parked, .. } = group;
                self.record_step(&Turn { pc, lanes: &{ lanes }, warps, next_parked });
            }
            pc = match &code[pc as usize] {
                Step::Compute(computation, None) => {
                    self.marks.follow(computation, &self.registers, &lanes);
                    let masks = (!group.owns_chunks).then(|| &lanes.chunks()[group.chunks.clone()]);
                    self.registers.compute_chunks(computation, group.chunks.clone(), masks);
                    pc + 1
                }
                Step::Compute(computation, Some(guard)) => {
                    self.compute_guarded(computation, *guard, &lanes)?;
                    pc + 1
                }
                Step::Op(op, guard) => {
                    let passing = match guard {
                        Some(guard) => &self.passing(*guard, &lanes)?,
                        None => &lanes,
                    };
                    if guard.is_none() || !passing.is_empty() {
                        self.execute(pc, op, passing, memory)?;
                    }
                    pc + 1
                }
                Step::Jump(target) => *target,
                Step::Branch(guard, target) => {
                    let taken = self.passing(*guard, &lanes)?;
                    if taken != lanes && !taken.is_empty() {
                        self.park(*target, &taken);
                        lanes = lanes - taken;
                        group = self.group(simd, &lanes);
                    }
                    if taken == lanes { *target } else { pc + 1 }
                }
                Step::Enter(_) => {
                    self.spin.last = None;
                    pc + 1
                }
                Step::Repeat(id) => self.repeat(*id, steps, &lanes)?,
                Step::Exit => Pc::MAX,
            };
            if pc >= group.next_parked {
                if pc > group.next_parked || pc == Pc::MAX {
                    self.park(pc, &lanes);
                    lanes = Lanes::NONE;
                }
                let Some((next, waiting)) = self.parked.last() else { return Ok(steps) };
                (pc, lanes) = (*next, lanes | *waiting);
                self.parked.pop();
                group = self.group(simd, &lanes);
            }
        }
    }

    #[inline(always)]
    fn group<S: Simd>(&self, simd: S, lanes: &Lanes) -> Group {
        let next_parked = self.parked.last().map_or(Pc::MAX, |&(pc, _)| pc);
        let chunks = lanes.chunk_span(simd);
        let owns_chunks = self.parked.is_empty()
            || lanes.chunks_equal_to(simd, ChunkMask::MAX) == bits_of(chunks.clone());
        Group { chunks, owns_chunks, warps: self.count_warps(simd, lanes), next_parked }
    }

    /// Those that have any of the lanes.
    #[inline(always)]
    pub fn count_warps<S: Simd>(&self, simd: S, lanes: &Lanes) -> u64 {
        let occupied = !lanes.chunks_equal_to(simd, 0);
        let pairs = occupied | occupied >> 1;
        match self.plan.warp_width {
            32 => (pairs & 0x5555_5555_5555_5555).count_ones().into(),
            64 => ((pairs | pairs >> 2) & 0x1111_1111_1111_1111).count_ones().into(),
            _ => {
                self.warps_in(chunk_span(&lanes.0)).filter(|warp| lanes.of_warp(warp) != 0).count()
                    as u64
            }
        }
    }

    /// The lanes of each warp that has any in these chunks.
    #[inline(always)]
    pub fn warps_in(&self, chunks: Range<usize>) -> impl Iterator<Item = Range<usize>> + use<> {
        let shift = self.plan.warp_width.trailing_zeros();
        let end = (chunks.end * CHUNK_LANES + (1 << shift) - 1) >> shift;
        ((chunks.start * CHUNK_LANES) >> shift..end)
            .map(move |warp| warp << shift..(warp + 1) << shift)
    }

    /// Lanes that have only their exit left take it at once, so that no collective waits for them.
    #[inline(always)]
    fn park(&mut self, pc: Pc, lanes: &Lanes) {
        if matches!(self.plan.code.steps.get(pc as usize), None | Some(Step::Exit)) {
            self.live = self.live - *lanes;
            return;
        }
        let above = self.parked.iter().rposition(|&(other, _)| other >= pc);
        let place = above.map_or(0, |index| index + 1);
        match above.map(|index| &mut self.parked[index]) {
            Some((other, waiting)) if *other == pc => *waiting = *waiting | *lanes,
            _ => self.parked.insert(place, (pc, *lanes)),
        }
    }

    #[inline(always)]
    pub fn passing(&mut self, guard: Guard, lanes: &Lanes) -> Proved<Lanes> {
        if let Some(truth) = &self.truths[guard.predicate.0 as usize] {
            return Ok(if guard.negated { *lanes - **truth } else { *lanes & **truth });
        }
        self.marks.require(guard.predicate, lanes)?;
        if self.survey.is_invariant(guard.predicate) {
            let mut truth = Box::new(self.survey.threads);
            self.registers.narrow(Guard { negated: false, ..guard }, &mut truth.0);
            self.truths[guard.predicate.0 as usize] = Some(truth);
        }
        let mut passing = *lanes;
        self.registers.narrow(guard, &mut passing.0);
        Ok(passing)
    }

    #[inline(never)]
    fn compute_guarded(&mut self, step: &Computation, guard: Guard, lanes: &Lanes) -> Proved {
        let lanes = &self.passing(guard, lanes)?;
        self.marks.follow(step, &self.registers, lanes);
        let mask = &lanes.0[..self.plan.threads.div_ceil(64)];
        self.registers.compute(step, mask, *lanes == self.live);
        Ok(())
    }

    #[inline(always)]
    fn repeat(&mut self, id: LoopId, steps: u64, lanes: &Lanes) -> Proved<Pc> {
        self.spin.repeats = self.spin.repeats.wrapping_add(1);
        if self.spin.repeats % REPEATS_PER_LOOK < 2 {
            self.require_within_limits(steps)?;
            self.require_progress(id, lanes)?;
        }
        Ok(self.plan.code.loops[id as usize].steps.start)
    }

    /// A loop that changes nothing waits for someone else, whom the sieve will never run.
    #[cold]
    fn require_progress(&mut self, id: LoopId, lanes: &Lanes) -> Proved {
        let state = self.plan.code.loops[id as usize].spin_state.as_ref().map(|state| {
            let planes: Vec<_> = state.iter().map(|&reg| self.registers.plane(reg)).collect();
            (id, self.spin.hasher.hash_one((lanes.0, planes)))
        });
        let last = std::mem::replace(&mut self.spin.last, state);
        let is_next_repeat = self.spin.repeats % REPEATS_PER_LOOK == 1;
        doubt_unless(!is_next_repeat || state.is_none() || state != last, Doubt::Schedule)
    }

    #[inline(always)]
    fn execute(&mut self, pc: Pc, op: &Op, lanes: &Lanes, memory: &Ledger) -> Proved {
        self.reached[pc as usize] = true;
        match op {
            Op::Load { access, outputs } => self.load(pc, access, outputs, lanes, memory),
            Op::Store { access, inputs } => {
                self.spin.last = None;
                self.store(pc, access, inputs, lanes, memory)
            }
            Op::Barrier(barrier) => self.barrier(pc, barrier, lanes),
            Op::Special { which, output } => self.special(pc, *which, *output, lanes),
            _ => self.execute_rarer(pc, op, lanes, memory),
        }
    }

    /// [`Self::execute`], as a call.
    #[inline(never)]
    pub fn execute_apart(&mut self, pc: Pc, op: &Op, lanes: &Lanes, memory: &Ledger) -> Proved {
        self.execute(pc, op, lanes, memory)
    }

    #[inline(never)]
    fn execute_rarer(&mut self, pc: Pc, op: &Op, lanes: &Lanes, memory: &Ledger) -> Proved {
        doubt_unless(!self.survey.is_doubtful(pc), Doubt::Schedule)?;
        match op {
            Op::Atomic(atomic) => {
                self.spin.last = None;
                self.atomic(pc, atomic, lanes, memory)
            }
            Op::Collective(collective) => self.collective(collective, lanes),
            Op::Matrix(product) => self.multiply(product, lanes),
            Op::LoadMatrices { rows, outputs } => self.load_matrices(pc, rows, outputs, lanes),
            Op::StoreMatrices { rows, inputs } => self.store_matrices(pc, rows, inputs, lanes),
            Op::Copy(copy) => self.copy(pc, copy, lanes, memory),
            Op::Commit(queue) => self.shared.flight.commit(*queue, lanes),
            Op::WaitGroups { queue, keep, .. } => self.wait_for_groups(*queue, *keep, lanes),
            Op::MemoryBarrier(barrier) => self.memory_barrier(pc, barrier, lanes),
            Op::ProxyFence(ProxyFence::Async(spaces)) if spaces.shared => {
                self.shared.flight.proxy_fence(lanes, &self.survey.threads);
                Ok(())
            }
            Op::BeginRestrict { pointer, outputs, .. } => {
                self.begin_restrict(pointer, outputs, lanes)
            }
            Op::Assert { condition, .. } => {
                let fails = Guard { predicate: plane(*condition), negated: true };
                doubt_unless(self.passing(fails, lanes)?.is_empty(), Doubt::Assertion)
            }
            // These only add order, which a proof may do without.
            Op::Fence(_) | Op::ProxyFence(_) | Op::MatrixFence | Op::Sleep => Ok(()),
            Op::LaunchDependents | Op::WaitForEarlierLaunches => Ok(()),
            Op::EndRestrict(_) | Op::DeclareScope(_) => Ok(()),
            _ => Err(Doubt::Unsupported),
        }
    }

    #[inline(never)]
    fn special(&mut self, pc: Pc, which: Special, output: Reg, lanes: &Lanes) -> Proved {
        if matches!(which, Special::Clock(_) | Special::ActiveMask(_)) {
            return doubt_unless(
                !self.plan.code.sites[pc as usize].result_is_read,
                Doubt::Schedule,
            );
        }
        let mask = &lanes.0[..self.plan.threads.div_ceil(64)];
        self.registers.read_special(self.plan, self.cta, which, output, mask);
        self.marks.clear(output, lanes);
        Ok(())
    }
}
