//! A warp's groups of asynchronous operations, and the waits that complete them (A8, A9, G11).

use std::ops::Range;

use smallvec::SmallVec;
use warpsift_ir::Queue;

use crate::order::{Agent, Classes, CtaClock, Epoch};

/// Warps whose matrix products complete together (A8).
pub const WARPGROUP: usize = 4;
/// No wait can keep more groups than this, so older ones need not be told apart.
const GROUPS_KEPT: usize = 256;

#[derive(Default)]
pub struct Queues {
    /// When each lane committed its open groups.
    copy: Classes<SmallVec<[u32; 4]>>,
    bulk: Classes<SmallVec<[u32; 4]>>,
    /// When the warp committed each group, and for products, their digest up to then.
    warp: Vec<u32>,
    matrix: Vec<(u32, u32)>,
    products: u32,
}

/// What a wait has seen to its end.
#[derive(Default, PartialEq)]
pub struct Completed {
    pub operations: CtaClock,
    /// The steps of other warps that must have run for that.
    pub ran: CtaClock,
    /// The warps of the warpgroup did not all run the same products.
    pub is_mismatched: bool,
}

impl Queues {
    pub fn warpgroup_of(warp: usize, warps: usize) -> Range<usize> {
        let first = warp - warp % WARPGROUP;
        first..warps.min(first + WARPGROUP)
    }

    /// `digest` is of what the warps of a warpgroup must agree on: the step, and the descriptors.
    pub fn issue_product(&mut self, digest: u32) {
        self.products = self.products.wrapping_mul(0x9e37_79b1).wrapping_add(digest ^ 1 << 31);
    }

    pub fn commit(&mut self, queue: Queue, lanes: u64, time: u32) {
        let by_lane = match queue {
            Queue::Copy => &mut self.copy,
            Queue::Bulk => &mut self.bulk,
            Queue::Warp => return self.warp.push(time),
            Queue::TensorPipe | Queue::TensorTransfer => unreachable!("these have no groups"),
            Queue::Matrix => return self.matrix.push((time, self.products)),
        };
        by_lane.update(lanes, |_, groups| {
            let forgotten = (groups.len() + 1).saturating_sub(GROUPS_KEPT);
            groups[forgotten..].iter().copied().chain([time]).collect()
        });
    }

    /// Completes all but the newest `keep` groups of some lanes of one of a CTA's warps. `None` if
    /// another warp of its warpgroup has yet to commit one of those.
    pub fn wait(
        all: &mut [Queues],
        (warp, lanes): (usize, u64),
        queue: Queue,
        keep: usize,
        reads_only: bool,
    ) -> Option<Completed> {
        let mut completed = Completed::default();
        let mut end = |warp: usize, lanes: u64, time: u32| {
            // A product writes only registers.
            for writes in [false, true]
                .into_iter()
                .take(1 + usize::from(!reads_only && queue != Queue::Matrix))
            {
                let agent = Agent::of_queue(warp as u16, queue, writes);
                completed.operations.add(Epoch { lanes, cta: 0, time, agent });
            }
        };
        let (own, last_of) = (&mut all[warp], |groups: usize| groups.checked_sub(keep + 1));
        match queue {
            Queue::Copy | Queue::Bulk => {
                let by_lane = if queue == Queue::Copy { &mut own.copy } else { &mut own.bulk };
                by_lane.update(lanes, |lanes, groups| {
                    let Some(last) = last_of(groups.len()) else { return groups.clone() };
                    end(warp, lanes, groups[last]);
                    // Their writes are still in flight, so a later wait must find these groups.
                    groups[if reads_only { 0 } else { last }..].into()
                });
            }
            Queue::Warp => last_of(own.warp.len()).into_iter().for_each(|last| {
                end(warp, u64::MAX, own.warp[last]);
            }),
            Queue::TensorPipe | Queue::TensorTransfer => unreachable!("these have no groups"),
            Queue::Matrix => {
                let Some(last) = last_of(own.matrix.len()) else { return Some(completed) };
                for other in Queues::warpgroup_of(warp, all.len()) {
                    let &(time, products) = all[other].matrix.get(last)?;
                    end(other, u64::MAX, time);
                    let agent = Agent(other as u16);
                    completed.ran.add(Epoch { lanes: u64::MAX, cta: 0, time, agent });
                    completed.is_mismatched |= products != all[warp].matrix[last].1;
                }
            }
        }
        Some(completed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn warps(count: usize) -> Vec<Queues> {
        std::iter::repeat_with(Queues::default).take(count).collect()
    }

    #[test]
    fn a_wait_keeps_the_newest_groups_of_its_own_lanes() {
        let mut all = warps(1);
        [(0b11, 5), (0b01, 9)]
            .into_iter()
            .for_each(|(lanes, at)| all[0].commit(Queue::Copy, lanes, at));
        let done = Queues::wait(&mut all, (0, 0b11), Queue::Copy, 1, false).unwrap().operations;
        let agent = Agent::of_queue(0, Queue::Copy, true);
        assert_eq!([5, 9].map(|time| done.known(agent, time)), [0b01, 0]);
    }

    #[test]
    fn a_wait_for_reads_leaves_the_writes_for_a_later_one() {
        let mut all = warps(1);
        all[0].commit(Queue::Bulk, 1, 5);
        let mut known = |reads_only| {
            let done = Queues::wait(&mut all, (0, 1), Queue::Bulk, 0, reads_only).unwrap();
            [false, true]
                .map(|writes| done.operations.known(Agent::of_queue(0, Queue::Bulk, writes), 5))
        };
        assert_eq!([known(true), known(false)], [[1, 0], [1, 1]]);
    }

    #[test]
    fn products_complete_once_the_whole_warpgroup_has_committed_the_same() {
        let mut all = warps(WARPGROUP);
        let mut commit_and_wait = |warp: usize, pc| {
            all[warp].issue_product(pc);
            all[warp].commit(Queue::Matrix, u64::MAX, 7);
            Queues::wait(&mut all, (0, 1), Queue::Matrix, 0, false).map(|done| done.is_mismatched)
        };
        let waits = [(0, 3), (1, 3), (2, 3), (3, 4)].map(|(warp, pc)| commit_and_wait(warp, pc));
        assert_eq!(waits, [None, None, None, Some(true)]);
    }
}
