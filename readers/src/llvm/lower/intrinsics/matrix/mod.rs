//! MFMA and WMMA, as tile products with a table of which lane holds which element.

mod mfma;
mod scales;
mod wmma;

use warpsift_ir::{
    IntegerOp, Layout, MatrixInput, MatrixProduct, Op, Operand, Operands, SparseForm, Sparsity,
    Type,
};

use super::narrow_floats::narrow_float;
use super::{Intrinsic, Lowered};
use crate::llvm::chip::Generation;
use crate::llvm::lower::{Lowering, ZERO};

/// A lane's part of either factor.
struct Factor {
    words: Operands,
    ty: Type,
    per_lane: usize,
    /// Its elements lie along `k` in runs of this many. The first runs of all lanes come first.
    run: usize,
    /// Of a sparse one: a bit for each element that takes part.
    kept: Option<Operand>,
}

/// A square product: `side` by `k`, times `k` by `side`.
struct Product<'c> {
    side: usize,
    k: usize,
    factors: [Factor; 2],
    c: &'c [Operand],
    c_type: Type,
    /// For a lane's element of the result: its row and its column.
    result_place: &'c dyn Fn(usize, usize) -> (usize, usize),
    negate_product: bool,
    saturate: bool,
}

pub(super) fn lower(this: &mut Lowering, call: &Intrinsic) -> Lowered {
    let parts: Vec<&str> = call.name.split('.').collect();
    match parts[..] {
        ["amdgcn", "mfma", "scale", "f32", shape, "f8f6f4", ..] => scales::lower(this, call, shape),
        ["amdgcn", kind @ ("mfma" | "smfmac"), result, shape, ref rest @ ..] => {
            mfma::lower(this, call, kind == "smfmac", [result, shape], rest)
        }
        ["amdgcn", kind @ ("wmma" | "swmmac"), result, shape, input, ref rest @ ..] => {
            wmma::lower(this, call, kind == "swmmac", [result, shape, input], rest.first().copied())
        }
        _ => Ok(None),
    }
}

impl Factor {
    /// All of a lane's elements in one run.
    fn new(words: &[Operand], ty: Type) -> Self {
        let per_lane = 32 * words.len() / ty.bits() as usize;
        Factor { words: words.into(), ty, per_lane, run: per_lane, kept: None }
    }

    /// A sparse factor, of 8 or 16 bits, with its zeros put in. It holds two of every four elements,
    /// and `places` has two bits for each.
    fn expanded(&self, this: &mut Lowering, places: Operand) -> Self {
        let bits = self.ty.bits() as usize;
        let four = if bits == 8 { Type::U32 } else { Type::U64 };
        let (mut words, mut kept) = (Operands::new(), ZERO);
        for first in (0..self.per_lane).step_by(2) {
            let [a, b] = [first, first + 1].map(|index| {
                let mut element = this.cut(&self.words, bits * index, bits);
                element.resize(four.words(), ZERO);
                let place = this.cut(&[places], 2 * index, 2)[0];
                let bit =
                    this.word(IntegerOp::ShiftLeft, Operand::Constant(1 << (2 * first)), place);
                kept = this.word(IntegerOp::Or, kept, bit);
                let shift = this.word(IntegerOp::Mul, place, bits as u32);
                this.integer(IntegerOp::ShiftLeft, four, &[&element, &[shift]])
            });
            words.extend(this.integer(IntegerOp::Or, four, &[&a, &b]));
        }
        Factor { kept: Some(kept), ..Factor::new(&words, self.ty) }
    }
}

fn element(name: &str, generation: Generation) -> Option<Type> {
    Some(match name {
        "f16" => Type::F16,
        "bf16" => Type::Bf16,
        "xf32" => Type::Tf32,
        "f32" => Type::F32,
        "f64" => Type::F64,
        "i8" => Type::I8,
        "i32" => Type::I32,
        _ => return narrow_float(name, generation).filter(|_| name.ends_with('8')),
    })
}

/// The factors and the result are all doubles, or other floats, or integers.
fn go_together(types: [Type; 3]) -> bool {
    let [a, b, c] = types.map(|ty| (ty.is_float(), ty == Type::F64));
    a == c && b == c
}

/// `MxNxK`, as its side and its `K`.
fn square(shape: &str) -> Option<(usize, usize)> {
    match shape.split('x').map(|size| size.parse().ok()).collect::<Option<Vec<usize>>>()?[..] {
        [m @ (4 | 16 | 32), n, k @ 1..=128] if m == n => Some((m, k)),
        _ => None,
    }
}

fn multiply(this: &mut Lowering, product: &Product) -> Operands {
    let &Product { side, k, factors: [ref a, ref b], c_type, .. } = product;
    let lanes = this.linker.target.warp_width as usize;
    let layout = |per_lane: usize, index: &dyn Fn(usize, usize) -> usize| Layout {
        per_lane,
        indices: (0..lanes * per_lane)
            .map(|at| index(at / per_lane, at % per_lane) as u16)
            .collect(),
    };
    let input = |factor: &Factor, strides: (usize, usize)| MatrixInput::Registers {
        words: factor.words.clone(),
        layout: layout(factor.per_lane, &|lane, item| {
            // Where the lanes hold more than `k`, they repeat one another.
            let run = item / factor.run * (lanes / side) + lane / side;
            lane % side * strides.0 + (run * factor.run + item % factor.run) % k * strides.1
        }),
    };
    let c_layout = layout(32 * product.c.len() / c_type.bits() as usize, &|lane, item| {
        let (row, column) = (product.result_place)(lane, item);
        row * side + column
    });
    let d = this.builder.new_regs(product.c.len());
    this.builder.emit(Op::Matrix(Box::new(MatrixProduct {
        m: side,
        n: side,
        k,
        a: input(a, (k, 1)),
        a_type: a.ty,
        b: input(b, (1, side)),
        b_type: b.ty,
        c: product.c.into(),
        c_type,
        c_layout: c_layout.clone(),
        accumulate: 1.into(),
        d: d.clone(),
        d_type: c_type,
        d_layout: c_layout,
        negate_product: product.negate_product,
        saturate: product.saturate,
        sparsity: a.kept.map(|metadata| Sparsity { metadata, form: SparseForm::Expanded }),
    })));
    d.into_iter().map(Operand::from).collect()
}
