//! Runs a job under one schedule, as often as asked.
//!
//! Launches fall into phases: those that may overlap run together, and each phase follows the one
//! before. Each tries the fast pass first. Leading phases that every schedule runs alike are run once.

use std::ops::Range;

use bitvec::vec::BitVec;
use hashbrown::HashMap;
use warpsift_ir::{Expectation, NoteClass, Progress};

use super::route::Route;
use super::stopwatch::Stopwatch;
use super::tape::Tape;
use super::{Reached, Sampler, Schedule, Snapshot, expect};
use crate::coverage::Reasons;
use crate::detect::{ReadsToFollow, RerunSettings};
use crate::identity::waiver;
use crate::incident::{
    ByteRange, Cause, Conflict, ConflictKey, Fault, FaultKey, Incidents, MemoryId, Problem, Reach,
    Site,
};
use crate::memory::{Checkpoint, Global};
use crate::names::Names;
use crate::order::phases;
use crate::plan::{Part, Plan};
use crate::precise::{self, Chooser, Halt, Pass, Policy, Pool, Probe, Setup};
use crate::profile::{Profile, Spent};
use crate::report::Grade;
use crate::{Kind, Options, fast};

/// Jobs with at most this many threads in a launch may have their lanes scheduled one by one.
const SMALL_LAUNCH: usize = 256;
/// More clusters than this are never started in another order: all could end up resident.
const MOST_REORDERED: u32 = 4096;

#[derive(Clone)]
pub(super) struct Phase {
    pub launches: Range<usize>,
    pub route: Route,
    pub fast_rerun_settings: fast::RerunSettings,
    rerun_settings: RerunSettings,
    pub stopwatch: Stopwatch,
}

pub struct Runner<'a, 'm> {
    pub plans: &'a [Plan],
    pub options: &'a Options,
    pub memory: Global<'m>,
    pub expectations: &'a [Expectation],
    pub reached: Reached,
    pub(super) phases: Vec<Phase>,
    /// The first phase that is run again, and memory as it begins.
    first_open: usize,
    start: Checkpoint,
    has_run: bool,
    pool: Pool,
    /// Conflicts that no further pass could make worse.
    settled: HashMap<ConflictKey, Grade>,
}

/// All that earlier runs have left in a runner.
pub struct Learnt {
    first_open: usize,
    committed: BitVec,
    phases: Vec<Phase>,
    settled: HashMap<ConflictKey, Grade>,
}

/// What is done to one run beyond its schedule.
#[derive(Default)]
pub struct Extras<'a> {
    pub probe: Option<&'a mut Probe>,
    /// No launch after this part is run.
    pub only: Option<Part>,
}

/// One run of the phases, as it goes on.
pub(super) struct Attempt<'a, 'e, 't> {
    pub schedule: &'a Schedule,
    pub tape: &'a mut Tape<'t>,
    pub extras: &'a mut Extras<'e>,
    follows_polls: bool,
}

#[derive(Default)]
pub struct Run {
    pub conflicts: Vec<(ConflictKey, Conflict, Grade)>,
    pub faults: Vec<(FaultKey, Fault, Grade)>,
    pub halt: Option<Halt>,
    pub reasons: Reasons,
    /// Of each phase in which the precise pass ran only some clusters.
    pub parts: Vec<Part>,
    pub work: u64,
    /// The work of the phases that call for more schedules.
    pub open_work: u64,
    /// The observed buffers, if it ran to the end.
    pub outcome: Option<Vec<u8>>,
    pub printed: String,
    pub choices: Vec<u32>,
    /// It has a race or the like, which explains whatever else went wrong in it (R1). One that the
    /// user allows explains nothing, since it will not be a finding.
    pub is_explained: bool,
    /// The fast pass had a doubt with later warps and lanes first.
    pub has_open_doubt: bool,
    /// The precise pass left a large launch at a finding, and the fast pass gave the values.
    pub has_left_early: bool,
}

impl Run {
    pub fn has_finding(&self) -> bool {
        self.is_explained
            || self.conflicts.iter().any(|(_, _, grade)| grade.is_finding())
            || self.faults.iter().any(|(_, _, grade)| grade.is_finding())
    }
}

impl<'a, 'm> Runner<'a, 'm> {
    pub fn new(
        plans: &'a [Plan],
        options: &'a Options,
        mut memory: Global<'m>,
        expectations: &'a [Expectation],
    ) -> Self {
        let phase = |launches: Range<usize>| Phase {
            route: if options.sieve { Route::Untried } else { Route::Precise },
            fast_rerun_settings: fast::RerunSettings::default(),
            launches,
            rerun_settings: RerunSettings::default(),
            stopwatch: Stopwatch::default(),
        };
        Runner {
            plans,
            options,
            start: memory.checkpoint(),
            memory,
            expectations,
            reached: plans
                .iter()
                .map(|plan| BitVec::repeat(false, plan.code.steps.len()))
                .collect(),
            phases: phases(plans).into_iter().map(phase).collect(),
            first_open: 0,
            has_run: false,
            pool: Pool::default(),
            settled: HashMap::new(),
        }
    }

    pub fn learnt(&self) -> Learnt {
        Learnt {
            first_open: self.first_open,
            committed: self.memory.committed.clone(),
            phases: self.phases.clone(),
            settled: self.settled.clone(),
        }
    }

    /// Whether a run would now go otherwise than it would have then.
    pub fn has_learnt_since(&self, then: &Learnt) -> bool {
        // These only ever grow, and the other rerun settings only save time.
        let extent = |rerun_settings: &RerunSettings| {
            (
                rerun_settings.written.len(),
                rerun_settings.keep_every_access,
                rerun_settings.converged.len(),
            )
        };
        let differs = |(now, then): (&Phase, &Phase)| {
            (extent(&now.rerun_settings), &now.route, &now.fast_rerun_settings)
                != (extent(&then.rerun_settings), &then.route, &then.fast_rerun_settings)
        };
        self.settled.len() != then.settled.len()
            || self.phases.iter().zip(&then.phases).any(differs)
    }

    /// Carries on from another runner of the same job, whose memory this one has.
    pub fn recall(&mut self, learnt: &Learnt) {
        (self.first_open, self.has_run) = (learnt.first_open, true);
        self.memory.committed.clone_from(&learnt.committed);
        self.settled.clone_from(&learnt.settled);
        self.phases.clone_from(&learnt.phases);
    }

    pub fn names(&self) -> Names<'_> {
        Names { plans: self.plans, buffers: self.memory.buffers, reached: &self.reached }
    }

    pub fn profiles(&self) -> impl Iterator<Item = Profile> {
        let names = self.names();
        self.phases.iter().map(move |phase| {
            let (laps, plans) = (phase.stopwatch.laps(), &self.plans[phase.launches.clone()]);
            let name = |plan: &Plan| {
                plan.launch.module.program.function(plan.launch.kernel).name.to_string()
            };
            let rerun_settings = phase
                .fast_rerun_settings
                .descriptions(self.memory.buffers)
                .map(|text| (text, None));
            let remarks = laps
                .remarks
                .iter()
                .map(|(text, site)| (text.to_string(), site.map(|it| names.location(it))));
            let (kernels, remarks) =
                (plans.iter().map(name).collect(), rerun_settings.chain(remarks).collect());
            Profile { kernels, fast: laps.fast, precise: laps.precise, help: laps.help, remarks }
        })
    }

    pub fn charge_help(&self, spent: Spent) {
        if let Some(phase) = self.phases.get(self.first_open).or(self.phases.last()) {
            phase.stopwatch.laps().help = spent;
        }
    }

    pub fn snapshot(&self) -> Snapshot {
        Snapshot::take(&self.memory, self.start)
    }

    pub fn roll_back(&mut self) {
        self.memory.roll_back(self.start);
    }

    /// The first launch that is run again, after memory has been rolled back.
    pub fn first_open_launch(&self) -> usize {
        self.phases.get(self.first_open).map_or(self.plans.len(), |phase| phase.launches.start)
    }

    /// The launches that may overlap this one.
    pub fn phase_of(&self, launch: usize) -> &'a [Plan] {
        let phase = &self.phases[self.phases.partition_point(|phase| phase.launches.end <= launch)];
        &self.plans[phase.launches.clone()]
    }

    pub fn run(&mut self, schedule: &Schedule, extras: Extras) -> Run {
        self.run_with(schedule, &mut Sampler::new(schedule), extras)
    }

    pub fn run_with(
        &mut self,
        schedule: &Schedule,
        chooser: &mut dyn Chooser,
        mut extras: Extras,
    ) -> Run {
        let mut tape = Tape::new(chooser);
        let attempt =
            &mut Attempt { schedule, tape: &mut tape, extras: &mut extras, follows_polls: false };
        let mut run = self.run_phases(attempt);
        if !run.reasons.is_empty()
            && run.faults.iter().any(|(key, ..)| key.kind == Kind::WrongOutput)
        {
            attempt.tape.rewind(0);
            attempt.follows_polls = true;
            run = self.run_phases(attempt);
        }
        run.choices = tape.choices;
        if run.halt.is_none() && !self.options.observed.is_empty() && extras.probe.is_none() {
            let buffers =
                self.options.observed.iter().map(|&at| &self.memory.buffers[at].bytes[..]);
            run.outcome = Some(Vec::from_iter(buffers).concat());
        }
        run
    }

    fn run_phases(&mut self, attempt: &mut Attempt) -> Run {
        let mut commits = !std::mem::replace(&mut self.has_run, true);
        self.roll_back();
        let mut run = Run::default();
        for index in self.first_open..self.phases.len() {
            self.run_phase(index, attempt, &mut run);
            let (plans, tape) =
                (&self.plans[self.phases[index].launches.clone()], &mut *attempt.tape);
            if run.halt.is_some()
                || attempt.extras.only.as_ref().is_some_and(|part| part.is_among(plans))
            {
                return run;
            }
            commits &= run.reasons.is_empty()
                && !run.has_finding()
                && self.options.search != crate::Search::BruteForce;
            if commits {
                self.memory.commit();
                (self.first_open, self.start) = (index + 1, self.memory.checkpoint());
                tape.choices.clear();
                tape.position = 0;
            }
            tape.launches_ended();
        }
        self.check_expectations(&mut run);
        run
    }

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

    /// Whether an incident at these sites will be printed as a note, because the user allows it there.
    fn is_waived(
        &self,
        kind: Kind,
        sites: impl IntoIterator<Item = Site>,
        pairs: &[[Site; 2]],
    ) -> bool {
        let sites = Vec::from_iter(sites);
        waiver(self.names(), &self.options.note_policy, kind, &sites, "", pairs).is_some()
    }

    fn explains(&self, key: &ConflictKey, grade: Grade) -> bool {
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

    /// Whether a fault will be a finding.
    pub(super) fn counts(&self, key: &FaultKey, fault: &Fault) -> bool {
        let sites = fault.actors.iter().flatten().map(|actor| actor.site);
        Grade::of_note(key.class, &self.options.note_policy).is_finding()
            && !self.is_waived(key.kind, sites, &[])
    }

    fn check_expectations(&self, run: &mut Run) {
        if run.is_explained || run.faults.iter().any(|(key, fault, _)| self.counts(key, fault)) {
            return;
        }
        for expectation in self.expectations {
            let buffer = &self.memory.buffers[expectation.buffer];
            let Some(problem @ Problem::WrongOutput { index, unwritten, .. }) =
                expect::mismatch(expectation, buffer)
            else {
                continue;
            };
            let size = buffer.element.bytes();
            let wrong = ByteRange {
                memory_id: MemoryId::Buffer(expectation.buffer as u32),
                offset: index * size,
                size,
            };
            for (key, conflict, grade) in &mut run.conflicts {
                if key.cause == Cause::Stale
                    && conflict.reach.stored.iter().any(|byte_range| byte_range.overlaps(wrong))
                {
                    *grade = Grade::of_note(key.class, &self.options.note_policy);
                    run.is_explained |= self.explains(key, *grade);
                }
            }
            if !run.is_explained {
                let kind = if unwritten { Kind::Uninitialised } else { Kind::WrongOutput };
                return run.faults.push((
                    FaultKey { kind, class: None, sites: [None; 2] },
                    Fault { actors: [None; 2], problem },
                    Grade::Finding(None),
                ));
            }
        }
    }
}
