//! Checks a job with some edits, and says which of its findings they cure.

use std::collections::HashSet;
use std::sync::Arc;

use warpsift_ir::{Module, NoteClass};
use warpsift_sim::{
    Coverage, Finding, JobChange, Kind, NoteMeaning, Options, Report, Rerun, Search, Simulator,
};

use super::budget::Budget;
use super::changes;
use super::edit::Edit;
use super::reread::Reading;
use super::splice::{self};

/// Schedules in the check of a cure, unless a finding took more to show.
const MOST_SCHEDULES: u64 = 8;
/// A job that hung shows little of how long it runs once it is cured.
const LEAST_STEP_LIMIT: u64 = 1 << 18;

pub struct Trials<'a> {
    pub rerun: &'a Rerun<'a>,
    pub reading: Reading<'a>,
    pub options: &'a Options,
    pub report: &'a Report,
    /// Those of the report that a trial can speak of.
    pub findings: Vec<&'a Finding>,
    /// A trial searches as widely as the check did.
    pub is_thorough: bool,
    pub budget: Budget,
}

/// What a job came to with edits that brought no new finding.
#[derive(Clone)]
pub struct Trial {
    /// By id.
    pub remaining: HashSet<String>,
    pub classes: Vec<NoteClass>,
    /// The finding has only become a note.
    pub leans_on_an_idiom: bool,
    pub coverage: Coverage,
}

impl Trials<'_> {
    /// `None` unless the edits cure this finding, or with none named, all.
    pub fn run(
        &self,
        module: &Arc<Module>,
        edits: &[&Edit],
        wanted: Option<&Finding>,
    ) -> Option<Trial> {
        self.budget.begin_trial().filter(|_| !self.options.monitor.should_stop())?;
        let mut outline = self.rerun.outline();
        let splices = splice::sorted(edits.iter().flat_map(|edit| &edit.splices));
        if !splices.is_empty() {
            let text = module.program.sources.files[0].text.as_deref()?;
            self.reading.replace(&mut outline, module, &splice::apply(text, &splices)).ok()?;
        }
        // A wrong edit can make a loop endless.
        let least = if self.is_thorough { 16 * LEAST_STEP_LIMIT } else { LEAST_STEP_LIMIT };
        let step_limit = self.rerun.work.saturating_mul(8).max(least).min(self.options.step_limit);
        let mut simulator = Simulator::default();
        let mut check = |search: Search, budget: u64| {
            let mut job =
                warpsift_ir::Job { launches: outline.launches.clone(), ..self.rerun.job() };
            edits
                .iter()
                .filter_map(|edit| edit.change)
                .for_each(|change| changes::apply(change, &mut job));
            let options = Options {
                search,
                budget,
                step_limit,
                sieve: true,
                witnesses: false,
                replays: false,
                leaves_early: false,
                shard: None,
                ..self.options.clone()
            };
            let (report, work) = self.rerun.check(&mut simulator, job, &options).ok()?;
            self.budget.spend(work);
            self.judge(&report, edits, wanted)
        };
        let brief = check(Search::Schedules(1), 0)?;
        let is_settled = self.rerun.schedules == 1 && !brief.remaining.is_empty();
        if brief.coverage == Coverage::All || is_settled || self.rerun.is_partial() {
            return Some(brief);
        }
        let needed = self.findings.iter().filter_map(|it| it.clues.schedules).max().unwrap_or(1);
        let schedules = needed.max(MOST_SCHEDULES.min(self.rerun.schedules / 4));
        match self.options.search {
            Search::Exhaustive | Search::BruteForce => check(self.options.search, 0),
            _ if self.is_thorough => check(Search::Budgeted, self.options.budget),
            _ if schedules == 1 => Some(brief),
            _ => check(Search::Schedules(schedules), self.options.budget),
        }
    }

    fn judge(&self, after: &Report, edits: &[&Edit], wanted: Option<&Finding>) -> Option<Trial> {
        // A compiler that has acted on a false promise has left its result in the code.
        let drops_restrict =
            edits.iter().any(|it| matches!(it.change, Some(JobChange::DropRestrict { .. })));
        let is_known = |new: &Finding| {
            self.findings.iter().any(|old| old.id == new.id)
                || drops_restrict && new.kind == Kind::WrongOutput
        };
        let is_cured = |new: &Finding| wanted.is_some_and(|wanted| wanted.id != new.id);
        // Threads that a new barrier holds for ever would show no race.
        let may_hide = |new: &Finding| {
            matches!(new.kind, Kind::Deadlock | Kind::DivergentBarrier)
                && edits.iter().any(|it| it.blocks)
        };
        let classes =
            |report: &Report| Vec::from_iter(report.notes.iter().filter_map(|note| note.class));
        let (before, now) = (classes(self.report), classes(after));
        let is_sound = after.stopped.is_none()
            && after.findings.iter().all(|new| is_known(new) && is_cured(new) && !may_hide(new))
            && (before.contains(&NoteClass::EarlyExit)
                || !now.contains(&NoteClass::EarlyExit)
                || edits.iter().all(|it| it.is_unconditional));
        is_sound.then(|| Trial {
            remaining: after.findings.iter().map(|it| it.id.clone()).collect(),
            leans_on_an_idiom: now.iter().any(|&class| {
                !before.contains(&class) && NoteMeaning::of(class).stands_in_for_order
            }),
            classes: now,
            coverage: after.coverage,
        })
    }
}
