//! Whether the contents of the buffers can change what a run of a kernel does.
//!
//! Whatever is read from global memory is taken to be arbitrary, so what is stored there need not be
//! followed. The rest goes through registers, shared memory as one cell, and local memory by word.
//! The order of steps is ignored. An operand counts as mere data only where that is said here, so a
//! new operation's operands are held to matter.

use bitvec::slice::BitSlice;
use smallvec::SmallVec;
use warpsift_ir::address::PARAM_WINDOW;
use warpsift_ir::cfg::Groups;
use warpsift_ir::*;

use super::flow::{Carriers, is_slot, slot_word};
use super::graph::register;
use super::{Code, Pc, Step};

/// Where a value can lie: these, then the words of local memory, then the registers.
type Cell = usize;
type Cells = SmallVec<[Cell; 8]>;
const GLOBAL: Cell = 0;
const SHARED: Cell = 1;
/// Local memory, as written at an address that is not fixed, and as written in any way.
const UNPLACED_LOCAL: Cell = 2;
const ANY_LOCAL: Cell = 3;
const FIRST_WORD: Cell = 4;
/// Words of local memory that lie this many apart share a cell.
const LOCAL_WORDS: usize = 4096;

/// The first step at which the contents can matter.
#[derive(Clone, Copy, Debug)]
pub struct Reliance {
    pub step: Pc,
    /// The read of global memory that they come from.
    pub source: Pc,
    /// What they do there.
    pub effect: &'static str,
}

/// A step's part in the flow of values.
#[derive(Default)]
struct Roles {
    /// These go to each of the outputs, and change nothing else.
    data: Cells,
    outputs: Cells,
    /// These change what the step does.
    controls: Cells,
}

fn cell(reg: Reg) -> Cell {
    match is_slot(reg) {
        true => FIRST_WORD + slot_word(reg) % LOCAL_WORDS,
        false => FIRST_WORD + LOCAL_WORDS + reg.0 as usize,
    }
}

fn cells(words: &[Operand]) -> impl Iterator<Item = Cell> {
    words.iter().filter_map(|&word| register(word)).map(cell)
}

/// Hands out a step's operands in the order of `Op::visit_words`.
struct Operands<'a> {
    rest: &'a [Operand],
    roles: Roles,
}

impl<'a> Operands<'a> {
    fn take(&mut self, count: usize) -> &'a [Operand] {
        self.rest.split_off(..count).expect("a step has the operands of its operation")
    }

    fn data(&mut self, count: usize) -> &mut Self {
        let words = self.take(count);
        self.roles.data.extend(cells(words));
        self
    }

    fn controls(&mut self, count: usize) -> &mut Self {
        let words = self.take(count);
        self.roles.controls.extend(cells(words));
        self
    }

    fn copy(&mut self, copy: &AsyncCopy) -> &mut Self {
        for end in [&copy.source, &copy.destination] {
            match end {
                CopyEnd::Memory(_) => self.controls(2),
                CopyEnd::Cancellation => self,
                CopyEnd::Words(words) => self.data(words.len()),
                CopyEnd::Tensor { map, coordinates } => {
                    if map.space != Space::Param && self.rest[1] != PARAM_WINDOW.into() {
                        self.roles.controls.push(GLOBAL);
                    }
                    self.controls(2 + coordinates.len())
                }
            };
        }
        self
    }

    fn product(&mut self, product: &MatrixProduct) -> &mut Self {
        for input in [&product.a, &product.b] {
            match input {
                MatrixInput::Registers { words, .. } => self.data(words.len()),
                MatrixInput::Shared { descriptor, .. } => self.controls(descriptor.len()),
            };
        }
        self.data(product.c.len() + usize::from(product.sparsity.is_some()))
    }

    fn op(&mut self, op: &Op) -> &mut Self {
        match op {
            // Strong stores commute only if they are equal.
            Op::Store { access, .. } if access.order != Order::Weak => self,
            Op::Store { access, .. } if access.assumed_strong.is_some() => self,
            Op::Store { inputs, .. } | Op::StoreMatrices { inputs, .. } => {
                self.controls(2).data(inputs.len())
            }
            Op::Atomic(atomic) if atomic.op != AtomicOp::CompareExchange => {
                self.controls(2).data(atomic.value.len())
            }
            Op::Collective(collective) => {
                self.controls(collective.members.len());
                match collective.op {
                    CollectiveOp::Gather => self.data(1).controls(1).data(1),
                    CollectiveOp::Scatter => self.data(1),
                    CollectiveOp::Ballot | CollectiveOp::Match | CollectiveOp::Reduce(..) => {
                        self.data(collective.inputs.len())
                    }
                }
            }
            Op::Barrier(barrier) if barrier.vote.is_some() => {
                self.controls(self.rest.len() - 1).data(1)
            }
            Op::Copy(copy) => self.copy(copy),
            Op::Matrix(product) => self.product(product),
            Op::Tensor(op) if let TensorOp::Store { inputs, .. } = &**op => self.data(inputs.len()),
            _ => self,
        }
    }
}

impl Code {
    fn roles(&self, pc: usize) -> Roles {
        let (step, reads) = (&self.steps[pc], &self.flow.reads[pc]);
        let (words, guard) = reads.split_at(reads.len() - usize::from(step.guard().is_some()));
        let first_slot = words.iter().position(|&word| register(word).is_some_and(is_slot));
        let (words, slots) = words.split_at(first_slot.unwrap_or(words.len()));
        let mut operands = Operands { rest: words, roles: Roles::default() };
        match step {
            Step::Compute(..) => operands.data(words.len()),
            Step::Op(op, _) => operands.op(op),
            _ => &mut operands,
        };
        let Operands { rest, mut roles } = operands;
        roles.controls.extend(cells(rest).chain(cells(guard)));
        roles.data.extend(cells(slots));
        roles.outputs.extend(self.flow.writes[pc].iter().copied().map(cell));
        if let Step::Op(op, _) = step {
            let has_slots = !slots.is_empty() || self.flow.writes[pc].iter().any(|&it| is_slot(it));
            add_memory(op, has_slots, &mut roles);
        }
        roles
    }

    pub fn writes_memory(&self, pc: Pc) -> bool {
        self.op(pc as usize).is_some_and(|op| op.effects().writes_memory())
    }

    /// `reached` has the accesses that ran. `by_value` says of a step whether the run was clean
    /// there only for the values that it had.
    pub fn reliance_on_contents(
        &self,
        reached: &BitSlice,
        by_value: impl Fn(Pc) -> bool,
    ) -> Option<Reliance> {
        // Up to the first step that the contents decide, every run takes the same steps.
        let has_run = |pc: usize| {
            let is_listed = |op: &Op| match op {
                Op::Matrix(_) => false,
                _ => op.effects().touches_memory() || matches!(op, Op::Print(_)),
            };
            reached[pc] || !self.op(pc).is_some_and(is_listed)
        };
        let sources = self.sources(has_run);
        (0..self.steps.len()).find_map(|pc| {
            let source_of = |cell: Cell| {
                sources.get(cell).copied().flatten().or((cell == GLOBAL).then_some(pc as Pc))
            };
            let first = |cells: &[Cell]| cells.iter().copied().find_map(source_of);
            let guard = self.steps[pc].guard().and(self.flow.registers_read(pc).last());
            let branch = guard.and_then(|guard| source_of(cell(guard)));
            let (source, effect) = match branch {
                Some(source) if self.sites[pc].is_assertion => (source, "decides an assertion"),
                Some(source) => (source, "decides a branch"),
                None if !has_run(pc) => return None,
                None => match (self.op(pc), by_value(pc as Pc)) {
                    (None, false) => return None,
                    (None, true) => (
                        first(&self.deciders(pc))?,
                        "chooses whether an uninitialised or racing value is used",
                    ),
                    (Some(op), is_by_value) => {
                        let roles = self.roles(pc);
                        let equal = || first(&roles.data).filter(|_| is_by_value);
                        let control = first(&roles.controls).map(|it| (it, effect_on(op)));
                        control.or_else(|| Some((equal()?, "is in writes that have no order")))?
                    }
                },
            };
            Some(Reliance { step: pc as Pc, source, effect })
        })
    }

    /// The operands of a computation that pick which of the others reach its result.
    fn deciders(&self, pc: usize) -> Cells {
        let Step::Compute(computation, _) = &self.steps[pc] else { return Cells::new() };
        let words = &self.flow.reads[pc][..computation.inputs().len()];
        cells(match computation.op {
            Arith::Select => &words[..1],
            Arith::PermuteBytes
            | Arith::Integer(IntegerOp::ShiftLeft | IntegerOp::ShiftRight, _) => {
                &words[words.len() - 1..]
            }
            _ => words,
        })
        .collect()
    }

    /// By cell: a read of global memory whose value may lie there.
    fn sources(&self, has_run: impl Fn(usize) -> bool) -> Vec<Option<Pc>> {
        let Carriers(carriers) = self.flow.carriers.get_or_init(|| Carriers::new(self));
        let mut sources = vec![None; carriers.keys()];
        let mut pending = Vec::from_iter(carriers[GLOBAL].iter().rev().map(|&pc| (pc, pc)));
        let mut is_done = vec![false; self.steps.len()];
        while let Some((pc, source)) = pending.pop() {
            if std::mem::replace(&mut is_done[pc as usize], true) || !has_run(pc as usize) {
                continue;
            }
            for output in self.roles(pc as usize).outputs {
                if sources[output].is_none() {
                    sources[output] = Some(source);
                    pending.extend(carriers[output].iter().map(|&next| (next, source)));
                }
            }
        }
        sources
    }
}

impl Carriers {
    fn new(code: &Code) -> Self {
        let (mut pairs, mut last) = (Vec::new(), FIRST_WORD);
        for pc in 0..code.steps.len() {
            let Roles { data, outputs, .. } = code.roles(pc);
            last = data.iter().chain(&outputs).copied().fold(last, Cell::max);
            pairs.extend(data.into_iter().map(|cell| (cell, pc as Pc)));
        }
        Carriers(Groups::of_pairs(last + 1, &pairs))
    }
}

/// Adds the memory that an operation reads and writes.
fn add_memory(op: &Op, has_slots: bool, roles: &mut Roles) {
    let effects = op.effects();
    let mut read = Cells::new();
    read.extend(effects.reads.global.then_some(GLOBAL));
    read.extend(effects.reads.shared.then_some(SHARED));
    roles.outputs.extend(effects.writes.shared.then_some(SHARED));
    let is_local = |access: &&Access| matches!(access.address.space, Space::Local | Space::Generic);
    if let Some(access) = op.access().filter(is_local) {
        let is_aligned = usize::from(access.align) >= access.bytes().min(4);
        let is_placed = has_slots && is_aligned && !matches!(op, Op::Atomic(_));
        if !matches!(op, Op::Store { .. }) {
            read.push(if is_placed { UNPLACED_LOCAL } else { ANY_LOCAL });
        }
        if !matches!(op, Op::Load { .. }) {
            roles.outputs.push(ANY_LOCAL);
            roles.outputs.extend((!is_placed).then_some(UNPLACED_LOCAL));
        }
    }
    match op {
        Op::Atomic(atomic) if atomic.op == AtomicOp::CompareExchange => roles.controls.extend(read),
        // Its format is a variable, and may name any address as a string.
        Op::Print(_) => roles.controls.push(GLOBAL),
        _ => roles.data.extend(read),
    }
}

/// What a value among an operation's controls does.
fn effect_on(op: &Op) -> &'static str {
    let is_tensor = |end: &CopyEnd| matches!(end, CopyEnd::Tensor { .. });
    match op {
        Op::Assert { .. } => "decides an assertion",
        Op::Print(_) => "decides what is printed",
        Op::Atomic(atomic) if atomic.op == AtomicOp::CompareExchange => {
            "decides a compare-and-swap"
        }
        Op::Store { access, .. } if access.order != Order::Weak || access.volatile => {
            "goes into an atomic or volatile store"
        }
        Op::Copy(copy) if is_tensor(&copy.source) || is_tensor(&copy.destination) => {
            "is a tensor map, or places its box"
        }
        Op::Collective(_) => "picks a lane",
        Op::Barrier(_) | Op::Mbarrier(_) => "controls a barrier",
        _ => "goes into an address",
    }
}
