//! Finds a program's device code in its memory, and reads kernels from it.

use std::path::Path;

use warpsift_device::{Answer, UnitId};
use warpsift_ir::{InputError, Program, Target};
use warpsift_readers::{Input, launch, llvm, ptx};

use super::Process;
use crate::code::{Ptx, Unit, cubin, fatbin, image};

/// The version of a wrapper that lists the containers of separately compiled sources.
const LINKED: u64 = 2;
const WRAPPER_MAGIC: u32 = 0x4662_43b1;
const HIP_WRAPPER_MAGIC: u32 = 0x4849_5046;

impl Process<'_> {
    /// What nvcc's wrapper stands for. Its code is left in the program until it is needed.
    pub fn registered_unit(&self, wrapper: u64) -> Answer<Unit> {
        let [header, container, list] = self.words(wrapper)?;
        if header as u32 == HIP_WRAPPER_MAGIC {
            return Ok(Unit { llvm: Some(self.embedded_ir(container)?), ..Unit::default() });
        }
        let mut containers = vec![container];
        if header >> 32 == LINKED {
            containers.clear();
            while let [next @ (1..)] = self.words(list + 8 * containers.len() as u64)? {
                containers.push(next);
            }
        }
        Unit::of_containers(&containers, &|at, count| self.read(at, count))
    }

    fn embedded_ir(&self, address: u64) -> Answer<launch::Code> {
        let (text, program) = (self.read_string(address)?, Path::new(&self.settings.program));
        if !text.starts_with("; ModuleID") {
            let error = InputError::new("the program holds only machine code for its HIP kernels");
            return Err(error.with_help("give `warpsift run` its sources instead").into());
        }
        let path = format!("{}.ll", program.file_stem().unwrap_or_default().display());
        Ok(launch::Code::new(Input::new(&path, &text))?)
    }

    /// An image in the program's memory: a container or its wrapper, a cubin, or PTX.
    pub fn image_at(&self, address: u64) -> Answer<Unit> {
        let bytes = match self.ints(address)? {
            [WRAPPER_MAGIC] => return self.image_at(self.words::<2>(address)?[1]),
            [fatbin::MAGIC] => self.read(address, fatbin::bytes_of(self.words(address)?))?,
            [cubin::MAGIC] => self.read(address, cubin::bytes_of(self.words(address)?))?,
            _ => self.read_string(address)?.into_bytes(),
        };
        image(bytes)
    }

    /// The architecture of a unit's PTX, and the symbols of its kernels.
    pub fn outline(&mut self, unit: UnitId, wanted: &str) -> Answer<(u32, &[String])> {
        if self.units[unit].llvm.is_some() {
            return Ok((self.capability, &[]));
        }
        self.code(unit, wanted).map(|(_, architecture, kernels)| (*architecture, &kernels[..]))
    }

    fn code(&mut self, unit: UnitId, wanted: &str) -> Answer<&Ptx> {
        let code = match self.units[unit].ptx.take() {
            Some(code) => code,
            None => {
                let name = Path::new(&self.settings.program).file_stem().unwrap_or_default();
                let (path, read) =
                    (format!("{}.ptx", name.display()), |at, count| self.read(at, count));
                self.units[unit].extract(&read, self.capability, &path, wanted)?
            }
        };
        Ok(self.units[unit].ptx.insert(code))
    }

    pub(super) fn read_unit(
        &mut self,
        unit: UnitId,
        target: &Target,
        wanted: &[&str],
        more: &str,
    ) -> Answer<Program> {
        let is_wanted = |name: &str| wanted.contains(&name);
        let mut program = if let Some(code) = &self.units[unit].llvm {
            llvm::read_kernels(&code.input, target, &is_wanted)?
        } else {
            let (mut input, ..) = self.code(unit, wanted.first().unwrap_or(&""))?.clone();
            if !more.is_empty() {
                input = Input::new(&input.path, &format!("{}{more}", input.text));
            }
            ptx::read_kernels(&input, target, &is_wanted).map_err(with_way_out)?
        };
        self.passes.run(&mut program);
        program.sources.files[0].owner = warpsift_ir::Owner::Toolkit;
        Ok(program)
    }
}

/// Names what a kernel is doing, where it calls a function that the driver would supply.
fn with_way_out(mut error: InputError) -> InputError {
    let (what, help) = match error.message.split('`').nth(1).unwrap_or_default() {
        "malloc" | "free" | "__cudaCDP2Malloc" | "__cudaCDP2Free" => {
            ("uses the device's heap", "allocate on the host, and pass the kernel a pointer")
        }
        "cudaGraphSetConditional" | "cudaGraphLaunch" => {
            ("steers a graph", "make the choice on the host")
        }
        name if name.starts_with("__cudaCDP") => {
            ("launches from the device", "launch the inner kernel from the host")
        }
        _ => return error,
    };
    error.message = format!("the kernel {what}, which is not modelled");
    error.with_help(help)
}
