//! cuBLAS's products of real matrices, which tests use as a reference. Each is a task in its stream.

mod gemm;
mod lightweight;
mod product;

use std::collections::HashMap;

use warpsift_device::{Answer, Area, Code, Handle, Operation};

use self::product::{Element, Product};
use super::{Call, Runtime, copies};

pub const VERSION: u32 = 130_000;
const STATUSES: [(u32, &str); 7] = [
    (0, "CUBLAS_STATUS_SUCCESS"),
    (1, "CUBLAS_STATUS_NOT_INITIALIZED"),
    (3, "CUBLAS_STATUS_ALLOC_FAILED"),
    (7, "CUBLAS_STATUS_INVALID_VALUE"),
    (11, "CUBLAS_STATUS_MAPPING_ERROR"),
    (13, "CUBLAS_STATUS_EXECUTION_FAILED"),
    (15, "CUBLAS_STATUS_NOT_SUPPORTED"),
];

#[derive(Default)]
pub struct Library {
    handles: HashMap<Handle, Settings>,
    /// The attributes of each of cuBLASLt's descriptors, by number.
    descriptors: HashMap<Handle, HashMap<u32, u64>>,
}

#[derive(Clone, Copy, Default)]
struct Settings {
    stream: u64,
    /// Scales lie on the device, if it is 1.
    pointer_mode: u32,
    math_mode: u32,
}

/// The `cublasStatus_t` of a failure.
pub fn status(code: Code) -> u32 {
    match code {
        Code::NotInitialised => 1,
        Code::MemoryAllocation => 3,
        Code::InvalidValue | Code::InvalidPitchValue => 7,
        Code::NotSupported => 15,
        _ => 13,
    }
}

pub fn status_name(status: u32) -> &'static str {
    STATUSES.iter().find(|it| it.0 == status).map_or("CUBLAS_STATUS_INTERNAL_ERROR", |it| it.1)
}

/// An `int` argument that counts something.
fn count(word: u64) -> Answer<u64> {
    Code::InvalidValue.unless(word as i32 >= 0, "a size is negative").map(|()| (word as u32).into())
}

impl Runtime<'_> {
    pub(super) fn blas_call(&mut self, call: &Call) -> Answer<Option<()>> {
        let [a, b, c, d, e, f, g, h, ..] = call.words;
        match call.stem {
            "Create" | "LtCreate" | "XtCreate" => {
                let handle = self.device.streams.new_handle();
                self.blas.handles.insert(handle, Settings::default());
                self.host().write_word(a, handle)?;
            }
            "Destroy" | "LtDestroy" | "XtDestroy" => {
                self.blas_settings(a)?;
                self.wait_for_gpu(self.gpu(call))?;
                self.blas.handles.remove(&a);
            }
            "GetVersion" => self.host().write_int(b, VERSION)?,
            "SetStream" => self.blas_settings(a)?.stream = b,
            "SetPointerMode" => self.blas_settings(a)?.pointer_mode = b as u32,
            "SetMathMode" => self.blas_settings(a)?.math_mode = b as u32,
            "GetStream" => self
                .blas_settings(a)
                .map(|it| it.stream)
                .and_then(|it| self.host().write_word(b, it))?,
            "GetPointerMode" => self
                .blas_settings(a)
                .map(|it| it.pointer_mode)
                .and_then(|it| self.host().write_int(b, it))?,
            "GetMathMode" => self
                .blas_settings(a)
                .map(|it| it.math_mode)
                .and_then(|it| self.host().write_int(b, it))?,
            "SetWorkspace" | "SetAtomicsMode" | "SetSmCountTarget" => _ = self.blas_settings(a)?,
            // How cuBLASXt shares its work out changes no result.
            "XtDeviceSelect" | "XtSetBlockDim" | "XtSetPinningMemMode" => {
                _ = self.blas_settings(a)?
            }
            "SetVector" | "GetVector" | "SetVectorAsync" | "GetVectorAsync" => {
                self.copy_columns(call, [1, count(a)?, count(b)?], [(e, f), (c, d)], g)?
            }
            "SetMatrix" | "GetMatrix" | "SetMatrixAsync" | "GetMatrixAsync" => {
                self.copy_columns(call, [count(a)?, count(b)?, count(c)?], [(f, g), (d, e)], h)?
            }
            _ if call.stem.starts_with("Lt") => return self.lightweight_call(call),
            _ => return self.gemm_call(call),
        }
        Ok(Some(()))
    }

    fn blas_settings(&mut self, handle: Handle) -> Answer<&mut Settings> {
        self.blas.handles.get_mut(&handle).ok_or_else(|| Code::NotInitialised.no_such("handle"))
    }

    /// Each end is an address and a leading dimension.
    fn copy_columns(
        &mut self,
        call: &Call,
        [rows, columns, size]: [u64; 3],
        ends: [(u64, u64); 2],
        stream: u64,
    ) -> Answer {
        let [to, from] = ends.map(|(address, leading)| {
            copies::rows(address, count(leading)? * size, rows * size, columns)
        });
        let is_async = call.stem.ends_with("Async");
        let stream = self.stream(call, if is_async { stream } else { 0 })?;
        self.device.copy(stream, &call.quoted(), [to?, from?], is_async)
    }

    /// Bytes that a product reads on the device, as they are once its stream has come this far.
    fn read_in_stream(&mut self, call: &Call, stream: Handle, area: Area) -> Answer<Vec<u8>> {
        if self.device.is_capturing(stream)? {
            return Err(warpsift_device::not_modelled(
                "a captured product whose scales or pointers lie on the device",
            ));
        }
        let until = self.device.streams.now(stream)?;
        self.device.catch_up(&until)?;
        let bytes = self.device.memory.read(self.host(), &area)?.bytes;
        let read = Operation::Access { reads: vec![area], writes: Vec::new(), results: Vec::new() };
        let work = self.device.transfer(&call.quoted(), read)?;
        self.device.submit(stream, work).map(|()| bytes)
    }

    fn scales(
        &mut self,
        call: &Call,
        stream: Handle,
        pointer_mode: u32,
        element: Element,
        pointers: [u64; 2],
    ) -> Answer<[f64; 2]> {
        let [alpha, beta] = pointers.map(|address| {
            let area = Area::flat(address, element.bytes());
            match pointer_mode == 1 || warpsift_device::is_on_device(address) {
                true => self.read_in_stream(call, stream, area),
                false => Ok(self.device.memory.read(self.host(), &area)?.bytes),
            }
        });
        Ok([alpha?, beta?].map(|bytes| element.decode(&bytes)[0]))
    }

    fn multiply(&mut self, call: &Call, stream: Handle, product: Product) -> Answer {
        let operation = product.into_operation()?;
        let (reads, writes) = operation.areas();
        let is_reachable =
            |it: &Area| it.bytes() == 0 || !self.device.memory.is_pageable(it.address);
        // cuBLASXt takes the host's memory too, and returns when it is done.
        let is_blocking = call.stem.starts_with("Xt");
        if is_blocking {
            self.device.wait_for_stream(stream)?;
        } else if !reads.iter().chain(writes).all(is_reachable) {
            return Err(warpsift_device::Failure::OutOfBounds(
                "a pointer to no device memory".into(),
            ));
        }
        let work = self.device.transfer(&call.quoted(), operation)?;
        self.device.submit(stream, work)?;
        if is_blocking { self.device.wait_for_stream(stream) } else { Ok(()) }
    }
}
