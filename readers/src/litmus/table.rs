//! The table of the PTX and Vulkan dialects, with a column for each thread, and the instructions
//! that the two have in common.

use hashbrown::HashMap;
use warpsift_ir::Half;
use warpsift_models::litmus::{Access, Barrier, Dialect, Label, Op, Operator, Value};

use super::lexer::Kind;
use super::qualifiers::Qualifiers;
use super::reader::{Reader, look_up};
use crate::cursor::{Parsed, Token};

pub const ARITHMETIC: [(&str, Operator); 9] = [
    ("add", Operator::Add),
    ("sub", Operator::Sub),
    ("mul", Operator::Mul),
    ("div", Operator::Div),
    ("and", Operator::And),
    ("or", Operator::Or),
    ("xor", Operator::Xor),
    ("min", Operator::Min),
    ("max", Operator::Max),
];

const BRANCHES: [(&str, Operator); 6] = [
    ("beq", Operator::Equal),
    ("bne", Operator::NotEqual),
    ("blt", Operator::Less),
    ("ble", Operator::LessOrEqual),
    ("bgt", Operator::Greater),
    ("bge", Operator::GreaterOrEqual),
];

/// Reads the operands of one thread's instruction.
pub struct Cell<'r, 'a> {
    pub reader: &'r mut Reader<'a>,
    pub thread: usize,
    has_operand: bool,
    label: Option<Token<'a, Kind>>,
}

fn is_register(name: &str) -> bool {
    name.strip_prefix('r').is_some_and(|digits| digits.parse::<u32>().is_ok())
}

impl<'a> Reader<'a> {
    pub fn table(&mut self) -> Parsed<()> {
        self.columns()?;
        let mut labels = HashMap::new();
        let mut jumps = Vec::new();
        while !self.at_clauses() {
            for thread in 0..self.test.threads.len() {
                while self.cursor.ahead(1).text == ":" {
                    let label = self.word("a label")?;
                    self.cursor.advance();
                    if labels
                        .insert((thread, label.text), self.test.threads[thread].code.len())
                        .is_some()
                    {
                        return Err(self.error(label.span(), "this thread already has this label"));
                    }
                }
                jumps.extend(self.cell(thread)?);
                self.end_cell(thread + 1 == self.test.threads.len())?;
            }
        }
        for (thread, jump, label) in jumps {
            let missing =
                || self.error(label.span(), format!("P{thread} has no label `{}`", label.text));
            let &target = labels.get(&(thread, label.text)).ok_or_else(missing)?;
            self.test.threads[thread].aim(jump, target);
        }
        Ok(())
    }

    /// The row of thread names, and before it Vulkan's block of `ssw` lines.
    fn columns(&mut self) -> Parsed<()> {
        let is_vulkan = self.test.dialect == Dialect::Vulkan;
        let mut pairs = Vec::new();
        if is_vulkan && self.cursor.at("{") {
            self.block(|reader| {
                reader.cursor.expect("ssw")?;
                pairs.push((reader.thread_name()?, reader.thread_name()?));
                Ok(())
            })?;
        }
        let levels = match is_vulkan {
            true => [("sg", 3), ("wg", 2), ("qf", 1)],
            false => [("cta", 2), ("cluster", 1), ("gpu", 0)],
        };
        while self.test.threads.is_empty() || self.cursor.eat("|") {
            self.thread_heading(&levels)?;
        }
        for (first, second) in pairs {
            let pair = (self.thread(&first)?, self.thread(&second)?);
            if !self.test.system_order.contains(&pair) {
                self.test.system_order.push(pair);
            }
        }
        self.cursor.expect(";").map(drop)
    }

    fn end_cell(&mut self, is_last: bool) -> Parsed<()> {
        let (own, other) = if is_last { (";", "|") } else { ("|", ";") };
        if self.cursor.at(other) {
            let message = "a row needs one cell for each thread";
            return Err(self.error(self.cursor.peek().span(), message));
        }
        self.cursor.expect(own).map(drop)
    }

    /// If it holds a jump, gives its thread, its index and its label.
    fn cell(&mut self, thread: usize) -> Parsed<Option<(usize, usize, Token<'a, Kind>)>> {
        if self.cursor.at("|") || self.cursor.at(";") {
            return Ok(None);
        }
        let mut qualifiers = self.mnemonic()?;
        let start = qualifiers.opcode.start;
        let mut cell = Cell { reader: self, thread, has_operand: false, label: None };
        let (op, label) = (cell.instruction(&mut qualifiers)?, cell.label);
        qualifiers.finish()?;
        let index = self.emit(thread, op, start)?;
        Ok(label.map(|label| (thread, index, label)))
    }
}

impl Cell<'_, '_> {
    fn instruction(&mut self, qualifiers: &mut Qualifiers) -> Parsed<Op> {
        let opcode = qualifiers.opcode.text;
        if let Some(operator) = look_up(&ARITHMETIC, opcode) {
            return Ok(Op::Compute {
                to: self.register()?,
                operator,
                a: self.value()?,
                b: self.value()?,
            });
        }
        let jump = match look_up(&BRANCHES, opcode) {
            Some(operator) => Op::Jump { operator, a: self.value()?, b: self.value()?, target: 0 },
            None if opcode == "goto" => Op::goto(0),
            None if opcode == "ld" && qualifiers.is_empty() => {
                return Ok(Op::copy(self.register()?, self.value()?));
            }
            None if self.reader.test.dialect == Dialect::Vulkan => return self.vulkan(qualifiers),
            None => return self.ptx(qualifiers),
        };
        self.next_operand()?;
        self.label = Some(self.reader.word("a label")?);
        Ok(jump)
    }

    fn next_operand(&mut self) -> Parsed<()> {
        if std::mem::replace(&mut self.has_operand, true) {
            self.reader.cursor.expect(",")?;
        }
        Ok(())
    }

    fn named_register(&mut self, expected: &str) -> Parsed<usize> {
        if !is_register(self.reader.cursor.peek().text) {
            return Err(self.reader.cursor.expected(expected));
        }
        let name = self.reader.cursor.advance().text;
        Ok(self.reader.register(self.thread, name))
    }

    pub fn register(&mut self) -> Parsed<usize> {
        self.next_operand()?;
        self.named_register("a register such as `r0`")
    }

    pub fn value(&mut self) -> Parsed<Value> {
        self.next_operand()?;
        match self.reader.at_integer() {
            true => self.reader.integer().map(Value::Constant),
            false => self.named_register("a register or an integer").map(Value::Register),
        }
    }

    pub fn access(&mut self, label: Label) -> Parsed<Access> {
        self.next_operand()?;
        if is_register(self.reader.cursor.peek().text) {
            return Err(self.reader.cursor.expected("a location"));
        }
        let name = self.reader.word("a location")?;
        Ok(Access { address: self.reader.address(name)?, label })
    }

    /// `INSTANCE[, ID[, QUORUM]]`.
    pub fn barrier(&mut self, half: Half, label: Label) -> Parsed<Op> {
        self.next_operand()?;
        let instance = self.reader.integer()?;
        let mut optional = || self.reader.cursor.at(",").then(|| self.value()).transpose();
        let (id, quorum) = (optional()?.unwrap_or(Value::ZERO), optional()?);
        Ok(Op::Barrier(Barrier { half, id, quorum, ..Barrier::new(instance, label) }))
    }
}
