//! Uses of registers, which the detector hears of if they are marked.

use std::ops::Range;

use smallvec::SmallVec;
use warpsift_ir::{Address, Guard, Op, Operand, Reg};

use super::Context;
use super::position::At;
use crate::bits::{lowest, ones};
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
    let (code, marks) = (&cx.threads.plan(at).code, &cx.threads.warp(at).marks);
    let selection = (sink == Sink::Branch).then(|| code.selection_at(pc)).flatten();
    let mut alike = SmallVec::<[(Mark, u64); 2]>::new();
    for lane in ones(marks.lanes(reg) & lanes) {
        match alike.last_mut() {
            Some((mark, lanes)) if *mark == marks.get(reg, lane) => *lanes |= 1 << lane,
            _ => alike.push((marks.get(reg, lane), 1 << lane)),
        }
    }
    for (mark, lanes) in alike {
        match selection.clone().filter(|_| cx.detector.is_only_raced(mark)) {
            Some(selection) => steer(cx, at, selection, lanes, mark.spread()),
            None => cx.detector.used(mark, sink, cx.threads.epoch(at, 1 << lowest(lanes)), pc),
        }
    }
}

/// I4: all that either side of the selection computes depends on the racing read.
fn steer(cx: &mut Context, at: At, selection: Range<Pc>, lanes: u64, mark: Mark) {
    let steps = &cx.threads.plan(at).code.steps;
    let marks = &mut cx.threads.warp_mut(at).marks;
    for pc in selection.clone() {
        if let Step::Compute(computation, _) = &steps[pc as usize] {
            marks.add(computation.outputs(), lanes, mark, &mut cx.detector.taints);
        }
    }
    marks.steer(selection, lanes, mark);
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
