//! Operands, initialisers and constant expressions.

use super::Parser;
use crate::cursor::Parsed;
use crate::ptx::lexer::Kind;
use crate::ptx::syntax::{Form, Term};
use crate::ptx::types::Literal;

/// Binary operators, loosest first.
const OPERATORS: [&[&str]; 10] = [
    &["||"],
    &["&&"],
    &["|"],
    &["^"],
    &["&"],
    &["==", "!="],
    &["<", ">", "<=", ">="],
    &["<<", ">>"],
    &["+", "-"],
    &["*", "/", "%"],
];

impl<'a> Parser<'a> {
    pub(super) fn term(&mut self) -> Parsed<Term<'a>> {
        let start = self.cursor.peek().start;
        self.cursor.enter()?;
        let first = Term { form: self.form()?, text: self.text_from(start) };
        let term = match self.cursor.eat("|") {
            true => Term {
                form: Form::Pair(Box::new([first, self.term()?])),
                text: self.text_from(start),
            },
            false => first,
        };
        self.cursor.leave();
        Ok(term)
    }

    pub(super) fn call_operand(&mut self) -> Parsed<Term<'a>> {
        let start = self.cursor.peek().start;
        if !self.cursor.eat("(") {
            return self.term();
        }
        Ok(Term { form: Form::List(self.until(")", Self::term)?), text: self.text_from(start) })
    }

    /// A single whole number.
    pub(super) fn number<T: TryFrom<i64>>(&mut self) -> Parsed<T> {
        let text = self.cursor.expect_kind(Kind::Number, "a number")?.text;
        self.whole(text, self.literal(text)?)
    }

    pub(super) fn size(&mut self) -> Parsed<usize> {
        let start = self.cursor.peek().start;
        let value = self.expression()?;
        self.whole(self.text_from(start), value)
    }

    fn whole<T: TryFrom<i64>>(&self, text: &str, value: Literal) -> Parsed<T> {
        let Literal::Integer(value) = value else {
            return Err(self.error(text, "expected a whole number"));
        };
        T::try_from(value).map_err(|_| self.error(text, "this number is out of range"))
    }

    fn is_name(&self, distance: usize) -> bool {
        let token = self.cursor.ahead(distance);
        token.kind == Some(Kind::Word) && token.text != "WARP_SZ"
    }

    fn form(&mut self) -> Parsed<Form<'a>> {
        Ok(if self.cursor.eat("_") {
            Form::Sink
        } else if self.is_name(0) {
            self.name_and_offset()?
        } else if self.cursor.eat("[") {
            Form::Address(self.until("]", Self::term)?)
        } else if self.cursor.eat("{") {
            Form::List(self.until("}", Self::term)?)
        } else if self.is_name(1) && self.cursor.eat("!") {
            Form::Not(Box::new(self.term()?))
        } else if self.is_name(1) && self.cursor.eat("-") {
            Form::Minus(Box::new(self.term()?))
        } else if self.cursor.peek().kind == Some(Kind::Number) && self.cursor.ahead(1).text == "("
        {
            self.byte_of()?
        } else {
            Form::Literal(self.expression()?)
        })
    }

    fn name_and_offset(&mut self) -> Parsed<Form<'a>> {
        let mut name = self.name()?;
        // Only global variables stand in initialisers, and their addresses are generic already.
        if name == "generic" && self.cursor.eat("(") {
            name = self.name()?;
            self.cursor.expect(")")?;
        }
        if !self.cursor.at("+") && !self.cursor.at("-") {
            return Ok(Form::Name(name, 0));
        }
        let start = self.cursor.peek().start;
        let offset = self.expression()?;
        Ok(Form::Name(name, self.whole(self.text_from(start), offset)?))
    }

    fn byte_of(&mut self) -> Parsed<Form<'a>> {
        let text = self.cursor.peek().text;
        let mask = self.number::<i64>()? as u64;
        let index = (0..8).find(|index| mask == 0xff << (8 * index));
        let index = index.ok_or_else(|| self.error(text, "a mask must pick one whole byte"))?;
        self.cursor.expect("(")?;
        let term = self.term()?;
        self.cursor.expect(")")?;
        Ok(match term.form {
            Form::Literal(Literal::Integer(value)) => {
                Form::Literal(Literal::Integer(value >> (8 * index) & 0xff))
            }
            _ => Form::ByteOf(index, Box::new(term)),
        })
    }

    fn expression(&mut self) -> Parsed<Literal> {
        self.cursor.enter()?;
        let mut value = self.binary(0)?;
        if self.cursor.eat("?") {
            let if_true = self.expression()?;
            self.cursor.expect(":")?;
            let if_false = self.expression()?;
            value = if value == Literal::Integer(0) { if_false } else { if_true };
        }
        self.cursor.leave();
        Ok(value)
    }

    fn binary(&mut self, loosest: usize) -> Parsed<Literal> {
        let mut left = self.unary()?;
        loop {
            let operator = self.cursor.peek().text;
            if matches!(operator, "," | ";" | "]") {
                return Ok(left);
            }
            let level = OPERATORS.iter().position(|level| level.contains(&operator));
            let Some(level) = level.filter(|&level| level >= loosest) else { return Ok(left) };
            self.cursor.advance();
            let result = apply(operator, left, self.binary(level + 1)?);
            left = result.ok_or_else(|| self.error(operator, "this constant has no value"))?;
        }
    }

    fn unary(&mut self) -> Parsed<Literal> {
        use Literal::*;
        if let Some(number) = self.cursor.eat_kind(Kind::Number) {
            return self.literal(number.text);
        }
        if self.cursor.eat("WARP_SZ") {
            return Ok(Integer(32));
        }
        if self.cursor.eat("(") {
            let value = self.expression()?;
            return self.cursor.expect(")").map(|_| value);
        }
        if !["+", "-", "~", "!"].contains(&self.cursor.peek().text) {
            return Err(self.cursor.expected("an operand"));
        }
        let operator = self.cursor.advance().text;
        self.cursor.enter()?;
        let operand = self.unary()?;
        self.cursor.leave();
        Ok(match (operator, operand) {
            ("+", value) => value,
            ("-", Integer(value)) => Integer(value.wrapping_neg()),
            ("-", Single(bits)) => Single(bits ^ 1 << 31),
            ("-", Double(value)) => Double(-value),
            ("~", Integer(value)) => Integer(!value),
            ("!", Integer(value)) => Integer((value == 0).into()),
            _ => return Err(self.error(operator, format!("`{operator}` needs a whole number"))),
        })
    }

    fn literal(&self, text: &str) -> Parsed<Literal> {
        literal(text).ok_or_else(|| self.error(text, format!("`{text}` is not a number")))
    }
}

fn literal(text: &str) -> Option<Literal> {
    let integer = |digits: &str, radix| {
        let value = u64::from_str_radix(digits.strip_suffix('U').unwrap_or(digits), radix).ok()?;
        Some(Literal::Integer(value as i64))
    };
    match text.as_bytes() {
        [b'0', b'x' | b'X', ..] => integer(&text[2..], 16),
        [b'0', b'b' | b'B', ..] => integer(&text[2..], 2),
        [b'0', b'f' | b'F', digits @ ..] if digits.len() == 8 => {
            u32::from_str_radix(&text[2..], 16).ok().map(Literal::Single)
        }
        [b'0', b'd' | b'D', digits @ ..] if digits.len() == 16 => {
            Some(Literal::Double(f64::from_bits(u64::from_str_radix(&text[2..], 16).ok()?)))
        }
        _ if text.contains(['.', 'e', 'E']) => text.parse().ok().map(Literal::Double),
        [b'0', ..] => integer(text, 8),
        _ => integer(text, 10),
    }
}

fn apply(operator: &str, left: Literal, right: Literal) -> Option<Literal> {
    match (left, right) {
        (Literal::Integer(a), Literal::Integer(b)) => on_integers(operator, a, b),
        (Literal::Double(a), Literal::Double(b)) => Some(Literal::Double(match operator {
            "+" => a + b,
            "-" => a - b,
            "*" => a * b,
            "/" => a / b,
            _ => return None,
        })),
        _ => None,
    }
}

fn on_integers(operator: &str, a: i64, b: i64) -> Option<Literal> {
    Some(Literal::Integer(match operator {
        "+" => a.wrapping_add(b),
        "-" => a.wrapping_sub(b),
        "*" => a.wrapping_mul(b),
        "/" => a.checked_div(b)?,
        "%" => (a as u64).checked_rem(b as u64)? as i64,
        "<<" => a.checked_shl(b.try_into().ok()?)?,
        ">>" => a.checked_shr(b.try_into().ok()?)?,
        "&" => a & b,
        "|" => a | b,
        "^" => a ^ b,
        "&&" => (a != 0 && b != 0).into(),
        "||" => (a != 0 || b != 0).into(),
        "==" => (a == b).into(),
        "!=" => (a != b).into(),
        "<" => (a < b).into(),
        ">" => (a > b).into(),
        "<=" => (a <= b).into(),
        _ => (a >= b).into(),
    }))
}
