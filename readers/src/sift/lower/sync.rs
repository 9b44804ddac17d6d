//! Barriers, fences, mbarriers and wait counters.

use warpsift_ir::{
    Address, Barrier, Fence, Half, Instance, Instruction, MbarrierAction, MbarrierOp, NoteClass,
    OnExit, Op, Operand, Order, Participants, ProxyFence, Queue, Regs, Remark, Scope, Space,
    Spaces, TensorOp, Type, Vote, VoteOp,
};

use super::Lowering;
use super::access::SCOPES;
use super::arguments::{Arguments, BuiltIn};
use super::place::{Element, Place};
use super::value::{Scalar, Value};
use crate::cursor::Parsed;
use crate::sift::ast::Expr;

pub const BUILT_INS: &[BuiltIn] = &[
    ("barrier", |this, arguments| this.barrier(arguments)),
    ("fence", |this, arguments| this.fence(arguments)),
    ("barrier_count", |this, arguments| this.voting_barrier(VoteOp::Count, arguments)),
    ("barrier_all", |this, arguments| this.voting_barrier(VoteOp::All, arguments)),
    ("barrier_any", |this, arguments| this.voting_barrier(VoteOp::Any, arguments)),
    ("waitcnt", |this, arguments| this.wait_counter(arguments)),
    ("launch_dependents", |this, arguments| this.perform(arguments, Op::LaunchDependents)),
    ("dependency_wait", |this, arguments| this.perform(arguments, Op::WaitForEarlierLaunches)),
    ("arrive", |this, arguments| this.arrive(arguments)),
    ("wait", |this, arguments| this.wait(arguments, true)),
    ("try_wait", |this, arguments| this.wait(arguments, false)),
    ("mbarrier_init", |this, arguments| {
        this.update_barrier(arguments, "a count", |count| MbarrierAction::Init { count })
    }),
    ("expect_tx", |this, arguments| {
        this.update_barrier(arguments, "a count of bytes", MbarrierAction::ExpectBytes)
    }),
    ("complete_tx", |this, arguments| {
        this.update_barrier(arguments, "a count of bytes", MbarrierAction::CompleteBytes)
    }),
    ("mbarrier_inval", |this, arguments| {
        let address = this.next_barrier(arguments, false)?;
        this.mbarrier(arguments, address, MbarrierAction::Invalidate, &[])
    }),
    ("arrive_after_copies", |this, arguments| {
        let address = this.next_barrier(arguments, false)?;
        let op =
            MbarrierAction::ArriveAfterCopies { raises_pending: !this.flag(arguments, "noinc")? };
        this.mbarrier(arguments, address, op, &[])
    }),
];

const SPACES: [(&str, Spaces); 4] = [
    ("shared", Spaces::SHARED),
    ("global", Spaces::GLOBAL),
    ("all", Spaces::ALL),
    ("none", Spaces::NONE),
];
const HALVES: [(&str, Half); 2] = [("arrive", Half::Arrive), ("wait", Half::Wait)];
const INSTANCES: [(&str, Instance); 3] =
    [("same", Instance::Same), ("same_in_warp", Instance::SameInWarp), ("any", Instance::Any)];
const EXITS: [(&str, OnExit); 2] = [("excused", OnExit::Excused), ("hangs", OnExit::Hangs)];
const FENCE_ORDERS: [(&str, Order); 4] = [
    ("acquire", Order::Acquire),
    ("release", Order::Release),
    ("acq_rel", Order::AcqRel),
    ("seq_cst", Order::SeqCst),
];

#[derive(Clone, Copy)]
enum FenceKind {
    None,
    Proxy,
    TensorMap,
    Matrix,
    TensorMemory,
}

const FENCE_KINDS: [(&str, FenceKind); 5] = [
    ("none", FenceKind::None),
    ("proxy", FenceKind::Proxy),
    ("tensormap", FenceKind::TensorMap),
    ("matrix", FenceKind::Matrix),
    ("tmem", FenceKind::TensorMemory),
];

impl<'a> Lowering<'a> {
    fn barrier(&mut self, arguments: &mut Arguments<'a>) -> Parsed<Value<'a>> {
        let half = self.choice(arguments, &HALVES)?.unwrap_or(Half::Both);
        let is_relaxed = self.flag(arguments, "relaxed")?;
        let is_pinned = self.flag(arguments, "pinned")?;
        let kind = arguments.optional().map_or(Ok("cta"), |kind| self.word(kind))?;
        if kind == "none" {
            return Ok(Value::Nothing);
        }
        let mut barrier = self.barrier_of_kind(kind, half, arguments)?;
        if is_relaxed {
            barrier.fences = Spaces::NONE;
        }
        self.attach_alias_scopes(None);
        self.emit(arguments.span, Op::Barrier(Box::new(barrier)));
        if is_pinned && half != Half::Arrive {
            self.emit(arguments.span, self.pinned(Order::Acquire));
        }
        Ok(Value::Nothing)
    }

    /// The target's barrier, with whatever the call overrides.
    pub(super) fn barrier_of_kind(
        &mut self,
        kind: &str,
        half: Half,
        arguments: &mut Arguments<'a>,
    ) -> Parsed<Barrier> {
        let participants = match kind {
            "warp" => Participants::Warp { members: self.members(arguments)? },
            "cluster" => Participants::Cluster,
            _ => Participants::Cta {
                number: self.named_word(arguments, "id")?.unwrap_or(Operand::Constant(0)),
                count: self.named_word(arguments, "count")?,
            },
        };
        let (target, span) = (&self.target, arguments.span);
        let rules = target.barriers.get(kind).ok_or_else(|| {
            let known: Vec<&str> = target.barriers.keys().map(String::as_str).collect();
            self.error(span, format!("{} has no `{kind}` barrier", target.name))
                .with_help(format!("its barriers are {}", known.join(", ")))
                .suggesting(kind, known)
        })?;
        if half != Half::Both && !rules.split {
            let message = format!("on {}, the `{kind}` barrier has no halves", target.name);
            return Err(self.error(span, message));
        }
        let usual = rules.barrier(participants, half);
        Ok(Barrier {
            instance: self
                .named_choice(arguments, "instance", &INSTANCES)?
                .unwrap_or(usual.instance),
            fences: self.named_choice(arguments, "fences", &SPACES)?.unwrap_or(usual.fences),
            on_exit: self.named_choice(arguments, "on_exit", &EXITS)?.unwrap_or(usual.on_exit),
            ..usual
        })
    }

    fn voting_barrier(&mut self, op: VoteOp, arguments: &mut Arguments<'a>) -> Parsed<Value<'a>> {
        let condition = self.next(arguments, "a condition")?;
        let vote =
            Vote { op, predicate: self.condition(condition)?, result: self.builder.new_reg() };
        let barrier =
            Barrier { vote: Some(vote), ..self.barrier_of_kind("cta", Half::Both, arguments)? };
        self.attach_alias_scopes(None);
        self.emit(arguments.span, Op::Barrier(Box::new(barrier)));
        Ok(Scalar::word(if op == VoteOp::Count { Type::I32 } else { Type::U1 }, vote.result).into())
    }

    fn fence(&mut self, arguments: &mut Arguments<'a>) -> Parsed<Value<'a>> {
        let op = match self.choice(arguments, &FENCE_KINDS)? {
            None => Op::Fence(self.memory_fence(arguments)?),
            Some(FenceKind::None) => return self.memory_fence(arguments).map(|_| Value::Nothing),
            Some(FenceKind::Matrix) => Op::MatrixFence,
            Some(FenceKind::TensorMemory) => {
                let op =
                    if self.is_release(arguments)? { TensorOp::Release } else { TensorOp::Acquire };
                return self.on_tensor_memory(arguments, op);
            }
            Some(FenceKind::Proxy) => {
                let spaces = self.choice(arguments, &SPACES[..3])?.unwrap_or(Spaces::ALL);
                Op::ProxyFence(ProxyFence::Async(spaces))
            }
            Some(FenceKind::TensorMap) => Op::ProxyFence(self.tensor_map_fence(arguments)?),
        };
        self.attach_alias_scopes(None);
        self.perform(arguments, op)
    }

    fn is_release(&mut self, arguments: &mut Arguments<'a>) -> Parsed<bool> {
        let side = self.choice(arguments, &[("release", true), ("acquire", false)])?;
        side.ok_or_else(|| self.error(arguments.span, "this needs `release` or `acquire`"))
    }

    fn tensor_map_fence(&mut self, arguments: &mut Arguments<'a>) -> Parsed<ProxyFence> {
        let is_release = self.is_release(arguments)?;
        let scope = self.choice(arguments, &SCOPES)?.unwrap_or(Scope::System);
        if is_release {
            return Ok(ProxyFence::TensorMapRelease(scope));
        }
        let map = arguments.named("map").map(|map| self.map_place(map)).transpose()?;
        Ok(ProxyFence::TensorMapAcquire(scope, map.map(|map| self.address(&map))))
    }

    fn memory_fence(&mut self, arguments: &mut Arguments<'a>) -> Parsed<Fence> {
        if self.flag(arguments, "mbarrier_init")? {
            return Ok(Fence {
                barrier_init_only: true,
                ..Fence::new(Order::Release, Scope::Cluster)
            });
        }
        let order = self.choice(arguments, &FENCE_ORDERS)?.unwrap_or(Order::SeqCst);
        let scope = self.choice(arguments, &SCOPES)?.unwrap_or(Scope::Device);
        Ok(Fence {
            spaces: self.choice(arguments, &SPACES[..3])?.unwrap_or(Spaces::ALL),
            one_space: self.flag(arguments, "one_as")?,
            ..Fence::new(order, scope)
        })
    }

    /// One side of the order that the hardware gives a pinned wait and barrier (G12, G13).
    fn pinned(&self, order: Order) -> Op {
        let spaces = Spaces { shared: true, global: self.target.memory.pinned_wait_orders_global };
        Op::Fence(Fence {
            spaces,
            assumed: Some(NoteClass::PinnedWait),
            ..Fence::new(order, Scope::Cta)
        })
    }

    fn wait_counter(&mut self, arguments: &mut Arguments<'a>) -> Parsed<Value<'a>> {
        let loads = arguments.named("vm").map(|keep| self.known_count(keep, 0)).transpose()?;
        let (lds, is_pinned) = (self.flag(arguments, "lds")?, self.flag(arguments, "pinned")?);
        let span = arguments.span;
        if loads.is_none() && !lds {
            return Err(self.error(span, "`waitcnt` needs `lds`, `vm=N` or both"));
        }
        if let Some(keep) = loads {
            self.emit(span, Op::WaitGroups { queue: Queue::Warp, keep, reads_only: false });
        }
        if lds && is_pinned {
            self.emit(span, self.pinned(Order::Release));
        } else if lds {
            let text = "this waits for a counter, but the compiler may move accesses across it";
            self.program
                .near_misses
                .push(Remark { origin: self.origin(span), text: text.to_owned() });
        }
        Ok(Value::Nothing)
    }

    /// A fence that releases to the CTA first waits for the warp's direct-to-LDS loads (G16).
    pub(super) fn wait_for_loads_at_fences(&mut self) {
        let releases = |op: &Op| match op {
            Op::Fence(fence) => {
                fence.order.releases() && fence.scope >= Scope::Cta && fence.assumed.is_none()
            }
            Op::Barrier(barrier) => {
                let is_warps = matches!(barrier.participants, Participants::Warp { .. });
                barrier.fences != Spaces::NONE && barrier.half != Half::Wait && !is_warps
            }
            _ => false,
        };
        for block in &mut self.builder.function.blocks {
            for instruction in std::mem::take(&mut block.instructions) {
                if releases(&instruction.op) {
                    let op = Op::WaitGroups { queue: Queue::Warp, keep: 0, reads_only: false };
                    block.instructions.push(Instruction { op, aliases: None, ..instruction });
                }
                block.instructions.push(instruction);
            }
        }
    }

    pub(super) fn barrier_address(
        &mut self,
        expr: &'a Expr<'a>,
        may_be_remote: bool,
    ) -> Parsed<Address> {
        let place: Place = self.place(expr)?;
        let is_reachable =
            if may_be_remote { place.is_shared() } else { place.space == Space::Shared };
        if place.element != Element::Mbarrier || place.count() != 1 || !is_reachable {
            let wanted = if may_be_remote { "an mbarrier" } else { "an mbarrier of this CTA" };
            return Err(self.mismatch(&expr.span, wanted, &Value::Place(place)));
        }
        Ok(self.address(&place))
    }

    pub(super) fn next_barrier(
        &mut self,
        arguments: &mut Arguments<'a>,
        may_be_remote: bool,
    ) -> Parsed<Address> {
        let expr = self.next(arguments, "an mbarrier")?;
        self.barrier_address(expr, may_be_remote)
    }

    /// The first of `orders` is the default; with none, the operation is relaxed.
    fn mbarrier(
        &mut self,
        arguments: &mut Arguments<'a>,
        address: Address,
        op: MbarrierAction,
        orders: &[(&'static str, Order)],
    ) -> Parsed<Value<'a>> {
        let usual = orders.first().map_or(Order::Relaxed, |order| order.1);
        let order = self.choice(arguments, orders)?.unwrap_or(usual);
        let scope = self.choice(arguments, &SCOPES[2..4])?.unwrap_or(Scope::Cta);
        let barrier = MbarrierOp { address, op, order, scope };
        self.perform(arguments, Op::Mbarrier(Box::new(barrier)))
    }

    fn update_barrier(
        &mut self,
        arguments: &mut Arguments<'a>,
        what: &str,
        op: fn(Operand) -> MbarrierAction,
    ) -> Parsed<Value<'a>> {
        let may_be_remote = !matches!(op(Operand::Undefined), MbarrierAction::Init { .. });
        let address = self.next_barrier(arguments, may_be_remote)?;
        let op = op(self.next_word(arguments, what)?);
        self.mbarrier(arguments, address, op, &[])
    }

    /// Gives the number of the phase that it arrived in.
    fn arrive(&mut self, arguments: &mut Arguments<'a>) -> Parsed<Value<'a>> {
        let address = self.next_barrier(arguments, !arguments.is_used)?;
        let token: Regs = self.builder.new_regs(if arguments.is_used { 2 } else { 0 });
        let phase = token.first().map(|&phase| Scalar::word(Type::I32, phase).into());
        let op = MbarrierAction::Arrive {
            count: self.named_word(arguments, "count")?.unwrap_or(Operand::Constant(1)),
            bytes: self.named_word(arguments, "expect_tx")?.unwrap_or(Operand::Constant(0)),
            drop: self.flag(arguments, "drop")?,
            must_not_complete: self.flag(arguments, "no_complete")?,
            token,
        };
        let orders = [("release", Order::Release), ("relaxed", Order::Relaxed)];
        self.mbarrier(arguments, address, op, &orders)?;
        Ok(phase.unwrap_or(Value::Nothing))
    }

    fn wait(&mut self, arguments: &mut Arguments<'a>, blocks: bool) -> Parsed<Value<'a>> {
        let address = self.next_barrier(arguments, false)?;
        let parity = self.next_word(arguments, "the parity of the phase to wait for")?;
        let done = (!blocks).then(|| self.builder.new_reg());
        let orders = [("acquire", Order::Acquire), ("relaxed", Order::Relaxed)];
        self.mbarrier(arguments, address, MbarrierAction::Test { parity, done }, &orders)?;
        Ok(done.map_or(Value::Nothing, |done| Scalar::word(Type::U1, done).into()))
    }
}
