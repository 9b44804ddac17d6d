//! Products of small matrices.
//!
//! Each element of a float product is a chain of fused multiply-adds, from `c` and by rising `k`,
//! in `f32` or `f64`. Tensor cores round in ways that differ from model to model, so an inexact sum
//! can differ from theirs in its last bits. Integer products are exact.

use std::cell::Cell;

use warpsift_ir::{Arith, FloatMode, FloatOp, IntegerOp, MatrixProduct, Type};

use crate::double::settle_nan;
use crate::vector::{at_level, is_vectorised, join, split};
use crate::{CHUNK_LANES, Chunk, Kernel, Level, Planes, lane};

/// Room for any 16-bit index, so that unpacking needs no checks.
pub const TILE_ELEMENTS: usize = 1 << 16;
/// The excess keeps the tiles out of one another's cache sets.
const STRIDE: usize = TILE_ELEMENTS / CHUNK_LANES + 11;
const BLOCK_ROWS: usize = 8;

#[derive(Clone, Copy)]
pub enum Tile {
    A,
    B,
    /// Holds `c` before a product and `d` after it.
    Sums,
    /// Holds `c` while a saturating product is summed.
    Addend,
}

impl Tile {
    /// Its low words, then its high words.
    fn planes(self) -> [u32; 2] {
        [self as u32, self as u32 + 4]
    }
}

/// The operands of a product, row by row. Each element is in the low bits of a word of its own, or
/// of two words; the bits above it do not matter.
pub struct Tiles {
    file: Vec<Chunk>,
}

impl Default for Tiles {
    fn default() -> Self {
        Tiles { file: vec![Chunk::default(); 7 * STRIDE] }
    }
}

impl Tiles {
    /// Word 0 or 1 of every element.
    #[inline]
    pub fn words(&mut self, tile: Tile, word: usize) -> &mut [u32; TILE_ELEMENTS] {
        let chunks = &mut self.file[tile.planes()[word] as usize * STRIDE..];
        bytemuck::cast_slice_mut(chunks).first_chunk_mut().expect("every plane is whole")
    }

    /// Looks only at the product's shape, types and modes. `A` and `B` are spoilt.
    pub fn multiply(&mut self, product: &MatrixProduct, level: Level) {
        let MatrixProduct { m, n, k, .. } = *product;
        let ty = match product.d_type {
            Type::F64 => Type::F64,
            ty if ty.is_float() => Type::F32,
            _ => Type::I32,
        };
        let convert = |from, to| Arith::Convert { from, to, mode: FloatMode::default() };
        for (tile, from, count) in [
            (Tile::A, product.a_type, m * k),
            (Tile::B, product.b_type, k * n),
            (Tile::Sums, product.c_type, m * n),
        ] {
            if from != ty {
                self.apply(convert(from, ty), level, count, &[(tile, from), (tile, ty)]);
            }
        }
        if product.negate_product {
            let sign = self.words(Tile::A, ty.words() - 1)[..m * k].iter_mut();
            sign.for_each(|a| *a = if ty.is_float() { *a ^ 1 << 31 } else { a.wrapping_neg() });
        }
        let (sums, addend) = ((Tile::Sums, ty), (Tile::Addend, ty));
        if product.saturate && ty == Type::I32 {
            self.apply(Arith::Move, level, m * n, &[sums, addend]);
            self.words(Tile::Sums, 0)[..m * n].fill(0);
            self.accumulate([m, n, k], ty, level);
            let add = Arith::Integer(IntegerOp::AddSaturating, ty);
            self.apply(add, level, m * n, &[sums, addend, sums]);
        } else {
            self.accumulate([m, n, k], ty, level);
        }
        if product.d_type != ty {
            let result = (Tile::Sums, product.d_type);
            self.apply(convert(ty, product.d_type), level, m * n, &[sums, result]);
        }
    }

    /// Runs `op` on the first `count` elements. `operands` are its inputs and then its output.
    fn apply(&mut self, op: Arith, level: Level, count: usize, operands: &[(Tile, Type)]) {
        let (mut words, mut used) = ([0; 6], 0);
        for &(tile, ty) in operands {
            words[used..used + 2].copy_from_slice(&tile.planes());
            used += ty.words();
        }
        let file = Cell::from_mut(&mut self.file[..]).as_slice_of_cells();
        let planes = Planes { file, stride: STRIDE, first: 0, end: count.div_ceil(CHUNK_LANES) };
        Kernel::new(op, level).expect("it exists for every type").run(planes, &words[..used]);
    }

    fn accumulate(&mut self, shape: [usize; 3], ty: Type, level: Level) {
        let file: &mut [u32] = bytemuck::cast_slice_mut(&mut self.file);
        let mut planes = file.chunks_exact_mut(STRIDE * CHUNK_LANES);
        let [a, b, sums, _, a_high, b_high, sums_high] =
            std::array::from_fn(|_| planes.next().expect("there are seven planes"));
        let [m, n, k] = shape;
        if is_vectorised(level) && ty != Type::F64 && m % BLOCK_ROWS == 0 && n % 8 == 0 {
            return in_blocks(shape, ty, level, a, b, sums);
        }
        let op = match ty {
            Type::I32 => Arith::Integer(IntegerOp::MulAdd, ty),
            _ => Arith::Float(FloatOp::Fma, ty, FloatMode::default()),
        };
        let mask = u64::MAX >> (64 - ty.bits());
        let read =
            |low: &[u32], high: &[u32], at: usize| u128::from(join(low[at], high[at]) & mask);
        for at in 0..m * n {
            let step = |sum, i| {
                let (x, y) = (read(a, a_high, at / n * k + i), read(b, b_high, i * n + at % n));
                if ty == Type::F64 && is_vectorised(level) {
                    // The host's fused multiply-add is an instruction, and so exact.
                    let [x, y, z] = [x, y, sum].map(|bits| f64::from_bits(bits as u64));
                    return settle_nan(FloatOp::Fma, x.mul_add(y, z), x, y, z).to_bits().into();
                }
                lane::apply(op, [x, y, sum])
            };
            [sums[at], sums_high[at]] = split((0..k).fold(read(sums, sums_high, at), step) as u64);
        }
    }
}

fn in_blocks(shape: [usize; 3], ty: Type, level: Level, a: &[u32], b: &[u32], sums: &mut [u32]) {
    #[inline(always)]
    fn run<const FLOAT: bool>(shape: [usize; 3], a: &[u32], b: &[u32], sums: &mut [u32]) {
        let [m, n, k] = shape;
        for row in (0..m).step_by(BLOCK_ROWS) {
            let (a, sums) = (&a[row * k..], &mut sums[row * n..]);
            for column in (0..n - n % 16).step_by(16) {
                block::<16, FLOAT>(n, k, a, &b[column..], &mut sums[column..]);
            }
            if n % 16 != 0 {
                block::<8, FLOAT>(n, k, a, &b[n - 8..], &mut sums[n - 8..]);
            }
        }
    }
    at_level(
        level,
        #[inline(always)]
        || match ty {
            Type::F32 => run::<true>(shape, a, b, sums),
            _ => run::<false>(shape, a, b, sums),
        },
    )
}

/// Keeps the sums of a block in vector registers for the whole of `k`.
#[inline(always)]
fn block<const COLUMNS: usize, const FLOAT: bool>(
    n: usize,
    k: usize,
    a: &[u32],
    b: &[u32],
    sums: &mut [u32],
) {
    let mut held = [[0; COLUMNS]; BLOCK_ROWS];
    let mut a_rows = [&a[..k]; BLOCK_ROWS];
    for row in 0..BLOCK_ROWS {
        held[row].copy_from_slice(&sums[row * n..][..COLUMNS]);
        a_rows[row] = &a[row * k..][..k];
    }
    for i in 0..k {
        let mut b_row = [0; COLUMNS];
        b_row.copy_from_slice(&b[i * n..][..COLUMNS]);
        for (held, a_row) in held.iter_mut().zip(a_rows) {
            for column in 0..COLUMNS {
                held[column] = multiply_add::<FLOAT>(a_row[i], b_row[column], held[column]);
            }
        }
    }
    for row in 0..BLOCK_ROWS {
        for (sum, bits) in sums[row * n..][..COLUMNS].iter_mut().zip(held[row]) {
            *sum = if FLOAT && f32::from_bits(bits).is_nan() { u32::MAX >> 1 } else { bits };
        }
    }
}

#[inline(always)]
fn multiply_add<const FLOAT: bool>(a: u32, b: u32, sum: u32) -> u32 {
    if FLOAT {
        f32::from_bits(a).mul_add(f32::from_bits(b), f32::from_bits(sum)).to_bits()
    } else {
        a.wrapping_mul(b).wrapping_add(sum)
    }
}
