//! What nvcc's own code calls before `main` and after it.

use super::Call;
use crate::cuda::Runtime;
use crate::cuda::failure::{Answer, Failure};
use crate::cuda::fatbin;
use crate::cuda::memory::Mapping;
use crate::cuda::modules::Unit;

impl Runtime<'_> {
    pub(super) fn registration_call(&mut self, call: &Call) -> Answer<Option<()>> {
        let [handle, shadow, _, name, _, bytes, ..] = call.words;
        match call.name {
            "__cudaRegisterFunction" | "__cudaRegisterVar" => {
                let symbol = (self.unit(handle)?, self.host.read_string(name)?);
                self.modules.symbols.insert(shadow, symbol);
            }
            "__cudaRegisterManagedVar" => {
                let (unit, symbol) = (self.unit(handle)?, self.host.read_string(name)?);
                let address = self.allocate_in_host(bytes, Mapping::Managed)?;
                self.host.write_word(shadow, address)?;
                self.modules.units[unit].managed.insert(symbol.clone(), address);
                self.modules.symbols.insert(address, (unit, symbol));
            }
            "__cudaRegisterFatBinaryEnd" => {}
            "__cudaUnregisterFatBinary" => self.wait_for_device()?,
            _ => return Ok(None),
        }
        Ok(Some(()))
    }

    /// Returns the unit's handle.
    pub(super) fn register_unit(&mut self, wrapper: u64) -> Answer<u64> {
        let container = self.host.read_words(wrapper, 2)?[1];
        let header = self.host.read(container, fatbin::HEADER_BYTES)?;
        let bytes = fatbin::entries_bytes(&header).ok_or_else(fatbin::damaged)?;
        let entries = self.host.read(container + fatbin::HEADER_BYTES, bytes)?;
        let mut unit = Unit::default();
        unit.entries = fatbin::ptx_entries(&entries).ok_or_else(fatbin::damaged)?;
        self.modules.units.push(unit);
        Ok(self.modules.units.len() as u64)
    }

    /// Precedes the host's first use of a managed variable.
    pub(super) fn initialise_unit(&mut self, handle: u64) -> Answer {
        let unit = self.unit(handle)?;
        match self.modules.units[unit].managed.keys().min().cloned() {
            Some(symbol) => self.place_variables(unit, &symbol),
            None => Ok(()),
        }
    }

    fn unit(&self, handle: u64) -> Answer<usize> {
        let index = (handle as usize).wrapping_sub(1);
        if index < self.modules.units.len() { Ok(index) } else { Err(Failure::Ended) }
    }
}
