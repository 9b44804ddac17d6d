//! How a kernel seems to use each parameter, for making up its value or the memory behind it.
//!
//! This is a guess that ignores control flow, and takes all shared and local memory as one cell.
//! It only chooses inputs: no verdict rests on it.

use warpsift_ir::{
    Access, Address, Arith, Function, IntegerOp, Op, Operand, Order, Parameter, Reg, Space,
    Special, Type, Use,
};

/// Enough for a value to come round nested loops.
const PASSES: usize = 4;

#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub is_read: bool,
    /// It takes atomics or volatile accesses, or is handed to a call: it may be a counter or a lock.
    pub may_synchronise: bool,
    /// Its values choose where a plain store to global memory goes.
    pub scatters: bool,
    /// They choose a place there that is read and then written.
    pub updates: bool,
    /// Its values go into some address.
    pub indexes: bool,
    /// A number that bounds a thread's index, or goes into a global address.
    pub is_extent: bool,
    /// A number that is compared, as the bound of a loop is.
    pub is_compared: bool,
    /// The parameters whose values choose where it is read.
    read_by: u64,
    element_bytes: Option<u8>,
    float: Option<Type>,
}

#[derive(Default)]
pub struct Survey {
    /// One for each parameter.
    pub usages: Vec<Usage>,
    /// Whether the index along y, and along z, goes into an address other than as part of a linear
    /// index, for which one axis does as well.
    pub thread_axes: [bool; 2],
    pub cta_axes: [bool; 2],
    /// Each of those goes into the address of every store to global memory.
    pub stores_have_every_axis: bool,
}

impl Usage {
    pub fn element(&self) -> Type {
        let unsigned = match self.element_bytes {
            Some(1) => Type::U8,
            Some(2) => Type::U16,
            Some(8) => Type::U64,
            _ => Type::U32,
        };
        self.float.filter(|_| !self.indexes).unwrap_or(unsigned)
    }
}

/// Sets of parameters, one bit each, that a word comes from.
#[derive(Clone, Copy, Default)]
struct Flow {
    points_into: u64,
    computed_from: u64,
    /// It is still as it was loaded.
    copied_from: u64,
    /// The parameters that are numbers.
    numbers: u64,
    has_thread_index: bool,
    /// One bit for each axis: of the thread's and of the CTA's index, and of the block's and of the
    /// grid's extent.
    indices: [u8; 2],
    extents: [u8; 2],
    float: Option<Type>,
}

impl Flow {
    fn join(self, other: Flow) -> Flow {
        Flow {
            points_into: self.points_into | other.points_into,
            computed_from: self.computed_from | other.computed_from,
            copied_from: self.copied_from | other.copied_from,
            numbers: self.numbers | other.numbers,
            has_thread_index: self.has_thread_index || other.has_thread_index,
            indices: [0, 1].map(|level| self.indices[level] | other.indices[level]),
            extents: [0, 1].map(|level| self.extents[level] | other.extents[level]),
            float: self.float.or(other.float),
        }
    }
}

struct Tracer<'a> {
    parameters: &'a [Parameter],
    usages: Vec<Usage>,
    registers: Vec<Flow>,
    scratch: Flow,
    /// All that goes into addresses.
    addresses: Flow,
    /// The indices that go into the addresses of all stores to global memory.
    stored_indices: [u8; 2],
}

pub fn of(kernel: &Function, parameters: &[Parameter]) -> Survey {
    let mut tracer = Tracer {
        parameters,
        usages: vec![Usage::default(); parameters.len()],
        registers: vec![Flow::default(); kernel.register_count as usize],
        scratch: Flow::default(),
        addresses: Flow::default(),
        stored_indices: [0; 2],
    };
    let instructions = kernel.blocks.iter().flat_map(|block| &block.instructions);
    let mut ops: Vec<Op> = instructions.map(|instruction| instruction.op.clone()).collect();
    for _ in 0..PASSES {
        tracer.stored_indices = [u8::MAX; 2];
        ops.iter_mut().for_each(|op| tracer.trace(op));
    }
    let [thread_axes, cta_axes] =
        tracer.addresses.indices.map(|axes| [1, 2].map(|axis| axes >> axis & 1 == 1));
    let lacks = |level: usize| tracer.addresses.indices[level] & !tracer.stored_indices[level] > 1;
    let stores_have_every_axis = !lacks(0) && !lacks(1);
    Survey { usages: tracer.usages, thread_axes, cta_axes, stores_have_every_axis }
}

/// The float types that an operation reads and writes.
fn floats(op: Arith) -> [Option<Type>; 2] {
    let types = match op {
        Arith::Float(_, ty, _) => [Some(ty), Some(ty)],
        Arith::Compare { ty, .. } => [Some(ty), None],
        Arith::Convert { from, to, .. } => [Some(from), Some(to)],
        _ => [None, None],
    };
    types.map(|ty| ty.filter(|ty| ty.is_float()))
}

impl Tracer<'_> {
    fn read<'o>(&self, operands: impl IntoIterator<Item = &'o Operand>) -> Flow {
        operands.into_iter().fold(Flow::default(), |flow, operand| match operand {
            Operand::Reg(reg) => flow.join(self.registers[reg.0 as usize]),
            _ => flow,
        })
    }

    fn write(&mut self, outputs: &[Reg], flow: Flow) {
        for reg in outputs {
            let held = &mut self.registers[reg.0 as usize];
            *held = held.join(flow);
        }
    }

    fn note(&mut self, parameters: u64, change: impl Fn(&mut Usage)) {
        let usages = self.usages.iter_mut().zip(0..u64::BITS);
        usages.filter(|(_, bit)| parameters >> bit & 1 == 1).for_each(|(usage, _)| change(usage));
    }

    fn access(&mut self, access: &Access) -> Flow {
        let address = self.read([&access.address.low, &access.address.high]);
        self.addresses = self.addresses.join(address);
        self.note(address.computed_from, |usage| usage.indexes = true);
        self.note(address.numbers, |usage| usage.is_extent |= address.points_into != 0);
        self.note(address.points_into, |usage| {
            usage.may_synchronise |= access.volatile || access.order != Order::Weak;
            usage.element_bytes.get_or_insert(access.element_bytes);
        });
        address
    }

    fn parameter_at(&self, address: &Address) -> Flow {
        let base = if let Operand::Constant(base) = address.low { base } else { 0 };
        let at = base.wrapping_add_signed(address.offset) as usize;
        let found = self.parameters.iter().zip(0..u64::BITS).find(|(p, _)| p.bytes.contains(&at));
        match found {
            Some((parameter, bit)) if parameter.is_pointer => {
                Flow { points_into: 1 << bit, ..Flow::default() }
            }
            Some((_, bit)) => Flow { numbers: 1 << bit, ..Flow::default() },
            None => Flow::default(),
        }
    }

    fn compute(&mut self, op: Arith, inputs: Flow) -> Flow {
        let [reads, writes] = floats(op);
        self.note(inputs.copied_from, |usage| usage.float = usage.float.or(reads));
        if matches!(op, Arith::Compare { .. }) {
            self.note(inputs.numbers, |usage| {
                (usage.is_compared, usage.is_extent) =
                    (true, usage.is_extent || inputs.has_thread_index)
            });
        }
        match op {
            Arith::Move | Arith::Select | Arith::PermuteBytes => inputs,
            _ => Flow { copied_from: 0, float: writes, ..inputs },
        }
    }

    /// An index that is multiplied by its own level's width is part of a linear index.
    fn inputs(&self, op: Arith, inputs: &[Operand]) -> Flow {
        use IntegerOp::*;
        let Arith::Integer(Mul | MulAdd | MulWide | MulAddWide, ty) = op else {
            return self.read(inputs);
        };
        let (factors, added) = inputs.split_at(2 * ty.words());
        let mut product = self.read(factors);
        for factor in factors.chunks(ty.words()).map(|words| self.read(words)) {
            match factor.extents.map(|axes| axes & 1 == 1) {
                _ if factor.has_thread_index => {}
                [true, false] => product.indices[0] = 0,
                [false, true] => product.indices[1] = 0,
                _ => {}
            }
        }
        product.join(self.read(added))
    }

    fn trace(&mut self, op: &mut Op) {
        match op {
            Op::Load { access, outputs } if access.address.space == Space::Param => {
                self.write(outputs, self.parameter_at(&access.address));
            }
            Op::Load { access, outputs } => {
                let Flow { points_into: from, computed_from: keys, .. } = self.access(access);
                self.note(from, |usage| {
                    (usage.is_read, usage.read_by) = (true, usage.read_by | keys)
                });
                let loaded = Flow { computed_from: from, copied_from: from, ..Flow::default() };
                self.write(outputs, if from == 0 { self.scratch } else { loaded });
            }
            Op::Store { access, inputs } => self.store(access, self.read(&*inputs)),
            Op::Atomic(atomic) => {
                let into = self.access(&atomic.access).points_into;
                let float = Some(atomic.ty).filter(|ty| ty.is_float());
                self.note(into, |usage| usage.float = usage.float.or(float));
            }
            Op::Compute { op, inputs, outputs } => {
                let flow = self.compute(*op, self.inputs(*op, inputs));
                self.write(outputs, flow);
            }
            Op::Special { which, output } => {
                let (indices, extents) = match *which {
                    Special::ThreadId(axis) => ([1 << axis, 0], [0; 2]),
                    Special::CtaId(axis) => ([0, 1 << axis], [0; 2]),
                    Special::BlockDim(axis) => ([0; 2], [1 << axis, 0]),
                    Special::GridDim(axis) => ([0; 2], [0, 1 << axis]),
                    _ => return,
                };
                let has_thread_index = indices != [0; 2];
                self.write(
                    &[*output],
                    Flow { has_thread_index, indices, extents, ..Flow::default() },
                );
            }
            Op::Collective(collective) => {
                self.write(&collective.outputs, self.read(collective.inputs.first()));
            }
            Op::Call { arguments, .. } => {
                self.note(self.read(&*arguments).points_into, |usage| usage.may_synchronise = true);
            }
            _ => {
                let (mut inputs, mut outputs) = (Vec::new(), Vec::new());
                op.visit_words(|word| match word {
                    Use::Read(operand) => inputs.push(*operand),
                    Use::Write(reg) => outputs.push(*reg),
                });
                self.write(&outputs, self.read(&inputs));
            }
        }
    }

    fn store(&mut self, access: &Access, value: Flow) {
        let address = self.access(access);
        if address.points_into == 0 {
            self.scratch = self.scratch.join(value);
            return;
        }
        self.note(address.computed_from, |usage| usage.scatters = true);
        self.stored_indices =
            [0, 1].map(|level| self.stored_indices[level] & address.indices[level]);
        let written = self.usages.iter().zip(0..u64::BITS);
        let written = written.filter(|(_, bit)| address.points_into >> bit & 1 == 1);
        let read_by = written.fold(0, |keys, (usage, _)| keys | usage.read_by);
        self.note(address.computed_from & read_by, |usage| usage.updates = true);
        let float = value.float.filter(|ty| ty.bytes() == access.element_bytes.into());
        self.note(address.points_into, |usage| usage.float = usage.float.or(float));
    }
}
