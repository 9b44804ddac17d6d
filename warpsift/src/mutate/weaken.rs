//! Mutations of what one statement promises: its order, its scope or its count of arrivals.

use warpsift_ir::*;

use crate::repair::manner;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Weakening {
    /// It keeps only these halves of its order.
    Order {
        acquires: bool,
        releases: bool,
    },
    Scope(Scope),
    /// It awaits this many more.
    Arrivals(i32),
}

impl Weakening {
    /// Those that go one step from what an operation has.
    pub fn all_of(op: &Op, target: &Target) -> Vec<Weakening> {
        let step = match op {
            Op::Mbarrier(barrier) if matches!(barrier.op, MbarrierAction::Init { .. }) => 1,
            Op::Barrier(barrier)
                if matches!(barrier.participants, Participants::Cta { count: Some(_), .. }) =>
            {
                target.warp_width as i32
            }
            _ => 0,
        };
        if step != 0 {
            return vec![Weakening::Arrivals(-step), Weakening::Arrivals(step)];
        }
        let is_volatile = op.access().is_some_and(|it| {
            it.volatile && it.order == Order::Relaxed && !matches!(op, Op::Atomic(_))
        });
        let Some((scope, order)) = manner(op).filter(|_| !is_volatile) else { return Vec::new() };
        // Dropping, narrowing and stripping cover the rest for a fence, and for a wait.
        let (is_fence, is_mbarrier) = (matches!(op, Op::Fence(_)), matches!(op, Op::Mbarrier(_)));
        let halves: &[(bool, bool)] = match order {
            Order::SeqCst => &[(!matches!(op, Op::Store { .. }), !matches!(op, Op::Load { .. }))],
            Order::AcqRel => &[(true, false), (false, true)],
            Order::Acquire if is_mbarrier => &[],
            Order::Acquire | Order::Release if !is_fence => &[(false, false)],
            _ => &[],
        };
        let orders =
            halves.iter().map(|&(acquires, releases)| Weakening::Order { acquires, releases });
        let exists = |to| to != Scope::Cluster || target.barriers.contains_key("cluster");
        let scopes = [Scope::Device, Scope::Cluster, Scope::Cta].into_iter();
        orders
            .chain(scopes.filter(|&to| to < scope && exists(to) && !is_fence).map(Weakening::Scope))
            .collect()
    }

    /// Changes every instruction of a statement that it suits.
    pub fn apply(self, statement: u32, program: &mut Program, target: &Target) {
        for Function { blocks, register_count, .. } in &mut program.functions {
            for block in blocks.iter_mut().map(|block| &mut block.instructions) {
                for index in (0..block.len()).rev() {
                    let it = &mut block[index];
                    if it.origin.start == statement
                        && Self::all_of(&it.op, target).contains(&self)
                        && let Some(op) = self.change(&mut it.op, register_count)
                    {
                        let before = Instruction { op, ..it.clone() };
                        block.insert(index, before);
                    }
                }
            }
        }
    }

    /// Returns what must run before it.
    fn change(self, op: &mut Op, registers: &mut u32) -> Option<Op> {
        if let Weakening::Arrivals(more) = self {
            let count = match op {
                Op::Mbarrier(barrier) => match &mut barrier.op {
                    MbarrierAction::Init { count } => count,
                    _ => return None,
                },
                Op::Barrier(barrier) => match &mut barrier.participants {
                    Participants::Cta { count, .. } => count.as_mut()?,
                    _ => return None,
                },
                _ => return None,
            };
            let sum = Reg(std::mem::replace(registers, *registers + 1));
            let inputs = [std::mem::replace(count, sum.into()), Operand::Constant(more as u32)];
            let op = Arith::Integer(IntegerOp::Add, Type::U32);
            return Some(Op::Compute { op, inputs: inputs[..].into(), outputs: [sum][..].into() });
        }
        let (scope, order) = match op {
            Op::Fence(Fence { scope, order, .. })
            | Op::Load { access: Access { scope, order, .. }, .. }
            | Op::Store { access: Access { scope, order, .. }, .. } => (scope, order),
            Op::Atomic(atomic) => (&mut atomic.access.scope, &mut atomic.access.order),
            Op::Mbarrier(barrier) => (&mut barrier.scope, &mut barrier.order),
            _ => return None,
        };
        match self {
            Weakening::Order { acquires, releases } => *order = order_with(acquires, releases),
            Weakening::Scope(narrower) => *scope = narrower,
            Weakening::Arrivals(_) => {}
        }
        None
    }
}

pub fn order_with(acquires: bool, releases: bool) -> Order {
    match (acquires, releases) {
        (true, true) => Order::AcqRel,
        (true, false) => Order::Acquire,
        (false, true) => Order::Release,
        (false, false) => Order::Relaxed,
    }
}

/// What a sentence calls the operation.
pub fn noun(op: &Op) -> &'static str {
    match op {
        Op::Fence(_) => "fence",
        Op::Load { .. } => "load",
        Op::Store { .. } => "store",
        Op::Barrier(_) => "barrier",
        Op::Mbarrier(barrier) => match barrier.op {
            MbarrierAction::Init { .. } => "mbarrier",
            MbarrierAction::Test { .. } => "mbarrier wait",
            _ => "arrival",
        },
        _ => "atomic",
    }
}
