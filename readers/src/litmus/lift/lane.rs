//! Specialises a kernel to one lane: works out all that does not depend on memory, and emits the rest.

use std::ops::Range;

use hashbrown::HashMap;
use warpsift_ir::{
    self as ir, Function, InputError, Launch, Operand, Reg, Special, Terminator, coordinates,
};
use warpsift_models::litmus::{Instruction, Op, Operator, Test, Thread, Value};

use super::{FAILED, Lifter};
use crate::cursor::Parsed;

/// Blocks that one lane may enter, counting each round of a loop that is unrolled.
const MAX_BLOCKS: usize = 2048;

/// A point in the kernel, and the registers whose values are known there.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct State {
    block: usize,
    instruction: usize,
    known: Vec<Option<u32>>,
}

pub struct Lane<'l, 'a> {
    pub lifter: &'l mut Lifter<'a>,
    pub launch: &'a Launch,
    pub launch_index: usize,
    pub cta: u32,
    pub thread: u32,
    pub span: Range<usize>,
    lifted: Thread,
    state: State,
    registers: HashMap<Reg, usize>,
    /// Where the code for each state begins.
    entries: HashMap<State, usize>,
    /// Jumps whose targets are yet to be made. Those with no state end the thread.
    jumps: Vec<(usize, Option<State>)>,
}

fn linear(at: [u32; 3], shape: [u32; 3]) -> u32 {
    at[0] + shape[0] * (at[1] + shape[1] * at[2])
}

/// The first CTA of a CTA's cluster, and its rank there.
pub fn cluster_of(launch: &Launch, cta: u32) -> (u32, u32) {
    let at = coordinates(cta, launch.grid);
    let within = [0, 1, 2].map(|axis| at[axis] % launch.cluster[axis]);
    (cta - linear(within, launch.grid), linear(within, launch.cluster))
}

impl<'l, 'a> Lane<'l, 'a> {
    pub fn new(lifter: &'l mut Lifter<'a>, launch_index: usize, cta: u32, thread: u32) -> Self {
        let launch = &lifter.job.launches[launch_index];
        let kernel = launch.module.program.function(launch.kernel);
        let cluster = (launch_index as u32) << 16 | cluster_of(launch, cta).0;
        let lifted = Thread {
            name: format!("{}, CTA {cta}, thread {thread}", kernel.name),
            place: [launch.device, cluster, cta, thread / lifter.job.target.warp_width],
            ..Thread::default()
        };
        Lane {
            lifter,
            launch,
            launch_index,
            cta,
            thread,
            span: kernel.origin.span(),
            lifted,
            state: State { known: vec![None; kernel.register_count as usize], ..State::default() },
            registers: HashMap::new(),
            entries: HashMap::new(),
            jumps: Vec::new(),
        }
    }

    pub fn specialise(mut self) -> Parsed<Thread> {
        let kernel = self.launch.module.program.function(self.launch.kernel);
        let mut exits = Vec::new();
        self.run(kernel)?;
        while let Some((jump, state)) = self.jumps.pop() {
            let Some(state) = state else {
                exits.push(jump);
                continue;
            };
            self.state = state;
            self.lifted.aim(jump, self.lifted.code.len());
            self.run(kernel)?;
        }
        exits.into_iter().for_each(|jump| self.lifted.aim(jump, self.lifted.code.len()));
        Ok(self.lifted)
    }

    pub fn uncovered(&self, what: &str) -> InputError {
        let error =
            self.lifter.test.error(self.span.clone(), format!("the axioms do not cover {what}"));
        error.with_help("use `warpsift check`")
    }

    pub fn emit(&mut self, op: Op) -> usize {
        self.lifted.code.push(Instruction { op, span: self.span.clone() });
        self.lifted.code.len() - 1
    }

    pub fn temporary(&mut self) -> usize {
        self.lifted.add_register("")
    }

    pub fn value(&mut self, operand: Operand) -> Value {
        match operand {
            Operand::Reg(reg) => match self.state.known[reg.0 as usize] {
                Some(word) => Value::Constant(word as i32),
                None => Value::Register(self.output(reg)),
            },
            Operand::Constant(word) => Value::Constant(word as i32),
            Operand::Undefined => Value::ZERO,
        }
    }

    pub fn known(&mut self, operand: Operand, what: &str) -> Parsed<u32> {
        match self.value(operand) {
            Value::Constant(word) => Ok(word as u32),
            Value::Register(_) => Err(self.uncovered(&format!("{what} that depends on memory"))),
        }
    }

    /// The test's register for one that is about to get a value from memory.
    pub fn output(&mut self, reg: Reg) -> usize {
        self.state.known[reg.0 as usize] = None;
        *self.registers.entry(reg).or_insert_with(|| self.lifted.add_register(""))
    }

    pub fn assign(&mut self, reg: Reg, value: Value) {
        match value {
            Value::Constant(word) => self.state.known[reg.0 as usize] = Some(word as u32),
            Value::Register(_) => {
                let to = self.output(reg);
                self.emit(Op::copy(to, value));
            }
        }
    }

    /// Follows the code from the present state until it ends, or joins code already made.
    fn run(&mut self, kernel: &Function) -> Parsed<()> {
        loop {
            if let Some(&entry) = self.entries.get(&self.state) {
                self.emit(Op::goto(entry));
                return Ok(());
            }
            if self.entries.len() > MAX_BLOCKS || self.lifted.code.len() > Test::MAX_INSTRUCTIONS {
                return Err(self.uncovered("a thread this long, or a wait that counts its rounds"));
            }
            self.entries.insert(self.state.clone(), self.lifted.code.len());
            let block = &kernel.blocks[self.state.block];
            while let Some(instruction) = block.instructions.get(self.state.instruction) {
                self.state.instruction += 1;
                self.span = instruction.origin.span();
                let runs = |guard: ir::Guard| {
                    self.goes_on(guard.predicate.into(), !guard.negated, self.state.clone())
                };
                if instruction.guard.is_none_or(runs) {
                    self.instruction(&instruction.op)?;
                }
            }
            self.span = block.terminator_origin.span();
            let start_of = |block: ir::BlockId| State {
                block: block.0 as usize,
                instruction: 0,
                ..self.state.clone()
            };
            self.state = match block.terminator {
                Terminator::Jump(next) => start_of(next),
                Terminator::Branch { condition, then, otherwise } => {
                    let (then, otherwise) = (start_of(then), start_of(otherwise));
                    if self.goes_on(condition, true, otherwise.clone()) { then } else { otherwise }
                }
                Terminator::Return(_) | Terminator::Exit => break,
            };
        }
        self.exit();
        Ok(())
    }

    fn exit(&mut self) {
        let jump = self.emit(Op::goto(usize::MAX));
        self.jumps.push((jump, None));
    }

    /// Whether a condition may have the wanted truth. If that is not known, a jump covers the
    /// other case.
    fn goes_on(&mut self, condition: Operand, wanted: bool, otherwise: State) -> bool {
        let a = self.value(condition);
        if let Value::Constant(word) = a {
            return (word != 0) == wanted;
        }
        let operator = if wanted { Operator::Equal } else { Operator::NotEqual };
        let jump = self.emit(Op::Jump { operator, a, b: Value::ZERO, target: 0 });
        self.jumps.push((jump, Some(otherwise)));
        true
    }

    fn instruction(&mut self, op: &ir::Op) -> Parsed<()> {
        match op {
            ir::Op::Compute { op, inputs, outputs } => self.compute(*op, inputs, outputs)?,
            ir::Op::BeginRestrict { pointer, outputs, .. } => {
                let words: Vec<_> = pointer.iter().map(|&word| self.value(word)).collect();
                outputs.iter().zip(words).for_each(|(&reg, word)| self.assign(reg, word));
            }
            ir::Op::Special { which, output } => {
                let word = self.special(*which)?;
                self.assign(*output, Value::Constant(word as i32));
            }
            ir::Op::Assert { condition, .. } => self.assertion(*condition),
            ir::Op::EndRestrict(_) | ir::Op::DeclareScope(_) | ir::Op::Sleep => {}
            _ => self.memory_instruction(op)?,
        }
        Ok(())
    }

    fn assertion(&mut self, condition: Operand) {
        let a = self.value(condition);
        if matches!(a, Value::Constant(word) if word != 0) {
            return;
        }
        let known = self.lifted.registers.iter().position(|register| register.name == FAILED);
        let failed = known.unwrap_or_else(|| self.lifted.add_register(FAILED));
        let (line, _) = ir::line_and_column(&self.lifter.test.text, self.span.start);
        let target = self.lifted.code.len() + 3;
        self.emit(Op::Jump { operator: Operator::NotEqual, a, b: Value::ZERO, target });
        self.emit(Op::copy(failed, Value::Constant(line as i32)));
        self.exit();
    }

    fn special(&self, which: Special) -> Parsed<u32> {
        let (launch, width) = (self.launch, self.lifter.job.target.warp_width);
        Ok(match which {
            Special::ThreadId(axis) => coordinates(self.thread, launch.block)[axis as usize],
            Special::CtaId(axis) => coordinates(self.cta, launch.grid)[axis as usize],
            Special::BlockDim(axis) => launch.block[axis as usize],
            Special::GridDim(axis) => launch.grid[axis as usize],
            Special::ClusterDim(axis) => launch.cluster[axis as usize],
            Special::ClusterRank => cluster_of(launch, self.cta).1,
            Special::Lane => self.thread % width,
            Special::Warp => self.thread / width,
            Special::WarpWidth => width,
            Special::LaunchIndex => self.launch_index as u32,
            _ => return Err(self.uncovered("a value that the machine supplies")),
        })
    }
}
