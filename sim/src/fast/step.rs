//! Runs a CTA's steps, each on all the lanes that have reached it.
//!
//! The lanes with the lowest `Pc` run first, so those that a branch has split rejoin as early as
//! they can. A group that must wait is set aside, and the next one runs.

use std::ops::Range;

use fearless_simd::{Simd, dispatch};
use warpsift_arith::CHUNK_LANES;
use warpsift_ir::{Guard, Op};

use super::epochs::{MAX_TIME, bits_of};
use super::global::Buffers;
use super::lanes::Lanes;
use super::trace::Visit;
use super::{Cluster, Doubt, Pause, Proved, Stop, doubt_unless};
use crate::code::{Computation, LoopId, OPERATION_COST, Pc, Step};
use crate::exec::chunk::{ChunkMask, chunk_span};
use crate::run::{Checker, run_from};

/// What follows from which lanes are running.
struct Group {
    chunks: Range<usize>,
    /// No other lane of those chunks has values that matter.
    owns_chunks: bool,
    warps: u64,
    /// The lowest `Pc` of any other lane that can run.
    next_ready: Pc,
}

struct Running<'r, 'a, 'm, S> {
    cluster: &'r mut Cluster<'a>,
    simd: S,
    memory: &'r Buffers<'m>,
    lanes: Lanes,
    group: Group,
}

enum Break {
    NoneIsReady,
    Pause(Pause),
    Stop(Stop),
}

/// Where lanes go on once none of them is left.
const NOWHERE: Pc = Pc::MAX;

impl<S: Simd> Checker for Running<'_, '_, '_, S> {
    type Lanes = Lanes;
    type Break = Break;

    #[inline(always)]
    fn lanes(&self) -> &Lanes {
        &self.lanes
    }

    #[inline(always)]
    fn reach(&mut self, mut pc: Pc) -> Result<Pc, Break> {
        let cluster = &mut *self.cluster;
        if pc >= self.group.next_ready {
            if pc > self.group.next_ready && pc != NOWHERE {
                cluster.park(pc, &std::mem::take(&mut self.lanes));
            }
            let (next, waiting) = cluster.cta.ready.last().ok_or(Break::NoneIsReady)?;
            (pc, self.lanes) = (*next, self.lanes | *waiting);
            cluster.cta.ready.pop();
            self.group = cluster.group(self.simd, &self.lanes);
        }
        let Group { warps, next_ready, .. } = self.group;
        cluster.steps += warps;
        if cluster.recorder.is_some() {
            cluster.record_step(&Visit { pc, lanes: &{ self.lanes }, warps, next_ready });
        }
        Ok(pc)
    }

    #[inline(always)]
    fn passing(&mut self, _: Pc, guard: Guard) -> Lanes {
        self.cluster.passing(guard, &self.lanes)
    }

    #[inline(always)]
    fn compute(&mut self, pc: Pc, computation: &Computation, guard: Option<Guard>) {
        let (lanes, chunks) = (&self.lanes, self.group.chunks.clone());
        if let Some(guard) = guard {
            return self.cluster.compute_guarded(pc, computation, guard, lanes);
        }
        let cta = &mut *self.cluster.cta;
        cta.marks.follow(pc, computation, &cta.registers, lanes);
        let masks = (!self.group.owns_chunks).then(|| &lanes.chunks()[chunks.clone()]);
        cta.registers.compute_chunks(computation, chunks, masks);
    }

    #[inline(always)]
    fn operate(&mut self, pc: Pc, op: &Op, some: Option<&Lanes>) -> Result<Pc, Break> {
        let cluster = &mut *self.cluster;
        if let Some(pause) = cluster.pause_before(pc) {
            cluster.steps -= self.group.warps;
            cluster.park(pc, &self.lanes);
            return Err(Break::Pause(pause));
        }
        cluster.outcome.operations += self.group.warps * (OPERATION_COST + 1);
        cluster.execute(pc, op, some.unwrap_or(&self.lanes), self.memory).map_err(Break::Stop)?;
        if std::mem::take(&mut cluster.has_split) {
            self.lanes = self.lanes - std::mem::take(&mut cluster.split_off);
            cluster.recorder = None;
            if self.lanes.is_empty() {
                return Ok(NOWHERE);
            }
            self.group = cluster.group(self.simd, &self.lanes);
        }
        Ok(pc + 1)
    }

    #[inline(always)]
    fn split(&mut self, lanes: &Lanes, target: Pc) {
        self.cluster.park(target, lanes);
        self.lanes = self.lanes - *lanes;
        self.group = self.cluster.group(self.simd, &self.lanes);
    }

    #[inline(always)]
    fn enter_loop(&mut self, _: LoopId) {
        self.cluster.spins.last = None;
    }

    #[inline(always)]
    fn repeat_loop(&mut self, id: LoopId) -> Result<Pc, Break> {
        let header = self.cluster.plan.code.loops[id as usize].steps.start;
        if !self.cluster.gives_way(id, &self.lanes).map_err(Break::Stop)? {
            return Ok(header);
        }
        self.cluster.set_spinners_aside(header, &std::mem::take(&mut self.lanes));
        Ok(NOWHERE)
    }

    #[inline(always)]
    fn exit(&mut self, pc: Pc) -> Result<Pc, Break> {
        self.cluster.exit(pc, &std::mem::take(&mut self.lanes));
        Ok(NOWHERE)
    }
}

/// Adds lanes to a list by falling `Pc`.
#[inline(always)]
pub fn insert(groups: &mut Vec<(Pc, Lanes)>, pc: Pc, lanes: &Lanes) {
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
        let Some((pc, lanes)) = self.cta.ready.pop() else { return Ok(None) };
        let code = &self.plan.code;
        let why = dispatch!(code.level, simd => {
            let group = self.group(simd, &lanes);
            run_from(&mut Running { cluster: self, simd, memory, lanes, group }, &code.steps, pc)
        });
        match why {
            Break::NoneIsReady => Ok(None),
            Break::Pause(pause) => Ok(Some(pause)),
            Break::Stop(stop) => Err(stop),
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
        (self.split_off, self.has_split) = (self.split_off | *lanes, true);
    }

    #[inline(always)]
    pub fn passing(&mut self, guard: Guard, lanes: &Lanes) -> Lanes {
        if let Some(truth) = &self.invariant_predicates[guard.predicate.0 as usize] {
            return if guard.negated { *lanes - **truth } else { *lanes & **truth };
        }
        let cta = &*self.cta;
        cta.marks.require(guard.predicate, lanes);
        if self.setup.summary.is_invariant(guard.predicate) && !cta.marks.any(guard.predicate) {
            let mut truth = Box::new(self.setup.threads);
            cta.registers.narrow(Guard { negated: false, ..guard }, &mut truth.0);
            self.invariant_predicates[guard.predicate.0 as usize] = Some(truth);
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
}
