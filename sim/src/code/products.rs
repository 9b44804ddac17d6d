//! The registers of asynchronous matrix products (A8).
//!
//! The optimiser leaves these registers alone, so the steps that touch them are the program's own.

use std::collections::BTreeSet;

use warpsift_ir::cfg::flood;
use warpsift_ir::{MatrixProduct, Op, Queue, Reg};

use super::graph::{asynchronous_product, register};
use super::{Code, Pc, Step};

/// The accumulator and the left operand.
pub fn held_registers(product: &MatrixProduct) -> impl Iterator<Item = Reg> {
    product.a.words().iter().filter_map(|&word| register(word)).chain(product.d.iter().copied())
}

impl Code {
    /// For an asynchronous matrix product: a step that touches its registers before the wait, or
    /// the product itself if no fence stands between it and such a step (A8).
    pub fn touches_product_registers(&self, product: Pc) -> Option<Pc> {
        let pc = product as usize;
        let own = asynchronous_product(self.op(pc)?)?;
        let accumulator: BTreeSet<Reg> = self.flow.writes[pc].iter().copied().collect();
        let left = self.flow.reads[pc][..own.a.words().len()].iter().copied();
        let held: BTreeSet<Reg> = left.filter_map(register).chain(accumulator.clone()).collect();
        let touches = |step: usize| {
            let writes =
                |set: &BTreeSet<Reg>| self.flow.writes[step].iter().any(|r| set.contains(r));
            match self.op(step).and_then(asynchronous_product) {
                Some(other) if (other.m, other.n, other.k) == (own.m, own.n, own.k) => false,
                Some(_) => writes(&held),
                None if self.serves_product(step) => false,
                None => {
                    writes(&held)
                        || self.flow.registers_read(step).any(|r| accumulator.contains(&r))
                }
            }
        };
        let in_flight = self.first_before_wait(pc, touches).map(|step| step as Pc);
        in_flight.or_else(|| self.lacks_fence(pc, touches).then_some(product))
    }

    /// Whether a step is a computation that is part of a product's own instruction, such as the
    /// copy that keeps its inputs apart from its outputs.
    fn serves_product(&self, pc: usize) -> bool {
        let is_part = |&step: &usize| self.sites[step].origins == self.sites[pc].origins;
        let mut rest = (pc..self.steps.len()).take_while(is_part);
        let next = rest.find(|&step| !matches!(self.steps[step], Step::Compute(..)));
        next.and_then(|step| asynchronous_product(self.op(step)?)).is_some()
    }

    fn first_before_wait(&self, product: usize, touches: impl Fn(usize) -> bool) -> Option<usize> {
        let mut pending = BTreeSet::from([(0, product + 1)]);
        // The fewer commits have followed, the fewer waits complete the product.
        let mut fewest_commits = vec![u32::MAX; self.steps.len()];
        while let Some((mut commits, pc)) = pending.pop_first() {
            if fewest_commits[pc] <= commits {
                continue;
            }
            fewest_commits[pc] = commits;
            match self.op(pc) {
                Some(Op::Commit(Queue::Matrix)) => commits += 1,
                Some(&Op::WaitGroups { queue: Queue::Matrix, keep, .. }) if commits > keep => {
                    continue;
                }
                _ if touches(pc) => return Some(pc),
                _ => {}
            }
            pending.extend(self.successors(pc).into_iter().map(|to| (commits, to)));
        }
        None
    }

    /// Whether a path with no fence leads to the product from the start or from a touch.
    fn lacks_fence(&self, product: usize, touches: impl Fn(usize) -> bool) -> bool {
        let mut is_seen = vec![false; self.steps.len()];
        let mut lacks = false;
        flood(&self.dependences().cfg.predecessors, product, |pc| {
            let is_open = !matches!(self.op(pc), Some(Op::MatrixFence)) && !is_seen[pc];
            is_seen[pc] = true;
            lacks |= is_open && (pc == 0 || touches(pc));
            is_open && !lacks
        });
        lacks
    }
}
