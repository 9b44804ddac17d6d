//! What a trace holds, and how it is run.

use std::ops::Range;

use fearless_simd::{Simd, dispatch};
use warpsift_ir::{Guard, Op, Operand, Reg};

use crate::code::{Computation, Pc};
use crate::exec::chunk::{ChunkMask, chunk_span};
use crate::fast::global::Buffers;
use crate::fast::lanes::Lanes;
use crate::fast::pattern::PatternId;
use crate::fast::tiles::Warps;
use crate::fast::transfer::Transfer;
use crate::fast::{Cluster, Proved};

/// An index into [`Trace::lane_sets`].
pub type LaneSetId = u32;
/// The lanes that the last [`TraceStep::Choose`] picked.
pub const CHOSEN: LaneSetId = 0;

pub struct Trace<'a> {
    pub steps: Vec<TraceStep<'a>>,
    pub lane_sets: Vec<LaneSet>,
    /// Warp instructions, but for those of chosen lanes.
    pub instructions: u64,
}

/// The lanes that run a step.
pub struct LaneSet {
    pub lanes: Lanes,
    live: Lanes,
    chunks: Range<usize>,
    /// No other lane of those chunks has values that matter.
    owns_chunks: bool,
}

pub enum TraceStep<'a> {
    Compute(Computation, LaneSetId),
    /// Ends the trace, unless the guard holds for just the lanes of `passing`.
    Expect {
        guard: Guard,
        among: LaneSetId,
        passing: LaneSetId,
    },
    /// Picks the lanes for which the guard holds, for the next `count` steps. Those stand for
    /// `instructions`.
    Choose {
        guard: Guard,
        among: LaneSetId,
        count: usize,
        instructions: u64,
    },
    LoadShared(PatternId, &'a [Reg]),
    StoreShared(PatternId, &'a [Operand], LaneSetId),
    LoadMatrices {
        rows: PatternId,
        transposed: bool,
        outputs: &'a [Reg],
        warps: Warps,
    },
    /// A barrier that orders the CTA's global accesses.
    Meet,
    /// It does not touch shared memory, and runs as it would without a trace.
    Op(Pc, &'a Op, LaneSetId),
}

impl LaneSet {
    pub fn new(lanes: Lanes, live: Lanes) -> Self {
        let chunks = chunk_span(&lanes.0);
        let are_whole = lanes.chunks()[chunks.clone()].iter().all(|&mask| mask == ChunkMask::MAX);
        LaneSet { lanes, live, chunks, owns_chunks: are_whole || lanes == live }
    }
}

impl Cluster<'_> {
    /// Gives the warp instructions, or `None` if the CTA departs from the trace and is undone.
    pub(super) fn perform(&mut self, trace: &mut Trace, memory: &Buffers) -> Proved<Option<u64>> {
        self.cta.marks.reset(&[], &Lanes::NONE);
        self.cta.local.reset();
        self.shareds[0].set_initial_bytes(self.setup);
        let steps = dispatch!(self.plan.code.level, simd => self.follow(simd, trace, memory))?;
        if steps.is_none() {
            self.cta.overlay.forget_cta();
            self.close_interval();
        }
        Ok(steps)
    }

    #[inline(always)]
    fn follow<S: Simd>(
        &mut self,
        simd: S,
        trace: &mut Trace,
        memory: &Buffers,
    ) -> Proved<Option<u64>> {
        let (mut left, lane_sets, mut total) =
            (trace.steps.iter(), &mut trace.lane_sets[..], trace.instructions);
        let level = self.plan.code.level;
        while let Some(traced) = left.next() {
            match *traced {
                TraceStep::Compute(ref computation, set) => {
                    let LaneSet { lanes, chunks, owns_chunks, .. } = &lane_sets[set as usize];
                    let masks = (!owns_chunks).then(|| &lanes.chunks()[chunks.clone()]);
                    self.cta.registers.compute_chunks(computation, chunks.clone(), masks);
                }
                TraceStep::Expect { guard, among, passing } => {
                    let mut lanes = lane_sets[among as usize].lanes;
                    self.cta.registers.narrow(guard, &mut lanes.0);
                    if lanes != lane_sets[passing as usize].lanes {
                        return Ok(None);
                    }
                }
                TraceStep::Choose { guard, among, count, instructions } => {
                    let LaneSet { mut lanes, live, ref chunks, .. } = lane_sets[among as usize];
                    self.cta.registers.narrow(guard, &mut lanes.0);
                    total += instructions * self.count_warps(simd, &lanes);
                    lane_sets[CHOSEN as usize] =
                        LaneSet { lanes, live, chunks: chunks.clone(), owns_chunks: false };
                    if lanes.is_empty() {
                        left = left.as_slice()[count..].iter();
                    }
                }
                TraceStep::LoadShared(pattern, outputs) => {
                    let pattern = self.shareds[0].patterns.get(pattern);
                    let transfer = Transfer::of(pattern, &pattern.places.lanes, level);
                    transfer.load_inline(
                        simd,
                        &self.shareds[0].bytes,
                        outputs,
                        &mut self.cta.registers,
                    );
                }
                TraceStep::StoreShared(pattern, inputs, set) => {
                    let shared = &mut self.shareds[0];
                    let (pattern, lanes) =
                        (shared.patterns.get(pattern), &lane_sets[set as usize].lanes);
                    let transfer = Transfer::of(pattern, lanes, level);
                    transfer.store_inline(simd, &mut shared.bytes, inputs, &self.cta.registers);
                }
                TraceStep::LoadMatrices { rows, transposed, outputs, warps } => {
                    self.move_matrices(rows, transposed, outputs, warps);
                }
                TraceStep::Meet => self.cta.overlay.order.cta_meets(),
                TraceStep::Op(pc, op, set) => {
                    let set = &lane_sets[set as usize];
                    self.cta.live = set.live;
                    self.execute_apart(pc, op, &set.lanes, memory)?;
                    if self.cta.marks.has_any() {
                        return Ok(None);
                    }
                }
            }
        }
        Ok(Some(total))
    }
}

/// A trace follows no marks, so it may use no value that could be uninitialised.
pub(super) fn require_unmarked(cluster: &Cluster, regs: &[Reg], lanes: &Lanes) -> Option<()> {
    (!cluster.cta.marks.of_any(regs.iter().copied()).meets(lanes)).then_some(())
}
