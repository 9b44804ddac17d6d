//! Where the statements of a source begin and end, so that a repair can put one between them.
//!
//! C++ and Python are not parsed, only cut at their brackets and indentation. Text that makes no
//! sense gives odd statements and never an error.

mod c;
mod python;
mod scenario;
#[cfg(test)]
mod tests;

use std::ops::Range;

use crate::Input;

/// A deeper block is taken as one statement.
const MAX_DEPTH: usize = 200;

/// Each comes before those inside it.
#[derive(Debug, Default)]
pub struct Statements(pub Vec<Statement>);

#[derive(Clone, Debug, PartialEq)]
pub struct Statement {
    pub span: Range<usize>,
    pub form: Form,
    pub parent: Option<usize>,
    /// The same for statements that follow one another, and `None` for a body with no braces.
    pub block: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    Simple,
    /// A branch, or a block that stands alone.
    Branch,
    Loop,
    /// A function or a class.
    Definition,
    /// It runs, but holds a lambda whose statements do not run where they stand.
    WithLambda,
}

impl Statements {
    pub fn of_c(text: &str) -> Self {
        c::cut(text)
    }

    pub fn of_python(text: &str) -> Self {
        python::cut(text)
    }

    pub fn of_scenario(input: &Input) -> Self {
        scenario::cut(input)
    }

    /// Those of one function that hold an offset, outermost first.
    pub fn around(&self, offset: usize) -> Vec<usize> {
        let last = self.0.partition_point(|it| it.span.start <= offset).checked_sub(1);
        let outwards = std::iter::successors(last, |&index| self.0[index].parent);
        let mut holding = outwards.skip_while(|&index| !self.0[index].span.contains(&offset));
        // The heading of a function is no statement, but one that holds a lambda is.
        let form = |&index: &usize| self.0[index].form;
        let Some(first) = holding.next().filter(|it| form(it) != Form::Definition) else {
            return Vec::new();
        };
        let rest =
            holding.take_while(|it| !matches!(form(it), Form::Definition | Form::WithLambda));
        let mut around = Vec::from_iter([first].into_iter().chain(rest));
        around.reverse();
        around
    }

    /// The others of its block: those before it, the nearest first, and those after it.
    pub fn neighbours(&self, index: usize) -> [Vec<usize>; 2] {
        let Statement { parent, block, .. } = self.0[index];
        let is_sibling = |&other: &usize| block.is_some() && self.0[other].block == block;
        let end = parent.map_or(usize::MAX, |parent| self.0[parent].span.end);
        let after = (index + 1..self.0.len()).take_while(|&other| self.0[other].span.start < end);
        let before = (parent.unwrap_or(0)..index).rev();
        [before.filter(is_sibling).collect(), after.filter(is_sibling).collect()]
    }

    fn add(&mut self, statement: Statement) -> usize {
        self.0.push(statement);
        self.0.len() - 1
    }
}
