//! A set of flags, and the checks that are made under them.

use std::ffi::OsString;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use clap::Parser;
use pyo3::prelude::*;
use warpsift::command::session::{Reported, Session, SessionFlags, SessionRunner, Shared};
use warpsift::ir::InputError;
use warpsift::launch::load_target;
use warpsift::sim::{Options, Simulator};
use warpsift::{Case, Heading, Input, Loader, render};
use warpsift_device::python::arrays::{Allocation, overlapping};
use warpsift_device::python::launch::Launch;
use warpsift_device::python::{self, Request};
use warpsift_device::{Device, Host, locked};

use crate::interpreter::ThisProcess;
use crate::kernel::Kernel;
use crate::outcome::Checked;
use crate::wait::interruptible;
use crate::{parsed, raise, raise_failure};

#[derive(Parser)]
#[command(no_binary_name = true, args_override_self = true)]
struct Flags {
    #[command(flatten)]
    session: SessionFlags,
}

fn refuse(usage: clap::Error) -> PyErr {
    let text = usage.to_string();
    raise(InputError::new(text.lines().next().unwrap_or_default().trim_start_matches("error: ")))
}

#[pyclass(frozen, module = "warpsift._native")]
pub struct Checker {
    pub flags: SessionFlags,
    pub session: Shared,
    /// Those of a whole check, of which a session gives each launch a part.
    options: Options,
    /// Made at the first request.
    device: Mutex<Option<Device<ThisProcess>>>,
}

#[pymethods]
impl Checker {
    #[new]
    fn new(words: Vec<OsString>) -> PyResult<Self> {
        let flags = Flags::try_parse_from(words).map_err(refuse)?.session;
        if flags.target.targets.len() > 1 {
            return Err(raise(InputError::new("a program runs on one target at a time")));
        }
        let mut session = Session::new("python", &flags, flags.search.options()).map_err(raise)?;
        (session.kept, session.launch_time_limit) = (Some(Vec::new()), flags.search.time_limit);
        let (session, options) = (Arc::new(Mutex::new(session)), flags.search.options());
        Ok(Checker { flags, session, options, device: Mutex::default() })
    }

    /// Answers a request on a device in this process. Returns the reply, and what kernels printed.
    fn ask(&self, py: Python, request: &str) -> PyResult<(String, String)> {
        let request = Request::parse(request.as_bytes()).map_err(raise)?;
        let monitor = locked(&self.session).options.monitor.clone();
        monitor.stop.store(false, Relaxed);
        let work = || {
            let mut device = locked(&self.device);
            let device = match &mut *device {
                Some(device) => device,
                none => none.insert(self.new_device()?),
            };
            let stream = device.streams.legacy(0);
            let answer = python::answer(device, stream, request);
            Ok((python::reply(device, answer)?, std::mem::take(&mut device.host.printed)))
        };
        interruptible(py, &monitor, None, work)?.map_err(raise_failure)
    }

    /// The reports since the last call. With each come the text of what is new in it, unless it is
    /// clean, and whether it is of a launch. One that could not be made has only its text.
    fn take(&self) -> Vec<(Option<Checked>, String, bool)> {
        let mut session = locked(&self.session);
        let kept = session.kept.replace(Vec::new()).unwrap_or_default();
        let taken = |Reported { outcome, before, text, is_of_launch }| {
            let (options, time_limit) = (session.options.clone(), session.launch_time_limit);
            let checked = Checked { outcome, before, replay_flags: None, options, time_limit };
            let text = if checked.is_clean() { String::new() } else { render::plain(&text) };
            (checked.outcome.result.is_ok().then_some(checked), text, is_of_launch)
        };
        kept.into_iter().map(taken).collect()
    }

    fn summary(&self) -> String {
        locked(&self.session).summary()
    }

    /// For `kernel_table`.
    fn tally(&self) -> String {
        render::json_line(&locked(&self.session).tally)
    }

    fn read(
        &self,
        py: Python,
        file: &str,
        text: Option<&str>,
        name: Option<String>,
    ) -> PyResult<Kernel> {
        let mut loader = self.flags.target.loader();
        loader.first_look.kernel = name;
        Kernel::read(py, &loader, file, text)
    }

    fn launch(&self, py: Python, kernel: &Kernel, launch: &str) -> PyResult<Checked> {
        let (launch, host): (Launch, _) = (parsed(launch)?, &self.host());
        let groups = overlapping(launch.allocations.iter().enumerate());
        let job = kernel.job(host, &launch, &groups).map_err(raise_failure)?;
        let mut case = Case::new(Heading::of_file(&launch.file), job);
        let before = Some(case.clone());
        let checked = self.run(py, &kernel.simulator, &mut case)?;
        kernel.update(host, &case.job, &groups).map_err(raise_failure)?;
        Ok(Checked { before, ..checked })
    }

    /// Checks each case of an input that states its own launches. An allocation takes the place of
    /// the buffer that has its name.
    fn check(
        &self,
        py: Python,
        file: &str,
        text: Option<&str>,
        case: Option<String>,
        allocations: &str,
    ) -> PyResult<Vec<Checked>> {
        let (allocations, host): (Vec<Allocation>, _) = (parsed(allocations)?, &self.host());
        let loader = Loader { case, ..self.flags.target.loader() };
        let jobs = self.options.jobs;
        let cases = py.detach(|| match text {
            Some(text) => loader.load_text(&Input::new(file, text)),
            None => loader.list(file).into_iter().map(|case| case.read_on(jobs)).collect(),
        });
        let mut cases = cases.map_err(raise)?;
        let bind_all =
            |case: &mut Case| allocations.iter().map(|it| bind(host, it, case)).collect();
        let places: Vec<Vec<usize>> = cases.iter_mut().map(bind_all).collect::<PyResult<_>>()?;
        let is_in_file = text.is_none() && allocations.is_empty();
        let check = |(mut case, places): (Case, Vec<usize>)| {
            let before = Some(case.clone());
            let checked = self.run(py, &Mutex::default(), &mut case)?;
            for (allocation, index) in allocations.iter().zip(places) {
                allocation.update(host, &case.job.buffers[index].bytes).map_err(raise_failure)?;
            }
            let replay_flags = is_in_file.then(|| self.flags.search.for_replay());
            Ok(Checked { before, replay_flags, ..checked })
        };
        cases.into_iter().zip(places).map(check).collect()
    }
}

impl Checker {
    pub fn runner(&self, loader: Loader) -> Arc<SessionRunner> {
        Arc::new(SessionRunner { loader, session: self.session.clone() })
    }

    fn host(&self) -> ThisProcess {
        ThisProcess::new(self.runner(self.flags.target.loader()))
    }

    fn new_device(&self) -> Result<Device<ThisProcess>, InputError> {
        let flags = &self.flags.target;
        let name = flags.targets.first().map_or(python::DEFAULT_TARGET, |it| it);
        let mut target = load_target(name, "".as_ref())?;
        warpsift::models::apply_settings(&flags.settings, &mut target)?;
        let has_48_bit_addresses = target.name.starts_with("gfx");
        let mut device = Device::new(self.host(), target.into());
        device.memory.has_48_bit_addresses = has_48_bit_addresses;
        Ok(device)
    }

    fn run(&self, py: Python, simulator: &Mutex<Simulator>, case: &mut Case) -> PyResult<Checked> {
        let options = Options { monitor: Arc::default(), ..case.options(&self.options) };
        let time_limit = self.flags.search.time_limit;
        case.settings.clone_from(&self.flags.target.settings);
        let work = || case.examine(&mut locked(simulator), &options, 0).0;
        let outcome = interruptible(py, &options.monitor, time_limit, work)?;
        outcome.result.as_ref().map_err(|error| raise(error.clone()))?;
        Ok(Checked { outcome, before: None, replay_flags: None, options, time_limit })
    }
}

/// Returns the index of its buffer.
fn bind(host: &ThisProcess, allocation: &Allocation, case: &mut Case) -> PyResult<usize> {
    let (name, buffers) = (&allocation.name, &mut case.job.buffers);
    let Some(index) = buffers.iter().position(|buffer| buffer.name == *name) else {
        let known = buffers.iter().map(|buffer| buffer.name.as_str());
        let error = InputError::new(format!("{} has no buffer `{name}`", case.heading.file));
        return Err(raise(error.suggesting(name, known)));
    };
    let (buffer, given) = (&mut buffers[index], allocation.bytes as usize);
    if buffer.bytes.len() != given {
        let message = format!("`{name}` has {} bytes, and its array {given}", buffer.bytes.len());
        return Err(raise(InputError::new(message)));
    }
    buffer.unwritten = None;
    host.read_into(allocation.address, &mut buffer.bytes).map(|()| index).map_err(raise_failure)
}
