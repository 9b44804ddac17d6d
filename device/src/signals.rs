//! How a kernel can synchronise with others while it runs, as far as its code tells.

use hashbrown::{HashMap, HashSet};
use warpsift_ir::{
    Access, Function, Launch, Op, Operand, Order, Program, Reg, Scope, Space, Terminator, Use,
    VariableId,
};

use crate::is_on_device;

#[derive(Default)]
pub struct Signals {
    /// It reads values that others may be changing, and uses them.
    pub polls: bool,
    /// Where the addresses of its volatile and system-scope accesses come from.
    flags: HashSet<Source>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Source {
    /// The eight bytes at this offset of the arguments.
    Argument(usize),
    Variable(VariableId),
    Register(Reg),
    Unknown,
}

fn may_be_global(space: Space) -> bool {
    matches!(space, Space::Global | Space::Generic)
}

fn may_be_flag(access: &Access) -> bool {
    let is_strong = access.order != Order::Weak && access.scope == Scope::System;
    may_be_global(access.address.space) && (is_strong || access.volatile)
}

fn register(operand: Operand) -> Option<Reg> {
    if let Operand::Reg(reg) = operand { Some(reg) } else { None }
}

/// The registers that it reads, and those that it writes.
fn registers(op: &Op) -> (Vec<Reg>, Vec<Reg>) {
    let (mut reads, mut writes) = (Vec::new(), Vec::new());
    op.clone().visit_words(|word| match word {
        Use::Read(operand) => reads.extend(register(*operand)),
        Use::Write(reg) => writes.push(*reg),
    });
    (reads, writes)
}

fn operations(function: &Function) -> impl Iterator<Item = &Op> {
    function.blocks.iter().flat_map(|block| &block.instructions).map(|it| &it.op)
}

/// Where a pointer in each register may have come from.
fn sources(function: &Function) -> HashMap<Reg, Vec<Source>> {
    let mut sources: HashMap<_, _> =
        function.inputs.iter().map(|&reg| (reg, vec![Source::Unknown])).collect();
    for op in operations(function) {
        let (reads, writes) = registers(op);
        for (word, &reg) in writes.iter().enumerate() {
            let own = sources.entry(reg).or_default();
            match (op, op.access()) {
                (Op::AddressOf { variable, .. }, _) => own.push(Source::Variable(*variable)),
                (Op::Call { .. }, _) => own.push(Source::Unknown),
                (_, None) => own.extend(reads.iter().copied().map(Source::Register)),
                (_, Some(Access { address, element_bytes, .. })) => match address.low {
                    Operand::Constant(low) if address.space == Space::Param => {
                        let offset = low.wrapping_add_signed(address.offset) as usize + 4 * word;
                        own.push(Source::Argument(offset / 8 * 8));
                    }
                    // A narrower value is an index.
                    _ => own.extend((*element_bytes >= 8).then_some(Source::Unknown)),
                },
            }
        }
    }
    sources
}

fn flags(function: &Function) -> Vec<Source> {
    let accesses = operations(function).filter_map(Op::access).filter(|it| may_be_flag(it));
    let words = accesses.flat_map(|it| [it.address.low, it.address.high]);
    let mut open = Vec::from_iter(words.filter_map(register).map(Source::Register));
    let mut sources = if open.is_empty() { HashMap::new() } else { sources(function) };
    let mut found = Vec::new();
    while let Some(source) = open.pop() {
        match source {
            Source::Register(reg) => open.extend(sources.remove(&reg).into_iter().flatten()),
            _ => found.push(source),
        }
    }
    found
}

fn polls(function: &Function) -> bool {
    let is_poll = |op: &&Op| {
        op.effects().polls.is_some_and(|it| may_be_global(it.space))
            || op.access().is_some_and(may_be_flag)
    };
    let results: HashSet<Reg> =
        operations(function).filter(is_poll).flat_map(|op| registers(op).1).collect();
    let is_result = |operand: &Operand| register(*operand).is_some_and(|it| results.contains(&it));
    !results.is_empty()
        && function.blocks.iter().any(|block| {
            let ends_with_one = match &block.terminator {
                Terminator::Branch { condition, .. } => is_result(condition),
                Terminator::Return(values) => values.iter().any(is_result),
                _ => false,
            };
            let mut reads = block.instructions.iter().flat_map(|it| {
                registers(&it.op).0.into_iter().chain(it.guard.map(|guard| guard.predicate))
            });
            ends_with_one || reads.any(|reg| results.contains(&reg))
        })
}

impl Signals {
    pub fn of(program: &Program) -> Self {
        let functions = || program.functions.iter();
        Signals { polls: functions().any(polls), flags: functions().flat_map(flags).collect() }
    }

    /// Whether a launch may have a flag in the host's memory, which `is_allocated` knows.
    pub fn reach_host(&self, launch: &Launch, is_allocated: impl Fn(u64) -> bool) -> bool {
        let is_in_host = |address: u64| !is_on_device(address) && is_allocated(address);
        self.flags.iter().any(|source| match *source {
            Source::Argument(offset) => {
                let word = launch.arguments.get(offset..).and_then(|it| it.first_chunk());
                word.is_some_and(|word| is_in_host(u64::from_le_bytes(*word)))
            }
            Source::Variable(id) => is_in_host(launch.module.addresses[id.0 as usize]),
            Source::Register(_) | Source::Unknown => true,
        })
    }
}
