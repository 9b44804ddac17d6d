//! Plain loads and stores. Lanes whose bytes lie evenly in one line are judged as one record.

use smallvec::SmallVec;
use warpsift_ir::{Access, Address, Operand, Purpose, Reg};

use super::marked::Value;
use super::position::At;
use super::region::{Region, Target};
use super::transfer::{Data, Transfer, Viewpoint};
use super::{Context, address, judging, operands, restrict, unmarked};
use crate::bits::{lowest, ones};
use crate::code::Pc;
use crate::detect::{Detector, LINE_BYTES, Mark, Record, Taint};
use crate::incident::{Cause, Traits};
use crate::order::Epoch;

struct Run {
    region: Region,
    line: usize,
    record: Record,
}

pub(super) fn plain_access(
    cx: &mut Context,
    at: At,
    pc: Pc,
    lanes: u64,
    access: &Access,
    data: Data,
) {
    let epoch = cx.threads.tick(at, lanes);
    operands::use_address(cx, at, pc, lanes, &access.address);
    let traits = Traits::WRITE.when(matches!(data, Data::From(_)))
        | Traits::NON_COHERENT.when(access.non_coherent)
        | Traits::ALLOCATION_SLOT.when(access.purpose == Purpose::AllocationSlot);
    let (size, element) = (access.bytes(), access.element_bytes.into());
    let transfer =
        Transfer { pc, epoch, address: &access.address, data, start: 0, size, element, traits };
    let mut targets = [(0, Target::Nowhere); 64];
    let targets = &mut targets[..lanes.count_ones() as usize];
    for (target, lane) in targets.iter_mut().zip(ones(lanes)) {
        let (address, align) =
            (cx.threads.address_of(at, lane, &access.address), access.align.max(1));
        *target = (lane, address::resolve(cx, at, pc, lane, address, size, align.into()));
    }
    if access.purpose == Purpose::RedZone || !cx.threads.warp(at).red_zones.is_empty() {
        super::red_zones::apply(cx, at, pc, access, targets);
    }
    if cx.steering.policy.reverses_lanes && traits.has(Traits::WRITE) {
        targets.reverse();
    }
    make_transfer(cx, at, &transfer, targets);
}

pub(super) fn make_transfer(
    cx: &mut Context,
    at: At,
    transfer: &Transfer,
    targets: &[(usize, Target)],
) {
    let (mut run, mut class, mut restrict_scopes, mut known) = (None::<Run>, 0, 0, None);
    for &(lane, target) in targets {
        let Target::Memory(region, offset) = target else {
            private_access(cx, at, transfer, lane, target);
            continue;
        };
        if cx.detector.restrict_scopes.exist() {
            let mark = cx.threads.warp(at).mark(transfer.address.low, lane);
            if known.is_none_or(|(same, lanes): (Mark, u64)| same != mark || lanes >> lane & 1 == 0)
            {
                let lanes;
                (restrict_scopes, lanes) =
                    restrict::restrict_scopes_of(cx, at, transfer.pc, lane, transfer.address);
                known = Some((mark, lanes));
            }
        }
        if let Some(Run { record, region: same, line }) = &mut run
            && (*same, *line, record.restrict_scopes)
                == (region, offset / LINE_BYTES, restrict_scopes)
            && class >> lane & 1 == 1
            && (offset % LINE_BYTES != record.start.into()
                || may_share_bytes(cx, at, transfer, lowest(record.lanes), lane))
            && record.extend(lane, offset % LINE_BYTES)
        {
            continue;
        }
        run.take().into_iter().for_each(|run| finish_run(cx, at, transfer, run));
        let epoch = Epoch { lanes: 1 << lane, ..transfer.epoch };
        let record = Record {
            restrict_scopes,
            ..Record::new(epoch, transfer.pc, offset, transfer.size, transfer.traits)
        };
        if offset % LINE_BYTES + transfer.size > LINE_BYTES {
            straddling_access(cx, at, transfer, record, region, offset);
        } else {
            class = cx.threads.warp(at).order.views.class_of(lane);
            run = Some(Run { region, line: offset / LINE_BYTES, record });
        }
    }
    run.into_iter().for_each(|run| finish_run(cx, at, transfer, run));
}

/// Whether two lanes of one instruction can touch the same bytes with nothing to judge (I1).
fn may_share_bytes(
    cx: &mut Context,
    at: At,
    transfer: &Transfer,
    first: usize,
    other: usize,
) -> bool {
    let Data::From(words) = transfer.data else { return true };
    cx.detector.reasons.rest_on_values(cx.detector.site);
    let warp = cx.threads.warp(at);
    let is_equal = |&word: &Operand| warp.word(word, first) == warp.word(word, other);
    words.iter().all(is_equal) && cx.detector.accepts(warpsift_ir::NoteClass::EqualStores)
}

#[inline]
pub(super) fn stored_value(
    cx: &mut Context,
    at: At,
    transfer: &Transfer,
    words: &[Operand],
    lane: usize,
) -> Value {
    let mut value = cx.threads.warp(at).value(words, lane);
    if transfer.start != 0 {
        value = value.part(transfer.start, transfer.size, &mut cx.detector.taints);
    }
    if cx.detector.incidents.has_stale_reads {
        add_stale_address(
            cx,
            at,
            lane,
            transfer.address,
            &mut value.marks[..transfer.size.div_ceil(4)],
        );
    }
    value
}

/// What is moved through a stale address is itself stale.
fn add_stale_address(cx: &mut Context, at: At, lane: usize, address: &Address, marks: &mut [Mark]) {
    let mark = cx.threads.warp(at).mark(address.low, lane).spread();
    let Detector { taints, incidents, .. } = &mut cx.detector;
    let is_stale = |taint: &Taint| match *taint {
        Taint::Conflict(index) => incidents
            .conflicts
            .get_index(index as usize)
            .is_some_and(|(key, _)| key.cause == Cause::Stale),
        _ => false,
    };
    let stale = taints.filter(mark, is_stale);
    marks.iter_mut().for_each(|mark| *mark = taints.union(*mark, stale));
}

/// Puts a loaded value in a lane's registers.
#[inline]
pub(super) fn deliver(
    cx: &mut Context,
    at: At,
    transfer: &Transfer,
    regs: &[Reg],
    lane: usize,
    mut value: Value,
    from: Option<(Region, usize)>,
) {
    let words = transfer.size.div_ceil(4);
    for mark in value.marks[..words].iter_mut().filter(|mark| mark.undefined() != 0) {
        let byte_range =
            from.map(|(region, offset)| cx.memory.byte_range(region, offset, transfer.size));
        *mark = cx.detector.loaded_unwritten(
            *mark,
            Epoch { lanes: 1 << lane, ..transfer.epoch },
            transfer.pc,
            byte_range,
        );
    }
    if cx.detector.incidents.has_stale_reads {
        add_stale_address(cx, at, lane, transfer.address, &mut value.marks[..words]);
    }
    if transfer.start != 0 {
        let held: SmallVec<[Operand; 8]> = regs.iter().map(|&reg| reg.into()).collect();
        let part = std::mem::replace(&mut value, cx.threads.warp(at).value(&held, lane));
        value.insert(transfer.start, transfer.size, &part, &mut cx.detector.taints);
    }
    cx.threads.warp_mut(at).set_value(regs, lane, &value);
}

/// An access that no other thread can see.
pub(super) fn private_access(
    cx: &mut Context,
    at: At,
    transfer: &Transfer,
    lane: usize,
    target: Target,
) {
    let size = transfer.size;
    match (transfer.data, target) {
        (Data::Into(regs), _) => {
            let value = private_value(cx, at, lane, target, size);
            deliver(cx, at, transfer, regs, lane, value, None);
        }
        (Data::From(words), Target::Local(offset)) => {
            let value = stored_value(cx, at, transfer, words, lane);
            store_local(cx, at, lane, offset, size, &value);
        }
        (Data::From(_), Target::Param(offset)) => {
            address::refuse(
                cx,
                at,
                transfer.pc,
                lane,
                crate::memory::Pointer::new(warpsift_ir::Space::Param, offset as u64),
                size,
                None,
            );
        }
        (Data::From(_), _) => {}
    }
}

pub(super) fn private_value(
    cx: &mut Context,
    at: At,
    lane: usize,
    target: Target,
    size: usize,
) -> Value {
    let mut value = Value::ZERO;
    match target {
        Target::Local(offset) => {
            let local = &mut cx.threads.ctas[at.slot].warps[at.warp].locals[lane];
            local.grow(offset + size);
            value = local.read(offset, size, &mut cx.detector.taints);
        }
        Target::Param(offset) => value.bytes_mut()[..size]
            .copy_from_slice(&cx.threads.plan(at).launch.arguments[offset..offset + size]),
        Target::Memory(region, offset) => {
            value = cx.memory.read(&mut cx.detector, region, offset, size)
        }
        Target::Nowhere => {}
    }
    value
}

pub(super) fn store_local(
    cx: &mut Context,
    at: At,
    lane: usize,
    offset: usize,
    size: usize,
    value: &Value,
) {
    let warp = &mut cx.threads.ctas[at.slot].warps[at.warp];
    warp.locals[lane].grow(offset + size);
    if warp.locals[lane].write(offset, size, value, &mut cx.detector.taints) != 0 {
        warp.made_progress(1 << lane);
    }
}

fn finish_run(
    cx: &mut Context,
    at: At,
    transfer: &Transfer,
    Run { region, line, mut record }: Run,
) {
    let view = &cx.threads.warp(at).order.views.of(lowest(record.lanes)).clone();
    let viewpoint = Viewpoint { at, view, issued: record.time, completed: None };
    let (base, size) = (line * LINE_BYTES, transfer.size);
    match transfer.data {
        Data::From(words)
            if unmarked::store_unmarked(cx, at, transfer, words, region, line, &mut record) =>
        {
            let tainted = judging::judge(cx, &viewpoint, region, line, record);
            cx.memory.taint_stored(&mut cx.detector, region, line, &tainted);
        }
        Data::From(words) => {
            for (lane, start) in record.starts() {
                let value = stored_value(cx, at, transfer, words, lane);
                let by = (Epoch { lanes: 1 << lane, ..transfer.epoch }, transfer.pc);
                record.current |= cx.memory.write(
                    &mut cx.detector,
                    by,
                    (region, base + start),
                    size,
                    transfer.element,
                    &value,
                ) << start;
            }
            let tainted = judging::judge(cx, &viewpoint, region, line, record);
            cx.memory.taint_stored(&mut cx.detector, region, line, &tainted);
        }
        Data::Into(regs) => {
            let tainted = judging::judge(cx, &viewpoint, region, line, record);
            if tainted.is_empty()
                && unmarked::load_unmarked(cx, at, transfer, regs, region, line, &record)
            {
                return;
            }
            for (lane, start) in record.starts() {
                let mut value = cx.memory.read(&mut cx.detector, region, base + start, size);
                judging::apply_taints(&mut cx.detector, &tainted, lane, start, size, &mut value);
                deliver(cx, at, transfer, regs, lane, value, Some((region, base + start)));
            }
        }
    }
}

/// One lane's under-aligned access, as its part in each of two lines.
fn straddling_access(
    cx: &mut Context,
    at: At,
    transfer: &Transfer,
    whole: Record,
    region: Region,
    offset: usize,
) {
    let lane = lowest(whole.lanes);
    let view = &cx.threads.warp(at).order.views.of(lane).clone();
    let viewpoint = Viewpoint { at, view, issued: whole.time, completed: None };
    let mut value = if let Data::From(words) = transfer.data {
        stored_value(cx, at, transfer, words, lane)
    } else {
        Value::ZERO
    };
    for (start, size) in line_parts(offset, transfer.size) {
        let record = Record {
            restrict_scopes: whole.restrict_scopes,
            ..Record::new(whole.epoch(), whole.pc, start, size, whole.traits)
        };
        if whole.writes() {
            let part = value.part(start - offset, size, &mut cx.detector.taints);
            judging::write_judged(cx, &viewpoint, region, start, record, transfer.element, &part);
        } else {
            let part = judging::read_judged(cx, &viewpoint, region, start, record);
            value.insert(start - offset, size, &part, &mut cx.detector.taints);
        }
    }
    if let Data::Into(regs) = transfer.data {
        deliver(cx, at, transfer, regs, lane, value, Some((region, offset)));
    }
}

/// The start and size of a range's part in each line.
pub(super) fn line_parts(offset: usize, size: usize) -> impl Iterator<Item = (usize, usize)> {
    let starts =
        std::iter::successors(Some(offset), |start| Some((start + 1).next_multiple_of(LINE_BYTES)));
    let end = offset + size;
    starts
        .take_while(move |&start| start < end)
        .map(move |start| (start, (LINE_BYTES - start % LINE_BYTES).min(end - start)))
}
