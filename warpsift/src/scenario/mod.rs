//! Holds scenarios to their `expect` lines.

mod judge;
mod table;

use serde::Serialize;
use warpsift_ir::InputError;
use warpsift_readers::sift::{self, Expect};
use warpsift_sim::Options;

pub use table::{aligned, table};

use crate::{Case, Heading, Input};

/// A case, and what its scenario says of it.
pub struct Test {
    pub case: Case,
    /// The case's name without its target.
    pub row: String,
    pub expected: Vec<Expect>,
}

/// Ordered from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Grade {
    Passed,
    /// A check stopped at a limit before it could show what was expected.
    Inconclusive,
    Failed,
    Error,
}

#[derive(Clone, Debug, Serialize)]
pub struct Graded {
    pub file: String,
    pub case: String,
    pub target: String,
    pub result: Grade,
    pub expected: String,
    /// The case's findings and notes, in the words of `expect`.
    pub found: String,
    pub problems: Vec<String>,
}

/// The cases of a scenario that a request picks.
pub fn tests(input: &Input, request: &sift::Request) -> Result<Vec<Test>, InputError> {
    let test = |case: sift::Case| {
        case.expected.iter().try_for_each(|claim| judge::check_kinds(claim, input))?;
        let heading = Heading { name: case.name.clone(), ..Heading::of_file(&input.path) };
        let (row, expected) = (case.row.clone(), case.expected.clone());
        Ok(Test { case: Case::of_scenario(heading, case), row, expected })
    };
    sift::read(input, request)?.into_iter().map(test).collect()
}

impl Test {
    pub fn run(&self, options: &Options) -> Graded {
        let (found, problems) = judge::judge(&self.case, &self.expected, options);
        let expected: Vec<String> = self.expected.iter().map(Expect::to_string).collect();
        Graded {
            file: self.case.heading.file.clone(),
            case: self.row.clone(),
            target: self.case.job.target.name.clone(),
            result: problems.iter().map(|problem| problem.grade).max().unwrap_or(Grade::Passed),
            expected: expected.join(" and "),
            found,
            problems: problems.into_iter().map(|problem| problem.text).collect(),
        }
    }
}
