//! Judges an access against the earlier plain accesses to its line (P24).

use warpsift_ir::NoteClass;

use super::clash::{Clash, Verdict};
use super::compaction::{compact, is_due};
use super::*;
use crate::bits::lowest;

/// Lists this short keep ordered accesses too, so that every pair of lines that races is named.
const SHORT_LIST: usize = 32;
/// More unordered pairs of lanes than this tell nothing new.
const FLOOD: u64 = 1 << 12;

impl Detector<'_> {
    /// Judges and records a plain access. For a write, `new.current` holds the bytes it changed.
    pub fn plain(&mut self, line: &mut Line, now: &Accessor, new: Record) -> Tainted {
        self.unless_flooded(line, |detector, line| detector.judge_plain(line, now, new))
    }

    /// Once a race is sure to be reported and many have been seen, a line on which threads go on
    /// racing keeps only each step's latest accesses. They would cost the square of their number.
    pub(super) fn unless_flooded(
        &mut self,
        line: &mut Line,
        judge: impl FnOnce(&mut Self, &mut Line) -> Tainted,
    ) -> Tainted {
        let before = self.unordered_pairs;
        let tainted = judge(self, line);
        if self.unordered_pairs != before && self.is_flooded() {
            line.keep_latest();
        }
        tainted
    }

    #[inline]
    fn is_flooded(&self) -> bool {
        self.has_sure_race && self.unordered_pairs > FLOOD
    }

    fn judge_plain(&mut self, line: &mut Line, now: &Accessor, mut new: Record) -> Tainted {
        let mut tainted = self.recall(now, &new);
        if !line.locations.is_empty() {
            self.plain_against_locations(line, now, &new, &mut tainted);
        }
        if !new.writes() {
            for old in line.writes.iter().filter(|old| old.bytes & new.bytes != 0) {
                self.compare(now, old, &new, &line.writes, None, &mut tainted);
            }
            if is_due(line.reads.len()) {
                let kept = compact(&mut line.reads, |record| record);
                line.reads.truncate(kept);
            }
            line.reads.push(Record { current: new.bytes, ..new });
            return tainted;
        }
        // A copy publishes only itself (A11), so it stands for no earlier access.
        let may_absorb = new.agent.is_warp()
            && !self.rerun_settings.keep_every_access
            && line.writes.len() + line.reads.len() >= SHORT_LIST;
        let mut absorbed = false;
        let mut replace = |old: &mut Record| {
            let is_retired = old.time <= now.retired && old.agent.is_warp();
            if is_retired || may_absorb {
                old.bytes &= !new.bytes;
                absorbed |= !is_retired;
            } else if old.traits.has(Traits::ALLOCATION_SLOT) {
                old.bytes &= !new.bytes;
            }
        };
        line.reads.retain_mut(|old| {
            if old.bytes & new.bytes != 0
                && self.compare(now, old, &new, &line.writes, None, &mut tainted)
            {
                if !old.traits.has(Traits::TENSOR_MAP) {
                    old.followed |= words_of(old.bytes & new.bytes);
                }
                replace(old);
            }
            old.current &= !new.current;
            old.bytes != 0
        });
        // In CUTLASS all the lanes of a warp issue the same store, and one of them speaks for the rest.
        let step = |it: &Record| (it.pc, it.cta, it.agent, it.time, it.bytes);
        let (is_repeat, mut has_met_twin) = (!new.agent.is_warp() && new.current == 0, false);
        line.writes.retain(|old| {
            let is_twin = is_repeat
                && step(old) == step(&new)
                && old.current == old.bytes
                && old.lanes & new.lanes == 0;
            if is_twin && std::mem::replace(&mut has_met_twin, true) {
                return true;
            }
            let is_ordered =
                old.bytes & new.bytes != 0 && self.compare(now, old, &new, &[], None, &mut tainted);
            old.current &= !new.current;
            if is_ordered {
                old.followed |= words_of(old.current & new.bytes);
                replace(old);
            }
            old.bytes != 0
        });
        if is_due(line.writes.len()) {
            let kept = compact(&mut line.writes, |record| record);
            line.writes.truncate(kept);
        }
        new.traits = new.traits | Traits::ABSORBING.when(absorbed);
        new.current = new.bytes;
        line.writes.push(new);
        tainted
    }

    /// The taints that the pass before found this read to need.
    pub(super) fn recall(&self, now: &Accessor, new: &Record) -> Tainted {
        if !self.followed_reads.has_suspects() || new.writes() {
            return Tainted::new();
        }
        let suspects =
            self.followed_reads.suspects.get(&(new.cta, new.pc, now.memory_id, now.line));
        let is_this = |suspect: &&Suspect| {
            suspect.agent == new.agent && (suspect.after + 1..=suspect.until).contains(&new.time)
        };
        suspects
            .into_iter()
            .flatten()
            .filter(is_this)
            .map(|suspect| (suspect.bytes, suspect.lanes, suspect.taint))
            .collect()
    }

    /// Judges two overlapping accesses, one of them a write. Returns whether all of the earlier is
    /// ordered before the later. `cause` says why two strong accesses are not morally strong.
    #[inline]
    pub(super) fn compare(
        &mut self,
        now: &Accessor,
        old: &Record,
        new: &Record,
        writes: &[Record],
        cause: Option<Cause>,
        tainted: &mut Tainted,
    ) -> bool {
        let mut unknown = self.unknown(now, now.space(), old.epoch());
        if unknown != 0 && now.follows(old.epoch()) == old.lanes && old.is_private_twin(new) {
            unknown = 0;
        }
        if unknown != 0
            && (old.traits | new.traits).has(Traits::ALLOCATION_SLOT)
            && self.is_ordered_by_warp(now, old)
        {
            unknown = 0;
        }
        let special = Traits::ASYNC_PROXY | Traits::TENSOR_MAP | Traits::NON_COHERENT;
        let is_special = new.traits.has(special)
            || old.traits.has(Traits::NON_COHERENT)
            || old.restrict_scopes | new.restrict_scopes != 0;
        (unknown == 0 && !is_special)
            || self.compare_lanes(now, old, new, unknown, writes, cause, tainted)
    }

    /// A whole warp stores the address of its columns, though one lane stands for it here (T2). So
    /// the store is in the program order of each of its lanes.
    #[cold]
    fn is_ordered_by_warp(&self, now: &Accessor, old: &Record) -> bool {
        let by_warp = Epoch { lanes: u32::MAX.into(), ..old.epoch() };
        now.follows(by_warp) != 0 && old.agent.is_warp()
            || old.traits.has(Traits::ALLOCATION_SLOT)
                && self.unknown(now, now.space(), by_warp) != by_warp.lanes
    }

    #[expect(clippy::too_many_arguments, reason = "the slow half of `compare`")]
    fn compare_lanes(
        &mut self,
        now: &Accessor,
        old: &Record,
        new: &Record,
        unknown: u64,
        writes: &[Record],
        cause: Option<Cause>,
        tainted: &mut Tainted,
    ) -> bool {
        if unknown == 0 && !self.needs_a_closer_look(now, old, new) {
            return true;
        }
        let mut is_ordered = true;
        for (lane, bytes) in old.by_lane().filter(|(_, bytes)| bytes & new.bytes != 0) {
            let (old_lane, touching) = (1 << lane, new.lanes_touching(bytes));
            let own = now.follows(old.epoch()) & old_lane;
            let racing = if unknown & old_lane == 0 { 0 } else { touching & !own };
            let new_lanes = if racing == 0 { touching } else { racing };
            let clash = Clash { old, old_lane, new, new_lanes, bytes: bytes & new.bytes };
            let verdict = match racing {
                0 => self.judge_ordered(now, &clash),
                _ => self.judge_unordered(now, &clash, writes, cause),
            };
            is_ordered &= racing == 0;
            if racing != 0 && !matches!(verdict, Verdict::Conflict(_, None)) {
                self.excuse_only(old);
            }
            if let Verdict::Conflict(cause, class) = verdict {
                self.report(now, &clash, cause, class, tainted);
            }
            self.unordered_pairs += u64::from(racing != 0);
            if racing != 0 && old.stride == 0 && self.is_flooded() {
                break;
            }
        }
        is_ordered
    }

    /// An excuse for a race with this write does not cover the accesses that it absorbed, so the pass
    /// starts again and keeps those.
    pub(super) fn excuse_only(&mut self, write: &Record) {
        if write.traits.has(Traits::ABSORBING) && !self.rerun_settings.keep_every_access {
            self.rerun_settings.keep_every_access = true;
            self.must_restart = true;
        }
    }

    /// Whether these are lanes of one instruction, or would be had this schedule not parted them.
    fn is_one_store(&mut self, old: &Record, new: &Record) -> bool {
        let is_same_store = (old.pc, old.agent, old.cta) == (new.pc, new.agent, new.cta)
            && new.agent.is_warp()
            && (old.traits | new.traits | Traits::ABSORBING) == Traits::WRITE | Traits::ABSORBING;
        if !is_same_store {
            return false;
        }
        let pair = (self.topology.launch_of(new.cta), new.pc, new.pc);
        if old.time == new.time && !self.splits_lanes {
            self.rerun_settings.converged.insert(pair);
        }
        old.time == new.time || (self.splits_lanes && self.rerun_settings.converged.contains(&pair))
    }

    /// Records a conflict, and arranges for the value of its read to be followed.
    pub(super) fn report(
        &mut self,
        now: &Accessor,
        clash: &Clash,
        cause: Cause,
        class: Option<NoteClass>,
        tainted: &mut Tainted,
    ) {
        let Clash { old, old_lane, new, new_lanes, bytes } = *clash;
        let own_bytes = new
            .by_lane()
            .find(|&(lane, _)| lane == lowest(new_lanes))
            .map_or(bytes, |(_, own)| own & bytes);
        let byte_range = ByteRange {
            memory_id: now.memory_id,
            offset: now.line * LINE_BYTES + lowest(own_bytes),
            size: own_bytes.count_ones() as usize,
        };
        let actors = [old.actor(self.topology, old_lane), new.actor(self.topology, new_lanes)];
        let index = self.incidents.conflict(cause, class, Instance { actors, byte_range });
        let is_one_store = class.is_none()
            && cause == Cause::Unordered
            && now.is_shared()
            && self.is_one_store(old, new);
        let conflict = &mut self.incidents.conflicts[index];
        let is_sure = conflict.reach.used && class.is_none() && cause.kind() == crate::Kind::Race;
        self.has_sure_race |= is_sure && self.note_policy.waivers.is_empty();
        let taint = Taint::Conflict(index as u32);
        let is_load = |record: &Record| {
            record.agent.is_warp()
                && !record.traits.has(Traits::WRITE | Traits::ATOMIC | Traits::TENSOR_MAP)
        };
        let is_about_strength = matches!(
            class,
            Some(NoteClass::VolatileFlag | NoteClass::CachedPoll | NoteClass::WholeVector)
        );
        if is_one_store {
            // The caller marks the stored bytes, so that only their use makes this a finding (I4).
            tainted.push((bytes & (new.current | !old.current), new_lanes, taint));
            self.excuse_only(old);
        } else if cause.kind() == crate::Kind::Restrict
            || is_about_strength
            || !(is_load(old) || is_load(new))
        {
            conflict.reach.used = true;
        } else if is_load(new) {
            tainted.push((bytes, new_lanes, taint));
        } else {
            conflict.has_suspects = true;
            if self.followed_reads.has_suspects() {
                // No pass follows the suspects of one that followed some itself.
                return;
            }
            let channel = if cause == Cause::Proxy {
                now.channel(Channel::ProxyShared, Channel::ProxyGlobal)
            } else {
                now.space()
            };
            let after = now.view[channel]
                .cta_clock(old.cta)
                .map_or(0, |clock| clock.horizon(old.agent, old_lane));
            let new =
                Suspect { agent: old.agent, lanes: old_lane, bytes, after, until: old.time, taint };
            let suspects = self
                .reads_to_follow
                .suspects
                .entry((old.cta, old.pc, now.memory_id, now.line))
                .or_default();
            let key =
                |suspect: &Suspect| (suspect.agent, suspect.after, suspect.until, suspect.taint);
            // Lanes of one record have their own bytes or all the same, so merging adds no pair.
            match suspects.iter_mut().rev().take(4).find(|known| key(known) == key(&new)) {
                Some(known) => {
                    (known.lanes, known.bytes) = (known.lanes | old_lane, known.bytes | bytes)
                }
                None => suspects.push(new),
            }
        }
    }
}
