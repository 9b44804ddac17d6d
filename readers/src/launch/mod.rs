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
mod launches;
pub mod npy;
mod number;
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
pub use first_look::FirstLook;
pub use number::{Number, type_name, type_named};
pub use save::{Files, buffer_files, save};
use value::{Table, Value};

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
        code.read_placing(target, &names, |index, error| kernels[index].locate(error))
    }

    pub fn job(&self, program: Program, target: Arc<Target>) -> Result<Job, InputError> {
        let root = self.root()?;
        let mut job = Job::new(target);
        let module = buffers::add(&mut job, program, &root)?;
        launches::add(&mut job, &module, &root)?;
        buffers::add_expectations(&mut job, &root)?;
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

/// Such as "1 argument" and "2 arguments".
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
