//! Fences, and what a strong read learns from the write that it observes.

use warpsift_ir::{Fence, Order, ProxyFence, Scope, Spaces};

use super::state::{At, Observed};
use super::{Machine, Touch};
use crate::bits::ones;
use crate::code::Pc;
use crate::order::{Channel, Channels, Message, Release, Stamp, Via, View};

/// Up to this many lanes take their places in the order of fences one by one. More take one place
/// together, which gives less order and so can only add findings that some order would have.
const LANES_ORDERED_APART: u32 = 4;

/// The chooser's name for the order of fences.
const FENCE_ORDER: u64 = 2;

/// What an acquire takes from a message that came in a certain way (G3).
fn wanted(channels: Channels, one_space: bool) -> impl Fn(Via) -> Channels {
    move |via| if one_space { channels & Channels::of_spaces(via.own_space()) } else { channels }
}

impl Machine<'_, '_> {
    pub(super) fn fence(&mut self, at: At, pc: Pc, lanes: u64, fence: &Fence) {
        let time = self.tick(at, lanes).time;
        self.disclaim_scopes(at, pc, lanes);
        let channels = if fence.barrier_init_only {
            Channels::of(&[Channel::BarrierInit])
        } else {
            Channels::of_spaces(fence.spaces)
        };
        let (who, assumed) = (self.warp(at).who, fence.assumed.is_some());
        if fence.order.acquires() {
            let order = &mut self.warp_mut(at).order;
            for (lanes, observed) in
                order.observed.among(lanes).filter(|(_, observed)| !observed.all.is_empty())
            {
                order.views.update(lanes, |_, view| {
                    observed.all.acquire(
                        view,
                        who,
                        fence.scope,
                        assumed,
                        wanted(channels, fence.one_space),
                    )
                });
            }
        }
        if fence.order == Order::SeqCst {
            let synchronises = self.plan(at).target.memory.sc_fences_synchronise;
            if lanes.count_ones() <= LANES_ORDERED_APART {
                ones(lanes).for_each(|lane| {
                    self.take_place_in_fence_order(
                        at,
                        1 << lane,
                        fence.scope,
                        channels,
                        synchronises,
                    )
                });
            } else {
                self.take_place_in_fence_order(at, lanes, fence.scope, channels, synchronises);
                self.take_place_in_fence_order(at, lanes, fence.scope, channels, false);
            }
        }
        if fence.order.releases() {
            let warp = self.warp_mut(at);
            let own = warp.own_past(lanes, time);
            for (lanes, view) in warp.order.views.among(lanes) {
                let Fence { scope, one_space, .. } = *fence;
                let release = Release {
                    view: view.clone(),
                    own: own.clone(),
                    only_at: None,
                    scope,
                    channels,
                    one_space,
                    assumed,
                };
                warp.order.releases.update(lanes, |_, releases| releases.with(release.clone()));
            }
        }
    }

    /// P22. Where such fences do not synchronise, they still keep a load from missing a write (G1).
    pub(super) fn take_place_in_fence_order(
        &mut self,
        at: At,
        lanes: u64,
        scope: Scope,
        channels: Channels,
        synchronises: bool,
    ) {
        if self.policy.is_exhaustive {
            self.chooser.touches(Touch { object: FENCE_ORDER, bytes: 0..1, writes: true });
        }
        self.fences_ordered += 1;
        self.detector.depends_on_schedule |= self.fences_ordered > 1;
        let time = self.ctas[at.slot].life.time;
        let warp = &mut self.ctas[at.slot].warps[at.warp];
        let (who, own, order, topology) =
            (warp.who, warp.own_past(lanes, time), &mut self.fence_order, self.topology);
        warp.order.views.update(lanes, |lanes, view| {
            let learnt = order.acquire(view, who, scope, false, |_| channels);
            if synchronises {
                return learnt;
            }
            let all = learnt[Channel::Shared]
                .join(&learnt[Channel::Global])
                .join(&learnt[Channel::Coherent]);
            view.plus(Channel::Coherent, &all.with(who.cta, &own.only(lanes)))
        });
        for (lanes, view) in warp.order.views.among(lanes) {
            let channels = if synchronises { channels } else { Channels::of(&[Channel::Coherent]) };
            let release = Release {
                view: view.clone(),
                own: own.clone(),
                only_at: None,
                scope,
                channels,
                one_space: false,
                assumed: false,
            };
            order.publish(topology, who, lanes, &release, Via::GlobalFlag);
        }
        order.forget_finished(|cta| self.slots.contains_key(&cta));
    }

    /// These lanes have read a message at a place, as an acquire of this scope or with none.
    pub(super) fn read_message(
        &mut self,
        at: At,
        lanes: u64,
        place: u64,
        message: Message,
        acquire: Option<(Scope, bool)>,
    ) {
        let (facts, all) = (self.facts, Channels::of_spaces(Spaces::ALL));
        let warp = self.warp_mut(at);
        let (who, order) = (warp.who, &mut warp.order);
        if let Some((scope, one_space)) = acquire {
            // An acquire also finishes the pattern that an earlier read of the same place began.
            for (lanes, observed) in order.observed.among(lanes) {
                let earlier =
                    observed.last.iter().filter(|(at, _)| *at == place).map(|(_, message)| message);
                for message in earlier.chain([&message]).filter(|message| !message.is_empty()) {
                    order.views.update(lanes, |_, view| {
                        message.acquire(view, who, scope, false, wanted(all, one_space))
                    });
                }
            }
        }
        if message.is_empty() {
            return;
        }
        if acquire.is_none() && facts.follows_loads {
            order.views.update(lanes, |_, view| {
                let would_know =
                    message.acquire(&View::default(), who, Scope::System, false, |_| all);
                view.plus(
                    Channel::Unacquired,
                    &would_know[Channel::Global].join(&would_know[Channel::Unacquired]),
                )
            });
        }
        if acquire.is_none_or(|(scope, one_space)| {
            facts.has_acquire_fence
                && (scope < Scope::Device
                    || one_space
                    || facts.acquire_scopes.contains(&Scope::System))
        }) {
            order.observed.update(lanes, |_, observed| {
                let mut all = observed.all.clone();
                if facts.has_acquire_fence {
                    all.observe(&message, who);
                }
                Observed { all, last: Some((place, message.clone())) }
            });
        }
    }

    pub(super) fn proxy_fence(&mut self, at: At, pc: Pc, lanes: u64, fence: ProxyFence) {
        use Channel::*;
        let stamp = self.tick(at, lanes);
        match fence {
            ProxyFence::Async(spaces) => {
                let paths =
                    [(spaces.shared, Shared, ProxyShared), (spaces.global, Global, ProxyGlobal)];
                self.cross_proxy(at, stamp, paths);
            }
            ProxyFence::TensorMapRelease(scope) => self.release_tensor_maps(at, stamp, scope),
            ProxyFence::TensorMapAcquire(scope, map) => {
                self.acquire_tensor_maps(at, pc, stamp, scope, map.as_ref())
            }
        }
    }

    /// Along each path that is fenced, passes what the stamp's lanes have done and what they know
    /// from one channel to another.
    pub(super) fn cross_proxy(
        &mut self,
        at: At,
        stamp: Stamp,
        paths: [(bool, Channel, Channel); 2],
    ) {
        let warp = self.warp_mut(at);
        let own = warp.own_past(stamp.lanes, stamp.time);
        warp.order.views.update(stamp.lanes, |_, view| {
            let fenced = paths.into_iter().filter(|&(is_fenced, ..)| is_fenced);
            fenced.fold(view.clone(), |view, (_, from, to)| {
                view.plus(to, &view[from].with(stamp.cta, &own))
            })
        });
    }

    /// A barrier or a fence that claims not to touch some alias scopes lies inside them (N6).
    pub(super) fn disclaim_scopes(&mut self, at: At, pc: Pc, lanes: u64) {
        let Some(aliases) = &self.plan(at).code.sites[pc as usize].aliases else { return };
        let now = self.tick(at, lanes);
        for (lanes, view) in self.ctas[at.slot].warps[at.warp].order.views.among(lanes) {
            let now = Stamp { lanes, ..now };
            aliases
                .apart_from
                .iter()
                .for_each(|&scope| self.detector.promises.disclaim(scope, now, view));
        }
    }
}
