//! The syntax tree of a module. Names keep their quotes and lose their sigils.

mod constant;
mod instruction;
mod metadata;
mod module;
mod parser;

use std::ops::Range;

use hashbrown::{HashMap, HashSet};
use indexmap::IndexMap;
use warpsift_ir::{Order, Scope};

pub use metadata::{Metadata, Node, Nodes};
pub use module::parse;
pub use parser::unquote;

use super::types::Ty;

#[derive(Default)]
pub struct Module<'a> {
    pub globals: IndexMap<&'a str, Global<'a>>,
    /// Definitions only, in the order of the text.
    pub functions: IndexMap<&'a str, Function<'a>>,
    /// The names of the functions that are only declared.
    pub declarations: HashSet<&'a str>,
    pub aliases: HashMap<&'a str, Typed<'a>>,
    pub attribute_groups: HashMap<&'a str, Vec<Attribute<'a>>>,
    pub nodes: Nodes<'a>,
}

/// `key`, `key N`, `key(value)`, `"key"="value"`, or `#N` for a group.
#[derive(Clone)]
pub struct Attribute<'a> {
    pub key: &'a str,
    pub value: &'a str,
    /// The argument of `byval` or `byref`.
    pub ty: Option<Ty>,
}

pub fn find<'s, 'a>(attributes: &'s [Attribute<'a>], key: &str) -> Option<&'s Attribute<'a>> {
    attributes.iter().find(|attribute| attribute.key == key)
}

pub type Attachments<'a> = Vec<(&'a str, Metadata<'a>)>;

pub fn attached<'s, 'a>(
    attachments: &'s [(&'a str, Metadata<'a>)],
    kind: &str,
) -> Option<&'s Metadata<'a>> {
    attachments.iter().find(|(name, _)| *name == kind).map(|(_, metadata)| metadata)
}

pub struct Global<'a> {
    pub ty: Ty,
    pub space: u32,
    pub align: Option<usize>,
    /// `None` when another module defines it.
    pub initial: Option<Typed<'a>>,
    /// The host can name it, as a `__device__` or `__constant__` variable.
    pub is_known_to_host: bool,
    pub span: Range<usize>,
}

pub struct Function<'a> {
    pub name: &'a str,
    pub is_kernel: bool,
    pub result: Ty,
    pub parameters: Vec<Parameter<'a>>,
    pub attributes: Vec<Attribute<'a>>,
    pub attachments: Attachments<'a>,
    pub blocks: Vec<Block<'a>>,
    pub span: Range<usize>,
}

pub struct Parameter<'a> {
    pub ty: Ty,
    pub name: &'a str,
    pub attributes: Vec<Attribute<'a>>,
    pub span: Range<usize>,
}

pub struct Block<'a> {
    pub label: String,
    pub body: Vec<Instruction<'a, Operation<'a>>>,
    pub end: Instruction<'a, Terminator<'a>>,
}

pub struct Instruction<'a, K> {
    pub result: Option<&'a str>,
    pub kind: K,
    pub attachments: Attachments<'a>,
    pub span: Range<usize>,
}

pub struct Typed<'a> {
    pub ty: Ty,
    pub value: Expression<'a>,
    pub span: Range<usize>,
}

pub enum Expression<'a> {
    Local(&'a str),
    Global(&'a str),
    /// The words of a scalar.
    Bits(Vec<u32>),
    Zero,
    Undefined,
    Members(Vec<Typed<'a>>),
    Bytes(Vec<u8>),
    Splat(Box<Typed<'a>>),
    Computed(Box<Operation<'a>>),
    Metadata(Metadata<'a>),
}

pub enum Operation<'a> {
    Binary(&'a str, Typed<'a>, Typed<'a>),
    /// By its predicate.
    Compare(&'a str, Typed<'a>, Typed<'a>),
    Cast(&'a str, Typed<'a>, Ty),
    Negate(Typed<'a>),
    Freeze(Typed<'a>),
    Select([Typed<'a>; 3]),
    ExtractElement([Typed<'a>; 2]),
    InsertElement([Typed<'a>; 3]),
    Shuffle([Typed<'a>; 3]),
    ExtractValue(Typed<'a>, Vec<usize>),
    InsertValue([Typed<'a>; 2], Vec<usize>),
    ElementPointer {
        ty: Ty,
        base: Typed<'a>,
        indices: Vec<Typed<'a>>,
    },
    Alloca {
        ty: Ty,
        count: Option<Typed<'a>>,
        align: Option<usize>,
        space: u32,
    },
    Load(Ty, Typed<'a>, Manner),
    /// The value, then the pointer.
    Store([Typed<'a>; 2], Manner),
    /// The pointer, then the value.
    Update(&'a str, [Typed<'a>; 2], Manner),
    CompareExchange([Typed<'a>; 3], Manner),
    Fence(Manner),
    Phi(Ty, HashMap<&'a str, Typed<'a>>),
    Call(Call<'a>),
}

/// How memory is accessed.
#[derive(Clone, Copy)]
pub struct Manner {
    pub order: Order,
    pub scope: Scope,
    pub one_space: bool,
    pub acquires_only_if: Option<bool>,
    pub volatile: bool,
    pub align: Option<usize>,
}

impl Manner {
    pub const PLAIN: Manner = Manner {
        order: Order::Weak,
        scope: Scope::System,
        one_space: false,
        acquires_only_if: None,
        volatile: false,
        align: None,
    };

    pub fn aligned(align: usize) -> Self {
        Manner { align: Some(align), ..Self::PLAIN }
    }
}

pub struct Call<'a> {
    pub callee: Callee<'a>,
    pub result: Ty,
    pub result_attributes: Vec<Attribute<'a>>,
    pub arguments: Vec<(Typed<'a>, Vec<Attribute<'a>>)>,
}

pub enum Callee<'a> {
    Pointer(Typed<'a>),
    Assembly { text: String, constraints: String },
}

pub enum Terminator<'a> {
    Return(Option<Typed<'a>>),
    Jump(&'a str),
    Branch(Typed<'a>, [&'a str; 2]),
    Switch { value: Typed<'a>, default: &'a str, cases: Vec<(Typed<'a>, &'a str)> },
    Unreachable,
}

impl<'a> Operation<'a> {
    /// The name of the function, if this is a direct call.
    pub fn called(&self) -> Option<&'a str> {
        let Operation::Call(Call { callee: Callee::Pointer(callee), .. }) = self else {
            return None;
        };
        if let Expression::Global(name) = callee.value { Some(name) } else { None }
    }
}

impl<'a> Terminator<'a> {
    pub fn successors(&self) -> Vec<&'a str> {
        match self {
            Terminator::Return(_) | Terminator::Unreachable => Vec::new(),
            Terminator::Jump(label) => vec![label],
            Terminator::Branch(_, labels) => labels.to_vec(),
            Terminator::Switch { default, cases, .. } => {
                cases.iter().map(|case| case.1).chain([*default]).collect()
            }
        }
    }
}

impl Typed<'_> {
    /// The value of an integer literal of up to 64 bits, taken as signed.
    pub fn literal(&self) -> Option<i64> {
        let Ty::Int(bits @ 1..=64) = self.ty else { return None };
        let Expression::Bits(words) = &self.value else { return None };
        let value = words.iter().rev().fold(0, |high: u64, &word| high << 32 | u64::from(word));
        Some((value << (64 - bits)) as i64 >> (64 - bits))
    }
}
