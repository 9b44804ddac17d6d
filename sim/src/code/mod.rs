//! A kernel, decoded once for running.
//!
//! Calls are gone: they are inlined, and recursion keeps its frames in local memory. Steps are laid
//! out so that running the lanes with the lowest `Pc` first makes them rejoin as early as they can:
//! every jump goes forward, but for the one `Repeat` that ends each loop. Registers are planes, and
//! every operand is a register: constants have planes of their own, and `Operand::Undefined` reads
//! one of the `undefined` planes.
//!
//! `decode` lists the stages. `spins`, `rejoin`, `values`, `products` and `contents` answer the machine's
//! questions about the result.

mod barriers;
mod butterfly;
mod calls;
mod contents;
mod decode;
mod flatten;
mod flow;
mod fresh;
mod graph;
mod layout;
mod liveness;
mod optimise;
mod planes;
mod products;
mod provenance;
mod recursion;
mod rejoin;
mod slice;
mod spins;
mod storage;
mod strong;
mod structure;
mod summary;
#[cfg(test)]
mod tests;
mod tidy;
mod values;

use std::num::NonZeroU16;
use std::ops::Range;

use smallvec::SmallVec;
use warpsift_arith::{Kernel, Level};
use warpsift_ir::{AliasScopes, Arith, Guard, Op, Origin, Reg, Space, VariableId};

pub use butterfly::Butterfly;
pub use strong::BlindWrite;
pub use summary::{Next, Summary, Uses};
pub use values::meets_tensor_loads;

pub type Pc = u32;
pub type LoopId = u32;

/// What an operation costs the precise pass whatever its lanes, counted in lanes.
pub const OPERATION_COST: u64 = 24;

pub struct Code {
    pub steps: Vec<Step>,
    /// By `Pc`.
    pub sites: Vec<Site>,
    /// Run once for each launch, in order, on all lanes; no step writes these planes.
    pub invariants: Vec<Invariant>,
    pub planes: usize,
    /// Planes that some lane may read before it writes them. They start each CTA as zero.
    pub undefined: Vec<Reg>,
    pub loops: Vec<Loop>,
    /// The shared variables that the kernel can reach, by rising offset. Dynamic ones come last,
    /// with an empty range.
    pub shared: Vec<Placed>,
    /// Likewise, each inlined call's own. `Address::variable` counts these from 1, then `shared`.
    pub locals: Vec<Placed>,
    /// The variables in constant memory that it can reach.
    pub constants: Vec<VariableId>,
    /// For each lane, the frames of recursive calls included.
    pub local_bytes: usize,
    pub level: Level,
    pub summary: Summary,
    flow: flow::Flow,
}

pub struct Placed {
    pub variable: VariableId,
    pub bytes: Range<usize>,
}

/// A value that is the same for one thread index in every CTA of a launch.
pub enum Invariant {
    Constant {
        value: u32,
        output: Reg,
    },
    /// Up to four of the launch's argument bytes.
    Argument {
        bytes: Range<usize>,
        output: Reg,
    },
    Special {
        which: warpsift_ir::Special,
        output: Reg,
    },
    Compute(Computation),
}

pub struct Computation {
    pub op: Arith,
    pub kernel: Kernel,
    /// The planes of the inputs, then of the outputs.
    pub words: SmallVec<[u32; 6]>,
}

impl Computation {
    #[inline(always)]
    pub fn inputs(&self) -> &[Reg] {
        bytemuck::cast_slice(&self.words[..self.words.len() - self.op.output_words()])
    }

    #[inline(always)]
    pub fn outputs(&self) -> &[Reg] {
        bytemuck::cast_slice(&self.words[self.words.len() - self.op.output_words()..])
    }
}

pub enum Step {
    Compute(Computation, Option<Guard>),
    /// Never a `Compute`, an `AddressOf` or a `Call`. Only loads, stores, atomics, copies and
    /// operations on mbarriers keep a guard; others are branched around.
    Op(Op, Option<Guard>),
    Jump(Pc),
    /// Lanes for which the guard holds go to the target; the others go on.
    Branch(Guard, Pc),
    /// Stands just before the header of a loop that may spin.
    Enter(LoopId),
    /// The last step of a loop, and its only way back to the header.
    Repeat(LoopId),
    Exit,
}

#[derive(Default)]
pub struct Site {
    /// The instruction, then the calls that led to it.
    pub origins: SmallVec<[Origin; 1]>,
    pub aliases: Option<std::sync::Arc<AliasScopes>>,
    pub innermost_loop: Option<LoopId>,
    /// Some step may read the step's result.
    pub result_is_read: bool,
    /// A strong load or an atomic whose value reaches, through registers, a branch that can end a
    /// loop around it (P30). So too a test of an mbarrier, and a first try before the loop.
    pub is_poll: bool,
    /// A strong read whose value P30 judges: no mere poll, and no guess for a compare-and-swap.
    pub is_followed: bool,
    /// A strong read that a followed load may run ahead of, as nothing between waits for it (I6).
    pub can_be_passed: bool,
    pub blind_write: Option<BlindWrite>,
    /// A branch with one side that does nothing but fail an assertion.
    pub is_assertion: bool,
}

pub struct Loop {
    /// From its header to its `Repeat`.
    pub steps: Range<Pc>,
    pub parent: Option<LoopId>,
    /// For a loop that may wait on memory: the planes, live at its header and written in it, that
    /// can affect its exit or its accesses. A count of tries that only picks how long to sleep is
    /// not among them. `None` for loops that read no shared state, plainly counted ones, and
    /// ones in which a clock decides more than a sleep. Local memory is the machine's to watch.
    pub spin_state: Option<Vec<Reg>>,
}

/// What a loaded value has surely reached by the time its lane next releases or arrives (A14, I12).
#[derive(Clone, Copy, Default)]
pub struct Settled {
    /// A store, a branch, a matrix instruction or a collective.
    pub settles: bool,
    /// A collective, before any store to shared or global memory.
    pub feeds_collective: bool,
}

impl Code {
    /// A CTA's static variables and its dynamic bytes, exactly (R4).
    pub fn shared_bytes(&self, dynamic: u32) -> usize {
        self.shared.last().map_or(0, |last| last.bytes.end) + dynamic as usize
    }

    /// The variable that an address came from, if that lies in the address's own space (R4).
    #[inline(always)]
    pub fn variable(&self, space: Space, number: Option<NonZeroU16>) -> Option<&Placed> {
        let index = usize::from(number?.get() - 1);
        match space {
            Space::Local => self.locals.get(index),
            Space::Shared | Space::Cluster => {
                self.shared.get(index.checked_sub(self.locals.len())?)
            }
            Space::Generic | Space::Global | Space::Param | Space::Tensor => None,
        }
    }
}

/// The plane of a decoded operand.
#[inline(always)]
pub fn plane(operand: warpsift_ir::Operand) -> Reg {
    match operand {
        warpsift_ir::Operand::Reg(reg) => reg,
        _ => unreachable!("decoding gives every operand a plane"),
    }
}
