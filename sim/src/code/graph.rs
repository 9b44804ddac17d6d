//! A whole kernel as one graph of blocks over virtual registers, while it is being decoded.

use std::sync::Arc;

use smallvec::SmallVec;
use warpsift_ir::cfg::Cfg;
use warpsift_ir::{
    Access, Address, AliasScopes, Arith, Comparison, Guard, MatrixProduct, Message, Op, Operand,
    Origin, Reg, Regs, Space, Type, Use,
};

/// Stands for every `Operand::Undefined`. Nothing writes it.
pub const UNDEFINED: Reg = Reg(0);

/// Block 0 is the entry, and no edge leads to it.
pub struct Graph {
    pub blocks: Vec<Block>,
    /// By register.
    pub roles: Vec<Role>,
    /// The calls that were inlined.
    pub calls: Vec<Source>,
    /// What is computed once for each launch, each after its inputs.
    pub hoisted: Vec<Node>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Ordinary,
    /// Written by a hoisted node.
    Invariant,
    /// Held by an asynchronous product. It stays as the program wrote it, for A8 to judge.
    Pinned,
}

#[derive(Clone, Copy, Default)]
pub struct Source {
    pub origin: Origin,
    /// An index into `Graph::calls`.
    pub call: Option<u32>,
}

#[derive(Default)]
pub struct Block {
    pub nodes: Vec<Node>,
    pub end: End,
    pub end_source: Source,
}

#[derive(Clone, Copy, Default)]
pub enum End {
    Jump(usize),
    Branch {
        condition: Operand,
        then: usize,
        otherwise: usize,
    },
    #[default]
    Exit,
}

pub struct Node {
    pub op: Op,
    pub guard: Option<Guard>,
    pub source: Source,
    pub aliases: Option<Arc<AliasScopes>>,
    pub result_is_read: bool,
}

impl Graph {
    pub fn new() -> Self {
        let (blocks, roles) = (vec![Block::default()], vec![Role::Ordinary]);
        Graph { blocks, roles, calls: Vec::new(), hoisted: Vec::new() }
    }

    pub fn registers(&self) -> usize {
        self.roles.len()
    }

    pub fn role(&self, reg: Reg) -> Role {
        self.roles[reg.0 as usize]
    }

    pub fn new_reg(&mut self) -> Reg {
        self.roles.push(Role::Ordinary);
        Reg(self.roles.len() as u32 - 1)
    }

    pub fn new_block(&mut self, end: End, end_source: Source) -> usize {
        self.blocks.push(Block { nodes: Vec::new(), end, end_source });
        self.blocks.len() - 1
    }

    pub fn push(&mut self, block: usize, op: Op, source: Source) {
        self.blocks[block].nodes.push(Node::new(op, source));
    }

    pub fn end(&mut self, block: usize, end: End, source: Source) {
        (self.blocks[block].end, self.blocks[block].end_source) = (end, source);
    }

    /// Ends `block` with a chain of tests that leads to the target whose key is `value`, or else
    /// to `default`.
    pub fn switch(
        &mut self,
        mut block: usize,
        value: Operand,
        cases: impl IntoIterator<Item = (u32, usize)>,
        default: usize,
        source: Source,
    ) {
        for (key, then) in cases {
            let equal = self.new_reg();
            let test = Arith::Compare { test: Comparison::EQ, ty: Type::U32, flush: false };
            self.push(block, compute(test, &[value, key.into()], equal), source);
            let otherwise = self.new_block(End::Exit, source);
            self.end(block, End::Branch { condition: equal.into(), then, otherwise }, source);
            block = otherwise;
        }
        self.end(block, End::Jump(default), source);
    }

    pub fn cfg(&self) -> Cfg {
        Cfg::new(self.blocks.len(), 0, |block| self.blocks[block].end.successors())
    }

    /// Visits the words of every node and every end.
    pub fn visit_words(&mut self, mut visit: impl FnMut(Use)) {
        for block in &mut self.blocks {
            block.nodes.iter_mut().for_each(|node| node.visit_words(&mut visit));
            if let End::Branch { condition, .. } = &mut block.end {
                visit(Use::Read(condition));
            }
        }
    }

    pub fn origins(&self, source: Source) -> SmallVec<[Origin; 1]> {
        let caller = |source: &Source| source.call.map(|call| self.calls[call as usize]);
        std::iter::successors(Some(source), caller).map(|source| source.origin).collect()
    }
}

impl End {
    pub fn successors(self) -> impl DoubleEndedIterator<Item = usize> {
        let pair = match self {
            End::Jump(to) => [Some(to), None],
            End::Branch { then, otherwise, .. } => [Some(then), Some(otherwise)],
            End::Exit => [None, None],
        };
        pair.into_iter().flatten()
    }

    pub fn retarget(&mut self, mut target: impl FnMut(usize) -> usize) {
        match self {
            End::Jump(to) => *to = target(*to),
            End::Branch { then, otherwise, .. } => {
                (*then, *otherwise) = (target(*then), target(*otherwise));
            }
            End::Exit => {}
        }
    }

    pub fn condition(self) -> Option<Reg> {
        match self {
            End::Branch { condition, .. } => register(condition),
            _ => None,
        }
    }
}

/// The registers that a node reads, its guard's included, and those that it writes.
#[derive(Default)]
pub struct Words {
    pub reads: SmallVec<[Reg; 8]>,
    pub writes: Regs,
}

impl Node {
    pub fn new(op: Op, source: Source) -> Self {
        Node { op, guard: None, source, aliases: None, result_is_read: true }
    }

    /// As `Op::visit_words`, with the guard first. The guard must stay a register.
    pub fn visit_words(&mut self, mut visit: impl FnMut(Use)) {
        if let Some(guard) = &mut self.guard {
            let mut predicate = guard.predicate.into();
            visit(Use::Read(&mut predicate));
            guard.predicate = super::plane(predicate);
        }
        self.op.visit_words(visit);
    }

    pub fn words(&mut self) -> Words {
        let mut words = Words::default();
        self.visit_words(|word| match word {
            Use::Read(operand) => words.reads.extend(register(*operand)),
            Use::Write(reg) => words.writes.push(*reg),
        });
        words
    }

    /// The destination and the source of a move.
    pub fn as_move(&self) -> Option<(Reg, Operand)> {
        match &self.op {
            Op::Compute { op: Arith::Move, inputs, outputs } => Some((outputs[0], inputs[0])),
            _ => None,
        }
    }
}

/// It may be dropped when nothing reads its result.
pub fn is_pure(op: &Op) -> bool {
    matches!(op, Op::Compute { .. } | Op::Special { .. })
}

pub fn always_fails(op: &Op) -> bool {
    matches!(op, Op::Assert { condition: Operand::Constant(0), .. })
}

/// Where an access lies, if that is in this 32-bit space and is the same every time.
pub fn fixed_offset(access: &Access, space: Space) -> Option<usize> {
    let Address { low: Operand::Constant(base), offset, .. } = access.address else { return None };
    (access.address.space == space).then(|| base.wrapping_add_signed(offset) as usize)
}

pub fn register(operand: Operand) -> Option<Reg> {
    match operand {
        Operand::Reg(reg) => Some(reg),
        _ => None,
    }
}

pub fn compute(op: Arith, inputs: &[Operand], output: Reg) -> Op {
    Op::Compute { op, inputs: inputs.into(), outputs: [output][..].into() }
}

pub fn assign(output: Reg, value: impl Into<Operand>) -> Op {
    compute(Arith::Move, &[value.into()], output)
}

/// The product, if it runs beside the lane that issues it.
pub fn asynchronous_product(op: &Op) -> Option<&MatrixProduct> {
    let Op::Matrix(product) = op else { return None };
    op.effects().completion.map(|_| &**product)
}

pub fn failing_block(graph: &mut Graph, text: &str, source: Source) -> usize {
    let block = graph.new_block(End::Exit, source);
    let message = Message::Text(text.into());
    graph.push(block, Op::Assert { condition: 0.into(), message }, source);
    block
}
