//! What all the processes of one run share.

use std::sync::{Arc, Mutex};

use warpsift_device::{Runner, locked};
use warpsift_sim::Monitor;

pub struct Settings {
    /// As the user named it.
    pub program: String,
    pub selection: Selection,
    /// How many GPUs each process sees.
    pub devices: u32,
    pub leak_check: bool,
    pub monitor: Arc<Monitor>,
    runner: Mutex<Arc<dyn Runner>>,
}

/// Which launches are checked. The others run only for their results.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Selection {
    /// Parts of names or symbols. With none, all kernels are chosen.
    pub kernels: Vec<String>,
    pub skipped_kernels: Vec<String>,
    pub skipped_launches: u64,
    pub most_launches: Option<u64>,
}

impl Settings {
    pub fn new(program: &str, runner: Arc<dyn Runner>) -> Self {
        Settings {
            program: program.to_owned(),
            selection: Selection::default(),
            devices: 1,
            leak_check: false,
            monitor: runner.options().monitor,
            runner: Mutex::new(runner),
        }
    }

    pub fn runner(&self) -> Arc<dyn Runner> {
        locked(&self.runner).clone()
    }

    /// Later reports go there.
    pub fn report_to(&self, runner: Arc<dyn Runner>) {
        *locked(&self.runner) = runner;
    }
}

impl Selection {
    /// Whether the next launch of a kernel with these names is. `matched` counts earlier launches.
    pub(crate) fn admits(&self, names: [&str; 2], matched: &mut u64) -> bool {
        let is_among =
            |texts: &[String]| texts.iter().any(|text| names.iter().any(|n| n.contains(&**text)));
        let matches = (self.kernels.is_empty() || is_among(&self.kernels))
            && !is_among(&self.skipped_kernels);
        let rank = matched.checked_sub(self.skipped_launches);
        *matched += u64::from(matches);
        matches && rank.is_some_and(|rank| self.most_launches.is_none_or(|count| rank < count))
    }
}
