//! Which accesses of a CTA are surely ordered, by program order and barriers alone.
//!
//! Every answer errs towards "unordered": several accesses are summed up as the latest of their
//! times and the hull of their lanes, and a lane remembers only its last partial warp barrier.

use std::ops::Range;

use crate::bits::{low_bits, ones};

/// Times stay below the classes that [`Kind`] makes of other things.
pub const MAX_TIME: u32 = 1 << 29;

/// Accesses by some of the lanes `first..=last`, none later than `time`. Time zero is none.
#[derive(Clone, Copy, Default)]
pub struct Epoch {
    pub time: u32,
    pub first: u16,
    pub last: u16,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Read,
    Write,
    /// A write that commutes with the others of its class: equal stores, or reductions.
    Joint(u32),
}

impl Kind {
    pub fn equal_stores(pc: u32) -> Kind {
        Kind::Joint(1 << 30 | pc)
    }

    /// `is_narrow` if their scope leaves out some who can reach them.
    pub fn reductions(class: u16, is_narrow: bool) -> Kind {
        Kind::Joint(2 << 30 | u32::from(is_narrow) << 16 | u32::from(class))
    }

    /// Strong accesses to elements of this size, which do not race with one another.
    pub fn strong(bytes: usize) -> Kind {
        Kind::Joint(3 << 30 | bytes as u32)
    }
}

pub struct Order {
    now: u32,
    /// What came before this time is ordered before everything from now on.
    retired: u32,
    /// The same within each warp: for all of them, and for each.
    warps_retired: u32,
    warp_retired: Vec<u32>,
    /// By lane: the time and members of its last barrier with only a part of its warp.
    last_meeting: Vec<(u32, u64)>,
    has_warp_barriers: bool,
    warp_shift: u32,
}

/// What has touched a byte, or a few that are always touched together.
#[derive(Clone, Copy, Default)]
pub struct Cell {
    write: Epoch,
    read: Epoch,
    joint: Epoch,
    class: u32,
}

impl Order {
    pub fn new(warp_width: usize) -> Self {
        Order {
            now: 1,
            retired: 1,
            warps_retired: 0,
            warp_retired: Vec::new(),
            last_meeting: Vec::new(),
            has_warp_barriers: false,
            warp_shift: warp_width.ilog2(),
        }
    }

    pub fn now(&self) -> u32 {
        self.now
    }

    /// A time that has not been given out before. It stops at [`MAX_TIME`], where callers give up.
    pub fn tick(&mut self) -> u32 {
        self.now = MAX_TIME.min(self.now + 1);
        self.now
    }

    #[inline(always)]
    pub fn of_lane(&self, lane: usize) -> Epoch {
        Epoch { time: self.now, first: lane as u16, last: lane as u16 }
    }

    pub fn of_warp_around(&self, lane: usize) -> Epoch {
        let within = (1 << self.warp_shift) - 1;
        Epoch { time: self.now, first: lane as u16 & !within, last: lane as u16 | within }
    }

    pub fn cta_meets(&mut self) {
        (self.retired, self.has_warp_barriers) = (self.tick(), false);
    }

    /// For an order that keeps the time of its cluster.
    pub fn set_time(&mut self, now: u32) {
        self.now = now;
    }

    /// The CTA meets at this time of its cluster.
    #[inline(always)]
    pub fn retire(&mut self, now: u32) {
        (self.retired, self.has_warp_barriers) = (now + 1, false);
    }

    pub fn every_warp_meets(&mut self) {
        (self.warps_retired, self.has_warp_barriers) = (self.tick(), true);
    }

    /// A barrier of some lanes of the warp that starts at lane `first`.
    pub fn lanes_meet(&mut self, first: usize, members: u64) {
        let (time, width) = (self.tick(), 1 << self.warp_shift);
        self.has_warp_barriers = true;
        if members == low_bits(width) {
            let warp = first >> self.warp_shift;
            self.warp_retired.resize(self.warp_retired.len().max(warp + 1), 0);
            self.warp_retired[warp] = time;
        } else {
            self.last_meeting.resize(self.last_meeting.len().max(first + width), (0, 0));
            ones(members).for_each(|lane| self.last_meeting[first + lane] = (time, members));
        }
    }

    #[inline(always)]
    pub fn precedes(&self, old: Epoch, new: Epoch) -> bool {
        // Which of the first two holds is hard to predict, so there is no branch between them.
        (old.time < self.retired) | (old.first.min(new.first) == old.last.max(new.last))
            || (self.has_warp_barriers && self.precedes_in_warp(old, new))
    }

    #[inline(never)]
    fn precedes_in_warp(&self, old: Epoch, new: Epoch) -> bool {
        let warp = usize::from(old.first.min(new.first)) >> self.warp_shift;
        if warp != usize::from(old.last.max(new.last)) >> self.warp_shift {
            return false;
        }
        if old.time < self.warps_retired.max(self.warp_retired.get(warp).copied().unwrap_or(0)) {
            return true;
        }
        let lane = |thread: u16| usize::from(thread) - (warp << self.warp_shift);
        let needed = bits_of(lane(old.first)..lane(old.last) + 1);
        let meeting = self.last_meeting.get(usize::from(new.first));
        new.first == new.last
            && meeting.is_some_and(|&(time, members)| old.time < time && needed & !members == 0)
    }

    /// An epoch that stands for both: whatever follows it follows each.
    #[inline(always)]
    fn merge(&self, old: Epoch, new: Epoch) -> Epoch {
        if old.time.min(new.time) < self.retired {
            return if old.time < new.time { new } else { old };
        }
        let (first, last) = (old.first.min(new.first), old.last.max(new.last));
        Epoch { time: old.time.max(new.time), first, last }
    }

    /// The same, when the new access is happening now and so may follow the old ones.
    #[inline(always)]
    fn extend(&self, old: Epoch, new: Epoch) -> Epoch {
        if self.precedes(old, new) { new } else { self.merge(old, new) }
    }
}

#[inline(always)]
pub fn bits_of(range: Range<usize>) -> u64 {
    low_bits(range.len()) << range.start
}

impl Cell {
    /// With `equal_stores`, the write is one that more of that step's may join.
    pub fn new(read: Epoch, write: Epoch, equal_stores: Option<u32>) -> Self {
        match equal_stores.map(Kind::equal_stores) {
            Some(Kind::Joint(class)) => Cell { read, joint: write, class, ..Cell::default() },
            _ => Cell { read, write, ..Cell::default() },
        }
    }

    /// Records an access, and says whether it is ordered after all that it conflicts with.
    #[inline(always)]
    pub fn touch(&mut self, order: &Order, kind: Kind, new: Epoch) -> bool {
        match kind {
            Kind::Read => {
                self.read = order.extend(self.read, new);
                order.precedes(self.write, new) && order.precedes(self.joint, new)
            }
            Kind::Write => {
                let old = std::mem::replace(&mut self.write, new);
                order.precedes(old, new)
                    && order.precedes(self.read, new)
                    && order.precedes(self.joint, new)
            }
            Kind::Joint(class) => {
                if class != self.class {
                    self.end_joint_writes(order);
                }
                (self.class, self.joint) = (class, order.extend(self.joint, new));
                order.precedes(self.write, new) && order.precedes(self.read, new)
            }
        }
    }

    /// The step of a store that is about to join equal ones which do not precede it.
    #[inline(always)]
    pub fn unordered_equal_store(&self, order: &Order, kind: Kind, new: Epoch) -> Option<u32> {
        let pc = self.class & !(3 << 30);
        (kind == Kind::equal_stores(pc) && !order.precedes(self.joint, new)).then_some(pc)
    }

    /// No later write commutes with the joint writes so far.
    pub fn end_joint_writes(&mut self, order: &Order) {
        self.write = order.merge(std::mem::take(&mut self.joint), self.write);
    }
}
