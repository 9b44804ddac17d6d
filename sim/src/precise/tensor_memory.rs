//! Runs the operations on tensor memory, and reports what is amiss with them.

use warpsift_ir::{Op, Operand, Reg, Space, TensorOp};

use super::copy::{PendingCopy, commits};
use super::memory::object_of;
use super::position::At;
use super::region::Region;
use super::threads::{LaneGroup, State};
use super::transfer::Viewpoint;
use super::{Context, Halt, address, judging, operands, rendezvous};
use crate::Kind;
use crate::bits::{ones, span};
use crate::code::{Pc, meets_tensor_loads, plane};
use crate::coverage::Reason;
use crate::detect::{LINE_BYTES, Mark, Record, Sink, Taint};
use crate::incident::{Actor, ByteRange, Cause, Instance, MemoryId, Problem, Traits};
use crate::memory::Pointer;
use crate::order::Epoch;
use crate::tensor_memory::*;

pub(super) fn operate(
    cx: &mut Context,
    copies: &mut Vec<PendingCopy>,
    at: At,
    group: &mut LaneGroup,
    lanes: u64,
    (whole, op): (&Op, &TensorOp),
) {
    let pc = group.pc;
    match op {
        TensorOp::Copy(_) | TensorOp::Shift { .. } | TensorOp::Multiply(_) => {
            ones(lanes).for_each(|lane| issue_pipelined(cx, at, pc, lane, op))
        }
        TensorOp::Commit { barrier, multicast } => {
            commits::issue(cx, copies, at, pc, lanes, barrier, *multicast)
        }
        TensorOp::Release => {
            cx.threads.tick(at, lanes);
            cx.threads.party(at, lanes).release_tensor_memory();
        }
        TensorOp::Acquire => {
            super::fence::depend_on_blind_reads(cx, at, lanes);
            cx.threads.party(at, lanes).acquire_tensor_memory()
        }
        TensorOp::Allocate { .. } | TensorOp::Free { .. } | TensorOp::Relinquish => {
            gather_for_columns(cx, at, group, op)
        }
        TensorOp::Load { .. } | TensorOp::Store { .. } | TensorOp::Wait { .. } => {
            if rendezvous::meet(cx, at, group, whole) {
                run_on_warp(cx, at, pc, op);
            }
        }
    }
}

/// These may have to wait once the warp is whole, and then try again.
fn gather_for_columns(cx: &mut Context, at: At, group: &mut LaneGroup, op: &TensorOp) {
    let (pc, warp) = (group.pc, cx.threads.warp_mut(at));
    while let Some(index) = warp
        .groups
        .iter()
        .position(|it| it.pc == pc && matches!(it.state, State::ForColumns | State::Ready))
    {
        group.lanes |= warp.groups.swap_remove(index).lanes;
    }
    if group.lanes == warp.live && group.lanes.count_ones() as usize != QUARTER {
        let text = "an instruction on tensor memory needs every lane of its warp".into();
        return report_flaw(cx, cx.threads.actor(at, group.lanes, pc), Flaw::Misuse(text));
    }
    if group.lanes != warp.live || !change_columns(cx, at, pc, op) {
        cx.threads
            .warp_mut(at)
            .put(LaneGroup { state: State::ForColumns, ..group.split(group.lanes) });
    }
}

/// Returns whether the warp goes on.
fn change_columns(cx: &mut Context, at: At, pc: Pc, op: &TensorOp) -> bool {
    let (lanes, mut verdicts) = (cx.threads.warp(at).all, Verdicts::default());
    let (operands, is_paired) = match *op {
        TensorOp::Allocate { columns, is_paired, .. } => ([columns; 2], is_paired),
        TensorOp::Free { address, columns, is_paired } => ([address, columns], is_paired),
        _ => ([Operand::Undefined; 2], false),
    };
    let [address, count] = operands.map(|word| match word {
        Operand::Undefined => 0,
        word => word_of_warp(cx, at, pc, word, &mut verdicts),
    });
    let slots = slots_reached(cx, at, pc, lanes, is_paired).unwrap_or(at.slot..at.slot + 1);
    let (time, peer_cta) = (
        cx.threads.tick(at, lanes).time,
        cx.threads.ctas[slots.start + slots.end - 1 - at.slot].state.id,
    );
    let warp = &cx.threads.ctas[at.slot].warps[at.warp].order;
    let issuer = &Issuer { warp, lanes, time, pc, policy: cx.detector.note_policy };
    let (own, peer) = own_and_peer(
        cx.memory.shareds[slots.clone()].iter_mut().map(|it| &mut it.tensor),
        at.slot - slots.start,
    );
    let goes_on = match *op {
        TensorOp::Allocate { address, .. } => {
            let given = own.allocate(peer.map(|it| (it, peer_cta)), count, issuer, &mut verdicts);
            given
                .inspect(|&word| {
                    ones(lanes).for_each(|lane| {
                        cx.threads.warp_mut(at).set(address, lane, word, Mark::CLEAN)
                    })
                })
                .is_some()
        }
        TensorOp::Free { .. } => own.free(peer, (address, count), issuer, &mut verdicts),
        _ => {
            own.relinquish(issuer, &mut verdicts);
            true
        }
    };
    report_verdicts(cx, at, pc, lanes, at.slot, verdicts);
    slots.clone().for_each(|slot| touch_columns(cx, slot, 0..COLUMNS, true));
    if goes_on {
        cx.threads.warp_mut(at).made_progress(lanes);
        let warps = cx.threads.plan(at).warps;
        for (slot, warp) in slots.flat_map(|slot| (0..warps).map(move |warp| (slot, warp))) {
            cx.threads.wake(At { slot, warp }, 0, |group| group.state == State::ForColumns);
        }
    }
    goes_on
}

fn touch_columns(cx: &mut Context, slot: usize, columns: std::ops::Range<u32>, writes: bool) {
    let object = object_of(MemoryId::Tensor(cx.threads.ctas[slot].state.id));
    cx.steering.touch(object, columns.start as usize..columns.end as usize, writes);
}

/// An operand that all the lanes of a warp must agree on.
fn word_of_warp(
    cx: &mut Context,
    at: At,
    pc: Pc,
    operand: Operand,
    verdicts: &mut Verdicts,
) -> u32 {
    let lanes = cx.threads.warp(at).all;
    operands::uses(cx, at, pc, lanes, plane(operand), Sink::Address);
    if cx.threads.warp(at).lanes_alike(operand, lanes) != lanes {
        let text = "the lanes of a warp give an instruction on tensor memory different operands";
        verdicts.flaws.push(Flaw::Misuse(text.into()));
    }
    cx.threads.warp(at).word(operand, 0)
}

fn slots_reached(
    cx: &mut Context,
    at: At,
    pc: Pc,
    lanes: u64,
    is_paired: bool,
) -> Option<std::ops::Range<usize>> {
    let cluster = cx.threads.cluster_of(at.slot);
    let ranks = ranks_reached(at.slot - cluster.start, cluster.len(), is_paired);
    let ranks =
        ranks.map_err(|flaw| report_flaw(cx, cx.threads.actor(at, lanes, pc), flaw)).ok()?;
    Some(cluster.start + ranks.start..cluster.start + ranks.end)
}

/// Judges and records accesses to a CTA's cells. Returns them, if all those cells exist.
fn access_cells(
    cx: &mut Context,
    at: At,
    (pc, lanes): (Pc, u64),
    slot: usize,
    areas: impl Iterator<Item = (Area, Role)>,
    verdicts: &mut Verdicts,
) -> Option<Vec<Access>> {
    let cta = &cx.threads.ctas[at.slot];
    let issuer = &Issuer {
        warp: &cta.warps[at.warp].order,
        lanes,
        time: cta.state.time,
        pc,
        policy: cx.detector.note_policy,
    };
    let accesses = Vec::from_iter(areas.map(|(area, role)| issuer.access(area, role)));
    let memory = &mut cx.memory.shareds[slot].tensor;
    let all_exist = accesses.iter().all(|it| memory.access(it.clone(), issuer, verdicts));
    if cx.steering.policy.plain_is_weak {
        for access in &accesses {
            touch_columns(cx, slot, access.area.columns.clone(), access.role.writes());
        }
    }
    all_exist.then_some(accesses)
}

/// A load, a store or a wait, once the warp is whole.
pub(super) fn run_on_warp(cx: &mut Context, at: At, pc: Pc, op: &TensorOp) {
    let lanes = cx.threads.warp(at).all;
    let step = cx.threads.tick(at, lanes);
    let (cells, words, role) = match op {
        TensorOp::Load { cells, outputs } => (cells, outputs.len(), Role::Load),
        TensorOp::Store { cells, inputs } => (cells, inputs.len(), Role::Store),
        &TensorOp::Wait { for_stores } => {
            if !for_stores {
                cx.memory.shareds[at.slot].tensor.history.await_loads(at.warp);
            }
            return cx.threads.party(at, lanes).wait_for_transfers(for_stores);
        }
        _ => unreachable!("the others hold no meeting"),
    };
    let mut verdicts = Verdicts::default();
    let address = word_of_warp(cx, at, pc, cells.address, &mut verdicts);
    let transfer = Transfer::new(cells, words, address, at.warp, &mut verdicts);
    let accesses = access_cells(
        cx,
        at,
        (pc, lanes),
        at.slot,
        transfer.areas().map(|it| (it, role)),
        &mut verdicts,
    );
    let race = report_verdicts(cx, at, pc, lanes, at.slot, verdicts);
    match op {
        TensorOp::Load { outputs, .. } => {
            load_cells(cx, (at, step, pc), accesses.is_some().then_some(&transfer), outputs, race)
        }
        TensorOp::Store { inputs, .. } if accesses.is_some() => {
            store_cells(cx, (at, pc), &transfer, inputs)
        }
        _ => {}
    }
    accesses.iter().flatten().for_each(|access| {
        cx.steering.trace_cells(&cx.threads, &mut cx.memory, at, step.cta, access)
    });
}

/// With no transfer it gives zeros (R1). `race` is the taint of a load that comes too early.
fn load_cells(
    cx: &mut Context,
    (at, step, pc): (At, Epoch, Pc),
    transfer: Option<&Transfer>,
    outputs: &[Reg],
    race: Option<Taint>,
) {
    let (warp, cells) =
        (&mut cx.threads.ctas[at.slot].warps[at.warp], &cx.memory.shareds[at.slot].tensor.cells);
    let raced = race.map_or(Mark::CLEAN, |it| cx.detector.taints.taint(Mark::CLEAN, 0b1111, it));
    for (word, &output) in outputs.iter().enumerate() {
        warp.marks.set(output, warp.all, raced);
        let Some(transfer) = transfer else {
            warp.registers.plane_mut(output).fill(0);
            continue;
        };
        let undefined = transfer.load(cells, word, warp.registers.plane_mut(output));
        for lane in ones(lanes_undefined(&[undefined])).filter(|_| race.is_none()) {
            let offset = offset_of(transfer.cell(lane, word));
            let place = ByteRange { memory_id: MemoryId::Tensor(step.cta), offset, size: 4 };
            let (mark, by) = (
                Mark::undefined_at(bytes_undefined(undefined, lane)),
                Epoch { lanes: 1 << lane, ..step },
            );
            warp.marks.set(
                output,
                1 << lane,
                cx.detector.loaded_unwritten(mark, by, pc, Some(place)),
            );
        }
    }
}

fn store_cells(cx: &mut Context, (at, pc): (At, Pc), transfer: &Transfer, inputs: &[Operand]) {
    for (word, input) in inputs.iter().map(|&input| plane(input)).enumerate() {
        operands::uses(cx, at, pc, cx.threads.warp(at).all, input, Sink::TensorMemory);
        let (warp, mut undefined) =
            (&cx.threads.ctas[at.slot].warps[at.warp], Undefined::default());
        for lane in ones(warp.marks.lanes(input)) {
            ones(warp.marks.get(input, lane).undefined())
                .for_each(|byte| undefined[byte] |= 1 << lane);
        }
        transfer.store(
            &mut cx.memory.shareds[at.slot].tensor.cells,
            word,
            warp.registers.plane(input),
            undefined,
        );
    }
}

fn issue_pipelined(cx: &mut Context, at: At, pc: Pc, lane: usize, op: &TensorOp) {
    let (step, lanes) = (cx.threads.tick(at, 1 << lane), 1 << lane);
    cx.threads.warp_mut(at).made_progress(lanes);
    let decoded = Pipelined::decode(op, |word| {
        operands::uses(cx, at, pc, lanes, plane(word), Sink::Address);
        cx.threads.warp(at).word(word, lane)
    });
    let op = match decoded {
        Ok(op) => op,
        Err(flaw) => return report_flaw(cx, cx.threads.actor(at, lanes, pc), flaw),
    };
    let Some(slots) = slots_reached(cx, at, pc, lanes, op.is_paired()) else { return };
    let mut has_undefined = false;
    for slot in slots.clone() {
        op.tiles().for_each(|tile| has_undefined |= read_tile(cx, at, (step, pc), slot, tile));
    }
    for (half, slot) in slots.clone().enumerate() {
        let mut verdicts = Verdicts::default();
        let accesses =
            access_cells(cx, at, (pc, lanes), slot, op.areas(half).into_iter(), &mut verdicts);
        report_verdicts(cx, at, pc, lanes, slot, verdicts);
        let Some(accesses) = accesses else { continue };
        let mut cells = std::mem::take(&mut cx.memory.shareds[slot].tensor.cells);
        let memories = cx.memory.shareds[slots.clone()].iter().map(|it| &it.memory);
        let tests = Vec::from_iter(memories.clone().map(|memory| {
            move |byte: usize| {
                memory.marks.get(byte / 4).is_some_and(|it| it.undefined() >> (byte % 4) & 1 == 1)
            }
        }));
        let shared = Vec::from_iter(memories.zip(&tests).map(|(memory, test)| SharedBytes {
            bytes: &memory.bytes,
            is_undefined: if has_undefined { Some(test) } else { None },
        }));
        let result = op.perform(cx.threads.plan(at).code.level, &shared, half, &mut cells);
        cx.memory.shareds[slot].tensor.cells = cells;
        if let Err(flaw) = result {
            report_flaw(cx, cx.threads.actor(at, lanes, pc), flaw);
        }
        accesses.iter().for_each(|access| {
            cx.steering.trace_cells(
                &cx.threads,
                &mut cx.memory,
                at,
                cx.threads.ctas[slot].state.id,
                access,
            )
        });
    }
}

/// Judges a read of a CTA's shared memory. Returns whether any byte of it is uninitialised.
fn read_tile(cx: &mut Context, at: At, (step, pc): (Epoch, Pc), slot: usize, tile: Tile) -> bool {
    let (warp, lane, limit) = (
        &cx.threads.warp(at).order,
        crate::bits::lowest(step.lanes),
        cx.threads.plan(at).shared_bytes,
    );
    let read =
        Issuer { warp, lanes: step.lanes, time: step.time, pc, policy: cx.detector.note_policy }
            .pipelined();
    let viewpoint =
        Viewpoint { at, view: &warp.views.of(lane).clone(), issued: step.time, completed: None };
    let mut pieces = Vec::from_iter(tile.pieces());
    if let Some(outside) = pieces.iter().find(|piece| piece.end > limit) {
        address::refuse(
            cx,
            at,
            pc,
            lane,
            Pointer::new(Space::Cluster, outside.start as u64),
            outside.len(),
            None,
        );
        pieces.retain(|piece| piece.end <= limit);
    }
    address::visit(cx, at, slot, read, pc, step.lanes);
    pieces.sort_unstable_by_key(|piece| piece.start);
    for line in pieces.chunk_by(|a, b| a.start / LINE_BYTES == b.start / LINE_BYTES) {
        let bytes = line.iter().fold(0, |bytes, it| bytes | span(it.start % LINE_BYTES, it.len()));
        let record = Record { bytes, ..Record::new(read, pc, 0, LINE_BYTES, Traits::ASYNC_PROXY) };
        judging::judge(cx, &viewpoint, Region::Shared(slot), line[0].start / LINE_BYTES, record);
    }
    let (mut has_undefined, mut last) = (false, Mark::CLEAN);
    for &mark in
        pieces.iter().flat_map(|it| &cx.memory.shareds[slot].memory.marks[it.start / 4..it.end / 4])
    {
        if !mark.is_clean() && std::mem::replace(&mut last, mark) != mark {
            has_undefined |= mark.undefined() != 0;
            cx.detector.used(mark, Sink::TensorMemory, step, pc);
        }
    }
    has_undefined
}

pub(super) fn settle_loads(cx: &mut Context, at: At, pc: Pc, op: &Op) {
    if meets_tensor_loads(op) {
        let (time, summary) = (cx.threads.tick(at, 1).time, &cx.threads.plan(at).code.summary);
        cx.memory.shareds[at.slot]
            .tensor
            .history
            .settle(at.warp, time, |load| summary.has_settled(load, pc));
    }
}

/// T3, once a CTA's last thread has exited.
pub(super) fn require_columns_freed(cx: &mut Context, slot: usize) {
    if let Some(((made, pc), count)) = cx.memory.shareds[slot].tensor.still_held() {
        let text = format!("a CTA exits with {count} columns of tensor memory still allocated");
        report_flaw(cx, Actor::new(cx.threads.topology, made, pc), Flaw::Misuse(text));
    }
}

fn report_flaw(cx: &mut Context, actor: Actor, flaw: Flaw) {
    let (kind, text) = match flaw {
        Flaw::Misuse(text) => (Kind::TensorMemoryMisuse, text),
        Flaw::OutOfBounds(text) => (Kind::OutOfBounds, text),
        Flaw::Unmodelled(what) => return cx.steering.halt = Some(Halt::Unmodelled(actor, what)),
    };
    cx.detector.incidents.fault(kind, None, [Some(actor), None], || Problem::OfTensorMemory(text));
}

/// They are about the memory of `slot`. Returns the taint of a race, if there is one.
fn report_verdicts(
    cx: &mut Context,
    at: At,
    pc: Pc,
    lanes: u64,
    slot: usize,
    verdicts: Verdicts,
) -> Option<Taint> {
    let (actor, mut race) = (cx.threads.actor(at, lanes, pc), None);
    cx.detector.depend_if(verdicts.depends_on_order, Reason::TensorColumns);
    verdicts.flaws.into_iter().for_each(|flaw| report_flaw(cx, actor, flaw));
    verdicts
        .ahead_in_pipe
        .into_iter()
        .for_each(|it| cx.threads.party(at, lanes).follow_in_pipe(it));
    verdicts
        .notes
        .into_iter()
        .for_each(|class| cx.detector.incidents.note(class, [Some(actor), None]));
    for clash in verdicts.clashes {
        let memory_id = MemoryId::Tensor(cx.threads.ctas[slot].state.id);
        let byte_range = ByteRange { memory_id, offset: offset_of(clash.cell), size: 4 };
        let instance = Instance { actors: clash.actors(cx.threads.topology), byte_range };
        let index = cx.detector.incidents.conflict(Cause::Unordered, clash.class, instance);
        cx.detector.incidents.conflicts[index].reach.used = true;
        race = race.or(clash.class.is_none().then_some(Taint::Conflict(index as u32)));
    }
    race
}
