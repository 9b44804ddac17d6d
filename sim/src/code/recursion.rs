//! Calls that cannot be inlined, because their callee can call itself.
//!
//! Such a call is a jump, and its return is a choice among the calls of that callee. Each lane has
//! a stack in local memory, which grows upwards. A call pushes one frame: the callee's variables,
//! then the caller's live registers, with the number of the call in between.

use warpsift_ir::{
    Access, Address, Arith, Comparison, IntegerOp, Op, Operand, Program, Reg, Space, Type,
    VariableId,
};

use super::fresh::forget_bytes;
use super::graph::{End, Graph, Source, UNDEFINED, assign, compute, failing_block};
use super::liveness;
use super::storage::{self, Storage};

/// For each lane. Frames here are larger than a GPU's, whose stack is counted apart (V7).
const LEAST_STACK_BYTES: usize = 16 << 10;
const MOST_STACK_BYTES: usize = 8 << 20;
const BYTES_PER_GPU_BYTE: usize = 16;
/// On a GPU, this is also the unit of a frame.
const RETURN_ADDRESS_BYTES: usize = 8;
const SUB: Arith = Arith::Integer(IntegerOp::Sub, Type::U32);
const ADD: Arith = Arith::Integer(IntegerOp::Add, Type::U32);

#[derive(Default)]
pub struct Stack {
    bytes_on_gpu: Option<u32>,
    /// The start of the newest frame, its end, and the bytes that are left of the GPU's stack.
    pointers: Option<[Reg; 3]>,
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
        self.local_bytes.min(MOST_STACK_BYTES).next_multiple_of(4)
    }
}

impl Stack {
    pub fn new(bytes_on_gpu: Option<u32>) -> Self {
        Stack { bytes_on_gpu, ..Stack::default() }
    }

    fn bytes(&self) -> usize {
        let wanted = BYTES_PER_GPU_BYTE * self.bytes_on_gpu.unwrap_or(0) as usize;
        wanted.clamp(LEAST_STACK_BYTES, MOST_STACK_BYTES)
    }

    pub fn add_routine(
        &mut self,
        graph: &mut Graph,
        [entry, exit]: [usize; 2],
        inputs: Vec<Reg>,
        results: Vec<Reg>,
    ) -> usize {
        self.pointers.get_or_insert_with(|| std::array::from_fn(|_| graph.new_reg()));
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
        let [frame, ..] = self.pointers.expect("a routine exists");
        let routine = &mut self.routines[routine];
        let known = routine.locals.iter().find(|&&(local, _)| local == id);
        let offset = known.map(|&(_, offset)| offset).unwrap_or_else(|| {
            let start;
            (start, routine.local_bytes) = storage::after(routine.local_bytes, of.variable(id));
            routine.locals.push((id, start));
            start
        });
        self.align = self.align.max(of.variable(id).align.min(LEAST_STACK_BYTES));
        compute(ADD, &[frame.into(), (offset as u32).into()], to)
    }

    /// Replaces each call and return with jumps, and adds the stack to local memory.
    pub fn link(mut self, graph: &mut Graph, storage: &mut Storage) {
        let Some(pointers) = self.pointers else { return };
        self.align = self.align.max(4);
        let base = storage.local_bytes.next_multiple_of(self.align);
        storage.local_bytes = base + self.bytes();
        let entry_source = graph.blocks[0].end_source;
        pointers[..2].iter().for_each(|&reg| graph.push(0, assign(reg, base as u32), entry_source));
        graph.push(0, assign(pointers[2], self.bytes_on_gpu.unwrap_or(u32::MAX)), entry_source);

        let live = liveness::live_in_from(graph, &self.entries());
        for call in std::mem::take(&mut self.calls) {
            let End::Jump(after) = graph.blocks[call.block].end else { unreachable!("see `Call`") };
            let mut saved = if call.is_reentrant { live[after].to_vec() } else { Vec::new() };
            saved.retain(|&reg| reg != UNDEFINED && !pointers.contains(&reg));
            self.link_call(graph, &call, after, saved, storage.local_bytes);
        }
        for routine in &self.routines {
            let source = graph.blocks[routine.entry].end_source;
            let stores = forget_bytes(pointers[0].into(), 0..routine.number_at().min(self.bytes()));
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
        let [frame, top, room] = self.pointers.expect("a routine exists");
        let (stack_bytes, routine) = (self.bytes(), &mut self.routines[call.routine]);
        let node = graph.blocks[call.block].nodes.pop().expect("see `Call`");
        let Op::Call { arguments, results, .. } = node.op else { unreachable!("see `Call`") };
        saved.retain(|reg| !results.contains(reg));
        // The least that any assembler needs. The kernel's own stack has room for the first frame.
        let least = RETURN_ADDRESS_BYTES + routine.number_at() + usize::from(!saved.is_empty());
        let least =
            if call.is_reentrant { least.next_multiple_of(RETURN_ADDRESS_BYTES) } else { 0 };
        let least = Operand::from(least as u32);
        saved.push(frame);
        let slots = || saved.iter().copied().zip((routine.number_at() + 4..).step_by(4));
        let bytes = (routine.number_at() + 4 + 4 * saved.len()).next_multiple_of(self.align);
        let grown = compute(ADD, &[top.into(), (bytes as u32).into()], top);

        // An argument may be another of the callee's inputs, so all are copied first.
        let copies: Vec<_> = arguments.iter().map(|_| graph.new_reg()).collect();
        let mut ops = vec![store(top, routine.number_at(), (routine.returns.len() as u32).into())];
        ops.extend(slots().map(|(reg, offset)| store(top, offset, reg.into())));
        ops.extend([assign(frame, top), grown, compute(SUB, &[room.into(), least], room)]);
        ops.extend(copies.iter().zip(arguments).map(|(&copy, value)| assign(copy, value)));
        ops.extend(routine.inputs.iter().zip(copies).map(|(&input, copy)| assign(input, copy)));
        let enter = block_of(graph, ops, routine.entry, node.source);
        let fits_gpu = graph.new_block(End::Exit, node.source);
        let text = "recursion overflows the thread's stack; its size is `cudaLimitStackSize`, or \
                    `limits.stack_bytes` of the target";
        check_room(graph, call.block, [least, room.into()], (fits_gpu, text), node.source);
        let last = Operand::from(limit.saturating_sub(bytes) as u32);
        let text =
            format!("recursion overflowed warpsift's stack of {stack_bytes} bytes for each lane");
        let sizes = if bytes > limit { [1.into(), 0.into()] } else { [top.into(), last] };
        check_room(graph, fits_gpu, sizes, (enter, &text), node.source);

        let returned = routine.results.iter().copied().chain(std::iter::repeat(UNDEFINED));
        let mut ops = vec![assign(top, frame), compute(ADD, &[room.into(), least], room)];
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

/// Ends `block` by going to `then` where the first size is at most the second, and by failing elsewhere.
fn check_room(
    graph: &mut Graph,
    block: usize,
    sizes: [Operand; 2],
    (then, text): (usize, &str),
    at: Source,
) {
    let fits = graph.new_reg();
    let at_most = Arith::Compare { test: Comparison::LE, ty: Type::U32, flush: false };
    graph.push(block, compute(at_most, &sizes, fits), at);
    let otherwise = failing_block(graph, text, at);
    graph.end(block, End::Branch { condition: fits.into(), then, otherwise }, at);
}
