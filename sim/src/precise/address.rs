//! From addresses to bytes: bounds, alignment, and the lifetime of another CTA's memory (R4, C3).

use warpsift_ir::Space;
use warpsift_ir::address::RANK_SHIFT;

use super::position::At;
use super::region::Target;
use super::{Context, restrictions};
use crate::Kind;
use crate::code::Pc;
use crate::incident::{Actor, MemoryId, Problem};
use crate::memory::Pointer;
use crate::order::{Epoch, Lifetime};

/// Where a lane's access goes, if it is aligned and in bounds.
#[inline]
pub(super) fn resolve(
    cx: &mut Context,
    at: At,
    pc: Pc,
    lane: usize,
    address: Pointer,
    size: usize,
    align: usize,
) -> Target {
    match cx.memory.locate(&cx.threads, at, address, size) {
        Some(target) if address.address as usize & (align - 1) == 0 => target,
        found => refuse(cx, at, pc, lane, address, size, found.map(|_| align)),
    }
}

#[cold]
pub(super) fn refuse(
    cx: &mut Context,
    at: At,
    pc: Pc,
    lane: usize,
    Pointer { space, address, variable }: Pointer,
    size: usize,
    align: Option<usize>,
) -> Target {
    let actors = [Some(cx.threads.actor(at, 1 << lane, pc)), None];
    let as_peers = Pointer { space: Space::Cluster, address, variable };
    if space == Space::Shared
        && align.is_none()
        && cx.memory.locate(&cx.threads, at, as_peers, size).is_some()
    {
        let text = format!(
            "an instruction that reaches only its own CTA's shared memory is given an address \
             in that of rank {}",
            address >> RANK_SHIFT
        );
        restrictions::break_rule(cx, at, pc, 1 << lane, Kind::InvalidOperation, &text);
        return Target::Nowhere;
    }
    let space = if space == Space::Cluster { Space::Shared } else { space };
    if let Some(align) = align {
        cx.detector.incidents.fault(Kind::Misaligned, None, actors, || Problem::Misaligned {
            address,
            align,
            space,
        });
        return Target::Nowhere;
    }
    let (cta, plan, buffers) =
        (cx.threads.warp(at).order.who.cta, cx.threads.plan(at), &cx.memory.global.buffers);
    cx.detector.incidents.fault(Kind::OutOfBounds, None, actors, || {
        // A shared address loses its rank, and a negative offset keeps its sign.
        let rank_bits = if space == Space::Shared { 32 - RANK_SHIFT } else { 0 };
        let offset = i64::from((address as i32) << rank_bits >> rank_bits);
        if let Some(placed) = plan.code.variable(space, variable) {
            let bounds = plan.bounds(space, variable);
            let (bytes, offset) = (bounds.len(), offset - bounds.start as i64);
            if offset < 0 || offset as usize + size > bytes {
                return Problem::Overrun { variable: placed.variable, bytes, offset, size };
            }
        }
        let within = match space {
            Space::Shared => Some((MemoryId::Shared(cta), plan.shared_bytes, offset)),
            Space::Global => {
                let offsets = (0..).zip(buffers.iter()).map(|(index, buffer)| {
                    (
                        MemoryId::Buffer(index),
                        buffer.bytes.len(),
                        address.wrapping_sub(buffer.address) as i64,
                    )
                });
                let distance = |&(_, bytes, offset): &(MemoryId, usize, i64)| {
                    offset.abs_diff(offset.clamp(0, bytes as i64))
                };
                offsets.min_by_key(distance).filter(|nearest| distance(nearest) < 1 << 36)
            }
            _ => None,
        };
        Problem::OutOfBounds { address, size, space, within }
    });
    Target::Nowhere
}

/// An access to a CTA's shared memory that is not its own warps', and so may outlive it (C3).
pub(super) fn visit(cx: &mut Context, at: At, slot: usize, epoch: Epoch, pc: Pc, lanes: u64) {
    if slot == at.slot && epoch.agent.is_warp() {
        return;
    }
    let target = cx.threads.ctas[slot].state.id;
    let early = Lifetime::too_early(&cx.threads.party(at, lanes), target);
    if let Some(Epoch { lanes, .. }) = early {
        report_dead_cta(cx, cx.threads.actor(at, lanes, pc), slot, true);
    }
    cx.memory.shareds[slot].lifetime.visit(epoch, pc);
}

pub(super) fn report_dead_cta(cx: &mut Context, actor: Actor, slot: usize, before_start: bool) {
    let cta = &cx.threads.ctas[slot];
    let target = cta.warps[0].order.who.cta - cx.threads.topology.first_cta(cta.launch);
    let actors = [Some(actor), cta.state.last_exit.filter(|_| !before_start)];
    cx.detector
        .incidents
        .fault(Kind::DeadCtaAccess, None, actors, || Problem::DeadCta { target, before_start });
}
