//! Runs a lane group of one warp, until it must give way.

use warpsift_ir::{Guard, Op};

use super::position::At;
use super::threads::{LaneGroup, State};
use super::{Halt, Machine, What, delay, operands, spin};
use crate::code::{Computation, LoopId, Pc, Step};
use crate::detect::Sink;
use crate::incident::Site;
use crate::run::{Checker, run_from};

/// Why a lane group stopped running.
#[derive(PartialEq)]
pub(super) enum Pause {
    /// It waits, has exited, or has caught up with other lanes. Its warp may go on.
    ForItsWarp,
    /// The chooser decides what goes next.
    ForTheChooser,
}

struct Running<'r, 'a, 'm> {
    machine: &'r mut Machine<'a, 'm>,
    at: At,
    group: LaneGroup,
    /// The first step at which it could join another group, or should let another catch up.
    rejoin: Pc,
    is_picked: &'r mut bool,
}

impl Machine<'_, '_> {
    /// `is_picked` lets it take one step that is the chooser's to allow.
    pub(super) fn run_group(&mut self, at: At, group: LaneGroup, is_picked: &mut bool) -> Pause {
        let (steps, pc) = (&self.cx.threads.plan(at).code.steps, group.pc);
        let mut running = Running { machine: self, at, group, rejoin: 0, is_picked };
        running.find_rejoin(pc + 1);
        let pause = run_from(&mut running, steps, pc);
        let group = running.group;
        match group.state {
            State::Ready => self.cx.threads.warp_mut(at).put(group),
            _ => spin::park(&mut self.cx, at, group),
        }
        pause
    }
}

impl Running<'_, '_, '_> {
    fn find_rejoin(&mut self, from: Pc) {
        let groups = self.machine.cx.threads.warp(self.at).groups.iter();
        let ready = groups.filter(|other| other.state == State::Ready && !other.has_yielded);
        self.rejoin = ready.map(|other| other.pc).filter(|&pc| pc >= from).min().unwrap_or(Pc::MAX);
    }

    fn check_limits(&mut self) {
        let Running { machine, at, group, .. } = self;
        let threads = &machine.cx.threads;
        let allowed = machine.options.step_limit.saturating_mul(threads.slots.len().min(4) as u64);
        if machine.steps - machine.steps_at_last_finish > allowed
            || threads.ctas[at.slot].state.time > u32::MAX / 2
        {
            let actor = threads.actor(*at, group.lanes, group.pc);
            machine.cx.steering.halt = Some(Halt::StepLimit(actor));
        } else if machine.has_seen_enough(false) {
            machine.cx.steering.halt = Some(Halt::Enough);
        }
    }
}

impl Checker for Running<'_, '_, '_> {
    type Lanes = u64;
    type Break = Pause;

    fn lanes(&self) -> &u64 {
        &self.group.lanes
    }

    #[inline(always)]
    fn reach(&mut self, pc: Pc) -> Result<Pc, Pause> {
        let (cx, group) = (&mut self.machine.cx, &mut self.group);
        group.pc = pc;
        let is_diverted = cx.steering.policy.reorders && delay::divert(cx, self.at, group);
        if is_diverted || pc >= self.rejoin || group.lanes == 0 {
            return Err(Pause::ForItsWarp);
        }
        self.machine.steps += 1;
        Ok(pc)
    }

    #[inline(always)]
    fn passing(&mut self, pc: Pc, guard: Guard) -> u64 {
        let (cx, at, lanes) = (&mut self.machine.cx, self.at, self.group.lanes);
        let code = &cx.threads.plan(at).code;
        match code.steps[pc as usize] {
            Step::Branch(_, target) if code.sites[pc as usize].is_assertion => {
                let sink = Sink::Assertion { failed: false };
                let taken = operands::narrow(cx, at, pc, lanes, guard, sink);
                operands::note_failing_side(cx, at, pc, lanes, taken, guard, target);
                taken
            }
            _ => operands::narrow(cx, at, pc, lanes, guard, Sink::Branch),
        }
    }

    #[inline(always)]
    fn compute(&mut self, pc: Pc, computation: &Computation, guard: Option<Guard>) {
        let lanes = guard.map_or(self.group.lanes, |guard| self.passing(pc, guard));
        let cx = &mut self.machine.cx;
        let (warp, taints) = (cx.threads.warp_mut(self.at), &mut cx.detector.taints);
        let chooses = warp.compute(computation, lanes, taints);
        warp.marks.follow_steering(pc, computation, lanes, taints);
        if chooses {
            cx.detector.reasons.rest_on_values(Site { launch: cx.threads.plan(self.at).index, pc });
        }
    }

    #[inline(always)]
    fn operate(&mut self, pc: Pc, op: &Op, some: Option<&u64>) -> Result<Pc, Pause> {
        let (at, group, cx) = (self.at, &mut self.group, &mut self.machine.cx);
        let lanes = some.map_or(group.lanes, |&lanes| lanes);
        if cx.steering.is_choice(&cx.threads, at, pc) && !std::mem::take(self.is_picked) {
            if cx.steering.splits_lanes(&cx.threads, at) {
                let idle = LaneGroup { pc: pc + 1, ..group.split(group.lanes & !lanes) };
                cx.threads.warp_mut(at).put(idle);
            }
            return Err(Pause::ForTheChooser);
        }
        let had_others = !cx.threads.warp(at).groups.is_empty();
        match cx.steering.policy.reorders {
            true => self.machine.reordered_op(at, group, lanes, op),
            false => self.machine.probed_op(at, group, lanes, op),
        }
        // What follows would run on values that were never computed.
        if matches!(self.machine.cx.steering.halt, Some(Halt::Unmodelled(..))) {
            return Err(Pause::ForTheChooser);
        }
        if had_others || !self.machine.cx.threads.warp(at).groups.is_empty() {
            self.find_rejoin(pc + 1);
        }
        Ok(pc + 1)
    }

    fn split(&mut self, lanes: &u64, target: Pc) {
        let cta = &mut self.machine.cx.threads.ctas[self.at.slot];
        let warp = &mut cta.warps[self.at.warp];
        warp.convergence.part(self.group.lanes, cta.state.time);
        warp.put(LaneGroup { pc: target, ..self.group.split(*lanes) });
        self.rejoin = self.rejoin.min(target);
    }

    fn enter_loop(&mut self, id: LoopId) {
        spin::enter_loop(&mut self.machine.cx.threads, self.at, &self.group, id);
    }

    fn repeat_loop(&mut self, id: LoopId) -> Result<Pc, Pause> {
        spin::repeat_loop(&mut self.machine.cx, self.at, &mut self.group, id);
        self.check_limits();
        if self.group.state != State::Ready {
            return Err(Pause::ForItsWarp);
        } else if self.group.has_yielded || self.machine.cx.steering.halt.is_some() {
            return Err(Pause::ForTheChooser);
        }
        self.find_rejoin(self.group.pc);
        Ok(self.group.pc)
    }

    fn exit(&mut self, pc: Pc) -> Result<Pc, Pause> {
        let cx = &mut self.machine.cx;
        cx.steering.trace_group(&cx.threads, self.at, &self.group, What::Exits);
        self.machine.exit(self.at, pc, std::mem::take(&mut self.group.lanes));
        Err(Pause::ForItsWarp)
    }
}
