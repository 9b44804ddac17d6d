//! Runs one operation over planes of lanes.

use std::cell::Cell;

use warpsift_ir::Arith;

use crate::integer::Width;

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
    pub(crate) code: Code,
}

impl Kernel {
    /// `words` names the planes of the inputs and then of the outputs.
    #[inline(always)]
    pub fn run(&self, planes: Planes, words: &[u32]) {
        (self.code)(self, &planes, words)
    }
}
