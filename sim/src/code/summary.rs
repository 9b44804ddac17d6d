//! What both passes need to know of a kernel before they run it.

use smallvec::SmallVec;
use warpsift_ir::*;

use super::barriers::spaces_ordered;
use super::butterfly::find_butterflies;
use super::{BlindWrite, Butterfly, Code, Invariant, Pc, Step};

#[derive(Default)]
pub struct Summary {
    /// By plane.
    origins: Vec<PlaneOrigin>,
    /// By step, with the class of note without which it is only a plain access.
    pub next: Vec<(Next, Option<NoteClass>)>,
    /// By step. For a CTA barrier, the spaces that it orders with the fences around it.
    pub barrier_spaces: Vec<Spaces>,
    /// A power of two that divides the offset and size of every access to shared memory.
    pub shared_grain: usize,
    /// The largest count of registers that a warp grows to.
    pub most_registers: Option<u32>,
    pub uses: Uses,
    /// By store.
    pub butterflies: hashbrown::HashMap<Pc, Butterfly>,
    /// A load of tensor memory, and a step that it may come to with no wait and no use (T16).
    unsettled: hashbrown::HashSet<(Pc, Pc)>,
}

/// The features that cost something to follow, and which most kernels lack.
#[derive(Clone, Default)]
pub struct Uses {
    /// The scopes at which some instruction acquires.
    pub acquire_scopes: SmallVec<[Scope; 6]>,
    /// Some fence acquires, so what relaxed reads observe must be kept.
    pub acquire_fences: bool,
    /// Some strong load is judged by its value (P30).
    pub followed_loads: bool,
    /// Enough of its kinds of blind write to answer [`Self::overwrites`].
    blind_writes: SmallVec<[BlindWrite; 3]>,
    /// Some loop polls with a load, which may see an old value where an atomic would not.
    pub polling_loads: bool,
    /// Some loop polls with a load that bypasses the cache (I8).
    pub cached_polls: bool,
    /// `restrict` pointers, or accesses within an alias scope.
    pub restrict_scopes: bool,
    /// Instructions that name alias scopes, if only to keep apart from them.
    pub aliases: bool,
    pub async_operations: bool,
    pub async_proxy: bool,
    /// Mbarriers, or a cluster's barrier: what pairs with a fence though it is no strong access.
    pub phases: bool,
    /// Copies by lanes that an mbarrier completes.
    pub copy_arrivals: bool,
    /// Releases that reach no further than a cluster.
    pub narrow_releases: bool,
    pub tensor_memory: bool,
    /// It asks to cancel clusters that have not started (T39).
    pub cancellations: bool,
}

/// How far others could notice a step.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Next {
    /// Not at all.
    #[default]
    Private,
    PlainAccess,
    Synchronisation,
    /// A fence that takes a place in the order of all such fences (P22).
    OrderedFence,
}

#[derive(Clone, Copy, PartialEq)]
enum PlaneOrigin {
    Step,
    Invariant,
    Constant(u32),
}

impl Summary {
    pub(super) fn new(code: &Code) -> Self {
        let mut summary = Summary {
            origins: vec![PlaneOrigin::Step; code.planes],
            next: vec![Default::default(); code.steps.len()],
            barrier_spaces: spaces_ordered(code),
            shared_grain: 16,
            ..Summary::default()
        };
        code.invariants.iter().for_each(|invariant| summary.note_invariant(invariant));
        let mut uniform = None;
        for (pc, (step, site)) in code.steps.iter().zip(&code.sites).enumerate() {
            let Step::Op(op, _) = step else { continue };
            let effects = op.effects();
            summary.next[pc] = next_of(op, &effects);
            summary.shared_grain = summary.shared_grain.min(grain_of(op));
            summary.uses.note(op, &effects, site);
            if let Some(TensorOp::Load { .. }) = op.tensor() {
                let uniform = uniform.get_or_insert_with(|| code.uniform_invariants());
                let steps = code.reached_unsettled(pc as Pc, uniform);
                summary.unsettled.extend(steps.into_iter().map(|step| (pc as Pc, step)));
            }
            if let Op::SetRegisters { count, grows: true } = *op {
                summary.most_registers = summary.most_registers.max(Some(count));
            }
        }
        summary.butterflies = find_butterflies(code, &|plane| summary.is_invariant(plane));
        summary
    }

    fn note_invariant(&mut self, invariant: &Invariant) {
        let (outputs, origin) = match invariant {
            Invariant::Constant { value, output } => {
                (std::slice::from_ref(output), PlaneOrigin::Constant(*value))
            }
            Invariant::Argument { output, .. } | Invariant::Special { output, .. } => {
                (std::slice::from_ref(output), PlaneOrigin::Invariant)
            }
            Invariant::Compute(computation) => (computation.outputs(), PlaneOrigin::Invariant),
        };
        outputs.iter().for_each(|output| self.origins[output.0 as usize] = origin);
    }

    /// For a step that [`meets_tensor_loads`](super::meets_tensor_loads).
    pub fn has_settled(&self, load: Pc, step: Pc) -> bool {
        !self.unsettled.contains(&(load, step))
    }

    /// Whether the plane is the same in every CTA, and at every step.
    #[inline(always)]
    pub fn is_invariant(&self, reg: Reg) -> bool {
        self.origins[reg.0 as usize] != PlaneOrigin::Step
    }

    #[inline(always)]
    pub fn constant(&self, reg: Reg) -> Option<u32> {
        match self.origins[reg.0 as usize] {
            PlaneOrigin::Constant(value) => Some(value),
            PlaneOrigin::Step | PlaneOrigin::Invariant => None,
        }
    }
}

fn next_of(op: &Op, effects: &Effects) -> (Next, Option<NoteClass>) {
    let synchronises = match op {
        Op::Fence(fence) if fence.order == Order::SeqCst => return (Next::OrderedFence, None),
        Op::Barrier(barrier) => {
            matches!(barrier.participants, Participants::Cta { count: Some(_), .. })
        }
        Op::Tensor(op)
            if matches!(
                **op,
                TensorOp::Allocate { .. } | TensorOp::Free { .. } | TensorOp::Relinquish
            ) =>
        {
            true
        }
        _ => {
            effects.orders == Some(Ordering::Mbarrier)
                || matches!(effects.completion, Some(Completion::Barrier(_)))
        }
    };
    match op.access().filter(|_| effects.touches_memory()) {
        _ if synchronises => (Next::Synchronisation, None),
        Some(access) if access.order != Order::Weak => (Next::Synchronisation, None),
        Some(access) if access.assumed_strong.is_some() && access.align >= access.element_bytes => {
            (Next::Synchronisation, access.assumed_strong)
        }
        _ if effects.touches_memory() || matches!(op, Op::Matrix(_)) => (Next::PlainAccess, None),
        _ => (Next::Private, None),
    }
}

fn grain_of(op: &Op) -> usize {
    let sizes = match (op, op.access()) {
        (Op::Copy(copy), _) => copy.align.into(),
        (Op::Mbarrier(_), _) => 8,
        (_, Some(access)) if access.address.space.reach().shared => {
            access.bytes() | usize::from(access.align)
        }
        _ => 0,
    };
    1 << (sizes | 16).trailing_zeros()
}

impl Uses {
    fn note(&mut self, op: &Op, effects: &Effects, site: &super::Site) {
        let is_scoped = site.aliases.as_ref().is_some_and(|aliases| !aliases.within.is_empty());
        self.restrict_scopes |= is_scoped || matches!(op, Op::BeginRestrict { .. });
        self.aliases |= site.aliases.is_some();
        self.async_operations |= effects.completion.is_some();
        self.async_proxy |= effects.proxy == Proxy::Async;
        self.cancellations |= matches!(op, Op::Copy(copy) if copy.source == CopyEnd::Cancellation);
        let acquires = match op {
            Op::Tensor(op) => {
                (self.tensor_memory, self.phases) = (true, true);
                self.narrow_releases |= **op == TensorOp::Release;
                self.acquire_fences |= **op == TensorOp::Acquire;
                (**op == TensorOp::Acquire).then_some(Scope::Cluster)
            }
            Op::Fence(fence) => {
                self.acquire_fences |= fence.order.acquires();
                self.narrow_releases |= effects.releases && fence.scope < Scope::Device;
                fence.order.acquires().then_some(fence.scope)
            }
            Op::Barrier(barrier) if barrier.participants == Participants::Cluster => {
                self.phases = true;
                (barrier.fences != Spaces::NONE).then_some(Scope::Cluster)
            }
            Op::Barrier(barrier) => {
                (![Spaces::NONE, Spaces::ALL].contains(&barrier.fences)).then_some(Scope::Cta)
            }
            Op::Mbarrier(barrier) => {
                self.phases = true;
                self.copy_arrivals |=
                    matches!(barrier.op, MbarrierAction::ArriveAfterCopies { .. });
                effects.polls.map(|_| barrier.scope)
            }
            _ => op.access().and_then(|access| self.note_access(op, access, site)),
        };
        self.add_scopes(acquires);
    }

    /// Returns the scope at which it acquires, or is judged as if it had.
    fn note_access(&mut self, op: &Op, access: &Access, site: &super::Site) -> Option<Scope> {
        let is_poll = site.is_poll;
        if access.order == Order::Weak && access.assumed_strong.is_none() {
            return None;
        }
        self.cached_polls |= is_poll && access.assumed_strong == Some(NoteClass::CachedPoll);
        self.polling_loads |= matches!(op, Op::Load { .. }) && is_poll;
        self.followed_loads |= site.is_followed;
        self.add_blind_writes(site.blind_write);
        self.narrow_releases |= access.order.releases() && access.scope < Scope::Device;
        (access.order.acquires() || self.assumes_acquires()).then_some(access.scope)
    }

    fn add_blind_writes(&mut self, writes: impl IntoIterator<Item = BlindWrite>) {
        for write in writes {
            if !self.overwrites() && !self.blind_writes.contains(&write) {
                self.blind_writes.push(write);
            }
        }
    }

    /// Whether a blind store could replace another blind write's value with a different one (P32).
    pub fn overwrites(&self) -> bool {
        self.blind_writes.iter().any(|write| match write {
            BlindWrite::Store { constant, .. } => constant.is_none() || self.blind_writes.len() > 1,
            BlindWrite::Sum | BlindWrite::Update => false,
        })
    }

    /// Whether some rule asks what a missing acquire would have given (I6).
    pub fn assumes_acquires(&self) -> bool {
        self.followed_loads || self.overwrites()
    }

    fn add_scopes(&mut self, scopes: impl IntoIterator<Item = Scope>) {
        self.acquire_scopes.extend(scopes);
        self.acquire_scopes.sort();
        self.acquire_scopes.dedup();
    }

    /// Of kernels that may run together.
    pub fn join(mut self, other: &Uses) -> Uses {
        self.add_scopes(other.acquire_scopes.iter().copied());
        self.add_blind_writes(other.blind_writes.iter().copied());
        Uses {
            acquire_fences: self.acquire_fences | other.acquire_fences,
            followed_loads: self.followed_loads | other.followed_loads,
            polling_loads: self.polling_loads | other.polling_loads,
            cached_polls: self.cached_polls | other.cached_polls,
            restrict_scopes: self.restrict_scopes | other.restrict_scopes,
            aliases: self.aliases | other.aliases,
            async_operations: self.async_operations | other.async_operations,
            async_proxy: self.async_proxy | other.async_proxy,
            phases: self.phases | other.phases,
            copy_arrivals: self.copy_arrivals | other.copy_arrivals,
            narrow_releases: self.narrow_releases | other.narrow_releases,
            tensor_memory: self.tensor_memory | other.tensor_memory,
            cancellations: self.cancellations | other.cancellations,
            acquire_scopes: self.acquire_scopes,
            blind_writes: self.blind_writes,
        }
    }
}
