//! Statements and control flow. Code that cannot be reached is not lowered.

use warpsift_ir::{BlockId, Comparison, Message, Op, Operand, Terminator};

use super::Lowering;
use super::place::Element;
use super::value::{Scalar, Value};
use crate::cursor::Parsed;
use crate::sift::ast::{
    Binary, Expr, ExprKind, For, Let, Shape, Span, Statement, StatementKind as S,
};

/// A block that is made when something first jumps to it.
pub type Join = Option<BlockId>;

#[derive(Default)]
struct Loop {
    next: Join,
    after: Join,
}

/// The function being lowered.
#[derive(Default)]
pub struct Frame<'a> {
    loops: Vec<Loop>,
    /// The branches that are open.
    branches: usize,
    pub after: Join,
    /// In registers when `after` is set; otherwise the value of the only `return`.
    pub result: Option<Value<'a>>,
}

impl<'a> Lowering<'a> {
    pub(super) fn block(&mut self, statements: &'a [Statement<'a>]) -> Parsed<()> {
        let (mark, origin) = (self.names.mark(), self.builder.origin);
        for statement in statements {
            if self.is_reachable {
                self.statement(statement)?;
            }
        }
        self.names.forget_since(mark);
        self.builder.origin = origin;
        Ok(())
    }

    pub(super) fn statement(&mut self, statement: &'a Statement<'a>) -> Parsed<()> {
        let span = &statement.span;
        self.builder.origin = self.origin(span);
        self.nested(span, |this| match &statement.kind {
            S::Const(name, expr) => {
                let value = this.known(expr)?;
                this.names.bind(name.text, value, false);
                Ok(())
            }
            S::Memory(declaration) => this.declare(declaration),
            S::If(condition, then, otherwise) => this.branch(condition, then, otherwise),
            S::For(repeat) => this.for_loop(repeat),
            _ if this.dims.is_none() => this.host_statement(statement),
            _ => this.kernel_statement(statement),
        })
    }

    fn kernel_statement(&mut self, statement: &'a Statement<'a>) -> Parsed<()> {
        let span = &statement.span;
        match &statement.kind {
            S::Let(binding) => self.bind(binding),
            S::Assign(target, operator, value) => self.assignment(target, *operator, value, span),
            S::Call(call) => self.call(call, span, false).map(drop),
            S::Assert(condition, message) => self.assertion(condition, *message),
            S::While(condition, body) => self.while_loop(condition.as_ref(), body),
            S::Spin(binding, until) => self.spin(binding.as_ref(), until),
            S::Break | S::Continue => self.leave_iteration(statement),
            S::Return(value) => self.leave_function(value.as_ref(), span),
            S::Exit => {
                self.builder.terminate(Terminator::Exit);
                self.is_reachable = false;
                Ok(())
            }
            _ => Err(self.error(span, "this belongs outside kernels and functions")),
        }
    }

    /// Each side of an `&&` is an assertion of its own, so that the one that fails is named.
    pub(super) fn assertion(
        &mut self,
        condition: &'a Expr<'a>,
        message: Option<&str>,
    ) -> Parsed<()> {
        if let ExprKind::Binary(Binary::And, sides) = &condition.kind {
            return sides.iter().try_for_each(|side| self.assertion(side, message));
        }
        let text = message.unwrap_or(self.text(&condition.span));
        self.spend(text.len() / 128, &condition.span)?;
        let op = Op::Assert {
            condition: self.condition(condition)?,
            message: Message::Text(text.into()),
        };
        self.emit(&condition.span, op);
        Ok(())
    }

    fn bind(&mut self, Let { names, ty, value: expr }: &'a Let<'a>) -> Parsed<()> {
        let (mut value, span) = (self.eval(expr)?, &expr.span);
        if let Some(shape) = ty {
            value = self.shaped(&value, shape, names.len(), span)?;
        }
        let values = match &value {
            _ if names.len() == 1 => vec![value],
            Value::List(items) if items.len() == names.len() => items.to_vec(),
            _ => return Err(self.mismatch(span, &format!("a list of {}", names.len()), &value)),
        };
        for (name, value) in names.iter().zip(values) {
            let is_variable = !matches!(value, Value::Place(_) | Value::Word(_));
            let value = if is_variable { self.copied(&value, span)? } else { value };
            self.names.bind(name.text, value, is_variable);
        }
        Ok(())
    }

    /// A value as a `let` declares it, for so many names.
    fn shaped(
        &mut self,
        value: &Value<'a>,
        shape: &'a Shape<'a>,
        names: usize,
        span: &Span,
    ) -> Parsed<Value<'a>> {
        let (element, dims) = self.shape(shape)?;
        let (ty, count) = match (element, &dims[..]) {
            (Element::Number(ty), []) if names == 1 => {
                return Ok(self.coerce(value, ty, span)?.into());
            }
            (Element::Number(ty), []) => (ty, names),
            (Element::Number(ty), &[count]) => (ty, count as usize),
            _ => return Err(self.error(&shape.element.span(), "a variable is a number or a list")),
        };
        let values = self.exactly(count, value, span)?;
        let items = values.iter().map(|value| self.coerce(value, ty, span).map(Value::from));
        items.collect::<Parsed<_>>().map(Value::List)
    }

    /// The registers that an expression names, if it is a variable or an element of one.
    pub(super) fn variable(&mut self, expr: &'a Expr<'a>) -> Parsed<Option<Value<'a>>> {
        let mut root = expr;
        while let ExprKind::Index(parts) = &root.kind {
            root = &parts[0];
        }
        let is_variable = |name| self.names.get(name).is_some_and(|binding| binding.is_mutable);
        match root.kind {
            ExprKind::Name(name) if is_variable(name) => self.reference(expr).map(Some),
            _ => Ok(None),
        }
    }

    fn assignment(
        &mut self,
        target: &'a Expr<'a>,
        operator: Option<Binary>,
        expr: &'a Expr<'a>,
        span: &Span,
    ) -> Parsed<()> {
        let mut value = self.eval(expr)?;
        let variable = self.variable(target)?;
        let is_variable = variable.is_some();
        let destination = variable.map_or_else(|| self.reference(target), Ok)?;
        if let Some(operator) = operator {
            let old = match &destination {
                Value::Place(place) if place.is_number() => {
                    self.load_plainly(place, &target.span)?
                }
                other => other.clone(),
            };
            value = self.operate(operator, &old, &value, span)?;
        }
        match &destination {
            Value::Place(place) => self.store_plainly(place, &value, span),
            _ if is_variable => self.assign(&destination, &value, &expr.span),
            _ => Err(self
                .error(&target.span, "this cannot be assigned")
                .with_help("only memory and what `let` declares can change")),
        }
    }

    fn assign(&mut self, variable: &Value<'a>, value: &Value<'a>, span: &Span) -> Parsed<()> {
        // A list may be made of the registers that it overwrites.
        let value = if let Value::List(_) = value { &self.copied(value, span)? } else { value };
        let registers = self.elements(variable, span)?;
        for (register, value) in registers.iter().zip(self.exactly(registers.len(), value, span)?) {
            let register = self.scalar(register, span)?;
            let words = self.coerce(&value, register.ty, span)?.words;
            self.builder.assign(&register.regs(), &words);
        }
        Ok(())
    }

    fn block_of(&mut self, join: &mut Join) -> BlockId {
        *join.get_or_insert_with(|| self.builder.new_block())
    }

    pub(super) fn jump(&mut self, to: &mut Join) {
        if std::mem::take(&mut self.is_reachable) {
            let block = self.block_of(to);
            self.builder.terminate(Terminator::Jump(block));
        }
    }

    /// Goes on at a join, which the code so far falls into.
    pub(super) fn resume(&mut self, mut join: Join) {
        if let Some(block) = join {
            self.jump(&mut join);
            (self.builder.block, self.is_reachable) = (block, true);
        }
    }

    /// Goes to `elsewhere` unless the condition is as `wanted`.
    fn proceed_if(&mut self, condition: Operand, wanted: bool, elsewhere: &mut Join) {
        match condition {
            Operand::Constant(truth) if (truth != 0) == wanted => {}
            Operand::Constant(_) => self.jump(elsewhere),
            _ => {
                let (next, other) = (self.builder.new_block(), self.block_of(elsewhere));
                let (then, otherwise) = if wanted { (next, other) } else { (other, next) };
                self.builder.terminate(Terminator::Branch { condition, then, otherwise });
                self.builder.block = next;
            }
        }
    }

    fn branch(
        &mut self,
        condition: &'a Expr<'a>,
        then: &'a [Statement<'a>],
        otherwise: &'a [Statement<'a>],
    ) -> Parsed<()> {
        let truth = match self.dims {
            Some(_) => self.condition(condition)?,
            None => u32::from(self.known_truth(condition)?).into(),
        };
        if let Operand::Constant(truth) = truth {
            return self.block(if truth != 0 { then } else { otherwise });
        }
        let (mut other, mut after) = (None, None);
        self.builder.origin = self.origin(&condition.span);
        self.proceed_if(truth, true, &mut other);
        self.frame.branches += 1;
        self.block(then)?;
        if !otherwise.is_empty() {
            self.jump(&mut after);
        }
        self.resume(other);
        self.block(otherwise)?;
        self.frame.branches -= 1;
        self.resume(after);
        Ok(())
    }

    /// Starts a block that later code can jump back to.
    fn loop_header(&mut self) -> Join {
        let header = Some(self.builder.new_block());
        self.resume(header);
        header
    }

    /// Lowers one iteration, and stands where `continue` leads.
    fn iteration(&mut self, body: &'a [Statement<'a>], after: &mut Join) -> Parsed<()> {
        self.frame.loops.push(Loop { next: None, after: *after });
        self.block(body)?;
        let ends = self.frame.loops.pop().unwrap_or_default();
        *after = ends.after;
        self.resume(ends.next);
        Ok(())
    }

    fn while_loop(
        &mut self,
        condition: Option<&'a Expr<'a>>,
        body: &'a [Statement<'a>],
    ) -> Parsed<()> {
        let (mut header, mut after) = (self.loop_header(), None);
        if let Some(condition) = condition {
            let truth = self.condition(condition)?;
            self.builder.origin = self.origin(&condition.span);
            self.proceed_if(truth, true, &mut after);
        }
        self.iteration(body, &mut after)?;
        self.jump(&mut header);
        self.resume(after);
        Ok(())
    }

    fn spin(&mut self, binding: Option<&'a Let<'a>>, until: &'a Expr<'a>) -> Parsed<()> {
        let mut header = self.loop_header();
        binding.map_or(Ok(()), |binding| self.bind(binding))?;
        let truth = self.condition(until)?;
        self.proceed_if(truth, true, &mut header);
        Ok(())
    }

    fn for_loop(&mut self, repeat: &'a For<'a>) -> Parsed<()> {
        let step = repeat.step.as_ref().map_or(Ok(1), |step| self.known_int(step))?;
        if step == 0 {
            return Err(self.error(&repeat.variable.span(), "this loop's step is 0"));
        }
        let Some(to) = &repeat.to else {
            let list = self.eval(&repeat.from)?;
            let list = if list.is_known() { list } else { self.copied(&list, &repeat.from.span)? };
            return match list {
                Value::List(items) => self.unrolled(repeat, items.iter().cloned()),
                other => Err(self.mismatch(&repeat.from.span, "a range or a list", &other)),
            };
        };
        if self.dims.is_some() {
            return self.counted_loop(repeat, to, step);
        }
        let (first, end) = (self.known_int(&repeat.from)?, self.known_int(to)?);
        let numbers = std::iter::successors(Some(first), |number| number.checked_add(step));
        self.unrolled(repeat, numbers.take_while(|n| end.cmp(n) == step.cmp(&0)).map(Value::Int))
    }

    fn unrolled(
        &mut self,
        repeat: &'a For<'a>,
        values: impl Iterator<Item = Value<'a>>,
    ) -> Parsed<()> {
        let (mark, mut after) = (self.names.mark(), None);
        for value in values {
            self.spend(1, &repeat.variable.span())?;
            self.names.bind(repeat.variable.text, value, false);
            self.iteration(&repeat.body, &mut after)?;
            self.names.forget_since(mark);
        }
        self.resume(after);
        Ok(())
    }

    fn counted_loop(&mut self, repeat: &'a For<'a>, to: &'a Expr<'a>, step: i128) -> Parsed<()> {
        let span = &(repeat.from.span.start..to.span.end);
        let (first, end) = (self.eval(&repeat.from)?, self.eval(to)?);
        let end = if end.is_known() { end } else { self.copied(&end, span)? };
        let test = Binary::Compare(if step > 0 { Comparison::LT } else { Comparison::GT });
        if let (Value::Int(first), Value::Int(end)) = (&first, &end)
            && end.cmp(first) != step.cmp(&0)
        {
            return Ok(());
        }
        let ty = self.common_type(&first, &end, span)?;
        let first: Scalar = self.cast(&first, ty, span)?;
        let counter = self.copied(&first.into(), span)?;
        let (mut header, mut after, mark) = (self.loop_header(), None, self.names.mark());
        self.builder.origin = self.origin(span);
        let goes_on = self.operate(test, &counter, &end, span)?;
        let goes_on = self.predicate(&goes_on, span)?;
        self.proceed_if(goes_on, true, &mut after);
        self.names.bind(repeat.variable.text, counter.clone(), false);
        self.iteration(&repeat.body, &mut after)?;
        self.names.forget_since(mark);
        if self.is_reachable {
            let next = self.operate(Binary::Add, &counter, &Value::Int(step), span)?;
            self.assign(&counter, &next, span)?;
        }
        self.jump(&mut header);
        self.resume(after);
        Ok(())
    }

    fn leave_iteration(&mut self, statement: &Statement) -> Parsed<()> {
        let outside = || self.input.error(statement.span.clone(), "this is not inside a loop");
        let mut ends = self.frame.loops.pop().ok_or_else(outside)?;
        self.jump(if let S::Break = statement.kind { &mut ends.after } else { &mut ends.next });
        self.frame.loops.push(ends);
        Ok(())
    }

    /// A `return` that always runs hands over its value as it is, so it may be a constant or a place.
    fn leave_function(&mut self, expr: Option<&'a Expr<'a>>, span: &Span) -> Parsed<()> {
        let value = expr.map_or(Ok(Value::Nothing), |expr| self.eval(expr))?;
        let mut after = self.frame.after;
        if self.frame.loops.is_empty() && self.frame.branches == 0 && after.is_none() {
            (self.frame.result, self.is_reachable) = (Some(value), false);
            return Ok(());
        }
        match (self.frame.result.clone(), &value) {
            (None | Some(Value::Nothing), Value::Nothing) => self.frame.result = Some(value),
            (None, _) => self.frame.result = Some(self.copied(&value, span)?),
            (Some(result), _) => self.assign(&result, &value, span)?,
        }
        self.jump(&mut after);
        self.frame.after = after;
        Ok(())
    }
}
