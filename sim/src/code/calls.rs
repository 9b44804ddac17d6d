//! Who can call whom.

use indexmap::IndexSet;
use smallvec::SmallVec;
use warpsift_ir::cfg::Cfg;
use warpsift_ir::{Callee, Function, FunctionId, Op, Program, Terminator, VariableId};

/// Of the functions that a kernel reaches, however many others its program has.
pub struct CallGraph {
    functions: IndexSet<FunctionId>,
    /// For each of them that can call itself, a number shared by all on a cycle with it.
    cycles: Vec<Option<usize>>,
    /// The variables whose address the kernel or its callees take.
    pub variables: Vec<VariableId>,
    /// With its calls inlined, the kernel has at least this [`size`].
    pub least_size: usize,
}

impl CallGraph {
    pub fn new(program: &Program, kernel: FunctionId) -> Self {
        let ops_of = |function: FunctionId| {
            let blocks = program.function(function).blocks.iter();
            blocks.flat_map(|block| &block.instructions).map(|instruction| &instruction.op)
        };
        let (mut functions, mut count, entry) = (IndexSet::from([kernel]), 0, 0);
        while let Some(&caller) = functions.get_index(count) {
            functions.extend(ops_of(caller).flat_map(|op| targets(program, op)));
            count += 1;
        }
        let ops = |function: usize| ops_of(functions[function]);
        let callees =
            |op| targets(program, op).into_iter().filter_map(|id| functions.get_index_of(&id));
        let cfg = Cfg::new(count, entry, |function| ops(function).flat_map(callees));
        let mut cycles = cfg.components();
        let mut variables = Vec::new();
        for &function in &cfg.order {
            variables.extend(ops(function).filter_map(|op| match op {
                Op::AddressOf { variable, .. } => Some(*variable),
                _ => None,
            }));
        }
        let is_on_cycle = |&function: &usize| {
            cfg.successors[function].iter().any(|&callee| cycles[callee] == cycles[function])
        };
        let alone: Vec<_> = cfg.order.iter().copied().filter(|f| !is_on_cycle(f)).collect();
        alone.into_iter().for_each(|function| cycles[function] = None);
        let mut sizes = vec![0; count];
        for &function in cfg.order.iter().rev() {
            let inlined = ops(function).flat_map(callees).filter(|&f| cycles[f].is_none());
            let own = size(program.function(functions[function]));
            sizes[function] = inlined.fold(own, |sum, callee| sum.saturating_add(sizes[callee]));
        }
        CallGraph { functions, cycles, variables, least_size: sizes[entry] }
    }

    pub fn cycle(&self, function: FunctionId) -> Option<usize> {
        self.cycles[self.functions.get_index_of(&function)?]
    }
}

/// Its instructions, blocks and registers.
pub fn size(function: &Function) -> usize {
    let instructions = function.blocks.iter().map(|block| block.instructions.len() + 1);
    instructions.sum::<usize>() + function.register_count as usize
}

/// The functions that an operation may call.
pub fn targets(program: &Program, op: &Op) -> SmallVec<[FunctionId; 2]> {
    match op {
        Op::Call { callee: Callee::Direct(id), .. } => [*id][..].into(),
        Op::Call { callee: Callee::Indirect(_), arguments, results } => {
            let fits = |function: &Function| {
                function.address_taken
                    && !function.blocks.is_empty()
                    && function.inputs.len() == arguments.len()
                    && result_words(function).is_none_or(|words| words == results.len())
            };
            let functions = (0..).map(FunctionId).zip(&program.functions);
            functions.filter(|(_, function)| fits(function)).map(|(id, _)| id).collect()
        }
        _ => SmallVec::new(),
    }
}

/// `None` for a function that never returns.
pub fn result_words(function: &Function) -> Option<usize> {
    let words = function.blocks.iter().filter_map(|block| match &block.terminator {
        Terminator::Return(values) => Some(values.len()),
        _ => None,
    });
    words.max()
}
