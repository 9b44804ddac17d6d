//! A kernel that is read and decoded once, and launched many times.

use std::path::Path;
use std::sync::{Arc, Mutex};

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use warpsift::ir::{Corners, FunctionId, InputError, Job, Module, Program, TensorMap};
use warpsift::launch::{self, Call, Number, add_launch, find_kernel};
use warpsift::sim::Simulator;
use warpsift::{Input, Loader};

use crate::memory::{self, Allocation, Place};
use crate::raise;

#[pyclass(frozen, module = "warpsift._native")]
pub struct Kernel {
    /// Holds only the module's own variables, as they are when it is loaded.
    empty: Job,
    module: Arc<Module>,
    function: FunctionId,
    pub simulator: Mutex<Simulator>,
}

#[derive(FromPyObject)]
pub struct Launch {
    pub file: String,
    pub case: String,
    grid: [u32; 3],
    block: Option<[u32; 3]>,
    cluster: Option<[u32; 3]>,
    shared_bytes: u32,
    cooperative: bool,
    pub allocations: Vec<Allocation>,
    arguments: Vec<Argument>,
}

enum Argument {
    Number(Number),
    Bytes(PyBackedBytes),
    Pointer(Pointer),
    Map(Box<Map>),
}

/// An allocation's index, and an offset in it.
type Pointer = (usize, i64);

/// Lists start at the innermost dimension.
#[derive(FromPyObject)]
struct Map {
    base: Pointer,
    element_code: usize,
    dims: Vec<u32>,
    strides: Vec<u64>,
    r#box: Vec<u32>,
    swizzle: u32,
    fills_with_nan: bool,
    element_strides: Vec<u32>,
    corners: Option<(Vec<i16>, Vec<i16>)>,
}

impl FromPyObject<'_, '_> for Argument {
    type Error = PyErr;

    /// A derived one would make an exception for each form that it tries, on every call.
    fn extract(value: Borrowed<PyAny>) -> PyResult<Self> {
        use pyo3::types::{PyBytes, PyFloat, PyInt, PyTuple};
        Ok(match value {
            _ if value.is_instance_of::<PyInt>() => Self::Number(Number::Integer(value.extract()?)),
            _ if value.is_instance_of::<PyFloat>() => Self::Number(Number::Float(value.extract()?)),
            _ if value.is_instance_of::<PyBytes>() => Self::Bytes(value.extract()?),
            _ if value.is_instance_of::<PyTuple>() => Self::Pointer(value.extract()?),
            _ => Self::Map(Box::new(value.extract()?)),
        })
    }
}

impl Kernel {
    pub fn read(py: Python, loader: &Loader, file: &str, text: Option<&str>) -> PyResult<Self> {
        let input = text.map(|text| Input::new(file, text));
        let (mut program, target) =
            py.detach(|| loader.code(file, input.as_ref())).map_err(raise)?;
        let function = chosen(&program, loader.first_look.kernel.as_deref()).map_err(raise)?;
        find_sources(py, &mut program)?;
        let mut empty = Job::new(target);
        let module = empty.add_module(program);
        Ok(Kernel { empty, module, function, simulator: Mutex::default() })
    }

    /// The job of one launch, and where each of its allocations went.
    pub fn job(&self, py: Python, launch: &Launch) -> PyResult<(Job, Vec<Place>)> {
        let mut job = self.empty.clone();
        let places = memory::add_buffers(py, &mut job, &launch.allocations)?;
        let address = |(allocation, offset): Pointer| {
            let Place { buffer, offset: start } = places[allocation];
            (job.buffers[buffer].address + start as u64).wrapping_add_signed(offset)
        };
        let argument = |argument: &Argument| match argument {
            Argument::Number(number) => Ok(launch::Argument::Number(*number)),
            Argument::Bytes(bytes) => Ok(launch::Argument::Bytes(bytes.to_vec())),
            Argument::Pointer(pointer) => Ok(launch::Argument::Address(address(*pointer))),
            Argument::Map(map) => map.encode(address(map.base)).map(launch::Argument::Bytes),
        };
        let compiled = self.module.program.function(self.function).kernel.as_ref();
        let block = launch.block.or_else(|| compiled?.required_block).ok_or_else(|| {
            raise(InputError::new("the kernel does not fix its block, so `block` must be given"))
        })?;
        let arguments: Result<_, _> = launch.arguments.iter().map(argument).collect();
        let Launch { grid, cluster, shared_bytes, cooperative, .. } = *launch;
        let arguments = arguments.map_err(raise)?;
        let call = Call { grid, block, cluster, shared_bytes, cooperative, arguments };
        add_launch(&mut job, &self.module, self.function, &call).map_err(raise)?;
        Ok((job, places))
    }
}

fn chosen(program: &Program, name: Option<&str>) -> Result<FunctionId, InputError> {
    match (name, &Vec::from_iter(program.kernels())[..]) {
        (Some(name), _) => find_kernel(program, name),
        (None, [(only, _)]) => Ok(*only),
        (None, all) => {
            let names = Vec::from_iter(all.iter().map(|(_, kernel)| kernel.name.as_str()));
            let count = launch::counted(all.len() as u64, "kernel");
            Err(InputError::new(format!("the code has {count}, so `kernel` must name one"))
                .with_help(format!("its kernels are [{}]", names.join(", "))))
        }
    }
}

/// Shortens paths under the current folder, which code scanning needs, and takes from Python the
/// sources that are in no file, such as a notebook's cells.
fn find_sources(py: Python, program: &mut Program) -> PyResult<()> {
    let folder = std::env::current_dir()?;
    for file in program.sources.files.iter_mut().skip(1) {
        if file.text.is_none() {
            let lines = py.import("linecache")?.call_method1("getlines", (&file.path,))?;
            let text = lines.extract::<Vec<String>>()?.concat();
            file.text = (!text.is_empty()).then(|| text.into());
        }
        if let Ok(shorter) = Path::new(&file.path).strip_prefix(&folder) {
            file.path = shorter.display().to_string();
        }
    }
    Ok(())
}

impl Map {
    fn encode(&self, address: u64) -> Result<Vec<u8>, InputError> {
        let code = self.element_code;
        let corner = |axes: &[i16]| std::array::from_fn(|at| axes.get(at).copied().unwrap_or(0));
        let padded = |axes: &[u32]| std::array::from_fn(|at| axes.get(at).copied().unwrap_or(1));
        let map = TensorMap {
            address,
            rank: self.dims.len(),
            dims: padded(&self.dims),
            strides: std::array::from_fn(|at| self.strides.get(at).copied().unwrap_or(0)),
            box_dims: padded(&self.r#box),
            element_strides: padded(&self.element_strides),
            im2col: self
                .corners
                .as_ref()
                .map(|(lower, upper)| Corners { lower: corner(lower), upper: corner(upper) }),
            swizzle_bytes: self.swizzle,
            fills_with_nan: self.fills_with_nan,
            ..TensorMap::default()
        };
        let map = map.with_element_code(code).ok_or_else(|| {
            InputError::new(format!("a tensor map with element type {code} is not modelled"))
        })?;
        Ok(map.encode().to_vec())
    }
}
