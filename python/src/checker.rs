//! A set of flags, and the checks that are made under them.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use clap::Parser;
use pyo3::prelude::*;
use warpsift::command::session::{Session, SessionFlags};
use warpsift::command::{Status, print_to_stderr};
use warpsift::ir::InputError;
use warpsift::launch::load_target;
use warpsift::sim::{Options, Simulator};
use warpsift::{Case, Heading, Input, Loader, Outcome, render, unwritten};

use crate::kernel::{Kernel, Launch};
use crate::memory::{self, Allocation, Place};
use crate::outcome::Checked;
use crate::raise;
use crate::wait::interruptible;

#[derive(Parser)]
#[command(no_binary_name = true, args_override_self = true)]
struct Flags {
    #[command(flatten)]
    session: SessionFlags,
    #[arg(long, default_value_t = Status::Findings.code())]
    error_exitcode: u8,
    script: Option<PathBuf>,
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

/// For the words after `warpsift run`: the script and its arguments, if they name a Python script.
#[pyfunction]
pub fn script_of(words: Vec<OsString>) -> PyResult<Option<Vec<OsString>>> {
    let is_script = |path: &Path| warpsift::has_extension(path, &["py"]);
    let Flags { script, arguments, .. } = match Flags::try_parse_from(&words) {
        Ok(flags) => flags,
        // The command would hand a script back to this module, for ever.
        Err(usage) if usage.use_stderr() => {
            let mut before_arguments = words.iter().take_while(|word| *word != "--");
            let has_script = before_arguments.any(|word| is_script(word.as_ref()));
            return if has_script { Err(refuse(usage)) } else { Ok(None) };
        }
        Err(_) => return Ok(None),
    };
    let script = script.filter(|path| is_script(path)).map(PathBuf::into_os_string);
    Ok(script.map(|script| [script].into_iter().chain(arguments).collect()))
}

fn refuse(usage: clap::Error) -> PyErr {
    let text = usage.to_string();
    raise(InputError::new(text.lines().next().unwrap_or_default().trim_start_matches("error: ")))
}

#[pyclass(frozen, module = "warpsift._native")]
pub struct Checker {
    flags: SessionFlags,
    options: Options,
    error_exitcode: u8,
    session: Mutex<Session>,
}

/// A panic leaves both a simulator and a session fit to go on.
fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn shown(text: &str, echo: bool, is_problem: bool) -> String {
    if echo && !text.is_empty() {
        print_to_stderr(&format!("{text}\n"));
    }
    if is_problem { render::plain(text) } else { String::new() }
}

#[pymethods]
impl Checker {
    #[new]
    fn new(words: Vec<OsString>) -> PyResult<Self> {
        let Flags { session: flags, error_exitcode, .. } =
            Flags::try_parse_from(words).map_err(refuse)?;
        let session = Mutex::new(Session::new(&flags).map_err(raise)?);
        let options = flags.record.apply(flags.search.options());
        Ok(Checker { flags, options, error_exitcode, session })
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
        let heading = Heading { name: launch.case.clone(), ..Heading::of_file(&launch.file) };
        let (job, places) = kernel.job(py, &launch)?;
        let mut case = Case::new(heading, job);
        let mut checked = self.run(py, &kernel.simulator, &mut case)?;
        // The caller's memory still holds the inputs, so a clean launch needs no copy of them.
        if keep || !checked.is_clean() {
            checked.before = Some(Case::new(case.heading, kernel.job(py, &launch)?.0));
        }
        memory::update(py, &launch.allocations, &places, &case.job)?;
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
        let jobs = self.options.jobs;
        let cases = py.detach(|| match text {
            Some(text) => loader.load_text(&Input::new(file, text)),
            None => loader.list(file).into_iter().map(|case| case.read_on(jobs)).collect(),
        });
        let mut cases = cases.map_err(raise)?;
        let bind_all = |case: &mut Case| allocations.iter().map(|it| bind(py, it, case)).collect();
        let places: Vec<Vec<Place>> = cases.iter_mut().map(bind_all).collect::<PyResult<_>>()?;
        let is_in_file = text.is_none() && allocations.is_empty();
        let check = |(mut case, places): (Case, Vec<Place>)| {
            let before = Some(case.clone());
            let checked = self.run(py, &Mutex::default(), &mut case)?;
            memory::update(py, &allocations, &places, &case.job)?;
            let replay_flags = is_in_file.then(|| self.flags.search.for_replay());
            Ok(Checked { before, replay_flags, ..checked })
        };
        cases.into_iter().zip(places).map(check).collect()
    }

    /// Counts a launch in the session, and returns the text of what is new in it, unless it is clean.
    fn record(&self, checked: &Checked, echo: bool) -> PyResult<String> {
        let text = locked(&self.session).add(&checked.outcome, checked.before.as_ref());
        Ok(shown(&text.map_err(raise)?, echo, !checked.is_clean()))
    }

    /// Counts a launch that could not be checked.
    fn record_failure(&self, file: &str, case: String, message: &str) -> PyResult<()> {
        let heading = Heading { name: case, ..Heading::of_file(file) };
        let outcome = Outcome { heading, result: Err(InputError::new(message)) };
        locked(&self.session).add(&outcome, None).map(drop).map_err(raise)
    }

    /// Tells of unwritten elements that a line has read. Returns the text, if that is a new finding.
    fn record_unwritten(&self, message: String, at: (String, u32), echo: bool) -> PyResult<String> {
        let heading = Heading::of_file(&at.0);
        let report =
            unwritten::report(message, Some((at, "it is called here")), &self.options.note_policy);
        let (is_finding, outcome) =
            (!report.findings.is_empty(), Outcome { heading, result: Ok(report) });
        let text = locked(&self.session).add_several(&outcome, None, 0).map_err(raise)?;
        Ok(shown(&text, echo, is_finding))
    }

    fn summary(&self) -> String {
        locked(&self.session).summary()
    }

    /// Completes the session's report, and returns its exit status.
    fn finish(&self) -> PyResult<u8> {
        Ok(match locked(&self.session).finish().map_err(raise)? {
            Status::Findings => self.error_exitcode,
            status => status.code(),
        })
    }
}

impl Checker {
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
    buffer.bytes.copy_from_slice(allocation.contents(py));
    Ok(Place { buffer: index, offset: 0 })
}
