//! Barriers and collectives. Each must find all its live participants at the same step.

use std::ops::Range;

use fearless_simd::dispatch;
use fearless_simd::prelude::*;
use smallvec::SmallVec;
use warpsift_arith::CHUNK_LANES;
use warpsift_ir::*;

use super::interval::Event;
use super::lanes::Lanes;
use super::places::permutes_windows;
use super::transfer::permute;
use super::worker::Worker;
use super::{Doubt, Proved, doubt_unless};
use crate::bits::{low_bits, ones};
use crate::code::{Pc, plane};
use crate::exec::chunk::{ChunkMask, chunk_span, vector};
use crate::exec::{WarpWords, exchange};

/// The lanes of a warp, and the mask of those that meet.
type Party = (Range<usize>, u64);

impl Worker<'_> {
    /// The value of an operand that must be initialised and equal in all the lanes.
    #[inline(always)]
    pub fn uniform(&self, operand: Operand, lanes: &Lanes) -> Proved<u32> {
        let reg = plane(operand);
        self.survey.constant(reg).map_or_else(|| self.common_value(reg, lanes), Ok)
    }

    #[inline(never)]
    fn common_value(&self, reg: Reg, lanes: &Lanes) -> Proved<u32> {
        self.marks.require(reg, lanes)?;
        let words = self.registers.plane(reg);
        let first = words[lanes.lowest().unwrap_or(0)];
        doubt_unless(lanes.iter().all(|lane| words[lane] == first), Doubt::Unsupported)?;
        Ok(first)
    }

    #[inline(always)]
    pub fn barrier(&mut self, pc: Pc, barrier: &Barrier, lanes: &Lanes) -> Proved {
        let (number, count) = match &barrier.participants {
            Participants::Cta { number, count } => (*number, *count),
            Participants::Warp { members } => return self.warp_barrier(barrier, members, lanes),
            Participants::Cluster => return Err(Doubt::Unsupported),
        };
        doubt_unless(*lanes == self.survey.threads, Doubt::Barrier)?;
        let number = self.uniform(number, lanes)?;
        doubt_unless(number < self.plan.target.limits.barriers_per_cta, Doubt::Barrier)?;
        if let Some(count) = count {
            let everyone = self.plan.warps * self.plan.warp_width;
            doubt_unless(self.uniform(count, lanes)? as usize == everyone, Doubt::Barrier)?;
        }
        let had_arrived = std::mem::replace(&mut self.has_arrived, barrier.half == Half::Arrive);
        let is_split = barrier.half != Half::Both;
        let is_in_turn = had_arrived == (barrier.half == Half::Wait);
        doubt_unless(is_in_turn && !(is_split && number != 0), Doubt::Barrier)?;
        let spaces = self.survey.barrier_spaces[pc as usize];
        if spaces.global {
            self.overlay.order.cta_meets();
        }
        if spaces.shared {
            self.phases.cta_barrier();
            self.shared.cta_barrier()?;
        }
        barrier.vote.map_or(Ok(()), |vote| self.vote(vote, lanes))
    }

    #[inline(never)]
    fn vote(&mut self, vote: Vote, lanes: &Lanes) -> Proved {
        let (predicate, mut ayes) = (plane(vote.predicate), *lanes);
        self.marks.require(predicate, lanes)?;
        self.registers.narrow(Guard { predicate, negated: false }, &mut ayes.0);
        let result = match vote.op {
            VoteOp::Count => ayes.count() as u32,
            VoteOp::All => u32::from(ayes == *lanes),
            VoteOp::Any => u32::from(!ayes.is_empty()),
        };
        self.registers.plane_mut(vote.result).fill(result);
        self.marks.clear(vote.result, lanes);
        Ok(())
    }

    #[inline(never)]
    fn warp_barrier(&mut self, barrier: &Barrier, members: &[Operand], lanes: &Lanes) -> Proved {
        doubt_unless(barrier.half == Half::Both && barrier.vote.is_none(), Doubt::Unsupported)?;
        let is_everyone = *lanes == self.survey.threads && self.names_whole_warp(members);
        let parties = if is_everyone { SmallVec::new() } else { self.parties(members, lanes)? };
        doubt_unless(!is_everyone || self.trusts_convergence(members), Doubt::Schedule)?;
        if barrier.fences.global {
            let order = &mut self.overlay.order;
            parties.iter().for_each(|(warp, members)| order.lanes_meet(warp.start, *members));
            if is_everyone {
                order.every_warp_meets();
            }
        }
        if barrier.fences.shared {
            let meet =
                |(warp, members): Party| Event::LanesMeet { first: warp.start as u16, members };
            let events = parties.into_iter().map(meet);
            let mut events = events.chain(is_everyone.then_some(Event::EveryWarpMeets));
            events.try_for_each(|event| self.shared.warp_barrier(event))?;
        }
        Ok(())
    }

    /// With no mask, who takes part depends on the schedule unless a warp runs in lockstep.
    fn trusts_convergence(&self, members: &[Operand]) -> bool {
        !members.is_empty() || self.plan.target.lockstep
    }

    fn names_whole_warp(&self, members: &[Operand]) -> bool {
        (members.is_empty() || 32 * members.len() >= self.plan.warp_width)
            && members.iter().all(|&word| self.survey.constant(plane(word)) == Some(u32::MAX))
    }

    /// Splits the lanes by warp and mask.
    fn parties(&self, members: &[Operand], lanes: &Lanes) -> Proved<SmallVec<[Party; 32]>> {
        doubt_unless(self.trusts_convergence(members), Doubt::Schedule)?;
        members.iter().try_for_each(|&word| self.marks.require(plane(word), lanes))?;
        let mask_of = |thread: usize| {
            let words = members.iter().rev().map(|&word| self.registers.plane(plane(word))[thread]);
            words.fold(0, |mask, word| mask << 32 | u64::from(word))
        };
        let is_constant = members.iter().all(|&word| self.survey.constant(plane(word)).is_some());
        let mut parties = SmallVec::new();
        for warp in self.warps_in(chunk_span(&lanes.0)) {
            let mut left = lanes.of_warp(&warp);
            while let Some(leader) = ones(left).next() {
                let mask = if members.is_empty() { left } else { mask_of(warp.start + leader) };
                let alike = ones(left).filter(|lane| mask_of(warp.start + lane) == mask);
                let party = if is_constant { left } else { alike.map(|lane| 1 << lane).sum() };
                doubt_unless(party == mask & self.live.of_warp(&warp), Doubt::Barrier)?;
                parties.push((warp.clone(), party));
                left &= !party;
            }
        }
        Ok(parties)
    }

    pub fn collective(&mut self, collective: &Collective, lanes: &Lanes) -> Proved {
        let inputs: SmallVec<[Reg; 4]> =
            collective.inputs.iter().map(|&word| plane(word)).collect();
        let is_gather = collective.op == CollectiveOp::Gather;
        let has_marks = |count| self.marks.of_any(inputs.iter().copied().take(count)).meets(lanes);
        let (is_marked, moves_marks) = (has_marks(inputs.len()), has_marks(2));
        let mut marked = Lanes::NONE;
        for (warp, party) in self.parties(&collective.members, lanes)? {
            if is_gather
                && !moves_marks
                && self.permute_warp(&inputs, collective.outputs[0], &warp, party)
            {
                continue;
            }
            let mut words = [[0; 64]; 3];
            for (words, &input) in words.iter_mut().zip(&inputs) {
                words[..warp.len()].copy_from_slice(&self.registers.plane(input)[warp.clone()]);
            }
            if is_marked {
                let mask = self.marks_after(is_gather, &inputs, &words[1], &warp, party);
                marked.insert_in_warp(&warp, mask);
            }
            let mut results = [[0; 64]; 2];
            let results = &mut results[..collective.outputs.len()];
            exchange(collective.op, party, &words[..inputs.len()], results);
            for (&output, results) in collective.outputs.iter().zip(results) {
                let words = &mut self.registers.plane_mut(output)[warp.clone()];
                ones(party).for_each(|lane| words[lane] = results[lane]);
            }
        }
        collective.outputs.iter().for_each(|&output| self.marks.assign(output, lanes, &marked));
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
        let marks = |reg: Reg| self.marks.of(reg).of_warp(warp) & party;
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
        let pair = |reg| [self.registers.chunks(reg)[first], self.registers.chunks(reg)[first + 1]];
        let (values, sources) = (pair(inputs[0]), pair(inputs[1]));
        let results = &mut self.registers.chunks_mut(output)[first..first + 2];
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
