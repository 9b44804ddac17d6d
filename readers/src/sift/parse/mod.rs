//! Text to syntax tree. A statement ends at a line's end, a `;` or a `}`.

mod expr;
mod header;
mod statement;

use std::ops::{Deref, DerefMut};

use hashbrown::{HashMap, HashSet};
use logos::Logos;

pub use expr::integer;

use super::ast::{Name, Scenario, Span};
use crate::Input;
use crate::cursor::{Cursor, Parsed, Token};

/// Far above any scenario that a person or a generator writes.
const MAX_BYTES: usize = 4 << 20;
pub const MAX_CASES: usize = 4096;

#[derive(Logos, Clone, Copy, Debug, PartialEq)]
#[logos(skip r"[ \t\r]+")]
#[logos(skip(r"//[^\n]*", allow_greedy = true))]
enum Kind {
    #[regex("[A-Za-z_][A-Za-z0-9_]*")]
    Name,
    #[regex("[0-9][A-Za-z0-9_]*")]
    Int,
    #[regex(r"[0-9]+\.[0-9]+([eE][+-]?[0-9]+)?")]
    Float,
    #[regex(r#""[^"\n]*""#)]
    Text,
    #[token("\n")]
    Newline,
    #[regex(r"[-+*/%&|^<>=!]=?|<<=?|>>=?|&&|\|\||\.\.\+?|[~?:;,.@(){}\[\]]")]
    Symbol,
}

struct Parser<'a> {
    cursor: Cursor<'a, Kind>,
    labels: HashMap<&'a str, Vec<Span>>,
    titles: HashSet<&'a str>,
}

impl<'a> Deref for Parser<'a> {
    type Target = Cursor<'a, Kind>;

    fn deref(&self) -> &Self::Target {
        &self.cursor
    }
}

impl DerefMut for Parser<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.cursor
    }
}

impl<'a> From<Token<'a, Kind>> for Name<'a> {
    fn from(token: Token<'a, Kind>) -> Self {
        Name { text: token.text, start: token.start }
    }
}

pub fn scenario(input: &Input) -> Parsed<Scenario<'_>> {
    if input.text.len() > MAX_BYTES {
        return Err(input.error(0..0, format!("a scenario is {} MiB at most", MAX_BYTES >> 20)));
    }
    let mut parser =
        Parser { cursor: Cursor::new(input)?, labels: HashMap::new(), titles: HashSet::new() };
    let mut scenario = Scenario::default();
    while parser.next_statement() {
        if !parser.header_line(&mut scenario)? {
            scenario.body.extend(parser.labelled_statement()?);
        }
        parser.end_of_statement()?;
    }
    parser.resolve_labels(&mut scenario)?;
    Ok(scenario)
}

impl<'a> Parser<'a> {
    /// Skips blank lines, and says whether anything follows.
    fn next_statement(&mut self) -> bool {
        while self.eat("\n") || self.eat(";") {}
        !self.at_end()
    }

    fn at_end_of_statement(&self) -> bool {
        matches!(self.peek().text, "\n" | ";" | "}" | "")
    }

    fn end_of_statement(&self) -> Parsed<()> {
        if self.at_end_of_statement() { Ok(()) } else { Err(self.expected("the end of the line")) }
    }

    fn skip_newlines(&mut self) {
        while self.eat("\n") {}
    }

    fn name(&mut self, what: &str) -> Parsed<Name<'a>> {
        Ok(self.expect_kind(Kind::Name, what)?.into())
    }

    /// A name whose parts are joined, with no spaces, by `-` or `.`.
    fn joined_name(&mut self, what: &str) -> Parsed<Name<'a>> {
        let start = self.name(what)?.start;
        while matches!(self.peek().text, "-" | ".")
            && self.ahead(1).kind == Some(Kind::Name)
            && self.ahead(1).start == self.span_from(start).end + 1
        {
            self.position += 2;
        }
        Ok(Name { text: &self.cursor.input.text[self.span_from(start)], start })
    }

    fn text(&mut self) -> Option<&'a str> {
        self.eat_kind(Kind::Text).map(|token| token.text.trim_matches('"'))
    }

    /// Items with commas between them, up to and including `close`. They may span lines.
    fn separated(
        &mut self,
        close: &str,
        mut item: impl FnMut(&mut Self) -> Parsed<()>,
    ) -> Parsed<()> {
        loop {
            self.skip_newlines();
            if self.eat(close) {
                return Ok(());
            }
            item(self)?;
            self.skip_newlines();
            if !self.at(close) && !self.eat(",") {
                return Err(self.expected(&format!("`,` or `{close}`")));
            }
        }
    }
}
