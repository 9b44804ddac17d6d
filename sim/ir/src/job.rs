//! What to run: buffers, launches, and what the buffers must hold at the end.

use std::sync::Arc;

use crate::description::{Description, Title};
use crate::{ByteMask, Excerpt, FunctionId, Program, Target, Type, VariableId, address};

#[derive(Clone, Debug)]
pub struct Job {
    pub target: Arc<Target>,
    pub buffers: Vec<Buffer>,
    pub launches: Vec<Launch>,
    pub expectations: Vec<Expectation>,
}

/// An allocation of global memory.
#[derive(Clone, Debug)]
pub struct Buffer {
    pub name: String,
    /// Buffers never overlap, but may lie anywhere and in any order.
    pub address: u64,
    pub element: Type,
    pub bytes: Vec<u8>,
    /// One bit for each byte, set where nothing has written it. `None` when all are written.
    pub unwritten: Option<ByteMask>,
    /// Every access to it is out of bounds.
    pub freed: bool,
    pub description: Description,
}

/// A program whose global variables have addresses.
#[derive(Debug)]
pub struct Module {
    pub program: Program,
    /// By variable; 0 for those of other spaces.
    pub addresses: Vec<u64>,
}

#[derive(Clone, Debug)]
pub struct Launch {
    pub module: Arc<Module>,
    pub kernel: FunctionId,
    /// In CTAs.
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub cluster: [u32; 3],
    pub dynamic_shared_bytes: u32,
    pub arguments: Vec<u8>,
    pub cooperative: bool,
    /// The address of a cooperative launch's eight zeroed bytes, or 0 (F5).
    pub workspace: u64,
    /// It follows the earlier launches on this stream.
    pub stream: u32,
    /// It also follows these earlier launches, by index.
    pub after: Vec<usize>,
    /// It may start once the launch before it on its stream lets it (A17).
    pub dependent: bool,
    /// Launches on different devices share only the system scope.
    pub device: u32,
    /// It stands for a copy, so the unwritten bytes that it stores stay unwritten (R3).
    pub is_copy: bool,
    /// Where it was written, for an error to point at.
    pub written_at: Option<Excerpt>,
    pub title: Title,
}

#[derive(Clone, Debug)]
pub struct Expectation {
    pub buffer: usize,
    pub bytes: Vec<u8>,
    /// `None` asks for equal bits (R5).
    pub tolerance: Option<Tolerance>,
}

#[derive(Clone, Copy, Debug)]
pub struct Tolerance {
    pub relative: f64,
    pub absolute: f64,
}

impl Buffer {
    pub fn mark_unwritten(&mut self) {
        self.unwritten = Some(ByteMask::repeat(true, self.bytes.len()));
    }
}

impl Launch {
    /// An ordinary launch on stream 0.
    pub fn new(module: Arc<Module>, kernel: FunctionId, grid: [u32; 3], block: [u32; 3]) -> Self {
        let attributes = module.program.function(kernel).kernel.as_ref();
        Launch {
            cluster: attributes.and_then(|kernel| kernel.required_cluster).unwrap_or([1; 3]),
            module,
            kernel,
            grid,
            block,
            dynamic_shared_bytes: 0,
            arguments: Vec::new(),
            cooperative: false,
            workspace: 0,
            stream: 0,
            after: Vec::new(),
            dependent: false,
            device: 0,
            is_copy: false,
            written_at: None,
            title: Title::Position,
        }
    }
}

impl Job {
    pub fn new(target: Arc<Target>) -> Self {
        Job { target, buffers: Vec::new(), launches: Vec::new(), expectations: Vec::new() }
    }

    /// Adds a buffer at the next default address.
    pub fn add_buffer(&mut self, name: &str, element: Type, bytes: Vec<u8>) -> &mut Buffer {
        let address = address::of_buffer(self.buffers.len());
        self.buffers.push_mut(Buffer {
            name: name.to_owned(),
            address,
            element,
            bytes,
            unwritten: None,
            freed: false,
            description: Description::default(),
        })
    }

    /// Gives each global variable of a program a buffer.
    pub fn add_module(&mut self, program: Program) -> Arc<Module> {
        let module = Module::new(program, self.buffers.len());
        module.program.globals().for_each(|id| self.add_variable(&module, id));
        Arc::new(module)
    }

    /// Adds the buffer of a global variable, which must be the next that its module counts on.
    pub fn add_variable(&mut self, module: &Module, id: VariableId) {
        let variable = module.program.variable(id);
        let (element, bytes) = (variable.element, variable.initial_bytes(&module.addresses));
        let buffer = self.add_buffer(&variable.name, element.unwrap_or(Type::U8), bytes);
        buffer.description = variable.description();
        if variable.initial.is_none() {
            buffer.mark_unwritten();
        }
    }
}

impl Module {
    /// Its global variables are a job's buffers from this index on.
    pub fn new(program: Program, first_buffer: usize) -> Self {
        let mut addresses = vec![0; program.variables.len()];
        for (index, id) in (first_buffer..).zip(program.globals()) {
            addresses[id.0 as usize] = address::of_buffer(index);
        }
        Module { program, addresses }
    }
}

/// How many places a shape has.
pub fn volume(dims: [u32; 3]) -> u64 {
    dims.iter().fold(1, |product: u64, &dim| product.saturating_mul(dim.into()))
}

/// The coordinates of a linear index, x first.
#[inline]
pub fn coordinates(index: u32, dims: [u32; 3]) -> [u32; 3] {
    [index % dims[0], index / dims[0] % dims[1], index / dims[0] / dims[1]]
}
