//! Checks the job of a group of tasks, and reports it.
//!
//! Every launch is checked for races. But a program may repeat a kernel a million times, so the
//! search for other schedules is spent on its first run, its second, its fourth, and so on.

use std::collections::{HashMap, HashSet};

use warpsift_ir::{InputError, Job, Scope};
use warpsift_sim::{Coverage, Kind, Options, Report, Search, Simulator};

use super::failure::{Answer, Failure};
use super::queue::{KernelLaunch, Task};
use super::transfers;
use super::{Runtime, Settings};
use crate::repair::{Reading, add_help};
use crate::{Case, Heading, Outcome};

/// Which launches are checked. The others run only for their results.
#[derive(clap::Args, Clone, Debug, Default)]
#[command(next_help_heading = "Launches", about = None, long_about = None)]
pub struct Selection {
    /// Check only kernels whose name or symbol holds this text; repeat it for several
    #[arg(long, value_name = "TEXT")]
    kernel: Vec<String>,
    /// Do not check kernels whose name or symbol holds this text; repeat it for several
    #[arg(long, value_name = "TEXT")]
    skip_kernel: Vec<String>,
    /// Do not check the first N launches of those kernels
    #[arg(long, value_name = "N", default_value_t = 0)]
    launch_skip: u64,
    /// Check at most N launches
    #[arg(long, value_name = "N")]
    launch_count: Option<u64>,
}

#[derive(Default)]
pub struct Checker {
    simulator: Simulator,
    /// By the kernels of a group.
    histories: HashMap<Vec<u64>, History>,
    launches: u64,
    launches_matched: u64,
}

#[derive(Default)]
struct History {
    runs: u64,
    /// By id, and how far apart the threads were.
    findings: HashSet<(String, Option<Scope>)>,
}

impl Checker {
    /// Numbers a launch of the kernel with these names, and says whether it is to be checked.
    pub fn admit(&mut self, selection: &Selection, names: [&str; 2]) -> (u64, bool) {
        let is_among =
            |texts: &[String]| texts.iter().any(|text| names.iter().any(|n| n.contains(&**text)));
        let matches = (selection.kernel.is_empty() || is_among(&selection.kernel))
            && !is_among(&selection.skip_kernel);
        let rank = self.launches_matched.checked_sub(selection.launch_skip);
        let is_counted = rank.is_some_and(|rank| selection.launch_count.is_none_or(|n| rank < n));
        self.launches += 1;
        self.launches_matched += u64::from(matches);
        (self.launches, matches && is_counted)
    }

    fn run(
        &mut self,
        kernels: &[&KernelLaunch],
        is_news: bool,
        job: &mut Job,
        settings: &Settings,
    ) -> Result<Report, InputError> {
        let mut handles = Vec::from_iter(kernels.iter().map(|kernel| kernel.handle));
        handles.sort_unstable();
        handles.dedup();
        let history = self.histories.entry(handles).or_default();
        history.runs += u64::from(is_news);
        let mut options = Options { spares_effects: true, ..settings.options.clone() };
        if job.launches.len() > kernels.len() {
            options.note_policy.waivers.extend(transfers::waivers());
        }
        if !is_news || (options.search == Search::Budgeted && !history.runs.is_power_of_two()) {
            options.search = Search::Schedules(1);
            options.witnesses = is_news && history.findings.is_empty();
        }
        let reading = Reading { settings: &settings.loader.settings, row: "" };
        let known = history.findings.len();
        let (report, _) = self.simulator.examine(job, &options, 0, |report, rerun| {
            history
                .findings
                .extend(report.findings.iter().map(|it| (it.id.clone(), it.clues.distance)));
            // Only a new finding is shown.
            if history.findings.len() > known {
                add_help(report, rerun, reading, &options);
            }
        })?;
        Ok(report)
    }
}

/// A C++ name without its namespaces, template arguments and parameters.
fn short_name(kernel: &KernelLaunch) -> &str {
    let name = &kernel.launch.module.program.function(kernel.launch.kernel).name;
    let local = name.trim_start_matches("void ").trim_start_matches("(anonymous namespace)::");
    let stem = local.split(['<', '(']).next().unwrap_or(local);
    stem.rsplit([':', ' ']).find(|part| !part.is_empty()).unwrap_or(name)
}

fn case_name(kernels: &[&KernelLaunch]) -> String {
    match kernels {
        [] => "copies".to_owned(),
        [only] => format!("launch {}: {}", only.number, short_name(only)),
        [first, .., last] => format!("launches {} to {}", first.number, last.number),
    }
}

impl Runtime<'_> {
    /// Returns what the kernels printed.
    pub fn check(&mut self, group: &[Task], job: &mut Job) -> Answer<String> {
        let kernels = Vec::from_iter(group.iter().filter_map(Task::kernel));
        let is_checked = kernels.is_empty() || kernels.iter().any(|kernel| kernel.is_checked);
        let unseen = || group.iter().filter(|task| task.rehearsals == 0);
        let is_news = is_checked && unseen().next().is_some();
        let heading = Heading { name: case_name(&kernels), ..self.settings.heading() };
        let before = (is_checked && self.settings.saves).then(|| job.clone());
        let mut result = self.checker.run(&kernels, is_news, job, self.settings);
        let Ok(report) = &mut result else {
            self.settings.report(&Outcome { heading, result }, None, kernels.len())?;
            return Err(Failure::Ended);
        };
        if group.iter().any(|task| task.has_missed_some) {
            report.coverage = Coverage::Sampled;
        }
        report.notes.retain(|note| !transfers::is_of_unwritten_copy(note));
        let printed = std::mem::take(&mut report.printed);
        let hangs = report.all_findings().any(|finding| finding.kind == Kind::Deadlock);
        let must_stop = hangs || report.stopped.is_some();
        if is_checked || must_stop {
            let before = before.filter(|_| must_stop || !report.findings.is_empty());
            let before = before.map(|job| self.as_one_module(group, job)).transpose()?.flatten();
            let before = before.map(|job| Case::new(heading.clone(), job));
            let launches = unseen().filter_map(Task::kernel).count();
            self.settings.report(&Outcome { heading, result }, before.as_ref(), launches)?;
        }
        if must_stop {
            self.host.print(&printed)?;
            return Err(Failure::Ended);
        }
        Ok(printed)
    }
}
