//! Compiled code in either language, its target, and its kernels by name.

use std::cell::RefCell;
use std::path::Path;

use hashbrown::HashSet;
use indexmap::IndexSet;
use warpsift_ir::{Function, FunctionId, InputError, Language, Program, Target};
use warpsift_models::targets;

use crate::{Input, has_extension, llvm, ptx};

/// How many kernels an error lists.
const MOST_LISTED: usize = 8;

/// PTX or LLVM IR.
#[derive(Clone, Debug)]
pub struct Code {
    pub input: Input,
    pub language: Language,
}

impl Code {
    /// The language is told by the path's extension.
    pub fn new(input: Input) -> Result<Code, InputError> {
        let language = match &input.path {
            path if has_extension(path, &["ptx"]) => Language::Ptx,
            path if has_extension(path, &["ll", "llir", "bc"]) => Language::Llvm,
            _ => {
                let message = format!("{} is not PTX (.ptx) or LLVM IR (.ll)", input.path);
                return Err(InputError::new(message));
            }
        };
        Ok(Code { input, language })
    }

    /// Code that has no name to tell its language by. PTX starts with its version.
    pub fn unnamed(input: Input) -> Code {
        let is_ptx = input.text.lines().any(|line| line.trim_start().starts_with(".version"));
        Code { input, language: if is_ptx { Language::Ptx } else { Language::Llvm } }
    }

    /// The target that it was compiled for.
    pub fn target(&self) -> Result<Target, InputError> {
        let name = match self.language {
            Language::Llvm => llvm::target_name(&self.input)?,
            _ => ptx::target_name(&self.input)?,
        };
        self.target_named(&name, Path::new("")).map_err(|error| match self.input.text.find(&name) {
            Some(at) => error.at(&self.input.path, &self.input.text, at..at + name.len()),
            None => error,
        })
    }

    /// As [`load_target`]. A built-in one takes the warp width of PTX, and that of LLVM IR if the
    /// chip has two.
    pub fn target_named(&self, name: &str, folder: &Path) -> Result<Target, InputError> {
        let mut target = load_target(name, folder)?;
        let own_width = match self.language {
            _ if is_file_name(name) => None,
            Language::Llvm if name.starts_with("gfx1") => llvm::wave_width(&self.input),
            Language::Llvm => None,
            _ => Some(ptx::WARP_WIDTH),
        };
        target.warp_width = own_width.unwrap_or(target.warp_width);
        Ok(target)
    }

    /// Reads at least the kernels with these names, or all when none is named.
    pub fn read(&self, target: &Target, kernels: &[&str]) -> Result<Program, InputError> {
        ptx::only_module(self.read_modules(target, kernels)?)
    }

    /// As [`Self::read`], where a listing may have the kernels in several modules.
    pub fn read_modules(
        &self,
        target: &Target,
        kernels: &[&str],
    ) -> Result<Vec<Program>, InputError> {
        Ok(Self::read_placing(std::slice::from_ref(self), target, kernels, |_, error| error)?
            .remove(0))
    }

    /// The modules of each source. `place` is given the index of a name that no kernel has, and the
    /// error that says so.
    pub(super) fn read_placing(
        sources: &[Code],
        target: &Target,
        kernels: &[&str],
        place: impl FnOnce(usize, InputError) -> InputError,
    ) -> Result<Vec<Vec<Program>>, InputError> {
        // Kernels that are not read leave no trace in the program, so their names are noted here.
        let offered = RefCell::new(IndexSet::new());
        let wanted = HashSet::<&str>::from_iter(kernels.iter().copied());
        let is_wanted = |name: &str| {
            offered.borrow_mut().insert(name.to_owned());
            kernels.is_empty() || spellings(name).iter().any(|it| wanted.contains(it))
        };
        let read = |code: &Code| match code.language {
            Language::Llvm => Ok(vec![llvm::read_kernels(&code.input, target, &is_wanted)?]),
            _ => ptx::read_modules(&code.input, target, &is_wanted),
        };
        let modules = sources.iter().map(read).collect::<Result<Vec<_>, _>>()?;
        let is_read = |wanted: &&str| modules.iter().flatten().any(|it| has_kernel(it, wanted));
        match kernels.iter().position(|wanted| !is_read(wanted)) {
            Some(index) => {
                let offered = offered.into_inner();
                let names =
                    offered.iter().map(String::as_str).filter(|name| !name.starts_with("_Z"));
                Err(place(index, no_such_kernel(kernels[index], names)))
            }
            None => Ok(modules),
        }
    }
}

fn is_file_name(target: &str) -> bool {
    has_extension(target, &["toml"])
}

/// A built-in target, or a target file relative to `folder`.
pub fn load_target(name: &str, folder: &Path) -> Result<Target, InputError> {
    if !is_file_name(name) {
        return targets::named(name);
    }
    let file = Input::open(&folder.join(name))?;
    targets::parse(&file.path, &file.text)
}

/// A C++ name whole, without its template arguments and parameters, and without its namespaces too.
fn spellings(name: &str) -> [&str; 3] {
    if name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
        return [name; 3];
    }
    let local = name.rsplit("(anonymous namespace)::").next().unwrap_or(name);
    let stem = local.split(['<', '(']).next().unwrap_or(local);
    [name, stem, stem.rsplit([':', ' ']).next().unwrap_or(stem)]
}

pub fn has_kernel(program: &Program, name: &str) -> bool {
    program.kernels().any(|(_, it)| it.symbol == name || spellings(&it.name).contains(&name))
}

/// The kernel with this symbol, or else the only one with this name in the source.
pub fn find_kernel(program: &Program, name: &str) -> Result<FunctionId, InputError> {
    let distance = |kernel: &Function| match kernel.symbol == name {
        true => Some(0),
        false => spellings(&kernel.name).iter().position(|&known| known == name).map(|i| i + 1),
    };
    let Some(nearest) = program.kernels().filter_map(|(_, kernel)| distance(kernel)).min() else {
        return Err(no_such_kernel(
            name,
            program.kernels().map(|(_, kernel)| kernel.name.as_str()),
        ));
    };
    let found: Vec<_> = program.kernels().filter(|(_, f)| distance(f) == Some(nearest)).collect();
    if let [(id, _)] = found[..] {
        return Ok(id);
    }
    let symbols = listed(found.iter().map(|(_, kernel)| kernel.symbol.as_str()));
    Err(InputError::new(format!("several kernels are called `{name}`"))
        .with_help(format!("give one of their symbols: {symbols}")))
}

fn no_such_kernel<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> InputError {
    let known: IndexSet<&str> = known.map(|name| spellings(name)[1]).collect();
    let help = match known.is_empty() {
        true => "it has no kernel at all".to_owned(),
        false => format!("it has {}", listed(known.iter().copied())),
    };
    let error = InputError::new(format!("the code has no kernel called `{name}`"));
    error.with_help(help).suggesting(name, known)
}

fn listed<'a>(mut names: impl Iterator<Item = &'a str>) -> String {
    let shown: Vec<_> = names.by_ref().take(MOST_LISTED).collect();
    format!("`{}`{}", shown.join("`, `"), if names.next().is_some() { " and more" } else { "" })
}
