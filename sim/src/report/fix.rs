//! What a search for a finding's cure starts from, and what it ends with.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use warpsift_ir::{Origin, RestrictScopeId, Scope, VariableId};

use crate::{Coverage, Location};

/// A change that was made to a case, after which a finding was gone and no other had come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Fix {
    /// Of the user's sources. Empty unless all of the change can be spelt as such.
    pub edits: Vec<TextEdit>,
    /// Of the check that was made with it.
    pub coverage: Coverage,
    /// The same change as it was checked: in the input, and to the launches.
    #[serde(skip)]
    pub splices: Vec<(Range<usize>, String)>,
    #[serde(skip)]
    pub changes: Vec<JobChange>,
}

/// Puts `text` in place of what lies from a location up to an end.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TextEdit {
    #[serde(flatten)]
    pub location: Location,
    pub end_line: u32,
    pub end_column: u32,
    pub text: String,
}

/// A cure that is made outside the kernel's statements. Launches are known by their index.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum JobChange {
    Follow { launch: usize, earlier: usize },
    Grid { launch: usize, ctas: u32 },
    DynamicShared { launch: usize, bytes: usize },
    Grow { buffer: usize, bytes: usize },
    Fill { buffer: usize },
    Zero { launch: usize, variable: VariableId },
    DropRestrict { launch: usize, restrict_scope: RestrictScopeId },
}

/// What the runs showed of a finding, beyond what its report says.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Clues {
    /// How many schedules of a search it takes to show it. `None` if it lay beyond the first schedules.
    pub schedules: Option<u64>,
    /// The narrowest scope that holds both threads of a pair.
    pub distance: Option<Scope>,
    /// What synchronised in the first access's CTA after it, and in the second's before it, the
    /// nearest first. Each is an instruction and the calls that led to it.
    pub after_first: Vec<Vec<Origin>>,
    pub before_second: Vec<Vec<Origin>>,
    /// The wait that completes an asynchronous first access, for its own thread.
    pub wait: Option<Vec<Origin>>,
    /// The first thread exits without coming to the second's last barrier.
    pub exits_early: bool,
    /// Its witness was put off, so the order of its accesses is a guess.
    pub awaits_witness: bool,
    pub restrict_scope: Option<RestrictScopeId>,
    /// The least change of the job that meets what was seen, and the name of what it changes.
    pub change: Option<(JobChange, String)>,
    /// The arrivals of a phase that never ends, and how many bytes it expects in vain.
    pub surplus: Option<(Vec<Vec<Origin>>, i64)>,
}
