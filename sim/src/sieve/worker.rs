//! Runs one CTA after another, each step on all the lanes that have reached it.
//!
//! The lanes with the lowest `Pc` run first, so those that a branch has split rejoin as early as
//! they can. No lane ever waits for one that is further on: where it would, the sieve gives up.

use std::hash::BuildHasher;
use std::ops::Range;

use hashbrown::DefaultHashBuilder;
use warpsift_arith::CHUNK_LANES;
use warpsift_ir::{Guard, Op, ProxyFence, Reg, Special};

use super::lanes::Lanes;
use super::local::Local;
use super::marks::Marks;
use super::order::MAX_TIME;
use super::overlay::{Overlay, Use};
use super::phases::Phases;
use super::shared::Shared;
use super::survey::Survey;
use super::transfer::Places;
use super::{Doubt, Proved, doubt_unless};
use crate::Options;
use crate::code::{Computation, LoopId, Pc, Step, plane};
use crate::exec::Registers;
use crate::exec::chunk::{ChunkMask, chunk_span};
use crate::memory::Global;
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
    pub cta: u32,
    /// The lanes that have not exited.
    pub live: Lanes,
    /// The CTA has arrived at a split barrier, and not yet waited.
    pub has_arrived: bool,
    /// Lanes that wait for the running ones to catch up, by falling `Pc`.
    parked: Vec<(Pc, Lanes)>,
    spin: SpinWatch,
    pub reached: Vec<bool>,
    pub steps: u64,
}

/// The running lanes.
struct Group {
    lanes: Lanes,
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
    pub fn new(plan: &'a Plan, survey: &'a Survey, options: &'a Options, uses: Vec<Use>) -> Self {
        Worker {
            plan,
            survey,
            options,
            registers: Registers::new(plan, 0..plan.threads),
            marks: Marks::new(plan.code.planes),
            shared: Shared::new(plan, survey),
            phases: Phases::default(),
            local: Local::new(plan.threads.next_multiple_of(CHUNK_LANES)),
            overlay: Overlay::new(uses, plan.warp_width),
            places: Places::default(),
            staged: Vec::new(),
            cta: 0,
            live: Lanes::NONE,
            has_arrived: false,
            parked: Vec::new(),
            spin: SpinWatch::default(),
            reached: vec![false; plan.code.steps.len()],
            steps: 0,
        }
    }

    pub fn run_cta(&mut self, cta: u32, memory: &Global) -> Proved {
        (self.cta, self.live, self.spin.last) = (cta, self.survey.threads, None);
        self.registers.reset(self.plan);
        self.marks.reset(&self.plan.code.undefined, &self.live);
        self.local.reset();
        self.overlay.begin_cta();
        let steps = self.run_steps(memory)?;
        self.steps += steps;
        self.require_within_limits(steps)?;
        doubt_unless(!self.has_arrived, Doubt::Barrier)?;
        self.phases.end_cta()?;
        self.shared.end_cta()
    }

    fn require_within_limits(&self, steps: u64) -> Proved {
        let has_room = steps < self.options.step_limit && self.overlay.order.now() < MAX_TIME;
        doubt_unless(has_room && !self.options.monitor.should_stop(), Doubt::Limit)
    }

    /// Returns the number of warp instructions.
    fn run_steps(&mut self, memory: &Global) -> Proved<u64> {
        let code = &*self.plan.code;
        let (mut pc, mut group, mut steps) = (0, self.group(self.live), 0);
        loop {
            steps += group.warps;
            pc = match &code.steps[pc as usize] {
                Step::Compute(computation, None) if group.owns_chunks => {
                    self.marks.follow(computation, &self.registers, &group.lanes);
                    self.registers.compute_chunks(computation, group.chunks.clone());
                    pc + 1
                }
                Step::Compute(computation, guard) => {
                    self.compute_masked(computation, *guard, &group.lanes)?;
                    pc + 1
                }
                Step::Op(op, None) => self.execute(pc, op, &group.lanes, memory).map(|_| pc + 1)?,
                Step::Op(op, Some(guard)) => {
                    let lanes = self.passing(*guard, &group.lanes)?;
                    if !lanes.is_empty() {
                        self.execute(pc, op, &lanes, memory)?;
                    }
                    pc + 1
                }
                Step::Jump(target) => *target,
                Step::Branch(guard, target) => self.branch(*guard, pc, *target, &mut group)?,
                Step::Enter(_) => {
                    self.spin.last = None;
                    pc + 1
                }
                Step::Repeat(id) => self.repeat(*id, steps, &group.lanes)?,
                Step::Exit => {
                    self.live = self.live - group.lanes;
                    let Some((next, lanes)) = self.parked.pop() else { return Ok(steps) };
                    group = self.group(lanes);
                    next
                }
            };
            if pc >= group.next_parked {
                self.park(pc, group.lanes);
                let Some((next, lanes)) = self.parked.pop() else { return Ok(steps) };
                (pc, group) = (next, self.group(lanes));
            }
        }
    }

    #[inline]
    fn group(&self, lanes: Lanes) -> Group {
        let next_parked = self.parked.last().map_or(Pc::MAX, |&(pc, _)| pc);
        if lanes == self.survey.threads {
            let (chunks, warps) =
                (0..self.plan.threads.div_ceil(CHUNK_LANES), self.plan.warps as u64);
            return Group { lanes, chunks, owns_chunks: true, warps, next_parked };
        }
        let chunks = chunk_span(&lanes.0[..self.plan.threads.div_ceil(64)]);
        let owns_chunks = self.parked.is_empty()
            || lanes.chunks()[chunks.clone()].iter().all(|&mask| mask == ChunkMask::MAX);
        let warps = self.warps_in(chunks.clone()).filter(|warp| lanes.of_warp(warp) != 0).count();
        Group { lanes, chunks, owns_chunks, warps: warps as u64, next_parked }
    }

    /// The lanes of each warp that has any in these chunks.
    #[inline(always)]
    pub fn warps_in(&self, chunks: Range<usize>) -> impl Iterator<Item = Range<usize>> + use<> {
        let shift = self.plan.warp_width.trailing_zeros();
        let end = (chunks.end * CHUNK_LANES + (1 << shift) - 1) >> shift;
        ((chunks.start * CHUNK_LANES) >> shift..end)
            .map(move |warp| warp << shift..(warp + 1) << shift)
    }

    fn park(&mut self, pc: Pc, lanes: Lanes) {
        let above = self.parked.iter().rposition(|&(other, _)| other >= pc);
        match above.map(|index| &mut self.parked[index]) {
            Some((other, waiting)) if *other == pc => *waiting = *waiting | lanes,
            _ => self.parked.insert(above.map_or(0, |index| index + 1), (pc, lanes)),
        }
    }

    #[inline(always)]
    fn passing(&self, guard: Guard, lanes: &Lanes) -> Proved<Lanes> {
        self.marks.require(guard.predicate, lanes)?;
        let mut passing = *lanes;
        self.registers.narrow(guard, &mut passing.0);
        Ok(passing)
    }

    #[inline(always)]
    fn branch(&mut self, guard: Guard, pc: Pc, target: Pc, group: &mut Group) -> Proved<Pc> {
        let taken = self.passing(guard, &group.lanes)?;
        if taken == group.lanes {
            return Ok(target);
        }
        if !taken.is_empty() {
            if let Step::Exit = self.plan.code.steps[target as usize] {
                self.live = self.live - taken;
            } else {
                self.park(target, taken);
            }
            *group = self.group(group.lanes - taken);
        }
        Ok(pc + 1)
    }

    fn compute_masked(
        &mut self,
        step: &Computation,
        guard: Option<Guard>,
        lanes: &Lanes,
    ) -> Proved {
        let lanes = guard.map_or(Ok(*lanes), |guard| self.passing(guard, lanes))?;
        self.marks.follow(step, &self.registers, &lanes);
        self.registers.compute(
            step,
            &lanes.0[..self.plan.threads.div_ceil(64)],
            lanes == self.live,
        );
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
    fn execute(&mut self, pc: Pc, op: &Op, lanes: &Lanes, memory: &Global) -> Proved {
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

    #[inline(never)]
    fn execute_rarer(&mut self, pc: Pc, op: &Op, lanes: &Lanes, memory: &Global) -> Proved {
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
