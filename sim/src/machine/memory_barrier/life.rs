//! The life of a memory barrier: every use must follow its start and precede its end (M17, M18).

use super::*;

impl Machine<'_, '_> {
    /// Initialising is a plain write to the barrier's bytes.
    pub(super) fn claim_bytes(
        &mut self,
        at: At,
        stamp: Stamp,
        pc: Pc,
        slot: usize,
        offset: usize,
    ) -> Handle {
        let view = &self.warp(at).order.views.of(lowest(stamp.lanes)).clone();
        let viewpoint = Viewpoint { at, view, issued: stamp.time, completed: None };
        let record = Record::new(stamp, pc, offset, BYTES, Traits::WRITE);
        self.write_judged(&viewpoint, Region::Shared(slot), offset, record, BYTES, &Value::ZERO);
        let barriers = &mut self.ctas[slot].life.memory_barriers;
        barriers.retain(|barrier| barrier.offset != offset);
        barriers.push(Phased { offset, is_live: true, init: (stamp, pc), ..Phased::default() });
        Handle(slot, barriers.len() - 1)
    }

    pub(in crate::machine) fn find_barrier(&self, slot: usize, offset: usize) -> Option<Handle> {
        let index = self.ctas[slot]
            .life
            .memory_barriers
            .iter()
            .position(|barrier| barrier.offset == offset && barrier.is_live)?;
        Some(Handle(slot, index))
    }

    /// The barrier at a place, if it is live. Its initialisation must precede the use (M17).
    pub(in crate::machine) fn use_barrier(
        &mut self,
        at: At,
        stamp: Stamp,
        pc: Pc,
        slot: usize,
        offset: usize,
        writes: bool,
    ) -> Option<Handle> {
        self.touch_barrier(slot, offset, writes);
        let Some(handle) = self.find_barrier(slot, offset) else {
            let text =
                "a memory barrier is used before it is initialised, or after it is invalidated";
            self.misuse(self.actor(at, stamp.lanes, pc), None, || text.into());
            return None;
        };
        let barrier = self.phased(handle);
        let (init, init_pc) = barrier.init;
        barrier.add_use(stamp, pc);
        let is_known = |view: &View| {
            [Channel::Shared, Channel::BarrierInit]
                .iter()
                .any(|&channel| view[channel].unknown(init) != init.lanes)
        };
        let own = if (init.cta, init.agent) == (stamp.cta, stamp.agent) { init.lanes } else { 0 };
        let early = self
            .warp(at)
            .order
            .views
            .among(stamp.lanes & !own)
            .find(|(_, view)| !is_known(view))
            .map(|(lanes, _)| lanes);
        if let Some(lanes) = early {
            let writer =
                Actor { traits: Traits::WRITE, ..Actor::new(self.topology, init, init_pc) };
            let instance = Instance {
                actors: [writer, self.actor(at, lanes, pc)],
                spot: self.spot(Region::Shared(slot), offset, BYTES),
            };
            let index = self.detector.incidents.conflict(Cause::Unordered, None, instance);
            self.detector.incidents.conflicts[index].reach.used = true;
        }
        Some(handle)
    }

    /// An ordinary access to a live barrier's bytes ends its life (M18).
    pub(in crate::machine) fn reuse_barrier_bytes(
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
        while let Some(index) = self.ctas[slot].life.memory_barriers.iter().position(is_hit) {
            let actor = Actor::of(self.topology, record, record.lanes);
            let init = self.phased(Handle(slot, index)).init;
            if self.end_barrier(at, Handle(slot, index), actor, record.lanes)
                && init.0.time != record.time
            {
                let actors = [Some(actor), Some(Actor::new(self.topology, init.0, init.1))];
                self.detector.incidents.fault(
                    Kind::BarrierMisuse,
                    Some(Idiom::BarrierReuse),
                    actors,
                    || Problem::Idiom,
                );
            }
        }
    }

    /// Returns whether every use had come before.
    pub(super) fn end_barrier(&mut self, at: At, handle: Handle, actor: Actor, lanes: u64) -> bool {
        self.phased(handle).is_live = false;
        let (uses, warp) =
            (&self.ctas[handle.0].life.memory_barriers[handle.1].uses, self.warp(at));
        let ran = warp.ran_before(lanes, self.ctas[at.slot].life.time);
        let known = warp.order.views.of(lowest(lanes))[Channel::Execution].with(warp.who.cta, &ran);
        let is_open = |(stamp, _): &&(Stamp, Pc)| {
            // Another warp's lanes may be spoken for by a leader that they have met since.
            let is_own = (stamp.cta, stamp.agent) == (warp.who.cta, warp.who.agent());
            !known.knows(*stamp)
                && (is_own || known.unknown(Stamp { lanes: u64::MAX, ..*stamp }) == u64::MAX)
        };
        let Some(&(stamp, pc)) = uses.iter().find(is_open) else { return true };
        let user = Actor::new(self.topology, Stamp { lanes: known.unknown(stamp), ..stamp }, pc);
        self.misuse(actor, Some(user), || {
            let who = if stamp.agent.is_warp() { "another thread" } else { "a copy" };
            format!("a memory barrier's life ends while {who} may still be using it")
        });
        false
    }
}
