//! The device code that a program registers: one unit for each source, read when it is first used.
//!
//! Each kernel is read alone, so that what is not modelled in one does not stop another. They share
//! their unit's variables.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use indexmap::IndexSet;
use warpsift_ir::{FunctionId, InputError, Job, Module, Program, Space, Target, Variable};
use warpsift_models::passes::Passes;
use warpsift_models::targets::capability;
use warpsift_readers::launch::{find_kernel, load_target};
use warpsift_readers::{Input, ptx};
use warpsift_sim::Simulator;

use super::failure::{Answer, Code};
use super::fatbin::{self, Entry};
use super::memory::buffer;
use super::queue::Task;
use super::{DEFAULT_ARCHITECTURE, Runtime, transfers};

#[derive(Default)]
pub struct Modules {
    pub units: Vec<Unit>,
    /// By the address of a kernel's stub or of a variable's shadow in the host: unit and symbol.
    pub symbols: HashMap<u64, (usize, String)>,
    kernels: HashMap<u64, Kernel>,
    device: Option<Device>,
    transfers: Option<Arc<Module>>,
}

#[derive(Default)]
pub struct Unit {
    pub entries: Vec<Entry>,
    /// Where managed variables lie in the host, by symbol.
    pub managed: HashMap<String, u64>,
    /// The PTX that suits the device, and its architecture.
    code: Option<(Input, u32)>,
    /// Addresses and sizes, by symbol.
    variables: HashMap<String, (u64, u64)>,
}

pub struct Device {
    pub target: Arc<Target>,
    /// Such as 90.
    pub capability: u32,
    passes: Passes,
}

pub struct Kernel {
    pub module: Arc<Module>,
    pub id: FunctionId,
    pub architecture: u32,
    /// What the program has opted in to.
    pub most_dynamic_bytes: Option<u32>,
    pub allows_large_clusters: bool,
    static_bytes: Option<u32>,
}

impl Kernel {
    pub fn attributes(&self) -> &warpsift_ir::Kernel {
        self.module.program.function(self.id).kernel.as_ref().expect("it was found as a kernel")
    }

    pub fn static_shared_bytes(&mut self) -> Answer<u32> {
        match self.static_bytes {
            Some(bytes) => Ok(bytes),
            None => {
                let bytes = Simulator::shared_bytes(&self.module, self.id)?;
                Ok(*self.static_bytes.insert(bytes as u32))
            }
        }
    }
}

impl Modules {
    /// Forgets every variable's memory and every kernel's attributes.
    pub fn reset(&mut self) {
        self.kernels.clear();
        self.units.iter_mut().for_each(|unit| unit.variables.clear());
    }
}

fn no_ptx(symbol: &str, unit: &Unit, capability: u32) -> InputError {
    match unit.entries.first() {
        Some(Entry { architecture, .. }) => InputError::new(format!(
            "`{symbol}` was compiled for sm_{architecture}, which is newer than the target"
        ))
        .with_help(format!("give `--target sm_{architecture}`")),
        None => InputError::new(format!("the program holds only machine code for `{symbol}`"))
            .with_help(format!(
                "warpsift runs PTX: add `-gencode arch=compute_{capability},\
                 code=compute_{capability}` to nvcc's options, and leave out `-rdc=true`"
            )),
    }
}

impl Runtime<'_> {
    /// The target that was asked for, or else the newest that the program was compiled for.
    pub fn device(&mut self) -> Answer<&mut Device> {
        if self.modules.device.is_none() {
            let entries = self.modules.units.iter().flat_map(|unit| &unit.entries);
            let newest = entries.map(|entry| entry.architecture).max();
            let newest = newest.unwrap_or(DEFAULT_ARCHITECTURE);
            let loader = &self.settings.loader;
            let name = loader.targets.first().cloned().unwrap_or_else(|| format!("sm_{newest}"));
            let mut target = load_target(&name, Path::new(""))?;
            let passes = loader.apply_settings(&mut target)?;
            let capability = capability(&name).unwrap_or(newest);
            self.modules.device = Some(Device { target: Arc::new(target), capability, passes });
        }
        Ok(self.modules.device.as_mut().expect("it was just made"))
    }

    pub fn target(&mut self) -> Answer<Arc<Target>> {
        Ok(self.device()?.target.clone())
    }

    pub fn transfers(&mut self) -> Answer<Arc<Module>> {
        match &self.modules.transfers {
            Some(module) => Ok(module.clone()),
            None => {
                let module = transfers::module(&*self.target()?)?;
                Ok(self.modules.transfers.insert(module).clone())
            }
        }
    }

    pub fn kernel(&mut self, handle: u64) -> Answer<&mut Kernel> {
        if !self.modules.kernels.contains_key(&handle) {
            let (unit, symbol) = self.symbol(handle, Code::InvalidDeviceFunction)?;
            let (input, architecture) = self.code(unit, &symbol)?;
            let module = self.read(unit, &input, &|name| name == symbol)?;
            let kernel = Kernel {
                id: find_kernel(&module.program, &symbol)?,
                module,
                architecture,
                most_dynamic_bytes: None,
                allows_large_clusters: false,
                static_bytes: None,
            };
            self.modules.kernels.insert(handle, kernel);
        }
        Ok(self.modules.kernels.get_mut(&handle).expect("it was just read"))
    }

    /// The address and size of the variable that has this shadow in the host.
    pub fn variable(&mut self, shadow: u64) -> Answer<(u64, u64)> {
        let (unit, symbol) = self.symbol(shadow, Code::InvalidSymbol)?;
        self.place_variables(unit, &symbol)?;
        let found = self.modules.units[unit].variables.get(&symbol).copied();
        found.ok_or_else(|| Code::InvalidSymbol.because(format!("`{symbol}` is not a variable")))
    }

    /// `symbol` is what an error names.
    pub fn place_variables(&mut self, unit: usize, symbol: &str) -> Answer {
        if self.modules.units[unit].variables.is_empty() {
            let (input, _) = self.code(unit, symbol)?;
            self.read(unit, &input, &|_| false)?;
        }
        Ok(())
    }

    fn symbol(&self, address: u64, code: Code) -> Answer<(usize, String)> {
        let symbol = self.modules.symbols.get(&address).cloned();
        symbol.ok_or_else(|| code.because("this process has registered nothing at that address"))
    }

    fn code(&mut self, unit: usize, symbol: &str) -> Answer<(Input, u32)> {
        let capability = self.device()?.capability;
        let unit = &mut self.modules.units[unit];
        if let Some(code) = &unit.code {
            return Ok(code.clone());
        }
        let entry = unit.entries.iter().rfind(|entry| entry.architecture <= capability);
        let entry = entry.ok_or_else(|| no_ptx(symbol, unit, capability))?;
        let mut text = entry.text().ok_or_else(fatbin::damaged)?;
        // Findings then name sources as the user does, and read the same on every machine.
        if let Ok(folder) = std::env::current_dir() {
            text = text.replace(&format!("\"{}/", ptx::escaped_path(&folder)), "\"");
        }
        let name = Path::new(&self.settings.program).file_stem().unwrap_or_default();
        let input = Input::new(&format!("{}.ptx", name.display()), &text);
        Ok(unit.code.insert((input, entry.architecture)).clone())
    }

    fn read(
        &mut self,
        unit: usize,
        input: &Input,
        wanted: &dyn Fn(&str) -> bool,
    ) -> Answer<Arc<Module>> {
        let device = self.device()?;
        let mut program = ptx::read_kernels(input, &device.target, wanted)?;
        device.passes.run(&mut program);
        program.sources.files[0].owner = warpsift_ir::Owner::Toolkit;
        let addresses = self.place(unit, &program)?;
        Ok(Arc::new(Module { program, addresses }))
    }

    /// Gives memory to the global variables that have none yet. Returns each variable's address.
    fn place(&mut self, unit: usize, program: &Program) -> Answer<Vec<u64>> {
        let Unit { variables, managed, .. } = &mut self.modules.units[unit];
        let mut fresh = Vec::new();
        let address_of = |(index, variable): (usize, &Variable)| {
            let place = || {
                fresh.push(index);
                let address = managed.get(&variable.symbol).copied();
                let bytes = variable.bytes.unwrap_or(0) as u64;
                (address.unwrap_or_else(|| self.memory.new_address()), bytes)
            };
            match variable.space {
                Space::Global => variables.entry(variable.symbol.clone()).or_insert_with(place).0,
                _ => 0,
            }
        };
        let addresses = Vec::from_iter(program.variables.iter().enumerate().map(address_of));
        for index in fresh {
            let (variable, address) = (&program.variables[index], addresses[index]);
            let mut own = buffer(&variable.name, address, variable.initial_bytes(&addresses));
            own.element = variable.element.unwrap_or(own.element);
            own.description = variable.description();
            match managed.contains_key(&variable.symbol) {
                true => self.host.write(address, &own.bytes)?,
                false => self.memory.insert(own),
            }
        }
        Ok(addresses)
    }

    /// The same job with its kernels in one module, as a launch file needs, if that can be done.
    pub fn as_one_module(&mut self, group: &[Task], mut job: Job) -> Answer<Option<Job>> {
        if group.len() == 1 {
            return Ok(Some(job));
        }
        let kernels = group.iter().filter_map(Task::kernel);
        let units: IndexSet<_> = kernels.map(|one| self.modules.symbols[&one.handle].0).collect();
        let unit = match units.first() {
            None => return Ok(Some(job)),
            Some(&unit) if units.len() == 1 => unit,
            Some(_) => {
                self.warn("overlapping kernels from several sources cannot be saved as one launch");
                return Ok(None);
            }
        };
        let symbols =
            job.launches.iter().map(|one| &one.module.program.function(one.kernel).symbol);
        let symbols = Vec::from_iter(symbols.cloned());
        let (input, _) = self.code(unit, &symbols[0])?;
        let input = Input::new(&input.path, &format!("{}{}", input.text, transfers::kernels()));
        let module = self.read(unit, &input, &|name| symbols.iter().any(|one| one == name))?;
        for (launch, symbol) in job.launches.iter_mut().zip(&symbols) {
            (launch.kernel, launch.module) =
                (find_kernel(&module.program, symbol)?, module.clone());
        }
        Ok(Some(job))
    }
}
