//! Patterns of access to shared memory: which lanes touch which bytes.
//!
//! Most steps repeat a few patterns in every iteration and every CTA. Those are kept and numbered,
//! so their bounds, alignment, shapes and footprints are worked out once. A step whose patterns do
//! not come back gets passing ones, which last until its interval has been checked.

use std::cell::OnceCell;
use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, mask32x16, u32x16};
use hashbrown::HashTable;
use warpsift_arith::Chunk;

use super::footprint::Footprint;
use super::lanes::Lanes;
use super::transfer::Places;
use super::{Doubt, Proved, doubt_unless};
use crate::code::Pc;
use crate::exec::chunk::{chunk_span, equal_lanes, vector};

/// New patterns that a step may keep before any has come back, and more for each that does.
const FIRST_CREDIT: u32 = 24;
const CREDIT_PER_HIT: u32 = 4;
const MAX_KEPT_BYTES: usize = 4 << 20;

pub type PatternId = u32;

/// An access as a step asks for it.
pub struct Request<'a> {
    pub pc: Pc,
    pub addresses: &'a [Chunk],
    /// The addresses are the same whenever this step runs.
    pub invariant: bool,
    pub offset: u32,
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
    /// With whether no two lanes share a byte.
    footprint: OnceCell<(Footprint, bool)>,
}

#[derive(Clone, Copy)]
struct History {
    last: Option<PatternId>,
    credit: u32,
}

pub struct Patterns {
    all: Vec<Pattern>,
    kept: HashTable<PatternId>,
    kept_bytes: usize,
    passing: Vec<PatternId>,
    free: Vec<PatternId>,
    by_step: Vec<History>,
    shared_bytes: usize,
    level: Level,
}

impl Pattern {
    pub fn footprint(&self) -> &Footprint {
        &self.measured().0
    }

    pub fn lanes_are_disjoint(&self) -> bool {
        self.measured().1
    }

    #[inline]
    fn measured(&self) -> &(Footprint, bool) {
        self.footprint.get_or_init(|| {
            let footprint = self.footprint_of(&self.places.lanes);
            let are_disjoint = footprint.count() == self.places.lanes.count() * self.bytes;
            (footprint, are_disjoint)
        })
    }

    pub fn footprint_of(&self, lanes: &Lanes) -> Footprint {
        Footprint::new(self.hull.clone(), lanes.iter().map(|lane| self.bytes_of(lane)))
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

    /// It has all of the request's lanes, and maybe more.
    pub fn includes(&self, request: &Request, level: Level) -> bool {
        self.places.lanes.covers(request.lanes) && self.agrees_with(request, level)
    }

    fn agrees_with(&self, request: &Request, level: Level) -> bool {
        if self.bytes != request.bytes || self.any_bits as usize & (request.align - 1) != 0 {
            return false;
        }
        let chunks = self.places.chunks.clone();
        let pairs = self.places.offsets()[chunks.clone()].iter();
        let pairs = pairs.zip(&request.addresses[chunks.clone()]);
        dispatch!(level, simd => {
            for ((own, asked), lanes) in pairs.zip(&request.lanes.chunks()[chunks]) {
                let asked = vector(simd, asked) + request.offset;
                if lanes & !equal_lanes(vector(simd, own), asked) != 0 {
                    return false;
                }
            }
            true
        })
    }

    fn build(&mut self, request: &Request, level: Level) {
        let chunks = chunk_span(&request.lanes.0);
        self.places.begin(chunks.clone());
        let bytes = request.bytes;
        dispatch!(level, simd => {
            let mut lowest = u32x16::splat(simd, u32::MAX);
            let [mut highest, mut any_bits] = [u32x16::splat(simd, 0); 2];
            for (chunk, &lanes) in chunks.clone().zip(&request.lanes.chunks()[chunks]) {
                if lanes != 0 {
                    let offsets = vector(simd, &request.addresses[chunk]) + request.offset;
                    let offsets = self.places.add(simd, chunk, lanes, offsets, bytes as u32);
                    (lowest, highest) = (lowest.min(offsets), highest.max(offsets));
                    any_bits |= offsets;
                }
            }
            self.hull = lowest.reduce_min() as usize..highest.reduce_max() as usize + bytes;
            self.any_bits = any_bits.to_array().iter().fold(0, |all, bits| all | bits);
        });
        (self.bytes, self.footprint) = (bytes, OnceCell::new());
    }
}

fn hash(request: &Request, level: Level) -> u64 {
    const ODD: u32 = 0x9e37_79b1;
    let sums = dispatch!(level, simd => {
        let mut sums = u32x16::splat(simd, request.bytes as u32);
        for (addresses, &lanes) in request.addresses.iter().zip(request.lanes.chunks()) {
            let present = mask32x16::from_bitmask(simd, lanes.into());
            let offsets = vector(simd, addresses) + request.offset;
            sums = (sums << 5) + sums + present.select(offsets, u32x16::splat(simd, ODD));
        }
        let weights = u32x16::from_fn(simd, |lane| ODD.wrapping_pow(lane as u32 + 1));
        ((sums ^ (sums >> 13)) * weights).reduce_sum()
    });
    u64::from(sums).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(20)
}

impl Patterns {
    pub fn new(steps: usize, shared_bytes: usize, level: Level) -> Self {
        Patterns {
            all: Vec::new(),
            kept: HashTable::new(),
            kept_bytes: 0,
            passing: Vec::new(),
            free: Vec::new(),
            by_step: vec![History { last: None, credit: FIRST_CREDIT }; steps],
            shared_bytes,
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
        self.by_step[request.pc as usize].last.filter(|&id| match request.invariant {
            true => self.get(id).places.lanes == *request.lanes,
            false => self.get(id).is(request, self.level),
        })
    }

    /// Gives up on a request that is out of bounds or misaligned.
    pub fn find(&mut self, request: &Request) -> Proved<PatternId> {
        let hash = hash(request, self.level);
        let found = self.kept.find(hash, |&id| self.get(id).is(request, self.level)).copied();
        let Some(id) = found else { return self.add(request, hash) };
        let history = &mut self.by_step[request.pc as usize];
        *history = History { last: found, credit: history.credit.saturating_add(CREDIT_PER_HIT) };
        Ok(id)
    }

    fn add(&mut self, request: &Request, hash: u64) -> Proved<PatternId> {
        let id = self.free.pop().unwrap_or_else(|| {
            self.all.push(Pattern::default());
            self.all.len() as PatternId - 1
        });
        let (pattern, history) =
            (&mut self.all[id as usize], &mut self.by_step[request.pc as usize]);
        pattern.build(request, self.level);
        doubt_unless(pattern.hull.end <= self.shared_bytes, Doubt::OutOfBounds)?;
        doubt_unless(pattern.any_bits as usize & (request.align - 1) == 0, Doubt::Misaligned)?;
        pattern.hash = hash;
        pattern.is_kept = history.credit > 0 && self.kept_bytes < MAX_KEPT_BYTES;
        if pattern.is_kept {
            *history = History { last: Some(id), credit: history.credit - 1 };
            self.kept_bytes += size_of_val(pattern.places.offsets()) + pattern.hull.len() / 8;
            self.kept.insert_unique(hash, id, |&id| self.all[id as usize].hash);
        } else {
            self.passing.push(id);
        }
        Ok(id)
    }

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
