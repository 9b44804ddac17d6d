//! A case: one job to check, and how that check came out.

use std::path::Path;
use std::sync::Arc;

use warpsift_ir::{InputError, Job, Module, Program};
use warpsift_readers::{launch, sift};
use warpsift_sim::{NotePolicy, Options, Report, Search, Simulator};

use crate::files;

/// Which case of which input, and what is needed to speak of it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Heading {
    /// The input, as the user named it.
    pub file: String,
    /// Empty when the input has only this case.
    pub name: String,
    /// The flags that load this case alone, one word each.
    pub flags: Vec<String>,
    /// What was made up for lack of a launch file.
    pub assumptions: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Case {
    pub heading: Heading,
    pub job: Job,
    /// What the input itself asks for, on top of the options of a check.
    pub note_policy: NotePolicy,
    pub exhaustive: bool,
    /// A scenario's `expect` lines, which only `warpsift test` reads.
    pub expected: Vec<sift::Expect>,
    /// A scenario's name for the case, which is the same on every target.
    pub row: String,
    /// Those that it was loaded with, for reading it again with a cure.
    pub settings: Vec<(String, String)>,
}

#[derive(Clone, Debug)]
pub struct Outcome {
    pub heading: Heading,
    pub result: Result<Report, InputError>,
}

impl Heading {
    pub fn of_file(file: &str) -> Self {
        Heading { file: file.to_owned(), ..Heading::default() }
    }

    pub(crate) fn add_flag(&mut self, flag: &str, value: &str) {
        self.flags.extend([flag.to_owned(), value.to_owned()]);
    }

    pub(crate) fn add_name(&mut self, part: &str) {
        self.name = format!("{part} {}", self.name).trim().to_owned();
    }
}

impl Case {
    pub fn new(heading: Heading, job: Job) -> Self {
        let (note_policy, expected, row, settings) = Default::default();
        Case { heading, job, note_policy, exhaustive: false, expected, row, settings }
    }

    pub fn of_scenario(heading: Heading, case: sift::Case) -> Self {
        let sift::Case { job, strict, allowed, denied, exhaustive, expected, row, .. } = case;
        let note_policy = NotePolicy { strict, allowed, denied, ..NotePolicy::default() };
        Case { heading, job, note_policy, exhaustive, expected, row, settings: Vec::new() }
    }

    /// These options with the case's own wishes added. A class named in `options` goes their way.
    pub fn options(&self, options: &Options) -> Options {
        let mut options = options.clone();
        let (all, own) = (&mut options.note_policy, &self.note_policy);
        all.strict |= own.strict;
        all.letter |= own.letter;
        all.ignores_comments |= own.ignores_comments;
        all.denied.extend(own.denied.iter().filter(|class| !all.allowed.contains(class)));
        all.allowed.extend(&own.allowed);
        all.waivers.extend_from_slice(&own.waivers);
        if self.exhaustive && options.search == Search::Budgeted {
            options.search = Search::Exhaustive;
        }
        options
    }

    /// Runs the case, which leaves in its buffers what the first schedule computed.
    pub fn check(&mut self, options: &Options) -> Outcome {
        let options = self.options(options);
        let result = Simulator::default().check(&mut self.job, &options);
        Outcome { heading: self.heading.clone(), result }
    }

    /// Writes the case, before it is checked, as a folder whose `launch.toml` reproduces it.
    /// Unless `overwrite`, nothing is written if one of its files exists.
    pub fn save(&self, folder: &Path, overwrite: bool) -> Result<(), InputError> {
        files::write_folder(folder, launch::save(&self.job)?, overwrite)
    }

    /// Writes what each buffer holds now as `NAME.npy`, on the same terms.
    pub fn save_buffers(&self, folder: &Path, overwrite: bool) -> Result<(), InputError> {
        let buffers = launch::buffer_files(&self.job).into_iter();
        let encoded = buffers.map(|(name, it)| (name, launch::npy::encode(it.element, &it.bytes)));
        files::write_folder(folder, encoded, overwrite)
    }

    /// The program of its first launch. All the launches of a loaded case share one.
    pub fn program(&self) -> Option<&Program> {
        self.job.launches.first().map(|launch| &launch.module.program)
    }

    /// What edits a case's barriers works on [`Self::program`], and would miss the other sources.
    pub(crate) fn require_one_source(&self) -> Result<(), InputError> {
        let modules = || self.job.launches.iter().map(|launch| Arc::as_ptr(&launch.module));
        if modules().min() == modules().max() {
            return Ok(());
        }
        Err(InputError::new("barriers are changed in one source at a time, and this has several")
            .with_help("join them with `llvm-link -S`, or give a launch file that runs only one"))
    }

    /// A copy that runs an edit of [`Self::program`]: nothing is read or filled again.
    ///
    /// The edit must keep each function and variable at its index, and add no global variable.
    pub fn with_program(&self, program: Program) -> Case {
        let mut case = self.clone();
        if let Some(old) = self.job.launches.first().map(|launch| &launch.module) {
            let mut addresses = old.addresses.clone();
            addresses.resize(program.variables.len(), 0);
            let new = Arc::new(Module { program, addresses });
            let launches = case.job.launches.iter_mut();
            for launch in launches.filter(|launch| Arc::ptr_eq(&launch.module, old)) {
                launch.module = new.clone();
            }
        }
        case
    }
}

impl Outcome {
    /// For a case whose turn came after the check was told to stop.
    pub(crate) fn never_started(heading: Heading) -> Self {
        Outcome { heading, result: Ok(Report::never_started()) }
    }
}
