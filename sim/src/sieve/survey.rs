//! What the sieve learns of a kernel by reading it, before any CTA runs.

use std::ops::Range;

use hashbrown::HashMap;
use warpsift_ir::*;

use super::lanes::{Lanes, MAX_THREADS};
use super::{Doubt, Proved, doubt_unless};
use crate::Options;
use crate::code::{Code, Invariant, Pc, Placed, Step};
use crate::plan::Plan;

/// For all the lanes of a CTA. The sieve holds local memory whole, twice over.
const MAX_LOCAL_BYTES: usize = 32 << 20;

pub struct Survey {
    pub threads: Lanes,
    /// By plane.
    origins: Vec<PlaneOrigin>,
    /// A power of two that divides the offset and size of every access to shared memory.
    pub shared_grain: usize,
    /// Shared variables that start each CTA with these bytes, and then zeros.
    pub initialised_shared: Vec<(Range<usize>, Vec<u8>)>,
    pub has_async_work: bool,
    pub has_async_proxy: bool,
    /// It makes `restrict` promises. They surely hold if each written byte is touched only once.
    pub has_promises: bool,
    pub accepts_equal_stores: bool,
    /// By `Pc`. For a CTA barrier, the spaces that it orders with the fences around it.
    pub barrier_spaces: Vec<Spaces>,
    /// Steps that could be a note, or depend on the schedule, whenever they run. Sorted.
    doubtful: Vec<Pc>,
}

#[derive(Clone, Copy, PartialEq)]
enum PlaneOrigin {
    Step,
    Invariant,
    Constant(u32),
}

fn may_be_shared(address: &Address) -> bool {
    matches!(address.space, Space::Shared | Space::Cluster | Space::Generic)
}

impl Survey {
    pub fn new(plan: &Plan, options: &Options) -> Proved<Self> {
        let code = &*plan.code;
        let fits = plan.threads <= MAX_THREADS && plan.warp_width.is_power_of_two();
        doubt_unless(fits, Doubt::Unsupported)?;
        doubt_unless(code.local_bytes * plan.threads <= MAX_LOCAL_BYTES, Doubt::Limit)?;
        let initial = |placed: &Placed| {
            let variable = plan.launch.module.program.variable(placed.variable);
            Some((placed.bytes.clone(), variable.initial.clone()?))
        };
        let mut survey = Survey {
            threads: Lanes::first(plan.threads),
            origins: vec![PlaneOrigin::Step; code.planes],
            shared_grain: 16,
            initialised_shared: code.shared.iter().filter_map(initial).collect(),
            has_async_work: false,
            has_async_proxy: false,
            has_promises: false,
            accepts_equal_stores: options.leniency.accepts(Idiom::EqualStores),
            barrier_spaces: vec![Spaces::NONE; code.steps.len()],
            doubtful: Vec::new(),
        };
        code.invariants.iter().for_each(|invariant| survey.note_invariant(invariant));
        let mut targets = None;
        for (pc, step) in (0..).zip(&code.steps) {
            let Step::Op(op, _) = step else { continue };
            survey.note_aliases(code, pc, op)?;
            survey.note_op(code, pc, op);
            if let Op::Barrier(barrier) = op {
                survey.barrier_spaces[pc as usize] = match (barrier.half, barrier.fences) {
                    (Half::Both, Spaces::ALL) => Spaces::ALL,
                    _ => {
                        let targets = targets.get_or_insert_with(|| jump_targets(code));
                        spaces_ordered(code, targets, pc as usize, barrier)
                    }
                };
            }
        }
        Ok(survey)
    }

    fn note_invariant(&mut self, invariant: &Invariant) {
        let mut set = |plane: u32, origin| self.origins[plane as usize] = origin;
        match invariant {
            Invariant::Constant { value, output } => set(output.0, PlaneOrigin::Constant(*value)),
            Invariant::Argument { output, .. } | Invariant::Special { output, .. } => {
                set(output.0, PlaneOrigin::Invariant);
            }
            Invariant::Compute(computation) => {
                computation
                    .outputs()
                    .iter()
                    .for_each(|output| set(output.0, PlaneOrigin::Invariant));
            }
        }
    }

    /// Only scopes over global memory can be proved: shared bytes are always touched twice.
    fn note_aliases(&mut self, code: &Code, pc: Pc, op: &Op) -> Proved {
        let aliases = code.sites[pc as usize].aliases.as_ref();
        let is_scoped = aliases.is_some_and(|aliases| !aliases.within.is_empty());
        self.has_promises |= is_scoped || matches!(op, Op::BeginRestrict { .. });
        let is_global = op.access().is_some_and(|access| access.address.space == Space::Global);
        doubt_unless(!is_scoped || is_global, Doubt::Promise)
    }

    fn note_op(&mut self, code: &Code, pc: Pc, op: &Op) {
        let mut divide = |bytes: usize| {
            self.shared_grain = self.shared_grain.min(1 << (bytes | 16).trailing_zeros());
        };
        match op {
            Op::Copy(copy) => {
                divide(copy.align.into());
                self.has_async_work = true;
                self.has_async_proxy |= copy.proxy == Proxy::Async;
            }
            Op::MemoryBarrier(barrier) => {
                divide(8);
                self.has_async_work = true;
                if let MemoryBarrierOp::Test { done: Some(done), .. } = barrier.op
                    && !self.retries_on_failure(code, pc, done)
                {
                    self.doubtful.push(pc);
                }
            }
            Op::Matrix(product) if reads_shared_memory(product) => {
                (self.has_async_work, self.has_async_proxy) = (true, true);
                self.doubtful.extend(code.touches_product_registers(pc).map(|_| pc));
            }
            _ => {
                if let Some(access) = op.access().filter(|access| may_be_shared(&access.address)) {
                    divide(access.bytes() | usize::from(access.align));
                }
            }
        }
    }

    /// Whether a test that fails does nothing but run again, so that it amounts to a wait.
    fn retries_on_failure(&self, code: &Code, test: Pc, done: Reg) -> bool {
        let mut known: HashMap<u32, u32> = HashMap::from([(done.0, 0)]);
        let mut pc = test + 1;
        loop {
            let value = |plane: &u32| known.get(plane).copied().or(self.constant(Reg(*plane)));
            pc = match &code.steps[pc as usize] {
                Step::Repeat(id) => return code.loops[*id as usize].steps.start == test,
                Step::Jump(target) => *target,
                Step::Op(Op::Sleep, _) => pc + 1,
                Step::Branch(guard, target) => match value(&guard.predicate.0) {
                    Some(word) if (word != 0) != guard.negated => *target,
                    Some(_) => pc + 1,
                    None => return false,
                },
                Step::Compute(computation, None) if computation.op.output_words() == 1 => {
                    let Some((&output, inputs)) = computation.words.split_last() else {
                        return false;
                    };
                    let inputs: Option<Vec<u32>> = inputs.iter().map(value).collect();
                    match inputs
                        .and_then(|inputs| warpsift_arith::evaluate(computation.op, &inputs))
                    {
                        Some(result) => known.insert(output, result[0]),
                        None => return false,
                    };
                    pc + 1
                }
                _ => return false,
            };
        }
    }

    pub fn is_doubtful(&self, pc: Pc) -> bool {
        self.doubtful.binary_search(&pc).is_ok()
    }

    #[inline(always)]
    pub fn is_invariant(&self, reg: Reg) -> bool {
        self.origins[reg.0 as usize] != PlaneOrigin::Step
    }

    #[inline(always)]
    pub fn constant(&self, reg: Reg) -> Option<u32> {
        match self.origins[reg.0 as usize] {
            PlaneOrigin::Constant(value) => Some(value),
            _ => None,
        }
    }
}

pub fn reads_shared_memory(product: &MatrixProduct) -> bool {
    [&product.a, &product.b].iter().any(|input| matches!(input, MatrixInput::Shared { .. }))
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
fn spaces_ordered(code: &Code, targets: &[bool], pc: usize, barrier: &Barrier) -> Spaces {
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
