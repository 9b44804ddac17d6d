//! Hands each access to the shadow of its memory, and to whatever else follows accesses.

use super::marked::Value;
use super::position::At;
use super::region::Region;
use super::transfer::Viewpoint;
use super::{Context, address, lifetime, restrictions, spin};
use crate::bits::{lowest, span};
use crate::detect::{Accessor, Detector, LINE_BYTES, Line, Record, Tainted};

pub(super) fn read_judged(
    cx: &mut Context,
    viewpoint: &Viewpoint,
    region: Region,
    offset: usize,
    record: Record,
) -> Value {
    let tainted = judge(cx, viewpoint, region, offset / LINE_BYTES, record);
    let mut value = cx.memory.read(&mut cx.detector, region, offset, record.size.into());
    apply_taints(
        &mut cx.detector,
        &tainted,
        lowest(record.lanes),
        record.start.into(),
        record.size.into(),
        &mut value,
    );
    value
}

pub(super) fn write_judged(
    cx: &mut Context,
    viewpoint: &Viewpoint,
    region: Region,
    offset: usize,
    mut record: Record,
    element: usize,
    value: &Value,
) {
    record.current = cx.memory.write(
        &mut cx.detector,
        (record.epoch(), record.pc),
        (region, offset),
        record.size.into(),
        element,
        value,
    ) << record.start;
    judge(cx, viewpoint, region, offset / LINE_BYTES, record);
}

#[inline]
pub(super) fn apply_taints(
    detector: &mut Detector,
    tainted: &Tainted,
    lane: usize,
    start: usize,
    size: usize,
    value: &mut Value,
) {
    for &(bytes, _, taint) in tainted.iter().filter(|(_, lanes, _)| lanes >> lane & 1 == 1) {
        let bytes = bytes >> start & span(0, size);
        for (word, mark) in value.marks[..size.div_ceil(4)].iter_mut().enumerate() {
            *mark = detector.taints.taint(*mark, (bytes >> (4 * word)) as u32, taint);
        }
    }
}

/// Shows a plain access, already made if it is a write, to the detectors.
pub(super) fn judge(
    cx: &mut Context,
    viewpoint: &Viewpoint,
    region: Region,
    line: usize,
    record: Record,
) -> Tainted {
    account(cx, viewpoint.at, region, line, &record, false);
    if !record.writes() && cx.memory.stays_unwritten(&mut cx.detector, &cx.steering, region) {
        return Tainted::new();
    }
    cx.memory.shadow(&mut cx.detector, region);
    with_line(cx, viewpoint, region, line, |detector, line, now| {
        if record.writes() {
            line.overwrite_histories(record.bytes, 0);
        }
        detector.plain(line, now, record)
    })
}

/// What every access to shared state means to loops, lifetimes, the probe and the chooser.
pub(super) fn account(
    cx: &mut Context,
    at: At,
    region: Region,
    line: usize,
    record: &Record,
    is_strong: bool,
) {
    let bytes = line * LINE_BYTES + lowest(record.bytes)
        ..(line + 1) * LINE_BYTES - record.bytes.leading_zeros() as usize;
    if !cx.threads.warp(at).spins.is_empty() {
        spin::watch_access(cx, at, region, bytes.clone(), record, is_strong);
    }
    if let Region::Shared(slot) = region {
        if slot != at.slot && record.agent.is_warp() {
            address::visit(cx, at, slot, record.epoch(), record.pc, record.lanes);
        }
        if !cx.memory.shareds[slot].mbarriers.is_empty() {
            lifetime::reuse_barrier_bytes(cx, at, slot, line, record);
        }
    }
    if let (Region::Buffer(buffer), true) = (region, record.writes()) {
        restrictions::require_writable(cx, at, record.pc, record.lanes, buffer);
    }
    if cx.steering.probe.is_some() {
        cx.steering.trace_access(&cx.threads, &cx.memory, at, (region, line), record, is_strong);
    }
    if is_strong || cx.steering.policy.plain_is_weak {
        cx.steering.touch(cx.memory.object(region), bytes, record.writes());
    }
}

/// The memory must have a shadow.
#[inline]
pub(super) fn with_line<'a, T>(
    cx: &mut Context<'a, '_>,
    viewpoint: &Viewpoint,
    region: Region,
    line: usize,
    work: impl FnOnce(&mut Detector<'a>, &mut Line, &Accessor) -> T,
) -> T {
    let memory_id = cx.memory.memory_id(region);
    let (shadow, retired) = match region {
        Region::Buffer(index) => (&mut cx.memory.buffers[index as usize].shadow, 0),
        Region::Shared(slot) => {
            (&mut cx.memory.shareds[slot].shadow, cx.threads.ctas[slot].state.retired)
        }
    };
    let Viewpoint { at, view, issued, completed } = *viewpoint;
    let warp = &cx.threads.ctas[at.slot].warps[at.warp];
    let completed = completed.unwrap_or(&warp.order.completed);
    let now = Accessor {
        who: warp.order.who,
        view,
        issued,
        completed,
        collective: warp.collective,
        convergence: &warp.convergence,
        live: warp.live,
        memory_id,
        line,
        retired,
    };
    work(&mut cx.detector, shadow.line(line), &now)
}
