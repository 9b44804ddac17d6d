//! Turns a litmus test into a job for the machine.
//!
//! Each device has one launch, and each thread of the test is one lane of it. The other lanes leave
//! at once. A thread that finishes stores its inspected registers, and a mark that it finished.

use std::sync::Arc;

use indexmap::IndexSet;
use warpsift_ir::{
    self as ir, Arith, AtomicOp, Builder, Comparison, IntegerOp, Job, Operand, Order,
};
use warpsift_ir::{Reg, Scope, Space, Special, Target, Terminator, Type};
use warpsift_models::litmus::{
    Access, Barrier, Dialect, Instruction, Observable, Op, Operator, Tag, Test, Value, holds_in,
};

use crate::cursor::Parsed;

/// Where the threads of one CTA go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placement {
    Warps,
    /// Only for a test without barriers, since those count warps.
    Lanes,
}

pub struct Lowered {
    /// Its buffers are the locations, then the results. All make up an outcome.
    pub job: Job,
    inspected: Vec<Observable>,
}

struct Lowering<'a> {
    test: &'a Test,
    target: &'a Target,
    inspected: &'a [Observable],
    builder: Builder,
    /// The instance and id of each hardware barrier.
    barriers: IndexSet<(i32, i32)>,
    thread: usize,
    registers: Vec<Reg>,
}

/// The place of a thread among the distinct values that `level` of [`Thread::place`] takes, within
/// its own instance of the wider levels.
///
/// [`Thread::place`]: warpsift_models::litmus::Thread::place
fn rank(test: &Test, thread: usize, level: usize) -> u32 {
    let own = &test.threads[thread].place;
    let peers = test.threads.iter().filter(|other| other.place[..level] == own[..level]);
    let numbers: IndexSet<_> = peers.map(|other| other.place[level]).collect();
    numbers.get_index_of(&own[level]).unwrap_or(0) as u32
}

pub fn lower(test: &Test, target: &Arc<Target>, placement: Placement) -> Parsed<Lowered> {
    if test.dialect != Dialect::Ptx {
        return Err(test.error(0..0, "the machine runs only litmus tests in the PTX dialect"));
    }
    let inspected = test.inspected();
    let mut job = Job::new(target.clone());
    for location in &test.locations {
        job.add_buffer(&location.name, Type::I32, location.initial.to_le_bytes().into());
    }
    job.add_buffer("results", Type::I32, vec![0; 4 * (inspected.len() + test.threads.len())]);
    let ranks: Vec<_> =
        (0..test.threads.len()).map(|it| [0, 1, 2, 3].map(|at| rank(test, it, at))).collect();
    let [devices, clusters, ctas, warps] =
        [0, 1, 2, 3].map(|at| ranks.iter().fold(1, |most, it| most.max(it[at] + 1)));
    let spacing = if placement == Placement::Warps { target.warp_width } else { 1 };
    let mut program = ir::Program {
        language: ir::Language::Ptx,
        sources: ir::Sources::of_input(&test.path, test.text.clone()),
        ..ir::Program::default()
    };
    for device in 0..devices {
        let name = format!("gpu{device}");
        let kernel = Some(ir::Kernel::default());
        let builder =
            Builder::new(ir::Function { symbol: name.clone(), name, kernel, ..Default::default() });
        let (inspected, barriers, registers) = (&inspected, IndexSet::new(), Vec::new());
        let mut lowering =
            Lowering { test, target, inspected, builder, barriers, thread: 0, registers };
        for (thread, &[_, cluster, cta, warp]) in
            ranks.iter().enumerate().filter(|(_, it)| it[0] == device)
        {
            lowering.thread(thread, cluster * ctas + cta, warp * spacing)?;
        }
        program.functions.push(lowering.builder.function);
    }
    let module = job.add_module(program);
    job.launches.extend((0..devices).map(|device| {
        let (grid, block) = ([clusters * ctas, 1, 1], [(warps - 1) * spacing + 1, 1, 1]);
        let launch = ir::Launch::new(module.clone(), ir::FunctionId(device), grid, block);
        ir::Launch { cluster: [ctas, 1, 1], cooperative: true, stream: device, device, ..launch }
    }));
    Ok(Lowered { job, inspected })
}

impl Lowered {
    /// The values of [`Test::observed`] in one of the machine's outcomes. `None` if a thread did
    /// not finish, or the filter fails.
    pub fn outcome(&self, test: &Test, bytes: &[u8]) -> Option<Vec<i32>> {
        let words: Vec<_> =
            bytes.as_chunks().0.iter().map(|&word| i32::from_le_bytes(word)).collect();
        let (memory, results) = words.split_at(test.locations.len());
        let (registers, marks) = results.split_at(self.inspected.len());
        let value = |(observable, &register): (&Observable, &i32)| match *observable {
            Observable::Location(location) => memory[location],
            _ => register,
        };
        let values: Vec<_> = self.inspected.iter().zip(registers).map(value).collect();
        let passes = test.filter.iter().all(|filter| holds_in(filter, &self.inspected, &values));
        let observed = test.observed();
        let kept = self.inspected.iter().zip(values).filter(|(it, _)| observed.contains(it));
        (passes && !marks.contains(&0)).then(|| kept.map(|(_, value)| value).collect())
    }
}

fn word_of(buffer: usize, index: usize) -> ir::Access {
    let base = Operand::wide(ir::address::of_buffer(buffer));
    ir::Access::plain(ir::Address::new(Space::Global, &base, 4 * index as i32), 4)
}

fn arithmetic(operator: Operator) -> Arith {
    let integer = |op| Arith::Integer(op, Type::I32);
    let compare = |test| Arith::Compare { test, ty: Type::I32, flush: false };
    match operator {
        Operator::Second => Arith::Move,
        Operator::Add => integer(IntegerOp::Add),
        Operator::Sub => integer(IntegerOp::Sub),
        Operator::Mul => integer(IntegerOp::Mul),
        Operator::Div => integer(IntegerOp::Div),
        Operator::Rem => integer(IntegerOp::Rem),
        Operator::And => integer(IntegerOp::And),
        Operator::Or => integer(IntegerOp::Or),
        Operator::Xor => integer(IntegerOp::Xor),
        Operator::ShiftLeft => integer(IntegerOp::ShiftLeft),
        Operator::ShiftRight => integer(IntegerOp::ShiftRight),
        Operator::Min => integer(IntegerOp::Min),
        Operator::Max => integer(IntegerOp::Max),
        Operator::Equal => compare(Comparison::EQ),
        Operator::NotEqual => compare(Comparison::NE),
        Operator::Less => compare(Comparison::LT),
        Operator::LessOrEqual => compare(Comparison::LE),
        Operator::Greater => compare(Comparison::GT),
        Operator::GreaterOrEqual => compare(Comparison::GE),
    }
}

/// The operator that gives this operation on signed words.
pub(super) fn operator_of(op: Arith) -> Option<Operator> {
    Operator::ALL.into_iter().find(|&operator| arithmetic(operator) == op)
}

pub(super) const ATOMICS: [(Operator, AtomicOp); 8] = [
    (Operator::Second, AtomicOp::Exchange),
    (Operator::Add, AtomicOp::Add),
    (Operator::Sub, AtomicOp::Sub),
    (Operator::And, AtomicOp::And),
    (Operator::Or, AtomicOp::Or),
    (Operator::Xor, AtomicOp::Xor),
    (Operator::Min, AtomicOp::Min),
    (Operator::Max, AtomicOp::Max),
];

impl Lowering<'_> {
    fn refusal(&self, what: &str) -> ir::InputError {
        self.test.error(self.builder.origin.span(), format!("the machine has no {what}"))
    }

    /// Adds a thread's code, for one lane to branch to.
    fn thread(&mut self, index: usize, cta: u32, lane: u32) -> Parsed<()> {
        let (thread, builder) = (&self.test.threads[index], &mut self.builder);
        let [in_cta, is_lane] =
            [(Special::CtaId(0), cta), (Special::ThreadId(0), lane)].map(|(which, own)| {
                let actual = builder.special(which);
                builder.compare(Comparison::EQ, Type::U32, &[actual, own.into()])
            });
        let condition = builder.word(IntegerOp::And, in_cta, is_lane);
        self.thread = index;
        self.registers = thread.registers.iter().map(|_| builder.new_reg()).collect();
        let initial: Vec<_> =
            thread.registers.iter().map(|it| Operand::from(it.initial as u32)).collect();
        builder.assign(&self.registers, &initial);
        let blocks: Vec<_> = (0..=thread.code.len()).map(|_| builder.new_block()).collect();
        let others = builder.new_block();
        builder.terminate(Terminator::Branch { condition, then: blocks[0], otherwise: others });
        for (at, Instruction { op, span }) in thread.code.iter().enumerate() {
            (self.builder.block, self.builder.origin) =
                (blocks[at], ir::Origin::new(span.clone(), None));
            let terminator = match *op {
                Op::Jump { operator, a, b, target } => {
                    let condition = self.compute(operator, a, b);
                    Terminator::Branch {
                        condition,
                        then: blocks[target],
                        otherwise: blocks[at + 1],
                    }
                }
                op => self.instruction(op).map(|()| Terminator::Jump(blocks[at + 1]))?,
            };
            self.builder.terminate(terminator);
        }
        self.builder.block = blocks[thread.code.len()];
        self.store_results();
        self.builder.block = others;
        Ok(())
    }

    fn store_results(&mut self) {
        let own =
            self.inspected.iter().enumerate().filter_map(|(slot, observable)| match *observable {
                Observable::Register { thread, register } if thread == self.thread => {
                    Some((slot, self.registers[register].into()))
                }
                _ => None,
            });
        for (slot, value) in own.chain([(self.inspected.len() + self.thread, Operand::Constant(1))])
        {
            let access = word_of(self.test.locations.len(), slot);
            self.builder.emit(ir::Op::Store { access, inputs: [value][..].into() });
        }
    }

    fn operand(&self, value: Value) -> Operand {
        match value {
            Value::Constant(value) => Operand::Constant(value as u32),
            Value::Register(register) => self.registers[register].into(),
        }
    }

    fn compute(&mut self, operator: Operator, a: Value, b: Value) -> Operand {
        let inputs = [self.operand(a), self.operand(b)];
        let first = usize::from(operator == Operator::Second);
        self.builder.compute(arithmetic(operator), &inputs[first..])[0]
    }

    fn access(&self, Access { address, label }: Access) -> Parsed<ir::Access> {
        if !label.has(Tag::Generic) || address.alias != 0 {
            return Err(self.refusal("aliases, and no texture, surface or constant proxy"));
        }
        let scope = label.scope.unwrap_or(Scope::System);
        Ok(ir::Access { order: label.order(), scope, ..word_of(address.location, 0) })
    }

    fn instruction(&mut self, op: Op) -> Parsed<()> {
        let lowered = match op {
            Op::Compute { to, operator, a, b } => {
                let result = self.compute(operator, a, b);
                self.builder.assign(&self.registers[to..=to], &[result]);
                return Ok(());
            }
            Op::Load { to, access } => ir::Op::Load {
                access: self.access(access)?,
                outputs: self.registers[to..=to].into(),
            },
            Op::Store { access, value } => ir::Op::Store {
                access: self.access(access)?,
                inputs: [self.operand(value)][..].into(),
            },
            Op::Update { to, access, operator, value } => {
                let op = ATOMICS.iter().find(|(own, _)| *own == operator);
                let &(_, op) = op.ok_or_else(|| self.refusal("such atomic operation"))?;
                self.atomic(to, access, op, value, None)?
            }
            Op::CompareExchange { to, access, expected, value, .. } => {
                self.atomic(to, access, AtomicOp::CompareExchange, value, Some(expected))?
            }
            Op::Fence(label) => {
                let scope = label.scope.ok_or_else(|| self.refusal("fence for this proxy"))?;
                ir::Op::Fence(ir::Fence::new(label.order(), scope))
            }
            Op::Barrier(barrier) => return self.barrier(barrier),
            Op::Jump { .. } => return Ok(()),
        };
        self.builder.emit(lowered);
        Ok(())
    }

    fn atomic(
        &self,
        to: usize,
        access: Access,
        op: AtomicOp,
        value: Value,
        expected: Option<Value>,
    ) -> Parsed<ir::Op> {
        // Only PTX has reductions: elsewhere an atomic reads even if its result is unused.
        let is_reduction = access.label.has(Tag::Reduction) && !self.has_bare_barriers();
        Ok(ir::Op::Atomic(Box::new(ir::Atomic {
            access: self.access(access)?,
            op,
            ty: Type::I32,
            value: [self.operand(value)][..].into(),
            expected: expected.map(|it| self.operand(it)).into_iter().collect(),
            old: (!is_reduction).then_some(self.registers[to]).into_iter().collect(),
        })))
    }

    fn has_bare_barriers(&self) -> bool {
        self.target.barriers.contains_key("bare")
    }

    /// A barrier's instance and id, if nothing ever changes the id.
    fn identity(&self, thread: usize, barrier: Barrier) -> Parsed<(i32, i32)> {
        let thread = &self.test.threads[thread];
        match barrier.id {
            _ if barrier.quorum.is_some() => Err(self.refusal("barrier with a quorum")),
            Value::Constant(id) => Ok((barrier.instance, id)),
            Value::Register(register)
                if thread.code.iter().all(|it| it.op.output() != Some(register)) =>
            {
                Ok((barrier.instance, thread.registers[register].initial))
            }
            Value::Register(_) => {
                Err(self.refusal("barrier whose members are known only at run time"))
            }
        }
    }

    /// A numbered barrier with a count. Where barriers order nothing, fences go round it (G7).
    fn barrier(&mut self, barrier: Barrier) -> Parsed<()> {
        let identity = self.identity(self.thread, barrier)?;
        let mut warps = 0;
        for (index, thread) in self.test.threads.iter().enumerate() {
            let theirs: Vec<_> =
                thread.barriers().map(|it| self.identity(index, it)).collect::<Parsed<_>>()?;
            let is_near = self.test.common_scope(index, self.thread) <= Scope::Cta;
            warps += u32::from(is_near && theirs.contains(&identity));
        }
        let number = Operand::Constant(self.barriers.insert_full(identity).0 as u32);
        let count = Some(Operand::Constant(warps * self.target.warp_width));
        let is_bare = self.has_bare_barriers();
        let rules = &self.target.barriers[if is_bare { "bare" } else { "cta" }];
        let usual = rules.barrier(ir::Participants::Cta { number, count }, barrier.half);
        let fence = |order| ir::Op::Fence(ir::Fence::new(order, Scope::Cta));
        let ops = [
            is_bare.then(|| fence(Order::Release)),
            Some(ir::Op::Barrier(Box::new(ir::Barrier { instance: ir::Instance::Any, ..usual }))),
            (is_bare && barrier.label.has(Tag::Acquire)).then(|| fence(Order::Acquire)),
        ];
        ops.into_iter().flatten().for_each(|op| self.builder.emit(op));
        Ok(())
    }
}
