//! How closely each memory is watched: not at all, through a screen, or with a shadow.
//!
//! Each starts with the least that could do. When that proves too little, the lesson is kept and the
//! run starts again.

use warpsift_ir::Scope;

use super::address::Region;
use super::state::{At, Warp};
use super::{Halt, Machine};
use crate::bits::lowest;
use crate::detect::screen::{Admission, BufferScreen, MOST_WARPS, Piece, SharedScreen, Toucher};
use crate::detect::{LINE_BYTES, Record, Shadow, Strength, Traits};
use crate::order::Channel;
use crate::plan::Plan;

/// A buffer up to this size gets a shadow at its first plain write.
const SMALL_BUFFER: usize = 1 << 16;
/// A launch of up to this many threads costs less with shadows than with one more start.
const FEW_THREADS: usize = 32;
/// After so many runs have been void this many steps from their start, none takes that risk.
const LATE_FAILURES: u32 = 2;
const LATE: u64 = 1 << 20;
const TOUCHES_IN_AN_AGE: u32 = 1 << 17;
const HEAVY_BYTES: usize = 24 << 20;

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Watching {
    #[default]
    Untouched,
    /// It has only been read.
    Unwatched,
    Screened,
    Shadowed,
}

#[derive(Default)]
pub(super) struct Watcher<S> {
    pub watching: Watching,
    pub screen: S,
    pub shadow: Shadow,
}

/// The least that an access needs.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Need {
    Read,
    Write,
    Atomic,
    Shadow,
}

impl Need {
    pub fn of(writes: bool) -> Self {
        if writes { Need::Write } else { Need::Read }
    }
}

/// Whether launches are of a size that screens suit.
pub(super) fn suit_screens(plans: &[Plan]) -> bool {
    let is_large = |plan: &Plan| plan.threads * plan.ctas() as usize > FEW_THREADS;
    plans.iter().any(is_large) && plans.iter().all(|plan| plan.warps <= MOST_WARPS)
}

impl Warp {
    /// With what the lowest of these lanes knows of shared memory.
    #[inline(always)]
    pub fn toucher<'a>(
        &'a self,
        lanes: u64,
        plan: &'a Plan,
        time: u32,
        size: usize,
        writes: bool,
    ) -> Toucher<'a> {
        let clock = &self.order.views.of(lowest(lanes))[Channel::Shared];
        Toucher { who: self.who, all: self.all, plan, time, clock, size, writes }
    }
}

pub(super) enum Screen<'a> {
    Buffer(&'a mut BufferScreen),
    Shared(&'a mut SharedScreen),
}

impl Screen<'_> {
    /// A plain access `is_special` if it falls under a promise or bypasses coherence.
    #[inline(always)]
    pub fn admits(
        self,
        warp: &Warp,
        by: Toucher,
        lanes: u64,
        pieces: &[Piece],
        is_special: bool,
    ) -> bool {
        let views = &warp.order.views;
        match self {
            Screen::Buffer(screen) => screen.admits(&by, pieces, is_special),
            Screen::Shared(_) if is_special => false,
            Screen::Shared(screen) if views.are_alike(lanes) => screen.admits(&by, pieces),
            Screen::Shared(screen) => views.among(lanes).all(|(class, view)| {
                let parts: Vec<Piece> =
                    pieces.iter().filter_map(|piece| piece.only(class)).collect();
                screen.admits(&Toucher { clock: &view[Channel::Shared], ..by }, &parts)
            }),
        }
    }
}

impl Machine<'_, '_> {
    /// Whether to watch less than may turn out to be needed.
    fn may_gamble(&self) -> bool {
        self.options.screens
            && self.facts.suits_screens
            && !(self.policy.is_exhaustive || self.policy.plain_is_weak)
            && self.detector.lessons.late_failures < LATE_FAILURES
    }

    pub(super) fn start_watching_shared(&mut self, slot: usize, cta: u32, bytes: usize) {
        let is_screened = self.may_gamble() && !self.detector.lessons.shadows_shared;
        let Watcher { watching, screen, shadow } = &mut self.shareds[slot].watcher;
        if is_screened {
            *watching = Watching::Screened;
            SharedScreen::clear(screen, cta, bytes, self.facts.shared_granule);
        } else {
            *watching = Watching::Shadowed;
            shadow.clear(bytes);
        }
    }

    #[inline]
    fn watching(&self, region: Region) -> Watching {
        match region {
            Region::Shared(slot) => self.shareds[slot].watcher.watching,
            Region::Buffer(index) => self.buffers[index as usize].watching,
        }
    }

    /// Watches a memory closely enough for an access, and says how.
    #[inline]
    pub(super) fn watch_for(&mut self, region: Region, need: Need) -> Watching {
        let watching = self.watching(region);
        match (watching, need) {
            (Watching::Shadowed, _)
            | (Watching::Screened, Need::Read | Need::Write | Need::Atomic)
            | (Watching::Unwatched, Need::Read) => watching,
            _ => self.watch_closer(region, need),
        }
    }

    /// The write that gave these bytes their value, as far as that is known.
    pub(super) fn last_change(
        &mut self,
        region: Region,
        offset: usize,
        size: usize,
    ) -> Option<Record> {
        self.watch_for(region, Need::Shadow);
        let shadow = match region {
            Region::Shared(slot) => &mut self.shareds[slot].watcher.shadow,
            Region::Buffer(index) => &mut self.buffers[index as usize].shadow,
        };
        let last = shadow.line(offset / LINE_BYTES).last_change(offset, size);
        if let Region::Buffer(index) = region {
            self.touched_shadow(index);
        }
        last
    }

    /// Must follow every use of a line of a buffer's shadow.
    #[inline]
    pub(super) fn touched_shadow(&mut self, index: u32) {
        self.shadow_touches += 1;
        if self.buffers[index as usize].shadow.has_lost_track {
            self.detector.lessons.revisited.insert(index);
            self.start_again();
        }
    }

    /// Once the buffers' shadows are heavy, they forget the lines that have not been touched of late.
    pub(super) fn age_shadows(&mut self) {
        if self.shadow_touches < TOUCHES_IN_AN_AGE {
            return;
        }
        self.shadow_touches = 0;
        let (may_gamble, lessons) = (self.may_gamble(), &self.detector.lessons);
        let forgetful = (0..).zip(self.buffers.iter_mut()).filter(|(index, watcher)| {
            may_gamble
                && watcher.watching == Watching::Shadowed
                && !lessons.revisited.contains(index)
        });
        let shadows: Vec<&mut Shadow> = forgetful.map(|(_, watcher)| &mut watcher.shadow).collect();
        let is_heavy = shadows.iter().map(|shadow| shadow.weight()).sum::<usize>() > HEAVY_BYTES;
        shadows.into_iter().for_each(|shadow| shadow.age(is_heavy));
    }

    #[cold]
    fn watch_closer(&mut self, region: Region, need: Need) -> Watching {
        let index = match region {
            Region::Buffer(index) => index,
            Region::Shared(slot) => {
                self.detector.lessons.shadows_shared = true;
                self.start_watching_shared(slot, 0, self.bytes(region).len());
                self.start_again();
                return Watching::Shadowed;
            }
        };
        let (bytes, before) = (self.bytes(region).len(), self.buffers[index as usize].watching);
        let is_small = bytes <= SMALL_BUFFER;
        if before == Watching::Unwatched && !is_small {
            self.detector.lessons.written.insert(index);
            self.detector.must_restart = true;
        } else if before != Watching::Untouched {
            self.detector.lessons.shadowed.insert(index);
            self.start_again();
        }
        let lessons = &self.detector.lessons;
        let may_screen = self.may_gamble() && !lessons.shadowed.contains(&index);
        let suits_screen = need == Need::Atomic || (need != Need::Shadow && !is_small);
        let is_read_only = need == Need::Read && !lessons.written.contains(&index);
        let Watcher { watching, screen, shadow } = &mut self.buffers[index as usize];
        *watching = if is_read_only && !self.policy.is_exhaustive && (may_screen || !is_small) {
            Watching::Unwatched
        } else if may_screen && suits_screen && bytes <= BufferScreen::MOST_BYTES {
            screen.clear(bytes);
            Watching::Screened
        } else {
            *screen = BufferScreen::default();
            shadow.clear(bytes);
            Watching::Shadowed
        };
        *watching
    }

    /// Ends a run that has watched too little.
    fn start_again(&mut self) {
        self.detector.lessons.late_failures += u32::from(self.steps > LATE && !self.is_void);
        (self.is_void, self.halt) = (true, Some(Halt::Restart));
    }

    /// Shows a plain access that has gone the general way to its memory's screen.
    pub(super) fn screen_record(&mut self, at: At, region: Region, line: usize, record: &Record) {
        let is_plain = record.stamp() == self.stamp(at, record.lanes)
            && !record.traits.has(Traits::ATOMIC | Traits::ASYNC_PROXY | Traits::TENSOR_MAP);
        let (plan, warp) = (self.plan(at), &self.ctas[at.slot].warps[at.warp]);
        let screen = match region {
            Region::Buffer(index) => Screen::Buffer(&mut self.buffers[index as usize].screen),
            Region::Shared(slot) => Screen::Shared(&mut self.shareds[slot].watcher.screen),
        };
        let is_admitted = is_plain && {
            let pieces: smallvec::SmallVec<[Piece; 4]> = Piece::of_record(record, line).collect();
            let is_special = record.promises != 0 || record.traits.has(Traits::NON_COHERENT);
            let by =
                warp.toucher(record.lanes, plan, record.time, record.size.into(), record.writes());
            screen.admits(warp, by, record.lanes, &pieces, is_special)
        };
        if !is_admitted {
            self.watch_for(region, Need::Shadow);
        }
    }

    /// Whether a screen takes one lane's atomic, which neither releases nor acquires.
    pub(super) fn screens_atomic(
        &mut self,
        at: At,
        lanes: u64,
        (region, offset, size): (Region, usize, usize),
        strength: Strength,
    ) -> bool {
        let (least, channel) = match region {
            Region::Shared(_) => (Scope::Cta, Channel::Shared),
            Region::Buffer(_) => (Scope::Device, Channel::Global),
        };
        if strength.scope < least
            || self.launches.len() > 1
            || self.watch_for(region, Need::Atomic) != Watching::Screened
        {
            return false;
        }
        let (cta, lane) = (&self.ctas[at.slot], lowest(lanes));
        let warp = &cta.warps[at.warp];
        let clock = &warp.order.views.of(lane)[channel];
        let by = Toucher { clock, ..warp.toucher(lanes, self.plan(at), cta.life.time, size, true) };
        let (commutes, is_decided) = (strength.commutes, self.detector.depends_on_schedule);
        let admission = match region {
            Region::Shared(slot) => {
                self.shareds[slot].watcher.screen.admit_atomic(&by, lane, offset, commutes)
            }
            Region::Buffer(index) => self.buffers[index as usize]
                .screen
                .admit_atomic(&by, lane, offset, commutes, is_decided),
        };
        self.detector.depends_on_schedule |= admission == Admission::Contended;
        admission != Admission::Refused
    }
}
