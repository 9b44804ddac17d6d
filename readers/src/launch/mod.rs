//! Launch files: which compiled code to run, on which buffers, with which launches.
//!
//! Every error points at the value at fault. The pieces that make a job are public, so that one
//! can also be built from memory ([`Code`], [`add_launch`]) and written back out ([`save`]).
//!
//! A launch is not held to its target's limits here: the simulator does that for every input.

mod arguments;
mod buffers;
mod code;
mod fill;
mod first_look;
mod guesses;
mod launches;
pub mod npy;
mod number;
mod outline;
mod save;
mod tensor_maps;
mod usage;
mod value;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use toml::Spanned;
use toml::de::{DeTable, DeValue};
use warpsift_ir::{InputError, Job, Program, Target};

pub use arguments::{Argument, Call, WORKSPACE, add_launch};
pub use code::{Code, find_kernel, load_target};
pub use fill::{Fill, MAX_BUFFER_BYTES};
pub use first_look::{FirstLook, Kernels};
pub use guesses::{Guess, Guesser};
pub use number::{Number, type_name, type_named};
pub use outline::Admit;
pub use save::{Files, buffer_files, save};
use value::{Table, Value};
pub use warpsift_ir::counted;

use crate::Input;

const KEYS: &[&str] =
    &["source", "target", "buffers", "variables", "tensor_maps", "launch", "expect"];

/// A launch file whose syntax has been checked.
pub struct LaunchFile<'a> {
    input: &'a Input,
    root: Spanned<DeValue<'a>>,
}

impl<'a> LaunchFile<'a> {
    pub fn parse(input: &'a Input) -> Result<Self, InputError> {
        let root = DeTable::parse(&input.text)
            .map_err(|error| input.error(error.span().unwrap_or(0..0), error.message()))?;
        Ok(LaunchFile { input, root: Spanned::new(0..0, DeValue::Table(root.into_inner())) })
    }

    fn root(&self) -> Result<Table<'_>, InputError> {
        Value::new(self.input, &self.root).table(KEYS)
    }

    pub fn source(&self) -> Result<PathBuf, InputError> {
        self.root()?.require("source")?.path()
    }

    pub fn target_name(&self) -> Result<Option<&str>, InputError> {
        self.root()?.optional("target", Value::string)
    }

    /// The code, the arrays and the target that it names, as far as they are files.
    pub fn named_files(&self) -> Vec<PathBuf> {
        let (mut files, mut open) = (Vec::new(), vec![self.root.get_ref()]);
        while let Some(value) = open.pop() {
            for (key, value) in value.as_table().into_iter().flatten() {
                match (key.get_ref().as_ref(), value.get_ref().as_str()) {
                    ("source" | "file" | "target", Some(name)) => {
                        files.push(beside(self.input, name))
                    }
                    _ => open.push(value.get_ref()),
                }
            }
        }
        files.retain(|file| file.is_file());
        files
    }

    /// The compiled code that the file names.
    pub fn code(&self) -> Result<Code, InputError> {
        let source = self.root()?.require("source")?;
        Input::open(&source.path()?).and_then(Code::new).map_err(|error| source.locate(error))
    }

    /// The target that the file names, or else the one that the code was compiled for.
    pub fn target(&self, code: &Code) -> Result<Target, InputError> {
        match self.root()?.get("target") {
            Some(name) => {
                code.target_named(name.string()?, folder_of(self.input)).map_err(|e| name.locate(e))
            }
            None => code.target(),
        }
    }

    /// Reads the kernels that the file launches.
    pub fn program(&self, code: &Code, target: &Target) -> Result<Program, InputError> {
        let kernels = launches::kernels(&self.root()?)?;
        let names = kernels.iter().map(|name| name.string()).collect::<Result<Vec<_>, _>>()?;
        let modules =
            code.read_placing(target, &names, |index, error| kernels[index].locate(error));
        crate::ptx::only_module(modules?)
    }

    /// Refuses at once what [`Self::job`] would only after it had filled large buffers. If they are
    /// large, `admit` is given the launches over empty ones.
    pub fn preview(
        &self,
        program: &Program,
        target: &Arc<Target>,
        admit: Admit,
    ) -> Result<(), InputError> {
        let (root, mut job) = (self.root()?, Job::new(target.clone()));
        if buffers::add_empty(&mut job, program, &root)? < outline::WORTH_AN_OUTLINE {
            return Ok(());
        }
        let module = outline::add_module(&mut job, program);
        launches::add(&mut job, &module, &root)?;
        admit(&job)
    }

    /// Up to `threads` threads fill the buffers.
    pub fn job(
        &self,
        program: Program,
        target: Arc<Target>,
        threads: usize,
    ) -> Result<Job, InputError> {
        let root = self.root()?;
        let mut job = Job::new(target);
        let module = buffers::add(&mut job, program, &root, threads)?;
        launches::add(&mut job, &module, &root)?;
        buffers::add_expectations(&mut job, &root, threads)?;
        Ok(job)
    }
}

fn folder_of(input: &Input) -> &Path {
    Path::new(&input.path).parent().unwrap_or(Path::new(""))
}

/// A path written in a file, which is relative to that file.
fn beside(input: &Input, written: &str) -> PathBuf {
    folder_of(input).join(written)
}
