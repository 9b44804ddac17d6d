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

/// The report of each of the first schedules of a search. All that one learns from those before it
/// is which lanes run together.
pub fn reports_of(job: &Job, plans: &[Plan], options: &Options, count: u64) -> Vec<Report> {
    /// About how many choices a small kernel makes.
    const LENGTH: u32 = 64;
    let mut converged = Vec::new();
    let report = |number: u64| {
        let schedule = match number.checked_sub(1) {
            Some(index) => Schedule::numbered(index, options.seed, LENGTH, false),
            None => Schedule::of(Strategy::Forward),
        };
        let mut buffers = job.buffers.clone();
        let runner = &mut Runner::new(plans, options, Global::new(&mut buffers), &job.expectations);
        runner.converged().zip(converged.drain(..)).for_each(|(own, known)| *own = known);
        let mut exploration = run_alone(runner, &schedule, None);
        converged.extend(runner.converged().map(|pairs| pairs.clone()));
        super::report(runner, &mut exploration)
    };
    (0..count).map(report).collect()
}
