//! Value numbering, enough to tell that two addresses are equal or apart.
//!
//! Only the low word of a sum or a product is taken apart: low words that differ are enough to
//! part two addresses. Like a compiler, this takes it that an index does not wrap round.

use indexmap::IndexSet;
use smallvec::SmallVec;
use warpsift_ir::{Arith, IntegerOp, RestrictScopeId, Special, VariableId};

/// Equal numbers stand for equal words.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Number(usize);

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Node {
    Constant(u32),
    Special(Special),
    Variable(VariableId, usize),
    /// A word of the launch's arguments.
    Argument(Number, i32),
    Restrict(RestrictScopeId, Number),
    Add(Number, Number),
    Mul(Number, Number),
    Xor(Number, Number),
    /// One word of any other operation's result.
    Word(Arith, SmallVec<[Number; 4]>, usize),
    Unknown(usize),
}

/// What a pointer is based on (N4).
#[derive(Clone, Default)]
pub struct Provenance {
    /// Innermost last.
    pub restrict_scopes: SmallVec<[RestrictScopeId; 2]>,
    pub variable: Option<VariableId>,
    /// It is based on no promise but these.
    pub is_complete: bool,
}

#[derive(Default)]
pub struct Values {
    nodes: IndexSet<Node>,
    provenances: Vec<Provenance>,
}

impl Values {
    pub fn number(&mut self, node: Node) -> Number {
        let (index, is_new) = self.nodes.insert_full(node);
        if is_new {
            self.provenances.push(self.provenance_of(&self.nodes[index]));
        }
        Number(index)
    }

    pub fn unknown(&mut self) -> Number {
        self.number(Node::Unknown(self.nodes.len()))
    }

    pub fn provenance(&self, number: Number) -> &Provenance {
        &self.provenances[number.0]
    }

    fn provenance_of(&self, node: &Node) -> Provenance {
        let complete = Provenance { is_complete: true, ..Provenance::default() };
        match *node {
            Node::Variable(id, _) => Provenance { variable: Some(id), ..complete },
            // A product is an offset, never a pointer.
            Node::Constant(_) | Node::Special(_) | Node::Argument(..) | Node::Mul(..) => complete,
            Node::Restrict(restrict_scope, pointer) => {
                let mut provenance = self.provenance(pointer).clone();
                provenance.restrict_scopes.push(restrict_scope);
                provenance
            }
            Node::Add(a, b) => {
                let (a, b) = (self.provenance(a), self.provenance(b));
                let is_pointer =
                    |side: &Provenance| side.variable.is_some() || !side.restrict_scopes.is_empty();
                match (is_pointer(a), is_pointer(b)) {
                    (true, true) => Provenance::default(),
                    (true, false) => a.clone(),
                    (false, true) => b.clone(),
                    (false, false) if a.is_complete && b.is_complete => complete,
                    (false, false) => Provenance::default(),
                }
            }
            Node::Xor(..) | Node::Word(..) | Node::Unknown(_) => Provenance::default(),
        }
    }

    fn constant(&self, number: Number) -> Option<u32> {
        if let Node::Constant(word) = self.nodes[number.0] { Some(word) } else { None }
    }

    /// Word `word` of an operation's result.
    pub fn compute(&mut self, op: Arith, inputs: &[Number], word: usize) -> Number {
        use IntegerOp::*;
        let is_wide_integer = |ty: warpsift_ir::Type| !ty.is_float() && ty.bits() >= 32;
        let node = match op {
            Arith::Move => return inputs[0],
            Arith::Convert { from, to, mode }
                if word == 0
                    && is_wide_integer(from)
                    && is_wide_integer(to)
                    && mode == Default::default() =>
            {
                return inputs[0];
            }
            Arith::Integer(
                op @ (Add | Xor | Mul | MulWide | MulAdd | MulAddWide | ShiftLeft),
                ty,
            ) if word == 0 && is_wide_integer(ty) => {
                let (a, b) = (inputs[0], inputs[ty.words()]);
                match (op, self.constant(b)) {
                    (Add, _) => Node::Add(a, b),
                    (Xor, _) => Node::Xor(a, b),
                    (Mul | MulWide, _) => Node::Mul(a, b),
                    (ShiftLeft, Some(by @ 0..32)) => {
                        Node::Mul(a, self.number(Node::Constant(1 << by)))
                    }
                    (ShiftLeft, _) => Node::Word(Arith::Integer(op, ty), inputs.into(), 0),
                    _ => Node::Add(self.number(Node::Mul(a, b)), inputs[2 * ty.words()]),
                }
            }
            _ => Node::Word(op, inputs.into(), word),
        };
        self.number(node)
    }

    /// A step such that the two differ by a multiple of it that is not zero.
    pub fn gap(&self, a: Number, b: Number, depth: usize) -> Option<u32> {
        let lowest_bit =
            |word: Number| self.constant(word).filter(|&c| c != 0).map(|c| 1 << c.trailing_zeros());
        let depth = depth.checked_sub(1)?;
        match (&self.nodes[a.0], &self.nodes[b.0]) {
            (&(Node::Add(x, step) | Node::Xor(x, step)), _) if x == b => lowest_bit(step),
            (_, &(Node::Add(x, step) | Node::Xor(x, step))) if x == a => lowest_bit(step),
            (&Node::Add(x, y), &Node::Add(z, w)) if y == w => self.gap(x, z, depth),
            (&Node::Add(x, y), &Node::Add(z, w)) if x == z => self.gap(y, w, depth),
            (&Node::Mul(x, scale), &Node::Mul(z, same)) if scale == same => {
                self.gap(x, z, depth)?.checked_mul(lowest_bit(scale)?)
            }
            (&Node::Constant(x), &Node::Constant(z)) if x != z => {
                Some(1 << (x ^ z).trailing_zeros())
            }
            _ => None,
        }
    }
}
