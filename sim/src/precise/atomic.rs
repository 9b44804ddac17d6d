//! Strong loads, stores and atomics, lane by lane: which write each reads, where each write falls
//! in coherence order, and what it releases and acquires (P14 to P17).

mod coherence;

use smallvec::SmallVec;
use warpsift_arith::combine;
use warpsift_ir::{Access, Atomic, AtomicOp, NoteClass, Order, Scope};

use super::cycles::Link;
use super::marked::Value;
use super::position::At;
use super::region::{Region, Target};
use super::transfer::{Data, Transfer, Viewpoint};
use super::{Choice, Context, address, fence, judging, operands, plain, restrict};
use crate::bits::{ones, span};
use crate::code::{Next, Pc};
use crate::detect::{
    Commutes, Detector, LINE_BYTES, Mark, Record, Sink, Strength, StrongAccess, Write,
};
use crate::incident::Traits;
use crate::order::{Channels, Epoch, Message, Party, Reading, Via};

/// One instruction, as each of its elements sees it.
struct Operation<'a> {
    access: &'a Access,
    transfer: Transfer<'a>,
    atomic: Option<&'a Atomic>,
    /// `None` for a plain access whose loads may be stale.
    strength: Option<Strength>,
}

/// One lane's access to one element.
struct Element<'a> {
    epoch: Epoch,
    region: Region,
    offset: usize,
    restrict_scopes: u32,
    operand: &'a Value,
    expected: u128,
}

/// What it reads, or what it follows in coherence order.
struct Source {
    index: usize,
    by: Option<Epoch>,
    is_newest: bool,
    value: Value,
    /// `None` unless the two are morally strong.
    observed: Option<((u32, u32), Message)>,
}

fn via(region: Region) -> Via {
    if matches!(region, Region::Shared(_)) { Via::SharedFlag } else { Via::GlobalFlag }
}

pub(super) fn strong_access(
    cx: &mut Context,
    at: At,
    pc: Pc,
    lanes: u64,
    access: &Access,
    data: Data,
    atomic: Option<&Atomic>,
) {
    let site = &cx.threads.plan(at).code.sites[pc as usize];
    let (size, is_strong) = (
        access.bytes(),
        cx.threads.next(at, pc) == Next::Synchronisation || access.order != Order::Weak,
    );
    let is_vector = access.elements > 1
        && size <= 16
        && size.is_power_of_two()
        && usize::from(access.align) >= size;
    let is_whole =
        is_vector && is_strong && atomic.is_none() && cx.detector.accepts(NoteClass::WholeVector);
    let is_load = atomic.is_none() && matches!(data, Data::Into(_));
    let commutes = atomic.filter(|atomic| {
        (!site.result_is_read || atomic.old.is_empty()) && !atomic.access.order.acquires()
    });
    let strength = is_strong.then(|| Strength {
        scope: access.scope,
        assumed: access
            .assumed_strong
            .filter(|_| access.order == Order::Weak)
            .or(is_whole.then_some(NoteClass::WholeVector)),
        is_followed: site.is_followed || (is_load && cx.detector.followed_reads.follows_polls),
        keeps_value: atomic.is_some() && cx.threads.plan(at).code.keeps_value(pc),
        commutes: commutes.and_then(|atomic| key_of(atomic.op, atomic.ty)),
    });
    let traits = Traits::WRITE.when(!is_load)
        | Traits::ATOMIC.when(atomic.is_some())
        | Traits::VOLATILE.when(access.volatile);
    let element = if is_whole { size } else { access.element_bytes.into() };
    let transfer = Transfer {
        pc,
        epoch: cx.threads.tick(at, lanes),
        address: &access.address,
        data,
        start: 0,
        size,
        element,
        traits,
    };
    let operation = Operation { access, transfer, atomic, strength };
    operands::use_address(cx, at, pc, lanes, &access.address);
    let mut order: SmallVec<[usize; 32]> = ones(lanes).collect();
    if cx.steering.policy.reverses_lanes {
        order.reverse();
    }
    for lane in order {
        let ordered_fence = |cx: &mut Context| {
            if access.order == Order::SeqCst {
                fence::take_place_in_fence_order(
                    cx,
                    at,
                    1 << lane,
                    access.scope,
                    Channels::ALL,
                    false,
                );
            }
        };
        ordered_fence(cx);
        strong_lane(cx, at, &operation, lane);
        ordered_fence(cx);
    }
}

fn strong_lane(cx: &mut Context, at: At, operation: &Operation, lane: usize) {
    let Operation { access, ref transfer, atomic, .. } = *operation;
    let address = cx.threads.address_of(at, lane, &access.address);
    let target = address::resolve(
        cx,
        at,
        transfer.pc,
        lane,
        address,
        transfer.size,
        transfer.element.max(access.align.into()),
    );
    let (operand, expected) = match (atomic, transfer.data) {
        (Some(atomic), _) => (
            plain::stored_value(cx, at, transfer, &atomic.value, lane),
            guess(cx, at, transfer.pc, atomic, lane),
        ),
        (None, Data::From(words)) => {
            (plain::stored_value(cx, at, transfer, words, lane), Value::ZERO)
        }
        (None, Data::Into(_)) => (Value::ZERO, Value::ZERO),
    };
    if atomic.is_none() && !matches!(target, Target::Memory(..)) {
        return plain::private_access(cx, at, transfer, lane, target);
    }
    let (restrict_scopes, _) =
        restrict::restrict_scopes_of(cx, at, transfer.pc, lane, &access.address);
    let (mut result, mut seen) = (Value::ZERO, Message::default());
    for start in (0..transfer.size).step_by(transfer.element) {
        let is_whole = transfer.element == transfer.size;
        let mut part = |value: &Value| value.part(start, transfer.element, &mut cx.detector.taints);
        let parts = (!is_whole).then(|| (part(&operand), part(&expected)));
        let (operand, expected) =
            parts.as_ref().map_or((&operand, &expected), |(operand, expected)| (operand, expected));
        let expected = expected.as_scalar().0 & u128::MAX >> (128 - 8 * transfer.element);
        let old = match (target, atomic) {
            (Target::Memory(region, offset), _) => {
                let epoch = Epoch { lanes: 1 << lane, ..transfer.epoch };
                let element = Element {
                    epoch,
                    region,
                    offset: offset + start,
                    restrict_scopes,
                    operand,
                    expected,
                };
                coherence::strong_element(cx, at, operation, &element, &mut seen)
            }
            (Target::Local(offset), Some(atomic)) => {
                let old = plain::private_value(
                    cx,
                    at,
                    lane,
                    Target::Local(offset + start),
                    transfer.element,
                );
                let new = modified(&mut cx.detector, atomic, &old, operand, expected, false);
                new.into_iter().for_each(|new| {
                    plain::store_local(cx, at, lane, offset + start, transfer.element, &new)
                });
                old
            }
            _ => Value::ZERO,
        };
        if is_whole {
            result = old
        } else {
            result.insert(start, transfer.element, &old, &mut cx.detector.taints)
        }
    }
    let from =
        if let Target::Memory(region, offset) = target { Some((region, offset)) } else { None };
    if let Data::Into(regs @ [_, ..]) = transfer.data {
        let is_equal = || result.bytes()[..transfer.size] == expected.bytes()[..transfer.size];
        let acquires = access.order.acquires()
            && access.acquires_only_if.is_none_or(|succeeds| succeeds == is_equal());
        plain::deliver(cx, at, transfer, regs, lane, result, from);
        if let Some((region, offset)) = from {
            let acquire = acquires.then_some((access.scope, access.one_space));
            let place = cx.memory.place(region, offset);
            let site = &cx.threads.plan(at).code.sites[transfer.pc as usize];
            let (can_be_passed, is_blind) =
                (site.can_be_passed, atomic.is_some() && !site.result_is_read);
            cx.threads.warp_mut(at).blind_readers |=
                u64::from(is_blind && !seen.is_empty()) << lane;
            cx.threads
                .party(at, 1 << lane)
                .read_message(Reading { place, acquire, can_be_passed }, &seen);
        }
    }
}

fn guess(cx: &mut Context, at: At, pc: Pc, atomic: &Atomic, lane: usize) -> Value {
    // A first guess that is wrong costs a retry, so an uninitialised one does no harm.
    let value = cx.threads.warp(at).value(&atomic.expected, lane);
    for &mark in value.marks[..atomic.expected.len()].iter().filter(|mark| !mark.is_clean()) {
        cx.detector.used(mark, Sink::SharedStore, cx.threads.epoch(at, 1 << lane), pc);
    }
    value
}

/// What an atomic writes, if anything.
fn modified(
    detector: &mut Detector,
    atomic: &Atomic,
    old: &Value,
    operand: &Value,
    expected: u128,
    is_shared: bool,
) -> Option<Value> {
    let ((old, old_marks), (value, marks)) = (old.as_scalar(), operand.as_scalar());
    match atomic.op {
        AtomicOp::CompareExchange if old != expected => None,
        AtomicOp::CompareExchange | AtomicOp::Exchange => Some(operand.clone()),
        op => {
            let marks = std::array::from_fn(|word| {
                detector.taints.union(old_marks[word], marks[word]).spread()
            });
            Some(Value::scalar(combine(op, atomic.ty, old, value, is_shared), marks))
        }
    }
}

/// Adds to a write's message its own release and the lane's earlier ones.
fn release_through(
    cx: &mut Context,
    at: At,
    epoch: Epoch,
    access: &Access,
    region: Region,
    offset: usize,
    message: &mut Message,
) {
    let place = cx.memory.place(region, offset);
    let own = access.order.releases().then_some((access.scope, access.one_space));
    let mut party = Party { time: epoch.time, ..cx.threads.party(at, epoch.lanes) };
    party.publish(own, Some(place), via(region), message);
    drop(party);
    let slots = &cx.threads.slots;
    message.forget_finished(|cta| slots.contains_key(&cta));
}

/// One element of a reduction by the async proxy: a relaxed atomic of the device's scope (A5).
pub(super) fn reduce_element(
    cx: &mut Context,
    viewpoint: &Viewpoint,
    region: Region,
    offset: usize,
    mut record: Record,
    reduction: (AtomicOp, warpsift_ir::Type),
    operand: &Value,
) {
    let ((op, ty), size) = (reduction, usize::from(record.size));
    let ((old, old_marks), (value, marks)) =
        (cx.memory.read(&mut cx.detector, region, offset, size).as_scalar(), operand.as_scalar());
    let marks: [Mark; 4] =
        std::array::from_fn(|word| cx.detector.taints.union(old_marks[word], marks[word]).spread());
    let new = Value::scalar(combine(op, ty, old, value, via(region) == Via::SharedFlag), marks);
    record.current = cx.memory.write(
        &mut cx.detector,
        (record.epoch(), record.pc),
        (region, offset),
        size,
        size,
        &new,
    ) << record.start;
    record.traits = record.traits | Traits::ATOMIC;
    let strength = Strength {
        scope: Scope::Device,
        assumed: None,
        is_followed: false,
        keeps_value: false,
        commutes: key_of(op, ty),
    };
    cx.memory.shadow(&mut cx.detector, region);
    judging::account(cx, viewpoint.at, region, offset / LINE_BYTES, &record, true);
    judging::with_line(cx, viewpoint, region, offset / LINE_BYTES, |detector, line, now| {
        line.overwrite_histories(span(record.start.into(), size), 0);
        detector.strong(line, now, StrongAccess { record, strength, link: None, seen: None })
    });
}

/// Reductions with the same key give one result in any order.
fn key_of(op: AtomicOp, ty: warpsift_ir::Type) -> Commutes {
    use AtomicOp::*;
    match op {
        Add | Sub if !ty.is_float() => Some((Add, [0; 4])),
        And | Or | Xor => Some((op, [0; 4])),
        Min | Max => Some((op, [ty as u32; 4])),
        _ => None,
    }
}
