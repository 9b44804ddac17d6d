//! The statements of a function.

use super::Parser;
use crate::Input;
use crate::cursor::{Cursor, Parsed};
use crate::ptx::lexer::Kind;
use crate::ptx::syntax::{Instruction, Location, Position, Statement, error_at, span_of};

const MAX_STATEMENTS: usize = 8_000_000;
const DIRECTIVES: [&str; 7] = [".reg", ".param", ".local", ".shared", ".global", ".loc", ".pragma"];

/// Parses a slice of the input that runs from a brace to its partner.
pub fn body<'a>(input: &'a Input, text: &str) -> Parsed<Vec<Statement<'a>>> {
    // The simulator would refuse it too, but only once it had been read and lowered.
    if text.bytes().filter(|&byte| byte == b';').count() > MAX_STATEMENTS {
        let message =
            format!("this function has more statements than the limit of {MAX_STATEMENTS}");
        return Err(error_at(input, &text[..1], message));
    }
    let cursor = Cursor::within(input, span_of(input, text))?;
    Parser { cursor, in_inline_assembly: false }.scope()
}

impl<'a> Parser<'a> {
    fn scope(&mut self) -> Parsed<Vec<Statement<'a>>> {
        self.cursor.enter()?;
        self.cursor.expect("{")?;
        let mut statements = Vec::new();
        loop {
            self.follow_inline_assembly();
            if self.cursor.eat("}") {
                break;
            }
            self.statement(&mut statements)?;
        }
        self.cursor.leave();
        Ok(statements)
    }

    /// Reads the comments that compilers put round inline assembly.
    fn follow_inline_assembly(&mut self) {
        let gap = self.cursor.span_from(0).end..self.cursor.peek().start;
        let comments = self.cursor.input.text.get(gap).unwrap_or_default();
        if comments.len() > "// inline asm".len()
            && let Some(at) = comments.rfind(" inline asm")
        {
            self.in_inline_assembly = comments[..at].ends_with("// begin");
        }
    }

    fn statement(&mut self, statements: &mut Vec<Statement<'a>>) -> Parsed<()> {
        let token = self.cursor.peek();
        match token.text {
            ".loc" => {
                let location = self.location()?;
                // Triton counts lines up inside inline assembly (R2).
                if !self.in_inline_assembly {
                    statements.push(Statement::Location(location));
                }
            }
            ".reg" | ".param" | ".local" | ".shared" | ".global" | ".const" => {
                let declared = self.declarations()?.into_iter();
                statements.extend(declared.map(|one| Statement::Declare(Box::new(one))));
            }
            ".pragma" | ";" => self.skip_statement()?,
            "{" => statements.push(Statement::Scope(self.scope()?)),
            _ if token.kind == Some(Kind::Directive) => {
                return Err(self.cursor.expected("a statement").suggesting(token.text, DIRECTIVES));
            }
            _ if self.cursor.ahead(1).text == ":" => statements.extend(self.labelled()?),
            _ => statements.push(Statement::Instruction(self.instruction()?)),
        }
        Ok(())
    }

    fn labelled(&mut self) -> Parsed<Option<Statement<'a>>> {
        let name = self.name()?;
        self.cursor.expect(":")?;
        if self.cursor.eat(".branchtargets") {
            let labels = self.until(";", Self::name)?;
            return Ok(Some(Statement::BranchTargets { name, labels }));
        }
        // An indirect call's own arguments say all that these do.
        if self.cursor.at(".callprototype") || self.cursor.at(".calltargets") {
            return self.skip_statement().map(|()| None);
        }
        Ok(Some(Statement::Label(name)))
    }

    fn position(&mut self) -> Parsed<Position> {
        Ok([self.number()?, self.number()?, self.number()?])
    }

    fn location(&mut self) -> Parsed<Location<'a>> {
        let start = self.cursor.advance().start;
        let position = self.position()?;
        let mut inlined_at = None;
        while self.cursor.eat(",") {
            if self.cursor.eat("inlined_at") {
                inlined_at = Some(self.position()?);
            } else {
                self.cursor.expect("function_name")?;
                self.cursor.advance();
                if self.cursor.eat("+") {
                    self.number::<u64>()?;
                }
            }
        }
        let text = self.text_from(start);
        let gap = self.cursor.input.text.get(start + text.len()..self.cursor.peek().start);
        let comment = gap.and_then(|gap| gap.lines().next()).unwrap_or_default();
        Ok(Location { text, position, inlined_at, comment })
    }

    fn instruction(&mut self) -> Parsed<Instruction<'a>> {
        let start = self.cursor.peek().start;
        let guard = if self.cursor.eat("@") { Some(self.term()?) } else { None };
        let word = self.cursor.expect_kind(Kind::Word, "an instruction")?;
        while self.cursor.eat_kind(Kind::Directive).is_some() {}
        let mnemonic = self.text_from(word.start);
        let opcode = word.text.split('.').next().unwrap_or(word.text);
        let operand = if opcode == "call" { Self::call_operand } else { Self::term };
        let operands = self.until(";", operand)?;
        Ok(Instruction { text: self.text_from(start), guard, opcode, mnemonic, operands })
    }
}
