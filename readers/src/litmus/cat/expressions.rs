//! The expressions and definitions of a `.cat` file, with herd's precedence.

use warpsift_ir::Excerpt;
use warpsift_models::cat::syntax::{Binary, Bindings, Expression, Form, Unary};

use super::{Kind, PROPERTIES, Parser};
use crate::cursor::Parsed;
use crate::litmus::reader::look_up;

/// From the loosest to the tightest.
const INFIXES: [(&str, Binary); 5] = [
    ("|", Binary::Union),
    (";", Binary::Sequence),
    ("\\", Binary::Difference),
    ("&", Binary::Intersection),
    ("*", Binary::Product),
];

const SUFFIXES: [(&str, Unary); 6] = [
    ("?", Unary::Optional),
    ("+", Unary::Plus),
    ("^+", Unary::Plus),
    ("*", Unary::Star),
    ("^*", Unary::Star),
    ("^-1", Unary::Inverse),
];

impl Parser<'_> {
    fn since(&self, start: usize, form: Form) -> Expression {
        let input = self.cursor.input;
        let span = self.cursor.span_from(start);
        Expression {
            form,
            at: Excerpt { path: input.path.clone(), text: input.text.clone(), span },
        }
    }

    /// What follows `let`.
    pub(super) fn bindings(&mut self) -> Parsed<Bindings> {
        let recursive = self.cursor.eat("rec");
        let mut definitions = Vec::new();
        while definitions.is_empty() || self.cursor.eat("and") {
            let name = self.name()?;
            let value = if self.cursor.eat("=") { self.expression()? } else { self.function("=")? };
            definitions.push((name, value));
        }
        Ok(Bindings { recursive, definitions })
    }

    pub(super) fn parameters(&mut self) -> Parsed<Vec<String>> {
        if !self.cursor.eat("(") {
            return Ok(vec![self.name()?]);
        }
        let names = if self.cursor.at(")") { Vec::new() } else { self.list(Self::name)? };
        self.cursor.expect(")").map(|_| names)
    }

    /// Groups of parameters, then `separator`, then the body.
    fn function(&mut self, separator: &str) -> Parsed<Expression> {
        self.cursor.enter()?;
        let start = self.cursor.peek().start;
        if !(self.cursor.at("(") || self.cursor.peek().kind == Some(Kind::Name)) {
            return Err(self.cursor.expected(&format!("`{separator}`")));
        }
        let parameters = self.parameters()?;
        let body =
            if self.cursor.eat(separator) { self.expression()? } else { self.function(separator)? };
        self.cursor.leave();
        Ok(self.since(start, Form::Function(parameters, Box::new(body))))
    }

    pub(super) fn expression(&mut self) -> Parsed<Expression> {
        self.cursor.enter()?;
        let start = self.cursor.peek().start;
        let expression = if self.cursor.eat("let") {
            let bindings = self.bindings()?;
            let body = self.after("in")?;
            self.since(start, Form::Let(bindings, Box::new(body)))
        } else if self.cursor.eat("fun") {
            self.function("->")?
        } else if self.cursor.eat("try") {
            let (first, second) = (self.expression()?, self.after("with")?);
            self.since(start, Form::Try(Box::new(first), Box::new(second)))
        } else if self.cursor.eat("if") {
            self.variant()?;
            self.after("then")?;
            self.after("else")?
        } else {
            self.infix(0)?
        };
        self.cursor.leave();
        Ok(expression)
    }

    fn after(&mut self, keyword: &str) -> Parsed<Expression> {
        self.cursor.expect(keyword)?;
        self.expression()
    }

    fn infix(&mut self, loosest: usize) -> Parsed<Expression> {
        let start = self.cursor.peek().start;
        let mut left = self.prefixed()?;
        while let Some(level) = (loosest..INFIXES.len()).find(|&it| self.cursor.at(INFIXES[it].0)) {
            let (sign, op) = INFIXES[level];
            let mut operands = vec![left];
            while self.cursor.eat(sign) {
                operands.push(self.infix(level + 1)?);
            }
            left = self.since(start, Form::Chain(op, operands));
        }
        Ok(left)
    }

    fn prefixed(&mut self) -> Parsed<Expression> {
        let start = self.cursor.peek().start;
        if ["let", "fun", "try", "if"].iter().any(|keyword| self.cursor.at(keyword)) {
            return self.expression();
        }
        if !self.cursor.eat("~") {
            let primary = self.primary()?;
            return self.suffixed(start, primary);
        }
        self.cursor.enter()?;
        let operand = self.prefixed()?;
        self.cursor.leave();
        Ok(self.since(start, Form::Unary(Unary::Complement, Box::new(operand))))
    }

    /// Suffixes and arguments. A `*` before an operand is a product, and no suffix.
    fn suffixed(&mut self, start: usize, operand: Expression) -> Parsed<Expression> {
        let is_product = self.cursor.at("*") && self.begins_operand(1);
        let form = match look_up(&SUFFIXES, self.cursor.peek().text) {
            Some(op) if !is_product => {
                self.cursor.advance();
                Form::Unary(op, Box::new(operand))
            }
            _ if self.cursor.at("(") || self.cursor.peek().kind == Some(Kind::Name) => {
                Form::Apply(Box::new(operand), Box::new(self.primary()?))
            }
            _ => return Ok(operand),
        };
        self.cursor.enter()?;
        let result = self.suffixed(start, self.since(start, form));
        self.cursor.leave();
        result
    }

    fn begins_operand(&self, distance: usize) -> bool {
        let token = self.cursor.ahead(distance);
        let begins_check = look_up(&PROPERTIES, self.cursor.ahead(distance + 1).text).is_some();
        token.kind == Some(Kind::Name) || token.text == "(" || token.text == "~" && !begins_check
    }

    pub(super) fn primary(&mut self) -> Parsed<Expression> {
        let start = self.cursor.peek().start;
        let form = if let Some(name) = self.cursor.eat_kind(Kind::Name) {
            Form::Name(name.text.to_owned())
        } else if self.cursor.eat("0") {
            Form::Nothing
        } else if self.cursor.eat("{") {
            self.cursor.expect("}").map(|_| Form::Nothing)?
        } else if self.cursor.eat("[") {
            let set = self.expression()?;
            self.cursor.expect("]").map(|_| Form::Unary(Unary::Identity, Box::new(set)))?
        } else if self.cursor.eat("begin") {
            let inner = self.expression()?;
            self.cursor.expect("end").map(|_| inner.form)?
        } else if self.cursor.eat("(") {
            let mut parts =
                if self.cursor.at(")") { Vec::new() } else { self.list(Self::expression)? };
            self.cursor.expect(")")?;
            if parts.len() == 1 { parts.remove(0).form } else { Form::Tuple(parts) }
        } else {
            return Err(self.unexpected("a set or a relation"));
        };
        Ok(self.since(start, form))
    }
}
