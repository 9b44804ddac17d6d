//! Arithmetic and comparison. Mixed types convert as in C, but small ones are not promoted.

use std::cmp::Ordering;

use warpsift_ir::{Arith, Comparison, FloatMode, FloatOp, IntegerOp, Operand, Type};

use super::Lowering;
use super::expr::truth_value;
use super::types::fits;
use super::value::{Scalar, Value};
use crate::cursor::Parsed;
use crate::sift::ast::{Binary, Expr, Span, Unary};

fn holds(test: Comparison, ordering: Option<Ordering>) -> bool {
    let found = match ordering {
        Some(Ordering::Less) => Comparison::LT,
        Some(Ordering::Equal) => Comparison::EQ,
        Some(Ordering::Greater) => Comparison::GT,
        None => return test == Comparison::NE,
    };
    test.0 & found.0 != 0
}

/// `None` when there is no answer.
fn fold_integers<'a>(operator: Binary, a: i128, b: i128) -> Option<Value<'a>> {
    Some(Value::Int(match operator {
        Binary::Add => a.wrapping_add(b),
        Binary::Sub => a.wrapping_sub(b),
        Binary::Mul => a.wrapping_mul(b),
        Binary::Div => a.checked_div(b)?,
        Binary::Rem => a.checked_rem(b)?,
        Binary::Min => a.min(b),
        Binary::Max => a.max(b),
        Binary::BitAnd | Binary::And => a & b,
        Binary::BitOr | Binary::Or => a | b,
        Binary::BitXor => a ^ b,
        Binary::ShiftLeft => a.checked_shl(b.try_into().ok()?)?,
        Binary::ShiftRight => a.checked_shr(b.try_into().ok()?)?,
        Binary::Compare(test) => return Some(Value::Bool(holds(test, Some(a.cmp(&b))))),
    }))
}

fn fold_floats<'a>(operator: Binary, a: f64, b: f64) -> Option<Value<'a>> {
    let number = match operator {
        Binary::Add => a + b,
        Binary::Sub => a - b,
        Binary::Mul => a * b,
        Binary::Div => a / b,
        Binary::Compare(test) => return Some(Value::Bool(holds(test, a.partial_cmp(&b)))),
        _ => return None,
    };
    // The bits of a NaN differ between hosts.
    Some(Value::Float(if number.is_nan() { f64::NAN } else { number }))
}

fn instruction(operator: Binary, ty: Type) -> Option<Arith> {
    let (integer, float) = match operator {
        Binary::Add => (IntegerOp::Add, Some(FloatOp::Add)),
        Binary::Sub => (IntegerOp::Sub, Some(FloatOp::Sub)),
        Binary::Mul => (IntegerOp::Mul, Some(FloatOp::Mul)),
        Binary::Div => (IntegerOp::Div, Some(FloatOp::Div)),
        Binary::Rem => (IntegerOp::Rem, Some(FloatOp::Rem)),
        Binary::Min => (IntegerOp::Min, Some(FloatOp::Min)),
        Binary::Max => (IntegerOp::Max, Some(FloatOp::Max)),
        Binary::BitAnd | Binary::And => (IntegerOp::And, None),
        Binary::BitOr | Binary::Or => (IntegerOp::Or, None),
        Binary::BitXor => (IntegerOp::Xor, None),
        Binary::ShiftLeft => (IntegerOp::ShiftLeft, None),
        Binary::ShiftRight => (IntegerOp::ShiftRight, None),
        Binary::Compare(test) => {
            let holds_for_nan = test == Comparison::NE && ty.is_float();
            let test = if holds_for_nan { test.or_unordered() } else { test };
            return Some(Arith::Compare { test, ty, flush: false });
        }
    };
    match ty.is_float() {
        true => float.map(|op| Arith::Float(op, ty, FloatMode::default())),
        false => Some(Arith::Integer(integer, ty)),
    }
}

/// The type in which a value of this one is computed with.
fn working_type(ty: Type) -> Type {
    match ty {
        Type::U1 => Type::I32,
        Type::E4m3 | Type::E5m2 | Type::Tf32 => Type::F32,
        other => other,
    }
}

impl<'a> Lowering<'a> {
    pub(super) fn common_type(&self, a: &Value, b: &Value, span: &Span) -> Parsed<Type> {
        let types = [self.type_of(a, span)?, self.type_of(b, span)?];
        let adapts = |literal: &Value, ty: Type| match literal {
            Value::Int(number) => ty.is_float() || (ty != Type::U1 && fits(*number, ty)),
            Value::Float(_) => ty.is_float(),
            _ => false,
        };
        let rank = |ty: Type| (ty.is_float(), ty.bits(), !ty.is_signed());
        Ok(match types {
            [own, _] if adapts(b, own) => own,
            [_, own] if adapts(a, own) => own,
            [Type::F16, Type::Bf16] | [Type::Bf16, Type::F16] => Type::F32,
            [first, second] if rank(first) >= rank(second) => first,
            [_, second] => second,
        })
    }

    pub(super) fn unary(&mut self, operator: Unary, inner: &'a Expr<'a>) -> Parsed<Value<'a>> {
        let (value, span) = (self.eval(inner)?, &inner.span);
        let ty = self.type_of(&value, span)?;
        match (operator, &value) {
            (Unary::Not, _) => {
                let truth = truth_value(self.predicate(&value, span)?);
                self.operate(Binary::BitXor, &truth, &Value::Bool(true), span)
            }
            (Unary::Negate, Value::Float(number)) => Ok(Value::Float(-number)),
            (Unary::Negate, _) if ty.is_float() => {
                self.operate(Binary::Sub, &Value::Float(-0.0), &value, span)
            }
            (Unary::Negate, _) => self.operate(Binary::Sub, &Value::Int(0), &value, span),
            (_, Value::Int(number)) => Ok(Value::Int(!number)),
            _ => {
                let ones = Scalar::constant(working_type(ty), u128::MAX).into();
                self.operate(Binary::BitXor, &value, &ones, span)
            }
        }
    }

    pub(super) fn binary(
        &mut self,
        operator: Binary,
        [left, right]: &'a [Expr<'a>; 2],
        span: &Span,
    ) -> Parsed<Value<'a>> {
        let first = self.eval(left)?;
        match operator {
            Binary::Compare(Comparison::EQ) => self.equals(&first, left, right, false),
            Binary::Compare(Comparison::NE) => self.equals(&first, left, right, true),
            _ => {
                let second = self.eval(right)?;
                self.type_of(&first, &left.span)?;
                self.type_of(&second, &right.span)?;
                self.operate(operator, &first, &second, span)
            }
        }
    }

    pub(super) fn is_among(
        &mut self,
        item: &'a Expr<'a>,
        choices: &'a [Expr<'a>],
    ) -> Parsed<Value<'a>> {
        let (value, mut found) = (self.eval(item)?, Value::Bool(false));
        for choice in choices {
            let is_equal = self.equals(&value, item, choice, false)?;
            found = self.operate(Binary::BitOr, &found, &is_equal, &choice.span)?;
        }
        Ok(found)
    }

    /// Compares words, numbers, or arrays and lists element by element.
    fn equals(
        &mut self,
        first: &Value<'a>,
        left: &Expr,
        right: &'a Expr<'a>,
        negated: bool,
    ) -> Parsed<Value<'a>> {
        if let Value::Word(word) = first {
            let other = self.word(right)?;
            self.check_option_value(left, other, &right.span)?;
            return Ok(Value::Bool((*word == other) != negated));
        }
        let second = self.eval(right)?;
        let (test, join) = match negated {
            true => (Binary::Compare(Comparison::NE), Binary::BitOr),
            false => (Binary::Compare(Comparison::EQ), Binary::BitAnd),
        };
        let span = left.span.start..right.span.end;
        if first.ty().is_some() && second.ty().is_some() {
            return self.operate(test, first, &second, &span);
        }
        let firsts = self.elements(first, &left.span)?;
        let seconds = self.exactly(firsts.len(), &second, &right.span)?;
        let mut result = Value::Bool(!negated);
        for (a, b) in firsts.iter().zip(&seconds) {
            let one = self.operate(test, a, b, &span)?;
            result = self.operate(join, &result, &one, &span)?;
        }
        Ok(result)
    }

    /// A misspelt value would quietly make a condition false in every case.
    fn check_option_value(&self, left: &Expr, value: &str, span: &Span) -> Parsed<()> {
        let name = self.text(&left.span);
        let Some(option) = self.scenario.options.iter().find(|option| option.name.text == name)
        else {
            return Ok(());
        };
        let is_written_out = self.text(span) == value;
        match option.check(value) {
            Err(error) if is_written_out => {
                Err(error.at(&self.input.path, &self.input.text, span.clone()))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn operate(
        &mut self,
        operator: Binary,
        a: &Value<'a>,
        b: &Value<'a>,
        span: &Span,
    ) -> Parsed<Value<'a>> {
        let common = self.common_type(a, b, span)?;
        let is_shift = matches!(operator, Binary::ShiftLeft | Binary::ShiftRight);
        let is_logic = matches!(operator, Binary::BitAnd | Binary::BitOr | Binary::BitXor);
        let gives_truth =
            matches!(operator, Binary::Compare(_)) || (is_logic && common == Type::U1);
        if let Some(value) = self.fold(operator, a, b, span)? {
            return Ok(if gives_truth {
                truth_value(self.predicate(&value, span)?)
            } else {
                value
            });
        }
        let shifted = if matches!(a, Value::Int(_)) { common } else { self.type_of(a, span)? };
        let ty = working_type(if is_shift { shifted } else { common });
        let op = instruction(operator, ty)
            .ok_or_else(|| self.error(span, "this operator takes whole numbers"))?;
        let mut inputs = self.cast(a, ty, span)?.words;
        inputs.extend(self.coerce(b, if is_shift { Type::U32 } else { ty }, span)?.words);
        let words = self.builder.compute(op, &inputs);
        Ok(Scalar { ty: if gives_truth { Type::U1 } else { ty }, words }.into())
    }

    fn fold(
        &self,
        operator: Binary,
        a: &Value,
        b: &Value,
        span: &Span,
    ) -> Parsed<Option<Value<'a>>> {
        let integer = |value: &Value| match *value {
            Value::Int(number) => Some(number),
            Value::Bool(truth) => Some(truth.into()),
            _ => None,
        };
        let float = |value: &Value| match *value {
            Value::Float(number) => Some(number),
            _ => integer(value).map(|number| number as f64),
        };
        if let (Some(a), Some(b)) = (integer(a), integer(b)) {
            let message = "this divides by zero, or shifts by less than 0 or more than 127";
            return fold_integers(operator, a, b)
                .map(Some)
                .ok_or_else(|| self.error(span, message));
        }
        Ok(float(a).zip(float(b)).and_then(|(a, b)| fold_floats(operator, a, b)))
    }

    pub(super) fn negated(&mut self, predicate: Operand) -> Operand {
        self.builder.word(IntegerOp::Xor, predicate, 1)
    }
}
