//! The audit, the repair and the mutation of barriers, and the fuzzing of a pass.
#![allow(clippy::disallowed_methods)]

mod audit;
mod commands;
mod help;
mod mutants;
mod passes;
mod repair;
#[path = "../../../readers/tests/support/skip.rs"]
mod skip;

use warpsift::{Case, Input, Loader};

fn cases(path: &str, text: &str) -> Vec<Case> {
    Loader::default().load_text(&Input::new(path, text)).unwrap()
}

fn scenario(text: &str) -> Case {
    cases("test.sift", text).remove(0)
}

/// The first case of a built-in scenario that has these options.
fn library_case(name: &str, settings: &str) -> Case {
    let setting = |pair: &str| pair.split_once('=').map(|(key, value)| (key.into(), value.into()));
    let settings = settings.split(", ").filter_map(setting).collect();
    Loader { settings, ..Loader::default() }.load(name).unwrap().remove(0)
}

/// Two waves swap values through LDS, with nothing but the comment `; BETWEEN` in the middle.
const LLVM_SWAP: &str = include_str!("swap.ll");
