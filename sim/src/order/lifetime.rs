//! A CTA's shared memory lives from its start to its exit, and others may visit it only then
//! (C3, A18).

use warpsift_ir::Queue;

use super::*;
use crate::code::{Code, Pc};

#[derive(Default)]
pub struct Lifetime {
    /// Accesses by anything but its own warps.
    visits: Vec<(Epoch, Pc)>,
    /// Those that are commits, each with when the last operation that it waits for was issued.
    commits: Vec<(Epoch, Pc, u32)>,
    /// What its exited threads knew had run.
    known_at_exit: Clock,
    /// What they knew had also taken effect in shared memory.
    ordered_at_exit: Clock,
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

    /// A visit was another CTA's commit, whose thread issued its last operation at this time.
    pub fn note_commit(&mut self, completion: Epoch, pc: Pc, last_issued: u32) {
        self.commits.retain(|&(old, at, _)| {
            (Epoch { time: completion.time, ..old }, at) != (completion, pc)
        });
        self.commits.push((completion, pc, last_issued));
    }

    pub fn exit(&mut self, party: &Party) {
        let past = party.past(Channels::of(&[Channel::Execution, Channel::Shared, Channel::Freed]));
        self.ordered_at_exit =
            self.ordered_at_exit.join(&past[Channel::Shared]).join(&past[Channel::Freed]);
        self.known_at_exit = self.known_at_exit.join(&past[Channel::Execution]);
    }

    /// Whether a late visit is only a note: a CTA's own store to global memory, as in CUTLASS's
    /// epilogues, or its commit to its own mbarrier. A product that is late races with the freeing
    /// of its columns.
    fn is_own_tail(visit: Epoch, cta: u32) -> bool {
        let is_on = |(queue, writes)| {
            visit.agent.warp().is_some_and(|it| visit.agent == Agent::of_queue(it, queue, writes))
        };
        visit.cta == cta && [(Queue::Bulk, false), (Queue::TensorPipe, true)].into_iter().any(is_on)
    }

    /// So is another CTA's commit that has been issued and has nothing left to wait for, as in
    /// FlashAttention 4's backward kernel.
    fn is_idle_commit(&self, visit: Epoch, pc: Pc) -> bool {
        let issue = Epoch { agent: Agent(visit.agent.warp().unwrap_or(0)), ..visit };
        let commit = self.commits.iter().find(|it| (it.0, it.1) == (visit, pc));
        commit.is_some_and(|&(.., time)| {
            [issue, Epoch { time, ..visit }].iter().all(|&it| self.known_at_exit.knows(it))
        })
    }

    /// Once the whole cluster has ended: the visits that may have come after the exit of this CTA,
    /// and whether each is only a note.
    pub fn late_visits(mut self, cta: u32, code: &Code) -> impl Iterator<Item = (Epoch, Pc, bool)> {
        std::mem::take(&mut self.visits).into_iter().filter_map(move |(epoch, pc)| {
            let mut late = Epoch { lanes: self.known_at_exit.unknown(epoch), ..epoch };
            let unordered = self.ordered_at_exit.unknown(epoch);
            if unordered & !late.lanes != 0 && code.may_pass_relaxed_barrier(pc) {
                late.lanes |= unordered;
            }
            let is_note = || Self::is_own_tail(epoch, cta) || self.is_idle_commit(epoch, pc);
            (late.lanes != 0).then(|| (late, pc, is_note()))
        })
    }
}
