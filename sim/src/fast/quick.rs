//! Proofs for an interval that will not come back, which cost less than a replay of each byte.

use std::ops::Range;

use smallvec::SmallVec;
use warpsift_arith::CHUNK_LANES;

use super::epochs::Kind;
use super::event::{EQUAL_THIS_TIME, Event};
use super::footprint::{Footprint, hull};
use super::pattern::{Pattern, Patterns};
use crate::bits::ones;

type Access<'a> = (&'a Pattern, Kind, bool);

pub struct QuickProofs {
    warp_width: usize,
    cell_shift: u32,
    /// By cell: a lane that writes it.
    writers: Vec<u16>,
}

impl QuickProofs {
    pub fn new(warp_width: usize, cell_bytes: usize) -> Self {
        QuickProofs { warp_width, cell_shift: cell_bytes.ilog2(), writers: Vec::new() }
    }

    /// Between warps that share no bytes, a barrier of every warp does what one of the CTA would.
    pub fn hold(&mut self, events: &[Event], patterns: &Patterns, contested: &Contested) -> bool {
        let warp_width = self.warp_width;
        let mut is_free_of_races = |events: &[Event], contested: &Contested| {
            let accesses = contested.accesses(events, patterns);
            are_disjoint_writes(accesses.clone()) || self.have_only_private_writes(accesses)
        };
        let is_barrier = |event: &Event| *event == Event::EveryWarpMeets;
        match events.iter().any(is_barrier)
            && warps_keep_apart(contested.accesses(events, patterns), warp_width)
        {
            true => events
                .split(is_barrier)
                .all(|part| is_free_of_races(part, &Contested::new(part, patterns))),
            false => is_free_of_races(events, contested),
        }
    }

    /// No lane touches what another writes.
    fn have_only_private_writes<'a>(
        &mut self,
        accesses: impl Iterator<Item = Access<'a>> + Clone,
    ) -> bool {
        const NOBODY: u16 = u16::MAX;
        let hulls = accesses.clone().map(|(pattern, ..)| pattern.hull.clone());
        let Some(all) = hulls.reduce(|a, b| hull(&a, &b)) else { return true };
        let shift = self.cell_shift;
        self.writers.resize(self.writers.len().max(all.end >> shift), NOBODY);
        let (writers, mut is_private) = (&mut self.writers[..], true);
        writers[all.start >> shift..all.end >> shift].fill(NOBODY);
        for (Pattern { places, bytes, .. }, ..) in
            accesses.clone().filter(|each| each.1 != Kind::Read)
        {
            for cell in 0..bytes >> shift {
                places.for_each(&places.lanes, |lane, at| {
                    writers[(at >> shift) + cell] = lane as u16
                });
            }
        }
        for (Pattern { places, bytes, .. }, _, by_warp) in accesses {
            for cell in 0..bytes >> shift {
                places.for_each(&places.lanes, |lane, at| {
                    let writer = writers[(at >> shift) + cell];
                    is_private &= (writer == lane as u16) | (writer == NOBODY);
                });
            }
            if by_warp || !is_private {
                return false;
            }
        }
        true
    }
}

/// As in a scatter. Each was held to have disjoint lanes when it was made.
fn are_disjoint_writes<'a>(mut accesses: impl Iterator<Item = Access<'a>> + Clone) -> bool {
    let mut written: Option<Footprint> = None;
    accesses.clone().all(|(_, kind, _)| kind == Kind::Write)
        && accesses.all(|(pattern, ..)| {
            let all = written.get_or_insert_with(|| Footprint::around(&pattern.hull));
            let is_new = !all.meets(pattern.footprint());
            all.extend(pattern.footprint());
            is_new
        })
}

/// Whether no byte lies between the lowest and the highest of one warp's access and of another's.
fn warps_keep_apart<'a>(accesses: impl Iterator<Item = Access<'a>>, warp_width: usize) -> bool {
    let Some(shift) = (warp_width / CHUNK_LANES).checked_ilog2() else { return false };
    let (mut stretches, mut latest) = (Vec::<(Range<usize>, usize)>::new(), [usize::MAX; 64]);
    for (Pattern { places, bytes, .. }, ..) in accesses {
        for chunk in ones(places.shapes.all()) {
            let (offsets, warp) = (places.offsets[chunk].0, chunk >> shift);
            let (low, high) =
                offsets.iter().fold((u32::MAX, 0), |(low, high), &at| (low.min(at), high.max(at)));
            let new = low as usize..high as usize + bytes;
            match stretches
                .get_mut(latest[warp])
                .filter(|(old, _)| old.start <= new.end && new.start <= old.end)
            {
                Some((old, _)) => *old = hull(old, &new),
                None => {
                    latest[warp] = stretches.len();
                    stretches.push((new, warp));
                }
            }
        }
    }
    stretches.sort_unstable_by_key(|(bytes, _)| bytes.start);
    let (mut end, mut owner) = (0, 0);
    stretches.into_iter().all(|(bytes, warp)| {
        let is_apart = warp == owner || bytes.start >= end;
        (end, owner) = (end.max(bytes.end), warp);
        is_apart
    })
}

/// Stretches of memory, each with a kind of access in an interval, and how many events have it.
pub struct Contested(SmallVec<[(Kind, Range<usize>, usize); 8]>);

impl Contested {
    pub fn new(events: &[Event], patterns: &Patterns) -> Self {
        const MOST_STRETCHES: usize = 32;
        let mut all = SmallVec::<[(Kind, Range<usize>, usize); 8]>::new();
        for event in events {
            let Event::Access { pattern, kind, .. } = *event else { continue };
            let (bytes, is_full) = (&patterns.get(pattern).hull, all.len() >= MOST_STRETCHES);
            let is_near =
                |old: &Range<usize>| is_full || (old.start < bytes.end && bytes.start < old.end);
            match all.iter_mut().rfind(|known| known.0 == kind && is_near(&known.1)) {
                Some((_, old, count)) => (*old, *count) = (hull(old, bytes), *count + 1),
                None => all.push((kind, bytes.clone(), 1)),
            }
        }
        Contested(all)
    }

    fn accesses<'a>(
        &self,
        events: &[Event],
        patterns: &'a Patterns,
    ) -> impl Iterator<Item = Access<'a>> + Clone {
        events.iter().filter_map(|event| match *event {
            Event::Access { pattern, kind, by_warp } => {
                Some((patterns.get(pattern), kind, by_warp))
                    .filter(|(it, ..)| self.has(kind, &it.hull))
            }
            Event::EveryWarpMeets | Event::LanesMeet { .. } => None,
        })
    }

    /// Whether another event may conflict with one of this kind on these bytes.
    pub fn has(&self, kind: Kind, bytes: &Range<usize>) -> bool {
        let (excludes_itself, mut alike) = (kind == Kind::Write || kind == EQUAL_THIS_TIME, 0);
        self.0
            .iter()
            .filter(|(_, theirs, _)| theirs.start < bytes.end && bytes.start < theirs.end)
            .any(|(other, _, count)| {
                alike += count;
                *other != kind || (excludes_itself && alike > 1)
            })
    }
}
