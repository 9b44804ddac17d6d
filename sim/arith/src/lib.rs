//! Bit-exact GPU arithmetic over many lanes at once.

use std::cell::Cell;

pub use fearless_simd::Level;
use warpsift_ir::{Arith, AtomicOp, Type};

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

/// An operation, resolved once to code for one SIMD level.
#[derive(Clone, Copy, Debug)]
pub struct Kernel {
    op: Arith,
}

impl Kernel {
    /// `None` when the operation does not exist for its type.
    pub fn new(op: Arith, _level: Level) -> Option<Self> {
        Some(Kernel { op })
    }

    /// `words` names the planes of the inputs and then of the outputs.
    pub fn run(&self, _planes: Planes, _words: &[u32]) {
        todo!("{:?}", self.op)
    }
}

/// One lane's result.
pub fn evaluate(_op: Arith, _inputs: &[u32]) -> Option<[u32; 4]> {
    todo!()
}

/// What an atomic stores. A compare-and-swap that has succeeded is an exchange.
pub fn combine(
    _op: AtomicOp,
    _ty: Type,
    _old: u128,
    _value: u128,
    _in_shared_memory: bool,
) -> u128 {
    todo!()
}

/// The number that these bits stand for.
pub fn to_f64(_ty: Type, _bits: u128) -> f64 {
    todo!()
}
