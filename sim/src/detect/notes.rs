//! The rules beyond plain happens-before: proxies, which make an ordered pair a conflict, and
//! accepted idioms, which make an unordered one a note or nothing.

use warpsift_ir::Op;

use super::clash::{Clash, Verdict};
use super::*;
use crate::code::{Code, Step};

impl<'a> Detector<'a> {
    pub(super) fn code_of(&self, record: &Record) -> &'a Code {
        &self.topology.plan_of(record.cta).code
    }

    pub(super) fn knows(&self, now: &Accessor, channel: Channel, clash: &Clash) -> bool {
        self.unknown(now, channel, clash.old.epoch()) & clash.old_lane == 0
    }

    /// An idiom that prints nothing unless it is denied.
    fn silently(&self, class: NoteClass) -> Verdict {
        if self.accepts(class) {
            Verdict::Fine
        } else {
            Verdict::Conflict(Cause::Unordered, Some(class))
        }
    }

    /// Whether [`Self::judge_ordered`] could object to some lane of two ordered accesses.
    pub(super) fn needs_a_closer_look(&self, now: &Accessor, old: &Record, new: &Record) -> bool {
        if (old.traits | new.traits).has(Traits::NON_COHERENT | Traits::TENSOR_MAP) {
            return true;
        }
        if !new.traits.has(Traits::ASYNC_PROXY) {
            return self.could_break_a_promise(now, old, new);
        }
        let proxy = now.channel(Channel::ProxyShared, Channel::ProxyGlobal);
        let same_path =
            old.traits.has(Traits::ASYNC_PROXY) && (now.is_shared() || old.cta == new.cta);
        !same_path && self.unknown(now, proxy, old.epoch()) != 0
    }

    pub(super) fn judge_ordered(&mut self, now: &Accessor, clash: &Clash) -> Verdict {
        let Clash { old, new, .. } = *clash;
        if new.traits.has(Traits::NON_COHERENT) {
            return self.judge_non_coherent(clash);
        }
        if new.traits.has(Traits::TENSOR_MAP) {
            return self.judge_map_use(now, clash);
        }
        if self.topology.has_ended(&now.view[now.space()], old.cta) {
            return Verdict::Fine;
        }
        if old.traits.has(Traits::NON_COHERENT) {
            return Verdict::Conflict(Cause::NonCoherent, Some(NoteClass::UpdateInPlace));
        }
        if new.traits.has(Traits::ASYNC_PROXY) {
            return self.judge_proxies(now, clash);
        }
        self.judge_restrict_scopes(now, clash)
    }

    /// P27: only writes from before the launch's start are safe.
    fn judge_non_coherent(&self, clash: &Clash) -> Verdict {
        let launch = self.topology.launch_of(clash.new.cta);
        match self.restrict_scopes.views_at_start.get(launch) {
            Some(start)
                if self.topology.unknown(&start[Channel::Global], clash.old.epoch())
                    & clash.old_lane
                    == 0 =>
            {
                Verdict::Fine
            }
            _ => Verdict::Conflict(Cause::NonCoherent, None),
        }
    }

    /// A13 and A14, for an access through the async proxy that the threads' order lets follow.
    fn judge_proxies(&mut self, now: &Accessor, clash: &Clash) -> Verdict {
        let Clash { old, new, .. } = *clash;
        if self.knows(now, now.channel(Channel::ProxyShared, Channel::ProxyGlobal), clash) {
            return Verdict::Fine;
        }
        let class = if old.traits.has(Traits::ASYNC_PROXY) {
            if now.is_shared() || old.cta == new.cta {
                return Verdict::Fine;
            }
            Some(NoteClass::UnfencedCopy)
        } else if old.traits.has(Traits::ALLOCATION_SLOT) {
            Some(NoteClass::AllocationSlot)
        } else if old.writes() {
            let is_product = matches!(
                self.code_of(new).steps[new.pc as usize],
                Step::Op(Op::Matrix(_) | Op::Tensor(_), _)
            );
            (is_product && !old.agent.is_warp()).then_some(NoteClass::UnfencedCopy)
        } else {
            let is_done = !old.agent.is_warp()
                || self.knows(now, Channel::PastBarrier, clash)
                || self.settled(old).settles;
            is_done.then_some(NoteClass::SettledRead)
        };
        Verdict::Conflict(Cause::Proxy, class)
    }

    fn settled(&mut self, load: &Record) -> crate::code::Settled {
        let (code, launch) = (self.code_of(load), self.topology.launch_of(load.cta));
        *self
            .rerun_settings
            .settled
            .entry((launch, load.pc))
            .or_insert_with(|| code.settled(load.pc))
    }

    fn is_cas_guess(&mut self, load: &Record) -> bool {
        let (code, launch) = (self.code_of(load), self.topology.launch_of(load.cta));
        let is_plain_load = load.agent.is_warp() && !load.writes();
        is_plain_load
            && *self
                .rerun_settings
                .guesses
                .entry((launch, load.pc))
                .or_insert_with(|| code.is_cas_guess(load.pc))
    }

    pub(super) fn judge_unordered(
        &mut self,
        now: &Accessor,
        clash: &Clash,
        writes: &[Record],
        cause: Option<Cause>,
    ) -> Verdict {
        let Clash { old, new, .. } = *clash;
        if (old.traits | new.traits).has(Traits::NON_COHERENT) {
            return Verdict::Conflict(Cause::NonCoherent, None);
        }
        if old.traits.has(Traits::TENSOR_MAP) && self.has_seen_copy_land(now, old) {
            return Verdict::Fine;
        }
        if let Some(same_instruction) = self.equal_stores(now, clash, writes) {
            return match same_instruction {
                true => self.silently(NoteClass::EqualStores),
                false => Verdict::Conflict(Cause::Unordered, Some(NoteClass::EqualStores)),
            };
        }
        let own_warp = now.is_own_warp(old.epoch()) && new.agent.is_warp();
        let (collective_time, collective_lanes) = now.collective;
        let met_since = collective_time >= old.time
            && (clash.old_lane | clash.new_lanes) & !collective_lanes == 0;
        if own_warp && !old.writes() && met_since && self.settled(old).feeds_collective {
            return self.silently(NoteClass::FedCollective);
        }
        let class = self
            .note_class_of(now, clash, writes, own_warp)
            .or((collective_time > 0 && self.is_reserved(now, clash))
                .then_some(NoteClass::FedCollective));
        if class == Some(NoteClass::NarrowRemoteArrive)
            && new.traits.has(Traits::ASYNC_PROXY)
            && self.accepts(NoteClass::NarrowRemoteArrive)
            && let verdict @ Verdict::Conflict(_, None) = self.judge_proxies(now, clash)
        {
            return verdict;
        }
        let has_met = old.agent.is_warp() && self.knows(now, Channel::Execution, clash);
        Verdict::Conflict(
            cause.unwrap_or(if has_met { Cause::Unfenced } else { Cause::Unordered }),
            class,
        )
    }

    /// Whether the bytes lie in shared memory that the driver sets aside for the toolkit, which
    /// hands it from an acquiring lane to its neighbours by a shuffle.
    fn is_reserved(&self, now: &Accessor, clash: &Clash) -> bool {
        let (plan, offset) = (
            self.topology.plan_of(now.who.cta),
            now.line * LINE_BYTES + crate::bits::lowest(clash.bytes),
        );
        let placed = plan
            .code
            .shared
            .iter()
            .find(|placed| now.is_shared() && placed.bytes.contains(&offset));
        placed.is_some_and(|placed| {
            plan.launch.module.program.variable(placed.variable).initial.is_some()
        })
    }

    fn note_class_of(
        &mut self,
        now: &Accessor,
        clash: &Clash,
        writes: &[Record],
        own_warp: bool,
    ) -> Option<NoteClass> {
        let Clash { old, new, bytes, .. } = *clash;
        let leaves_neighbour = |atomic: &Record, neighbour: &Record| {
            atomic.traits.has(Traits::ATOMIC)
                && atomic.size > neighbour.size
                && atomic.current & bytes == 0
        };
        let reuses_memory = new.writes()
            && matches!(now.memory_id, MemoryId::Shared(cta) if old.epoch().can_free(old.writes(), cta));
        if own_warp && (old.traits | new.traits).has(Traits::ROWS) {
            Some(NoteClass::MatrixRows)
        } else if self.knows(
            now,
            now.channel(Channel::AssumedShared, Channel::AssumedGlobal),
            clash,
        ) {
            Some(NoteClass::PinnedWait)
        } else if own_warp
            && now.convergence.have_fenced(
                clash.old_lane | clash.new_lanes,
                old.time,
                now.is_shared(),
            )
        {
            Some(NoteClass::Lockstep)
        } else if (reuses_memory || self.is_read_by_pair(now, clash))
            && self.knows(now, Channel::Freed, clash)
        {
            Some(NoteClass::NarrowRemoteArrive)
        } else if leaves_neighbour(old, new) || leaves_neighbour(new, old) {
            // It may leave them as they are only because another write came first.
            self.reasons.add(Reason::StrongAccesses, self.site);
            Some(NoteClass::WideAtomic)
        } else if [(old, new), (new, old)]
            .iter()
            .any(|(load, other)| other.traits.has(Traits::ATOMIC) && self.is_cas_guess(load))
        {
            Some(NoteClass::CasGuess)
        } else if own_warp && self.is_updated_by_one_lane(now, clash, writes) {
            Some(NoteClass::ConvergedWarp)
        } else {
            let is_own_read = new.writes()
                && (now.memory_id == MemoryId::Shared(old.cta) || !now.is_shared())
                && old.cta == now.who.cta
                && old.agent.is_warp()
                && !old.writes();
            (is_own_read
                && self.knows(now, Channel::PastBarrier, clash)
                && self.settled(old).settles)
                .then_some(NoteClass::SettledRead)
        }
    }

    /// T20: an operation of a pair reads each CTA's memory as that CTA.
    fn is_read_by_pair(&self, now: &Accessor, Clash { old, new, .. }: &Clash) -> bool {
        now.memory_id == MemoryId::Shared(old.cta)
            && matches!(self.code_of(new).steps[new.pc as usize], Step::Op(Op::Tensor(_), _))
    }

    /// I10: a whole warp loads a word, and just one lane stores it, with no other branch between.
    fn is_updated_by_one_lane(&mut self, now: &Accessor, clash: &Clash, writes: &[Record]) -> bool {
        let Clash { old, new, bytes, .. } = *clash;
        let (load, store) = if new.writes() { (old, new) } else { (new, old) };
        let pair = (self.topology.launch_of(old.cta), load.pc, store.pc);
        if self.splits_lanes {
            return self.rerun_settings.converged.contains(&pair);
        }
        // Lanes that store different values to one word are judged one by one.
        let is_same_step = |other: &Record| {
            (other.cta, other.time) == (new.cta, new.time) && other.bytes & bytes != 0
        };
        let is_update = !old.writes()
            && (old.stride, old.lanes) == (0, old.lanes | now.live)
            && old.lanes.count_ones() > 1
            && new.lanes.is_power_of_two()
            && !writes.iter().any(is_same_step)
            && self.code_of(old).runs_straight(old.pc, new.pc);
        if is_update {
            self.rerun_settings.converged.insert(pair);
        }
        is_update
    }

    /// I1 and I2. If the pair is excused by two unordered stores of equal bytes, says whether those
    /// are one instruction.
    fn equal_stores(&mut self, now: &Accessor, clash: &Clash, writes: &[Record]) -> Option<bool> {
        let Clash { old, new, bytes, new_lanes, .. } = *clash;
        let holds = |write: &Record| {
            write.writes() && !write.traits.has(Traits::ATOMIC) && write.current & bytes == bytes
        };
        let rewrites = new.writes() && !new.traits.has(Traits::ATOMIC) && new.current & bytes == 0;
        let known_lanes = |write: &Record| {
            let own = if new_lanes.is_power_of_two() || write.stride == 0 {
                now.follows(write.epoch())
            } else {
                0
            };
            let touching = write.lanes_touching(bytes);
            (touching & !self.unknown(now, now.space(), write.epoch()), touching & own, touching)
        };
        let (twin, other) = match (old.writes(), new.writes()) {
            (true, true) => (Some(old).filter(|old| rewrites && holds(old))?, new),
            (true, false) if holds(old) => {
                // Each reader must follow some store of the pair, as its own lane or by the clock.
                let mut followed = 0;
                // A store that merely equals the one that it replaces is no twin of it.
                let is_twin =
                    |write: &&Record| holds(write) && write.followed & words_of(bytes) == 0;
                let twin = writes.iter().filter(is_twin).find(|write| {
                    let (known, own, _) = known_lanes(write);
                    followed |= if known != 0 { u64::MAX } else { own };
                    new_lanes & !followed == 0
                });
                (twin?, old)
            }
            // As above, the reader must follow the twin. One that ran first was held to that then.
            (false, true) if rewrites && old.current & bytes == bytes => {
                let ran_first = |write: &&Record| match write.cta == old.cta {
                    true => write.time < old.time,
                    false => old.followed & words_of(bytes) == 0,
                };
                let is_unordered = |write: &&Record| {
                    let (known, own, touching) = known_lanes(write);
                    touching
                        & !known
                        & !(own & if new_lanes.is_power_of_two() { new_lanes } else { 0 })
                        != 0
                };
                (
                    writes
                        .iter()
                        .filter(|write| holds(write))
                        .filter(ran_first)
                        .find(is_unordered)?,
                    new,
                )
            }
            _ => return None,
        };
        let same_instruction = twin.pc == other.pc
            && self.topology.launch_of(twin.cta) == self.topology.launch_of(other.cta);
        // A copy that is still in flight is no store, unless it meets another in global memory.
        let copies = [twin, other].iter().filter(|write| !write.agent.is_warp()).count();
        let is_one_step = same_instruction && twin.time == other.time;
        if !(copies == 0 || is_one_step || (copies == 2 && !now.is_shared())) {
            return None;
        }
        for write in [twin, other] {
            let launch = self.topology.plan_of(write.cta).index;
            self.reasons.rest_on_values(Site { launch, pc: write.pc });
        }
        self.excuse_only(twin);
        Some(if copies == 0 { same_instruction } else { is_one_step })
    }
}
