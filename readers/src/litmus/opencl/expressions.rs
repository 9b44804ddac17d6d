//! C expressions and assignments.

use warpsift_models::litmus::{Access, Address, Label, Op, Operator, Value};

use super::Body;
use crate::cursor::Parsed;
use crate::litmus::reader::{COMPARISONS, look_up};

/// From the loosest to the tightest.
const LEVELS: [&[(&str, Operator)]; 10] = [
    &[("||", Operator::Or)],
    &[("&&", Operator::And)],
    &[("|", Operator::Or)],
    &[("^", Operator::Xor)],
    &[("&", Operator::And)],
    COMPARISONS.split_at(2).0,
    COMPARISONS.split_at(2).1,
    &[("<<", Operator::ShiftLeft), (">>", Operator::ShiftRight)],
    &[("+", Operator::Add), ("-", Operator::Sub)],
    &[("*", Operator::Mul), ("/", Operator::Div), ("%", Operator::Rem)],
];
const LOGICAL_LEVELS: usize = 2;

#[derive(Clone, Copy)]
pub enum Operand {
    Number(Value),
    Pointer(Address),
    /// `*pointer`, not yet read, since it may be about to be assigned.
    Pointee(Address),
    Nothing,
}

fn binary_operator(sign: &str) -> Option<(usize, Operator)> {
    LEVELS.iter().enumerate().find_map(|(level, signs)| Some((level, look_up(signs, sign)?)))
}

pub fn plain(address: Address) -> Access {
    Access { address, label: Label::default() }
}

impl Body<'_, '_> {
    pub(super) fn expression_statement(&mut self) -> Parsed<()> {
        let target = self.binary(0)?;
        let sign = self.reader.cursor.peek().text;
        let compound =
            sign.strip_suffix('=').and_then(binary_operator).map(|(_, operator)| operator);
        let step = look_up(&[("++", Operator::Add), ("--", Operator::Sub)], sign);
        if sign != "=" && compound.or(step).is_none() {
            return self.loaded(target).map(drop);
        }
        self.reader.cursor.advance();
        let mut value = if step.is_some() { Value::Constant(1) } else { self.number()? };
        if let Some(operator) = compound.or(step) {
            let old = self.as_number(target, self.start)?;
            value = self.compute(operator, old, value)?;
        }
        match target {
            Operand::Pointee(address) => self.emit(Op::Store { access: plain(address), value }),
            Operand::Number(Value::Register(to)) if self.variables.values().any(|&it| it == to) => {
                self.emit(Op::copy(to, value))
            }
            _ => Err(self.misuse(self.start, "only a variable or `*pointer` can be assigned")),
        }
        .map(drop)
    }

    pub(super) fn number(&mut self) -> Parsed<Value> {
        let start = self.reader.cursor.peek().start;
        let operand = self.binary(0)?;
        self.as_number(operand, start)
    }

    pub(super) fn pointer(&mut self) -> Parsed<Address> {
        let start = self.reader.cursor.peek().start;
        let operand = self.binary(0)?;
        self.as_pointer(operand, start)
    }

    pub(super) fn compute(&mut self, operator: Operator, a: Value, b: Value) -> Parsed<Value> {
        let to = self.temporary();
        self.emit(Op::Compute { to, operator, a, b }).map(|_| Value::Register(to))
    }

    pub(super) fn load(&mut self, access: Access) -> Parsed<Value> {
        let to = self.temporary();
        self.emit(Op::Load { to, access }).map(|_| Value::Register(to))
    }

    fn misuse(&self, start: usize, message: &str) -> warpsift_ir::InputError {
        self.reader.error(self.reader.cursor.span_from(start), message)
    }

    fn loaded(&mut self, operand: Operand) -> Parsed<Operand> {
        match operand {
            Operand::Pointee(address) => self.load(plain(address)).map(Operand::Number),
            _ => Ok(operand),
        }
    }

    fn as_number(&mut self, operand: Operand, start: usize) -> Parsed<Value> {
        match self.loaded(operand)? {
            Operand::Number(value) => Ok(value),
            Operand::Nothing => Err(self.misuse(start, "this call gives no value")),
            _ => Err(self.misuse(start, "a pointer used as a number is not modelled")),
        }
    }

    fn as_pointer(&self, operand: Operand, start: usize) -> Parsed<Address> {
        match operand {
            Operand::Pointer(address) => Ok(address),
            _ => Err(self.misuse(start, "expected a pointer parameter, perhaps with an offset")),
        }
    }

    fn offset(&mut self, address: Address, operator: Operator, by: Value) -> Parsed<Address> {
        Ok(Address { index: self.compute(operator, address.index, by)?, ..address })
    }

    fn binary(&mut self, loosest: usize) -> Parsed<Operand> {
        let start = self.reader.cursor.peek().start;
        let mut left = self.unary()?;
        while let Some((level, operator)) =
            binary_operator(self.reader.cursor.peek().text).filter(|&(level, _)| level >= loosest)
        {
            left = self.loaded(left)?;
            self.reader.cursor.advance();
            if level < LOGICAL_LEVELS {
                left = self.logical(left, operator, level, start)?;
                continue;
            }
            left = match (left, operator, self.binary(level + 1)?) {
                (Operand::Pointer(address), Operator::Add | Operator::Sub, by)
                | (by, Operator::Add, Operand::Pointer(address)) => {
                    let by = self.as_number(by, start)?;
                    Operand::Pointer(self.offset(address, operator, by)?)
                }
                (_, _, right) => {
                    let (a, b) = (self.as_number(left, start)?, self.as_number(right, start)?);
                    Operand::Number(self.compute(operator, a, b)?)
                }
            };
        }
        Ok(left)
    }

    /// The right side of `&&` or `||` runs only if the left does not settle the result.
    fn logical(
        &mut self,
        left: Operand,
        operator: Operator,
        level: usize,
        start: usize,
    ) -> Parsed<Operand> {
        let to = self.temporary();
        let truth = |a| Op::Compute { to, operator: Operator::NotEqual, a, b: Value::ZERO };
        let left = self.as_number(left, start)?;
        self.emit(truth(left))?;
        let settles = if operator == Operator::And { Operator::Equal } else { Operator::NotEqual };
        let skip = self.jump_if(settles, left)?;
        let right = self.binary(level + 1)?;
        let right = self.as_number(right, start)?;
        self.emit(truth(right))?;
        self.land(skip);
        Ok(Operand::Number(Value::Register(to)))
    }

    fn unary(&mut self) -> Parsed<Operand> {
        self.reader.cursor.enter()?;
        let first = self.reader.cursor.peek();
        let prefixes =
            [("-", (Operator::Sub, 0)), ("!", (Operator::Equal, 0)), ("~", (Operator::Xor, -1))];
        let result = if let Some((operator, constant)) = look_up(&prefixes, first.text) {
            self.reader.cursor.advance();
            let operand = self.unary()?;
            let value = self.as_number(operand, first.start)?;
            Operand::Number(self.compute(operator, Value::Constant(constant), value)?)
        } else if self.reader.cursor.eat("*") {
            let operand = self.unary()?;
            Operand::Pointee(self.as_pointer(operand, first.start)?)
        } else if self.reader.cursor.eat("&") {
            let Operand::Pointee(address) = self.unary()? else {
                return Err(self.misuse(first.start, "the address of a variable is not modelled"));
            };
            Operand::Pointer(address)
        } else {
            self.indexed()?
        };
        self.reader.cursor.leave();
        Ok(result)
    }

    fn indexed(&mut self) -> Parsed<Operand> {
        let start = self.reader.cursor.peek().start;
        let operand = self.primary()?;
        if !self.reader.cursor.eat("[") {
            return Ok(operand);
        }
        let (address, index) = (self.as_pointer(operand, start)?, self.number()?);
        self.reader.cursor.expect("]")?;
        self.offset(address, Operator::Add, index).map(Operand::Pointee)
    }

    fn primary(&mut self) -> Parsed<Operand> {
        if self.reader.cursor.eat("(") {
            let inner = self.binary(0)?;
            return self.reader.cursor.expect(")").map(|_| inner);
        }
        if self.reader.at_integer() {
            return Ok(Operand::Number(Value::Constant(self.reader.integer()?)));
        }
        let name = self.reader.word("an expression")?;
        if self.reader.cursor.eat("(") {
            return self.call(name);
        }
        let variable =
            self.variables.get(name.text).map(|&it| Operand::Number(Value::Register(it)));
        let pointer = self.pointers.get(name.text).map(|&address| Operand::Pointer(address));
        let truth = look_up(&[("false", 0), ("true", 1)], name.text);
        variable.or(pointer).or(truth.map(|it| Operand::Number(Value::Constant(it)))).ok_or_else(
            || {
                self.misuse(name.start, &format!("`{}` is not declared", name.text)).suggesting(
                    name.text,
                    self.variables.keys().chain(self.pointers.keys()).copied(),
                )
            },
        )
    }
}
