//! Fences, and the order that sequentially consistent ones take.

use warpsift_ir::{Fence, Order, ProxyFence, Scope};

use super::state::At;
use super::{Machine, Touch};
use crate::bits::ones;
use crate::code::Pc;
use crate::coverage::Reason;
use crate::order::{Channel, Channels, Epoch, Party, Release, Via, channels_of};

/// Up to this many lanes take their places in the order of fences one by one. More take one place
/// together, which gives less order and so can only add findings that some order would have.
const LANES_ORDERED_APART: u32 = 4;

/// The chooser's name for the order of fences.
const FENCE_ORDER: u64 = 2;

impl Machine<'_, '_> {
    pub(super) fn fence(&mut self, at: At, pc: Pc, lanes: u64, fence: &Fence) {
        let time = self.tick(at, lanes).time;
        self.disclaim_scopes(at, pc, lanes);
        if self.plan(at).target.lockstep && fence.scope >= Scope::Warp && fence.assumed.is_none() {
            self.warp_mut(at).convergence.fence(fence, lanes, time);
        }
        if fence.order.acquires() {
            self.party(at, lanes).acquire_fence(fence);
        }
        if fence.order == Order::SeqCst {
            let (scope, channels) = (fence.scope, channels_of(fence));
            let synchronises = self.plan(at).target.memory.sc_fences_synchronise;
            if lanes.count_ones() <= LANES_ORDERED_APART {
                for lane in ones(lanes) {
                    self.take_place_in_fence_order(at, 1 << lane, scope, channels, synchronises);
                }
            } else {
                self.take_place_in_fence_order(at, lanes, scope, channels, synchronises);
                self.take_place_in_fence_order(at, lanes, scope, channels, false);
            }
        }
        if fence.order.releases() {
            Party { time, ..self.party(at, lanes) }.release_fence(fence);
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
        self.detector.depend_if(self.fences_ordered > 1, Reason::FenceOrder);
        let time = self.ctas[at.slot].state.time;
        let warp = &mut self.ctas[at.slot].warps[at.warp];
        let (who, own, order, topology) = (
            warp.order.who,
            warp.order.own_past(lanes, time),
            &mut self.fence_order,
            self.topology,
        );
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
                covers: warpsift_ir::Covers::Everything,
            };
            order.publish(topology, who, lanes, &release, Via::GlobalFlag);
        }
        order.forget_finished(|cta| self.slots.contains_key(&cta));
    }

    pub(super) fn proxy_fence(&mut self, at: At, pc: Pc, lanes: u64, fence: ProxyFence) {
        let epoch = self.tick(at, lanes);
        match fence {
            ProxyFence::Async(spaces) => self.party(at, lanes).async_proxy_fence(spaces),
            ProxyFence::TensorMapRelease(scope) => {
                let party = &mut self.ctas[at.slot].party(self.topology, at.warp, lanes);
                self.detector.maps.release(party, scope)
            }
            ProxyFence::TensorMapAcquire(scope, map) => {
                self.acquire_tensor_maps(at, pc, epoch, scope, map.as_ref())
            }
        }
    }

    /// A barrier or a fence that claims not to touch some alias scopes lies inside them (N6).
    pub(super) fn disclaim_scopes(&mut self, at: At, pc: Pc, lanes: u64) {
        let Some(aliases) = &self.plan(at).code.sites[pc as usize].aliases else { return };
        let now = self.tick(at, lanes);
        for (lanes, view) in self.ctas[at.slot].warps[at.warp].order.views.among(lanes) {
            let now = Epoch { lanes, ..now };
            aliases
                .apart_from
                .iter()
                .for_each(|&scope| self.detector.restrict_scopes.disclaim(scope, now, view));
        }
    }
}
