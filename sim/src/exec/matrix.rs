//! Tile products: their operands come from registers by way of a layout, or from shared memory by
//! way of a descriptor.
//!
//! Who may read that memory, and when, is not decided here.

use std::cell::RefCell;

use fearless_simd::dispatch;
use fearless_simd::prelude::*;
use warpsift_arith::{CHUNK_LANES, Chunk, Level, Multiplier, TILE_ELEMENTS, Tile, Tiles};
use warpsift_ir::{MatrixInput, MatrixProduct, Operand};

use super::Registers;
use super::shuffle::{Direction, Place, Shuffle, Shuffles};
use super::tensor::{ROW_BYTES, swizzled};
use crate::code::plane;
use crate::plan::Plan;

/// Warps that share a left operand in shared memory.
const WARPS_PER_GROUP: usize = 4;
/// A descriptor's addresses wrap here.
const ADDRESS_MASK: u32 = 0x3_ffff;

thread_local! {
    static SCRATCH: RefCell<(Tiles, Shuffles)> = RefCell::default();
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

    fn unpack(
        &self,
        words: &[Operand],
        shuffle: &Shuffle,
        level: Level,
        tiles: &mut Tiles,
        to: Tile,
    ) {
        let (first, within) = (self.first_lane / CHUNK_LANES, self.first_lane % CHUNK_LANES);
        dispatch!(level, simd => shuffle.run(
            simd,
            #[inline(always)]
            |Place { word, chunk }| {
                let chunks = self.registers.chunks(plane(words[usize::from(word)]));
                let lanes = &chunks[first + usize::from(chunk)];
                if within == 0 { *lanes } else { rotated(lanes, within) }
            },
            #[inline(always)]
            |Place { word, chunk }, result| result.store_array(&mut tiles.chunk_mut(to, word, chunk).0),
        ));
    }
}

/// Brings to the front a warp that is narrower than a chunk.
#[cold]
fn rotated(lanes: &Chunk, first: usize) -> Chunk {
    Chunk(std::array::from_fn(|lane| lanes.0[(first + lane) % CHUNK_LANES]))
}

/// An operand in shared memory, as lines of adjacent elements: along `k` if it is K-major, else
/// along `m` or `n`. Lines come in groups of eight, and each is cut into spans.
#[derive(Clone, Copy, PartialEq)]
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

#[derive(Clone, Copy, PartialEq)]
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

    fn unpack(&self, shared: &[u8], tile: &mut [u32; TILE_ELEMENTS]) {
        match self.element_bytes {
            1 => self.unpack_elements::<1>(shared, tile),
            2 => self.unpack_elements::<2>(shared, tile),
            _ => self.unpack_elements::<4>(shared, tile),
        }
    }

    fn unpack_elements<const BYTES: usize>(&self, shared: &[u8], tile: &mut [u32; TILE_ELEMENTS]) {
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
    rows_of_warps(product, registers, &[(first_lane, warp)], rows);
}

/// [`operand_rows`] for several warps, each given by its first lane and its index.
pub fn rows_of_warps(
    product: &MatrixProduct,
    registers: &Registers,
    warps: &[(usize, usize)],
    rows: &mut Vec<u32>,
) {
    for tile in [Tile::A, Tile::B] {
        let mut last = None;
        for &(first_lane, index) in warps {
            let operand = SharedTile::of(product, tile, Warp { registers, first_lane, index });
            if let Some(operand) = operand.filter(|_| operand != last) {
                operand.each_row(|offset, _| rows.push(offset));
            }
            last = operand;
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
    multiply_warps(plan, product, registers, &[(first_lane, warp)], shared);
}

/// [`multiply`] for several warps, which unpack a right operand that they share only once.
pub fn multiply_warps(
    plan: &Plan,
    product: &MatrixProduct,
    registers: &mut Registers,
    warps: &[(usize, usize)],
    shared: &[u8],
) {
    let level = plan.code.level;
    let multiplier = Multiplier::new(product, level);
    SCRATCH.with_borrow_mut(|(tiles, shuffles)| {
        let factors =
            [(Tile::A, &product.a, product.a_type), (Tile::B, &product.b, product.b_type)];
        let factors = factors.map(|(tile, input, ty)| match input {
            MatrixInput::Registers { words, layout } => {
                (tile, Some((words, shuffles.get(layout, ty, Direction::ToTile))))
            }
            MatrixInput::Shared { .. } => (tile, None),
        });
        let addend = shuffles.get(&product.c_layout, product.c_type, Direction::ToTile);
        let result = shuffles.get(&product.d_layout, product.d_type, Direction::ToRegisters);
        let mut held = [None; 2];
        for &(first_lane, index) in warps {
            let warp = Warp { registers, first_lane, index };
            for ((tile, in_registers), held) in factors.iter().zip(&mut held) {
                let operand = SharedTile::of(product, *tile, warp);
                match (in_registers, operand) {
                    (Some((words, shuffle)), _) => warp.unpack(words, shuffle, level, tiles, *tile),
                    (_, Some(new)) if operand != *held => new.unpack(shared, tiles.words(*tile, 0)),
                    _ => continue,
                }
                multiplier.prepare(tiles, *tile);
                *held = operand;
            }
            if warp.lanes(product.accumulate)[0] != 0 {
                warp.unpack(&product.c, &addend, level, tiles, Tile::Sums);
                multiplier.prepare(tiles, Tile::Sums);
            } else {
                multiplier.clear_sums(tiles);
            }
            multiplier.multiply(tiles);
            pack(plan, product, &result, tiles, registers, first_lane);
        }
    });
}

fn pack(
    plan: &Plan,
    product: &MatrixProduct,
    shuffle: &Shuffle,
    tiles: &Tiles,
    registers: &mut Registers,
    first_lane: usize,
) {
    let (outputs, width) = (&product.d[..], plan.warp_width);
    let source = |Place { word, chunk }| *tiles.chunk(Tile::Sums, word, chunk);
    dispatch!(plan.code.level, simd => shuffle.run(simd, source, #[inline(always)] |place, result| {
        let first = first_lane + usize::from(place.chunk) * CHUNK_LANES;
        let lanes = &mut registers.plane_mut(outputs[usize::from(place.word)])[first..];
        match width {
            CHUNK_LANES.. => result.store_slice(&mut lanes[..CHUNK_LANES]),
            _ => lanes[..width].copy_from_slice(&<[u32; CHUNK_LANES]>::from(result)[..width]),
        }
    }));
}
