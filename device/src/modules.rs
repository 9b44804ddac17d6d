//! The device code of a program, in units: a source, a linked program, or a loaded image.
//!
//! Each kernel is read alone, when it is first used, so that what is not modelled in one does not
//! stop another. On each GPU, the kernels of a unit share its variables.

use std::sync::Arc;

use hashbrown::HashMap;
use indexmap::{IndexMap, IndexSet};
use warpsift_ir::{FunctionId, Job, Module, Program, Space, Variable};
use warpsift_sim::Simulator;

use crate::memory::buffer;
use crate::signals::Signals;
use crate::task::Task;
use crate::{Answer, Area, Code, Device, Host, KernelId, Kind, Ordinal, UnitId, copier};

#[derive(Default)]
pub struct Modules {
    kernels: Vec<Kernel>,
    by_symbol: HashMap<(UnitId, Ordinal, String), KernelId>,
    /// Addresses and sizes, by symbol.
    variables: HashMap<(UnitId, Ordinal), IndexMap<String, (u64, u64)>>,
    /// The addresses of managed variables, which all GPUs share, and whether each has its value.
    managed: HashMap<(UnitId, String), (u64, bool)>,
}

/// On one GPU.
pub struct Kernel {
    pub unit: UnitId,
    pub gpu: Ordinal,
    pub module: Arc<Module>,
    pub function: FunctionId,
    /// What the program has opted in to.
    pub most_dynamic_bytes: Option<u32>,
    pub allows_large_clusters: bool,
    static_bytes: Option<u32>,
    pub(crate) signals: Signals,
}

impl Kernel {
    pub fn attributes(&self) -> &warpsift_ir::Kernel {
        let function = self.module.program.function(self.function);
        function.kernel.as_ref().expect("it was found as a kernel")
    }

    pub fn name(&self) -> &str {
        &self.module.program.function(self.function).name
    }

    pub fn static_shared_bytes(&mut self) -> Answer<u32> {
        match self.static_bytes {
            Some(bytes) => Ok(bytes),
            None => {
                let bytes = Simulator::shared_bytes(&self.module, self.function)?;
                Ok(*self.static_bytes.insert(bytes as u32))
            }
        }
    }
}

impl Modules {
    pub fn reset(&mut self, gpu: Ordinal) {
        self.by_symbol.retain(|key, _| key.1 != gpu);
        self.variables.retain(|key, _| key.1 != gpu);
        self.managed.values_mut().for_each(|(_, has_value)| *has_value = false);
    }

    pub fn get(&self, id: KernelId) -> &Kernel {
        &self.kernels[id.0]
    }
}

impl<H: Host> Device<H> {
    pub fn find_kernel(&mut self, unit: UnitId, gpu: Ordinal, symbol: &str) -> Answer<KernelId> {
        let key = (unit, gpu, symbol.to_owned());
        if let Some(&id) = self.modules.by_symbol.get(&key) {
            return Ok(id);
        }
        let module = self.read(unit, gpu, &[symbol], "")?;
        let kernel = Kernel {
            unit,
            gpu,
            function: function_of(&module, symbol)?,
            most_dynamic_bytes: None,
            allows_large_clusters: false,
            static_bytes: None,
            signals: Signals::of(&module.program),
            module,
        };
        self.modules.kernels.push(kernel);
        let id = KernelId(self.modules.kernels.len() - 1);
        self.modules.by_symbol.insert(key, id);
        Ok(id)
    }

    pub fn kernel(&mut self, id: KernelId) -> &mut Kernel {
        &mut self.modules.kernels[id.0]
    }

    /// The address and size of each of a unit's global variables, by symbol.
    pub fn variables(
        &mut self,
        unit: UnitId,
        gpu: Ordinal,
    ) -> Answer<&IndexMap<String, (u64, u64)>> {
        if !self.modules.variables.contains_key(&(unit, gpu)) {
            self.read(unit, gpu, &[], "")?;
        }
        Ok(self.modules.variables.entry((unit, gpu)).or_default())
    }

    /// Says that a variable lies in this managed memory. It must precede the unit's first use.
    pub fn add_managed_variable(&mut self, unit: UnitId, symbol: &str, address: u64) {
        self.modules.managed.insert((unit, symbol.to_owned()), (address, false));
        if let Some(index) = self.memory.index_of(address) {
            self.memory.buffers[index].description.is_unnamed = false;
        }
    }

    /// Frees a unit's variables. No task may be using them.
    pub fn unload(&mut self, unit: UnitId) {
        self.modules.by_symbol.retain(|key, _| key.0 != unit);
        let own = self.modules.variables.extract_if(|key, _| key.0 == unit);
        for (address, _) in own.flat_map(|(_, variables)| variables.into_values()) {
            if crate::is_on_device(address) {
                self.memory.remove(address);
            }
        }
    }

    fn read(
        &mut self,
        unit: UnitId,
        gpu: Ordinal,
        wanted: &[&str],
        more: &str,
    ) -> Answer<Arc<Module>> {
        let program = self.host.read_code(unit, &self.target, wanted, more)?;
        let addresses = self.place(unit, gpu, &program)?;
        Ok(Arc::new(Module { program, addresses }))
    }

    /// Gives memory to the global variables that have none yet. Returns each variable's address.
    fn place(&mut self, unit: UnitId, gpu: Ordinal, program: &Program) -> Answer<Vec<u64>> {
        let Modules { variables, managed, .. } = &mut self.modules;
        let (variables, mut fresh) = (variables.entry((unit, gpu)).or_default(), Vec::new());
        let address_of = |(index, variable): (usize, &Variable)| {
            let place = || {
                let (address, had_value) = match managed.get_mut(&(unit, variable.symbol.clone())) {
                    Some((address, has_value)) => (*address, std::mem::replace(has_value, true)),
                    None => (self.memory.new_address(), false),
                };
                fresh.extend((!had_value).then_some(index));
                (address, variable.bytes.unwrap_or(0) as u64)
            };
            match variable.space {
                Space::Global => variables.entry(variable.symbol.clone()).or_insert_with(place).0,
                _ => 0,
            }
        };
        let addresses = Vec::from_iter(program.variables.iter().enumerate().map(address_of));
        for index in fresh {
            let (variable, address) = (&program.variables[index], addresses[index]);
            let bytes = variable.initial_bytes(&addresses);
            let area = Area::flat(address, bytes.len() as u64);
            if crate::is_on_device(address) {
                self.memory.insert(buffer("", address, bytes), Kind::Variable, gpu, area.width);
            } else {
                self.memory.write(&self.host, &area, &bytes.into())?;
                self.memory.expose(address)?;
            }
            if let Some(index) = self.memory.index_of(address) {
                let own = &mut self.memory.buffers[index];
                own.element = variable.element.unwrap_or(own.element);
                (own.name, own.description) = (variable.name.clone(), variable.description());
            }
        }
        Ok(addresses)
    }

    /// The job of some tasks with its kernels in one module, as a launch file needs. `None` if they
    /// are of several units or GPUs.
    pub(crate) fn as_one_module(&mut self, tasks: &[&Task], mut job: Job) -> Answer<Option<Job>> {
        if job.launches.len() == 1 {
            return Ok(Some(job));
        }
        let kernels = tasks.iter().filter_map(|task| Some(self.modules.get(task.kernel()?.kernel)));
        let homes = Vec::from_iter(IndexSet::<_>::from_iter(kernels.map(|it| (it.unit, it.gpu))));
        let [(unit, gpu)] = homes[..] else { return Ok(None) };
        let symbols =
            job.launches.iter().map(|it| it.module.program.function(it.kernel).symbol.clone());
        let symbols = Vec::from_iter(symbols);
        let wanted = Vec::from_iter(symbols.iter().map(String::as_str));
        let module = self.read(unit, gpu, &wanted, &copier::kernels())?;
        for (launch, symbol) in job.launches.iter_mut().zip(&symbols) {
            // A transfer's kernel is PTX, which cannot join LLVM IR.
            let Ok(kernel) = function_of(&module, symbol) else { return Ok(None) };
            (launch.kernel, launch.module) = (kernel, module.clone());
        }
        Ok(Some(job))
    }
}

fn function_of(module: &Module, symbol: &str) -> Answer<FunctionId> {
    let found = module.program.kernels().find(|(_, function)| function.symbol == symbol);
    let missing = || Code::NotFound.because(format!("the code has no kernel `{symbol}`"));
    found.map(|(id, _)| id).ok_or_else(missing)
}
