//! WMMA, dense and sparse.

use warpsift_ir::{Operand, Type};

use super::{Factor, Product, element, go_together, multiply, square};
use crate::llvm::chip::Generation;
use crate::llvm::lower::intrinsics::narrow_floats::narrow_float;
use crate::llvm::lower::intrinsics::{Intrinsic, Lowered};
use crate::llvm::lower::{Lowering, Value, ZERO};

/// The arguments are A, B and C, each of which may come after a modifier, and then options.
pub(super) fn lower(
    this: &mut Lowering,
    call: &Intrinsic,
    is_sparse: bool,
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
    let mut arguments = call.arguments.iter();
    let mut matrix = || {
        let first = arguments.next()?;
        if first.bits() >= 32 {
            return Some((0, first));
        }
        let Operand::Constant(modifier) = *first.words.first()? else { return None };
        Some((modifier, arguments.next()?))
    };
    let (Some(a), Some(b), Some((c_modifier, c))) = (matrix(), matrix(), matrix()) else {
        return Err((call.mismatch)());
    };
    let (types, negate_product) = match input {
        "iu8" => ([a.0, b.0].map(|signed| [Type::U8, Type::I8][signed as usize % 2]), false),
        "iu4" => ([a.0, b.0].map(|signed| [Type::U4, Type::I4][signed as usize % 2]), false),
        _ => {
            let Some(a_type) = element(input, generation) else { return Ok(None) };
            let b_type = next.and_then(|name| narrow_float(name, generation)).unwrap_or(a_type);
            ([a_type, b_type], a.0 != b.0)
        }
    };
    let mut factors = [Factor::new(&a.1.words, types[0]), Factor::new(&b.1.words, types[1])];
    let mut next_word = || arguments.next().and_then(|it: &Value| it.words.first().copied());
    if is_sparse {
        if generation != Generation::Gfx12 || lanes != 32 || input == "iu4" {
            return Ok(None);
        }
        call.require(factors[0].per_lane == 8)?;
        factors[0] = factors[0].expanded(this, next_word().ok_or_else(call.mismatch)?);
    }
    // On gfx1250 two hints about reuse come before the option.
    let option =
        (0..if generation == Generation::Gfx125 { 3 } else { 1 }).map(|_| next_word()).last();
    let option = option.flatten().is_some_and(|word| word != ZERO);
    let mut c = c.clone();
    if c_modifier & 2 != 0 {
        c = this.with_signs(&c, |this, word, signs| {
            this.word(warpsift_ir::IntegerOp::And, word, !signs)
        })?;
    }
    if c_modifier & 1 != 0 {
        c = this.negate(&c)?;
    }
    // On gfx11 every 16 lanes hold a whole factor, and each result has a word to itself.
    let (per_lane, items) = (if is_gfx11 { k } else { k * 16 / lanes }, 256 / lanes);
    if per_lane * (types[0].bits() as usize) < 32 {
        return Err(
            this.error("a WMMA whose factors fill less than a word of each lane is not modelled")
        );
    }
    let result_bits = if is_gfx11 { 32 } else { c_type.bits() as usize };
    call.require(
        factors.iter().all(|factor| factor.per_lane == per_lane)
            && c.bits() == items * result_bits
            && go_together([types[0], types[1], c_type]),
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
            factors,
            c: &addend,
            c_type,
            result_place: &|lane, item| (row(lane, item), lane % 16),
            negate_product,
            saturate: option && c_type == Type::I32,
        },
    );
    let Some(half) = halves else { return Ok(Some(product)) };
    let source = |at: usize| if at / 2 % 2 == half { 4 * items + at / 4 * 2 + at % 2 } else { at };
    Ok(Some(this.reorder_bytes(&[&c.words[..], &product].concat(), (0..4 * items).map(source))))
}
