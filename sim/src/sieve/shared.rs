//! A CTA's shared memory: its bytes, which of them are initialised, and who has touched them.

use std::ops::Range;

use fearless_simd::Level;
use warpsift_ir::{Operand, Reg};

use super::flight::Flight;
use super::footprint::ByteSet;
use super::interval::{EQUAL_THIS_TIME, Event, Interval, MAX_EVENTS};
use super::lanes::Lanes;
use super::marks::Marks;
use super::order::Kind;
use super::pattern::{Pattern, PatternId, Patterns, Request};
use super::places::WINDOW_BYTES;
use super::survey::Survey;
use super::transfer::{Transfer, Word, word_at};
use super::{Doubt, Proved, doubt_unless};
use crate::code::{Pc, plane};
use crate::exec::Registers;
use crate::plan::Plan;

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
    pub flight: Flight,
    interval: Interval,
    level: Level,
}

/// An access that is in bounds and aligned.
#[derive(Clone, Copy)]
pub struct Found {
    pub pattern: PatternId,
    /// Its pattern has more lanes than it does.
    is_widened: bool,
}

impl Shared {
    pub fn new(plan: &Plan, survey: &Survey) -> Self {
        Shared {
            bytes: vec![0; (plan.shared_bytes + 2 * WINDOW_BYTES).next_multiple_of(WINDOW_BYTES)],
            defined: ByteSet::new(plan.shared_bytes),
            era: 1,
            patterns: Patterns::new(plan.code.steps.len(), plan.shared_bytes, plan.code.level),
            flight: Flight::new(plan, survey),
            interval: Interval::new(plan.warp_width, survey.shared_grain),
            level: plan.code.level,
        }
    }

    #[inline(always)]
    pub fn find(&mut self, request: &Request) -> Proved<Found> {
        self.make_room()?;
        let pattern = match self.patterns.repeated(request) {
            Some(pattern) => pattern,
            None => self.patterns.find(request)?,
        };
        Ok(Found { pattern, is_widened: false })
    }

    /// A store under a condition on the data, as in a sort, has lanes that never repeat. It borrows
    /// the pattern of the load before it, so that the interval does repeat.
    #[inline(always)]
    pub fn find_for_store(&mut self, request: &Request) -> Proved<Found> {
        self.make_room()?;
        let lanes = request.lanes;
        if let Some(pattern) = self.patterns.repeated(request) {
            return Ok(Found { pattern, is_widened: false });
        }
        let Some(pattern) = self.recent_superset(request) else { return self.find(request) };
        let is_widened = self.patterns.get(pattern).places.lanes != *lanes;
        if is_widened {
            self.interval.widen_next(request.pc, lanes);
        }
        Ok(Found { pattern, is_widened })
    }

    #[inline(always)]
    fn recent_superset(&self, request: &Request) -> Option<PatternId> {
        if self.interval.exact_steps.binary_search(&request.pc).is_ok() {
            return None;
        }
        for event in self.interval.events.iter().rev().take(RECENT_EVENTS) {
            if let Event::Access { pattern, kind: Kind::Read, .. } = *event
                && self.patterns.get(pattern).includes(request, self.level)
            {
                // A step whose lanes do repeat is quicker with the pattern as its own.
                let is_exact = self.patterns.get(pattern).places.lanes == *request.lanes;
                return (!(is_exact && request.invariant)).then_some(pattern);
            }
        }
        None
    }

    #[inline(always)]
    fn make_room(&mut self) -> Proved {
        if self.interval.events.len() >= MAX_EVENTS
            || self.patterns.passing() > MAX_PASSING_PATTERNS
        {
            self.interval.check_part(&self.patterns)?;
            self.patterns.release(|pattern| self.flight.needs(pattern));
        }
        Ok(())
    }

    /// Must follow each `find` once, before the next.
    #[inline(always)]
    pub fn record(&mut self, pattern: PatternId, kind: Kind, by_warp: bool) -> Proved {
        self.interval.access(pattern, kind, by_warp);
        match self.flight.is_watching {
            true => self.flight.admit(self.patterns.get(pattern).footprint(), kind),
            false => Ok(()),
        }
    }

    /// An access that needs order, but may meet bytes that are in flight.
    pub fn record_unwatched(&mut self, pattern: PatternId, kind: Kind) {
        self.interval.access(pattern, kind, false);
    }

    pub fn warp_barrier(&mut self, event: Event) -> Proved {
        self.make_room()?;
        self.interval.events.push(event);
        Ok(())
    }

    #[inline(always)]
    pub fn cta_barrier(&mut self) -> Proved {
        self.interval.close(&self.patterns)?;
        self.patterns.release(|pattern| self.flight.needs(pattern));
        if self.flight.is_watching {
            self.flight.cta_barrier();
        }
        Ok(())
    }

    /// How many the current interval has had.
    pub fn events(&self) -> usize {
        self.interval.events.len()
    }

    /// See [`Interval::would_allow`].
    pub fn would_allow(&self, writes: &[(usize, PatternId)], trial: &mut Interval) -> bool {
        self.interval.would_allow(writes, trial, &self.patterns)
    }

    pub fn begin_cta(&mut self, survey: &Survey) {
        self.defined.clear();
        self.era += 1;
        self.set_initial_bytes(survey);
        for (bytes, _) in &survey.initialised_shared {
            self.defined.set_range(bytes.clone(), true);
        }
    }

    pub fn set_initial_bytes(&mut self, survey: &Survey) {
        for (bytes, initial) in &survey.initialised_shared {
            self.bytes[bytes.clone()].fill(0);
            self.bytes[bytes.clone()].iter_mut().zip(initial).for_each(|(byte, new)| *byte = *new);
        }
    }

    pub fn end_cta(&mut self) -> Proved {
        self.cta_barrier()?;
        self.flight.end_cta()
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

    #[inline(always)]
    pub fn load(
        &mut self,
        found: Found,
        lanes: &Lanes,
        outputs: &[Reg],
        registers: &mut Registers,
        marks: &mut Marks,
    ) -> Proved {
        self.record(found.pattern, Kind::Read, false)?;
        let pattern = self.patterns.get(found.pattern);
        Transfer::of(pattern, lanes, self.level).load(&self.bytes, outputs, registers);
        if self.is_defined(found.pattern) {
            outputs.iter().for_each(|&output| marks.clear(output, lanes));
        } else {
            self.mark_undefined(pattern, lanes, outputs, marks);
        }
        Ok(())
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

    /// `if_equal` is the kind of the store if lanes share bytes and agree on them, where that is
    /// accepted.
    #[inline(always)]
    pub fn store(
        &mut self,
        found: Found,
        lanes: &Lanes,
        inputs: &[Operand],
        if_equal: Option<Kind>,
        registers: &Registers,
        marks: &Marks,
    ) -> Proved {
        let pattern = self.patterns.get(found.pattern);
        Transfer::of(pattern, lanes, self.level).store(&mut self.bytes, inputs, registers);
        if !found.is_widened && pattern.defined_in.replace(self.era) != self.era {
            self.defined.insert(pattern.footprint());
        } else if found.is_widened && !self.is_defined(found.pattern) {
            self.defined.insert(&pattern.footprint_of(lanes));
        }
        let kind = if pattern.lanes_are_disjoint() {
            if_equal.filter(|&kind| kind != EQUAL_THIS_TIME).unwrap_or(Kind::Write)
        } else {
            if_equal.filter(|_| self.holds(pattern, lanes, inputs, registers)).ok_or(Doubt::Race)?
        };
        if inputs.iter().any(|&input| marks.any(plane(input))) {
            self.store_marks(found.pattern, lanes, inputs, marks)?;
        }
        self.record(found.pattern, kind, false)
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
    fn store_marks(
        &mut self,
        id: PatternId,
        lanes: &Lanes,
        inputs: &[Operand],
        marks: &Marks,
    ) -> Proved {
        for (index, &input) in inputs.iter().enumerate() {
            for lane in (marks.of(plane(input)) & *lanes).iter() {
                let pattern = self.patterns.get(id);
                doubt_unless(pattern.lanes_are_disjoint(), Doubt::Uninitialised)?;
                self.undefine(
                    Word::of(index, pattern.bytes).bytes_from(pattern.places.offset(lane)),
                );
            }
        }
        Ok(())
    }

    /// For a write that moves its own bytes, and in which no two lanes may share any.
    pub fn record_disjoint_write(&mut self, pattern: PatternId, by_warp: bool) -> Proved {
        doubt_unless(self.patterns.get(pattern).lanes_are_disjoint(), Doubt::Race)?;
        self.defined.insert(self.patterns.get(pattern).footprint());
        self.record(pattern, Kind::Write, by_warp)
    }
}

/// The kind of a store whose lanes agree. A constant is equal from one run to the next as well.
pub fn equal_store_kind(pc: Pc, stores_constant: bool) -> Kind {
    if stores_constant { Kind::equal_stores(pc) } else { EQUAL_THIS_TIME }
}
