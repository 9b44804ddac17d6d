//! A CTA's shared memory: its bytes, which of them are initialised, and who has touched them.

use std::ops::Range;

use warpsift_ir::{Operand, Reg, Space};

use super::epochs::Kind;
use super::event::{EQUAL_THIS_TIME, Event};
use super::flags::Flags;
use super::footprint::ByteSet;
use super::global::Buffers;
use super::interval::{Interval, MAX_EVENTS};
use super::lanes::Lanes;
use super::marks::Marks;
use super::mbarriers::Object;
use super::pattern::{Pattern, PatternId, Patterns, Request};
use super::pending::Pending;
use super::places::WINDOW_BYTES;
use super::regions::Reach;
use super::setup::Setup;
use super::shadow::{Shadow, Witness};
use super::transfer::{Transfer, Word, word_at};
use super::{Cluster, Doubt, Proved, doubt_unless};
use crate::code::{Pc, plane};
use crate::exec::Registers;
use crate::incident::Traits;
use crate::memory::Region;
use crate::order::Lifetime;
use crate::tensor_memory::TensorMemory;

const MAX_PASSING_PATTERNS: usize = 256;
/// How far back a store looks for an access that includes it.
const RECENT_EVENTS: usize = 4;

pub struct Shared {
    /// Padded, so that a window never ends outside.
    pub bytes: Vec<u8>,
    pub defined: ByteSet,
    /// Changes whenever a byte ceases to be initialised.
    era: u64,
    pub patterns: Patterns,
    /// The accesses of the running CTA that have yet to be judged, and those that have been.
    pub interval: Interval,
    shadow: Shadow,
    pub pending: Pending,
    pub mbarriers: Vec<Object>,
    pub lifetime: Lifetime,
    pub tensor: TensorMemory,
    pub flags: Flags,
    /// Some strong access has left other CTAs out of its scope, and some has come from another.
    pub has_narrow_flags: bool,
    pub has_remote_flags: bool,
}

impl Shared {
    pub fn new(setup: &Setup) -> Self {
        let plan = setup.plan;
        Shared {
            bytes: vec![0; (plan.shared_bytes + 2 * WINDOW_BYTES).next_multiple_of(WINDOW_BYTES)],
            defined: ByteSet::new(plan.shared_bytes),
            era: 1,
            patterns: Patterns::new(setup),
            interval: Interval::new(plan.warp_width, setup.summary.shared_grain),
            shadow: Shadow::new(plan.warp_width),
            pending: Pending::new(plan.shared_bytes),
            mbarriers: Vec::new(),
            lifetime: Lifetime::default(),
            tensor: TensorMemory::default(),
            flags: Flags::default(),
            has_narrow_flags: false,
            has_remote_flags: false,
        }
    }

    /// A store under a condition on the data, as in a sort, has lanes that never repeat. It borrows
    /// the pattern of the load before it, so that the interval does repeat.
    #[inline(always)]
    fn recent_superset(&self, request: &Request) -> Option<PatternId> {
        if self.interval.exact_steps.binary_search(&request.pc).is_ok() {
            return None;
        }
        for event in self.interval.events.iter().rev().take(RECENT_EVENTS) {
            if let Event::Access { pattern, kind: Kind::Read, .. } = *event
                && self.patterns.get(pattern).includes(request, self.patterns.level)
            {
                // A step whose lanes do repeat is quicker with the pattern as its own.
                let is_exact = self.patterns.get(pattern).places.lanes == *request.lanes;
                return (!(is_exact && request.invariant)).then_some(pattern);
            }
        }
        None
    }

    pub fn begin(&mut self, setup: &Setup, now: u32) {
        self.defined.clear();
        self.era += 1;
        self.shadow.start = now;
        self.set_initial_bytes(setup);
        for (bytes, _) in &setup.initialised_shared {
            self.defined.set_range(bytes.clone(), true);
        }
    }

    pub fn set_initial_bytes(&mut self, setup: &Setup) {
        for (bytes, initial) in &setup.initialised_shared {
            self.bytes[bytes.clone()].fill(0);
            self.bytes[bytes.clone()].iter_mut().zip(initial).for_each(|(byte, new)| *byte = *new);
        }
    }

    /// Of a kernel whose shared memory is watched.
    pub fn end(&mut self) -> Result<(), Doubt> {
        self.mbarriers.clear();
        let holds_columns = self.tensor.still_held().is_some();
        self.tensor.reset();
        (self.flags, self.has_narrow_flags, self.has_remote_flags) = Default::default();
        self.pending.end().and(if holds_columns { Err(Doubt::Restriction) } else { Ok(()) })
    }

    pub fn define(&mut self, pattern: PatternId) {
        let pattern = self.patterns.get(pattern);
        if pattern.defined_in.replace(self.era) != self.era {
            self.defined.insert(pattern.footprint());
        }
    }

    /// A write that is not strong ends what the flags in its bytes would pass on.
    #[inline(always)]
    fn forget_messages(&mut self, written: PatternId) {
        if !self.flags.elements.is_empty() {
            self.flags.forget_within(self.patterns.get(written).footprint());
        }
    }

    pub fn undefine(&mut self, bytes: Range<usize>) {
        self.defined.set_range(bytes, false);
        self.era += 1;
    }

    #[inline(always)]
    pub fn is_defined(&self, pattern: PatternId) -> bool {
        let pattern = self.patterns.get(pattern);
        let is_defined = pattern.defined_in.get() == self.era
            || (!pattern.is_kept && self.defined.covers_range(pattern.hull.clone()))
            || self.defined.covers(pattern.footprint());
        pattern.defined_in.set(if is_defined { self.era } else { 0 });
        is_defined
    }

    #[inline(never)]
    fn mark_undefined(&self, pattern: &Pattern, lanes: &Lanes, outputs: &[Reg], marks: &mut Marks) {
        for (index, &output) in outputs.iter().enumerate() {
            let bytes =
                |lane| Word::of(index, pattern.bytes).bytes_from(pattern.places.offset(lane));
            let undefined = lanes.filter(|lane| !self.defined.covers_range(bytes(lane)));
            marks.assign(output, lanes, &undefined);
        }
    }

    /// Whether every lane's value survived the store.
    #[inline(never)]
    fn holds(
        &self,
        pattern: &Pattern,
        lanes: &Lanes,
        inputs: &[Operand],
        registers: &Registers,
    ) -> bool {
        inputs.iter().enumerate().all(|(index, &input)| {
            let (word, values) = (Word::of(index, pattern.bytes), registers.plane(plane(input)));
            let mut lost = 0;
            pattern.places.for_each(lanes, |lane, offset| {
                lost |= word_at(&self.bytes, offset + word.at) ^ values[lane];
            });
            lost & word.mask() == 0
        })
    }

    #[inline(never)]
    fn store_marks(&mut self, id: PatternId, lanes: &Lanes, inputs: &[Operand], marks: &Marks) {
        for (index, &input) in inputs.iter().enumerate() {
            if !self.patterns.get(id).lanes_are_disjoint() {
                marks.require(plane(input), lanes);
            }
            for lane in (marks.of(plane(input)) & *lanes).iter() {
                let pattern = self.patterns.get(id);
                self.undefine(
                    Word::of(index, pattern.bytes).bytes_from(pattern.places.offset(lane)),
                );
            }
        }
    }

    #[inline(always)]
    fn release_patterns(&mut self) {
        self.patterns.release(|pattern| self.pending.needs(pattern));
    }
}

impl Cluster<'_> {
    /// The pattern of an access to the shared memory of this rank. `record` must follow it once.
    #[inline(always)]
    pub fn pattern_in(&mut self, rank: usize, reach: Reach, lanes: &Lanes) -> Proved<PatternId> {
        self.make_room(rank);
        let request = &reach.request(&self.cta.registers, self.setup.summary, lanes);
        let patterns = &mut self.shareds[rank].patterns;
        patterns.repeated(request).map_or_else(|| patterns.find(request, self.plan), Ok)
    }

    /// The same for an access that only the CTA's own shared memory can take.
    pub fn own_pattern(
        &mut self,
        reach: Reach,
        lanes: &Lanes,
        memory: &Buffers,
    ) -> Proved<PatternId> {
        if reach.address.space != Space::Shared {
            let region =
                |lane| self.locate(reach.address, lane, reach.bytes, memory).map(|it| it.region);
            doubt_unless(
                lanes.iter().all(|lane| region(lane) == Some(Region::Shared(self.cta.rank))),
                Doubt::Unsupported,
            )?;
        }
        self.pattern_in(self.cta.rank, self.own_shared(reach, lanes), lanes)
    }

    #[inline(always)]
    pub fn make_room(&mut self, rank: usize) {
        let shared = &self.shareds[rank];
        if shared.interval.events.len() >= MAX_EVENTS
            || shared.patterns.passing() > MAX_PASSING_PATTERNS
        {
            self.judge_in_shadow(rank);
        }
    }

    #[inline(always)]
    pub fn record(
        &mut self,
        rank: usize,
        pattern: PatternId,
        kind: Kind,
        by_warp: bool,
        lanes: &Lanes,
    ) {
        self.shareds[rank].interval.access(pattern, kind, by_warp);
        if self.setup.watches_shared {
            self.watch(rank, (pattern, self.pc), kind != Kind::Read, by_warp, lanes);
        }
    }

    /// What a logged access needs at once, if anything but the CTA's own lanes may touch its bytes.
    #[inline(never)]
    pub fn watch(
        &mut self,
        rank: usize,
        (id, pc): (PatternId, Pc),
        writes: bool,
        by_warp: bool,
        lanes: &Lanes,
    ) {
        let lanes = &if by_warp { self.warps_around(lanes) & self.setup.threads } else { *lanes };
        if !(self.shareds[rank].pending.is_idle() && self.shareds[rank].mbarriers.is_empty()) {
            let bytes = self.shareds[rank].patterns.get(id).footprint().clone();
            self.judge_pending(rank, &bytes, Traits::WRITE.when(writes), lanes);
        }
        if self.setup.keeps_generic {
            self.keep_generic(rank, (id, pc), writes, lanes);
        }
        if self.plan.addresses_hold_rank {
            self.visit(rank, lanes);
            self.judge_in_shadow_keeping_patterns(rank);
        }
    }

    /// Lanes touch the memory of a CTA, which must have started and must not exit before them (C3).
    pub fn visit(&mut self, rank: usize, lanes: &Lanes) {
        if rank != self.cta.rank {
            let (cta, lifetime) =
                (self.clocks.first_cta + rank as u32, &mut self.shareds[rank].lifetime);
            let party = self.clocks.observe(self.cta.rank, lanes);
            let is_early = Lifetime::too_early(&party, cta).is_some();
            party.epochs().for_each(|epoch| lifetime.visit(epoch, self.pc));
            drop(party);
            self.judge(if is_early { Err(Doubt::InFlight) } else { Ok(()) });
        }
    }

    /// Must come before any lane of the running CTA learns or publishes anything.
    #[inline(always)]
    pub fn judge_logged_accesses(&mut self) {
        if !self.setup.orders_shared {
            self.has_unused_order = true;
        } else if !self.shareds[self.cta.rank].interval.events.is_empty() {
            self.judge_in_shadow(self.cta.rank);
        }
    }

    #[inline(never)]
    fn judge_in_shadow(&mut self, rank: usize) {
        self.judge_in_shadow_keeping_patterns(rank);
        self.shareds[rank].release_patterns();
    }

    fn judge_in_shadow_keeping_patterns(&mut self, rank: usize) {
        let views = self.clocks.views();
        let Shared { interval, shadow, patterns, .. } = &mut self.shareds[rank];
        let times = views.since_synchronised(self.cta.rank)..views.now;
        let witness = &mut Witness::new(views, rank, self.cta.rank);
        if !interval.replay_in_shadow(patterns, shadow, times, witness) {
            self.doubt(Doubt::Race);
        }
    }

    /// At a barrier of the whole CTA that orders shared memory, or at its end.
    #[inline(always)]
    pub fn close_interval(&mut self) {
        let rank = self.cta.rank;
        if self.shareds[rank].interval.is_continued {
            self.judge_in_shadow(rank);
        }
        let shared = &mut self.shareds[rank];
        let is_ordered = shared.interval.close(&shared.patterns);
        shared.shadow.order.retire(self.clocks.now);
        shared.release_patterns();
        if !is_ordered {
            self.doubt(Doubt::Race);
        }
    }

    #[inline(always)]
    pub fn load_shared(
        &mut self,
        (rank, reach): (usize, Reach),
        outputs: &[Reg],
        lanes: &Lanes,
    ) -> Proved {
        let id = self.pattern_in(rank, reach, lanes)?;
        self.record(rank, id, Kind::Read, false, lanes);
        let (shared, cta) = (&self.shareds[rank], &mut *self.cta);
        let pattern = shared.patterns.get(id);
        Transfer::of(pattern, lanes, self.plan.code.level).load(
            &shared.bytes,
            outputs,
            &mut cta.registers,
        );
        match shared.is_defined(id) {
            true => outputs.iter().for_each(|&output| cta.marks.clear(output, lanes)),
            false => shared.mark_undefined(pattern, lanes, outputs, &mut cta.marks),
        }
        Ok(())
    }

    /// Also says whether the pattern has more lanes than the store.
    #[inline(always)]
    fn pattern_for_store(
        &mut self,
        rank: usize,
        reach: Reach,
        lanes: &Lanes,
    ) -> Proved<(PatternId, bool)> {
        self.make_room(rank);
        let (request, shared) = (
            &reach.request(&self.cta.registers, self.setup.summary, lanes),
            &mut self.shareds[rank],
        );
        if let Some(pattern) = shared.patterns.repeated(request) {
            return Ok((pattern, false));
        }
        let may_serve = |&id: &PatternId| {
            !self.setup.watches_shared && shared.patterns.get(id).is_in_bounds(request, self.plan)
        };
        let Some(pattern) = shared.recent_superset(request).filter(may_serve) else {
            return Ok((shared.patterns.find(request, self.plan)?, false));
        };
        let is_widened = shared.patterns.get(pattern).places.lanes != *lanes;
        if is_widened {
            shared.interval.widen_next(request.pc, lanes);
        }
        Ok((pattern, is_widened))
    }

    #[inline(always)]
    pub fn store_shared(
        &mut self,
        (rank, reach): (usize, Reach),
        inputs: &[Operand],
        lanes: &Lanes,
    ) -> Proved {
        let is_constant = reach.align >= reach.bytes
            && inputs.iter().all(|&input| self.setup.summary.constant(plane(input)).is_some());
        // A constant is equal from one run of its step to the next as well.
        let if_equal = if is_constant { Kind::equal_stores(reach.pc) } else { EQUAL_THIS_TIME };
        let if_equal = self.setup.accepts_equal_stores_of(reach.pc).then_some(if_equal);
        let (id, is_widened) = self.pattern_for_store(rank, reach, lanes)?;
        let (shared, cta) = (&mut self.shareds[rank], &*self.cta);
        let pattern = shared.patterns.get(id);
        Transfer::of(pattern, lanes, self.plan.code.level).store(
            &mut shared.bytes,
            inputs,
            &cta.registers,
        );
        let are_disjoint = pattern.lanes_are_disjoint();
        let kind = match are_disjoint {
            true => Some(if_equal.filter(|&kind| kind != EQUAL_THIS_TIME).unwrap_or(Kind::Write)),
            false => if_equal.filter(|_| shared.holds(pattern, lanes, inputs, &cta.registers)),
        };
        if !is_widened {
            shared.define(id);
        } else if !shared.is_defined(id) {
            shared.defined.insert(&pattern.footprint_of(lanes));
        }
        if inputs.iter().any(|&input| cta.marks.any(plane(input))) {
            shared.store_marks(id, lanes, inputs, &cta.marks);
        }
        shared.forget_messages(id);
        if kind.is_none() {
            self.doubt(Doubt::Race);
        } else if !are_disjoint {
            self.rest_on_values(reach.pc);
        }
        self.record(rank, id, kind.unwrap_or(Kind::Write), false, lanes);
        Ok(())
    }

    /// For a write to the CTA's own memory that moves its own bytes. No two lanes may share any.
    pub fn define_disjoint(&mut self, pattern: PatternId) {
        self.shareds[self.cta.rank].define(pattern);
        self.shareds[self.cta.rank].forget_messages(pattern);
        if !self.shareds[self.cta.rank].patterns.get(pattern).lanes_are_disjoint() {
            self.doubt(Doubt::Race);
        }
    }
}
