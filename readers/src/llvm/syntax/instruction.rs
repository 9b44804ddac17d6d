//! Instructions, and the blocks that they form.

use warpsift_ir::{Order, Scope};

use super::parser::{Kind, Parser};
use super::*;
use crate::cursor::Parsed;

pub const BINARY: [&str; 18] = [
    "add", "sub", "mul", "udiv", "sdiv", "urem", "srem", "shl", "lshr", "ashr", "and", "or", "xor",
    "fadd", "fsub", "fmul", "fdiv", "frem",
];
#[rustfmt::skip]
pub const CASTS: [&str; 14] = [
    "trunc", "zext", "sext", "fptrunc", "fpext", "fptoui", "fptosi", "uitofp", "sitofp",
    "ptrtoint", "ptrtoaddr", "inttoptr", "bitcast", "addrspacecast",
];
/// Each only lets an optimiser assume more, so the plain operation is always a right answer.
#[rustfmt::skip]
const FLAGS: [&str; 20] = [
    "nuw", "nsw", "nusw", "exact", "disjoint", "nneg", "samesign", "inbounds", "weak", "fast",
    "nnan", "ninf", "nsz", "arcp", "contract", "afn", "reassoc", "tail", "musttail", "notail",
];
const TERMINATORS: [&str; 4] = ["ret", "br", "switch", "unreachable"];

impl<'a> Parser<'a> {
    /// `unnamed` is the number that the block takes if it has no label.
    pub fn block(&mut self, unnamed: usize) -> Parsed<Block<'a>> {
        let mut label = unnamed.to_string();
        if self.cursor.ahead(1).text == ":" {
            label = self.cursor.advance().text.to_owned();
            self.cursor.advance();
        }
        let mut body = Vec::new();
        while !TERMINATORS.contains(&self.cursor.peek().text) {
            if self.cursor.peek().text.starts_with("#dbg_") {
                self.cursor.advance();
                self.skip_brackets()?;
            } else {
                body.push(self.instruction(Self::operation)?);
            }
        }
        Ok(Block { label, body, end: self.instruction(Self::terminator)? })
    }

    fn instruction<K>(&mut self, parse: fn(&mut Self) -> Parsed<K>) -> Parsed<Instruction<'a, K>> {
        let start = self.cursor.peek().start;
        let result = self.cursor.eat_kind(Kind::Local).map(|token| &token.text[1..]);
        if result.is_some() {
            self.cursor.expect("=")?;
        }
        let kind = parse(self)?;
        let span = self.cursor.span_from(start);
        Ok(Instruction { result, kind, span, attachments: self.attachments(true)? })
    }

    pub fn skip_flags(&mut self) -> Parsed<()> {
        while FLAGS.contains(&self.cursor.peek().text) {
            self.cursor.advance();
        }
        if self.cursor.eat("inrange") {
            self.skip_brackets()?;
        }
        Ok(())
    }

    fn terminator(&mut self) -> Parsed<Terminator<'a>> {
        Ok(match self.cursor.advance().text {
            "ret" if self.cursor.eat("void") => Terminator::Return(None),
            "ret" => Terminator::Return(Some(self.typed()?)),
            "br" if self.cursor.at("label") => Terminator::Jump(self.label()?),
            "br" => Terminator::Branch(self.typed()?, [self.next_label()?, self.next_label()?]),
            "switch" => {
                let (value, default) = (self.typed()?, self.next_label()?);
                self.cursor.expect("[")?;
                let mut cases = Vec::new();
                while !self.cursor.eat("]") {
                    cases.push((self.typed()?, self.next_label()?));
                }
                Terminator::Switch { value, default, cases }
            }
            _ => Terminator::Unreachable,
        })
    }

    fn label(&mut self) -> Parsed<&'a str> {
        self.cursor.expect("label")?;
        self.name(Kind::Local, "a label")
    }

    fn next_label(&mut self) -> Parsed<&'a str> {
        self.cursor.expect(",")?;
        self.label()
    }

    fn operation(&mut self) -> Parsed<Operation<'a>> {
        self.skip_flags()?;
        let token = self.cursor.expect_kind(Kind::Word, "an instruction")?;
        self.skip_flags()?;
        Ok(match token.text {
            opcode if BINARY.contains(&opcode) => {
                self.pair().map(|(a, b)| Operation::Binary(opcode, a, b))?
            }
            opcode if CASTS.contains(&opcode) => self.cast(opcode)?,
            "icmp" | "fcmp" => {
                let predicate = self.cursor.expect_kind(Kind::Word, "a predicate")?.text;
                self.pair().map(|(a, b)| Operation::Compare(predicate, a, b))?
            }
            "fneg" => Operation::Negate(self.typed()?),
            "freeze" => Operation::Freeze(self.typed()?),
            "select" => Operation::Select(self.typed_list()?),
            "extractelement" => Operation::ExtractElement(self.typed_list()?),
            "insertelement" => Operation::InsertElement(self.typed_list()?),
            "shufflevector" => Operation::Shuffle(self.typed_list()?),
            "extractvalue" => Operation::ExtractValue(self.typed()?, self.more(Self::number)?),
            "insertvalue" => Operation::InsertValue(self.typed_list()?, self.more(Self::number)?),
            "getelementptr" => self.element_pointer()?,
            "alloca" => self.alloca()?,
            "load" | "store" | "atomicrmw" | "cmpxchg" => self.access(token.text)?,
            "fence" => Operation::Fence(self.manner(true, false)?),
            "phi" => self.phi()?,
            "call" => Operation::Call(self.call()?),
            other => {
                let message = format!("the instruction `{other}` is not modelled");
                let error = self.cursor.input.error(token.span(), message);
                let common = ["load", "store", "fence", "call", "select", "getelementptr"];
                return Err(error.suggesting(other, BINARY.into_iter().chain(CASTS).chain(common)));
            }
        })
    }

    /// Two operands whose type is written once.
    fn pair(&mut self) -> Parsed<(Typed<'a>, Typed<'a>)> {
        let first = self.typed()?;
        self.cursor.expect(",")?;
        let second = self.value(first.ty.clone())?;
        Ok((first, second))
    }

    fn more<T>(&mut self, item: fn(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        std::iter::from_fn(|| self.eat_operand_comma().then(|| item(self))).collect()
    }

    /// Takes a comma if `word` follows it.
    fn at_option(&mut self, word: &str) -> bool {
        self.cursor.ahead(1).text == word && self.cursor.eat(",")
    }

    fn align_option(&mut self) -> Parsed<Option<usize>> {
        (self.at_option("align") && self.cursor.eat("align")).then(|| self.alignment()).transpose()
    }

    pub fn cast(&mut self, opcode: &'a str) -> Parsed<Operation<'a>> {
        let value = self.typed()?;
        self.cursor.expect("to")?;
        Ok(Operation::Cast(opcode, value, self.ty()?))
    }

    pub fn element_pointer(&mut self) -> Parsed<Operation<'a>> {
        let ty = self.ty()?;
        self.cursor.expect(",")?;
        Ok(Operation::ElementPointer { ty, base: self.typed()?, indices: self.more(Self::typed)? })
    }

    fn alloca(&mut self) -> Parsed<Operation<'a>> {
        let ty = self.ty()?;
        let count = self.eat_operand_comma().then(|| self.typed()).transpose()?;
        let align = self.align_option()?;
        let space = if self.at_option("addrspace") { self.address_space()? } else { 0 };
        Ok(Operation::Alloca { ty, count, align, space })
    }

    fn access(&mut self, opcode: &str) -> Parsed<Operation<'a>> {
        let atomic = self.cursor.eat("atomic");
        let volatile = self.cursor.eat("volatile");
        Ok(match opcode {
            "load" => {
                let ty = self.ty()?;
                self.cursor.expect(",")?;
                Operation::Load(ty, self.typed()?, self.manner(atomic, volatile)?)
            }
            "store" => Operation::Store(self.typed_list()?, self.manner(atomic, volatile)?),
            "cmpxchg" => {
                let operands = self.typed_list()?;
                let mut manner = self.manner(true, volatile)?;
                let on_failure = self.order()?;
                let on_success = manner.order.acquires();
                manner.acquires_only_if =
                    (on_success != on_failure.acquires()).then_some(on_success);
                manner.order = match (manner.order, on_failure) {
                    (Order::Relaxed, order) | (_, order @ Order::SeqCst) => order,
                    (Order::Release, Order::Acquire) => Order::AcqRel,
                    (order, _) => order,
                };
                Operation::CompareExchange(
                    operands,
                    Manner { align: self.align_option()?, ..manner },
                )
            }
            _ => {
                self.cursor.eat("elementwise");
                let op = self.cursor.expect_kind(Kind::Word, "an atomic operation")?.text;
                Operation::Update(op, self.typed_list()?, self.manner(true, volatile)?)
            }
        })
    }

    fn manner(&mut self, atomic: bool, volatile: bool) -> Parsed<Manner> {
        let mut manner = Manner { volatile, ..Manner::PLAIN };
        if atomic {
            if self.cursor.eat("syncscope") {
                (manner.scope, manner.one_space) = self.parenthesised(Self::scope)?;
            }
            manner.order = self.order()?;
        }
        manner.align = self.align_option()?;
        Ok(manner)
    }

    /// G2, G3. No modelled chip has clusters, so that scope is the device's.
    fn scope(&mut self) -> Parsed<(Scope, bool)> {
        let start = self.cursor.peek().start;
        let name = self.text()?;
        let one_space = name.strip_suffix("one-as").map(|scope| scope.trim_end_matches('-'));
        let scope = match one_space.unwrap_or(&name) {
            "singlethread" => Scope::Thread,
            "wavefront" => Scope::Warp,
            "workgroup" => Scope::Cta,
            "cluster" | "agent" => Scope::Device,
            "" => Scope::System,
            _ => {
                return Err(self.error_from(start, "AMD GPUs have no such scope").with_help(
                    "use `singlethread`, `wavefront`, `workgroup` or `agent`, or no scope for the system",
                ));
            }
        };
        Ok((scope, one_space.is_some()))
    }

    fn order(&mut self) -> Parsed<Order> {
        let order = match self.cursor.peek().text {
            "monotonic" => Order::Relaxed,
            // It is atomic but never synchronises, so as `monotonic` it would hide races.
            "unordered" => {
                let error = self
                    .cursor
                    .input
                    .error(self.cursor.peek().span(), "`unordered` is not modelled");
                return Err(
                    error.with_help("write `monotonic` if the access may pair with a fence")
                );
            }
            "acquire" => Order::Acquire,
            "release" => Order::Release,
            "acq_rel" => Order::AcqRel,
            "seq_cst" => Order::SeqCst,
            _ => return Err(self.cursor.expected("a memory order")),
        };
        self.cursor.advance();
        Ok(order)
    }

    fn phi(&mut self) -> Parsed<Operation<'a>> {
        let ty = self.ty()?;
        let mut incoming = HashMap::new();
        while incoming.is_empty() || self.eat_operand_comma() {
            self.cursor.expect("[")?;
            let value = self.value(ty.clone())?;
            self.cursor.expect(",")?;
            incoming.insert(self.name(Kind::Local, "a label")?, value);
            self.cursor.expect("]")?;
        }
        Ok(Operation::Phi(ty, incoming))
    }

    fn call(&mut self) -> Parsed<Call<'a>> {
        let result_attributes = self.attributes(Self::at_type)?;
        let result = self.ty()?;
        if self.cursor.at("(") {
            self.skip_brackets()?;
        }
        let callee = if self.cursor.eat("asm") {
            while self.cursor.eat_kind(Kind::Word).is_some() {}
            let text = self.text()?;
            self.cursor.expect(",")?;
            Callee::Assembly { text, constraints: self.text()? }
        } else {
            let space = find(&result_attributes, "addrspace").and_then(|it| it.value.parse().ok());
            Callee::Pointer(self.value(Ty::Pointer(space.unwrap_or(0)))?)
        };
        self.cursor.expect("(")?;
        let arguments = self.list(")", Self::argument)?;
        self.attributes(|parser| !parser.line_continues())?;
        // Operand bundles carry assumptions and convergence tokens.
        if self.cursor.at("[") {
            self.skip_brackets()?;
        }
        Ok(Call { callee, result, result_attributes, arguments })
    }

    fn argument(&mut self) -> Parsed<(Typed<'a>, Vec<Attribute<'a>>)> {
        let start = self.cursor.peek().start;
        if self.cursor.eat("metadata") {
            let value = Expression::Metadata(self.metadata_operand()?);
            return Ok((
                Typed { ty: Ty::Void, value, span: self.cursor.span_from(start) },
                Vec::new(),
            ));
        }
        let ty = self.ty()?;
        let attributes = self.attributes(Self::at_value)?;
        Ok((self.value(ty)?, attributes))
    }
}
