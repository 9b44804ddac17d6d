//! Works out a model's relations for an execution that is still being chosen.
//!
//! Each relation has two bounds: the pairs that it is sure to hold, and those that it may. An axiom
//! that fails on the sure pairs fails however the execution is completed, which is what lets a
//! search prune under any model. Values are made on demand and kept until an operand changes.

use super::graph::{Graph, Node, NodeId};
use super::syntax::Binary;
use super::{Check, Matrix, Primitive};

/// The events of an execution.
pub trait Facts {
    fn size(&self) -> usize;
    fn fill(&self, primitive: Primitive, into: &mut Matrix);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Sure,
    Possible,
}

#[derive(Clone, Default)]
struct Slot {
    value: Matrix,
    is_empty: bool,
    changed_at: u64,
    checked_at: u64,
}

pub struct Evaluator<'a> {
    pub(super) graph: &'a Graph,
    /// Two for each node.
    slots: Vec<Slot>,
    scratch: Matrix,
    /// Advances whenever a choice or an unknown changes.
    clock: u64,
    /// When the present events came in.
    started_at: u64,
}

impl Side {
    fn opposite(self) -> Side {
        if self == Side::Sure { Side::Possible } else { Side::Sure }
    }
}

impl<'a> Evaluator<'a> {
    pub fn new(graph: &'a Graph) -> Self {
        let slots = vec![Slot::default(); 2 * graph.len()];
        Evaluator { graph, slots, scratch: Matrix::default(), clock: 0, started_at: 0 }
    }

    /// Forgets everything, for another set of events.
    pub fn restart(&mut self) {
        self.clock += 1;
        self.started_at = self.clock;
    }

    pub fn choose(&mut self, choice: usize, side: Side, value: &Matrix) {
        if let Some(id) = self.graph.find(Node::Chosen(choice)) {
            self.scratch.copy_from(value);
            self.clock += 1;
            self.store(self.slot(id, side));
        }
    }

    pub fn value(&mut self, facts: &impl Facts, id: NodeId, side: Side) -> &Matrix {
        let slot = self.refresh(facts, id, side);
        &self.slots[slot].value
    }

    /// False only if the check fails in every completion.
    pub fn may_pass(&mut self, facts: &impl Facts, check: &Check) -> bool {
        let side = if check.wants_empty { Side::Sure } else { Side::Possible };
        let slot = self.refresh(facts, check.offenders, side);
        self.slots[slot].is_empty == check.wants_empty
    }

    fn slot(&self, id: NodeId, side: Side) -> usize {
        2 * id + usize::from(side == Side::Possible && self.graph.traits(id).varies)
    }

    /// Moves the scratch matrix into a slot, and says whether that changed it.
    fn store(&mut self, slot: usize) -> bool {
        let slot = &mut self.slots[slot];
        let changes = slot.checked_at < self.started_at || slot.value != self.scratch;
        if changes {
            std::mem::swap(&mut slot.value, &mut self.scratch);
            slot.is_empty = slot.value.is_empty();
            slot.changed_at = self.clock;
        }
        slot.checked_at = self.clock;
        changes
    }

    fn refresh(&mut self, facts: &impl Facts, id: NodeId, side: Side) -> usize {
        let (node, traits) = self.graph.node(id);
        let slot = self.slot(id, side);
        let checked_at = self.slots[slot].checked_at;
        if checked_at >= if traits.varies { self.clock } else { self.started_at } {
            return slot;
        }
        let (a, b) = match node {
            Node::Chosen(_) | Node::Unknown { .. } => return slot,
            Node::Empty | Node::Primitive(_) => (slot, slot),
            Node::Binary(op, a, b) => self.operands(facts, op, a, b, side),
            Node::Inverse(a) | Node::Closure(a) | Node::Domain(a) => {
                let operand = self.refresh(facts, a, side);
                (operand, operand)
            }
            Node::Solution { recursion, unknown } => {
                self.solve(facts, recursion, side);
                (self.slot(unknown, side), self.slot(unknown, side))
            }
        };
        let newest = self.slots[a].changed_at.max(self.slots[b].changed_at).max(self.started_at);
        if newest > checked_at {
            self.scratch.reset(facts.size());
            compute(facts, node, &self.slots[a].value, &self.slots[b].value, &mut self.scratch);
            self.store(slot);
        }
        self.slots[slot].checked_at = self.clock;
        slot
    }

    /// The slots of two operands. Where an empty one settles the result, it stands for both, so
    /// the parts of a model that a test does not use cost nothing.
    fn operands(
        &mut self,
        facts: &impl Facts,
        op: Binary,
        a: NodeId,
        b: NodeId,
        side: Side,
    ) -> (usize, usize) {
        let b_side = if op == Binary::Difference { side.opposite() } else { side };
        if !matches!(op, Binary::Union | Binary::Difference) && !self.graph.traits(b).varies {
            let b = self.refresh(facts, b, side);
            if self.slots[b].is_empty {
                return (b, b);
            }
        }
        let a = self.refresh(facts, a, side);
        if op != Binary::Union && self.slots[a].is_empty {
            return (a, a);
        }
        (a, self.refresh(facts, b, b_side))
    }

    /// Leaves the least solution of a recursion in its unknowns.
    fn solve(&mut self, facts: &impl Facts, recursion: usize, side: Side) {
        let recursion = &self.graph.recursions[recursion];
        let solved_at = self.slots[self.slot(recursion.equations[0].0, side)].checked_at;
        let inputs = recursion.inputs.iter().flat_map(|&id| &self.slots[2 * id..][..2]);
        if inputs.map(|input| input.changed_at).fold(self.started_at, u64::max) <= solved_at {
            return;
        }
        self.clock += 1;
        for &(unknown, _) in &recursion.equations {
            self.scratch.reset(facts.size());
            self.store(self.slot(unknown, side));
        }
        let mut grows = true;
        while std::mem::take(&mut grows) {
            for &(unknown, body) in &recursion.equations {
                let body = self.refresh(facts, body, side);
                self.scratch.copy_from(&self.slots[body].value);
                self.clock += 1;
                grows |= self.store(self.slot(unknown, side));
            }
        }
    }
}

fn compute(facts: &impl Facts, node: Node, a: &Matrix, b: &Matrix, out: &mut Matrix) {
    match node {
        Node::Empty | Node::Chosen(_) | Node::Unknown { .. } => {}
        Node::Primitive(primitive) => facts.fill(primitive, out),
        Node::Binary(Binary::Union, ..) => out.combine(a, b, |a, b| a | b),
        Node::Binary(Binary::Intersection, ..) => out.combine(a, b, |a, b| a & b),
        Node::Binary(Binary::Difference, ..) => out.combine(a, b, |a, b| a & !b),
        Node::Binary(Binary::Sequence, ..) => out.compose(a, b),
        Node::Binary(Binary::Product, ..) => out.product(a, b),
        Node::Inverse(_) => a.pairs().for_each(|(from, to)| out.insert(to, from)),
        Node::Domain(_) => a.pairs().for_each(|(from, _)| out.insert(from, from)),
        Node::Solution { .. } => out.copy_from(a),
        Node::Closure(_) => {
            out.copy_from(a);
            out.close();
        }
    }
}
