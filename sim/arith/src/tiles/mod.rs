//! Products of small matrices.
//!
//! Each element of a float product is a chain of fused multiply-adds, from `c` and by rising `k`,
//! in `f32` or `f64`. Tensor cores round in ways that differ from model to model, so an inexact sum
//! can differ from theirs in its last bits. Integer products are exact.
//!
//! Operands keep the order in which lanes hold them, and tables say where each element is. Where
//! those lanes' words are stored, and how they got there, is the caller's concern.

mod blocks;
mod columns;
mod gathers;
mod packing;
mod places;

use std::cell::Cell;

use bytemuck::{cast_slice, cast_slice_mut};
use fearless_simd::dispatch;
use fearless_simd::prelude::*;
use warpsift_ir::{Arith, FloatMode, IntegerOp, Layout, MatrixProduct, Type};

use self::blocks::Blocks;
pub use self::columns::{add_products, widen};
use self::gathers::Gathers;
use self::packing::{elements_per_word, pack, unpack};
use self::places::Places;
use crate::format::SIGN;
use crate::{CHUNK_LANES, Chunk, Kernel, Level, Planes};

pub const SLAB_LANES: usize = 2 * CHUNK_LANES;
/// One word of each of 32 lanes.
pub type Slab = [Chunk; 2];

/// In one call of [`Multiplier::multiply`].
pub const MOST_WARPS: usize = 8;
/// Adjacent words of a tile, which move together.
const QUAD: usize = 4;
/// Any place in one warp's matrix is below this.
const PLACES: usize = 1 << 16;
/// Room for a warp's start and two places. The excess keeps tiles out of each other's cache sets.
const TILE_SLABS: usize = 3 * PLACES / SLAB_LANES + 21;
/// Each warp's matrix in turn, with a word to each element, or two for `F64`.
type Tile = [Slab; TILE_SLABS];
type Tiles = [Tile; SUMS + 1];

const A: usize = 0;
const B: usize = 1;
const GATHERED_A: usize = 2;
const GATHERED_B: usize = 3;
const ADDEND: usize = 4;
const SUMS: usize = 5;

/// The indices of the slabs of a matrix that lies in one piece.
static IN_ORDER: [usize; 256] = {
    let (mut indices, mut at) = ([0; 256], 0);
    while at < indices.len() {
        (indices[at], at) = (at, at + 1);
    }
    indices
};

/// Room to multiply in.
pub struct Workspace {
    /// The tiles. The system zeroes words as they are touched, which it cannot for aligned chunks.
    words: Vec<u32>,
    /// The chunks of `c` and of `d`, block by block.
    chunks: [Vec<u32>; 2],
}

impl Default for Workspace {
    fn default() -> Self {
        let words = vec![0; size_of::<(Tiles, Chunk)>() / size_of::<u32>()];
        Workspace { words, chunks: Default::default() }
    }
}

/// The words of an operand go in this order: each of a warp's first 32 lanes, then of any others.
#[derive(Clone, Copy)]
pub enum Factor<'a> {
    /// Slabs of [`Sums::file`], counted from each warp's start.
    Listed(&'a [usize]),
    /// The words of each warp in turn. All warps may share one `b`.
    Fetched(&'a [Slab]),
}

/// Where some warps' `c` and `d` lie, as for [`Factor::Listed`].
pub struct Sums<'a, Index = usize> {
    pub file: &'a mut [Slab],
    /// The start of each warp.
    pub warps: &'a [usize],
    /// `None` counts as zeros. It is the same as `d`, or has no slab in common with it.
    pub c: Option<&'a [Index]>,
    pub d: &'a [Index],
}

enum Method {
    Blocks(Blocks),
    Gathers(Gathers),
}

/// A product's shape, types, layouts and modes, resolved to tables and code.
pub struct Multiplier {
    level: Level,
    /// Those of `a`, `b`, `c` and `d`.
    types: [Type; 4],
    /// The type in which it is summed.
    ty: Type,
    /// The slabs of one warp's `a`, `b` and sums in their tiles.
    sizes: [usize; 3],
    method: Method,
    negates: bool,
    add_saturating: Option<Kernel>,
    to_result: Option<Kernel>,
}

impl Multiplier {
    /// All the types are `F64`, or other floats, or integers. The product's operands are not used.
    pub fn new(product: &MatrixProduct, layouts: [&Layout; 2], level: Level) -> Self {
        Self::for_vectors_of(dispatch!(level, simd => native_lanes(simd)), product, layouts, level)
    }

    /// With the blocks that suit vectors of so many lanes, whatever the host has.
    pub fn for_vectors_of(
        lanes: usize,
        product: &MatrixProduct,
        [a_layout, b_layout]: [&Layout; 2],
        level: Level,
    ) -> Self {
        let MatrixProduct { m, n, k, a_type, b_type, c_type, d_type, .. } = *product;
        let ty = match d_type {
            Type::F64 => Type::F64,
            ty if ty.is_float() => Type::F32,
            _ => Type::I32,
        };
        let places @ [a, b, c, d] = &[
            Places::of(a_layout, a_type, m * k),
            Places::of(b_layout, b_type, k * n),
            Places::of(&product.c_layout, c_type, m * n),
            Places::of(&product.d_layout, d_type, m * n),
        ];
        let is_whole = c == d && d.elements.len() == m * n;
        let blocks = is_whole
            .then(|| Blocks::new((level, lanes), ty.is_float(), [m, n, k], [a, b, d]))
            .flatten();
        let gathers = || Method::Gathers(Gathers::new(level, ty, [n, k], places));
        let kernel = |op| Kernel::new(op, level).expect("it exists for every type of sum");
        let conversion = Arith::Convert { from: ty, to: d_type, mode: FloatMode::default() };
        Multiplier {
            level,
            types: [a_type, b_type, c_type, d_type],
            ty,
            sizes: [a, b, d].map(|places| places.elements.len() / SLAB_LANES),
            method: blocks.map_or_else(gathers, Method::Blocks),
            negates: product.negate_product,
            add_saturating: (product.saturate && ty == Type::I32)
                .then(|| kernel(Arith::Integer(IntegerOp::AddSaturating, ty))),
            to_result: (d_type != ty).then(|| kernel(conversion)),
        }
    }

    /// Each step is done for all the warps before the next, which hides the latencies between them.
    pub fn multiply(&self, workspace: &mut Workspace, factors: [Factor; 2], sums: Sums) {
        let slabs: &mut [Slab] = bytemuck::pod_align_to_mut(&mut workspace.words).1;
        let tiles: &mut Tiles = slabs.as_chunks_mut().0.first_chunk_mut().expect("there is room");
        let pitches = self.load(tiles, factors, &sums);
        let is_plain = self.types[2..] == [self.ty; 2] && self.add_saturating.is_none();
        match &self.method {
            Method::Blocks(blocks) if is_plain => {
                blocks.multiply(tiles, pitches, sums, &mut workspace.chunks)
            }
            _ => self.multiply_in_tiles(tiles, pitches, sums, &mut workspace.chunks),
        }
    }

    /// Gives the slabs from one warp's `a` to the next's, and likewise for `b`.
    #[inline(always)]
    fn load(&self, tiles: &mut Tiles, factors: [Factor; 2], sums: &Sums) -> [usize; 2] {
        let (mut pitches, warps) = ([self.sizes[A], self.sizes[B]], sums.warps.len());
        for tile in [B, A] {
            let (file, lists) = match factors[tile] {
                Factor::Listed(slabs) => (&*sums.file, [sums.warps, slabs]),
                Factor::Fetched(file) => (file, [&[0][..], &IN_ORDER[..file.len()]]),
            };
            let transposes =
                tile == B && matches!(&self.method, Method::Blocks(it) if it.transposes_b);
            unpack(self.level, self.types[tile], transposes, file, lists, &mut tiles[tile]);
        }
        if let Factor::Fetched(b) = factors[B]
            && b.len() * elements_per_word(self.types[B]) == pitches[B]
        {
            pitches[B] = 0;
        }
        if self.negates {
            let words = self.ty.words();
            for slab in tiles[A][words - 1..warps * pitches[A]].iter_mut().step_by(words) {
                for word in cast_slice_mut::<_, u32>(slab) {
                    *word = if self.ty.is_float() { *word ^ SIGN } else { word.wrapping_neg() };
                }
            }
        }
        if let Method::Blocks(Blocks { a_order: Some(order), .. }) = &self.method {
            gather(tiles, [A, GATHERED_A], pitches[A], warps, order);
            pitches[A] = order.len() / SLAB_LANES;
        }
        pitches
    }

    /// For sums that cannot be made where they lie.
    fn multiply_in_tiles(
        &self,
        tiles: &mut Tiles,
        pitches: [usize; 2],
        Sums { file, warps, c, d }: Sums,
        chunks: &mut [Vec<u32>; 2],
    ) {
        let ([.., c_type, d_type], size) = (self.types, self.sizes[2]);
        let (count, saturates) = (warps.len() * size, self.add_saturating.is_some());
        // A saturating product is summed from zero, and added last.
        let addend = if saturates { ADDEND } else { SUMS };
        let load_c = |tile: &mut Tile| match c {
            Some(c) => unpack(self.level, c_type, false, file, [warps, c], tile),
            None => tile[..count].fill(Slab::default()),
        };
        match &self.method {
            Method::Blocks(blocks) => {
                load_c(&mut tiles[addend]);
                let starts: [_; MOST_WARPS] = std::array::from_fn(|warp| warp * size);
                let (warps, d) = (&starts[..warps.len()], &IN_ORDER[..size]);
                let [factors @ .., file] = tiles;
                let sums = Sums { file, warps, c: (!saturates).then_some(d), d };
                blocks.multiply(factors, pitches, sums, chunks)
            }
            Method::Gathers(gathers) => {
                load_c(&mut tiles[GATHERED_A]);
                gathers.multiply(tiles, pitches, warps.len(), addend)
            }
        }
        self.add_saturating.inspect(|add| run(add, self.ty, tiles, &[ADDEND, SUMS, SUMS], count));
        self.to_result.inspect(|convert| run(convert, self.ty, tiles, &[SUMS, SUMS], count));
        pack(self.level, d_type, &tiles[SUMS], file, [warps, d]);
    }
}

fn native_lanes<S: Simd>(_: S) -> usize {
    S::u32s::LEN
}

/// Fills one tile with the words of another at these places, for warps that lie `pitch` slabs apart.
fn gather(
    tiles: &mut Tiles,
    from_and_into: [usize; 2],
    pitch: usize,
    warps: usize,
    places: &[u16],
) {
    let [from, into] = tiles.get_disjoint_mut(from_and_into).expect("the tiles differ");
    for (warp, into) in (0..warps).zip(cast_slice_mut::<_, u32>(into).chunks_mut(places.len())) {
        let from = &cast_slice(&from[warp * pitch..])[..PLACES];
        into.iter_mut().zip(places).for_each(|(word, &place)| *word = from[usize::from(place)]);
    }
}

/// Runs a kernel over so many slabs of the tiles of its inputs and its output.
fn run(kernel: &Kernel, ty: Type, tiles: &mut Tiles, operands: &[usize], slabs: usize) {
    let (mut planes, words) = ([0; 8], ty.words());
    let planes = &mut planes[..operands.len() * words];
    for (at, plane) in planes.iter_mut().enumerate() {
        *plane = (operands[at / words] * TILE_SLABS + at % words) as u32;
    }
    let file = Cell::from_mut(tiles.as_flattened_mut().as_flattened_mut()).as_slice_of_cells();
    // The slabs of an `F64`'s low and high words alternate, so each pair is run alone.
    let together = if words == 1 { slabs } else { 1 };
    for first in (0..slabs).step_by(together * words) {
        let file = &file[2 * first..];
        kernel.run(Planes { file, stride: 2, count: 2 * together, masks: None }, planes);
    }
}
