//! How values and control flow between steps, for the analyses.
//!
//! Values are followed through virtual registers, since unrelated values share a plane. A word of
//! local memory at a fixed address counts as a register too: unoptimised code passes results there.
//! An edge that leads only to a failed assertion is left out of control flow.

use std::ops::Range;
use std::sync::OnceLock;

use bitvec::vec::BitVec;
use smallvec::SmallVec;
use warpsift_ir::cfg::{Cfg, Groups};
use warpsift_ir::{Access, Op, Operand, Reg, Space, Use};

use super::graph::{always_fails, fixed_offset, is_pure, register};
use super::rejoin::Rejoining;
use super::slice::Dependences;
use super::{Code, Pc, Step};

/// By cell: the steps that pass its value on.
pub struct Carriers(pub Groups<Pc>);

/// Virtual registers from this number up are words of local memory.
const FIRST_SLOT: u32 = 1 << 31;

#[derive(Default)]
pub struct Flow {
    /// By step: the operation's words in their order, then its slots and its guard.
    pub reads: Groups<Operand>,
    pub writes: Groups<Reg>,
    /// By step: nothing is left for a lane here but to put a message together and fail.
    fails: BitVec,
    dependences: OnceLock<Dependences>,
    rejoining: OnceLock<Rejoining>,
    pub(super) carriers: OnceLock<Carriers>,
}

pub fn is_slot(reg: Reg) -> bool {
    reg.0 >= FIRST_SLOT
}

pub fn slot_word(slot: Reg) -> usize {
    (slot.0 - FIRST_SLOT) as usize
}

fn slots(access: &Access) -> impl Iterator<Item = Reg> + use<> {
    let first = fixed_offset(access, Space::Local).map(|start| start as u32 / 4);
    let words = first.map_or(0..0, |first| first..first + access.words() as u32);
    words.map(|word| Reg(FIRST_SLOT + word))
}

/// The space may hold bytes that another lane can reach.
pub fn is_common(space: Space) -> bool {
    !matches!(space, Space::Local | Space::Param)
}

impl Flow {
    /// The steps must not have their planes yet.
    pub fn new(steps: &mut [Step]) -> Self {
        let mut reads = Groups::with_capacity(steps.len(), 3 * steps.len());
        let mut writes = Groups::with_capacity(steps.len(), steps.len());
        let (mut read, mut written) = (Vec::with_capacity(8), Vec::with_capacity(8));
        for step in steps.iter_mut() {
            if let Step::Op(op, _) = step {
                op.visit_words(|word| match word {
                    Use::Read(operand) => read.push(*operand),
                    Use::Write(reg) => written.push(*reg),
                });
                if let Some(access) = op.access() {
                    let is_store = matches!(op, Op::Store { .. });
                    written.extend(slots(access).filter(|_| is_store));
                    let keeps_bytes = !is_store || access.bytes() < 4;
                    read.extend(slots(access).filter(|_| keeps_bytes).map(Operand::Reg));
                }
            }
            read.extend(step.guard().map(|guard| Operand::Reg(guard.predicate)));
            reads.push(read.drain(..));
            writes.push(written.drain(..));
        }
        Flow { reads, writes, fails: failing(steps), ..Flow::default() }
    }

    pub fn registers_read(&self, pc: usize) -> impl Iterator<Item = Reg> {
        self.reads[pc].iter().copied().filter_map(register)
    }

    pub fn is_assertion(&self, pc: usize, step: &Step) -> bool {
        matches!(*step, Step::Branch(_, to) if self.fails[to as usize] || self.fails[pc + 1])
    }
}

fn failing(steps: &[Step]) -> BitVec {
    let mut fails = BitVec::repeat(false, steps.len());
    for (pc, step) in steps.iter().enumerate().rev() {
        let next = match step {
            Step::Jump(to) => *to as usize,
            Step::Op(op, _) if always_fails(op) => {
                fails.set(pc, true);
                continue;
            }
            Step::Op(Op::Store { access, .. }, _) if !is_common(access.address.space) => pc + 1,
            Step::Op(op, _) if is_pure(op) || matches!(op, Op::Print(_)) => pc + 1,
            _ => continue,
        };
        if fails[next] {
            fails.set(pc, true);
        }
    }
    fails
}

impl Step {
    pub fn guard(&self) -> Option<warpsift_ir::Guard> {
        match *self {
            Step::Compute(_, guard) | Step::Op(_, guard) => guard,
            Step::Branch(guard, _) => Some(guard),
            _ => None,
        }
    }
}

impl Code {
    pub(super) fn op(&self, pc: usize) -> Option<&Op> {
        match &self.steps[pc] {
            Step::Op(op, _) => Some(op),
            _ => None,
        }
    }

    pub(super) fn successors(&self, pc: usize) -> SmallVec<[usize; 2]> {
        match self.steps[pc] {
            Step::Jump(to) => [to as usize][..].into(),
            Step::Branch(_, to) if self.flow.fails[to as usize] => [pc + 1][..].into(),
            Step::Branch(_, to) if self.flow.fails[pc + 1] => [to as usize][..].into(),
            Step::Branch(_, to) => [pc + 1, to as usize].into(),
            Step::Repeat(id) => [self.body(id as usize).start][..].into(),
            Step::Exit => SmallVec::new(),
            _ => [pc + 1][..].into(),
        }
    }

    /// The steps from a guard to where its sides meet, if all of them only compute. Such a branch
    /// is a selection, as in the special cases of `logf`.
    pub fn selection_at(&self, guard: Pc) -> Option<Range<Pc>> {
        let (mut pc, mut end) = (guard, guard + 1);
        while pc < end {
            match self.steps[pc as usize] {
                Step::Compute(..) => {}
                Step::Jump(to) | Step::Branch(_, to) if to > pc => end = end.max(to),
                _ => return None,
            }
            pc += 1;
        }
        Some(guard..end)
    }

    pub(super) fn cfg(&self) -> Cfg {
        Cfg::new(self.steps.len(), 0, |pc| self.successors(pc))
    }

    pub(super) fn body(&self, id: usize) -> Range<usize> {
        self.loops[id].steps.start as usize..self.loops[id].steps.end as usize
    }

    /// Innermost first.
    pub(super) fn loops_around(&self, pc: usize) -> impl Iterator<Item = usize> {
        let parent = |&id: &u32| self.loops[id as usize].parent;
        std::iter::successors(self.sites[pc].innermost_loop, parent).map(|id| id as usize)
    }

    pub(super) fn dependences(&self) -> &Dependences {
        self.flow.dependences.get_or_init(|| Dependences::new(self))
    }

    pub(super) fn rejoining(&self) -> &Rejoining {
        self.flow.rejoining.get_or_init(|| Rejoining::new(self))
    }
}
