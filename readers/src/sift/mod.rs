//! Scenarios: a small language for writing a bug report down. `docs/scenarios.md` is its manual.
//!
//! A file is parsed once and lowered once for each case. Options, constants and launch shapes are
//! known by then, and functions are inlined, so a case's program holds only code that it can run.

pub(crate) mod ast;
mod cases;
mod expect;
mod lower;
pub(crate) mod parse;

use warpsift_ir::{InputError, Job, NoteClass, Target};

pub use expect::{Expect, Fact, Label, Written};

use crate::Input;

/// What the command line asks of a scenario.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// Replaces the scenario's own targets.
    pub target: Option<Target>,
    /// An option's name, `case` or `target` picks cases. Any other key is a pass or a target's field.
    pub settings: Vec<(String, String)>,
    /// Lowers only the cases whose [`Case::row`] is this.
    pub row: Option<String>,
}

/// One choice of options, ready to check.
#[derive(Clone, Debug)]
pub struct Case {
    /// Such as `reuse=write fixed=false`. Empty when the scenario has one case.
    pub name: String,
    /// The name without the target, which the same case on another target shares.
    pub row: String,
    pub job: Job,
    pub strict: bool,
    pub allowed: Vec<NoteClass>,
    pub denied: Vec<NoteClass>,
    pub exhaustive: bool,
    /// All of these must hold. Empty when no `expect` covers the case.
    pub expected: Vec<Expect>,
}

pub fn read(input: &Input, request: &Request) -> Result<Vec<Case>, InputError> {
    cases::lower_all(input, &parse::scenario(input)?, request)
}

/// The keys that pick a scenario's cases, each with its values: `case`, if it has titled rows, and
/// its options.
pub fn choices(input: &Input) -> Result<Vec<(String, Vec<String>)>, InputError> {
    let scenario = parse::scenario(input)?;
    let titles = scenario.rows.iter().map(|row| row.title).filter(|title| !title.is_empty());
    let titles = ("case".to_owned(), titles.map(str::to_owned).collect::<Vec<_>>());
    let options = scenario.options.iter().map(|option| {
        (option.name.text.to_owned(), option.values.iter().map(|it| it.text.to_owned()).collect())
    });
    Ok([titles].into_iter().chain(options).filter(|(_, values)| !values.is_empty()).collect())
}

/// The first line of the `///` comment that opens a scenario.
pub fn summary(text: &str) -> &str {
    text.lines().next().and_then(|line| line.strip_prefix("///")).unwrap_or_default().trim()
}
