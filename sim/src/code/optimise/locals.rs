//! Hands a word that was stored in a local variable straight to the loads that follow it.
//!
//! Unoptimised code passes pointers and results this way. The store stays, and so does any load
//! that is out of bounds or misaligned.

use std::collections::BTreeMap;

use warpsift_ir::{Access, Op, Operand, Operands, Space};

use super::facts::{Facts, Value};
use crate::code::Placed;
use crate::code::graph::{Node, fixed_offset};

pub struct Locals<'a> {
    /// By rising offset.
    variables: &'a [Placed],
    /// By offset, since paths last met.
    words: BTreeMap<usize, Value>,
}

impl<'a> Locals<'a> {
    pub fn new(variables: &'a [Placed]) -> Self {
        Locals { variables, words: BTreeMap::new() }
    }

    pub fn forget(&mut self) {
        self.words.clear();
    }

    /// The offsets of an access's words, if they are whole words of the variable that it names.
    fn offsets(&self, access: &Access) -> Option<impl Iterator<Item = usize> + use<>> {
        let start = fixed_offset(access, Space::Local)?;
        let end = start + access.bytes();
        let index = self.variables.partition_point(|variable| variable.bytes.end < end);
        let is_valid = self.variables.get(index)?.bytes.start <= start
            && access.address.variable.is_none_or(|number| usize::from(number.get()) == index + 1)
            && start.is_multiple_of(access.align.max(4).into())
            && end.is_multiple_of(4);
        is_valid.then(|| (start..end).step_by(4))
    }

    pub fn load(&self, access: &Access, facts: &Facts) -> Option<Operands> {
        let word = |at| self.words.get(&at).filter(|&&value| facts.is_current(value));
        self.offsets(access)?.map(|at| Some(word(at)?.operand)).collect()
    }

    /// Takes note of what a node may write.
    pub fn pass(&mut self, node: &Node, facts: &Facts) {
        let Some(access) = node.op.access().filter(|_| !matches!(node.op, Op::Load { .. })) else {
            return;
        };
        if let Some(start) = fixed_offset(access, Space::Local) {
            let touched = (start / 4 * 4..start + access.bytes()).step_by(4);
            touched.for_each(|at| _ = self.words.remove(&at));
        } else if matches!(access.address.space, Space::Local | Space::Generic) {
            self.forget();
        }
        if let (Op::Store { inputs, .. }, None, Some(offsets)) =
            (&node.op, node.guard, self.offsets(access))
        {
            let value = |&input: &Operand| facts.value(input);
            self.words.extend(offsets.zip(inputs.iter().map(value)));
        }
    }
}
