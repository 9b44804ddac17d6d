//! A sparse product whose `b` holds an infinity or a NaN. The zeros that stand for what `a` skips
//! would turn those into NaNs, so it is summed element by element.

use bytemuck::cast_slice;
use warpsift_arith::{Level, SLAB_LANES, Slab, evaluate, widen};
use warpsift_ir::{Arith, FloatMode, Layout, MatrixProduct, Type};

use super::Registers;
use super::multipliers::dense_layouts;

/// Of slabs of `f32`.
pub fn are_finite(slabs: &[Slab]) -> bool {
    cast_slice::<_, f32>(slabs).iter().fold(true, |all, it| all & it.is_finite())
}

/// With the one NaN that a GPU gives.
pub fn bits_of_sum(sum: f32) -> u32 {
    if sum.is_nan() { u32::MAX >> 1 } else { sum.to_bits() }
}

/// A warp's matrix, row by row.
fn elements(level: Level, ty: Type, layout: &Layout, packed: &[Slab], count: usize) -> Vec<f32> {
    let (mut wide, mut elements) = (Vec::new(), vec![0.0; count]);
    widen(level, ty, packed, &mut wide);
    for (entry, &index) in layout.indices.iter().enumerate() {
        let (lane, item) = (entry / layout.per_lane, entry % layout.per_lane);
        let slab = &wide[lane / SLAB_LANES * layout.per_lane + item];
        elements[usize::from(index)] = cast_slice(slab)[lane % SLAB_LANES];
    }
    elements
}

/// One warp's `d`, row by row. `kept` says which places of `a` take part.
pub fn sum_kept(
    level: Level,
    product: &MatrixProduct,
    [a, b]: [&[Slab]; 2],
    c: Option<&[Slab]>,
    kept: &[bool],
) -> Vec<f32> {
    let (&MatrixProduct { m, n, k, .. }, [a_layout, b_layout]) = (product, dense_layouts(product));
    let a = elements(level, product.a_type, &a_layout, a, m * k);
    let b = elements(level, product.b_type, &b_layout, b, k * n);
    let mut sums = match c {
        Some(c) => elements(level, product.c_type, &product.c_layout, c, m * n),
        None => vec![0.0; m * n],
    };
    for (at, &left) in a.iter().enumerate().filter(|&(at, _)| kept[at]) {
        let left = if product.negate_product { -left } else { left };
        for (sum, &right) in sums[at / k * n..][..n].iter_mut().zip(&b[at % k * n..]) {
            *sum = left.mul_add(right, *sum);
        }
    }
    sums
}

pub fn write_sums(
    product: &MatrixProduct,
    sums: &[f32],
    registers: &mut Registers,
    first_lane: usize,
) {
    let (Layout { per_lane, indices }, to) = (&product.d_layout, product.d_type);
    let narrow = Arith::Convert { from: Type::F32, to, mode: FloatMode::default() };
    for (entry, &index) in indices.iter().enumerate() {
        let (lane, bit) = (entry / per_lane, entry % per_lane * to.bits() as usize);
        let mut element = bits_of_sum(sums[usize::from(index)]);
        if to != Type::F32 {
            element = evaluate(narrow, &[element]).map_or(0, |it| it[0]);
        }
        let word = &mut registers.plane_mut(product.d[bit / 32])[first_lane + lane];
        *word = if bit % 32 == 0 { element } else { *word | element << (bit % 32) };
    }
}
