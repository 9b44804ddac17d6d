//! Spells out why a relation holds between two events, as a path of edges that have names.

use std::collections::VecDeque;

use hashbrown::HashMap;

use super::graph::{Node, NodeId};
use super::syntax::Binary;
use super::{Check, Evaluator, Facts, Matrix, Model, Side};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Edge {
    pub from: usize,
    pub to: usize,
    pub relation: String,
}

struct Tracer<'a, 'm, F> {
    model: &'a Model,
    evaluator: &'a mut Evaluator<'m>,
    facts: &'a F,
    known: HashMap<(NodeId, usize, usize), Vec<Edge>>,
}

impl Evaluator<'_> {
    /// The shortest path behind any pair that fails a check, in a complete execution.
    pub fn offence(&mut self, model: &Model, facts: &impl Facts, check: &Check) -> Vec<Edge> {
        let pairs: Vec<_> = self.value(facts, check.offenders, Side::Sure).pairs().collect();
        let mut tracer = Tracer { model, evaluator: self, facts, known: HashMap::new() };
        let paths = pairs.into_iter().map(|(from, to)| tracer.path(check.offenders, from, to));
        paths.min_by_key(Vec::len).unwrap_or_default()
    }
}

impl<F: Facts> Tracer<'_, '_, F> {
    fn value(&mut self, id: NodeId) -> &Matrix {
        self.evaluator.value(self.facts, id, Side::Sure)
    }

    fn path(&mut self, id: NodeId, from: usize, to: usize) -> Vec<Edge> {
        if let Some(path) = self.known.get(&(id, from, to)) {
            return path.clone();
        }
        let mut path = self.spell(id, from, to);
        path.dedup_by(|next, last| {
            let merges = last.relation == "po" && next.relation == "po" && last.to == next.from;
            if merges {
                last.to = next.to;
            }
            merges
        });
        self.known.insert((id, from, to), path.clone());
        path
    }

    fn spell(&mut self, id: NodeId, from: usize, to: usize) -> Vec<Edge> {
        let graph = self.evaluator.graph;
        let edge = |relation: &str| vec![Edge { from, to, relation: relation.to_owned() }];
        if let Some((_, name)) = self.model.shown.iter().find(|(shown, _)| *shown == id) {
            return edge(name);
        }
        let (node, traits) = graph.node(id);
        match node {
            _ if !traits.orders && from == to => Vec::new(),
            Node::Binary(Binary::Union, a, b) => {
                let holding = [a, b].map(|id| self.value(id).contains(from, to).then_some(id));
                let paths = holding.into_iter().flatten().map(|id| self.path(id, from, to));
                paths.min_by_key(Vec::len).unwrap_or_default()
            }
            Node::Binary(Binary::Intersection, a, b) => {
                let interest = |id| (graph.traits(id).varies, graph.traits(id).orders);
                self.path(if interest(b) > interest(a) { b } else { a }, from, to)
            }
            Node::Binary(Binary::Difference, a, _) => self.path(a, from, to),
            Node::Binary(Binary::Sequence, a, b) => {
                let mut middles: Vec<_> = self.value(a).successors(from).collect();
                middles.retain(|&middle| self.value(b).contains(middle, to));
                let through = |at| [self.path(a, from, at), self.path(b, at, to)].concat();
                middles.into_iter().map(through).min_by_key(Vec::len).unwrap_or_default()
            }
            Node::Inverse(a) => self.path(a, to, from).into_iter().rev().collect(),
            Node::Closure(a) => {
                let stops = shortest_walk(self.value(a), from, to);
                stops.windows(2).flat_map(|hop| self.path(a, hop[0], hop[1])).collect()
            }
            _ if from == to && !matches!(node, Node::Solution { .. }) => Vec::new(),
            _ => edge("related"),
        }
    }
}

/// The events on a shortest walk of at least one step, which must exist.
fn shortest_walk(relation: &Matrix, from: usize, to: usize) -> Vec<usize> {
    let mut came_from = vec![None; relation.size()];
    let mut queue = VecDeque::from([from]);
    while let Some(at) = queue.pop_front() {
        for next in relation.successors(at) {
            if came_from[next].is_none() {
                came_from[next] = Some(at);
                queue.push_back(next);
            }
        }
    }
    let before = |&at: &usize| came_from[at].filter(|&previous| previous != from);
    let mut walk: Vec<_> = std::iter::successors(Some(to), before).chain([from]).collect();
    walk.reverse();
    walk
}
