//! Compiled code in either language, its target, and its kernels by name.

use std::path::Path;

use warpsift_ir::{FunctionId, InputError, Language, Program, Target};
use warpsift_models::targets;

use crate::{Input, llvm, ptx};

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
        let language = match Path::new(&input.path).extension().and_then(|end| end.to_str()) {
            Some("ptx") => Language::Ptx,
            Some("ll" | "llir") => Language::Llvm,
            _ => {
                let message = format!("{} is not PTX (.ptx) or LLVM IR (.ll)", input.path);
                return Err(InputError::new(message));
            }
        };
        Ok(Code { input, language })
    }

    /// The target that it was compiled for.
    pub fn target(&self) -> Result<Target, InputError> {
        let name = match self.language {
            Language::Llvm => llvm::target_name(&self.input)?,
            _ => ptx::target_name(&self.input)?,
        };
        targets::named(&name).map_err(|error| match self.input.text.find(&name) {
            Some(at) => error.at(&self.input.path, &self.input.text, at..at + name.len()),
            None => error,
        })
    }

    /// Reads at least the kernels with these names, or all when none is named.
    pub fn read(&self, target: &Target, kernels: &[&str]) -> Result<Program, InputError> {
        let _ = kernels;
        match self.language {
            Language::Llvm => llvm::read(&self.input, target),
            _ => ptx::read(&self.input, target),
        }
    }
}

/// A built-in target, or a target file relative to `folder`.
pub fn load_target(name: &str, folder: &Path) -> Result<Target, InputError> {
    if !name.ends_with(".toml") {
        return targets::named(name);
    }
    let file = Input::open(&folder.join(name))?;
    targets::parse(&file.path, &file.text)
}

/// A C++ name without its template arguments and parameters.
fn stem(name: &str) -> &str {
    name.split(['<', '(']).next().unwrap_or(name)
}

/// The kernel with this symbol, or else the only one with this name in the source.
pub fn find_kernel(program: &Program, name: &str) -> Result<FunctionId, InputError> {
    let spellings: [fn(&warpsift_ir::Function) -> &str; 4] = [
        |kernel| &kernel.symbol,
        |kernel| &kernel.name,
        |kernel| stem(&kernel.name),
        |kernel| stem(&kernel.name).rsplit([':', ' ']).next().unwrap_or_default(),
    ];
    for spelling in spellings {
        let found: Vec<_> = program.kernels().filter(|(_, f)| spelling(f) == name).collect();
        match found[..] {
            [] => {}
            [(id, _)] => return Ok(id),
            _ => {
                let symbols = listed(found.iter().map(|(_, kernel)| kernel.symbol.as_str()));
                return Err(InputError::new(format!("several kernels are called `{name}`"))
                    .with_help(format!("give one of their symbols: {symbols}")));
            }
        }
    }
    let names = || program.kernels().map(|(_, kernel)| stem(&kernel.name));
    let help = match names().next() {
        Some(_) => format!("it has {}", listed(names())),
        None => "it has no kernel at all".to_owned(),
    };
    let error = InputError::new(format!("the code has no kernel called `{name}`"));
    Err(error.with_help(help).suggesting(name, names()))
}

fn listed<'a>(mut names: impl Iterator<Item = &'a str>) -> String {
    let shown: Vec<_> = names.by_ref().take(MOST_LISTED).collect();
    format!("`{}`{}", shown.join("`, `"), if names.next().is_some() { " and more" } else { "" })
}
