//! The operations of a model, with each distinct one stored once.

use hashbrown::HashSet;
use indexmap::IndexMap;

use super::Primitive;
use super::syntax::Binary;

pub type NodeId = usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Node {
    Empty,
    Primitive(Primitive),
    /// A relation that the search chooses.
    Chosen(usize),
    Binary(Binary, NodeId, NodeId),
    Inverse(NodeId),
    Closure(NodeId),
    Domain(NodeId),
    /// A name of a `let rec`, as its own definitions see it.
    Unknown {
        recursion: usize,
    },
    /// The least solution for that unknown.
    Solution {
        recursion: usize,
        unknown: NodeId,
    },
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Traits {
    /// It depends on a choice or an unknown. Other nodes are worked out once for a set of events.
    pub varies: bool,
    /// It is built from something that [`Primitive::orders`].
    pub orders: bool,
    pub depth: usize,
}

#[derive(Debug, Default)]
pub struct Recursion {
    /// Each unknown, and its definition.
    pub equations: Vec<(NodeId, NodeId)>,
    /// The choices and outer unknowns that the definitions read.
    pub inputs: Vec<NodeId>,
}

#[derive(Debug, Default)]
pub struct Graph {
    /// The second part of a key keeps the unknowns of one recursion apart.
    nodes: IndexMap<(Node, usize), Traits>,
    pub recursions: Vec<Recursion>,
}

impl Graph {
    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    pub fn node(&self, id: NodeId) -> (Node, Traits) {
        let (&(node, _), &traits) = self.nodes.get_index(id).expect("ids come from `add`");
        (node, traits)
    }

    pub fn traits(&self, id: NodeId) -> Traits {
        self.nodes[id]
    }

    pub fn find(&self, node: Node) -> Option<NodeId> {
        self.nodes.get_index_of(&(node, 0))
    }

    pub fn add(&mut self, node: Node) -> NodeId {
        let own = match node {
            Node::Primitive(primitive) => {
                Traits { orders: primitive.orders(), ..Traits::default() }
            }
            Node::Chosen(_) | Node::Unknown { .. } => {
                Traits { varies: true, orders: true, depth: 0 }
            }
            _ => Traits::default(),
        };
        let operands = self.operands(node).into_iter().map(|(id, _)| self.traits(id));
        let traits = operands.fold(own, |all, one| Traits {
            varies: all.varies || one.varies,
            orders: all.orders || one.orders,
            depth: all.depth.max(one.depth + 1),
        });
        let serial = if matches!(node, Node::Unknown { .. }) { self.len() } else { 0 };
        self.nodes.insert_full((node, serial), traits).0
    }

    /// Records the equations of a recursion. False if an unknown is subtracted, since they may then
    /// have no least solution.
    pub fn define(&mut self, recursion: usize, equations: Vec<(NodeId, NodeId)>) -> bool {
        let mut pending: Vec<_> = equations.iter().map(|&(_, body)| (body, false)).collect();
        let (mut seen, mut inputs) = (HashSet::new(), Vec::new());
        while let Some((id, subtracted)) = pending.pop() {
            let (node, _) = self.node(id);
            match node {
                _ if !seen.insert((id, subtracted)) => {}
                Node::Unknown { recursion: own } if own == recursion && subtracted => return false,
                Node::Unknown { recursion: own } if own == recursion => {}
                Node::Unknown { recursion: other } if self.is_defined(other) => {}
                Node::Unknown { .. } | Node::Chosen(_) => inputs.push(id),
                _ => pending.extend(
                    self.operands(node).iter().map(|&(id, flips)| (id, subtracted ^ flips)),
                ),
            }
        }
        self.recursions[recursion] = Recursion { equations, inputs };
        true
    }

    fn is_defined(&self, recursion: usize) -> bool {
        !self.recursions[recursion].equations.is_empty()
    }

    /// Each operand, and whether more of it makes less of the result.
    fn operands(&self, node: Node) -> Vec<(NodeId, bool)> {
        match node {
            Node::Empty | Node::Primitive(_) | Node::Chosen(_) | Node::Unknown { .. } => Vec::new(),
            Node::Binary(op, a, b) => vec![(a, false), (b, op == Binary::Difference)],
            Node::Inverse(a) | Node::Closure(a) | Node::Domain(a) => vec![(a, false)],
            Node::Solution { recursion, unknown } => {
                let bodies = self.recursions[recursion].equations.iter().map(|&(_, body)| body);
                bodies.chain([unknown]).map(|id| (id, false)).collect()
            }
        }
    }
}
