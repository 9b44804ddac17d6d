//! The state of reading one test, and the pieces that all dialects share.

use std::ops::Range;

use hashbrown::HashMap;
use warpsift_ir::InputError;
use warpsift_models::litmus::{
    Address, Dialect, Instruction, Location, Op, Operator, Test, Thread,
};

use super::lexer::Kind;
use crate::Input;
use crate::cursor::{Cursor, Parsed, Token};

pub const COMPARISONS: [(&str, Operator); 6] = [
    ("==", Operator::Equal),
    ("!=", Operator::NotEqual),
    ("<", Operator::Less),
    ("<=", Operator::LessOrEqual),
    (">", Operator::Greater),
    (">=", Operator::GreaterOrEqual),
];

pub struct Reader<'a> {
    pub cursor: Cursor<'a, Kind>,
    pub test: Test,
    pub addresses: HashMap<&'a str, Address>,
}

/// A thread as the text names it: `P1` or `1`.
#[derive(Clone)]
pub struct ThreadName {
    pub number: u32,
    pub span: Range<usize>,
}

pub fn look_up<T: Copy>(table: &[(&str, T)], name: &str) -> Option<T> {
    table.iter().find(|(own, _)| *own == name).map(|&(_, meaning)| meaning)
}

impl<'a> Reader<'a> {
    /// Reads the heading.
    pub fn new(input: &'a Input) -> Parsed<Self> {
        let mut cursor = Cursor::new(input)?;
        let heading = cursor.advance();
        let mut words = heading.text.lines().next().unwrap_or("").split_whitespace();
        let first = words.next().unwrap_or("");
        let dialects =
            [("ptx", Dialect::Ptx), ("vulkan", Dialect::Vulkan), ("opencl", Dialect::OpenCl)];
        let dialect = look_up(&dialects, &first.to_lowercase()).ok_or_else(|| {
            let span = heading.start..heading.start + first.len();
            input.error(span, "a litmus test begins with `PTX`, `VULKAN` or `OPENCL`")
        })?;
        let name = words.next().unwrap_or("unnamed").to_owned();
        let (path, text) = (input.path.clone(), input.text.clone());
        let test = Test { name, dialect, path, text, ..Test::default() };
        Ok(Reader { cursor, test, addresses: HashMap::new() })
    }

    pub fn error(&self, span: Range<usize>, message: impl Into<String>) -> InputError {
        self.cursor.input.error(span, message)
    }

    pub fn word(&mut self, what: &str) -> Parsed<Token<'a, Kind>> {
        self.cursor.expect_kind(Kind::Word, what)
    }

    pub fn at_integer(&self) -> bool {
        self.cursor.at("-") || self.cursor.peek().kind == Some(Kind::Number)
    }

    pub fn integer(&mut self) -> Parsed<i32> {
        let sign = if self.cursor.eat("-") { -1 } else { 1 };
        let token = self.cursor.expect_kind(Kind::Number, "an integer")?;
        let parsed = match token.text.strip_prefix("0x") {
            Some(digits) => u32::from_str_radix(digits, 16),
            None => token.text.parse(),
        };
        let value = parsed.ok().map(|value| sign * i64::from(value));
        let value = value.filter(|&value| value >= i32::MIN.into()).map(|value| value as i32);
        value.ok_or_else(|| self.error(token.span(), "expected an integer that fits in 32 bits"))
    }

    pub fn at_thread_prefix(&self) -> bool {
        self.cursor.ahead(1).text == ":"
    }

    pub fn thread_name(&mut self) -> Parsed<ThreadName> {
        let text = self.cursor.peek().text;
        let number = text.strip_prefix('P').unwrap_or(text).parse();
        let number = number.map_err(|_| self.cursor.expected("a thread such as `P0`"))?;
        Ok(ThreadName { number, span: self.cursor.advance().span() })
    }

    pub fn thread(&self, name: &ThreadName) -> Parsed<usize> {
        let index = name.number as usize;
        let missing = || self.error(name.span.clone(), format!("there is no thread P{index}"));
        (index < self.test.threads.len()).then_some(index).ok_or_else(missing)
    }

    /// Reads `P0@LEVEL n, LEVEL n` into a new thread. Each level is a name and a position in
    /// [`Thread::place`]. Without a cluster a CTA is its own, and without a warp a thread is.
    pub fn thread_heading(&mut self, levels: &[(&str, usize)]) -> Parsed<()> {
        let (name, index) = (self.thread_name()?, self.test.threads.len());
        if name.number as usize != index {
            return Err(
                self.error(name.span, format!("expected P{index}: threads count up from P0"))
            );
        }
        if index == Test::MAX_THREADS {
            return Err(self.error(name.span, format!("a test has at most {index} threads")));
        }
        self.cursor.expect("@")?;
        let mut given = [None; 4];
        loop {
            let names: Vec<_> = levels.iter().map(|(name, _)| format!("`{name}`")).collect();
            let level = look_up(levels, self.cursor.peek().text).filter(|&at| given[at].is_none());
            let level = level.ok_or_else(|| self.cursor.expected(&names.join(" or ")))?;
            self.cursor.advance();
            given[level] = Some(self.integer()? as u32);
            if !self.cursor.eat(",") {
                break;
            }
        }
        let [device, cluster, cta, warp] = given;
        let cta =
            cta.ok_or_else(|| self.error(name.span, "this thread is in no CTA or workgroup"))?;
        let place =
            [device.unwrap_or(0), cluster.unwrap_or(!cta), cta, warp.unwrap_or(!(index as u32))];
        self.test.threads.push(Thread { name: format!("P{index}"), place, ..Thread::default() });
        Ok(())
    }

    pub fn register(&mut self, thread: usize, name: &str) -> usize {
        let thread = &mut self.test.threads[thread];
        let known = thread.registers.iter().position(|register| register.name == name);
        known.unwrap_or_else(|| thread.add_register(name))
    }

    /// A name that was not declared is a location that starts at zero.
    pub fn address(&mut self, name: Token<'a, Kind>) -> Parsed<Address> {
        match self.addresses.get(name.text) {
            Some(&address) => Ok(address),
            None => self.declare(name, None),
        }
    }

    pub fn declare(&mut self, name: Token<'a, Kind>, length: Option<usize>) -> Parsed<Address> {
        let first = self.test.locations.len();
        let address = Address { length: length.unwrap_or(1), ..Address::of(first) };
        if first.saturating_add(address.length) > Test::MAX_LOCATIONS {
            let message = format!("a test has at most {} locations", Test::MAX_LOCATIONS);
            return Err(self.error(name.span(), message));
        }
        self.test.locations.extend((0..address.length).map(|index| Location {
            name: length.map_or(name.text.to_owned(), |_| format!("{}[{index}]", name.text)),
            ..Location::default()
        }));
        self.name_address(name, address)
    }

    pub fn name_address(&mut self, name: Token<'a, Kind>, address: Address) -> Parsed<Address> {
        match self.addresses.insert(name.text, address) {
            Some(_) => Err(self.error(name.span(), format!("`{}` is declared twice", name.text))),
            None => Ok(address),
        }
    }

    /// Adds an instruction that was written from `start` to here, and gives its index.
    pub fn emit(&mut self, thread: usize, op: Op, start: usize) -> Parsed<usize> {
        let span = self.cursor.span_from(start);
        let code = &mut self.test.threads[thread].code;
        if code.len() == Test::MAX_INSTRUCTIONS {
            let message = format!("a thread has at most {} instructions", Test::MAX_INSTRUCTIONS);
            return Err(self.error(span, message));
        }
        code.push(Instruction { op, span });
        Ok(code.len() - 1)
    }
}
