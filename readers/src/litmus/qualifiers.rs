//! An opcode and its dotted qualifiers. Each instruction takes those it knows, in any order, and
//! one that is left over is an error.

use std::ops::Range;

use warpsift_ir::InputError;

use super::lexer::Kind;
use super::reader::{Reader, look_up};
use crate::Input;
use crate::cursor::{Parsed, Token};

pub struct Qualifiers<'a> {
    input: &'a Input,
    pub opcode: Token<'a, Kind>,
    left: Vec<Token<'a, Kind>>,
    span: Range<usize>,
}

impl<'a> Reader<'a> {
    pub fn mnemonic(&mut self) -> Parsed<Qualifiers<'a>> {
        let opcode = self.word("an instruction")?;
        let mut left = Vec::new();
        while self.cursor.eat(".") {
            left.push(self.word("a qualifier")?);
        }
        let span = self.cursor.span_from(opcode.start);
        Ok(Qualifiers { input: self.cursor.input, opcode, left, span })
    }
}

impl Qualifiers<'_> {
    pub fn is_empty(&self) -> bool {
        self.left.is_empty()
    }

    pub fn take<T: Copy>(&mut self, choices: &[(&str, T)]) -> Option<T> {
        let at = self.left.iter().position(|token| look_up(choices, token.text).is_some())?;
        look_up(choices, self.left.remove(at).text)
    }

    pub fn has(&mut self, name: &str) -> bool {
        self.take(&[(name, ())]).is_some()
    }

    pub fn require<T: Copy>(&mut self, what: &str, choices: &[(&str, T)]) -> Parsed<T> {
        self.take(choices).ok_or_else(|| {
            let names: Vec<_> = choices.iter().map(|(name, _)| format!("`.{name}`")).collect();
            self.error(format!("`{}` needs {what}", self.opcode.text))
                .with_help(format!("use one of {}", names.join(", ")))
        })
    }

    pub fn error(&self, message: impl Into<String>) -> InputError {
        self.input.error(self.span.clone(), message)
    }

    pub fn unknown_opcode(&self, known: &[&str]) -> InputError {
        self.input
            .error(
                self.opcode.span(),
                format!("`{}` is no instruction of this dialect", self.opcode.text),
            )
            .suggesting(self.opcode.text, known.iter().copied())
    }

    pub fn finish(self) -> Parsed<()> {
        let Some(token) = self.left.first() else { return Ok(()) };
        let message = format!("`.{}` does not belong on this `{}`", token.text, self.opcode.text);
        Err(self.input.error(token.span(), message))
    }
}
