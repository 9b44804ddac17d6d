//! The syntax tree of a `.cat` file, with its includes already spliced in.

use warpsift_ir::Excerpt;

#[derive(Debug)]
pub struct Expression {
    pub form: Form,
    pub at: Excerpt,
}

#[derive(Debug)]
pub enum Form {
    Name(String),
    /// `0` or `{}`.
    Nothing,
    Unary(Unary, Box<Expression>),
    /// Two or more operands, grouped from the left.
    Chain(Binary, Vec<Expression>),
    Tuple(Vec<Expression>),
    Apply(Box<Expression>, Box<Expression>),
    Function(Vec<String>, Box<Expression>),
    Let(Bindings, Box<Expression>),
    /// The second stands in if the first is in error.
    Try(Box<Expression>, Box<Expression>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unary {
    Complement,
    Inverse,
    Optional,
    Plus,
    Star,
    /// `[S]`.
    Identity,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Binary {
    Union,
    Sequence,
    Difference,
    Intersection,
    Product,
}

#[derive(Debug)]
pub struct Bindings {
    pub recursive: bool,
    pub definitions: Vec<(String, Expression)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Property {
    Acyclic,
    Irreflexive,
    Empty,
}

#[derive(Debug)]
pub enum Statement {
    Let(Bindings),
    Check { property: Property, negated: bool, is_flag: bool, of: Expression, name: String },
    Show(String, Expression),
    Unshow(String),
    Procedure { name: String, parameters: Vec<String>, body: Vec<Statement> },
    Call { procedure: Expression, argument: Expression },
    With { name: String, from: Expression },
}
