//! MFMA and WMMA, as tile products with a table of which lane holds which element.
//!
//! An MFMA of several blocks is one product of all the blocks' rows by all their columns, of which
//! the result's layout keeps the blocks that pair up.

use warpsift_ir::{IntegerOp, Layout, MatrixInput, MatrixProduct, Op, Operand, Operands, Type};

use super::packed::eight_bit_float;
use super::{Intrinsic, Lowered};
use crate::cursor::Parsed;
use crate::llvm::chip::Generation;
use crate::llvm::lower::Lowering;

/// A square product: `side` by `k`, times `k` by `side`.
struct Product<'c> {
    side: usize,
    k: usize,
    factors: [(&'c [Operand], Type); 2],
    per_lane: usize,
    /// For a lane's element of either factor: its row of the first or column of the second, and
    /// its place along `k`.
    factor_place: &'c dyn Fn(usize, usize) -> (usize, usize),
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
        ["amdgcn", "mfma", "scale", "f32", shape, "f8f6f4", ..] => unscaled(this, call, shape),
        ["amdgcn", "mfma", result, shape, ref rest @ ..] => {
            let (shape, attached) =
                shape.split_at(shape.find(['f', 'b', 'i']).unwrap_or(shape.len()));
            let inputs: Vec<_> = [attached]
                .into_iter()
                .chain(rest.iter().copied())
                .filter(|&name| !["", "1k"].contains(&name))
                .collect();
            let types = [inputs.first().copied(), inputs.last().copied(), Some(result)]
                .map(|name| element(name?, this.linker.generation));
            let [Some(a), Some(b), Some(c)] = types else { return Ok(None) };
            mfma(
                this,
                call,
                shape,
                [a, b, c],
                [call.constant(3)?, call.constant(4)?, call.constant(5)?],
            )
        }
        ["amdgcn", "wmma", result, shape, input, ref rest @ ..] => {
            wmma(this, call, [result, shape, input], rest.first().copied())
        }
        _ => Ok(None),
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
        _ => return eight_bit_float(name, generation),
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

/// gfx950's widest product, where both factors have 8 bits and neither is scaled.
fn unscaled(this: &mut Lowering, call: &Intrinsic, shape: &str) -> Lowered {
    let format = |index| Ok([Type::E4m3, Type::E5m2].get(call.constant(index)? as usize).copied());
    let formats: [Parsed<_>; 2] = [format(3), format(4)];
    match (formats, call.word(6)?, call.word(8)?) {
        ([Ok(Some(a)), Ok(Some(b))], Operand::Constant(0), Operand::Constant(0)) => {
            mfma(this, call, shape, [a, b, Type::F32], [0; 3])
        }
        _ => {
            Err(this.error("an MFMA with scales, or with 4-bit or 6-bit factors, is not modelled"))
        }
    }
}

/// The modifiers are `cbsz` and `abid`, which share one block of A among several, and `blgp`.
fn mfma(
    this: &mut Lowering,
    call: &Intrinsic,
    shape: &str,
    types: [Type; 3],
    modifiers: [u32; 3],
) -> Lowered {
    let Some((side, k)) = square(shape) else { return Ok(None) };
    if this.linker.target.warp_width != 64 {
        return Err(this.error("an MFMA needs a wave of 64 lanes"));
    }
    let ([a_type, b_type, c_type], [mut shared_bits, mut shared_block, mut pattern]) =
        (types, modifiers);
    let (a, b, mut c) = (call.value(0)?, call.value(1)?, call.value(2)?.clone());
    let per_lane = a.bits() / a_type.bits() as usize;
    let blocks = 64 * per_lane / (side * k);
    let fills_the_wave = blocks > 0 && side * blocks <= 64 && k.is_multiple_of(per_lane.max(1));
    call.require(
        fills_the_wave
            && go_together(types)
            && b.bits() == a.bits()
            && 64 * c.bits() == blocks * side * side * c_type.bits() as usize,
    )?;
    let mut negations = 0;
    if c_type == Type::F64 {
        // Doubles have no broadcasts; from gfx942 `blgp` negates A, B and C instead.
        negations = if this.linker.generation == Generation::Gfx9 { 0 } else { pattern };
        (shared_bits, shared_block, pattern) = (0, 0, 0);
    }
    if negations & 4 != 0 {
        c = this.negate(&c)?;
    }
    let group = 1 << shared_bits.min(7);
    call.require(group <= blocks && (shared_block as usize) < group.max(blocks) && pattern < 8)?;
    let b = broadcast(this, &b.words, pattern);
    let result_place = |lane: usize, item: usize| {
        let (block, row) = mfma_result(side, c_type, lane / side, item);
        let rows_of = block / group * group + shared_block as usize % group;
        (rows_of * side + row, block * side + lane % side)
    };
    let side = side * blocks;
    Ok(Some(multiply(
        this,
        &Product {
            side,
            k,
            factors: [(&a.words, a_type), (&b, b_type)],
            per_lane,
            factor_place: &|lane, item| (lane % side, lane / side * per_lane + item),
            c: &c.words,
            c_type,
            result_place: &result_place,
            negate_product: (negations & 3).count_ones() == 1,
            saturate: false,
        },
    )))
}

/// The block and row of an element of the result. Each `run` of `side` lanes spans the columns.
fn mfma_result(side: usize, ty: Type, run: usize, item: usize) -> (usize, usize) {
    match (ty, side) {
        (Type::F64, 4) => (run % 4, run / 4),
        (Type::F64, _) => (0, 4 * item + run),
        (_, 4) => (run, item),
        _ => {
            // Four adjacent rows to a lane, the next four to the next run, and so on through the blocks.
            let row = item % 4 + 4 * (run + 64 / side * (item / 4));
            (row / side, row % side)
        }
    }
}

/// B as `blgp` rearranges it: one half or one quarter of the lanes for all, or rotated by a quarter.
fn broadcast(this: &mut Lowering, words: &[Operand], pattern: u32) -> Operands {
    let (added, kept, set) = match pattern {
        0 => return words.into(),
        1 | 2 => (0, 31, 32 * (pattern - 1)),
        3 => (16, 63, 0),
        _ => (0, 15, 16 * (pattern - 4)),
    };
    let steps = [(IntegerOp::Add, added), (IntegerOp::And, kept), (IntegerOp::Or, set)];
    let source =
        steps.into_iter().fold(this.lane(), |lane, (op, constant)| this.word(op, lane, constant));
    this.read_lane(words, source, Operand::Undefined)
}

fn wmma(
    this: &mut Lowering,
    call: &Intrinsic,
    [result, shape, input]: [&str; 3],
    next: Option<&str>,
) -> Lowered {
    let (generation, lanes) = (this.linker.generation, this.linker.target.warp_width as usize);
    let (Some((16, k)), Some(c_type)) = (square(shape), element(result, generation)) else {
        return Ok(None);
    };
    let is_gfx11 = generation == Generation::Gfx11;
    if generation < Generation::Gfx11 {
        return Err(this.error("WMMA needs gfx11 or gfx12"));
    }
    let (factors, c, option) = match input {
        "iu8" | "iu4" => {
            let types = if input == "iu8" { [Type::U8, Type::I8] } else { [Type::U4, Type::I4] };
            let factor =
                |at: usize| Ok((call.value(at + 1)?, types[call.constant(at)? as usize % 2]));
            let factors: [Parsed<_>; 2] = [factor(0), factor(2)];
            let [a, b] = factors;
            ([a?, b?], call.value(4)?, 5)
        }
        _ => {
            let Some(a_type) = element(input, generation) else { return Ok(None) };
            let b_type = next.and_then(|name| eight_bit_float(name, generation)).unwrap_or(a_type);
            ([(call.value(0)?, a_type), (call.value(1)?, b_type)], call.value(2)?, 3)
        }
    };
    let option = call.arguments.len() > option && call.constant(option)? != 0;
    // On gfx11 every 16 lanes hold a whole factor, and each result has a word to itself.
    let (per_lane, items) = (if is_gfx11 { k } else { k * 16 / lanes }, 256 / lanes);
    if per_lane * (factors[0].1.bits() as usize) < 32 {
        return Err(
            this.error("a WMMA whose factors fill less than a word of each lane is not modelled")
        );
    }
    let result_bits = if is_gfx11 { 32 } else { c_type.bits() as usize };
    call.require(
        factors.iter().all(|(value, ty)| value.bits() == per_lane * ty.bits() as usize)
            && c.bits() == items * result_bits
            && go_together([factors[0].1, factors[1].1, c_type]),
    )?;
    let halves = (result_bits > c_type.bits() as usize).then_some(usize::from(option));
    let addend = match halves {
        Some(half) => {
            this.reorder_bytes(&c.words, (0..2 * items).map(|at| at / 2 * 4 + 2 * half + at % 2))
        }
        None => c.words.clone(),
    };
    let row = |lane: usize, item: usize| {
        if is_gfx11 {
            item * lanes / 16 + lane / 16
        } else {
            lane / 16 % 2 * 8 + lane / 32 * 4 + item
        }
    };
    let product = multiply(
        this,
        &Product {
            side: 16,
            k,
            factors: factors.map(|(value, ty)| (&value.words[..], ty)),
            per_lane,
            factor_place: &|lane, item| (lane % 16, (lane / 16 * per_lane + item) % k),
            c: &addend,
            c_type,
            result_place: &|lane, item| (row(lane, item), lane % 16),
            negate_product: false,
            saturate: option && c_type == Type::I32,
        },
    );
    let Some(half) = halves else { return Ok(Some(product)) };
    let source = |at: usize| if at / 2 % 2 == half { 4 * items + at / 4 * 2 + at % 2 } else { at };
    Ok(Some(this.reorder_bytes(&[&c.words[..], &product].concat(), (0..4 * items).map(source))))
}

fn multiply(this: &mut Lowering, product: &Product) -> Operands {
    let &Product { side, k, per_lane, factors: [(a, a_type), (b, b_type)], c_type, .. } = product;
    let lanes = this.linker.target.warp_width as usize;
    let layout = |per_lane: usize, index: &dyn Fn(usize, usize) -> usize| Layout {
        per_lane,
        indices: (0..lanes * per_lane)
            .map(|at| index(at / per_lane, at % per_lane) as u16)
            .collect(),
    };
    let factor = |words: &[Operand], strides: (usize, usize)| MatrixInput::Registers {
        words: words.into(),
        layout: layout(per_lane, &|lane, item| {
            let (outer, inner) = (product.factor_place)(lane, item);
            outer * strides.0 + inner * strides.1
        }),
    };
    let c_layout = layout(32 * product.c.len() / c_type.bits() as usize, &|lane, item| {
        let (row, column) = (product.result_place)(lane, item);
        row * side + column
    });
    let d = this.builder.new_regs(product.c.len());
    this.builder.emit(Op::Matrix(Box::new(MatrixProduct {
        sparsity: None,
        m: side,
        n: side,
        k,
        a: factor(a, (k, 1)),
        a_type,
        b: factor(b, (1, side)),
        b_type,
        c: product.c.into(),
        c_type,
        c_layout: c_layout.clone(),
        accumulate: 1.into(),
        d: d.clone(),
        d_type: c_type,
        d_layout: c_layout,
        negate_product: product.negate_product,
        saturate: product.saturate,
    })));
    d.into_iter().map(Operand::from).collect()
}
