//! SIMD loops for the operations that kernels spend their time in.
//!
//! Each is the function for one lane, inlined with its operation as a constant into a loop over a
//! chunk, which the compiler vectorises. What is cheap to vary, such as an integer's width, stays a
//! variable, so that few loops need compiling.

use std::cell::Cell;

use fearless_simd::prelude::*;
use fearless_simd::{mask32x16, u32x16};
use warpsift_ir::Arith;

use crate::kernel::{CHUNK_LANES, Chunk, Code, Planes};
use crate::{Level, lane};

/// `kernel!([inputs] => [outputs])`, after an optional `pattern` that takes the operation apart and
/// statements that run once. `pattern, name` also names the width of the operation's type. The
/// inputs are one lane's words, or after `vectors`, those of a whole chunk.
macro_rules! kernel {
    ([$($input:pat),+] => $outputs:expr) => {
        kernel!(_, {} [$($input),+] => $outputs)
    };
    ($op:pat, $($width:ident,)? {$($setup:stmt;)*} [$($input:pat),+] => $outputs:expr) => {
        kernel!(@chunks $op, $($width,)? {$($setup;)*} _simd, chunks => {
            $crate::vector::each_lane(chunks, #[inline(always)] |[$($input),+]| $outputs)
        })
    };
    ($op:pat, $($width:ident,)? {$($setup:stmt;)*} vectors($simd:ident) [$($input:ident),+] => [$($output:expr),+]) => {
        kernel!(@chunks $op, $($width,)? {$($setup;)*} $simd, chunks => {
            let [$($input),+]: [$crate::Chunk; _] = chunks;
            $(let $input = u32x16::load_array($simd, $input.0);)+
            [$($crate::Chunk($output.to_array())),+]
        })
    };
    (@chunks $op:pat, $($width:ident,)? {$($setup:stmt;)*} $simd:ident, $chunks:ident => $outputs:expr) => {
        Some(|kernel, planes, words| {
            at_level!(kernel.level, $simd => {
                #[allow(irrefutable_let_patterns)]
                let $op = kernel.op else { unreachable!("code is chosen by its operation") };
                $(let $width = kernel.width;)?
                $($setup)*
                $crate::vector::each_chunk($simd, planes, words, #[inline(always)] |$chunks| $outputs)
            })
        })
    };
}

/// Runs code with the instructions of a level that [`is_vectorised`].
macro_rules! at_level {
    ($level:expr, $simd:ident => $code:expr) => {
        match $level {
            #[cfg(target_arch = "x86_64")]
            $crate::Level::Avx512($simd) => fearless_simd::Simd::vectorize(
                $simd,
                #[inline(always)]
                || $code,
            ),
            #[cfg(target_arch = "x86_64")]
            $crate::Level::Avx2($simd) => fearless_simd::Simd::vectorize(
                $simd,
                #[inline(always)]
                || $code,
            ),
            #[cfg(target_arch = "aarch64")]
            $crate::Level::Neon($simd) => fearless_simd::Simd::vectorize(
                $simd,
                #[inline(always)]
                || $code,
            ),
            level => unreachable!("{level:?} is not vectorised"),
        }
    };
}

/// A `match` on `$op` with one loop, made by `$make`, for each operation named.
macro_rules! loops {
    ($op:expr, $make:ident, $($($name:ident)+: $inputs:tt => $a:tt $b:tt $c:tt;)+) => {
        match $op {
            $($($name => $make!($name, $inputs, $a, $b, $c),)+)+
            _ => None,
        }
    };
}

mod convert;
mod float;
mod integer;

/// Whether the level has vectors worth compiling for, and a fused multiply-add.
pub fn is_vectorised(level: Level) -> bool {
    cfg_select! {
        target_arch = "x86_64" => level.as_avx2().is_some(),
        target_arch = "aarch64" => level.as_neon().is_some(),
        _ => false,
    }
}

#[inline(always)]
fn each_chunk<S: Simd, const INPUTS: usize, const OUTPUTS: usize>(
    simd: S,
    planes: &Planes,
    words: &[u32],
    compute: impl Fn([Chunk; INPUTS]) -> [Chunk; OUTPUTS],
) {
    let words = &words[..INPUTS + OUTPUTS];
    let mut sources = [planes.chunks(words[0]); INPUTS];
    let mut targets = [sources[0]; OUTPUTS];
    for word in 1..INPUTS {
        sources[word] = planes.chunks(words[word]);
    }
    for word in 0..OUTPUTS {
        targets[word] = planes.chunks(words[INPUTS + word]);
    }
    match planes.masks {
        None => {
            for index in 0..planes.count {
                let outputs = compute(chunks_at(&sources, index));
                for (target, output) in targets.iter().zip(&outputs) {
                    target[index].set(*output);
                }
            }
        }
        Some(masks) => {
            for (index, &mask) in masks[..planes.count].iter().enumerate() {
                let written = mask32x16::from_bitmask(simd, mask.into());
                let outputs = compute(chunks_at(&sources, index));
                for word in 0..OUTPUTS {
                    let target = &targets[word][index];
                    let old = u32x16::load_array(simd, target.get().0);
                    let new = u32x16::load_array(simd, outputs[word].0);
                    target.set(Chunk(written.select(new, old).to_array()));
                }
            }
        }
    }
}

#[inline(always)]
fn chunks_at<const INPUTS: usize>(
    sources: &[&[Cell<Chunk>]; INPUTS],
    index: usize,
) -> [Chunk; INPUTS] {
    let mut inputs = [Chunk([0; CHUNK_LANES]); INPUTS];
    for word in 0..INPUTS {
        inputs[word] = sources[word][index].get();
    }
    inputs
}

#[inline(always)]
fn each_lane<const INPUTS: usize, const OUTPUTS: usize>(
    inputs: [Chunk; INPUTS],
    compute: impl Fn([u32; INPUTS]) -> [u32; OUTPUTS],
) -> [Chunk; OUTPUTS] {
    let mut outputs = [Chunk([0; CHUNK_LANES]); OUTPUTS];
    for lane in 0..CHUNK_LANES {
        let mut arguments = [0; INPUTS];
        for word in 0..INPUTS {
            arguments[word] = inputs[word].0[lane];
        }
        let results = compute(arguments);
        for word in 0..OUTPUTS {
            outputs[word].0[lane] = results[word];
        }
    }
    outputs
}

#[inline(always)]
pub fn join(low: u32, high: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

#[inline(always)]
pub fn split(bits: u64) -> [u32; 2] {
    [bits as u32, (bits >> 32) as u32]
}

/// `None` leaves the operation to the loop that goes lane by lane.
pub fn code(op: Arith, level: Level) -> Option<Code> {
    match op {
        _ if !is_vectorised(level) => None,
        Arith::Move => kernel!([a] => [a]),
        Arith::Select => kernel!([a, b, c] => [lane::select([a, b, c])]),
        Arith::PermuteBytes => kernel!([a, b, c] => [lane::permute_bytes([a, b, c])]),
        Arith::Integer(op, ty) => integer::code(op, ty),
        Arith::Float(op, ty, mode) => float::code(op, ty, mode),
        Arith::Compare { ty, .. } if ty.is_float() => float::comparison(ty),
        Arith::Compare { ty, test, .. } => integer::comparison(test, ty),
        Arith::Convert { from, to, mode } => convert::code(from, to, mode),
    }
}
