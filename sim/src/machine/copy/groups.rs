//! Groups of asynchronous operations, and the waits that complete them (A8, A9, G11).

use super::*;

/// No wait can keep more groups than this, so older ones need not be told apart.
const GROUPS_KEPT: usize = 256;

/// Warps whose matrix products complete together (A8).
const WARPGROUP: usize = 4;

impl Machine<'_, '_> {
    /// Lands what the probe holds back of a warp's groups, since a wait is about to complete them.
    pub(in crate::machine) fn land_held_copies(&mut self, at: At) {
        while let Some(index) = self
            .copies
            .iter()
            .position(|copy| copy.at == at && matches!(copy.signal, Signal::Group(_)))
        {
            let copy = self.copies.remove(index);
            self.land(&copy);
        }
    }

    pub(in crate::machine) fn commit(&mut self, at: At, lanes: u64, queue: Queue) {
        let time = self.tick(at, lanes).time;
        let order = &mut self.warp_mut(at).order;
        match queue {
            Queue::Copy | Queue::Bulk => order.groups[queue as usize].update(lanes, |_, groups| {
                groups
                    .iter()
                    .copied()
                    .skip((groups.len() + 1).saturating_sub(GROUPS_KEPT))
                    .chain([time])
                    .collect()
            }),
            Queue::Matrix | Queue::Warp => order.commits[queue as usize - 2].push(time),
        }
        if queue == Queue::Matrix {
            order.products.1.push(order.products.0);
            self.warpgroup_of(at)
                .for_each(|at| self.wake(at, 0, |strand| strand.state == State::ForWarpgroup));
        }
    }

    pub(in crate::machine) fn warpgroup_of(&self, at: At) -> impl Iterator<Item = At> + use<> {
        let first = at.warp - at.warp % WARPGROUP;
        (first..self.plan(at).warps.min(first + WARPGROUP)).map(move |warp| At { warp, ..at })
    }

    /// A8: up to the end of a group, the four warps must have run the same products.
    fn check_warpgroup(&mut self, at: At, strand: &Strand, group: usize) {
        let products = |at: At| self.warp(at).order.products.1[group];
        if self.warpgroup_of(at).any(|other| products(other) != products(at)) {
            self.misuse(self.actor(at, strand.lanes, strand.pc), None, || {
                "the warps of a warpgroup wait for different matrix products".into()
            });
        }
    }

    /// Returns whether the strand goes on; if not, it has been left waiting for its warpgroup.
    pub(in crate::machine) fn wait_for_groups(
        &mut self,
        at: At,
        strand: &Strand,
        queue: Queue,
        keep: usize,
        reads_only: bool,
    ) -> bool {
        let done = |warp: usize, lanes: u64, time: u32| {
            let agents =
                [false, !reads_only].map(|writes| Agent::of_queue(warp as u16, queue, writes));
            let mut cut = Cut::default();
            agents.into_iter().for_each(|agent| cut.add(Stamp { lanes, cta: 0, time, agent }));
            cut
        };
        let mut completed = Cut::default();
        if let Queue::Copy | Queue::Bulk = queue {
            let order = &mut self.warp_mut(at).order;
            order.groups[queue as usize].update(strand.lanes, |lanes, groups| {
                let Some(last) = groups.len().checked_sub(keep + 1) else { return groups.clone() };
                completed.join(&done(at.warp, lanes, groups[last]));
                // Their writes are still in flight, so a later wait must find these groups.
                groups[if reads_only { 0 } else { last }..].into()
            });
            order.completed.join(&completed);
        } else if let Some(last) =
            self.warp(at).order.commits[queue as usize - 2].len().checked_sub(keep + 1)
        {
            for other in
                self.warpgroup_of(at).filter(|&other| queue == Queue::Matrix || other == at)
            {
                match self.warp(other).order.commits[queue as usize - 2].get(last) {
                    Some(&time) => completed.join(&done(other.warp, u64::MAX, time)),
                    None => {
                        self.warp_mut(at)
                            .put(Strand { state: State::ForWarpgroup, ..strand.clone() });
                        return false;
                    }
                }
            }
            if queue == Queue::Matrix {
                self.check_warpgroup(at, strand, last);
            }
            let warp = self.warp_mut(at);
            let cta = warp.who.cta;
            warp.order
                .views
                .update(strand.lanes, |_, view| view.with(Channels::PRIMARY, cta, &completed));
        }
        let is_due = |copy: &InFlight| match copy.signal {
            Signal::Group(own) if copy.at.slot == at.slot => {
                completed.known(Agent::of_queue(copy.thread.warp, own, false), copy.issued.time)
                    & copy.issued.lanes
                    != 0
            }
            _ => false,
        };
        while let Some(index) = self.copies.iter().position(is_due) {
            let copy = self.copies.remove(index);
            self.land(&copy);
        }
        true
    }
}
