//! The product of matrices that lie column by column, with a lane for each of 32 rows.

use bytemuck::cast_slice;
use fearless_simd::prelude::*;
use fearless_simd::{dispatch, u32x16};
use warpsift_ir::Type;

use super::blocks::{floats, settle_nans};
use super::packing::{elements_per_word, unpack};
use super::{IN_ORDER, SLAB_LANES, Slab, native_lanes};
use crate::{CHUNK_LANES, Level};

/// The columns of a block, whose sums stay in vector registers for all of `k`.
const ACROSS: usize = 4;

/// Gives each element of at most 256 slabs a word, in the type of the sums. A slab becomes one of
/// its lowest elements, then one of the next, and so on.
pub fn widen(level: Level, ty: Type, packed: &[Slab], into: &mut Vec<Slab>) {
    into.resize(packed.len() * elements_per_word(ty), Slab::default());
    unpack(level, ty, false, packed, [&[0], &IN_ORDER[..packed.len()]], into);
}

/// Adds `a * b` to `sums`, or else replaces them. `a` has a slab for each `k`, and so
/// has `b` for each 32 of its columns. The sums are those of the columns from `first` on; both that
/// and their count are multiples of four.
pub fn add_products(
    level: Level,
    is_float: bool,
    [a, b]: [&[Slab]; 2],
    first: usize,
    has_addend: bool,
    sums: &mut [Slab],
) {
    macro_rules! blocks {
($down:literal, $is_float:literal) => {
dispatch!(level, simd => each_block::<_, $down, $is_float>(simd, [a, b], first, has_addend, sums))
};
}
    match (dispatch!(level, simd => native_lanes(simd)) >= CHUNK_LANES, is_float) {
        (true, true) => blocks!(2, true),
        (true, false) => blocks!(2, false),
        (false, true) => blocks!(1, true),
        (false, false) => blocks!(1, false),
    }
}

#[inline(always)]
fn each_block<S: Simd, const DOWN: usize, const IS_FLOAT: bool>(
    simd: S,
    [a, b]: [&[Slab]; 2],
    first: usize,
    has_addend: bool,
    sums: &mut [Slab],
) {
    let b: &[[[u32; ACROSS]; SLAB_LANES / ACROSS]] = cast_slice(b);
    for (column, block) in (first..).step_by(ACROSS).zip(sums.as_chunks_mut::<ACROSS>().0) {
        let (b, quad) =
            (&b[column / SLAB_LANES * a.len()..][..a.len()], column % SLAB_LANES / ACROSS);
        for part in 0..2 / DOWN {
            let mut sums = [[u32x16::splat(simd, 0); DOWN]; ACROSS];
            if has_addend {
                for (sums, slab) in sums.iter_mut().zip(&*block) {
                    for down in 0..DOWN {
                        sums[down] = u32x16::load_array_ref(simd, &slab[part + down].0);
                    }
                }
            }
            for (a, b) in a.iter().zip(b) {
                for down in 0..DOWN {
                    let a = u32x16::load_array_ref(simd, &a[part + down].0);
                    for (sums, &b) in sums.iter_mut().zip(&b[quad]) {
                        let (b, sum) = (u32x16::splat(simd, b), sums[down]);
                        sums[down] = match IS_FLOAT {
                            true => floats(a).mul_add_precise(floats(b), floats(sum)).bitcast(),
                            false => a * b + sum,
                        };
                    }
                }
            }
            for (sums, slab) in sums.iter().zip(&mut *block) {
                for down in 0..DOWN {
                    let sum = if IS_FLOAT { settle_nans(simd, sums[down]) } else { sums[down] };
                    sum.store_array(&mut slab[part + down].0);
                }
            }
        }
    }
}
