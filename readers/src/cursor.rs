//! The token cursor that every reader's recursive descent shares.

use std::ops::Range;

use logos::Logos;
use warpsift_ir::InputError;

use crate::Input;

/// Deeper than any real input nests, and shallow enough for the stack.
const MAX_NESTING: usize = 200;

pub type Parsed<T> = Result<T, InputError>;

#[derive(Clone, Copy, Debug)]
pub struct Token<'a, K> {
    /// `None` at the end of the input.
    pub kind: Option<K>,
    pub text: &'a str,
    pub start: usize,
}

impl<K> Token<'_, K> {
    pub fn span(&self) -> Range<usize> {
        self.start..self.start + self.text.len()
    }
}

pub struct Cursor<'a, K> {
    pub input: &'a Input,
    /// Kinds and spans, in a third of the memory of whole tokens.
    tokens: Vec<(Option<K>, u32, u32)>,
    /// The index of the next token; save and restore it to backtrack.
    pub position: usize,
    depth: usize,
}

impl<'a, K> Cursor<'a, K>
where
    K: Logos<'a, Source = str, Extras: Default> + Copy + PartialEq,
{
    pub fn new(input: &'a Input) -> Parsed<Self> {
        Self::within(input, 0..input.text.len())
    }

    /// Over these bytes of the input alone.
    pub fn within(input: &'a Input, range: Range<usize>) -> Parsed<Self> {
        let mut tokens = Vec::new();
        for (kind, span) in K::lexer(&input.text[range.clone()]).spanned() {
            let span = range.start + span.start..range.start + span.end;
            let Ok(kind) = kind else {
                let found = input.text[span.start..].chars().next().unwrap_or_default();
                let message = format!("unexpected `{}`", found.escape_debug());
                return Err(input.error(span.start..span.start + found.len_utf8(), message));
            };
            tokens.push((Some(kind), span.start as u32, span.end as u32));
        }
        let end = input.text[..range.end].trim_end().len() as u32;
        tokens.push((None, end, end));
        Ok(Cursor { input, tokens, position: 0, depth: 0 })
    }

    pub fn peek(&self) -> Token<'a, K> {
        self.ahead(0)
    }

    pub fn ahead(&self, distance: usize) -> Token<'a, K> {
        let (kind, start, end) = self.tokens[(self.position + distance).min(self.tokens.len() - 1)];
        Token { kind, text: &self.input.text[start as usize..end as usize], start: start as usize }
    }

    pub fn advance(&mut self) -> Token<'a, K> {
        let token = self.peek();
        self.position += usize::from(token.kind.is_some());
        token
    }

    pub fn at_end(&self) -> bool {
        self.peek().kind.is_none()
    }

    pub fn at(&self, text: &str) -> bool {
        self.peek().text == text
    }

    pub fn eat(&mut self, text: &str) -> bool {
        self.at(text) && self.advance().kind.is_some()
    }

    pub fn eat_kind(&mut self, kind: K) -> Option<Token<'a, K>> {
        (self.peek().kind == Some(kind)).then(|| self.advance())
    }

    pub fn expect(&mut self, text: &str) -> Parsed<Token<'a, K>> {
        if self.at(text) { Ok(self.advance()) } else { Err(self.expected(&format!("`{text}`"))) }
    }

    pub fn expect_kind(&mut self, kind: K, what: &str) -> Parsed<Token<'a, K>> {
        self.eat_kind(kind).ok_or_else(|| self.expected(what))
    }

    pub fn expected(&self, what: &str) -> InputError {
        let token = self.peek();
        let found = match token.kind {
            None => "the end of the file".to_owned(),
            Some(_) if token.text.trim().is_empty() => "the end of the line".to_owned(),
            Some(_) => format!("`{}`", &token.text[..token.text.floor_char_boundary(60)]),
        };
        self.input.error(token.span(), format!("expected {what}, found {found}"))
    }

    /// From `start` to the end of the last token taken.
    pub fn span_from(&self, start: usize) -> Range<usize> {
        let (.., end) = self.tokens[self.position.saturating_sub(1)];
        start..start.max(end as usize)
    }

    /// Call on entering anything that recurses, and [`Self::leave`] after it.
    pub fn enter(&mut self) -> Parsed<()> {
        self.depth += 1;
        if self.depth > MAX_NESTING {
            return Err(self
                .input
                .error(self.peek().span(), format!("this nests more than {MAX_NESTING} deep")));
        }
        Ok(())
    }

    pub fn leave(&mut self) {
        self.depth -= 1;
    }
}
