//! Claims about the final state of a test.

use super::Operator;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Observable {
    Register { thread: usize, register: usize },
    Location(usize),
    Constant(i32),
}

#[derive(Clone, Debug)]
pub enum Proposition {
    Compare(Operator, Observable, Observable),
    Not(Box<Proposition>),
    All(Vec<Proposition>),
    Any(Vec<Proposition>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quantifier {
    Exists,
    NotExists,
    Forall,
}

#[derive(Clone, Debug)]
pub struct Condition {
    pub quantifier: Quantifier,
    pub proposition: Proposition,
    /// The whole clause, on one line.
    pub text: String,
}

impl Proposition {
    /// `None` while it rests on a value that is not known.
    pub(crate) fn truth(&self, value: &impl Fn(Observable) -> Option<i32>) -> Option<bool> {
        let settled_by = |parts: &[Proposition], decisive: bool| {
            let mut result = Some(!decisive);
            for part in parts {
                match part.truth(value) {
                    Some(truth) if truth == decisive => return Some(decisive),
                    Some(_) => {}
                    None => result = None,
                }
            }
            result
        };
        match self {
            Proposition::Compare(operator, a, b) => {
                Some(operator.apply(value(*a)?, value(*b)?) != 0)
            }
            Proposition::Not(inner) => inner.truth(value).map(|truth| !truth),
            Proposition::All(parts) => settled_by(parts, false),
            Proposition::Any(parts) => settled_by(parts, true),
        }
    }

    pub(super) fn operands(&self) -> Vec<Observable> {
        match self {
            Proposition::Compare(_, a, b) => vec![*a, *b],
            Proposition::Not(inner) => inner.operands(),
            Proposition::All(parts) | Proposition::Any(parts) => {
                parts.iter().flat_map(Proposition::operands).collect()
            }
        }
    }
}

impl Condition {
    /// The truth value of the proposition in an execution that settles the condition.
    pub fn decisive_truth(&self) -> bool {
        self.quantifier != Quantifier::Forall
    }

    pub fn holds(&self, is_settled: bool) -> bool {
        is_settled == (self.quantifier == Quantifier::Exists)
    }
}

/// The truth of a proposition that names only what is observed, in one outcome.
pub fn holds_in(proposition: &Proposition, observed: &[Observable], outcome: &[i32]) -> bool {
    let value = |observable| match observable {
        Observable::Constant(value) => Some(value),
        _ => observed.binary_search(&observable).ok().map(|index| outcome[index]),
    };
    proposition.truth(&value) == Some(true)
}
