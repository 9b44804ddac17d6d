//! Recursive descent over a module and over one function's body. It gives no instruction a meaning.

mod body;
mod declarations;
mod terms;

use std::ops::Range;

pub use body::body;
use warpsift_ir::InputError;

use super::lexer::Kind;
use super::listing;
use super::paths::unquote;
use super::syntax::{Declaration, Header, Outline, error_at};
use crate::Input;
use crate::cursor::{Cursor, Parsed};

const DIRECTIVES: &[&str] = &[
    ".address_size",
    ".alias",
    ".const",
    ".entry",
    ".extern",
    ".file",
    ".func",
    ".global",
    ".pragma",
    ".section",
    ".shared",
    ".visible",
    ".weak",
];

struct Parser<'a> {
    cursor: Cursor<'a, Kind>,
    in_inline_assembly: bool,
}

/// One for each module.
pub fn outlines(input: &Input) -> Parsed<Vec<Outline<'_>>> {
    listing::modules(input)?.into_iter().map(|bytes| outline(input, bytes)).collect()
}

fn outline(input: &Input, bytes: Range<usize>) -> Parsed<Outline<'_>> {
    let mut parser = Parser { cursor: Cursor::within(input, bytes)?, in_inline_assembly: false };
    let mut outline = parser.preamble()?;
    while !parser.cursor.at_end() {
        parser.directive(&mut outline)?;
    }
    Ok(outline)
}

impl<'a> Parser<'a> {
    fn error(&self, part: &str, message: impl Into<String>) -> InputError {
        error_at(self.cursor.input, part, message)
    }

    fn text_from(&self, start: usize) -> &'a str {
        &self.cursor.input.text[self.cursor.span_from(start)]
    }

    fn name(&mut self) -> Parsed<&'a str> {
        Ok(self.cursor.expect_kind(Kind::Word, "a name")?.text)
    }

    /// One or more, with commas between.
    fn several<T>(&mut self, mut item: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.cursor.eat(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// None or more, and the bracket that ends them.
    fn until<T>(&mut self, end: &str, item: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let items = if self.cursor.at(end) { Vec::new() } else { self.several(item)? };
        self.cursor.expect(end)?;
        Ok(items)
    }

    fn preamble(&mut self) -> Parsed<Outline<'a>> {
        self.cursor.expect(".version")?;
        let version = self.cursor.expect_kind(Kind::Number, "a version")?.text;
        self.cursor.expect(".target")?;
        let options = self.several(Self::name)?;
        let is_harmless = |name: &str| name == "debug" || name.starts_with("texmode_");
        match options[1..].iter().find(|name| !is_harmless(name)) {
            Some(name) => Err(self.error(name, format!("the option `{name}` is not modelled"))),
            None => Ok(Outline {
                version: version.parse().unwrap_or_default(),
                target: options[0],
                is_for_debugging: options.contains(&"debug"),
                ..Outline::default()
            }),
        }
    }

    fn directive(&mut self, outline: &mut Outline<'a>) -> Parsed<()> {
        let is_extern = self.cursor.eat(".extern");
        while [".visible", ".weak", ".common"].iter().any(|linkage| self.cursor.eat(linkage)) {}
        match self.cursor.peek().text {
            ".entry" | ".func" => outline.functions.push(self.function()?),
            ".global" if self.cursor.ahead(1).text.ends_with("ref") => {
                self.cursor.position += 2;
                outline.opaque.push(self.name()?);
                self.skip_statement()?;
            }
            ".global" | ".const" | ".shared" => {
                let declared = self.declarations()?.into_iter();
                outline.variables.extend(declared.map(|one| Declaration { is_extern, ..one }));
            }
            ".pragma" => self.skip_statement()?,
            _ if self.cursor.eat(".file") => outline.files.push(self.file()?),
            _ if self.cursor.eat(".address_size") => {
                let size = self.cursor.expect_kind(Kind::Number, "a number")?.text;
                if size != "64" {
                    return Err(self.error(size, "only 64-bit addresses are modelled"));
                }
            }
            _ if self.cursor.eat(".section") => {
                self.cursor.advance();
                self.block()?;
            }
            _ if self.cursor.eat(".alias") => {
                let alias = self.name()?;
                self.cursor.expect(",")?;
                outline.aliases.push((alias, self.name()?));
                self.cursor.expect(";")?;
            }
            written => {
                let error = self.cursor.expected("a function, a variable or a directive");
                return Err(error.suggesting(written, DIRECTIVES.iter().copied()));
            }
        }
        Ok(())
    }

    fn skip_statement(&mut self) -> Parsed<()> {
        while !self.cursor.at(";") && self.cursor.advance().kind.is_some() {}
        self.cursor.expect(";").map(drop)
    }

    fn file(&mut self) -> Parsed<(u32, String)> {
        let number = self.number()?;
        let mut path = unquote(self.cursor.expect_kind(Kind::Text, "a file's name")?.text);
        if let Some(name) = self.cursor.eat_kind(Kind::Text) {
            path = format!("{path}/{}", unquote(name.text));
        }
        while self.cursor.eat(",") {
            self.cursor.expect_kind(Kind::Number, "a time or a size")?;
        }
        Ok((number, path))
    }

    fn block(&mut self) -> Parsed<&'a str> {
        if let Some(unclosed) = self.cursor.eat_kind(Kind::Unclosed) {
            let last_line = unclosed.text.trim_end().lines().next_back().unwrap_or(unclosed.text);
            let error = self.error(last_line.trim_start(), "the file ends before a closing `}`");
            return Err(error.with_help("it may have been cut short"));
        }
        Ok(self.cursor.expect_kind(Kind::Block, "`{`")?.text)
    }

    fn function(&mut self) -> Parsed<Header<'a>> {
        let is_kernel = self.cursor.advance().text == ".entry";
        self.skip_attribute()?;
        let mut header = Header {
            is_kernel,
            results: if is_kernel { Vec::new() } else { self.parameters()? },
            symbol: self.name()?,
            parameters: self.parameters()?,
            ..Header::default()
        };
        while let Some(directive) = self.cursor.eat_kind(Kind::Directive) {
            self.function_directive(directive.text, &mut header)?;
        }
        if !self.cursor.eat(";") {
            header.body = Some(self.block()?);
        }
        Ok(header)
    }

    fn function_directive(&mut self, directive: &str, header: &mut Header) -> Parsed<()> {
        match directive {
            ".reqntid" => header.required_block = Some(self.extents()?),
            ".reqnctapercluster" => header.required_cluster = Some(self.extents()?),
            ".maxntid" => {
                header.max_threads = self.extents()?.into_iter().reduce(u32::saturating_mul);
            }
            ".maxclusterrank" => header.max_cluster = Some(self.number()?),
            ".maxnreg" => header.max_registers = Some(self.number()?),
            ".minnctapersm" => header.min_ctas = Some(self.number()?),
            // The rest only guide the assembler.
            ".maxnctapersm" | ".abi_preserve" | ".abi_preserve_control" => {
                self.number::<u32>()?;
            }
            ".noreturn" | ".explicitcluster" => {}
            ".pragma" => self.skip_statement()?,
            _ => return Err(self.error(directive, format!("`{directive}` is not modelled"))),
        }
        Ok(())
    }

    fn extents(&mut self) -> Parsed<[u32; 3]> {
        let start = self.cursor.peek().start;
        let given = self.several(Self::number)?;
        if given.len() > 3 || given.contains(&0) {
            return Err(self.error(self.text_from(start), "expected one to three sizes above 0"));
        }
        Ok(std::array::from_fn(|axis| given.get(axis).copied().unwrap_or(1)))
    }
}
