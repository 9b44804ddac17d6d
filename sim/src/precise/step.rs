//! Runs a lane group, step by step, until it must give way.

use warpsift_ir::{Guard, Message, NoteClass, Op, Participants, Special};

use super::plain::Data;
use super::state::{At, LaneGroup, State};
use super::{Halt, Machine, What};
use crate::Kind;
use crate::bits::{lowest, ones};
use crate::code::{Next, OPERATION_COST, Pc, Step, plane};
use crate::coverage::Reason;
use crate::detect::{Mark, Problem, Sink, Site, Taint};
use crate::exec::rounded_away;
use crate::order::Epoch;

/// Why a lane group stopped running.
#[derive(PartialEq)]
pub(super) enum Pause {
    /// It waits, has exited, or has caught up with other lanes. Its warp may go on.
    ForItsWarp,
    /// The chooser decides what goes next.
    ForTheChooser,
}

impl Machine<'_, '_> {
    #[inline]
    pub(super) fn next(&self, at: At, pc: Pc) -> Next {
        self.topology.next(self.plan(at), pc, &self.options.note_policy)
    }

    /// Whether the chooser is asked before a step.
    #[inline]
    pub(super) fn is_choice(&self, at: At, pc: Pc) -> bool {
        self.policy.preempts.is_some_and(|least| self.next(at, pc) >= least)
    }

    /// The lanes for which a guard holds.
    #[inline(always)]
    fn narrow(&mut self, at: At, pc: Pc, lanes: u64, guard: Option<Guard>, sink: Sink) -> u64 {
        let Some(guard) = guard else { return lanes };
        self.uses(at, pc, lanes, guard.predicate, sink);
        let mut mask = [lanes];
        self.warp(at).registers.narrow(guard, &mut mask);
        mask[0]
    }

    /// The first step at which a lane group could join another, or should let another catch up.
    fn rejoin_at(&self, at: At, pc: Pc) -> Pc {
        let ready = self
            .warp(at)
            .groups
            .iter()
            .filter(|other| other.state == State::Ready && !other.has_yielded);
        ready.map(|other| other.pc).filter(|&other| other >= pc).min().unwrap_or(Pc::MAX)
    }

    /// `is_picked` lets it take one step that is the chooser's to allow.
    pub(super) fn run_group(
        &mut self,
        at: At,
        mut group: LaneGroup,
        is_picked: &mut bool,
    ) -> Pause {
        let code = &*self.plan(at).code;
        let mut rejoin = self.rejoin_at(at, group.pc + 1);
        let pause = loop {
            let pc = group.pc;
            if (self.policy.reorders && self.divert(at, &mut group))
                || pc >= rejoin
                || group.lanes == 0
            {
                break Pause::ForItsWarp;
            }
            self.steps += 1;
            match &code.steps[pc as usize] {
                Step::Compute(computation, guard) => {
                    let lanes = self.narrow(at, pc, group.lanes, *guard, Sink::Branch);
                    let warp = &mut self.ctas[at.slot].warps[at.warp];
                    if warp.compute(computation, lanes, &mut self.detector.taints) {
                        let site = Site { launch: self.plan(at).index, pc };
                        self.detector.reasons.rest_on_values(site);
                    }
                }
                Step::Op(op, guard) => {
                    let lanes = self.narrow(at, pc, group.lanes, *guard, Sink::Branch);
                    if lanes != 0 {
                        if self.is_choice(at, pc) && !std::mem::take(is_picked) {
                            if self.splits_lanes(at) {
                                let idle =
                                    LaneGroup { pc: pc + 1, ..group.split(group.lanes & !lanes) };
                                self.warp_mut(at).put(idle);
                            }
                            break Pause::ForTheChooser;
                        }
                        let groups = self.warp(at).groups.len();
                        match self.policy.reorders {
                            true => self.reordered_op(at, &mut group, lanes, op),
                            false => self.probed_op(at, &mut group, lanes, op),
                        }
                        if groups != 0 || !self.warp(at).groups.is_empty() {
                            rejoin = self.rejoin_at(at, pc + 1);
                        }
                    }
                }
                &Step::Jump(target) => group.pc = target - 1,
                &Step::Branch(guard, target) => {
                    let sink = if code.sites[pc as usize].is_assertion {
                        Sink::Assertion { failed: false }
                    } else {
                        Sink::Branch
                    };
                    let taken = self.narrow(at, pc, group.lanes, Some(guard), sink);
                    if sink != Sink::Branch {
                        self.note_failing_side(at, pc, group.lanes, taken, guard, target);
                    }
                    if taken == group.lanes {
                        group.pc = target - 1;
                    } else if taken != 0 {
                        let time = self.ctas[at.slot].state.time;
                        self.warp_mut(at).convergence.part(group.lanes, time);
                        let other = LaneGroup { pc: target, ..group.split(taken) };
                        self.warp_mut(at).put(other);
                        rejoin = rejoin.min(target);
                    }
                }
                &Step::Enter(id) => self.enter_loop(at, &group, id),
                &Step::Repeat(id) => {
                    self.repeat_loop(at, &mut group, id);
                    self.check_limits(at, &group);
                    if group.state != State::Ready {
                        self.park(at, group);
                        return Pause::ForItsWarp;
                    }
                    if group.has_yielded || self.halt.is_some() {
                        break Pause::ForTheChooser;
                    }
                    rejoin = self.rejoin_at(at, group.pc);
                    continue;
                }
                Step::Exit => {
                    self.trace_group(at, &group, What::Exits);
                    self.exit(at, pc, std::mem::take(&mut group.lanes));
                    return Pause::ForItsWarp;
                }
            }
            group.pc += 1;
        };
        self.warp_mut(at).put(group);
        pause
    }

    /// Runs an operation on the lanes that neither put it off nor fall behind.
    #[inline(never)]
    fn reordered_op(&mut self, at: At, group: &mut LaneGroup, lanes: u64, op: &Op) {
        let lanes = lanes & !self.delay(at, group.pc, lanes, op) & !self.lag(at, group, lanes, op);
        if lanes != 0 {
            self.probed_op(at, group, lanes, op);
        }
    }

    /// Tells the conflicts behind an assertion's condition that it is about to fail.
    fn note_failing_side(
        &mut self,
        at: At,
        pc: Pc,
        lanes: u64,
        taken: u64,
        guard: Guard,
        target: Pc,
    ) {
        let steps = &self.plan(at).code.steps;
        let fails = |start: Pc| {
            let mut pcs = std::iter::successors(Some(start), |&pc| match steps[pc as usize] {
                Step::Jump(target) => Some(target),
                Step::Branch(..) | Step::Repeat(_) | Step::Exit => None,
                _ => Some(pc + 1),
            });
            pcs.any(|pc| matches!(steps[pc as usize], Step::Op(Op::Assert { .. }, _)))
        };
        if self.warp(at).marks.lanes(guard.predicate) & lanes != 0 {
            let failing = if fails(target) { taken } else { lanes & !taken };
            self.uses(at, pc, failing, guard.predicate, Sink::Assertion { failed: true });
        }
    }

    fn check_limits(&mut self, at: At, group: &LaneGroup) {
        let allowed = self.options.step_limit.saturating_mul(self.slots.len().min(4) as u64);
        if self.steps - self.steps_at_last_finish > allowed
            || self.ctas[at.slot].state.time > u32::MAX / 2
        {
            self.halt = Some(Halt::StepLimit(self.actor(at, group.lanes, group.pc)));
        } else if self.has_seen_enough(false) {
            self.halt = Some(Halt::Enough);
        }
    }

    /// Runs an operation on the active lanes. Lanes that must wait leave the lane group.
    pub(super) fn op(&mut self, at: At, group: &mut LaneGroup, lanes: u64, op: &Op) {
        let pc = group.pc;
        self.detector.site = Site { launch: self.plan(at).index, pc };
        self.lanes_operated += u64::from(lanes.count_ones()) + OPERATION_COST;
        self.reached[self.ctas[at.slot].launch].as_raw_mut_slice()[pc as usize / 64] |=
            1 << (pc % 64);
        self.warp_mut(at).convergence.running = group.lanes;
        match op {
            Op::Load { access, outputs } => self.access(at, pc, lanes, access, Data::Into(outputs)),
            Op::Store { access, inputs } => {
                let lanes = lanes & !self.rounded_away(at, pc, lanes, (access, inputs));
                self.access(at, pc, lanes, access, Data::From(inputs))
            }
            Op::Atomic(atomic) => self.strong_access(
                at,
                pc,
                lanes,
                &atomic.access,
                Data::Into(&atomic.old),
                Some(atomic),
            ),
            &Op::Special { which, output } => self.special(at, lanes, which, output),
            Op::Fence(fence) => self.fence(at, pc, lanes, fence),
            &Op::ProxyFence(fence) => self.proxy_fence(at, pc, lanes, fence),
            Op::Barrier(barrier) if !matches!(barrier.participants, Participants::Warp { .. }) => {
                self.reach_barrier(at, group.split(lanes), barrier);
            }
            Op::Barrier(_)
            | Op::Collective(_)
            | Op::Matrix(_)
            | Op::LoadMatrices { .. }
            | Op::StoreMatrices { .. } => self.meet(at, group, op),
            Op::Mbarrier(barrier) => self.mbarrier(at, group, lanes, barrier),
            Op::Copy(copy) => self.issue_copies(at, pc, lanes, copy),
            &Op::Commit(queue) => self.commit(at, lanes, queue),
            &Op::WaitGroups { queue, keep, reads_only } => {
                if !self.wait_for_groups(at, group, queue, keep as usize, reads_only) {
                    group.lanes = 0;
                }
            }
            Op::LaunchDependents => self.signal_dependents(at.slot),
            Op::WaitForEarlierLaunches => self.wait_for_earlier_launches(at, group),
            Op::BeginRestrict { restrict_scope, pointer, outputs } => {
                self.begin_restrict(at, lanes, *restrict_scope, pointer, outputs)
            }
            &Op::EndRestrict(restrict_scope) => {
                let now = self.tick(at, lanes);
                self.detector.restrict_scopes.end(restrict_scope, now);
            }
            &Op::DeclareScope(restrict_scope) => {
                let now = self.tick(at, lanes);
                let Machine { ctas, detector, .. } = self;
                for (lanes, view) in ctas[at.slot].warps[at.warp].order.views.among(lanes) {
                    detector.restrict_scopes.declare_scope(
                        restrict_scope,
                        Epoch { lanes, ..now },
                        view.clone(),
                    );
                }
            }
            Op::Assert { condition, message } => self.assert(at, group, plane(*condition), message),
            &Op::Require { condition, rule, is_of_alignment } => {
                let kind = if is_of_alignment { Kind::Misaligned } else { Kind::InvalidOperation };
                self.require(at, pc, lanes, condition, (kind, rule))
            }
            &Op::SetRegisters { count, grows } => self.set_registers(at, group, count, grows),
            Op::Print { format, arguments } => {
                ones(lanes).for_each(|lane| self.print(at, pc, lane, format, arguments))
            }
            // The rule on a product's registers is checked on the code (A8).
            Op::Sleep | Op::MatrixFence => {}
            Op::Compute { .. } | Op::AddressOf { .. } | Op::Call { .. } => {
                unreachable!("decoding removes these")
            }
        }
    }

    fn access(&mut self, at: At, pc: Pc, lanes: u64, access: &warpsift_ir::Access, data: Data) {
        if let Some(aliases) = &self.plan(at).code.sites[pc as usize].aliases {
            // Its own epoch is the next.
            let now = self.epoch(at, lanes);
            for &scope in &aliases.within {
                self.detector
                    .restrict_scopes
                    .access_scope(scope, Epoch { time: now.time + 1, ..now });
            }
        }
        let is_tracked = self.policy.plain_is_weak
            && !access.non_coherent
            && access.align >= access.element_bytes;
        match self.next(at, pc) {
            Next::Synchronisation => self.strong_access(at, pc, lanes, access, data, None),
            Next::PlainAccess if is_tracked => {
                self.strong_access(at, pc, lanes, access, data, None)
            }
            _ => self.plain_access(at, pc, lanes, access, data),
        }
    }

    /// The lanes whose store of a sum is replaced by one that is rounded otherwise (I3).
    fn rounded_away(
        &mut self,
        at: At,
        pc: Pc,
        lanes: u64,
        store: (&warpsift_ir::Access, &[warpsift_ir::Operand]),
    ) -> u64 {
        let plan = self.plan(at);
        let Some(butterfly) = plan.code.summary.butterflies.get(&pc) else { return 0 };
        let replaced = rounded_away(butterfly, store, &self.warp(at).registers, (0, lanes));
        if replaced != 0 {
            let (actors, class) =
                ([Some(self.actor(at, replaced, pc)), None], NoteClass::ReductionRounding);
            self.detector.incidents.note(class, actors);
        }
        replaced
    }

    fn special(&mut self, at: At, lanes: u64, which: Special, output: warpsift_ir::Reg) {
        let (plan, first) = (self.plan(at), self.topology.first_cta(self.ctas[at.slot].launch));
        let (wide, word, mark) = match which {
            Special::Clock(word) => {
                (self.steps, word, self.detector.taints.taint(Mark::CLEAN, 0b1111, Taint::Timing))
            }
            Special::ActiveMask(word) => {
                self.detector.depend_if(!plan.target.lockstep, Reason::ActiveMask);
                (lanes, word, Mark::CLEAN)
            }
            _ => {
                let is_placement = which == Special::Multiprocessor;
                self.detector.depend_if(is_placement, Reason::Multiprocessor);
                // Neighbours share a multiprocessor, if two fit on one (F9).
                let shares = is_placement
                    && self.policy.reorders
                    && plan.capacity * plan.cluster_size > plan.target.limits.multiprocessors;
                let warp = self.warp_mut(at);
                let cta = (warp.order.who.cta - first) >> u32::from(shares);
                warp.marks.set(output, lanes, Mark::CLEAN);
                return warp.registers.read_special(plan, cta, which, output, &[lanes]);
            }
        };
        ones(lanes).for_each(|lane| {
            self.warp_mut(at).set(output, lane, (wide >> (32 * word)) as u32, mark)
        });
    }

    fn begin_restrict(
        &mut self,
        at: At,
        lanes: u64,
        restrict_scope: warpsift_ir::RestrictScopeId,
        pointer: &[warpsift_ir::Operand],
        outputs: &[warpsift_ir::Reg],
    ) {
        let now = self.tick(at, lanes);
        let warp = &mut self.ctas[at.slot].warps[at.warp];
        for (lanes, view) in warp.order.views.clone().among(lanes) {
            let taint = self.detector.restrict_scopes.begin(
                restrict_scope,
                Epoch { lanes, ..now },
                Some(view.clone()),
            );
            for lane in ones(lanes) {
                let mut value = warp.value(pointer, lane);
                value.marks[0] = self.detector.taints.taint(value.marks[0], 0b1111, taint);
                warp.set_value(outputs, lane, &value);
            }
        }
    }

    fn assert(
        &mut self,
        at: At,
        group: &mut LaneGroup,
        predicate: warpsift_ir::Reg,
        message: &Message,
    ) {
        let pc = group.pc;
        let failed = self.narrow(
            at,
            pc,
            group.lanes,
            Some(Guard { predicate, negated: true }),
            Sink::Assertion { failed: false },
        );
        if failed == 0 {
            return;
        }
        self.uses(at, pc, failed, predicate, Sink::Assertion { failed: true });
        let text = match message {
            Message::Text(text) => text.clone(),
            Message::InMemory(address) => self
                .string_at(at, lowest(failed), self.address_of(at, lowest(failed), address))
                .into(),
        };
        let actors = [Some(self.actor(at, failed, pc)), None];
        self.detector.incidents.fault(Kind::Assertion, None, actors, || Problem::Assertion(text));
        let failing = group.split(failed);
        self.trace_group(at, &failing, What::Fails);
        self.exit(at, pc, failed);
    }
}
