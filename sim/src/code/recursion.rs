//! Calls that cannot be inlined, because their callee can call itself.
//!
//! Such a call is a jump, and its return is a choice among the calls of that callee. Each lane has
//! a stack in local memory, which grows upwards. A call pushes one frame: the callee's variables,
//! then the caller's live registers, with the number of the call in between.

use warpsift_ir::{
    Access, Address, Arith, Comparison, IntegerOp, Op, Operand, Program, Reg, Space, Type,
    VariableId,
};

use super::flatten::failing_block;
use super::fresh::forget_bytes;
use super::graph::{End, Graph, Source, UNDEFINED, assign, compute};
use super::liveness;
use super::storage::{self, Storage};

/// For each lane. A GPU's default is 1,024.
const STACK_BYTES: usize = 16 << 10;
const ADD: Arith = Arith::Integer(IntegerOp::Add, Type::U32);

#[derive(Default)]
pub struct Stack {
    /// The start of the newest frame, and its end.
    pointers: Option<[Reg; 2]>,
    routines: Vec<Routine>,
    calls: Vec<Call>,
    align: usize,
}

struct Routine {
    entry: usize,
    /// The block that all its returns lead to.
    exit: usize,
    inputs: Vec<Reg>,
    results: Vec<Reg>,
    locals: Vec<(VariableId, usize)>,
    local_bytes: usize,
    /// Where each of its calls goes on.
    returns: Vec<usize>,
}

/// Until it is linked, its block holds only the `Op::Call`, and jumps to what follows the call.
struct Call {
    block: usize,
    routine: usize,
    /// The callee may overwrite the caller's registers.
    is_reentrant: bool,
}

fn slot(base: Reg, offset: usize) -> Access {
    Access::plain(Address::new(Space::Local, &[base.into()], offset as i32), 4)
}

fn load(base: Reg, offset: usize, reg: Reg) -> Op {
    Op::Load { access: slot(base, offset), outputs: [reg][..].into() }
}

fn store(base: Reg, offset: usize, value: Operand) -> Op {
    Op::Store { access: slot(base, offset), inputs: [value][..].into() }
}

impl Routine {
    /// The offset of the call's number in a frame. A frame that is too large never fits.
    fn number_at(&self) -> usize {
        self.local_bytes.min(STACK_BYTES).next_multiple_of(4)
    }
}

impl Stack {
    pub fn add_routine(
        &mut self,
        graph: &mut Graph,
        [entry, exit]: [usize; 2],
        inputs: Vec<Reg>,
        results: Vec<Reg>,
    ) -> usize {
        self.pointers.get_or_insert_with(|| [graph.new_reg(), graph.new_reg()]);
        let (locals, returns) = (Vec::new(), Vec::new());
        self.routines.push(Routine {
            entry,
            exit,
            inputs,
            results,
            locals,
            local_bytes: 0,
            returns,
        });
        self.routines.len() - 1
    }

    pub fn add_call(&mut self, block: usize, routine: usize, is_reentrant: bool) {
        self.calls.push(Call { block, routine, is_reentrant });
    }

    pub fn entries(&self) -> Vec<usize> {
        self.routines.iter().map(|routine| routine.entry).collect()
    }

    /// Computes the address of the running call's copy of a variable.
    pub fn local_address(&mut self, routine: usize, of: &Program, id: VariableId, to: Reg) -> Op {
        let [frame, _] = self.pointers.expect("a routine exists");
        let routine = &mut self.routines[routine];
        let known = routine.locals.iter().find(|&&(local, _)| local == id);
        let offset = known.map(|&(_, offset)| offset).unwrap_or_else(|| {
            let start;
            (start, routine.local_bytes) = storage::after(routine.local_bytes, of.variable(id));
            routine.locals.push((id, start));
            start
        });
        self.align = self.align.max(of.variable(id).align.min(STACK_BYTES));
        compute(ADD, &[frame.into(), (offset as u32).into()], to)
    }

    /// Replaces each call and return with jumps, and adds the stack to local memory.
    pub fn link(mut self, graph: &mut Graph, storage: &mut Storage) {
        let Some(pointers) = self.pointers else { return };
        self.align = self.align.max(4);
        let base = storage.local_bytes.next_multiple_of(self.align);
        storage.local_bytes = base + STACK_BYTES;
        let entry_source = graph.blocks[0].end_source;
        pointers.iter().for_each(|&reg| graph.push(0, assign(reg, base as u32), entry_source));

        let live = liveness::live_in_from(graph, &self.entries());
        for call in std::mem::take(&mut self.calls) {
            let End::Jump(after) = graph.blocks[call.block].end else { unreachable!("see `Call`") };
            let mut saved = if call.is_reentrant { live[after].to_vec() } else { Vec::new() };
            saved.retain(|&reg| reg != UNDEFINED && !pointers.contains(&reg));
            self.link_call(graph, &call, after, saved, storage.local_bytes);
        }
        for routine in &self.routines {
            let source = graph.blocks[routine.entry].end_source;
            let stores = forget_bytes(pointers[0].into(), 0..routine.number_at());
            stores.for_each(|op| graph.push(routine.entry, op, source));
            let (number, source) = (graph.new_reg(), graph.blocks[routine.exit].end_source);
            graph.push(routine.exit, load(pointers[0], routine.number_at(), number), source);
            let (&last, others) = routine.returns.split_last().expect("a routine has a call");
            let cases = (0..).zip(others.iter().copied());
            graph.switch(routine.exit, number.into(), cases, last, source);
        }
    }

    fn link_call(
        &mut self,
        graph: &mut Graph,
        call: &Call,
        after: usize,
        mut saved: Vec<Reg>,
        limit: usize,
    ) {
        let [frame, top] = self.pointers.expect("a routine exists");
        let routine = &mut self.routines[call.routine];
        let node = graph.blocks[call.block].nodes.pop().expect("see `Call`");
        let Op::Call { arguments, results, .. } = node.op else { unreachable!("see `Call`") };
        saved.retain(|reg| !results.contains(reg));
        saved.push(frame);
        let slots = || saved.iter().copied().zip((routine.number_at() + 4..).step_by(4));
        let bytes = (routine.number_at() + 4 + 4 * saved.len()).next_multiple_of(self.align);
        let grown = compute(ADD, &[top.into(), (bytes as u32).into()], top);

        // An argument may be another of the callee's inputs, so all are copied first.
        let copies: Vec<_> = arguments.iter().map(|_| graph.new_reg()).collect();
        let mut ops = vec![store(top, routine.number_at(), (routine.returns.len() as u32).into())];
        ops.extend(slots().map(|(reg, offset)| store(top, offset, reg.into())));
        ops.extend([assign(frame, top), grown]);
        ops.extend(copies.iter().zip(arguments).map(|(&copy, value)| assign(copy, value)));
        ops.extend(routine.inputs.iter().zip(copies).map(|(&input, copy)| assign(input, copy)));
        let enter = block_of(graph, ops, routine.entry, node.source);
        check_room(graph, call.block, top, limit.saturating_sub(bytes - 1), enter, node.source);

        let returned = routine.results.iter().copied().chain(std::iter::repeat(UNDEFINED));
        let mut ops = vec![assign(top, frame)];
        ops.extend(slots().map(|(reg, offset)| load(top, offset, reg)));
        ops.extend(results.iter().zip(returned).map(|(&result, value)| assign(result, value)));
        routine.returns.push(block_of(graph, ops, after, node.source));
    }
}

fn block_of(graph: &mut Graph, ops: Vec<Op>, next: usize, source: Source) -> usize {
    let block = graph.new_block(End::Jump(next), source);
    ops.into_iter().for_each(|op| graph.push(block, op, source));
    block
}

/// Ends `block` by going to `then` where `top` is below `bound`, and by failing elsewhere.
fn check_room(graph: &mut Graph, block: usize, top: Reg, bound: usize, then: usize, at: Source) {
    let fits = graph.new_reg();
    let below = Arith::Compare { test: Comparison::LT, ty: Type::U32, flush: false };
    graph.push(block, compute(below, &[top.into(), (bound as u32).into()], fits), at);
    let text =
        format!("recursion overflowed warpsift's stack of {STACK_BYTES} bytes for each lane");
    let otherwise = failing_block(graph, &text, at);
    graph.end(block, End::Branch { condition: fits.into(), then, otherwise }, at);
}
