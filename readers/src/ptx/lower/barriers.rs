//! Fences, the barriers that the hardware counts, and `mbarrier`.

use warpsift_ir::*;

use super::addresses::SHARED_SPACES;
use super::memory::{ACQ_REL, ACQUIRE, RELAXED, RELEASE, SCOPES};
use super::values::{ONE, ZERO};
use super::{Lowered, Lowering};
use crate::cursor::Parsed;
use crate::ptx::syntax::Form;

const PROXY_SPACES: &[(&str, Spaces)] = &[
    ("global", Spaces::GLOBAL),
    ("shared::cta", Spaces::SHARED),
    ("shared::cluster", Spaces::SHARED),
];

impl Lowering<'_, '_> {
    pub fn membar(&mut self) -> Lowered {
        if self.qualifiers.take("proxy") {
            return self.proxy_fence();
        }
        let levels = [("cta", Scope::Cta), ("gl", Scope::Device), ("sys", Scope::System)];
        let scope = self.qualifiers.one_of(&levels)?;
        self.operands::<0>()?;
        self.ir.emit(Op::Fence(Fence::new(Order::SeqCst, scope)));
        Ok(())
    }

    pub fn fence(&mut self) -> Lowered {
        if self.qualifiers.take("proxy") {
            return self.proxy_fence();
        }
        let fence = self.memory_fence()?;
        self.ir.emit(Op::Fence(fence));
        Ok(())
    }

    /// P8, P10 and P11.
    fn memory_fence(&mut self) -> Parsed<Fence> {
        let order = self.qualifiers.choose(&[("sc", Order::SeqCst), ACQ_REL, ACQUIRE, RELEASE]);
        let mut fence = Fence::new(order.unwrap_or(Order::AcqRel), self.qualifiers.one_of(SCOPES)?);
        fence.barrier_init_only = self.qualifiers.take("mbarrier_init");
        let restrictions = ["sync_restrict::shared::cta", "sync_restrict::shared::cluster"];
        if fence.barrier_init_only || self.qualifiers.take_any(&restrictions).is_some() {
            fence.spaces = Spaces::SHARED;
        }
        self.operands::<0>().map(|_| fence)
    }

    fn proxy_fence(&mut self) -> Lowered {
        match self.qualifiers.require_any(&[
            "async",
            "async::generic",
            "tensormap::generic",
            "alias",
        ])? {
            "async" => {
                let spaces = self.qualifiers.choose(PROXY_SPACES).unwrap_or(Spaces::ALL);
                self.operands::<0>()?;
                self.ir.emit(Op::ProxyFence(ProxyFence::Async(spaces)));
            }
            "async::generic" => {
                let fence = self.memory_fence()?;
                let mut ops = [Op::ProxyFence(ProxyFence::Async(fence.spaces)), Op::Fence(fence)];
                if fence.order == Order::Acquire {
                    ops.reverse();
                }
                ops.into_iter().for_each(|op| self.ir.emit(op));
            }
            "tensormap::generic" => return self.tensor_map_fence(),
            // Every byte has one address here, so there is nothing for it to join.
            _ => drop(self.operands::<0>()?),
        }
        Ok(())
    }

    fn tensor_map_fence(&mut self) -> Lowered {
        let scope = self.qualifiers.one_of(SCOPES)?;
        let fence = if self.qualifiers.one_of(&[ACQUIRE, RELEASE])? == Order::Release {
            self.operands::<0>()?;
            ProxyFence::TensorMapRelease(scope)
        } else {
            let [map, bytes] = self.operands()?;
            let map = self.address(map, Space::Generic)?;
            self.immediate(bytes, |bytes| bytes == TensorMap::BYTES as i64)?;
            ProxyFence::TensorMapAcquire(scope, Some(map))
        };
        self.ir.emit(Op::ProxyFence(fence));
        Ok(())
    }

    /// A barrier as the target defines it.
    pub fn target_barrier(&self, participants: Participants, half: Half) -> Parsed<Barrier> {
        let kind = match participants {
            Participants::Warp { .. } => "warp",
            Participants::Cta { .. } => "cta",
            Participants::Cluster => "cluster",
        };
        let target = self.module.target;
        let rules = target.barriers.get(kind).ok_or_else(|| {
            let message = format!("the target {} has no {kind} barrier", target.name);
            self.error(self.qualifiers.mnemonic, message)
        })?;
        Ok(rules.barrier(participants, half))
    }

    /// `barrier`, and `bar`, which is always aligned (B1).
    pub fn barrier(&mut self, is_bar: bool) -> Lowered {
        let is_aligned = self.qualifiers.take("aligned") || is_bar;
        let mut barrier = if is_bar && self.qualifiers.take("warp") {
            self.qualifiers.require(&["sync"])?;
            let [mask] = self.operands()?;
            let members = self.read(mask, Type::U32)?;
            self.target_barrier(Participants::Warp { members }, Half::Both)?
        } else if !is_bar && self.qualifiers.take("cluster") {
            self.cluster_barrier()?
        } else {
            self.cta_barrier()?
        };
        if !is_aligned {
            barrier.instance = Instance::Any;
        }
        self.ir.emit(Op::Barrier(Box::new(barrier)));
        Ok(())
    }

    fn cluster_barrier(&mut self) -> Parsed<Barrier> {
        let half = self.qualifiers.one_of(&[("arrive", Half::Arrive), ("wait", Half::Wait)])?;
        let order = self.qualifiers.choose(if half == Half::Arrive {
            &[RELEASE, RELAXED]
        } else {
            &[ACQUIRE]
        });
        self.operands::<0>()?;
        let mut barrier = self.target_barrier(Participants::Cluster, half)?;
        if order == Some(Order::Relaxed) {
            barrier.fences = Spaces::NONE;
        }
        Ok(barrier)
    }

    fn cta_barrier(&mut self) -> Parsed<Barrier> {
        self.qualifiers.take("cta");
        let kind = self.qualifiers.require_any(&["sync", "arrive", "red"])?;
        let vote = if kind == "red" { Some(self.barrier_vote()?) } else { None };
        let ([number], count) = self.operands_and_optional(1)?;
        if kind == "arrive" {
            self.operands::<2>()?;
        }
        let participants = Participants::Cta {
            number: self.word(number)?,
            count: count.first().map(|count| self.word(count)).transpose()?,
        };
        let half = if kind == "arrive" { Half::Arrive } else { Half::Both };
        Ok(Barrier { vote, ..self.target_barrier(participants, half)? })
    }

    /// Takes the first operand and the last.
    fn barrier_vote(&mut self) -> Parsed<Vote> {
        let ops = [("popc", VoteOp::Count), ("and", VoteOp::All), ("or", VoteOp::Any)];
        let op = self.qualifiers.one_of(&ops)?;
        let ty = self.qualifiers.ty(&[if op == VoteOp::Count { &["u32"] } else { &["pred"] }])?;
        let ([result, _, _], _) = self.operands_and_optional(1)?;
        let predicate = self.split_off_last()?;
        self.terms = &self.terms[1..];
        Ok(Vote {
            op,
            predicate: self.predicate(predicate)?,
            result: self.destination(result, ty)?[0],
        })
    }

    pub fn mbarrier(&mut self) -> Lowered {
        // `expect_tx` also qualifies an arrive, so it is looked for after those.
        let kind = self.qualifiers.require_any(&[
            "try_wait",
            "test_wait",
            "arrive",
            "arrive_drop",
            "init",
            "inval",
            "expect_tx",
            "complete_tx",
            "pending_count",
        ])?;
        self.qualifiers.require(&["b64"])?;
        if kind == "pending_count" {
            let [count, token] = self.operands()?;
            let token = self.read(token, Type::U64)?;
            return self.write(count, Type::U32, &token[1..]);
        }
        let orders: &[_] = match kind {
            "try_wait" | "test_wait" => &[ACQUIRE, RELAXED],
            "arrive" | "arrive_drop" => &[RELEASE, RELAXED],
            _ => &[RELAXED],
        };
        let order = self.qualifiers.choose(orders).unwrap_or(orders[0].1);
        let scope = self.qualifiers.choose(&SCOPES[..2]).unwrap_or(Scope::Cta);
        let space = self.space_among(SHARED_SPACES);
        let (op, address_at) = match kind {
            "try_wait" | "test_wait" => (self.mbarrier_test(kind == "try_wait")?, 1),
            "arrive" | "arrive_drop" => (self.mbarrier_arrive(kind == "arrive_drop")?, 1),
            "inval" => self.operands::<1>().map(|_| (MbarrierAction::Invalidate, 0))?,
            _ => {
                let [_, count] = self.operands()?;
                let op = match (kind, self.word(count)?) {
                    ("init", count) => MbarrierAction::Init { count },
                    ("expect_tx", bytes) => MbarrierAction::ExpectBytes(bytes),
                    (_, bytes) => MbarrierAction::CompleteBytes(bytes),
                };
                (op, 0)
            }
        };
        if space == Space::Cluster
            && matches!(op, MbarrierAction::Arrive { .. })
            && !op.reaches_peers()
        {
            let message = "an arrive in `.shared::cluster` has no result; write `_`";
            return Err(self.error(self.terms[0].text, message));
        }
        let address = self.shared_address(&self.terms[address_at], space)?;
        self.ir.emit(Op::Mbarrier(Box::new(MbarrierOp { address, op, order, scope })));
        Ok(())
    }

    /// How long `try_wait` may sleep is only a hint.
    fn mbarrier_test(&mut self, may_sleep: bool) -> Parsed<MbarrierAction> {
        let phase_type = if self.qualifiers.take("parity") { Type::U32 } else { Type::U64 };
        let ([done, _, phase], _) = self.operands_and_optional(may_sleep.into())?;
        Ok(MbarrierAction::Test {
            parity: self.read(phase, phase_type)?[0],
            done: Some(self.destination(done, Type::U1)?[0]),
        })
    }

    fn mbarrier_arrive(&mut self, drop: bool) -> Parsed<MbarrierAction> {
        let variant = self.qualifiers.take_any(&["expect_tx", "noComplete"]);
        let ([token, _], amount) = self.operands_and_optional(1)?;
        if variant.is_some() {
            self.operands::<3>()?;
        }
        let amount = amount.first().map_or(Ok(ONE), |amount| self.word(amount))?;
        let (count, bytes) =
            if variant == Some("expect_tx") { (ONE, amount) } else { (amount, ZERO) };
        let token = match token.form {
            Form::Sink => Regs::new(),
            _ => self.destination(token, Type::U64)?,
        };
        let must_not_complete = variant == Some("noComplete");
        Ok(MbarrierAction::Arrive { count, bytes, drop, must_not_complete, token })
    }
}
