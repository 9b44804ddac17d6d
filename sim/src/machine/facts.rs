//! What the machine needs to know of some launches' code before it runs them.

use smallvec::SmallVec;
use warpsift_ir::{
    Access, Completion, Idiom, MatrixInput, MemoryBarrierOp, Op, Order, Participants, Proxy, Scope,
    Space, Spaces,
};

use super::Next;
use crate::Leniency;
use crate::code::Step;
use crate::plan::Plan;

#[derive(Default)]
pub struct Facts {
    /// By launch and step.
    pub(super) next: Vec<Vec<Next>>,
    pub(super) acquire_scopes: SmallVec<[Scope; 6]>,
    /// Some fence acquires, so what relaxed reads observe must be kept.
    pub(super) has_acquire_fence: bool,
    /// Some strong load is judged by its value (P30).
    pub(super) follows_loads: bool,
    pub(super) makes_promises: bool,
    pub(super) has_async_proxy: bool,
    /// Some loop polls with a load that bypasses the cache (I8).
    polls_past_cache: bool,
    pub(super) suits_screens: bool,
    /// The size of the narrowest write that may go to shared memory, up to a word.
    pub(super) shared_granule: usize,
}

fn shared_write_size(op: &Op) -> Option<usize> {
    let may_be_shared = |access: &&Access| {
        matches!(access.address.space, Space::Shared | Space::Cluster | Space::Generic)
    };
    let access = op.access().filter(may_be_shared)?;
    match op {
        Op::Load { .. } => None,
        Op::Atomic(_) => Some(access.element_bytes.into()),
        _ => Some(1 << access.bytes().trailing_zeros()),
    }
}

impl Facts {
    pub fn new(plans: &[Plan], leniency: &Leniency) -> Self {
        let ops = || {
            let steps = plans.iter().flat_map(|plan| plan.code.steps.iter().zip(&plan.code.sites));
            steps.filter_map(
                |(step, site)| if let Step::Op(op, _) = step { Some((op, site)) } else { None },
            )
        };
        let is_cached = |op: &Op| {
            op.access().is_some_and(|access| access.assumed_strong == Some(Idiom::CachedPoll))
        };
        let mut facts = Facts {
            polls_past_cache: ops().any(|(op, site)| site.is_poll && is_cached(op)),
            suits_screens: super::watching::suit_screens(plans),
            shared_granule: ops().filter_map(|(op, _)| shared_write_size(op)).fold(4, usize::min),
            ..Facts::default()
        };
        for (op, site) in ops() {
            facts.makes_promises |=
                site.aliases.is_some() || matches!(op, Op::BeginRestrict { .. });
            facts.learn(op, site.is_poll, leniency);
        }
        let next_of = |step: &Step| {
            if let Step::Op(op, _) = step { facts.next_of(op, leniency) } else { Next::Private }
        };
        facts.next =
            plans.iter().map(|plan| plan.code.steps.iter().map(next_of).collect()).collect();
        facts
    }

    fn learn(&mut self, op: &Op, is_poll: bool, leniency: &Leniency) {
        let acquires = match op {
            Op::Fence(fence) => {
                self.has_acquire_fence |= fence.order.acquires();
                fence.order.acquires().then_some(fence.scope)
            }
            Op::Barrier(barrier) if barrier.fences != Spaces::NONE => match barrier.participants {
                Participants::Cluster => Some(Scope::Cluster),
                _ => (barrier.fences != Spaces::ALL).then_some(Scope::Cta),
            },
            Op::MemoryBarrier(barrier) => {
                matches!(barrier.op, MemoryBarrierOp::Test { .. }).then_some(barrier.scope)
            }
            Op::Copy(copy) => {
                self.has_async_proxy |= copy.proxy == Proxy::Async;
                None
            }
            Op::Matrix(product) => {
                self.has_async_proxy |= [&product.a, &product.b]
                    .iter()
                    .any(|input| matches!(input, MatrixInput::Shared { .. }));
                None
            }
            _ => op.access().filter(|access| self.is_strong(access, leniency)).and_then(|access| {
                // A poll's value is followed too, once an assertion has failed.
                self.follows_loads |= matches!(op, Op::Load { .. }) && !is_poll;
                (access.order.acquires() || self.follows_loads).then_some(access.scope)
            }),
        };
        self.acquire_scopes.extend(acquires.filter(|scope| !self.acquire_scopes.contains(scope)));
    }

    pub(super) fn is_strong(&self, access: &Access, leniency: &Leniency) -> bool {
        let holds = |idiom| {
            leniency.accepts(idiom) && (idiom != Idiom::CachedPoll || self.polls_past_cache)
        };
        access.order != Order::Weak
            || (access.assumed_strong.is_some_and(holds) && access.align >= access.element_bytes)
    }

    fn next_of(&self, op: &Op, leniency: &Leniency) -> Next {
        match op {
            Op::Fence(fence) if fence.order == Order::SeqCst => Next::OrderedFence,
            Op::MemoryBarrier(_) => Next::Synchronisation,
            Op::Barrier(barrier)
                if matches!(barrier.participants, Participants::Cta { count: Some(_), .. }) =>
            {
                Next::Synchronisation
            }
            Op::Copy(copy) if matches!(copy.completion, Completion::Barrier(_)) => {
                Next::Synchronisation
            }
            Op::Copy(_) | Op::Matrix(_) | Op::LoadMatrices { .. } | Op::StoreMatrices { .. } => {
                Next::PlainAccess
            }
            _ => match op.access() {
                Some(access) if matches!(access.address.space, Space::Local | Space::Param) => {
                    Next::Private
                }
                Some(access) if self.is_strong(access, leniency) => Next::Synchronisation,
                Some(_) => Next::PlainAccess,
                None => Next::Private,
            },
        }
    }
}
