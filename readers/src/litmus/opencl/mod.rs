//! The OpenCL dialect: a C function for each thread, lowered as it is read.
//!
//! Operands are evaluated from left to right. A pointer is a parameter, perhaps with an offset;
//! one kept in a variable or in memory is an error.

mod calls;
mod expressions;

use hashbrown::HashMap;
use warpsift_models::litmus::{Address, Op, Operator, Tag, Value};

use super::lexer::Kind;
use super::reader::Reader;
use crate::cursor::Parsed;

const TYPES: [&str; 13] = [
    "int",
    "uint",
    "unsigned",
    "bool",
    "atomic_int",
    "atomic_uint",
    "atomic_flag",
    "volatile",
    "const",
    "global",
    "__global",
    "local",
    "__local",
];

/// The number that a condition sees if it names a pointer parameter.
const FIRST_ADDRESS: i32 = 0x1000;

/// Lowers one thread's function.
struct Body<'r, 'a> {
    reader: &'r mut Reader<'a>,
    thread: usize,
    pointers: HashMap<&'a str, Address>,
    variables: HashMap<&'a str, usize>,
    /// Each barrier label's instance, for all threads.
    instances: &'r mut HashMap<&'a str, i32>,
    /// The label of the statement being read.
    label: Option<&'a str>,
    /// Where the statement being read begins.
    start: usize,
    /// For each loop around that statement: its head, and its `break` jumps.
    loops: Vec<(usize, Vec<usize>)>,
}

impl<'a> Reader<'a> {
    pub fn eat_type(&mut self) -> bool {
        let follows_type =
            self.cursor.ahead(1).kind == Some(Kind::Word) || self.cursor.ahead(1).text == "*";
        follows_type && TYPES.iter().any(|name| self.cursor.eat(name))
    }

    pub fn functions(&mut self) -> Parsed<()> {
        let mut instances = HashMap::new();
        let mut atomic = Vec::new();
        while self.test.threads.is_empty() || !self.at_clauses() {
            let thread = self.test.threads.len();
            self.thread_heading(&[("wg", 2), ("dev", 0)])?;
            let pointers = self.parameters(thread, &mut atomic)?;
            let (variables, instances, loops) = (HashMap::new(), &mut instances, Vec::new());
            Body {
                reader: self,
                thread,
                pointers,
                variables,
                instances,
                label: None,
                start: 0,
                loops,
            }
            .block()?;
        }
        for (index, location) in self.test.locations.iter_mut().enumerate() {
            location.label = location.label.with_if(!atomic.contains(&index), Tag::PlainLocation);
        }
        Ok(())
    }

    /// Gives the locations their regions, and lists in `atomic` those of an atomic type.
    fn parameters(
        &mut self,
        thread: usize,
        atomic: &mut Vec<usize>,
    ) -> Parsed<HashMap<&'a str, Address>> {
        let mut pointers = HashMap::new();
        self.cursor.expect("(")?;
        while !self.cursor.eat(")") {
            if !pointers.is_empty() {
                self.cursor.expect(",")?;
            }
            let start = self.cursor.peek().start;
            while self.eat_type() {}
            let type_span = self.cursor.span_from(start);
            self.cursor.expect("*")?;
            let name = self.word("a parameter")?;
            let address = self.address(name)?;
            let says = |word: &str| self.cursor.input.text[type_span.clone()].contains(word);
            let (is_global, is_local) = (says("global"), says("local"));
            let elements = address.location..address.location + address.length;
            atomic.extend(elements.clone().filter(|_| says("atomic")));
            for location in &mut self.test.locations[elements] {
                location.label =
                    location.label.with_if(is_global, Tag::Global).with_if(is_local, Tag::Local);
            }
            let register = self.register(thread, name.text);
            self.test.threads[thread].registers[register].initial =
                FIRST_ADDRESS + 4 * address.location as i32;
            pointers.insert(name.text, address);
        }
        Ok(pointers)
    }
}

impl Body<'_, '_> {
    fn emit(&mut self, op: Op) -> Parsed<usize> {
        self.reader.emit(self.thread, op, self.start)
    }

    fn temporary(&mut self) -> usize {
        self.reader.test.threads[self.thread].add_register("")
    }

    fn here(&self) -> usize {
        self.reader.test.threads[self.thread].code.len()
    }

    /// A jump that [`Self::land`] will aim.
    fn jump_if(&mut self, operator: Operator, a: Value) -> Parsed<usize> {
        self.emit(Op::Jump { operator, a, b: Value::ZERO, target: 0 })
    }

    fn land(&mut self, jump: usize) {
        let here = self.here();
        self.reader.test.threads[self.thread].aim(jump, here);
    }

    fn block(&mut self) -> Parsed<()> {
        self.reader.cursor.expect("{")?;
        while !self.reader.cursor.eat("}") {
            self.statement()?;
        }
        Ok(())
    }

    fn statement(&mut self) -> Parsed<()> {
        let cursor = &mut self.reader.cursor;
        cursor.enter()?;
        self.label =
            (cursor.ahead(1).text == ":").then(|| [cursor.advance(), cursor.advance()][0].text);
        self.start = cursor.peek().start;
        match cursor.peek().text {
            "{" => self.block()?,
            "if" => self.if_statement()?,
            "while" => self.while_statement()?,
            _ => {
                self.simple_statement()?;
                self.reader.cursor.expect(";")?;
            }
        }
        self.reader.cursor.leave();
        Ok(())
    }

    fn simple_statement(&mut self) -> Parsed<()> {
        let first = self.reader.cursor.peek();
        match first.text {
            ";" => Ok(()),
            "break" | "continue" => {
                self.reader.cursor.advance();
                let jump = self.emit(Op::goto(self.loops.last().map_or(0, |(head, _)| *head)))?;
                let outside = || self.reader.error(first.span(), "this is not inside a loop");
                let (_, breaks) = self.loops.last_mut().ok_or_else(outside)?;
                breaks.extend((first.text == "break").then_some(jump));
                Ok(())
            }
            _ if self.reader.eat_type() => self.declaration(),
            _ => self.expression_statement(),
        }
    }

    /// Reads a keyword and `(CONDITION)`, and gives the jump taken when that is false.
    fn guard(&mut self) -> Parsed<usize> {
        self.reader.cursor.advance();
        self.reader.cursor.expect("(")?;
        let condition = self.number()?;
        self.reader.cursor.expect(")")?;
        self.jump_if(Operator::Equal, condition)
    }

    fn if_statement(&mut self) -> Parsed<()> {
        let mut skip = self.guard()?;
        self.statement()?;
        if self.reader.cursor.eat("else") {
            let past_else = self.emit(Op::goto(0))?;
            self.land(std::mem::replace(&mut skip, past_else));
            self.statement()?;
        }
        self.land(skip);
        Ok(())
    }

    fn while_statement(&mut self) -> Parsed<()> {
        let head = self.here();
        let exit = self.guard()?;
        self.loops.push((head, vec![exit]));
        self.statement()?;
        self.emit(Op::goto(head))?;
        self.loops.pop().into_iter().flat_map(|(_, exits)| exits).for_each(|exit| self.land(exit));
        Ok(())
    }

    fn declaration(&mut self) -> Parsed<()> {
        while self.reader.eat_type() {}
        loop {
            let name = self.reader.word("the name of an integer variable")?;
            let register = self.reader.register(self.thread, name.text);
            self.variables.insert(name.text, register);
            if self.reader.cursor.eat("=") {
                let value = self.number()?;
                self.emit(Op::copy(register, value))?;
            }
            if !self.reader.cursor.eat(",") {
                return Ok(());
            }
        }
    }
}
