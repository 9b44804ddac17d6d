//! Random programs, with any control flow and any calls, behave the same once decoded.

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};
use warpsift_ir::*;

use super::evaluate::{Event, Lane};
use super::{decode, kernel, variable};
use crate::code::{Code, Invariant, Step, plane};

const VARIABLES: u32 = 5;

struct Generator<'a> {
    random: &'a mut ChaCha8Rng,
    builder: Builder,
    functions: u32,
    /// What an instruction may read; neighbours make a 64-bit value.
    words: Vec<Operand>,
    local: Address,
}

impl Generator<'_> {
    fn below(&mut self, bound: u32) -> u32 {
        self.random.next_u32() % bound
    }

    fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.below(items.len() as u32) as usize]
    }

    fn operands(&mut self, count: usize) -> Vec<Operand> {
        if self.below(4) == 0 {
            let value = self.pick(&[0, 0, 1, 2, 4, 31, 1 << 31, 1 << 32, u64::MAX]);
            return Operand::wide(value)[..count].to_vec();
        }
        let reach = self.pick(&[1, 4, u32::MAX]).min((self.words.len() - count + 1) as u32);
        let end = self.words.len() - self.below(reach) as usize;
        self.words[end - count..end].to_vec()
    }

    fn operand(&mut self) -> Operand {
        self.operands(1)[0]
    }

    fn variables(&mut self, count: usize) -> Regs {
        let first = self.below(VARIABLES);
        (first..).take(count).map(|reg| Reg(reg % VARIABLES)).collect()
    }

    fn address(&mut self) -> Address {
        let space = self.pick(&[Space::Global, Space::Shared]);
        Address::new(space, &self.operands(2), self.pick(&[0, 8, -4, i32::MAX]))
    }

    fn computation(&mut self) -> (Arith, Vec<Operand>) {
        use IntegerOp::*;
        let ty = self.pick(&[Type::U32, Type::I32, Type::I64]);
        let (words, mode) = (ty.words(), FloatMode::default());
        let test = self.pick(&[Comparison::EQ, Comparison::NE, Comparison::LT]);
        let binary = self.pick(&[Add, Add, Add, Sub, Mul, And, Or, Xor]);
        let (op, sizes) = match self.below(10) {
            0 => (Arith::Move, [1, 0, 0]),
            1 => (Arith::Select, [1, 1, 1]),
            2 => (Arith::Compare { test, ty, flush: false }, [words, words, 0]),
            3 => (Arith::Integer(self.pick(&[ShiftLeft, ShiftRight]), ty), [words, 1, 0]),
            4 => (Arith::Integer(MulWide, self.pick(&[Type::U32, Type::I32])), [1, 1, 0]),
            5 => (
                Arith::Convert { from: ty, to: self.pick(&[Type::U64, Type::I32]), mode },
                [words, 0, 0],
            ),
            _ => (Arith::Integer(binary, ty), [words, words, 0]),
        };
        (op, sizes.into_iter().flat_map(|size| self.operands(size)).collect())
    }

    fn instruction(&mut self) {
        let guard = Guard { predicate: self.variables(1)[0], negated: self.below(2) == 0 };
        self.builder.guard = (self.below(5) == 0).then_some(guard);
        let count = 1 + self.below(2) as usize;
        let outputs = self.variables(count);
        let op = match self.below(24) {
            0..9 => {
                let (op, inputs) = self.computation();
                return self.words.extend(self.builder.compute(op, &inputs));
            }
            9..11 => {
                let (op, inputs) = self.computation();
                Op::Compute {
                    op,
                    inputs: inputs.into(),
                    outputs: self.variables(op.output_words()),
                }
            }
            11..14 => {
                let values = self.operands(count);
                return self.builder.assign(&outputs, &values);
            }
            14..18 => Op::Store {
                access: Access::plain(self.address(), 4),
                inputs: self.operands(1).into(),
            },
            18 => Op::Load { access: Access::plain(self.address(), 4 * count as u8), outputs },
            19 => {
                let address = Address::new(Space::Param, &[self.pick(&[0, 4]).into()], 0);
                Op::Load { access: Access::plain(address, 4 * count as u8), outputs }
            }
            20 => Op::Special {
                which: self.pick(&[Special::ThreadId(0), Special::CtaId(0)]),
                output: outputs[0],
            },
            21 if count == 1 => Op::Load { access: Access::plain(self.local, 4), outputs },
            21 => {
                Op::Store { access: Access::plain(self.local, 4), inputs: self.operands(1).into() }
            }
            22 if self.functions > 1 => self.call(),
            _ if self.below(4) == 0 => {
                Op::Assert { condition: self.operand(), message: Message::Text("".into()) }
            }
            _ => Op::Sleep,
        };
        self.builder.emit(op);
    }

    fn call(&mut self) -> Op {
        let callee = match self.below(5) {
            0 => Callee::Indirect(self.operand()),
            _ => Callee::Direct(FunctionId(1 + self.below(self.functions - 1))),
        };
        Op::Call {
            callee,
            arguments: vec![self.operand(), self.operand()],
            results: self.variables(2).to_vec(),
        }
    }

    fn function(mut self, index: u32) -> Function {
        self.words =
            self.builder.new_regs(VARIABLES as usize).iter().map(|&reg| reg.into()).collect();
        if index > 0 {
            self.builder.function.kernel = None;
            self.builder.function.address_taken = index != 2;
            self.builder.function.inputs = vec![Reg(0), Reg(1)];
        }
        self.local = Address::new(Space::Local, &self.builder.address_of(VariableId(index)), 4);
        self.words.push(self.builder.special(Special::CtaId(0)));
        let blocks: Vec<_> = (0..1 + self.below(8)).map(|_| self.builder.new_block()).collect();
        (0..self.below(8)).for_each(|_| self.instruction());
        self.builder.terminate(Terminator::Jump(blocks[0]));
        for (at, &block) in blocks.iter().enumerate() {
            self.builder.block = block;
            (0..self.below(7)).for_each(|_| self.instruction());
            let next = blocks.get(at + 1).copied();
            let terminator = match (self.below(10), next) {
                (0, _) | (_, None) => Terminator::Return(vec![self.operand(), self.operand()]),
                (1, _) => Terminator::Jump(self.pick(&blocks)),
                (2..4, Some(next)) => Terminator::Jump(next),
                (_, Some(otherwise)) => Terminator::Branch {
                    condition: self.operand(),
                    then: self.pick(&blocks),
                    otherwise,
                },
            };
            self.builder.terminate(terminator);
        }
        self.builder.function
    }
}

fn program(seed: u64) -> Program {
    let random = &mut ChaCha8Rng::seed_from_u64(seed);
    let functions = 1 + random.next_u32() % 4;
    let mut program = Program::default();
    for index in 0..functions {
        let local = Address::new(Space::Local, &[0.into()], 0);
        let generator =
            Generator { random, builder: kernel(), functions, words: Vec::new(), local };
        program.functions.push(generator.function(index));
        program.variables.push(variable(Space::Local, Some(8), 4));
    }
    program
}

/// What the machine counts on: the order of the steps, and who may write a plane.
fn assert_is_well_formed(code: &Code) {
    let mut is_invariant = vec![false; code.planes];
    let outputs =
        |c: &crate::code::Computation| c.words[c.words.len() - c.op.output_words()..].to_vec();
    for invariant in &code.invariants {
        let planes = match invariant {
            Invariant::Constant { output, .. }
            | Invariant::Argument { output, .. }
            | Invariant::Special { output, .. } => vec![output.0],
            Invariant::Compute(computation) => outputs(computation),
        };
        planes.into_iter().for_each(|plane| is_invariant[plane as usize] = true);
    }
    for (pc, step) in (0..).zip(&code.steps) {
        let innermost = code.loops.iter().rposition(|each| each.steps.contains(&pc));
        assert_eq!(code.sites[pc as usize].innermost_loop, innermost.map(|id| id as u32));
        match step {
            Step::Jump(to) | Step::Branch(_, to) => {
                let entered =
                    code.loops.iter().filter(|l| l.steps.contains(to) && !l.steps.contains(&pc));
                assert!(
                    *to > pc
                        && entered
                            .into_iter()
                            .all(|l| l.steps.start == *to && l.spin_state.is_none())
                );
            }
            Step::Enter(id) => assert_eq!(code.loops[*id as usize].steps.start, pc + 1),
            Step::Repeat(id) => assert_eq!(code.loops[*id as usize].steps.end, pc + 1),
            Step::Compute(c, _) => {
                assert!(outputs(c).iter().all(|&plane| !is_invariant[plane as usize]))
            }
            Step::Op(op, _) => {
                let mut reads = Vec::new();
                op.clone().visit_words(|word| match word {
                    Use::Read(operand) => reads.push(plane(*operand)),
                    Use::Write(reg) => {
                        assert!(!reads.contains(reg) && !is_invariant[reg.0 as usize])
                    }
                });
            }
            Step::Exit => {}
        }
    }
}

#[test]
fn decoding_keeps_what_a_lane_stores() {
    let (mut finished, mut looping, mut recursive) = (0, 0, 0);
    for seed in 0..1500 {
        let program = program(seed);
        let before = Lane::of_program(&program, 60).events;
        let code = decode(program.clone()).unwrap();
        assert_is_well_formed(&code);
        let mut after = Lane::of_code(&code, 5000).events;
        if matches!(before.last(), Some(Event::Exit | Event::Failure)) {
            finished += 1;
        } else {
            after.truncate(before.len());
        }
        assert_eq!(before, after, "seed {seed}:\n{program}");
        looping += usize::from(!code.loops.is_empty());
        recursive += usize::from(code.local_bytes > 1024);
    }
    assert!(finished > 500 && looping > 500 && recursive > 100, "{finished} {looping} {recursive}");
}
