//! Hands each operation to the module of its family.

use warpsift_ir::{CopyEnd, Guard, MbarrierAction, Message, Op, Participants, Special};

use super::copy::groups;
use super::position::At;
use super::threads::LaneGroup;
use super::transfer::Data;
use super::{
    Machine, What, atomic, barrier, copy, delay, fence, matrix, mbarrier, operands, plain, print,
    rendezvous, restrict, restrictions, tensor_memory,
};
use crate::Kind;
use crate::bits::{lowest, ones};
use crate::code::{Next, OPERATION_COST, Pc, plane};
use crate::coverage::Reason;
use crate::detect::{Mark, Sink, Taint};
use crate::incident::{Problem, Site};
use crate::order::Epoch;

/// Each lane of a strong access is judged alone, so an endless loop of them must reach the step
/// limit sooner.
const STEPS_PER_STRONG_LANE: u64 = 4;

impl Machine<'_, '_> {
    /// Runs an operation on the lanes that neither put it off nor fall behind.
    #[inline(never)]
    pub(super) fn reordered_op(&mut self, at: At, group: &mut LaneGroup, lanes: u64, op: &Op) {
        let lanes = lanes
            & !delay::delay(&mut self.cx, at, group.pc, lanes, op)
            & !mbarrier::lag(&mut self.cx, at, group, lanes, op);
        if lanes != 0 {
            self.probed_op(at, group, lanes, op);
        }
    }

    /// Runs an operation on the active lanes. Lanes that must wait leave the lane group.
    fn op(&mut self, at: At, group: &mut LaneGroup, lanes: u64, op: &Op) {
        let pc = group.pc;
        self.cx.detector.site = Site { launch: self.cx.threads.plan(at).index, pc };
        self.lanes_operated += u64::from(lanes.count_ones()) + OPERATION_COST;
        self.reached[self.cx.threads.ctas[at.slot].launch].as_raw_mut_slice()
            [(pc / usize::BITS) as usize] |= 1 << (pc % usize::BITS);
        self.cx.threads.warp_mut(at).convergence.running = group.lanes;
        if self.cx.memory.shareds[at.slot].tensor.history.has_open_loads() {
            tensor_memory::settle_loads(&mut self.cx, at, pc, op);
        }
        match op {
            Op::Load { access, outputs } => self.access(at, pc, lanes, access, Data::Into(outputs)),
            Op::Store { access, inputs } => {
                let lanes = lanes
                    & !restrictions::rounded_away(&mut self.cx, at, pc, lanes, (access, inputs));
                self.access(at, pc, lanes, access, Data::From(inputs))
            }
            Op::Atomic(atomic) => {
                self.count_strong_lanes(lanes);
                let data = Data::Into(&atomic.old);
                atomic::strong_access(
                    &mut self.cx,
                    at,
                    pc,
                    lanes,
                    &atomic.access,
                    data,
                    Some(atomic),
                )
            }
            &Op::Special { which, output } => self.special(at, lanes, which, output),
            Op::Fence(fence) => fence::run_fence(&mut self.cx, at, pc, lanes, fence),
            &Op::ProxyFence(fence) => fence::proxy_fence(&mut self.cx, at, pc, lanes, fence),
            Op::Barrier(barrier) if !matches!(barrier.participants, Participants::Warp { .. }) => {
                barrier::reach_barrier(&mut self.cx, at, group.split(lanes), barrier);
            }
            Op::Barrier(_)
            | Op::Collective(_)
            | Op::Matrix(_)
            | Op::LoadMatrices { .. }
            | Op::StoreMatrices { .. } => {
                if rendezvous::meet(&mut self.cx, at, group, op) {
                    matrix::run_matrix_op(&mut self.cx, at, pc, op);
                }
            }
            Op::Mbarrier(barrier) => {
                if let MbarrierAction::ArriveAfterCopies { .. } = barrier.op {
                    groups::land_held_copies(&mut self.cx, &mut self.copies, at);
                }
                mbarrier::operate(&mut self.cx, at, group, lanes, barrier)
            }
            Op::Tensor(tensor) => tensor_memory::operate(
                &mut self.cx,
                &mut self.copies,
                at,
                group,
                lanes,
                (op, tensor),
            ),
            Op::Copy(copy) if matches!(copy.source, CopyEnd::Cancellation) => {
                self.request_cancellations(at, pc, lanes, copy)
            }
            Op::Copy(copy) => {
                copy::issue_copies(&mut self.cx, &mut self.copies, (at, pc), lanes, copy, None)
            }
            &Op::Commit(queue) => groups::commit(&mut self.cx.threads, at, lanes, queue),
            &Op::WaitGroups { queue, keep, reads_only } => {
                if !groups::wait_for_groups(
                    &mut self.cx,
                    &mut self.copies,
                    at,
                    group,
                    queue,
                    keep as usize,
                    reads_only,
                ) {
                    group.lanes = 0;
                }
            }
            Op::LaunchDependents => self.launches.signal(&mut self.cx.threads.ctas[at.slot]),
            Op::WaitForEarlierLaunches => {
                self.launches.wait_for_earlier(&mut self.cx.threads.ctas[at.slot], at.warp, group)
            }
            Op::BeginRestrict { restrict_scope, pointer, outputs } => {
                restrict::begin_restrict(&mut self.cx, at, lanes, *restrict_scope, pointer, outputs)
            }
            &Op::EndRestrict(restrict_scope) => {
                let now = self.cx.threads.tick(at, lanes);
                self.cx.detector.restrict_scopes.end(restrict_scope, now);
            }
            &Op::DeclareScope(restrict_scope) => {
                let now = self.cx.threads.tick(at, lanes);
                for (lanes, view) in self.cx.threads.warp(at).order.views.among(lanes) {
                    self.cx.detector.restrict_scopes.declare_scope(
                        restrict_scope,
                        Epoch { lanes, ..now },
                        view.clone(),
                    );
                }
            }
            Op::Assert { condition, message } => self.assert(at, group, plane(*condition), message),
            &Op::Require { condition, rule, is_of_alignment } => {
                let kind = if is_of_alignment { Kind::Misaligned } else { Kind::InvalidOperation };
                restrictions::require(&mut self.cx, at, pc, lanes, condition, (kind, rule))
            }
            &Op::SetRegisters { count, grows } => {
                restrictions::set_registers(&mut self.cx, at, group, count, grows)
            }
            Op::Print(printing) => ones(lanes)
                .for_each(|lane| self.printer.print(&mut self.cx, at, pc, lane, printing)),
            // The rule on a product's registers is checked on the code (A8).
            Op::Sleep | Op::MatrixFence => {}
            Op::Compute { .. } | Op::AddressOf { .. } | Op::Call { .. } => {
                unreachable!("decoding removes these")
            }
        }
    }

    fn access(&mut self, at: At, pc: Pc, lanes: u64, access: &warpsift_ir::Access, data: Data) {
        if let Some(aliases) = &self.cx.threads.plan(at).code.sites[pc as usize].aliases {
            // Its own epoch is the next.
            let now = self.cx.threads.epoch(at, lanes);
            for &scope in &aliases.within {
                self.cx
                    .detector
                    .restrict_scopes
                    .access_scope(scope, Epoch { time: now.time + 1, ..now });
            }
        }
        let is_tracked = self.cx.steering.policy.plain_is_weak
            && !access.non_coherent
            && access.align >= access.element_bytes;
        let next = self.cx.threads.next(at, pc);
        if next == Next::Synchronisation || (next == Next::PlainAccess && is_tracked) {
            self.count_strong_lanes(lanes);
            atomic::strong_access(&mut self.cx, at, pc, lanes, access, data, None)
        } else {
            plain::plain_access(&mut self.cx, at, pc, lanes, access, data)
        }
    }

    fn count_strong_lanes(&mut self, lanes: u64) {
        self.steps += STEPS_PER_STRONG_LANE * u64::from(lanes.count_ones() - 1);
    }

    #[inline]
    pub(super) fn probed_op(&mut self, at: At, group: &mut LaneGroup, lanes: u64, op: &Op) {
        if self.cx.steering.probe.is_none() {
            return self.op(at, group, lanes, op);
        }
        let (lanes, probed) = self.cx.steering.watch_op(
            &mut self.cx.threads,
            &mut self.cx.memory,
            at,
            group,
            lanes,
            op,
        );
        if lanes != 0 {
            self.op(at, group, lanes, op);
            self.cx.steering.end_probed(&mut self.cx.threads, &mut self.cx.memory, probed);
        }
    }

    fn special(&mut self, at: At, lanes: u64, which: Special, output: warpsift_ir::Reg) {
        let (plan, first) = (
            self.cx.threads.plan(at),
            self.cx.threads.topology.first_cta(self.cx.threads.ctas[at.slot].launch),
        );
        let (wide, word, mark) = match which {
            Special::Clock(word) => (
                self.steps,
                word,
                self.cx.detector.taints.taint(Mark::CLEAN, 0b1111, Taint::Timing),
            ),
            Special::ActiveMask(word) => {
                self.cx.detector.depend_if(!plan.target.lockstep, Reason::ActiveMask);
                (lanes, word, Mark::CLEAN)
            }
            _ => {
                let is_placement = which == Special::Multiprocessor;
                self.cx.detector.depend_if(is_placement, Reason::Multiprocessor);
                // Neighbours share a multiprocessor, if two fit on one (F9).
                let shares = is_placement
                    && self.cx.steering.policy.reorders
                    && plan.capacity * plan.cluster_size > plan.target.limits.multiprocessors;
                let warp = self.cx.threads.warp_mut(at);
                let cta = (warp.order.who.cta - first) >> u32::from(shares);
                warp.marks.set(output, lanes, Mark::CLEAN);
                return warp.registers.read_special(plan, cta, which, output, &[lanes]);
            }
        };
        ones(lanes).for_each(|lane| {
            self.cx.threads.warp_mut(at).set(output, lane, (wide >> (32 * word)) as u32, mark)
        });
    }

    fn assert(
        &mut self,
        at: At,
        group: &mut LaneGroup,
        predicate: warpsift_ir::Reg,
        message: &Message,
    ) {
        let pc = group.pc;
        let failed = operands::narrow(
            &mut self.cx,
            at,
            pc,
            group.lanes,
            Guard { predicate, negated: true },
            Sink::Assertion { failed: false },
        );
        if failed == 0 {
            return;
        }
        operands::uses(&mut self.cx, at, pc, failed, predicate, Sink::Assertion { failed: true });
        let text = match message {
            Message::Text(text) => text.clone(),
            Message::InMemory(address) => {
                let start = self.cx.threads.address_of(at, lowest(failed), address);
                print::string_at(&mut self.cx, at, lowest(failed), start).into()
            }
        };
        let actors = [Some(self.cx.threads.actor(at, failed, pc)), None];
        self.cx
            .detector
            .incidents
            .fault(Kind::Assertion, None, actors, || Problem::Assertion(text));
        let failing = group.split(failed);
        self.cx.steering.trace_group(&self.cx.threads, at, &failing, What::Fails);
        self.exit(at, pc, failed);
    }
}
