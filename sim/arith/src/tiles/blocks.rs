//! The product of whole matrices, in blocks whose sums stay in vector registers for all of `k`.
//!
//! A vector is a chunk of sums just as the lanes hold it, so sums are never shuffled. In NVIDIA's
//! layouts it is a square: a quad of columns in each of four rows. In AMD's it is part of one row.
//! The factors are read where they lie too, and spread over the chunk as they are loaded.

use bytemuck::{cast_slice, cast_slice_mut};
use fearless_simd::prelude::*;
use fearless_simd::{dispatch, f32x16, u32x4, u32x16};

use super::packing::transposed_place;
use super::places::{Places, offsets, pieces};
use super::{A, B, GATHERED_A, PLACES, QUAD, Slab, Sums, Tile};
use crate::format::SIGN;
use crate::{CHUNK_LANES, Chunk, Level};

/// The chunks down and across a block, best first. A block of rows is one across.
const SHAPES: [[usize; 2]; 6] = [[2, 4], [4, 2], [8, 1], [1, 4], [2, 2], [4, 1]];
/// As many as hide the latency of a multiply-add.
const VECTORS_PER_BLOCK: usize = 8;

/// The offsets of a column of `a` and a row of `b`.
#[derive(Clone, Copy)]
struct Step {
    a: u16,
    b: u16,
    /// For squares, the bytes of that column's word within each quad.
    bytes: u32,
}

pub struct Blocks {
    level: Level,
    is_float: bool,
    shape: [usize; 2],
    /// The chunks of sums of each block, both row by row.
    chunks: Vec<u16>,
    /// Squares need a quad of `a` from each row in turn. If it lies otherwise, it is gathered so.
    pub a_order: Option<Vec<u16>>,
    /// `b` is unpacked so that its quads lie along its rows.
    pub transposes_b: bool,
    /// The offset in `a` of each row of chunks, and in `b` of each column of them.
    rows: Vec<u16>,
    columns: Vec<u16>,
    steps: Vec<Step>,
}

impl Blocks {
    /// `None` if the matrices do not suit. `lanes` is the width of the host's vectors.
    pub fn new(
        (level, lanes): (Level, usize),
        is_float: bool,
        [m, n, k]: [usize; 3],
        [a, b, sums]: [&Places; 3],
    ) -> Option<Self> {
        let mut order = Vec::from_iter(0..n);
        order.sort_by_key(|&column| sums.places[column]);
        let place = |[row, column]: [usize; 2]| usize::from(sums.places[row * n + order[column]]);
        let is_square = m > 1 && place([1, 0]) == place([0, 0]) + QUAD;
        let chunk = if is_square { [QUAD, QUAD] } else { [1, CHUNK_LANES] };
        let shape = SHAPES.into_iter().find(|&[down, across]| {
            (across > 1) == is_square
                && down * across * CHUNK_LANES <= VECTORS_PER_BLOCK * lanes.max(8)
                && m.is_multiple_of(down * chunk[0])
                && n.is_multiple_of(across * chunk[1])
        })?;
        let block = [shape[0] * chunk[0], shape[1] * chunk[1]];
        let chunk_at = |corner| {
            let index = place(corner) / CHUNK_LANES;
            let places = pieces(corner, chunk, [1, 1]).map(place);
            places.eq(index * CHUNK_LANES..(index + 1) * CHUNK_LANES).then_some(index as u16)
        };
        let chunks = pieces([0, 0], [m, n], block).flat_map(|corner| pieces(corner, block, chunk));

        let ([mut rows, mut a_steps], mut a_order) = (offsets(&a.places, k)?, None);
        let are_in_turn = |four: &[u16]| four == [0, 4, 8, 12].map(|at| four[0] + at);
        if is_square && !rows.chunks(QUAD).all(are_in_turn) {
            let quads = pieces([0, 0], [k, m], [QUAD, 1]);
            let places = quads.flat_map(|[column, row]| &a.places[row * k + column..][..QUAD]);
            a_order = Some(k.is_multiple_of(QUAD).then(|| places.copied().collect())?);
            rows = (0..m).map(|row| (row * QUAD) as u16).collect();
            a_steps = (0..k).map(|at| (at / QUAD * m * QUAD + at % QUAD) as u16).collect();
        }

        let transposes_b = b.places[order[1]] != b.places[order[0]].wrapping_add(1);
        let b = b.places.chunks(n).flat_map(|row| order.iter().map(|&column| row[column]));
        let b = Vec::from_iter(b.map(|at| if transposes_b { transposed_place(at) } else { at }));
        let [b_steps, columns] = offsets(&b, n)?;
        let is_run = |run: &[u16]| run.windows(2).all(|pair| pair[1] == pair[0].wrapping_add(1));
        let step = |(a, b): (u16, u16)| {
            let word = if is_square { a % 4 } else { 0 };
            Step { a: a - word, b, bytes: 0x0302_0100 + 0x0404_0404 * u32::from(word) }
        };
        Some(Blocks {
            level,
            is_float,
            shape,
            chunks: chunks.map(chunk_at).collect::<Option<_>>()?,
            a_order,
            rows: rows.into_iter().step_by(chunk[0]).collect(),
            transposes_b,
            columns: columns
                .chunks(chunk[1])
                .map(|run| is_run(run).then_some(run[0]))
                .collect::<Option<_>>()?,
            steps: a_steps.into_iter().zip(b_steps).map(step).collect(),
        })
    }

    /// `room` is for the chunks of `c` and `d` in the order of the blocks.
    #[inline]
    pub fn multiply(
        &self,
        tiles: &[Tile],
        pitches: [usize; 2],
        Sums { file, warps, c, d }: Sums<usize>,
        room: &mut [Vec<u32>; 2],
    ) {
        let is_in_place = c == Some(d);
        for (chunks, slabs) in room.iter_mut().zip([c.filter(|_| !is_in_place), Some(d)]) {
            let Some(slabs) = slabs else { continue };
            let locate = |&at: &u16| 2 * slabs[usize::from(at / 2)] as u32 + u32::from(at % 2);
            chunks.clear();
            chunks.extend(self.chunks.iter().map(locate));
        }
        let sums =
            Sums { file, warps, c: c.map(|_| &room[usize::from(is_in_place)][..]), d: &room[1] };
        let a = if self.a_order.is_some() { GATHERED_A } else { A };
        let factors = [(&tiles[a], pitches[A]), (&tiles[B], pitches[B])];
        macro_rules! with_constants {
            ($([$down:literal, $across:literal])+) => {
                match (self.shape, self.is_float) {
                    $(([$down, $across], true) => with_constants!($down, $across, true),)+
                    $(([$down, $across], false) => with_constants!($down, $across, false),)+
                    _ => unreachable!("there is no other shape"),
                }
            };
            ($($constant:literal),+) => {
                dispatch!(self.level, simd => self.each_block::<_, $($constant),+>(simd, factors, sums))
            };
        }
        with_constants!([2, 4] [4, 2] [8, 1] [1, 4] [2, 2] [4, 1])
    }

    #[inline(always)]
    fn each_block<S: Simd, const DOWN: usize, const ACROSS: usize, const IS_FLOAT: bool>(
        &self,
        simd: S,
        [(a, a_pitch), (b, b_pitch)]: [(&Tile, usize); 2],
        Sums { file, warps, c, d }: Sums<u32>,
    ) {
        let c = c.map(|c| c.as_chunks::<ACROSS>().0.as_chunks::<DOWN>().0);
        let d = d.as_chunks::<ACROSS>().0.as_chunks::<DOWN>().0;
        for (index, &warp) in warps.iter().enumerate() {
            let (a, b) =
                (room_for_places(&a[index * a_pitch..]), room_for_places(&b[index * b_pitch..]));
            let (file, mut block): (&mut [Chunk], _) = (cast_slice_mut(&mut file[warp..]), 0);
            for rows in self.rows.as_chunks::<DOWN>().0 {
                let rows = lines(a, rows);
                for columns in self.columns.as_chunks::<ACROSS>().0 {
                    let columns = lines(b, columns);
                    let mut sums = [[u32x16::splat(simd, 0); ACROSS]; DOWN];
                    if let Some(c) = c {
                        for (sum, &chunk) in
                            sums.as_flattened_mut().iter_mut().zip(c[block].as_flattened())
                        {
                            *sum = u32x16::load_array_ref(simd, &file[chunk as usize].0);
                        }
                    }
                    for &step in &self.steps {
                        add_step::<S, DOWN, ACROSS, IS_FLOAT>(
                            simd, &rows, &columns, step, &mut sums,
                        );
                    }
                    for (&sum, &chunk) in sums.as_flattened().iter().zip(d[block].as_flattened()) {
                        let sum = if IS_FLOAT { settle_nans(simd, sum) } else { sum };
                        sum.store_array(&mut file[chunk as usize].0);
                    }
                    block += 1;
                }
            }
        }
    }
}

#[inline(always)]
fn room_for_places(tile: &[Slab]) -> &[u32] {
    &cast_slice(tile)[..2 * PLACES + CHUNK_LANES]
}

/// Each is long enough for any step, so that the innermost loop has no checks.
#[inline(always)]
fn lines<'a, const N: usize>(matrix: &'a [u32], offsets: &[u16; N]) -> [&'a [u32]; N] {
    let mut lines = [matrix; N];
    for at in 0..N {
        lines[at] = &matrix[offsets[at].into()..][..PLACES + CHUNK_LANES];
    }
    lines
}

/// Adds the product of one column of `a` and one row of `b` to a block.
#[inline(always)]
fn add_step<S: Simd, const DOWN: usize, const ACROSS: usize, const IS_FLOAT: bool>(
    simd: S,
    rows: &[&[u32]; DOWN],
    columns: &[&[u32]; ACROSS],
    step: Step,
    sums: &mut [[u32x16<S>; ACROSS]; DOWN],
) {
    let bytes = u32x16::splat(simd, step.bytes).to_bytes();
    for down in 0..DOWN {
        let a = &rows[down][step.a.into()..][..CHUNK_LANES];
        let a = match ACROSS {
            1 => u32x16::splat(simd, a[0]),
            _ => u32x16::from_slice(simd, a).swizzle_dyn_within_blocks(bytes),
        };
        for (column, sum) in columns.iter().zip(&mut sums[down]) {
            let b = &column[step.b.into()..][..CHUNK_LANES];
            let b = match ACROSS {
                1 => u32x16::from_slice(simd, b),
                _ => u32x16::block_splat(u32x4::from_slice(simd, &b[..QUAD])),
            };
            *sum = match IS_FLOAT {
                true => floats(a).mul_add_precise(floats(b), floats(*sum)).bitcast(),
                false => a * b + *sum,
            };
        }
    }
}

#[inline(always)]
pub fn settle_nans<S: Simd>(simd: S, sums: u32x16<S>) -> u32x16<S> {
    floats(sums).is_nan().select(u32x16::splat(simd, !SIGN), sums)
}

#[inline(always)]
pub fn floats<S: Simd>(words: u32x16<S>) -> f32x16<S> {
    words.bitcast()
}
