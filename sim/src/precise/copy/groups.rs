//! Commits and waits, and the copies that a wait must first land.

use super::*;
use crate::precise::threads::Threads;
use crate::precise::{Context, copy, restrictions};
use crate::sync::Queues;

/// Lands what the probe holds back of a warp's groups, since a wait is about to complete them.
pub(in crate::precise) fn land_held_copies(
    cx: &mut Context,
    copies: &mut Vec<PendingCopy>,
    at: At,
) {
    land_all(cx, copies, |copy| copy.at == at && matches!(copy.signal, Signal::Group(_)));
}

fn land_all(
    cx: &mut Context,
    copies: &mut Vec<PendingCopy>,
    is_due: impl Fn(&PendingCopy) -> bool,
) {
    while let Some(index) = copies.iter().position(&is_due) {
        let copy = copies.remove(index);
        copy::land(cx, &copy);
    }
}

pub(in crate::precise) fn commit(threads: &mut Threads, at: At, lanes: u64, queue: Queue) {
    let time = threads.tick(at, lanes).time;
    threads.ctas[at.slot].queues[at.warp].commit(queue, lanes, time);
    if queue == Queue::Matrix {
        for warp in Queues::warpgroup_of(at.warp, threads.plan(at).warps) {
            threads.wake(At { warp, ..at }, 0, |group| group.state == State::ForWarpgroup);
        }
    }
}

/// Returns whether the lane group goes on; if not, it has been left waiting for its warpgroup.
pub(in crate::precise) fn wait_for_groups(
    cx: &mut Context,
    copies: &mut Vec<PendingCopy>,
    at: At,
    group: &LaneGroup,
    queue: Queue,
    keep: usize,
    reads_only: bool,
) -> bool {
    let (cta, lanes) = (&mut cx.threads.ctas[at.slot], group.lanes);
    let Some(completed) = Queues::wait(&mut cta.queues, (at.warp, lanes), queue, keep, reads_only)
    else {
        cx.threads.warp_mut(at).put(LaneGroup { state: State::ForWarpgroup, ..group.clone() });
        return false;
    };
    cta.party(cx.threads.topology, at.warp, lanes).complete(
        queue,
        &completed.operations,
        &completed.ran,
    );
    if completed.is_mismatched {
        restrictions::misuse(&mut cx.detector, cx.threads.actor(at, lanes, group.pc), None, || {
            "the warps of a warpgroup wait for different matrix products, or for ones with \
             different descriptors"
                .into()
        });
    }
    land_all(cx, copies, |copy| match copy.signal {
        Signal::Group(own) if copy.at.slot == at.slot => {
            let agent = Agent::of_queue(copy.thread.warp, own, false);
            completed.operations.known(agent, copy.issued.time) & copy.issued.lanes != 0
        }
        _ => false,
    });
    true
}
