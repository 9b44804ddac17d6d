//! Values, their types, and conversions between them.

use std::rc::Rc;

use warpsift_ir::{Arith, Comparison, FloatMode, InputError, Operand, Operands, Reg, Regs, Type};

use super::Lowering;
use super::place::Place;
use super::types::{TYPES, fits, type_name, type_named};
use crate::cursor::Parsed;
use crate::sift::ast::{Expr, Function, Span};

#[derive(Clone)]
pub enum Value<'a> {
    /// A number known now. It takes the type of what it meets.
    Int(i128),
    Float(f64),
    Bool(bool),
    /// An option's value, an order, a scope or a type.
    Word(&'a str),
    Scalar(Scalar),
    List(Rc<[Value<'a>]>),
    Place(Place),
    Function(&'a Function<'a>),
    Kernel(&'a Function<'a>),
    Nothing,
}

#[derive(Clone)]
pub struct Scalar {
    pub ty: Type,
    pub words: Operands,
}

impl Scalar {
    pub fn word(ty: Type, word: impl Into<Operand>) -> Self {
        Scalar { ty, words: [word.into()][..].into() }
    }

    pub fn of_regs(ty: Type, regs: &[Reg]) -> Self {
        Scalar { ty, words: regs.iter().map(|&reg| reg.into()).collect() }
    }

    pub fn constant(ty: Type, bits: u128) -> Self {
        let bits = bits & (u128::MAX >> (128 - ty.bits()));
        let word = |index| Operand::Constant((bits >> (32 * index)) as u32);
        Scalar { ty, words: (0..ty.words()).map(word).collect() }
    }

    pub fn constant_words(&self) -> Option<Vec<u32>> {
        let known = |word: &Operand| if let Operand::Constant(c) = word { Some(*c) } else { None };
        self.words.iter().map(known).collect()
    }

    pub fn regs(&self) -> Regs {
        let reg = |word: &Operand| if let Operand::Reg(reg) = word { Some(*reg) } else { None };
        self.words.iter().filter_map(reg).collect()
    }
}

impl From<Scalar> for Value<'_> {
    fn from(scalar: Scalar) -> Self {
        Value::Scalar(scalar)
    }
}

impl Value<'_> {
    /// The type that a number has when nothing gives it another.
    pub fn ty(&self) -> Option<Type> {
        use Type::*;
        match self {
            Value::Int(number) => {
                [I32, U32, I64, U64, I128].into_iter().find(|&t| fits(*number, t))
            }
            Value::Float(_) => Some(F32),
            Value::Bool(_) => Some(U1),
            Value::Scalar(scalar) => Some(scalar.ty),
            _ => None,
        }
    }

    /// It needs no register, so it means the same in every kernel.
    pub fn is_known(&self) -> bool {
        match self {
            Value::Scalar(scalar) => scalar.regs().is_empty(),
            Value::List(items) => items.iter().all(Value::is_known),
            Value::Place(place) => place.is_known(),
            _ => true,
        }
    }

    fn description(&self) -> String {
        match self {
            Value::Int(number) => format!("the number {number}"),
            Value::Float(number) => format!("the number {number:?}"),
            Value::Bool(truth) => format!("`{truth}`"),
            Value::Word(word) => format!("the word `{word}`"),
            Value::Scalar(scalar) => format!("a run-time value of type `{}`", type_name(scalar.ty)),
            Value::List(items) => format!("a list of {}", items.len()),
            Value::Place(place) => place.description(),
            Value::Function(_) => "a function".into(),
            Value::Kernel(_) => "a kernel".into(),
            Value::Nothing => "a call that gives no value".into(),
        }
    }
}

impl<'a> Lowering<'a> {
    pub(super) fn mismatch(&self, span: &Span, wanted: &str, found: &Value) -> InputError {
        self.error(span, format!("expected {wanted}, found {}", found.description()))
    }

    pub(super) fn type_of(&self, value: &Value, span: &Span) -> Parsed<Type> {
        value.ty().ok_or_else(|| self.mismatch(span, "a number", value))
    }

    pub(super) fn number_type(&self, name: &str, span: &Span) -> Parsed<Type> {
        type_named(name).ok_or_else(|| {
            self.error(span, format!("there is no type `{name}`"))
                .with_help("types are spelt `i32`, `u64`, `f16` and so on")
                .suggesting(name, TYPES.iter().map(|entry| entry.0).chain(["mbarrier"]))
        })
    }

    /// A number in its own type.
    pub(super) fn scalar(&mut self, value: &Value, span: &Span) -> Parsed<Scalar> {
        let ty = self.type_of(value, span)?;
        self.cast(value, ty, span)
    }

    /// Converts as an assignment does. Dropping a fraction takes a cast.
    pub(super) fn coerce(&mut self, value: &Value, to: Type, span: &Span) -> Parsed<Scalar> {
        if self.type_of(value, span)?.is_float() && !to.is_float() {
            let name = type_name(to);
            return Err(self
                .mismatch(span, &format!("a value of type `{name}`"), value)
                .with_help(format!("convert it with `{name}(…)`")));
        }
        self.cast(value, to, span)
    }

    pub(super) fn cast(&mut self, value: &Value, to: Type, span: &Span) -> Parsed<Scalar> {
        let own = self.type_of(value, span)?;
        let from = match value {
            Value::Scalar(scalar) if own == to => return Ok(scalar.clone()),
            _ if to == Type::U1 => return Ok(Scalar::word(to, self.predicate(value, span)?)),
            Value::Int(number) if !to.is_float() => {
                return Ok(Scalar::constant(to, *number as u128));
            }
            Value::Int(number) => Scalar::constant(own, *number as u128),
            Value::Float(number) => Scalar::constant(Type::F64, number.to_bits().into()),
            Value::Bool(truth) => Scalar::constant(Type::U32, (*truth).into()),
            Value::Scalar(scalar) if own == Type::U1 => Scalar::word(Type::U32, scalar.words[0]),
            Value::Scalar(scalar) => scalar.clone(),
            _ => return Err(self.mismatch(span, "a number", value)),
        };
        let keeps_bits = from.ty.bits() == to.bits() && !from.ty.is_float() && !to.is_float();
        if keeps_bits || from.ty == to {
            return Ok(Scalar { ty: to, words: from.words });
        }
        let op = Arith::Convert { from: from.ty, to, mode: FloatMode::default() };
        let folded = from.constant_words().and_then(|words| warpsift_arith::evaluate(op, &words));
        let words = match folded {
            Some(words) => words[..to.words()].iter().map(|&word| word.into()).collect(),
            None => self.builder.compute(op, &from.words),
        };
        Ok(Scalar { ty: to, words })
    }

    /// Whether a number is not zero, as 0 or 1.
    pub(super) fn predicate(&mut self, value: &Value, span: &Span) -> Parsed<Operand> {
        Ok(match value {
            Value::Bool(truth) => u32::from(*truth).into(),
            Value::Int(number) => u32::from(*number != 0).into(),
            Value::Float(number) => u32::from(*number != 0.0).into(),
            Value::Scalar(Scalar { ty: Type::U1, words }) => words[0],
            Value::Scalar(Scalar { ty, words }) => {
                let inputs = [&words[..], &Scalar::constant(*ty, 0).words].concat();
                self.builder.compare(Comparison::NE.or_unordered(), *ty, &inputs)
            }
            _ => return Err(self.mismatch(span, "a condition", value)),
        })
    }

    /// The same value in registers of its own, which nothing else can change.
    pub(super) fn copied(&mut self, value: &Value<'a>, span: &Span) -> Parsed<Value<'a>> {
        if let Value::List(items) = value {
            self.spend(items.len(), span)?;
            let copies = items.iter().map(|item| self.copied(item, span));
            return copies.collect::<Parsed<_>>().map(Value::List);
        }
        let Scalar { ty, words } = self.scalar(value, span)?;
        let regs = self.builder.new_regs(words.len());
        self.builder.assign(&regs, &words);
        Ok(Scalar::of_regs(ty, &regs).into())
    }

    pub(super) fn eval_as(&mut self, expr: &'a Expr<'a>, ty: Type) -> Parsed<Operands> {
        let value = self.eval(expr)?;
        Ok(self.coerce(&value, ty, &expr.span)?.words)
    }

    pub(super) fn eval_word(&mut self, expr: &'a Expr<'a>) -> Parsed<Operand> {
        Ok(self.eval_as(expr, Type::U32)?[0])
    }

    pub(super) fn known_truth(&mut self, expr: &'a Expr<'a>) -> Parsed<bool> {
        let value = self.eval(expr)?;
        match self.predicate(&value, &expr.span)? {
            Operand::Constant(truth) => Ok(truth != 0),
            _ => Err(self.mismatch(&expr.span, "a condition on options and constants", &value)),
        }
    }

    pub(super) fn known_int(&mut self, expr: &'a Expr<'a>) -> Parsed<i128> {
        match self.eval(expr)? {
            Value::Int(number) => Ok(number),
            other => Err(self.mismatch(&expr.span, "a constant whole number", &other)),
        }
    }

    pub(super) fn known_count(&mut self, expr: &'a Expr<'a>, least: u32) -> Parsed<u32> {
        let number = self.known_int(expr)?;
        u32::try_from(number).ok().filter(|&count| count >= least).ok_or_else(|| {
            self.error(
                &expr.span,
                format!("this is {number}, and must be from {least} to 2^32 - 1"),
            )
        })
    }
}
