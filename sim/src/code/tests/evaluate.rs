//! Runs one lane of a program, before decoding and after, and lists what it stores.
//!
//! Uninitialised registers and local words read as zero. A global load gives a hash of its address.

use std::collections::BTreeMap;

use warpsift_arith::{evaluate, input_words};
use warpsift_ir::*;

use crate::code::{Code, Computation, Invariant, Step};

pub const ARGUMENTS: [u8; 12] = [3, 0, 0, 0, 1, 2, 3, 4, 0xff, 0xff, 0xff, 0xff];

#[derive(Debug, PartialEq)]
pub enum Event {
    Store { address: u64, value: u32 },
    Failure,
    Exit,
}

#[derive(Default)]
pub struct Lane {
    pub events: Vec<Event>,
    local: BTreeMap<u32, u32>,
    local_bytes: u32,
    fuel: u32,
}

fn special(which: Special) -> u32 {
    if which == Special::ThreadId(0) { 5 } else { 2 }
}

fn argument(bytes: &[u8]) -> u32 {
    bytes.iter().rev().fold(0, |word, &byte| word << 8 | u32::from(byte))
}

fn read(registers: &[u32], operand: Operand) -> u32 {
    match operand {
        Operand::Reg(reg) => registers[reg.0 as usize],
        Operand::Constant(word) => word,
        Operand::Undefined => 0,
    }
}

fn write(registers: &mut [u32], regs: &[Reg], values: impl IntoIterator<Item = u32>) {
    regs.iter().zip(values).for_each(|(reg, value)| registers[reg.0 as usize] = value);
}

fn holds(registers: &[u32], guard: Option<Guard>) -> bool {
    guard.is_none_or(|guard| (read(registers, guard.predicate.into()) != 0) != guard.negated)
}

fn compute(planes: &mut [u32], computation: &Computation) {
    let regs: Vec<_> = computation.words.iter().map(|&plane| Reg(plane)).collect();
    let (inputs, outputs) = regs.split_at(input_words(computation.op));
    let inputs: Vec<_> = inputs.iter().map(|&reg| read(planes, reg.into())).collect();
    write(planes, outputs, evaluate(computation.op, &inputs).unwrap());
}

impl Lane {
    /// Gives up, with no last event, when the fuel runs out or calls nest deeply.
    pub fn of_program(program: &Program, fuel: u32) -> Self {
        let mut lane = Lane { fuel, ..Lane::default() };
        if lane.call(program, FunctionId(0), &[], 0).is_some() {
            lane.events.push(Event::Exit);
        }
        lane
    }

    pub fn of_code(code: &Code, fuel: u32) -> Self {
        let mut lane = Lane::default();
        let mut planes = vec![0xdead_beef; code.planes];
        write(&mut planes, &code.undefined, std::iter::repeat(0));
        for invariant in &code.invariants {
            let (output, value) = match invariant {
                Invariant::Constant { value, output } => (output, *value),
                Invariant::Argument { bytes, output } => {
                    (output, argument(&ARGUMENTS[bytes.clone()]))
                }
                Invariant::Special { which, output } => (output, special(*which)),
                Invariant::Compute(computation) => {
                    compute(&mut planes, computation);
                    continue;
                }
            };
            planes[output.0 as usize] = value;
        }
        let mut pc = 0;
        for _ in 0..fuel {
            pc += 1;
            match &code.steps[pc as usize - 1] {
                step if !holds(&planes, step.guard()) => {}
                Step::Compute(computation, _) => compute(&mut planes, computation),
                Step::Op(op, _) if lane.run(op, &mut planes).is_none() => break,
                Step::Op(..) | Step::Enter(_) => {}
                Step::Jump(to) | Step::Branch(_, to) => pc = *to,
                Step::Repeat(id) => pc = code.loops[*id as usize].steps.start,
                Step::Exit => {
                    lane.events.push(Event::Exit);
                    break;
                }
            }
        }
        assert!(lane.local.keys().all(|&at| at as usize + 4 <= code.local_bytes));
        lane
    }

    /// `None` when the lane ends.
    fn run(&mut self, op: &Op, registers: &mut [u32]) -> Option<()> {
        let word = |operand: &Operand| read(registers, *operand);
        let space = op.access().map(|access| access.address.space);
        let address = op.access().map_or(0, |Access { address, .. }| {
            let base = u64::from(word(&address.high)) << 32 | u64::from(word(&address.low));
            let sum = base.wrapping_add_signed(address.offset.into());
            if address.space == Space::Global { sum } else { u64::from(sum as u32) }
        });
        match op {
            Op::Compute { op, inputs, outputs } => {
                let inputs: Vec<_> = inputs.iter().map(word).collect();
                write(registers, outputs, evaluate(*op, &inputs).unwrap());
            }
            Op::Special { which, output } => write(registers, &[*output], [special(*which)]),
            Op::Load { outputs, .. } => {
                let value = |at: u64| match space {
                    Some(Space::Local) => self.local.get(&(at as u32)).copied().unwrap_or(0),
                    Some(Space::Param) => argument(&ARGUMENTS[at as usize..][..4]),
                    _ => (at.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 61) as u32,
                };
                write(
                    registers,
                    outputs,
                    (0..).map(|index| value(address.wrapping_add(4 * index))),
                );
            }
            Op::Store { inputs, .. } if space == Some(Space::Local) => {
                self.local.extend((address as u32..).step_by(4).zip(inputs.iter().map(word)));
            }
            Op::Store { inputs, .. } => {
                self.events.push(Event::Store { address, value: word(&inputs[0]) })
            }
            Op::Assert { condition, .. } if word(condition) == 0 => {
                self.events.push(Event::Failure);
                return None;
            }
            _ => {}
        }
        Some(())
    }

    fn call(
        &mut self,
        program: &Program,
        id: FunctionId,
        inputs: &[u32],
        depth: u32,
    ) -> Option<Vec<u32>> {
        let function = program.function(id);
        let mut registers = vec![0; function.register_count as usize];
        write(&mut registers, &function.inputs, inputs.iter().copied());
        self.local_bytes += 16;
        let (frame, mut block) = (self.local_bytes, &function.blocks[0]);
        loop {
            self.fuel = self.fuel.checked_sub(1).filter(|_| depth < 12)?;
            for instruction in &block.instructions {
                match &instruction.op {
                    _ if !holds(&registers, instruction.guard) => {}
                    Op::AddressOf { outputs, .. } => write(&mut registers, outputs, [frame, 0]),
                    Op::Call { callee, arguments, results } => {
                        let id = self.callee(program, callee, &registers)?;
                        let inputs: Vec<_> =
                            arguments.iter().map(|&a| read(&registers, a)).collect();
                        let values = self.call(program, id, &inputs, depth + 1)?;
                        write(&mut registers, results, values);
                    }
                    op => self.run(op, &mut registers)?,
                }
            }
            let next = match &block.terminator {
                Terminator::Jump(to) => to,
                Terminator::Branch { condition, then, .. } if read(&registers, *condition) != 0 => {
                    then
                }
                Terminator::Branch { otherwise, .. } => otherwise,
                Terminator::Return(values) => {
                    return Some(values.iter().map(|&v| read(&registers, v)).collect());
                }
                Terminator::Exit => {
                    self.events.push(Event::Exit);
                    return None;
                }
            };
            block = &function.blocks[next.0 as usize];
        }
    }

    fn callee(
        &mut self,
        program: &Program,
        callee: &Callee,
        registers: &[u32],
    ) -> Option<FunctionId> {
        let index = match *callee {
            Callee::Direct(id) => return Some(id),
            Callee::Indirect(address) => read(registers, address),
        };
        let exists = program.functions.get(index as usize).is_some_and(|f| f.address_taken);
        self.events.extend((!exists).then_some(Event::Failure));
        exists.then_some(FunctionId(index))
    }
}
