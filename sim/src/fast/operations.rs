//! Hands each operation to the module of its family.

use warpsift_ir::{Guard, Op, Reg, Special};

use super::global::Buffers;
use super::lanes::Lanes;
use super::{Cluster, Doubt, Proved, doubt_unless};
use crate::code::{Pc, plane};
use crate::coverage::Reason;
use crate::sync::Refusal;

impl Cluster<'_> {
    #[inline(always)]
    pub fn execute(&mut self, pc: Pc, op: &Op, lanes: &Lanes, memory: &Buffers) -> Proved {
        (self.pc, self.reached[pc as usize]) = (pc, true);
        if self.has_open_loads {
            self.settle_loads(op, lanes);
        }
        match op {
            Op::Load { access, outputs } => self.load(access, outputs, lanes, memory)?,
            Op::Store { access, inputs } => {
                self.spins.last = None;
                self.store(access, inputs, lanes, memory)?
            }
            Op::Barrier(barrier) => self.barrier(barrier, lanes)?,
            Op::Special { which, output } => self.special(*which, *output, lanes),
            _ => self.execute_rarer(op, lanes, memory)?,
        }
        self.check_marks();
        Ok(())
    }

    /// [`Self::execute`], as a call.
    #[inline(never)]
    pub fn execute_apart(&mut self, pc: Pc, op: &Op, lanes: &Lanes, memory: &Buffers) -> Proved {
        self.execute(pc, op, lanes, memory)
    }

    #[inline(never)]
    fn execute_rarer(&mut self, op: &Op, lanes: &Lanes, memory: &Buffers) -> Proved {
        match op {
            Op::Atomic(atomic) => {
                self.spins.last = None;
                return self.atomic(atomic, lanes, memory);
            }
            Op::Collective(collective) => return self.collective(collective, lanes),
            Op::Matrix(product) => return self.multiply(product, lanes),
            Op::LoadMatrices { rows, outputs } => {
                return self.load_matrices(rows, outputs, lanes, memory);
            }
            Op::StoreMatrices { rows, inputs } => {
                return self.store_matrices(rows, inputs, lanes, memory);
            }
            Op::Tensor(op) => return self.tensor_op(op, lanes, memory),
            Op::Copy(copy) => return self.copy(copy, lanes, memory),
            &Op::WaitGroups { queue, keep, reads_only } => {
                return self.wait_for_groups(queue, keep as usize, reads_only, lanes);
            }
            Op::Mbarrier(barrier) => return self.mbarrier(barrier, lanes, memory),
            Op::Fence(fence) => self.fence(fence, lanes),
            Op::ProxyFence(fence) => self.proxy_fence(fence, lanes, memory),
            Op::BeginRestrict { pointer, outputs, .. } => {
                return self.begin_restrict(pointer, outputs, lanes);
            }
            Op::Print(_) => return Err(Doubt::Unsupported.into()),
            &Op::Commit(queue) => self.commit(queue, lanes),
            Op::WaitForEarlierLaunches => self.wait_for_earlier_launches(lanes),
            &Op::SetRegisters { count, grows } => return self.set_registers(count, grows, lanes),
            Op::Assert { condition, .. } | Op::Require { condition, .. } => {
                let failing =
                    self.passing(Guard { predicate: plane(*condition), negated: true }, lanes);
                let is_assertion = matches!(op, Op::Assert { .. });
                let doubt = if is_assertion { Doubt::Assertion } else { Doubt::Restriction };
                doubt_unless(failing.is_empty(), doubt)?;
            }
            // A product's registers are judged on the code, and promises by never being needed.
            Op::MatrixFence | Op::EndRestrict(_) | Op::DeclareScope(_) => {}
            // Launches run one after another here.
            Op::Sleep | Op::LaunchDependents => {}
            Op::Load { .. } | Op::Store { .. } | Op::Barrier(_) | Op::Special { .. } => {
                unreachable!("the commonest operations do not come here")
            }
            Op::Compute { .. } | Op::AddressOf { .. } | Op::Call { .. } => {
                unreachable!("decoding removes these")
            }
        }
        Ok(())
    }

    fn set_registers(&mut self, count: u32, grows: bool, lanes: &Lanes) -> Proved {
        let width = self.plan.warp_width;
        for (warp, members) in lanes.by_warp(width) {
            match self.cta.pool.set(self.plan, warp, count, grows) {
                Ok(()) => self.changes += 1,
                Err(Refusal::TooFew) => self.block(&Lanes::in_warp(warp, width, members)),
                Err(Refusal::WrongWay(_)) => return Err(Doubt::Restriction.into()),
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn special(&mut self, which: Special, output: Reg, lanes: &Lanes) {
        self.cta.marks.clear(output, lanes);
        let (pc, plan) = (self.pc, self.plan);
        match which {
            Special::Clock(word) => {
                let paces =
                    self.spins.clocks.entry(pc).or_insert_with(|| plan.code.only_paces_spins(pc));
                if !*paces {
                    self.depend(Reason::Clock);
                }
                self.fill(output, lanes, (self.steps >> (32 * word)) as u32);
            }
            Special::ActiveMask(word) => {
                if !plan.target.lockstep {
                    self.depend(Reason::ActiveMask);
                }
                for warp in self.warps_of(lanes) {
                    let (mut own, mask) = (Lanes::NONE, lanes.of_warp(&warp));
                    own.insert_in_warp(&warp, mask);
                    self.fill(output, &own, (mask >> (32 * word)) as u32);
                }
            }
            _ => {
                if which == Special::Multiprocessor {
                    self.depend(Reason::Multiprocessor);
                }
                let (cta, mask) = (self.cta_number(), &lanes.0[..plan.threads.div_ceil(64)]);
                self.cta.registers.read_special(plan, cta, which, output, mask);
            }
        }
    }

    /// Gives these lanes one value, which is initialised.
    pub fn fill(&mut self, reg: Reg, lanes: &Lanes, word: u32) {
        self.cta.registers.fill(reg, word, &lanes.0[..self.plan.threads.div_ceil(64)]);
        self.cta.marks.clear(reg, lanes);
    }
}
