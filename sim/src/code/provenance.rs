//! Which shared or local variable each address was computed from (R4).
//!
//! The low word of an address is followed through registers, and not through memory. This runs
//! before the optimiser, which folds the addresses of variables into plain numbers.

use std::num::NonZeroU16;

use warpsift_ir::{Arith, CollectiveOp, IntegerOp, Op, Operand, Reg, Use};

use super::graph::{Graph, Node, register};

/// Each sweep follows values over one more back edge. Past this, no address gets a variable.
const MAX_SWEEPS: usize = 32;
/// A mask with these bits aligns an address or drops its rank. Any other takes a part of it.
const ADDRESS_BITS: u32 = 0x3_8000;

/// A node that takes a variable's address, by its block and its index there.
pub type Root = ((usize, usize), NonZeroU16);

#[derive(Clone, Copy, PartialEq)]
enum Provenance {
    Unset,
    Number,
    Address(NonZeroU16),
    /// Computed from one variable's address, as a swizzle or a padding is, but no address in it.
    Derived(NonZeroU16),
    /// It may be the distance from one variable to another.
    Mixed,
}

use Provenance::*;

impl Provenance {
    /// Of a word that is one or the other.
    fn or(self, other: Self) -> Self {
        match (self, other) {
            (Unset, it) | (it, Unset) => it,
            _ if self == other => self,
            _ => self.derive(other),
        }
    }

    /// Of any function of both.
    fn derive(self, other: Self) -> Self {
        match (self, other) {
            (Unset | Number, Unset | Number) => Number,
            (Unset | Number, Address(id) | Derived(id))
            | (Address(id) | Derived(id), Unset | Number) => Derived(id),
            (Address(a) | Derived(a), Address(b) | Derived(b)) if a == b => Derived(a),
            _ => Mixed,
        }
    }

    /// Of a sum, or of an `or` or an `xor`, which swizzles use in its place.
    fn plus(self, other: Self) -> Self {
        match (self, other, self.derive(other)) {
            (Address(_), Address(_), both) => both,
            (Address(id), _, Derived(_)) | (_, Address(id), Derived(_)) => Address(id),
            (_, _, both) => both,
        }
    }

    fn minus(self, other: Self) -> Self {
        match (self, other) {
            (Address(a), Address(b)) if a == b => Number,
            // The first may be an address that came through memory.
            (_, Address(_)) => Mixed,
            _ => self.plus(other),
        }
    }
}

struct Sweep {
    /// By register: what it holds, and the value of `block` when that was written.
    latest: Vec<(Provenance, usize)>,
    /// By register: what it may hold at the end of any block.
    passed_on: Vec<Provenance>,
    /// Counts the blocks of all the sweeps.
    block: usize,
    written: Vec<Reg>,
}

/// Sets `Address::variable` wherever the variable is known.
pub fn find_variables(graph: &mut Graph, mut roots: Vec<Root>) {
    roots.sort_unstable();
    let (order, registers) = (graph.cfg().order, graph.registers());
    let mut sweep = Sweep {
        latest: vec![(Unset, usize::MAX); registers],
        passed_on: vec![Unset; registers],
        block: 0,
        written: Vec::new(),
    };
    for _ in 0..MAX_SWEEPS {
        let mut has_changed = false;
        for &block in &order {
            let mut roots = &roots[roots.partition_point(|&((of, _), _)| of < block)..];
            for (index, node) in graph.blocks[block].nodes.iter_mut().enumerate() {
                let is_root = roots.first().is_some_and(|root| root.0 == (block, index));
                sweep.pass(node, is_root.then(|| roots[0].1));
                roots = &roots[usize::from(is_root)..];
            }
            has_changed |= sweep.end_block();
        }
        if !has_changed {
            return;
        }
    }
    for node in graph.blocks.iter_mut().flat_map(|block| &mut block.nodes) {
        node.op.visit_addresses(|address| address.variable = None);
    }
}

impl Sweep {
    fn of(&self, word: Operand) -> Provenance {
        register(word).map_or(Number, |Reg(reg)| match self.latest[reg as usize] {
            (held, block) if block == self.block => held,
            _ => self.passed_on[reg as usize],
        })
    }

    fn pass(&mut self, node: &mut Node, root: Option<NonZeroU16>) {
        node.op.visit_addresses(|address| {
            address.variable = if let Address(id) = self.of(address.low) { Some(id) } else { None }
        });
        let mut result = match (&node.op, root) {
            (_, Some(id)) => Address(id),
            (Op::Compute { op, inputs, .. }, _) => self.low_word(*op, inputs),
            (Op::BeginRestrict { pointer, .. }, _) => self.of(pointer[0]),
            (Op::Collective(it), _) if it.op == CollectiveOp::Gather => {
                self.of(it.inputs[0]).or(self.of(it.inputs[2]))
            }
            _ => Number,
        };
        let is_guarded = node.guard.is_some();
        node.op.visit_words(|word| {
            if let Use::Write(&mut reg) = word {
                let kept = if is_guarded { self.of(reg.into()) } else { Unset };
                self.latest[reg.0 as usize] = (kept.or(result), self.block);
                self.written.push(reg);
                result = Number;
            }
        });
    }

    fn low_word(&self, op: Arith, inputs: &[Operand]) -> Provenance {
        use IntegerOp::*;
        let input = |index: usize| inputs.get(index).map_or(Number, |&word| self.of(word));
        let of_all =
            |words: &[Operand]| words.iter().fold(Number, |all, &it| all.derive(self.of(it)));
        let keeps_address = |index: usize| match inputs.get(index) {
            Some(Operand::Constant(mask)) => mask & ADDRESS_BITS == ADDRESS_BITS,
            _ => false,
        };
        match op {
            Arith::Move => input(0),
            Arith::Select => input(1).or(input(2)),
            Arith::Compare { .. } => Number,
            Arith::Convert { from, to, .. }
                if [from, to].iter().all(|ty| !ty.is_float() && ty.bits() >= 32) =>
            {
                input(0)
            }
            Arith::Integer(op, ty) if ty.bits() >= 32 => match op {
                Add | Or | Xor => input(0).plus(input(ty.words())),
                Sub => input(0).minus(input(ty.words())),
                And if keeps_address(ty.words()) => input(0),
                And if keeps_address(0) => input(ty.words()),
                MulAdd | MulAddWide => {
                    input(0).derive(input(ty.words())).plus(input(2 * ty.words()))
                }
                _ => of_all(inputs),
            },
            _ => of_all(inputs),
        }
    }

    /// Returns whether the block passes on anything new.
    fn end_block(&mut self) -> bool {
        self.block += 1;
        self.written.drain(..).fold(false, |has_changed, Reg(reg)| {
            let known = &mut self.passed_on[reg as usize];
            let joined = known.or(self.latest[reg as usize].0);
            has_changed | (std::mem::replace(known, joined) != joined)
        })
    }
}
