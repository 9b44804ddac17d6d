//! Which pass ran each phase, why, and for how long.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crate::Location;
use crate::incident::Site;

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

/// Shared by all the threads that run one phase.
#[derive(Clone, Default)]
pub struct Stopwatch(Arc<Mutex<Laps>>);

#[derive(Clone, Default)]
pub struct Laps {
    pub fast: Spent,
    pub precise: Spent,
    pub help: Spent,
    pub remarks: Vec<(&'static str, Option<Site>)>,
}

impl Spent {
    pub(super) fn add_run(&mut self, start: Option<Instant>) {
        (self.runs, self.time) =
            (self.runs + 1, self.time + start.map_or(Duration::ZERO, |it| it.elapsed()));
    }
}

impl Stopwatch {
    pub fn laps(&self) -> impl std::ops::DerefMut<Target = Laps> {
        self.0.lock().expect("no thread panics while it counts")
    }
}

impl Laps {
    /// Only the first place of each is kept.
    pub(super) fn remark(&mut self, text: &'static str, site: Option<Site>) {
        if self.remarks.iter().all(|(known, _)| *known != text) {
            self.remarks.push((text, site));
        }
    }
}
