//! Where the bytes of a tensor's box lie, in global and in shared memory.

use std::ops::Range;

use warpsift_ir::{AsyncCopy, AtomicOp, CopyEnd, TensorMap, Type};

use crate::Kind;

/// A swizzle moves whole rows of this size.
pub const ROW_BYTES: u32 = 16;

/// Bytes that are adjacent at both ends of a copy.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Piece {
    /// `None` outside the tensor.
    pub global: Option<u64>,
    pub shared: u32,
    pub bytes: u32,
}

/// Exchanges the rows within each span by the number of the 128-byte line, counted from `phase`.
#[inline(always)]
pub fn swizzled(offset: u32, span_bytes: u32, phase: u32) -> u32 {
    offset ^ (offset >> 7).wrapping_sub(phase) << 4 & (span_bytes - 1)
}

/// Calls back with the pieces of the box at `coordinates`, whose shared copy starts at offset
/// `shared`. They are not yet swizzled.
#[inline(always)]
pub fn box_lines(map: &TensorMap, coordinates: &[i32], shared: u32, mut visit: impl FnMut(Piece)) {
    let size = map.element.bytes() as u32;
    let (first, length) = (i64::from(coordinates[0]), i64::from(map.box_dims[0]));
    let [begin, end] =
        [0, i64::from(map.dims[0])].map(|edge| (edge - first).clamp(0, length) as u32 * size);
    let line_bytes = map.box_dims[0] * size;
    let pitch = line_bytes.max(map.swizzle_bytes);
    let (lines, mut steps) = ((1..map.rank).map(|axis| visited(map, axis)).product(), [0; 5]);
    for line in 0..lines {
        let global = line_address(map, coordinates, &steps)
            .map(|address| address.wrapping_add_signed(first * i64::from(size)));
        let shared = shared.wrapping_add(line * pitch);
        for (from, to, global) in [(0, begin, None), (begin, end, global), (end, line_bytes, None)]
        {
            let global = global.map(|address| address.wrapping_add(from.into()));
            if from < to {
                visit(Piece { global, shared: shared.wrapping_add(from), bytes: to - from });
            }
        }
        for (axis, step) in steps.iter_mut().enumerate().take(map.rank).skip(1) {
            *step += map.element_strides[axis];
            if *step < map.box_dims[axis] {
                break;
            }
            *step = 0;
        }
    }
}

/// Appends the same pieces, swizzled.
pub fn box_pieces(map: &TensorMap, coordinates: &[i32], shared: u32, pieces: &mut Vec<Piece>) {
    box_lines(map, coordinates, shared, |line| {
        swizzled_rows(&line, map.swizzle_bytes, |shared, row| {
            let global = line.global.map(|address| address.wrapping_add(row.start as u64));
            pieces.push(Piece { global, shared: shared as u32, bytes: row.len() as u32 });
        })
    });
}

/// How many of a box's elements along an axis are copied.
fn visited(map: &TensorMap, axis: usize) -> u32 {
    map.box_dims[axis].div_ceil(map.element_strides[axis])
}

/// The address of element 0 of the tensor's line that lies these steps into the box.
#[inline(always)]
fn line_address(map: &TensorMap, coordinates: &[i32], steps: &[u32; 5]) -> Option<u64> {
    (1..map.rank).try_fold(map.address, |address, axis| {
        let at = u64::try_from(i64::from(*coordinates.get(axis)?) + i64::from(steps[axis])).ok()?;
        let offset = at.wrapping_mul(map.strides[axis - 1]);
        (at < map.dims[axis].into()).then_some(address.wrapping_add(offset))
    })
}

/// Calls back with where each stretch of a piece lies in shared memory, and within the piece.
#[inline(always)]
pub fn swizzled_rows(piece: &Piece, span_bytes: u32, mut visit: impl FnMut(usize, Range<usize>)) {
    if span_bytes == 0 {
        return visit(piece.shared as usize, 0..piece.bytes as usize);
    }
    if (piece.shared | piece.bytes).is_multiple_of(ROW_BYTES) {
        let rows =
            (0..piece.bytes as usize / ROW_BYTES as usize).map(|row| row * ROW_BYTES as usize);
        let place =
            |at: usize| swizzled(piece.shared.wrapping_add(at as u32), span_bytes, 0) as usize;
        return rows.for_each(|at| visit(place(at), at..at + ROW_BYTES as usize));
    }
    let mut done = 0;
    while done < piece.bytes {
        let shared = piece.shared.wrapping_add(done);
        let end = piece.bytes.min(done + ROW_BYTES - shared % ROW_BYTES);
        visit(swizzled(shared, span_bytes, 0) as usize, done as usize..end as usize);
        done = end;
    }
}

/// What a load puts in a piece that lies outside the tensor.
pub fn fill_outside(map: &TensorMap, bytes: &mut [u8]) {
    // Repeated, this is a NaN in every float type.
    let pattern = if map.fills_with_nan { 0x7ff7_u16 } else { 0 }.to_le_bytes();
    bytes.iter_mut().zip(pattern.into_iter().cycle()).for_each(|(byte, fill)| *byte = fill);
}

/// What a load through a map of TF32 does to its elements: to nearest, with ties to even.
pub fn round_to_tf32(bytes: &mut [u8]) {
    const DROPPED: u32 = 0x1fff;
    for element in bytes.as_chunks_mut().0 {
        let bits = u32::from_le_bytes(*element);
        let rounded = match f32::from_bits(bits).is_nan() {
            true => i32::MAX as u32,
            false => bits + DROPPED / 2 + (bits >> 13 & 1),
        };
        *element = (rounded & !DROPPED).to_le_bytes();
    }
}

/// The rule that a copy of the box at `coordinates` breaks, if any (V3, V4).
pub fn box_flaw(
    copy: &AsyncCopy,
    map: &TensorMap,
    coordinates: &[i32],
) -> Option<(Kind, &'static str)> {
    let is_store = matches!(copy.destination, CopyEnd::Tensor { .. });
    let start = i64::from(coordinates[0]) * map.element.bytes() as i64;
    let rule = if let Some(rule) = map.flaw() {
        rule
    } else if start % TensorMap::UNIT_BYTES as i64 != 0 {
        return Some((
            Kind::Misaligned,
            "a box must start a multiple of 16 bytes into its tensor's row",
        ));
    } else if is_store && coordinates.iter().any(|&coordinate| coordinate < 0) {
        "a box that is stored cannot start at a negative coordinate"
    } else if copy.reduce.is_some_and(|(op, _)| !reduces(op, map.element)) {
        "this reduction does not exist for the type of the tensor's elements"
    } else {
        return None;
    };
    Some((Kind::InvalidOperation, rule))
}

fn reduces(op: AtomicOp, element: Type) -> bool {
    use Type::*;
    match op {
        AtomicOp::Add | AtomicOp::AddFlushing => {
            element.is_float() || matches!(element, U32 | I32 | U64)
        }
        AtomicOp::Min | AtomicOp::Max => matches!(element, U32 | I32 | U64 | I64 | F16 | Bf16),
        AtomicOp::Increment | AtomicOp::Decrement => element == U32,
        _ => matches!(element, U32 | I32 | U64),
    }
}
