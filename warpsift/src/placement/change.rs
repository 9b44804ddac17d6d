//! Changes to one site, made in the IR.

use std::borrow::Cow;

use warpsift_ir::*;

use super::{Role, Site, is_visible};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Change {
    /// Takes it out. A poll succeeds at once.
    Remove,
    Duplicate,
    Narrow(Scope),
    /// Leaves a barrier or a wait that orders no memory.
    StripFences,
    /// Past this many accesses of its block: later if positive, and else earlier.
    Move(i32),
    /// Leaves this many groups in flight.
    Keep(u32),
    /// Waits for the other parity.
    FlipPhase,
}

impl Change {
    pub fn apply(self, site: &Site, program: &mut Program, target: &Target) {
        for Function { blocks, register_count, .. } in &mut program.functions {
            for block in blocks.iter_mut().filter(|it| site.is_in(it)) {
                let new = self.in_block(site, &block.instructions, target, register_count);
                block.instructions = new.into_iter().map(Cow::into_owned).collect();
            }
        }
    }

    /// What it makes of one block, in a function with so many registers.
    pub fn in_block<'a>(
        self,
        site: &Site,
        old: &'a [Instruction],
        target: &Target,
        registers: &mut u32,
    ) -> Vec<Cow<'a, Instruction>> {
        let is_part = |it: &Instruction| site.has(it);
        let mut new = Vec::with_capacity(old.len() + 1);
        match self {
            Change::Move(distance) => {
                new.extend(moved(old, is_part, distance).into_iter().map(Cow::Borrowed))
            }
            Change::Duplicate => {
                new.extend(duplicated(old, is_part).into_iter().map(Cow::Borrowed))
            }
            _ => {
                for it in old {
                    if is_part(it) {
                        let ops = self.replace(&it.op, site.role, target, registers).into_iter();
                        new.extend(ops.map(|op| Cow::Owned(Instruction { op, ..it.clone() })));
                    } else {
                        new.push(Cow::Borrowed(it));
                    }
                }
            }
        }
        new
    }

    fn replace(self, op: &Op, role: Role, target: &Target, registers: &mut u32) -> Vec<Op> {
        let mut op = op.clone();
        match (self, &mut op) {
            (Change::Remove, Op::Barrier(barrier)) if barrier.vote.is_some() => {}
            (Change::Remove, Op::Mbarrier(barrier)) => {
                let MbarrierAction::Test { done: Some(done), .. } = barrier.op else {
                    return Vec::new();
                };
                return vec![compute(Arith::Move, &[Operand::Constant(1)], done)];
            }
            (Change::Remove, _) => return Vec::new(),
            (Change::Narrow(scope), Op::Barrier(barrier)) if barrier.half != Half::Arrive => {
                return Vec::from_iter(whole_barrier(scope, target));
            }
            (Change::Narrow(_), _) if role == Role::Barrier => return Vec::new(),
            (Change::Narrow(scope), Op::Fence(fence)) => fence.scope = scope,
            (Change::StripFences, Op::Barrier(barrier)) => barrier.fences = Spaces::NONE,
            (Change::StripFences, Op::Mbarrier(barrier)) => barrier.order = Order::Relaxed,
            (Change::StripFences, Op::Fence(_)) if role == Role::Barrier => return Vec::new(),
            (Change::Keep(groups), Op::WaitGroups { keep, .. }) => *keep = groups,
            (Change::FlipPhase, Op::Mbarrier(barrier)) => {
                if let MbarrierAction::Test { parity, .. } = &mut barrier.op {
                    let flipped = Reg(std::mem::replace(registers, *registers + 1));
                    let inputs = [std::mem::replace(parity, flipped.into()), Operand::Constant(1)];
                    let xor = Arith::Integer(IntegerOp::Xor, Type::U32);
                    return vec![compute(xor, &inputs, flipped), op];
                }
            }
            _ => {}
        }
        vec![op]
    }
}

fn compute(op: Arith, inputs: &[Operand], output: Reg) -> Op {
    Op::Compute { op, inputs: inputs.into(), outputs: [output][..].into() }
}

/// The target's ordinary barrier for all threads of a warp, a CTA or a cluster.
pub(crate) fn whole_barrier(scope: Scope, target: &Target) -> Option<Op> {
    let (kind, participants) = match scope {
        Scope::Cluster => ("cluster", Participants::Cluster),
        Scope::Cta => ("cta", Participants::Cta { number: Operand::Constant(0), count: None }),
        _ if target.lockstep => ("warp", Participants::Warp { members: Operands::new() }),
        _ => {
            let lanes = u64::MAX >> (64 - target.warp_width);
            let words = (0..target.warp_width.div_ceil(32)).map(|i| (lanes >> (32 * i)) as u32);
            ("warp", Participants::Warp { members: words.map(Operand::Constant).collect() })
        }
    };
    Some(Op::Barrier(Box::new(target.barriers.get(kind)?.barrier(participants, Half::Both))))
}

/// Each run of the site's instructions, twice.
fn duplicated(block: &[Instruction], is_part: impl Fn(&Instruction) -> bool) -> Vec<&Instruction> {
    let runs = block.chunk_by(|a, b| is_part(a) == is_part(b));
    runs.flat_map(|run| run.iter().cycle().take(run.len() << usize::from(is_part(&run[0]))))
        .collect()
}

/// Each of the site's instructions goes past `distance` accesses, or as many as it can before the
/// block ends or a register is in the way.
fn moved(
    block: &[Instruction],
    is_part: impl Fn(&Instruction) -> bool,
    distance: i32,
) -> Vec<&Instruction> {
    let mut block = Vec::from_iter(block);
    if distance > 0 {
        block.reverse();
    }
    for from in 0..block.len() {
        if !is_part(block[from]) {
            continue;
        }
        let words = Words::of([block[from]]);
        let has_words = !(words.read.is_empty() && words.written.is_empty());
        let is_free = |&at: &usize| {
            !(is_part(block[at]) || has_words && words.clash(&Words::of([block[at]])))
        };
        let passed = (0..from).rev().take_while(is_free).filter(|&at| is_visible(&block[at].op));
        if let Some(to) = passed.take(distance.unsigned_abs() as usize).last() {
            block[to..=from].rotate_right(1);
        }
    }
    if distance > 0 {
        block.reverse();
    }
    block
}

/// The registers that some instructions read and write.
#[derive(Default)]
pub(crate) struct Words {
    read: Vec<Reg>,
    written: Vec<Reg>,
}

impl Words {
    pub fn of<'a>(instructions: impl IntoIterator<Item = &'a Instruction>) -> Self {
        let mut words = Words::default();
        for instruction in instructions {
            words.read.extend(instruction.guard.map(|guard| guard.predicate));
            instruction.op.clone().visit_words(|word| match word {
                Use::Read(Operand::Reg(reg)) => words.read.push(*reg),
                Use::Read(_) => {}
                Use::Write(reg) => words.written.push(*reg),
            });
        }
        words
    }

    pub fn and_read(mut self, regs: impl IntoIterator<Item = Reg>) -> Self {
        self.read.extend(regs);
        self
    }

    /// Whether the order of the two matters to a register.
    pub fn clash(&self, other: &Words) -> bool {
        let spoils = |a: &Words, b: &Words| {
            a.written.iter().any(|reg| b.read.contains(reg) || b.written.contains(reg))
        };
        spoils(self, other) || spoils(other, self)
    }
}
