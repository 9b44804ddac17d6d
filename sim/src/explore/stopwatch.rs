//! Counts and times the runs of one phase, for its profile.

use std::sync::{Arc, Mutex};

use crate::incident::Site;
use crate::profile::Spent;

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
