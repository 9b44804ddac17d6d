//! An outcome in the shape of its JSON line.

use serde::{Deserialize, Serialize};
use warpsift_ir::{InputError, line_and_column};
use warpsift_sim::{Coverage, Finding, Location, Note, Report};

use crate::{Outcome, Status};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    pub file: String,
    pub case: String,
    #[serde(flatten)]
    pub body: Body,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub assumptions: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Body {
    Report(Report),
    Failure(Failure),
}

/// Has the fields of every line too, so that a reader needs no second shape.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Failure {
    verdict: ErrorVerdict,
    /// Begins with the place, when there is one.
    pub message: String,
    pub at: Option<Location>,
    pub help: Option<String>,
    coverage: Coverage,
    schedules: u64,
    findings: Vec<Finding>,
    notes: Vec<Note>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum ErrorVerdict {
    Error,
}

impl From<&InputError> for Failure {
    fn from(error: &InputError) -> Self {
        let at = error.at.as_ref().map(|at| {
            let (line, column) = line_and_column(&at.text, at.span.start);
            Location { file: at.path.clone(), line, column, ..Location::default() }
        });
        Failure {
            verdict: ErrorVerdict::Error,
            message: error.to_string(),
            at,
            help: error.help.clone(),
            coverage: Coverage::Sampled,
            schedules: 0,
            findings: Vec::new(),
            notes: Vec::new(),
        }
    }
}

impl From<&Outcome> for Record {
    fn from(Outcome { heading, result }: &Outcome) -> Self {
        Record {
            file: heading.file.clone(),
            case: heading.name.clone(),
            body: match result {
                Ok(report) => Body::Report(report.clone()),
                Err(error) => Body::Failure(error.into()),
            },
            assumptions: heading.assumptions.clone(),
        }
    }
}

impl From<&Record> for Status {
    fn from(record: &Record) -> Self {
        match &record.body {
            Body::Report(report) => report.verdict.into(),
            Body::Failure(_) => Status::Error,
        }
    }
}
