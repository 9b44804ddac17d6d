//! Runs one operation over planes of lanes.

use std::cell::Cell;

use warpsift_ir::Arith;

use crate::lane::{self, MAX_INPUT_WORDS};
use crate::vector;

pub const CHUNK_LANES: usize = 16;

/// One word of each of sixteen lanes.
#[derive(Clone, Copy, Debug, Default, PartialEq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
pub struct Chunk(pub [u32; CHUNK_LANES]);

/// The lanes that a kernel works on. Plane `p` is `file[p * stride..][..stride]`; a kernel does
/// chunks `first..end` of each plane, all their lanes. An output may also be an input.
#[derive(Clone, Copy)]
pub struct Planes<'a> {
    pub file: &'a [Cell<Chunk>],
    pub stride: usize,
    pub first: usize,
    pub end: usize,
}

impl<'a> Planes<'a> {
    #[inline(always)]
    pub(crate) fn chunks(&self, plane: u32) -> &'a [Cell<Chunk>] {
        &self.file[plane as usize * self.stride + self.first..][..self.end - self.first]
    }
}

pub(crate) type Code = fn(&Kernel, &Planes, &[u32]);

/// An operation, resolved once to code for one SIMD level.
#[derive(Clone, Copy, Debug)]
pub struct Kernel {
    pub(crate) op: Arith,
    pub(crate) level: crate::Level,
    code: Code,
}

impl Kernel {
    /// `None` when the operation does not exist for its type.
    pub fn new(op: Arith, level: crate::Level) -> Option<Self> {
        lane::exists(op).then(|| {
            let code = vector::code(op, level).unwrap_or(lane_by_lane);
            Kernel { op, level, code }
        })
    }

    /// `words` names the planes of the inputs and then of the outputs.
    #[inline(always)]
    pub fn run(&self, planes: Planes, words: &[u32]) {
        (self.code)(self, &planes, words)
    }
}

fn lane_by_lane(kernel: &Kernel, planes: &Planes, words: &[u32]) {
    let (inputs, outputs) = words.split_at(lane::input_words(kernel.op));
    for index in 0..planes.end - planes.first {
        let mut arguments = [[0; MAX_INPUT_WORDS]; CHUNK_LANES];
        for (word, &plane) in inputs.iter().enumerate() {
            for (lane, value) in arguments.iter_mut().zip(planes.chunks(plane)[index].get().0) {
                lane[word] = value;
            }
        }
        let results = arguments.map(|lane| lane::compute(kernel.op, &lane));
        for (word, &plane) in outputs.iter().enumerate() {
            planes.chunks(plane)[index]
                .set(Chunk(results.map(|bits| (bits >> (32 * word)) as u32)));
        }
    }
}
