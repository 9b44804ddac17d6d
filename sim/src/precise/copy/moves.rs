//! Which bytes a copy moves, from its operands and its tensor map.

use warpsift_ir::{Address, Packing};

use super::*;
use crate::memory::Pointer;
use crate::precise::{Context, address, operands, restrictions, tensor_maps};

pub(super) fn plan_moves(
    cx: &mut Context,
    at: At,
    issued: Epoch,
    pc: Pc,
    copy: &AsyncCopy,
) -> Planned {
    let (lane, align) = (lowest(issued.lanes), usize::from(copy.align.max(1)));
    let (tensor, other, is_load) = match (&copy.source, &copy.destination) {
        (CopyEnd::Tensor { map, coordinates }, CopyEnd::Memory(shared)) => {
            ((map, coordinates), shared, true)
        }
        (CopyEnd::Memory(shared), CopyEnd::Tensor { map, coordinates }) => {
            ((map, coordinates), shared, false)
        }
        (source, destination) => {
            let moves = plan_linear(cx, at, pc, lane, copy, source, destination);
            return Planned { moves, reduce: copy.reduce, ..Planned::default() };
        }
    };
    let Some((map, map_read)) =
        tensor_maps::read_tensor_map(cx, at, issued, pc, tensor.0, &copy.completion)
    else {
        return Planned::default();
    };
    let coordinates: SmallVec<[i32; 5]> = tensor
        .1
        .iter()
        .map(|&word| operands::control_word(cx, at, pc, lane, word) as i32)
        .collect();
    let actor = cx.threads.actor(at, issued.lanes, pc);
    if let Some(text) = box_mismatch(&map, copy.mode, coordinates.len()) {
        restrictions::misuse(&mut cx.detector, actor, None, || text);
        return Planned::default();
    }
    let packs = !is_load && map.packing == Some(Packing::PaddedSixes);
    if let Some((kind, rule)) = box_flaw(copy, &map, &coordinates) {
        restrictions::break_rule(cx, at, pc, issued.lanes, kind, rule);
    }
    operands::use_address(cx, at, pc, issued.lanes, other);
    let start = cx.threads.address_of(at, lane, other);
    if address::resolve(cx, at, pc, lane, start, 0, align) == Target::Nowhere {
        return Planned::default();
    }
    let (mut pieces, mut fill) = (Vec::new(), Value::ZERO);
    let rank_bits = start.address & !u64::from(warpsift_ir::address::SHARED_OFFSET_MASK);
    box_pieces(&map, copy.mode, &coordinates, (start.address - rank_bits) as u32, &mut pieces);
    fill_outside(&map, fill.bytes_mut());
    let mut moves = SmallVec::with_capacity(pieces.len());
    for piece in pieces.into_iter().filter(|piece| is_load || piece.global.is_some()) {
        let bytes = piece.bytes as usize;
        let shared = Pointer { address: rank_bits + u64::from(piece.shared), ..start };
        let shared = copy_end(cx, at, pc, lane, shared, if packs { SIXES } else { bytes }, 1);
        let global = piece.global.and_then(|address| {
            copy_end(cx, at, pc, lane, Pointer::new(Space::Global, address), bytes, 1)
        });
        let (source, destination) = if is_load { (global, shared) } else { (shared, global) };
        let outside = || {
            if map.fills_with_nan { Source::Bytes(Box::new(fill.clone())) } else { Source::Zeros }
        };
        moves.push(Move {
            source: source.map_or_else(outside, |(region, offset)| Source::Memory(region, offset)),
            destination,
            bytes,
        });
    }
    let is_tf32 = map.element == Type::Tf32;
    let reduce = copy.reduce.map(|(op, _)| (op, if is_tf32 { Type::F32 } else { map.element }));
    let conversion = match is_load {
        true => is_tf32.then_some(Conversion::ToTf32),
        false => packs.then_some(Conversion::PackSixes),
    };
    Planned { moves, reduce, conversion, map_read, fails_to_cancel: false }
}

pub(super) fn plan_answer(
    cx: &mut Context,
    at: At,
    pc: Pc,
    lane: usize,
    to: &Address,
    cancelled: Option<u32>,
) -> Planned {
    let (mut answer, bytes) = (Value::ZERO, size_of::<[u32; 4]>());
    operands::use_address(cx, at, pc, 1 << lane, to);
    let destination = copy_end(cx, at, pc, lane, cx.threads.address_of(at, lane, to), bytes, bytes);
    answer.words[..4].copy_from_slice(&cx.threads.plan(at).answer_to_cancellation(cancelled));
    let moves =
        smallvec::smallvec![Move { source: Source::Bytes(Box::new(answer)), destination, bytes }];
    Planned { moves, fails_to_cancel: cancelled.is_none(), ..Planned::default() }
}

fn plan_linear(
    cx: &mut Context,
    at: At,
    pc: Pc,
    lane: usize,
    copy: &AsyncCopy,
    source: &CopyEnd,
    destination: &CopyEnd,
) -> SmallVec<[Move; 2]> {
    let align = usize::from(copy.align.max(1));
    let bytes = operands::control_word(cx, at, pc, lane, copy.bytes) as usize;
    let read = copy
        .bytes_read
        .map_or(bytes, |read| operands::control_word(cx, at, pc, lane, read) as usize);
    if read > bytes || !bytes.is_multiple_of(align) {
        restrictions::misuse(&mut cx.detector, cx.threads.actor(at, 1 << lane, pc), None, || {
            format!(
                "a copy of {bytes} bytes must be a multiple of {align} and read no more, but reads {read}"
            )
        });
    }
    let mut place = |end: &CopyEnd, bytes: usize| match end {
        CopyEnd::Memory(address) if bytes > 0 => {
            operands::use_address(cx, at, pc, 1 << lane, address);
            copy_end(cx, at, pc, lane, cx.threads.address_of(at, lane, address), bytes, align)
        }
        _ => None,
    };
    let read = read.min(bytes);
    let (from, to) = (place(source, read), place(destination, bytes));
    let source = match (source, from) {
        (CopyEnd::Words(words), _) => {
            Source::Bytes(Box::new(cx.threads.warp(at).value(words, lane)))
        }
        (_, from) => from.map_or(Source::Zeros, |(region, offset)| Source::Memory(region, offset)),
    };
    let padding = Move {
        source: Source::Zeros,
        destination: to.map(|(region, offset)| (region, offset + read)),
        bytes: bytes - read,
    };
    [Move { source, destination: to, bytes: read }, padding]
        .into_iter()
        .filter(|part| part.bytes > 0)
        .collect()
}

fn copy_end(
    cx: &mut Context,
    at: At,
    pc: Pc,
    lane: usize,
    address: Pointer,
    bytes: usize,
    align: usize,
) -> Option<(Region, usize)> {
    match address::resolve(cx, at, pc, lane, address, bytes, align) {
        Target::Memory(region, offset) => return Some((region, offset)),
        Target::Nowhere => {}
        _ => _ = address::refuse(cx, at, pc, lane, address, bytes, None),
    }
    None
}
