//! Products are held to a chain of single operations on each element.

use bytemuck::{cast_slice, cast_slice_mut};
use warpsift_arith::{Factor, Multiplier, SLAB_LANES, Slab, Sums, Workspace, evaluate};
use warpsift_ir::Type::{self, *};
use warpsift_ir::{Arith, FloatMode, FloatOp, IntegerOp, Layout, MatrixInput, MatrixProduct};

use crate::inputs::{Values, levels};

const WARPS: usize = 3;

/// `element` gives the row and the column of a lane's item.
fn layout(
    lanes: usize,
    [m, n]: [usize; 2],
    element: impl Fn(usize, usize) -> [usize; 2],
) -> Layout {
    let per_lane = m * n / lanes;
    let index = |at| element(at / per_lane, at % per_lane);
    Layout { per_lane, indices: (0..m * n).map(index).map(|[i, j]| (i * n + j) as u16).collect() }
}

/// Each four lanes hold a line, in runs of adjacent elements. The lines are rows or columns.
fn in_lines(size: [usize; 2], run: usize, are_rows: bool) -> Layout {
    let groups = size[usize::from(!are_rows)] / 8;
    layout(32, size, |lane, item| {
        let line = item / run % groups * 8 + lane / 4;
        let along = (item / run / groups * 4 + lane % 4) * run + item % run;
        if are_rows { [line, along] } else { [along, line] }
    })
}

fn product([m, n, k]: [usize; 3], [a, b, sums]: [Layout; 3], ty: Type, sum: Type) -> MatrixProduct {
    let factor = |layout| MatrixInput::Registers { words: Default::default(), layout };
    MatrixProduct {
        m,
        n,
        k,
        a: factor(a),
        a_type: ty,
        b: factor(b),
        b_type: ty,
        c: Default::default(),
        c_type: sum,
        c_layout: sums.clone(),
        accumulate: 1.into(),
        d: Default::default(),
        d_type: sum,
        d_layout: sums,
        negate_product: false,
        saturate: false,
        sparsity: None,
    }
}

fn nvidia(shape @ [m, n, k]: [usize; 3], ty: Type, sum: Type, k_major: bool) -> MatrixProduct {
    let run = (32 / ty.bits() as usize).max(1);
    let (a, b) = (in_lines([m, k], run, k_major), in_lines([k, n], run, !k_major));
    product(shape, [a, b, in_lines([m, n], 2, true)], ty, sum)
}

fn amd(lanes: usize, side: usize, k: usize, ty: Type, sum: Type) -> MatrixProduct {
    let along = |lane, item| lane / side * (side * k / lanes) + item;
    let a = layout(lanes, [side, k], |lane, item| [lane % side, along(lane, item)]);
    let b = layout(lanes, [k, side], |lane, item| [along(lane, item), lane % side]);
    let row = |lane, item| item % 4 + 4 * (lane / side + lanes / side * (item / 4));
    let sums = layout(lanes, [side, side], |lane, item| [row(lane, item), lane % side]);
    product([side, side, k], [a, b, sums], ty, sum)
}

/// One warp's matrix among the slabs of a file.
struct Matrix<'a> {
    layout: &'a Layout,
    ty: Type,
    slabs: Vec<usize>,
}

impl Matrix<'_> {
    fn bits(&self, file: &[Slab], entry: usize) -> Vec<u32> {
        let (per_lane, bits) = (self.layout.per_lane, self.ty.bits() as usize);
        let (lane, first) = (entry / per_lane, entry % per_lane * bits);
        let slabs = &self.slabs[lane / SLAB_LANES * (per_lane * bits / 32) + first / 32..];
        let word = |&slab: &usize| cast_slice::<_, u32>(&file[slab])[lane % SLAB_LANES];
        let own = |word: u32| word >> (first % 32) & u32::MAX >> (32 - bits.min(32));
        slabs[..self.ty.words()].iter().map(word).map(own).collect()
    }

    /// In the type of the sums, and from the last lane that holds each.
    fn elements(&self, file: &[Slab], count: usize, ty: Type) -> Vec<Vec<u32>> {
        let mut elements = vec![Vec::new(); count];
        for (entry, &index) in self.layout.indices.iter().enumerate() {
            elements[usize::from(index)] = convert(self.ty, ty, self.bits(file, entry));
        }
        elements
    }
}

fn compute(op: Arith, arguments: &[&[u32]]) -> Vec<u32> {
    evaluate(op, &arguments.concat()).unwrap()[..op.output_words()].to_vec()
}

fn convert(from: Type, to: Type, bits: Vec<u32>) -> Vec<u32> {
    let op = Arith::Convert { from, to, mode: FloatMode::default() };
    if from == to { bits } else { compute(op, &[&bits]) }
}

fn expected(
    product: &MatrixProduct,
    [a, b, c]: [&Matrix; 3],
    file: &[Slab],
    adds: bool,
) -> Vec<Vec<u32>> {
    let MatrixProduct { m, n, k, d_type, .. } = *product;
    let (ty, op) = match d_type {
        I32 => (I32, Arith::Integer(IntegerOp::MulAdd, I32)),
        F64 => (F64, Arith::Float(FloatOp::Fma, F64, FloatMode::default())),
        _ => (F32, Arith::Float(FloatOp::Fma, F32, FloatMode::default())),
    };
    let (mut a, b) = (a.elements(file, m * k, ty), b.elements(file, k * n, ty));
    for top in a.iter_mut().filter(|_| product.negate_product).flat_map(|it| it.last_mut()) {
        *top = if ty == I32 { top.wrapping_neg() } else { *top ^ 1 << 31 };
    }
    let sum = |(at, c): (usize, Vec<u32>)| {
        let c = if adds { c } else { vec![0; ty.words()] };
        let step =
            |sum: Vec<u32>, i: usize| compute(op, &[&a[at / n * k + i], &b[i * n + at % n], &sum]);
        let add = Arith::Integer(IntegerOp::AddSaturating, I32);
        match product.saturate {
            true => compute(add, &[&c, &(0..k).fold(vec![0], step)]),
            false => convert(ty, d_type, (0..k).fold(c, step)),
        }
    };
    c.elements(file, m * n, ty).into_iter().enumerate().map(sum).collect()
}

/// With edge cases for values, and with ordinary ones, whose sums are seldom NaNs.
fn assert_multiplies(product: &MatrixProduct) {
    let layouts = [&product.a, &product.b].map(|input| match input {
        MatrixInput::Registers { layout, .. } => layout,
        MatrixInput::Shared { .. } => unreachable!(),
    });
    let mut size = 0;
    let mut matrix = |layout: Layout, ty: Type| {
        let Layout { per_lane, indices } = layout;
        let parts = (indices.len() / per_lane).div_ceil(SLAB_LANES);
        let first = size;
        size += parts * per_lane * ty.bits() as usize / 32;
        (first..size).rev().collect()
    };
    let [a, b, c, d] = [
        (layouts[0], product.a_type),
        (layouts[1], product.b_type),
        (&product.c_layout, product.c_type),
        (&product.d_layout, product.d_type),
    ]
    .map(|(layout, ty)| Matrix { layout, ty, slabs: matrix(layout.clone(), ty) });
    let (mut values, mut workspace) = (Values::new(), Workspace::default());
    let warps: [_; WARPS] = std::array::from_fn(|warp| warp * size);
    for (is_tame, adds, is_in_place) in
        [(false, true, false), (true, true, true), (true, false, false)]
    {
        let mut before = vec![Slab::default(); WARPS * size];
        let tame = |word: u32| word.wrapping_mul(0x9e37_79b1) & 0x8787_8787 | 0x3838_3838;
        cast_slice_mut(&mut before)
            .fill_with(|| if is_tame { tame(values.word()) } else { values.word() });
        let wanted = warps.map(|warp| expected(product, [&a, &b, &c], &before[warp..], adds));
        let d = if is_in_place && (c.layout, c.ty) == (d.layout, d.ty) { &c } else { &d };
        for (level, lanes) in levels().into_iter().flat_map(|level| [(level, 8), (level, 16)]) {
            let mut file = before.clone();
            let sums = Sums {
                file: &mut file,
                warps: &warps,
                c: adds.then_some(&c.slabs[..]),
                d: &d.slabs,
            };
            let multiplier = Multiplier::for_vectors_of(lanes, product, layouts, level);
            multiplier.multiply(
                &mut workspace,
                [&a.slabs, &b.slabs].map(|it| Factor::Listed(it)),
                sums,
            );
            for (&warp, wanted) in warps.iter().zip(&wanted) {
                for (entry, &index) in d.layout.indices.iter().enumerate() {
                    let MatrixProduct { m, n, k, a_type, d_type, .. } = product;
                    let case = (m, n, k, a_type, d_type, level, lanes, warp, index);
                    assert_eq!(
                        d.bits(&file[warp..], entry),
                        wanted[usize::from(index)],
                        "{case:?}"
                    );
                }
            }
        }
    }
}

#[test]
fn every_type_is_a_chain_of_multiply_adds() {
    let to_singles = [F16, Bf16, Tf32, E4m3, E5m2, E4m3Fnuz, E5m2Fnuz].map(|ty| (ty, F32));
    let others = [(F16, F16), (F64, F64), (I8, I32), (U8, I32), (I4, I32), (U1, I32)];
    for (ty, sum) in to_singles.into_iter().chain(others) {
        let product = nvidia([16, 8, 256 / ty.bits() as usize], ty, sum, true);
        assert_multiplies(&product);
        assert_multiplies(&MatrixProduct { negate_product: true, ..product });
    }
}

#[test]
fn every_shape_of_block_is_the_same_chain() {
    for shape in [[16, 32, 16], [16, 24, 16], [8, 32, 16], [32, 8, 16], [8, 8, 16]] {
        assert_multiplies(&nvidia(shape, F16, F32, true));
        assert_multiplies(&nvidia(shape, Bf16, F32, false));
        assert_multiplies(&nvidia(shape, I8, I32, true));
    }
    for (lanes, side, k, ty) in [(64, 16, 16, F16), (64, 32, 2, F32), (32, 16, 16, Bf16)] {
        assert_multiplies(&amd(lanes, side, k, ty, F32));
    }
    assert_multiplies(&amd(32, 16, 16, Bf16, Bf16));
    assert_multiplies(&amd(64, 32, 16, I8, I32));
    assert_multiplies(&amd(64, 16, 4, F64, F64));
}

#[test]
fn an_integer_sum_can_saturate() {
    let square = nvidia([16, 8, 32], I8, I32, true);
    let gathered = MatrixProduct { c_layout: in_lines([16, 8], 1, false), ..square.clone() };
    for product in [square, gathered, amd(32, 16, 16, U8, I32)] {
        assert_multiplies(&MatrixProduct { saturate: true, ..product });
    }
}

#[test]
fn the_addend_may_differ_from_the_result_in_type_and_layout() {
    let product = nvidia([16, 8, 16], F16, F32, true);
    assert_multiplies(&MatrixProduct { c_type: F16, ..product.clone() });
    assert_multiplies(&MatrixProduct { c_layout: in_lines([16, 8], 1, false), ..product });
}

#[test]
fn a_result_may_repeat_and_a_warp_may_be_narrow() {
    for lanes in [8, 32, 64] {
        let spread = layout(lanes, [1, lanes], |lane, _| [0, lane]);
        let everywhere = Layout { per_lane: 1, indices: vec![0; lanes].into() };
        assert_multiplies(&product([1, 1, lanes], [spread.clone(), spread, everywhere], F32, F32));
    }
}
