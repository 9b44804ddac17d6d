//! Reads a module again from an edit of its text, for the same launches and buffers.

use std::sync::Arc;

use warpsift_ir::{InputError, Job, Language, Module, Program, Space, Target, Variable};
use warpsift_models::passes::Passes;
use warpsift_readers::launch::Code;
use warpsift_readers::{Input, sift};

use super::remedy::INTRINSICS;

/// What decided how an input was read, beyond its text and its target.
#[derive(Clone, Copy, Default)]
pub struct Reading<'a> {
    /// As [`crate::Loader::settings`].
    pub settings: &'a [(String, String)],
    /// As [`crate::Case::row`].
    pub row: &'a str,
}

/// The text, with declarations of the intrinsics that an edit has begun to call.
pub fn completed(text: &str, language: Language) -> String {
    if language != Language::Llvm {
        return text.to_owned();
    }
    let is_missing = |name: &&str| {
        let mut uses = text.lines().filter(|line| line.contains(name)).peekable();
        uses.peek().is_some() && !uses.any(|line| line.starts_with("declare"))
    };
    let newline = super::splice::newline_at(text, text.len());
    let missing = INTRINSICS.into_iter().filter(is_missing);
    missing
        .fold(text.to_owned(), |text, name| format!("{text}{newline}declare void {name}){newline}"))
}

impl Reading<'_> {
    /// Gives the launches of a module the program of this text.
    pub fn replace(&self, job: &mut Job, old: &Arc<Module>, text: &str) -> Result<(), InputError> {
        let symbol = |kernel| old.program.function(kernel).symbol.as_str();
        let launches = job.launches.iter().filter(|it| Arc::ptr_eq(&it.module, old));
        let kernels = Vec::from_iter(launches.map(|it| symbol(it.kernel)));
        let mut program = self.read(&old.program, text, &job.target, &kernels)?;
        // The sources are as they were, and some may have come from elsewhere than the disk.
        for file in program.sources.files.iter_mut().skip(1) {
            let is_same = |known: &&warpsift_ir::SourceFile| {
                std::path::Path::new(&file.path).ends_with(&known.path)
            };
            if let Some(known) = old.program.sources.files.iter().skip(1).find(is_same) {
                *file = known.clone();
            }
        }
        let is_global = |variable: &Variable| variable.space == Space::Global;
        let mut known = Vec::from_iter(
            old.program.variables.iter().zip(&old.addresses).filter(|it| is_global(it.0)),
        );
        let address = |variable: &Variable| {
            let index =
                known.iter().position(|it| is_global(variable) && it.0.symbol == variable.symbol);
            index.map_or(0, |index| *known.remove(index).1)
        };
        let addresses = program.variables.iter().map(address).collect();
        let new = Arc::new(Module { program, addresses });
        for launch in job.launches.iter_mut().filter(|it| Arc::ptr_eq(&it.module, old)) {
            let kernel = new.program.kernels().find(|it| it.1.symbol == symbol(launch.kernel));
            launch.kernel = kernel.ok_or_else(|| InputError::new("the edit lost a kernel"))?.0;
            launch.module = new.clone();
        }
        Ok(())
    }

    fn read(
        &self,
        old: &Program,
        text: &str,
        target: &Target,
        kernels: &[&str],
    ) -> Result<Program, InputError> {
        let input = Input {
            path: old.sources.files[0].path.clone(),
            text: completed(text, old.language).into(),
        };
        if old.language == Language::Scenario {
            let (settings, row) = (self.settings.to_vec(), Some(self.row.to_owned()));
            let cases =
                sift::read(&input, &sift::Request { target: Some(target.clone()), settings, row })?;
            let launch = cases.first().and_then(|case| case.job.launches.first());
            return launch
                .map(|it| it.module.program.clone())
                .ok_or_else(|| InputError::new("the edit lost the case"));
        }
        let mut program = Code { input, language: old.language }.read(target, kernels)?;
        let mut passes = Passes::default();
        for (key, value) in self.settings {
            passes.set(key, value)?;
        }
        passes.run(&mut program);
        Ok(program)
    }
}
