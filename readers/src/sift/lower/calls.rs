//! Finds the function that a call names, and lowers the built-in ones that belong to no family.

use warpsift_ir::{Op, Operand, Space, Special, Type};

use super::access::ATOMICS;
use super::arguments::{Arguments, BuiltIn};
use super::expr::ours_for;
use super::memory::new_variable;
use super::place::{Element, Place};
use super::types::{type_name, type_named};
use super::value::{Scalar, Value};
use super::{Lowering, asynchronous, sync, tensor_memory, warp};
use crate::cursor::Parsed;
use crate::sift::ast::{Binary, Call, ExprKind, Span};

const BUILT_INS: &[BuiltIn] = &[
    ("load", |this, arguments| this.load(arguments)),
    ("store", |this, arguments| this.store(arguments)),
    ("min", |this, arguments| this.of_two(Binary::Min, arguments)),
    ("max", |this, arguments| this.of_two(Binary::Max, arguments)),
    ("fma", |this, arguments| this.fused_multiply_add(arguments)),
    ("popcount", |this, arguments| this.popcount(arguments)),
    ("bitcast", |this, arguments| this.bitcast(arguments)),
    ("view", |this, arguments| this.view(arguments)),
    ("print", |this, arguments| this.print(arguments)),
    ("sleep", |this, arguments| this.perform(arguments, Op::Sleep)),
    ("clock", |this, _| {
        let words = (0..2).map(|word| this.builder.special(Special::Clock(word))).collect();
        Ok(Scalar { ty: Type::U64, words }.into())
    }),
];

fn built_ins() -> impl Iterator<Item = &'static BuiltIn> {
    [sync::BUILT_INS, BUILT_INS, asynchronous::BUILT_INS, warp::BUILT_INS, tensor_memory::BUILT_INS]
        .into_iter()
        .flatten()
}

impl<'a> Lowering<'a> {
    pub(super) fn call(
        &mut self,
        call: &'a Call<'a>,
        span: &'a Span,
        is_used: bool,
    ) -> Parsed<Value<'a>> {
        let name = call.name.text;
        match self.names.get(name).map(|binding| &binding.value) {
            Some(&Value::Function(function)) => return self.call_function(function, call, span),
            Some(Value::Kernel(_)) => {
                let error = self.error(&call.name.span(), format!("`{name}` is a kernel"));
                return Err(error.with_help(format!("start it with `launch {name}(…) block 32`")));
            }
            _ => {}
        }
        let mut arguments = self.arguments(call, span, is_used)?;
        let atomic = name.strip_prefix("atomic_").and_then(|op| ATOMICS.iter().find(|a| a.0 == op));
        let value = if let Some((_, lower)) = built_ins().find(|entry| entry.0 == name) {
            lower(self, &mut arguments)?
        } else if let Some(&(_, op)) = atomic {
            self.atomic(op, &mut arguments)?
        } else if let Some(ty) = type_named(name) {
            let (value, span) = self.next_value(&mut arguments, "a value to convert")?;
            self.cast(&value, ty, span)?.into()
        } else {
            return Err(self.unknown_function(call));
        };
        self.finish_arguments(&arguments)?;
        Ok(value)
    }

    fn unknown_function(&self, call: &Call) -> warpsift_ir::InputError {
        let name = call.name.text;
        let error = self.error(&call.name.span(), format!("there is no function `{name}`"));
        let atomics = ATOMICS.map(|atomic| format!("atomic_{}", atomic.0));
        let ours = built_ins().map(|entry| entry.0).chain(atomics.iter().map(String::as_str));
        let known: Vec<&str> = self.names.visible().collect();
        match ours_for(name) {
            Some(ours) => error.with_help(format!("a scenario spells it `{ours}`")),
            None => error.suggesting(name, ours.chain(known)),
        }
    }

    fn of_two(&mut self, operator: Binary, arguments: &mut Arguments<'a>) -> Parsed<Value<'a>> {
        let (first, _) = self.next_value(arguments, "two numbers")?;
        let (second, _) = self.next_value(arguments, "two numbers")?;
        self.operate(operator, &first, &second, arguments.span)
    }

    fn fused_multiply_add(&mut self, arguments: &mut Arguments<'a>) -> Parsed<Value<'a>> {
        const WANTED: &str = "three numbers, all `f32` or all `f64`";
        let Scalar { ty, mut words } = self.next_scalar(arguments, WANTED)?;
        for _ in 0..2 {
            let next = self.next_scalar(arguments, WANTED)?;
            if next.ty != ty || !matches!(ty, Type::F32 | Type::F64) {
                return Err(self.error(arguments.span, format!("`fma` takes {WANTED}")));
            }
            words.extend(next.words);
        }
        let op = warpsift_ir::Arith::Float(warpsift_ir::FloatOp::Fma, ty, Default::default());
        Ok(Scalar { ty, words: self.builder.compute(op, &words) }.into())
    }

    fn popcount(&mut self, arguments: &mut Arguments<'a>) -> Parsed<Value<'a>> {
        let mut total = Operand::Constant(0);
        for word in self.next_scalar(arguments, "a number")?.words {
            let count = warpsift_ir::Arith::Integer(warpsift_ir::IntegerOp::CountOnes, Type::U32);
            let ones = self.builder.compute(count, &[word])[0];
            total = self.builder.word(warpsift_ir::IntegerOp::Add, total, ones);
        }
        Ok(Scalar::word(Type::I32, total).into())
    }

    fn bitcast(&mut self, arguments: &mut Arguments<'a>) -> Parsed<Value<'a>> {
        let Scalar { ty: from, words } = self.next_scalar(arguments, "a number")?;
        let expr = self.next(arguments, "a type")?;
        let name = self.word(expr)?;
        let ty = self.number_type(name, &expr.span)?;
        if ty.bits() != from.bits() {
            let message = format!("`{name}` and `{}` differ in size", type_name(from));
            return Err(self.error(&expr.span, message));
        }
        Ok(Scalar { ty, words }.into())
    }

    /// The same bytes as an array of another type.
    fn view(&mut self, arguments: &mut Arguments<'a>) -> Parsed<Value<'a>> {
        let place = self.next_place(arguments, "a place in memory")?;
        let expr = self.next(arguments, "a type")?;
        let name = self.word(expr)?;
        let element = self.element(name, &expr.span)?;
        if element == Element::Number(Type::U1) {
            return Err(self.error(&expr.span, "memory holds no `bool`: use `u8`"));
        }
        let count = (place.bytes() / element.bytes()).max(1) as u32;
        Ok(Value::Place(Place { element, dims: [count][..].into(), ..place }))
    }

    /// Lays the arguments out in local memory, promoted as C promotes them.
    fn print(&mut self, arguments: &mut Arguments<'a>) -> Parsed<Value<'a>> {
        let format = self.next(arguments, "a format in quotes")?;
        let ExprKind::Text(text) = format.kind else {
            return Err(self.error(&format.span, "expected a format in quotes"));
        };
        self.spend(text.len() / 128, &format.span)?;
        let bytes = Element::Number(Type::U8);
        let mut string = new_variable("format", Space::Global, bytes, text.len() + 2);
        string.initial = Some(format!("{text}\n").into_bytes());
        let string = Place::of_variable(self.add_variable(string), Space::Global, bytes);
        let room = 8 * arguments.positional.len().max(1);
        let id = self.add_variable(new_variable("arguments", Space::Local, bytes, room));
        let (values, mut end) = (Place::of_variable(id, Space::Local, bytes), 0_usize);
        while let Some(expr) = arguments.optional() {
            let value = self.eval(expr)?;
            let ty = match self.type_of(&value, &expr.span)? {
                ty if ty.is_float() => Type::F64,
                ty if ty.bits() > 32 => Type::I64,
                _ => Type::I32,
            };
            let at = end.next_multiple_of(ty.bytes());
            let slot = Place { element: Element::Number(ty), ..values.flat(at) };
            self.store_plainly(&slot, &value, &expr.span)?;
            end = at + ty.bytes();
        }
        let op = Op::Print(warpsift_ir::Printing::Call {
            format: self.address(&string),
            arguments: self.address(&values),
        });
        self.perform(arguments, op)
    }
}
