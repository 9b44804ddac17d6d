//! The hardware's wait counters, and what each instruction adds to them (X13).

use hashbrown::{HashMap, HashSet};
use warpsift_ir::*;

use super::chip::Generation;

/// The bytes that one machine instruction is taken to access (X13).
const BYTES_PER_COUNT: usize = 16;

#[derive(Clone, Copy, PartialEq)]
pub enum Counter {
    Lds,
    Vector,
    /// gfx1250 counts its direct copies apart from other vector accesses.
    Copies,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Event {
    Pin,
    /// With the number of operations that may stay outstanding.
    Wait(Counter, u32),
    /// A load in assembly fills this register.
    Arrives(Counter, Reg),
    /// An instruction in assembly computes with this register, and no compiler can move it past a wait.
    Uses(Reg),
    /// The access before it is a store in assembly.
    Stores(Counter),
    /// An instruction that counts, although it touches no memory.
    Counts(Counter),
    /// The next access to LDS is the second half of one instruction.
    SecondHalf,
}

/// An event, and the instruction that it comes before.
pub struct Mark {
    pub event: Event,
    pub before: usize,
    pub origin: Origin,
}

/// An operation to put before an instruction.
pub type Insertion = (usize, Op, Origin);

/// Says what the instructions of one function add to each counter.
pub struct Counting {
    generation: Generation,
    /// The registers whose values are used, where that decides how an atomic counts.
    used: HashSet<Reg>,
}

impl Counter {
    pub fn of_direct_loads(generation: Generation) -> Self {
        if generation == Generation::Gfx125 { Counter::Copies } else { Counter::Vector }
    }
}

impl Counting {
    pub fn new<'m>(
        function: &Function,
        generation: Generation,
        marks: impl Iterator<Item = &'m Mark>,
    ) -> Self {
        let used =
            if generation.is_gfx9() { HashSet::new() } else { used_registers(function, marks) };
        Counting { generation, used }
    }

    /// `accesses` is as [`machine_instructions`] gives it.
    pub fn added_to(&self, counter: Counter, op: &Op, accesses: usize) -> usize {
        if let Op::Copy(_) = op {
            return usize::from(counter == Counter::of_direct_loads(self.generation));
        }
        match (counter, op.access().map(|access| access.address.space)) {
            (Counter::Lds, Some(Space::Shared)) => accesses,
            (Counter::Vector, Some(Space::Global | Space::Generic))
                if !self.counts_as_store(op) =>
            {
                accesses
            }
            _ => 0,
        }
    }

    /// From gfx10, whatever returns no data has a counter of its own, `vscnt` or `storecnt`. The
    /// compiler picks that form of an atomic whose result is not used.
    fn counts_as_store(&self, op: &Op) -> bool {
        !self.generation.is_gfx9()
            && match op {
                Op::Store { .. } => true,
                Op::Atomic(atomic) => !atomic.old.iter().any(|reg| self.used.contains(reg)),
                _ => false,
            }
    }
}

/// Those that lead to anything but a dead computation. What assembly loads counts as used, since the
/// compiler cannot change its instructions.
fn used_registers<'m>(function: &Function, marks: impl Iterator<Item = &'m Mark>) -> HashSet<Reg> {
    let mut unvisited = Vec::from_iter(marks.filter_map(|mark| match mark.event {
        Event::Arrives(_, reg) | Event::Uses(reg) => Some(reg),
        _ => None,
    }));
    let mut sources: HashMap<Reg, Vec<Reg>> = HashMap::new();
    for block in &function.blocks {
        for Instruction { op, guard, .. } in &block.instructions {
            let (mut reads, writes) = reads_and_writes(op);
            reads.extend(guard.map(|guard| guard.predicate));
            match op {
                Op::Compute { .. } => {
                    writes.iter().for_each(|&reg| sources.entry(reg).or_default().extend(&reads))
                }
                _ => unvisited.extend(reads),
            }
        }
        let operands = match &block.terminator {
            Terminator::Branch { condition, .. } => std::slice::from_ref(condition),
            Terminator::Return(words) => words,
            Terminator::Jump(_) | Terminator::Exit => &[],
        };
        unvisited.extend(operands.iter().filter_map(|it| match *it {
            Operand::Reg(reg) => Some(reg),
            _ => None,
        }));
    }
    let mut used = HashSet::new();
    while let Some(reg) = unvisited.pop() {
        used.insert(reg);
        unvisited.extend(sources.remove(&reg).unwrap_or_default());
    }
    used
}

/// How many of the machine's accesses each instruction stands for. The pieces that replace an access
/// at the end of a buffer resource are no more of them.
pub fn machine_instructions(instructions: &[Instruction]) -> impl Iterator<Item = usize> {
    let mut whole: Option<(Origin, Access)> = None;
    instructions.iter().map(move |Instruction { op, origin, .. }| {
        let Some(access) = op.access() else { return 0 };
        let is_piece = whole.is_some_and(|(place, whole)| {
            let distance = access.address.offset.wrapping_sub(whole.address.offset) as usize;
            (place, whole.address.low) == (*origin, access.address.low) && distance < whole.bytes()
        });
        if is_piece {
            return 0;
        }
        whole = Some((*origin, *access));
        access.bytes().div_ceil(BYTES_PER_COUNT)
    })
}

pub fn reads_and_writes(op: &Op) -> (Vec<Reg>, Vec<Reg>) {
    let (mut reads, mut writes) = (Vec::new(), Vec::new());
    op.clone().visit_words(|word| match word {
        Use::Read(Operand::Reg(reg)) => reads.push(*reg),
        Use::Read(_) => {}
        Use::Write(reg) => writes.push(*reg),
    });
    (reads, writes)
}
