//! Identities of arithmetic.
//!
//! `x * 0` and `x - x` are not among them: their results keep the mark of `x` (R3).

use warpsift_arith::{evaluate, input_words};
use warpsift_ir::{Arith, Clamp, Comparison, IntegerOp, Operand, Operands, Type};

use super::facts::Facts;

const ZERO: Operand = Operand::Constant(0);

fn constant(operand: Operand) -> Option<u32> {
    match operand {
        Operand::Constant(word) => Some(word),
        _ => None,
    }
}

fn is_zero(words: &[Operand]) -> bool {
    words.iter().all(|&word| word == ZERO)
}

fn is_one(words: &[Operand]) -> bool {
    words[0] == 1.into() && is_zero(&words[1..])
}

/// An integer type that fills one word or two.
fn is_whole(ty: Type) -> bool {
    matches!(ty, Type::U32 | Type::I32 | Type::U64 | Type::I64)
}

/// The results, if each is a constant or one of the inputs.
pub fn identity(op: Arith, inputs: &[Operand]) -> Option<Operands> {
    if op == Arith::Move {
        return Some(inputs.into());
    } else if inputs.iter().all(|&input| constant(input).is_some()) {
        let words: smallvec::SmallVec<[u32; 8]> =
            inputs.iter().filter_map(|&i| constant(i)).collect();
        let results = evaluate(op, &words)?;
        return Some(results[..op.output_words()].iter().map(|&word| word.into()).collect());
    } else if inputs.len() != input_words(op) {
        return None;
    }
    match op {
        Arith::Select => Some([inputs[if constant(inputs[0])? != 0 { 1 } else { 2 }]][..].into()),
        Arith::Convert { from, to, mode } if is_whole(from) && is_whole(to) => {
            let keeps_bits = to.bits() <= from.bits() || !from.is_signed();
            let words = inputs.iter().copied().chain([ZERO]).take(to.words());
            (keeps_bits && mode.clamp == Clamp::None).then(|| words.collect())
        }
        Arith::Integer(op, ty) if is_whole(ty) => integer_identity(op, ty, inputs),
        _ => None,
    }
}

fn integer_identity(op: IntegerOp, ty: Type, inputs: &[Operand]) -> Option<Operands> {
    use IntegerOp::*;
    let (a, b) = inputs.split_at(ty.words());
    match op {
        Add | Sub | ShiftLeft | ShiftRight if is_zero(b) => Some(a.into()),
        Add if is_zero(a) => Some(b.into()),
        Mul | Div if is_one(b) => Some(a.into()),
        Mul if is_one(a) => Some(b.into()),
        And | Or | Xor => {
            let neutral = Operand::Constant(if op == And { u32::MAX } else { 0 });
            let word = |(&a, &b): (&Operand, &Operand)| match () {
                () if op == And && (a == ZERO || b == ZERO) => Some(ZERO),
                () if a == neutral => Some(b),
                () => (b == neutral).then_some(a),
            };
            a.iter().zip(b).map(word).collect()
        }
        _ => None,
    }
}

/// One operation that does this one and the one that computed an input of it.
pub fn fuse(op: Arith, inputs: &[Operand], facts: &Facts) -> Option<(Arith, Operands)> {
    let Arith::Integer(op, ty) = op else { return None };
    let (a, b) = inputs.split_at_checked(ty.words()).filter(|_| is_whole(ty))?;
    match op {
        IntegerOp::Add => multiply_add(a, b, facts).or_else(|| multiply_add(b, a, facts)),
        IntegerOp::ShiftLeft if a.len() == 2 => {
            multiply_wide(a, 1u32.checked_shl(constant(b[0])?)?, facts)
        }
        IntegerOp::Mul if a.len() == 2 && b[1] == ZERO => multiply_wide(a, constant(b[0])?, facts),
        _ => None,
    }
}

fn multiply_wide(words: &[Operand], factor: u32, facts: &Facts) -> Option<(Arith, Operands)> {
    let (word, from) = widened(words, facts).filter(|_| i32::try_from(factor).is_ok())?;
    Some((Arith::Integer(IntegerOp::MulWide, from), [word, factor.into()][..].into()))
}

/// The word, and its type, of which a 64-bit value is the extension.
fn widened(words: &[Operand], facts: &Facts) -> Option<(Operand, Type)> {
    if words[1] == ZERO {
        return Some((words[0], Type::U32));
    }
    if let Some((Arith::Integer(IntegerOp::ShiftRight, Type::I32), sign)) =
        facts.definition(&words[1..])
    {
        return (sign[..] == [words[0], 31.into()]).then_some((words[0], Type::I32));
    }
    let (op, inputs) = facts.definition(words)?;
    let Arith::Convert { from: Type::I32, to: Type::I64 | Type::U64, mode } = op else {
        return None;
    };
    (mode.clamp == Clamp::None).then(|| (inputs[0], Type::I32))
}

fn multiply_add(
    product: &[Operand],
    addend: &[Operand],
    facts: &Facts,
) -> Option<(Arith, Operands)> {
    use IntegerOp::*;
    // A small constant is better left for an address to take as its offset.
    if super::addresses::small_constant(addend).is_some() {
        return None;
    }
    let (Arith::Integer(op, ty @ (Type::U32 | Type::I32)), mut inputs) =
        facts.definition(product)?
    else {
        return None;
    };
    let fused = match (op, product.len()) {
        (MulWide, 2) => MulAddWide,
        (Mul, 1) => MulAdd,
        (ShiftLeft, 1) => {
            inputs[1] = 1u32.checked_shl(constant(inputs[1])?)?.into();
            MulAdd
        }
        _ => return None,
    };
    inputs.extend_from_slice(addend);
    Some((Arith::Integer(fused, ty), inputs))
}

/// A word that is zero exactly when this one is, or exactly when it is not.
pub fn condition(word: Operand, facts: &Facts) -> Option<(Operand, bool)> {
    let (op, inputs) = facts.definition(&[word])?;
    let is_comparison =
        |word| matches!(facts.definition(&[word]), Some((Arith::Compare { .. }, _)));
    match (op, &inputs[..]) {
        (Arith::Compare { test, ty: Type::U32 | Type::I32, .. }, &[word, ZERO]) => {
            matches!(test, Comparison::EQ | Comparison::NE)
                .then_some((word, test == Comparison::EQ))
        }
        (Arith::Select, &[word, Operand::Constant(1..), ZERO]) => Some((word, false)),
        (Arith::Select, &[word, ZERO, Operand::Constant(1..)]) => Some((word, true)),
        (Arith::Integer(IntegerOp::Xor, _), &[word, Operand::Constant(1)]) => {
            is_comparison(word).then_some((word, true))
        }
        _ => None,
    }
}
