//! The entry point: checks jobs, and keeps decoded kernels from one job to the next.

use warpsift_ir::{InputError, Job};

use crate::explore::{Runner, explore};
use crate::memory::Global;
use crate::plan::Planner;
use crate::{Options, Report, explain};

#[derive(Default)]
pub struct Simulator {
    planner: Planner,
}

impl Simulator {
    /// Runs the launches and leaves in `job.buffers` what the first schedule computed.
    pub fn check(&mut self, job: &mut Job, options: &Options) -> Result<Report, InputError> {
        let plans = self.planner.plan(job, options)?;
        let runner =
            &mut Runner::new(&plans, options, Global::new(&mut job.buffers), &job.expectations);
        let mut exploration = explore(runner);
        let report = explain::report(runner, &mut exploration);
        if let Some(first) = &exploration.first_result {
            runner.roll_back();
            first.restore(&mut runner.memory);
        }
        Ok(report)
    }
}
