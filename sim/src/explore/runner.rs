//! Runs a job under one schedule, as often as asked.
//!
//! Launches fall into phases: those that may overlap run together, and each phase follows the one
//! before. Each tries the fast pass first. Leading phases that every schedule runs alike are run once.

use std::ops::Range;

use bitvec::vec::BitVec;
use hashbrown::{HashMap, HashSet};
use warpsift_ir::Expectation;

use super::route::Route;
use super::stopwatch::Stopwatch;
use super::tape::Tape;
use super::{Reached, Sampler, Schedule, Snapshot, expect};
use crate::code::Pc;
use crate::coverage::Reasons;
use crate::detect::RerunSettings;
use crate::identity::waiver;
use crate::incident::{
    ByteRange, Cause, Conflict, ConflictKey, Fault, FaultKey, MemoryId, Problem, Site,
};
use crate::memory::{Checkpoint, Global};
use crate::names::Names;
use crate::order::phases;
use crate::plan::{Part, Plan};
use crate::precise::{Chooser, Halt, Pool, Probe};
use crate::profile::{Profile, Spent};
use crate::report::Grade;
use crate::{Kind, Options, fast};

#[derive(Clone)]
pub(super) struct Phase {
    pub launches: Range<usize>,
    pub route: Route,
    pub fast_rerun_settings: fast::RerunSettings,
    pub rerun_settings: RerunSettings,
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
    pub(super) pool: Pool,
    /// Conflicts that no further pass could make worse.
    pub(super) settled: HashMap<ConflictKey, Grade>,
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
    pub follows_polls: bool,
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

    /// Of each phase.
    pub fn converged(&mut self) -> impl Iterator<Item = &mut HashSet<(usize, Pc, Pc)>> {
        self.phases.iter_mut().map(|phase| &mut phase.rerun_settings.converged)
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

    /// Whether an incident at these sites will be printed as a note, because the user allows it there.
    pub(super) fn is_waived(
        &self,
        kind: Kind,
        sites: impl IntoIterator<Item = Site>,
        pairs: &[[Site; 2]],
    ) -> bool {
        let sites = Vec::from_iter(sites);
        waiver(self.names(), &self.options.note_policy, kind, &sites, "", pairs).is_some()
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
