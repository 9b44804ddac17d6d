//! Runs a job under one schedule, as often as asked.
//!
//! Launches fall into phases: those that may overlap run together, and each phase follows the one
//! before. Each tries the sieve first. Leading phases that every schedule runs alike are run once.

mod early;

use std::ops::Range;

use bitvec::vec::BitVec;
use hashbrown::HashMap;
use warpsift_ir::{Expectation, Progress};

use super::phases::phases;
use super::tape::Tape;
use super::{Grade, Reached, Sampler, Schedule, Snapshot, Strategy, expect};
use crate::detect::{
    Cause, Conflict, ConflictKey, Fault, FaultKey, Hindsight, Home, Incidents, Lessons, Problem,
    Spot,
};
use crate::explain::is_waived;
use crate::machine::{self, Chooser, Facts, Halt, Part, Pass, Policy, Pool, Probe, Setup};
use crate::memory::{Checkpoint, Global};
use crate::plan::Plan;
use crate::{Kind, Options};

/// Jobs with at most this many threads in a launch may have their lanes scheduled one by one.
const SMALL_LAUNCH: usize = 256;
/// More clusters than this are never started in another order: all could end up resident.
const MOST_REORDERED: u32 = 4096;

struct Phase {
    launches: Range<usize>,
    facts: Option<Facts>,
    lessons: Lessons,
    tries_sieve: bool,
}

pub struct Runner<'a, 'm> {
    pub plans: &'a [Plan],
    pub options: &'a Options,
    pub memory: Global<'m>,
    pub expectations: &'a [Expectation],
    pub reached: Reached,
    phases: Vec<Phase>,
    /// The first phase that is run again, and memory as it begins.
    first_open: usize,
    start: Checkpoint,
    has_run: bool,
    pool: Pool,
    /// Conflicts that no further pass could make worse.
    settled: HashMap<ConflictKey, Grade>,
    may_run_early: bool,
    early: Option<early::Early>,
}

/// All that earlier runs have left in a runner.
pub struct Learnt {
    first_open: usize,
    committed: BitVec,
    phases: Vec<(Lessons, bool)>,
    settled: HashMap<ConflictKey, Grade>,
}

/// What is done to one run beyond its schedule.
#[derive(Default)]
pub struct Extras<'a> {
    pub probe: Option<&'a mut Probe>,
    /// No launch after this part is run.
    pub only: Option<Part>,
}

#[derive(Default)]
pub struct Run {
    pub conflicts: Vec<(ConflictKey, Conflict, Grade)>,
    pub faults: Vec<(FaultKey, Fault, Grade)>,
    pub halt: Option<Halt>,
    pub depends_on_schedule: bool,
    pub depends_on_timing: bool,
    pub work: u64,
    /// The work of the phases that call for more schedules, which is the same with no sieve.
    pub open_work: u64,
    /// The observed buffers, if it ran to the end.
    pub outcome: Option<Vec<u8>>,
    pub printed: String,
    pub choices: Vec<u32>,
    /// It has a race or the like, which explains whatever else went wrong in it (R1). One that the
    /// user allows explains nothing, since it will not be a finding.
    pub is_explained: bool,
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
            tries_sieve: options.sieve && launches.len() == 1,
            launches,
            facts: None,
            lessons: Lessons::default(),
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
            may_run_early: false,
            early: None,
        }
    }

    pub fn learnt(&self) -> Learnt {
        let phases = self.phases.iter().map(|phase| (phase.lessons.clone(), phase.tries_sieve));
        Learnt {
            first_open: self.first_open,
            committed: self.memory.committed.clone(),
            phases: phases.collect(),
            settled: self.settled.clone(),
        }
    }

    /// Whether a run would now go otherwise than it would have then.
    pub fn has_learnt_since(&self, then: &Learnt) -> bool {
        // These only ever grow, and the other lessons only save time.
        let extent = |lessons: &Lessons| (lessons.written.len(), lessons.keep_every_access);
        let now = self.phases.iter().map(|phase| (extent(&phase.lessons), phase.tries_sieve));
        self.settled.len() != then.settled.len()
            || now.ne(then.phases.iter().map(|(lessons, tries)| (extent(lessons), *tries)))
    }

    /// Carries on from another runner of the same job, whose memory this one has.
    pub fn recall(&mut self, learnt: &Learnt) {
        (self.first_open, self.has_run) = (learnt.first_open, true);
        self.memory.committed.clone_from(&learnt.committed);
        self.settled.clone_from(&learnt.settled);
        for (phase, known) in self.phases.iter_mut().zip(&learnt.phases) {
            (phase.lessons, phase.tries_sieve) = known.clone();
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
        let mut run = self.run_phases(schedule, &mut tape, &mut extras, false);
        if run.depends_on_schedule
            && run.faults.iter().any(|(key, ..)| key.kind == Kind::WrongOutput)
        {
            tape.rewind(0);
            run = self.run_phases(schedule, &mut tape, &mut extras, true);
        }
        run.choices = tape.choices;
        if run.halt.is_none() && !self.options.observed.is_empty() && extras.probe.is_none() {
            let buffers =
                self.options.observed.iter().map(|&at| &self.memory.buffers[at].bytes[..]);
            run.outcome = Some(Vec::from_iter(buffers).concat());
        }
        run
    }

    fn run_phases(
        &mut self,
        schedule: &Schedule,
        tape: &mut Tape,
        extras: &mut Extras,
        follows_polls: bool,
    ) -> Run {
        let mut commits = !std::mem::replace(&mut self.has_run, true);
        self.roll_back();
        let mut run = Run::default();
        for index in self.first_open..self.phases.len() {
            self.run_phase(index, schedule, tape, extras, follows_polls, &mut run);
            if run.halt.is_some()
                || extras
                    .only
                    .is_some_and(|part| self.phases[index].launches.contains(&part.launch))
            {
                return run;
            }
            commits &= !run.depends_on_schedule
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

    fn run_phase(
        &mut self,
        index: usize,
        schedule: &Schedule,
        tape: &mut Tape,
        extras: &mut Extras,
        follows_polls: bool,
        run: &mut Run,
    ) {
        let launches = self.phases[index].launches.clone();
        if self.phases[index].tries_sieve {
            if let Some(proof) =
                crate::sieve::run(&self.plans[launches.start], &mut self.memory, self.options)
            {
                self.reached[launches.start] |= proof.reached;
                run.work += proof.steps / 4;
                return;
            }
            self.phases[index].tries_sieve = false;
        }
        let plans = &self.plans[launches.clone()];
        let is_small = plans.iter().all(|plan| plan.threads * plan.ctas() as usize <= SMALL_LAUNCH);
        let may_reorder = plans.iter().all(|plan| {
            plan.target.progress != Progress::Rising && plan.clusters <= MOST_REORDERED
        });
        let leaves_early = self.options.leaves_early
            && extras.probe.is_none()
            && schedule.strategy == Strategy::Forward
            && self.options.leniency.waivers.is_empty();
        let policy =
            Policy { only: extras.only, leaves_early, ..schedule.policy(is_small, may_reorder) };
        let probe = extras.probe.as_deref_mut().filter(|probe| launches.contains(&probe.launch));
        let pass = self.beside_second_schedule(index, |runner| {
            runner.passes(index, policy, tape, probe, follows_polls)
        });
        let leniency = &self.options.leniency;
        let mut is_open = pass.depends_on_schedule;
        for (key, conflict) in pass.incidents.conflicts {
            let grade = Grade::of_conflict(&key, &conflict.reach, leniency);
            is_open |= grade.is_finding();
            // A settled conflict's reads were not followed, so this run may not show what it does.
            let settled = self.settled.get(&key).filter(|_| !conflict.reach.failed);
            run.is_explained |=
                conflict.count > 0 && self.explains(&key, settled.copied().unwrap_or(grade));
            let grade = settled.map_or(grade, |&settled| settled.min(grade));
            if conflict.reach.polled
                || (conflict.reach.used && key.cause != Cause::Stale)
                || grade.is_finding()
            {
                self.settled.entry(key).or_insert(if conflict.reach.polled {
                    Grade::Silent
                } else {
                    grade
                });
            }
            run.conflicts.extend((conflict.count > 0).then_some((key, conflict, grade)));
        }
        run.faults.extend(
            pass.incidents
                .faults
                .into_iter()
                .map(|(key, fault)| (key, fault, Grade::of_idiom(key.idiom, leniency))),
        );
        run.halt = pass.halt;
        run.depends_on_schedule |= pass.depends_on_schedule;
        run.depends_on_timing |= pass.depends_on_timing;
        run.work += pass.work;
        run.open_work += if is_open { pass.work } else { 0 };
        run.printed += &pass.printed;
    }

    /// Runs a phase until a pass has had all the hindsight that it needs.
    fn passes(
        &mut self,
        index: usize,
        mut policy: Policy,
        tape: &mut Tape,
        mut probe: Option<&mut Probe>,
        follows_polls: bool,
    ) -> Pass {
        let (start, position) = (self.memory.checkpoint(), tape.position);
        let (mut hindsight, mut incidents, mut work) =
            (Hindsight::default(), Incidents::default(), 0);
        hindsight.follows_polls = follows_polls;
        let mut is_partial = false;
        loop {
            let Phase { launches, facts, lessons, .. } = &mut self.phases[index];
            let plans = &self.plans[launches.clone()];
            let facts = facts.get_or_insert_with(|| Facts::new(plans, &self.options.leniency));
            let setup = Setup {
                plans,
                facts,
                options: self.options,
                policy,
                hindsight: &hindsight,
                incidents,
                lessons,
                pool: &mut self.pool,
                chooser: tape,
                probe: probe.as_deref_mut(),
                reached: &mut self.reached[launches.clone()],
            };
            let mut pass = machine::run(setup, &mut self.memory);
            work += pass.work;
            let may_repeat =
                probe.is_none() && !matches!(pass.halt, Some(Halt::Interrupted | Halt::Redundant));
            if pass.halt == Some(Halt::Restart) {
                probe.iter_mut().for_each(|probe| probe.rewind());
            } else if may_repeat && !hindsight.has_suspects() && self.needs_hindsight(&pass) {
                is_partial = matches!(pass.halt, Some(Halt::Enough(_)));
                hindsight = pass.foresight;
            } else if matches!(pass.halt, Some(Halt::Enough(_))) && !self.will_report_race(&pass) {
                // It stopped at a read whose race is with a CTA that had yet to run.
                policy.leaves_early = false;
                if std::mem::take(&mut is_partial) {
                    hindsight = Hindsight::default();
                }
            } else if may_repeat
                && std::mem::take(&mut is_partial)
                && !matches!(pass.halt, Some(Halt::Enough(_)))
            {
                // The suspects at which the first pass stopped were harmless, and it saw no others.
                hindsight = Hindsight::default();
                hindsight.is_wary = true;
            } else if may_repeat && !hindsight.follows_polls && self.has_unexplained_failure(&pass)
            {
                hindsight = Hindsight::default();
                hindsight.follows_polls = true;
            } else {
                pass.work = work;
                return pass;
            }
            incidents = pass.incidents.for_next_pass();
            self.memory.roll_back(start);
            tape.rewind(position);
        }
    }

    fn needs_hindsight(&self, pass: &Pass) -> bool {
        let is_open = |(key, conflict): (&ConflictKey, &Conflict)| {
            let is_known =
                if key.cause == Cause::Stale { conflict.reach.polled } else { conflict.reach.used };
            conflict.has_suspects
                && (pass.foresight.follows_polls || !is_known && !self.settled.contains_key(key))
        };
        // An uninitialised value may turn out to be a read that came too early.
        let has_uninitialised =
            || pass.incidents.faults.keys().any(|key| key.kind == Kind::Uninitialised);
        pass.foresight.has_suspects()
            && (pass.incidents.conflicts.iter().any(is_open) || has_uninitialised())
    }

    fn explains(&self, key: &ConflictKey, grade: Grade) -> bool {
        grade.is_finding() && !is_waived(self, key.cause.kind(), key.sites)
    }

    fn will_report_race(&self, pass: &Pass) -> bool {
        pass.incidents.conflicts.iter().any(|(key, conflict)| {
            let grade = Grade::of_conflict(key, &conflict.reach, &self.options.leniency);
            let grade = self.settled.get(key).map_or(grade, |&settled| settled.min(grade));
            conflict.count > 0 && self.explains(key, grade)
        })
    }

    fn has_unexplained_failure(&self, pass: &Pass) -> bool {
        let explains = |(key, conflict): (&ConflictKey, &Conflict)| {
            let grade = Grade::of_conflict(key, &conflict.reach, &self.options.leniency);
            self.explains(key, self.settled.get(key).map_or(grade, |&settled| settled.max(grade)))
        };
        let has_failed = pass.incidents.faults.keys().any(|key| key.kind == Kind::Assertion);
        has_failed
            && pass.depends_on_schedule
            && !self.options.leniency.letter
            && !pass.incidents.conflicts.iter().any(explains)
    }

    fn check_expectations(&mut self, run: &mut Run) {
        let counts = |(key, fault, grade): &(FaultKey, Fault, Grade)| {
            let sites = fault.actors.iter().flatten().map(|actor| actor.site);
            grade.is_finding() && !is_waived(self, key.kind, sites)
        };
        if run.is_explained || run.faults.iter().any(counts) {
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
            let wrong =
                Spot { home: Home::Buffer(expectation.buffer as u32), offset: index * size, size };
            for (key, conflict, grade) in &mut run.conflicts {
                if key.cause == Cause::Stale
                    && conflict.reach.stored.iter().any(|spot| spot.overlaps(wrong))
                {
                    *grade = Grade::of_idiom(key.idiom, &self.options.leniency);
                    run.is_explained |= self.explains(key, *grade);
                }
            }
            if !run.is_explained {
                let kind = if unwritten { Kind::Uninitialised } else { Kind::WrongOutput };
                return run.faults.push((
                    FaultKey { kind, idiom: None, sites: [None; 2] },
                    Fault { actors: [None; 2], problem },
                    Grade::Finding(None),
                ));
            }
        }
    }
}
