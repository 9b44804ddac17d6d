//! Instructions.

use std::sync::Arc;

use crate::*;

#[derive(Clone, Debug, PartialEq)]
pub struct Instruction {
    pub op: Op,
    /// Lanes for which it is false skip the instruction.
    pub guard: Option<Guard>,
    pub origin: Origin,
    pub aliases: Option<Arc<AliasScopes>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Guard {
    pub predicate: Reg,
    pub negated: bool,
}

/// A promise that a pointer, or a set of accesses, is the only way to its bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct RestrictScopeId(pub u32);

/// What an inlined `restrict` leaves behind on an access or a barrier (N5, N6).
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct AliasScopes {
    pub within: Vec<RestrictScopeId>,
    pub apart_from: Vec<RestrictScopeId>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Op {
    Compute {
        op: Arith,
        inputs: Operands,
        outputs: Regs,
    },
    Special {
        which: Special,
        output: Reg,
    },
    /// A variable's address in its own space, as two words.
    AddressOf {
        variable: VariableId,
        outputs: [Reg; 2],
    },

    Load {
        access: Access,
        outputs: Regs,
    },
    Store {
        access: Access,
        inputs: Operands,
    },
    Atomic(Box<Atomic>),

    Fence(Fence),
    ProxyFence(ProxyFence),
    Barrier(Box<Barrier>),
    Mbarrier(Box<MbarrierOp>),
    Collective(Box<Collective>),

    Copy(Box<AsyncCopy>),
    /// Closes a group, even an empty one.
    Commit(Queue),
    /// Completes all but the newest `keep` committed groups, or only their reads (A4, A9).
    WaitGroups {
        queue: Queue,
        keep: u32,
        reads_only: bool,
    },
    /// Lets launches that depend on this one start early (A17).
    LaunchDependents,
    /// Waits for the launches that this one was allowed to overtake.
    WaitForEarlierLaunches,

    Matrix(Box<MatrixProduct>),
    /// Orders earlier accesses to registers before the products that follow; not memory (A8).
    MatrixFence,
    LoadMatrices {
        rows: MatrixRows,
        outputs: Regs,
    },
    StoreMatrices {
        rows: MatrixRows,
        inputs: Operands,
    },
    Tensor(Box<TensorOp>),

    Call {
        callee: Callee,
        arguments: Vec<Operand>,
        results: Vec<Reg>,
    },
    /// Copies a pointer. Until the promise ends, what is based on the copy is `restrict` (N1, N4).
    BeginRestrict {
        restrict_scope: RestrictScopeId,
        pointer: Operands,
        outputs: Regs,
    },
    EndRestrict(RestrictScopeId),
    /// Begins an alias scope afresh (N5).
    DeclareScope(RestrictScopeId),

    /// A false condition is a failed assertion, and ends the lane.
    Assert {
        condition: Operand,
        message: Message,
    },
    /// A false condition breaks a rule of the instruction that follows. The lane goes on.
    Require {
        condition: Operand,
        rule: &'static str,
        is_of_alignment: bool,
    },
    /// Gives the warp this many registers for each lane. One that `grows` waits until the other
    /// warps of its CTA have given up enough (F10).
    SetRegisters {
        count: u32,
        grows: bool,
    },
    Print(Printing),
    /// Lets others run.
    Sleep,
}

/// C's `printf`.
#[derive(Clone, Debug, PartialEq)]
pub enum Printing {
    /// A format string, and its arguments laid out at their natural alignment.
    Call { format: Address, arguments: Address },
    /// Part of a message in AMD's form: eight 64-bit fields. The first has a flag for the message's
    /// start in bit 0, one for its end in bit 1, and from bit 5 how many of the others count. A
    /// message is a field of options, the format, and a field for each argument. A string stands in
    /// place, padded to whole fields.
    Packet(Operands),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Callee {
    Direct(FunctionId),
    /// The low word of a function's address, which is its index.
    Indirect(Operand),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Message {
    Text(Arc<str>),
    /// A string that ends at a zero byte.
    InMemory(Address),
}

/// Values that the launch or the machine supplies. An axis is 0, 1 or 2.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Special {
    ThreadId(u8),
    BlockDim(u8),
    CtaId(u8),
    GridDim(u8),
    /// In CTAs.
    ClusterDim(u8),
    ClusterRank,
    Lane,
    Warp,
    WarpWidth,
    Multiprocessor,
    Multiprocessors,
    DynamicSharedBytes,
    TotalSharedBytes,
    /// The launch's place among those of the job.
    LaunchIndex,
    /// Word 0 or 1 of [`Launch::workspace`].
    Workspace(u8),
    /// Word 0 or 1 of the count of steps so far.
    Clock(u8),
    /// Word 0 or 1 of the mask of lanes that happen to be here together (W4).
    ActiveMask(u8),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Terminator {
    Jump(BlockId),
    /// Goes to `then` where the condition is not zero.
    Branch {
        condition: Operand,
        then: BlockId,
        otherwise: BlockId,
    },
    /// In a kernel, the same as `Exit`.
    Return(Vec<Operand>),
    Exit,
}

/// A word that an instruction reads or writes.
pub enum Use<'a> {
    Read(&'a mut Operand),
    Write(&'a mut Reg),
}

struct Visitor<F>(F);

impl<F: FnMut(Use)> Visitor<F> {
    fn reads<'a>(&mut self, operands: impl IntoIterator<Item = &'a mut Operand>) -> &mut Self {
        operands.into_iter().for_each(|operand| self.0(Use::Read(operand)));
        self
    }

    fn writes<'a>(&mut self, regs: impl IntoIterator<Item = &'a mut Reg>) -> &mut Self {
        regs.into_iter().for_each(|reg| self.0(Use::Write(reg)));
        self
    }

    fn address(&mut self, address: &mut Address) -> &mut Self {
        self.reads([&mut address.low, &mut address.high])
    }

    fn barrier(&mut self, barrier: &mut Barrier) -> &mut Self {
        match &mut barrier.participants {
            Participants::Warp { members } => self.reads(members),
            Participants::Cta { number, count } => self.reads([number]).reads(count),
            Participants::Cluster => self,
        };
        match &mut barrier.vote {
            Some(vote) => self.reads([&mut vote.predicate]).writes([&mut vote.result]),
            None => self,
        }
    }

    fn mbarrier(&mut self, barrier: &mut MbarrierOp) -> &mut Self {
        use MbarrierAction::*;
        self.address(&mut barrier.address);
        match &mut barrier.op {
            Init { count: word } | ExpectBytes(word) | CompleteBytes(word) => self.reads([word]),
            Arrive { count, bytes, token, .. } => self.reads([count, bytes]).writes(token),
            Test { parity, done } => self.reads([parity]).writes(done),
            Invalidate | ArriveAfterCopies { .. } => self,
        }
    }

    fn copy(&mut self, copy: &mut AsyncCopy) -> &mut Self {
        for end in [&mut copy.source, &mut copy.destination] {
            match end {
                CopyEnd::Memory(address) => self.address(address),
                CopyEnd::Tensor { map, coordinates } => self.address(map).reads(coordinates),
                CopyEnd::Words(words) => self.reads(words),
                CopyEnd::Cancellation => self,
            };
        }
        if let Completion::Barrier(address) = &mut copy.completion {
            self.address(address);
        }
        self.reads([&mut copy.bytes]).reads(&mut copy.bytes_read).reads(&mut copy.multicast)
    }

    fn matrix(&mut self, product: &mut MatrixProduct) -> &mut Self {
        for input in [&mut product.a, &mut product.b] {
            match input {
                MatrixInput::Registers { words, .. } => self.reads(words),
                MatrixInput::Shared { descriptor, .. } => self.reads(descriptor),
            };
        }
        self.reads(&mut product.c).reads(product.sparsity.as_mut().map(|it| &mut it.metadata));
        self.reads([&mut product.accumulate]).writes(&mut product.d)
    }
}

impl Op {
    /// Visits every word that is read, then every word that is written.
    pub fn visit_words(&mut self, visit: impl FnMut(Use)) {
        let visitor = &mut Visitor(visit);
        match self {
            Op::Compute { inputs, outputs, .. }
            | Op::BeginRestrict { pointer: inputs, outputs, .. } => {
                visitor.reads(inputs).writes(outputs)
            }
            Op::Special { output, .. } => visitor.writes([output]),
            Op::AddressOf { outputs, .. } => visitor.writes(outputs),
            Op::Load { access: Access { address, .. }, outputs }
            | Op::LoadMatrices { rows: MatrixRows { address, .. }, outputs } => {
                visitor.address(address).writes(outputs)
            }
            Op::Store { access: Access { address, .. }, inputs }
            | Op::StoreMatrices { rows: MatrixRows { address, .. }, inputs } => {
                visitor.address(address).reads(inputs)
            }
            Op::Atomic(atomic) => {
                let Atomic { access, value, expected, old, .. } = &mut **atomic;
                visitor.address(&mut access.address).reads(value).reads(expected).writes(old)
            }
            Op::Barrier(barrier) => visitor.barrier(barrier),
            Op::Mbarrier(barrier) => visitor.mbarrier(barrier),
            Op::Collective(collective) => {
                let Collective { members, inputs, outputs, .. } = &mut **collective;
                visitor.reads(members).reads(inputs).writes(outputs)
            }
            Op::Copy(copy) => visitor.copy(copy),
            Op::Matrix(product) => visitor.matrix(product),
            Op::Tensor(op) => {
                op.visit_words(&mut visitor.0);
                visitor
            }
            Op::Call { callee, arguments, results } => {
                if let Callee::Indirect(address) = callee {
                    visitor.reads([address]);
                }
                visitor.reads(arguments).writes(results)
            }
            Op::Assert { condition, message } => {
                if let Message::InMemory(address) = message {
                    visitor.address(address);
                }
                visitor.reads([condition])
            }
            Op::Require { condition, .. } => visitor.reads([condition]),
            Op::Print(Printing::Call { format, arguments }) => {
                visitor.address(format).address(arguments)
            }
            Op::Print(Printing::Packet(words)) => visitor.reads(words),
            Op::ProxyFence(ProxyFence::TensorMapAcquire(_, Some(map))) => visitor.address(map),
            Op::Fence(_)
            | Op::ProxyFence(_)
            | Op::Commit(_)
            | Op::WaitGroups { .. }
            | Op::MatrixFence
            | Op::LaunchDependents
            | Op::WaitForEarlierLaunches
            | Op::EndRestrict(_)
            | Op::DeclareScope(_)
            | Op::SetRegisters { .. }
            | Op::Sleep => visitor,
        };
    }

    /// Visits the addresses of the data and the mbarriers that it touches.
    pub fn visit_addresses(&mut self, mut visit: impl FnMut(&mut Address)) {
        match self {
            Op::Load { access, .. } | Op::Store { access, .. } => visit(&mut access.address),
            Op::Atomic(atomic) => visit(&mut atomic.access.address),
            Op::Mbarrier(barrier) => visit(&mut barrier.address),
            Op::LoadMatrices { rows, .. } | Op::StoreMatrices { rows, .. } => {
                visit(&mut rows.address)
            }
            Op::Copy(copy) => {
                for end in [&mut copy.source, &mut copy.destination] {
                    if let CopyEnd::Memory(address) = end {
                        visit(address);
                    }
                }
                if let Completion::Barrier(address) = &mut copy.completion {
                    visit(address);
                }
            }
            Op::Tensor(op) => {
                if let TensorOp::Commit { barrier, .. } = &mut **op {
                    visit(barrier)
                }
            }
            _ => {}
        }
    }

    pub fn tensor(&self) -> Option<&TensorOp> {
        if let Op::Tensor(op) = self { Some(op) } else { None }
    }

    /// The access of a load, a store or an atomic.
    pub fn access(&self) -> Option<&Access> {
        match self {
            Op::Load { access, .. } | Op::Store { access, .. } => Some(access),
            Op::Atomic(atomic) => Some(&atomic.access),
            _ => None,
        }
    }

    /// What a report calls an operation that runs beside its thread.
    pub fn asynchronous_name(&self) -> &'static str {
        match (self, self.tensor()) {
            (Op::Matrix(_), _) | (_, Some(TensorOp::Multiply(_))) => "matrix product",
            (_, Some(TensorOp::Shift { .. })) => "shift",
            (_, Some(TensorOp::Commit { .. })) => "commit",
            (_, Some(TensorOp::Load { .. })) => "load",
            (_, Some(TensorOp::Store { .. })) => "store",
            (Op::Copy(copy), _) if copy.source == CopyEnd::Cancellation => "request to cancel",
            _ => "copy",
        }
    }
}

impl Terminator {
    pub fn successors(&self) -> impl Iterator<Item = BlockId> + use<> {
        let pair = match *self {
            Terminator::Jump(block) => [Some(block), None],
            Terminator::Branch { then, otherwise, .. } => [Some(then), Some(otherwise)],
            Terminator::Return(_) | Terminator::Exit => [None, None],
        };
        pair.into_iter().flatten()
    }
}
