//! Where the bytes of a tensor's box lie, in global and in shared memory.

use warpsift_ir::TensorMap;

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

/// Appends the pieces of the box at `coordinates`, whose shared copy starts at offset `shared`.
pub fn box_pieces(map: &TensorMap, coordinates: &[i32], shared: u32, pieces: &mut Vec<Piece>) {
    let size = map.element.bytes() as u32;
    let (first, length) = (i64::from(coordinates[0]), i64::from(map.box_dims[0]));
    let [begin, end] =
        [0, i64::from(map.dims[0])].map(|edge| (edge - first).clamp(0, length) as u32 * size);
    let line_bytes = map.box_dims[0] * size;
    let pitch = line_bytes.max(map.swizzle_bytes);
    let lines: u32 = (1..map.rank).map(|axis| visited(map, axis)).product();
    for line in 0..lines {
        let global = line_address(map, coordinates, line)
            .map(|address| address.wrapping_add_signed(first * i64::from(size)));
        let shared = shared.wrapping_add(line * pitch);
        for (from, to, global) in [(0, begin, None), (begin, end, global), (end, line_bytes, None)]
        {
            let global = global.map(|address| address.wrapping_add(from.into()));
            let whole = Piece { global, shared: shared.wrapping_add(from), bytes: to - from };
            push_swizzled(whole, map.swizzle_bytes, pieces);
        }
    }
}

/// How many of a box's elements along an axis are copied.
fn visited(map: &TensorMap, axis: usize) -> u32 {
    map.box_dims[axis].div_ceil(map.element_strides[axis])
}

/// The address of element 0 of the tensor's line that holds this line of the box.
fn line_address(map: &TensorMap, coordinates: &[i32], mut line: u32) -> Option<u64> {
    (1..map.rank).try_fold(map.address, |address, axis| {
        let step = line % visited(map, axis) * map.element_strides[axis];
        line /= visited(map, axis);
        let at = u64::try_from(i64::from(*coordinates.get(axis)?) + i64::from(step)).ok()?;
        let offset = at.wrapping_mul(map.strides[axis - 1]);
        (at < map.dims[axis].into()).then_some(address.wrapping_add(offset))
    })
}

fn push_swizzled(mut rest: Piece, span_bytes: u32, pieces: &mut Vec<Piece>) {
    if span_bytes == 0 {
        return pieces.extend((rest.bytes > 0).then_some(rest));
    }
    while rest.bytes > 0 {
        let bytes = rest.bytes.min(ROW_BYTES - rest.shared % ROW_BYTES);
        pieces.push(Piece { shared: swizzled(rest.shared, span_bytes, 0), bytes, ..rest });
        rest = Piece {
            global: rest.global.map(|address| address.wrapping_add(bytes.into())),
            shared: rest.shared.wrapping_add(bytes),
            bytes: rest.bytes - bytes,
        };
    }
}

/// What a load puts in a piece that lies outside the tensor.
pub fn fill_outside(map: &TensorMap, bytes: &mut [u8]) {
    // Repeated, this is a NaN in every float type.
    let pattern = if map.fills_with_nan { 0x7ff7_u16 } else { 0 }.to_le_bytes();
    bytes.iter_mut().zip(pattern.into_iter().cycle()).for_each(|(byte, fill)| *byte = fill);
}
