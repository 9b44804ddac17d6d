//! One element of a strong access, and its place among the writes to its location (P21, P23).

use super::*;
use crate::code::BlindWrite;
use crate::coverage::Reason;
use crate::precise::{Context, atomic, cycles, delay, judging};

pub(super) fn strong_element(
    cx: &mut Context,
    at: At,
    operation: &Operation,
    element: &Element,
    seen: &mut Message,
) -> Value {
    let Operation { access, ref transfer, atomic, mut strength } = *operation;
    let Element { epoch, region, offset, .. } = *element;
    let (lane, size, line) =
        (crate::bits::lowest(epoch.lanes), transfer.element, offset / LINE_BYTES);
    let view = &cx.threads.warp(at).order.views.of(lane).clone();
    let viewpoint = &Viewpoint { at, view, issued: epoch.time, completed: None };
    cx.memory.shadow(&mut cx.detector, region);
    let Source { index, by, is_newest, mut value, observed } =
        choose_source(cx, viewpoint, operation, element);
    let written = match (atomic, transfer.data) {
        (Some(atomic), _) => apply_atomic(cx, atomic, transfer, element, &mut value),
        (None, Data::From(_)) => Some(element.operand.clone()),
        (None, Data::Into(_)) => None,
    };
    if cx.steering.policy.is_exhaustive {
        // A swap that fails here may succeed once the read that led to it has been overtaken.
        let (reads, writes) =
            (matches!(transfer.data, Data::Into(_)), written.is_some() || atomic.is_some());
        let is_early = reads && delay::reads_early(cx, at, transfer.pc, lane, access);
        let read_from = by.filter(|_| reads);
        cycles::extend_chains(cx, at, Link { epoch, region, offset, read_from, writes, is_early });
    }
    let traits = Traits::WRITE.when(written.is_some())
        | Traits::ATOMIC.when(atomic.is_some())
        | Traits::VOLATILE.when(access.volatile);
    let mut record = Record {
        restrict_scopes: element.restrict_scopes,
        ..Record::new(epoch, transfer.pc, offset, size, traits)
    };
    let observes = matches!(transfer.data, Data::Into([_, ..]));
    let (mut link, message) =
        observed.map_or((None, Message::default()), |(link, message)| (Some(link), message));
    let read = link;
    if observes {
        seen.join(&message);
    }
    if let Some(new) = &written {
        if is_newest {
            record.current = cx.memory.write(
                &mut cx.detector,
                (epoch, transfer.pc),
                (region, offset),
                size,
                access.element_bytes.into(),
                new,
            ) << record.start;
        }
        let mut message = if atomic.is_some() { message } else { Message::default() };
        if strength.is_some() {
            atomic::release_through(cx, at, epoch, access, region, offset, &mut message);
        }
        let (value, marks) = new.as_scalar();
        let value = value & u128::MAX >> (128 - 8 * size);
        let blind_write = cx.threads.plan(at).code.sites[transfer.pc as usize].blind_write;
        let stores = matches!(blind_write, Some(BlindWrite::Store { .. }));
        if let Some(strength) = strength.as_mut().filter(|_| stores) {
            strength.commutes = Some((AtomicOp::Exchange, bytemuck::cast(value)));
        }
        cx.detector.depend_if(
            stores && atomic.is_some() && access.order.acquires(),
            Reason::StrongAccesses,
        );
        let (by, who, scope) = (
            Some((epoch, transfer.pc)),
            cx.threads.warp(at).order.who,
            strength.map(|strength| strength.scope),
        );
        let write = Write {
            value,
            marks,
            by,
            who,
            scope,
            is_atomic: atomic.is_some(),
            message,
            ..Write::default()
        };
        let (continues_chain, depth) =
            (atomic.is_some() && link.is_some(), cx.steering.policy.staleness.saturating_add(1));
        link = Some(judging::with_line(cx, viewpoint, region, line, |_, line, _| {
            line.overwrite_histories(record.bytes, record.bytes);
            line.location(offset, size).history.insert(index, write, continues_chain, depth)
        }));
    }
    judging::account(cx, at, region, line, &record, strength.is_some());
    if !is_newest && written.is_none() {
        cx.threads.warp_mut(at).read_stale(epoch.lanes);
        cx.steering.trace_stale_value(epoch, value.as_scalar().0);
    }
    let tainted =
        judging::with_line(cx, viewpoint, region, line, |detector, line, now| match strength {
            // An atomic that only loads is judged as a load first (P30).
            Some(strength) if strength.is_followed && record.writes() => {
                let load = Record { traits: Traits::READ, current: 0, ..record };
                let access = StrongAccess { record: load, strength, link: read, seen: None };
                let tainted = detector.strong(line, now, access);
                let strength = Strength { is_followed: false, ..strength };
                detector.strong(line, now, StrongAccess { record, strength, link, seen: link });
                tainted
            }
            Some(strength) => {
                let seen = link.filter(|_| observes);
                detector.strong(line, now, StrongAccess { record, strength, link, seen })
            }
            None => detector.plain(line, now, record),
        });
    judging::apply_taints(&mut cx.detector, &tainted, lane, record.start.into(), size, &mut value);
    value
}

/// What an atomic writes over the value that it has read.
fn apply_atomic(
    cx: &mut Context,
    atomic: &Atomic,
    transfer: &Transfer,
    element: &Element,
    old: &mut Value,
) -> Option<Value> {
    let Element { epoch, region, offset, operand, expected, .. } = *element;
    for mark in old.marks.iter_mut().take(4).filter(|mark| mark.undefined() != 0) {
        let byte_range = Some(cx.memory.byte_range(region, offset, transfer.element));
        *mark = cx.detector.loaded_unwritten(*mark, epoch, transfer.pc, byte_range);
    }
    atomic::modified(
        &mut cx.detector,
        atomic,
        old,
        operand,
        expected,
        via(region) == Via::SharedFlag,
    )
}

fn choose_source(
    cx: &mut Context,
    viewpoint: &Viewpoint,
    operation: &Operation,
    element: &Element,
) -> Source {
    let Element { epoch, region, offset, expected, .. } = *element;
    let (size, line) = (operation.transfer.element, offset / LINE_BYTES);
    let (writes, scope) = (
        operation.transfer.traits.has(Traits::WRITE),
        operation.strength.map(|strength| strength.scope),
    );
    let may_be_stale = cx.steering.policy.staleness > 0
        && (!writes || cx.steering.policy.is_exhaustive)
        && !cx.threads.warp(viewpoint.at).must_read_newest(epoch.lanes, operation.transfer.pc);
    let newest = cx.memory.read(&mut cx.detector, region, offset, size);
    let is_swap = operation.atomic.is_some_and(|atomic| atomic.op == AtomicOp::CompareExchange);
    let choices: SmallVec<[usize; 4]> =
        judging::with_line(cx, viewpoint, region, line, |detector, line, now| {
            let history = &mut line.location(offset, size).history;
            if history.writes.is_empty() {
                let (value, marks) = newest.as_scalar();
                history.restart(value, marks);
            }
            let count = history.writes.len();
            let oldest = if may_be_stale {
                detector.oldest_visible(history, now, epoch.lanes, operation.access.volatile)
            } else {
                count - 1
            };
            let only_reads =
                |index: usize| !writes || (is_swap && history.writes[index].value != expected);
            // Nothing comes between an atomic and the write that it read, if they are morally strong.
            let has_room = |index: usize| {
                let mut atomics = history.atomics_across(index);
                !atomics.any(|atomic| atomic.is_morally_strong(now.who, epoch.lanes, scope))
            };
            (oldest..count).rev().filter(|&index| only_reads(index) || has_room(index)).collect()
        });
    let choice = if choices.len() > 1 {
        cx.steering.chooser.choose(Choice::Staleness, choices.len())
    } else {
        0
    };
    let is_read = !matches!(operation.transfer.data, Data::From(_));
    let keeps_readers = cx.steering.policy.staleness > 0 && is_read && scope.is_some();
    judging::with_line(cx, viewpoint, region, line, |_, line, now| {
        let write = &mut line.location(offset, size).history.writes[choices[choice]];
        let is_strong = is_read && write.is_morally_strong(now.who, epoch.lanes, scope);
        if is_strong && keeps_readers {
            let is_new = |old: &Epoch| {
                (old.cta, old.agent, old.lanes) != (epoch.cta, epoch.agent, epoch.lanes)
            };
            write.readers.extend(write.readers.iter().rev().take(8).all(is_new).then_some(epoch));
        }
        Source {
            index: choices[choice],
            by: write.by.map(|(epoch, _)| epoch),
            is_newest: choice == 0,
            value: if choice == 0 { newest } else { Value::scalar(write.value, write.marks) },
            observed: is_strong.then(|| (write.link, write.message.clone())),
        }
    })
}
