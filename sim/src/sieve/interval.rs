//! Races in shared memory, between one CTA barrier and the next.
//!
//! An interval is a list of patterns and warp barriers. Whether it races depends on nothing else,
//! so each list is checked byte by byte once, and after that only looked up.

use std::ops::Range;

use hashbrown::HashSet;
use smallvec::SmallVec;

use super::footprint::hull;
use super::lanes::Lanes;
use super::order::{Cell, Kind, MAX_TIME, Order};
use super::pattern::{PatternId, Patterns};
use super::{Doubt, Proved, doubt_unless};
use crate::code::Pc;

/// A longer interval is checked in parts, and not remembered.
pub const MAX_EVENTS: usize = 1 << 14;
const MAX_REMEMBERED_EVENTS: usize = 1 << 17;

/// Stores of equal bytes by one run of one step. Each such event is a class of its own.
pub const EQUAL_THIS_TIME: Kind = Kind::Joint(0);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Event {
    /// `by_warp`: any lane of a warp may touch the bytes of each (W5).
    Access {
        pattern: PatternId,
        kind: Kind,
        by_warp: bool,
    },
    EveryWarpMeets,
    LanesMeet {
        first: u16,
        members: u64,
    },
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
    /// Its earlier part has been checked and lies in the cells.
    is_continued: bool,
    proved: HashSet<Box<[Event]>>,
    proved_events: usize,
    /// Steps that seemed to race only because they were widened.
    pub exact_steps: Vec<Pc>,
    order: Order,
    cells: Vec<Cell>,
    /// A cell stands for this power of two of bytes, which no access splits.
    cell_shift: u32,
}

impl Interval {
    pub fn new(warp_width: usize, cell_bytes: usize) -> Self {
        Interval {
            events: Vec::new(),
            widened: Vec::new(),
            has_write: false,
            is_continued: false,
            proved: HashSet::new(),
            proved_events: 0,
            exact_steps: Vec::new(),
            order: Order::new(warp_width),
            cells: Vec::new(),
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

    /// Checks what has happened so far, to make room; the interval goes on.
    pub fn check_part(&mut self, patterns: &Patterns) -> Proved {
        self.is_continued = true;
        let is_ordered = self.replay(patterns, true, |_, _| true);
        self.events.clear();
        self.widened.clear();
        doubt_unless(is_ordered, Doubt::Race)?;
        doubt_unless(self.order.now() < MAX_TIME, Doubt::Limit)
    }

    #[inline]
    pub fn close(&mut self, patterns: &Patterns) -> Proved {
        if self.is_continued {
            self.check_part(patterns)?;
            self.order.cta_meets();
        } else if self.has_write && !self.is_known(patterns) {
            self.prove(patterns)?;
        }
        self.events.clear();
        self.widened.clear();
        (self.has_write, self.is_continued) = (false, false);
        Ok(())
    }

    /// A lone access was held to be disjoint, or equal, when it was made.
    #[inline]
    fn is_known(&self, patterns: &Patterns) -> bool {
        self.events.len() == 1
            || (patterns.passing() == 0 && self.proved.contains(&self.events[..]))
    }

    fn prove(&mut self, patterns: &Patterns) -> Proved {
        let contested = Contested::new(&self.events, patterns);
        let mut attempt = |exact| {
            let is_ordered = self.replay(patterns, exact, |kind, bytes| contested.has(kind, bytes));
            self.order.cta_meets();
            is_ordered
        };
        if !attempt(false) {
            doubt_unless(attempt(true), Doubt::Race)?;
            self.exact_steps.extend(self.widened.iter().map(|widened| widened.pc));
            self.exact_steps.sort_unstable();
            self.exact_steps.dedup();
        } else if patterns.passing() == 0 && self.proved_events < MAX_REMEMBERED_EVENTS {
            self.proved_events += self.events.len();
            self.proved.insert(self.events[..].into());
        }
        doubt_unless(self.order.now() < MAX_TIME, Doubt::Limit)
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
            let (pattern, kind, by_warp) = match event {
                Event::Access { pattern, kind, by_warp } => (patterns.get(pattern), kind, by_warp),
                Event::EveryWarpMeets => {
                    order.every_warp_meets();
                    return true;
                }
                Event::LanesMeet { first, members } => {
                    order.lanes_meet(first.into(), members);
                    return true;
                }
            };
            let own_lanes = widened.next_if(|widened| widened.event == index);
            if !matters(kind, &pattern.hull) {
                return true;
            }
            let kind = if kind == EQUAL_THIS_TIME { Kind::Joint(order.tick()) } else { kind };
            self.cells.resize(self.cells.len().max(pattern.hull.end >> shift), Cell::default());
            own_lanes.map_or(&pattern.places.lanes, |widened| &widened.lanes).iter().all(|lane| {
                let stamp = if by_warp { order.of_warp_around(lane) } else { order.of_lane(lane) };
                let bytes = pattern.bytes_of(lane);
                let cells = &mut self.cells[bytes.start >> shift..bytes.end >> shift];
                cells.iter_mut().all(|cell| cell.touch(order, kind, stamp))
            })
        })
    }
}

/// For each kind of access in an interval: the hull of its bytes, and how many events have it.
struct Contested(SmallVec<[(Kind, Range<usize>, usize); 4]>);

impl Contested {
    fn new(events: &[Event], patterns: &Patterns) -> Self {
        let mut kinds = SmallVec::<[(Kind, Range<usize>, usize); 4]>::new();
        for event in events {
            let Event::Access { pattern, kind, .. } = *event else { continue };
            let bytes = &patterns.get(pattern).hull;
            match kinds.iter_mut().find(|known| known.0 == kind) {
                Some((_, all, count)) => (*all, *count) = (hull(all, bytes), *count + 1),
                None => kinds.push((kind, bytes.clone(), 1)),
            }
        }
        Contested(kinds)
    }

    /// Whether another event may conflict with one of this kind on these bytes.
    fn has(&self, kind: Kind, bytes: &Range<usize>) -> bool {
        let excludes_itself = kind == Kind::Write || kind == EQUAL_THIS_TIME;
        self.0.iter().any(|(other, theirs, count)| {
            let conflicts = *other != kind || (excludes_itself && *count > 1);
            conflicts && theirs.start < bytes.end && bytes.start < theirs.end
        })
    }
}
