//! A kernel that is read and decoded once, and launched many times.

use std::sync::{Arc, Mutex};

use pyo3::prelude::*;
use warpsift::ir::{FunctionId, InputError, Job, Module, Program, address, counted};
use warpsift::launch::{add_launch, find_kernel};
use warpsift::sim::Simulator;
use warpsift::{Input, Loader};
use warpsift_device::Answer;
use warpsift_device::python::arrays::Group;
use warpsift_device::python::launch::Launch;
use warpsift_device::python::supply_sources;

use crate::interpreter::ThisProcess;
use crate::raise;

#[pyclass(frozen, module = "warpsift._native")]
pub struct Kernel {
    /// Holds only the module's own variables, as they are when it is loaded.
    empty: Job,
    module: Arc<Module>,
    function: FunctionId,
    pub simulator: Mutex<Simulator>,
}

impl Kernel {
    pub fn read(py: Python, loader: &Loader, file: &str, text: Option<&str>) -> PyResult<Self> {
        let input = text.map(|text| Input::new(file, text));
        let (mut program, target) =
            py.detach(|| loader.code(file, input.as_ref())).map_err(raise)?;
        let function = chosen(&program, loader.first_look.kernel.as_deref()).map_err(raise)?;
        supply_sources(&mut program, |_| None);
        let mut empty = Job::new(target);
        let module = empty.add_module(program);
        Ok(Kernel { empty, module, function, simulator: Mutex::default() })
    }

    /// The job of one launch. A buffer for each group comes after those of the module.
    pub fn job(&self, host: &ThisProcess, launch: &Launch, groups: &[Group]) -> Answer<Job> {
        let (mut job, mut addresses) = (self.empty.clone(), vec![0; launch.allocations.len()]);
        for group in groups {
            let buffer = group.buffer(host, address::of_buffer(job.buffers.len()))?;
            group.addresses(buffer.address).for_each(|(index, at)| addresses[index] = at);
            job.buffers.push(buffer);
        }
        let call = launch.call(&self.module, self.function, &addresses)?;
        add_launch(&mut job, &self.module, self.function, &call)?;
        Ok(job)
    }

    /// Gives the caller what such a job has left.
    pub fn update(&self, host: &ThisProcess, job: &Job, groups: &[Group]) -> Answer {
        let mut own = groups.iter().zip(&job.buffers[self.empty.buffers.len()..]);
        own.try_for_each(|(group, buffer)| group.update(host, &buffer.bytes))
    }
}

fn chosen(program: &Program, name: Option<&str>) -> Result<FunctionId, InputError> {
    match (name, &Vec::from_iter(program.kernels())[..]) {
        (Some(name), _) => find_kernel(program, name),
        (None, [(only, _)]) => Ok(*only),
        (None, all) => {
            let names = Vec::from_iter(all.iter().map(|(_, kernel)| kernel.name.as_str()));
            let count = counted(all.len() as u64, "kernel");
            Err(InputError::new(format!("the code has {count}, so `kernel` must name one"))
                .with_help(format!("its kernels are [{}]", names.join(", "))))
        }
    }
}
