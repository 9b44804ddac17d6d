//! Runs a CUDA program with no GPU: its host code natively, and its launches in the simulator.
//!
//! The program loads a stand-in for the runtime library (`stand-in/`), which forwards each call to a
//! `Runtime` in this process. That holds the device's memory, streams and kernels, and reaches
//! into the program's memory as a debugger does. A call that is not modelled stops the run.
//!
//! What the host's own code does to pinned or managed memory is not checked.

mod api;
mod check;
mod failure;
mod fatbin;
mod host;
mod memory;
mod modules;
mod perform;
mod process;
mod queue;
mod streams;
mod transfers;
mod wire;

use std::collections::{HashMap, HashSet};
use std::os::unix::net::UnixStream;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use warpsift_ir::InputError;
use warpsift_sim::{Options, Report};

pub use check::Selection;
use failure::{Answer, Code, Failure};
use memory::{is_on_device, words};
pub use process::{Ending, StandIn};
use queue::{Source, Task, Work};

use crate::command::print_to_stderr;
use crate::command::session::{Session, SessionFlags};
use crate::{Case, Heading, Loader, Outcome, render};

/// What sources are compiled for when no target is named.
const DEFAULT_ARCHITECTURE: u32 = 90;
/// A program has many kernels, so each gets this fraction of the search that `check` gives one.
const SEARCHES_PER_BUDGET: u64 = 16;
/// A host that makes no call for this long may be polling memory that a queued kernel will write.
const PATIENCE: Duration = Duration::from_secs(2);

/// What all the processes of one run share.
pub struct Settings {
    /// As the user named it.
    program: String,
    loader: Loader,
    options: Options,
    selection: Selection,
    saves: bool,
    pub session: Mutex<Session>,
}

impl Settings {
    pub fn new(
        program: &str,
        flags: &SessionFlags,
        selection: Selection,
        options: Options,
    ) -> Result<Self, InputError> {
        let options =
            Options { budget: options.budget / SEARCHES_PER_BUDGET, ..flags.record.apply(options) };
        Ok(Settings {
            program: program.to_owned(),
            loader: flags.target.loader(),
            options,
            selection,
            saves: flags.save_launch.is_some(),
            session: Mutex::new(Session::new(flags)?),
        })
    }

    fn heading(&self) -> Heading {
        Heading::of_file(&self.program)
    }

    fn report(
        &self,
        outcome: &Outcome,
        before: Option<&Case>,
        launches: usize,
    ) -> Result<(), InputError> {
        let mut session = self.session.lock().unwrap_or_else(PoisonError::into_inner);
        let text = session.add_several(outcome, before, launches)?;
        if !text.is_empty() {
            print_to_stderr(&format!("{text}\n"));
        }
        Ok(())
    }
}

/// The device, as one process sees it.
struct Runtime<'a> {
    settings: &'a Settings,
    host: host::Host,
    modules: modules::Modules,
    memory: memory::Memory,
    streams: streams::Streams,
    queue: queue::Queue,
    checker: check::Checker,
    /// By thread.
    last_errors: HashMap<u64, Code>,
    unfetched: Vec<api::UnfetchedError>,
    /// Where texts that were handed to the program lie in its memory.
    texts: HashMap<String, u64>,
    /// What the program has set, by `cudaLimit`.
    limits: HashMap<u32, u64>,
    warnings: HashSet<String>,
}

/// Answers a process's calls until it ends or must be stopped.
fn serve(socket: UnixStream, settings: &Settings) -> Result<(), InputError> {
    let ending = host::Host::new(socket).and_then(|host| {
        let mut runtime = Runtime {
            settings,
            host,
            modules: Default::default(),
            memory: Default::default(),
            streams: Default::default(),
            queue: Default::default(),
            checker: Default::default(),
            last_errors: HashMap::new(),
            unfetched: Vec::new(),
            texts: HashMap::new(),
            limits: HashMap::new(),
            warnings: HashSet::new(),
        };
        runtime.answer_calls()
    });
    match ending {
        Err(Failure::Unsupported(error)) => {
            settings.report(&Outcome { heading: settings.heading(), result: Err(error) }, None, 0)
        }
        _ => Ok(()),
    }
}

impl Runtime<'_> {
    fn answer_calls(&mut self) -> Answer {
        while !self.settings.options.monitor.should_stop() {
            let may_be_polled = self.memory.has_mirrors() && !self.queue.tasks.is_empty();
            match self.host.next_call(may_be_polled.then_some(PATIENCE)) {
                Ok(Some(request)) => {
                    let value = self.answer(request)?;
                    self.host.answer(value)?;
                }
                Ok(None) => self.run_all_early()?,
                Err(_) => return self.report_unfetched().and_then(|()| self.finish_alone()),
            }
        }
        Ok(())
    }

    /// Checks what a process that crashed had launched, unless that needs its memory.
    fn finish_alone(&mut self) -> Answer {
        let needs_host = self.queue.tasks.iter().position(|task| self.needs_host(&task.work));
        let lost = self.queue.tasks.split_off(needs_host.unwrap_or(self.queue.tasks.len()));
        self.memory.lose_host();
        self.wait_for_device()?;
        match lost.iter().filter_map(Task::kernel).count() {
            0 => Ok(()),
            launches => {
                let outcome = Outcome::never_started(self.settings.heading());
                Ok(self.settings.report(&outcome, None, launches)?)
            }
        }
    }

    fn needs_host(&self, work: &Work) -> bool {
        match *work {
            Work::Kernel(ref kernel) => {
                words(&kernel.launch.arguments).any(|word| self.memory.region(word).is_some())
            }
            Work::Copy { from: Source::At(from), .. } if !is_on_device(from) => true,
            Work::Copy { to, .. } | Work::Fill { to, .. } => !is_on_device(to),
            Work::Free { .. } => false,
        }
    }

    /// Of something other than a launch.
    fn report_call(&self, report: Report) -> Answer {
        let outcome = Outcome { heading: self.settings.heading(), result: Ok(report) };
        Ok(self.settings.report(&outcome, None, 0)?)
    }

    /// Says it once.
    fn warn(&mut self, message: &str) {
        if self.warnings.insert(message.to_owned()) {
            print_to_stderr(&format!("warpsift: warning: {}\n", render::printable(message)));
        }
    }
}
