//! Finds a cure for each finding of a report, and which other findings go with it.

use std::cmp::Reverse;
use std::sync::Arc;

use warpsift_ir::{Job, Module, Space};
use warpsift_sim::{Coverage, Finding, Kind, Options, Report, Rerun};

use super::budget::Budget;
use super::candidates::Proposer;
use super::changes;
use super::edit::{Edit, Editor};
use super::outline::Outline;
use super::reread::Reading;
use super::source::Source;
use super::trial::{Trial, Trials};
use crate::placement::functions_from;

pub struct Cure {
    /// Indices into the report's findings.
    pub cause: usize,
    pub effects: Vec<usize>,
    pub module: Arc<Module>,
    pub edits: Vec<Edit>,
    pub coverage: Coverage,
}

pub struct Searcher<'a> {
    trials: Trials<'a>,
    job: Job,
    /// As [`Proposer::moves_first`].
    pub moves_first: bool,
}

impl<'a> Searcher<'a> {
    /// A thorough search has no limit of its own, and makes only edits of the text.
    pub fn new(
        report: &'a Report,
        rerun: &'a Rerun<'a>,
        reading: Reading<'a>,
        options: &'a Options,
        is_thorough: bool,
    ) -> Self {
        let job = rerun.outline();
        let texts = job
            .launches
            .iter()
            .filter_map(|it| it.module.program.sources.files.first()?.text.as_ref());
        let code_bytes = texts.map(|text| text.len()).max().unwrap_or(0);
        let budget = Budget::new(code_bytes, rerun.work, !is_thorough);
        // One that only a long search shows would seem cured by any edit.
        let findings = report.findings.iter().filter(|it| it.clues.schedules.is_some()).collect();
        Searcher {
            trials: Trials { rerun, reading, options, report, findings, is_thorough, budget },
            job,
            moves_first: is_thorough,
        }
    }

    fn module_of(&self, finding: &Finding) -> Option<&Arc<Module>> {
        Some(&self.job.launches[finding.accesses.last()?.launch].module)
    }

    pub fn cures(&self) -> Vec<Cure> {
        let all = &self.trials.report.findings;
        let mut order =
            Vec::from_iter((0..all.len()).filter(|&it| all[it].clues.schedules.is_some()));
        // A race can send threads anywhere, above all one on what a CTA shares. What orders far
        // threads orders near ones, and a wait shows where its barrier belongs.
        order.sort_by_key(|&it| {
            (
                all[it].hazard.is_none(),
                all[it].kind != Kind::Restrict,
                all[it].space != Some(Space::Shared),
                Reverse(all[it].clues.distance),
                all[it].clues.wait.is_none(),
            )
        });
        let (mut cures, mut sources) =
            (Vec::<Cure>::new(), Vec::<(&Arc<Module>, Option<Source>)>::new());
        for &cause in &order {
            let is_cured = |index: &usize| {
                cures.iter().any(|it| it.cause == *index || it.effects.contains(index))
            };
            let Some(module) = self
                .module_of(&all[cause])
                .filter(|_| !is_cured(&cause) && self.trials.budget.left() > 0)
            else {
                continue;
            };
            let is_own = |finding: &Finding| {
                finding
                    .accesses
                    .iter()
                    .all(|it| Arc::ptr_eq(&self.job.launches[it.launch].module, module))
            };
            if sources.iter().all(|it| !Arc::ptr_eq(it.0, module)) {
                let kernels = self
                    .job
                    .launches
                    .iter()
                    .filter(|it| Arc::ptr_eq(&it.module, module))
                    .map(|it| it.kernel);
                sources.push((
                    module,
                    Outline::of(&module.program, &functions_from(&module.program, kernels))
                        .map(Source::new),
                ));
            }
            let Some(source) =
                sources.iter().find(|it| Arc::ptr_eq(it.0, module)).and_then(|it| it.1.as_ref())
            else {
                continue;
            };
            // A value that is read too early looks unwritten, and can send an access anywhere.
            let is_unexplained = |&index: &usize| {
                all[index].hazard.is_some()
                    && (all[index].kind == Kind::Restrict || !is_cured(&index))
            };
            if all[cause].clues.change.is_some()
                && all[cause].kind != Kind::Deadlock
                && order.iter().any(is_unexplained)
            {
                continue;
            }
            let open = Vec::from_iter(
                order.iter().filter(|it| !is_cured(it)).map(|&it| &all[it]).filter(|it| is_own(it)),
            );
            let Some((edits, trial)) = self.cure(module, source, &all[cause], &open) else {
                continue;
            };
            let is_gone =
                |index: &usize| *index != cause && !trial.remaining.contains(&all[*index].id);
            cures.retain(|it| !(is_gone(&it.cause) && it.effects.iter().all(is_gone)));
            let is_free = |index: &usize| {
                cures.iter().all(|it| it.cause != *index && !it.effects.contains(index))
            };
            let mut effects =
                Vec::from_iter(order.iter().copied().filter(|it| is_gone(it) && is_free(it)));
            effects.sort_unstable();
            cures.push(Cure {
                cause,
                effects,
                module: module.clone(),
                edits,
                coverage: trial.coverage,
            });
        }
        cures
    }

    fn cure(
        &self,
        module: &Arc<Module>,
        source: &Source,
        finding: &Finding,
        open: &[&Finding],
    ) -> Option<(Vec<Edit>, Trial)> {
        let files = &module.program.sources.files;
        let home = files
            .iter()
            .position(|file| finding.accesses.iter().all(|it| it.location.file == file.path));
        let editor = Editor { source, home: home.map(|it| warpsift_ir::FileId(it as u32)) };
        let (is_thorough, moves_first) = (self.trials.is_thorough, self.moves_first);
        let proposer = Proposer { editor, job: &self.job, finding, open, is_thorough, moves_first };
        let (mut tried, mut second_best) = (Vec::new(), None);
        let budget = &self.trials.budget;
        let end = budget.made().saturating_add(budget.share(open.len()));
        for edits in proposer.candidates().take_while(|_| budget.made() < end && budget.left() > 0)
        {
            let key =
                (super::splice::sorted(edits.iter().flat_map(|it| &it.splices)), edits[0].change);
            if tried.contains(&key) || is_thorough && edits.iter().any(|it| it.change.is_some()) {
                continue;
            }
            tried.push(key);
            let (edits, trial) = match self.run(module, &edits, Some(finding)) {
                Some(trial) => (edits, trial),
                None => match self.with_more_room(module, &edits[0], finding) {
                    Some(larger) => larger,
                    None => continue,
                },
            };
            // Barriers that pair up wrongly are there for some race.
            let is_left = |it: &&Finding| it.hazard.is_some() && trial.remaining.contains(&it.id);
            if finding.kind == Kind::DivergentBarrier && self.trials.findings.iter().any(is_left) {
                continue;
            }
            if !trial.leans_on_an_idiom {
                let (mut edits, trial) = self.fewest(module, edits, trial, Some(finding));
                if let [only] = &mut edits[..] {
                    self.offer_alternative(module, only, &trial, finding);
                }
                return Some((edits, trial));
            }
            second_best.get_or_insert((edits, trial));
        }
        second_best.map(|(edits, trial)| self.fewest(module, edits, trial, Some(finding)))
    }

    /// Nothing tells whether a barrier belongs at the end of a loop's body or at its start.
    fn offer_alternative(
        &self,
        module: &Arc<Module>,
        edit: &mut Edit,
        trial: &Trial,
        finding: &Finding,
    ) {
        let Some(other) = edit.alternative.take().filter(|_| !self.trials.is_thorough) else {
            return;
        };
        let is_as_good =
            |it: Trial| it.remaining.is_subset(&trial.remaining) && !it.leans_on_an_idiom;
        if self.trials.run(module, &[&other], Some(finding)).is_some_and(is_as_good) {
            edit.words += &format!(", or else {}", other.place);
        }
    }

    fn run(&self, module: &Arc<Module>, edits: &[Edit], wanted: Option<&Finding>) -> Option<Trial> {
        self.trials.run(module, &Vec::from_iter(edits), wanted)
    }

    /// A finding tells of one access past the end, and others may go further. This finds how far.
    fn with_more_room(
        &self,
        module: &Arc<Module>,
        edit: &Edit,
        finding: &Finding,
    ) -> Option<(Vec<Edit>, Trial)> {
        let (mut change, name) = (edit.change?, &finding.clues.change.as_ref()?.1);
        let mut too_small = *changes::size(&mut change)?;
        let mut attempt = |bytes: usize| {
            *changes::size(&mut change)? = bytes;
            let edits = vec![changes::edit(change, name, &self.job)?];
            self.run(module, &edits, Some(finding)).map(|trial| (edits, trial))
        };
        let mut enough = 2 * too_small;
        let mut best = attempt(enough)?;
        while enough - too_small > 1 {
            let middle = too_small.midpoint(enough);
            self.trials.budget.left().checked_sub(1)?;
            match attempt(middle) {
                Some(found) => (best, enough) = (found, middle),
                None => too_small = middle,
            }
        }
        Some(best)
    }

    /// All these edits together, less any that is not needed, if they leave no finding.
    pub fn together(&self, module: &Arc<Module>, edits: Vec<Edit>) -> Option<Vec<Edit>> {
        let trial = self.run(module, &edits, None)?;
        Some(self.fewest(module, edits, trial, None).0)
    }

    /// Takes out each edit that the others do without, the dearest first, and then cheapens the rest.
    fn fewest(
        &self,
        module: &Arc<Module>,
        mut edits: Vec<Edit>,
        mut trial: Trial,
        wanted: Option<&Finding>,
    ) -> (Vec<Edit>, Trial) {
        let whole = trial.clone();
        // A note that the whole does without would stand in for an edit that was taken out.
        let holds = |edits: &[Edit]| {
            let is_as_good = |it: &Trial| {
                it.remaining.is_subset(&whole.remaining)
                    && it.classes.iter().all(|class| whole.classes.contains(class))
            };
            self.run(module, edits, wanted).filter(is_as_good)
        };
        edits.sort_by_key(|edit| edit.blocks);
        for index in (0..edits.len()).rev() {
            let others = [&edits[..index], &edits[index + 1..]].concat();
            if let Some(without) = (!others.is_empty()).then(|| holds(&others)).flatten() {
                (edits, trial) = (others, without);
            }
        }
        for index in 0..edits.len() {
            let with = |cheaper: &Edit| {
                let changed =
                    [&edits[..index], std::slice::from_ref(cheaper), &edits[index + 1..]].concat();
                holds(&changed).map(|trial| (changed, trial))
            };
            if let Some(found) = edits[index].cheaper.iter().find_map(with) {
                (edits, trial) = found;
            }
        }
        edits.sort_by_key(|edit| (edit.line, edit.splices.first().map(|it| it.rank)));
        (edits, trial)
    }
}
