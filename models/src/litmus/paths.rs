//! Runs one thread alone, both ways at each branch on a value that it has read.
//!
//! A round of a loop that changes nothing is *idle*: leaving it out gives the same outcome, so a
//! path ends there as spinning. Other loops are followed for a few rounds and then cut.

use bitvec::vec::BitVec;
use warpsift_ir::{Half, InputError};

use super::liveness::live_registers;
use super::terms::{Assumption, Symbol, Term};
use super::{Access, Barrier, Label, Observable, Op, Operator, Tag, Test, Thread, Value};

/// How often a loop that is not idle may go round on the strength of values that it reads.
pub const MAX_ROUNDS: usize = 2;
pub const MAX_EVENTS: usize = 256;
const MAX_PATHS: usize = 4096;
/// Instructions on one path, and on all of a thread's.
const MAX_STEPS: usize = 8192;
const MAX_TOTAL_STEPS: usize = 200_000;

#[derive(Clone, Copy, Debug)]
pub struct Event {
    pub label: Label,
    /// `None` for an initial write.
    pub thread: Option<usize>,
    pub instruction: usize,
    /// A location, and which of its addresses.
    pub address: Option<(usize, usize)>,
    /// What it reads or writes; for a barrier, its id.
    pub value: Symbol,
    /// What its location was computed from.
    pub index: Symbol,
    /// For the write of a compare-and-swap, the comparison.
    pub condition: Symbol,
    /// The write of a read-modify-write, whose read is the event before.
    pub completes_update: bool,
    /// It changes what other threads can see.
    pub has_effect: bool,
    pub quorum: Option<usize>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Ending {
    #[default]
    Finished,
    /// Its last `round` events are an idle round.
    Spinning {
        round: usize,
    },
    /// Its last event is a barrier that it does not pass.
    Blocked,
    /// It could go on, and is not scheduled.
    Paused,
    /// A thread that must end before it starts has not ended.
    Unstarted,
    Cut,
    /// This instruction's index is outside its array.
    OutOfBounds(usize),
}

#[derive(Clone, Debug, Default)]
pub struct Path {
    pub events: Vec<Event>,
    pub terms: Vec<Term>,
    pub assumptions: Vec<Assumption>,
    /// Each branch on a value that was read, with the number of events before it.
    pub branches: Vec<(usize, Symbol)>,
    pub registers: Vec<Symbol>,
    pub ending: Ending,
}

/// Which paths are wanted, besides those that run as far as they can.
#[derive(Clone, Copy, Default)]
pub struct Extent {
    /// Idle rounds of each loop that a path may run and still go on.
    pub idle_rounds: usize,
    pub blocked: bool,
    pub paused_at_start: bool,
    pub paused_anywhere: bool,
}

#[derive(Clone)]
struct Visit {
    at: usize,
    live: Vec<Symbol>,
    events: usize,
    branches: usize,
}

#[derive(Clone, Default)]
struct Walk {
    path: Path,
    at: usize,
    steps: usize,
    /// The head of the loop, for each idle round so far.
    idle_rounds: Vec<usize>,
    visits: Vec<Visit>,
}

struct Walker<'a> {
    test: &'a Test,
    index: usize,
    thread: &'a Thread,
    extent: Extent,
    /// The first and last instruction of each loop.
    loops: Vec<(usize, usize)>,
    /// The registers that the code may yet read, and those that it or the outcome may.
    live: Vec<BitVec>,
    shown: Vec<BitVec>,
    pending: Vec<Walk>,
    done: Vec<Path>,
}

pub fn paths(
    test: &Test,
    index: usize,
    extent: Extent,
    inspected: &[Observable],
) -> Result<Vec<Path>, InputError> {
    let thread = &test.threads[index];
    let backward = |(at, op)| match op {
        Op::Jump { target, .. } if target <= at => Some((target, at)),
        _ => None,
    };
    let loops: Vec<_> =
        thread.code.iter().map(|it| it.op).enumerate().filter_map(backward).collect();
    let liveness =
        |at_end| if loops.is_empty() { Vec::new() } else { live_registers(test, index, at_end) };
    let (live, shown) = (liveness(&[]), liveness(inspected));
    let mut start = Walk::default();
    start.path.registers = thread.registers.iter().map(|it| Symbol::Known(it.initial)).collect();
    let (pending, done) = (vec![start.clone()], Vec::new());
    let mut walker = Walker { test, index, thread, extent, loops, live, shown, pending, done };
    if extent.paused_at_start && !thread.code.is_empty() {
        walker.end(start.clone(), Ending::Paused);
    }
    if test.system_order.iter().any(|&(_, later)| later == index) {
        walker.end(start, Ending::Unstarted);
    }
    let mut steps = 0;
    while let Some(walk) = walker.pending.pop() {
        steps += 1;
        if walker.done.len() + walker.pending.len() > MAX_PATHS || steps > MAX_TOTAL_STEPS {
            let limits = format!("{MAX_PATHS} paths of {MAX_TOTAL_STEPS} instructions in all");
            let message = format!("{} is past the limit of {limits}", thread.name);
            return Err(test.error(thread.code[0].span.clone(), message));
        }
        walker.step(walk)?;
    }
    Ok(walker.done)
}

impl Walk {
    fn symbol(&self, value: Value) -> Symbol {
        match value {
            Value::Constant(value) => Symbol::Known(value),
            Value::Register(register) => self.path.registers[register],
        }
    }

    fn term(&mut self, term: Term) -> Symbol {
        self.path.terms.push(term);
        Symbol::Term(self.path.terms.len() - 1)
    }

    fn apply(&mut self, operator: Operator, a: Symbol, b: Symbol) -> Symbol {
        match (a, b) {
            _ if operator == Operator::Second => b,
            (Symbol::Known(a), Symbol::Known(b)) => Symbol::Known(operator.apply(a, b)),
            _ => self.term(Term::Apply(operator, a, b)),
        }
    }

    fn assuming_equal(&self, a: Symbol, b: Symbol, holds: bool) -> Walk {
        let mut walk = self.clone();
        walk.path.assumptions.push(Assumption::equal(a, b, holds));
        walk
    }

    fn read(&mut self, event: Event, to: usize) -> Symbol {
        let value = self.term(Term::Read(self.path.events.len()));
        self.path.events.push(Event { label: event.label.reading(), value, ..event });
        self.path.registers[to] = value;
        value
    }

    fn write(&mut self, event: Event, value: Symbol) {
        self.path.events.push(Event { label: event.label.writing(), value, ..event });
    }
}

impl Event {
    pub fn new(label: Label, thread: Option<usize>, instruction: usize) -> Self {
        Event {
            label,
            thread,
            instruction,
            address: None,
            value: Symbol::Known(0),
            index: Symbol::Known(0),
            condition: Symbol::Known(1),
            completes_update: false,
            has_effect: false,
            quorum: None,
        }
    }

    pub fn location(&self) -> Option<usize> {
        self.address.map(|(location, _)| location)
    }
}

impl Walker<'_> {
    fn end(&mut self, walk: Walk, ending: Ending) {
        self.done.push(Path { ending, ..walk.path });
    }

    fn go_on(&mut self, mut walk: Walk) {
        walk.at += 1;
        self.pending.push(walk);
    }

    fn step(&mut self, mut walk: Walk) -> Result<(), InputError> {
        let Some(instruction) = self.thread.code.get(walk.at) else {
            self.end(walk, Ending::Finished);
            return Ok(());
        };
        walk.steps += 1;
        if let Some(ending) = self.loop_ending(&mut walk) {
            self.end(walk, ending);
            return Ok(());
        }
        let is_local = matches!(instruction.op, Op::Compute { .. } | Op::Jump { .. });
        if self.extent.paused_anywhere && !is_local && !walk.path.events.is_empty() {
            self.end(walk.clone(), Ending::Paused);
        }
        match instruction.op {
            Op::Compute { to, operator, a, b } => {
                walk.path.registers[to] = walk.apply(operator, walk.symbol(a), walk.symbol(b));
                self.go_on(walk);
            }
            Op::Jump { operator, a, b, target } => {
                let condition = walk.apply(operator, walk.symbol(a), walk.symbol(b));
                self.branch(walk, condition, target);
            }
            Op::Fence(label) => {
                walk.path.events.push(Event::new(label, Some(self.index), walk.at));
                self.go_on(walk);
            }
            Op::Barrier(barrier) => self.barrier(walk, barrier)?,
            Op::Load { access, .. }
            | Op::Store { access, .. }
            | Op::Update { access, .. }
            | Op::CompareExchange { access, .. } => self.locate(walk, access),
        }
        Ok(())
    }

    /// At the head of a loop, why the path goes no further.
    fn loop_ending(&mut self, walk: &mut Walk) -> Option<Ending> {
        if !self.loops.iter().any(|&(head, _)| head == walk.at) {
            return None;
        }
        let path = &walk.path;
        let live = self.live[walk.at].iter_ones().map(|register| path.registers[register]);
        let (events, branches) = (path.events.len(), path.branches.len());
        let visit = Visit { at: walk.at, live: live.collect(), events, branches };
        let earlier = walk.visits.iter().filter(|earlier| earlier.at == visit.at);
        let idle_since = earlier.clone().rfind(|earlier| {
            earlier.live == visit.live
                && !path.events[earlier.events..].iter().any(|it| it.has_effect)
        });
        let is_open = |earlier: &&Visit| earlier.branches < branches || earlier.live == visit.live;
        if let Some(earlier) = idle_since {
            let ending = Ending::Spinning { round: events - earlier.events };
            // An outcome may show a register that only such rounds set, so allow one for each.
            let only_shown = self.shown[walk.at].iter_ones().filter(|&it| !self.live[walk.at][it]);
            let set_here = only_shown.filter(|&it| self.is_set_in_loop(it, walk.at)).count();
            let so_far = walk.idle_rounds.iter().filter(|&&head| head == walk.at).count();
            if so_far >= self.extent.idle_rounds + set_here {
                return Some(ending);
            }
            walk.idle_rounds.push(walk.at);
            return None;
        }
        let is_long = walk.steps > MAX_STEPS || events > MAX_EVENTS / 4;
        if earlier.clone().filter(is_open).count() > MAX_ROUNDS || is_long && earlier.count() > 0 {
            return Some(Ending::Cut);
        }
        walk.visits.push(visit);
        None
    }

    fn is_set_in_loop(&self, register: usize, head: usize) -> bool {
        let bodies = self.loops.iter().filter(|&&(first, _)| first == head);
        let mut code = bodies.flat_map(|&(first, last)| &self.thread.code[first..=last]);
        code.any(|instruction| instruction.op.output() == Some(register))
    }

    fn branch(&mut self, mut walk: Walk, condition: Symbol, target: usize) {
        match condition {
            Symbol::Known(0) => self.go_on(walk),
            Symbol::Known(_) => self.pending.push(Walk { at: target, ..walk }),
            Symbol::Term(_) => {
                walk.path.branches.push((walk.path.events.len(), condition));
                let taken = walk.assuming_equal(condition, Symbol::Known(0), false);
                self.pending.push(Walk { at: target, ..taken });
                self.go_on(walk.assuming_equal(condition, Symbol::Known(0), true));
            }
        }
    }

    fn barrier(&mut self, mut walk: Walk, barrier: Barrier) -> Result<(), InputError> {
        let quorum = match barrier.quorum.map(|quorum| walk.symbol(quorum)) {
            None => None,
            Some(Symbol::Known(quorum)) => Some(quorum.max(0) as usize),
            Some(Symbol::Term(_)) => {
                let span = self.thread.code[walk.at].span.clone();
                return Err(self.test.error(span, "a quorum read from memory is not modelled"));
            }
        };
        let event = Event::new(barrier.label.with(Tag::Barrier), Some(self.index), walk.at);
        let value = walk.symbol(barrier.id);
        walk.path.events.push(Event { value, quorum, has_effect: true, ..event });
        if self.extent.blocked && barrier.half != Half::Arrive {
            self.end(walk.clone(), Ending::Blocked);
        }
        self.go_on(walk);
        Ok(())
    }

    /// Goes on once for each element that the access can reach.
    fn locate(&mut self, mut walk: Walk, access: Access) {
        let Access { address, label } = access;
        let (index, at) = (walk.symbol(address.index), walk.at);
        let (test, thread) = (self.test, Some(self.index));
        let event = |element: usize| {
            let location = address.location + element;
            let label = label.with_tags_of(test.locations[location].label);
            Event {
                address: Some((location, address.alias)),
                index,
                ..Event::new(label, thread, at)
            }
        };
        match index {
            Symbol::Known(element) if (element as usize) < address.length => {
                return self.access(walk, event(element as usize));
            }
            Symbol::Known(_) => {}
            Symbol::Term(_) => {
                for element in 0..address.length {
                    let known = Symbol::Known(element as i32);
                    self.access(walk.assuming_equal(index, known, true), event(element));
                    walk.path.assumptions.push(Assumption::equal(index, known, false));
                }
            }
        }
        self.end(walk, Ending::OutOfBounds(at));
    }

    fn access(&mut self, mut walk: Walk, event: Event) {
        match self.thread.code[walk.at].op {
            Op::Load { to, .. } => {
                walk.read(event, to);
                self.go_on(walk);
            }
            Op::Store { value, .. } => {
                walk.write(Event { has_effect: true, ..event }, walk.symbol(value));
                self.go_on(walk);
            }
            Op::Update { to, operator, value, .. } => {
                let value = walk.symbol(value);
                let old = walk.read(event, to);
                let new = walk.apply(operator, old, value);
                self.complete_update(walk, event, old, new);
            }
            Op::CompareExchange { to, expected, value, failure, .. } => {
                let (expected, new) = (walk.symbol(expected), walk.symbol(value));
                let mut failed = walk.clone();
                let own = event.location().map(|location| self.test.locations[location].label);
                let label = failure.with_tags_of(own.unwrap_or_default());
                let old = failed.read(Event { label, ..event }, to);
                self.go_on(failed.assuming_equal(old, expected, false));
                walk.read(event, to);
                let condition = walk.apply(Operator::Equal, old, expected);
                let event = Event { condition, ..event };
                self.complete_update(walk.assuming_equal(old, expected, true), event, old, new);
            }
            Op::Compute { .. } | Op::Fence(_) | Op::Barrier(_) | Op::Jump { .. } => {}
        }
    }

    /// In a loop, writing back the value that was read counts as idle: that is how a lock spins.
    fn complete_update(&mut self, mut walk: Walk, event: Event, old: Symbol, new: Symbol) {
        let event = Event { completes_update: true, ..event };
        if self.loops.iter().any(|&(first, last)| (first..=last).contains(&walk.at)) {
            let mut idle = walk.assuming_equal(old, new, true);
            idle.write(event, new);
            self.go_on(idle);
            walk.path.assumptions.push(Assumption::equal(old, new, false));
        }
        walk.write(Event { has_effect: true, ..event }, new);
        self.go_on(walk);
    }
}
