//! A few words for each kind of step.

use warpsift_ir::{
    Barrier, Half, MbarrierAction, Op, Order, Participants, ProxyFence, Space, Spaces, TensorOp,
};

use crate::explain::elements::quoted;
use crate::incident::Cause;
use crate::names::scope_name;
use crate::{Finding, Hazard};

/// What the order between two accesses lacks.
pub fn missing(cause: Cause) -> &'static str {
    match cause {
        Cause::Unordered | Cause::Stale | Cause::Overwrite | Cause::MixedSize => {
            "nothing orders them"
        }
        Cause::Unfenced => "no fence",
        Cause::NarrowScope(_) => "scope too narrow",
        Cause::Proxy | Cause::TensorMap { .. } => "no proxy fence",
        Cause::NonCoherent => "cache not refreshed",
        Cause::RestrictScope(_) => "the compiler may reorder",
    }
}

/// How the intended run comes out.
pub fn as_intended(finding: &Finding) -> String {
    let witness = finding.witness.clone().unwrap_or_default();
    let value = witness.value.as_ref().map(|change| match finding.hazard {
        Some(Hazard::Waw) => format!("{} is left as {}", quoted(&change.element), change.intended),
        Some(Hazard::War) => format!("(1) reads {}", change.intended),
        _ => format!("(2) reads {}", change.intended),
    });
    let output = witness.output.filter(|output| witness.value.as_ref() != Some(output));
    let output = output.map(|change| format!("`{}` ends as {}", change.element, change.intended));
    let effects = Vec::from_iter(value.into_iter().chain(output)).join(", and ");
    let chance = "this order is not guaranteed";
    if effects.is_empty() { chance.to_owned() } else { format!("{effects}, but {chance}") }
}

fn order_name(order: Order) -> &'static str {
    match order {
        Order::Weak => "plain",
        Order::Relaxed => "relaxed",
        Order::Acquire => "acquire",
        Order::Release => "release",
        Order::AcqRel => "acq_rel",
        Order::SeqCst => "seq_cst",
    }
}

pub fn access(op: Option<&Op>, writes: bool, is_stale: bool) -> String {
    let verb = match op {
        Some(Op::Atomic(_)) if writes => "updates",
        Some(Op::Mbarrier(_)) => return if writes { "initialises" } else { "uses" }.into(),
        _ if writes => "writes",
        _ if is_stale => "reads stale",
        _ => "reads",
    };
    match op.and_then(Op::access) {
        Some(access) if access.order != Order::Weak => {
            format!("{verb} ({}, {})", order_name(access.order), scope_name(access.scope))
        }
        Some(access) if access.volatile => format!("{verb} (volatile)"),
        Some(access) if access.non_coherent => format!("{verb} (read-only cache)"),
        _ => verb.to_owned(),
    }
}

/// Says so when it does not fence the space that the finding is in.
pub fn barrier(barrier: &Barrier, space: Option<Space>) -> String {
    let name = match barrier.participants {
        Participants::Warp { .. } => "warp barrier",
        Participants::Cta { count: Some(_), .. } => "named barrier",
        Participants::Cta { .. } => "CTA barrier",
        Participants::Cluster => "cluster barrier",
    };
    let is_fenced = match space {
        Some(Space::Shared) => barrier.fences.shared,
        Some(Space::Global) => barrier.fences.global,
        _ => barrier.fences != Spaces::NONE,
    };
    let fence = if is_fenced { "" } else { " (no fence)" };
    match barrier.half {
        Half::Arrive => format!("arrives at {name}{fence}"),
        Half::Wait | Half::Both => format!("{name}{fence}"),
    }
}

/// `None` for a step that orders nothing.
pub fn synchronisation(op: &Op) -> Option<String> {
    let words = match op {
        Op::Fence(fence) if fence.assumed.is_some() => "waits for a counter",
        Op::Fence(fence) => {
            return Some(format!(
                "fence ({}, {})",
                order_name(fence.order),
                scope_name(fence.scope)
            ));
        }
        Op::ProxyFence(ProxyFence::Async(_)) => "proxy fence",
        Op::ProxyFence(_) => "tensor-map fence",
        Op::Mbarrier(barrier) => match barrier.op {
            MbarrierAction::Init { .. } => "initialises mbarrier",
            MbarrierAction::Invalidate => "invalidates mbarrier",
            MbarrierAction::Arrive { .. } => "arrives at mbarrier",
            MbarrierAction::ArriveAfterCopies { .. } => "arrives after copies",
            MbarrierAction::ExpectBytes(_) => "expects bytes",
            MbarrierAction::CompleteBytes(_) => "completes bytes",
            MbarrierAction::Test { .. } => "waits at mbarrier",
        },
        Op::Copy(_) => return Some(format!("starts a {}", op.asynchronous_name())),
        Op::Tensor(op) => match **op {
            TensorOp::Allocate { .. } => "allocates columns",
            TensorOp::Free { .. } => "frees columns",
            TensorOp::Relinquish => "gives up its permit",
            TensorOp::Wait { for_stores: false } => "waits for its loads",
            TensorOp::Wait { for_stores: true } => "waits for its stores",
            TensorOp::Commit { .. } => "commits to mbarrier",
            TensorOp::Release | TensorOp::Acquire => "tensor-memory fence",
            TensorOp::Load { .. }
            | TensorOp::Store { .. }
            | TensorOp::Copy(_)
            | TensorOp::Shift { .. }
            | TensorOp::Multiply(_) => return None,
        },
        Op::Commit(_) => "commits a group",
        Op::WaitGroups { keep: 0, .. } => "waits for its groups",
        Op::WaitGroups { keep, .. } => return Some(format!("waits for groups (all but {keep})")),
        Op::SetRegisters { grows: true, .. } => "asks for registers",
        Op::SetRegisters { .. } => "gives up registers",
        Op::LaunchDependents => "lets dependents start",
        Op::WaitForEarlierLaunches => "waits for the earlier launch",
        _ => return None,
    };
    Some(words.to_owned())
}
