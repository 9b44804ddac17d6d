//! What each strong access is for: the reads whose values are judged (P30), and the writes that take
//! no notice of what they replace (P32).

use std::ops::Range;

use warpsift_ir::cfg::flood;
use warpsift_ir::{AtomicOp, Op, Operand, Order, Ordering};

use super::values::{Holders, Path, Paths, holds};
use super::{Code, Pc, Step};

/// A strong write whose thread does not learn the value before it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BlindWrite {
    /// A store or an exchange, and its value if that is one constant word.
    Store {
        is_volatile: bool,
        constant: Option<u32>,
    },
    Sum,
    /// Any other reduction.
    Update,
}

impl Code {
    /// Fills in the sites of strong accesses. Polls must be known, and the steps have no planes yet.
    pub(super) fn classify_strong_accesses(&mut self) {
        let steps = 0..self.steps.len();
        let has_swap = steps.clone().any(|pc| self.op(pc).is_some_and(is_swap));
        for pc in steps.clone() {
            let is_followed = self.only_loads(pc)
                && (!self.sites[pc].is_poll || self.sites[pc].is_followed)
                && !(has_swap && self.is_cas_guess(pc as Pc));
            (self.sites[pc].is_followed, self.sites[pc].blind_write) =
                (is_followed, self.blind_write(pc));
        }
        if self.sites.iter().any(|site| site.is_followed) {
            for pc in steps {
                self.sites[pc].can_be_passed = self.is_strong_read(pc) && self.can_be_passed(pc);
            }
        }
    }

    fn is_strong_read(&self, pc: usize) -> bool {
        self.op(pc).is_some_and(|op| op.access().is_some() && op.effects().polls.is_some())
            && self.sites[pc].result_is_read
    }

    fn only_loads(&self, pc: usize) -> bool {
        match self.op(pc) {
            Some(op @ Op::Load { .. }) => op.effects().polls.is_some(),
            _ => self.keeps_value(pc as Pc) && self.sites[pc].result_is_read,
        }
    }

    /// Whether a step is an atomic that adds or ors a constant zero.
    pub fn keeps_value(&self, pc: Pc) -> bool {
        use AtomicOp::*;
        let Some(Op::Atomic(atomic)) = self.op(pc as usize) else { return false };
        let value = &self.flow.reads[pc as usize][2..][..atomic.value.len()];
        matches!(atomic.op, Add | AddFlushing | Sub | Or | Xor)
            && value.iter().all(|&word| word == Operand::Constant(0))
    }

    fn blind_write(&self, pc: usize) -> Option<BlindWrite> {
        use AtomicOp::*;
        let store = |is_volatile, words: &[Operand]| match *words {
            [Operand::Constant(word)] => BlindWrite::Store { is_volatile, constant: Some(word) },
            _ => BlindWrite::Store { is_volatile, constant: None },
        };
        match self.op(pc)? {
            Op::Store { access, inputs } => {
                let is_strong = access.order != Order::Weak || access.assumed_strong.is_some();
                is_strong.then(|| store(access.volatile, inputs))
            }
            Op::Atomic(atomic) if atomic.old.is_empty() || !self.sites[pc].result_is_read => {
                match atomic.op {
                    _ if self.keeps_value(pc as Pc) => None,
                    CompareExchange => None,
                    Exchange => Some(store(false, &atomic.value)),
                    Add | AddFlushing | Sub | Increment | Decrement => Some(BlindWrite::Sum),
                    Min | Max | And | Nand | Or | Xor => Some(BlindWrite::Update),
                }
            }
            _ => None,
        }
    }

    /// The operands of a step, but for its guard.
    fn operands(&self, pc: usize) -> &[Operand] {
        let reads = &self.flow.reads[pc];
        &reads[..reads.len() - usize::from(self.steps[pc].guard().is_some())]
    }

    /// Whether a step takes the value as an address to read from.
    fn reads_through(&self, pc: usize, holders: &Holders) -> bool {
        self.op(pc).is_some_and(|op| op.effects().loads()) && holds(holders, self.operands(pc))
    }

    /// Whether a step may write the value to global memory, or write where the value points.
    fn writes_globally(&self, pc: usize, holders: &Holders) -> bool {
        self.op(pc).is_some_and(|op| op.effects().writes.global && !is_swap(op))
            && holds(holders, self.operands(pc))
    }

    /// Whether the innermost loop around a poll also works with its value, and so is no mere wait.
    pub(super) fn drives_work(&self, poll: usize) -> bool {
        let Some(body) = self.loops_around(poll).next().map(|id| self.body(id)) else {
            return false;
        };
        let (mut works, mut chases_pointers) = (false, false);
        self.follow(poll as Pc, Paths::Any, |pc, holders| {
            if holders.is_empty() || !body.contains(&pc) {
                return Path::Passes;
            }
            works |= self.writes_globally(pc, holders);
            chases_pointers |= pc == poll && self.reads_through(pc, holders);
            if self.reads_through(pc, holders) { Path::Derives } else { Path::GoesOn }
        });
        // An atomic on the same place, whose result is used, finds out if the value was old.
        let validates = |pc: usize| {
            matches!(self.op(pc), Some(Op::Atomic(_)))
                && self.sites[pc].result_is_read
                && !self.keeps_value(pc as Pc)
                && self.place(pc) == self.place(poll)
        };
        let is_volatile = self.op(poll).and_then(Op::access).is_some_and(|it| it.volatile);
        let accepts_old_values = (chases_pointers && is_volatile) || body.clone().any(validates);
        works && !accepts_old_values && !self.can_idle(poll, body)
    }

    /// Whether a trip from a poll back to it can go by with no write and no barrier.
    fn can_idle(&self, poll: usize, body: Range<usize>) -> bool {
        let (mut is_reached, successors) =
            (vec![false; body.len()], &self.dependences().cfg.successors);
        let is_busy = |pc: usize| match &self.steps[pc] {
            Step::Op(op, None) => {
                op.effects().writes_memory() || op.effects().orders == Some(Ordering::Barrier)
            }
            _ => false,
        };
        flood(successors, poll + 1, |pc| {
            body.contains(&pc)
                && !std::mem::replace(&mut is_reached[pc - body.start], true)
                && !is_busy(pc)
        });
        is_reached[poll - body.start]
    }

    /// An access's address, as it is written.
    fn place(&self, pc: usize) -> Option<(&[Operand], i32)> {
        let address = self.op(pc)?.access()?.address;
        Some((&self.flow.reads[pc][..2], address.offset))
    }

    /// Whether a followed load can run after a read, with nothing between that waits for its value.
    fn can_be_passed(&self, read: usize) -> bool {
        let waits = |op: &Op| {
            matches!(op.effects().orders, Some(Ordering::Barrier | Ordering::Mbarrier))
                || matches!(op, Op::Fence(fence) if fence.order.acquires())
        };
        !self.follow(read as Pc, Paths::Any, |pc, holders| {
            let depends = holds(holders, &self.flow.reads[pc]);
            match &self.steps[pc] {
                Step::Branch(..) if depends => Path::Passes,
                Step::Op(op, _) if waits(op) => Path::Passes,
                _ if self.sites[pc].is_followed && pc != read && !depends => Path::Fails,
                _ => Path::GoesOn,
            }
        })
    }

    /// Whether a load is an atomic one that may return an old value by design: it is not stored back
    /// to its own place, and no flag stands before it.
    pub fn may_be_old(&self, load: Pc) -> bool {
        let load = load as usize;
        self.is_declared_atomic(load as Pc)
            && !self.is_stored_back(load)
            && !(0..load).any(|pc| self.is_strong_read(pc) && self.is_flag(pc, load))
    }

    fn is_stored_back(&self, load: usize) -> bool {
        let replaces = |op: &Op| match op {
            Op::Atomic(atomic) => atomic.op == AtomicOp::Exchange,
            op => matches!(op, Op::Store { .. }),
        };
        !self.follow(load as Pc, Paths::Any, |pc, holders| match self.op(pc) {
            _ if holders.is_empty() => Path::Passes,
            Some(op) if replaces(op) && self.place(pc) == self.place(load) => {
                if holds(holders, &self.operands(pc)[2..]) { Path::Fails } else { Path::GoesOn }
            }
            _ => Path::GoesOn,
        })
    }

    /// Whether a read's value is only tested or handed to its CTA, and that before some load.
    fn is_flag(&self, read: usize, load: usize) -> bool {
        let mut is_tested = false;
        let is_no_data = self.follow(read as Pc, Paths::Any, |pc, holders| {
            if self.writes_globally(pc, holders) || self.reads_through(pc, holders) {
                return Path::Fails;
            }
            let steers = self.steps[pc].guard().is_some()
                || self.op(pc).is_some_and(|op| op.effects().writes.shared);
            is_tested |= steers && pc <= load && holds(holders, &self.flow.reads[pc]);
            if holders.is_empty() { Path::Passes } else { Path::GoesOn }
        });
        is_no_data && is_tested
    }

    /// Whether a step's access has an order and is not volatile.
    pub fn is_declared_atomic(&self, pc: Pc) -> bool {
        let access = self.op(pc as usize).and_then(Op::access);
        access.is_some_and(|access| access.order != Order::Weak && !access.volatile)
    }

    /// Whether a step is a compare-and-swap.
    pub fn swaps(&self, pc: Pc) -> bool {
        self.op(pc as usize).is_some_and(is_swap)
    }

    /// Whether a step lies in the innermost loop around another.
    pub fn is_in_loop_of(&self, pc: Pc, other: Pc) -> bool {
        let innermost = self.loops_around(other as usize).next();
        innermost.is_some_and(|id| self.body(id).contains(&(pc as usize)))
    }

    /// Whether a branch or a guard decides, in one trip, that a step runs.
    pub fn decides(&self, test: Pc, step: Pc) -> bool {
        let deciders = &self.dependences().deciders;
        let mut pending = std::collections::BTreeSet::from([step as usize]);
        while let Some(pc) = pending.pop_last() {
            if pc == test as usize {
                return true;
            }
            pending.extend(deciders[pc].iter().filter(|&&branch| branch < pc));
        }
        false
    }
}

fn is_swap(op: &Op) -> bool {
    matches!(op, Op::Atomic(atomic) if atomic.op == AtomicOp::CompareExchange)
}
