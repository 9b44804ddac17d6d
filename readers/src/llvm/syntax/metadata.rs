//! Metadata: tuples and debug records, as nodes with named or unnamed fields.

use std::rc::Rc;

use hashbrown::HashMap;

use super::Attachments;
use super::parser::{Kind, Parser, unquote};
use crate::cursor::Parsed;

#[derive(Clone)]
pub enum Metadata<'a> {
    /// By its number.
    Reference(&'a str),
    Inline(Rc<Node<'a>>),
    /// The last token of any other field: a string, a number or a keyword.
    Token(&'a str),
}

pub struct Node<'a> {
    /// Where it is written, which identifies it.
    pub start: usize,
    fields: Vec<(&'a str, Metadata<'a>)>,
}

#[derive(Default)]
pub struct Nodes<'a>(HashMap<&'a str, Rc<Node<'a>>>);

impl<'a> Nodes<'a> {
    pub fn define(&mut self, number: &'a str, metadata: Metadata<'a>) {
        if let Metadata::Inline(node) = metadata {
            self.0.insert(number, node);
        }
    }

    pub fn get<'s>(&'s self, metadata: &'s Metadata<'a>) -> Option<&'s Node<'a>> {
        match metadata {
            Metadata::Reference(number) => self.0.get(number).map(Rc::as_ref),
            Metadata::Inline(node) => Some(node),
            Metadata::Token(_) => None,
        }
    }

    pub fn follow<'s>(&'s self, node: &'s Node<'a>, field: &str) -> Option<&'s Node<'a>> {
        self.get(node.field(field)?)
    }
}

impl<'a> Node<'a> {
    pub fn field(&self, name: &str) -> Option<&Metadata<'a>> {
        super::attached(&self.fields, name)
    }

    pub fn items(&self) -> impl Iterator<Item = &Metadata<'a>> {
        self.fields.iter().map(|(_, item)| item)
    }
}

impl Metadata<'_> {
    pub fn text(&self) -> Option<String> {
        match self {
            Metadata::Token(token) if token.starts_with('"') => Some(unquote(token)),
            _ => None,
        }
    }

    pub fn number(&self) -> Option<u32> {
        if let Metadata::Token(token) = self { token.parse().ok() } else { None }
    }
}

impl<'a> Parser<'a> {
    /// One reference, node or string.
    pub fn metadata(&mut self) -> Parsed<Metadata<'a>> {
        self.cursor.eat("distinct");
        let start = self.cursor.peek().start;
        let close = if self.cursor.eat("!") {
            if let Some(text) = self.cursor.eat_kind(Kind::Text) {
                return Ok(Metadata::Token(text.text));
            }
            self.cursor.expect("{")?;
            "}"
        } else {
            let name = self.name(Kind::Metadata, "metadata")?;
            if !self.cursor.eat("(") {
                return Ok(Metadata::Reference(name));
            }
            ")"
        };
        let fields = self.nested(|parser| parser.list(close, Self::metadata_field))?;
        Ok(Metadata::Inline(Rc::new(Node { start, fields })))
    }

    fn metadata_field(&mut self) -> Parsed<(&'a str, Metadata<'a>)> {
        let mut name = "";
        if self.cursor.ahead(1).text == ":" {
            name = self.cursor.advance().text;
            self.cursor.advance();
        }
        Ok((name, self.metadata_operand()?))
    }

    /// All up to the next comma or closing bracket.
    pub fn metadata_operand(&mut self) -> Parsed<Metadata<'a>> {
        let mut last = Metadata::Token("");
        loop {
            let token = self.cursor.peek();
            last = match (token.kind, token.text) {
                (None, _) | (_, "," | ")" | "}") => return Ok(last),
                (Some(Kind::Metadata), _) | (_, "!") => self.metadata()?,
                (_, "(" | "[" | "{") => Metadata::Token(self.skip_brackets()?),
                (_, "<") => Metadata::Token(self.skip_vector()),
                _ => Metadata::Token(self.cursor.advance().text),
            };
        }
    }

    fn skip_vector(&mut self) -> &'a str {
        while !self.cursor.at_end() && !self.cursor.at(">") {
            self.cursor.advance();
        }
        self.cursor.advance().text
    }

    /// `!kind !N`, any number of times, each after a comma or not.
    pub fn attachments(&mut self, after_comma: bool) -> Parsed<Attachments<'a>> {
        let mut attachments = Vec::new();
        while if after_comma { self.cursor.eat(",") } else { self.at_metadata() } {
            attachments.push((self.name(Kind::Metadata, "metadata")?, self.metadata()?));
        }
        Ok(attachments)
    }

    fn at_metadata(&self) -> bool {
        self.cursor.peek().kind == Some(Kind::Metadata)
    }
}
