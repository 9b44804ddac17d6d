//! Statements, inside kernels and outside them.

use warpsift_ir::Space;

use super::expr::binary_operator;
use super::{Kind, Parser};
use crate::cursor::Parsed;
use crate::sift::ast::{StatementKind as S, *};

const KEYWORDS: [&str; 27] = [
    "let",
    "const",
    "global",
    "shared",
    "local",
    "barrier",
    "fence",
    "assert",
    "if",
    "for",
    "while",
    "loop",
    "spin",
    "break",
    "continue",
    "return",
    "exit",
    "fn",
    "kernel",
    "launch",
    "set",
    "strict",
    "exhaustive",
    "target",
    "option",
    "case",
    "expect",
];
/// A block takes about as much stack as this many nested expressions.
const BLOCK_LEVELS: usize = 4;
const LAUNCH_SETTINGS: [&str; 6] = ["grid", "block", "cluster", "stream", "device", "after"];
const LAUNCH_FLAGS: [&str; 2] = ["cooperative", "dependent"];

impl<'a> Parser<'a> {
    /// A label may stand alone, as it does once a repair has removed its statement.
    pub fn labelled_statement(&mut self) -> Parsed<Option<Statement<'a>>> {
        if self.ahead(1).text != ":" {
            return self.statement().map(Some);
        }
        let label = self.name("a label")?;
        self.advance();
        let statement = if self.at_end_of_statement() { None } else { Some(self.statement()?) };
        let spans = self.labels.entry(label.text).or_default();
        spans.extend(statement.as_ref().map(|statement| statement.span.clone()));
        Ok(statement)
    }

    fn statement(&mut self) -> Parsed<Statement<'a>> {
        let start = self.peek().start;
        let kind = match self.keyword_statement()? {
            Some(kind) => kind,
            None => self.assignment_or_call()?,
        };
        let mut statement = Statement { kind, span: self.span_from(start) };
        if self.eat("when") {
            let kind = S::If(self.continued_expr()?, vec![statement], Vec::new());
            statement = Statement { kind, span: self.span_from(start) };
        }
        Ok(statement)
    }

    fn keyword_statement(&mut self) -> Parsed<Option<S<'a>>> {
        let before = self.position;
        let keyword = self.advance();
        Ok(Some(match keyword.text {
            "let" => S::Let(self.binding()?),
            "const" => S::Const(self.name("a name")?, self.initialiser()?),
            "global" => self.declaration(Space::Global)?,
            "shared" => self.declaration(Space::Shared)?,
            "local" => self.declaration(Space::Local)?,
            "barrier" | "fence" => self.command(keyword.into())?,
            "assert" => self.assertion()?,
            "if" => self.conditional()?,
            "for" => self.for_loop()?,
            "while" => S::While(Some(self.expr()?), self.block()?),
            "loop" => S::While(None, self.block()?),
            "spin" => self.spin()?,
            "break" => S::Break,
            "continue" => S::Continue,
            "return" if self.at_end_of_clause() => S::Return(None),
            "return" => S::Return(Some(self.expr()?)),
            "exit" => S::Exit,
            "fn" => S::Function(self.function(false)?.0),
            "kernel" => self.function(true).map(|(kernel, shape)| S::Kernel(kernel, shape))?,
            "launch" => self.launch()?,
            "set" => self.setting()?,
            // What is left when a repair has removed the statement before it.
            "when" => S::If(self.continued_expr()?, Vec::new(), Vec::new()),
            "strict" => S::Strict,
            "exhaustive" => S::Exhaustive,
            "allow" => S::Allow(self.note_class()?),
            "deny" => S::Deny(self.note_class()?),
            "target" | "option" | "case" | "expect" => {
                let message = format!("`{}` belongs outside every block", keyword.text);
                return Err(self.input.error(keyword.span(), message));
            }
            _ => {
                self.position = before;
                return Ok(None);
            }
        }))
    }

    fn at_end_of_clause(&self) -> bool {
        self.at_end_of_statement() || self.at("when")
    }

    fn assignment_or_call(&mut self) -> Parsed<S<'a>> {
        let first = self.peek();
        if first.kind != Some(Kind::Name) && !matches!(first.text, "*" | "(") {
            return Err(self.expected("a statement"));
        }
        let target = self.expr()?;
        let compound = self.peek().text.strip_suffix('=').and_then(binary_operator);
        if compound.is_some() || self.at("=") {
            self.advance();
            return Ok(S::Assign(target, compound.map(|(operator, _)| operator), self.expr()?));
        }
        match target.kind {
            ExprKind::Call(call) => Ok(S::Call(*call)),
            ExprKind::Name(name) => Err(self
                .input
                .error(target.span, format!("no statement starts with `{name}` alone"))
                .suggesting(name, KEYWORDS)),
            _ => Err(self.input.error(target.span, "this value is not used").with_help(
                "assert it or store it: a read whose value goes nowhere is never reported",
            )),
        }
    }

    fn block(&mut self) -> Parsed<Block<'a>> {
        let open = self.expect("{")?;
        (0..BLOCK_LEVELS).try_for_each(|_| self.enter())?;
        let mut block = Vec::new();
        while self.next_statement() {
            if self.eat("}") {
                (0..BLOCK_LEVELS).for_each(|_| self.leave());
                return Ok(block);
            }
            block.extend(self.labelled_statement()?);
            self.end_of_statement()?;
        }
        Err(self.input.error(open.span(), "this `{` is never closed"))
    }

    fn initialiser(&mut self) -> Parsed<Expr<'a>> {
        self.expect("=")?;
        self.continued_expr()
    }

    fn binding(&mut self) -> Parsed<Let<'a>> {
        let mut names = vec![self.name("a name")?];
        while self.eat(",") {
            names.push(self.name("a name")?);
        }
        let ty = if self.eat(":") { Some(self.shape()?) } else { None };
        Ok(Let { names, ty, value: self.initialiser()? })
    }

    fn shape(&mut self) -> Parsed<Shape<'a>> {
        let mut shape = Shape { element: self.name("a type")?, dims: Vec::new() };
        while self.eat("[") {
            shape.dims.push(self.expr()?);
            self.expect("]")?;
        }
        Ok(shape)
    }

    fn declaration(&mut self, space: Space) -> Parsed<S<'a>> {
        let name = self.name("a name")?;
        self.expect(":")?;
        let volatile = self.flag(&["volatile"])?.map(|flag| flag.value);
        let shape = self.shape()?;
        let initial = if self.at("=") { Some(self.initialiser()?) } else { None };
        Ok(S::Memory(Box::new(Declaration { space, name, volatile, shape, initial })))
    }

    /// One of these words, with its condition in parentheses if it has one.
    fn flag(&mut self, words: &[&str]) -> Parsed<Option<Attribute<'a>>> {
        if !words.contains(&self.peek().text) {
            return Ok(None);
        }
        let name: Name = self.advance().into();
        let always = self.node(name.start, ExprKind::Bool(true));
        Ok(Some(Attribute { name, value: if self.at("(") { self.primary()? } else { always } }))
    }

    /// A call whose arguments are words with spaces between them.
    fn command(&mut self, name: Name<'a>) -> Parsed<S<'a>> {
        let mut call = Call { name, positional: Vec::new(), named: Vec::new() };
        while !self.at_end_of_clause() {
            self.argument(&mut call, |parser| match parser.eat_kind(Kind::Name) {
                Some(word) => Ok(parser.node(word.start, ExprKind::Name(word.text))),
                None => parser.primary(),
            })?;
        }
        Ok(S::Call(call))
    }

    fn assertion(&mut self) -> Parsed<S<'a>> {
        let condition = self.expr()?;
        if !self.eat(",") {
            return Ok(S::Assert(condition, None));
        }
        let message = self.text().ok_or_else(|| self.expected("a message in quotes"))?;
        Ok(S::Assert(condition, Some(message)))
    }

    fn conditional(&mut self) -> Parsed<S<'a>> {
        let (condition, then) = (self.expr()?, self.block()?);
        let after = self.position;
        self.skip_newlines();
        let otherwise = match self.eat("else") {
            true if self.at("if") => {
                let start = self.advance().start;
                self.enter()?;
                let kind = self.conditional()?;
                self.leave();
                vec![Statement { kind, span: self.span_from(start) }]
            }
            true => self.block()?,
            false => {
                self.position = after;
                Vec::new()
            }
        };
        Ok(S::If(condition, then, otherwise))
    }

    fn for_loop(&mut self) -> Parsed<S<'a>> {
        let variable = self.name("a name")?;
        self.expect("in")?;
        let from = self.expr()?;
        let to = if self.eat("..") { Some(self.expr()?) } else { None };
        let step = if to.is_some() && self.eat("step") { Some(self.expr()?) } else { None };
        Ok(S::For(Box::new(For { variable, from, to, step, body: self.block()? })))
    }

    fn spin(&mut self) -> Parsed<S<'a>> {
        let binding = if self.eat("let") { Some(self.binding()?) } else { None };
        self.expect("until")?;
        Ok(S::Spin(binding, self.continued_expr()?))
    }

    fn function(&mut self, is_kernel: bool) -> Parsed<(Function<'a>, Vec<Attribute<'a>>)> {
        let name = self.name("a name")?;
        let mut parameters = Vec::new();
        if self.eat("(") {
            self.separated(")", |parser| {
                let restrict_scope = parser.flag(&["restrict", "scoped"])?;
                let name = parser.name("a parameter's name")?;
                let ty = if parser.eat(":") { Some(parser.name("a type")?) } else { None };
                parameters.push(Parameter { name, restrict_scope, ty });
                Ok(())
            })?;
        }
        let shape = if is_kernel { self.launch_attributes()? } else { Vec::new() };
        Ok((Function { name, parameters, body: self.block()? }, shape))
    }

    fn launch(&mut self) -> Parsed<S<'a>> {
        let name = self.name("a kernel's name")?;
        Ok(S::Launch(self.call(name)?, self.launch_attributes()?))
    }

    fn launch_attributes(&mut self) -> Parsed<Vec<Attribute<'a>>> {
        let mut attributes = Vec::new();
        while self.peek().kind == Some(Kind::Name) && !self.at("when") {
            if let Some(flag) = self.flag(&LAUNCH_FLAGS)? {
                attributes.push(flag);
                continue;
            }
            let name: Name = self.advance().into();
            if !LAUNCH_SETTINGS.contains(&name.text) {
                let message = format!("a launch has no `{}`", name.text);
                let known = LAUNCH_SETTINGS.into_iter().chain(LAUNCH_FLAGS);
                return Err(self.input.error(name.span(), message).suggesting(name.text, known));
            }
            attributes.push(Attribute { name, value: self.expr()? });
        }
        Ok(attributes)
    }

    fn setting(&mut self) -> Parsed<S<'a>> {
        let key = self.joined_name("a field of the target, or a pass")?;
        self.expect("=")?;
        let before = self.position;
        match self.joined_name("a value") {
            Ok(word) if word.text.contains('-') => {
                Ok(S::Set(key, self.node(word.start, ExprKind::Name(word.text))))
            }
            _ => {
                self.position = before;
                Ok(S::Set(key, self.expr()?))
            }
        }
    }
}
