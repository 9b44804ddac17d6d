//! Picks the code that runs an operation: a SIMD loop if it has one, or else one lane at a time.

use warpsift_ir::{Arith, Type};

use crate::integer::Width;
use crate::kernel::{CHUNK_LANES, Chunk, Kernel, Planes};
use crate::lane::MAX_INPUT_WORDS;
use crate::{lane, vector};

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
