//! Uses of registers, which the detector hears of if they are marked.

use warpsift_ir::{Address, Guard, Op, Operand, Reg};

use super::Context;
use super::threads::At;
use crate::bits::ones;
use crate::code::{Pc, Step, plane};
use crate::detect::{Mark, Sink};

#[inline]
pub(super) fn use_address(cx: &mut Context, at: At, pc: Pc, lanes: u64, address: &Address) {
    if cx.threads.warp(at).marks.any() {
        [address.low, address.high]
            .into_iter()
            .for_each(|word| uses(cx, at, pc, lanes, plane(word), Sink::Address));
    }
}

/// These lanes use a register's value.
#[inline(always)]
pub(super) fn uses(cx: &mut Context, at: At, pc: Pc, lanes: u64, reg: Reg, sink: Sink) {
    let marks = &cx.threads.warp(at).marks;
    if marks.any() && marks.lanes(reg) & lanes != 0 {
        uses_marked(cx, at, pc, lanes, reg, sink);
    }
}

fn uses_marked(cx: &mut Context, at: At, pc: Pc, lanes: u64, reg: Reg, sink: Sink) {
    let mut last = Mark::CLEAN;
    for lane in ones(cx.threads.warp(at).marks.lanes(reg) & lanes) {
        let mark = cx.threads.warp(at).marks.get(reg, lane);
        if mark != std::mem::replace(&mut last, mark) {
            cx.detector.used(mark, sink, cx.threads.epoch(at, 1 << lane), pc);
        }
    }
}

/// One lane's operand of a barrier or a copy.
pub(super) fn control_word(cx: &mut Context, at: At, pc: Pc, lane: usize, operand: Operand) -> u32 {
    uses(cx, at, pc, 1 << lane, plane(operand), Sink::Synchronisation);
    cx.threads.warp(at).word(operand, lane)
}

/// The lanes for which a guard holds.
#[inline(always)]
pub(super) fn narrow(
    cx: &mut Context,
    at: At,
    pc: Pc,
    lanes: u64,
    guard: Guard,
    sink: Sink,
) -> u64 {
    uses(cx, at, pc, lanes, guard.predicate, sink);
    let mut mask = [lanes];
    cx.threads.warp(at).registers.narrow(guard, &mut mask);
    mask[0]
}

/// Tells the conflicts behind an assertion's condition that it is about to fail.
pub(super) fn note_failing_side(
    cx: &mut Context,
    at: At,
    pc: Pc,
    lanes: u64,
    taken: u64,
    guard: Guard,
    target: Pc,
) {
    let steps = &cx.threads.plan(at).code.steps;
    let fails = |start: Pc| {
        let mut pcs = std::iter::successors(Some(start), |&pc| match steps[pc as usize] {
            Step::Jump(target) => Some(target),
            Step::Branch(..) | Step::Repeat(_) | Step::Exit => None,
            _ => Some(pc + 1),
        });
        pcs.any(|pc| matches!(steps[pc as usize], Step::Op(Op::Assert { .. }, _)))
    };
    if cx.threads.warp(at).marks.lanes(guard.predicate) & lanes != 0 {
        let failing = if fails(target) { taken } else { lanes & !taken };
        uses(cx, at, pc, failing, guard.predicate, Sink::Assertion { failed: true });
    }
}
