//! Barriers in shared memory, which count lanes and bytes (M1 to M18).
//!
//! The phase turns over as soon as neither arrivals nor bytes are outstanding. A successful test
//! then acquires what the arrivers of that phase and of all before it released.

mod life;

use warpsift_ir::{Idiom, MemoryBarrier, MemoryBarrierOp, Queue, Scope};

use super::address::{Region, Target};
use super::marked::Value;
use super::plain::Viewpoint;
use super::state::{At, State, Strand};
use super::{Machine, Touch};
use crate::Kind;
use crate::bits::{lowest, ones, span};
use crate::code::Pc;
use crate::detect::{Actor, Awaited, Cause, Instance, LINE_BYTES, Mark, Problem, Record, Traits};
use crate::order::{Agent, Channel, Channels, Clock, Cut, Message, Stamp, Via, View};

const BYTES: usize = 8;
const COUNT_LIMIT: i64 = 1 << 20;

#[derive(Default)]
pub(super) struct Phased {
    offset: usize,
    is_live: bool,
    init: (Stamp, Pc),
    phase: u32,
    expected: i64,
    pending: i64,
    bytes: i64,
    /// What has been released to it, and what is known to have run before an arrival.
    open: (Message, Clock),
    /// The same when the last phase completed.
    closed: (Message, Clock),
    /// The arrivals of this phase and of the two before it.
    arrivals: [Vec<Stamp>; 3],
    /// Tests that have passed since the last phase completed.
    passes: Vec<Stamp>,
    /// By warp: the phase during which its test last passed.
    seen: Vec<u32>,
    /// The latest use by each lane, and the latest copy to signal it.
    uses: Vec<(Stamp, Pc)>,
}

/// A memory barrier, by its CTA's slot and its index there.
#[derive(Clone, Copy)]
pub(super) struct Handle(usize, usize);

fn add_stamp(stamps: &mut Vec<Stamp>, new: Stamp) {
    match stamps.last_mut().filter(|last| (last.cta, last.agent) == (new.cta, new.agent)) {
        Some(last) if last.time == new.time || last.lanes & !new.lanes == 0 => {
            *last = Stamp { lanes: last.lanes | new.lanes, ..new }
        }
        _ => stamps.push(new),
    }
}

impl Phased {
    fn add_use(&mut self, new: Stamp, pc: Pc) {
        self.uses.retain_mut(|(old, _)| {
            if (old.cta, old.agent) == (new.cta, new.agent) {
                old.lanes &= !new.lanes;
            }
            old.lanes != 0
        });
        self.uses.push((new, pc));
    }
}

impl Machine<'_, '_> {
    fn phased(&mut self, Handle(slot, index): Handle) -> &mut Phased {
        &mut self.ctas[slot].life.memory_barriers[index]
    }

    /// Runs the step for the active lanes of a strand, and parks those whose blocking test fails.
    pub(super) fn memory_barrier(
        &mut self,
        at: At,
        strand: &mut Strand,
        mut rest: u64,
        barrier: &MemoryBarrier,
    ) {
        let (pc, time) = (strand.pc, self.tick(at, rest));
        self.use_address(at, pc, rest, &barrier.address);
        while rest != 0 {
            let address = self.address_of(at, lowest(rest), &barrier.address);
            let lanes = ones(rest)
                .filter(|&lane| self.address_of(at, lane, &barrier.address) == address)
                .fold(0, |same, lane| same | 1 << lane);
            rest &= !lanes;
            let stamp = Stamp { lanes, ..time };
            let place = self.barrier_place(at, pc, lowest(lanes), address);
            place.into_iter().for_each(|(slot, _)| self.visit(at, slot, stamp, pc, lanes));
            let handle = place.and_then(|(slot, offset)| match barrier.op {
                MemoryBarrierOp::Init { .. } => Some(self.claim_bytes(at, stamp, pc, slot, offset)),
                _ => self.use_barrier(
                    at,
                    stamp,
                    pc,
                    slot,
                    offset,
                    !matches!(barrier.op, MemoryBarrierOp::Test { .. }),
                ),
            });
            match (handle, &barrier.op) {
                (Some(handle), &MemoryBarrierOp::Test { parity, done }) => {
                    let failed = self.test(at, stamp, pc, handle, barrier, parity);
                    match done {
                        Some(done) => ones(lanes).for_each(|lane| {
                            self.warp_mut(at).set(
                                done,
                                lane,
                                u32::from(failed >> lane & 1 == 0),
                                Mark::CLEAN,
                            )
                        }),
                        None if failed != 0 => {
                            let offset = self.phased(handle).offset;
                            let watch =
                                self.watch_of(Region::Shared(handle.0), offset..offset + BYTES, pc);
                            self.park(
                                at,
                                Strand {
                                    state: State::Parked([watch].into()),
                                    ..strand.split(failed)
                                },
                            );
                        }
                        None => {}
                    }
                }
                (Some(handle), _) => self.change_barrier(at, stamp, pc, handle, barrier),
                // A broken barrier has been reported, and holds no one up.
                (None, &MemoryBarrierOp::Test { done: Some(done), .. }) => {
                    ones(lanes).for_each(|lane| self.warp_mut(at).set(done, lane, 1, Mark::CLEAN))
                }
                (None, _) => {}
            }
        }
    }

    pub(super) fn barrier_place(
        &mut self,
        at: At,
        pc: Pc,
        lane: usize,
        address: (warpsift_ir::Space, u64),
    ) -> Option<(usize, usize)> {
        match self.resolve(at, pc, lane, address, BYTES, BYTES) {
            Target::Memory(Region::Shared(slot), offset) => return Some((slot, offset)),
            Target::Nowhere => {}
            _ => self.misuse(self.actor(at, 1 << lane, pc), None, || {
                "a memory barrier must lie in shared memory".into()
            }),
        }
        None
    }

    pub(super) fn touch_barrier(&mut self, slot: usize, offset: usize, writes: bool) {
        if self.policy.is_exhaustive {
            self.chooser.touches(Touch {
                object: self.object(Region::Shared(slot)),
                bytes: offset..offset + BYTES,
                writes,
            });
        }
    }

    fn change_barrier(
        &mut self,
        at: At,
        stamp: Stamp,
        pc: Pc,
        handle: Handle,
        barrier: &MemoryBarrier,
    ) {
        use MemoryBarrierOp::*;
        self.warp_mut(at).made_progress(stamp.lanes);
        let actor = self.actor(at, stamp.lanes, pc);
        match barrier.op {
            Init { count } => {
                let count = i64::from(self.control_word(at, pc, lowest(stamp.lanes), count));
                let state = self.phased(handle);
                (state.expected, state.pending) = (count, count);
                if !(1..COUNT_LIMIT).contains(&count) {
                    self.misuse(actor, None, || {
                        format!(
                            "a memory barrier's count must be from 1 to {}, not {count}",
                            COUNT_LIMIT - 1
                        )
                    });
                }
                return;
            }
            Invalidate => {
                self.end_barrier(at, handle, actor, stamp.lanes);
                return;
            }
            ArriveAfterCopies { .. } => self.land_held_copies(at),
            _ => {}
        }
        // Lanes arrive one by one, and those that fall in one phase publish together.
        let mut batch = 0;
        for lane in ones(stamp.lanes) {
            let mut word = |operand| i64::from(self.control_word(at, pc, lane, operand));
            let (arrivals, bytes) = match barrier.op {
                Arrive { count, bytes, .. } => (word(count), word(bytes)),
                ExpectBytes(bytes) => (0, word(bytes)),
                CompleteBytes(bytes) => (0, -word(bytes)),
                ArriveAfterCopies { raises_pending } => (i64::from(!raises_pending), 0),
                Init { .. } | Invalidate | Test { .. } => unreachable!("handled above"),
            };
            let state = self.phased(handle);
            let before = [state.phase, state.pending as u32];
            state.pending -= arrivals;
            state.bytes += bytes;
            state.expected -=
                if matches!(barrier.op, Arrive { drop: true, .. }) { arrivals } else { 0 };
            let (pending, completes) = (
                state.pending,
                state.pending <= 0 && state.bytes == 0 && !matches!(barrier.op, ExpectBytes(_)),
            );
            if pending < 0 || state.bytes.abs() >= COUNT_LIMIT {
                self.misuse(actor, None, || {
                    "a memory barrier gets more arrivals or bytes than its phase can count".into()
                });
            }
            if let Arrive { ref token, must_not_complete, .. } = barrier.op {
                token
                    .iter()
                    .zip(before)
                    .for_each(|(&reg, word)| self.warp_mut(at).set(reg, lane, word, Mark::CLEAN));
                if completes && must_not_complete {
                    self.misuse(actor, None, || {
                        "an arrive that promises not to complete the phase completes it".into()
                    });
                }
            }
            batch |= 1 << lane;
            if completes || stamp.lanes >> lane == 1 {
                self.publish_arrival(
                    at,
                    Stamp { lanes: std::mem::take(&mut batch), ..stamp },
                    pc,
                    handle,
                    barrier,
                );
            }
            if completes {
                self.complete_phase(handle);
            }
        }
    }

    fn publish_arrival(
        &mut self,
        at: At,
        stamp: Stamp,
        pc: Pc,
        handle: Handle,
        barrier: &MemoryBarrier,
    ) {
        let owner = self.ctas[handle.0].warps[0].who;
        let mut message = std::mem::take(&mut self.phased(handle).open.0);
        let warp = self.warp(at);
        let view = warp.joined_view(stamp.lanes).with(
            Channels::PRIMARY,
            stamp.cta,
            &warp.own_past(stamp.lanes, stamp.time),
        );
        match barrier.op {
            MemoryBarrierOp::ArriveAfterCopies { .. } => {
                let mut copies = Cut::default();
                [false, true].into_iter().for_each(|writes| {
                    copies.add(Stamp {
                        agent: Agent::of_queue(warp.who.warp, Queue::Copy, writes),
                        ..stamp
                    })
                });
                message.give(
                    owner,
                    Scope::Cta,
                    Via::SharedFlag,
                    View::default().with(Channels::PRIMARY, stamp.cta, &copies),
                );
                self.warp_mut(at).order.last_copy = None;
            }
            MemoryBarrierOp::Arrive { .. } => {
                self.publish(
                    at,
                    stamp,
                    barrier.order.releases().then_some((barrier.scope, false)),
                    None,
                    Via::SharedFlag,
                    &mut message,
                );
                if handle.0 != at.slot && barrier.order.releases() {
                    let freed = view.plus(Channel::Freed, &view[Channel::Shared]);
                    let channels =
                        Channels::of(&[Channel::Freed, Channel::ProxyShared, Channel::PastBarrier]);
                    message.give(owner, Scope::Cta, Via::SharedFlag, freed.only(channels));
                }
            }
            _ => {}
        }
        self.phased(handle).open.0 = message;
        let ran = self.warp(at).ran_before(stamp.lanes, stamp.time);
        self.count_arrival(handle, stamp, &view[Channel::Execution].with(stamp.cta, &ran));
        let state = self.phased(handle);
        if state.phase > 0 && state.passes.is_empty() {
            let actors = [Some(self.actor(at, stamp.lanes, pc)), None];
            self.detector.incidents.fault(
                Kind::BarrierMisuse,
                Some(Idiom::UnwaitedPhase),
                actors,
                || Problem::Idiom,
            );
        }
    }

    /// An arrival that does not follow the whole of the last phase could have been part of it.
    fn count_arrival(&mut self, handle: Handle, stamp: Stamp, after: &Clock) {
        let state = self.phased(handle);
        state.open.1 = after.join(&state.open.1);
        let could_be_earlier = state.arrivals[1].iter().any(|&old| !after.knows(old));
        add_stamp(&mut state.arrivals[0], stamp);
        self.detector.depends_on_schedule |= could_be_earlier;
    }

    /// A copy has landed, and publishes itself alone (A11). `after` is what had run at its issue.
    pub(super) fn complete_bytes(
        &mut self,
        handle: Handle,
        (stamp, pc): (Stamp, Pc),
        bytes: usize,
        after: &Clock,
    ) {
        let owner = self.ctas[handle.0].warps[0].who;
        let own = Cut::of(Stamp { lanes: u64::MAX, ..stamp });
        let state = self.phased(handle);
        state.open.0.give(
            owner,
            Scope::Cta,
            Via::SharedFlag,
            View::default().with(Channels::PRIMARY, stamp.cta, &own),
        );
        state.bytes -= bytes as i64;
        state.add_use(stamp, pc);
        let completes = state.pending <= 0 && state.bytes == 0;
        self.count_arrival(handle, stamp, after);
        let state = self.phased(handle);
        state.open.1 = state.open.1.with(stamp.cta, &own);
        if completes {
            self.complete_phase(handle);
        }
    }

    fn complete_phase(&mut self, handle: Handle) {
        let state = self.phased(handle);
        // A test that this phase does not follow could have come after it, and missed its own.
        let can_overtake = state.passes.drain(..).any(|pass| !state.open.1.knows(pass));
        state.phase += 1;
        state.pending = state.expected;
        state.closed = state.open.clone();
        state.arrivals.rotate_right(1);
        state.arrivals[0].clear();
        let (offset, phase) = (state.offset, state.phase);
        // Parked lanes watch bytes, so the phase is kept in the barrier's own.
        self.shareds[handle.0].memory.bytes[offset..offset + 4]
            .copy_from_slice(&phase.to_le_bytes());
        self.has_changed = true;
        self.detector.depends_on_schedule |= can_overtake;
    }

    /// Returns the lanes for which the phase is not over (M12).
    fn test(
        &mut self,
        at: At,
        stamp: Stamp,
        pc: Pc,
        handle: Handle,
        barrier: &MemoryBarrier,
        parity: warpsift_ir::Operand,
    ) -> u64 {
        let (phase, offset) = (self.phased(handle).phase, self.phased(handle).offset);
        let failed = ones(stamp.lanes)
            .filter(|&lane| self.control_word(at, pc, lane, parity) & 1 == phase & 1)
            .fold(0, |failed, lane| failed | 1 << lane);
        let (region, passed) = (Region::Shared(handle.0), stamp.lanes & !failed);
        self.watch(
            at,
            region,
            offset..offset + BYTES,
            &Record::new(stamp, pc, offset, BYTES, Traits::READ),
            true,
        );
        let is_wait = matches!(barrier.op, MemoryBarrierOp::Test { done: None, .. })
            || self.plan(at).code.sites[pc as usize].is_poll;
        let (state, warp) = (&self.ctas[handle.0].life.memory_barriers[handle.1], self.warp(at));
        // A wait that does not follow the phase before its own could have passed on that one's parity.
        let follows = |lanes: u64, arrivals: &[Stamp]| {
            let is_known = |lanes: u64, view: &View, old: Stamp| {
                let unknown = view[Channel::Execution].unknown(old);
                let has_run = |lane: usize| {
                    unknown & !warp.ran_before(1 << lane, stamp.time).known(old.agent, old.time)
                        == 0
                };
                unknown == 0 || (old.cta == stamp.cta && ones(lanes).all(has_run))
            };
            warp.order
                .views
                .among(lanes)
                .all(|(lanes, view)| arrivals.iter().all(|&old| is_known(lanes, view, old)))
        };
        let is_fixed = if is_wait {
            follows(passed, &state.arrivals[2]) && follows(failed, &state.arrivals[1])
        } else {
            failed == 0 && follows(passed, &state.arrivals[1])
        };
        let (message, ran) = state.closed.clone();
        self.detector.depends_on_schedule |= !is_fixed;
        if passed != 0 {
            let seen = &mut self.phased(handle).seen;
            seen.resize(seen.len().max(at.warp + 1), 0);
            seen[at.warp] = phase;
            add_stamp(&mut self.phased(handle).passes, Stamp { lanes: passed, ..stamp });
            self.read_message(
                at,
                passed,
                self.place(region, offset),
                message,
                barrier.order.acquires().then_some((barrier.scope, false)),
            );
            self.warp_mut(at)
                .order
                .views
                .update(passed, |_, view| view.plus(Channel::Execution, &ran));
        }
        failed
    }

    pub(super) fn awaited_phase(&self, at: At, slot: usize, offset: usize) -> Option<Awaited> {
        let state = &self.ctas[slot].life.memory_barriers[self.find_barrier(slot, offset)?.1];
        let spot = self.spot(Region::Shared(slot), offset, BYTES);
        let seen = state.seen.get(at.warp).copied().unwrap_or(0);
        Some(Awaited::Phase {
            spot,
            phase: state.phase,
            pending: state.pending,
            bytes: state.bytes,
            is_late: seen + 2 <= state.phase,
        })
    }
}
