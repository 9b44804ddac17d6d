//! What an operation does for synchronisation, as far as the choice of a cure goes.

use warpsift_ir::{Barrier, Half, MbarrierAction, Op, Order, Participants};

pub fn barrier(op: &Op) -> Option<&Barrier> {
    if let Op::Barrier(barrier) = op { Some(barrier) } else { None }
}

/// One for more than a warp.
pub fn wide_barrier(op: &Op) -> Option<&Barrier> {
    barrier(op).filter(|it| !matches!(it.participants, Participants::Warp { .. }))
}

pub fn is_half(op: &Op, half: Half) -> bool {
    barrier(op).is_some_and(|it| it.half == half)
}

pub fn arrives_in_phase(op: &Op) -> bool {
    matches!(op, Op::Mbarrier(it) if matches!(it.op, MbarrierAction::Arrive { .. }))
}

pub fn waits_for_phase(op: &Op) -> bool {
    matches!(op, Op::Mbarrier(it) if matches!(it.op, MbarrierAction::Test { .. }))
}

pub fn is_strong(op: &Op) -> bool {
    op.access().is_some_and(|it| it.order != Order::Weak || it.volatile)
}
