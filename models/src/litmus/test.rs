//! A litmus test, whatever dialect it was written in.

use std::ops::Range;
use std::sync::Arc;

use warpsift_ir::{Half, InputError, Scope};

use super::operator::Operator;
use super::{Condition, Dialect, Label, Observable, Proposition};

#[derive(Clone, Debug, Default)]
pub struct Test {
    pub name: String,
    pub dialect: Dialect,
    pub path: String,
    pub text: Arc<str>,
    pub locations: Vec<Location>,
    pub threads: Vec<Thread>,
    /// Pairs of threads of which the second starts after the first has ended.
    pub system_order: Vec<(usize, usize)>,
    /// Shown in each outcome, besides what the condition names.
    pub listed: Vec<Observable>,
    pub filter: Option<Proposition>,
    pub condition: Option<Condition>,
    /// What is allowed, and is probably a slip.
    pub warnings: Vec<InputError>,
}

#[derive(Clone, Debug, Default)]
pub struct Location {
    pub name: String,
    pub initial: i32,
    /// Tags that every access to it has.
    pub label: Label,
}

#[derive(Clone, Debug, Default)]
pub struct Thread {
    pub name: String,
    /// The numbers of its device, cluster, CTA and warp, each within the one before.
    pub place: [u32; 4],
    pub registers: Vec<Register>,
    pub code: Vec<Instruction>,
}

#[derive(Clone, Debug)]
pub struct Register {
    pub name: String,
    pub initial: i32,
}

#[derive(Clone, Debug)]
pub struct Instruction {
    pub op: Op,
    pub span: Range<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Value {
    Constant(i32),
    Register(usize),
}

#[derive(Clone, Copy, Debug)]
pub enum Op {
    Compute {
        to: usize,
        operator: Operator,
        a: Value,
        b: Value,
    },
    Load {
        to: usize,
        access: Access,
    },
    Store {
        access: Access,
        value: Value,
    },
    /// Writes `old OPERATOR value` and leaves the old value in `to`.
    Update {
        to: usize,
        access: Access,
        operator: Operator,
        value: Value,
    },
    /// When it fails it is only a read, with the label `failure`.
    CompareExchange {
        to: usize,
        access: Access,
        expected: Value,
        value: Value,
        failure: Label,
    },
    Fence(Label),
    Barrier(Barrier),
    /// Jumps if `a OPERATOR b` is not zero. The end of the code is a valid target.
    Jump {
        operator: Operator,
        a: Value,
        b: Value,
        target: usize,
    },
}

#[derive(Clone, Copy, Debug)]
pub struct Access {
    pub address: Address,
    pub label: Label,
}

#[derive(Clone, Copy, Debug)]
pub struct Address {
    /// The first of `length` adjacent locations, of which `index` picks one.
    pub location: usize,
    pub length: usize,
    pub index: Value,
    /// Tells apart the virtual addresses of one location. Its own is 0.
    pub alias: usize,
}

/// It waits for the threads, within `among`, whose code has the same `instance`.
#[derive(Clone, Copy, Debug)]
pub struct Barrier {
    pub instance: i32,
    pub among: Scope,
    pub half: Half,
    /// Only arrivals with equal ids meet.
    pub id: Value,
    /// This many arrivals are enough, and only some such subset is waited for.
    pub quorum: Option<Value>,
    /// A thread that has finished is no longer waited for.
    pub excuses_exit: bool,
    pub label: Label,
}

impl Value {
    pub const ZERO: Value = Value::Constant(0);
}

impl Address {
    pub fn of(location: usize) -> Self {
        Address { location, length: 1, index: Value::ZERO, alias: 0 }
    }
}

impl Barrier {
    /// All of a CTA that have this instance arrive and wait.
    pub fn new(instance: i32, label: Label) -> Self {
        let (among, half, id) = (Scope::Cta, Half::Both, Value::ZERO);
        Barrier { instance, among, half, id, quorum: None, excuses_exit: false, label }
    }
}

impl Op {
    pub fn copy(to: usize, value: Value) -> Op {
        Op::Compute { to, operator: Operator::Second, a: Value::ZERO, b: value }
    }

    pub fn goto(target: usize) -> Op {
        Op::Jump { operator: Operator::Equal, a: Value::ZERO, b: Value::ZERO, target }
    }

    pub fn access(self) -> Option<Access> {
        match self {
            Op::Load { access, .. }
            | Op::Store { access, .. }
            | Op::Update { access, .. }
            | Op::CompareExchange { access, .. } => Some(access),
            _ => None,
        }
    }

    pub(super) fn inputs(self) -> impl Iterator<Item = Value> {
        let own = match self {
            Op::Compute { a, b, .. } | Op::Jump { a, b, .. } => [Some(a), Some(b)],
            Op::Store { value, .. } | Op::Update { value, .. } => [Some(value), None],
            Op::CompareExchange { expected, value, .. } => [Some(expected), Some(value)],
            Op::Barrier(barrier) => [Some(barrier.id), barrier.quorum],
            Op::Load { .. } | Op::Fence(_) => [None, None],
        };
        own.into_iter().chain([self.access().map(|access| access.address.index)]).flatten()
    }

    pub fn output(self) -> Option<usize> {
        match self {
            Op::Compute { to, .. }
            | Op::Load { to, .. }
            | Op::Update { to, .. }
            | Op::CompareExchange { to, .. } => Some(to),
            _ => None,
        }
    }
}

impl Thread {
    pub fn barriers(&self) -> impl Iterator<Item = Barrier> {
        self.code.iter().filter_map(|instruction| match instruction.op {
            Op::Barrier(barrier) => Some(barrier),
            _ => None,
        })
    }

    /// Adds a register that starts at zero.
    pub fn add_register(&mut self, name: &str) -> usize {
        self.registers.push(Register { name: name.to_owned(), initial: 0 });
        self.registers.len() - 1
    }

    /// Points the jump at `jump` to `to`, once that is known.
    pub fn aim(&mut self, jump: usize, to: usize) {
        if let Op::Jump { target, .. } = &mut self.code[jump].op {
            *target = to;
        }
    }
}

impl Test {
    /// Limits that keep every search small enough to start.
    pub const MAX_THREADS: usize = 32;
    pub const MAX_LOCATIONS: usize = 1024;
    pub const MAX_INSTRUCTIONS: usize = 2048;

    /// The narrowest scope that holds two threads.
    pub fn common_scope(&self, a: usize, b: usize) -> Scope {
        let levels = self.threads[a].place.iter().zip(&self.threads[b].place);
        let shared = levels.take_while(|(a, b)| a == b).count();
        let scopes = [Scope::System, Scope::Device, Scope::Cluster, Scope::Cta, Scope::Warp];
        if a == b { Scope::Thread } else { scopes[shared] }
    }

    pub fn error(&self, span: Range<usize>, message: impl Into<String>) -> InputError {
        InputError::new(message).at(&self.path, &self.text, span)
    }
}

impl Test {
    /// What an outcome lists: registers, then locations. A test that names none shows them all.
    pub fn observed(&self) -> Vec<Observable> {
        let named = self.condition.iter().flat_map(|condition| condition.proposition.operands());
        let mut observed = variables(named.chain(self.listed.iter().copied()));
        if observed.is_empty() {
            for (thread, own) in self.threads.iter().enumerate() {
                let named = own.registers.iter().enumerate().filter(|(_, it)| !it.name.is_empty());
                observed
                    .extend(named.map(|(register, _)| Observable::Register { thread, register }));
            }
            observed.extend((0..self.locations.len()).map(Observable::Location));
        }
        observed
    }

    /// All that an outcome or the filter looks at.
    pub fn inspected(&self) -> Vec<Observable> {
        let filtered = self.filter.iter().flat_map(Proposition::operands);
        variables(self.observed().into_iter().chain(filtered))
    }

    pub fn name_of(&self, observable: Observable) -> String {
        match observable {
            Observable::Register { thread, register } => {
                format!("{thread}:{}", self.threads[thread].registers[register].name)
            }
            Observable::Location(location) => self.locations[location].name.clone(),
            Observable::Constant(value) => value.to_string(),
        }
    }
}

/// Sorted, and each once.
fn variables(observables: impl Iterator<Item = Observable>) -> Vec<Observable> {
    let variables = observables.filter(|it| !matches!(it, Observable::Constant(_)));
    std::collections::BTreeSet::from_iter(variables).into_iter().collect()
}
