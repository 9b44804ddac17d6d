//! Judges a strong access against the earlier accesses to its line (P13, P20, P30).

use warpsift_ir::Scope;

use super::clash::{Clash, Verdict};
use super::compaction::{compact, is_due};
use super::location::{Linked, Location, StrongAccess};
use super::*;
use crate::bits::{lowest, span};
use crate::code::BlindWrite;

/// A write counts as observed only by one of so many latest accesses, which only loses order.
const READS_LOOKED_AT: usize = 1 << 12;

impl Line {
    /// The location of these bytes. Its history is empty when it is new, or was overwritten.
    #[inline]
    pub fn location(&mut self, offset: usize, size: usize) -> &mut Location {
        let bytes = span(offset % LINE_BYTES, size);
        let index = self.locations.iter().rposition(|(own, _)| *own == bytes);
        let index = index.unwrap_or_else(|| self.add_location(bytes));
        &mut self.locations[index].1
    }

    fn add_location(&mut self, bytes: u64) -> usize {
        let location = Location {
            bytes,
            history: History::default(),
            writes: Vec::new(),
            loads: Vec::new(),
            scope: Scope::System,
            first: None,
            spread: Scope::Warp,
            commutes: None,
            followed: 0,
            known_to: None,
            overwrites: None,
        };
        self.locations.push((bytes, Box::new(location)));
        self.locations.len() - 1
    }

    fn locations_over(&mut self, bytes: u64) -> impl Iterator<Item = &mut Location> {
        let overlapping = self.locations.iter_mut().filter(move |(own, _)| own & bytes != 0);
        overlapping.map(|(_, location)| &mut **location)
    }

    /// The write that gave these bytes their value, as far as that is still known.
    pub fn last_change(&self, offset: usize, size: usize) -> Option<Record> {
        let bytes = span(offset % LINE_BYTES, size);
        let mut strong = self
            .locations
            .iter()
            .flat_map(|(_, location)| &location.writes)
            .map(|access| &access.record);
        let plain = self.writes.iter().rfind(|write| write.current & bytes != 0);
        plain.or(strong.rfind(|write| write.current & bytes != 0)).copied()
    }

    /// Ends the histories that these written bytes overlap, but for that of exactly `kept`.
    pub fn overwrite_histories(&mut self, bytes: u64, kept: u64) {
        let overlapped = self.locations_over(bytes).filter(|location| location.bytes != kept);
        overlapped.for_each(|location| location.history.writes.clear());
    }
}

fn push(list: &mut Vec<StrongAccess>, new: StrongAccess) {
    let key = |access: &StrongAccess| {
        (access.record.cta, access.record.agent, access.record.pc, access.record.restrict_scopes)
    };
    match list.last_mut().filter(|last| key(last) == key(&new)) {
        Some(last)
            if last.record.lanes == new.record.lanes
                && (new.record.writes() || last.link == new.link) =>
        {
            *last = StrongAccess {
                record: Record { current: last.record.current | new.record.current, ..new.record },
                ..new
            };
        }
        Some(last)
            if last.record.time == new.record.time
                && (last.link == new.link || new.strength.commutes.is_some()) =>
        {
            last.record.lanes |= new.record.lanes;
            last.record.current |= new.record.current;
            last.link = new.link;
        }
        _ => {
            if is_due(list.len()) && new.record.writes() {
                let kept = compact(list, |access| &access.record);
                list.truncate(kept);
            }
            list.reserve_exact(usize::from(list.len() < 2));
            list.push(new);
        }
    }
}

impl Detector<'_> {
    /// The furthest place in each chain of atomics that some read before this lane observed (P20).
    fn observed(&self, location: &Location, now: &Accessor, lanes: u64) -> HashMap<u32, u32> {
        let mut furthest = HashMap::new();
        for read in location.loads.iter().chain(&location.writes).filter(|read| read.seen.is_some())
        {
            if let Some((chain, place)) = read.seen.filter(|_| self.is_before(read, now, lanes)) {
                furthest
                    .entry(chain)
                    .and_modify(|most: &mut u32| *most = place.max(*most))
                    .or_insert(place);
            }
        }
        furthest
    }

    /// Visits the writes of a location that are not in causality order before the new access.
    fn each_unordered_write(
        &mut self,
        location: &mut Location,
        now: &Accessor,
        new: &Record,
        observing_orders: bool,
        mut visit: impl FnMut(&mut Self, &StrongAccess),
    ) {
        let is_ordinary = !new.traits.has(Traits::ASYNC_PROXY | Traits::NON_COHERENT)
            && !self.restrict_scopes.exist();
        if is_ordinary && location.known_to.as_ref() == Some(now.view) {
            return;
        }
        let (mut observed, mut all_known) = (None, true);
        for old in &location.writes {
            if self.unknown(now, now.space(), old.record.epoch()) != 0 {
                all_known = false;
                let observed =
                    observed.get_or_insert_with(|| self.observed(location, now, new.lanes));
                if observing_orders
                    && old.link.is_some_and(|(chain, place)| {
                        observed.get(&chain).is_some_and(|&seen| place <= seen)
                    })
                {
                    // In another schedule the read comes first, and observes nothing.
                    let epoch = old.record.epoch();
                    self.depend_if(
                        now.follows(epoch) & new.lanes_touching(location.bytes) != epoch.lanes,
                        Reason::StrongAccesses,
                    );
                    continue;
                }
            } else if is_ordinary {
                continue;
            }
            visit(self, old);
        }
        location.known_to = all_known.then(|| now.view.clone());
    }

    /// Judges an access against a location with which it is not morally strong throughout.
    fn against_location(
        &mut self,
        location: &mut Location,
        now: &Accessor,
        new: &Record,
        scope: Option<Scope>,
        tainted: &mut Tainted,
    ) {
        let is_same_size = location.bytes == new.bytes;
        let mut judge = |detector: &mut Self, old: &StrongAccess| {
            let distance =
                detector.topology.who(old.record.cta, old.record.agent).distance(now.who);
            let cause = match scope {
                None => None,
                Some(_) if !is_same_size => Some(Cause::MixedSize),
                Some(scope) if distance > scope.min(old.strength.scope) => {
                    Some(Cause::NarrowScope(distance))
                }
                Some(_) => return,
            };
            // Atomics of different sizes still run one after the other (P25).
            let both_atomic =
                old.record.traits.has(Traits::ATOMIC) && new.traits.has(Traits::ATOMIC);
            detector.depend_if(both_atomic && !is_same_size, Reason::StrongAccesses);
            let old = if old.record.traits.has(Traits::ATOMIC) {
                old.record
            } else {
                Record { current: 0, ..old.record }
            };
            detector.compare(now, &old, new, &[], cause, tainted);
        };
        let observing_orders =
            self.topology.plan_of(now.who.cta).target.memory.observing_orders_location;
        self.each_unordered_write(location, now, new, observing_orders, &mut judge);
        if new.writes() {
            location.loads.iter().for_each(|old| judge(self, old));
        }
    }

    pub(super) fn plain_against_locations(
        &mut self,
        line: &mut Line,
        now: &Accessor,
        new: &Record,
        tainted: &mut Tainted,
    ) {
        for location in line.locations_over(new.bytes) {
            let conflicts = self.incidents.conflicts.len();
            self.against_location(location, now, new, None, tainted);
            location.overwrites.take_if(|_| new.writes());
            let is_long = location.writes.len() + location.loads.len() > 64;
            if new.writes()
                && is_long
                && location.bytes & !new.bytes == 0
                && conflicts == 0
                && self.incidents.conflicts.is_empty()
            {
                // A counter that is reset in each round would otherwise be scanned from its start.
                location.writes.clear();
                location.loads.clear();
                location.followed = 0;
            }
        }
    }

    /// Judges and records one lane's strong access.
    pub fn strong(&mut self, line: &mut Line, now: &Accessor, new: StrongAccess) -> Tainted {
        self.unless_flooded(line, |detector, line| detector.judge_strong(line, now, new))
    }

    fn judge_strong(&mut self, line: &mut Line, now: &Accessor, new: StrongAccess) -> Tainted {
        let (record, scope) = (&new.record, new.strength.scope);
        let mut tainted = self.recall(now, record);
        // A strong store is no equal store (I1), whether it comes first or second.
        let is_store = record.writes() && !record.traits.has(Traits::ATOMIC);
        let as_changing =
            if is_store { Record { current: record.bytes, ..*record } } else { *record };
        let reads = if record.writes() { &line.reads[..] } else { &[] };
        for old in line.writes.iter().chain(reads).filter(|old| old.bytes & record.bytes != 0) {
            self.compare(now, old, &as_changing, &[], None, &mut tainted);
        }
        if record.writes() {
            let plain = line.writes.iter_mut().chain(&mut line.reads);
            plain.for_each(|old| old.current &= !record.bytes);
        }
        line.location(record.start.into(), record.size.into());
        for location in line.locations_over(record.bytes) {
            if location.bytes != record.bytes {
                self.against_location(location, now, record, Some(scope), &mut tainted);
                continue;
            }
            let is_first = location.first.is_none();
            location.spread =
                location.spread.max(location.first.get_or_insert(now.who).distance(now.who));
            location.scope = location.scope.min(scope);
            if location.spread > location.scope {
                self.against_location(location, now, record, Some(scope), &mut tainted);
            }
            location.commutes =
                new.strength.commutes.filter(|&key| is_first || location.commutes == Some(key));
            self.among_morally_strong(location, now, &new, &mut tainted);
            self.judge_overwrite(location, now, &new, &mut tainted);
            location.followed += usize::from(new.strength.is_followed);
            if record.writes() {
                location.known_to = None;
            }
            push(if record.writes() { &mut location.writes } else { &mut location.loads }, new);
        }
        tainted
    }

    /// What follows from unordered accesses that do not race: stale reads, notes on what made them
    /// strong, and a dependence on the schedule.
    fn among_morally_strong(
        &mut self,
        location: &mut Location,
        now: &Accessor,
        new: &StrongAccess,
        tainted: &mut Tainted,
    ) {
        let writes = new.record.writes();
        if writes && location.followed > 0 {
            self.settle_loads_before_observed_write(location, now, new.record.lanes);
        }
        let decides_coverage = !self.depends_on_order() && location.commutes.is_none();
        let mut judge = |detector: &mut Self, old: &StrongAccess| {
            detector.judge_strong_pair(now, old, new, tainted)
        };
        if new.strength.is_followed || decides_coverage {
            self.each_unordered_write(location, now, &new.record, true, |detector, old| {
                _ = judge(detector, old)
            });
        } else if let Some(last) = location.writes.last().filter(|last| {
            last.strength.assumed.or(new.strength.assumed).is_some() || self.restrict_scopes.exist()
        }) {
            judge(self, last);
        }
        if writes && (location.followed > 0 || decides_coverage) {
            // A load whose value the next pass follows need not meet every later write as well.
            let is_long = location.loads.len() > 64;
            for old in &mut location.loads {
                let is_unordered =
                    (old.strength.is_followed || decides_coverage) && judge(self, old);
                if is_unordered && is_long && old.strength.is_followed {
                    old.strength.is_followed = false;
                    location.followed = location.followed.saturating_sub(1);
                }
            }
        } else if let Some(last) = location.loads.last().filter(|_| writes) {
            judge(self, last);
        }
    }

    /// A load cannot return a write that comes after its own thread's later one (P23).
    fn settle_loads_before_observed_write(
        &self,
        location: &mut Location,
        now: &Accessor,
        lane: u64,
    ) {
        let Some(last) = location.writes.last().copied() else { return };
        let precedes = |load: &StrongAccess| {
            let (read, write) = (load.record.epoch(), last.record.epoch());
            load.strength.is_followed
                && (read.cta, read.agent, read.lanes) == (write.cta, write.agent, write.lanes)
                && read.time < write.time
        };
        let recent = location.loads.len().saturating_sub(READS_LOOKED_AT);
        if location.loads[recent..].iter().any(precedes)
            && self.has_observed(location, now, lane, last.link)
        {
            for load in location.loads[recent..].iter_mut().filter(|load| precedes(load)) {
                load.strength.is_followed = false;
                location.followed = location.followed.saturating_sub(1);
            }
        }
    }

    /// P32.
    fn judge_overwrite(
        &mut self,
        location: &mut Location,
        now: &Accessor,
        new: &StrongAccess,
        tainted: &mut Tainted,
    ) {
        let (record, plan) = (&new.record, self.topology.plan_of(new.record.cta));
        let is_judged =
            record.agent.is_warp() && self.topology.uses.overwrites() && !self.note_policy.letter;
        let Some(kind) = plan.code.sites[record.pc as usize].blind_write.filter(|_| is_judged)
        else {
            return;
        };
        let stored = new.strength.commutes.filter(|_| matches!(kind, BlindWrite::Store { .. }));
        let stored = stored.map(|(_, value)| bytemuck::cast(value));
        if stored.is_some() {
            self.reasons.rest_on_values(self.site);
        }
        let mut overwrites = location.overwrites.take().unwrap_or_default();
        let judge = |Linked(old, link): &Linked, _| {
            let (epoch, lane) = (old.epoch(), record.lanes);
            let unknown = self.unknown(now, now.space(), epoch) & !(now.follows(epoch) & lane);
            if unknown == 0
                || self.is_ordered_by_lockstep(now, [old, record], epoch.lanes)
                || location.spread > location.scope
                || self.has_observed(location, now, lane, *link)
            {
                return;
            }
            let class = class_of_overwrite(
                [(self.topology.plan_of(old.cta), old.pc), (plan, record.pc)],
                self.unknown(now, Channel::Unacquired, epoch) & unknown == 0,
            );
            let old_lane = 1 << lowest(unknown);
            let clash = Clash { old, old_lane, new: record, new_lanes: lane, bytes: record.bytes };
            self.report(now, &clash, Cause::Overwrite, class, tainted);
        };
        overwrites.add(Linked(*record, new.link), (record.bytes, stored), judge);
        location.overwrites = Some(overwrites);
    }

    /// Whether some read before this lane observed a write, or a later one of its chain (P20).
    fn has_observed(
        &self,
        location: &Location,
        now: &Accessor,
        lane: u64,
        link: Option<(u32, u32)>,
    ) -> bool {
        let Some((chain, place)) = link else { return false };
        let since = |list: &[StrongAccess]| {
            let mut recent = list.iter().rev().take(READS_LOOKED_AT);
            recent.any(|read| {
                read.seen.is_some_and(|seen| seen.0 == chain && seen.1 >= place)
                    && self.is_before(read, now, lane)
            })
        };
        since(&location.loads) || since(&location.writes)
    }

    /// G15, for these lanes of the earlier access.
    fn is_ordered_by_lockstep(&self, now: &Accessor, [old, new]: [&Record; 2], lanes: u64) -> bool {
        old.traits.has(Traits::VOLATILE)
            && new.traits.has(Traits::VOLATILE)
            && now.is_in_step_with(Epoch { lanes, ..old.epoch() }, new.lanes)
            && self.topology.plan_of(old.cta).target.lockstep
            && old.time < now.issued
    }

    /// Whether some lane of a read precedes these lanes.
    fn is_before(&self, read: &StrongAccess, now: &Accessor, lanes: u64) -> bool {
        let epoch = read.record.epoch();
        epoch.lanes & !self.unknown(now, now.space(), epoch) != 0
            || (lanes & !now.follows(epoch) == 0 && epoch.time < now.issued)
    }

    /// Returns whether they are unordered.
    fn judge_strong_pair(
        &mut self,
        now: &Accessor,
        old: &StrongAccess,
        new: &StrongAccess,
        tainted: &mut Tainted,
    ) -> bool {
        let (epoch, lane) = (old.record.epoch(), new.record.lanes);
        if self.topology.who(epoch.cta, epoch.agent).distance(now.who)
            > old.strength.scope.min(new.strength.scope)
        {
            return false;
        }
        let unknown = self.unknown(now, now.space(), epoch) & !(now.follows(epoch) & lane);
        let old_lane = 1 << lowest(if unknown == 0 { epoch.lanes } else { unknown });
        let clash = Clash {
            old: &old.record,
            old_lane,
            new: &new.record,
            new_lanes: lane,
            bytes: new.record.bytes,
        };
        if let Verdict::Conflict(cause, class) = self.judge_restrict_scopes(now, &clash) {
            self.report(now, &clash, cause, class, tainted);
        }
        if unknown == 0 {
            return false;
        }
        if self.is_ordered_by_lockstep(now, [&old.record, &new.record], unknown) {
            self.report(now, &clash, Cause::Unordered, Some(NoteClass::Lockstep), tainted);
            return false;
        }
        self.depend_if(
            old.strength.commutes.is_none() || old.strength.commutes != new.strength.commutes,
            Reason::StrongAccesses,
        );
        if let Some(class) = old.strength.assumed.or(new.strength.assumed) {
            self.report(now, &clash, Cause::Unordered, Some(class), tainted);
        }
        let write = if old.record.writes() { old } else { new };
        let is_followed = old.strength.is_followed || new.strength.is_followed;
        if is_followed && !write.strength.keeps_value && !self.note_policy.letter {
            let lacks_only_acquire = self.unknown(now, Channel::Unacquired, epoch) & unknown == 0;
            self.report(
                now,
                &clash,
                Cause::Stale,
                lacks_only_acquire.then_some(NoteClass::MissingAcquire),
                tainted,
            );
        }
        true
    }
}
