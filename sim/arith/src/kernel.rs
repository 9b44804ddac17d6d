//! Runs one operation over planes of lanes.

use std::cell::Cell;

use warpsift_ir::{Arith, Type};

use crate::integer::Width;
use crate::lane::{self, MAX_INPUT_WORDS};
use crate::vector;

pub const CHUNK_LANES: usize = 16;

/// One word of each of sixteen lanes.
#[derive(Clone, Copy, Debug, Default, PartialEq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
pub struct Chunk(pub [u32; CHUNK_LANES]);

/// The lanes that a kernel works on. Plane `p` is `file[p * stride..][..count]`. An output may also
/// be an input.
#[derive(Clone, Copy)]
pub struct Planes<'a> {
    pub file: &'a [Cell<Chunk>],
    pub stride: usize,
    pub count: usize,
    /// For each chunk, a bit for each lane whose outputs are written. `None` writes them all.
    pub masks: Option<&'a [u16]>,
}

impl<'a> Planes<'a> {
    #[inline(always)]
    pub(crate) fn chunks(&self, plane: u32) -> &'a [Cell<Chunk>] {
        &self.file[plane as usize * self.stride..][..self.count]
    }
}

pub(crate) type Code = fn(&Kernel, &Planes, &[u32]);

/// An operation, resolved once to code for one SIMD level.
#[derive(Clone, Copy, Debug)]
pub struct Kernel {
    pub(crate) op: Arith,
    /// Of an operation on integers, which would be slow to work out on every run.
    pub(crate) width: Width,
    pub(crate) level: crate::Level,
    code: Code,
}

impl Kernel {
    /// `None` when the operation does not exist for its type.
    pub fn new(op: Arith, level: crate::Level) -> Option<Self> {
        lane::exists(op).then(|| {
            let code = vector::code(op, level).unwrap_or(lane_by_lane);
            let ty = match op {
                Arith::Integer(_, ty) | Arith::Compare { ty, .. } => ty,
                _ => Type::U32,
            };
            Kernel { op, width: Width::of(ty), level, code }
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
    for index in 0..planes.count {
        let mask = planes.masks.map_or(u16::MAX, |masks| masks[index]);
        let mut arguments = [[0; MAX_INPUT_WORDS]; CHUNK_LANES];
        for (word, &plane) in inputs.iter().enumerate() {
            for (lane, value) in arguments.iter_mut().zip(planes.chunks(plane)[index].get().0) {
                lane[word] = value;
            }
        }
        let results = arguments.map(|lane| lane::compute(kernel.op, &lane));
        for (word, &plane) in outputs.iter().enumerate() {
            let target = &planes.chunks(plane)[index];
            let new = |lane: usize| match mask >> lane & 1 {
                0 => target.get().0[lane],
                _ => (results[lane] >> (32 * word)) as u32,
            };
            target.set(Chunk(std::array::from_fn(new)));
        }
    }
}
