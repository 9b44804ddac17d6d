//! What can be asked about a test under a model.

use std::collections::BTreeSet;
use std::sync::atomic::AtomicBool;

use warpsift_ir::InputError;

use super::candidate::Candidate;
use super::interleave::{Interleavings, interleavings};
use super::paths::{Ending, Extent, Path};
use super::progress::thread_set;
use super::search::{Goal, Judge, Search, Stop};
use super::skeleton::Skeleton;
use super::{Condition, Execution, Observable, Progress, Proposition, Tag, Test};
use crate::cat::{COHERENCE, Model};

pub use super::paths::MAX_ROUNDS;
const MAX_OUTCOMES: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Question {
    /// The test's last clause is true as written.
    Condition,
    RaceFree,
    Terminates(Progress),
}

/// How much of the test's behaviour an answer rests on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Coverage {
    All,
    /// A loop that is not idle can go round more than [`MAX_ROUNDS`] times.
    Rounds,
    /// The model allows load buffering of a kind that the machine does not run.
    Orders,
    /// The search was stopped, and there is no answer.
    Stopped,
}

#[derive(Debug)]
pub struct Answer {
    pub holds: bool,
    pub coverage: Coverage,
    /// The execution that settles it. That of a livelock has only the threads' fates.
    pub witness: Option<Execution>,
}

#[derive(Debug)]
pub struct Outcomes {
    /// Each has the values of [`Test::observed`].
    pub states: BTreeSet<Vec<i32>>,
    pub coverage: Coverage,
}

impl Question {
    pub const NAMED: [(&str, Question); 7] = [
        ("condition", Question::Condition),
        ("race-free", Question::RaceFree),
        ("terminates", Question::Terminates(Progress::Fair)),
        ("terminates-hsa", Question::Terminates(Progress::Hsa)),
        ("terminates-obe", Question::Terminates(Progress::Obe)),
        ("terminates-hsa-obe", Question::Terminates(Progress::HsaObe)),
        ("terminates-lobe", Question::Terminates(Progress::Lobe)),
    ];

    pub fn named(name: &str) -> Option<Question> {
        Self::NAMED.iter().find(|(own, _)| *own == name).map(|&(_, question)| question)
    }

    pub fn name(self) -> &'static str {
        Self::NAMED.iter().find(|(_, question)| *question == self).map_or("", |&(name, _)| name)
    }
}

type PathFilter<'a> = dyn Fn(&[&Path]) -> bool + 'a;

/// The goal of finding one execution.
#[derive(Default)]
struct Example<'a> {
    /// Propositions, and the truth value that each must have.
    claims: Vec<(&'a Proposition, bool)>,
    paths: Option<&'a PathFilter<'a>>,
    /// Each spinning read must see a write that nothing replaces, so that it can spin for ever.
    spins_for_ever: bool,
    found: Option<Execution>,
}

/// The goal of finding one execution for each outcome.
struct Listing<'a> {
    filter: Example<'a>,
    observed: Vec<Observable>,
    states: BTreeSet<Vec<i32>>,
}

impl<'a> Example<'a> {
    fn filtered(test: &'a Test) -> Self {
        Example { claims: test.filter.iter().map(|it| (it, true)).collect(), ..Example::default() }
    }

    fn settling(test: &'a Test, condition: &'a Condition) -> Self {
        let mut example = Example::filtered(test);
        example.claims.push((&condition.proposition, condition.decisive_truth()));
        example
    }
}

impl Goal for Example<'_> {
    fn wants(&self, paths: &[&Path]) -> bool {
        self.paths.is_none_or(|wants| wants(paths))
    }

    fn admits(&self, skeleton: &Skeleton, candidate: &Candidate) -> bool {
        let value = |observable| candidate.value_of(skeleton, observable);
        let is_replaced = |write| {
            candidate.chosen[COHERENCE].sure.successors(write).any(|it| !skeleton.is_spinning(it))
        };
        let spinning = skeleton.tagged(Tag::Read).filter(|&read| skeleton.is_spinning(read));
        self.claims.iter().all(|&(claim, truth)| claim.truth(&value) != Some(!truth))
            && !(self.spins_for_ever
                && spinning.filter_map(|it| candidate.sources[it]).any(is_replaced))
    }

    fn take(&mut self, skeleton: &Skeleton, candidate: &Candidate, judge: &mut Judge) -> bool {
        self.found = Some(Execution::new(skeleton, candidate, judge));
        true
    }
}

impl Listing<'_> {
    fn state(&self, skeleton: &Skeleton, candidate: &Candidate) -> Option<Vec<i32>> {
        self.observed.iter().map(|&it| candidate.value_of(skeleton, it)).collect()
    }
}

impl Goal for Listing<'_> {
    fn wants(&self, _: &[&Path]) -> bool {
        true
    }

    fn admits(&self, skeleton: &Skeleton, candidate: &Candidate) -> bool {
        self.filter.admits(skeleton, candidate)
            && self.state(skeleton, candidate).is_none_or(|state| !self.states.contains(&state))
    }

    fn take(&mut self, skeleton: &Skeleton, candidate: &Candidate, _: &mut Judge) -> bool {
        self.states.extend(self.state(skeleton, candidate));
        self.states.len() >= MAX_OUTCOMES
    }
}

fn is_finished(ending: Ending) -> bool {
    ending == Ending::Finished
}

/// Whether a search ran out of budget.
fn was_stopped(result: Result<(), Stop>) -> Result<bool, InputError> {
    match result {
        Ok(()) | Err(Stop::Satisfied) => Ok(false),
        Err(Stop::OutOfBudget) => Ok(true),
        Err(Stop::Failed(error)) => Err(error),
    }
}

impl Test {
    /// Here and below, setting `stop` ends the search as its own limit does.
    pub fn answer(
        &self,
        model: &Model,
        question: Question,
        stop: &AtomicBool,
    ) -> Result<Answer, InputError> {
        let inspected = match question {
            Question::Condition => self.inspected(),
            _ => self.filter.iter().flat_map(Proposition::operands).collect(),
        };
        let search = &mut Search::new(self, model, inspected, stop);
        match question {
            Question::Condition => self.check_condition(search),
            Question::RaceFree if !model.defines_races() => {
                Err(InputError::new(format!("the model `{}` does not define races", model.name))
                    .with_help("add a line such as `flag ~empty RELATION as data-race`"))
            }
            Question::RaceFree => self.check_races(search),
            Question::Terminates(progress) => self.check_termination(search, progress),
        }
    }

    /// The final states of the executions in which every thread finishes.
    pub fn outcomes(&self, model: &Model, stop: &AtomicBool) -> Result<Outcomes, InputError> {
        let search = &mut Search::new(self, model, self.inspected(), stop);
        let paths = search.paths(Extent::default())?;
        let (filter, observed) = (Example::filtered(self), self.observed());
        let mut listing = Listing { filter, observed, states: BTreeSet::new() };
        let stopped = was_stopped(search.run(&paths, is_finished, &mut listing))?;
        let stopped = stopped || listing.states.len() >= MAX_OUTCOMES;
        Ok(Outcomes { states: listing.states, coverage: self.coverage(search, &paths, stopped)? })
    }

    /// For a condition that no allowed execution settles: a forbidden one that would. It breaks a
    /// single axiom if that is possible, the model's last for preference.
    pub fn near_miss(
        &self,
        model: &Model,
        stop: &AtomicBool,
    ) -> Result<Option<Execution>, InputError> {
        let Some(condition) = &self.condition else { return Ok(None) };
        let search = &mut Search::new(self, model, self.inspected(), stop);
        let paths = search.paths(Extent::default())?;
        let count = model.axioms.len();
        let single = (0..count).rev().map(|axiom| axiom..axiom + 1);
        for waived in single.chain((0..count.saturating_sub(1)).rev().map(|first| first..count)) {
            search.judge.waived = waived;
            let mut example = Example::settling(self, condition);
            if was_stopped(search.run(&paths, is_finished, &mut example))?
                || example.found.is_some()
            {
                return Ok(example.found);
            }
        }
        Ok(None)
    }

    pub fn required_condition(&self) -> Result<&Condition, InputError> {
        self.condition.as_ref().ok_or_else(|| {
            let end = self.text.trim_end().len();
            self.error(end..end, "this test has no condition to check")
                .with_help("end it with `exists`, `~exists` or `forall`, or ask another question")
        })
    }

    fn check_condition(&self, search: &mut Search) -> Result<Answer, InputError> {
        let condition = self.required_condition()?;
        let paths = search.paths(Extent::default())?;
        let mut example = Example::settling(self, condition);
        let stopped = was_stopped(search.run(&paths, is_finished, &mut example))?;
        let answer = self.conclude(search, &paths, example, stopped)?;
        Ok(Answer { holds: condition.holds(answer.witness.is_some()), ..answer })
    }

    /// A race counts even in a run that hangs, or in an idle round.
    fn check_races(&self, search: &mut Search) -> Result<Answer, InputError> {
        let paths = search.paths(Extent { idle_rounds: 1, blocked: true, ..Extent::default() })?;
        let mut example = Example::filtered(self);
        search.judge.needs_race = true;
        let stopped = was_stopped(search.run(&paths, |_| true, &mut example))?;
        search.judge.needs_race = false;
        self.conclude(search, &paths, example, stopped)
    }

    fn check_termination(
        &self,
        search: &mut Search,
        progress: Progress,
    ) -> Result<Answer, InputError> {
        let interleavings = match self.filter {
            Some(_) => Interleavings::Unknown,
            None => interleavings(self, progress),
        };
        if let Interleavings::Endless(fates) = interleavings {
            let witness = Some(Execution { fates, ..Execution::default() });
            return Ok(Answer { holds: false, coverage: Coverage::All, witness });
        }
        let paths = search.paths(Extent {
            idle_rounds: 0,
            blocked: true,
            paused_at_start: progress != Progress::Fair,
            paused_anywhere: progress == Progress::Hsa,
        })?;
        let hangs = |paths: &[&Path]| is_a_hang(paths, progress);
        let mut example =
            Example { paths: Some(&hangs), spins_for_ever: true, ..Example::filtered(self) };
        let is_known = |ending| !matches!(ending, Ending::Cut | Ending::OutOfBounds(_));
        let stopped = was_stopped(search.run(&paths, is_known, &mut example))?;
        let are_loops_covered = matches!(interleavings, Interleavings::AllEnd);
        self.conclude(search, if are_loops_covered { &[] } else { &paths }, example, stopped)
    }

    /// The answer to whether no such example exists.
    fn conclude(
        &self,
        search: &mut Search,
        paths: &[Vec<Path>],
        example: Example,
        stopped: bool,
    ) -> Result<Answer, InputError> {
        let coverage = match example.found {
            Some(_) => Coverage::All,
            None => self.coverage(search, paths, stopped)?,
        };
        Ok(Answer { holds: example.found.is_none(), coverage, witness: example.found })
    }

    /// Looks for an allowed execution that takes one of the paths that could not be followed.
    fn coverage(
        &self,
        search: &mut Search,
        paths: &[Vec<Path>],
        stopped: bool,
    ) -> Result<Coverage, InputError> {
        let is_open = |ending: &Ending| matches!(ending, Ending::Cut | Ending::OutOfBounds(_));
        let mut open = Vec::new();
        for (thread, own) in paths.iter().enumerate() {
            open.extend(own.iter().map(|path| path.ending).filter(is_open).map(|it| (thread, it)));
        }
        open.sort_by_key(|&(_, ending)| ending == Ending::Cut);
        open.dedup();
        if stopped || open.is_empty() {
            return Ok(if stopped { Coverage::Stopped } else { Coverage::All });
        }
        let paths = search.paths(Extent { blocked: true, ..Extent::default() })?;
        for (thread, ending) in open {
            let takes_it = |paths: &[&Path]| paths[thread].ending == ending;
            let mut example = Example { paths: Some(&takes_it), ..Example::default() };
            let stopped = was_stopped(search.run(&paths, |_| true, &mut example))?;
            match ending {
                Ending::OutOfBounds(at) if example.found.is_some() => {
                    let span = self.threads[thread].code[at].span.clone();
                    return Err(self.error(span, "this access can be out of bounds"));
                }
                _ if stopped || example.found.is_some() => return Ok(Coverage::Rounds),
                _ => {}
            }
        }
        Ok(Coverage::All)
    }
}

/// Whether the scheduler may leave the threads as these paths leave them, for ever.
fn is_a_hang(paths: &[&Path], progress: Progress) -> bool {
    let those = |member: &dyn Fn(&Path) -> bool| thread_set(paths.iter().map(|path| member(path)));
    let unfinished = those(&|path| path.ending != Ending::Finished);
    let paused = those(&|path| path.ending == Ending::Paused);
    let spinning = those(&|path| matches!(path.ending, Ending::Spinning { .. }));
    let started = those(&|path| !path.events.is_empty()) | spinning;
    let someone_must_run = paused != 0 && spinning == 0;
    unfinished != 0 && !someone_must_run && progress.guaranteed(unfinished, started) & paused == 0
}
