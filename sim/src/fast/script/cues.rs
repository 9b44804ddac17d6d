//! What a script holds, and how it is run.

use std::ops::Range;

use fearless_simd::{Simd, dispatch};
use warpsift_ir::{Guard, Op, Operand, Reg};

use crate::code::{Computation, Pc};
use crate::exec::chunk::{ChunkMask, chunk_span};
use crate::fast::Proved;
use crate::fast::cluster::Cluster;
use crate::fast::global::Buffers;
use crate::fast::lanes::Lanes;
use crate::fast::pattern::PatternId;
use crate::fast::tiles::Warps;
use crate::fast::transfer::Transfer;

/// An index into [`Script::casts`].
pub type CastId = u32;
/// The lanes that the last [`Cue::Choose`] picked.
pub const CHOSEN: CastId = 0;

pub struct Script<'a> {
    pub cues: Vec<Cue<'a>>,
    pub casts: Vec<Cast>,
    /// Warp instructions, but for those of chosen lanes.
    pub steps: u64,
}

/// The lanes that run a cue.
pub struct Cast {
    pub lanes: Lanes,
    live: Lanes,
    chunks: Range<usize>,
    /// No other lane of those chunks has values that matter.
    owns_chunks: bool,
}

pub enum Cue<'a> {
    Compute(Computation, CastId),
    /// Ends the script, unless the guard holds for just the lanes of `passing`.
    Expect {
        guard: Guard,
        among: CastId,
        passing: CastId,
    },
    /// Picks the lanes for which the guard holds, for the next `cues`. Those stand for `steps`.
    Choose {
        guard: Guard,
        among: CastId,
        cues: usize,
        steps: u64,
    },
    LoadShared(PatternId, &'a [Reg]),
    StoreShared(PatternId, &'a [Operand], CastId),
    LoadMatrices {
        rows: PatternId,
        transposed: bool,
        outputs: &'a [Reg],
        warps: Warps,
    },
    /// A barrier that orders the CTA's global accesses.
    Meet,
    /// It does not touch shared memory, and runs as it would without a script.
    Op(Pc, &'a Op, CastId),
}

impl Cast {
    pub fn new(lanes: Lanes, live: Lanes) -> Self {
        let chunks = chunk_span(&lanes.0);
        let are_whole = lanes.chunks()[chunks.clone()].iter().all(|&mask| mask == ChunkMask::MAX);
        Cast { lanes, live, chunks, owns_chunks: are_whole || lanes == live }
    }
}

impl Cluster<'_> {
    /// Gives the warp instructions, or `None` if the CTA departs from the script and is undone.
    pub(super) fn perform(&mut self, script: &mut Script, memory: &Buffers) -> Proved<Option<u64>> {
        self.cta.marks.reset(&[], &Lanes::NONE);
        self.cta.local.reset();
        self.shareds[0].set_initial_bytes(self.setup);
        let steps = dispatch!(self.plan.code.level, simd => self.follow(simd, script, memory))?;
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
        script: &mut Script,
        memory: &Buffers,
    ) -> Proved<Option<u64>> {
        let (mut cues, casts, mut total) =
            (script.cues.iter(), &mut script.casts[..], script.steps);
        let level = self.plan.code.level;
        while let Some(cue) = cues.next() {
            match *cue {
                Cue::Compute(ref computation, cast) => {
                    let Cast { lanes, chunks, owns_chunks, .. } = &casts[cast as usize];
                    let masks = (!owns_chunks).then(|| &lanes.chunks()[chunks.clone()]);
                    self.cta.registers.compute_chunks(computation, chunks.clone(), masks);
                }
                Cue::Expect { guard, among, passing } => {
                    let mut lanes = casts[among as usize].lanes;
                    self.cta.registers.narrow(guard, &mut lanes.0);
                    if lanes != casts[passing as usize].lanes {
                        return Ok(None);
                    }
                }
                Cue::Choose { guard, among, cues: count, steps } => {
                    let Cast { mut lanes, live, ref chunks, .. } = casts[among as usize];
                    self.cta.registers.narrow(guard, &mut lanes.0);
                    total += steps * self.count_warps(simd, &lanes);
                    casts[CHOSEN as usize] =
                        Cast { lanes, live, chunks: chunks.clone(), owns_chunks: false };
                    if lanes.is_empty() {
                        cues = cues.as_slice()[count..].iter();
                    }
                }
                Cue::LoadShared(pattern, outputs) => {
                    let pattern = self.shareds[0].patterns.get(pattern);
                    let transfer = Transfer::of(pattern, &pattern.places.lanes, level);
                    transfer.load_inline(
                        simd,
                        &self.shareds[0].bytes,
                        outputs,
                        &mut self.cta.registers,
                    );
                }
                Cue::StoreShared(pattern, inputs, cast) => {
                    let shared = &mut self.shareds[0];
                    let (pattern, lanes) =
                        (shared.patterns.get(pattern), &casts[cast as usize].lanes);
                    let transfer = Transfer::of(pattern, lanes, level);
                    transfer.store_inline(simd, &mut shared.bytes, inputs, &self.cta.registers);
                }
                Cue::LoadMatrices { rows, transposed, outputs, warps } => {
                    self.move_matrices(rows, transposed, outputs, warps);
                }
                Cue::Meet => self.cta.overlay.order.cta_meets(),
                Cue::Op(pc, op, cast) => {
                    let cast = &casts[cast as usize];
                    self.cta.live = cast.live;
                    self.execute_apart(pc, op, &cast.lanes, memory)?;
                    if self.cta.marks.has_any() {
                        return Ok(None);
                    }
                }
            }
        }
        Ok(Some(total))
    }
}
