//! Between the words of lanes and a tile, where each element has a word in the type of the sums.
//!
//! A slab becomes a slab of its lowest elements, then one of the next, and so on.

use bytemuck::{cast, cast_slice, cast_slice_mut};
use fearless_simd::prelude::*;
use fearless_simd::{dispatch, u32x4};
use warpsift_ir::Type;

use super::{QUAD, SLAB_LANES, Slab, Tile};
use crate::Level;
use crate::format::Format;
use crate::integer::{Width, word};

/// The start of each warp in a file, and the slabs that are wanted from there.
pub type Lists<'a> = [&'a [usize]; 2];

#[inline(always)]
pub fn elements_per_word(ty: Type) -> usize {
    (32 >> ty.bits().trailing_zeros()).max(1)
}

/// Where a word of a slab goes when it is transposed: the even quads as one square, and the odd as
/// another.
pub fn transposed_place(place: u16) -> u16 {
    place & !0b1_1011 | place >> 3 & 3 | (place & 3) << 3
}

#[inline(always)]
fn read<S: Simd>(simd: S, slab: &Slab, transposes: bool) -> [[[u32; QUAD]; 2]; QUAD] {
    let mut quads: [[[u32; QUAD]; 2]; QUAD] = cast(*slab);
    if transposes {
        for half in [0, 1] {
            let quad = |at: usize| u32x4::load_array(simd, quads[at][half]);
            let ((a, b), (c, d)) = (quad(0).interleave(quad(2)), quad(1).interleave(quad(3)));
            let ((a, c), (b, d)) = (a.interleave(c), b.interleave(d));
            for (at, quad) in [a, c, b, d].into_iter().enumerate() {
                quads[at][half] = quad.to_array();
            }
        }
    }
    quads
}

/// A NaN stays a NaN, but not the same one.
#[inline]
pub fn unpack(
    level: Level,
    ty: Type,
    transposes: bool,
    file: &[Slab],
    lists: Lists,
    tile: &mut [Slab],
) {
    macro_rules! elements {
        ($bits:expr, $widen:expr) => {
            dispatch!(level, simd => each_element(simd, $bits, transposes, file, lists, tile, #[inline(always)] $widen))
        };
    }
    /// The format is a constant in a loop of its own.
    macro_rules! floats {
        ($ty:ident) => {
            elements!(Type::$ty.bits(), |bits| Format::of(Type::$ty).widen(bits).to_bits())
        };
    }
    match ty {
        #[cfg(target_arch = "x86_64")]
        Type::F16 if let Some(avx2) = level.as_avx2() => {
            unpack_halves(avx2, transposes, file, lists, tile)
        }
        Type::F16 => floats!(F16),
        Type::Bf16 => floats!(Bf16),
        Type::Tf32 => floats!(Tf32),
        Type::E2m1 => floats!(E2m1),
        Type::E2m3 => floats!(E2m3),
        Type::E3m2 => floats!(E3m2),
        Type::E4m3 => floats!(E4m3),
        Type::E5m2 => floats!(E5m2),
        Type::E4m3Fnuz => floats!(E4m3Fnuz),
        Type::E5m2Fnuz => floats!(E5m2Fnuz),
        Type::F32 | Type::F64 | Type::I32 => elements!(32, |bits| bits),
        _ => {
            let width = Width::of(ty);
            elements!(width.bits, |bits| word::extend(width, bits))
        }
    }
}

/// `widen` takes an element in the low bits of a word.
#[inline(always)]
fn each_element<S: Simd>(
    simd: S,
    bits: u32,
    transposes: bool,
    file: &[Slab],
    [warps, slabs]: Lists,
    tile: &mut [Slab],
    widen: impl Fn(u32) -> u32,
) {
    let mut filled = 0;
    for warp in warps {
        for slab in slabs {
            let packed: [u32; SLAB_LANES] = cast(read(simd, &file[warp + slab], transposes));
            for item in 0..32 / bits {
                let into: &mut [u32] = cast_slice_mut(&mut tile[filled]);
                for lane in 0..SLAB_LANES {
                    into[lane] = widen(packed[lane] >> (item * bits));
                }
                filled += 1;
            }
        }
    }
}

#[cfg(target_arch = "x86_64")]
fearless_simd::kernel!(
    fn unpack_halves(
        avx2: Avx2,
        transposes: bool,
        file: &[Slab],
        lists: Lists<'_>,
        tile: &mut [Slab],
    ) {
        use std::arch::x86_64::*;
        let lows_then_highs = _mm_setr_epi8(0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15);
        let mut pairs = cast_slice_mut::<_, __m256>(tile).as_chunks_mut::<8>().0.iter_mut();
        for warp in lists[0] {
            for (slab, singles) in lists[1].iter().zip(&mut pairs) {
                let quads: [[__m128i; 2]; 4] = cast(read(avx2, &file[warp + slab], transposes));
                for at in 0..4 {
                    let first = _mm_shuffle_epi8(quads[at][0], lows_then_highs);
                    let second = _mm_shuffle_epi8(quads[at][1], lows_then_highs);
                    singles[at] = _mm256_cvtph_ps(_mm_unpacklo_epi64(first, second));
                    singles[4 + at] = _mm256_cvtph_ps(_mm_unpackhi_epi64(first, second));
                }
            }
        }
    }
);

/// The elements already have their type.
pub fn pack(level: Level, ty: Type, tile: &Tile, file: &mut [Slab], [warps, slabs]: Lists) {
    let tile = cast_slice::<_, u32>(tile).as_chunks::<SLAB_LANES>().0;
    let (mut words, bits) = (tile.chunks(elements_per_word(ty)), ty.bits());
    dispatch!(level, _ => for warp in warps {
        for (slab, items) in slabs.iter().zip(&mut words) {
            let mut packed = [0; SLAB_LANES];
            for (item, elements) in (0..).zip(items) {
                for lane in 0..SLAB_LANES {
                    packed[lane] |= elements[lane] << (item * bits);
                }
            }
            file[warp + slab] = cast(packed);
        }
    })
}
