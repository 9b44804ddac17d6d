//! Programs: functions, their blocks, and variables.

use std::ops::Range;

use crate::{Description, Instruction, Origin, Reg, Shape, Sources, Space, Terminator, Type};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct FunctionId(pub u32);
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct BlockId(pub u32);
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct VariableId(pub u32);

#[derive(Clone, Debug, Default)]
pub struct Program {
    pub language: Language,
    pub functions: Vec<Function>,
    pub variables: Vec<Variable>,
    /// Indexed by [`crate::RestrictScopeId`].
    pub restrict_scopes: Vec<RestrictScope>,
    pub sources: Sources,
    /// Things that look like synchronisation and are none, for a race to mention (G12).
    pub near_misses: Vec<Remark>,
    /// What compiler passes changed, each at the instruction concerned.
    pub rewrites: Vec<Remark>,
    /// Its source is written in tiles: each cluster is a program with a `program_id`, and the
    /// compiler decides what each thread does.
    pub is_tiled: bool,
}

/// What the user wrote, so that advice can be spelt in it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Language {
    #[default]
    Scenario,
    Ptx,
    Llvm,
}

#[derive(Clone, Debug)]
pub struct Remark {
    pub origin: Origin,
    pub text: String,
}

#[derive(Clone, Debug)]
pub struct RestrictScope {
    /// The pointer's name.
    pub name: String,
    pub origin: Origin,
    /// Alias scopes are compared within a domain (N5).
    pub domain: u32,
}

#[derive(Clone, Debug, Default)]
pub struct Function {
    /// As the linker knows it.
    pub symbol: String,
    /// As a person would write it.
    pub name: String,
    pub origin: Origin,
    /// Block 0 is the entry.
    pub blocks: Vec<Block>,
    pub register_count: u32,
    /// Receive a call's arguments. A kernel has none: it loads from [`Space::Param`].
    pub inputs: Vec<Reg>,
    /// Its variables in [`Space::Local`]; each call has its own.
    pub locals: Vec<VariableId>,
    /// An indirect call can reach it.
    pub address_taken: bool,
    pub kernel: Option<Kernel>,
}

#[derive(Clone, Debug)]
pub struct Block {
    pub instructions: Vec<Instruction>,
    pub terminator: Terminator,
    pub terminator_origin: Origin,
}

#[derive(Clone, Debug, Default)]
pub struct Kernel {
    pub parameters: Vec<Parameter>,
    pub required_block: Option<[u32; 3]>,
    pub max_threads: Option<u32>,
    /// The grid that it was compiled for, which a smaller one may replace.
    pub stated_grid: Option<[u32; 3]>,
    pub required_cluster: Option<[u32; 3]>,
    pub max_cluster: Option<u32>,
    /// For each lane at its start. Without it, [`crate::Op::SetRegisters`] does nothing (F10).
    pub max_registers: Option<u32>,
    /// Its generic and cluster addresses of shared memory hold a CTA's rank (C4). Otherwise they
    /// all mean the CTA's own memory, whatever the size of the cluster.
    pub addresses_hold_rank: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Parameter {
    pub name: String,
    /// Its place among the launch's argument bytes.
    pub bytes: Range<usize>,
    /// `None` for a struct.
    pub ty: Option<Type>,
    /// It is declared or used as an address.
    pub is_pointer: bool,
    /// Its name in the source, and the numbers that it points to there.
    pub source_name: Option<String>,
    pub pointee: Option<Type>,
    /// The size of its buffer in the launch that the kernel was compiled for.
    pub stated_bytes: Option<u64>,
}

#[derive(Clone, Debug, Default)]
pub struct Variable {
    pub symbol: String,
    pub name: String,
    /// Global, shared or local.
    pub space: Space,
    /// `None` for dynamic shared memory, whose size the launch gives.
    pub bytes: Option<usize>,
    pub align: usize,
    /// Where it is known, for naming elements and showing values.
    pub element: Option<Type>,
    /// Its first bytes; zeros follow. `None` leaves it uninitialised.
    pub initial: Option<Vec<u8>>,
    pub pointers: Vec<InitialPointer>,
    /// It lies in constant memory, which no kernel that names it may write (V2), and where a tensor
    /// map needs no acquire (A15).
    pub is_constant: bool,
    pub declared: Declared,
}

/// What the source says of a variable, for a report alone.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Declared {
    pub element: Option<Type>,
    /// Outermost first, if it is an array of arrays.
    pub extents: Vec<u64>,
    /// What it is, if it is no variable of the source: "Triton's shared scratch".
    pub scratch: Option<&'static str>,
}

impl Variable {
    /// Of the buffer that holds a global variable.
    pub fn description(&self) -> Description {
        let shape = Shape::Array(self.declared.extents.clone());
        Description { is_untyped: self.element.is_none(), shape, ..Description::default() }
    }

    /// All that it holds at first, given each variable's address.
    pub fn initial_bytes(&self, addresses: &[u64]) -> Vec<u8> {
        let mut bytes = self.initial.clone().unwrap_or_default();
        bytes.resize(self.bytes.unwrap_or(0), 0);
        for pointer in &self.pointers {
            let value = addresses[pointer.to.0 as usize].wrapping_add_signed(pointer.offset);
            bytes[pointer.at..pointer.at + 8].copy_from_slice(&value.to_le_bytes());
        }
        bytes
    }
}

/// Eight initial bytes of a variable that hold another global variable's address.
#[derive(Clone, Debug)]
pub struct InitialPointer {
    pub at: usize,
    pub to: VariableId,
    pub offset: i64,
}

impl Program {
    pub fn globals(&self) -> impl Iterator<Item = VariableId> {
        let all = (0..).map(VariableId).zip(&self.variables);
        all.filter(|(_, variable)| variable.space == Space::Global).map(|(id, _)| id)
    }

    pub fn function(&self, id: FunctionId) -> &Function {
        &self.functions[id.0 as usize]
    }

    pub fn variable(&self, id: VariableId) -> &Variable {
        &self.variables[id.0 as usize]
    }

    pub fn kernels(&self) -> impl Iterator<Item = (FunctionId, &Function)> {
        (0..).map(FunctionId).zip(&self.functions).filter(|(_, function)| function.kernel.is_some())
    }
}
