//! Admits an access to a CTA's shared memory if it follows the last accesses that it conflicts with.
//!
//! Each granule has a tag for its last write, one for its reads and one for its atomics. Whoever
//! follows an access follows all that it did, so a tag is simply replaced by one that follows it.
//! Reads that do not follow one another share a tag, which then stands for all the lanes of a warp or
//! for all warps.

use std::ops::Range;

use fearless_simd::dispatch;

use super::*;
use crate::bits::low_bits;
use crate::order::{Agent, Cut, Stamp};

/// A time since the screen's `epoch`, a warp and a lane, from the highest bits down.
type Tag = u32;

const LANE_BITS: u32 = 7;
const TIME_SHIFT: u32 = LANE_BITS + 6;
const THREAD: Tag = (1 << TIME_SHIFT) - 1;
/// As a lane, all lanes. As a warp, all warps.
const LANE: Tag = (1 << LANE_BITS) - 1;
const WARP: Tag = THREAD & !LANE;
/// Several lanes that ask at once. No tag has this lane, so none is their own.
const SEVERAL: Tag = LANE - 1;
const LONGEST: u32 = 1 << (Tag::BITS - TIME_SHIFT);
const MOST_DEFERRED: usize = 1 << 12;

#[derive(Default)]
pub struct SharedScreen {
    cta: u32,
    /// A granule has `1 << shift` bytes.
    shift: u32,
    writes: Vec<Tag>,
    reads: Vec<Tag>,
    /// Empty until there is one.
    atomics: Vec<Tag>,
    epoch: u32,
    /// All of the CTA's warps know one another up to this time.
    floor: u32,
    /// The times of the last write or atomic, and of the last atomic.
    changed_at: u32,
    atomic_at: u32,
    /// The size and the kind of all atomics since the floor, if they have but one.
    atomic_kind: Option<(usize, Commutes)>,
    /// Reads since the floor, which need no tags unless a write comes before the next barrier.
    deferred: Vec<Deferred>,
    /// When each warp of another CTA last read any of it, and a clock that knows all those reads.
    visitors: Vec<Stamp>,
    past_visitors: Option<Clock>,
}

struct Deferred {
    piece: Piece,
    size: u8,
    warp: u16,
    time: u32,
}

/// What one warp knows of the tags.
#[derive(Clone, Copy)]
struct Knowledge<'a> {
    /// Its own tag, with no lane.
    now: Tag,
    /// It follows all tags up to the first, and its own warp's up to the second.
    floor: Tag,
    horizon: Tag,
    cut: Option<&'a Cut>,
    epoch: u32,
    all: u64,
}

impl Knowledge<'_> {
    #[inline(always)]
    fn plainly_follows(&self, tag: Tag, own: Tag) -> bool {
        let difference = tag ^ own;
        (tag <= self.floor)
            | (difference & THREAD == 0)
            | ((difference & WARP == 0) & (tag <= self.horizon))
    }

    #[cold]
    fn follows_by_clock(&self, tag: Tag) -> bool {
        let (agent, time) =
            (Agent(((tag & WARP) >> LANE_BITS) as u16), (tag >> TIME_SHIFT) + self.epoch);
        let lanes = if tag & LANE == LANE { self.all } else { 1 << (tag & LANE) };
        tag & WARP != WARP && self.cut.is_some_and(|cut| lanes & !cut.known(agent, time) == 0)
    }

    /// Whether the lane that `own` gives for each tag follows it.
    #[inline(always)]
    fn follows(&self, tags: &[Tag], own: impl Fn(usize) -> Tag) -> bool {
        let mut is_plain = true;
        for (index, &tag) in tags.iter().enumerate() {
            is_plain &= self.plainly_follows(tag, own(index));
        }
        is_plain
            || (tags.iter().enumerate()).all(|(index, &tag)| {
                self.plainly_follows(tag, own(index)) || self.follows_by_clock(tag)
            })
    }

    /// Makes each tag stand for a new access as well.
    #[inline(always)]
    fn merge(&self, tags: &mut [Tag], own: impl Fn(usize) -> Tag) {
        for (index, tag) in tags.iter_mut().enumerate() {
            let own = own(index);
            let wider = if (*tag ^ own) & WARP == 0 { LANE } else { THREAD };
            let alone = own | Tag::from(own & LANE == SEVERAL);
            *tag = if self.plainly_follows(*tag, own) { alone } else { own | wider };
        }
    }
}

/// Work on some adjacent granules, each for the lane that `own` gives.
trait Pass {
    fn over(&mut self, granules: Range<usize>, own: impl Fn(usize) -> Tag + Copy);
}

/// The commonest lengths are constants here, so that each becomes a few vector instructions.
#[inline(always)]
fn each_granule(piece: &Piece, size: usize, shift: u32, now: Tag, pass: &mut impl Pass) {
    let first = now | piece.first_lane() as Tag;
    let (start, end) = (piece.offset() >> shift, ((piece.offset() + size - 1) >> shift) + 1);
    match piece.shape {
        Shape::Run if size == 1 << shift && end == start + 1 => {
            pass.over(start..start + CHUNK_LANES, |lane| first + lane as Tag)
        }
        Shape::Same if !piece.lanes.is_power_of_two() => pass.over(start..end, |_| now | SEVERAL),
        _ => piece.each_lane(
            #[inline(always)]
            |lane, offset| {
                let (start, own) = (offset >> shift, |_| first + lane as Tag);
                match ((offset + size - 1) >> shift) + 1 - start {
                    1 => pass.over(start..start + 1, own),
                    4 => pass.over(start..start + 4, own),
                    count => pass.over(start..start + count, own),
                }
            },
        ),
    }
}

struct Checking<'a> {
    knowledge: Knowledge<'a>,
    tags: &'a [Tag],
    follows_all: bool,
}

impl Pass for Checking<'_> {
    #[inline(always)]
    fn over(&mut self, granules: Range<usize>, own: impl Fn(usize) -> Tag + Copy) {
        self.follows_all &= self.knowledge.follows(&self.tags[granules], own);
    }
}

struct Merging<'a> {
    knowledge: Knowledge<'a>,
    tags: &'a mut [Tag],
}

impl Pass for Merging<'_> {
    #[inline(always)]
    fn over(&mut self, granules: Range<usize>, own: impl Fn(usize) -> Tag + Copy) {
        self.knowledge.merge(&mut self.tags[granules], own);
    }
}

/// Checks and replaces in one pass, so that two lanes which write the same bytes meet.
struct Replacing<'a> {
    knowledge: Knowledge<'a>,
    tags: &'a mut [Tag],
    follows_all: bool,
}

impl Pass for Replacing<'_> {
    #[inline(always)]
    fn over(&mut self, granules: Range<usize>, own: impl Fn(usize) -> Tag + Copy) {
        let tags = &mut self.tags[granules];
        self.follows_all &= own(0) & LANE != SEVERAL && self.knowledge.follows(tags, own);
        tags.iter_mut().enumerate().for_each(|(index, tag)| *tag = own(index));
    }
}

impl SharedScreen {
    /// No two threads may write different bytes of one granule.
    pub fn clear(&mut self, cta: u32, bytes: usize, granule: usize) {
        let SharedScreen { mut writes, mut reads, mut atomics, mut deferred, .. } =
            std::mem::take(self);
        for tags in [&mut writes, &mut reads] {
            tags.clear();
            tags.resize(bytes.div_ceil(granule), 0);
        }
        atomics.clear();
        deferred.clear();
        let shift = granule.ilog2();
        *self = SharedScreen { cta, shift, writes, reads, atomics, deferred, ..Self::default() };
    }

    fn tag(&self, time: u32) -> Tag {
        time.saturating_sub(self.epoch).min(LONGEST - 1) << TIME_SHIFT
    }

    /// Of a warp that knows only the floor.
    #[inline(always)]
    fn least_knowledge(&self, warp: u16, time: u32) -> Knowledge<'static> {
        let floor = self.tag(self.floor) | THREAD;
        let now = self.tag(time) | Tag::from(warp) << LANE_BITS;
        Knowledge { now, floor, horizon: floor, cut: None, epoch: self.epoch, all: 0 }
    }

    /// Takes in the last barrier that one of the CTA's own warps has passed.
    #[inline(always)]
    fn advance(&mut self, by: &Toucher) -> bool {
        let floor = by.clock.cut(self.cta).map_or(0, |cut| cut.floor);
        if floor > self.floor {
            // A floor rises only while every warp waits, so it is past all the deferred reads.
            self.floor = floor;
            self.deferred.clear();
        }
        floor == self.floor && (by.time - self.epoch < LONGEST || self.begin_epoch(by.time))
    }

    #[cold]
    fn begin_epoch(&mut self, now: u32) -> bool {
        let passed = self.tag(self.floor);
        let tags = self.writes.iter_mut().chain(&mut self.reads).chain(&mut self.atomics);
        tags.for_each(|tag| *tag = tag.saturating_sub(passed));
        self.epoch = self.floor;
        now - self.epoch < LONGEST
    }

    #[inline(always)]
    fn knowledge<'a>(&self, by: &Toucher<'a>) -> Knowledge<'a> {
        let cut = by.clock.cut(self.cta);
        let horizon = cut.map_or(0, |cut| cut.horizon(by.who.agent(), by.all));
        Knowledge {
            horizon: self.tag(horizon) | THREAD,
            cut,
            all: low_bits(by.plan.warp_width),
            ..self.least_knowledge(by.who.warp, by.time)
        }
    }

    #[inline(always)]
    fn follows(&self, tags: &[Tag], knowledge: Knowledge, piece: &Piece, size: usize) -> bool {
        let mut pass = Checking { knowledge, tags, follows_all: true };
        each_granule(piece, size, self.shift, knowledge.now, &mut pass);
        pass.follows_all
    }

    /// A plain access.
    #[inline(always)]
    pub fn admits(&mut self, by: &Toucher, pieces: &[Piece]) -> bool {
        if by.who.cta != self.cta {
            return self.admits_visitor(by, pieces);
        }
        if !self.advance(by) {
            return false;
        }
        if !by.writes && self.changed_at <= self.floor {
            if self.deferred.len() >= MOST_DEFERRED {
                self.tag_deferred(by);
            }
            let (size, warp, time) = (by.size as u8, by.who.warp, by.time);
            for &piece in pieces {
                self.deferred.push(Deferred { piece, size, warp, time });
            }
            return true;
        }
        self.admits_by_tags(by, pieces)
    }

    #[inline(never)]
    fn admits_by_tags(&mut self, by: &Toucher, pieces: &[Piece]) -> bool {
        dispatch!(by.plan.code.level, _ => self.check_and_tag(by, pieces))
    }

    #[inline(always)]
    fn check_and_tag(&mut self, by: &Toucher, pieces: &[Piece]) -> bool {
        let mut is_admitted = !by.writes || self.prepare_change(by);
        let (knowledge, size, shift) = (self.knowledge(by), by.size, self.shift);
        for piece in pieces {
            if self.atomic_at > self.floor {
                is_admitted &= self.follows(&self.atomics, knowledge, piece, size);
            }
            let opposed = if by.writes { &self.reads } else { &self.writes };
            is_admitted &= self.follows(opposed, knowledge, piece, size);
            if by.writes {
                let mut pass = Replacing { knowledge, tags: &mut self.writes, follows_all: true };
                each_granule(piece, size, shift, knowledge.now, &mut pass);
                is_admitted &= pass.follows_all;
            } else {
                let mut pass = Merging { knowledge, tags: &mut self.reads };
                each_granule(piece, size, shift, knowledge.now, &mut pass);
            }
        }
        is_admitted
    }

    /// Gives the deferred reads their tags. Returns whether a change follows all other CTAs' reads.
    #[inline(always)]
    fn prepare_change(&mut self, by: &Toucher) -> bool {
        self.changed_at = by.time;
        if !self.deferred.is_empty() {
            self.tag_deferred(by);
        }
        self.visitors.is_empty() || self.follows_visitors(by.clock)
    }

    fn follows_visitors(&mut self, clock: &Clock) -> bool {
        let known = self.past_visitors.replace(clock.clone());
        known.is_some_and(|known| known.is(clock))
            || self.visitors.iter().all(|&read| clock.knows(read))
    }

    fn tag_deferred(&mut self, by: &Toucher) {
        dispatch!(by.plan.code.level, _ => {
            for Deferred { piece, size, warp, time } in &self.deferred {
                let knowledge = self.least_knowledge(*warp, *time);
                let mut pass = Merging { knowledge, tags: &mut self.reads };
                each_granule(piece, usize::from(*size), self.shift, knowledge.now, &mut pass);
            }
        });
        self.deferred.clear();
    }

    /// Another CTA of the cluster may read, if every later write follows it.
    fn admits_visitor(&mut self, by: &Toucher, pieces: &[Piece]) -> bool {
        let lanes = pieces
            .iter()
            .fold(0, |lanes, piece| lanes | u64::from(piece.lanes) << piece.first_lane());
        let now = Stamp { lanes, cta: by.who.cta, time: by.time, agent: by.who.agent() };
        match self.visitors.iter_mut().rfind(|read| (read.cta, read.agent) == (now.cta, now.agent))
        {
            Some(read) => *read = Stamp { lanes: read.lanes | lanes, ..now },
            None => self.visitors.push(now),
        }
        self.past_visitors = None;
        let floor = by.clock.cut(self.cta).map_or(0, |cut| cut.floor);
        if floor < self.epoch || by.writes {
            return false;
        }
        // It is none of this CTA's warps, and may not know the last of their barriers.
        let floor = self.tag(floor) | THREAD;
        let knowledge = Knowledge { now: WARP, floor, horizon: floor, ..self.knowledge(by) };
        pieces.iter().all(|piece| {
            self.follows(&self.writes, knowledge, piece, by.size)
                && (self.atomics.is_empty()
                    || self.follows(&self.atomics, knowledge, piece, by.size))
        })
    }

    /// By one of the CTA's own lanes, on whole granules.
    pub fn admit_atomic(
        &mut self,
        by: &Toucher,
        lane: usize,
        offset: usize,
        commutes: Commutes,
    ) -> Admission {
        if by.who.cta != self.cta || !self.advance(by) || !self.prepare_change(by) {
            return Admission::Refused;
        }
        let (kind, is_first) = ((by.size, commutes), self.atomic_at <= self.floor);
        self.atomic_kind = Some(kind).filter(|_| is_first || self.atomic_kind == Some(kind));
        self.atomic_at = by.time;
        self.atomics.resize(self.writes.len(), 0);
        let (knowledge, granules) =
            (self.knowledge(by), offset >> self.shift..(offset + by.size) >> self.shift);
        let own = |_| knowledge.now | lane as Tag;
        let follows = |tags: &[Tag]| knowledge.follows(&tags[granules.clone()], own);
        if !follows(&self.writes) || !follows(&self.reads) {
            return Admission::Refused;
        }
        if follows(&self.atomics) {
            self.atomics[granules].fill(own(0));
            return Admission::Admitted;
        }
        knowledge.merge(&mut self.atomics[granules], own);
        match self.atomic_kind {
            None => Admission::Refused,
            Some((_, None)) => Admission::Contended,
            Some(_) => Admission::Admitted,
        }
    }
}
