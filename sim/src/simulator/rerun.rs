//! Runs a job again with a change, to see whether that cures it.

use std::cell::Cell;

use warpsift_ir::{Buffer, Expectation, InputError, Job};

use crate::explain::alone::run_alone;
use crate::explore::{Exploration, Runner, Schedule, Strategy, explore};
use crate::memory::Global;
use crate::plan::{Part, Plan};
use crate::{Options, Report, Simulator, explain};

/// A job that has findings, as it stood before the first launch that could have a part in them.
pub struct Rerun<'a> {
    plans: &'a [Plan],
    buffers: &'a [Buffer],
    expectations: &'a [Expectation],
    /// The launches before this one are over, and the buffers hold their results.
    first: usize,
    /// All that was run of a large grid.
    part: Option<Part>,
    /// The steps of its first schedule.
    pub work: u64,
    /// How many its opening had.
    pub schedules: u64,
    pub(crate) checks: Cell<u64>,
}

impl<'a> Rerun<'a> {
    /// The runner's memory must have been rolled back.
    pub(crate) fn new(runner: &'a Runner, exploration: &Exploration) -> Self {
        Rerun {
            plans: runner.plans,
            buffers: runner.memory.buffers,
            expectations: runner.expectations,
            first: runner.first_open_launch(),
            part: exploration.last_part.clone(),
            work: exploration.open_work,
            schedules: exploration.schedules,
            checks: Cell::new(0),
        }
    }

    /// The job without its buffers, which is cheap to make.
    pub fn outline(&self) -> Job {
        let launches = self.plans.iter().map(|plan| plan.launch.clone()).collect();
        Job { launches, ..Job::new(self.plans[0].target.clone()) }
    }

    pub fn job(&self) -> Job {
        Job {
            buffers: self.buffers.to_vec(),
            expectations: self.expectations.to_vec(),
            ..self.outline()
        }
    }

    /// Whether only some CTAs are run, and under one schedule.
    pub fn is_partial(&self) -> bool {
        self.part.is_some()
    }

    /// Checks a changed [`Self::job`] as far as the job itself was checked. Also gives its work.
    pub fn check(
        &self,
        simulator: &mut Simulator,
        mut job: Job,
        options: &Options,
    ) -> Result<(Report, u64), InputError> {
        self.checks.set(self.checks.get() + 1);
        job.launches.drain(..self.first);
        for launch in &mut job.launches {
            launch.after =
                launch.after.iter().filter_map(|it| it.checked_sub(self.first)).collect();
        }
        // The fast pass would run the whole grid.
        let options = &Options { sieve: options.sieve && !self.is_partial(), ..options.clone() };
        let plans = simulator.planner.plan(&job, options)?;
        let expectations = if self.is_partial() { &[] } else { &job.expectations[..] };
        let runner = &mut Runner::new(&plans, options, Global::new(&mut job.buffers), expectations);
        let mut exploration = match &self.part {
            Some(part) => {
                let clusters = part.clusters().iter();
                let only = Some(Part::of(
                    clusters.map(|&(launch, cluster)| (launch - self.first, cluster)),
                ));
                let mut exploration = run_alone(runner, &Schedule::of(Strategy::Forward), only);
                exploration.coverage = crate::Coverage::Sampled;
                exploration
            }
            None => explore(runner),
        };
        Ok((explain::report(runner, &mut exploration), exploration.work))
    }
}
