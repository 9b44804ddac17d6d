//! Happens-before within a cluster, with barriers of a whole CTA or warp kept as bare times.
//!
//! Most kernels have no other order, and never touch a view. The views are told of those barriers
//! only when something else needs them.

use std::ops::{Deref, Range};

use warpsift_ir::{Address, Fence, ProxyFence, Scope, Spaces, TensorMap};

use super::global::Buffers;
use super::lanes::{Lanes, by_warp};
use super::run::LINE_BYTES;
use super::setup::Setup;
use super::{Cluster, Proved, RerunSetting};
use crate::bits::low_bits;
use crate::incident::MemoryId;
use crate::memory::{Location, Region};
use crate::order::{
    Agent, Channel, Channels, CtaClock, Epoch, Message, Party, Reading, View, WarpOrder, Who,
};

pub struct Clocks<'a> {
    pub setup: &'a Setup<'a>,
    /// The time of every access, until a step that synchronises takes it and starts the next.
    pub now: u32,
    /// As the topology numbers CTAs.
    pub first_cta: u32,
    /// By rank, then warp. They are of an earlier cluster until `is_started`.
    warps: Vec<WarpOrder>,
    is_started: bool,
    ctas: Vec<CtaFloors>,
    /// By rank and thread: a message that it has read, which the views have yet to be told of.
    unread: Vec<Option<(Reading, Message)>>,
    /// By rank: the lanes that have one.
    readers: Vec<Lanes>,
    /// Some of them acquire.
    has_acquires: bool,
}

#[derive(Clone, Copy, Default)]
struct CtaFloors {
    /// The times of its last barriers that ordered each space.
    shared_floor: u32,
    global_floor: u32,
    /// The last time that one of its steps took.
    synchronised: u32,
    /// Its views have yet to be told of those.
    is_behind: bool,
    /// Its lanes may know different things.
    is_uneven: bool,
}

/// The only way to read the views. One that is behind, or of an earlier cluster, could hide a race.
#[derive(Clone, Copy)]
pub struct Views<'a>(&'a Clocks<'a>);

impl<'a> Clocks<'a> {
    pub fn new(setup: &'a Setup<'a>) -> Self {
        let size = setup.plan.cluster_size as usize;
        let warp = |_| WarpOrder::default();
        let warps = (0..size * setup.plan.warps).map(warp).collect();
        let ctas = vec![CtaFloors::default(); size];
        Clocks {
            setup,
            now: 1,
            first_cta: 0,
            warps,
            is_started: false,
            ctas,
            unread: Vec::new(),
            readers: Vec::new(),
            has_acquires: false,
        }
    }

    pub fn begin(&mut self, cluster: u32) {
        let Setup { topology, launch, plan, .. } = *self.setup;
        self.first_cta = topology.first_cta(launch) + cluster * plan.cluster_size;
        self.is_started = false;
        self.readers.clear();
        let synchronised = self.tick();
        self.ctas.fill(CtaFloors { synchronised, ..CtaFloors::default() });
    }

    /// Returns the time that has just ended.
    #[inline(always)]
    pub fn tick(&mut self) -> u32 {
        self.now += 1;
        self.now - 1
    }

    /// Of one thread, now.
    pub fn epoch(&self, rank: usize, thread: usize) -> Epoch {
        let (width, cta) = (self.setup.plan.warp_width, self.first_cta + rank as u32);
        let agent = Agent((thread / width) as u16);
        Epoch { lanes: 1 << (thread % width), cta, time: self.now, agent }
    }

    pub fn ctas(&self) -> usize {
        self.ctas.len()
    }

    /// The time up to which a CTA's barriers have ordered its accesses to a space.
    pub fn floor(&self, rank: usize, space: Channel) -> u32 {
        if space == Channel::Shared {
            self.ctas[rank].shared_floor
        } else {
            self.global_floor(rank)
        }
    }

    pub fn global_floor(&self, rank: usize) -> u32 {
        self.ctas[rank].global_floor
    }

    /// The earliest time that an access since the CTA last synchronised can have.
    pub fn since_synchronised(&self, rank: usize) -> u32 {
        self.ctas[rank].synchronised + 1
    }

    pub fn is_uneven(&self, rank: usize) -> bool {
        self.ctas[rank].is_uneven
    }

    #[inline]
    pub fn views(&mut self) -> Views<'_> {
        self.settle();
        Views(self)
    }

    #[inline]
    fn settle(&mut self) {
        if !self.is_started || self.ctas.iter().any(|cta| cta.is_behind) {
            self.catch_up();
        }
        if self.has_acquires {
            self.read_all();
        }
    }

    /// Of a loop's polls only the last need count, as to leave one out only loses order.
    pub fn read_later(
        &mut self,
        (rank, thread): (usize, usize),
        reading: Reading,
        message: Message,
    ) {
        let index = rank * self.setup.plan.threads + thread;
        self.unread.resize(self.ctas.len() * self.setup.plan.threads, None);
        self.readers.resize(self.ctas.len(), Lanes::NONE);
        if self.unread[index].as_ref().is_some_and(|(last, _)| *last != reading) {
            self.read_now(rank, &Lanes::only(thread));
        }
        self.readers[rank].insert(thread);
        (self.unread[index], self.ctas[rank].is_uneven) = (Some((reading, message)), true);
        self.has_acquires |= reading.acquire.is_some();
    }

    #[inline(never)]
    pub fn read_all(&mut self) {
        self.has_acquires = false;
        (0..self.readers.len()).for_each(|rank| self.read_now(rank, &self.setup.threads));
    }

    #[inline]
    fn read_now(&mut self, rank: usize, lanes: &Lanes) {
        let Some(due) =
            self.readers.get(rank).map(|readers| *readers & *lanes).filter(|due| !due.is_empty())
        else {
            return;
        };
        let Setup { topology, plan, .. } = *self.setup;
        self.readers[rank] = self.readers[rank] - due;
        self.catch_up();
        for thread in due.iter() {
            let Some((reading, message)) = self.unread[rank * plan.threads + thread].take() else {
                continue;
            };
            let warp = &mut self.warps[rank * plan.warps + thread / plan.warp_width];
            Party::of_warp(topology, warp, 1 << (thread % plan.warp_width), 0)
                .read_message(reading, &message);
        }
    }

    #[inline(never)]
    fn catch_up(&mut self) {
        let Setup { topology, order, plan, .. } = *self.setup;
        if !std::mem::replace(&mut self.is_started, true) {
            for (cta, warps) in (self.first_cta..).zip(self.warps.chunks_mut(plan.warps)) {
                let who = topology.who(cta, Agent(0));
                for (warp, own) in (0..).zip(warps) {
                    let lanes = low_bits(
                        plan.warp_width.min(plan.threads - usize::from(warp) * plan.warp_width),
                    );
                    let fresh = WarpOrder::new(Who { warp, ..who }, lanes, &order.at_start);
                    *own = WarpOrder { barrier: own.barrier, ..fresh };
                }
            }
        }
        for rank in 0..self.ctas.len() {
            let CtaFloors { shared_floor, global_floor, is_behind, .. } = self.ctas[rank];
            self.ctas[rank].is_behind = false;
            if !is_behind {
                continue;
            }
            self.party_of(rank, &self.setup.threads, 0).update_views(|who, view| {
                let with = |view: &View, channels, floor| {
                    view.with(channels, who.cta, &CtaClock::up_to(floor))
                };
                let mut view = with(view, Channels::PRIMARY, shared_floor.min(global_floor));
                if shared_floor != global_floor {
                    let later =
                        if shared_floor > global_floor { Channel::Shared } else { Channel::Global };
                    let channels = Channels::of(&[later, Channel::Execution]);
                    view = with(&view, channels, shared_floor.max(global_floor));
                }
                match topology.uses.async_proxy {
                    true => view.plus(Channel::PastBarrier, &view[Channel::Execution]),
                    false => view,
                }
            });
        }
    }

    fn party_of(&mut self, rank: usize, lanes: &Lanes, time: u32) -> Party<'_> {
        let Setup { topology, plan, .. } = *self.setup;
        let warps = &mut self.warps[rank * plan.warps..][..plan.warps];
        Party { topology, warps, lanes: lanes.by_warp(plan.warp_width).collect(), time }
    }

    /// Lanes at a step that synchronises. Accesses that wait to be judged must have been.
    pub fn party(&mut self, rank: usize, lanes: &Lanes) -> Party<'_> {
        let time = self.take_time(rank);
        self.read_now(rank, lanes);
        self.party_of(rank, lanes, time)
    }

    /// Lanes at a step that only asks what they know.
    pub fn observe(&mut self, rank: usize, lanes: &Lanes) -> Party<'_> {
        self.settle();
        self.party_of(rank, lanes, self.now)
    }

    fn take_time(&mut self, rank: usize) -> u32 {
        self.settle();
        (self.ctas[rank].is_uneven, self.ctas[rank].synchronised) = (true, self.now);
        self.tick()
    }

    /// As [`Self::party`], for one thread.
    pub fn thread(&mut self, rank: usize, thread: usize) -> Party<'_> {
        let (&Setup { topology, plan, .. }, time) = (self.setup, self.take_time(rank));
        let warp = &mut self.warps[rank * plan.warps + thread / plan.warp_width];
        Party::of_warp(topology, warp, 1 << (thread % plan.warp_width), time)
    }

    /// All the threads of a CTA have met.
    #[inline(always)]
    pub fn cta_barrier(&mut self, rank: usize, spaces: Spaces) {
        if self.ctas[rank].is_uneven {
            self.level(rank, spaces);
        }
        let (time, cta) = (self.tick(), &mut self.ctas[rank]);
        cta.shared_floor = if spaces.shared { time } else { cta.shared_floor };
        cta.global_floor = if spaces.global { time } else { cta.global_floor };
        cta.synchronised = time;
        cta.is_behind = spaces != Spaces::NONE || cta.is_behind;
    }

    /// Lets each lane of a CTA know what any does.
    #[inline(never)]
    fn level(&mut self, rank: usize, spaces: Spaces) {
        let (channels, mut party) =
            (Channels::of_spaces(spaces), self.party(rank, &self.setup.threads));
        let known = party.past(channels);
        party.update_views(|_, view| {
            if spaces == Spaces::ALL { known.clone() } else { view.join(&known, channels) }
        });
        drop(party);
        self.ctas[rank].is_uneven = spaces != Spaces::ALL;
    }

    /// These whole warps have each met at a barrier of every space.
    #[inline]
    pub fn warp_barriers(&mut self, rank: usize, lanes: &Lanes) {
        let plan = self.setup.plan;
        for (warp, _) in lanes.by_warp(plan.warp_width) {
            self.warps[rank * plan.warps + warp].barrier = self.now;
        }
    }

    /// Lanes that wait for one another at a step have all run up to it (W2).
    pub fn meet(&mut self, rank: usize, parties: &[super::warps::Party]) {
        self.settle();
        let time = self.tick();
        for (warp, members) in parties {
            self.warps[rank * self.setup.plan.warps + warp.start / warp.len()].meeting =
                (time, *members);
        }
    }
}

impl<'a> Deref for Views<'a> {
    type Target = Clocks<'a>;

    fn deref(&self) -> &Clocks<'a> {
        self.0
    }
}

impl<'a> Views<'a> {
    pub fn warps(self, rank: usize) -> &'a [WarpOrder] {
        &self.0.warps[rank * self.setup.plan.warps..][..self.setup.plan.warps]
    }

    /// Whether a barrier of these whole warps would teach some lane more than its time.
    pub fn is_uneven_within(self, rank: usize, lanes: &Lanes) -> bool {
        self.ctas[rank].is_uneven
            && lanes.by_warp(self.setup.plan.warp_width).any(|(warp, lanes)| {
                let warp = &self.warps(rank)[warp];
                !warp.views.are_alike(lanes) || !warp.completed.is_empty()
            })
    }

    /// Whether each of some adjacent threads of a CTA follows an epoch at a time.
    pub fn all_follow(
        self,
        rank: usize,
        (threads, time): (Range<usize>, u32),
        channel: Channel,
        epoch: Epoch,
    ) -> bool {
        by_warp(threads, self.setup.plan.warp_width).all(|(warp, lanes)| {
            let warp = &self.warps(rank)[warp];
            warp.views.among(lanes).all(|(lanes, view)| {
                let unknown = self.setup.topology.unknown(&view[channel], epoch);
                unknown == 0 || warp.follows((lanes, time), Epoch { lanes: unknown, ..epoch })
            })
        })
    }
}

impl Cluster<'_> {
    /// As [`Clocks::views`], for a caller that also reads the rest of the cluster.
    #[inline]
    pub fn with_views(&mut self) -> (&Self, Views<'_>) {
        self.clocks.settle();
        (self, Views(&self.clocks))
    }

    /// The running CTA's lanes, at a step that synchronises.
    pub fn party(&mut self, lanes: &Lanes) -> Party<'_> {
        self.judge_logged_accesses();
        self.clocks.party(self.cta.rank, lanes)
    }

    /// Whether a release of this scope through a flag is followed. To ignore one only loses order.
    pub fn follows_releases(&self, scope: Scope) -> bool {
        let rerun_settings = self.setup.rerun_settings;
        (rerun_settings.contends_in_global || rerun_settings.contends_in_shared)
            && (scope >= Scope::Device || rerun_settings.follows_all_releases)
    }

    pub fn fence(&mut self, fence: &Fence, lanes: &Lanes) {
        if !(self.setup.summary.uses.phases || self.follows_releases(fence.scope)) {
            return;
        }
        self.cta.has_fenced |= fence.order.releases();
        let mut party = self.party(lanes);
        if fence.order.acquires() {
            party.acquire_fence(fence);
        }
        if fence.order.releases() {
            party.release_fence(fence);
        }
    }

    /// What is about to be released to other clusters cannot wait in an overlay.
    pub fn will_publish(&mut self) -> Proved {
        let rerun_settings = Vec::from_iter(self.uncommitted_buffers().map(RerunSetting::Recorded));
        self.learn_all(rerun_settings)
    }

    pub fn proxy_fence(&mut self, fence: &ProxyFence, lanes: &Lanes, memory: &Buffers) {
        match *fence {
            ProxyFence::Async(spaces) if self.setup.summary.uses.async_proxy => {
                self.clocks.party(self.cta.rank, lanes).async_proxy_fence(spaces)
            }
            ProxyFence::Async(_) => {}
            ProxyFence::TensorMapRelease(scope) => {
                self.maps.release(&mut self.clocks.party(self.cta.rank, lanes), scope);
            }
            ProxyFence::TensorMapAcquire(scope, map) => {
                self.acquire_maps(scope, map, lanes, memory)
            }
        }
    }

    fn acquire_maps(
        &mut self,
        scope: Scope,
        map: Option<Address>,
        lanes: &Lanes,
        memory: &Buffers,
    ) {
        let mut left = *lanes;
        while let Some(leader) = left.lowest() {
            let alike = map.map_or(left, |map| self.lanes_at(&map, leader, &left));
            let lines = match map.map(|map| self.locate(&map, leader, TensorMap::BYTES, memory)) {
                None => vec![None],
                Some(Some(Location { region: Region::Buffer(buffer), offset, .. })) => {
                    let lines =
                        offset / LINE_BYTES..(offset + TensorMap::BYTES).div_ceil(LINE_BYTES);
                    lines.map(|line| Some((MemoryId::Buffer(buffer as u32), line))).collect()
                }
                Some(_) => Vec::new(),
            };
            self.maps.acquire(&self.clocks.party(self.cta.rank, &alike), scope, &lines);
            left = left - alike;
        }
    }

    pub fn wait_for_earlier_launches(&mut self, lanes: &Lanes) {
        let order = self.setup.order;
        if order.overtakes.is_some() {
            self.party(lanes)
                .update_views(|_, view| view.join(&order.after_waiting, Channels::ALL));
            self.recorder = None;
        }
    }
}
