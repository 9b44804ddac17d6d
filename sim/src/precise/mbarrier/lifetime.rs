//! The life of an mbarrier: every use must follow its start and precede its end (M17, M18).

use super::*;
use crate::bits::span;
use crate::detect::{Cause, Instance, LINE_BYTES};
use crate::order::Party;
use crate::precise::marked::Value;
use crate::precise::plain::Viewpoint;

impl Machine<'_, '_> {
    /// Initialising is a plain write to the barrier's bytes.
    pub(super) fn claim_bytes(
        &mut self,
        at: At,
        epoch: Epoch,
        pc: Pc,
        slot: usize,
        offset: usize,
    ) -> Handle {
        let view = &self.warp(at).order.views.of(lowest(epoch.lanes)).clone();
        let viewpoint = Viewpoint { at, view, issued: epoch.time, completed: None };
        let record = Record::new(epoch, pc, offset, BYTES, Traits::WRITE);
        self.write_judged(&viewpoint, Region::Shared(slot), offset, record, BYTES, &Value::ZERO);
        let order = Phases::new(self.ctas[slot].warps[0].order.who, (epoch, pc));
        let (barriers, counts) = (&mut self.shareds[slot].mbarriers, Mbarrier::default());
        barriers.retain(|barrier| barrier.offset != offset);
        barriers.push(Phased { offset, is_live: true, counts, order, seen: Vec::new() });
        Handle(slot, barriers.len() - 1)
    }

    pub(in crate::precise) fn find_barrier(&self, slot: usize, offset: usize) -> Option<Handle> {
        let mut barriers = self.shareds[slot].mbarriers.iter();
        let index = barriers.position(|barrier| barrier.offset == offset && barrier.is_live)?;
        Some(Handle(slot, index))
    }

    /// The barrier at a place, if it is live. Its initialisation must precede the use (M17).
    pub(in crate::precise) fn use_barrier(
        &mut self,
        at: At,
        epoch: Epoch,
        pc: Pc,
        slot: usize,
        offset: usize,
        writes: bool,
    ) -> Option<Handle> {
        self.touch_barrier(slot, offset, writes);
        let Some(handle) = self.find_barrier(slot, offset) else {
            let text = "an mbarrier is used before it is initialised, or after it is invalidated";
            self.misuse(self.actor(at, epoch.lanes, pc), None, || text.into());
            return None;
        };
        let order = &mut self.shareds[slot].mbarriers[handle.1].order;
        let party = Party {
            time: epoch.time,
            ..self.ctas[at.slot].party(self.topology, at.warp, epoch.lanes)
        };
        let (early, (init, init_pc)) = (order.be_used(&party, pc), order.init);
        drop(party);
        if let Some(Epoch { lanes, .. }) = early {
            let writer =
                Actor { traits: Traits::WRITE, ..Actor::new(self.topology, init, init_pc) };
            let instance = Instance {
                actors: [writer, self.actor(at, lanes, pc)],
                byte_range: self.byte_range(Region::Shared(slot), offset, BYTES),
            };
            let index = self.detector.incidents.conflict(Cause::Unordered, None, instance);
            self.detector.incidents.conflicts[index].reach.used = true;
        }
        Some(handle)
    }

    /// An ordinary access to a live barrier's bytes ends its life (M18).
    pub(in crate::precise) fn reuse_barrier_bytes(
        &mut self,
        at: At,
        slot: usize,
        line: usize,
        record: &Record,
    ) {
        let is_hit = |barrier: &Phased| {
            barrier.is_live
                && barrier.offset / LINE_BYTES == line
                && span(barrier.offset % LINE_BYTES, BYTES) & record.bytes != 0
        };
        while let Some(index) = self.shareds[slot].mbarriers.iter().position(is_hit) {
            let actor = record.actor(self.topology, record.lanes);
            let init = self.phased(Handle(slot, index)).order.init;
            if self.end_barrier(at, Handle(slot, index), actor, record.lanes)
                && init.0.time != record.time
            {
                let actors = [Some(actor), Some(Actor::new(self.topology, init.0, init.1))];
                self.detector.incidents.note(NoteClass::BarrierReuse, actors);
            }
        }
    }

    /// Returns whether every use had come before.
    pub(super) fn end_barrier(&mut self, at: At, handle: Handle, actor: Actor, lanes: u64) -> bool {
        self.phased(handle).is_live = false;
        let (order, cta) = (&self.shareds[handle.0].mbarriers[handle.1].order, &self.ctas[at.slot]);
        let open = order.open_use(&cta.warps[at.warp].order, lanes, cta.state.time);
        let Some((epoch, pc)) = open else { return true };
        let user = Actor::new(self.topology, epoch, pc);
        self.misuse(actor, Some(user), || {
            let who = if epoch.agent.is_warp() { "another thread" } else { "a copy" };
            format!("an mbarrier's life ends while {who} may still be using it")
        });
        false
    }
}
