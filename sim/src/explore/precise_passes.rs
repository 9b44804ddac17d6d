//! Runs a phase through the precise pass, again for as long as there are racing reads to follow.

use warpsift_ir::{NoteClass, Progress};

use super::runner::{Attempt, Phase, Run, Runner};
use super::tape::Tape;
use crate::detect::ReadsToFollow;
use crate::incident::{Cause, Conflict, ConflictKey, Incidents, Reach, Site};
use crate::plan::Part;
use crate::precise::{Halt, Pass, Policy, Probe, Setup};
use crate::report::Grade;
use crate::{Kind, precise};

/// Jobs with at most this many threads in a launch may have their lanes scheduled one by one.
const SMALL_LAUNCH: usize = 256;
/// More clusters than this are never started in another order: all could end up resident.
const MOST_REORDERED: u32 = 4096;

impl Runner<'_, '_> {
    pub(super) fn run_precise(
        &mut self,
        index: usize,
        attempt: &mut Attempt,
        only: Option<&Part>,
        (leaves_early, work_limit): (bool, Option<u64>),
    ) -> Pass {
        let launches = self.phases[index].launches.clone();
        let plans = &self.plans[launches.clone()];
        let is_small = plans.iter().all(|plan| plan.threads * plan.ctas() as usize <= SMALL_LAUNCH);
        let may_reorder = plans.iter().all(|plan| {
            plan.target.progress != Progress::Rising && plan.clusters <= MOST_REORDERED
        });
        let policy =
            Policy { leaves_early, work_limit, ..attempt.schedule.policy(is_small, may_reorder) };
        let probe =
            attempt.extras.probe.as_deref_mut().filter(|probe| launches.contains(&probe.launch));
        let start = self.options.monitor.now();
        let pass = self.passes(index, (policy, only), attempt.tape, probe, attempt.follows_polls);
        let laps = &mut *self.phases[index].stopwatch.laps();
        laps.precise.add_run(start);
        pass.reasons
            .iter()
            .for_each(|(reason, site)| laps.remark(reason.description(), Some(site)));
        pass
    }

    pub(super) fn add_pass(&mut self, pass: Pass, run: &mut Run) {
        let note_policy = &self.options.note_policy;
        let mut is_open = !pass.reasons.is_empty();
        for (key, conflict) in pass.incidents.conflicts {
            let grade = Grade::of_conflict(&key, &conflict.reach, note_policy);
            is_open |= grade.is_finding();
            // A settled conflict's reads were not followed, so this run may not show what it does.
            let settled = self.settled_grade(&key, &conflict);
            run.is_explained |= conflict.count > 0 && self.explains(&key, settled.unwrap_or(grade));
            let grade = settled.map_or(grade, |settled| settled.min(grade));
            if conflict.reach.polled
                || (conflict.reach.used && key.cause != Cause::Stale)
                || grade.is_finding()
            {
                self.settled.entry(key).or_insert(grade);
            }
            let writes = |site: &Site| self.plans[site.launch].code.writes_memory(site.pc);
            if key.sites.iter().all(writes) || key.class == Some(NoteClass::WideAtomic) {
                key.sites.into_iter().for_each(|site| run.reasons.rest_on_values(site));
            }
            run.conflicts.extend((conflict.count > 0).then_some((key, conflict, grade)));
        }
        run.faults.extend(
            pass.incidents
                .faults
                .into_iter()
                .map(|(key, fault)| (key, fault, Grade::of_note(key.class, note_policy))),
        );
        run.halt = pass.halt;
        run.reasons.join(&pass.reasons);
        run.parts.extend(pass.part);
        run.work += pass.work;
        run.open_work += if is_open { pass.work } else { 0 };
        run.printed += &pass.printed;
    }

    /// Runs a phase until a pass has had all the hindsight that it needs.
    fn passes(
        &mut self,
        index: usize,
        (mut policy, only): (Policy, Option<&Part>),
        tape: &mut Tape,
        mut probe: Option<&mut Probe>,
        follows_polls: bool,
    ) -> Pass {
        let (start, position) = (self.memory.checkpoint(), tape.position);
        let (mut followed_reads, mut incidents, mut work) =
            (ReadsToFollow::default(), Incidents::default(), 0);
        followed_reads.follows_polls = follows_polls;
        let mut is_partial = false;
        loop {
            let Phase { launches, rerun_settings, .. } = &mut self.phases[index];
            let plans = &self.plans[launches.clone()];
            let setup = Setup {
                plans,
                options: self.options,
                policy,
                only,
                followed_reads: &followed_reads,
                incidents,
                rerun_settings,
                pool: &mut self.pool,
                chooser: tape,
                probe: probe.as_deref_mut(),
                reached: &mut self.reached[launches.clone()],
            };
            let mut pass = precise::run(setup, &mut self.memory);
            work += pass.work;
            let may_repeat =
                probe.is_none() && !matches!(pass.halt, Some(Halt::Interrupted | Halt::Redundant));
            if pass.halt == Some(Halt::Restart) {
                probe.iter_mut().for_each(|probe| probe.rewind());
            } else if may_repeat
                && !followed_reads.has_suspects()
                && self.has_reads_to_follow(&pass)
            {
                is_partial = pass.halt == Some(Halt::Enough);
                followed_reads = pass.reads_to_follow;
            } else if pass.halt == Some(Halt::Enough)
                && policy.leaves_early
                && !self.will_report_race(&pass)
            {
                // It stopped at a read whose race is with a CTA that had yet to run.
                policy.leaves_early = false;
                if std::mem::take(&mut is_partial) {
                    followed_reads = ReadsToFollow::default();
                }
            } else if may_repeat
                && std::mem::take(&mut is_partial)
                && pass.halt != Some(Halt::Enough)
            {
                // The suspects at which the first pass stopped were harmless, and it saw no others.
                followed_reads = ReadsToFollow::default();
                followed_reads.is_wary = true;
            } else if may_repeat
                && !followed_reads.follows_polls
                && self.has_unexplained_failure(&pass)
            {
                followed_reads = ReadsToFollow::default();
                followed_reads.follows_polls = true;
            } else {
                pass.work = work;
                return pass;
            }
            incidents = pass.incidents.for_next_pass();
            self.memory.roll_back(start);
            tape.rewind(position);
        }
    }

    fn settled_grade(&self, key: &ConflictKey, conflict: &Conflict) -> Option<Grade> {
        let shows_more = conflict.reach.failed || conflict.reach.drives_work;
        self.settled.get(key).copied().filter(|_| !shows_more)
    }

    fn has_reads_to_follow(&self, pass: &Pass) -> bool {
        let is_open = |(key, conflict): (&ConflictKey, &Conflict)| {
            let Reach { used, drives_work, .. } = conflict.reach;
            let is_known = if key.cause == Cause::Stale { drives_work } else { used };
            conflict.has_suspects
                && (pass.reads_to_follow.follows_polls
                    || !is_known && !self.settled.contains_key(key))
        };
        // An uninitialised value may turn out to be a read that came too early.
        let has_uninitialised =
            || pass.incidents.faults.keys().any(|key| key.kind == Kind::Uninitialised);
        pass.reads_to_follow.has_suspects()
            && (pass.incidents.conflicts.iter().any(is_open) || has_uninitialised())
    }

    pub(super) fn explains(&self, key: &ConflictKey, grade: Grade) -> bool {
        grade.is_finding() && !self.is_waived(key.cause.kind(), key.sites, &[key.sites])
    }

    pub(super) fn will_report_race(&self, pass: &Pass) -> bool {
        pass.incidents.conflicts.iter().any(|(key, conflict)| {
            let grade = Grade::of_conflict(key, &conflict.reach, &self.options.note_policy);
            let grade = self.settled_grade(key, conflict).map_or(grade, |it| it.min(grade));
            conflict.count > 0 && self.explains(key, grade)
        })
    }

    fn has_unexplained_failure(&self, pass: &Pass) -> bool {
        let explains = |(key, conflict): (&ConflictKey, &Conflict)| {
            let grade = Grade::of_conflict(key, &conflict.reach, &self.options.note_policy);
            self.explains(key, self.settled.get(key).map_or(grade, |&settled| settled.max(grade)))
        };
        let has_failed = pass.incidents.faults.keys().any(|key| key.kind == Kind::Assertion);
        has_failed
            && !pass.reasons.is_empty()
            && !self.options.note_policy.letter
            && !pass.incidents.conflicts.iter().any(explains)
    }
}
