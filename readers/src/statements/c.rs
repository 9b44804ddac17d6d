//! The statements of C++.

use std::ops::Range;

use logos::Logos;

use super::{Form, MAX_DEPTH, Statement, Statements};

#[derive(Logos, Clone, Copy, PartialEq)]
#[logos(skip r"\s+")]
#[logos(skip r"/\*([^*]|\*+[^*/])*\*+/")]
#[logos(skip(r"//[^\n]*|#([^\n\\]|\\[^\r]|\\\r\n?)*", allow_greedy = true))]
enum Token {
    #[regex(r"[A-Za-z_][A-Za-z0-9_]*|[0-9][A-Za-z0-9_']*")]
    Word,
    #[regex(r#""([^"\\\n]|\\[^\r]|\\\r\n?)*"|'([^'\\\n]|\\.)*'"#)]
    Text,
    #[regex(r"[-+*/%&|^<>=!~?:;,.(){}\[\]]")]
    Symbol,
}

struct Cutter<'a> {
    text: &'a str,
    tokens: Vec<Range<usize>>,
    next: usize,
    statements: Statements,
}

pub fn cut(text: &str) -> Statements {
    let tokens = Token::lexer(text).spanned().filter(|it| it.0.is_ok()).map(|it| it.1).collect();
    let mut cutter = Cutter { text, tokens, next: 0, statements: Statements::default() };
    while cutter.next < cutter.tokens.len() {
        cutter.block(None, 0);
    }
    cutter.statements
}

impl<'a> Cutter<'a> {
    fn peek(&self) -> &'a str {
        self.tokens.get(self.next).map_or("", |span| &self.text[span.clone()])
    }

    fn eat(&mut self, token: &str) -> bool {
        let is_there = self.peek() == token;
        self.next += usize::from(is_there);
        is_there
    }

    /// Up to and including the brace that ends it.
    fn block(&mut self, parent: Option<usize>, depth: usize) {
        let block = Some(self.next);
        while !self.peek().is_empty() && !self.eat("}") {
            self.statement(parent, block, depth);
        }
    }

    fn body(&mut self, parent: usize, depth: usize) {
        if self.eat("{") {
            self.block(Some(parent), depth + 1);
        } else if !matches!(self.peek(), "" | "}") {
            self.statement(Some(parent), None, depth + 1);
        }
    }

    fn statement(&mut self, parent: Option<usize>, block: Option<usize>, depth: usize) {
        let (first, start) = (self.next, self.tokens[self.next].start);
        let own = self.statements.add(Statement {
            span: start..start,
            form: Form::Simple,
            parent,
            block,
        });
        let form = self.rest(own, depth);
        self.next = self.next.max(first + 1);
        let statement = &mut self.statements.0[own];
        (statement.form, statement.span.end) = (form, self.tokens[self.next - 1].end);
    }

    /// A macro such as `UNROLL` may stand before a keyword.
    fn rest(&mut self, own: usize, depth: usize) -> Form {
        let (first, mut brackets, mut form) = (self.next, 0usize, Form::Simple);
        let mut has_value = false;
        loop {
            let token = self.peek();
            if matches!(token, "" | "}") {
                return form;
            }
            self.next += 1;
            match token {
                _ if depth > MAX_DEPTH => return form,
                "(" | "[" => brackets += 1,
                ")" | "]" => brackets = brackets.saturating_sub(1),
                ";" if brackets == 0 => return form,
                "=" | "return" if brackets == 0 => has_value = true,
                "if" | "switch" | "for" | "while" | "do" if brackets == 0 => {
                    return self.control(token, own, depth);
                }
                "{" => {
                    let stands_alone = self.next == first + 1;
                    let inside = self.statements.0.len();
                    self.block(Some(own), depth + 1);
                    let last =
                        self.statements.0[inside..].last().map(|it| &self.text[it.span.clone()]);
                    let goes_on = brackets > 0 || matches!(self.peek(), "," | "(" | "." | "{");
                    let is_value = goes_on || has_value && self.peek() == ";";
                    // A list of values holds no statement.
                    match last.map_or(is_value, |it| !it.ends_with([';', '}'])) {
                        _ if stands_alone => return Form::Branch,
                        true => self.statements.0.truncate(inside),
                        false if is_value => form = Form::WithLambda,
                        false => form = Form::Definition,
                    }
                    if !goes_on && self.peek() != ";" {
                        return form;
                    }
                }
                _ => {}
            }
        }
    }

    fn control(&mut self, keyword: &str, own: usize, depth: usize) -> Form {
        if keyword == "do" {
            self.body(own, depth);
            self.condition();
            self.eat(";");
            return Form::Loop;
        }
        self.condition();
        self.body(own, depth);
        if keyword == "if" && self.eat("else") {
            self.body(own, depth);
        }
        if matches!(keyword, "for" | "while") { Form::Loop } else { Form::Branch }
    }

    /// Up to the end of the next brackets.
    fn condition(&mut self) {
        let mut depth = 0;
        while !self.peek().is_empty() {
            let token = self.peek();
            self.next += 1;
            depth += i32::from(token == "(") - i32::from(token == ")");
            if token == ")" && depth <= 0 {
                return;
            }
        }
    }
}
