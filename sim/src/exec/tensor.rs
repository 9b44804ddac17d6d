//! Where the bytes of a tensor's box lie, in global and in shared memory.

use std::ops::Range;

use warpsift_ir::{AsyncCopy, AtomicOp, BoxMode, CopyEnd, Corners, TensorMap, Type};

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

/// Exchanges the atoms within each span by the number of the 128-byte line, counted from `phase`.
#[inline(always)]
pub fn swizzled(offset: u32, (span_bytes, atom): (u32, u32), phase: u32) -> u32 {
    offset ^ (offset >> 7).wrapping_sub(phase).wrapping_mul(atom) & (span_bytes - 1)
}

/// Calls back with the pieces of the box at `coordinates`, whose shared copy starts at offset
/// `shared`. They are not yet swizzled.
#[inline(always)]
pub fn box_lines(
    map: &TensorMap,
    mode: BoxMode,
    coordinates: &[i32],
    shared: u32,
    mut visit: impl FnMut(Piece),
) {
    let (bits, first, length) = (map.element_bits(), i64::from(coordinates[0]), map.box_dims[0]);
    let [begin, end] = [0, i64::from(map.dims[0])]
        .map(|edge| (edge - first).clamp(0, length.into()) as u32 * bits / 8);
    let (line_bytes, pitch) = (length * bits / 8, map.row_bytes().max(map.swizzle_bytes));
    let (mut lines, is_padded) = (Lines::new(map, mode, coordinates), map.is_padded());
    for line in 0..lines.count {
        let global = lines
            .take_address(line)
            .map(|address| address.wrapping_add_signed(first * i64::from(bits) / 8));
        let shared = shared.wrapping_add(line * pitch);
        for (from, to, global) in [(0, begin, None), (begin, end, global), (end, line_bytes, None)]
        {
            let global = |from: u32| global.map(|address| address.wrapping_add(from.into()));
            if is_padded {
                // Sixteen elements start each row (T37).
                let bytes = 2 * bits;
                for row in from / bytes..to / bytes {
                    visit(Piece {
                        global: global(row * bytes),
                        shared: shared.wrapping_add(row * ROW_BYTES),
                        bytes,
                    });
                }
            } else if from < to {
                visit(Piece {
                    global: global(from),
                    shared: shared.wrapping_add(from),
                    bytes: to - from,
                });
            }
        }
    }
}

/// Goes through the lines of a tensor that a box takes.
struct Lines<'a> {
    map: &'a TensorMap,
    mode: BoxMode,
    coordinates: &'a [i32],
    count: u32,
    /// The coordinates of the next one.
    next: [i64; 5],
}

impl<'a> Lines<'a> {
    #[inline(always)]
    fn new(map: &'a TensorMap, mode: BoxMode, coordinates: &'a [i32]) -> Self {
        let count = match mode {
            BoxMode::Tile => (1..map.rank)
                .map(|axis| map.box_dims[axis].div_ceil(map.element_strides[axis]))
                .product(),
            BoxMode::Rows => 4,
            BoxMode::Im2col => map.box_dims[1],
        };
        let next = std::array::from_fn(|axis| coordinates.get(axis).map_or(0, |&it| it.into()));
        Lines { map, mode, coordinates, count, next }
    }

    /// That of element 0 of the line with this number, which must be the next.
    #[inline(always)]
    fn take_address(&mut self, line: u32) -> Option<u64> {
        let (map, mut at) = (self.map, self.next);
        match self.mode {
            BoxMode::Tile => {
                self.advance(map.rank, |first, axis| first..first + i64::from(map.box_dims[axis]))
            }
            BoxMode::Rows => at[1] = at[1 + line as usize],
            BoxMode::Im2col => {
                let (Corners { lower, upper }, image) =
                    (map.im2col.unwrap_or_default(), map.rank - 1);
                let offsets = &self.coordinates[map.rank..];
                at[1..].iter_mut().zip(offsets).for_each(|(at, &offset)| *at += i64::from(offset));
                self.advance(map.rank, |_, axis| match axis == image {
                    true => 0..i64::MAX,
                    false => {
                        lower[axis - 1].into()
                            ..i64::from(map.dims[axis]) + i64::from(upper[axis - 1])
                    }
                });
            }
        }
        (1..map.rank).try_fold(map.address, |address, axis| {
            let at = u64::try_from(at[axis]).ok().filter(|&at| at < map.dims[axis].into())?;
            Some(address.wrapping_add(at.wrapping_mul(map.strides[axis - 1])))
        })
    }

    /// `bounds` gives those of an axis, from the copy's coordinate on it.
    #[inline(always)]
    fn advance(&mut self, rank: usize, bounds: impl Fn(i64, usize) -> Range<i64>) {
        for axis in 1..rank {
            let bounds = bounds(self.coordinates[axis].into(), axis);
            self.next[axis] += i64::from(self.map.element_strides[axis]);
            if self.next[axis] < bounds.end {
                break;
            }
            self.next[axis] = bounds.start;
        }
    }
}

/// Appends the same pieces, swizzled.
pub fn box_pieces(
    map: &TensorMap,
    mode: BoxMode,
    coordinates: &[i32],
    shared: u32,
    pieces: &mut Vec<Piece>,
) {
    box_lines(map, mode, coordinates, shared, |line| {
        swizzled_rows(&line, Some(map), |shared, row| {
            let global = line.global.map(|address| address.wrapping_add(row.start as u64));
            pieces.push(Piece { global, shared: shared as u32, bytes: row.len() as u32 });
        })
    });
}

/// Calls back with where each stretch of a piece lies in shared memory, and within the piece.
#[inline(always)]
pub fn swizzled_rows(
    piece: &Piece,
    map: Option<&TensorMap>,
    mut visit: impl FnMut(usize, Range<usize>),
) {
    let swizzle = map.map_or((0, 0), |map| (map.swizzle_bytes, map.swizzle_atom));
    if swizzle.0 == 0 {
        return visit(piece.shared as usize, 0..piece.bytes as usize);
    }
    if (piece.shared | piece.bytes).is_multiple_of(ROW_BYTES) {
        let rows =
            (0..piece.bytes as usize / ROW_BYTES as usize).map(|row| row * ROW_BYTES as usize);
        let place = |at: usize| swizzled(piece.shared.wrapping_add(at as u32), swizzle, 0) as usize;
        return rows.for_each(|at| visit(place(at), at..at + ROW_BYTES as usize));
    }
    let mut done = 0;
    while done < piece.bytes {
        let shared = piece.shared.wrapping_add(done);
        let end = piece.bytes.min(done + ROW_BYTES - shared % ROW_BYTES);
        visit(swizzled(shared, swizzle, 0) as usize, done as usize..end as usize);
        done = end;
    }
}

/// What a load puts in a piece that lies outside the tensor.
pub fn fill_outside(map: &TensorMap, bytes: &mut [u8]) {
    let pattern = if map.fills_with_nan { TensorMap::NAN_FILL } else { 0 }.to_le_bytes();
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

/// Why a copy with so many coordinates cannot go by a map, if it cannot.
pub fn box_mismatch(map: &TensorMap, mode: BoxMode, coordinates: usize) -> Option<String> {
    let rank = match mode {
        BoxMode::Tile => coordinates,
        BoxMode::Rows => 2,
        BoxMode::Im2col => coordinates / 2 + 1,
    };
    if rank != map.rank {
        Some(format!("a copy gives {rank} coordinates for a tensor of {} dimensions", map.rank))
    } else if (mode == BoxMode::Im2col) != map.im2col.is_some() {
        Some("a copy and its tensor map must both be im2col, or neither".into())
    } else {
        (mode == BoxMode::Rows && map.box_dims[1] != 1)
            .then(|| "a copy of four rows needs a box that is one row high".into())
    }
}

/// The rule that a copy of the box at `coordinates` breaks, if any (V3, V4).
pub fn box_flaw(
    copy: &AsyncCopy,
    map: &TensorMap,
    coordinates: &[i32],
) -> Option<(Kind, &'static str)> {
    let is_store = matches!(copy.destination, CopyEnd::Tensor { .. });
    let start = i64::from(coordinates[0]) * i64::from(map.element_bits());
    let rule = if let Some(rule) = map.flaw() {
        rule
    } else if map.is_padded() && coordinates[0] % 128 != 0 {
        "a box of padded elements must start at a multiple of 128"
    } else if is_store && map.packing == Some(warpsift_ir::Packing::PaddedNibbles) {
        "padded elements of 4 bits can only be loaded"
    } else if start % (8 * TensorMap::UNIT_BYTES as i64) != 0 {
        return Some((
            Kind::Misaligned,
            "a box must start a multiple of 16 bytes into its tensor's row",
        ));
    } else if is_store
        && copy.mode == BoxMode::Tile
        && coordinates.iter().any(|&coordinate| coordinate < 0)
    {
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
