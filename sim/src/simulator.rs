//! The entry point: checks jobs, and keeps decoded kernels from one job to the next.

mod rerun;

use warpsift_ir::{FunctionId, InputError, Job, Module};

use crate::code::Code;
use crate::explore::{Extras, Runner, Schedule, Strategy, explore};
use crate::memory::{Footprint, Global};
use crate::plan::Planner;
use crate::timeline::Replay;
use crate::{Finding, Options, Report, Spent, explain};
pub use rerun::Rerun;

#[derive(Default)]
pub struct Simulator {
    planner: Planner,
    /// If it is `Some`, each check replaces it by that of its own job.
    pub footprint: Option<Footprint>,
}

impl Simulator {
    /// Runs the launches and leaves in `job.buffers` what the first schedule computed, or the
    /// second if the job is too large for more than two.
    pub fn check(&mut self, job: &mut Job, options: &Options) -> Result<Report, InputError> {
        Ok(self.examine(job, options, 0, |_, _| {})?.0)
    }

    /// Holds the launches to the limits of their target and their kernels, and runs nothing.
    pub fn admit(job: &Job) -> Result<(), InputError> {
        Planner::default().plan(job, &Options::default()).map(drop)
    }

    /// The shared memory that a CTA of this kernel needs, apart from a launch's dynamic bytes.
    pub fn shared_bytes(module: &Module, kernel: FunctionId) -> Result<usize, InputError> {
        Ok(Code::decode(module, kernel, crate::SimdLevel::baseline(), None)?.shared_bytes(0))
    }

    /// Runs the schedule of a finding's token, and leaves `job.buffers` in no particular state.
    pub fn replay(
        &mut self,
        job: &mut Job,
        options: &Options,
        token: &str,
    ) -> Result<Replay, InputError> {
        let plans = self.planner.plan(job, options)?;
        let memory = Global::new(&mut job.buffers);
        explain::replay::replay(&mut Runner::new(&plans, options, memory, &job.expectations), token)
    }

    /// The report of each of the first `count` schedules of a search, as if it were the only one.
    pub fn check_each(
        &mut self,
        job: &Job,
        options: &Options,
        count: u64,
    ) -> Result<Vec<Report>, InputError> {
        let plans = self.planner.plan(job, options)?;
        Ok(explain::alone::reports_of(job, &plans, options, count))
    }

    /// As [`Self::check`], with a replay of each of the first `most` findings. If there is any,
    /// `amend` is given the report and the means to run the job again with changes. It is called
    /// afresh if witnesses were put off and it did not make effects of those findings.
    pub fn examine(
        &mut self,
        job: &mut Job,
        options: &Options,
        most: usize,
        mut amend: impl FnMut(&mut Report, &Rerun),
    ) -> Result<(Report, Vec<Replay>), InputError> {
        let plans = self.planner.plan(job, options)?;
        let runner =
            &mut Runner::new(&plans, options, Global::new(&mut job.buffers), &job.expectations);
        runner.memory.superseded = self.footprint.is_some().then(Vec::new);
        let mut exploration = explore(runner);
        let mut report = explain::report(runner, &mut exploration);
        let mut amended = |runner: &mut Runner, mut report: Report| {
            runner.roll_back();
            let (start, rerun) = (options.monitor.now(), Rerun::new(runner, &exploration));
            amend(&mut report, &rerun);
            let time = start.map(|start| start.elapsed()).unwrap_or_default();
            runner.charge_help(Spent { runs: rerun.checks.get(), time });
            report
        };
        let is_short = |it: &Report| it.findings.iter().any(|it| it.clues.awaits_witness);
        if is_short(&report) {
            let brief = amended(runner, report.clone());
            if is_short(&brief) {
                explain::add_witnesses(runner, &exploration, &mut report);
                report = amended(runner, report);
            } else {
                report = brief;
                explain::drop_guesses(&mut report);
            }
        } else if !report.findings.is_empty() {
            report = amended(runner, report);
        }
        let replays = explain::replay::of_report(runner, &exploration, &report, most);
        if !options.replays {
            report.findings.iter_mut().for_each(Finding::drop_tokens);
        }
        options
            .monitor
            .profiler
            .get()
            .into_iter()
            .for_each(|&tell| runner.profiles().for_each(tell));
        if let Some(first) = &exploration.first_result {
            runner.roll_back();
            first.restore(&mut runner.memory);
        } else if runner.keeps_last_result()
            && exploration.schedules > 1
            && exploration.has_finding()
        {
            // The second schedule may have hung, or a witness have run since.
            runner.run(&Schedule::of(Strategy::Forward), Extras::default());
        }
        if let Some(footprint) = &mut self.footprint {
            *footprint = runner.memory.take_footprint();
        }
        Ok((report, replays))
    }
}
