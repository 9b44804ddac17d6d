//! Tokens, and the small pieces of grammar that all others use: lists, types and attributes.

use std::rc::Rc;
use std::str::FromStr;

use hashbrown::HashMap;
use logos::Logos;
use warpsift_ir::{InputError, Type};

use super::Attribute;
use crate::Input;
use crate::cursor::{Cursor, Parsed};
use crate::llvm::types::Ty;

const MAX_TYPE_DEPTH: usize = 100;
const MAX_INTEGER_BITS: u32 = 1 << 14;
const MAX_VECTOR_LENGTH: usize = 1 << 12;
const MAX_ALIGN: usize = 1 << 20;

#[derive(Logos, Clone, Copy, Debug, PartialEq)]
#[logos(skip r"[ \t\r\n]+")]
#[logos(skip(r";[^\n]*", allow_greedy = true))]
#[logos(skip r"/\*[^*]*\*+([^/*][^*]*\*+)*/")]
pub enum Kind {
    #[regex(r#"%([-a-zA-Z$._0-9]+|"[^"]*")"#)]
    Local,
    #[regex(r#"@([-a-zA-Z$._0-9]+|"[^"]*")"#)]
    Global,
    #[regex(r"![-a-zA-Z$._0-9\\]+")]
    Metadata,
    /// An attribute group or a debug record.
    #[regex(r"#[a-z_0-9]+")]
    Hash,
    #[regex(r"[a-zA-Z$._][-a-zA-Z$._0-9]*")]
    Word,
    #[regex(r"[-+0-9][-+a-zA-Z._0-9]*")]
    Number,
    #[regex(r#""[^"]*""#)]
    Text,
    #[regex(r"[=,:*|!^(){}\[\]<>]")]
    Punctuation,
}

pub struct Parser<'a> {
    pub cursor: Cursor<'a, Kind>,
    /// Where each named type's definition starts: it may come after its first use.
    definitions: HashMap<&'a str, usize>,
    named_types: HashMap<&'a str, Ty>,
}

impl<'a> Parser<'a> {
    pub fn new(input: &'a Input) -> Parsed<Self> {
        let mut cursor = Cursor::new(input)?;
        let mut definitions = HashMap::new();
        while !cursor.at_end() {
            let token = cursor.advance();
            if token.kind == Some(Kind::Local) && cursor.ahead(1).text == "type" && cursor.at("=") {
                definitions.insert(token.text, cursor.position + 2);
            }
        }
        cursor.position = 0;
        Ok(Parser { cursor, definitions, named_types: HashMap::new() })
    }

    pub fn error_from(&self, start: usize, message: impl Into<String>) -> InputError {
        self.cursor.input.error(self.cursor.span_from(start), message)
    }

    pub fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        self.cursor.enter()?;
        let parsed = parse(self)?;
        self.cursor.leave();
        Ok(parsed)
    }

    /// Whether the next token is on the line of the last.
    pub fn line_continues(&self) -> bool {
        let gap = self.cursor.span_from(0).end..self.cursor.peek().start;
        !self.cursor.at_end() && !self.cursor.input.text[gap].contains('\n')
    }

    pub fn skip_line(&mut self) {
        while self.line_continues() {
            self.cursor.advance();
        }
    }

    /// Steps over an opening bracket and all up to its match, and gives the text inside.
    pub fn skip_brackets(&mut self) -> Parsed<&'a str> {
        let inside = self.cursor.advance().span().end;
        let mut depth = 1;
        loop {
            if self.cursor.at_end() {
                return Err(self.cursor.expected("a closing bracket"));
            }
            let token = self.cursor.advance();
            match token.text {
                "(" | "[" | "{" => depth += 1,
                ")" | "]" | "}" if depth == 1 => {
                    return Ok(&self.cursor.input.text[inside..token.start]);
                }
                ")" | "]" | "}" => depth -= 1,
                _ => {}
            }
        }
    }

    /// Items with commas between them, and then `close`.
    pub fn list<T>(
        &mut self,
        close: &str,
        mut item: impl FnMut(&mut Self) -> Parsed<T>,
    ) -> Parsed<Vec<T>> {
        let mut items = Vec::new();
        while !self.cursor.eat(close) {
            if !items.is_empty() && !self.cursor.eat(",") {
                return Err(self.cursor.expected(&format!("`,` or `{close}`")));
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// Takes a comma, unless an alignment, an address space or metadata follows it.
    pub fn eat_operand_comma(&mut self) -> bool {
        let next = self.cursor.ahead(1);
        let is_option =
            next.kind == Some(Kind::Metadata) || ["align", "addrspace"].contains(&next.text);
        !is_option && self.cursor.eat(",")
    }

    pub fn number<T: FromStr>(&mut self) -> Parsed<T> {
        let number =
            self.cursor.peek().text.parse().map_err(|_| self.cursor.expected("a count"))?;
        self.cursor.advance();
        Ok(number)
    }

    pub fn name(&mut self, kind: Kind, what: &str) -> Parsed<&'a str> {
        Ok(&self.cursor.expect_kind(kind, what)?.text[1..])
    }

    pub fn text(&mut self) -> Parsed<String> {
        Ok(unquote(self.cursor.expect_kind(Kind::Text, "a string")?.text))
    }

    pub fn alignment(&mut self) -> Parsed<usize> {
        let start = self.cursor.peek().start;
        match self.number::<usize>()? {
            align if align.is_power_of_two() => Ok(align.min(MAX_ALIGN)),
            _ => Err(self.error_from(start, "an alignment must be a power of two")),
        }
    }

    /// `addrspace(N)`, or else the flat space.
    pub fn address_space(&mut self) -> Parsed<u32> {
        if !self.cursor.eat("addrspace") {
            return Ok(0);
        }
        self.cursor.expect("(")?;
        let space = self.number()?;
        self.cursor.expect(")")?;
        Ok(space)
    }

    pub fn at_type(&self) -> bool {
        let token = self.cursor.peek();
        token.kind == Some(Kind::Local)
            || ["ptr", "[", "{", "<"].contains(&token.text)
            || simple_type(token.text).is_some()
    }

    pub fn ty(&mut self) -> Parsed<Ty> {
        if !self.at_type() {
            return Err(self.cursor.expected("a type that AMD GPUs have"));
        }
        let token = self.cursor.advance();
        let ty = self.nested(|parser| match token.text {
            "ptr" => Ok(Ty::Pointer(parser.address_space()?)),
            "{" => Ok(Ty::structure(parser.list("}", Self::ty)?, false)),
            "<" if parser.cursor.eat("{") => {
                let fields = parser.list("}", Self::ty)?;
                parser.cursor.expect(">")?;
                Ok(Ty::structure(fields, true))
            }
            "<" => parser.sequence(">").map(|(count, element)| Ty::Vector(count, element)),
            "[" => parser.sequence("]").map(|(count, element)| Ty::Array(count, element)),
            name => simple_type(name).map_or_else(|| parser.named_type(name, token.start), Ok),
        })?;
        if self.cursor.at("*") || self.cursor.at("addrspace") && self.cursor.ahead(4).text == "*" {
            return Err(self
                .error_from(token.start, "typed pointers are not read")
                .with_help("upgrade the module with `opt -S` from LLVM 17 or later"));
        }
        match fault_in(&ty) {
            Some(fault) => Err(self.error_from(token.start, fault)),
            None => Ok(ty),
        }
    }

    fn sequence(&mut self, close: &str) -> Parsed<(usize, Rc<Ty>)> {
        let count = self.number()?;
        self.cursor.expect("x")?;
        let element = self.ty()?;
        self.cursor.expect(close)?;
        Ok((count, Rc::new(element)))
    }

    fn named_type(&mut self, name: &'a str, start: usize) -> Parsed<Ty> {
        if let Some(ty) = self.named_types.get(name) {
            return Ok(ty.clone());
        }
        let Some(&definition) = self.definitions.get(name) else {
            return Err(self.error_from(start, format!("there is no type `{name}`")));
        };
        let resume = std::mem::replace(&mut self.cursor.position, definition);
        let ty = self.ty()?;
        self.cursor.position = resume;
        self.named_types.insert(name, ty.clone());
        Ok(ty)
    }

    /// Attributes, up to a token that cannot start one or for which `ends` holds.
    pub fn attributes(&mut self, ends: impl Fn(&Self) -> bool) -> Parsed<Vec<Attribute<'a>>> {
        let mut attributes = Vec::new();
        while matches!(self.cursor.peek().kind, Some(Kind::Word | Kind::Text | Kind::Hash))
            && !ends(self)
        {
            attributes.push(self.attribute()?);
        }
        Ok(attributes)
    }

    fn attribute(&mut self) -> Parsed<Attribute<'a>> {
        let key = self.cursor.advance().text.trim_matches('"');
        let mut attribute = Attribute { key, value: "", ty: None };
        if matches!(key, "byval" | "byref") && self.cursor.eat("(") {
            attribute.ty = Some(self.ty()?);
            self.cursor.expect(")")?;
        } else if self.cursor.at("(") {
            attribute.value = self.skip_brackets()?;
        } else if self.cursor.eat("=") || matches!(key, "align" | "cc") {
            attribute.value = self.cursor.advance().text.trim_matches('"');
        }
        Ok(attribute)
    }
}

impl Attribute<'_> {
    pub fn alignment(&self) -> Option<usize> {
        let align = self.value.parse::<usize>().ok().filter(|align| align.is_power_of_two());
        align.map(|align| align.min(MAX_ALIGN))
    }
}

fn simple_type(word: &str) -> Option<Ty> {
    Some(match word {
        "void" | "label" | "metadata" | "token" | "opaque" => Ty::Void,
        "half" => Ty::Float(Type::F16),
        "bfloat" => Ty::Float(Type::Bf16),
        "float" => Ty::Float(Type::F32),
        "double" => Ty::Float(Type::F64),
        // Byte types differ from integers only in what an optimiser may assume.
        _ => Ty::Int(word.strip_prefix(['i', 'b'])?.parse().ok()?),
    })
}

fn fault_in(ty: &Ty) -> Option<String> {
    match ty {
        Ty::Int(bits) if !(1..=MAX_INTEGER_BITS).contains(bits) => {
            Some(format!("an integer must have 1 to {MAX_INTEGER_BITS} bits"))
        }
        Ty::Vector(count, element)
            if !(1..=MAX_VECTOR_LENGTH).contains(count)
                || !matches!(**element, Ty::Int(_) | Ty::Float(_) | Ty::Pointer(_)) =>
        {
            Some(format!("a vector must hold 1 to {MAX_VECTOR_LENGTH} numbers or pointers"))
        }
        _ => (ty.depth() > MAX_TYPE_DEPTH)
            .then(|| format!("this type nests more than {MAX_TYPE_DEPTH} deep")),
    }
}

/// The bytes of a string or a name, without quotes and with `\XX` and `\\` decoded.
pub fn unescape(quoted: &str) -> Vec<u8> {
    let mut pieces = quoted.trim_matches('"').split('\\');
    let mut bytes = Vec::from(pieces.next().unwrap_or_default());
    while let Some(piece) = pieces.next() {
        let (byte, rest) = match piece.get(..2).and_then(|hex| u8::from_str_radix(hex, 16).ok()) {
            Some(byte) => (byte, &piece[2..]),
            None if piece.is_empty() => (b'\\', pieces.next().unwrap_or_default()),
            None => (b'\\', piece),
        };
        bytes.push(byte);
        bytes.extend(rest.bytes());
    }
    bytes
}

pub fn unquote(quoted: &str) -> String {
    String::from_utf8_lossy(&unescape(quoted)).into_owned()
}
