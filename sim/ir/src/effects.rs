//! What an operation does beyond its own lane's registers and local memory.
//!
//! Analyses ask this and do not list operations, so a new one is described once. The match has no
//! default arm: an operation that is left out does not compile.

use crate::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Effects {
    /// Memory that other lanes can reach. An mbarrier's own bytes do not count, and tensor memory
    /// counts as shared memory.
    pub reads: Spaces,
    pub writes: Spaces,
    pub proxy: Proxy,
    /// How its accesses end, if they run beside the lane that issued them (A1).
    pub completion: Option<Completion>,
    pub orders: Option<Ordering>,
    /// Other lanes can learn from it that the lane's earlier accesses are over.
    pub releases: bool,
    /// Where it reads a value that another lane may be changing, with no race.
    pub polls: Option<Address>,
    /// Its result depends on the registers of other lanes.
    pub exchanges: bool,
    /// Lanes must come to it together, so it cannot have a guard.
    pub is_convergent: bool,
}

/// How an operation orders others, apart from the order of a strong access.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ordering {
    /// The hardware counts its participants.
    Barrier,
    Mbarrier,
    Fence,
    ProxyFence,
    Commit,
    /// For asynchronous operations, or for an earlier launch.
    Wait,
}

impl Effects {
    const NONE: Effects = Effects {
        reads: Spaces::NONE,
        writes: Spaces::NONE,
        proxy: Proxy::Generic,
        completion: None,
        orders: None,
        releases: false,
        polls: None,
        exchanges: false,
        is_convergent: false,
    };

    fn reads_memory(&self) -> bool {
        self.reads != Spaces::NONE
    }

    /// It reads memory into the lane's registers.
    pub fn loads(&self) -> bool {
        self.reads_memory() && self.completion.is_none()
    }

    pub fn writes_memory(&self) -> bool {
        self.writes != Spaces::NONE
    }

    pub fn touches_memory(&self) -> bool {
        self.reads_memory() || self.writes_memory()
    }
}

impl Space {
    /// The memory, of that which lanes share, that an address in this space may mean.
    pub fn reach(self) -> Spaces {
        match self {
            Space::Generic => Spaces::ALL,
            Space::Global => Spaces::GLOBAL,
            Space::Shared | Space::Cluster | Space::Tensor => Spaces::SHARED,
            Space::Local | Space::Param => Spaces::NONE,
        }
    }
}

impl CopyEnd {
    fn reach(&self) -> Spaces {
        match self {
            CopyEnd::Memory(address) => address.space.reach(),
            CopyEnd::Tensor { .. } => Spaces::GLOBAL,
            CopyEnd::Words(_) | CopyEnd::Cancellation => Spaces::NONE,
        }
    }
}

impl Op {
    pub fn effects(&self) -> Effects {
        let none = Effects::NONE;
        let ordering = |orders| Effects { orders: Some(orders), ..none };
        let collective = Effects { exchanges: true, is_convergent: true, ..none };
        match self {
            Op::Load { access, .. } => {
                let is_strong = access.order != Order::Weak || access.assumed_strong.is_some();
                let reads = access.address.space.reach();
                let polls = (is_strong && reads != Spaces::NONE).then_some(access.address);
                Effects { reads, polls, ..none }
            }
            Op::Store { access, .. } => {
                let (writes, releases) = (access.address.space.reach(), access.order.releases());
                Effects { writes, releases, ..none }
            }
            Op::Atomic(atomic) => {
                let Access { address, order, .. } = atomic.access;
                let (reads, writes) = (address.space.reach(), address.space.reach());
                Effects { reads, writes, releases: order.releases(), polls: Some(address), ..none }
            }
            Op::Fence(fence) => {
                Effects { releases: fence.order.releases(), ..ordering(Ordering::Fence) }
            }
            Op::ProxyFence(_) => ordering(Ordering::ProxyFence),
            Op::Barrier(barrier) => Effects {
                releases: barrier.half != Half::Wait,
                exchanges: barrier.vote.is_some(),
                is_convergent: true,
                ..ordering(Ordering::Barrier)
            },
            Op::Mbarrier(barrier) => {
                use MbarrierAction::*;
                let (releases, polls) = match barrier.op {
                    Arrive { .. } | ArriveAfterCopies { .. } => (true, None),
                    Test { .. } => (false, Some(barrier.address)),
                    Init { .. } | Invalidate | ExpectBytes(_) | CompleteBytes(_) => (false, None),
                };
                Effects { releases, polls, ..ordering(Ordering::Mbarrier) }
            }
            Op::Collective(_) => collective,
            Op::Copy(copy) => Effects {
                reads: copy.source.reach(),
                writes: copy.destination.reach(),
                proxy: copy.proxy,
                completion: Some(copy.completion),
                ..none
            },
            Op::Commit(_) => ordering(Ordering::Commit),
            Op::WaitGroups { .. } | Op::WaitForEarlierLaunches => ordering(Ordering::Wait),
            Op::Matrix(product) => match (&product.a, &product.b) {
                (MatrixInput::Registers { .. }, MatrixInput::Registers { .. }) => collective,
                (MatrixInput::Shared { .. }, _) | (_, MatrixInput::Shared { .. }) => Effects {
                    reads: Spaces::SHARED,
                    proxy: Proxy::Async,
                    completion: Some(Completion::Group(Queue::Matrix)),
                    ..collective
                },
            },
            Op::LoadMatrices { .. } => Effects { reads: Spaces::SHARED, ..collective },
            Op::StoreMatrices { .. } => Effects { writes: Spaces::SHARED, ..collective },
            Op::Tensor(op) => op.effects(),
            Op::Call { .. } => Effects { reads: Spaces::ALL, writes: Spaces::ALL, ..none },
            Op::Compute { .. }
            | Op::Special { .. }
            | Op::AddressOf { .. }
            | Op::LaunchDependents
            | Op::MatrixFence
            | Op::BeginRestrict { .. }
            | Op::EndRestrict(_)
            | Op::DeclareScope(_)
            | Op::Assert { .. }
            | Op::Require { .. }
            | Op::SetRegisters { .. }
            | Op::Print(_)
            | Op::Sleep => none,
        }
    }
}

impl TensorOp {
    fn effects(&self) -> Effects {
        let (none, memory) = (Effects::NONE, Spaces::SHARED);
        let by_warp = Effects { is_convergent: true, ..none };
        let on = |queue| Some(Completion::Group(queue));
        match *self {
            TensorOp::Allocate { .. } | TensorOp::Relinquish => by_warp,
            TensorOp::Free { .. } => Effects { writes: memory, ..by_warp },
            TensorOp::Load { .. } => {
                Effects { reads: memory, completion: on(Queue::TensorTransfer), ..by_warp }
            }
            TensorOp::Store { .. } => {
                Effects { writes: memory, completion: on(Queue::TensorTransfer), ..by_warp }
            }
            TensorOp::Wait { .. } => Effects { orders: Some(Ordering::Wait), ..by_warp },
            TensorOp::Copy(_) | TensorOp::Shift { .. } | TensorOp::Multiply(_) => Effects {
                reads: memory,
                writes: memory,
                proxy: Proxy::Async,
                completion: on(Queue::TensorPipe),
                ..none
            },
            TensorOp::Commit { .. } => {
                Effects { orders: Some(Ordering::Mbarrier), releases: true, ..none }
            }
            TensorOp::Release => {
                Effects { orders: Some(Ordering::ProxyFence), releases: true, ..none }
            }
            TensorOp::Acquire => Effects { orders: Some(Ordering::ProxyFence), ..none },
        }
    }
}
