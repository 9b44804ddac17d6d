//! Reads a case again from an edit of its text, with the same launches and buffers.

use warpsift_ir::{InputError, Language};
use warpsift_models::passes::Passes;
use warpsift_readers::Input;
use warpsift_readers::launch::Code;

use super::remedy::INTRINSICS;
use crate::{Case, Loader};

pub struct Rereader<'a> {
    pub loader: &'a Loader,
    pub case: &'a Case,
}

/// The text, with declarations of the intrinsics that an edit has begun to call.
pub fn completed(text: &str, language: Language) -> String {
    let is_missing = |name: &&str| {
        let mut uses = text.lines().filter(|line| line.contains(name)).peekable();
        uses.peek().is_some() && !uses.any(|line| line.starts_with("declare"))
    };
    let newline = super::edit::newline_of(text);
    let missing =
        INTRINSICS.into_iter().filter(|name| language == Language::Llvm && is_missing(name));
    missing
        .fold(text.to_owned(), |text, name| format!("{text}{newline}declare void {name}){newline}"))
}

impl Rereader<'_> {
    pub fn read(&self, text: &str) -> Result<Case, InputError> {
        let Some(old) = self.case.program() else { return Ok(self.case.clone()) };
        let input = Input::new(&old.sources.files[0].path, &completed(text, old.language));
        if old.language == Language::Scenario {
            let loader =
                Loader { case: Some(self.case.heading.name.clone()), ..self.loader.clone() };
            let case = loader.load_text(&input)?.swap_remove(0);
            return Ok(Case { heading: self.case.heading.clone(), ..case });
        }
        let launches = self.case.job.launches.iter();
        let kernels: Vec<&str> =
            launches.map(|it| old.function(it.kernel).symbol.as_str()).collect();
        let mut program =
            Code { input, language: old.language }.read(&self.case.job.target, &kernels)?;
        let mut passes = Passes::default();
        for (key, value) in &self.loader.settings {
            passes.set(key, value)?;
        }
        passes.run(&mut program);
        Ok(self.case.with_program(program))
    }
}
