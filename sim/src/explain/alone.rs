//! Runs a job under one schedule alone.

use warpsift_ir::Job;

use crate::explore::{Exploration, Extras, Runner, Schedule, Strategy};
use crate::memory::Global;
use crate::plan::{Part, Plan};
use crate::{Options, Report};

pub fn run_alone(runner: &mut Runner, schedule: &Schedule, only: Option<Part>) -> Exploration {
    let mut exploration = Exploration::default();
    let run = runner.run(schedule, Extras { only, probe: None });
    exploration.add(runner.options, schedule, run);
    exploration
}

/// The report of one schedule of a search, counted from 0.
pub fn report_of(job: &Job, plans: &[Plan], options: &Options, number: u64) -> Report {
    /// About how many choices a small kernel makes.
    const LENGTH: u32 = 64;
    let schedule = match number.checked_sub(1) {
        Some(index) => Schedule::numbered(index, options.seed, LENGTH, false),
        None => Schedule::of(Strategy::Forward),
    };
    let mut buffers = job.buffers.clone();
    let runner = &mut Runner::new(plans, options, Global::new(&mut buffers), &job.expectations);
    let mut exploration = run_alone(runner, &schedule, None);
    super::report(runner, &mut exploration)
}
