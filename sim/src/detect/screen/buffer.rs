//! Admits a buffer's bytes if one thread alone touches each, or if only atomics of one kind do.
//!
//! A line remembers which bytes were touched and, while all its accesses agree on one, a rule. For
//! plain accesses, the rule is a way to share out the bytes among threads in order of their numbers.

use std::ops::Range;

use super::*;
use crate::bits::bitmap_words;
use crate::order::{Agent, Stamp};

/// The rule of a line whose bytes may not be touched again.
const NO_RULE: u64 = 0;
const ATOMICS: u64 = u64::MAX;
/// A thread's number within its CTA is its warp's and then its lane's.
const LANE_BITS: u32 = 6;
const THREAD_BITS: u32 = 12;
const SIZE_BITS: u32 = 7;

#[derive(Default)]
pub struct BufferScreen {
    /// The touched bytes of each line, and its rule.
    lines: Vec<[u64; 2]>,
    /// All lines outside this are untouched.
    used: Range<usize>,
    /// The size and the kind of every atomic.
    atomics: Option<(usize, Commutes)>,
    /// By element, until it is known that the schedule matters: the CTA of the last atomic, then its
    /// time and its thread.
    last_atomics: Vec<[u32; 2]>,
}

impl BufferScreen {
    /// Offsets are 32 bits wide.
    pub const MOST_BYTES: usize = u32::MAX as usize;

    pub fn clear(&mut self, bytes: usize) {
        let count = bytes.div_ceil(LINE_BYTES);
        if self.lines.len() == count {
            self.lines.get_mut(self.used.clone()).unwrap_or_default().fill([0; 2]);
        } else {
            self.lines = vec![[0; 2]; count];
        }
        (self.used, self.atomics, self.last_atomics) = (count..0, None, Vec::new());
    }

    /// Whether the bytes were untouched, and whether they were that or were touched by this rule.
    #[inline(always)]
    fn touch(&mut self, offset: usize, size: usize, rule: u64) -> (bool, bool) {
        let (mut is_first, mut is_admitted) = (true, true);
        for (line, bytes) in bitmap_words(offset..offset + size) {
            let [touched, held] = &mut self.lines[line];
            if *touched == 0 {
                self.used = self.used.start.min(line)..self.used.end.max(line + 1);
                *held = rule;
            } else if *held != rule {
                *held = NO_RULE;
            }
            is_first &= *touched & bytes == 0;
            is_admitted &= *touched & bytes == 0 || *held != NO_RULE;
            *touched |= bytes;
        }
        (is_first, is_admitted)
    }

    /// An access that `is_special` could conflict even with its own thread's.
    pub fn admits(&mut self, by: &Toucher, pieces: &[Piece], is_special: bool) -> bool {
        pieces.iter().all(|piece| self.admits_piece(by, piece, is_special))
    }

    #[inline]
    fn admits_piece(&mut self, by: &Toucher, piece: &Piece, is_special: bool) -> bool {
        let first = (u64::from(by.who.cta) << THREAD_BITS)
            + u64::from(by.who.warp) * by.plan.warp_width as u64
            + piece.first_lane() as u64;
        let mut is_admitted = piece.shape != Shape::Same || piece.lanes.is_power_of_two();
        piece.each_range(
            by.size,
            #[inline(always)]
            |lane, offset, length| {
                // Two accesses of one size that agree on this overlap only if one thread makes both.
                let origin = ((first + lane as u64) * by.size as u64).wrapping_sub(offset as u64);
                let rule = if is_special { NO_RULE } else { origin << SIZE_BITS | by.size as u64 };
                is_admitted &= self.touch(offset, length, rule).1;
            },
        );
        is_admitted
    }

    /// `is_decided` says that the run is already known to depend on its schedule.
    pub fn admit_atomic(
        &mut self,
        by: &Toucher,
        lane: usize,
        offset: usize,
        commutes: Commutes,
        is_decided: bool,
    ) -> Admission {
        let (is_first, is_admitted) = self.touch(offset, by.size, ATOMICS);
        let (size, kind) = *self.atomics.get_or_insert((by.size, commutes));
        if !is_admitted || size != by.size || (kind != commutes && !is_decided) {
            return Admission::Refused;
        }
        if is_decided || commutes.is_some() {
            self.last_atomics = Vec::new();
            return Admission::Admitted;
        }
        if by.time >> (u32::BITS - THREAD_BITS) != 0 {
            return Admission::Refused;
        }
        if self.last_atomics.is_empty() {
            self.last_atomics = vec![[0; 2]; self.lines.len() * LINE_BYTES / size];
        }
        let thread = u32::from(by.who.warp) << LANE_BITS | lane as u32;
        let now = [by.who.cta, by.time << THREAD_BITS | thread];
        let [cta, last] = std::mem::replace(&mut self.last_atomics[offset / size], now);
        let (time, other) = (last >> THREAD_BITS, last % (1 << THREAD_BITS));
        let agent = Agent((other >> LANE_BITS) as u16);
        let stamp = Stamp { lanes: 1 << (other % (1 << LANE_BITS)), cta, time, agent };
        if is_first || (cta, other) == (by.who.cta, thread) || by.clock.knows(stamp) {
            Admission::Admitted
        } else {
            Admission::Contended
        }
    }
}
