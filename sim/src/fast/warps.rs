//! Barriers within a warp, and who takes part in them and in collectives. Each waits for all its
//! live participants at one step.

use std::ops::Range;

use smallvec::SmallVec;
use warpsift_ir::*;

use super::event::Event;
use super::lanes::Lanes;
use super::{Cluster, Doubt, Proved, doubt_unless};
use crate::bits::{low_bits, ones};
use crate::code::plane;
use crate::coverage::Reason;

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
        let are_all_live =
            barrier.on_exit == OnExit::Excused || self.cta.live == self.setup.threads;
        doubt_unless(are_all_live, Doubt::Barrier)?;
        let is_everyone = *lanes == self.setup.threads && self.names_whole_warp(members);
        let (mut parties, lanes) =
            if is_everyone { (SmallVec::new(), *lanes) } else { self.parties(members, lanes)? };
        let is_whole = |(warp, members): &Party| *members == self.setup.threads.of_warp(warp);
        let is_everyone = lanes == self.setup.threads && parties.iter().all(is_whole);
        parties.retain(|_| !is_everyone);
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
        let views = self.clocks.views();
        if are_whole && fences == Spaces::ALL && !views.is_uneven_within(self.cta.rank, lanes) {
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

    pub fn names_whole_warp(&self, members: &[Operand]) -> bool {
        (members.is_empty() || 32 * members.len() >= self.plan.warp_width)
            && members
                .iter()
                .all(|&word| self.setup.summary.constant(plane(word)) == Some(u32::MAX))
    }

    /// Splits the lanes by warp and mask. Those that lack a participant wait, and are left out.
    pub fn parties(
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
}
