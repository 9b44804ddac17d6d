//! Expressions. Bitwise operators bind tighter than comparisons, as in Python and Rust.

use warpsift_ir::Comparison;

use super::{Kind, Parser};
use crate::cursor::Parsed;
use crate::sift::ast::{Attribute, Binary, Call, Expr, ExprKind, Name, Unary};

const COMPARISON: u8 = 3;

/// An operator and how tightly it binds.
pub fn binary_operator(text: &str) -> Option<(Binary, u8)> {
    Some(match text {
        "||" => (Binary::Or, 1),
        "&&" => (Binary::And, 2),
        "==" => (Binary::Compare(Comparison::EQ), COMPARISON),
        "!=" => (Binary::Compare(Comparison::NE), COMPARISON),
        "<" => (Binary::Compare(Comparison::LT), COMPARISON),
        "<=" => (Binary::Compare(Comparison::LE), COMPARISON),
        ">" => (Binary::Compare(Comparison::GT), COMPARISON),
        ">=" => (Binary::Compare(Comparison::GE), COMPARISON),
        "|" => (Binary::BitOr, 4),
        "^" => (Binary::BitXor, 5),
        "&" => (Binary::BitAnd, 6),
        "<<" => (Binary::ShiftLeft, 7),
        ">>" => (Binary::ShiftRight, 7),
        "+" => (Binary::Add, 8),
        "-" => (Binary::Sub, 8),
        "*" => (Binary::Mul, 9),
        "/" => (Binary::Div, 9),
        "%" => (Binary::Rem, 9),
        _ => return None,
    })
}

pub fn integer(text: &str) -> Option<i128> {
    let digits = text.replace('_', "");
    let (digits, radix) = match digits.get(..2) {
        Some("0x") => (&digits[2..], 16),
        Some("0b") => (&digits[2..], 2),
        _ => (&digits[..], 10),
    };
    u128::from_str_radix(digits, radix).ok().map(|value| value as i128)
}

impl<'a> Parser<'a> {
    pub fn expr(&mut self) -> Parsed<Expr<'a>> {
        self.enter()?;
        let start = self.peek().start;
        let mut expr = self.binary(0)?;
        if self.eat("?") {
            let then = self.expr()?;
            self.expect(":")?;
            let kind = ExprKind::Conditional(Box::new([expr, then, self.expr()?]));
            expr = self.node(start, kind);
        }
        self.leave();
        Ok(expr)
    }

    /// An expression that may start on the next line.
    pub fn continued_expr(&mut self) -> Parsed<Expr<'a>> {
        self.skip_newlines();
        self.expr()
    }

    pub fn node(&self, start: usize, kind: ExprKind<'a>) -> Expr<'a> {
        Expr { kind, span: self.span_from(start) }
    }

    /// Extends an expression for as long as `link` takes it. Each link deepens the tree.
    fn chain(
        &mut self,
        mut expr: Expr<'a>,
        mut link: impl FnMut(&mut Self, Expr<'a>) -> Parsed<Result<ExprKind<'a>, Expr<'a>>>,
    ) -> Parsed<Expr<'a>> {
        let (start, mut links) = (expr.span.start, 0);
        loop {
            match link(self, expr)? {
                Ok(longer) => expr = self.node(start, longer),
                Err(whole) => {
                    (0..links).for_each(|_| self.leave());
                    return Ok(whole);
                }
            }
            self.enter()?;
            links += 1;
        }
    }

    fn binary(&mut self, looser: u8) -> Parsed<Expr<'a>> {
        let first = self.unary()?;
        self.chain(first, |parser, left| {
            if looser < COMPARISON && parser.eat("in") {
                parser.expect("[")?;
                return Ok(Ok(ExprKind::In(Box::new(left), parser.list("]")?)));
            }
            let operator = binary_operator(parser.peek().text);
            let Some((operator, tightness)) = operator.filter(|found| found.1 > looser) else {
                return Ok(Err(left));
            };
            parser.advance();
            parser.skip_newlines();
            Ok(Ok(ExprKind::Binary(operator, Box::new([left, parser.binary(tightness)?]))))
        })
    }

    fn unary(&mut self) -> Parsed<Expr<'a>> {
        let operator = match self.peek().text {
            "-" => Unary::Negate,
            "!" => Unary::Not,
            "~" => Unary::Complement,
            "&" => Unary::AddressOf,
            "*" => Unary::Dereference,
            _ => return self.postfix(),
        };
        let start = self.advance().start;
        self.enter()?;
        let kind = ExprKind::Unary(operator, Box::new(self.unary()?));
        self.leave();
        Ok(self.node(start, kind))
    }

    fn postfix(&mut self) -> Parsed<Expr<'a>> {
        let first = self.primary()?;
        self.chain(first, |parser, array| {
            if parser.eat("@") {
                return Ok(Ok(ExprKind::Remote(Box::new([array, parser.primary()?]))));
            }
            if !parser.eat("[") {
                return Ok(Err(array));
            }
            let index = parser.expr()?;
            let counted = parser.eat("..+");
            let kind = match counted || parser.eat("..") {
                true => {
                    ExprKind::Slice { parts: Box::new([array, index, parser.expr()?]), counted }
                }
                false => ExprKind::Index(Box::new([array, index])),
            };
            parser.expect("]")?;
            Ok(Ok(kind))
        })
    }

    pub fn primary(&mut self) -> Parsed<Expr<'a>> {
        let token = self.peek();
        let starts_a_value = match token.kind {
            Some(Kind::Symbol) => matches!(token.text, "(" | "["),
            kind => kind.is_some_and(|kind| kind != Kind::Newline),
        };
        if !starts_a_value {
            return Err(self.expected("a value"));
        }
        self.advance();
        let bad = || self.input.error(token.span(), "this is not a number of 128 bits or fewer");
        let kind = match (token.kind, token.text) {
            (Some(Kind::Int), text) => ExprKind::Int(integer(text).ok_or_else(bad)?),
            (Some(Kind::Float), text) => ExprKind::Float(text.parse().map_err(|_| bad())?),
            (Some(Kind::Text), text) => ExprKind::Text(text.trim_matches('"')),
            (_, "true" | "false") => ExprKind::Bool(token.text == "true"),
            (_, "[") => ExprKind::List(self.list("]")?),
            (_, "(") => match <[Expr; 1]>::try_from(self.list(")")?) {
                Ok([inner]) => inner.kind,
                Err(items) => ExprKind::List(items),
            },
            _ if self.at("(") => ExprKind::Call(Box::new(self.call(token.into())?)),
            (_, name) if self.eat(".") => ExprKind::Axis(name, self.axis()?),
            (_, name) => ExprKind::Name(name),
        };
        Ok(self.node(token.start, kind))
    }

    fn axis(&mut self) -> Parsed<u8> {
        let axis = (0..).zip(["x", "y", "z"]).find(|(_, name)| self.eat(name));
        axis.map(|(axis, _)| axis).ok_or_else(|| self.expected("`x`, `y` or `z`"))
    }

    fn list(&mut self, close: &str) -> Parsed<Vec<Expr<'a>>> {
        let mut items = Vec::new();
        self.separated(close, |parser| parser.expr().map(|item| items.push(item)))?;
        Ok(items)
    }

    /// The arguments in parentheses, if there are any.
    pub fn call(&mut self, name: Name<'a>) -> Parsed<Call<'a>> {
        let mut call = Call { name, positional: Vec::new(), named: Vec::new() };
        if self.eat("(") {
            self.separated(")", |parser| parser.argument(&mut call, Self::expr))?;
        }
        Ok(call)
    }

    pub fn argument(
        &mut self,
        call: &mut Call<'a>,
        positional: fn(&mut Self) -> Parsed<Expr<'a>>,
    ) -> Parsed<()> {
        if self.ahead(1).text != "=" {
            call.positional.push(positional(self)?);
            return Ok(());
        }
        let name = self.name("an argument's name")?;
        self.advance();
        call.named.push(Attribute { name, value: self.expr()? });
        Ok(())
    }
}
