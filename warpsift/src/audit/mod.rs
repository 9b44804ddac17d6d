//! Which barriers, fences and waits a case needs.
//!
//! Each is taken out in turn, and those that must stay are then narrowed. A harmless change stays in
//! force while the next is tried, so all the advice can be taken together, and of two barriers that
//! cover for each other only one is redundant: the wider, or else the later.

mod page;
mod text;

use std::cmp::Reverse;
use std::convert::Infallible;

use serde::Serialize;
use warpsift_ir::{InputError, Launch, NoteClass, Program, Scope};
use warpsift_sim::{Coverage, Finding, Location, Options, Report, Stopped, Verdict};

pub use page::page;
pub use text::{across_cases, table};

use crate::placement::{Baseline, Change, Harm, Role, Site, on_one_schedule, sites};
use crate::{Case, Outcome, in_order};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    Unreached,
    Redundant,
    TooStrong,
    Needed,
}

#[derive(Clone, Debug, Serialize)]
pub struct Advice {
    /// In the user's own source, where there is line information.
    pub file: String,
    pub line: u32,
    pub input_line: u32,
    pub status: Status,
    pub role: Role,
    /// Such as "cluster barrier".
    pub what: String,
    /// The lines of all its parts, such as both halves.
    pub input_lines: Vec<u32>,
    /// The weakest form that is enough, when it is too strong.
    pub suffices: Option<String>,
    /// What goes wrong without it.
    pub reason: Option<String>,
    pub prevents: Option<Finding>,
    /// The schedules under which it is safe to remove or to weaken.
    pub coverage: Option<Coverage>,
    #[serde(skip)]
    pub location: Location,
    /// The offsets in the input of its statements.
    #[serde(skip)]
    pub statements: Vec<u32>,
}

/// A launch that advice holds for.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Shape {
    pub kernel: String,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub cluster: [u32; 3],
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Audit {
    pub target: String,
    pub launches: Vec<Shape>,
    /// Empty unless the case is clean: a barrier can be useless only for being in the wrong place.
    pub barriers: Vec<Advice>,
}

/// A case's check, and its advice if it is clean.
pub struct Audited {
    pub outcome: Outcome,
    pub audit: Audit,
}

impl Audited {
    /// Takes what [`crate::Pending::load`] gives. A case with findings is diagnosed instead.
    pub fn new(loaded: Result<Case, Box<Outcome>>, options: &Options) -> Self {
        let mut case = match loaded {
            Ok(case) => case,
            Err(outcome) => return Audited { outcome: *outcome, audit: Audit::default() },
        };
        let (result, audit) = match audit(&case, options) {
            Ok((mut report, _)) if options.monitor.should_stop() && report.findings.is_empty() => {
                report.verdict = Verdict::Inconclusive;
                let reason = "stopped during the audit".into();
                report.stopped = Some(Stopped { reason, at: None });
                (Ok(report), Audit::default())
            }
            Ok((report, audit))
                if !report.findings.is_empty() && !options.monitor.should_stop() =>
            {
                (case.diagnose(options).result, audit)
            }
            Ok((report, audit)) => (Ok(report), audit),
            Err(error) => (Err(error), Audit::default()),
        };
        Audited { outcome: Outcome { heading: case.heading, result }, audit }
    }

    /// What its check covered, if it is clean.
    fn coverage(&self) -> Option<Coverage> {
        let report = self.outcome.result.as_ref().ok()?;
        (report.verdict == Verdict::Clean).then_some(report.coverage)
    }
}

impl Shape {
    fn of(launch: &Launch) -> Self {
        let Launch { grid, block, cluster, .. } = *launch;
        let kernel = launch.module.program.function(launch.kernel).name.clone();
        Shape { kernel, grid, block, cluster }
    }
}

/// The case's own report, and the advice.
pub fn audit(case: &Case, options: &Options) -> Result<(Report, Audit), InputError> {
    let baseline = Baseline::new(case, options)?;
    let barriers = match case.program().filter(|_| baseline.is_clean()) {
        Some(program) => Auditor::new(&baseline, program, options).advise(),
        None => Vec::new(),
    };
    let launches = case.job.launches.iter().map(Shape::of).collect();
    Ok((baseline.report, Audit { target: case.job.target.name.clone(), launches, barriers }))
}

#[derive(Clone)]
struct Trial {
    site: usize,
    change: Change,
    result: Result<Coverage, Harm>,
}

struct Auditor<'a> {
    baseline: &'a Baseline<'a>,
    options: &'a Options,
    sites: Vec<Site>,
    advice: Vec<Advice>,
    /// With every harmless change so far.
    program: Program,
}

impl<'a> Auditor<'a> {
    fn new(baseline: &'a Baseline, program: &Program, options: &'a Options) -> Self {
        let mut sites = sites(baseline.case);
        let policies = [&baseline.case.note_policy, &options.note_policy];
        if policies.iter().any(|it| !it.accepts(NoteClass::UnfencedTensor)) {
            let of_tensor_memory = sites.iter_mut().filter(|it| it.op.tensor().is_some());
            of_tensor_memory.for_each(|it| it.must_stay = None);
        }
        let advice = sites.iter().map(|site| first_advice(site, program, &baseline.report));
        Auditor { baseline, options, advice: advice.collect(), sites, program: program.clone() }
    }

    fn advise(mut self) -> Vec<Advice> {
        let mut order: Vec<usize> = (0..self.sites.len())
            .filter(|&i| {
                self.advice[i].status == Status::Needed && self.sites[i].must_stay.is_none()
            })
            .collect();
        order.sort_by_key(|&index| Reverse((self.sites[index].scope(), index)));
        let removals = order.iter().map(|&index| (index, Change::Remove)).collect();
        // They share one budget. Past it, each still gets the witness of its first example.
        let witness_budget = self.options.witness_budget / order.len().max(1) as u64;
        let options = Options { witness_budget, ..self.options.clone() };
        for Trial { site: index, result, .. } in self.adopt(removals, &options) {
            let advice = &mut self.advice[index];
            match result {
                Ok(coverage) => {
                    (advice.status, advice.coverage) = (Status::Redundant, Some(coverage))
                }
                Err(harm) => {
                    (advice.reason, advice.prevents) =
                        (Some(harm.to_string()), harm.finding().cloned())
                }
            }
        }
        order.retain(|&index| self.advice[index].status == Status::Needed);
        self.narrow(order);
        self.advice
    }

    /// Takes the sites down one scope at a time, each until that does harm.
    fn narrow(&mut self, mut open: Vec<usize>) {
        let quiet = Options { witnesses: false, ..self.options.clone() };
        let target = &self.baseline.case.job.target;
        let scopes: Vec<Vec<Scope>> =
            self.sites.iter().map(|it| it.narrower_scopes(target)).collect();
        for step in 0.. {
            open.retain(|&index| step < scopes[index].len());
            if open.is_empty() {
                return;
            }
            let changes = open.drain(..).map(|i| (i, Change::Narrow(scopes[i][step]))).collect();
            for Trial { site: index, result, .. } in self.adopt(changes, &quiet) {
                let Ok(coverage) = result else { continue };
                let advice = &mut self.advice[index];
                (advice.status, advice.coverage) = (Status::TooStrong, Some(coverage));
                advice.suffices = Some(self.sites[index].name_at(scopes[index][step]));
                open.push(index);
            }
        }
    }

    /// Keeps the harmless changes, in their order. Those that one run proves harmless go first. The
    /// rest need a search, which costs many runs, so one search is tried for them all.
    fn adopt(&mut self, changes: Vec<(usize, Change)>, options: &Options) -> Vec<Trial> {
        let brief = on_one_schedule(options);
        let mut trials = Vec::new();
        let alone = |(site, change), options: &Options| {
            let result = self.baseline.compare(self.changed(site, change), options);
            Trial { site, change, result }
        };
        let Ok(()) = in_order(changes, &brief, alone, |trial| {
            trials.push(trial);
            Ok::<(), Infallible>(())
        });
        self.one_by_one(&mut trials, Coverage::All, &brief);
        let (proved, mut searched) = (self.program.clone(), trials.clone());
        if !self.one_by_one(&mut searched, Coverage::Sampled, &brief) {
            return searched;
        }
        let Ok(coverage) = self.baseline.compare(self.program.clone(), options) else {
            self.program = proved;
            self.one_by_one(&mut trials, Coverage::Sampled, options);
            return trials;
        };
        let sampled = searched.iter_mut().filter(|it| matches!(it.result, Ok(Coverage::Sampled)));
        sampled.for_each(|trial| trial.result = Ok(coverage));
        searched
    }

    /// Tries again those that were harmless with this coverage, each on top of those kept before it,
    /// and keeps it if it does as well. Returns whether any was kept.
    fn one_by_one(&mut self, trials: &mut [Trial], coverage: Coverage, options: &Options) -> bool {
        let mut has_kept = false;
        for trial in trials.iter_mut().filter(|it| it.result.as_ref().ok() == Some(&coverage)) {
            let program = self.changed(trial.site, trial.change);
            trial.result = self.baseline.compare(program.clone(), options);
            if trial.result.as_ref().is_ok_and(|&it| it == Coverage::All || it == coverage) {
                (self.program, has_kept) = (program, true);
            }
        }
        has_kept
    }

    fn changed(&self, index: usize, change: Change) -> Program {
        let mut program = self.program.clone();
        change.apply(&self.sites[index], &mut program, &self.baseline.case.job.target);
        program
    }
}

fn first_advice(site: &Site, program: &Program, report: &Report) -> Advice {
    let sources = &program.sources;
    let line_at = |&start: &u32| {
        sources.place_in_input(warpsift_ir::Origin { start, end: start, frame: None }).line
    };
    let location = site.location(sources);
    let is_reached = site.statements.iter().any(|at| report.reached.binary_search(at).is_ok());
    Advice {
        file: location.file.clone(),
        line: location.line,
        location,
        input_line: line_at(&site.origin.start),
        status: if is_reached { Status::Needed } else { Status::Unreached },
        role: site.role,
        what: site.name(),
        input_lines: site.statements.iter().map(line_at).collect(),
        suffices: None,
        reason: site.must_stay.filter(|_| is_reached).map(str::to_owned),
        prevents: None,
        coverage: None,
        statements: site.statements.clone(),
    }
}
