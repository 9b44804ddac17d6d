//! Tile products: their operands come from registers by way of a layout, or from shared memory by
//! way of a descriptor.
//!
//! Who may read that memory, and when, is not decided here.

use std::cell::RefCell;

use fearless_simd::dispatch;
use warpsift_arith::{CHUNK_LANES, Chunk, Multiplier, TILE_ELEMENTS, Tile, Tiles};
use warpsift_ir::{MatrixInput, MatrixProduct, Operand, Reg};

use super::Registers;
use super::shuffle::{CHUNKS_PER_WORD, Direction, Shuffle, Shuffles};
use super::tensor::{ROW_BYTES, swizzled};
use crate::code::plane;
use crate::plan::Plan;

/// Warps that share a left operand in shared memory.
const WARPS_PER_GROUP: usize = 4;
/// A descriptor's addresses wrap here.
const ADDRESS_MASK: u32 = 0x3_ffff;

thread_local! {
    static SCRATCH: RefCell<(Tiles, Shuffles, Staged)> = RefCell::default();
}

/// One warp's registers.
#[derive(Clone, Copy)]
struct Warp<'a> {
    registers: &'a Registers,
    first_lane: usize,
    index: usize,
}

impl Warp<'_> {
    #[inline(always)]
    fn lanes(&self, word: Operand) -> &[u32] {
        &self.registers.plane(plane(word))[self.first_lane..]
    }
}

/// A warp's lanes of some registers, as a [`Shuffle`] takes and gives them.
#[derive(Default)]
struct Staged(Vec<[Chunk; CHUNKS_PER_WORD]>);

impl Staged {
    #[inline(always)]
    fn of(&mut self, words: usize) -> &mut [[Chunk; CHUNKS_PER_WORD]] {
        self.0.resize(self.0.len().max(words), Default::default());
        &mut self.0[..words]
    }

    fn unpack(
        &mut self,
        plan: &Plan,
        warp: Warp,
        (words, shuffle): (&[Operand], &Shuffle),
        tile: &mut [Chunk],
    ) {
        let (staged, width) = (self.of(words.len()), plan.warp_width);
        dispatch!(plan.code.level, simd => {
            for (into, &word) in staged.iter_mut().zip(words) {
                copy_lanes(bytemuck::cast_slice_mut(into), warp.lanes(word), width);
            }
            shuffle.run(simd, staged.as_flattened(), tile);
        });
    }

    fn pack(
        &mut self,
        plan: &Plan,
        (registers, first_lane): (&mut Registers, usize),
        (words, shuffle): (&[Reg], &Shuffle),
        tile: &[Chunk],
    ) {
        let (staged, width) = (self.of(words.len()), plan.warp_width);
        dispatch!(plan.code.level, simd => {
            shuffle.run(simd, tile, staged.as_flattened_mut());
            for (from, &word) in staged.iter().zip(words) {
                let into = &mut registers.plane_mut(word)[first_lane..];
                copy_lanes(into, bytemuck::cast_slice(from), width);
            }
        });
    }
}

/// The commonest width is spared a call to the C library.
#[inline(always)]
fn copy_lanes(into: &mut [u32], from: &[u32], width: usize) {
    const COMMON: usize = 2 * CHUNK_LANES;
    match width {
        COMMON => {
            *into.first_chunk_mut::<COMMON>().expect("a warp") =
                *from.first_chunk().expect("a warp")
        }
        _ => copy_other_width(into, from, width),
    }
}

#[inline(never)]
fn copy_other_width(into: &mut [u32], from: &[u32], width: usize) {
    into[..width].copy_from_slice(&from[..width]);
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
    #[inline]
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
    rows_of_warps(product, registers, [(first_lane, warp)].into_iter(), rows);
}

/// [`operand_rows`] for several warps, each given by its first lane and its index.
pub fn rows_of_warps(
    product: &MatrixProduct,
    registers: &Registers,
    warps: impl Iterator<Item = (usize, usize)> + Clone,
    rows: &mut Vec<u32>,
) {
    for tile in [Tile::A, Tile::B] {
        let mut last = None;
        for (first_lane, index) in warps.clone() {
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
    multiply_warps(plan, product, registers, [(first_lane, warp)].into_iter(), shared);
}

/// [`multiply`] for several warps, which unpack a right operand that they share only once.
pub fn multiply_warps(
    plan: &Plan,
    product: &MatrixProduct,
    registers: &mut Registers,
    warps: impl Iterator<Item = (usize, usize)> + Clone,
    shared: &[u8],
) {
    let multiplier = Multiplier::new(product, plan.code.level);
    SCRATCH.with_borrow_mut(|(tiles, shuffles, staged)| {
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
        for (first_lane, index) in warps {
            let warp = Warp { registers, first_lane, index };
            for ((tile, in_registers), held) in factors.iter().zip(&mut held) {
                let operand = SharedTile::of(product, *tile, warp);
                match (in_registers, operand) {
                    (Some((words, shuffle)), _) => {
                        staged.unpack(plan, warp, (words, shuffle), tiles.chunks(*tile))
                    }
                    (_, Some(new)) if operand != *held => new.unpack(shared, tiles.words(*tile, 0)),
                    _ => continue,
                }
                multiplier.prepare(tiles, *tile);
                *held = operand;
            }
            if warp.lanes(product.accumulate)[0] != 0 {
                staged.unpack(plan, warp, (&product.c, &addend), tiles.chunks(Tile::Sums));
                multiplier.prepare(tiles, Tile::Sums);
            } else {
                multiplier.clear_sums(tiles);
            }
            multiplier.multiply(tiles);
            let sums = tiles.chunks(Tile::Sums);
            staged.pack(plan, (registers, first_lane), (&product.d, &result), sums);
        }
    });
}
