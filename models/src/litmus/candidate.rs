//! An execution of a skeleton that is partly chosen, and the decisions that complete it.

use super::skeleton::Skeleton;
use super::terms::{Symbol, Term};
use super::{Observable, Tag};
use crate::cat::{COHERENCE, Matrix, READS_FROM};

#[derive(Clone)]
pub struct Bounds {
    pub sure: Matrix,
    pub possible: Matrix,
}

#[derive(Clone)]
pub struct Candidate {
    /// Reads-from, coherence, and then the model's own orders.
    pub chosen: Vec<Bounds>,
    /// For each read, the write that it sees.
    pub sources: Vec<Option<usize>>,
    /// For each term.
    pub values: Vec<Option<i32>>,
    /// The writes that give inspected locations their final values.
    last_writes: Vec<usize>,
}

#[derive(Clone, Copy)]
pub enum Decision {
    LastWrite {
        location: usize,
    },
    /// Which of two events comes first in a chosen order.
    Pair {
        order: usize,
        a: usize,
        b: usize,
        may_be_unordered: bool,
    },
    /// The order has all its pairs.
    Close {
        order: usize,
    },
    Source {
        read: usize,
    },
    /// The value of a read that, through other reads and writes, depends on itself.
    Guess {
        term: usize,
    },
}

impl Candidate {
    /// Nothing is chosen, except that initial writes come first.
    pub fn new(skeleton: &Skeleton) -> Self {
        let size = skeleton.events.len();
        let nothing = Bounds { sure: Matrix::new(size), possible: Matrix::new(size) };
        let mut chosen = vec![nothing; COHERENCE + 1];
        for (index, event) in
            skeleton.events.iter().enumerate().filter(|(_, it)| it.thread.is_some())
        {
            for write in skeleton.writes_to(event.location()).filter(|&write| write != index) {
                if event.label.has(Tag::Read) {
                    chosen[READS_FROM].possible.insert(write, index);
                    continue;
                }
                chosen[COHERENCE].possible.insert(write, index);
                if skeleton.events[write].thread.is_none() {
                    chosen[COHERENCE].sure.insert(write, index);
                }
            }
        }
        let values = vec![None; skeleton.terms.len()];
        Candidate { chosen, sources: vec![None; size], values, last_writes: Vec::new() }
    }

    pub fn value_of(&self, skeleton: &Skeleton, observable: Observable) -> Option<i32> {
        let symbol = match observable {
            Observable::Constant(value) => Symbol::Known(value),
            Observable::Register { thread, register } => skeleton.register(thread, register),
            Observable::Location(location) => {
                let mut last = self.last_writes.iter().map(|&write| &skeleton.events[write]);
                match last.find(|write| write.location() == Some(location)) {
                    Some(write) => write.value,
                    None if skeleton.writes_to(Some(location)).nth(1).is_some() => return None,
                    None => Symbol::Known(skeleton.test.locations[location].initial),
                }
            }
        };
        symbol.value(&self.values)
    }

    /// Whether the values known so far fit the paths, and each read agrees with its write.
    pub fn is_coherent(&self, skeleton: &Skeleton) -> bool {
        let value = |event: usize| skeleton.events[event].value.value(&self.values);
        let agrees = |(read, source): (usize, &Option<usize>)| {
            source.and_then(value).is_none_or(|written| value(read) == Some(written))
        };
        !skeleton.assumptions.iter().any(|assumption| assumption.is_broken(&self.values))
            && self.sources.iter().enumerate().all(agrees)
    }

    /// Whether earlier decisions leave nothing to decide.
    pub fn has_settled(&self, decision: Decision) -> bool {
        match decision {
            Decision::Pair { order, a, b, .. } => {
                self.chosen[order].sure.contains(a, b) || self.chosen[order].sure.contains(b, a)
            }
            Decision::Source { read } => self.sources[read].is_some(),
            Decision::Guess { term } => self.values[term].is_some(),
            Decision::LastWrite { .. } | Decision::Close { .. } => false,
        }
    }

    /// Each way to make a decision, the most ordinary first.
    pub fn options(
        &self,
        skeleton: &Skeleton,
        decision: Decision,
        guesses: &[i32],
    ) -> Vec<Candidate> {
        let with = |change: &dyn Fn(&mut Candidate) -> bool| {
            let mut next = self.clone();
            change(&mut next).then_some(next)
        };
        match decision {
            Decision::LastWrite { location } => {
                let writes = skeleton.writes_to(Some(location)).rev();
                writes.filter_map(|write| with(&|next| next.make_last(write))).collect()
            }
            Decision::Pair { order, a, b, may_be_unordered } => [
                with(&|next| may_be_unordered && next.chosen[order].leave_unordered(a, b)),
                with(&|next| next.chosen[order].order(a, b)),
                with(&|next| next.chosen[order].order(b, a)),
            ]
            .into_iter()
            .flatten()
            .collect(),
            Decision::Close { order } => {
                let mut next = self.clone();
                next.chosen[order].possible = next.chosen[order].sure.clone();
                vec![next]
            }
            Decision::Source { read } => {
                let sources = self.possible_sources(read);
                sources.map(|write| self.clone().reading(skeleton, read, write)).collect()
            }
            Decision::Guess { term } => {
                let guess = |&value| {
                    let mut next = self.clone();
                    next.values[term] = Some(value);
                    next.propagate(skeleton);
                    next
                };
                guesses.iter().map(guess).collect()
            }
        }
    }

    pub fn possible_sources(&self, read: usize) -> impl Iterator<Item = usize> {
        let possible = &self.chosen[READS_FROM].possible;
        (0..possible.size()).filter(move |&write| possible.contains(write, read))
    }

    pub fn reading(mut self, skeleton: &Skeleton, read: usize, write: usize) -> Self {
        let reads_from = &mut self.chosen[READS_FROM];
        (0..skeleton.events.len()).for_each(|other| reads_from.possible.remove(other, read));
        reads_from.possible.insert(write, read);
        reads_from.sure.insert(write, read);
        self.sources[read] = Some(write);
        self.propagate(skeleton);
        self
    }

    fn make_last(&mut self, write: usize) -> bool {
        self.last_writes.push(write);
        let coherence = &mut self.chosen[COHERENCE];
        (0..coherence.sure.size()).for_each(|later| coherence.possible.remove(write, later));
        coherence.sure.successors(write).next().is_none()
    }

    fn propagate(&mut self, skeleton: &Skeleton) {
        let mut learnt = true;
        while std::mem::take(&mut learnt) {
            for (index, term) in skeleton.terms.iter().enumerate() {
                let values = &self.values;
                let value = match *term {
                    _ if values[index].is_some() => continue,
                    Term::Read(read) => self.sources[read]
                        .and_then(|write| skeleton.events[write].value.value(values)),
                    Term::Apply(operator, a, b) => {
                        a.value(values).zip(b.value(values)).map(|(a, b)| operator.apply(a, b))
                    }
                };
                learnt |= value.is_some();
                self.values[index] = value;
            }
        }
    }
}

impl Bounds {
    /// Puts `a` before `b`, with all that follows by transitivity. False if that was ruled out.
    fn order(&mut self, a: usize, b: usize) -> bool {
        let later: Vec<_> = self.sure.successors(b).chain([b]).collect();
        for from in 0..self.sure.size() {
            if from != a && !self.sure.contains(from, a) {
                continue;
            }
            for &to in &later {
                if !self.possible.contains(from, to) {
                    return false;
                }
                self.sure.insert(from, to);
                self.possible.remove(to, from);
            }
        }
        true
    }

    fn leave_unordered(&mut self, a: usize, b: usize) -> bool {
        self.possible.remove(a, b);
        self.possible.remove(b, a);
        true
    }
}
