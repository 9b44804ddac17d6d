//! Races in shared memory that barriers of the whole CTA and of warps do not rule out.
//!
//! Each cell holds its last write, and the accesses since then that do not conflict with one
//! another. What the barriers leave open is asked of the lanes' views.

use warpsift_arith::CHUNK_LANES;

use super::clocks::Views;
use super::epochs::{Epoch, Kind, Order};
use super::lanes::{Lanes, MAX_THREADS, by_warp};
use super::pattern::Pattern;
use crate::bits::{low_bits, ones};
use crate::order::{self, Agent, Channel, View};

/// Unordered groups of readers that a cell tells apart, beside the latest. More are merged.
const OLDER: usize = 3;
const READS: u32 = u32::MAX;

#[derive(Clone, Copy, Default)]
struct Cell {
    write: Epoch,
    latest: Epoch,
    /// Of `latest` and the older ones: reads, or writes that commute.
    class: u32,
    older: u8,
}

pub struct Shadow {
    pub order: Order,
    cells: Vec<Cell>,
    /// By cell, once any needs it.
    older: Vec<[Epoch; OLDER]>,
    /// Epochs from before this time are of an earlier cluster.
    pub start: u32,
    /// The last class given to equal stores of one event.
    pub last_class: u32,
}

/// Epochs number the threads of the memory's own CTA first, and then those of the next ranks.
pub struct Witness<'a> {
    clocks: Views<'a>,
    owner: usize,
    /// The number of the first thread of the CTA that makes the accesses.
    first: usize,
    shift: u32,
    /// The warp last asked about, and the view that all its lanes have, if they have one.
    warp: (usize, Option<&'a View>),
    /// Epochs that this view knows whole, by a few bits of their time.
    known: [Epoch; 4],
}

impl<'a> Witness<'a> {
    pub fn new(clocks: Views<'a>, owner: usize, rank: usize) -> Self {
        let first = (rank + clocks.ctas() - owner) % clocks.ctas() * MAX_THREADS;
        Witness {
            clocks,
            owner,
            first,
            shift: clocks.setup.plan.warp_width.ilog2(),
            warp: (usize::MAX, None),
            known: Default::default(),
        }
    }

    fn rank_of(&self, thread: usize) -> usize {
        (self.owner + thread / MAX_THREADS) % self.clocks.ctas()
    }

    #[inline(always)]
    fn precedes(&mut self, old: Epoch, new: Epoch) -> bool {
        let known = self.known[old.time as usize % 4];
        let is_known =
            (known.time == old.time) & (known.first <= old.first) & (old.last <= known.last);
        (is_known && usize::from(new.first) >> self.shift == self.warp.0)
            || self.ask_views(old, new)
    }

    #[inline(never)]
    fn ask_views(&mut self, old: Epoch, new: Epoch) -> bool {
        let (plan, clocks, shift) = (self.clocks.setup.plan, self.clocks, self.shift);
        if !clocks.setup.orders_shared {
            return false;
        }
        let (rank, threads) = (
            self.rank_of(self.first),
            usize::from(new.first) - self.first..usize::from(new.last) + 1 - self.first,
        );
        if self.warp.0 != usize::from(new.first) >> shift {
            let views = &clocks.warps(rank)[threads.start >> shift].views;
            let view = views.only();
            if std::mem::replace(&mut self.warp, (usize::from(new.first) >> shift, view)).1 == view
                && view.is_some()
            {
                return self.precedes(old, new);
            }
            self.known = Default::default();
        }
        let epochs = |old: Epoch| {
            by_warp(usize::from(old.first)..usize::from(old.last) + 1, plan.warp_width)
                .map(move |(warp, lanes)| (warp, lanes, old.time))
        };
        let epoch = |(warp, lanes, time): (usize, u64, u32)| {
            let (thread, cta) = (
                (warp << shift) % MAX_THREADS,
                clocks.first_cta + self.rank_of(warp << shift) as u32,
            );
            let exist = low_bits(plan.threads.saturating_sub(thread));
            order::Epoch { lanes: lanes & exist, cta, time, agent: Agent((thread >> shift) as u16) }
        };
        let widened = |within: usize| Epoch {
            first: old.first & !(within as u16 - 1),
            last: old.last | (within as u16 - 1),
            ..old
        };
        let is_known = |wide: &Epoch| {
            self.warp.1.is_some_and(|view| {
                epochs(*wide).map(epoch).all(|it| it.lanes == 0 || view[Channel::Shared].knows(it))
            })
        };
        match [MAX_THREADS, plan.warp_width].map(widened).into_iter().find(is_known) {
            Some(wide) => self.known[old.time as usize % 4] = wide,
            None => {
                return epochs(old).map(epoch).all(|it| {
                    clocks.all_follow(rank, (threads.clone(), new.time), Channel::Shared, it)
                });
            }
        }
        true
    }
}

fn hull(a: Epoch, b: Epoch) -> Epoch {
    Epoch { time: a.time.max(b.time), first: a.first.min(b.first), last: a.last.max(b.last) }
}

impl Shadow {
    pub fn new(warp_width: usize) -> Self {
        Shadow {
            order: Order::new(warp_width),
            cells: Vec::new(),
            older: Vec::new(),
            start: 0,
            last_class: 0,
        }
    }

    #[inline(always)]
    fn is_settled(&self, old: Epoch, new: Epoch) -> bool {
        let are_own = usize::from(old.last | new.last) < MAX_THREADS;
        (old.time < self.start) | if are_own { self.order.precedes(old, new) } else { false }
    }

    #[inline(always)]
    fn precedes(&self, old: Epoch, new: Epoch, witness: &mut Witness) -> bool {
        self.is_settled(old, new) || witness.precedes(old, new)
    }

    /// Records an access, and says whether it is ordered after all that it conflicts with.
    /// Accesses from `since` on have had no release between them.
    pub fn touch(
        &mut self,
        (pattern, shift): (&Pattern, u32),
        lanes: &Lanes,
        (kind, by_warp): (Kind, bool),
        since: u32,
        witness: &mut Witness,
    ) -> bool {
        self.cells.resize(self.cells.len().max(pattern.hull.end >> shift), Cell::default());
        let (mut is_ordered, count) = (true, pattern.bytes >> shift);
        let class = match kind {
            Kind::Read => Some(READS),
            Kind::Write => None,
            Kind::Joint(class) => Some(class),
        };
        for chunk in ones(pattern.places.shapes.all()) {
            for lane in ones(lanes.chunks()[chunk]).map(|lane| CHUNK_LANES * chunk + lane) {
                let thread = witness.first + lane;
                let new = if by_warp {
                    self.order.of_warp_around(thread)
                } else {
                    self.order.of_lane(thread)
                };
                let first = pattern.places.offset(lane) >> shift;
                for index in first..first + count {
                    is_ordered &= self.touch_cell(index, class, (new, since), witness);
                }
            }
        }
        is_ordered
    }

    #[inline(always)]
    fn touch_cell(
        &mut self,
        index: usize,
        class: Option<u32>,
        (new, since): (Epoch, u32),
        witness: &mut Witness,
    ) -> bool {
        let mut cell = self.cells[index];
        // Whoever follows the accesses since the last write follows that too. So does whoever follows
        // the latest of them, which helps when `write` is a hull of epochs.
        let (is_alike, has_latest) = (class == Some(cell.class), cell.latest.time >= self.start);
        let mut is_ordered = (!is_alike && has_latest)
            || self.precedes(cell.write, new, witness)
            || (has_latest && self.is_settled(cell.latest, new));
        if is_alike {
            if cell.latest.time >= since
                && usize::from(cell.latest.last ^ new.last) < MAX_THREADS
                && !self.is_settled(cell.latest, new)
            {
                cell.latest = hull(cell.latest, new);
            } else {
                if !self.is_settled(cell.latest, new) {
                    self.set_aside(index, &mut cell, new);
                }
                cell.latest = new;
            }
        } else {
            let mut all = Some(cell.latest).filter(|latest| latest.time >= self.start);
            is_ordered &= self.precedes(cell.latest, new, witness);
            for older in 0..usize::from(cell.older) {
                let older = self.older[index][older];
                is_ordered &= self.precedes(older, new, witness);
                all = all.map(|all| if older.time < self.start { all } else { hull(all, older) });
            }
            cell = match class {
                None => Cell { write: new, class: READS, ..Cell::default() },
                Some(class) => {
                    Cell { write: all.unwrap_or(cell.write), latest: new, class, older: 0 }
                }
            };
        }
        self.cells[index] = cell;
        is_ordered
    }

    /// Keeps a cell's latest epoch among the older ones, less those that it stands for.
    #[inline(never)]
    fn set_aside(&mut self, index: usize, cell: &mut Cell, new: Epoch) {
        self.older.resize(self.cells.len(), Default::default());
        let (latest, all, mut kept) = (cell.latest, self.older[index], 0);
        let is_covered = |old: &Epoch| latest.first <= old.first && old.last <= latest.last;
        for old in all[..usize::from(cell.older)].iter().filter(|old| !is_covered(old)) {
            if !self.is_settled(*old, new) {
                self.older[index][kept] = *old;
                kept += 1;
            }
        }
        let older = &mut self.older[index];
        older[kept.min(OLDER - 1)] =
            if kept == OLDER { hull(older[OLDER - 1], latest) } else { latest };
        cell.older = (kept + 1).min(OLDER) as u8;
    }
}
