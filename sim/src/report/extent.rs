//! How far a verdict reaches: over which schedules, and which contents of the buffers.

use serde::{Deserialize, Serialize};

use super::location::{Label, Location};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Coverage {
    #[default]
    All,
    Sampled,
}

/// How far a clean verdict reaches beyond the runs that were made.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Extent {
    pub contents: Contents,
    /// Why a verdict on all schedules is not one on any contents.
    pub depends_on: Option<Box<Dependence>>,
    /// Why one run did not stand for all schedules, if the verdict is on a sample.
    pub reasons: Vec<Label>,
    /// Why an exhaustive search is not one of all schedules.
    pub untried: Option<Box<Label>>,
}

/// Of the buffers, with the same bytes left uninitialised.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Contents {
    #[default]
    Given,
    Any,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dependence {
    /// Where a value matters, and how.
    #[serde(flatten)]
    pub at: Label,
    /// Where it is read from a buffer.
    pub read: Location,
}
