//! Products that do not go in blocks: those of `F64`, and those whose result is no whole matrix.
//!
//! Each step along `k` gathers the two factors of every sum.

use warpsift_ir::{Arith, FloatMode, FloatOp, IntegerOp, Type};

use super::places::Places;
use super::{A, B, GATHERED_A, GATHERED_B, SLAB_LANES, SUMS, Slab, Tiles, gather, run};
use crate::{Kernel, Level};

/// Each list has a place for each word of a warp's sums.
pub struct Gathers {
    ty: Type,
    addends: Vec<u16>,
    factors: Vec<[Vec<u16>; 2]>,
    multiply_add: Kernel,
}

impl Gathers {
    pub fn new(level: Level, ty: Type, [n, k]: [usize; 2], [a, b, c, d]: &[Places; 4]) -> Self {
        let for_each_sum = |from: &Places, element: &dyn Fn(usize) -> usize| {
            let high = |at: usize| (at / SLAB_LANES % ty.words() * SLAB_LANES) as u16;
            let sums = d.elements.iter().enumerate();
            sums.map(|(at, &sum)| from.places[element(sum)] + high(at)).collect()
        };
        let step =
            |i| [for_each_sum(a, &|at| at / n * k + i), for_each_sum(b, &|at| i * n + at % n)];
        let op = match ty {
            Type::I32 => Arith::Integer(IntegerOp::MulAdd, ty),
            _ => Arith::Float(FloatOp::Fma, ty, FloatMode::default()),
        };
        Gathers {
            ty,
            addends: for_each_sum(c, &|at| at),
            factors: (0..k).map(step).collect(),
            multiply_add: Kernel::new(op, level).expect("it exists for every type of sum"),
        }
    }

    /// Takes `c` from `GATHERED_A` to the tile `addend`, and adds the product to `SUMS`.
    pub fn multiply(&self, tiles: &mut Tiles, pitches: [usize; 2], warps: usize, addend: usize) {
        let size = self.addends.len() / SLAB_LANES;
        tiles[SUMS][..warps * size].fill(Slab::default());
        gather(tiles, [GATHERED_A, addend], size, warps, &self.addends);
        for [a, b] in &self.factors {
            gather(tiles, [A, GATHERED_A], pitches[A], warps, a);
            gather(tiles, [B, GATHERED_B], pitches[B], warps, b);
            let operands = [GATHERED_A, GATHERED_B, SUMS, SUMS];
            run(&self.multiply_add, self.ty, tiles, &operands, warps * size);
        }
    }
}
