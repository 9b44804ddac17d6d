//! A program as text, for people to read. Nothing reads it back.
//!
//! A line is `guard results = name.qualifiers operands`. A qualifier at its usual value is left out.

use std::fmt::{self, Debug, Display, Formatter};

use crate::*;

impl Display for Reg {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "r{}", self.0)
    }
}

impl Display for Operand {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match *self {
            Operand::Reg(reg) => write!(f, "{reg}"),
            Operand::Constant(word @ ..0x10000) => write!(f, "{word}"),
            Operand::Constant(word) => write!(f, "{word:#x}"),
            Operand::Undefined => f.write_str("undefined"),
        }
    }
}

impl Display for Guard {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "@{}{}", if self.negated { "!" } else { "" }, self.predicate)
    }
}

impl Display for Address {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "{}[", name(self.space))?;
        if self.space.is_wide() {
            write!(f, "{}:", self.high)?;
        }
        match self.offset {
            0 => write!(f, "{}]", self.low),
            offset => write!(f, "{}{offset:+}]", self.low),
        }
    }
}

/// A variant's name in snake case, with its fields after dots.
fn name(value: impl Debug) -> String {
    let mut text = String::new();
    for character in format!("{value:?}").chars().filter(|c| !matches!(c, ')' | ' ')) {
        if character.is_uppercase() && text.ends_with(char::is_alphanumeric) {
            text.push('_');
        }
        text.push(if matches!(character, '(' | ',') {
            '.'
        } else {
            character.to_ascii_lowercase()
        });
    }
    text
}

fn list<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// An operation's name and qualifiers, and its operands.
#[derive(Default)]
struct Line {
    parts: Vec<String>,
    operands: Vec<String>,
}

impl Line {
    fn part(&mut self, part: impl Display) -> &mut Self {
        self.parts.push(part.to_string());
        self
    }

    fn flag(&mut self, holds: bool, part: impl Display) -> &mut Self {
        if holds { self.part(part) } else { self }
    }

    fn unless<T: Debug + PartialEq>(&mut self, value: T, usual: T) -> &mut Self {
        self.flag(value != usual, name(value))
    }

    fn with<T: Display>(&mut self, operands: impl IntoIterator<Item = T>) -> &mut Self {
        self.operands.extend(operands.into_iter().map(|operand| operand.to_string()));
        self
    }

    fn named<T: Display>(&mut self, role: &str, words: impl IntoIterator<Item = T>) -> &mut Self {
        let words = Some(list(words)).filter(|words| !words.is_empty());
        self.with(words.map(|words| format!("{role}({words})")))
    }

    fn spaces(&mut self, spaces: Spaces) -> &mut Self {
        self.flag(spaces == Spaces::NONE, "no_space")
            .flag(spaces == Spaces::SHARED, "shared")
            .flag(spaces == Spaces::GLOBAL, "global")
    }

    fn mode(&mut self, mode: FloatMode) -> &mut Self {
        self.unless(mode.rounding, Rounding::NearestEven)
            .unless(mode.clamp, Clamp::None)
            .flag(mode.flush, "flush")
            .flag(mode.packed, "packed")
    }

    fn arith(&mut self, op: Arith) -> &mut Self {
        const TESTS: [&str; 8] = ["never", "lt", "eq", "le", "gt", "ne", "ge", "ordered"];
        match op {
            Arith::Move | Arith::Select | Arith::PermuteBytes => self.part(name(op)),
            Arith::Integer(op, ty) => self.part(name(op)).part(name(ty)),
            Arith::Float(op, ty, mode) => self.part(name(op)).part(name(ty)).mode(mode),
            Arith::Compare { test, ty, flush } => self
                .part(TESTS[usize::from(test.0 & Comparison::ORDERED.0)])
                .flag(test == test.or_unordered(), "or_unordered")
                .part(name(ty))
                .flag(flush, "flush"),
            Arith::Convert { from, to, mode } => {
                self.part(format_args!("{}_to_{}", name(from), name(to))).mode(mode)
            }
        }
    }

    fn access(&mut self, access: &Access) -> &mut Self {
        self.part(format_args!("b{}", 8 * u32::from(access.element_bytes)))
            .flag(access.elements != 1, format_args!("x{}", access.elements))
            .flag(
                usize::from(access.align) != access.bytes(),
                format_args!("align{}", access.align),
            )
            .unless(access.order, Order::Weak)
            .flag(
                access.order != Order::Weak || access.assumed_strong.is_some(),
                name(access.scope),
            )
            .flag(access.assumed_strong.is_some(), "assumed_strong")
            .flag(access.one_space, "one_space")
            .flag(access.acquires_only_if == Some(true), "on_success")
            .flag(access.acquires_only_if == Some(false), "on_failure")
            .flag(access.volatile, "volatile")
            .flag(access.non_coherent, "non_coherent")
            .with([access.address])
    }

    fn fence(&mut self, fence: &Fence) -> &mut Self {
        self.part("fence").part(name(fence.order)).part(name(fence.scope)).spaces(fence.spaces);
        self.flag(fence.one_space, "one_space")
            .flag(fence.barrier_init_only, "barrier_init_only")
            .flag(fence.assumed.is_some(), "assumed")
    }

    fn barrier(&mut self, barrier: &Barrier) -> &mut Self {
        self.part("barrier");
        match &barrier.participants {
            Participants::Warp { members } => self.part("warp").named("members", members),
            Participants::Cta { number, count } => {
                self.part("cta").with([number]).named("count", count)
            }
            Participants::Cluster => self.part("cluster"),
        };
        self.unless(barrier.half, Half::Both).part(name(barrier.instance)).spaces(barrier.fences);
        self.flag(barrier.on_exit == OnExit::Hangs, "exit_hangs");
        barrier.vote.iter().fold(self, |line, vote| line.named(&name(vote.op), [vote.predicate]))
    }

    fn mbarrier(&mut self, barrier: &MbarrierOp) -> &mut Self {
        use MbarrierAction::*;
        self.part("memory_barrier").with([barrier.address]);
        match barrier.op {
            Init { count } => self.part("init").with([count]),
            Invalidate => self.part("invalidate"),
            Arrive { count, bytes, drop, must_not_complete, .. } => {
                self.part("arrive").flag(drop, "drop").flag(must_not_complete, "no_complete");
                self.with([count]).named("bytes", Some(bytes).filter(|&bytes| bytes != 0.into()))
            }
            ExpectBytes(bytes) => self.part("expect_bytes").with([bytes]),
            CompleteBytes(bytes) => self.part("complete_bytes").with([bytes]),
            ArriveAfterCopies { raises_pending } => {
                self.part("arrive_after_copies").flag(raises_pending, "raises_pending")
            }
            Test { parity, done } => {
                self.part(if done.is_some() { "test" } else { "wait" }).named("parity", [parity])
            }
        };
        self.part(name(barrier.order)).part(name(barrier.scope))
    }

    fn copy(&mut self, copy: &AsyncCopy) -> &mut Self {
        self.part("copy").unless(copy.proxy, Proxy::Generic).unless(copy.mode, BoxMode::Tile);
        self.flag(copy.signals_pair, "pair");
        for (role, end) in [("to", &copy.destination), ("from", &copy.source)] {
            match end {
                CopyEnd::Memory(address) => self.named(role, [address]),
                CopyEnd::Tensor { map, coordinates } => {
                    self.named(role, [format!("tensor {map} at {}", list(coordinates))])
                }
                CopyEnd::Words(words) => self.named(role, words),
                CopyEnd::Cancellation => self.named(role, ["cancellation"]),
            };
        }
        self.named("bytes", [copy.bytes]).named("bytes_read", copy.bytes_read);
        self.named("reduce", copy.reduce.iter().flat_map(|(op, ty)| [name(op), name(ty)]));
        self.named("multicast", copy.multicast);
        match copy.completion {
            Completion::Group(queue) => self.named("group", [name(queue)]),
            Completion::Barrier(address) => self.named("signal", [address]),
        }
    }

    fn product(&mut self, product: &MatrixProduct) -> &mut Self {
        let MatrixProduct { m, n, k, a_type, b_type, c_type, d_type, .. } = product;
        self.part(format_args!("product.m{m}n{n}k{k}"));
        self.parts.extend([d_type, a_type, b_type, c_type].map(name));
        self.flag(product.negate_product, "negate").flag(product.saturate, "saturate");
        for (role, input) in [("a", &product.a), ("b", &product.b)] {
            match input {
                MatrixInput::Registers { words, .. } => self.named(role, words),
                MatrixInput::Shared { descriptor, k_major } => {
                    let order = if *k_major { "" } else { "_transposed" };
                    self.named(&format!("{role}_shared{order}"), descriptor)
                }
            };
        }
        self.named("metadata", product.sparsity.map(|it| it.metadata));
        self.named("c", &product.c).named("accumulate", [product.accumulate])
    }

    fn tensor(&mut self, op: &TensorOp) -> &mut Self {
        self.part("tensor");
        match op {
            TensorOp::Allocate { is_paired, .. } => self.part("allocate").flag(*is_paired, "pair"),
            TensorOp::Free { is_paired, .. } => self.part("free").flag(*is_paired, "pair"),
            TensorOp::Load { cells, .. } => self.part("load").flag(cells.packs, "pack"),
            TensorOp::Store { cells, .. } => self.part("store").flag(cells.packs, "unpack"),
            TensorOp::Wait { for_stores } => {
                self.part(if *for_stores { "wait_stores" } else { "wait_loads" })
            }
            TensorOp::Copy(copy) => self.part("copy").flag(copy.is_paired, "pair"),
            TensorOp::Shift { is_paired, .. } => self.part("shift").flag(*is_paired, "pair"),
            TensorOp::Multiply(it) => {
                self.part("product").part(name(it.kind)).flag(it.is_paired, "pair")
            }
            TensorOp::Commit { barrier, multicast } => {
                return self.part("commit").with([barrier]).named("multicast", multicast);
            }
            TensorOp::Relinquish | TensorOp::Release | TensorOp::Acquire => self.part(name(op)),
        };
        op.clone().visit_words(&mut |word| {
            if let Use::Read(word) = word {
                self.with([word]);
            }
        });
        self
    }

    fn rows(&mut self, rows: &MatrixRows) -> &mut Self {
        self.flag(rows.transposed, "transposed").with([rows.address])
    }

    fn op(&mut self, op: &Op, program: &Program) -> &mut Self {
        let restrict_scope = |id: &RestrictScopeId| [restrict_name(program, *id)];
        match op {
            Op::Compute { op, inputs, .. } => self.arith(*op).with(inputs),
            Op::Special { which, .. } => self.part(name(which)),
            Op::AddressOf { variable, .. } => {
                self.part("address_of").with([variable_name(program, *variable)])
            }
            Op::Load { access, .. } => self.part("load").access(access),
            Op::Store { access, inputs } => self.part("store").access(access).with(inputs),
            Op::Atomic(atomic) => {
                self.part("atomic").part(name(atomic.op)).part(name(atomic.ty));
                self.access(&atomic.access).with(&atomic.value).named("expected", &atomic.expected)
            }
            Op::Fence(fence) => self.fence(fence),
            Op::ProxyFence(ProxyFence::Async(spaces)) => {
                self.part("proxy_fence.async").spaces(*spaces)
            }
            Op::ProxyFence(ProxyFence::TensorMapRelease(scope)) => {
                self.part("proxy_fence.tensor_map.release").part(name(scope))
            }
            Op::ProxyFence(ProxyFence::TensorMapAcquire(scope, map)) => {
                self.part("proxy_fence.tensor_map.acquire").part(name(scope)).with(map)
            }
            Op::Barrier(barrier) => self.barrier(barrier),
            Op::Mbarrier(barrier) => self.mbarrier(barrier),
            Op::Collective(each) => {
                self.part(name(each.op)).with(&each.inputs).named("members", &each.members)
            }
            Op::Copy(copy) => self.copy(copy),
            Op::WaitGroups { queue, keep, reads_only } => self
                .part("wait_groups")
                .part(name(queue))
                .flag(*reads_only, "reads")
                .named("keep", [keep]),
            Op::Matrix(product) => self.product(product),
            Op::Tensor(op) => self.tensor(op),
            Op::LoadMatrices { rows, .. } => self.part("load_matrices").rows(rows),
            Op::StoreMatrices { rows, inputs } => {
                self.part("store_matrices").rows(rows).with(inputs)
            }
            Op::Call { callee: Callee::Direct(id), arguments, .. } => self
                .part("call")
                .with([program.function(*id).symbol.escape_debug()])
                .with(arguments),
            Op::Call { callee: Callee::Indirect(address), arguments, .. } => {
                self.part("call.indirect").with([address]).with(arguments)
            }
            Op::BeginRestrict { restrict_scope: id, pointer, .. } => {
                self.part("begin_restrict").with(restrict_scope(id)).with(pointer)
            }
            Op::EndRestrict(id) => self.part("end_restrict").with(restrict_scope(id)),
            Op::DeclareScope(id) => self.part("declare_scope").with(restrict_scope(id)),
            Op::Assert { condition, message } => {
                self.part("assert").with([condition]).with([match message {
                    Message::Text(text) => format!("{text:?}"),
                    Message::InMemory(address) => address.to_string(),
                }])
            }
            Op::Require { condition, rule, .. } => {
                self.part("require").with([condition]).with([format!("{rule:?}")])
            }
            Op::SetRegisters { count, grows } => {
                self.part(if *grows { "grow_registers" } else { "shrink_registers" }).with([count])
            }
            Op::Print(Printing::Call { format, arguments }) => {
                self.part("print").with([format, arguments])
            }
            Op::Print(Printing::Packet(words)) => self.part("print").with(words),
            Op::Commit(_)
            | Op::MatrixFence
            | Op::LaunchDependents
            | Op::WaitForEarlierLaunches
            | Op::Sleep => self.part(name(op)),
        }
    }
}

fn variable_name(program: &Program, id: VariableId) -> String {
    format!("{}#{}", program.variable(id).name.escape_debug(), id.0)
}

fn restrict_name(program: &Program, id: RestrictScopeId) -> String {
    let name = program
        .restrict_scopes
        .get(id.0 as usize)
        .map_or("", |restrict_scope| &restrict_scope.name);
    format!("{}#{}", name.escape_debug(), id.0)
}

impl Program {
    /// One instruction, as the program's text shows it.
    pub fn show(&self, instruction: &Instruction) -> String {
        let mut line = Line::default();
        line.op(&instruction.op, self);
        if let Some(aliases) = &instruction.aliases {
            for (role, ids) in [("within", &aliases.within), ("apart_from", &aliases.apart_from)] {
                line.named(role, ids.iter().map(|&id| restrict_name(self, id)));
            }
        }
        let mut results = Vec::new();
        instruction.op.clone().visit_words(|word| {
            if let Use::Write(reg) = word {
                results.push(*reg);
            }
        });
        let guard = instruction.guard.map(|guard| guard.to_string());
        let results = (!results.is_empty()).then(|| format!("{} =", list(results)));
        let operands = (!line.operands.is_empty()).then(|| list(&line.operands));
        let pieces = [guard, results, Some(line.parts.join(".")), operands];
        pieces.into_iter().flatten().collect::<Vec<_>>().join(" ")
    }
}

impl Display for Terminator {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Terminator::Jump(to) => write!(f, "jump b{}", to.0),
            Terminator::Branch { condition, then, otherwise } => {
                write!(f, "branch {condition}, b{}, b{}", then.0, otherwise.0)
            }
            Terminator::Return(values) if values.is_empty() => f.write_str("return"),
            Terminator::Return(values) => write!(f, "return {}", list(values)),
            Terminator::Exit => f.write_str("exit"),
        }
    }
}

/// Writes a program, with a comment wherever the source line changes.
struct Writer<'a, 'b> {
    program: &'a Program,
    out: &'a mut Formatter<'b>,
    /// Where the input's lines end, so that finding one does not count them all again.
    line_ends: Vec<usize>,
    last_place: Option<(FileId, u32)>,
}

impl Writer<'_, '_> {
    fn variable(&mut self, id: VariableId) -> fmt::Result {
        let variable = self.program.variable(id);
        let size = variable.bytes.map_or("dynamic".to_owned(), |bytes| format!("{bytes} bytes"));
        let element = variable.element.map(|ty| format!(" of {}", name(ty))).unwrap_or_default();
        let (space, name) = (name(variable.space), variable_name(self.program, id));
        let initial = if variable.initial.is_some() { ", initialised" } else { "" };
        writeln!(self.out, "{space} {name}: {size}{element}, align {}{initial}", variable.align)
    }

    fn function(&mut self, function: &Function) -> fmt::Result {
        let symbol = function.symbol.escape_debug();
        if function.name != function.symbol {
            writeln!(self.out, "// {}", function.name.escape_debug())?;
        }
        let parameter = |parameter: &Parameter| {
            let ty = parameter.ty.map_or_else(|| format!("{} bytes", parameter.bytes.len()), name);
            format!("{}: {ty} at {}", parameter.name.escape_debug(), parameter.bytes.start)
        };
        match &function.kernel {
            Some(kernel) => writeln!(
                self.out,
                "kernel {symbol}({}) {{",
                list(kernel.parameters.iter().map(parameter))
            )?,
            None => writeln!(self.out, "function {symbol}({}) {{", list(&function.inputs))?,
        }
        for (index, block) in function.blocks.iter().enumerate() {
            writeln!(self.out, "b{index}:")?;
            self.last_place = None;
            for instruction in &block.instructions {
                self.line(&self.program.show(instruction), instruction.origin)?;
            }
            self.line(&block.terminator.to_string(), block.terminator_origin)?;
        }
        writeln!(self.out, "}}")
    }

    fn line(&mut self, text: &str, origin: Origin) -> fmt::Result {
        let sources = &self.program.sources;
        let input_line = || self.line_ends.partition_point(|&end| end < origin.start as usize) + 1;
        let origins = [origin];
        let frame = sources.shown_frame(&origins);
        let (file, line) =
            frame.map_or_else(|| (FileId(0), input_line() as u32), |f| (f.file, f.line));
        let is_new = self.last_place.replace((file, line)) != Some((file, line));
        match sources.files.get(file.0 as usize).filter(|_| is_new) {
            Some(file) => {
                writeln!(self.out, "    {text:<60} // {}:{line}", file.path.escape_debug())
            }
            None => writeln!(self.out, "    {text}"),
        }
    }
}

impl Display for Program {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let input = self.sources.files.first().and_then(|file| file.text.as_deref()).unwrap_or("");
        let line_ends = input.match_indices('\n').map(|(end, _)| end).collect();
        let mut writer = Writer { program: self, out, line_ends, last_place: None };
        (0..self.variables.len() as u32).try_for_each(|id| writer.variable(VariableId(id)))?;
        for (index, function) in self.functions.iter().enumerate() {
            if index > 0 || !self.variables.is_empty() {
                writeln!(writer.out)?;
            }
            writer.function(function)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_shows_qualifiers_guards_and_each_source_line_once() {
        let name = "k\u{1b}".to_owned();
        let kernel = Some(Kernel::default());
        let mut builder =
            Builder::new(Function { symbol: name.clone(), name, kernel, ..Function::default() });
        let id = builder.special(Special::ThreadId(0));
        let doubled = builder.word(IntegerOp::ShiftLeft, id, 1);
        builder.origin = Origin::new(2..3, None);
        builder.guard = Some(Guard { predicate: Reg(0), negated: true });
        let plain = Access::plain(Address::new(Space::Shared, &[doubled], -4), 2);
        let access = Access { order: Order::Release, scope: Scope::Cta, ..plain };
        builder.emit(Op::Store { access, inputs: [Operand::Undefined][..].into() });
        builder.terminate(Terminator::Exit);
        let sources = Sources::of_input("k.sift", "a\nb\n".into());
        let program = Program { functions: vec![builder.function], sources, ..Program::default() };
        let text = program.to_string();
        let lines: Vec<_> =
            text.lines().map(|l| l.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
        let expected = [
            "kernel k\\u{1b}() {",
            "b0:",
            "r0 = thread_id.0 // k.sift:1",
            "r1 = shift_left.u32 r0, 1",
            "@!r0 store.b16.release.cta shared[r1-4], undefined // k.sift:2",
            "exit",
            "}",
        ];
        assert_eq!(lines, expected);
    }
}
