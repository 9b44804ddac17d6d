//! The four ways in which a check can end.

use serde::{Deserialize, Serialize};
use warpsift_sim::Verdict;

use crate::Outcome;

/// How a command ended. The status of several cases is the greatest of theirs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Status {
    #[default]
    Clean,
    Inconclusive,
    Findings,
    Error,
}

impl Status {
    pub fn code(self) -> u8 {
        match self {
            Status::Clean => 0,
            Status::Findings => 1,
            Status::Error => 2,
            Status::Inconclusive => 3,
        }
    }

    /// As in "3 with findings".
    pub fn words(self) -> &'static str {
        match self {
            Status::Clean => "clean",
            Status::Findings => "with findings",
            Status::Inconclusive => "inconclusive",
            Status::Error => "not checked",
        }
    }
}

impl From<Status> for u8 {
    fn from(status: Status) -> Self {
        status.code()
    }
}

impl From<Verdict> for Status {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Clean => Status::Clean,
            Verdict::Findings => Status::Findings,
            Verdict::Inconclusive => Status::Inconclusive,
        }
    }
}

impl From<&Outcome> for Status {
    fn from(outcome: &Outcome) -> Self {
        outcome.result.as_ref().map_or(Status::Error, |report| report.verdict.into())
    }
}
