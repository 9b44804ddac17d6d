//! Conversion loops.

use fearless_simd::Simd;
use warpsift_ir::Type::{self, *};
use warpsift_ir::{Arith, Clamp, FloatMode, Rounding};

use super::float::{mode, nearest};
use super::{each_lane, join, split};
use crate::Chunk;
use crate::convert::{between_formats, double_to_format, single_to_word, to_double};
use crate::format::Format;
use crate::integer::{Width, word};
use crate::kernel::Code;

pub fn code(from: Type, to: Type, mode: FloatMode) -> Option<Code> {
    match (from.is_float(), to.is_float()) {
        (true, true) => between_floats(from, to, mode),
        (true, false) if matches!(mode.clamp, Clamp::None | Clamp::Range) => {
            to_integer(from, to, mode.rounding)
        }
        _ if mode.clamp != Clamp::None => None,
        (false, true) if mode.rounding == Rounding::NearestEven => to_float(from, to),
        (false, false) => between_integers(from, to),
        _ => None,
    }
}

fn between_integers(from: Type, to: Type) -> Option<Code> {
    macro_rules! with_widths {
        ($from:pat, $to:pat, $($rest:tt)+) => {
            kernel!(Arith::Convert { from, to, .. }, {
                let ($from, $to) = (Width::of(from), Width::of(to));
            } $($rest)+)
        };
    }
    match (from.words(), to.words()) {
        (1, 1) => with_widths!(from, to, [a] => [word::extend(from, a) & word::mask(to)]),
        (1, 2) => with_widths!(from, _, [a] => [word::extend(from, a), word::negative(from, a)]),
        (2, 1) => with_widths!(_, to, [a, _] => [a & word::mask(to)]),
        (2, 2) => kernel!([a, b] => [a, b]),
        _ => None,
    }
}

fn to_float(from: Type, to: Type) -> Option<Code> {
    match (from, to) {
        (U32, F32) => kernel!([a] => [(a as f32).to_bits()]),
        (U32, F64) => kernel!([a] => split(f64::from(a).to_bits())),
        (I32, F64) => kernel!([a] => split(f64::from(a as i32).to_bits())),
        (I64, F32) => kernel!([a, b] => [(join(a, b) as i64 as f32).to_bits()]),
        (U1 | U8 | I8 | U16 | I16 | I32, F32) => kernel!(Arith::Convert { from, .. }, {
            let from = Width::of(from);
        } [a] => [(word::extend(from, a) as i32 as f32).to_bits()]),
        _ => None,
    }
}

fn to_integer(from: Type, to: Type, rounding: Rounding) -> Option<Code> {
    macro_rules! rounded {
        ($rounding:ident) => {
            kernel!(Arith::Convert { to, mode, .. }, { let to = Width::of(to); } [a] => {
                [single_to_word(to, Rounding::$rounding, Format::of(F32).read(a, mode.flush))]
            })
        };
    }
    match rounding {
        _ if from != F32 || to.words() > 1 => None,
        Rounding::NearestEven => rounded!(NearestEven),
        Rounding::TowardZero => rounded!(TowardZero),
        Rounding::Down => rounded!(Down),
        _ => None,
    }
}

fn between_floats(from: Type, to: Type, given: FloatMode) -> Option<Code> {
    macro_rules! formats {
        ($from:ident, $to:ident, $mode:expr) => {
            kernel!([a] => [between_formats($from, $to, $mode, a)])
        };
    }
    const fn clamped(clamp: Clamp, flush: bool) -> FloatMode {
        FloatMode { rounding: Rounding::NearestEven, flush, clamp, packed: false }
    }
    use Rounding::*;
    match (from, to, given.rounding, given.clamp) {
        (F32, F32, _, Clamp::Unit) => kernel!(Arith::Convert { mode, .. }, {} [a] => {
            [between_formats(F32, F32, clamped(Clamp::Unit, mode.flush), a)]
        }),
        _ if given.flush => None,
        (F16, F32, _, Clamp::None) => {
            kernel!(@chunks _, {} simd, halves => widen_halves(simd, halves))
        }
        (Bf16, F32, _, Clamp::None) => formats!(Bf16, F32, nearest(false)),
        (Tf32, F32, _, Clamp::None) => formats!(Tf32, F32, nearest(false)),
        (E4m3, F32, _, Clamp::None) => formats!(E4m3, F32, nearest(false)),
        (E5m2, F32, _, Clamp::None) => formats!(E5m2, F32, nearest(false)),
        (E4m3, F16, _, Clamp::None) => formats!(E4m3, F16, nearest(false)),
        (E5m2, F16, _, Clamp::None) => formats!(E5m2, F16, nearest(false)),
        (F32, F16, NearestEven, Clamp::None) => formats!(F32, F16, nearest(false)),
        (F32, Bf16, NearestEven, Clamp::None) => formats!(F32, Bf16, nearest(false)),
        (F32, Tf32, NearestAway, Clamp::None) => formats!(F32, Tf32, mode(NearestAway, false)),
        (F32, E4m3, NearestEven, Clamp::Range) => formats!(F32, E4m3, clamped(Clamp::Range, false)),
        (F32, E5m2, NearestEven, Clamp::Range) => formats!(F32, E5m2, clamped(Clamp::Range, false)),
        (F32, F64, _, Clamp::None) => kernel!([a] => split(to_double(F32, false, a).to_bits())),
        (F64, F32, NearestEven, Clamp::None) => {
            kernel!([a, b] => [double_to_format(F32, nearest(false), f64::from_bits(join(a, b)))])
        }
        _ => None,
    }
}

/// Every tile of `f16` passes through this, and AVX-512 has an instruction for it.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
fn widen_halves<S: Simd>(simd: S, halves: [Chunk; 1]) -> [Chunk; 1] {
    #[cfg(target_arch = "x86_64")]
    if let Some(avx512) = simd.level().as_avx512() {
        return [widen_halves_at_once(avx512, halves[0])];
    }
    each_lane(
        halves,
        #[inline(always)]
        |[a]| [between_formats(F16, F32, nearest(false), a)],
    )
}

#[cfg(target_arch = "x86_64")]
fearless_simd::kernel!(
    #[inline(always)]
    fn widen_halves_at_once(avx512: Avx512, halves: Chunk) -> Chunk {
        use std::arch::x86_64::*;
        let singles = _mm512_cvtph_ps(_mm512_cvtepi32_epi16(bytemuck::cast(halves)));
        let nan = bytemuck::cast([!crate::format::SIGN; crate::CHUNK_LANES]);
        let is_nan = _mm512_cmpunord_ps_mask(singles, singles);
        bytemuck::cast(_mm512_mask_blend_ps(is_nan, singles, nan))
    }
);
