//! The registers that a load in inline assembly fills must not be used before a wait (G17).
//!
//! The compiler does not know of such a load, so it adds no wait. Each lane counts what it has issued
//! and what its waits have completed. A loaded word carries its load's number wherever it is moved,
//! and a use requires that number to be complete. A release requires the same of stores to LDS.

use hashbrown::{HashMap, HashSet};
use warpsift_ir::IntegerOp::*;
use warpsift_ir::*;

use super::counting::{
    Counter, Counting, Event, Insertion, Mark, machine_instructions, reads_and_writes,
};

/// The instructions that count, in one function and on one counter.
pub struct Arrivals<'c> {
    counter: Counter,
    counting: &'c Counting,
    issued: Reg,
    completed: Reg,
    scratch: Reg,
    /// The numbers of the last store in assembly, and of the last access that the compiler knows of.
    stored: Reg,
    known: Reg,
    /// For each register that can hold a loaded word, the register with the number of its load.
    numbers: HashMap<Reg, Reg>,
}

/// Compilers pack and unpack registers with these, and are free to do so after the wait.
fn only_moves(op: &Op) -> bool {
    use Arith::*;
    matches!(
        op,
        Op::Compute { op: Move | Select | PermuteBytes, .. }
            | Op::Compute { op: Integer(And | Or | ShiftLeft | ShiftRight | FunnelRight, _), .. }
    )
}

fn compute(op: Arith, inputs: &[Operand], output: Reg) -> Op {
    Op::Compute { op, inputs: inputs.into(), outputs: [output][..].into() }
}

fn word(op: IntegerOp, a: impl Into<Operand>, b: impl Into<Operand>, output: Reg) -> Op {
    compute(Arith::Integer(op, Type::U32), &[a.into(), b.into()], output)
}

impl<'c> Arrivals<'c> {
    /// `None` if no access in the function's assembly counts on this counter.
    pub fn new<'m>(
        function: &mut Function,
        counter: Counter,
        counting: &'c Counting,
        marks: impl Iterator<Item = &'m Mark> + Clone,
    ) -> Option<Self> {
        let stores = marks.clone().any(|mark| mark.event == Event::Stores(counter));
        let loaded = marks.filter_map(|mark| match mark.event {
            Event::Arrives(on, reg) if on == counter => Some(reg),
            _ => None,
        });
        let mut unvisited: Vec<Reg> = loaded.collect();
        if unvisited.is_empty() && !stores {
            return None;
        }
        let mut moves: HashMap<Reg, Vec<Reg>> = HashMap::new();
        let instructions = function.blocks.iter().flat_map(|block| &block.instructions);
        for instruction in instructions.filter(|it| only_moves(&it.op)) {
            let (reads, writes) = reads_and_writes(&instruction.op);
            reads.into_iter().for_each(|reg| moves.entry(reg).or_default().extend(&writes));
        }
        let mut new_reg = || {
            function.register_count += 1;
            Reg(function.register_count - 1)
        };
        let mut numbers = HashMap::new();
        while let Some(reg) = unvisited.pop() {
            numbers.entry(reg).or_insert_with(&mut new_reg);
            unvisited.extend(moves.remove(&reg).unwrap_or_default());
        }
        let [issued, completed, scratch, stored, known] = [(); 5].map(|()| new_reg());
        Some(Arrivals { counter, counting, issued, completed, scratch, stored, known, numbers })
    }

    /// What the function starts with.
    pub fn start(&self) -> impl Iterator<Item = Op> {
        let mut counts: Vec<_> = self.numbers.values().copied().collect();
        counts.sort();
        counts.extend([self.issued, self.completed, self.stored, self.known]);
        counts.into_iter().map(|reg| compute(Arith::Move, &[0.into()], reg))
    }

    /// `assembly` has the places where blocks of assembly start.
    pub fn follow(
        &self,
        block: &Block,
        marks: &[Mark],
        assembly: &HashSet<usize>,
        insertions: &mut Vec<Insertion>,
    ) {
        let mut marks = marks.iter().peekable();
        // A word that has arrived needs no second check.
        let mut checked = HashSet::new();
        let mut is_second_half = false;
        let mut counted = block.instructions.iter().zip(machine_instructions(&block.instructions));
        for index in 0..=block.instructions.len() {
            let mut ops = Vec::new();
            while let Some(mark) = marks.next_if(|mark| mark.before == index) {
                match mark.event {
                    Event::Arrives(counter, reg) if counter == self.counter => {
                        ops.push(compute(Arith::Move, &[self.issued.into()], self.numbers[&reg]));
                    }
                    Event::Wait(counter, keep) if counter == self.counter => {
                        ops.extend(self.wait(keep))
                    }
                    Event::Uses(reg) => self.require(&[reg], &mut checked, &mut ops),
                    Event::Counts(counter) if counter == self.counter => {
                        ops.push(word(Add, self.issued, 1u32, self.issued));
                    }
                    Event::Stores(counter) if counter == self.counter => {
                        ops.push(compute(Arith::Move, &[self.issued.into()], self.stored));
                    }
                    Event::SecondHalf => is_second_half = true,
                    _ => {}
                }
            }
            let origin = match counted.next() {
                Some((Instruction { op, origin, .. }, count)) => {
                    let is_skipped = op.access().is_some() && std::mem::take(&mut is_second_half);
                    self.before(op, if is_skipped { 0 } else { count }, &mut checked, &mut ops);
                    if self.counter == Counter::Lds && !assembly.contains(&origin.span().start) {
                        self.follow_compiler(op, &mut ops);
                    }
                    *origin
                }
                None => {
                    if let Terminator::Branch { condition: Operand::Reg(reg), .. } =
                        block.terminator
                    {
                        self.require(&[reg], &mut checked, &mut ops);
                    }
                    block.terminator_origin
                }
            };
            insertions.extend(ops.into_iter().map(|op| (index, op, origin)));
        }
    }

    /// The compiler keeps a release's wait for LDS only if an access of its own is outstanding.
    fn follow_compiler(&self, op: &Op, ops: &mut Vec<Op>) {
        let &Arrivals { issued, completed, scratch, stored, known, .. } = self;
        match op {
            Op::Fence(fence)
                if fence.order.releases() && fence.scope >= Scope::Cta && fence.spaces.shared =>
            {
                let rule = "a fence does not wait for what inline assembly stores to LDS, so a wait on `lgkmcnt` must come first";
                ops.extend([
                    self.is_complete(known),
                    compute(
                        Arith::Select,
                        &[scratch, completed, issued].map(Operand::from),
                        completed,
                    ),
                    self.is_complete(stored),
                    Op::Require { condition: scratch.into(), rule, is_of_alignment: false },
                ]);
            }
            _ if op.access().is_some_and(|access| access.address.space == Space::Shared) => {
                ops.push(compute(Arith::Move, &[issued.into()], known));
            }
            _ => {}
        }
    }

    /// Leaves the answer in `scratch`.
    fn is_complete(&self, number: Reg) -> Op {
        let test = Arith::Compare { test: Comparison::LE, ty: Type::U32, flush: false };
        compute(test, &[number.into(), self.completed.into()], self.scratch)
    }

    /// Leaves the highest of some numbers in `scratch`.
    fn latest(&self, numbers: impl Iterator<Item = Reg>, ops: &mut Vec<Op>) {
        ops.push(compute(Arith::Move, &[0.into()], self.scratch));
        ops.extend(numbers.map(|number| word(Max, self.scratch, number, self.scratch)));
    }

    fn wait(&self, keep: u32) -> [Op; 2] {
        [
            word(SubSaturating, self.issued, keep, self.scratch),
            word(Max, self.completed, self.scratch, self.completed),
        ]
    }

    fn before(&self, op: &Op, count: usize, checked: &mut HashSet<Reg>, ops: &mut Vec<Op>) {
        let (reads, writes) = reads_and_writes(op);
        if !only_moves(op) {
            self.require(&reads, checked, ops);
        }
        for number in writes.iter().filter_map(|reg| self.numbers.get(reg)) {
            let sources =
                reads.iter().filter(|_| only_moves(op)).filter_map(|it| self.numbers.get(it));
            self.latest(sources.copied(), ops);
            ops.push(compute(Arith::Move, &[self.scratch.into()], *number));
            checked.remove(number);
        }
        let is_lds = self.counter == Counter::Lds;
        let count = match op {
            // The compiler waits for everything at a call, and for global memory at a wide release.
            Op::Call { .. } => return ops.extend(self.wait(0)),
            Op::Fence(fence) if fence.order.releases() && !is_lds && fence.scope > Scope::Cta => {
                return ops.extend(self.wait(0));
            }
            _ => self.counting.added_to(self.counter, op, count),
        };
        ops.extend((count > 0).then(|| word(Add, self.issued, count as u32, self.issued)));
    }

    fn require(&self, regs: &[Reg], checked: &mut HashSet<Reg>, ops: &mut Vec<Op>) {
        let mut numbers: Vec<Reg> =
            regs.iter().filter_map(|it| self.numbers.get(it)).copied().collect();
        numbers.retain(|&number| checked.insert(number));
        if numbers.is_empty() {
            return;
        }
        self.latest(numbers.into_iter(), ops);
        ops.push(self.is_complete(self.scratch));
        let rule = match self.counter {
            Counter::Lds => {
                "what inline assembly reads from LDS may be used only after a wait on `lgkmcnt` has completed the read"
            }
            _ => {
                "what inline assembly loads may be used only after a wait on `vmcnt` has completed the load"
            }
        };
        ops.push(Op::Require { condition: self.scratch.into(), rule, is_of_alignment: false });
    }
}
