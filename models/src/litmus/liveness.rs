//! Which registers still matter at each instruction. Two visits to a loop that differ only in the
//! others are the same visit.

use bitvec::prelude::*;

use super::{Observable, Op, Test, Value};

/// For each instruction and for the end, the registers that may yet be read or inspected.
pub fn live_registers(test: &Test, index: usize, inspected: &[Observable]) -> Vec<BitVec> {
    let thread = &test.threads[index];
    let mut live = vec![bitvec![0; thread.registers.len()]; thread.code.len() + 1];
    for observable in inspected {
        if let Observable::Register { thread: owner, register } = *observable
            && owner == index
        {
            live[thread.code.len()].set(register, true);
        }
    }
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for (at, instruction) in thread.code.iter().enumerate().rev() {
            let mut here = match instruction.op {
                Op::Jump { operator, a: Value::Constant(a), b: Value::Constant(b), target } => {
                    live[if operator.apply(a, b) != 0 { target } else { at + 1 }].clone()
                }
                Op::Jump { target, .. } => live[at + 1].clone() | &live[target],
                _ => live[at + 1].clone(),
            };
            if let Some(register) = instruction.op.output() {
                here.set(register, false);
            }
            for input in instruction.op.inputs() {
                if let Value::Register(register) = input {
                    here.set(register, true);
                }
            }
            changed |= here != live[at];
            live[at] = here;
        }
    }
    live
}
