//! What a CTA barrier orders, together with the fences that stand around it (G7).

use warpsift_ir::{Barrier, Fence, Half, Op, Order, Scope, Spaces};

use super::{Code, Step};

/// By step.
pub fn spaces_ordered(code: &Code) -> Vec<Spaces> {
    let mut targets = None;
    let of_step = |(pc, step): (usize, &Step)| match step {
        Step::Op(Op::Barrier(barrier), _) => match (barrier.half, barrier.fences) {
            (Half::Both, Spaces::ALL) => Spaces::ALL,
            _ => with_fences(code, targets.get_or_insert_with(|| jump_targets(code)), pc, barrier),
        },
        _ => Spaces::NONE,
    };
    code.steps.iter().enumerate().map(of_step).collect()
}

fn jump_targets(code: &Code) -> Vec<bool> {
    let mut targets = vec![false; code.steps.len() + 1];
    for step in &code.steps {
        match *step {
            Step::Jump(target) | Step::Branch(_, target) => targets[target as usize] = true,
            Step::Repeat(id) => targets[code.loops[id as usize].steps.start as usize] = true,
            _ => {}
        }
    }
    targets
}

/// What a barrier orders together with a release just before it and an acquire just after (G7).
/// The two halves of a split barrier count only when they are side by side, and then at the wait.
fn with_fences(code: &Code, targets: &[bool], pc: usize, barrier: &Barrier) -> Spaces {
    let is_passive = |at: &usize| {
        matches!(
            code.steps[*at],
            Step::Compute(..) | Step::Op(Op::Fence(_) | Op::Special { .. }, _)
        )
    };
    let before = |from: usize| (0..from).rev().take_while(|at| !targets[at + 1] && is_passive(at));
    let (arrive, released) = match barrier.half {
        Half::Both => (pc, barrier.fences),
        Half::Arrive => return Spaces::NONE,
        Half::Wait => {
            let start = before(pc).last().unwrap_or(pc);
            match start.checked_sub(1).filter(|_| !targets[start]).map(|at| (at, &code.steps[at])) {
                Some((at, Step::Op(Op::Barrier(first), _))) if first.half == Half::Arrive => {
                    (at, first.fences)
                }
                _ => return Spaces::NONE,
            }
        }
    };
    let add_fence = |is_wanted: fn(Order) -> bool| {
        move |all: Spaces, at: usize| match &code.steps[at] {
            Step::Op(Op::Fence(fence), None) if is_wanted(fence.order) && is_plain(fence) => {
                Spaces {
                    shared: all.shared || fence.spaces.shared,
                    global: all.global || fence.spaces.global,
                }
            }
            _ => all,
        }
    };
    let released = before(arrive).fold(released, add_fence(Order::releases));
    let after = (pc + 1..code.steps.len()).take_while(is_passive);
    let acquired = after.fold(barrier.fences, add_fence(Order::acquires));
    Spaces {
        shared: released.shared && acquired.shared,
        global: released.global && acquired.global,
    }
}

fn is_plain(fence: &Fence) -> bool {
    fence.scope >= Scope::Cta
        && !fence.one_space
        && !fence.barrier_init_only
        && fence.assumed.is_none()
}
