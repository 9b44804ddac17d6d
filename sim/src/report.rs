//! What a check found, as values. Their JSON form is the command's contract.

mod extent;
mod finding;
mod fix;
mod grade;
mod kinds;
mod location;
mod shard_result;

use serde::{Deserialize, Serialize};

pub use extent::*;
pub use finding::*;
pub use fix::*;
pub(crate) use grade::Grade;
pub use kinds::*;
pub use location::*;
pub(crate) use shard_result::{Line, Shown, Topic};
pub use shard_result::{Remark, ShardResult};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub verdict: Verdict,
    pub coverage: Coverage,
    pub schedules: u64,
    #[serde(flatten)]
    pub extent: Extent,
    /// One for each cause; see [`Finding::effects`].
    pub findings: Vec<Finding>,
    pub notes: Vec<Note>,
    /// Barriers and accesses that no run reached, one for each source line.
    pub unreached: Vec<Label>,
    /// Why the check ended early.
    pub stopped: Option<Stopped>,
    /// What the kernels printed in the first schedule.
    pub printed: String,
    /// The distinct final contents of the observed buffers, sorted.
    #[serde(skip)]
    pub outcomes: Vec<Vec<u8>>,
    /// The offsets in the input of the synchronising instructions that some run reached, sorted.
    #[serde(skip)]
    pub reached: Vec<u32>,
    /// What joins with the other shards', if [`crate::Options::shard`] is set.
    #[serde(skip)]
    pub shard_result: Option<Box<ShardResult>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    #[default]
    Clean,
    Findings,
    Inconclusive,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stopped {
    pub reason: String,
    pub at: Option<Location>,
}

impl Report {
    /// For a case whose turn came after the check was told to stop.
    pub fn never_started() -> Self {
        Report {
            verdict: Verdict::Inconclusive,
            coverage: Coverage::Sampled,
            stopped: Some(Stopped { reason: "stopped before this case began".into(), at: None }),
            ..Report::default()
        }
    }

    /// Each cause, and after it its effects.
    pub fn all_findings(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().flat_map(Finding::with_effects)
    }
}
