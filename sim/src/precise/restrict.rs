//! Tells the detector of `restrict` pointers and alias scopes (N4, N6).

use warpsift_ir::Address;

use super::Context;
use super::position::At;
use crate::bits::ones;
use crate::code::Pc;
use crate::detect::{Detector, Taint};
use crate::order::Epoch;

/// The `restrict` promises under which a lane's access falls (N4, N6), and the lanes that are in
/// the same instances of its alias scopes.
#[inline]
pub(super) fn restrict_scopes_of(
    cx: &mut Context,
    at: At,
    pc: Pc,
    lane: usize,
    address: &Address,
) -> (u32, u64) {
    if !cx.detector.restrict_scopes.exist() {
        return (0, u64::MAX);
    }
    let (mark, now) =
        (cx.threads.warp(at).mark(address.low, lane), cx.threads.epoch(at, 1 << lane));
    let scopes = cx.threads.plan(at).code.sites[pc as usize]
        .aliases
        .iter()
        .flat_map(|aliases| &aliases.within);
    let Detector { taints, restrict_scopes, .. } = &mut cx.detector;
    let based = taints.only(mark.set(), |taint| matches!(taint, Taint::RestrictScope(_)));
    let mut alike = u64::MAX;
    let scoped = taints.set_of(scopes.map(|&scope| {
        let (taint, lanes) = restrict_scopes.scope(scope, now);
        alike &= lanes;
        taint
    }));
    (taints.union_of_sets(based, scoped), alike)
}

/// A barrier or a fence that claims not to touch some alias scopes lies inside them (N6).
pub(super) fn disclaim_scopes(cx: &mut Context, at: At, pc: Pc, lanes: u64) {
    let Some(aliases) = &cx.threads.plan(at).code.sites[pc as usize].aliases else { return };
    let now = cx.threads.tick(at, lanes);
    for (lanes, view) in cx.threads.ctas[at.slot].warps[at.warp].order.views.among(lanes) {
        let now = Epoch { lanes, ..now };
        aliases
            .apart_from
            .iter()
            .for_each(|&scope| cx.detector.restrict_scopes.disclaim(scope, now, view));
    }
}

pub(super) fn begin_restrict(
    cx: &mut Context,
    at: At,
    lanes: u64,
    restrict_scope: warpsift_ir::RestrictScopeId,
    pointer: &[warpsift_ir::Operand],
    outputs: &[warpsift_ir::Reg],
) {
    let now = cx.threads.tick(at, lanes);
    let warp = &mut cx.threads.ctas[at.slot].warps[at.warp];
    for (lanes, view) in warp.order.views.clone().among(lanes) {
        let taint = cx.detector.restrict_scopes.begin(
            restrict_scope,
            Epoch { lanes, ..now },
            Some(view.clone()),
        );
        for lane in ones(lanes) {
            let mut value = warp.value(pointer, lane);
            value.marks[0] = cx.detector.taints.taint(value.marks[0], 0b1111, taint);
            warp.set_value(outputs, lane, &value);
        }
    }
}
