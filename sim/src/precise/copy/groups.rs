//! Commits and waits, and the copies that a wait must first land.

use super::*;
use crate::sync::Queues;

impl Machine<'_, '_> {
    /// Lands what the probe holds back of a warp's groups, since a wait is about to complete them.
    pub(in crate::precise) fn land_held_copies(&mut self, at: At) {
        self.land_all(|copy| copy.at == at && matches!(copy.signal, Signal::Group(_)));
    }

    fn land_all(&mut self, is_due: impl Fn(&PendingCopy) -> bool) {
        while let Some(index) = self.copies.iter().position(&is_due) {
            let copy = self.copies.remove(index);
            self.land(&copy);
        }
    }

    pub(in crate::precise) fn commit(&mut self, at: At, lanes: u64, queue: Queue) {
        let time = self.tick(at, lanes).time;
        self.ctas[at.slot].queues[at.warp].commit(queue, lanes, time);
        if queue == Queue::Matrix {
            for warp in Queues::warpgroup_of(at.warp, self.plan(at).warps) {
                self.wake(At { warp, ..at }, 0, |group| group.state == State::ForWarpgroup);
            }
        }
    }

    /// Returns whether the lane group goes on; if not, it has been left waiting for its warpgroup.
    pub(in crate::precise) fn wait_for_groups(
        &mut self,
        at: At,
        group: &LaneGroup,
        queue: Queue,
        keep: usize,
        reads_only: bool,
    ) -> bool {
        let (cta, lanes) = (&mut self.ctas[at.slot], group.lanes);
        let Some(completed) =
            Queues::wait(&mut cta.queues, (at.warp, lanes), queue, keep, reads_only)
        else {
            self.warp_mut(at).put(LaneGroup { state: State::ForWarpgroup, ..group.clone() });
            return false;
        };
        cta.party(self.topology, at.warp, lanes).complete(
            queue,
            &completed.operations,
            &completed.ran,
        );
        if completed.is_mismatched {
            self.misuse(self.actor(at, lanes, group.pc), None, || {
                "the warps of a warpgroup wait for different matrix products, or for ones with \
                 different descriptors"
                    .into()
            });
        }
        self.land_all(|copy| match copy.signal {
            Signal::Group(own) if copy.at.slot == at.slot => {
                let agent = Agent::of_queue(copy.thread.warp, own, false);
                completed.operations.known(agent, copy.issued.time) & copy.issued.lanes != 0
            }
            _ => false,
        });
        true
    }
}
