//! Which tensor maps each CTA has acquired, and which reads of maps have ended (A15).
//!
//! An acquire serves one map in one CTA, so it is kept here and not in a lane's view.

use warpsift_ir::Scope;

use super::clash::{Clash, Verdict};
use super::*;
use crate::bits::lowest;
use crate::order::{Clock, Party};

/// A line of memory that holds part of a map.
type MapLine = (MemoryId, usize);

/// What fences of one kind knew, by who ran them and with which scope, in order of time.
#[derive(Default)]
struct Trails<T>(HashMap<(Epoch, Scope), Vec<(u32, T)>>);

impl<T> Trails<T> {
    fn push(&mut self, epoch: Epoch, scope: Scope, known: T) {
        self.0.entry((Epoch { time: 0, ..epoch }, scope)).or_default().push((epoch.time, known));
    }

    /// The last fence of each trail that comes before a step with this view. It stands for the
    /// earlier ones.
    fn before(&self, step: Epoch, view: &View) -> impl Iterator<Item = (Epoch, Scope, &T)> {
        self.0.iter().filter_map(move |(&(by, scope), trail)| {
            let is_own = (by.cta, by.agent) == (step.cta, step.agent) && by.lanes & step.lanes != 0;
            let is_known = |time| view[Channel::Global].unknown(Epoch { time, ..by }) != by.lanes;
            let count = trail.partition_point(|&(time, _)| is_own || is_known(time));
            trail[..count].last().map(|(_, known)| (by, scope, known))
        })
    }
}

#[derive(Clone, Default)]
struct Acquire {
    /// The writes that releases have brought to it.
    released: Clock,
    /// More of them, of which only those of its own device count.
    released_on_device: Clock,
    /// All that happens before it. The end of a launch releases what the launch wrote.
    known: Clock,
}

/// The fences of one cluster.
#[derive(Default)]
struct Fences {
    releases: Trails<Clock>,
    /// By CTA and line. With no line, they acquire every map.
    acquires: HashMap<(u32, Option<MapLine>), Trails<Acquire>>,
}

#[derive(Default)]
pub struct TensorMaps {
    clusters: HashMap<u32, Fences>,
    /// By a copy's read of its map, the copy's landings on mbarriers.
    landings: HashMap<Epoch, SmallVec<[Epoch; 1]>>,
}

impl TensorMaps {
    pub fn release(&mut self, party: &mut Party, scope: Scope) {
        for (warp, lanes) in party.members() {
            let own = warp.own_past(lanes, party.time);
            let fences = self.clusters.entry(warp.who.cluster).or_default();
            for (lanes, view) in warp.views.among(lanes) {
                let writes = view[Channel::Global].with(warp.who.cta, &own);
                fences.releases.push(warp.epoch(lanes, party.time), scope, writes);
            }
        }
        party.cross_proxy([
            (scope >= Scope::Device, Channel::Global, Channel::MapReleased),
            (scope == Scope::System, Channel::Global, Channel::MapReleasedToSystem),
        ]);
    }

    /// The lanes that have run just the releases that this one has.
    fn lanes_that_released_alike(&self, who: Who, lane: usize) -> u64 {
        let trails =
            self.clusters.get(&who.cluster).into_iter().flat_map(|all| all.releases.0.keys());
        trails
            .filter(|(by, _)| (by.cta, by.agent) == (who.cta, who.agent()))
            .fold(u64::MAX, |alike, (by, _)| {
                alike & if by.lanes >> lane & 1 == 1 { by.lanes } else { !by.lanes }
            })
    }

    pub fn acquire(&mut self, party: &Party, scope: Scope, lines: &[Option<MapLine>]) {
        for (warp, mut left, view) in party.views() {
            while left != 0 {
                let alike = left & self.lanes_that_released_alike(warp.who, lowest(left));
                let (epoch, own) =
                    (warp.epoch(alike, party.time), warp.own_past(alike, party.time));
                self.acquire_alike(warp.who, epoch, scope, (view, &own), lines);
                left &= !alike;
            }
        }
    }

    /// The lanes must have released alike. `own` is their past.
    fn acquire_alike(
        &mut self,
        who: Who,
        epoch: Epoch,
        scope: Scope,
        (view, own): (&View, &CtaClock),
        lines: &[Option<MapLine>],
    ) {
        let fences = self.clusters.entry(who.cluster).or_default();
        let from =
            |least, channel| if scope >= least { view[channel].clone() } else { Clock::default() };
        let mut released = from(Scope::System, Channel::MapReleasedToSystem);
        for (by, its_scope, writes) in fences.releases.before(epoch, view) {
            if by.cta == who.cta || scope.min(its_scope) >= Scope::Cluster {
                released = released.join(writes);
            }
        }
        let acquire = Acquire {
            released,
            released_on_device: from(Scope::Device, Channel::MapReleased),
            known: view[Channel::Global].with(who.cta, own),
        };
        for &line in lines {
            fences.acquires.entry((who.cta, line)).or_default().push(epoch, scope, acquire.clone());
        }
    }

    /// The acquires of a line that come before a lane's step.
    fn acquires<'a>(
        &'a self,
        who: Who,
        step: Epoch,
        view: &'a View,
        line: MapLine,
    ) -> impl Iterator<Item = &'a Acquire> {
        let fences = self.clusters.get(&who.cluster);
        [Some(line), None]
            .into_iter()
            .filter_map(move |line| fences?.acquires.get(&(who.cta, line)))
            .flat_map(move |trails| trails.before(step, view))
            .map(|(.., acquire)| acquire)
    }

    pub fn is_acquired(&self, who: Who, step: Epoch, view: &View, line: MapLine) -> bool {
        self.acquires(who, step, view, line).next().is_some()
    }

    /// Whether an acquire before a lane's step has brought it a write to a map.
    pub fn covers(
        &self,
        topology: &Topology,
        (who, step, view): (Who, Epoch, &View),
        line: MapLine,
        write: Epoch,
    ) -> bool {
        let is_on_device = topology.plan_of(write.cta).launch.device == who.device;
        self.acquires(who, step, view, line).any(
            |Acquire { released, released_on_device, known }| {
                let is_released =
                    released.knows(write) || (is_on_device && released_on_device.knows(write));
                topology.has_ended(known, write.cta) || (known.knows(write) && is_released)
            },
        )
    }

    pub fn land(&mut self, read: Epoch, landing: Epoch) {
        self.landings.entry(read).or_default().push(landing);
    }

    pub fn forget_cluster(&mut self, cluster: u32) {
        self.clusters.remove(&cluster);
    }
}

impl Detector<'_> {
    /// For a copy's read of its map, which the threads' order lets follow a write.
    pub(super) fn judge_map_use(&self, now: &Accessor, clash: &Clash) -> Verdict {
        let has_ended = |clock: &Clock| self.topology.has_ended(clock, clash.old.cta);
        let step = Epoch { agent: now.who.agent(), ..clash.new.epoch() };
        let write = Epoch { lanes: clash.old_lane, ..clash.old.epoch() };
        if self.maps.covers(
            self.topology,
            (now.who, step, now.view),
            (now.memory_id, now.line),
            write,
        ) {
            return Verdict::Fine;
        }
        let is_on_device = self.topology.plan_of(clash.old.cta).launch.device == now.who.device;
        let channel =
            if is_on_device { Channel::MapReleased } else { Channel::MapReleasedToSystem };
        let released = has_ended(&now.view[Channel::Global]) || self.knows(now, channel, clash);
        Verdict::Conflict(Cause::TensorMap { released }, None)
    }

    /// A copy that has landed is done with its map. A multicast reads once for all its CTAs.
    pub(super) fn has_seen_copy_land(&self, now: &Accessor, read: &Record) -> bool {
        let mut landings = self.maps.landings.get(&read.epoch()).into_iter().flatten();
        landings.any(|&landing| self.unknown(now, Channel::Global, landing) == 0)
    }
}
