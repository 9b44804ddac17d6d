//! A CTA's shared memory lives from its start to its exit, and others may visit it only then
//! (C3, A18).

use warpsift_ir::Queue;

use super::*;
use crate::code::Pc;

#[derive(Default)]
pub struct Lifetime {
    /// Accesses by anything but its own warps.
    visits: Vec<(Epoch, Pc)>,
    /// What its exited threads knew had run.
    known_at_exit: Clock,
}

impl Lifetime {
    /// Lanes that do not know that a CTA has started, if there are any.
    pub fn too_early(party: &Party, cta: u32) -> Option<Epoch> {
        let mut views = party.views().filter(|(warp, ..)| warp.who.cta != cta);
        let early = views.find(|(.., view)| {
            view[Channel::Execution].cta_clock(cta).is_none_or(CtaClock::is_empty)
        });
        early.map(|(warp, lanes, _)| warp.epoch(lanes, party.time))
    }

    pub fn visit(&mut self, epoch: Epoch, pc: Pc) {
        let stands_for = |(old, at): &&mut (Epoch, Pc)| {
            (*at, old.cta, old.agent) == (pc, epoch.cta, epoch.agent)
                && (old.time == epoch.time || old.lanes & !epoch.lanes == 0)
        };
        match self.visits.iter_mut().rev().find(stands_for) {
            Some((old, _)) => *old = Epoch { lanes: old.lanes | epoch.lanes, ..epoch },
            None => self.visits.push((epoch, pc)),
        }
    }

    pub fn exit(&mut self, party: &Party) {
        let past = party.past(Channels::of(&[Channel::Execution]));
        self.known_at_exit = self.known_at_exit.join(&past[Channel::Execution]);
    }

    /// Whether a late visit is only a note: a CTA's own store to global memory, as in CUTLASS's
    /// epilogues, or its commit to its own mbarrier. A product that is late races with the freeing
    /// of its columns.
    pub fn may_outlast(visit: Epoch, cta: u32) -> bool {
        let is_on = |(queue, writes)| {
            visit.agent.warp().is_some_and(|it| visit.agent == Agent::of_queue(it, queue, writes))
        };
        visit.cta == cta && [(Queue::Bulk, false), (Queue::TensorPipe, true)].into_iter().any(is_on)
    }

    /// Once the whole cluster has ended: the visits that may have come after the CTA's exit.
    pub fn late_visits(self) -> impl Iterator<Item = (Epoch, Pc)> {
        let unknown =
            move |(epoch, pc)| (Epoch { lanes: self.known_at_exit.unknown(epoch), ..epoch }, pc);
        self.visits.into_iter().map(unknown).filter(|(epoch, _)| epoch.lanes != 0)
    }
}
