//! Lowers the functions that the wanted kernels can reach, and the variables that those use.

mod access;
mod aliases;
mod assembly;
mod atomic;
mod bits;
mod call;
mod cast;
mod control;
mod debug;
mod float;
mod function;
mod integer;
mod intrinsics;
mod launch;
mod marks;
mod operation;
mod pointer;
mod runtime;
mod value;
mod variables;
mod vector;

use hashbrown::HashMap;
use indexmap::IndexSet;
use warpsift_ir::*;
use warpsift_ir::{FunctionId, Language, Program, Sources, Target, VariableId};

use access::{Place, Site};
use value::{Binding, Packet, Value, ZERO};

use super::chip::Generation;
use super::counters::Counters;
use super::syntax::{self, Expression, Module, Typed};
use crate::cursor::Parsed;
use crate::{Input, declarations, names};
use bits::Byte;
use runtime::Runtime;

/// Above the size of any real module: a bound on the memory that a short input can take.
const MAX_REGISTERS: u32 = 1 << 23;
const MAX_ALIAS_CHAIN: usize = 16;

/// What all the functions of a module share.
struct Linker<'a> {
    input: &'a Input,
    module: &'a Module<'a>,
    target: &'a Target,
    generation: Generation,
    program: Program,
    counters: Counters,
    /// Indices into the module's functions, in the order of their ids.
    functions: IndexSet<usize>,
    address_taken: Vec<FunctionId>,
    variables: HashMap<&'a str, VariableId>,
    /// Variables whose contents are still to be worked out.
    uninitialised: Vec<(VariableId, &'a Typed<'a>)>,
    registers_left: u32,
    frames: debug::Frames,
    scopes: aliases::Scopes,
}

/// One function, as it is lowered. Each family of instructions is a module of its methods.
struct Lowering<'a, 'l> {
    linker: &'l mut Linker<'a>,
    builder: Builder,
    source: &'a syntax::Function<'a>,
    locals: HashMap<&'a str, Binding>,
    known: Known,
    /// Single-precision subnormals are flushed.
    flushes: bool,
    /// Code before this has set the mode in which halves and 8-bit floats do not overflow to infinity.
    clamps_overflow: bool,
    /// The promises of its `noalias` parameters.
    restrict_scopes: Vec<RestrictScopeId>,
    /// The packets that had to be built in memory, with their addresses.
    packets: Vec<(Packet, Operand)>,
    /// The register `m0`, once assembly has written it.
    m0: Option<Reg>,
    runtime: Runtime<'a>,
}

/// How some registers were computed, so that their users can be cheaper. Each stays true wherever
/// its register is used, because the input is in SSA form.
#[derive(Default)]
struct Known {
    bytes: HashMap<Reg, [Byte; 4]>,
    /// A word that holds the sign of another.
    signs: HashMap<Operand, Operand>,
    /// A pointer that lies a constant distance from another.
    displacements: HashMap<Operands, (Operands, i32)>,
    /// Words that are addresses within a variable, and so not null.
    in_variable: hashbrown::HashSet<Operand>,
}

pub fn lower<'a>(
    input: &'a Input,
    module: &'a Module<'a>,
    target: &'a Target,
    generation: Generation,
    wanted: &dyn Fn(&str) -> bool,
) -> Parsed<Program> {
    let is_wanted = |function: &syntax::Function| {
        let symbol = syntax::unquote(function.name);
        function.is_kernel && (wanted(&symbol) || wanted(&names::of_function(&symbol)))
    };
    let sources = Sources::of_input(&input.path, input.text.clone());
    let mut linker = Linker {
        input,
        module,
        target,
        generation,
        program: Program { language: Language::Llvm, sources, ..Program::default() },
        counters: Counters::default(),
        functions: (0..module.functions.len())
            .filter(|&index| is_wanted(&module.functions[index]))
            .collect(),
        address_taken: Vec::new(),
        variables: HashMap::new(),
        uninitialised: Vec::new(),
        registers_left: MAX_REGISTERS,
        frames: debug::Frames::default(),
        scopes: aliases::Scopes::default(),
    };
    linker.add_host_variables()?;
    while let Some(&index) = linker.functions.get_index(linker.program.functions.len()) {
        let function = Lowering::function(&mut linker, &module.functions[index])?;
        linker.registers_left = linker.registers_left.saturating_sub(function.register_count);
        linker.program.functions.push(function);
        linker.initialise_variables()?;
    }
    for id in linker.address_taken {
        linker.program.functions[id.0 as usize].address_taken = true;
    }
    linker.counters.apply(&mut linker.program, target, generation);
    declarations::add_to(&mut linker.program);
    Ok(linker.program)
}

impl<'a> Linker<'a> {
    /// The id of a function that the module defines, which is then lowered in its turn.
    fn function(&mut self, name: &str) -> Option<FunctionId> {
        let index = self.module.functions.get_index_of(name)?;
        Some(FunctionId(self.functions.insert_full(index).0 as u32))
    }

    fn function_address(&mut self, name: &str) -> Option<[u32; 2]> {
        let id = self.function(name)?;
        self.address_taken.push(id);
        Some([id.0, warpsift_ir::address::FUNCTION_WINDOW])
    }

    /// The name that an alias stands for.
    fn unaliased(&self, name: &'a str) -> &'a str {
        let step = |name: &&'a str| match self.module.aliases.get(name)?.value {
            Expression::Global(aliasee) => Some(aliasee),
            _ => None,
        };
        std::iter::successors(Some(name), step).take(MAX_ALIAS_CHAIN).last().unwrap_or(name)
    }
}
