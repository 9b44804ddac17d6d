//! The video instructions: arithmetic on bytes, halves and words, done at 64 bits.
//!
//! Where the recorded vectors contradict the manual, as they do for some unsigned results and for
//! a merge into `.h1`, this follows the GPU.

use warpsift_ir::IntegerOp::*;
use warpsift_ir::{Comparison, IntegerOp, Operand, Operands, Type};

use super::compare::ORDERINGS;
use super::operands::Arg;
use super::values::{ZERO, constant};
use super::{Lowered, Lowering};
use crate::cursor::Parsed;
use crate::ptx::syntax::{Form, Term};
use crate::ptx::types::WORD_INTEGERS;

const WIDE: Type = Type::I64;

#[derive(Clone, Copy)]
pub enum Video {
    Plain(IntegerOp),
    Shift(IntegerOp),
    Distance,
    Average,
    Compare,
}

/// What the qualifiers say.
struct Recipe {
    op: Video,
    /// Of the result, and of each source.
    is_signed: [bool; 3],
    test: Comparison,
    wraps: bool,
    saturates: bool,
    then: Option<IntegerOp>,
}

fn part_type(bytes: u32, is_signed: bool) -> Type {
    use Type::*;
    [[U8, I8], [U16, I16], [U32, I32]][bytes.ilog2() as usize][usize::from(is_signed)]
}

fn wide(value: i64) -> Operands {
    constant(value as u128, 64)
}

/// Splits `r.b2` into `r` and `b2`.
fn selector<'a>(term: &Term<'a>) -> (Term<'a>, Option<&'a str>) {
    match term.name().and_then(|name| name.rsplit_once('.')) {
        Some((name, suffix)) if suffix.starts_with(['b', 'h']) && suffix.len() > 1 => {
            (Term { text: name, form: Form::Name(name, 0) }, Some(suffix))
        }
        _ => (term.clone(), None),
    }
}

impl<'a> Lowering<'a, '_> {
    fn is_signed_word(&mut self) -> Parsed<bool> {
        Ok(self.qualifiers.ty(&[WORD_INTEGERS])?.element.is_signed())
    }

    fn recipe(&mut self, op: Video) -> Parsed<Recipe> {
        let compares = matches!(op, Video::Compare);
        Ok(Recipe {
            op,
            is_signed: [
                !compares && self.is_signed_word()?,
                self.is_signed_word()?,
                self.is_signed_word()?,
            ],
            test: if compares { self.qualifiers.one_of(ORDERINGS)? } else { Comparison::EQ },
            wraps: matches!(op, Video::Shift(_)) && self.wraps()?,
            saturates: !compares && self.qualifiers.take("sat"),
            then: self.qualifiers.choose(&[("add", Add), ("min", Min), ("max", Max)]),
        })
    }

    /// The parts that a selector names, lowest first.
    fn selected(&self, suffix: &str, bytes: u32, limit: u32) -> Parsed<Vec<u32>> {
        let digits = suffix.strip_prefix(if bytes == 1 { 'b' } else { 'h' });
        let parts =
            digits.and_then(|all| all.chars().rev().map(|one| one.to_digit(limit)).collect());
        parts.ok_or_else(|| self.error(suffix, format!("`.{suffix}` selects no part here")))
    }

    /// The first byte and the size of the part of a word that a scalar operand names.
    fn scalar_part(&self, suffix: Option<&str>) -> Parsed<(u32, u32)> {
        let Some(suffix) = suffix else { return Ok((0, 4)) };
        let bytes = if suffix.starts_with('b') { 1 } else { 2 };
        match self.selected(suffix, bytes, 4 / bytes)?[..] {
            [index] => Ok((index * bytes, bytes)),
            _ => Err(self.error(suffix, "expected one byte or one half")),
        }
    }

    fn widened(&mut self, word: Operand, at: u32, bytes: u32, is_signed: bool) -> Operands {
        let part = self.extract(word, at, part_type(bytes, is_signed), 32);
        self.resize(&[part], part_type(4, is_signed), 64)
    }

    fn scalar_source(&mut self, term: Arg<'a>, is_signed: bool) -> Parsed<Operands> {
        let (register, suffix) = selector(term);
        let (word, (at, bytes)) = (self.word(&register)?, self.scalar_part(suffix)?);
        Ok(self.widened(word, at, bytes, is_signed))
    }

    fn clamped(&mut self, value: &[Operand], ty: Type, bytes: u32, is_signed: bool) -> Operands {
        let least = if is_signed { -(1i128 << (8 * bytes - 1)) } else { 0 };
        let most = least + (1 << (8 * bytes)) - 1;
        let raised = self.integer(Max, ty, &[value, &constant(least as u128, ty.bits())]);
        self.integer(Min, ty, &[&raised, &constant(most as u128, ty.bits())])
    }

    /// The first operation, for a result of this many bytes.
    fn primary(&mut self, recipe: &Recipe, a: &[Operand], b: &[Operand], bytes: u32) -> Operands {
        let value = match recipe.op {
            Video::Plain(op) => self.integer(op, WIDE, &[a, b]),
            Video::Shift(op) => {
                let (limit, bound) = if recipe.wraps { (And, 31) } else { (Min, 32) };
                let amount = self.ir.word(limit, b[0], bound);
                let shifted = self.integer(op, WIDE, &[a, &[amount]]);
                // The hardware's intermediate result has 34 bits.
                self.low_bits(&shifted, WIDE, 34.into())
            }
            Video::Distance => {
                let difference = self.integer(Sub, WIDE, &[a, b]);
                self.integer(Abs, WIDE, &[&difference])
            }
            Video::Average => {
                let sum = self.integer(Add, WIDE, &[a, b]);
                let rounds_up = self.test(Comparison::GE, WIDE, &sum, &wide(0));
                let rounded = self.integer(Add, WIDE, &[&sum, &[rounds_up, ZERO]]);
                self.integer(ShiftRight, WIDE, &[&rounded, &[1.into()]])
            }
            Video::Compare => [self.test(recipe.test, WIDE, a, b), ZERO][..].into(),
        };
        let is_shift = matches!(recipe.op, Video::Shift(_));
        if recipe.saturates && bytes == 4 && !recipe.is_signed[0] && !is_shift {
            self.integer(Max, WIDE, &[&value, &wide(0)])
        } else if recipe.saturates {
            self.clamped(&value, WIDE, bytes, recipe.is_signed[0])
        } else {
            value
        }
    }

    pub fn scalar_video(&mut self, op: Video) -> Lowered {
        let recipe = self.recipe(op)?;
        let ([d, a, b], _) = self.operands_and_optional(1)?;
        let (d, merged) = selector(d);
        let (at, bytes) = self.scalar_part(merged)?;
        let terms =
            self.counted_operands(3 + usize::from(merged.is_some() || recipe.then.is_some()))?;
        let a = self.scalar_source(a, recipe.is_signed[1])?;
        let b = self.scalar_source(b, recipe.is_signed[2])?;
        let mut result = self.primary(&recipe, &a, &b, bytes);
        if let Some(c) = terms.get(3) {
            let c = self.scalar_source(c, recipe.is_signed[0])?;
            if let Some(then) = recipe.then {
                let ty = if recipe.is_signed[0] { WIDE } else { Type::U64 };
                result = self.integer(then, ty, &[&result, &c]);
            }
            if merged == Some("h1") && !recipe.saturates {
                result[0] = self.ir.word(ShiftRight, result[0], 16);
            }
            result[0] = self.insert(c[0], at, bytes, result[0]);
        }
        self.write(&d, Type::U32, &result)
    }

    /// Works on all the parts of a word, each of this many bytes.
    pub fn packed_video(&mut self, op: Video, bytes: u32) -> Lowered {
        let (recipe, count) = (self.recipe(op)?, 4 / bytes);
        if recipe.then.is_some_and(|then| then != Add) {
            return Err(self.qualifiers.bad_combination());
        }
        let [(d, mask), (a, from_a), (b, from_b), (c, _)] =
            self.operands()?.each_ref().map(selector);
        let (words, mut result) = ([self.word(&a)?, self.word(&b)?], self.word(&c)?);
        let parts = |suffix: Option<&str>, first: u32, limit| match suffix {
            Some(suffix) => self.selected(suffix, bytes, limit),
            None => Ok((first..first + count).collect()),
        };
        let sources = [parts(from_a, 0, 2 * count)?, parts(from_b, count, 2 * count)?];
        if sources.iter().any(|source| source.len() != count as usize) {
            return Err(
                self.error(self.qualifiers.mnemonic, format!("a source needs {count} parts"))
            );
        }
        for index in parts(mask, 0, count)? {
            let [a, b] = [0, 1].map(|side| {
                let part = sources[side][index as usize];
                let word = words[(part / count) as usize];
                self.widened(word, part % count * bytes, bytes, recipe.is_signed[1 + side])
            });
            let value = self.primary(&recipe, &a, &b, bytes)[0];
            result = match recipe.then {
                Some(add) => self.ir.word(add, result, value),
                None => self.insert(result, index * bytes, bytes, value),
            };
        }
        self.write(&d, Type::U32, &[result])
    }

    /// Done at 128 bits.
    pub fn vmad(&mut self) -> Lowered {
        let (ty, recipe) = (Type::I128, self.recipe(Video::Plain(Mul))?);
        let plus_one = self.qualifiers.take("po");
        let scale = self.qualifiers.choose(&[("shr7", 7), ("shr15", 15)]).unwrap_or(0);
        if recipe.then.is_some() {
            return Err(self.qualifiers.bad_combination());
        }
        let [d, sources @ ..] = self.operands::<4>()?;
        let [a, b, c] = sources.each_ref().map(|term| match &term.form {
            Form::Minus(inner) => (&**inner, true),
            _ => (term, false),
        });
        let (negates_product, negates_addend) = (a.1 != b.1, c.1);
        let product_is_signed = recipe.is_signed[1] || recipe.is_signed[2] || negates_product;
        let mut source = |term, is_signed| -> Parsed<Operands> {
            let value = self.scalar_source(term, is_signed)?;
            Ok(self.resize(&value, WIDE, ty.bits()))
        };
        let (a, b) = (source(a.0, recipe.is_signed[1])?, source(b.0, recipe.is_signed[2])?);
        let (c, product) = (source(c.0, true)?, self.integer(Mul, ty, &[&a, &b]));
        let mut sum = constant(plus_one.into(), ty.bits());
        for (term, is_negated) in [(product, negates_product), (c, negates_addend)] {
            sum = self.integer(if is_negated { Sub } else { Add }, ty, &[&sum, &term]);
        }
        let is_signed = product_is_signed || negates_addend;
        if scale > 0 && !is_signed {
            sum[2..].fill(ZERO);
        }
        sum = self.integer(ShiftRight, ty, &[&sum, &[scale.into()]]);
        if recipe.saturates {
            sum = self.clamped(&sum, ty, 4, is_signed);
        }
        self.write(d, Type::U32, &sum)
    }
}
