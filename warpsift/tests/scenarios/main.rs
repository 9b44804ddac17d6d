//! The scenario language, its passes, the built-in library and the commands that run them.
#![allow(clippy::disallowed_methods)]

mod commands;
mod errors;
mod judging;
mod library;
mod lowering;
mod passes;

use warpsift::ir::{InputError, Op};
use warpsift::scenario::{self, Grade, Graded};
use warpsift::sim::Options;
use warpsift::{Input, Loader};
use warpsift_readers::sift::{self, Case, Request};

fn request(settings: &[(&str, &str)]) -> Request {
    let settings = settings.iter().map(|&(key, value)| (key.into(), value.into())).collect();
    Request { settings, ..Request::default() }
}

fn read(text: &str, settings: &[(&str, &str)]) -> Result<Vec<Case>, InputError> {
    sift::read(&Input::new("test.sift", text), &request(settings))
}

/// The operations of a case, in the order of its blocks.
fn operations(case: &Case) -> Vec<&Op> {
    let functions = &case.job.launches[0].module.program.functions;
    let blocks = functions.iter().flat_map(|function| &function.blocks);
    blocks.flat_map(|block| &block.instructions).map(|instruction| &instruction.op).collect()
}

fn grade(input: &Input) -> Vec<Graded> {
    let cases = Loader::default().load_text(input).unwrap_or_else(|error| panic!("{error}"));
    cases.iter().map(|case| Graded::of(case, &Options::default())).collect()
}

/// Panics with the table of each scenario that has a case that does not pass.
fn assert_all_pass(inputs: impl IntoIterator<Item = Input>) {
    let mut files: Vec<Vec<Graded>> = inputs.into_iter().map(|input| grade(&input)).collect();
    assert!(!files.is_empty());
    files.retain(|cases| cases.iter().any(|case| case.result != Grade::Passed));
    let tables: String = files.iter().map(|cases| scenario::table(cases)).collect();
    assert!(tables.is_empty(), "\n{}", warpsift::render::plain(&tables));
}
