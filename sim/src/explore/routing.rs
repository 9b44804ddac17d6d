//! Picks the pass that runs a phase, and runs it.

use std::collections::BTreeMap;

use super::Strategy;
use super::route::{Doubts, Route, Trial};
use super::runner::{Attempt, Run, Runner};
use crate::fast::{Doubt, Outcome, Request, Suspect};
use crate::incident::{Fault, FaultKey, Problem};
use crate::memory::Checkpoint;
use crate::order::predecessors;
use crate::plan::{Part, Plan};
use crate::precise::{Halt, LARGE_GRID, LARGE_WORK, Pass};
use crate::report::Grade;
use crate::{NoteMeaning, Search, fast};

/// The clusters of a racy grid mostly repeat the first ones' race.
const CLUSTERS_FOR_EACH_DOUBT: usize = 4;

const WORK_OF_A_START: u64 = 1 << 17;

/// The precise pass words a note better, and is this much slower where it has nothing else to add.
const SLOWDOWN: u64 = 8;

impl Runner<'_, '_> {
    pub(super) fn run_phase(&mut self, index: usize, attempt: &mut Attempt, run: &mut Run) {
        let plans = &self.plans[self.phases[index].launches.clone()];
        let is_probed = attempt
            .extras
            .probe
            .as_ref()
            .is_some_and(|probe| plans.iter().any(|it| it.index == probe.launch));
        let only = attempt.extras.only.clone().filter(|part| part.is_among(plans));
        if !is_probed
            && only.is_none()
            && (self.try_fast(index, attempt, run) || self.try_both(index, attempt, run))
        {
            return;
        }
        let pass =
            self.run_precise(index, attempt, only.as_ref(), (self.leaves_early(attempt), None));
        self.add_pass(pass, run);
    }

    /// A job that is too large for more than two schedules is too large to copy, and is left with
    /// what the second computes.
    pub fn keeps_last_result(&self) -> bool {
        self.options.search == Search::Budgeted
            && self.phases.iter().any(|phase| matches!(phase.route, Route::Sampled(_)))
    }

    fn leaves_early(&self, attempt: &Attempt) -> bool {
        self.options.leaves_early
            && attempt.extras.probe.is_none()
            && attempt.schedule.strategy == Strategy::Forward
            && self.options.note_policy.waivers.is_empty()
    }

    fn run_fast(
        &mut self,
        index: usize,
        interleaves: bool,
        most_doubts: usize,
        jobs: usize,
    ) -> Outcome {
        let phase = &mut self.phases[index];
        let plans = &self.plans[phase.launches.clone()];
        let request = Request { plans, options: self.options, interleaves, most_doubts, jobs };
        let start = self.options.monitor.now();
        let outcome = fast::run(request, &mut phase.fast_rerun_settings, &mut self.memory);
        let laps = &mut *phase.stopwatch.laps();
        laps.fast.add_run(start);
        outcome.all_suspects().for_each(|it| laps.remark(it.doubt.description(), Some(it.site)));
        outcome
            .notes
            .keys()
            .for_each(|(_, sites)| laps.remark(Doubt::Note.description(), sites[0]));
        outcome
            .reasons
            .iter()
            .for_each(|(reason, site)| laps.remark(reason.description(), Some(site)));
        outcome
    }

    /// Returns whether it has settled the phase.
    fn try_fast(&mut self, index: usize, attempt: &mut Attempt, run: &mut Run) -> bool {
        let interleaves = match (&self.phases[index].route, attempt.schedule.strategy) {
            (Route::Untried | Route::Fast, _) | (Route::Sampled(_), Strategy::Forward) => false,
            (Route::Sampled(_), Strategy::SwappedFences) => true,
            _ => return false,
        };
        if self.fails_trial(index, attempt, run) {
            return true;
        }
        let is_first = self.phases[index].route == Route::Untried;
        let most_doubts = match is_first {
            true if self.options.whole_grid => usize::MAX,
            true => CLUSTERS_FOR_EACH_DOUBT,
            false => 1,
        };
        let start = self.memory.checkpoint();
        let outcome = self.run_fast(index, interleaves, most_doubts, self.options.jobs);
        if is_first {
            self.phases[index].route = self.choose_route(index, &outcome, run.work);
            if let Route::Sampled(Trial::OpenPhases(_)) = self.phases[index].route {
                self.undo(start, &outcome);
                return self.try_fast(index, attempt, run);
            }
        }
        let is_settled = matches!(self.phases[index].route, Route::Fast | Route::Sampled(_))
            && outcome.is_free_of_doubt();
        run.has_open_doubt |= interleaves && !is_settled;
        match is_settled {
            true => self.add_outcome(index, outcome, run),
            false => self.undo(start, &outcome),
        }
        is_settled
    }

    fn fails_trial(&mut self, index: usize, attempt: &mut Attempt, run: &mut Run) -> bool {
        let part = match (&self.phases[index].route, attempt.schedule.strategy) {
            (Route::Sampled(Trial::StaleValues), Strategy::SwappedFences) => None,
            (Route::Sampled(Trial::OpenPhases(part)), _) => part.clone(),
            _ => return false,
        };
        let (start, work_limit) =
            (self.memory.checkpoint(), part.is_none().then_some(WORK_OF_A_START));
        let mut pass = self.run_precise(index, attempt, part.as_ref(), (false, work_limit));
        if !self.will_report(&pass) {
            self.memory.roll_back(start);
            return false;
        }
        pass.halt = pass.halt.or(part.as_ref().map(|_| Halt::Enough));
        pass.part = pass.part.or(part);
        if pass.halt == Some(Halt::Enough) && !self.options.leaves_early {
            // The values of the whole phase are wanted.
            self.memory.roll_back(start);
            let outcome = self.run_fast(index, false, usize::MAX, self.options.jobs);
            pass.halt = pass.halt.filter(|_| !outcome.is_complete());
            self.add_outcome(index, outcome.without_notes_like(&pass.incidents), run);
        }
        self.add_pass(pass, run);
        true
    }

    fn choose_trial(&self, index: usize, outcome: &Outcome) -> Trial {
        let plans = &self.plans[self.phases[index].launches.clone()];
        match outcome.first_with_open_phases.map(|cluster| Part::of([cluster])) {
            Some(part) => {
                Trial::OpenPhases(self.stands_alone(plans, &part, outcome).then_some(part))
            }
            None if plans.iter().any(|plan| plan.code.summary.uses.polling_loads) => {
                Trial::StaleValues
            }
            None => Trial::Nothing,
        }
    }

    /// Whether some clusters of a phase do the same without the rest.
    fn stands_alone(&self, plans: &[Plan], part: &Part, outcome: &Outcome) -> bool {
        let needs_no_other = |plan: &Plan| {
            let (follows, overtakes) = predecessors(plan, &self.plans[..plan.index]);
            part.of_launch(plan.index).is_empty()
                || follows.into_iter().chain(overtakes).all(|other| other < plans[0].index)
        };
        !outcome.communicates && plans.iter().all(needs_no_other)
    }

    fn undo(&mut self, start: Checkpoint, outcome: &Outcome) {
        self.options.monitor.take_back_ctas(outcome.ctas_done);
        self.memory.roll_back(start);
    }

    /// `spent` is the work of the phases before it.
    fn choose_route(&self, index: usize, outcome: &Outcome, spent: u64) -> Route {
        if !outcome.is_free_of_doubt() {
            return self
                .doubts_of(index, outcome, self.options.whole_grid)
                .map_or(Route::Precise, Route::Doubted);
        }
        let is_sampling = matches!(self.options.search, Search::Budgeted | Search::Schedules(_));
        let is_large = |work: u64| is_sampling && spent + work > self.options.budget / 3;
        match (outcome.reasons.is_empty(), outcome.notes.is_empty()) {
            (true, true) => Route::Fast,
            (true, false) if is_large(SLOWDOWN * outcome.steps) => Route::Fast,
            (false, _) if is_large(outcome.work()) => {
                Route::Sampled(self.choose_trial(index, outcome))
            }
            _ => Route::Precise,
        }
    }

    /// `None` if the precise pass might as well run the whole phase.
    fn doubts_of(&self, index: usize, outcome: &Outcome, wants_all: bool) -> Option<Doubts> {
        let plans = &self.plans[self.phases[index].launches.clone()];
        let (clusters, ctas) = plans
            .iter()
            .fold((0, 0), |all, plan| (all.0 + plan.clusters, all.1 + u64::from(plan.ctas())));
        let is_large = clusters >= LARGE_GRID
            || outcome.work() / outcome.ctas_done.max(1) * ctas >= LARGE_WORK;
        let is_beyond_it = outcome
            .halt
            .is_some_and(|halt| matches!(halt.doubt, Doubt::Unsupported | Doubt::Limit));
        if !is_large || is_beyond_it || !outcome.reasons.is_empty() && wants_all {
            return None;
        }
        let mut counts = BTreeMap::new();
        let is_wanted = |suspect: &&Suspect| {
            let count =
                counts.entry((suspect.doubt, suspect.site, suspect.other.is_some())).or_insert(0);
            *count += 1;
            wants_all || *count <= CLUSTERS_FOR_EACH_DOUBT
        };
        let part = Part::of(
            outcome
                .all_suspects()
                .filter(is_wanted)
                .flat_map(|it| [it.cluster].into_iter().chain(it.other)),
        );
        let is_mutual = outcome.all_suspects().any(|suspect| suspect.other.is_some());
        let is_all = outcome.is_complete()
            && outcome
                .all_suspects()
                .all(|suspect| part.clusters().binary_search(&suspect.cluster).is_ok());
        let can_split = outcome.reasons.is_empty()
            && self.stands_alone(plans, &part, outcome)
            && 2 * part.clusters().len() <= clusters as usize;
        let is_enough = !wants_all || (can_split && is_all && !is_mutual);
        is_enough.then(|| Doubts {
            part: can_split.then_some(part),
            kinds: outcome.all_suspects().map(|suspect| (suspect.doubt, suspect.site)).collect(),
            is_all,
            is_mutual,
            may_finish: outcome.halt.is_none(),
        })
    }

    /// Runs the precise pass where the doubts are, and the fast pass for what is left.
    fn try_both(&mut self, index: usize, attempt: &mut Attempt, run: &mut Run) -> bool {
        let (start, position) = (self.memory.checkpoint(), attempt.tape.position);
        let leaves_early = self.leaves_early(attempt);
        while let Route::Doubted(doubts) = self.phases[index].route.clone() {
            let is_first_schedule = attempt.schedule.strategy == Strategy::Forward;
            let may_stop =
                doubts.part.is_none() && is_first_schedule && (leaves_early || doubts.may_finish);
            let mut pass = self.run_precise(index, attempt, doubts.part.as_ref(), (may_stop, None));
            pass.part = pass.part.or(doubts.part.clone());
            let (has_finding, is_all) =
                (self.will_report(&pass), doubts.is_all && doubts.part.is_some());
            let has_stopped = pass.halt.is_some_and(|halt| halt != Halt::Enough);
            let is_last = index + 1 == self.phases.len();
            if pass.part.is_none()
                || has_stopped
                || (has_finding && leaves_early && (is_last || !is_all))
            {
                pass.halt =
                    pass.halt.or(Some(Halt::Enough).filter(|_| pass.part.is_some() && !is_all));
                self.add_pass(pass, run);
                return true;
            }
            self.memory.roll_back(start);
            let is_benign = !has_finding && pass.reasons.is_empty() && !doubts.is_mutual;
            let mut route = Route::Precise;
            if doubts.may_finish && (has_finding || is_benign) {
                let jobs = if doubts.is_mutual { 1 } else { self.options.jobs };
                let outcome = self.run_fast(index, false, usize::MAX, jobs);
                // Later clusters may have faults of other kinds.
                let next = self.doubts_of(index, &outcome, !has_finding);
                let has_news = next.as_ref().is_some_and(|next| {
                    next.part.is_some() && !next.kinds.is_subset(&doubts.kinds)
                });
                if outcome.is_complete() && ((has_finding && !has_news) || is_all) {
                    pass.halt = None;
                    run.has_left_early |= has_finding && doubts.part.is_none();
                    self.add_outcome(index, outcome.without_notes_like(&pass.incidents), run);
                    self.add_pass(pass, run);
                    return true;
                }
                self.undo(start, &outcome);
                route = next.filter(|_| outcome.is_complete()).map_or(route, Route::Doubted);
            }
            self.phases[index].route = route;
            attempt.tape.erase_from(position);
        }
        false
    }

    fn will_report(&self, pass: &Pass) -> bool {
        self.will_report_race(pass)
            || pass.incidents.faults.iter().any(|(key, fault)| self.counts(key, fault))
    }

    fn add_outcome(&mut self, index: usize, outcome: Outcome, run: &mut Run) {
        let is_sampled = matches!(self.phases[index].route, Route::Sampled(_));
        // A further schedule would cost what the precise pass does.
        let work = if is_sampled { outcome.work() } else { outcome.steps / 4 };
        run.work += work;
        run.open_work += if is_sampled { work } else { 0 };
        match is_sampled {
            true => run.reasons.join(&outcome.reasons),
            false => run.reasons.join_values(&outcome.reasons),
        }
        let reached = self.reached[self.phases[index].launches.clone()].iter_mut();
        reached.zip(outcome.reached).for_each(|(all, own)| *all |= own);
        for ((class, sites), note) in outcome.notes {
            let key = FaultKey { kind: NoteMeaning::of(class).kind, class: Some(class), sites };
            run.faults.push((
                key,
                Fault { actors: note.actors, problem: Problem::NoteClass },
                Grade::Note(class),
            ));
        }
    }
}
