//! Fences, and the order that sequentially consistent ones take.

use warpsift_ir::{Fence, Order, ProxyFence, Scope};

use super::position::At;
use super::{Context, restrict, tensor_maps};
use crate::bits::ones;
use crate::code::Pc;
use crate::coverage::Reason;
use crate::order::{Channel, Channels, Party, Release, Via, channels_of};

/// Up to this many lanes take their places in the order of fences one by one. More take one place
/// together, which gives less order and so can only add findings that some order would have.
const LANES_ORDERED_APART: u32 = 4;

/// The chooser's name for the order of fences.
const FENCE_ORDER: u64 = 2;

pub(super) fn run_fence(cx: &mut Context, at: At, pc: Pc, lanes: u64, fence: &Fence) {
    let time = cx.threads.tick(at, lanes).time;
    restrict::disclaim_scopes(cx, at, pc, lanes);
    if cx.threads.plan(at).target.lockstep && fence.scope >= Scope::Warp && fence.assumed.is_none()
    {
        cx.threads.warp_mut(at).convergence.fence(fence, lanes, time);
    }
    if fence.order.acquires() {
        depend_on_blind_reads(cx, at, lanes);
        cx.threads.party(at, lanes).acquire_fence(fence);
    }
    if fence.order == Order::SeqCst {
        let (scope, channels) = (fence.scope, channels_of(fence));
        let synchronises = cx.threads.plan(at).target.memory.sc_fences_synchronise;
        if lanes.count_ones() <= LANES_ORDERED_APART {
            for lane in ones(lanes) {
                take_place_in_fence_order(cx, at, 1 << lane, scope, channels, synchronises);
            }
        } else {
            take_place_in_fence_order(cx, at, lanes, scope, channels, synchronises);
            take_place_in_fence_order(cx, at, lanes, scope, channels, false);
        }
    }
    if fence.order.releases() {
        Party { time, ..cx.threads.party(at, lanes) }.release_fence(fence);
    }
}

/// These lanes are about to acquire what they have read.
pub(super) fn depend_on_blind_reads(cx: &mut Context, at: At, lanes: u64) {
    cx.detector.depend_if(cx.threads.warp(at).blind_readers & lanes != 0, Reason::StrongAccesses);
}

/// P22. Where such fences do not synchronise, they still keep a load from missing a write (G1).
pub(super) fn take_place_in_fence_order(
    cx: &mut Context,
    at: At,
    lanes: u64,
    scope: Scope,
    channels: Channels,
    synchronises: bool,
) {
    cx.steering.touch(FENCE_ORDER, 0..1, true);
    cx.memory.fences_ordered += 1;
    cx.detector.depend_if(cx.memory.fences_ordered > 1, Reason::FenceOrder);
    let time = cx.threads.ctas[at.slot].state.time;
    let warp = &mut cx.threads.ctas[at.slot].warps[at.warp];
    let (who, own, order, topology) = (
        warp.order.who,
        warp.order.own_past(lanes, time),
        &mut cx.memory.fence_order,
        cx.threads.topology,
    );
    warp.order.views.update(lanes, |lanes, view| {
        let learnt = order.acquire(view, who, scope, false, |_| channels);
        if synchronises {
            return learnt;
        }
        let all =
            learnt[Channel::Shared].join(&learnt[Channel::Global]).join(&learnt[Channel::Coherent]);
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
    order.forget_finished(|cta| cx.threads.slots.contains_key(&cta));
}

pub(super) fn proxy_fence(cx: &mut Context, at: At, pc: Pc, lanes: u64, fence: ProxyFence) {
    let epoch = cx.threads.tick(at, lanes);
    match fence {
        ProxyFence::Async(spaces) => cx.threads.party(at, lanes).async_proxy_fence(spaces),
        ProxyFence::TensorMapRelease(scope) => {
            let party = &mut cx.threads.ctas[at.slot].party(cx.threads.topology, at.warp, lanes);
            cx.detector.maps.release(party, scope)
        }
        ProxyFence::TensorMapAcquire(scope, map) => {
            tensor_maps::acquire_tensor_maps(cx, at, pc, epoch, scope, map.as_ref())
        }
    }
}
