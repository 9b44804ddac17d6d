//! Declarations of registers, parameters and variables.

use super::Parser;
use crate::cursor::Parsed;
use crate::ptx::lexer::Kind;
use crate::ptx::syntax::{Declaration, Storage};
use crate::ptx::types::{self, Ty};

const MAX_ALIGNMENT: usize = 1 << 20;
const MAX_DIMENSIONS: usize = 32;

impl<'a> Parser<'a> {
    /// A statement that declares one name or several.
    pub(super) fn declarations(&mut self) -> Parsed<Vec<Declaration<'a>>> {
        let common = self.specifiers()?;
        let declared = self.several(|parser| parser.declarator(common.clone()))?;
        self.cursor.expect(";")?;
        Ok(declared)
    }

    /// A list in parentheses, if there is one.
    pub(super) fn parameters(&mut self) -> Parsed<Vec<Declaration<'a>>> {
        if !self.cursor.eat("(") {
            return Ok(Vec::new());
        }
        self.until(")", |parser| {
            if !parser.cursor.at(".param") && !parser.cursor.at(".reg") {
                return Err(parser.cursor.expected("`.param`"));
            }
            let common = parser.specifiers()?;
            parser.declarator(common)
        })
    }

    /// `.managed` and `.unified` say who else can reach a variable, which changes nothing here.
    pub(super) fn skip_attribute(&mut self) -> Parsed<()> {
        if self.cursor.eat(".attribute") {
            self.cursor.expect("(")?;
            self.until(")", |parser| {
                parser.cursor.expect_kind(Kind::Directive, "an attribute")?;
                if parser.cursor.eat("(") {
                    parser.until(")", Self::term)?;
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    /// All that comes before the name.
    fn specifiers(&mut self) -> Parsed<Declaration<'a>> {
        let first = self.cursor.advance().text;
        let storage = match first {
            ".reg" => Storage::Register,
            ".param" => Storage::Param,
            ".local" => Storage::Local,
            ".shared" => Storage::Shared,
            _ => Storage::Global,
        };
        let (mut ty, mut vector, mut align, mut is_pointer) = (None, 1, None, false);
        self.skip_attribute()?;
        while let Some(token) = self.cursor.eat_kind(Kind::Directive) {
            match &token.text[1..] {
                // After `.ptr` these describe what is pointed at.
                "align" if is_pointer => drop(self.alignment()?),
                "global" | "const" | "shared" | "local" if is_pointer => {}
                "align" => align = Some(self.alignment()?),
                "ptr" => is_pointer = true,
                "v2" => vector = 2,
                "v4" => vector = 4,
                _ => ty = Some(self.declared_type(token.text)?),
            }
            self.skip_attribute()?;
        }
        Ok(Declaration {
            name: first,
            storage,
            ty: ty.ok_or_else(|| self.cursor.expected("a type"))?,
            vector,
            align,
            dimensions: Vec::new(),
            family: None,
            is_extern: false,
            is_constant: first == ".const",
            is_pointer,
            initialiser: None,
        })
    }

    fn declared_type(&self, written: &str) -> Parsed<Ty> {
        Ty::named(&written[1..]).ok_or_else(|| {
            let known = [types::PREDICATE, types::BITS, types::INTEGERS, types::FLOATS].concat();
            let error = self.error(written, format!("`{written}` is not a type that is modelled"));
            error.suggesting(&written[1..], known.into_iter().chain(["align"]))
        })
    }

    fn alignment(&mut self) -> Parsed<usize> {
        let written = self.cursor.peek().text;
        let align = self.number::<usize>()?;
        if !align.is_power_of_two() || align > MAX_ALIGNMENT {
            let message = format!("an alignment is a power of two, at most {MAX_ALIGNMENT}");
            return Err(self.error(written, message));
        }
        Ok(align)
    }

    fn declarator(&mut self, mut declared: Declaration<'a>) -> Parsed<Declaration<'a>> {
        declared.name = self.name()?;
        if declared.storage == Storage::Register {
            if self.cursor.eat("<") {
                declared.family = Some(self.number()?);
                self.cursor.expect(">")?;
            }
            return Ok(declared);
        }
        while declared.dimensions.len() < MAX_DIMENSIONS && self.cursor.eat("[") {
            declared.dimensions.push(if self.cursor.at("]") { 0 } else { self.size()? });
            self.cursor.expect("]")?;
        }
        if declared.storage == Storage::Global && self.cursor.eat("=") {
            let initialiser = self.term()?;
            if let Some(outermost @ 0) = declared.dimensions.first_mut() {
                *outermost = initialiser.elements().len();
            }
            declared.initialiser = Some(initialiser);
        }
        Ok(declared)
    }
}
