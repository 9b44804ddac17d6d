//! Accesses, fences and barriers of a lane. Each aligned 32-bit word is one location.

use warpsift_ir::address::{LOCAL_WINDOW, RANK_SHIFT, SHARED_OFFSET_MASK, SHARED_WINDOW};
use warpsift_ir::{
    self as ir, AtomicOp, Half, OnExit, Order, Participants, Scope, Space, Spaces, Type,
};
use warpsift_models::litmus::{Access, Address, Barrier, Label, Location, Op, Tag, Test, Value};

use super::lane::{Lane, cluster_of};
use crate::cursor::Parsed;
use crate::litmus::lower::ATOMICS;
use warpsift_models::cat::library::model_for;

/// A CTA's barriers have their numbers as instances. These two are apart from them.
const WARP_BARRIER: i32 = -1;
const CLUSTER_BARRIER: i32 = -2;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Word {
    Global(u64),
    Shared { launch: usize, cluster: u32, rank: u32, offset: u32 },
    Local { launch: usize, cta: u32, thread: u32, offset: u32 },
}

fn element_name(name: &str, offset: usize, bytes: usize) -> String {
    if bytes == 4 { name.to_owned() } else { format!("{name}[{}]", offset / 4) }
}

impl<'a> Lane<'_, 'a> {
    pub fn memory_instruction(&mut self, op: &ir::Op) -> Parsed<()> {
        match op {
            ir::Op::AddressOf { variable, outputs } => {
                let words = self.address_of(variable.0 as usize);
                outputs
                    .iter()
                    .zip(words)
                    .for_each(|(&reg, it)| self.assign(reg, Value::Constant(it as i32)));
            }
            ir::Op::Load { access, outputs } => {
                for (access, &reg) in self.accesses(access)?.into_iter().zip(outputs) {
                    let to = self.output(reg);
                    self.emit(Op::Load { to, access });
                }
            }
            ir::Op::Store { access, inputs } => {
                for (access, &input) in self.accesses(access)?.into_iter().zip(inputs) {
                    let value = self.value(input);
                    self.emit(Op::Store { access, value });
                }
            }
            ir::Op::Atomic(atomic) => self.atomic(atomic)?,
            // By the letter of the model, what only the hardware promises orders nothing (G12).
            ir::Op::Fence(fence) if fence.assumed.is_some() => {}
            ir::Op::Fence(fence) if !fence.barrier_init_only => {
                let label = self.fence_label(fence.order, fence.scope, fence.spaces)?;
                self.emit(Op::Fence(label.with_if(fence.one_space, Tag::OneSpace)));
            }
            ir::Op::Barrier(barrier) if barrier.vote.is_none() => self.barrier(barrier)?,
            ir::Op::Barrier(_) | ir::Op::Collective(_) => {
                return Err(self.uncovered("exchanges between lanes"));
            }
            ir::Op::Print(_) => return Err(self.uncovered("printing")),
            _ => return Err(self.uncovered("mbarriers, or asynchronous and matrix operations")),
        }
        Ok(())
    }

    /// The variables of a space, each with its offset there.
    fn layout(
        &self,
        space: Space,
    ) -> impl Iterator<Item = (usize, u32, &'a ir::Variable)> + use<'a> {
        let variables = self.launch.module.program.variables.iter().enumerate();
        variables.filter(move |(_, it)| it.space == space).scan(
            0,
            |end: &mut usize, (index, variable)| {
                let start = end.next_multiple_of(variable.align.max(4));
                *end = start + variable.bytes.unwrap_or(0);
                Some((index, start as u32, variable))
            },
        )
    }

    fn address_of(&self, variable: usize) -> [u32; 2] {
        let (module, rank) = (&self.launch.module, cluster_of(self.launch, self.cta).1);
        let space = module.program.variables[variable].space;
        let offset = self.layout(space).find(|it| it.0 == variable).map_or(0, |it| it.1);
        match space {
            Space::Shared => [rank << RANK_SHIFT | offset, SHARED_WINDOW],
            Space::Local => [offset, LOCAL_WINDOW],
            _ => [module.addresses[variable] as u32, (module.addresses[variable] >> 32) as u32],
        }
    }

    fn word(&mut self, address: ir::Address, element: u32) -> Parsed<Word> {
        let (low, high) =
            (self.known(address.low, "an address")?, self.known(address.high, "an address")?);
        let whole =
            (u64::from(high) << 32 | u64::from(low)).wrapping_add_signed(i64::from(address.offset));
        let whole = whole.wrapping_add(4 * u64::from(element));
        let (launch, (cluster, own), offset) =
            (self.launch_index, cluster_of(self.launch, self.cta), whole as u32);
        let shared =
            |rank| Word::Shared { launch, cluster, rank, offset: offset & SHARED_OFFSET_MASK };
        Ok(match (address.space, high) {
            (Space::Shared, _) => shared(own),
            (Space::Cluster, _) | (Space::Generic, SHARED_WINDOW) => shared(offset >> RANK_SHIFT),
            (Space::Local, _) | (Space::Generic, LOCAL_WINDOW) => {
                Word::Local { launch, cta: self.cta, thread: self.thread, offset }
            }
            _ => Word::Global(whole),
        })
    }

    /// `None` for a word that is misaligned or in no variable. One never written holds zero.
    fn describe(&self, word: Word) -> Option<Location> {
        let within = |space, offset: u32| {
            let (_, start, variable) = self.layout(space).take_while(|it| it.1 <= offset).last()?;
            let (at, bytes) = ((offset - start) as usize, variable.bytes?);
            (at % 4 == 0 && at + 4 <= bytes).then(|| element_name(&variable.name, at, bytes))
        };
        let (name, initial, tag) = match word {
            Word::Global(address) => self.lifter.job.buffers.iter().find_map(|buffer| {
                let at = address.checked_sub(buffer.address).filter(|at| at % 4 == 0)?;
                let at = usize::try_from(at).ok()?;
                let initial = i32::from_le_bytes(*buffer.bytes.get(at..)?.first_chunk()?);
                Some((element_name(&buffer.name, at, buffer.bytes.len()), initial, Tag::Global))
            })?,
            Word::Shared { cluster, rank, offset, .. }
                if rank < self.launch.cluster.iter().product() =>
            {
                (format!("{}@{}", within(Space::Shared, offset)?, cluster + rank), 0, Tag::Local)
            }
            Word::Shared { .. } => return None,
            Word::Local { offset, .. } => (within(Space::Local, offset)?, 0, Tag::Local),
        };
        Some(Location { name, initial, label: Label::default().with(tag) })
    }

    /// One for each element (P26).
    fn accesses(&mut self, access: &ir::Access) -> Parsed<Vec<Access>> {
        if access.element_bytes != 4 || access.non_coherent {
            return Err(self.uncovered("non-coherent loads, or elements of other than 32 bits"));
        }
        // PTX has no such accesses: compilers put a `fence.sc` before an acquire or a release.
        if access.order == Order::SeqCst && model_for(&self.lifter.job.target) == "ptx" {
            let label = self.fence_label(Order::SeqCst, access.scope, Spaces::ALL)?;
            self.emit(Op::Fence(label));
        }
        let label = Label::access(access.order, access.scope).with(Tag::Generic);
        let label = label.with_if(access.one_space, Tag::OneSpace);
        let element =
            |element| Ok(Access { address: self.location(access.address, element)?, label });
        (0..access.elements.into()).map(element).collect()
    }

    fn location(&mut self, address: ir::Address, element: u32) -> Parsed<Address> {
        let word = self.word(address, element)?;
        let (index, is_new) = self.lifter.words.insert_full(word);
        if index == Test::MAX_LOCATIONS {
            return Err(self.uncovered(&format!("more than {index} locations")));
        }
        if is_new {
            let location = self.describe(word);
            let location = location
                .ok_or_else(|| self.uncovered("an access that is out of bounds or misaligned"))?;
            self.lifter.test.locations.push(location);
        }
        Ok(Address::of(index))
    }

    fn atomic(&mut self, atomic: &ir::Atomic) -> Parsed<()> {
        let is_signless = !matches!(atomic.op, AtomicOp::Min | AtomicOp::Max);
        let fits = atomic.ty == Type::I32 || atomic.ty == Type::U32 && is_signless;
        for (element, mut access) in self.accesses(&atomic.access)?.into_iter().enumerate() {
            let value = self.value(atomic.value[element]);
            let expected = atomic.expected.get(element).map(|&word| self.value(word));
            let old = atomic.old.get(element);
            let to = if let Some(&reg) = old { self.output(reg) } else { self.temporary() };
            access.label = access.label.with_if(old.is_none(), Tag::Reduction);
            let op = match (expected, ATOMICS.iter().find(|(_, op)| *op == atomic.op)) {
                (Some(expected), _) => {
                    Op::CompareExchange { to, access, expected, value, failure: access.label }
                }
                (None, Some(&(operator, _))) if fits => Op::Update { to, access, operator, value },
                _ => return Err(self.uncovered("this atomic operation")),
            };
            self.emit(op);
        }
        Ok(())
    }

    fn fence_label(&self, order: Order, scope: Scope, spaces: Spaces) -> Parsed<Label> {
        if spaces.shared != spaces.global && model_for(&self.lifter.job.target) == "ptx" {
            return Err(self.uncovered("ordering only one address space on this target"));
        }
        let label =
            Label::fence(if spaces == Spaces::NONE { Order::Relaxed } else { order }, scope);
        Ok(label.with_if(spaces.global, Tag::Global).with_if(spaces.shared, Tag::Local))
    }

    fn barrier(&mut self, barrier: &ir::Barrier) -> Parsed<()> {
        let (instance, among, id) = match &barrier.participants {
            Participants::Cta { count: Some(_), .. } => {
                return Err(self.uncovered("a barrier with a count"));
            }
            Participants::Cta { number, .. } => {
                (self.known(*number, "a barrier")? as i32, Scope::Cta, 0)
            }
            Participants::Cluster => (CLUSTER_BARRIER, Scope::Cluster, 0),
            Participants::Warp { members } => {
                // The lowest member tells the groups of one warp apart.
                let words = members.iter().map(|&word| self.known(word, "a barrier"));
                let mask = words
                    .collect::<Parsed<Vec<_>>>()?
                    .iter()
                    .rfold(0, |all, &it| all << 32 | u64::from(it));
                (WARP_BARRIER, Scope::Warp, mask.trailing_zeros() as i32)
            }
        };
        let order = match barrier.half {
            Half::Arrive => Order::Release,
            Half::Wait => Order::Acquire,
            Half::Both => Order::AcqRel,
        };
        let usual = Barrier::new(instance, self.fence_label(order, among, barrier.fences)?);
        let (id, excuses_exit) = (Value::Constant(id), barrier.on_exit == OnExit::Excused);
        self.emit(Op::Barrier(Barrier { among, half: barrier.half, id, excuses_exit, ..usual }));
        Ok(())
    }
}
