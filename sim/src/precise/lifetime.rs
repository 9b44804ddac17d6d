//! The life of an mbarrier: every use must follow its start and precede its end (M17, M18).

use warpsift_ir::NoteClass;

use super::memory::{MbarrierState, Memory};
use super::position::At;
use super::region::Region;
use super::{Context, restrictions};
use crate::bits::span;
use crate::code::Pc;
use crate::detect::{LINE_BYTES, Record};
use crate::incident::{Actor, Cause, Instance, Traits};
use crate::order::{EarlyUse, Epoch, Party};
use crate::sync::MBARRIER_BYTES as BYTES;

/// An mbarrier, by its CTA's slot and its index there.
#[derive(Clone, Copy)]
pub(super) struct Handle(pub usize, pub usize);

pub(super) fn state_of<'m>(
    memory: &'m mut Memory,
    Handle(slot, index): Handle,
) -> &'m mut MbarrierState {
    &mut memory.shareds[slot].mbarriers[index]
}

pub(super) fn touch_barrier(cx: &mut Context, slot: usize, offset: usize, writes: bool) {
    cx.steering.touch(cx.memory.object(Region::Shared(slot)), offset..offset + BYTES, writes);
}

pub(super) fn find_barrier(memory: &Memory, slot: usize, offset: usize) -> Option<Handle> {
    let mut barriers = memory.shareds[slot].mbarriers.iter();
    let index = barriers.position(|barrier| barrier.offset == offset && barrier.is_live)?;
    Some(Handle(slot, index))
}

/// The barrier at a place, if it is live. Its initialisation must precede the use (M17).
pub(super) fn use_barrier(
    cx: &mut Context,
    at: At,
    epoch: Epoch,
    pc: Pc,
    slot: usize,
    offset: usize,
    writes: bool,
) -> Option<Handle> {
    touch_barrier(cx, slot, offset, writes);
    let Some(handle) = find_barrier(&cx.memory, slot, offset) else {
        let text = "an mbarrier is used before it is initialised, or after it is invalidated";
        restrictions::misuse(&mut cx.detector, cx.threads.actor(at, epoch.lanes, pc), None, || {
            text.into()
        });
        return None;
    };
    let order = &mut cx.memory.shareds[slot].mbarriers[handle.1].order;
    let party = Party {
        time: epoch.time,
        ..cx.threads.ctas[at.slot].party(cx.threads.topology, at.warp, epoch.lanes)
    };
    let (early, (init, init_pc)) = (order.be_used(&party, pc), order.init);
    drop(party);
    if let Some(EarlyUse { by: Epoch { lanes, .. }, class }) = early {
        let writer =
            Actor { traits: Traits::WRITE, ..Actor::new(cx.threads.topology, init, init_pc) };
        let instance = Instance {
            actors: [writer, cx.threads.actor(at, lanes, pc)],
            byte_range: cx.memory.byte_range(Region::Shared(slot), offset, BYTES),
        };
        let index = cx.detector.incidents.conflict(Cause::Unordered, class, instance);
        cx.detector.incidents.conflicts[index].reach.used = true;
    }
    Some(handle)
}

/// An ordinary access to a live barrier's bytes ends its life (M18).
pub(super) fn reuse_barrier_bytes(
    cx: &mut Context,
    at: At,
    slot: usize,
    line: usize,
    record: &Record,
) {
    let is_hit = |barrier: &MbarrierState| {
        barrier.is_live
            && barrier.offset / LINE_BYTES == line
            && span(barrier.offset % LINE_BYTES, BYTES) & record.bytes != 0
    };
    while let Some(index) = cx.memory.shareds[slot].mbarriers.iter().position(is_hit) {
        let actor = record.actor(cx.threads.topology, record.lanes);
        let init = state_of(&mut cx.memory, Handle(slot, index)).order.init;
        if end_barrier(cx, at, Handle(slot, index), actor, record.lanes)
            && init.0.time != record.time
        {
            let actors = [Some(actor), Some(Actor::new(cx.threads.topology, init.0, init.1))];
            cx.detector.incidents.note(NoteClass::BarrierReuse, actors);
        }
    }
}

/// Returns whether every use had come before.
pub(super) fn end_barrier(
    cx: &mut Context,
    at: At,
    handle: Handle,
    actor: Actor,
    lanes: u64,
) -> bool {
    state_of(&mut cx.memory, handle).is_live = false;
    let (order, cta) =
        (&cx.memory.shareds[handle.0].mbarriers[handle.1].order, &cx.threads.ctas[at.slot]);
    let open = order.open_use(&cta.warps[at.warp].order, lanes, cta.state.time);
    let Some((epoch, pc)) = open else { return true };
    let user = Actor::new(cx.threads.topology, epoch, pc);
    let what = cx.threads.op_at(at, pc).asynchronous_name();
    restrictions::misuse(&mut cx.detector, actor, Some(user), || {
        let who = if epoch.agent.is_warp() { "another thread".into() } else { format!("a {what}") };
        format!("an mbarrier's life ends while {who} may still be using it")
    });
    false
}
