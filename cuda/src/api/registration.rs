//! What nvcc's own code calls before `main` and after it, and what the program's handles stand for.

use std::collections::HashMap;

use warpsift_device::{
    Answer, Area, Code, Failure, Handle, Kernel, KernelId, Kind, Ordinal, UnitId, not_modelled,
};

use super::{Api, Call, Runtime};
use crate::code::Unit;

#[derive(Default)]
pub struct Registry {
    /// By the address of a wrapper, or the handle of a module or a library.
    pub units: HashMap<Handle, UnitId>,
    /// By the address of a kernel's stub or of a variable's shadow, or by a function's handle.
    pub symbols: HashMap<Handle, (UnitId, String)>,
    /// The handles that were given out for kernels.
    pub functions: HashMap<(UnitId, String), Handle>,
    kernels: HashMap<(Handle, Ordinal), KernelId>,
    /// The images that a link has been given so far.
    pub links: HashMap<Handle, Unit>,
    /// By the address of what stands for each finished link.
    pub linked: HashMap<u64, UnitId>,
}

impl Registry {
    pub fn forget_kernels(&mut self) {
        self.kernels.clear();
    }
}

impl Runtime<'_> {
    pub(super) fn registration_call(&mut self, call: &Call) -> Answer<Option<u64>> {
        let [handle, shadow, _, name, _, bytes, ..] = call.words;
        match call.stem {
            _ if call.api != Api::Runtime => return Ok(None),
            "RegisterFatBinary" => {
                let unit = self.host().registered_unit(handle)?;
                self.add_unit(handle, unit);
            }
            "RegisterFunction" | "RegisterVar" => {
                let symbol = (self.unit(handle)?, self.host().read_string(name)?);
                self.code.symbols.insert(shadow, symbol);
            }
            "RegisterManagedVar" if call.is_hip => {
                return Err(not_modelled("`__managed__` in HIP"));
            }
            "RegisterManagedVar" => {
                let (unit, symbol) = (self.unit(handle)?, self.host().read_string(name)?);
                let address = self.allocate_in_host(Kind::Managed, 0, bytes, Vec::new())?;
                self.host().write_word(shadow, address)?;
                self.device.add_managed_variable(unit, &symbol, address);
                self.code.symbols.insert(address, (unit, symbol));
            }
            "RegisterFatBinaryEnd" | "RegisterHostVar" | "RegisterUnifiedTable" => {}
            // It precedes the host's first use of a managed variable.
            "InitModule" => {
                self.admit(call)?;
                self.device.variables(self.unit(handle)?, self.gpu(call))?;
                return Ok(Some(1));
            }
            // What kernels have printed comes before the program's own last words.
            "UnregisterFatBinary" => self.device.advance()?,
            _ => return Ok(None),
        }
        Ok(Some(0))
    }

    pub(super) fn add_unit(&mut self, handle: Handle, unit: Unit) -> UnitId {
        self.device.host.units.push(unit);
        let id = self.host().units.len() - 1;
        self.code.units.insert(handle, id);
        id
    }

    pub(super) fn unit(&self, handle: Handle) -> Answer<UnitId> {
        self.code
            .units
            .get(&handle)
            .copied()
            .ok_or_else(|| Code::InvalidResourceHandle.no_such("module"))
    }

    pub(super) fn symbol(&self, handle: Handle, code: Code) -> Answer<(UnitId, String)> {
        let symbol = self.code.symbols.get(&handle).cloned();
        symbol.ok_or_else(|| code.because("this process has registered nothing at that address"))
    }

    pub(super) fn kernel_on(&mut self, gpu: Ordinal, handle: Handle) -> Answer<KernelId> {
        if let Some(&id) = self.code.kernels.get(&(handle, gpu)) {
            return Ok(id);
        }
        let (unit, symbol) = self.symbol(handle, Code::InvalidDeviceFunction)?;
        let id = self.device.find_kernel(unit, gpu, &symbol).map_err(|failure| match failure {
            Failure::Refused(Code::NotFound, _) => {
                crate::code::no_ptx_for(&symbol, self.host().capability).into()
            }
            other => other,
        })?;
        self.code.kernels.insert((handle, gpu), id);
        Ok(id)
    }

    /// On the calling thread's GPU.
    pub(super) fn kernel(&mut self, call: &Call, handle: Handle) -> Answer<&mut Kernel> {
        let id = self.kernel_on(self.gpu(call), handle)?;
        Ok(self.device.kernel(id))
    }

    pub(super) fn variable_in(
        &mut self,
        call: &Call,
        unit: UnitId,
        symbol: &str,
    ) -> Answer<Option<(u64, u64)>> {
        Ok(self.device.variables(unit, self.gpu(call))?.get(symbol).copied())
    }

    /// The variable that has this shadow in the host.
    pub(super) fn variable(&mut self, call: &Call, shadow: u64) -> Answer<Area> {
        let (unit, symbol) = self.symbol(shadow, Code::InvalidSymbol)?;
        let found = self
            .variable_in(call, unit, &symbol)?
            .map(|(address, bytes)| Area::flat(address, bytes));
        found.ok_or_else(|| Code::InvalidSymbol.because(format!("`{symbol}` is not a variable")))
    }
}
