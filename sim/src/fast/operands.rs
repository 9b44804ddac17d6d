//! Operands that steer an instruction, which its lanes mostly agree on.

use fearless_simd::dispatch;
use warpsift_ir::{Address, Operand};

use super::lanes::Lanes;
use super::{Cluster, Doubt, Proved, doubt_unless};
use crate::code::plane;
use crate::exec::chunk::{chunk_span, equal_lanes, vector};

impl Cluster<'_> {
    #[inline(always)]
    pub fn word(&self, operand: Operand, lane: usize) -> u32 {
        self.cta.registers.plane(plane(operand))[lane]
    }

    /// The value of an operand that must be equal in all the lanes.
    #[inline(always)]
    pub fn uniform(&self, operand: Operand, lanes: &Lanes) -> Proved<u32> {
        self.setup
            .summary
            .constant(plane(operand))
            .map_or_else(|| self.common_value(operand, lanes), Ok)
    }

    #[inline(never)]
    fn common_value(&self, operand: Operand, lanes: &Lanes) -> Proved<u32> {
        let word = self.word(operand, lanes.lowest().unwrap_or(0));
        doubt_unless(self.lanes_holding(operand, word, lanes) == *lanes, Doubt::Unsupported)
            .map(|()| word)
    }

    /// Those of the lanes in which an operand has this value. It must be initialised in all.
    pub fn lanes_holding(&self, operand: Operand, word: u32, lanes: &Lanes) -> Lanes {
        let (reg, mut holding) = (plane(operand), *lanes);
        if self.setup.summary.constant(reg) == Some(word) {
            return holding;
        }
        self.cta.marks.require(reg, lanes);
        dispatch!(self.plan.code.level, simd => {
            let (span, words) = (chunk_span(&lanes.0), self.cta.registers.chunks(reg));
            for (mask, chunk) in holding.chunks_mut()[span.clone()].iter_mut().zip(&words[span]) {
                *mask &= equal_lanes(vector(simd, chunk), word);
            }
        });
        holding
    }

    /// Those of the lanes that agree with a leader on an operand.
    pub fn lanes_like(&self, operand: Operand, leader: usize, lanes: &Lanes) -> Lanes {
        self.lanes_holding(operand, self.word(operand, leader), lanes)
    }

    pub fn lanes_at(&self, address: &Address, leader: usize, lanes: &Lanes) -> Lanes {
        let alike = self.lanes_like(address.low, leader, lanes);
        if address.space.is_wide() { self.lanes_like(address.high, leader, &alike) } else { alike }
    }
}
