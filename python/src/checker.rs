//! A set of flags, and the checks that are made under them.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use clap::Parser;
use pyo3::prelude::*;
use warpsift::command::print_to_stderr;
use warpsift::command::session::{Session, SessionFlags};
use warpsift::ir::InputError;
use warpsift::launch::load_target;
use warpsift::sim::{Options, Simulator};
use warpsift::{Case, Heading, Input, Loader, Outcome, render};

use crate::kernel::{Kernel, Launch};
use crate::memory::{Allocation, Place};
use crate::outcome::Checked;
use crate::raise;
use crate::wait::interruptible;

#[derive(Parser)]
#[command(no_binary_name = true, args_override_self = true)]
struct Flags {
    #[command(flatten)]
    session: SessionFlags,
    script: Option<PathBuf>,
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

/// For the words after `warpsift run`: the script and its arguments, if they name a Python script.
#[pyfunction]
pub fn script_of(words: Vec<OsString>) -> Option<Vec<OsString>> {
    let Flags { script, arguments, .. } = Flags::try_parse_from(words).ok()?;
    let script = script.filter(|path| path.extension().is_some_and(|end| end == "py"))?;
    Some([script.into_os_string()].into_iter().chain(arguments).collect())
}

#[pyclass(frozen, module = "warpsift._native")]
pub struct Checker {
    flags: SessionFlags,
    options: Options,
    session: Mutex<Session>,
}

/// A panic leaves both a simulator and a session fit to go on.
fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[pymethods]
impl Checker {
    #[new]
    fn new(words: Vec<OsString>) -> PyResult<Self> {
        let Flags { session: flags, script, .. } =
            Flags::try_parse_from(words).map_err(|usage| {
                let text = usage.to_string();
                let message = text.lines().next().unwrap_or_default().trim_start_matches("error: ");
                raise(InputError::new(message))
            })?;
        flags.output.protect(script.as_slice()).map_err(raise)?;
        let (options, session) = (flags.search.options(), Mutex::new(Session::new(&flags)));
        Ok(Checker { flags, options, session })
    }

    /// The values of `--target`.
    #[getter]
    fn targets(&self) -> Vec<String> {
        self.flags.target.targets.clone()
    }

    /// The values of `--set`.
    #[getter]
    fn settings(&self) -> Vec<(String, String)> {
        self.flags.target.settings.clone()
    }

    /// A target with this checker's settings, as JSON.
    fn describe(&self, name: &str) -> PyResult<String> {
        let mut target = load_target(name, "".as_ref()).map_err(raise)?;
        self.flags.target.loader().apply_settings(&mut target).map_err(raise)?;
        Ok(render::json_line(&target))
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

    fn launch(&self, py: Python, kernel: &Kernel, launch: Launch, keep: bool) -> PyResult<Checked> {
        let (job, places) = kernel.job(py, &launch)?;
        let heading = Heading { name: launch.case, ..Heading::of_file(&launch.file) };
        let bound = launch.allocations.iter().zip(places);
        let mut checked = self.run(py, &kernel.simulator, Case::new(heading, job), bound)?;
        if checked.is_clean() && !keep {
            checked.before = None;
        }
        Ok(checked)
    }

    /// Checks each case of an input that states its own launches. An allocation takes the place of
    /// the buffer that has its name.
    fn check(
        &self,
        py: Python,
        file: &str,
        text: Option<&str>,
        case: Option<String>,
        allocations: Vec<Allocation>,
    ) -> PyResult<Vec<Checked>> {
        let loader = Loader { case, ..self.flags.target.loader() };
        let cases = py.detach(|| match text {
            Some(text) => loader.load_text(&Input::new(file, text)),
            None => loader.load(file),
        });
        let mut cases = cases.map_err(raise)?;
        let bind_all = |case: &mut Case| allocations.iter().map(|it| bind(py, it, case)).collect();
        let places: Vec<Vec<Place>> = cases.iter_mut().map(bind_all).collect::<PyResult<_>>()?;
        let is_in_file = text.is_none() && allocations.is_empty();
        let check = |(case, places): (Case, Vec<Place>)| {
            let checked = self.run(py, &Mutex::default(), case, allocations.iter().zip(places))?;
            let replay_flags = is_in_file.then(|| self.flags.search.for_replay());
            Ok(Checked { replay_flags, ..checked })
        };
        cases.into_iter().zip(places).map(check).collect()
    }

    /// Counts a launch in the session, and returns the text of what is new in it.
    fn record(&self, checked: &Checked, echo: bool) -> PyResult<String> {
        let text = locked(&self.session).add(&checked.outcome, checked.before.as_ref());
        let text = text.map_err(raise)?;
        if echo && !text.is_empty() {
            print_to_stderr(&format!("{text}\n"));
        }
        Ok(render::plain(&text))
    }

    /// Counts a launch that could not be checked.
    fn record_failure(&self, file: &str, case: String, message: &str) -> PyResult<()> {
        let heading = Heading { name: case, ..Heading::of_file(file) };
        let outcome = Outcome { heading, result: Err(InputError::new(message)) };
        locked(&self.session).add(&outcome, None).map(drop).map_err(raise)
    }

    fn summary(&self) -> String {
        locked(&self.session).summary()
    }

    /// Completes the session's report, and returns its exit status.
    fn finish(&self) -> PyResult<u8> {
        Ok(locked(&self.session).finish().map_err(raise)?.code())
    }
}

impl Checker {
    fn run<'a>(
        &self,
        py: Python,
        simulator: &Mutex<Simulator>,
        mut case: Case,
        bound: impl Iterator<Item = (&'a Allocation, Place)>,
    ) -> PyResult<Checked> {
        let options = Options { monitor: Arc::default(), ..case.options(&self.options) };
        let before = case.clone();
        let work = || locked(simulator).check(&mut case.job, &options);
        let report = interruptible(py, &options.monitor, self.flags.search.time_limit, work)?;
        let outcome = Outcome { heading: case.heading, result: Ok(report.map_err(raise)?) };
        for (allocation, place) in bound {
            allocation.update(py, place, &before.job, &case.job)?;
        }
        Ok(Checked { outcome, before: Some(before), replay_flags: None })
    }
}

fn bind(py: Python, allocation: &Allocation, case: &mut Case) -> PyResult<Place> {
    let (name, buffers) = (&allocation.name, &mut case.job.buffers);
    let Some(index) = buffers.iter().position(|buffer| buffer.name == *name) else {
        let known = buffers.iter().map(|buffer| buffer.name.as_str());
        let error = InputError::new(format!("{} has no buffer `{name}`", case.heading.file));
        return Err(raise(error.suggesting(name, known)));
    };
    let (buffer, given) = (&mut buffers[index], allocation.len());
    if buffer.bytes.len() != given {
        let message = format!("`{name}` has {} bytes, and its array {given}", buffer.bytes.len());
        return Err(raise(InputError::new(message)));
    }
    buffer.unwritten = None;
    allocation.copy_to(py, buffer, 0)?;
    Ok(Place { buffer: index, offset: 0 })
}
