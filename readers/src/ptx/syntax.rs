//! What the parser gives. Every `&str` here is a slice of the input, and so knows its own place.

use std::ops::Range;

use warpsift_ir::InputError;

use super::types::{Literal, Ty};
use crate::Input;

/// A module with its function bodies still unread.
#[derive(Default)]
pub struct Outline<'a> {
    pub version: f32,
    pub target: &'a str,
    pub is_for_debugging: bool,
    pub files: Vec<(u32, String)>,
    pub variables: Vec<Declaration<'a>>,
    pub functions: Vec<Header<'a>>,
    /// A second name for a function, then its own.
    pub aliases: Vec<(&'a str, &'a str)>,
    /// Textures, samplers and surfaces.
    pub opaque: Vec<&'a str>,
}

impl<'a> Outline<'a> {
    /// Of the kernels that it defines.
    pub fn kernel_symbols(&self) -> impl Iterator<Item = &'a str> {
        let kernels = self.functions.iter().filter(|it| it.is_kernel && it.body.is_some());
        kernels.map(|kernel| kernel.symbol)
    }
}

#[derive(Default)]
pub struct Header<'a> {
    pub symbol: &'a str,
    pub is_kernel: bool,
    pub results: Vec<Declaration<'a>>,
    pub parameters: Vec<Declaration<'a>>,
    pub required_block: Option<[u32; 3]>,
    pub max_threads: Option<u32>,
    pub required_cluster: Option<[u32; 3]>,
    pub max_cluster: Option<u32>,
    pub max_registers: Option<u32>,
    /// On each multiprocessor.
    pub min_ctas: Option<u32>,
    /// With its braces.
    pub body: Option<&'a str>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Storage {
    Register,
    Param,
    Local,
    Shared,
    /// Constant memory too.
    Global,
}

#[derive(Clone)]
pub struct Declaration<'a> {
    pub name: &'a str,
    pub storage: Storage,
    pub ty: Ty,
    pub vector: usize,
    pub align: Option<usize>,
    /// Outermost first; 0 where the brackets are empty.
    pub dimensions: Vec<usize>,
    /// The `n` of `%r<n>`.
    pub family: Option<usize>,
    pub is_extern: bool,
    pub is_constant: bool,
    pub is_pointer: bool,
    pub initialiser: Option<Term<'a>>,
}

impl Declaration<'_> {
    pub fn element_bytes(&self) -> usize {
        self.ty.bytes() * self.vector
    }

    pub fn bytes(&self) -> usize {
        self.dimensions.iter().fold(self.element_bytes(), |bytes, &n| bytes.saturating_mul(n))
    }

    pub fn alignment(&self) -> usize {
        self.align.unwrap_or(1).max(self.element_bytes())
    }

    pub fn words(&self) -> usize {
        match self.storage {
            Storage::Register => self.ty.words() * self.vector,
            _ => self.bytes().div_ceil(4),
        }
    }
}

pub enum Statement<'a> {
    Instruction(Instruction<'a>),
    Label(&'a str),
    Declare(Box<Declaration<'a>>),
    Scope(Vec<Statement<'a>>),
    Location(Location<'a>),
    BranchTargets { name: &'a str, labels: Vec<&'a str> },
}

pub struct Instruction<'a> {
    pub text: &'a str,
    pub guard: Option<Term<'a>>,
    pub opcode: &'a str,
    /// The opcode with its qualifiers.
    pub mnemonic: &'a str,
    pub operands: Vec<Term<'a>>,
}

impl<'a> Instruction<'a> {
    pub fn qualifiers(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.mnemonic.split('.').skip(1).map(str::trim_ascii_end)
    }
}

/// A file's number, a line and a column.
pub type Position = [u32; 3];

pub struct Location<'a> {
    pub text: &'a str,
    pub position: Position,
    pub inlined_at: Option<Position>,
    /// The rest of its line.
    pub comment: &'a str,
}

#[derive(Clone, Debug)]
pub struct Term<'a> {
    pub text: &'a str,
    pub form: Form<'a>,
}

#[derive(Clone, Debug)]
pub enum Form<'a> {
    /// A name plus a constant.
    Name(&'a str, i64),
    Literal(Literal),
    /// `_`
    Sink,
    /// `!p`
    Not(Box<Term<'a>>),
    /// `-a`
    Minus(Box<Term<'a>>),
    /// `a|b`
    Pair(Box<[Term<'a>; 2]>),
    /// `{a, b}`, or the `(a, b)` of a call.
    List(Vec<Term<'a>>),
    /// `[a]` or `[map, {x, y}]`
    Address(Vec<Term<'a>>),
    /// `0xff00(a)`: the byte of an address with this index.
    ByteOf(usize, Box<Term<'a>>),
}

impl<'a> Term<'a> {
    /// The elements of a list, or else the term alone.
    pub fn elements(&self) -> &[Term<'a>] {
        match &self.form {
            Form::List(terms) => terms,
            _ => std::slice::from_ref(self),
        }
    }

    /// Both sides of `a|b`, or else the term alone.
    pub fn sides(&self) -> (&Term<'a>, Option<&Term<'a>>) {
        match &self.form {
            Form::Pair(pair) => (&pair[0], Some(&pair[1])),
            _ => (self, None),
        }
    }

    pub fn name(&self) -> Option<&'a str> {
        if let Form::Name(name, _) = self.form { Some(name) } else { None }
    }

    /// The name that an address starts from.
    pub fn base(&self) -> Option<&'a str> {
        if let Form::Address(terms) = &self.form { terms.first()?.name() } else { None }
    }
}

/// Visits every statement, those in nested scopes too.
pub fn walk<'a>(statements: &'a [Statement<'a>], visit: &mut impl FnMut(&'a Statement<'a>)) {
    for statement in statements {
        match statement {
            Statement::Scope(inner) => walk(inner, visit),
            _ => visit(statement),
        }
    }
}

/// Where a slice of the input lies in it.
pub fn span_of(input: &Input, part: &str) -> Range<usize> {
    let start = part.as_ptr().addr() - input.text.as_ptr().addr();
    start..start + part.len()
}

pub fn error_at(input: &Input, part: &str, message: impl Into<String>) -> InputError {
    input.error(span_of(input, part), message)
}
