//! MFMA, dense and sparse.
//!
//! An MFMA of several blocks is one product of all the blocks' rows by all their columns, of which
//! the result's layout keeps the blocks that pair up.

use warpsift_ir::{IntegerOp, Operand, Operands, Type};

use super::{Factor, Product, element, go_together, multiply, square};
use crate::llvm::chip::Generation;
use crate::llvm::lower::Lowering;
use crate::llvm::lower::intrinsics::{Intrinsic, Lowered};

/// The longest run of a sparse product's dense factor.
const RUN_BITS: usize = 128;

pub(super) fn lower(
    this: &mut Lowering,
    call: &Intrinsic,
    is_sparse: bool,
    [result, shape]: [&str; 2],
    rest: &[&str],
) -> Lowered {
    let (shape, attached) = shape.split_at(shape.find(['f', 'b', 'i']).unwrap_or(shape.len()));
    let inputs: Vec<_> = [attached]
        .into_iter()
        .chain(rest.iter().copied())
        .filter(|&name| !["", "1k"].contains(&name))
        .collect();
    let types = [inputs.first().copied(), inputs.last().copied(), Some(result)]
        .map(|name| element(name?, this.linker.generation));
    let [Some(a), Some(b), Some(c)] = types else { return Ok(None) };
    let (mut a, mut b) =
        (Factor::new(&call.value(0)?.words, a), Factor::new(&call.value(1)?.words, b));
    if !is_sparse {
        let modifiers = [call.constant(3)?, call.constant(4)?, call.constant(5)?];
        return product(this, call, shape, [a, b], c, modifiers);
    }
    call.require(matches!(a.ty.bits(), 8 | 16) && (1..=16).contains(&a.per_lane))?;
    // The word may hold several sets of places. With no `cbsz`, `abid` picks one.
    let set = if call.constant(4)? & 3 == 0 { call.constant(5)? as usize } else { 0 };
    let places =
        this.word(IntegerOp::ShiftRight, call.word(3)?, (set % 4 * 2 * a.per_lane % 32) as u32);
    a = a.expanded(this, places);
    b.run = b.run.min(RUN_BITS / b.ty.bits() as usize);
    product(this, call, shape, [a, b], c, [0; 3])
}

/// The modifiers are `cbsz` and `abid`, which share one block of A among several, and `blgp`.
pub(super) fn product(
    this: &mut Lowering,
    call: &Intrinsic,
    shape: &str,
    [a, mut b]: [Factor; 2],
    c_type: Type,
    [mut shared_bits, mut shared_block, mut pattern]: [u32; 3],
) -> Lowered {
    let Some((side, k)) = square(shape) else { return Ok(None) };
    if this.linker.target.warp_width != 64 {
        return Err(this.error("an MFMA needs a wave of 64 lanes"));
    }
    let (mut c, per_lane) = (call.value(2)?.clone(), a.per_lane);
    let blocks = 64 * per_lane / (side * k);
    let fills_the_wave = blocks > 0 && side * blocks <= 64 && k.is_multiple_of(per_lane.max(1));
    call.require(
        fills_the_wave
            && go_together([a.ty, b.ty, c_type])
            && b.per_lane == per_lane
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
    b.words = broadcast(this, &b.words, pattern);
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
            factors: [a, b],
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
