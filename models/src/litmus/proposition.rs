//! Claims about the final state of a test.

use super::{Operator, Test};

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
    pub fn truth(&self, value: &impl Fn(Observable) -> Option<i32>) -> Option<bool> {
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

impl Test {
    /// What an outcome lists: registers, then locations. A test that names none shows them all.
    pub fn observed(&self) -> Vec<Observable> {
        let named = self.condition.iter().flat_map(|condition| condition.proposition.operands());
        let mut observed = variables(named.chain(self.listed.iter().copied()));
        if observed.is_empty() {
            for (thread, own) in self.threads.iter().enumerate() {
                let named = own.registers.iter().enumerate().filter(|(_, it)| !it.name.is_empty());
                observed
                    .extend(named.map(|(register, _)| Observable::Register { thread, register }));
            }
            observed.extend((0..self.locations.len()).map(Observable::Location));
        }
        observed
    }

    /// All that an outcome or the filter looks at.
    pub fn inspected(&self) -> Vec<Observable> {
        let filtered = self.filter.iter().flat_map(Proposition::operands);
        variables(self.observed().into_iter().chain(filtered))
    }

    pub fn name_of(&self, observable: Observable) -> String {
        match observable {
            Observable::Register { thread, register } => {
                format!("{thread}:{}", self.threads[thread].registers[register].name)
            }
            Observable::Location(location) => self.locations[location].name.clone(),
            Observable::Constant(value) => value.to_string(),
        }
    }
}

/// Sorted, and each once.
fn variables(observables: impl Iterator<Item = Observable>) -> Vec<Observable> {
    let variables = observables.filter(|it| !matches!(it, Observable::Constant(_)));
    std::collections::BTreeSet::from_iter(variables).into_iter().collect()
}

/// The truth of a proposition that names only what is observed, in one outcome.
pub fn holds_in(proposition: &Proposition, observed: &[Observable], outcome: &[i32]) -> bool {
    let value = |observable| match observable {
        Observable::Constant(value) => Some(value),
        _ => observed.binary_search(&observable).ok().map(|index| outcome[index]),
    };
    proposition.truth(&value) == Some(true)
}
