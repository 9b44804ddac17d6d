//! Tile products: their operands come from registers by way of a layout, or from shared memory by
//! way of a descriptor.
//!
//! Who may read that memory, and when, is not decided here.

use std::cell::RefCell;

use warpsift_arith::{TILE_ELEMENTS, Tile, Tiles};
use warpsift_ir::{Layout, MatrixInput, MatrixProduct, Operand, Type};

use super::Registers;
use super::tensor::{ROW_BYTES, swizzled};
use crate::code::plane;
use crate::plan::Plan;

/// Warps that share a left operand in shared memory.
const WARPS_PER_GROUP: usize = 4;
/// A descriptor's addresses wrap here.
const ADDRESS_MASK: u32 = 0x3_ffff;

thread_local! {
    static TILES: RefCell<Tiles> = RefCell::default();
}

/// One warp's registers.
#[derive(Clone, Copy)]
struct Warp<'a> {
    registers: &'a Registers,
    first_lane: usize,
    index: usize,
}

impl Warp<'_> {
    fn lanes(&self, word: Operand) -> &[u32] {
        &self.registers.plane(plane(word))[self.first_lane..]
    }
}

/// An operand in shared memory, as lines of adjacent elements: along `k` if it is K-major, else
/// along `m` or `n`. Lines come in groups of eight, and each is cut into spans.
struct SharedTile {
    start: u32,
    span_bytes: u32,
    span_step: u32,
    group_step: u32,
    /// The line of a swizzle's pattern at which it starts.
    phase: u32,
    element_bytes: usize,
    /// For lines and then for the elements of a line: the first, how many there are, and how far
    /// apart they lie in the row-major tile.
    axes: [Axis; 2],
}

#[derive(Clone, Copy)]
struct Axis {
    first: usize,
    count: usize,
    step: usize,
}

impl SharedTile {
    fn of(product: &MatrixProduct, tile: Tile, warp: Warp) -> Option<Self> {
        let MatrixProduct { m, n, k, .. } = *product;
        let axis = |first, count, step| Axis { first, count, step };
        let (input, ty, outer, inner) = match tile {
            Tile::A => {
                let first = m * (warp.index % WARPS_PER_GROUP);
                (&product.a, product.a_type, axis(first, m, k), axis(0, k, 1))
            }
            _ => (&product.b, product.b_type, axis(0, n, 1), axis(0, k, n)),
        };
        let &MatrixInput::Shared { descriptor, k_major } = input else { return None };
        let [low, high] = descriptor.map(|word| warp.lanes(word)[0]);
        let [start, leading, stride] =
            [low, low >> 16, high].map(|units| units << 4 & ADDRESS_MASK);
        let span_bytes = [ROW_BYTES, 128, 64, 32][high as usize >> 30];
        let is_swapped = !k_major && span_bytes == ROW_BYTES;
        let (span_step, group_step) =
            if is_swapped { (stride, leading) } else { (leading, stride) };
        Some(SharedTile {
            start,
            span_bytes,
            span_step,
            group_step,
            phase: high >> 17 & 7,
            element_bytes: ty.bytes(),
            axes: if k_major { [outer, inner] } else { [inner, outer] },
        })
    }

    /// Visits the offset of each 16-byte row, with the place in the tile of its first element.
    #[inline(always)]
    fn each_row(&self, mut visit: impl FnMut(u32, usize)) {
        let [lines, elements] = self.axes;
        let span_shift = self.span_bytes.trailing_zeros();
        for element in (0..elements.count).step_by(ROW_BYTES as usize / self.element_bytes) {
            let byte = ((elements.first + element) * self.element_bytes) as u32;
            let along = (byte >> span_shift) * self.span_step + (byte & (self.span_bytes - 1));
            for index in 0..lines.count {
                let line = (lines.first + index) as u32;
                let across = line / 8 * self.group_step + line % 8 * self.span_bytes;
                let offset = (self.start + along + across) & ADDRESS_MASK;
                let place = index * lines.step + element * elements.step;
                visit(swizzled(offset, self.span_bytes, self.phase), place);
            }
        }
    }

    fn unpack<const BYTES: usize>(&self, shared: &[u8], tile: &mut [u32; TILE_ELEMENTS]) {
        let step = self.axes[1].step;
        self.each_row(|offset, place| {
            let row = shared.get(offset as usize..).and_then(<[u8]>::first_chunk);
            let row: &[u8; ROW_BYTES as usize] = row.unwrap_or(&[0; _]);
            for (index, bytes) in row.as_chunks::<BYTES>().0.iter().enumerate() {
                let mut word = [0; 4];
                word[..BYTES].copy_from_slice(bytes);
                tile[(place + index * step) % TILE_ELEMENTS] = u32::from_le_bytes(word);
            }
        });
    }
}

/// Appends the offsets of the 16-byte rows of shared memory that a warp's product reads.
/// `first_lane` is that warp's first lane in `registers`, and `warp` its index in the CTA.
pub fn operand_rows(
    product: &MatrixProduct,
    registers: &Registers,
    first_lane: usize,
    warp: usize,
    rows: &mut Vec<u32>,
) {
    let warp = Warp { registers, first_lane, index: warp };
    for tile in [Tile::A, Tile::B] {
        if let Some(operand) = SharedTile::of(product, tile, warp) {
            operand.each_row(|offset, _| rows.push(offset));
        }
    }
}

/// Computes one warp's product. Rows that lie outside `shared` read as zero.
pub fn multiply(
    plan: &Plan,
    product: &MatrixProduct,
    registers: &mut Registers,
    first_lane: usize,
    warp: usize,
    shared: &[u8],
) {
    TILES.with_borrow_mut(|tiles| {
        let warp = Warp { registers, first_lane, index: warp };
        let operands =
            [(Tile::A, &product.a, product.a_type), (Tile::B, &product.b, product.b_type)];
        for (tile, input, ty) in operands {
            if let MatrixInput::Registers { words, layout } = input {
                unpack(warp, words, layout, ty, tiles, tile);
            } else if let Some(operand) = SharedTile::of(product, tile, warp) {
                match ty.bytes() {
                    1 => operand.unpack::<1>(shared, tiles.words(tile, 0)),
                    2 => operand.unpack::<2>(shared, tiles.words(tile, 0)),
                    _ => operand.unpack::<4>(shared, tiles.words(tile, 0)),
                }
            }
        }
        if warp.lanes(product.accumulate)[0] != 0 {
            unpack(warp, &product.c, &product.c_layout, product.c_type, tiles, Tile::Sums);
        } else {
            for word in 0..product.c_type.words() {
                tiles.words(Tile::Sums, word)[..product.m * product.n].fill(0);
            }
        }
        tiles.multiply(product, plan.code.level);
        pack(product, tiles, registers, first_lane);
    });
}

/// Which of a lane's elements its word `index` holds, and which word of them that is.
fn held_in(index: usize, ty: Type, layout: &Layout) -> (std::ops::Range<usize>, usize) {
    if ty.words() == 2 {
        return (index / 2..index / 2 + 1, index % 2);
    }
    let per_word = 32 >> ty.bits().trailing_zeros();
    (index * per_word..layout.per_lane.min((index + 1) * per_word), 0)
}

fn unpack(warp: Warp, words: &[Operand], layout: &Layout, ty: Type, tiles: &mut Tiles, to: Tile) {
    for (index, &operand) in words.iter().enumerate() {
        let (elements, word) = held_in(index, ty, layout);
        let (tile, lanes) = (tiles.words(to, word), warp.lanes(operand));
        for (element, shift) in elements.zip((0..).step_by(ty.bits() as usize)) {
            for (places, &bits) in layout.indices.chunks_exact(layout.per_lane).zip(lanes) {
                tile[usize::from(places[element])] = bits >> shift;
            }
        }
    }
}

fn pack(product: &MatrixProduct, tiles: &mut Tiles, registers: &mut Registers, first_lane: usize) {
    let (layout, ty) = (&product.d_layout, product.d_type);
    for (index, &output) in product.d.iter().enumerate() {
        let (elements, word) = held_in(index, ty, layout);
        let tile = tiles.words(Tile::Sums, word);
        tile[usize::from(Layout::UNUSED)] = 0;
        let lanes = &mut registers.plane_mut(output)[first_lane..];
        for (element, shift) in elements.zip((0..).step_by(ty.bits() as usize)) {
            for (places, bits) in layout.indices.chunks_exact(layout.per_lane).zip(&mut *lanes) {
                let value = tile[usize::from(places[element])];
                *bits = if shift == 0 { value } else { *bits | value << shift };
            }
        }
    }
}
