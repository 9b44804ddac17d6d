//! What the lanes of each warp know, and the rules by which fences and flags change that.
//!
//! A party is lanes of one CTA that run one instruction together: of one warp in the precise pass,
//! and of any number in the fast one. Each lane still acts for itself alone.

use smallvec::SmallVec;
use warpsift_ir::{Covers, Fence, Queue, Scope, Spaces};

use super::*;

#[derive(Default)]
pub struct WarpOrder {
    pub who: Who,
    pub views: Classes<View>,
    pub releases: Classes<Releases>,
    pub observed: Classes<Observed>,
    /// The copies that each lane has waited for.
    pub completed: CtaClock,
    /// The time and the lanes of the last step at which lanes waited for one another.
    pub meeting: (u32, u64),
    /// The time of a barrier of the whole warp, if its views have not been told of it. Leaving it
    /// out lets warps go on sharing one view.
    pub barrier: u32,
    /// What each lane knew at its last fence that acquires tensor memory (T14).
    pub at_tensor_fence: Classes<Option<View>>,
    /// Other threads' copies and products that run before some of each lane's own (T13).
    pub ahead_in_pipe: Classes<Option<View>>,
}

/// What relaxed reads have seen, for an acquire that follows them (P15).
#[derive(Clone, Default, PartialEq)]
pub struct Observed {
    pub all: Message,
    /// The last place read that had a message.
    last: Option<(u64, Message)>,
}

/// The scope of a release or an acquire, and whether it orders only its own space (G3).
pub type Strength = (Scope, bool);

/// How a message is read.
#[derive(Clone, Copy, PartialEq)]
pub struct Reading {
    pub place: u64,
    pub acquire: Option<Strength>,
    /// As [`crate::code::Site::can_be_passed`].
    pub can_be_passed: bool,
}

pub struct Party<'a> {
    pub topology: &'a Topology<'a>,
    pub warps: &'a mut [WarpOrder],
    /// An index into `warps`, and that warp's lanes. None is empty.
    pub lanes: SmallVec<[(usize, u64); 8]>,
    pub time: u32,
}

/// What an acquire takes from a message that came in a certain way (G3).
fn wanted(channels: Channels, one_space: bool) -> impl Fn(Via) -> Channels {
    move |via| if one_space { channels & Channels::of_spaces(via.own_space()) } else { channels }
}

/// The channels that a fence orders.
pub fn channels_of(fence: &Fence) -> Channels {
    match fence.barrier_init_only {
        true => Channels::of(&[Channel::BarrierInit]),
        false => Channels::of_spaces(fence.spaces),
    }
}

impl WarpOrder {
    pub fn new(who: Who, lanes: u64, view: &View) -> Self {
        WarpOrder {
            who,
            views: Classes::uniform(lanes, view.clone()),
            releases: Classes::uniform(lanes, Releases::default()),
            observed: Classes::uniform(lanes, Observed::default()),
            completed: CtaClock::default(),
            meeting: (0, 0),
            at_tensor_fence: Classes::default(),
            ahead_in_pipe: Classes::default(),
            barrier: 0,
        }
    }

    pub fn epoch(&self, lanes: u64, time: u32) -> Epoch {
        Epoch { lanes, cta: self.who.cta, time, agent: self.who.agent() }
    }

    /// What precedes these lanes' steps at a time, and is not in their views.
    pub fn own_past(&self, lanes: u64, time: u32) -> CtaClock {
        let mut own = self.completed.only(lanes);
        own.add(self.epoch(lanes, time));
        own.add(self.epoch(u64::MAX, self.barrier));
        own
    }

    /// The steps of this warp that have run before these lanes' own at `time`. A collective orders
    /// no memory, but no lane leaves it until all have come.
    pub fn ran_before(&self, lanes: u64, time: u32) -> CtaClock {
        let (mut ran, (met, members)) = (self.own_past(lanes, time), self.meeting);
        if members & lanes != 0 {
            ran.add(self.epoch(members, met));
        }
        ran
    }

    /// All that any of these lanes knows.
    pub fn joined_view(&self, lanes: u64) -> View {
        let views = self.views.among(lanes).map(|(_, view)| view.clone());
        views.reduce(|all, view| all.join(&view, Channels::ALL)).unwrap_or_default()
    }

    /// Whether an epoch precedes what each of these lanes does at a time, with no help from a view.
    pub fn follows(&self, (lanes, time): (u64, u32), old: Epoch) -> bool {
        let is_private = old.lanes == lanes && lanes.is_power_of_two();
        old.cta == self.who.cta
            && match old.agent == self.who.agent() {
                true => is_private || (old.time..time).contains(&self.barrier),
                false => is_private && self.completed.known(old.agent, old.time) & lanes != 0,
            }
    }

    /// Whether each of these lanes knows that a step has run.
    pub fn knows_ran(&self, lanes: u64, old: Epoch) -> bool {
        let is_own = (old.cta, old.agent) == (self.who.cta, self.who.agent());
        self.views.among(lanes).all(|(lanes, view)| {
            let unknown = view[Channel::Execution].unknown(old);
            let (met, members) = self.meeting;
            let has_met = old.time <= met && (unknown | lanes) & !members == 0;
            let is_private = unknown == lanes && lanes.is_power_of_two();
            unknown == 0 || (is_own && (old.time <= self.barrier || has_met || is_private))
        })
    }
}

impl<'a> Party<'a> {
    pub fn of_warp(topology: &'a Topology, warp: &'a mut WarpOrder, lanes: u64, time: u32) -> Self {
        let lanes = SmallVec::from_slice(&[(0, lanes)]);
        Party { topology, warps: std::slice::from_mut(warp), lanes, time }
    }

    /// Its first warp.
    pub fn who(&self) -> Who {
        self.warps[self.lanes[0].0].who
    }

    pub fn members(&self) -> impl Iterator<Item = (&WarpOrder, u64)> + Clone {
        self.lanes.iter().map(|&(warp, lanes)| (&self.warps[warp], lanes))
    }

    pub fn epochs(&self) -> impl Iterator<Item = Epoch> + Clone {
        self.members().map(|(warp, lanes)| warp.epoch(lanes, self.time))
    }

    /// Each class of its lanes, by warp.
    pub fn views(&self) -> impl Iterator<Item = (&WarpOrder, u64, &View)> {
        self.members().flat_map(|(warp, lanes)| {
            warp.views.among(lanes).map(move |(lanes, view)| (warp, lanes, view))
        })
    }

    /// Lanes that had one view get one view, unless a scope of one warp may set them apart.
    pub fn update_views(&mut self, change: impl Fn(Who, &View) -> View) {
        let mut last: Option<(View, View)> = None;
        for &(warp, lanes) in &self.lanes {
            let WarpOrder { who, views, .. } = &mut self.warps[warp];
            last = last.filter(|_| !self.topology.tells_warps_apart());
            views.update(lanes, |_, view| match &last {
                Some((before, after)) if before == view => after.clone(),
                _ => last.insert((view.clone(), change(*who, view))).1.clone(),
            });
        }
    }

    /// The distinct views of its lanes, each with what those lanes have done themselves.
    fn pasts(
        &self,
        past: impl Fn(&WarpOrder, u64) -> CtaClock,
    ) -> SmallVec<[(Who, &View, CtaClock); 1]> {
        let mut pasts = SmallVec::<[(Who, &View, CtaClock); 1]>::new();
        for (warp, lanes, view) in self.views() {
            let own = past(warp, lanes);
            match pasts.last_mut().filter(|_| !self.topology.tells_warps_apart()) {
                Some((_, known, all)) if *known == view => all.join(&own),
                _ => pasts.push((warp.who, view, own)),
            }
        }
        pasts
    }

    /// All that its lanes know or have done, on some channels.
    pub fn past(&self, channels: Channels) -> View {
        let pasts = self.pasts(|warp, lanes| warp.own_past(lanes, self.time));
        let views = pasts.iter().map(|(who, view, own)| {
            view.only(channels).with(channels & Channels::PRIMARY, who.cta, own)
        });
        views.reduce(|all, view| all.join(&view, Channels::ALL)).unwrap_or_default()
    }

    /// All that is known to have run.
    pub fn ran(&self) -> Clock {
        let pasts = self.pasts(|warp, lanes| warp.ran_before(lanes, self.time));
        let clocks =
            pasts.iter().map(|(who, view, own)| view[Channel::Execution].with(who.cta, own));
        clocks.reduce(|all, clock| all.join(&clock)).unwrap_or_default()
    }

    pub fn acquire_fence(&mut self, fence: &Fence) {
        let (channels, assumed) = (channels_of(fence), fence.assumed.is_some());
        for &(warp, lanes) in &self.lanes {
            let WarpOrder { who, views, observed, .. } = &mut self.warps[warp];
            for (lanes, seen) in observed.among(lanes).filter(|(_, seen)| !seen.all.is_empty()) {
                views.update(lanes, |_, view| {
                    let wanted = wanted(channels, fence.one_space);
                    seen.all.acquire(view, *who, fence.scope, assumed, wanted)
                });
            }
        }
    }

    /// The release waits in each lane for a flag or a barrier to carry it.
    pub fn release_fence(&mut self, fence: &Fence) {
        let Fence { scope, one_space, .. } = *fence;
        let (channels, assumed) = (channels_of(fence), fence.assumed.is_some());
        self.keep_release(|view, own| Release {
            view,
            own,
            only_at: None,
            scope,
            channels,
            one_space,
            assumed,
            covers: fence.covers,
        });
    }

    pub(super) fn keep_release(&mut self, release: impl Fn(View, CtaClock) -> Release) {
        for &(warp, lanes) in &self.lanes {
            let warp = &mut self.warps[warp];
            let (own, met) = (warp.own_past(lanes, self.time), warp.epoch(u64::MAX, warp.barrier));
            for (lanes, view) in warp.views.among(lanes) {
                // A lane publishes only its own part of `own`, but all of its view.
                let view = match met.time {
                    0 => view.clone(),
                    _ => view.with(Channels::PRIMARY, met.cta, &CtaClock::of(met)),
                };
                let release = release(view, own.clone());
                warp.releases.update(lanes, |_, releases| releases.with(release.clone()));
            }
        }
    }

    /// Adds its release fences to a message, and a release of its own if it has one. A flag has a
    /// `place`; a barrier has none.
    pub fn publish(
        &mut self,
        own: Option<Strength>,
        place: Option<u64>,
        via: Via,
        message: &mut Message,
    ) {
        for (warp, lanes) in self.members() {
            for (lanes, releases) in warp.releases.among(lanes) {
                for release in releases.carried_by(place) {
                    message.publish(self.topology, warp.who, lanes, release, via);
                }
            }
        }
        let Some((scope, one_space)) = own else { return };
        let channels = Channels::of_spaces(Spaces::ALL);
        let release = |view, own| Release {
            view,
            own,
            only_at: place,
            scope,
            channels,
            one_space,
            assumed: false,
            covers: Covers::Everything,
        };
        for (who, view, own) in self.pasts(|warp, lanes| warp.own_past(lanes, self.time)) {
            message.publish(self.topology, who, u64::MAX, &release(view.clone(), own), via);
        }
        let rules = &self.topology.plan_of(self.who().cta).target.memory;
        if place.is_some() && rules.release_covers_later_stores {
            self.keep_release(release);
        }
    }

    /// Its lanes have read a message at a place, with an acquire or with none.
    pub fn read_message(&mut self, reading: Reading, message: &Message) {
        let Reading { place, acquire, can_be_passed } = reading;
        let (uses, all) = (&self.topology.uses, Channels::of_spaces(Spaces::ALL));
        if let Some((scope, one_space)) = acquire {
            let take = |message: &Message, who, view: &View| {
                message.acquire(view, who, scope, false, wanted(all, one_space))
            };
            // An acquire also finishes the pattern that an earlier read of the same place began.
            for &(warp, lanes) in &self.lanes {
                let WarpOrder { who, views, observed, .. } = &mut self.warps[warp];
                for (lanes, seen) in observed.among(lanes) {
                    if let Some((_, earlier)) = seen.last.as_ref().filter(|last| last.0 == place) {
                        views.update(lanes, |_, view| take(earlier, *who, view));
                    }
                }
            }
            if !message.is_empty() {
                self.update_views(|who, view| take(message, who, view));
            }
        }
        if message.is_empty() {
            return;
        }
        if acquire.is_none() && !can_be_passed && uses.assumes_acquires() {
            self.update_views(|who, view| {
                let would = message.acquire(&View::default(), who, Scope::System, false, |_| all);
                let would = would[Channel::Global].join(&would[Channel::Unacquired]);
                view.plus(Channel::Unacquired, &would)
            });
        }
        let leaves_some = |(scope, one_space): Strength| {
            uses.acquire_fences
                && (scope < Scope::Device
                    || one_space
                    || uses.acquire_scopes.contains(&Scope::System))
        };
        if acquire.is_none_or(leaves_some) {
            for &(warp, lanes) in &self.lanes {
                let WarpOrder { who, observed, .. } = &mut self.warps[warp];
                observed.update(lanes, |_, seen| {
                    let mut all = seen.all.clone();
                    if uses.acquire_fences {
                        all.observe(message, *who);
                    }
                    Observed { all, last: Some((place, message.clone())) }
                });
            }
        }
    }

    /// Along each path that is fenced, passes what its lanes have done and what they know from one
    /// channel to another.
    pub fn cross_proxy(&mut self, paths: [(bool, Channel, Channel); 2]) {
        for &(warp, lanes) in &self.lanes {
            let warp = &mut self.warps[warp];
            let (own, cta) = (warp.own_past(lanes, self.time), warp.who.cta);
            warp.views.update(lanes, |_, view| {
                let fenced = paths.into_iter().filter(|&(is_fenced, ..)| is_fenced);
                fenced.fold(view.clone(), |view, (_, from, to)| {
                    view.plus(to, &view[from].with(cta, &own))
                })
            });
        }
    }

    pub fn async_proxy_fence(&mut self, spaces: Spaces) {
        use Channel::*;
        self.cross_proxy([
            (spaces.shared, Shared, ProxyShared),
            (spaces.global, Global, ProxyGlobal),
        ]);
    }

    /// A wait has completed these operations, once these steps of other warps had run.
    pub fn complete(&mut self, queue: Queue, operations: &CtaClock, ran: &CtaClock) {
        match queue {
            _ if operations.is_empty() => {}
            // These belong to lanes, so each knows only its own.
            Queue::Copy | Queue::Bulk | Queue::TensorPipe | Queue::TensorTransfer => {
                self.lanes.iter().for_each(|&(warp, _)| self.warps[warp].completed.join(operations))
            }
            Queue::Matrix | Queue::Warp => self.update_views(|who, view| {
                let view = view.with(Channels::PRIMARY, who.cta, operations);
                match ran.is_empty() {
                    true => view,
                    false => view.with(Channels::of(&[Channel::Execution]), who.cta, ran),
                }
            }),
        }
    }

    /// A barrier among the lanes of each warp (W1).
    pub fn warp_barrier(&mut self, fences: Spaces) {
        let channels = Channels::of_spaces(fences);
        for &(warp, lanes) in &self.lanes {
            let warp = &mut self.warps[warp];
            let (who, own) = (warp.who, warp.own_past(lanes, self.time));
            let known = warp.joined_view(lanes).with(channels & Channels::PRIMARY, who.cta, &own);
            if fences == Spaces::ALL {
                warp.views.set(lanes, known);
                continue;
            }
            let mut carried = Message::default();
            let mut party = Party::of_warp(self.topology, warp, lanes, self.time);
            party.publish(None, None, Via::Barrier, &mut carried);
            party.update_views(|_, view| view.join(&known, channels));
            party.observe_barrier(&carried, Scope::Warp, &known.only(channels));
        }
    }

    /// A barrier that leaves some space unfenced is a flag for the fences around it (G7).
    pub(super) fn observe_barrier(&mut self, carried: &Message, scope: Scope, known: &View) {
        for &(warp, lanes) in &self.lanes {
            let WarpOrder { who, observed, .. } = &mut self.warps[warp];
            observed.update(lanes, |_, seen| {
                let mut seen = seen.clone();
                seen.all.observe(carried, *who);
                seen.all.give(*who, scope, Via::Barrier, known.clone());
                seen
            });
        }
    }
}
