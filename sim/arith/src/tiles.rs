//! Products of small matrices.
//!
//! Each element of a float product is a chain of fused multiply-adds, from `c` and by rising `k`,
//! in `f32` or `f64`. Tensor cores round in ways that differ from model to model, so an inexact sum
//! can differ from theirs in its last bits. Integer products are exact.

use std::cell::Cell;

use fearless_simd::prelude::*;
use fearless_simd::{dispatch, f32x8, f32x16, u32x8, u32x16};
use warpsift_ir::{Arith, FloatMode, FloatOp, IntegerOp, MatrixProduct, Type};

use crate::double::settle_nan;
use crate::format::SIGN;
use crate::vector::{is_vectorised, join, split};
use crate::{CHUNK_LANES, Chunk, Kernel, Level, Planes, lane};

/// Room for any 16-bit index, so that unpacking needs no checks.
pub const TILE_ELEMENTS: usize = 1 << 16;
/// The excess keeps the tiles out of one another's cache sets.
const STRIDE: usize = TILE_ELEMENTS / CHUNK_LANES + 11;
/// How far an element's high word lies past its low one: after all the low planes, and `ADDEND`.
pub const HIGH_WORD_CHUNKS: usize = 4 * STRIDE;
const BLOCK_ROWS: usize = 8;
/// The plane that holds `c` while a saturating product is summed.
const ADDEND: u32 = 3;

#[derive(Clone, Copy)]
pub enum Tile {
    A,
    B,
    /// Holds `c` before a product and `d` after it.
    Sums,
}

/// The operands of a product, row by row. Each element is in the low bits of a word of its own, or
/// of two words; the bits above it do not matter.
pub struct Tiles {
    file: Vec<Chunk>,
}

impl Default for Tiles {
    fn default() -> Self {
        Tiles { file: bytemuck::zeroed_vec(7 * STRIDE) }
    }
}

impl Tiles {
    /// Word 0 or 1 of every element.
    #[inline]
    pub fn words(&mut self, tile: Tile, word: usize) -> &mut [u32; TILE_ELEMENTS] {
        let chunks = &mut self.chunks(tile)[word * HIGH_WORD_CHUNKS..];
        bytemuck::cast_slice_mut(chunks).first_chunk_mut().expect("every plane is whole")
    }

    /// From the first of a tile's low words.
    #[inline(always)]
    pub fn chunks(&mut self, tile: Tile) -> &mut [Chunk] {
        &mut self.file[tile as usize * STRIDE..]
    }

    fn run(&mut self, kernel: &Kernel, count: usize, words: &[u32]) {
        let file = Cell::from_mut(&mut self.file[..]).as_slice_of_cells();
        let count = count.div_ceil(CHUNK_LANES);
        kernel.run(Planes { file, stride: STRIDE, count, masks: None }, words);
    }
}

/// A product's shape, types and modes, resolved to code.
pub struct Multiplier<'a> {
    product: &'a MatrixProduct,
    level: Level,
    /// The type in which it is summed.
    ty: Type,
    /// To that type for `A`, `B` and `Sums`, and then from it. Each is from one word to one.
    conversions: [Option<Kernel>; 4],
}

impl<'a> Multiplier<'a> {
    /// Either all the types are `F64`, or none is.
    #[inline]
    pub fn new(product: &'a MatrixProduct, level: Level) -> Self {
        let ty = match product.d_type {
            Type::F64 => Type::F64,
            ty if ty.is_float() => Type::F32,
            _ => Type::I32,
        };
        let convert = |from, to| {
            let op = Arith::Convert { from, to, mode: FloatMode::default() };
            if from == to { None } else { Kernel::new(op, level) }
        };
        let [a, b, c] =
            [product.a_type, product.b_type, product.c_type].map(|from| convert(from, ty));
        Multiplier { product, level, ty, conversions: [a, b, c, convert(ty, product.d_type)] }
    }

    /// Readies a tile that has just been filled. A factor then serves any number of products.
    pub fn prepare(&self, tiles: &mut Tiles, tile: Tile) {
        let MatrixProduct { m, n, k, negate_product, .. } = *self.product;
        if let Some(kernel) = &self.conversions[tile as usize] {
            tiles.run(kernel, [m * k, k * n, m * n][tile as usize], &[tile as u32; 2]);
        }
        if negate_product && matches!(tile, Tile::A) {
            for a in &mut tiles.words(tile, self.ty.words() - 1)[..m * k] {
                *a = if self.ty.is_float() { *a ^ SIGN } else { a.wrapping_neg() };
            }
        }
    }

    pub fn clear_sums(&self, tiles: &mut Tiles) {
        for word in 0..self.ty.words() {
            tiles.words(Tile::Sums, word)[..self.product.m * self.product.n].fill(0);
        }
    }

    pub fn multiply(&self, tiles: &mut Tiles) {
        let (count, sums) = (self.product.m * self.product.n, Tile::Sums as u32);
        if self.product.saturate && self.ty == Type::I32 {
            let kernel = |op| Kernel::new(op, self.level).expect("it exists for words");
            tiles.run(&kernel(Arith::Move), count, &[sums, ADDEND]);
            self.clear_sums(tiles);
            self.accumulate(tiles);
            let add = kernel(Arith::Integer(IntegerOp::AddSaturating, self.ty));
            tiles.run(&add, count, &[sums, ADDEND, sums]);
        } else {
            self.accumulate(tiles);
        }
        if let [.., Some(kernel)] = &self.conversions {
            tiles.run(kernel, count, &[sums; 2]);
        }
    }

    fn accumulate(&self, tiles: &mut Tiles) {
        let MatrixProduct { m, n, k, .. } = *self.product;
        let file: &mut [u32] = bytemuck::cast_slice_mut(&mut tiles.file);
        let mut planes = file.chunks_exact_mut(STRIDE * CHUNK_LANES);
        let [a, b, sums, _, a_high, b_high, sums_high] =
            std::array::from_fn(|_| planes.next().expect("there are seven planes"));
        if self.ty != Type::F64 && m % BLOCK_ROWS == 0 && n % 8 == 0 {
            let (shape, is_float) = ([m, n, k], self.ty.is_float());
            return dispatch!(self.level, simd => in_blocks(simd, shape, is_float, a, b, sums));
        }
        for at in 0..m * n {
            let step = |sum, i| {
                let (left, right) = (at / n * k + i, i * n + at % n);
                self.multiply_add([join(a[left], a_high[left]), join(b[right], b_high[right]), sum])
            };
            [sums[at], sums_high[at]] = split((0..k).fold(join(sums[at], sums_high[at]), step));
        }
    }

    /// The high words matter only for `F64`.
    fn multiply_add(&self, bits: [u64; 3]) -> u64 {
        let op = match self.ty {
            // The host's fused multiply-add is an instruction, and so exact.
            Type::F64 if is_vectorised(self.level) => {
                let [x, y, z] = bits.map(f64::from_bits);
                return settle_nan(FloatOp::Fma, x.mul_add(y, z), x, y, z).to_bits();
            }
            Type::I32 => Arith::Integer(IntegerOp::MulAdd, self.ty),
            _ => Arith::Float(FloatOp::Fma, self.ty, FloatMode::default()),
        };
        lane::apply(op, bits.map(u128::from)) as u64
    }
}

#[inline(always)]
fn in_blocks<S: Simd>(
    simd: S,
    [m, n, k]: [usize; 3],
    is_float: bool,
    a: &[u32],
    b: &[u32],
    sums: &mut [u32],
) {
    for row in (0..m).step_by(BLOCK_ROWS) {
        let (a, sums) = (&a[row * k..], &mut sums[row * n..]);
        for column in (0..n).step_by(16) {
            let (b, sums) = (&b[column..], &mut sums[column..]);
            match (is_float, n - column == 8) {
                (true, false) => floats_by_16(simd, n, k, a, b, sums),
                (true, true) => floats_by_8(simd, n, k, a, b, sums),
                (false, false) => integers_by_16(simd, n, k, a, b, sums),
                (false, true) => integers_by_8(simd, n, k, a, b, sums),
            }
        }
    }
}

/// Defines the product of a block, whose sums stay in vector registers for the whole of `k`.
macro_rules! block {
    ($name:ident, $vector:ident, $columns:literal, $($kind:tt)+) => {
        #[inline(always)]
        fn $name<S: Simd>(simd: S, n: usize, k: usize, a: &[u32], b: &[u32], sums: &mut [u32]) {
            use bytemuck::{cast, cast_slice, cast_slice_mut};
            let mut held = [$vector::splat(simd, cast(0u32)); BLOCK_ROWS];
            let mut a_rows = [&a[..k]; BLOCK_ROWS];
            for row in 0..BLOCK_ROWS {
                held[row] = $vector::from_slice(simd, cast_slice(&sums[row * n..][..$columns]));
                a_rows[row] = &a[row * k..][..k];
            }
            for i in 0..k {
                let right = $vector::from_slice(simd, cast_slice(&b[i * n..][..$columns]));
                for row in 0..BLOCK_ROWS {
                    let left = $vector::splat(simd, cast(a_rows[row][i]));
                    held[row] = block!(@step $($kind)+, left, right, held[row]);
                }
            }
            for row in 0..BLOCK_ROWS {
                let sum = block!(@settle $($kind)+, held[row], $vector::splat(simd, cast(!SIGN)));
                sum.store_slice(cast_slice_mut(&mut sums[row * n..][..$columns]));
            }
        }
    };
    (@step float, $a:expr, $b:expr, $sum:expr) => { $a.mul_add_precise($b, $sum) };
    (@step integer, $a:expr, $b:expr, $sum:expr) => { $a * $b + $sum };
    (@settle float, $sum:expr, $nan:expr) => { $sum.simd_eq($sum).select($sum, $nan) };
    (@settle integer, $sum:expr, $nan:expr) => { $sum };
}

block!(floats_by_16, f32x16, 16, float);
block!(floats_by_8, f32x8, 8, float);
block!(integers_by_16, u32x16, 16, integer);
block!(integers_by_8, u32x8, 8, integer);
