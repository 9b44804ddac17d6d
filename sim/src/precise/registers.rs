//! Reads and writes a warp's registers, with their marks.

use warpsift_ir::{Operand, Reg};

use super::marked::Value;
use super::threads::Warp;
use crate::bits::ones;
use crate::code::{Computation, plane};
use crate::detect::{Mark, Taints};

impl Warp {
    #[inline]
    pub fn word(&self, operand: Operand, lane: usize) -> u32 {
        self.registers.plane(plane(operand))[lane]
    }

    /// Those of these lanes that hold the same word as the lowest of them.
    #[inline]
    pub fn lanes_alike(&self, operand: Operand, lanes: u64) -> u64 {
        let words = self.registers.plane(plane(operand));
        let first = words[crate::bits::lowest(lanes)];
        if words.iter().fold(0, |bits, word| bits | word ^ first) == 0 {
            return lanes;
        }
        ones(lanes).filter(|&lane| words[lane] == first).fold(0, |alike, lane| alike | 1 << lane)
    }

    #[inline]
    pub fn mark(&self, operand: Operand, lane: usize) -> Mark {
        self.marks.get(plane(operand), lane)
    }

    #[inline]
    pub fn set(&mut self, reg: Reg, lane: usize, word: u32, mark: Mark) {
        self.registers.plane_mut(reg)[lane] = word;
        if self.marks.any() || !mark.is_clean() {
            self.marks.set(reg, 1 << lane, mark);
        }
    }

    #[inline]
    pub fn value(&self, words: &[Operand], lane: usize) -> Value {
        let mut value = Value::ZERO;
        for (index, &word) in words.iter().enumerate() {
            (value.words[index], value.marks[index]) =
                (self.word(word, lane), self.mark(word, lane));
        }
        value
    }

    #[inline]
    pub fn set_value(&mut self, regs: &[Reg], lane: usize, value: &Value) {
        regs.iter()
            .enumerate()
            .for_each(|(index, &reg)| self.set(reg, lane, value.words[index], value.marks[index]));
    }

    /// Returns whether its values have decided which marks it passes on.
    #[inline(always)]
    pub fn compute(&mut self, computation: &Computation, lanes: u64, taints: &mut Taints) -> bool {
        let mut chooses = false;
        if self.marks.any_among(&computation.words) {
            chooses = Taints::looks_at_values(computation.op)
                && computation.inputs().iter().any(|&input| self.marks.lanes(input) & lanes != 0);
            self.propagate(computation, lanes, taints);
        }
        if lanes != 0 {
            self.registers.compute(computation, &[lanes], lanes == self.live);
        }
        chooses
    }

    /// Marks the outputs of a computation that is about to run.
    fn propagate(&mut self, computation: &Computation, lanes: u64, taints: &mut Taints) {
        let (inputs, outputs) = (computation.inputs(), computation.outputs());
        let marked =
            inputs.iter().fold(0, |marked, &input| marked | self.marks.lanes(input)) & lanes;
        outputs.iter().for_each(|&output| self.marks.set(output, lanes & !marked, Mark::CLEAN));
        let (mut values, mut marks) = ([0; 12], [Mark::CLEAN; 12]);
        if marked == 0 {
            return;
        }
        if !Taints::looks_at_values(computation.op)
            && inputs.iter().all(|&input| self.marks.is_uniform(input, marked))
        {
            inputs.iter().zip(&mut marks).for_each(|(&input, mark)| {
                *mark = self.marks.get(input, crate::bits::lowest(marked))
            });
            for (word, &output) in outputs.iter().enumerate() {
                self.marks.set(
                    output,
                    marked,
                    taints.propagate(computation.op, &values, &marks[..inputs.len()], word),
                );
            }
            return;
        }
        for lane in ones(marked) {
            for (index, &input) in inputs.iter().enumerate() {
                (values[index], marks[index]) =
                    (self.registers.plane(input)[lane], self.marks.get(input, lane));
            }
            for (word, &output) in outputs.iter().enumerate() {
                let mark = taints.propagate(computation.op, &values, &marks[..inputs.len()], word);
                self.marks.set(output, 1 << lane, mark);
            }
        }
    }
}
