//! A CTA's or a cluster's barrier, which counts warps (B1 to B9, C1, G6 to G9).

use warpsift_ir::{Instance, Spaces, Target, VoteOp};

use crate::code::Pc;
use crate::order::Epoch;

/// In threads. A phase of no more would end with no other warp.
const OWN_ARRIVALS: u32 = 2 * 32;

/// One warp, with all its live lanes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Arrival {
    pub epoch: Epoch,
    pub pc: Pc,
    /// In threads; without one, it waits for everyone.
    pub count: Option<u32>,
    pub instance: Instance,
    pub vote: Option<VoteOp>,
    pub fences: Spaces,
    /// It waits for the phase at once, and so does nothing until that ends.
    pub waits: bool,
}

/// How an arrival disagrees with an earlier one of its phase.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Clash {
    Twice,
    /// One warp of several arrives and then waits, and the count is taken to include both. It is only
    /// a note.
    ArrivesAndWaits,
    Counts,
    Votes,
    /// They must be at one instruction, and are not.
    Instances,
}

#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub yes: u32,
    pub no: u32,
}

#[derive(Default)]
pub struct Barrier {
    pub phase: u32,
    pub arrivals: Vec<Arrival>,
    pub tally: Tally,
    /// The arrivals and the vote of the last phase that ended.
    pub last: (Vec<Arrival>, Tally),
}

/// B7.
pub fn check_operands(number: u32, count: Option<u32>, target: &Target) -> Result<(), String> {
    let (most, width) = (target.limits.barriers_per_cta, target.warp_width);
    match count {
        _ if number >= most => Err(format!("there is no barrier {number}: a CTA has {most}")),
        Some(count) if count == 0 || count % width != 0 => {
            Err(format!("a barrier's count must be a positive multiple of {width}, not {count}"))
        }
        _ => Ok(()),
    }
}

impl Tally {
    pub fn result(self, op: VoteOp) -> u32 {
        match op {
            VoteOp::Count => self.yes,
            VoteOp::All => u32::from(self.no == 0),
            VoteOp::Any => u32::from(self.yes > 0),
        }
    }
}

impl Barrier {
    /// Counts an arrival, even one that clashes. `whole` is the threads of a CTA, in whole warps.
    pub fn arrive(&mut self, new: Arrival, whole: u32) -> Option<(Clash, Arrival)> {
        let warp = |arrival: &Arrival| (arrival.epoch.cta, arrival.epoch.agent);
        let again = self.arrivals.iter().find(|old| warp(old) == warp(&new)).copied();
        let is_repeat = |(index, it): (usize, &Arrival)| {
            self.arrivals[..index].iter().any(|old| warp(old) == warp(it))
        };
        let waits_after_arriving = again.is_some_and(|again| again.count == new.count)
            && new.waits
            && new.vote.is_none()
            && new.count.is_some_and(|count| count > OWN_ARRIVALS)
            && !self.arrivals.iter().enumerate().any(is_repeat);
        self.arrivals.push(new);
        let first = self.arrivals[0];
        let needs_one_instance = new.count.or(first.count).is_none()
            && [new, first].iter().any(|arrival| arrival.instance == Instance::Same);
        let clash = match again {
            Some(again) if waits_after_arriving => return Some((Clash::ArrivesAndWaits, again)),
            Some(again) => return Some((Clash::Twice, again)),
            None if new.count.unwrap_or(whole) != first.count.unwrap_or(whole) => Clash::Counts,
            None if new.vote != first.vote => Clash::Votes,
            None if new.pc != first.pc && needs_one_instance => Clash::Instances,
            None => return None,
        };
        Some((clash, first))
    }

    /// The warps that the open phase's count asks for.
    pub fn counted_warps(&self, warp_width: usize) -> Option<usize> {
        self.arrivals.first()?.count.map(|count| count as usize / warp_width)
    }

    /// The arrivals of the last phase, if any warp could have taken the place of one (B2).
    pub fn replaceable(&self) -> impl Iterator<Item = Epoch> + Clone {
        let counted = self.last.0.first().is_some_and(|first| first.count.is_some());
        self.last.0.iter().filter(move |_| counted).map(|arrival| arrival.epoch)
    }

    pub fn complete(&mut self) {
        self.phase += 1;
        std::mem::swap(&mut self.arrivals, &mut self.last.0);
        self.arrivals.clear();
        self.last.1 = std::mem::take(&mut self.tally);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::order::Agent;

    fn arrival(warp: u16, pc: Pc, count: Option<u32>) -> Arrival {
        let epoch = Epoch { agent: Agent(warp), ..Epoch::default() };
        let (instance, fences) = (Instance::Same, Spaces::ALL);
        Arrival { epoch, pc, count, instance, vote: None, fences, waits: true }
    }

    fn clash(first: Arrival, second: Arrival) -> Option<Clash> {
        let mut barrier = Barrier::default();
        assert_eq!(barrier.arrive(first, 128), None);
        barrier.arrive(second, 128).map(|(clash, _)| clash)
    }

    #[test]
    fn warps_may_meet_at_different_instructions_only_with_a_count() {
        assert_eq!(clash(arrival(0, 5, None), arrival(1, 9, None)), Some(Clash::Instances));
        assert_eq!(clash(arrival(0, 5, Some(64)), arrival(1, 9, Some(64))), None);
    }

    #[test]
    fn no_count_stands_for_the_whole_cta() {
        assert_eq!(clash(arrival(0, 5, None), arrival(1, 5, Some(128))), None);
        assert_eq!(clash(arrival(0, 5, None), arrival(1, 5, Some(64))), Some(Clash::Counts));
    }

    #[test]
    fn a_warp_may_arrive_again_only_in_the_next_phase() {
        let twice = arrival(0, 5, Some(64));
        assert_eq!(clash(twice, twice), Some(Clash::Twice));
        let mut barrier = Barrier::default();
        barrier.arrive(twice, 128);
        barrier.complete();
        assert_eq!(barrier.arrive(twice, 128), None);
        assert_eq!((barrier.phase, barrier.replaceable().count()), (1, 1));
    }

    #[test]
    fn a_vote_needs_the_same_vote_from_all() {
        let voting = Arrival { vote: Some(VoteOp::Any), ..arrival(1, 5, None) };
        assert_eq!(clash(arrival(0, 5, None), voting), Some(Clash::Votes));
        let tally = Tally { yes: 3, no: 1 };
        assert_eq!([VoteOp::Count, VoteOp::All, VoteOp::Any].map(|op| tally.result(op)), [3, 0, 1]);
    }
}
