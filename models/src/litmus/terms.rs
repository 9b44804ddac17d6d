//! Values that depend on what reads return.

use super::Operator;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Symbol {
    Known(i32),
    /// An index into a list of terms.
    Term(usize),
}

/// Its operands come before it in the list.
#[derive(Clone, Copy, Debug)]
pub enum Term {
    /// What this event reads.
    Read(usize),
    Apply(Operator, Symbol, Symbol),
}

/// `a OPERATOR b` must be true, or must be false.
#[derive(Clone, Copy, Debug)]
pub struct Assumption {
    pub operator: Operator,
    pub a: Symbol,
    pub b: Symbol,
    pub holds: bool,
}

impl Symbol {
    pub fn value(self, values: &[Option<i32>]) -> Option<i32> {
        match self {
            Symbol::Known(value) => Some(value),
            Symbol::Term(term) => values[term],
        }
    }

    /// The same symbol once `terms` others stand before its list.
    pub fn shifted(self, terms: usize) -> Symbol {
        match self {
            Symbol::Known(_) => self,
            Symbol::Term(term) => Symbol::Term(term + terms),
        }
    }

    /// The read events that it is computed from.
    pub fn reads(self, terms: &[Term]) -> Vec<usize> {
        let Symbol::Term(last) = self else { return Vec::new() };
        let mut used = vec![false; last + 1];
        used[last] = true;
        let mut reads = Vec::new();
        for index in (0..=last).rev() {
            match terms[index] {
                _ if !used[index] => {}
                Term::Read(event) => reads.push(event),
                Term::Apply(_, a, b) => {
                    for operand in [a, b] {
                        if let Symbol::Term(term) = operand {
                            used[term] = true;
                        }
                    }
                }
            }
        }
        reads
    }
}

impl Assumption {
    pub fn equal(a: Symbol, b: Symbol, holds: bool) -> Self {
        Assumption { operator: Operator::Equal, a, b, holds }
    }

    pub fn is_broken(&self, values: &[Option<i32>]) -> bool {
        let operands = self.a.value(values).zip(self.b.value(values));
        operands.is_some_and(|(a, b)| (self.operator.apply(a, b) != 0) != self.holds)
    }
}
