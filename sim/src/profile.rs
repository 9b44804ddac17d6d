//! Which pass ran each phase, why, and for how long.

use std::time::{Duration, Instant};

use crate::Location;

/// Of launches that may overlap.
#[derive(Clone, Debug, Default)]
pub struct Profile {
    pub kernels: Vec<String>,
    pub fast: Spent,
    pub precise: Spent,
    /// On changed copies of the job, from this phase on.
    pub help: Spent,
    /// What slowed the fast pass, what it could not rule out, and why one run is not enough.
    pub remarks: Vec<(String, Option<Location>)>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Spent {
    pub runs: u64,
    pub time: Duration,
}

impl Spent {
    pub(crate) fn add_run(&mut self, start: Option<Instant>) {
        (self.runs, self.time) =
            (self.runs + 1, self.time + start.map_or(Duration::ZERO, |it| it.elapsed()));
    }
}
