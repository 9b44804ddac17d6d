//! Asynchronous copies, and the groups that complete them (A1 to A11, G16).
//!
//! A copy's accesses have the epoch of an agent of their own, which only its wait makes known. So a
//! copy may land at once: whatever touches its bytes before the wait is unordered all the same.

pub(super) mod commits;
pub(super) mod groups;
pub(super) mod moves;

use smallvec::SmallVec;
use warpsift_ir::{AsyncCopy, AtomicOp, Completion, CopyEnd, Proxy, Queue, Space, Type};

use super::marked::Value;
use super::position::At;
use super::probe::Point;
use super::region::{Region, Target};
use super::threads::{LaneGroup, State};
use super::transfer::Viewpoint;
use super::{
    Context, Thread, address, atomic, judging, lifetime, mbarrier, operands, restrictions,
};
use crate::bits::{lowest, ones};
use crate::code::Pc;
use crate::detect::{LINE_BYTES, Record};
use crate::exec::{box_flaw, box_mismatch, box_pieces, fill_outside, round_to_tf32};
use crate::incident::Traits;
use crate::order::{Agent, Channel, CtaClock, Epoch, View};

#[derive(Clone)]
enum Source {
    Memory(Region, usize),
    /// These bytes, over and over.
    Bytes(Box<Value>),
    Zeros,
}

#[derive(Clone)]
struct Move {
    source: Source,
    /// `None` drops the bytes.
    destination: Option<(Region, usize)>,
    bytes: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Conversion {
    ToTf32,
    /// The low six bits of each of 16 bytes become the 12 bytes of a move (T37).
    PackSixes,
}

/// What one lane's copy will do.
#[derive(Default)]
struct Planned {
    moves: SmallVec<[Move; 2]>,
    reduce: Option<(AtomicOp, Type)>,
    conversion: Option<Conversion>,
    map_read: Option<Epoch>,
    fails_to_cancel: bool,
}

/// One lane's copy to one destination.
#[derive(Clone)]
pub(super) struct PendingCopy {
    pub at: At,
    pub thread: Thread,
    pub issued: Epoch,
    pub pc: Pc,
    pub view: View,
    pub point: Option<Point>,
    completed: CtaClock,
    /// What its warp had run at its issue.
    ran: CtaClock,
    moves: SmallVec<[Move; 2]>,
    traits: Traits,
    reduce: Option<(AtomicOp, Type)>,
    conversion: Option<Conversion>,
    signal: Signal,
    /// Its read of a tensor map in global memory.
    map_read: Option<Epoch>,
    fails_to_cancel: bool,
}

#[derive(Clone, Copy)]
enum Signal {
    Group(Queue),
    /// A slot and an offset.
    Barrier(usize, usize),
    /// The arrival of a commit, whose view is all that it hands on.
    Commit(usize, usize),
}

/// `cancelled` is the cluster that a [`CopyEnd::Cancellation`] names.
pub(super) fn issue_copies(
    cx: &mut Context,
    copies: &mut Vec<PendingCopy>,
    (at, pc): (At, Pc),
    lanes: u64,
    copy: &AsyncCopy,
    cancelled: Option<u32>,
) {
    let epoch = cx.threads.tick(at, lanes);
    cx.threads.warp_mut(at).made_progress(lanes);
    if copy.completion == Completion::Group(Queue::Copy) {
        cx.threads.warp_mut(at).last_copy = Some((epoch, pc));
    }
    let mut left = lanes;
    while let Some(lane) = ones(left).next() {
        let mut issued = Epoch { lanes: 1 << lane, ..epoch };
        let Planned { moves, reduce, conversion, map_read, fails_to_cancel } =
            match (&copy.source, &copy.destination) {
                (CopyEnd::Cancellation, CopyEnd::Memory(to)) => {
                    moves::plan_answer(cx, at, pc, lane, to, cancelled)
                }
                _ => moves::plan_moves(cx, at, issued, pc, copy),
            };
        if map_read.is_none() {
            issued.lanes |= lanes_storing_alike(cx, at, copy, left);
        }
        left &= !issued.lanes;
        let signal = match &copy.completion {
            Completion::Group(queue) => Signal::Group(*queue),
            Completion::Barrier(address) => {
                operands::use_address(cx, at, pc, 1 << lane, address);
                let Some((slot, offset)) = mbarrier::barrier_place(
                    cx,
                    at,
                    pc,
                    lane,
                    cx.threads.address_of(at, lane, address),
                ) else {
                    continue;
                };
                Signal::Barrier(slot, offset)
            }
        };
        if let Signal::Barrier(owner, _) = signal
            && copy.multicast.is_none()
            && let Some((Region::Shared(slot), _)) = moves.iter().find_map(|part| part.destination)
            && slot != owner
            && !(copy.signals_pair && cx.threads.ctas[slot].rank ^ 1 == cx.threads.ctas[owner].rank)
        {
            restrictions::misuse(
                &mut cx.detector,
                cx.threads.actor(at, 1 << lane, pc),
                None,
                || "a copy's mbarrier must lie in the CTA that it writes to".into(),
            );
        }
        let warp = cx.threads.warp(at);
        let in_flight = PendingCopy {
            at,
            thread: Thread { cta: epoch.cta, warp: warp.order.who.warp, lane: lane as u8, copy: 0 },
            issued,
            pc,
            view: warp.order.views.of(lane).clone(),
            point: cx.steering.last_point(&cx.threads, at, pc, lane),
            completed: warp.order.completed.only(issued.lanes),
            ran: warp.order.ran_before(issued.lanes, issued.time),
            moves,
            traits: Traits::ASYNC_PROXY.when(copy.proxy == Proxy::Async),
            reduce,
            conversion,
            signal,
            map_read,
            fails_to_cancel,
        };
        let Some(mask) = copy.multicast else {
            launch_copy(cx, copies, in_flight);
            continue;
        };
        for slot in multicast_slots(cx, at, pc, lane, mask) {
            let mut aimed = in_flight.aimed_at(slot);
            if let Signal::Barrier(named, offset) = signal
                && copy.signals_pair
            {
                // Each signals the CTA of its pair that has the parity of the one named (T34).
                let owner = slot - cx.threads.ctas[slot].rank % 2 + cx.threads.ctas[named].rank % 2;
                aimed.signal =
                    Signal::Barrier(owner.min(cx.threads.cluster_of(slot).end - 1), offset);
            }
            launch_copy(cx, copies, aimed);
        }
    }
}

/// Those of the lanes whose bulk store is the very same as the lowest one's. The CuTe DSL has a whole
/// warp issue one store, and judging its copies in pairs would find only equal stores (I1).
fn lanes_storing_alike(cx: &Context, at: At, copy: &AsyncCopy, lanes: u64) -> u64 {
    if lanes.is_power_of_two()
        || copy.completion != Completion::Group(Queue::Bulk)
        || copy.reduce.is_some()
        || cx.steering.probe.is_some()
        || !cx.detector.accepts(warpsift_ir::NoteClass::EqualStores)
    {
        return 0;
    }
    let warp = cx.threads.warp(at);
    let mut alike = lanes & warp.order.views.class_of(lowest(lanes));
    warpsift_ir::Op::Copy(Box::new(copy.clone())).visit_words(|word| {
        if let warpsift_ir::Use::Read(&mut word) = word {
            let is_marked = warp.marks.lanes(crate::code::plane(word)) != 0;
            alike = if is_marked { 1 << lowest(lanes) } else { warp.lanes_alike(word, alike) };
        }
    });
    alike
}

fn multicast_slots(
    cx: &mut Context,
    at: At,
    pc: Pc,
    lane: usize,
    mask: warpsift_ir::Operand,
) -> SmallVec<[usize; 4]> {
    let (mask, cluster) =
        (operands::control_word(cx, at, pc, lane, mask), cx.threads.cluster_of(at.slot));
    if u64::from(mask) >> cluster.len() != 0 {
        restrictions::misuse(&mut cx.detector, cx.threads.actor(at, 1 << lane, pc), None, || {
            format!("the multicast mask {mask:#x} names a CTA outside the cluster")
        });
    }
    ones(mask).filter(|&rank| rank < cluster.len()).map(|rank| cluster.start + rank).collect()
}

fn launch_copy(cx: &mut Context, copies: &mut Vec<PendingCopy>, mut copy: PendingCopy) {
    let warp = cx.threads.warp_mut(copy.at);
    warp.copies_issued += 1;
    copy.thread.copy = warp.copies_issued;
    if let Signal::Barrier(slot, offset) | Signal::Commit(slot, offset) = copy.signal {
        lifetime::use_barrier(cx, copy.at, copy.issued, copy.pc, slot, offset, false);
    }
    let is_late = cx.steering.policy.delays_copies && !matches!(copy.signal, Signal::Group(_));
    if is_late || cx.steering.holds_copy(copy.point) {
        copies.push(copy);
    } else {
        land(cx, &copy);
    }
}

pub(super) fn land(cx: &mut Context, copy: &PendingCopy) {
    let PendingCopy { at, issued, pc, .. } = *copy;
    let [reader, writer] = match copy.signal {
        Signal::Commit(slot, offset) => return commits::land_commit(cx, copy, slot, offset),
        Signal::Group(queue) => [false, true].map(|writes| Epoch {
            agent: Agent::of_queue(copy.thread.warp, queue, writes),
            ..issued
        }),
        Signal::Barrier(slot, offset) => {
            [Epoch {
                agent: Agent::of_barrier(offset),
                ..cx.threads.tick(At { slot, warp: 0 }, issued.lanes)
            }; 2]
        }
    };
    let viewpoint =
        &Viewpoint { at, view: &copy.view, issued: issued.time, completed: Some(&copy.completed) };
    let probed = cx.steering.begin_probed(&cx.threads, &mut cx.memory, copy.point);
    let mut visited = None;
    for part in &copy.moves {
        move_bytes(cx, viewpoint, copy, part, [reader, writer]);
        let source = if let Source::Memory(region, _) = part.source { Some(region) } else { None };
        let ends = [(source, reader), (part.destination.map(|(region, _)| region), writer)];
        // What is pending on these queues at an exit is no more than a note (A18).
        if !matches!(copy.signal, Signal::Group(Queue::Copy | Queue::Warp | Queue::Matrix))
            && visited.replace(ends) != Some(ends)
        {
            for (region, epoch) in ends {
                if let Some(Region::Shared(slot)) = region {
                    address::visit(cx, at, slot, epoch, pc, issued.lanes);
                }
            }
        }
    }
    cx.steering.end_probed(&mut cx.threads, &mut cx.memory, probed);
    let Signal::Barrier(slot, offset) = copy.signal else { return };
    if copy.fails_to_cancel {
        cx.threads.ctas[slot].state.failed_cancellation.get_or_insert(writer);
    }
    if let Some(read) = copy.map_read {
        cx.detector.maps.land(read, writer);
    }
    lifetime::touch_barrier(cx, slot, offset, true);
    if let Some(handle) = lifetime::find_barrier(&cx.memory, slot, offset) {
        let after = copy.view[Channel::Execution].with(issued.cta, &copy.ran);
        mbarrier::complete_bytes(
            cx,
            handle,
            (writer, pc),
            copy.moves.iter().map(|part| part.bytes).sum(),
            &after,
        );
    }
}

fn move_bytes(
    cx: &mut Context,
    viewpoint: &Viewpoint,
    copy: &PendingCopy,
    part: &Move,
    [reader, writer]: [Epoch; 2],
) {
    let mut done = 0;
    while done < part.bytes
        && (part.destination.is_some() || matches!(part.source, Source::Memory(..)))
    {
        let room = |offset: usize| LINE_BYTES - (offset + done) % LINE_BYTES;
        let mut size = (part.bytes - done)
            .min(part.destination.map_or(LINE_BYTES, |(_, offset)| room(offset)));
        let value = match &part.source {
            &Source::Memory(region, offset) => {
                size = size.min(room(offset));
                let packs = copy.conversion == Some(Conversion::PackSixes);
                let (start, read) = if packs { (offset, SIXES) } else { (offset + done, size) };
                let record = Record::new(reader, copy.pc, start, read, copy.traits);
                let mut value = judging::read_judged(cx, viewpoint, region, start, record);
                for mark in value.marks.iter_mut().filter(|mark| mark.undefined() != 0) {
                    *mark = cx.detector.loaded_unwritten(
                        *mark,
                        copy.issued,
                        copy.pc,
                        Some(cx.memory.byte_range(region, start, read)),
                    );
                }
                match copy.conversion {
                    Some(Conversion::ToTf32) => round_to_tf32(&mut value.bytes_mut()[..size]),
                    Some(Conversion::PackSixes) => {
                        let taints = &mut cx.detector.taints;
                        value = packed_sixes(&value, taints).part(done, size, taints)
                    }
                    None => {}
                }
                value
            }
            Source::Bytes(value) => (**value).clone(),
            Source::Zeros => Value::ZERO,
        };
        if let Some((region, offset)) = part.destination {
            let record = |offset, size| {
                Record::new(writer, copy.pc, offset, size, copy.traits | Traits::WRITE)
            };
            match copy.reduce {
                None => judging::write_judged(
                    cx,
                    viewpoint,
                    region,
                    offset + done,
                    record(offset + done, size),
                    size.min(4),
                    &value,
                ),
                Some(reduction @ (_, ty)) => {
                    for start in (0..size - size % ty.bytes()).step_by(ty.bytes()) {
                        let operand = value.part(start, ty.bytes(), &mut cx.detector.taints);
                        let place = offset + done + start;
                        atomic::reduce_element(
                            cx,
                            viewpoint,
                            region,
                            place,
                            record(place, ty.bytes()),
                            reduction,
                            &operand,
                        );
                    }
                }
            }
        }
        done += size;
    }
}

const SIXES: usize = 16;

fn packed_sixes(value: &Value, taints: &mut crate::detect::Taints) -> Value {
    let elements = value.bytes()[..SIXES].iter().rev();
    let bits = elements.fold(0, |bits, &byte| bits << 6 | u128::from(byte & 0x3f));
    let mut packed = Value::ZERO;
    packed.bytes_mut()[..SIXES].copy_from_slice(&bits.to_le_bytes());
    for (word, pair) in value.marks[..SIXES / 4].windows(2).enumerate() {
        packed.marks[word] = taints.union(pair[0].spread(), pair[1].spread());
    }
    packed
}

impl PendingCopy {
    /// The same copy to the same offsets of another CTA (A10).
    fn aimed_at(&self, slot: usize) -> PendingCopy {
        let mut copy = self.clone();
        copy.moves
            .iter_mut()
            .filter_map(|part| part.destination.as_mut())
            .for_each(|(region, _)| *region = Region::Shared(slot));
        if let Signal::Barrier(_, offset) = copy.signal {
            copy.signal = Signal::Barrier(slot, offset);
        }
        copy
    }
}
