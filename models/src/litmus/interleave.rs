//! Looks for an endless run among the sequentially consistent interleavings of a test.
//!
//! Every model allows those, and their states can be listed, so this finds the livelocks of loops
//! that keep writing, which no finite execution shows. It does not handle barriers.

use bitvec::vec::BitVec;
use indexmap::IndexSet;

use super::liveness::live_registers;
use super::progress::thread_set;
use super::{Fate, Op, Progress, Test, Value};

/// The most words that all states together may take.
const MAX_WORDS: usize = 4 << 20;

pub enum Interleavings {
    AllEnd,
    /// What each thread does in a run that never ends.
    Endless(Vec<Fate>),
    Unknown,
}

/// A state is a list of words: memory, then for each thread its next instruction, whether it has
/// started, and its registers.
struct Machine<'a> {
    test: &'a Test,
    /// Where each thread's words begin.
    offsets: Vec<usize>,
    live: Vec<Vec<BitVec>>,
}

/// For each state, each thread that can step and the state that follows.
type Steps = Vec<Vec<(usize, usize)>>;

pub fn interleavings(test: &Test, progress: Progress) -> Interleavings {
    if !test.system_order.is_empty() || test.threads.iter().any(|it| it.barriers().next().is_some())
    {
        return Interleavings::Unknown;
    }
    let (machine, start) = Machine::new(test);
    let mut states = IndexSet::<_, hashbrown::DefaultHashBuilder>::from_iter([start]);
    let mut steps = Steps::new();
    while let Some(state) = states.get_index(steps.len()).cloned() {
        let mut own = Vec::new();
        for thread in (0..test.threads.len()).filter(|&thread| machine.is_running(&state, thread)) {
            match machine.step(state.clone(), thread) {
                Some(next) if states.len() * next.len() < MAX_WORDS => {
                    own.push((thread, states.insert_full(next).0));
                }
                _ => return Interleavings::Unknown,
            }
        }
        steps.push(own);
    }
    // Threads only start and finish, so all states of a cycle agree on who is sure to run.
    let component = components(&steps);
    let mut cycling = vec![0; steps.len()];
    for (from, own) in steps.iter().enumerate() {
        for &(thread, _) in own.iter().filter(|&&(_, to)| component[to] == component[from]) {
            cycling[component[from]] |= 1 << thread;
        }
    }
    let mut fates =
        states.iter().zip(cycling).filter_map(|(it, who)| machine.fates(it, who, progress));
    fates.next().map_or(Interleavings::AllEnd, Interleavings::Endless)
}

impl<'a> Machine<'a> {
    fn new(test: &'a Test) -> (Self, Vec<i32>) {
        let mut start: Vec<_> = test.locations.iter().map(|location| location.initial).collect();
        let mut offsets = Vec::new();
        for thread in &test.threads {
            offsets.push(start.len());
            start.extend([0, 0].into_iter().chain(thread.registers.iter().map(|it| it.initial)));
        }
        let live = (0..offsets.len()).map(|thread| live_registers(test, thread, &[])).collect();
        (Machine { test, offsets, live }, start)
    }

    fn is_running(&self, state: &[i32], thread: usize) -> bool {
        (state[self.offsets[thread]] as usize) < self.test.threads[thread].code.len()
    }

    /// If it is fair for just the `cycling` threads to run for ever, what each thread then does.
    fn fates(&self, state: &[i32], cycling: u64, progress: Progress) -> Option<Vec<Fate>> {
        let threads = 0..self.offsets.len();
        let unfinished = thread_set(threads.clone().map(|thread| self.is_running(state, thread)));
        let started = thread_set(self.offsets.iter().map(|&offset| state[offset + 1] == 1));
        let fate = |thread: usize| match (cycling >> thread & 1, unfinished >> thread & 1) {
            (1, _) => Fate::Loops,
            (_, 1) => Fate::Starves,
            _ => Fate::Finishes,
        };
        let is_fair = cycling != 0 && progress.guaranteed(unfinished, started) & !cycling == 0;
        is_fair.then(|| threads.map(fate).collect())
    }

    /// Runs a thread up to its second access, or its next jump backwards. `None` if out of bounds.
    fn step(&self, mut state: Vec<i32>, thread: usize) -> Option<Vec<i32>> {
        let (memory, own) = state.split_at_mut(self.offsets[thread]);
        let (header, registers) = own.split_at_mut(2);
        let (mut at, mut accesses) = (header[0] as usize, 0);
        while let Some(instruction) = self.test.threads[thread].code.get(at) {
            accesses += usize::from(instruction.op.access().is_some());
            if accesses > 1 {
                break;
            }
            let from = at;
            at = execute(instruction.op, memory, registers)?.unwrap_or(at + 1);
            if at <= from {
                break;
            }
        }
        header.copy_from_slice(&[at as i32, 1]);
        self.live[thread][at].iter_zeros().for_each(|dead| registers[dead] = 0);
        Some(state)
    }
}

/// Gives where it jumps, if it does. `None` if out of bounds.
fn execute(op: Op, memory: &mut [i32], registers: &mut [i32]) -> Option<Option<usize>> {
    let get = |value| match value {
        Value::Constant(value) => value,
        Value::Register(register) => registers[register],
    };
    let mut unused = 0;
    let cell = match op.access().map(|access| access.address) {
        Some(it) => memory[it.location..][..it.length].get_mut(get(it.index) as usize)?,
        None => &mut unused,
    };
    let mut result = *cell;
    match op {
        Op::Compute { operator, a, b, .. } => result = operator.apply(get(a), get(b)),
        Op::Store { value, .. } => *cell = get(value),
        Op::Update { operator, value, .. } => *cell = operator.apply(*cell, get(value)),
        Op::CompareExchange { expected, value, .. } if *cell == get(expected) => *cell = get(value),
        Op::Jump { operator, a, b, target } if operator.apply(get(a), get(b)) != 0 => {
            return Some(Some(target));
        }
        _ => {}
    }
    if let Some(to) = op.output() {
        registers[to] = result;
    }
    Some(None)
}

/// For each state, one state of its strongly connected component, by Kosaraju's algorithm.
fn components(steps: &Steps) -> Vec<usize> {
    let mut predecessors = vec![Vec::new(); steps.len()];
    let mut finished = Vec::new();
    let mut stack = vec![(0, steps[0].iter())];
    while let Some((from, onward)) = stack.last_mut() {
        let Some(&(_, to)) = onward.next() else {
            finished.push(*from);
            stack.pop();
            continue;
        };
        predecessors[to].push(*from);
        if to != 0 && predecessors[to].len() == 1 {
            stack.push((to, steps[to].iter()));
        }
    }
    let mut component = vec![usize::MAX; steps.len()];
    for &root in finished.iter().rev() {
        let mut pending = vec![root];
        while let Some(state) = pending.pop() {
            if component[state] == usize::MAX {
                component[state] = root;
                pending.extend(&predecessors[state]);
            }
        }
    }
    component
}
