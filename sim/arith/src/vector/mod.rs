//! SIMD loops for the operations that kernels spend their time in.
//!
//! Each is the function for one lane, inlined with its operation as a constant into a loop over a
//! chunk, which the compiler vectorises. What is cheap to vary, such as an integer's width, stays a
//! variable, so that few loops need compiling.

use warpsift_ir::Arith;

use crate::kernel::{CHUNK_LANES, Chunk, Code, Planes};
use crate::{Level, lane};

/// `kernel!([inputs] => [outputs])`, after an optional `pattern` that takes the operation apart and
/// statements that run once.
macro_rules! kernel {
    ([$($input:pat),+] => $outputs:expr) => {
        kernel!(_, {} [$($input),+] => $outputs)
    };
    ($op:pat, {$($setup:stmt;)*} [$($input:pat),+] => $outputs:expr) => {
        Some(|kernel, planes, words| {
            $crate::vector::at_level(kernel.level, #[inline(always)] || {
                #[allow(irrefutable_let_patterns)]
                let $op = kernel.op else { unreachable!("code is chosen by its operation") };
                $($setup)*
                $crate::vector::each_lane(planes, words, #[inline(always)] |[$($input),+]| $outputs)
            })
        })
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

/// Runs inlined code with the instructions of a level that [`is_vectorised`].
#[inline(always)]
fn at_level(level: Level, code: impl FnOnce()) {
    use fearless_simd::Simd;
    match level {
        #[cfg(target_arch = "x86_64")]
        Level::Avx512(simd) => simd.vectorize(code),
        #[cfg(target_arch = "x86_64")]
        Level::Avx2(simd) => simd.vectorize(code),
        #[cfg(target_arch = "aarch64")]
        Level::Neon(simd) => simd.vectorize(code),
        _ => unreachable!("{level:?} is not vectorised"),
    }
}

#[inline(always)]
fn each_lane<const INPUTS: usize, const OUTPUTS: usize>(
    planes: &Planes,
    words: &[u32],
    compute: impl Fn([u32; INPUTS]) -> [u32; OUTPUTS],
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
    for index in 0..sources[0].len() {
        let mut inputs = [Chunk([0; CHUNK_LANES]); INPUTS];
        let mut outputs = [Chunk([0; CHUNK_LANES]); OUTPUTS];
        for word in 0..INPUTS {
            inputs[word] = sources[word][index].get();
        }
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
        for word in 0..OUTPUTS {
            targets[word][index].set(outputs[word]);
        }
    }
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
        Arith::Compare { ty, .. } => integer::comparison(ty),
        Arith::Convert { from, to, mode } => convert::code(from, to, mode),
    }
}
