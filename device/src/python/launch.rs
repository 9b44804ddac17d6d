//! A launch whose arguments are Python's values.

use std::sync::Arc;

use crate::{Answer, Area, Callers, Device, Handle, KernelLaunch, Kind, Operation, UnitId, Work};
use serde::Deserialize;
use warpsift_ir::{Corners, FunctionId, InputError, Module, Shape, TensorMap, Type};
use warpsift_readers::launch::{self, Call, Number};

use super::PythonHost;
use super::arrays::{Allocation, overlapping, require_room};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Launch {
    unit: UnitId,
    kernel: String,
    pub file: String,
    pub case: String,
    grid: [u32; 3],
    block: Option<[u32; 3]>,
    cluster: Option<[u32; 3]>,
    shared_bytes: u32,
    cooperative: bool,
    dependent: bool,
    /// One that has no address is scratch memory, which nothing has written.
    pub allocations: Vec<Allocation>,
    arguments: Vec<Argument>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Argument {
    Integer(i128),
    /// The bits of an f64, since JSON has no NaN.
    Float(u64),
    Bytes(Vec<u8>),
    Pointer(Pointer),
    Map(Box<Map>),
}

/// An allocation's index, and an offset in it.
type Pointer = (usize, i64);

/// Lists start at the innermost dimension.
#[derive(Deserialize)]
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

impl Launch {
    /// `addresses` has where the kernel finds each allocation.
    pub fn call(
        &self,
        module: &Module,
        kernel: FunctionId,
        addresses: &[u64],
    ) -> Result<Call, InputError> {
        let address = |(index, offset): Pointer| {
            let start =
                addresses.get(index).ok_or_else(|| InputError::new("a pointer has no array"));
            start.map(|start| start.wrapping_add_signed(offset))
        };
        let argument = |argument: &Argument| {
            Ok(match argument {
                Argument::Integer(value) => launch::Argument::Number(Number::Integer(*value)),
                Argument::Float(bits) => {
                    launch::Argument::Number(Number::Float(f64::from_bits(*bits)))
                }
                Argument::Bytes(bytes) => launch::Argument::Bytes(bytes.clone()),
                Argument::Pointer(pointer) => launch::Argument::Address(address(*pointer)?),
                Argument::Map(map) => launch::Argument::Bytes(map.encode(address(map.base)?)?),
            })
        };
        let compiled = module.program.function(kernel).kernel.as_ref();
        let block = self.block.or_else(|| compiled?.required_block).ok_or_else(|| {
            InputError::new("the kernel does not fix its block, so `block` must be given")
        })?;
        let arguments = self.arguments.iter().map(argument).collect::<Result<_, InputError>>()?;
        let Launch { grid, cluster, shared_bytes, cooperative, .. } = *self;
        Ok(Call { grid, block, cluster, shared_bytes, cooperative, arguments })
    }

    /// Memory that the device does not know is lent to it, and then the host waits for the launch.
    pub(super) fn run<H: PythonHost>(&self, device: &mut Device<H>, stream: Handle) -> Answer {
        self.allocations.iter().try_for_each(|it| require_room(it.address, it.bytes, it.bytes))?;
        if !device.host.interpreter().programs.contains_key(&self.unit) {
            Err(InputError::new("the kernel's code was never loaded"))?;
        }
        let (gpu, all) = (device.streams.get(stream)?.gpu, self.allocations.iter().enumerate());
        let is_lent =
            |(_, it): &(_, &Allocation)| it.address != 0 && device.memory.is_pageable(it.address);
        let groups = overlapping(all.filter(is_lent));
        if !groups.is_empty() {
            device.streams.now(stream).and_then(|until| device.catch_up(&until))?;
        }
        let (mut addresses, mut scratch, mut lent) = (Vec::new(), Vec::new(), Vec::new());
        for allocation in &self.allocations {
            let mut address = allocation.address;
            if address == 0 {
                address =
                    device.memory.allocate(Kind::Device, gpu, allocation.bytes, Callers::new())?;
                scratch.extend((address != 0).then(|| Area::flat(address, allocation.bytes)));
                device.memory.describe(address, &allocation.name, Type::U8, Shape::Flat);
            } else {
                let (element, shape) = (allocation.element()?, allocation.shape(address));
                device.memory.describe(address, &allocation.name, element, shape);
            }
            addresses.push(address);
        }
        for group in &groups {
            let buffer = group.buffer(&device.host, device.memory.new_address())?;
            group.addresses(buffer.address).for_each(|(index, at)| addresses[index] = at);
            lent.push(buffer.address);
            device.memory.lend(buffer, gpu);
        }
        let mut ran = self.submit(device, stream, &addresses, &scratch);
        if !groups.is_empty() {
            ran = ran.and_then(|()| device.give_up_on_spinning_kernels());
            let waited = device.streams.now(stream).and_then(|it| device.wait_despite_faults(&it));
            ran = ran.and(waited);
        }
        for (group, address) in groups.iter().zip(lent) {
            let new = device.memory.give_back(address);
            ran = ran.and(new.map_or(Ok(()), |new| group.update(&device.host, &new)));
        }
        ran
    }

    fn submit<H: PythonHost>(
        &self,
        device: &mut Device<H>,
        stream: Handle,
        addresses: &[u64],
        scratch: &[Area],
    ) -> Answer {
        let gpu = device.streams.get(stream)?.gpu;
        let kernel = device.find_kernel(self.unit, gpu, &self.kernel)?;
        let (module, function) =
            (device.kernel(kernel).module.clone(), device.kernel(kernel).function);
        let mut launch = self.call(&module, function, addresses)?.launch(&module, function)?;
        launch.dependent = self.dependent;
        let heading = Some((self.file.clone(), self.case.clone()));
        device.submit(stream, Work::Kernel(Arc::new(KernelLaunch { kernel, launch, heading })))?;
        if !device.is_capturing(stream)? {
            for area in scratch {
                let free = device.transfer("Triton's launcher", Operation::Free(*area))?;
                device.submit(stream, free)?;
            }
        }
        // A later launch would give the same buffers other names.
        device.advance()
    }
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
