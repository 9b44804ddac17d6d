//! Races in shared memory, between one CTA barrier and the next.
//!
//! An interval is a list of patterns and warp barriers. Whether it races depends on nothing else,
//! so each list is checked byte by byte once, and after that only looked up. An interval with other
//! order in it is judged in parts, by the [`Shadow`].

use std::ops::Range;

use hashbrown::HashTable;
use warpsift_arith::CHUNK_LANES;

use super::epochs::{Cell, Kind, MAX_TIME, Order};
use super::event::{EQUAL_THIS_TIME, Event};
use super::lanes::Lanes;
use super::pattern::{Pattern, PatternId, Patterns};
use super::quick::{Contested, QuickProofs};
use super::shadow::{Shadow, Witness};
use crate::bits::ones;
use crate::code::Pc;

/// A longer interval is checked in parts, and not remembered.
pub const MAX_EVENTS: usize = 1 << 14;
const MAX_REMEMBERED_EVENTS: usize = 1 << 17;

/// Hashes only what mostly tells lists apart: their patterns.
#[inline(always)]
fn hash(events: &[Event]) -> u64 {
    let sum = events.iter().fold(0, |sum: u64, event| match *event {
        Event::Access { pattern, .. } => sum.rotate_left(11).wrapping_add(pattern.into()),
        Event::EveryWarpMeets => sum.rotate_left(1),
        Event::LanesMeet { first, members } => sum.rotate_left(5) ^ members ^ u64::from(first),
    });
    (sum ^ sum >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(20)
}

/// An access that stands in the list with a pattern of more lanes than it had.
struct Widened {
    event: usize,
    pc: Pc,
    lanes: Lanes,
}

pub struct Interval {
    pub events: Vec<Event>,
    widened: Vec<Widened>,
    has_write: bool,
    /// The cluster's time at each warp barrier among the events.
    times: Vec<u32>,
    /// Its earlier part has been checked and lies in the shadow.
    pub is_continued: bool,
    /// Lists with no race, with their hashes.
    proved: HashTable<(u64, Box<[Event]>)>,
    proved_events: usize,
    /// Steps that seemed to race only because they were widened.
    pub exact_steps: Vec<Pc>,
    order: Order,
    cells: Vec<Cell>,
    quick: QuickProofs,
    /// A cell stands for this power of two of bytes, which no access splits.
    cell_shift: u32,
}

impl Interval {
    pub fn new(warp_width: usize, cell_bytes: usize) -> Self {
        Interval {
            events: Vec::new(),
            widened: Vec::new(),
            has_write: false,
            times: Vec::new(),
            is_continued: false,
            proved: HashTable::new(),
            proved_events: 0,
            exact_steps: Vec::new(),
            order: Order::new(warp_width),
            cells: Vec::new(),
            quick: QuickProofs::new(warp_width, cell_bytes),
            cell_shift: cell_bytes.ilog2(),
        }
    }

    #[inline(always)]
    pub fn access(&mut self, pattern: PatternId, kind: Kind, by_warp: bool) {
        self.has_write |= kind != Kind::Read;
        self.events.push(Event::Access { pattern, kind, by_warp });
    }

    /// The access that comes next has only these lanes of its pattern.
    pub fn widen_next(&mut self, pc: Pc, lanes: &Lanes) {
        self.widened.push(Widened { event: self.events.len(), pc, lanes: *lanes });
    }

    pub fn warp_barrier(&mut self, event: Event, time: u32) {
        self.events.push(event);
        self.times.push(time);
    }

    /// Judges the events so far, which were made within these times. The interval goes on.
    pub fn replay_in_shadow(
        &mut self,
        patterns: &Patterns,
        shadow: &mut Shadow,
        times: Range<u32>,
        witness: &mut Witness,
    ) -> bool {
        let (mut widened, mut is_ordered) = (self.widened.iter().peekable(), true);
        let mut ends = self.times.iter().copied().chain([times.end]);
        ends.next().into_iter().for_each(|time| shadow.order.set_time(time));
        for (index, &event) in self.events.iter().enumerate() {
            let Some((pattern, mut kind, by_warp)) = event.apply(&mut shadow.order) else {
                ends.next().into_iter().for_each(|time| shadow.order.set_time(time));
                continue;
            };
            if kind == EQUAL_THIS_TIME {
                shadow.last_class = shadow.last_class % MAX_TIME + 1;
                kind = Kind::Joint(shadow.last_class);
            }
            let pattern = patterns.get(pattern);
            let lanes = widened
                .next_if(|it| it.event == index)
                .map_or(&pattern.places.lanes, |it| &it.lanes);
            is_ordered &= shadow.touch(
                (pattern, self.cell_shift),
                lanes,
                (kind, by_warp),
                times.start,
                witness,
            );
        }
        self.clear();
        self.is_continued = true;
        is_ordered
    }

    /// Says whether the events that are left are free of races.
    #[inline]
    pub fn close(&mut self, patterns: &Patterns) -> bool {
        let is_ordered = !self.has_write || self.is_known(patterns) || self.prove(patterns);
        self.clear();
        is_ordered
    }

    #[inline(always)]
    fn clear(&mut self) {
        self.events.clear();
        self.widened.clear();
        self.times.clear();
        (self.has_write, self.is_continued) = (false, false);
    }

    /// Whether the interval so far would have no race with these writes too, each after so many of
    /// its events. `trial` does the work.
    pub fn would_allow(
        &self,
        writes: &[(usize, PatternId)],
        trial: &mut Interval,
        patterns: &Patterns,
    ) -> bool {
        if self.is_continued {
            return false;
        }
        trial.events.clone_from(&self.events);
        for &(place, pattern) in writes.iter().rev() {
            trial
                .events
                .insert(place, Event::Access { pattern, kind: Kind::Write, by_warp: false });
        }
        trial.has_write = true;
        trial.close(patterns)
    }

    /// A lone access was held to be disjoint, or equal, when it was made.
    #[inline]
    fn is_known(&self, patterns: &Patterns) -> bool {
        let is_this = |(_, events): &(u64, Box<[Event]>)| **events == *self.events;
        self.events.len() == 1
            || (patterns.passing() == 0 && self.proved.find(hash(&self.events), is_this).is_some())
    }

    #[inline(never)]
    fn prove(&mut self, patterns: &Patterns) -> bool {
        let contested = Contested::new(&self.events, patterns);
        if patterns.passing() > 0 && self.quick.hold(&self.events, patterns, &contested) {
            return true;
        }
        let mut attempt = |exact| {
            let is_ordered = self.replay(patterns, exact, |kind, bytes| contested.has(kind, bytes));
            self.order.cta_meets();
            is_ordered
        };
        if !attempt(false) {
            if !attempt(true) {
                return false;
            }
            self.exact_steps.extend(self.widened.iter().map(|widened| widened.pc));
            self.exact_steps.sort_unstable();
            self.exact_steps.dedup();
        } else if patterns.passing() == 0 && self.proved_events < MAX_REMEMBERED_EVENTS {
            self.proved_events += self.events.len();
            let hash = hash(&self.events);
            self.proved.insert_unique(hash, (hash, self.events[..].into()), |known| known.0);
        }
        self.order.now() < MAX_TIME
    }

    /// Whether all the accesses that matter are ordered.
    fn replay(
        &mut self,
        patterns: &Patterns,
        exact: bool,
        matters: impl Fn(Kind, &Range<usize>) -> bool,
    ) -> bool {
        let mut widened = self.widened.iter().filter(|_| exact).peekable();
        let (order, shift) = (&mut self.order, self.cell_shift);
        self.events.iter().enumerate().all(|(index, &event)| {
            let Some((pattern, kind, by_warp)) = event.apply(order) else { return true };
            let pattern = patterns.get(pattern);
            let own_lanes = widened.next_if(|widened| widened.event == index);
            if !matters(kind, &pattern.hull) {
                return true;
            }
            let kind = if kind == EQUAL_THIS_TIME { Kind::Joint(order.tick()) } else { kind };
            self.cells.resize(self.cells.len().max(pattern.hull.end >> shift), Cell::default());
            let lanes = own_lanes.map_or(&pattern.places.lanes, |widened| &widened.lanes);
            let cells = (&mut self.cells[..], shift);
            // One loop for each kind, so that none tests it again for every lane.
            match kind {
                Kind::Read => touch_all(cells, order, pattern, lanes, Kind::Read, by_warp),
                Kind::Write => touch_all(cells, order, pattern, lanes, Kind::Write, by_warp),
                Kind::Joint(_) => touch_all(cells, order, pattern, lanes, kind, by_warp),
            }
        })
    }
}

#[inline(always)]
fn touch_all(
    (cells, shift): (&mut [Cell], u32),
    order: &Order,
    pattern: &Pattern,
    lanes: &Lanes,
    kind: Kind,
    by_warp: bool,
) -> bool {
    let (mut is_ordered, count) = (true, pattern.bytes >> shift);
    for chunk in ones(pattern.places.shapes.all()) {
        for lane in ones(lanes.chunks()[chunk]).map(|lane| CHUNK_LANES * chunk + lane) {
            let epoch = if by_warp { order.of_warp_around(lane) } else { order.of_lane(lane) };
            for cell in &mut cells[pattern.places.offset(lane) >> shift..][..count] {
                is_ordered &= cell.touch(order, kind, epoch);
            }
        }
    }
    is_ordered
}
