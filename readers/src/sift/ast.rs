//! A scenario as it is written. Names borrow the input's text.

use std::ops::Range;

use warpsift_ir::NoteClass;

use super::Expect;

pub type Span = Range<usize>;

#[derive(Clone, Copy, Debug)]
pub struct Name<'a> {
    pub text: &'a str,
    pub start: usize,
}

impl Name<'_> {
    pub fn span(&self) -> Span {
        self.start..self.start + self.text.len()
    }
}

#[derive(Default)]
pub struct Scenario<'a> {
    /// Built-in names, or paths in quotes.
    pub targets: Vec<Name<'a>>,
    pub options: Vec<Choice<'a>>,
    pub rows: Vec<Row<'a>>,
    pub expectations: Vec<Expectation<'a>>,
    pub body: Vec<Statement<'a>>,
}

/// `name = a | b`.
pub struct Choice<'a> {
    pub name: Name<'a>,
    pub values: Vec<Name<'a>>,
}

/// A `case` line.
#[derive(Default)]
pub struct Row<'a> {
    pub title: &'a str,
    pub choices: Vec<Choice<'a>>,
    pub strict: bool,
    pub expected: Vec<Expect>,
}

pub struct Expectation<'a> {
    pub claims: Vec<Expect>,
    pub when: Option<Expr<'a>>,
    pub otherwise: bool,
}

pub struct Statement<'a> {
    pub kind: StatementKind<'a>,
    pub span: Span,
}

pub type Block<'a> = Vec<Statement<'a>>;

pub enum StatementKind<'a> {
    Let(Let<'a>),
    Const(Name<'a>, Expr<'a>),
    Memory(Box<Declaration<'a>>),
    /// With an operator for `+=` and its kin.
    Assign(Expr<'a>, Option<Binary>, Expr<'a>),
    /// `barrier` and `fence` statements are calls too.
    Call(Call<'a>),
    Assert(Expr<'a>, Option<&'a str>),
    If(Expr<'a>, Block<'a>, Block<'a>),
    For(Box<For<'a>>),
    /// `loop` has no condition.
    While(Option<Expr<'a>>, Block<'a>),
    Spin(Option<Let<'a>>, Expr<'a>),
    Break,
    Continue,
    Return(Option<Expr<'a>>),
    Exit,
    Function(Function<'a>),
    /// With a shape, it is also launched.
    Kernel(Function<'a>, Vec<Attribute<'a>>),
    Launch(Call<'a>, Vec<Attribute<'a>>),
    Set(Name<'a>, Expr<'a>),
    Strict,
    Exhaustive,
    Allow(NoteClass),
    Deny(NoteClass),
}

pub struct Let<'a> {
    pub names: Vec<Name<'a>>,
    pub ty: Option<Shape<'a>>,
    pub value: Expr<'a>,
}

/// `global`, `shared` or `local`.
pub struct Declaration<'a> {
    pub space: warpsift_ir::Space,
    pub name: Name<'a>,
    pub volatile: Option<Expr<'a>>,
    pub shape: Shape<'a>,
    pub initial: Option<Expr<'a>>,
}

/// `i32[2][64]`.
pub struct Shape<'a> {
    pub element: Name<'a>,
    pub dims: Vec<Expr<'a>>,
}

pub struct For<'a> {
    pub variable: Name<'a>,
    /// A list, or the start of a range.
    pub from: Expr<'a>,
    pub to: Option<Expr<'a>>,
    pub step: Option<Expr<'a>>,
    pub body: Block<'a>,
}

pub struct Function<'a> {
    pub name: Name<'a>,
    pub parameters: Vec<Parameter<'a>>,
    pub body: Block<'a>,
}

pub struct Parameter<'a> {
    pub name: Name<'a>,
    /// `restrict` or `scoped`, with its condition.
    pub restrict_scope: Option<Attribute<'a>>,
    pub ty: Option<Name<'a>>,
}

/// `grid 2`, or a flag, whose value is its condition.
pub struct Attribute<'a> {
    pub name: Name<'a>,
    pub value: Expr<'a>,
}

pub struct Call<'a> {
    pub name: Name<'a>,
    pub positional: Vec<Expr<'a>>,
    pub named: Vec<Attribute<'a>>,
}

pub struct Expr<'a> {
    pub kind: ExprKind<'a>,
    pub span: Span,
}

pub enum ExprKind<'a> {
    Int(i128),
    Float(f64),
    Bool(bool),
    Text(&'a str),
    Name(&'a str),
    /// `tid.x`.
    Axis(&'a str, u8),
    List(Vec<Expr<'a>>),
    Unary(Unary, Box<Expr<'a>>),
    Binary(Binary, Box<[Expr<'a>; 2]>),
    Conditional(Box<[Expr<'a>; 3]>),
    In(Box<Expr<'a>>, Vec<Expr<'a>>),
    Index(Box<[Expr<'a>; 2]>),
    /// The array, the start, and the end or, when `counted`, the length.
    Slice {
        parts: Box<[Expr<'a>; 3]>,
        counted: bool,
    },
    /// `array@rank`.
    Remote(Box<[Expr<'a>; 2]>),
    Call(Box<Call<'a>>),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Unary {
    Negate,
    Not,
    Complement,
    AddressOf,
    Dereference,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Binary {
    Add,
    Sub,
    Mul,
    Div,
    Rem,
    Min,
    Max,
    BitAnd,
    BitOr,
    BitXor,
    ShiftLeft,
    ShiftRight,
    Compare(warpsift_ir::Comparison),
    And,
    Or,
}
