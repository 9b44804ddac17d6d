//! Barriers and collectives within a warp. Each waits for all its live participants at one step.

use std::ops::Range;

use fearless_simd::dispatch;
use fearless_simd::prelude::*;
use smallvec::SmallVec;
use warpsift_arith::CHUNK_LANES;
use warpsift_ir::*;

use super::cluster::Cluster;
use super::interval::Event;
use super::lanes::Lanes;
use super::places::permutes_windows;
use super::transfer::permute;
use super::{Doubt, Proved, doubt_unless};
use crate::bits::{low_bits, ones};
use crate::code::plane;
use crate::coverage::Reason;
use crate::exec::chunk::{ChunkMask, vector};
use crate::exec::{WarpWords, exchange};

/// The lanes of a warp, and the mask of those that meet.
pub type Party = (Range<usize>, u64);

impl Cluster<'_> {
    /// All the lanes of the warps that have any of these.
    pub fn warps_around(&self, lanes: &Lanes) -> Lanes {
        let (width, mut around) = (self.plan.warp_width, Lanes::NONE);
        for (warp, _) in lanes.by_warp(width) {
            around.insert_in_warp(&(warp * width..(warp + 1) * width), low_bits(width));
        }
        around
    }

    /// Those of the lanes whose warp has no other that is live.
    #[inline(always)]
    pub fn whole_warps_among(&self, lanes: &Lanes) -> Lanes {
        if *lanes == self.cta.live {
            *lanes
        } else {
            *lanes - self.warps_around(&(self.cta.live - *lanes))
        }
    }

    #[inline(never)]
    pub fn warp_barrier(
        &mut self,
        barrier: &Barrier,
        members: &[Operand],
        lanes: &Lanes,
    ) -> Proved {
        doubt_unless(barrier.half == Half::Both && barrier.vote.is_none(), Doubt::Unsupported)?;
        let is_everyone = *lanes == self.setup.threads && self.names_whole_warp(members);
        let (parties, lanes) =
            if is_everyone { (SmallVec::new(), *lanes) } else { self.parties(members, lanes)? };
        if barrier.fences.global {
            let order = &mut self.cta.overlay.order;
            parties.iter().for_each(|(warp, members)| order.lanes_meet(warp.start, *members));
            if is_everyone {
                order.every_warp_meets();
            }
        }
        if self.setup.follows_warps {
            self.order_warps(barrier.fences, &parties, &lanes);
        }
        if barrier.fences.shared {
            let meet =
                |(warp, members): Party| Event::LanesMeet { first: warp.start as u16, members };
            self.make_room(self.cta.rank);
            for event in
                parties.into_iter().map(meet).chain(is_everyone.then_some(Event::EveryWarpMeets))
            {
                self.shareds[self.cta.rank].interval.warp_barrier(event, self.clocks.tick());
            }
        }
        Ok(())
    }

    /// Tells the views of a barrier. With no parties, every warp has met whole.
    fn order_warps(&mut self, fences: Spaces, parties: &[Party], lanes: &Lanes) {
        let are_whole =
            parties.iter().all(|(warp, members)| *members == self.setup.threads.of_warp(warp));
        self.clocks.settle();
        if are_whole && fences == Spaces::ALL && !self.clocks.is_uneven_within(self.cta.rank, lanes)
        {
            self.clocks.warp_barriers(self.cta.rank, lanes);
        } else if are_whole {
            self.party(lanes).warp_barrier(fences);
        } else {
            for (warp, members) in parties {
                self.party(&Lanes::in_warp(warp.start / warp.len(), warp.len(), *members))
                    .warp_barrier(fences);
            }
        }
    }

    fn names_whole_warp(&self, members: &[Operand]) -> bool {
        (members.is_empty() || 32 * members.len() >= self.plan.warp_width)
            && members
                .iter()
                .all(|&word| self.setup.summary.constant(plane(word)) == Some(u32::MAX))
    }

    /// Splits the lanes by warp and mask. Those that lack a participant wait, and are left out.
    fn parties(
        &mut self,
        members: &[Operand],
        lanes: &Lanes,
    ) -> Proved<(SmallVec<[Party; 32]>, Lanes)> {
        members.iter().for_each(|&word| self.cta.marks.require(plane(word), lanes));
        let mask_of = |thread: usize| {
            members
                .iter()
                .rev()
                .fold(0, |mask, &word| mask << 32 | u64::from(self.word(word, thread)))
        };
        let is_constant =
            members.iter().all(|&word| self.setup.summary.constant(plane(word)).is_some());
        let (mut parties, mut early, mut is_partial) = (SmallVec::new(), Lanes::NONE, false);
        for warp in self.warps_of(lanes) {
            let (mut left, live) = (lanes.of_warp(&warp), self.cta.live.of_warp(&warp));
            while let Some(leader) = ones(left).next() {
                let mask = if members.is_empty() { left } else { mask_of(warp.start + leader) };
                let alike = ones(left).filter(|lane| mask_of(warp.start + lane) == mask);
                let party = if is_constant { left } else { alike.map(|lane| 1 << lane).sum() };
                doubt_unless(party & !mask == 0, Doubt::Barrier)?;
                match party == mask & live {
                    true => parties.push((warp.clone(), party)),
                    false => early.insert_in_warp(&warp, party),
                }
                is_partial |= party != live;
                left &= !party;
            }
        }
        // With no mask, who takes part depends on the schedule unless a warp runs in lockstep.
        if is_partial && members.is_empty() && !self.plan.target.lockstep {
            self.depend(Reason::WarpMembers);
        }
        self.block(&early);
        Ok((parties, *lanes - early))
    }

    pub fn collective(&mut self, collective: &Collective, lanes: &Lanes) -> Proved {
        let (parties, lanes) = &self.parties(&collective.members, lanes)?;
        if self.setup.summary.uses.phases {
            self.clocks.meet(self.cta.rank, parties);
        }
        let inputs: SmallVec<[Reg; 4]> =
            collective.inputs.iter().map(|&word| plane(word)).collect();
        let is_gather = collective.op == CollectiveOp::Gather;
        let has_marks =
            |count| self.cta.marks.of_any(inputs.iter().copied().take(count)).meets(lanes);
        let (is_marked, moves_marks) = (has_marks(inputs.len()), has_marks(2));
        let mut marked = Lanes::NONE;
        for (warp, party) in parties.iter().cloned() {
            if is_gather
                && !moves_marks
                && self.permute_warp(&inputs, collective.outputs[0], &warp, party)
            {
                continue;
            }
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

    /// Does a gather if the whole warp takes part and every lane names one of it.
    fn permute_warp(
        &mut self,
        inputs: &[Reg],
        output: Reg,
        warp: &Range<usize>,
        party: u64,
    ) -> bool {
        const WIDTH: usize = 2 * CHUNK_LANES;
        if warp.len() != WIDTH || party != low_bits(WIDTH) {
            return false;
        }
        let first = warp.start / CHUNK_LANES;
        let pair = |reg| {
            [self.cta.registers.chunks(reg)[first], self.cta.registers.chunks(reg)[first + 1]]
        };
        let (values, sources) = (pair(inputs[0]), pair(inputs[1]));
        let results = &mut self.cta.registers.chunks_mut(output)[first..first + 2];
        dispatch!(self.plan.code.level, simd => {
            let highest = vector(simd, &sources[0]).max(vector(simd, &sources[1]));
            let is_inside = highest.simd_lt(WIDTH as u32).to_bitmask() == ChunkMask::MAX.into();
            for (result, sources) in results.iter_mut().zip(&sources).filter(|_| is_inside) {
                result.0 = if permutes_windows(simd) {
                    permute(simd, bytemuck::cast_slice(&values), vector(simd, sources) << 2).to_array()
                } else {
                    let values: &[u32; WIDTH] = bytemuck::cast_ref(&values);
                    sources.0.map(|source| values[source as usize % WIDTH])
                };
            }
            is_inside
        })
    }
}
