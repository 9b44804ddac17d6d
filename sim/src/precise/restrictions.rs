//! The rules of single instructions that depend on values (V1 to V6), and `setmaxnreg` (F10).

use warpsift_ir::{Guard, MatrixInput, MatrixProduct, NoteClass, Op, Operand};

use super::position::At;
use super::threads::{LaneGroup, State, Threads};
use super::{Context, operands};
use crate::code::{Pc, plane};
use crate::detect::{Detector, Sink};
use crate::incident::{Actor, Awaited, Problem};
use crate::sync::{Refusal, WARPGROUP};
use crate::{Kind, exec};

pub(super) fn misuse(
    detector: &mut Detector,
    actor: Actor,
    other: Option<Actor>,
    text: impl FnOnce() -> String,
) {
    detector
        .incidents
        .fault(Kind::BarrierMisuse, None, [Some(actor), other], || Problem::Misuse(text()));
}

#[cold]
pub(super) fn break_rule(cx: &mut Context, at: At, pc: Pc, lanes: u64, kind: Kind, text: &str) {
    let actors = [Some(cx.threads.actor(at, lanes, pc)), None];
    cx.detector.incidents.fault(kind, None, actors, || Problem::Misuse(text.into()));
}

pub(super) fn require(
    cx: &mut Context,
    at: At,
    pc: Pc,
    lanes: u64,
    condition: Operand,
    (kind, rule): (Kind, &str),
) {
    let (predicate, mut failing) = (plane(condition), [lanes]);
    // Other rules may be about data with unset padding. The instruction itself uses its operands.
    if kind == Kind::Misaligned {
        operands::uses(cx, at, pc, lanes, predicate, Sink::Address);
    }
    cx.threads.warp(at).registers.narrow(Guard { predicate, negated: true }, &mut failing);
    if failing != [0] {
        break_rule(cx, at, pc, failing[0], kind, rule);
    }
}

#[inline]
pub(super) fn require_writable(cx: &mut Context, at: At, pc: Pc, lanes: u64, buffer: u32) {
    let buffer = &cx.memory.global.buffers[buffer as usize];
    if cx.threads.plan(at).constants.contains(&buffer.address) {
        let text = format!("`{}` lies in constant memory, and is written", buffer.name);
        break_rule(cx, at, pc, lanes, Kind::InvalidOperation, &text);
    }
}

/// Returns a digest of the product's descriptors, for the other warps to be held to.
pub(super) fn require_warpgroup(cx: &mut Context, at: At, pc: Pc, product: &MatrixProduct) -> u32 {
    let (warps, lanes) = (cx.threads.plan(at).warps, cx.threads.warp(at).all);
    if (at.warp + 1).next_multiple_of(WARPGROUP) > warps {
        let text = format!(
            "a product needs the four warps of a warpgroup, and this one has {}",
            warps % WARPGROUP
        );
        break_rule(cx, at, pc, lanes, Kind::InvalidOperation, &text);
    }
    let mut digest = 0u32;
    for input in [&product.a, &product.b] {
        let MatrixInput::Shared { descriptor, .. } = input else { continue };
        for &word in descriptor {
            let differing = lanes & !cx.threads.warp(at).lanes_alike(word, lanes);
            if differing != 0 {
                let text = "the lanes of a warp give a product different descriptors";
                break_rule(cx, at, pc, differing, Kind::InvalidOperation, text);
            }
            digest = (digest ^ cx.threads.warp(at).word(word, 0))
                .wrapping_mul(0x85eb_ca6b)
                .rotate_left(13);
        }
    }
    digest
}

pub(super) fn set_registers(
    cx: &mut Context,
    at: At,
    group: &mut LaneGroup,
    count: u32,
    grows: bool,
) {
    let plan = cx.threads.plan(at);
    match cx.threads.ctas[at.slot].state.registers.set(plan, at.warp, count, grows) {
        Ok(()) if grows => {}
        Ok(()) => (0..plan.warps).for_each(|warp| {
            cx.threads.wake(At { warp, ..at }, 0, |group| group.state == State::ForRegisters)
        }),
        Err(Refusal::TooFew) => {
            let waiting = LaneGroup { state: State::ForRegisters, ..group.split(group.lanes) };
            cx.threads.warp_mut(at).put(waiting);
        }
        Err(Refusal::WrongWay(held)) => {
            let way = if grows { "raise" } else { "lower" };
            let text =
                format!("a warp with {held} registers a thread cannot {way} them to {count}");
            break_rule(cx, at, group.pc, group.lanes, Kind::InvalidOperation, &text);
        }
    }
}

pub(super) fn awaited_registers(threads: &Threads, at: At, pc: Pc) -> Awaited {
    let &Op::SetRegisters { count, .. } = threads.op_at(at, pc) else {
        unreachable!("nothing else waits for registers")
    };
    Awaited::Registers { lacking: threads.ctas[at.slot].state.registers.lacking(at.warp, count) }
}

/// The lanes whose store of a sum is replaced by one that is rounded otherwise (I3).
pub(super) fn rounded_away(
    cx: &mut Context,
    at: At,
    pc: Pc,
    lanes: u64,
    store: (&warpsift_ir::Access, &[warpsift_ir::Operand]),
) -> u64 {
    let plan = cx.threads.plan(at);
    let Some(butterfly) = plan.code.summary.butterflies.get(&pc) else { return 0 };
    let replaced = exec::rounded_away(butterfly, store, &cx.threads.warp(at).registers, (0, lanes));
    if replaced != 0 {
        let (actors, class) =
            ([Some(cx.threads.actor(at, replaced, pc)), None], NoteClass::ReductionRounding);
        cx.detector.incidents.note(class, actors);
    }
    replaced
}
