//! The kernels that a run has checked, and the time that each took.

use std::fmt;
use std::time::Duration;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use warpsift_ir::counted;

use crate::render::printable;

#[derive(Default, Deserialize, Serialize)]
pub struct Tally {
    /// By name, in the order of their first launches: launches, and time.
    kernels: IndexMap<String, (u64, Duration)>,
    /// Configurations of autotuners that were not checked.
    pub left_out: u64,
}

impl Tally {
    /// Launches that ran together share their time.
    pub fn add(&mut self, kernels: &[String], elapsed: Duration) {
        let count = kernels.len() as u32;
        kernels.iter().for_each(|name| self.count(name.clone(), (1, elapsed / count)));
    }

    pub fn merge(&mut self, other: Tally) {
        other.kernels.into_iter().for_each(|(name, counts)| self.count(name, counts));
        self.left_out += other.left_out;
    }

    fn count(&mut self, name: String, (launches, elapsed): (u64, Duration)) {
        let own = self.kernels.entry(name).or_default();
        *own = (own.0 + launches, own.1 + elapsed);
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if !self.kernels.is_empty() {
            writeln!(out, "warpsift: {} checked", counted(self.kernels.len() as u64, "kernel"))?;
            writeln!(out, "  launches  seconds  kernel")?;
        }
        for (name, (launches, elapsed)) in &self.kernels {
            writeln!(out, "{launches:10} {:8.3}  {}", elapsed.as_secs_f64(), printable(name))?;
        }
        if self.left_out > 0 {
            let count = counted(self.left_out, "configuration");
            writeln!(
                out,
                "warpsift: autotuning left out {count}; `--autotune=all` checks them all"
            )?;
        }
        Ok(())
    }
}
