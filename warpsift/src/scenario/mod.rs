//! Holds scenarios to their `expect` lines.

mod judge;
mod table;

use serde::{Deserialize, Serialize};
use warpsift_ir::InputError;
use warpsift_readers::sift::Expect;
use warpsift_sim::Options;

pub use table::table;

use crate::{Case, Heading};

/// Ordered from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Grade {
    Passed,
    /// A check stopped at a limit before it could show what was expected.
    Inconclusive,
    Failed,
    Error,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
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

impl Graded {
    pub fn of(case: &Case, options: &Options) -> Self {
        let (found, problems) = judge::judge(case, options);
        let expected: Vec<String> = case.expected.iter().map(Expect::to_string).collect();
        Graded {
            file: case.heading.file.clone(),
            case: case.row.clone(),
            target: case.job.target.name.clone(),
            result: problems.iter().map(|problem| problem.grade).max().unwrap_or(Grade::Passed),
            expected: expected.join(" and "),
            found,
            problems: problems.into_iter().map(|problem| problem.text).collect(),
        }
    }

    /// For a case whose turn came after the run was told to stop.
    pub fn never_started(heading: &Heading) -> Self {
        Graded {
            file: heading.file.clone(),
            case: heading.name.clone(),
            target: String::new(),
            result: Grade::Inconclusive,
            expected: String::new(),
            found: "not run".into(),
            problems: Vec::new(),
        }
    }

    /// For a case that could not be read.
    pub fn of_error(heading: &Heading, error: &InputError) -> Self {
        Graded {
            result: Grade::Error,
            found: "error".into(),
            problems: vec![judge::Problem::from(error).text],
            ..Graded::never_started(heading)
        }
    }
}
