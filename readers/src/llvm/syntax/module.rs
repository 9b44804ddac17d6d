//! The top level of a module: variables, functions, attribute groups and metadata.

use super::parser::{Kind, Parser};
use super::*;
use crate::Input;
use crate::cursor::Parsed;

pub fn parse(input: &Input) -> Parsed<Module<'_>> {
    let mut parser = Parser::new(input)?;
    let mut module = Module::default();
    while !parser.cursor.at_end() {
        parser.item(&mut module)?;
    }
    Ok(module)
}

impl<'a> Parser<'a> {
    fn item(&mut self, module: &mut Module<'a>) -> Parsed<()> {
        let token = self.cursor.advance();
        match (token.kind, token.text) {
            (_, "define") => {
                let function = self.function()?;
                let span = function.span.clone();
                if module.functions.insert(function.name, function).is_some() {
                    return Err(self.cursor.input.error(span, "this function is defined twice"));
                }
            }
            (_, "attributes") => {
                let group = self.cursor.expect_kind(Kind::Hash, "a group such as `#0`")?.text;
                self.cursor.expect("=")?;
                self.cursor.expect("{")?;
                module.attribute_groups.insert(group, self.attributes(|_| false)?);
                self.cursor.expect("}")?;
            }
            (Some(Kind::Global), name) => self.global(module, &name[1..], token.span())?,
            (Some(Kind::Metadata), name) => {
                self.cursor.expect("=")?;
                module.nodes.define(&name[1..], self.metadata()?);
            }
            (Some(Kind::Local), _) => {
                self.cursor.expect("=")?;
                self.cursor.expect("type")?;
                self.ty()?;
            }
            (_, "declare") => _ = module.declarations.insert(self.declaration()?),
            (_, "source_filename" | "target" | "module" | "uselistorder" | "^") => self.skip_line(),
            (_, comdat) if comdat.starts_with('$') => self.skip_line(),
            _ => {
                self.cursor.position -= 1;
                return Err(self.cursor.expected("a function, a variable or metadata"));
            }
        }
        Ok(())
    }

    /// Only the name, since a call states its callee's type.
    fn declaration(&mut self) -> Parsed<&'a str> {
        self.attachments(false)?;
        self.attributes(Self::at_type)?;
        self.ty()?;
        let name = self.name(Kind::Global, "a function's name")?;
        self.skip_brackets()?;
        self.skip_line();
        Ok(name)
    }

    fn global(&mut self, module: &mut Module<'a>, name: &'a str, span: Range<usize>) -> Parsed<()> {
        self.cursor.expect("=")?;
        let at_keyword = |parser: &Self| {
            ["addrspace", "global", "constant", "alias"].contains(&parser.cursor.peek().text)
        };
        let linkage = self.attributes(at_keyword)?;
        let space = self.address_space()?;
        let is_known_to_host =
            find(&self.attributes(at_keyword)?, "externally_initialized").is_some();
        if self.cursor.eat("alias") {
            while !self.cursor.at_end() && !self.cursor.eat(",") {
                if self.cursor.at("(") {
                    self.skip_brackets()?
                } else {
                    self.cursor.advance().text
                };
            }
            let aliasee =
                if self.at_type() { self.typed()? } else { self.value(Ty::Pointer(space))? };
            module.aliases.insert(name, aliasee);
            self.skip_line();
            return Ok(());
        }
        if !self.cursor.eat("constant") {
            self.cursor.expect("global")?;
        }
        let ty = self.ty()?;
        let is_declared =
            ["external", "extern_weak"].iter().any(|key| find(&linkage, key).is_some());
        let initial = (!is_declared).then(|| self.value(ty.clone())).transpose()?;
        let mut align = None;
        while self.line_continues() {
            if self.cursor.advance().text == "align" {
                align = Some(self.alignment()?);
            }
        }
        module.globals.insert(name, Global { ty, space, align, initial, is_known_to_host, span });
        Ok(())
    }

    fn function(&mut self) -> Parsed<Function<'a>> {
        let linkage = self.attributes(Self::at_type)?;
        let result = self.ty()?;
        let name = self.cursor.expect_kind(Kind::Global, "a function's name")?;
        self.cursor.expect("(")?;
        let parameters = self.list(")", Self::parameter)?;
        let attributes = self.attributes(|_| false)?;
        let attachments = self.attachments(false)?;
        self.cursor.expect("{")?;
        let is_numbered = |name: &str| name.bytes().all(|byte| byte.is_ascii_digit());
        let entry = parameters.iter().flatten().filter(|each| is_numbered(each.name)).count();
        let mut blocks = vec![self.block(entry)?];
        while !self.cursor.eat("}") {
            if self.cursor.ahead(1).text != ":" {
                return Err(self.cursor.expected("a label or `}`"));
            }
            blocks.push(self.block(entry)?);
        }
        Ok(Function {
            name: &name.text[1..],
            is_kernel: ["amdgpu_kernel", "spir_kernel"]
                .iter()
                .any(|key| find(&linkage, key).is_some()),
            result,
            parameters: parameters.into_iter().flatten().collect(),
            attributes,
            attachments,
            blocks,
            span: name.span(),
        })
    }

    /// `None` for the dots of a variadic function.
    fn parameter(&mut self) -> Parsed<Option<Parameter<'a>>> {
        if self.cursor.eat("...") {
            return Ok(None);
        }
        let start = self.cursor.peek().start;
        let ty = self.ty()?;
        let attributes = self.attributes(|_| false)?;
        let name = self.cursor.eat_kind(Kind::Local).map_or("", |token| &token.text[1..]);
        Ok(Some(Parameter { ty, name, attributes, span: self.cursor.span_from(start) }))
    }
}
