//! The commits of tensor memory, whose arrivals land as copies do (T12).

use warpsift_ir::{Address, Operand};

use super::*;
use crate::precise::lifetime;

pub(in crate::precise) fn issue(
    cx: &mut Context,
    copies: &mut Vec<PendingCopy>,
    at: At,
    pc: Pc,
    lanes: u64,
    barrier: &Address,
    multicast: Option<Operand>,
) {
    let step = cx.threads.tick(at, lanes);
    cx.threads.warp_mut(at).made_progress(lanes);
    operands::use_address(cx, at, pc, lanes, barrier);
    for lane in ones(lanes) {
        let address = cx.threads.address_of(at, lane, barrier);
        let Some((named, offset)) = mbarrier::barrier_place(cx, at, pc, lane, address) else {
            continue;
        };
        let (completion, view) = cx.threads.party(at, 1 << lane).commit_tensor_operations();
        let slots = multicast.map(|mask| multicast_slots(cx, at, pc, lane, mask));
        for slot in slots.unwrap_or(smallvec::smallvec![named]) {
            address::visit(cx, at, slot, completion, pc, 1 << lane);
            if let Some(time) = cx.memory.shareds[at.slot].tensor.history.last_issued(completion) {
                cx.memory.shareds[slot].lifetime.note_commit(completion, pc, time);
            }
            launch_copy(
                cx,
                copies,
                PendingCopy {
                    at,
                    thread: Thread { cta: step.cta, warp: step.agent.0, lane: lane as u8, copy: 0 },
                    issued: Epoch { lanes: 1 << lane, ..step },
                    pc,
                    view: view.clone(),

                    point: None,
                    completed: CtaClock::default(),
                    ran: CtaClock::default(),
                    moves: SmallVec::new(),
                    traits: Traits::READ,
                    reduce: None,
                    conversion: None,
                    signal: Signal::Commit(slot, offset),
                    map_read: None,
                    fails_to_cancel: false,
                },
            );
        }
    }
}

pub(super) fn land_commit(cx: &mut Context, commit: &PendingCopy, slot: usize, offset: usize) {
    let agent = Agent::of_queue(commit.thread.warp, Queue::TensorPipe, true);
    lifetime::touch_barrier(cx, slot, offset, true);
    if let Some(handle) = lifetime::find_barrier(&cx.memory, slot, offset) {
        mbarrier::arrive_by_commit(
            cx,
            handle,
            (Epoch { agent, ..commit.issued }, commit.pc),
            &commit.view,
        );
    }
}

/// A lane's commits arrive in order (T22a).
pub(in crate::precise) fn is_next(copies: &[PendingCopy], copy: &PendingCopy) -> bool {
    let is_commit = |it: &PendingCopy| matches!(it.signal, Signal::Commit(..));
    let is_earlier = |other: &PendingCopy| {
        is_commit(other)
            && (other.at, other.issued.lanes) == (copy.at, copy.issued.lanes)
            && other.issued.time < copy.issued.time
    };
    !(is_commit(copy) && copies.iter().any(is_earlier))
}
