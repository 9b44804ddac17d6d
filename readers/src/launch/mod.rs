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
pub use code::{Code, find_kernel, has_kernel, load_target};
pub use fill::Fill;
pub use first_look::{FirstLook, Kernels};
pub use guesses::{Guess, Guesser};
use number::type_name;
pub use number::{Number, type_named};
pub use outline::Admit;
pub use save::{Files, buffer_files, save};
use value::{Table, Value};
use warpsift_ir::counted;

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

    fn sources(&self) -> Result<Vec<Value<'_>>, InputError> {
        let source = self.root()?.require("source")?;
        match source.raw().is_array() {
            true => Some(source.list(Ok)?)
                .filter(|list| !list.is_empty())
                .ok_or_else(|| source.error("there is no source")),
            false => Ok(vec![source]),
        }
    }

    pub fn target_name(&self) -> Result<Option<&str>, InputError> {
        self.root()?.optional("target", Value::string)
    }

    /// The code, the arrays and the target that it names, as far as they are files.
    pub fn named_files(&self) -> Vec<PathBuf> {
        let (mut files, mut open) = (Vec::new(), vec![self.root.get_ref()]);
        while let Some(value) = open.pop() {
            for (key, value) in value.as_table().into_iter().flatten() {
                let (key, value) = (key.get_ref().as_ref(), value.get_ref());
                if ["source", "file", "target"].contains(&key) {
                    let listed = value.as_array().into_iter().flatten().map(Spanned::get_ref);
                    let names = listed.chain([value]).filter_map(DeValue::as_str);
                    files.extend(names.map(|name| beside(self.input, name)));
                }
                open.push(value);
            }
        }
        files.retain(|file| file.is_file());
        files
    }

    /// The code of each source that the file names. `compile` is offered each path first.
    pub fn code(
        &self,
        compile: impl Fn(&Path) -> Option<Result<Code, InputError>>,
    ) -> Result<Vec<Code>, InputError> {
        let code = |source: Value| {
            let path = source.path()?;
            let open = || Input::open(&path).and_then(Code::new).map_err(|it| source.locate(it));
            compile(&path).unwrap_or_else(open)
        };
        self.sources()?.into_iter().map(code).collect()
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

    /// Reads the kernels that the file launches, into a program for each source.
    pub fn programs(&self, code: &[Code], target: &Target) -> Result<Vec<Program>, InputError> {
        let kernels = launches::kernels(&self.root()?)?;
        let names = kernels.iter().map(|name| name.string()).collect::<Result<Vec<_>, _>>()?;
        let sources =
            Code::read_placing(code, target, &names, |index, error| kernels[index].locate(error));
        sources?.into_iter().map(crate::ptx::only_module).collect()
    }

    /// Refuses at once what [`Self::job`] would only after it had filled large buffers. If they are
    /// large, `admit` is given the launches over empty ones.
    pub fn preview(
        &self,
        programs: &[Program],
        target: &Arc<Target>,
        admit: Admit,
    ) -> Result<(), InputError> {
        let (root, mut job) = (self.root()?, Job::new(target.clone()));
        if buffers::add_empty(&mut job, programs, &root)? < outline::WORTH_AN_OUTLINE {
            return Ok(());
        }
        let modules = Vec::from_iter(programs.iter().map(|it| outline::add_module(&mut job, it)));
        launches::add(&mut job, &modules, &root)?;
        admit(&job)
    }

    /// Up to `threads` threads fill the buffers.
    pub fn job(
        &self,
        programs: Vec<Program>,
        target: Arc<Target>,
        threads: usize,
    ) -> Result<Job, InputError> {
        let root = self.root()?;
        let mut job = Job::new(target);
        let modules = buffers::add(&mut job, programs, &root, threads)?;
        launches::add(&mut job, &modules, &root)?;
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
