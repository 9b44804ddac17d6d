//! Copies a kernel and all that it calls into one graph.
//!
//! Each call gets its own copy of its callee. A call into a cycle of functions gets one copy of
//! each function on the cycle, and `recursion` joins those up.

use std::collections::VecDeque;
use std::sync::Arc;

use hashbrown::HashMap;
use warpsift_ir::{
    AliasScopes, Callee, FunctionId, InputError, Instruction, Module, Op, Operand, Origin, Reg,
    Space, Terminator, Use, VariableId,
};

use super::calls::{self, CallGraph};
use super::fresh::{Prologue, forget_earlier_calls};
use super::graph::{
    End, Graph, Node, Role, Source, UNDEFINED, assign, asynchronous_product, failing_block,
};
use super::products::held_registers;
use super::provenance::find_variables;
use super::recursion::Stack;
use super::storage::{Slot, Storage};
use super::structure::refuse_deep_loops;

/// Instructions, blocks and registers, each counted once for every call that is inlined.
const MAX_SIZE: usize = 8_000_000;
const MAX_CALL_DEPTH: usize = 500;

/// One copy of a function.
struct Body {
    function: FunctionId,
    first_block: usize,
    first_register: u32,
    /// Where it returns to, and the registers that receive its results.
    return_to: Option<(usize, Vec<Reg>)>,
    context: Context,
    /// For a recursive function: the entry into its cycle, and its routine in the `Stack`.
    recursion: Option<(usize, usize)>,
}

/// What the calls that lead to a body pass down to it.
#[derive(Clone, Default)]
struct Context {
    call: Option<u32>,
    depth: usize,
    aliases: Option<Arc<AliasScopes>>,
}

struct Flattener<'a> {
    module: &'a Module,
    call_graph: CallGraph,
    graph: Graph,
    storage: Storage,
    stack: Stack,
    pending: VecDeque<Body>,
    prologues: Vec<Prologue>,
    /// By entry into a cycle, and function.
    routines: HashMap<(usize, FunctionId), usize>,
    /// The variables of the body being copied, unless it is recursive.
    locals: HashMap<VariableId, Slot>,
    /// The nodes that take the low word of a variable's address, by block and index.
    roots: Vec<((usize, usize), Slot)>,
    size: usize,
}

pub fn flatten(
    module: &Module,
    kernel: FunctionId,
    stack_bytes: Option<u32>,
) -> Result<(Graph, Storage), InputError> {
    let origin = module.program.function(kernel).origin;
    let mut call_graph = CallGraph::new(&module.program, kernel);
    let storage = Storage::new(&module.program, std::mem::take(&mut call_graph.variables))
        .map_err(|message| located(module, message, origin))?;
    let mut flattener = Flattener {
        module,
        call_graph,
        graph: Graph::new(),
        storage,
        stack: Stack::new(stack_bytes),
        pending: VecDeque::new(),
        prologues: Vec::new(),
        routines: HashMap::new(),
        locals: HashMap::new(),
        roots: Vec::new(),
        size: 0,
    };
    let body = flattener.reserve(kernel, Context::default(), origin)?;
    flattener.graph.end(0, End::Jump(body.first_block), Source { origin, call: None });
    flattener.copy(&body)?;
    while let Some(body) = flattener.pending.pop_front() {
        flattener.copy_callee(&body)?;
    }
    let Flattener { mut graph, mut storage, stack, prologues, roots, .. } = flattener;
    refuse_deep_loops(&graph).map_err(|(message, at)| located(module, message, at.origin))?;
    forget_earlier_calls(&mut graph, &prologues, &stack.entries());
    stack.link(&mut graph, &mut storage);
    let numbered = |(node, slot)| Some((node, storage.number(slot)?));
    let roots: Vec<_> = roots.into_iter().filter_map(numbered).collect();
    if !roots.is_empty() {
        find_variables(&mut graph, roots);
    }
    Ok((graph, storage))
}

pub fn located(module: &Module, message: impl Into<String>, origin: Origin) -> InputError {
    InputError::new(message).at_origin(&module.program.sources, origin)
}

impl Body {
    fn prologue(&self) -> usize {
        self.first_block - 1
    }

    fn reg(&self, reg: Reg) -> Reg {
        Reg(self.first_register + reg.0)
    }

    fn operand(&self, operand: Operand) -> Operand {
        match operand {
            Operand::Reg(reg) => self.reg(reg).into(),
            Operand::Constant(_) => operand,
            Operand::Undefined => UNDEFINED.into(),
        }
    }

    fn source(&self, origin: Origin) -> Source {
        Source { origin, call: self.context.call }
    }

    fn node(&self, instruction: &Instruction) -> Node {
        let mut node = Node::new(instruction.op.clone(), self.source(instruction.origin));
        node.guard = instruction.guard;
        node.visit_words(|word| match word {
            Use::Read(operand) => *operand = self.operand(*operand),
            Use::Write(reg) => *reg = self.reg(*reg),
        });
        node.aliases = match (&instruction.aliases, &self.context.aliases) {
            (Some(own), Some(outer)) => Some(Arc::new(AliasScopes {
                within: [&own.within[..], &outer.within].concat(),
                apart_from: [&own.apart_from[..], &outer.apart_from].concat(),
            })),
            (own, outer) => own.as_ref().or(outer.as_ref()).cloned(),
        };
        node
    }
}

impl Flattener<'_> {
    /// Sets aside blocks and registers for a copy of a function that is called at `origin`.
    fn reserve(
        &mut self,
        id: FunctionId,
        context: Context,
        origin: Origin,
    ) -> Result<Body, InputError> {
        let function = self.module.program.function(id);
        self.size += calls::size(function);
        let refuse = |message: String| Err(located(self.module, message, origin));
        if function.blocks.is_empty() {
            return refuse(format!("`{}` is declared but has no body", function.name));
        } else if context.depth > MAX_CALL_DEPTH {
            return refuse(format!("calls nest deeper than warpsift's limit of {MAX_CALL_DEPTH}"));
        } else if self.size > MAX_SIZE
            || (context.depth > 0 && self.call_graph.least_size > MAX_SIZE)
        {
            return refuse(format!(
                "with its calls inlined, the kernel is larger than warpsift's limit of \
                 {MAX_SIZE} instructions and registers"
            ));
        }
        let (first_block, first_register) = (self.graph.blocks.len() + 1, self.graph.registers());
        self.graph.new_block(
            End::Jump(first_block),
            Source { origin: function.origin, call: context.call },
        );
        self.graph.blocks.resize_with(first_block + function.blocks.len(), Default::default);
        self.graph.roles.resize(first_register + function.register_count as usize, Role::Ordinary);
        let first_register = first_register as u32;
        let (return_to, recursion) = (None, None);
        Ok(Body { function: id, first_block, first_register, return_to, context, recursion })
    }

    fn copy_callee(&mut self, body: &Body) -> Result<(), InputError> {
        let first_local = self.storage.locals.len();
        self.copy(body)?;
        let function = self.module.program.function(body.function);
        self.prologues.push(Prologue {
            block: body.prologue(),
            registers: body.first_register..body.first_register + function.register_count,
            inputs: function.inputs.iter().map(|&input| body.reg(input)).collect(),
            locals: self.storage.locals[first_local..]
                .iter()
                .map(|local| local.bytes.clone())
                .collect(),
        });
        Ok(())
    }

    fn copy(&mut self, body: &Body) -> Result<(), InputError> {
        self.locals.clear();
        let function = self.module.program.function(body.function);
        for (index, original) in function.blocks.iter().enumerate() {
            let mut block = body.first_block + index;
            self.graph.blocks[block].nodes.reserve(original.instructions.len());
            for instruction in &original.instructions {
                block = self.add(body, block, body.node(instruction))?;
            }
            let source = body.source(original.terminator_origin);
            let end = self.terminate(body, block, &original.terminator, source);
            self.graph.end(block, end, source);
        }
        Ok(())
    }

    fn terminate(&mut self, body: &Body, block: usize, end: &Terminator, source: Source) -> End {
        let target = |id: warpsift_ir::BlockId| body.first_block + id.0 as usize;
        match (end, &body.return_to) {
            (&Terminator::Jump(to), _) => End::Jump(target(to)),
            (&Terminator::Branch { condition, then, otherwise }, _) => End::Branch {
                condition: body.operand(condition),
                then: target(then),
                otherwise: target(otherwise),
            },
            (Terminator::Return(values), Some((to, results))) => {
                for (index, &result) in results.iter().enumerate() {
                    let value = values.get(index).copied().unwrap_or(Operand::Undefined);
                    self.graph.push(block, assign(result, body.operand(value)), source);
                }
                End::Jump(*to)
            }
            (Terminator::Return(_) | Terminator::Exit, _) => End::Exit,
        }
    }

    /// Adds a node to a block, and returns the block in which the next one goes.
    fn add(&mut self, body: &Body, block: usize, mut node: Node) -> Result<usize, InputError> {
        let source = node.source;
        if let Some(guard) = node.guard.take_if(|_| !keeps_guard(&node.op)) {
            let [inside, after] = [(); 2].map(|()| self.graph.new_block(End::Exit, source));
            let (then, otherwise) = if guard.negated { (after, inside) } else { (inside, after) };
            let condition = guard.predicate.into();
            self.graph.end(block, End::Branch { condition, then, otherwise }, source);
            let last = self.add(body, inside, node)?;
            self.graph.end(last, End::Jump(after), source);
            return Ok(after);
        }
        match node.op {
            Op::Call { .. } => return self.call(body, block, &node),
            Op::AddressOf { variable, outputs } => {
                let words = self.address(body, block, variable, outputs);
                for op in words.map_err(|message| located(self.module, message, source.origin))? {
                    let word = Node { guard: node.guard, ..Node::new(op, source) };
                    self.graph.blocks[block].nodes.push(word);
                }
            }
            _ => {
                if let Some(product) = asynchronous_product(&node.op) {
                    let held = held_registers(product).filter(|&reg| reg != UNDEFINED);
                    held.for_each(|reg| self.graph.roles[reg.0 as usize] = Role::Pinned);
                }
                self.graph.blocks[block].nodes.push(node);
            }
        }
        Ok(block)
    }

    fn address(
        &mut self,
        body: &Body,
        block: usize,
        id: VariableId,
        to: [Reg; 2],
    ) -> Result<[Op; 2], String> {
        let program = &self.module.program;
        let slot = match (program.variable(id).space, body.recursion) {
            (Space::Shared, _) => Some(self.storage.shared_slot(id)),
            (Space::Local, Some((_, routine))) => {
                let low = self.stack.local_address(routine, program, id, to[0]);
                return Ok([low, assign(to[1], 0)]);
            }
            (Space::Local, None) => match self.locals.get(&id) {
                Some(&slot) => Some(slot),
                None => {
                    let slot = self.storage.add_local(program, id)?;
                    self.locals.insert(id, slot);
                    Some(slot)
                }
            },
            _ => None,
        };
        self.roots.extend(slot.map(|slot| ((block, self.graph.blocks[block].nodes.len()), slot)));
        let [low, high] = Operand::wide(match slot {
            Some(slot) => self.storage.offset(slot) as u64,
            None => self.module.addresses[id.0 as usize],
        });
        Ok([assign(to[0], low), assign(to[1], high)])
    }

    fn call(&mut self, caller: &Body, block: usize, node: &Node) -> Result<usize, InputError> {
        let source = node.source;
        let after = self.graph.new_block(End::Exit, source);
        let mut cases = Vec::new();
        for id in calls::targets(&self.module.program, &node.op) {
            cases.push((id.0, self.enter(caller, id, node, after)?));
        }
        if let Op::Call { callee: Callee::Indirect(address), .. } = node.op {
            let text = "an indirect call reached no function with these arguments and results";
            let failure = failing_block(&mut self.graph, text, source);
            self.graph.switch(block, address, cases, failure, source);
        } else {
            self.graph.end(block, End::Jump(cases[0].1), source);
        }
        Ok(after)
    }

    /// A block that calls one function, which returns to `after`.
    fn enter(
        &mut self,
        caller: &Body,
        id: FunctionId,
        node: &Node,
        after: usize,
    ) -> Result<usize, InputError> {
        let Op::Call { arguments, results, .. } = &node.op else { unreachable!("not a call") };
        let (source, function) = (node.source, self.module.program.function(id));
        if arguments.len() != function.inputs.len() {
            let (name, words, given) = (&function.name, function.inputs.len(), arguments.len());
            let message = format!("`{name}` takes {words} words of arguments, not {given}");
            return Err(located(self.module, message, source.origin));
        }
        let context = Context {
            call: Some(self.graph.calls.len() as u32),
            depth: caller.context.depth + 1,
            aliases: node.aliases.clone(),
        };
        self.graph.calls.push(source);
        let block = self.graph.new_block(End::Jump(after), source);
        if let Some(cycle) = self.call_graph.cycle(id) {
            let is_within = self.call_graph.cycle(caller.function) == Some(cycle);
            let within = caller.recursion.filter(|_| is_within);
            let entry = within.map_or(block, |(entry, _)| entry);
            let routine = self.routine(entry, id, context, source)?;
            self.stack.add_call(block, routine, within.is_some());
            self.graph.push(block, node.op.clone(), source);
        } else {
            let mut body = self.reserve(id, context, source.origin)?;
            for (&input, &argument) in function.inputs.iter().zip(arguments) {
                self.graph.push(block, assign(body.reg(input), argument), source);
            }
            self.graph.end(block, End::Jump(body.prologue()), source);
            body.return_to = Some((after, results.clone()));
            self.pending.push_back(body);
        }
        Ok(block)
    }

    /// The one copy of a recursive function for this entry into its cycle.
    fn routine(
        &mut self,
        entry: usize,
        id: FunctionId,
        context: Context,
        source: Source,
    ) -> Result<usize, InputError> {
        if let Some(&routine) = self.routines.get(&(entry, id)) {
            return Ok(routine);
        }
        let function = self.module.program.function(id);
        let mut body = self.reserve(id, context, source.origin)?;
        let inputs = function.inputs.iter().map(|&input| body.reg(input)).collect();
        let words = calls::result_words(function).unwrap_or(0);
        let results: Vec<_> = (0..words).map(|_| self.graph.new_reg()).collect();
        let exit = self.graph.new_block(End::Exit, source);
        let blocks = [body.prologue(), exit];
        let routine = self.stack.add_routine(&mut self.graph, blocks, inputs, results.clone());
        (body.return_to, body.recursion) = (Some((exit, results)), Some((entry, routine)));
        self.routines.insert((entry, id), routine);
        self.pending.push_back(body);
        Ok(routine)
    }
}

/// Other operations are branched around.
pub fn keeps_guard(op: &Op) -> bool {
    op.access().is_some()
        || (op.tensor().is_some() && !op.effects().is_convergent)
        || matches!(op, Op::Compute { .. } | Op::AddressOf { .. } | Op::Copy(_) | Op::Mbarrier(_))
}
