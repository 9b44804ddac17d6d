//! What AMD's device libraries ask of the runtime: `printf`, `assert` and the grid's barrier.
//!
//! Unoptimised code calls the libraries' functions, which are replaced. Optimised code holds their
//! bodies, which follow a pointer in the implicit arguments to the runtime's own memory. Accesses
//! to that memory are answered as an idle runtime would answer, and order nothing by themselves.

use hashbrown::{HashMap, HashSet};
use warpsift_ir::IntegerOp::*;
use warpsift_ir::*;

use super::{Lowering, Place, Site, Value, ZERO, pointer};
use crate::cursor::Parsed;
use crate::llvm::syntax::{self, Expression, Manner, Operation, Typed};
use crate::llvm::types::Ty;

/// A lane sends the host eight 64-bit words at a time.
const PACKET_WORDS: usize = 16;
const PRINTF_SERVICE: u32 = 2;
/// The flags of a packet's first word that the host clears in its answer.
const BEGINS_OR_ENDS: u32 = 0b11;

#[derive(Clone, Copy, PartialEq)]
enum Region {
    ImplicitArguments,
    /// The queue of calls to the host, and what it points to.
    Hostcalls,
    Header,
    Packet,
    Signal,
    Grid,
}

impl Region {
    /// Where the pointer at an offset leads.
    fn behind(self, offset: i64) -> Option<Region> {
        match (self, offset) {
            (Region::ImplicitArguments, 80) => Some(Region::Hostcalls),
            (Region::ImplicitArguments, 88) => Some(Region::Grid),
            (Region::Hostcalls, 0) => Some(Region::Header),
            (Region::Hostcalls, 8) => Some(Region::Packet),
            (Region::Hostcalls | Region::Signal, 16) => Some(Region::Signal),
            _ => None,
        }
    }
}

#[derive(Default)]
pub struct Runtime<'a> {
    /// The names that point into the runtime's memory, with the constant part of their offsets.
    pointers: HashMap<&'a str, (Region, i64)>,
    /// Where the workgroup's barriers on either side of a grid's are written.
    grid_barriers: HashSet<usize>,
    /// The packet being filled, and a mask of its words that are.
    packet: Option<(Regs, Reg)>,
}

impl<'a> Runtime<'a> {
    /// `order` has the reachable blocks, each after those that define its values.
    pub fn of(blocks: &'a [syntax::Block<'a>], order: &[usize]) -> Self {
        let mut runtime = Runtime::default();
        for instruction in order.iter().flat_map(|&index| &blocks[index].body) {
            let found = instruction.result.zip(runtime.result_of(&instruction.kind));
            runtime.pointers.extend(found);
        }
        runtime.pointers.retain(|_, (region, _)| *region != Region::ImplicitArguments);
        runtime.find_grid_barriers(blocks);
        runtime
    }

    fn pointer(&self, value: &Typed) -> Option<(Region, i64)> {
        let Expression::Local(name) = value.value else { return None };
        self.pointers.get(name).copied()
    }

    fn result_of(&self, operation: &'a Operation<'a>) -> Option<(Region, i64)> {
        match operation {
            Operation::Cast(_, value, _) | Operation::Freeze(value) => self.pointer(value),
            Operation::ElementPointer { ty, base, indices } => {
                let (region, offset) = self.pointer(base)?;
                Some((region, offset.wrapping_add(pointer::steps(ty, indices)?.constant)))
            }
            Operation::Load(_, pointer, _) => {
                let (region, offset) = self.pointer(pointer)?;
                Some((region.behind(offset)?, 0))
            }
            // The same load or sum, made on each way in.
            Operation::Phi(_, incoming) => {
                let mut found = incoming.values().filter_map(|value| self.pointer(value));
                found.next().filter(|first| found.all(|other| other == *first))
            }
            _ => (operation.called()? == "llvm.amdgcn.implicitarg.ptr")
                .then_some((Region::ImplicitArguments, 0)),
        }
    }

    fn is_grid_arrival(&self, operation: &Operation) -> bool {
        match operation {
            Operation::Update(_, [pointer, _], _) => {
                self.pointer(pointer).is_some_and(|(region, _)| region == Region::Grid)
            }
            _ => operation.called() == Some("llvm.amdgcn.ds.gws.barrier"),
        }
    }

    /// One thread arrives for its workgroup, between two barriers of the workgroup.
    fn find_grid_barriers(&mut self, blocks: &'a [syntax::Block<'a>]) {
        let arrives =
            |block: &&syntax::Block| block.body.iter().any(|it| self.is_grid_arrival(&it.kind));
        let arrivals = Vec::from_iter(blocks.iter().filter(arrives));
        if arrivals.is_empty() {
            return;
        }
        let by_label: HashMap<_, _> = blocks.iter().map(|it| (&*it.label, it)).collect();
        for (is_forward, last_half) in [(true, ".wait"), (false, ".signal")] {
            let mut neighbours = HashMap::<&str, Vec<&str>>::new();
            for block in blocks {
                for next in block.end.kind.successors() {
                    let (from, to) =
                        if is_forward { (&*block.label, next) } else { (next, &*block.label) };
                    neighbours.entry(from).or_default().push(to);
                }
            }
            let starts = arrivals.iter().filter_map(|it| neighbours.remove(&*it.label));
            let mut unvisited = Vec::from_iter(starts.flatten());
            while let Some(label) = unvisited.pop() {
                let mut barriers =
                    Vec::from_iter(by_label.get(label).into_iter().flat_map(|block| {
                        block.body.iter().filter_map(|it| {
                            Some((
                                it.kind.called()?.strip_prefix("llvm.amdgcn.s.barrier")?,
                                it.span.start,
                            ))
                        })
                    }));
                if !is_forward {
                    barriers.reverse();
                }
                match barriers.iter().position(|(half, _)| half.is_empty() || *half == last_half) {
                    Some(last) => {
                        self.grid_barriers.extend(barriers[..=last].iter().map(|it| it.1))
                    }
                    None => unvisited.extend(neighbours.remove(label).unwrap_or_default()),
                }
            }
        }
    }
}

impl<'a> Lowering<'a, '_> {
    /// A call of one of the libraries' functions that talk to the runtime.
    pub(super) fn runtime_call(
        &mut self,
        name: &str,
        call: &'a syntax::Call<'a>,
    ) -> Parsed<Option<Value>> {
        let mut words = Operands::new();
        match (name, call.arguments.len()) {
            ("__assert_fail" | "__assertfail", count) => {
                // The optimiser moves arguments that never vary into the function.
                let message = match call.arguments.first().filter(|_| count == 4) {
                    Some((text, _)) => match self.site(text, Manner::PLAIN)?.place {
                        Place::Memory(address) => Message::InMemory(address),
                        Place::Buffer { .. } => return Err(self.ill_typed()),
                    },
                    None => Message::Text("an `assert` does not hold".into()),
                };
                self.builder.emit(Op::Assert { condition: ZERO, message });
            }
            ("__ockl_grid_sync", 0) => self.grid_barrier()?,
            ("__ockl_hostcall_preview", 9) | ("__ockl_hostcall_internal", 10) => {
                let (service, packet) = call.arguments.split_at(call.arguments.len() - 8);
                for (word, _) in packet {
                    words.extend(self.value(word)?.words);
                }
                self.require(words.len() == PACKET_WORDS)?;
                let service = self.value(&service[service.len() - 1].0)?;
                self.check_service(&service)?;
                self.builder.emit(Op::Print(Printing::Packet(words.clone())));
                words = self.answer(&words);
            }
            _ => return Ok(None),
        }
        Ok(Some(Value::new(&call.result, words)))
    }

    fn check_service(&self, service: &Value) -> Parsed<()> {
        match service.words.first() {
            Some(Operand::Constant(PRINTF_SERVICE) | Operand::Reg(_)) => Ok(()),
            _ => Err(self.error("of the calls to the host, only `printf` is modelled")),
        }
    }

    fn answer(&mut self, packet: &[Operand]) -> Operands {
        [self.word(And, packet[0], !BEGINS_OR_ENDS), packet[1]][..].into()
    }

    /// An access to the runtime's memory.
    pub(super) fn runtime_access(&mut self, operation: &'a Operation<'a>) -> Parsed<Option<Value>> {
        let pointer = match operation {
            Operation::Load(_, pointer, _)
            | Operation::Store([_, pointer], _)
            | Operation::Update(_, [pointer, _], _)
            | Operation::CompareExchange([pointer, ..], _) => pointer,
            Operation::Call(call)
                if operation.called().is_some_and(|it| it.starts_with("llvm.memset")) =>
            {
                let Some((pointer, _)) = call.arguments.first() else { return Ok(None) };
                pointer
            }
            _ => return Ok(None),
        };
        let Some((region, offset)) = self.runtime.pointer(pointer) else { return Ok(None) };
        let nothing = Value::filled(&Ty::Void, ZERO);
        Ok(Some(match (region, operation) {
            // The library takes its workgroup for the last of one, once the real barrier is over.
            (Region::Grid, Operation::Load(ty, ..)) if offset == 32 || offset == 40 => {
                Value::new(ty, [1.into()][..].into())
            }
            (Region::Grid, Operation::Update(_, [_, added], _)) if offset == 32 => {
                if added.literal() == Some(1) {
                    self.arrive_for_workgroup()?;
                }
                Value::filled(&added.ty, ZERO)
            }
            (Region::Grid, _) => {
                return Err(self.error("a barrier among several devices' grids is not modelled"));
            }
            (Region::Packet, Operation::Load(ty, ..)) => {
                let words: Operands = self.packet().0.into_iter().map(Operand::from).collect();
                let answer = if offset == 0 { self.answer(&words) } else { Operands::new() };
                let copy = |word| self.compute(Arith::Move, &[&[word]])[0];
                Value::new(ty, answer.into_iter().map(copy).collect())
            }
            (Region::Packet, Operation::Store([value, _], _)) => {
                let words = self.value(value)?.words;
                self.fill_packet(offset, &words).map(|()| nothing)?
            }
            (Region::Packet, Operation::Call(call)) => {
                let literal = |index: usize| call.arguments.get(index)?.0.literal();
                let bytes = literal(2).filter(|it| literal(1) == Some(0) && (0..=64).contains(it));
                let bytes = bytes.ok_or_else(|| self.ill_typed())?;
                self.fill_packet(offset, &vec![ZERO; bytes as usize / 4]).map(|()| nothing)?
            }
            (Region::Header, Operation::Store([value, _], _)) if offset == 16 => {
                self.value(value).and_then(|service| self.check_service(&service))?;
                nothing
            }
            (_, Operation::Load(ty, ..) | Operation::Update(_, [_, Typed { ty, .. }], _)) => {
                Value::filled(ty, ZERO)
            }
            (_, Operation::CompareExchange([_, expected, _], _)) => {
                let Value { ty, mut words } = self.value(expected)?;
                words.push(1.into());
                Value::new(&Ty::structure(vec![ty, Ty::BOOL], false), words)
            }
            _ => nothing,
        }))
    }

    fn packet(&mut self) -> (Regs, Reg) {
        let packet = self.runtime.packet.clone().unwrap_or_else(|| {
            let (words, filled) = (self.builder.new_regs(PACKET_WORDS), self.builder.new_reg());
            self.in_prologue(|this| this.builder.assign(&[filled], &[ZERO]));
            (words, filled)
        });
        self.runtime.packet.insert(packet).clone()
    }

    /// The packet goes as soon as it is full, in whatever order the compiler has put the stores.
    fn fill_packet(&mut self, offset: i64, words: &[Operand]) -> Parsed<()> {
        let (packet, filled) = self.packet();
        let first = offset.rem_euclid(4 * PACKET_WORDS as i64) as usize / 4;
        self.require(first + words.len() <= PACKET_WORDS)?;
        self.builder.assign(&packet[first..], words);
        let mask = self.word(Or, filled, ((1u32 << words.len()) - 1) << first);
        let is_full = self.test(Comparison::EQ, mask, (1u32 << PACKET_WORDS) - 1);
        let packet = Printing::Packet(packet.into_iter().map(Operand::from).collect());
        self.guarded(is_full, |this| this.builder.emit(Op::Print(packet)));
        let mask = self.choose(is_full, ZERO, mask);
        self.builder.assign(&[filled], &[mask]);
        Ok(())
    }

    fn device_fence(&mut self) {
        self.builder.emit(Op::Fence(Fence::new(Order::AcqRel, Scope::Device)));
    }

    /// The library's barriers are bare, but what it promises needs them to order memory.
    pub fn is_in_grid_barrier(&self) -> bool {
        self.runtime.grid_barriers.contains(&self.builder.origin.span().start)
    }

    fn grid_barrier(&mut self) -> Parsed<()> {
        self.runtime.grid_barriers.insert(self.builder.origin.span().start);
        self.workgroup_barrier(Half::Both)?;
        let is_first = self.is_origin(Special::ThreadId);
        let [arrive, done] = [(); 2].map(|()| self.builder.new_block());
        self.builder.terminate(Terminator::Branch {
            condition: is_first,
            then: arrive,
            otherwise: done,
        });
        self.builder.block = arrive;
        self.arrive_for_workgroup()?;
        self.builder.terminate(Terminator::Jump(done));
        self.builder.block = done;
        self.workgroup_barrier(Half::Both)
    }

    fn is_origin(&mut self, id: fn(u8) -> Special) -> Operand {
        let ids = [0, 1, 2].map(|axis| self.builder.special(id(axis)));
        let any = ids.into_iter().fold(ZERO, |any, id| self.word(Or, any, id));
        self.test(Comparison::EQ, any, ZERO)
    }

    /// Each round adds 2^31 to a counter in the launch's workspace, so its top bit flips.
    pub fn arrive_for_workgroup(&mut self) -> Parsed<()> {
        let workspace = [0, 1].map(|word| self.builder.special(Special::Workspace(word)));
        let condition = self.word(Or, workspace[0], workspace[1]);
        let message =
            Message::Text("a barrier of the whole grid needs a cooperative launch".into());
        self.builder.emit(Op::Assert { condition, message });
        let sizes = [0, 1, 2].map(|axis| self.builder.special(Special::GridDim(axis)));
        let count =
            sizes.into_iter().fold(1.into(), |all: Operand, size| self.word(Mul, all, size));
        let (is_first, rest) =
            (self.is_origin(Special::CtaId), self.word(Sub, 0x8000_0001u32, count));
        let share = Value::filled(&Ty::WORD, self.choose(is_first, rest, 1));
        let site = Site {
            place: Place::Memory(Address::new(Space::Global, &workspace, 4)),
            manner: Manner { order: Order::Relaxed, scope: Scope::Device, ..Manner::PLAIN },
        };
        self.device_fence();
        let before = self.update("add", &share, &site)?.words[0];
        let [poll, done] = [(); 2].map(|()| self.builder.new_block());
        self.builder.terminate(Terminator::Jump(poll));
        self.builder.block = poll;
        let now = self.load(&Ty::WORD, &site)?.words[0];
        let changed = self.word(Xor, before, now);
        let condition = self.word(ShiftRight, changed, 31);
        self.builder.terminate(Terminator::Branch { condition, then: done, otherwise: poll });
        self.builder.block = done;
        self.device_fence();
        Ok(())
    }
}
