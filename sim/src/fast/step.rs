//! Runs a CTA's steps, each on all the lanes that have reached it.
//!
//! The lanes with the lowest `Pc` run first, so those that a branch has split rejoin as early as
//! they can. A group that must wait is set aside, and the next one runs.

use std::hash::BuildHasher;
use std::ops::Range;

use fearless_simd::{Simd, dispatch};
use hashbrown::{DefaultHashBuilder, HashMap};
use warpsift_arith::CHUNK_LANES;
use warpsift_ir::{Guard, Op, Reg, Special};

use super::cluster::{Cluster, Pause};
use super::epochs::{MAX_TIME, bits_of};
use super::global::Buffers;
use super::lanes::Lanes;
use super::trace::Visit;
use super::{Doubt, Proved, Stop, doubt_unless};
use crate::code::{Computation, LoopId, OPERATION_COST, Pc, Step, plane};
use crate::coverage::Reason;
use crate::exec::chunk::{ChunkMask, chunk_span};
use crate::plan::Plan;
use crate::sync::Refusal;

/// How many repeats of loops pass between looks at the limits, and for a loop that nothing can end.
const REPEATS_PER_LOOK: u32 = 1 << 10;
/// A cluster that has run this long is left, if it is in doubt and its values are not wanted.
const STEPS_IN_DOUBT: u64 = 1 << 18;
/// A loop that polls lets others run at least this often.
const POLLS_PER_TURN: u32 = 64;

/// What follows from which lanes are running.
struct Group {
    chunks: Range<usize>,
    /// No other lane of those chunks has values that matter.
    owns_chunks: bool,
    warps: u64,
    /// The lowest `Pc` of any other lane that can run.
    next_ready: Pc,
}

/// Tells a loop that waits from one that works.
pub struct Spins {
    repeats: u32,
    polls: u32,
    /// A poll has run since the last repeat of any loop.
    pub has_polled: bool,
    /// Some lanes have given way, though their loop was still changing.
    has_busy_loop: bool,
    /// By loop: a hash of its lanes and its state, at its last repeat.
    states: Vec<u64>,
    /// The same for the last loop that was looked at; `None` after any store.
    pub last: Option<(LoopId, u64)>,
    hasher: DefaultHashBuilder,
    /// By step: whether a clock's value matters.
    clocks: HashMap<Pc, bool>,
}

impl Spins {
    pub fn new(plan: &Plan) -> Self {
        let (hasher, clocks) = Default::default();
        let states = vec![0; plan.code.loops.len()];
        Spins {
            repeats: 0,
            polls: 0,
            has_polled: false,
            has_busy_loop: false,
            states,
            last: None,
            hasher,
            clocks,
        }
    }

    pub fn begin(&mut self) {
        (self.polls, self.has_polled, self.has_busy_loop, self.last) = Default::default();
        self.states.fill(0);
    }

    pub fn take_idleness(&mut self) -> bool {
        !std::mem::take(&mut self.has_busy_loop)
    }
}

/// Adds lanes to a list by falling `Pc`.
#[inline(always)]
fn insert(groups: &mut Vec<(Pc, Lanes)>, pc: Pc, lanes: &Lanes) {
    let above = groups.iter().rposition(|&(other, _)| other >= pc);
    let place = above.map_or(0, |index| index + 1);
    match above.map(|index| &mut groups[index]) {
        Some((other, waiting)) if *other == pc => *waiting = *waiting | *lanes,
        _ => groups.insert(place, (pc, *lanes)),
    }
}

impl Cluster<'_> {
    pub fn require_within_limits(&self, steps: u64) -> Proved {
        let options = self.setup.request.options;
        let time = self.cta.overlay.order.now().max(self.clocks.now);
        let has_room = steps < options.step_limit && time < MAX_TIME;
        doubt_unless(has_room && !options.monitor.should_stop(), Doubt::Limit)
    }

    /// Runs until no lane of the CTA is ready, or the cluster must pause.
    pub fn run_steps(&mut self, memory: &Buffers) -> Proved<Option<Pause>> {
        dispatch!(self.plan.code.level, simd => self.run_groups(simd, memory))
    }

    #[inline(always)]
    fn run_groups<S: Simd>(&mut self, simd: S, memory: &Buffers) -> Proved<Option<Pause>> {
        let code = &self.plan.code.steps[..];
        let Some((mut pc, mut lanes)) = self.cta.ready.pop() else { return Ok(None) };
        let mut group = self.group(simd, &lanes);
        loop {
            self.steps += group.warps;
            if self.recorder.is_some() {
                let Group { warps, next_ready, .. } = group;
                self.record_step(&Visit { pc, lanes: &{ lanes }, warps, next_ready });
            }
            pc = match &code[pc as usize] {
                Step::Compute(computation, None) => {
                    let cta = &mut *self.cta;
                    cta.marks.follow(pc, computation, &cta.registers, &lanes);
                    let masks = (!group.owns_chunks).then(|| &lanes.chunks()[group.chunks.clone()]);
                    cta.registers.compute_chunks(computation, group.chunks.clone(), masks);
                    pc + 1
                }
                Step::Compute(computation, Some(guard)) => {
                    self.compute_guarded(pc, computation, *guard, &lanes);
                    pc + 1
                }
                Step::Op(op, guard) => {
                    let passing = match guard {
                        Some(guard) => &self.passing(*guard, &lanes),
                        None => &lanes,
                    };
                    if guard.is_none() || !passing.is_empty() {
                        if let Some(pause) = self.pause_before(pc) {
                            self.steps -= group.warps;
                            self.park(pc, &lanes);
                            return Ok(Some(pause));
                        }
                        self.outcome.operations += group.warps * (OPERATION_COST + 1);
                        self.execute(pc, op, passing, memory)?;
                    }
                    if std::mem::take(&mut self.has_leavers) {
                        lanes = lanes - std::mem::take(&mut self.leavers);
                        self.recorder = None;
                        match lanes.is_empty() {
                            true => pc = Pc::MAX - 1,
                            false => group = self.group(simd, &lanes),
                        }
                    }
                    pc + 1
                }
                Step::Jump(target) => *target,
                Step::Branch(guard, target) => {
                    let taken = self.passing(*guard, &lanes);
                    if taken != lanes && !taken.is_empty() {
                        self.park(*target, &taken);
                        lanes = lanes - taken;
                        group = self.group(simd, &lanes);
                    }
                    if taken == lanes { *target } else { pc + 1 }
                }
                Step::Enter(_) => {
                    self.spins.last = None;
                    pc + 1
                }
                Step::Repeat(id) => {
                    let header = self.plan.code.loops[*id as usize].steps.start;
                    if self.gives_way(*id, &lanes)? {
                        self.set_spinners_aside(header, &std::mem::take(&mut lanes));
                        Pc::MAX
                    } else {
                        header
                    }
                }
                Step::Exit => {
                    self.exit(pc, &std::mem::take(&mut lanes));
                    Pc::MAX
                }
            };
            if pc >= group.next_ready {
                if pc > group.next_ready && pc != Pc::MAX {
                    self.park(pc, &std::mem::take(&mut lanes));
                }
                let Some((next, waiting)) = self.cta.ready.last() else { return Ok(None) };
                (pc, lanes) = (*next, lanes | *waiting);
                self.cta.ready.pop();
                group = self.group(simd, &lanes);
            }
        }
    }

    #[inline(always)]
    fn group<S: Simd>(&self, simd: S, lanes: &Lanes) -> Group {
        let next_ready = self.cta.ready.last().map_or(Pc::MAX, |&(pc, _)| pc);
        let chunks = lanes.chunk_span(simd);
        let owns_chunks = (self.cta.ready.is_empty() && self.cta.blocked.is_empty())
            || lanes.chunks_equal_to(simd, ChunkMask::MAX) == bits_of(chunks.clone());
        Group { chunks, owns_chunks, warps: self.count_warps(simd, lanes), next_ready }
    }

    /// Those that have any of the lanes.
    #[inline(always)]
    pub fn count_warps<S: Simd>(&self, simd: S, lanes: &Lanes) -> u64 {
        let occupied = !lanes.chunks_equal_to(simd, 0);
        let pairs = occupied | occupied >> 1;
        match self.plan.warp_width {
            32 => (pairs & 0x5555_5555_5555_5555).count_ones().into(),
            64 => ((pairs | pairs >> 2) & 0x1111_1111_1111_1111).count_ones().into(),
            width => lanes.by_warp(width).count() as u64,
        }
    }

    /// The lanes of each warp that has any of these.
    #[inline(always)]
    pub fn warps_of(&self, lanes: &Lanes) -> impl Iterator<Item = Range<usize>> + use<> {
        let (chunks, shift) = (chunk_span(&lanes.0), self.plan.warp_width.trailing_zeros());
        let end = (chunks.end * CHUNK_LANES + (1 << shift) - 1) >> shift;
        ((chunks.start * CHUNK_LANES) >> shift..end)
            .map(move |warp| warp << shift..(warp + 1) << shift)
    }

    /// Lanes that have only their exit left take it at once, so that no collective waits for them.
    #[inline(always)]
    pub fn park(&mut self, pc: Pc, lanes: &Lanes) {
        match self.plan.code.steps[pc as usize] {
            Step::Exit => self.exit(pc, lanes),
            _ => self.resume(pc, lanes),
        }
    }

    #[inline(always)]
    pub fn resume(&mut self, pc: Pc, lanes: &Lanes) {
        insert(&mut self.cta.ready, pc, lanes);
    }

    #[inline(always)]
    fn exit(&mut self, pc: Pc, lanes: &Lanes) {
        self.cta.live = self.cta.live - *lanes;
        self.cta.last_exit = (pc, lanes.lowest().unwrap_or(0));
        if self.setup.watches_shared {
            self.exit_watched(lanes);
        }
    }

    /// Some of the operation's lanes wait, and will try it again.
    #[inline(never)]
    pub fn block(&mut self, lanes: &Lanes) {
        if !lanes.is_empty() {
            insert(&mut self.cta.blocked, self.pc, lanes);
            self.leave(lanes);
        }
    }

    /// These lanes do not go on to the next step with the others.
    pub fn leave(&mut self, lanes: &Lanes) {
        (self.leavers, self.has_leavers) = (self.leavers | *lanes, true);
    }

    #[inline(always)]
    pub fn passing(&mut self, guard: Guard, lanes: &Lanes) -> Lanes {
        if let Some(truth) = &self.truths[guard.predicate.0 as usize] {
            return if guard.negated { *lanes - **truth } else { *lanes & **truth };
        }
        let cta = &*self.cta;
        cta.marks.require(guard.predicate, lanes);
        if self.setup.summary.is_invariant(guard.predicate) && !cta.marks.any(guard.predicate) {
            let mut truth = Box::new(self.setup.threads);
            cta.registers.narrow(Guard { negated: false, ..guard }, &mut truth.0);
            self.truths[guard.predicate.0 as usize] = Some(truth);
        }
        let mut passing = *lanes;
        cta.registers.narrow(guard, &mut passing.0);
        passing
    }

    #[inline(never)]
    fn compute_guarded(&mut self, pc: Pc, step: &Computation, guard: Guard, lanes: &Lanes) {
        let (lanes, cta) = (&self.passing(guard, lanes), &mut *self.cta);
        cta.marks.follow(pc, step, &cta.registers, lanes);
        let mask = &lanes.0[..self.plan.threads.div_ceil(64)];
        cta.registers.compute(step, mask, *lanes == cta.live);
    }

    /// Whether lanes that are about to repeat a loop should let others run first.
    #[inline(always)]
    fn gives_way(&mut self, id: LoopId, lanes: &Lanes) -> Proved<bool> {
        self.spins.repeats = self.spins.repeats.wrapping_add(1);
        if self.spins.repeats % REPEATS_PER_LOOK < 2 {
            self.require_within_limits(self.steps)?;
            self.require_progress(id, lanes)?;
            let may_stop =
                self.setup.request.most_doubts != usize::MAX && self.steps > STEPS_IN_DOUBT;
            doubt_unless(!may_stop || self.doubts.is_empty(), Stop::Enough)?;
        }
        Ok(std::mem::take(&mut self.spins.has_polled) && self.is_spinning(id, lanes))
    }

    /// In lockstep, lanes that spin hold up the rest of their warps (F1).
    #[inline(never)]
    fn set_spinners_aside(&mut self, header: Pc, lanes: &Lanes) {
        insert(&mut self.cta.blocked, header, lanes);
        if self.plan.target.lockstep {
            let (warps, cta) = (self.warps_around(lanes), &mut *self.cta);
            cta.ready.retain_mut(|(pc, others)| {
                if others.meets(&warps) {
                    insert(&mut cta.blocked, *pc, &(*others & warps));
                    *others = *others - warps;
                }
                !others.is_empty()
            });
        }
    }

    fn state_of(&self, id: LoopId, lanes: &Lanes) -> Option<u64> {
        let state = self.plan.code.loops[id as usize].spin_state.as_ref()?;
        let words = state.iter().map(|&reg| self.cta.registers.plane(reg));
        let sum = words.fold(0u64, |sum, words| {
            lanes.iter().fold(sum, |sum, lane| sum.rotate_left(7).wrapping_add(words[lane].into()))
        });
        Some(self.spins.hasher.hash_one((lanes.0, self.cta.rank, sum)))
    }

    /// For a loop that has just polled.
    #[inline(never)]
    fn is_spinning(&mut self, id: LoopId, lanes: &Lanes) -> bool {
        let is_idle = match &self.plan.code.loops[id as usize].spin_state {
            None => false,
            Some(state) if state.is_empty() => true,
            Some(_) => {
                let state = self.state_of(id, lanes).unwrap_or(0);
                std::mem::replace(&mut self.spins.states[id as usize], state) == state
            }
        };
        self.spins.polls += 1;
        let is_overdue = !is_idle && self.spins.polls.is_multiple_of(POLLS_PER_TURN);
        self.spins.has_busy_loop |= is_overdue;
        is_idle || is_overdue
    }

    /// A loop that changes nothing and polls nothing can only end through a race.
    #[cold]
    fn require_progress(&mut self, id: LoopId, lanes: &Lanes) -> Proved {
        let state = self.state_of(id, lanes).filter(|_| !self.spins.has_polled).map(|it| (id, it));
        let last = std::mem::replace(&mut self.spins.last, state);
        let is_next_repeat = self.spins.repeats % REPEATS_PER_LOOK == 1;
        doubt_unless(!is_next_repeat || state.is_none() || state != last, Doubt::Schedule)
    }

    #[inline(always)]
    fn execute(&mut self, pc: Pc, op: &Op, lanes: &Lanes, memory: &Buffers) -> Proved {
        (self.pc, self.reached[pc as usize]) = (pc, true);
        match op {
            Op::Load { access, outputs } => self.load(access, outputs, lanes, memory)?,
            Op::Store { access, inputs } => {
                self.spins.last = None;
                self.store(access, inputs, lanes, memory)?
            }
            Op::Barrier(barrier) => self.barrier(barrier, lanes)?,
            Op::Special { which, output } => self.special(*which, *output, lanes),
            _ => self.execute_rarer(op, lanes, memory)?,
        }
        self.check_marks();
        Ok(())
    }

    /// [`Self::execute`], as a call.
    #[inline(never)]
    pub fn execute_apart(&mut self, pc: Pc, op: &Op, lanes: &Lanes, memory: &Buffers) -> Proved {
        self.execute(pc, op, lanes, memory)
    }

    #[inline(never)]
    fn execute_rarer(&mut self, op: &Op, lanes: &Lanes, memory: &Buffers) -> Proved {
        match op {
            Op::Atomic(atomic) => {
                self.spins.last = None;
                return self.atomic(atomic, lanes, memory);
            }
            Op::Collective(collective) => return self.collective(collective, lanes),
            Op::Matrix(product) => return self.multiply(product, lanes),
            Op::LoadMatrices { rows, outputs } => {
                return self.load_matrices(rows, outputs, lanes, memory);
            }
            Op::StoreMatrices { rows, inputs } => {
                return self.store_matrices(rows, inputs, lanes, memory);
            }
            Op::Copy(copy) => return self.copy(copy, lanes, memory),
            &Op::WaitGroups { queue, keep, reads_only } => {
                return self.wait_for_groups(queue, keep as usize, reads_only, lanes);
            }
            Op::Mbarrier(barrier) => return self.mbarrier(barrier, lanes, memory),
            Op::Fence(fence) => self.fence(fence, lanes),
            Op::ProxyFence(fence) => self.proxy_fence(fence, lanes, memory),
            Op::BeginRestrict { pointer, outputs, .. } => {
                return self.begin_restrict(pointer, outputs, lanes);
            }
            Op::Print { .. } => return Err(Doubt::Unsupported.into()),
            &Op::Commit(queue) => self.commit(queue, lanes),
            Op::WaitForEarlierLaunches => self.wait_for_earlier_launches(lanes),
            &Op::SetRegisters { count, grows } => return self.set_registers(count, grows, lanes),
            Op::Assert { condition, .. } | Op::Require { condition, .. } => {
                let failing =
                    self.passing(Guard { predicate: plane(*condition), negated: true }, lanes);
                let is_assertion = matches!(op, Op::Assert { .. });
                let doubt = if is_assertion { Doubt::Assertion } else { Doubt::Restriction };
                doubt_unless(failing.is_empty(), doubt)?;
            }
            // A product's registers are judged on the code, and promises by never being needed.
            Op::MatrixFence | Op::EndRestrict(_) | Op::DeclareScope(_) => {}
            // Launches run one after another here.
            Op::Sleep | Op::LaunchDependents => {}
            Op::Load { .. } | Op::Store { .. } | Op::Barrier(_) | Op::Special { .. } => {
                unreachable!("the commonest operations do not come here")
            }
            Op::Compute { .. } | Op::AddressOf { .. } | Op::Call { .. } => {
                unreachable!("decoding removes these")
            }
        }
        Ok(())
    }

    fn set_registers(&mut self, count: u32, grows: bool, lanes: &Lanes) -> Proved {
        let width = self.plan.warp_width;
        for (warp, members) in lanes.by_warp(width) {
            match self.cta.pool.set(self.plan, warp, count, grows) {
                Ok(()) => self.changes += 1,
                Err(Refusal::TooFew) => self.block(&Lanes::in_warp(warp, width, members)),
                Err(Refusal::WrongWay(_)) => return Err(Doubt::Restriction.into()),
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn special(&mut self, which: Special, output: Reg, lanes: &Lanes) {
        self.cta.marks.clear(output, lanes);
        let (pc, plan) = (self.pc, self.plan);
        match which {
            Special::Clock(word) => {
                let paces =
                    self.spins.clocks.entry(pc).or_insert_with(|| plan.code.only_paces_spins(pc));
                if !*paces {
                    self.depend(Reason::Clock);
                }
                self.fill(output, lanes, (self.steps >> (32 * word)) as u32);
            }
            Special::ActiveMask(word) => {
                if !plan.target.lockstep {
                    self.depend(Reason::ActiveMask);
                }
                for warp in self.warps_of(lanes) {
                    let (mut own, mask) = (Lanes::NONE, lanes.of_warp(&warp));
                    own.insert_in_warp(&warp, mask);
                    self.fill(output, &own, (mask >> (32 * word)) as u32);
                }
            }
            _ => {
                if which == Special::Multiprocessor {
                    self.depend(Reason::Multiprocessor);
                }
                let (cta, mask) = (self.cta_number(), &lanes.0[..plan.threads.div_ceil(64)]);
                self.cta.registers.read_special(plan, cta, which, output, mask);
            }
        }
    }

    /// Gives these lanes one value, which is initialised.
    pub fn fill(&mut self, reg: Reg, lanes: &Lanes, word: u32) {
        self.cta.registers.fill(reg, word, &lanes.0[..self.plan.threads.div_ceil(64)]);
        self.cta.marks.clear(reg, lanes);
    }
}
