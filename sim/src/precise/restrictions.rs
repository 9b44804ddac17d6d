//! The rules of single instructions that depend on values (V1 to V6), and `setmaxnreg` (F10).

use warpsift_ir::{Guard, MatrixInput, MatrixProduct, Op, Operand};

use super::Machine;
use super::state::{At, LaneGroup, State};
use crate::Kind;
use crate::code::{Pc, plane};
use crate::detect::{Awaited, Problem, Sink};
use crate::sync::{Refusal, WARPGROUP};

impl Machine<'_, '_> {
    #[cold]
    pub(super) fn break_rule(&mut self, at: At, pc: Pc, lanes: u64, kind: Kind, text: &str) {
        let actors = [Some(self.actor(at, lanes, pc)), None];
        self.detector.incidents.fault(kind, None, actors, || Problem::Misuse(text.into()));
    }

    pub(super) fn require(
        &mut self,
        at: At,
        pc: Pc,
        lanes: u64,
        condition: Operand,
        (kind, rule): (Kind, &str),
    ) {
        let (predicate, mut failing) = (plane(condition), [lanes]);
        self.uses(at, pc, lanes, predicate, Sink::Address);
        self.warp(at).registers.narrow(Guard { predicate, negated: true }, &mut failing);
        if failing != [0] {
            self.break_rule(at, pc, failing[0], kind, rule);
        }
    }

    #[inline]
    pub(super) fn require_writable(&mut self, at: At, pc: Pc, lanes: u64, buffer: u32) {
        let buffer = &self.memory.buffers[buffer as usize];
        if self.plan(at).constants.contains(&buffer.address) {
            let text = format!("`{}` lies in constant memory, and is written", buffer.name);
            self.break_rule(at, pc, lanes, Kind::InvalidOperation, &text);
        }
    }

    /// Returns a digest of the product's descriptors, for the other warps to be held to.
    pub(super) fn require_warpgroup(&mut self, at: At, pc: Pc, product: &MatrixProduct) -> u32 {
        let (warps, lanes) = (self.plan(at).warps, self.warp(at).all);
        if (at.warp + 1).next_multiple_of(WARPGROUP) > warps {
            let text = format!(
                "a product needs the four warps of a warpgroup, and this one has {}",
                warps % WARPGROUP
            );
            self.break_rule(at, pc, lanes, Kind::InvalidOperation, &text);
        }
        let mut digest = 0u32;
        for input in [&product.a, &product.b] {
            let MatrixInput::Shared { descriptor, .. } = input else { continue };
            for &word in descriptor {
                let differing = lanes & !self.warp(at).lanes_alike(word, lanes);
                if differing != 0 {
                    let text = "the lanes of a warp give a product different descriptors";
                    self.break_rule(at, pc, differing, Kind::InvalidOperation, text);
                }
                digest = (digest ^ self.warp(at).word(word, 0))
                    .wrapping_mul(0x85eb_ca6b)
                    .rotate_left(13);
            }
        }
        digest
    }

    pub(super) fn set_registers(&mut self, at: At, group: &mut LaneGroup, count: u32, grows: bool) {
        let plan = self.plan(at);
        match self.ctas[at.slot].state.registers.set(plan, at.warp, count, grows) {
            Ok(()) if grows => {}
            Ok(()) => (0..plan.warps).for_each(|warp| {
                self.wake(At { warp, ..at }, 0, |group| group.state == State::ForRegisters)
            }),
            Err(Refusal::TooFew) => {
                let waiting = LaneGroup { state: State::ForRegisters, ..group.split(group.lanes) };
                self.warp_mut(at).put(waiting);
            }
            Err(Refusal::WrongWay(held)) => {
                let way = if grows { "raise" } else { "lower" };
                let text =
                    format!("a warp with {held} registers a thread cannot {way} them to {count}");
                self.break_rule(at, group.pc, group.lanes, Kind::InvalidOperation, &text);
            }
        }
    }

    pub(super) fn awaited_registers(&self, at: At, pc: Pc) -> Awaited {
        let &Op::SetRegisters { count, .. } = self.op_at(at, pc) else {
            unreachable!("nothing else waits for registers")
        };
        Awaited::Registers { lacking: self.ctas[at.slot].state.registers.lacking(at.warp, count) }
    }
}
