//! A ruling as one line of JSON.

use indexmap::IndexMap;
use serde::Serialize;
use warpsift_models::litmus::{Coverage, Test};

use super::Ruling;

#[derive(Serialize)]
pub struct Record<'a> {
    file: &'a str,
    /// A scenario's options.
    #[serde(skip_serializing_if = "str::is_empty")]
    case: &'a str,
    model: &'a str,
    question: &'a str,
    answer: Option<bool>,
    coverage: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    outcomes: Option<Vec<IndexMap<String, i32>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    outcome_coverage: Option<&'a str>,
}

#[derive(Serialize)]
pub struct Failure<'a> {
    pub file: &'a str,
    pub verdict: &'a str,
    pub message: String,
}

fn coverage_name(coverage: Coverage) -> &'static str {
    match coverage {
        Coverage::All => "all",
        Coverage::Rounds | Coverage::Orders => "bounded",
        Coverage::Stopped => "stopped",
    }
}

impl<'a> Record<'a> {
    pub fn new(file: &'a str, case: &'a str, test: &Test, ruling: &'a Ruling) -> Self {
        let outcomes = ruling.outcomes.as_ref().map(|outcomes| {
            let names: Vec<_> = test.observed().into_iter().map(|it| test.name_of(it)).collect();
            let named =
                |state: &Vec<i32>| names.iter().cloned().zip(state.iter().copied()).collect();
            outcomes.states.iter().map(named).collect()
        });
        Record {
            file,
            case,
            model: &ruling.judge,
            question: ruling.question.name(),
            answer: ruling.holds(),
            coverage: coverage_name(ruling.answer.coverage),
            outcomes,
            outcome_coverage: ruling.outcomes.as_ref().map(|it| coverage_name(it.coverage)),
        }
    }
}
