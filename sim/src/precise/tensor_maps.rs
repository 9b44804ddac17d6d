//! Tensor maps: their fences, and a copy's read of one (A15).

use smallvec::SmallVec;
use warpsift_ir::address::SHARED_OFFSET_MASK;
use warpsift_ir::{Address, Completion, Queue, Scope, TensorMap, hardware_map};

use super::plain::line_parts;
use super::position::At;
use super::region::{Region, Target};
use super::transfer::Viewpoint;
use super::{Context, Halt, address, judging, operands, restrictions};
use crate::Kind;
use crate::bits::{lowest, ones};
use crate::code::Pc;
use crate::detect::{LINE_BYTES, Record};
use crate::incident::{Conflict, Problem, Traits};
use crate::order::{Agent, Epoch, Party};

pub(super) fn acquire_tensor_maps(
    cx: &mut Context,
    at: At,
    pc: Pc,
    epoch: Epoch,
    scope: Scope,
    address: Option<&Address>,
) {
    address.into_iter().for_each(|address| operands::use_address(cx, at, pc, epoch.lanes, address));
    let mut left = epoch.lanes;
    while left != 0 {
        let lane = lowest(left);
        let named = |lane| address.map(|address| cx.threads.address_of(at, lane, address));
        let alike = ones(left)
            .filter(|&other| named(other) == named(lane))
            .fold(0, |lanes, other| lanes | 1 << other);
        let map = named(lane);
        left &= !alike;
        let lines: SmallVec<[_; 2]> =
            match map.map(|map| cx.memory.locate(&cx.threads, at, map, TensorMap::BYTES)) {
                None => smallvec::smallvec![None],
                Some(Some(Target::Memory(region, offset))) => line_parts(offset, TensorMap::BYTES)
                    .map(|(start, _)| Some((cx.memory.memory_id(region), start / LINE_BYTES)))
                    .collect(),
                Some(_) => continue,
            };
        let warp = &mut cx.threads.ctas[at.slot].warps[at.warp].order;
        let party = Party::of_warp(cx.threads.topology, warp, alike, epoch.time);
        cx.detector.maps.acquire(&party, scope, &lines);
    }
}

/// Returns the map and, if it lies in global memory, the epoch of the read.
pub(super) fn read_tensor_map(
    cx: &mut Context,
    at: At,
    issued: Epoch,
    pc: Pc,
    address: &Address,
    completion: &Completion,
) -> Option<(TensorMap, Option<Epoch>)> {
    let lane = lowest(issued.lanes);
    operands::use_address(cx, at, pc, issued.lanes, address);
    let address = cx.threads.address_of(at, lane, address);
    let (bytes, read) = match address::resolve(
        cx,
        at,
        pc,
        lane,
        address,
        TensorMap::BYTES,
        TensorMap::ALIGNMENT,
    ) {
        Target::Param(offset) => (&cx.threads.plan(at).launch.arguments[offset..], None),
        Target::Memory(region @ Region::Buffer(buffer), offset) => {
            let read = judge_map_read(cx, at, issued, pc, completion, (buffer, offset));
            (&cx.memory.bytes(region)[offset..], Some(read))
        }
        Target::Memory(..) | Target::Local(_) => {
            restrictions::misuse(
                &mut cx.detector,
                cx.threads.actor(at, issued.lanes, pc),
                None,
                || {
                    "a tensor map must be a kernel parameter, or lie in constant or global memory"
                        .into()
                },
            );
            return None;
        }
        Target::Nowhere => return None,
    };
    let map = bytes.first_chunk().and_then(TensorMap::decode);
    let is_foreign = |it| hardware_map::is_layout_of(it) && hardware_map::decode(it).is_none();
    if bytes.first_chunk().is_some_and(is_foreign) {
        let what = "a tensor map in the GPU's own layout that is not a plain tiled one";
        cx.steering.halt = Some(Halt::Unmodelled(cx.threads.actor(at, issued.lanes, pc), what));
    } else if map.is_none() {
        restrictions::misuse(
            &mut cx.detector,
            cx.threads.actor(at, issued.lanes, pc),
            None,
            || "a copy is given bytes that are not a valid tensor map".into(),
        );
    }
    map.map(|map| (map, read))
}

/// The read lasts until a wait for the lane's bulk group, or until the copy has landed.
fn judge_map_read(
    cx: &mut Context,
    at: At,
    issued: Epoch,
    pc: Pc,
    completion: &Completion,
    (buffer, offset): (u32, usize),
) -> Epoch {
    let barrier = match completion {
        Completion::Barrier(address) => {
            let address = cx.threads.address_of(at, lowest(issued.lanes), address).address as u32;
            Agent::of_barrier((address & SHARED_OFFSET_MASK) as usize).0
        }
        Completion::Group(_) => 0,
    };
    let (warp, region) = (cx.threads.warp(at), Region::Buffer(buffer));
    let (who, view) = (warp.order.who, &warp.order.views.of(lowest(issued.lanes)).clone());
    let read = Epoch { agent: Agent::of_queue(who.warp, Queue::Bulk, false), ..issued };
    let viewpoint = Viewpoint { at, view, issued: issued.time, completed: None };
    let mut is_acquired = true;
    for (start, size) in line_parts(offset, TensorMap::BYTES) {
        let line = start / LINE_BYTES;
        let record = Record::new(read, pc, start, size, Traits::TENSOR_MAP);
        judging::judge(cx, &viewpoint, region, line, Record { followed: barrier, ..record });
        is_acquired &=
            cx.detector.maps.is_acquired(who, issued, view, (cx.memory.memory_id(region), line));
    }
    let (start, is_written) = (
        cx.memory.global.buffers[buffer as usize].address,
        cx.memory.global.was_written(buffer as usize),
    );
    if !is_acquired && cx.threads.plan(at).map_needs_an_acquire(start, is_written) {
        report_unacquired_map(cx, at, issued, pc, region, offset);
    }
    read
}

/// A write that this run has seen tells more, and is reported instead.
fn report_unacquired_map(
    cx: &mut Context,
    at: At,
    issued: Epoch,
    pc: Pc,
    region: Region,
    offset: usize,
) {
    let (actor, byte_range) = (
        cx.threads.actor(at, issued.lanes, pc),
        cx.memory.byte_range(region, offset, TensorMap::BYTES),
    );
    let blames_a_write = |conflict: &Conflict| {
        conflict
            .instances
            .iter()
            .map(|instance| instance.actors[1])
            .any(|later| later.site == actor.site && later.traits.has(Traits::TENSOR_MAP))
    };
    let incidents = &mut cx.detector.incidents;
    if !incidents
        .conflicts
        .iter()
        .any(|(key, conflict)| key.class.is_none() && blames_a_write(conflict))
    {
        incidents
            .fault(Kind::Race, None, [Some(actor), None], || Problem::UnacquiredMap(byte_range));
    }
}
