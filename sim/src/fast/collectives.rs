//! Shuffles, votes, matches and reductions within a warp.

use std::ops::Range;

use fearless_simd::dispatch;
use fearless_simd::prelude::*;
use smallvec::SmallVec;
use warpsift_arith::{CHUNK_LANES, Chunk};
use warpsift_ir::*;

use super::lanes::Lanes;
use super::places::permutes_windows;
use super::transfer::permute;
use super::{Cluster, Proved};
use crate::bits::ones;
use crate::code::plane;
use crate::exec::chunk::{ChunkMask, vector};
use crate::exec::{WarpWords, exchange};

/// Warps of this width have a quicker way, when all their lanes take part.
const WIDTH: usize = 2 * CHUNK_LANES;
const FIRST_CHUNKS: u64 = 0x5555_5555_5555_5555;

impl Cluster<'_> {
    pub fn collective(&mut self, collective: &Collective, lanes: &Lanes) -> Proved {
        let inputs: SmallVec<[Reg; 4]> =
            collective.inputs.iter().map(|&word| plane(word)).collect();
        let is_whole = self.plan.warp_width == WIDTH
            && !collective.members.is_empty()
            && self.names_whole_warp(&collective.members);
        let mut left = *lanes;
        if self.setup.summary.uses.phases {
            let parties;
            (parties, left) = self.parties(&collective.members, lanes)?;
            self.clocks.meet(self.cta.rank, &parties);
        }
        // A gather within a whole warp has no use for its fallback.
        if is_whole && !self.cta.marks.of_any(inputs.iter().copied().take(2)).meets(&left) {
            left = dispatch!(self.plan.code.level, simd => self.exchange_in_whole_warps(simd, collective, &inputs, &left));
        }
        if left.is_empty() {
            return Ok(());
        }
        let (parties, lanes) = &self.parties(&collective.members, &left)?;
        let is_gather = collective.op == CollectiveOp::Gather;
        let is_marked = self.cta.marks.of_any(inputs.iter().copied()).meets(lanes);
        let mut marked = Lanes::NONE;
        for (warp, party) in parties.iter().cloned() {
            let mut words = [[0; 64]; 3];
            for (words, &input) in words.iter_mut().zip(&inputs) {
                words[..warp.len()].copy_from_slice(&self.cta.registers.plane(input)[warp.clone()]);
            }
            if is_marked {
                let mask = self.marks_after(is_gather, &inputs, &words[1], &warp, party);
                marked.insert_in_warp(&warp, mask);
            }
            let mut results = [[0; 64]; 2];
            let results = &mut results[..collective.outputs.len()];
            exchange(collective.op, party, &words[..inputs.len()], results);
            for (&output, results) in collective.outputs.iter().zip(results) {
                let words = &mut self.cta.registers.plane_mut(output)[warp.clone()];
                ones(party).for_each(|lane| words[lane] = results[lane]);
            }
        }
        collective.outputs.iter().for_each(|&output| self.cta.marks.assign(output, lanes, &marked));
        Ok(())
    }

    /// A gather moves marks as it does values. Any other collective spreads them to all.
    fn marks_after(
        &self,
        is_gather: bool,
        inputs: &[Reg],
        sources: &WarpWords,
        warp: &Range<usize>,
        party: u64,
    ) -> u64 {
        let marks = |reg: Reg| self.cta.marks.of(reg).of_warp(warp) & party;
        if !is_gather {
            return if inputs.iter().any(|&input| marks(input) != 0) { party } else { 0 };
        }
        let (values, fallbacks) = (marks(inputs[0]), marks(inputs[2]));
        let has = |mask: u64, lane: u32| mask.unbounded_shr(lane) & 1;
        ones(party).fold(marks(inputs[1]), |marked, lane| {
            let from = sources[lane];
            let mark =
                if has(party, from) == 1 { has(values, from) } else { fallbacks >> lane & 1 };
            marked | mark << lane
        })
    }

    /// Does a ballot or a gather in the warps that are whole. Returns the lanes that are left.
    #[inline(always)]
    fn exchange_in_whole_warps<S: Simd>(
        &mut self,
        simd: S,
        collective: &Collective,
        inputs: &[Reg],
        lanes: &Lanes,
    ) -> Lanes {
        let (full, cta) = (lanes.chunks_equal_to(simd, ChunkMask::MAX), &mut *self.cta);
        let (firsts, output, mut done) =
            (ones(full & full >> 1 & FIRST_CHUNKS), collective.outputs[0], Lanes::NONE);
        match (collective.op, collective.outputs.len()) {
            (CollectiveOp::Ballot, 1) => {
                let mut ayes = *lanes;
                cta.registers.narrow(Guard { predicate: inputs[0], negated: false }, &mut ayes.0);
                let (ballots, results) =
                    (bytemuck::cast_slice::<_, u32>(&ayes.0), cta.registers.chunks_mut(output));
                for first in firsts {
                    results[first..first + 2].fill(Chunk([ballots[first / 2]; CHUNK_LANES]));
                    done.chunks_mut()[first..first + 2].fill(ChunkMask::MAX);
                }
            }
            (CollectiveOp::Gather, 1) => {
                for first in firsts {
                    let pair = |reg| {
                        [cta.registers.chunks(reg)[first], cta.registers.chunks(reg)[first + 1]]
                    };
                    let (values, sources) = (pair(inputs[0]), pair(inputs[1]));
                    let highest = vector(simd, &sources[0]).max(vector(simd, &sources[1]));
                    if !highest.simd_lt(WIDTH as u32).all_true() {
                        continue;
                    }
                    for (result, sources) in
                        cta.registers.chunks_mut(output)[first..].iter_mut().zip(&sources)
                    {
                        result.0 = if permutes_windows(simd) {
                            permute(simd, bytemuck::cast_slice(&values), vector(simd, sources) << 2)
                                .to_array()
                        } else {
                            let values: &[u32; WIDTH] = bytemuck::cast_ref(&values);
                            std::array::from_fn(|lane| values[sources.0[lane] as usize % WIDTH])
                        };
                    }
                    done.chunks_mut()[first..first + 2].fill(ChunkMask::MAX);
                }
            }
            _ => {}
        }
        cta.marks.clear(output, &done);
        *lanes - done
    }
}
