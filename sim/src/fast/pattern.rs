//! Patterns of access to shared memory: which lanes touch which bytes.
//!
//! Most steps repeat a few patterns in every iteration and every CTA. Those are kept and numbered,
//! so their bounds, alignment, shapes and footprints are worked out once. A step whose patterns do
//! not come back gets passing ones, which last until its interval has been checked.

use std::cell::{Cell, OnceCell};
use std::num::NonZeroU16;
use std::ops::Range;
use std::sync::Arc;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, mask32x16, u32x16};
use hashbrown::HashTable;
use warpsift_arith::Chunk;
use warpsift_ir::Space;

use super::footprint::Footprint;
use super::lanes::Lanes;
use super::places::Places;
use super::setup::Setup;
use super::{Doubt, Proved, doubt_unless};
use crate::bits::ones;
use crate::code::Pc;
use crate::exec::chunk::{equal_lanes, vector};
use crate::plan::Plan;

/// New patterns that a step may keep before any has come back, and more for each that does.
const FIRST_CREDIT: u32 = 24;
/// Clusters that take turns each have their own patterns, which would soon fill the cache.
const FIRST_CREDIT_IN_TURNS: u32 = 1;
const CREDIT_PER_HIT: u32 = 2;
/// A step with no credit looks among the kept patterns only once in so many misses.
const MISSES_PER_SEARCH: u32 = 8;
const SUCCESSORS: usize = 1 << 10;
const MAX_KEPT_BYTES: usize = 4 << 20;

pub type PatternId = u32;

/// An access as a step asks for it.
pub struct Request<'a> {
    pub pc: Pc,
    pub addresses: &'a [Chunk],
    /// The addresses are the same whenever this step runs.
    pub invariant: bool,
    pub offset: u32,
    pub variable: Option<NonZeroU16>,
    pub lanes: &'a Lanes,
    pub bytes: usize,
    pub align: usize,
}

#[derive(Default)]
pub struct Pattern {
    pub places: Places,
    pub bytes: usize,
    /// From the lowest byte to the highest.
    pub hull: Range<usize>,
    /// The offsets ored together, whose low bits give their alignment.
    any_bits: u32,
    hash: u64,
    pub is_kept: bool,
    /// The last era of shared memory in which its bytes were seen to be initialised.
    pub defined_in: Cell<u64>,
    /// With whether no two lanes share a byte.
    footprint: OnceCell<(Arc<Footprint>, bool)>,
}

#[derive(Clone, Copy)]
struct History {
    last: Option<PatternId>,
    credit: u32,
    /// Since the last hit.
    misses: u32,
}

pub struct Patterns {
    all: Vec<Pattern>,
    kept: HashTable<PatternId>,
    kept_bytes: usize,
    passing: Vec<PatternId>,
    free: Vec<PatternId>,
    by_step: Vec<History>,
    /// By a hash of a step and its last pattern: the kept one that came next. Only a guess.
    successors: Vec<Option<PatternId>>,
    pub level: Level,
}

impl Pattern {
    #[inline(always)]
    pub fn footprint(&self) -> &Arc<Footprint> {
        &self.measured().0
    }

    #[inline(always)]
    pub fn lanes_are_disjoint(&self) -> bool {
        self.measured().1
    }

    #[inline(always)]
    fn measured(&self) -> &(Arc<Footprint>, bool) {
        self.footprint.get_or_init(|| {
            let footprint = self.footprint_of(&self.places.lanes);
            let are_disjoint = footprint.count() == self.places.lanes.count() * self.bytes;
            (Arc::new(footprint), are_disjoint)
        })
    }

    pub fn footprint_of(&self, lanes: &Lanes) -> Footprint {
        let mut footprint = Footprint::around(&self.hull);
        self.places.for_each(lanes, |_, offset| footprint.insert(offset..offset + self.bytes));
        footprint
    }

    #[inline(always)]
    pub fn bytes_of(&self, lane: usize) -> Range<usize> {
        let offset = self.places.offset(lane);
        offset..offset + self.bytes
    }

    #[inline(always)]
    fn is(&self, request: &Request, level: Level) -> bool {
        self.places.lanes == *request.lanes && self.agrees_with(request, level)
    }

    /// Another step may have made it, from the address of another variable.
    #[inline(always)]
    pub fn is_in_bounds(&self, request: &Request, plan: &Plan) -> bool {
        let bounds = plan.bounds(Space::Shared, request.variable);
        bounds.start <= self.hull.start && self.hull.end <= bounds.end
    }

    /// It has all of the request's lanes, and maybe more.
    #[inline(always)]
    pub fn includes(&self, request: &Request, level: Level) -> bool {
        self.places.lanes.covers(request.lanes) && self.agrees_with(request, level)
    }

    #[inline(always)]
    fn agrees_with(&self, request: &Request, level: Level) -> bool {
        self.bytes == request.bytes
            && self.any_bits as usize & (request.align - 1) == 0
            && dispatch!(level, simd => has_offsets(simd, &self.places, request))
    }

    #[inline(always)]
    fn build<S: Simd>(&mut self, simd: S, request: &Request) {
        let Request { addresses, offset, lanes, bytes, .. } = *request;
        self.places.set(
            simd,
            lanes.chunk_span(simd),
            bytes,
            #[inline(always)]
            |chunk| (lanes.chunks()[chunk], vector(simd, &addresses[chunk]) + offset),
        );
        let mut lowest = u32x16::splat(simd, u32::MAX);
        let [mut highest, mut any_bits] = [u32x16::splat(simd, 0); 2];
        for chunk in ones(self.places.shapes.all()) {
            let offsets = vector(simd, &self.places.offsets[chunk]);
            (lowest, highest) = (lowest.min(offsets), highest.max(offsets));
            any_bits |= offsets;
        }
        let end = (highest.reduce_max() as usize).saturating_add(bytes);
        self.hull = lowest.reduce_min() as usize..end;
        self.any_bits = any_bits.to_array().iter().fold(0, |all, bits| all | bits);
        (self.bytes, self.footprint, self.defined_in) = (bytes, OnceCell::new(), Cell::new(0));
    }
}

#[inline(always)]
fn has_offsets<S: Simd>(simd: S, places: &Places, request: &Request) -> bool {
    let (chunks, offset) = (places.chunks.clone(), request.offset);
    let pairs = places.offsets[chunks.clone()].iter().zip(&request.addresses[chunks.clone()]);
    for ((own, asked), lanes) in pairs.zip(&request.lanes.chunks()[chunks]) {
        if lanes & !equal_lanes(vector(simd, own), vector(simd, asked) + offset) != 0 {
            return false;
        }
    }
    true
}

#[inline(always)]
fn hash<S: Simd>(simd: S, request: &Request) -> u64 {
    const ODD: u32 = 0x9e37_79b1;
    let (mut sums, offset) = (u32x16::splat(simd, request.bytes as u32), request.offset);
    for (addresses, &lanes) in request.addresses.iter().zip(request.lanes.chunks()) {
        let present = mask32x16::from_bitmask(simd, lanes.into());
        let offsets = vector(simd, addresses) + offset;
        sums = (sums << 5) + sums + present.select(offsets, u32x16::splat(simd, ODD));
    }
    let weights =
        u32x16::load_array(simd, [3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37, 41, 43, 47, 53, 59]);
    let sum = ((sums ^ (sums >> 13)) * weights).reduce_sum();
    u64::from(sum).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(20)
}

impl Patterns {
    pub fn new(setup: &Setup) -> Self {
        let (steps, level) = (setup.plan.code.steps.len(), setup.plan.code.level);
        let credit = if setup.rerun_settings.contends_in_global {
            FIRST_CREDIT_IN_TURNS
        } else {
            FIRST_CREDIT
        };
        Patterns {
            all: Vec::new(),
            kept: HashTable::new(),
            kept_bytes: 0,
            passing: Vec::new(),
            free: Vec::new(),
            by_step: vec![History { last: None, credit, misses: 0 }; steps],
            successors: Vec::new(),
            level,
        }
    }

    #[inline(always)]
    pub fn get(&self, id: PatternId) -> &Pattern {
        &self.all[id as usize]
    }

    /// The step's last pattern, if it is this one again.
    #[inline(always)]
    pub fn repeated(&self, request: &Request) -> Option<PatternId> {
        let id = self.by_step[request.pc as usize].last?;
        let pattern = self.get(id);
        let is_same = pattern.places.lanes == *request.lanes
            && (request.invariant || pattern.agrees_with(request, self.level));
        is_same.then_some(id)
    }

    /// Gives up on a request that is out of bounds or misaligned.
    pub fn find(&mut self, request: &Request, plan: &Plan) -> Proved<PatternId> {
        let history = &mut self.by_step[request.pc as usize];
        history.misses = history.misses.wrapping_add(1);
        let History { last, credit, misses } = *history;
        if credit == 0 && misses > MISSES_PER_SEARCH && !misses.is_multiple_of(MISSES_PER_SEARCH) {
            return self.add(request, 0, plan);
        }
        let is_it = |id: &PatternId| self.get(*id).is(request, self.level);
        let slot = last.map(|last| (request.pc as usize * 61 + last as usize) % SUCCESSORS);
        let guess = slot.and_then(|slot| *self.successors.get(slot)?).filter(is_it);
        let id = match guess {
            Some(id) => id,
            None => {
                let hash = dispatch!(self.level, simd => hash(simd, request));
                let Some(&id) = self.kept.find(hash, is_it) else {
                    return self.add(request, hash, plan);
                };
                if let Some(slot) = slot {
                    self.successors.resize(SUCCESSORS, None);
                    self.successors[slot] = Some(id);
                }
                id
            }
        };
        doubt_unless(self.get(id).is_in_bounds(request, plan), Doubt::OutOfBounds)?;
        let credit = credit.saturating_add(CREDIT_PER_HIT);
        self.by_step[request.pc as usize] = History { last: Some(id), credit, misses: 0 };
        Ok(id)
    }

    fn add(&mut self, request: &Request, hash: u64, plan: &Plan) -> Proved<PatternId> {
        let id = self.free.pop().unwrap_or_else(|| {
            self.all.push(Pattern::default());
            self.all.len() as PatternId - 1
        });
        let (pattern, history) =
            (&mut self.all[id as usize], &mut self.by_step[request.pc as usize]);
        dispatch!(self.level, simd => pattern.build(simd, request));
        doubt_unless(pattern.is_in_bounds(request, plan), Doubt::OutOfBounds)?;
        doubt_unless(pattern.any_bits as usize & (request.align - 1) == 0, Doubt::Misaligned)?;
        pattern.hash = hash;
        pattern.is_kept = history.credit > 0 && self.kept_bytes < MAX_KEPT_BYTES;
        if pattern.is_kept {
            (history.last, history.credit) = (Some(id), history.credit - 1);
            self.kept_bytes += size_of::<Pattern>()
                + size_of_val(&pattern.places.offsets[..])
                + pattern.hull.len() / 8;
            self.kept.insert_unique(hash, id, |&id| self.all[id as usize].hash);
        } else {
            history.credit = 0;
            self.passing.push(id);
        }
        Ok(id)
    }

    #[inline(always)]
    pub fn passing(&self) -> usize {
        self.passing.len()
    }

    /// Frees the passing patterns, but for those that are still needed.
    #[inline]
    pub fn release(&mut self, is_needed: impl Fn(PatternId) -> bool) {
        if !self.passing.is_empty() {
            self.free.extend(self.passing.extract_if(.., |id| !is_needed(*id)));
        }
    }
}
