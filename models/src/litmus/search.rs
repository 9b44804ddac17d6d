//! Depth-first search for the complete executions that a model allows and a goal wants.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use warpsift_ir::InputError;

use super::candidate::{Bounds, Candidate, Decision};
use super::meetings::Meetings;
use super::paths::{Ending, Extent, MAX_EVENTS, Path, paths};
use super::skeleton::Skeleton;
use super::terms::Term;
use super::{Observable, Tag, Test, Value};
use crate::cat::{COHERENCE, Evaluator, Matrix, Model, READS_FROM, Side};

/// The work that one question may take, counted in events examined: some seconds.
const BUDGET: u64 = 30_000_000;

pub enum Stop {
    /// The goal has what it wanted.
    Satisfied,
    OutOfBudget,
    Failed(InputError),
}

pub trait Goal {
    fn wants(&self, paths: &[&Path]) -> bool;

    /// False only if no completion of the candidate is wanted.
    fn admits(&self, skeleton: &Skeleton, candidate: &Candidate) -> bool;

    /// Says whether the search is over.
    fn take(&mut self, skeleton: &Skeleton, candidate: &Candidate, judge: &mut Judge) -> bool;
}

/// A model, and what is asked of it.
pub struct Judge<'a> {
    pub model: &'a Model,
    pub evaluator: Evaluator<'a>,
    /// Axioms to pass over, by index.
    pub waived: std::ops::Range<usize>,
    pub needs_race: bool,
}

pub struct Search<'a> {
    pub judge: Judge<'a>,
    test: &'a Test,
    inspected: Vec<Observable>,
    /// The values tried for a read that depends on itself.
    guesses: Vec<i32>,
    spent: u64,
    stop: &'a AtomicBool,
}

impl Judge<'_> {
    fn may_allow(&mut self, skeleton: &Skeleton, candidate: &Candidate) -> bool {
        let Judge { model, evaluator, waived, needs_race } = self;
        for (choice, bounds) in candidate.chosen.iter().enumerate() {
            evaluator.choose(choice, Side::Sure, &bounds.sure);
            evaluator.choose(choice, Side::Possible, &bounds.possible);
        }
        let mut axioms = model.axioms.iter().enumerate().rev();
        axioms.all(|(index, axiom)| waived.contains(&index) || evaluator.may_pass(skeleton, axiom))
            && (!*needs_race || model.race_flags().any(|flag| evaluator.may_pass(skeleton, flag)))
    }
}

impl<'a> Search<'a> {
    /// `inspected` is all of the final state that a goal will look at.
    pub fn new(
        test: &'a Test,
        model: &'a Model,
        inspected: Vec<Observable>,
        stop: &'a AtomicBool,
    ) -> Self {
        let evaluator = Evaluator::new(&model.graph);
        let judge = Judge { model, evaluator, waived: 0..0, needs_race: false };
        Search { judge, test, guesses: guesses(test), inspected, spent: 0, stop }
    }

    pub fn paths(&self, extent: Extent) -> Result<Vec<Vec<Path>>, InputError> {
        let threads = 0..self.test.threads.len();
        threads.map(|thread| paths(self.test, thread, extent, &self.inspected)).collect()
    }

    /// Tries each combination of one path of each thread, among those whose ending is `usable`.
    pub fn run(
        &mut self,
        paths: &[Vec<Path>],
        usable: impl Fn(Ending) -> bool,
        goal: &mut impl Goal,
    ) -> Result<(), Stop> {
        let usable =
            |own: &'_ Vec<Path>| (0..own.len()).filter(|&at| usable(own[at].ending)).collect();
        let choices: Vec<Vec<usize>> = paths.iter().map(usable).collect();
        if choices.iter().any(Vec::is_empty) {
            return Ok(());
        }
        let mut odometer = vec![0; paths.len()];
        loop {
            let path = |thread: usize| &paths[thread][choices[thread][odometer[thread]]];
            let chosen: Vec<_> = (0..paths.len()).map(path).collect();
            self.spend(chosen.len())?;
            if self.starts_in_order(&chosen) && goal.wants(&chosen) {
                self.combination(&chosen, goal)?;
            }
            let turns = |&thread: &usize| odometer[thread] + 1 < choices[thread].len();
            let Some(thread) = (0..paths.len()).find(turns) else { return Ok(()) };
            odometer[thread] += 1;
            odometer[..thread].fill(0);
        }
    }

    fn spend(&mut self, events: usize) -> Result<(), Stop> {
        self.spent += (events + events * events / 32).max(1) as u64;
        if self.spent > BUDGET || self.stop.load(Relaxed) { Err(Stop::OutOfBudget) } else { Ok(()) }
    }

    fn starts_in_order(&self, paths: &[&Path]) -> bool {
        paths.iter().enumerate().all(|(thread, path)| {
            let mut earlier = self.test.system_order.iter().filter(|pair| pair.1 == thread);
            let waits = earlier.any(|pair| paths[pair.0].ending != Ending::Finished);
            waits == (path.ending == Ending::Unstarted)
        })
    }

    fn combination(&mut self, paths: &[&Path], goal: &mut impl Goal) -> Result<(), Stop> {
        let meetings = Meetings::new(self.test, paths);
        for way in 0..meetings.ways() {
            let events = paths.iter().map(|path| path.events.len()).sum();
            if events > MAX_EVENTS {
                let message =
                    format!("an execution has more than the limit of {MAX_EVENTS} events");
                return Err(Stop::Failed(self.test.error(0..0, message)));
            }
            self.spend(events)?;
            let Some(meeting) = meetings.way(way) else { continue };
            let skeleton = Skeleton::new(self.test, paths, &meeting);
            if let Some(start) = self.narrowed(&skeleton, goal)? {
                self.explore(&skeleton, start, goal)?;
            }
        }
        Ok(())
    }

    /// Rules out each source that by itself contradicts the paths or the goal. Most combinations of
    /// paths end here, before the model is asked.
    fn narrowed(
        &mut self,
        skeleton: &Skeleton,
        goal: &impl Goal,
    ) -> Result<Option<Candidate>, Stop> {
        let mut start = Candidate::new(skeleton);
        for read in skeleton.tagged(Tag::Read) {
            let mut fitting = Vec::new();
            for write in start.possible_sources(read).collect::<Vec<_>>() {
                self.spend(skeleton.events.len() / 2)?;
                let trial = start.clone().reading(skeleton, read, write);
                if trial.is_coherent(skeleton) && goal.admits(skeleton, &trial) {
                    fitting.push(write);
                } else {
                    start.chosen[READS_FROM].possible.remove(write, read);
                }
            }
            match fitting[..] {
                [] => return Ok(None),
                [only] => start = start.reading(skeleton, read, only),
                _ => {}
            }
        }
        Ok(Some(start))
    }

    fn explore(
        &mut self,
        skeleton: &Skeleton,
        mut start: Candidate,
        goal: &mut impl Goal,
    ) -> Result<(), Stop> {
        self.judge.evaluator.restart();
        let mut decisions = self.model_orders(skeleton, &mut start);
        self.plan_memory(skeleton, &start, &mut decisions);
        let mut pending = vec![(0, start)];
        while let Some((first, candidate)) = pending.pop() {
            self.spend(skeleton.events.len())?;
            if !candidate.is_coherent(skeleton) || !goal.admits(skeleton, &candidate) {
                continue;
            }
            let open = (first..decisions.len()).find(|&at| !candidate.has_settled(decisions[at]));
            let Some(at) = open else {
                if self.judge.may_allow(skeleton, &candidate)
                    && goal.take(skeleton, &candidate, &mut self.judge)
                {
                    return Err(Stop::Satisfied);
                }
                continue;
            };
            let options = candidate.options(skeleton, decisions[at], &self.guesses);
            if options.len() < 2 || self.judge.may_allow(skeleton, &candidate) {
                pending.extend(options.into_iter().rev().map(|option| (at + 1, option)));
            }
        }
        Ok(())
    }

    /// Adds the orders of the model's `with` statements, and gives the decisions that they need.
    fn model_orders(&mut self, skeleton: &Skeleton, start: &mut Candidate) -> Vec<Decision> {
        let mut decisions = Vec::new();
        for &(_, pairs) in &self.judge.model.orders {
            let pairs = self.judge.evaluator.value(skeleton, pairs, Side::Sure);
            let (order, mut possible) = (start.chosen.len(), Matrix::new(pairs.size()));
            possible.insert_where(|a, b| a != b && (pairs.contains(a, b) || pairs.contains(b, a)));
            let upward = possible.pairs().filter(|(a, b)| a < b);
            decisions.extend(upward.map(|(a, b)| Decision::Pair {
                order,
                a,
                b,
                may_be_unordered: false,
            }));
            decisions.push(Decision::Close { order });
            possible.close();
            (0..pairs.size()).for_each(|event| possible.remove(event, event));
            start.chosen.push(Bounds { sure: Matrix::new(pairs.size()), possible });
        }
        decisions
    }

    /// A location at a time, so that its faults show before the next is touched. Those that can
    /// synchronise go first, since they narrow what the others can do.
    fn plan_memory(&self, skeleton: &Skeleton, start: &Candidate, decisions: &mut Vec<Decision>) {
        let events = &skeleton.events;
        let reads_of = |location| {
            skeleton.tagged(Tag::Read).filter(move |&it| events[it].location() == location)
        };
        let mut locations: Vec<_> =
            skeleton.tagged(Tag::Initial).map(|it| events[it].location()).collect();
        locations.sort_by_cached_key(|&location| {
            let is_pinned =
                |read| start.possible_sources(read).count() < skeleton.writes_to(location).count();
            let is_atomic = |read: usize| events[read].label.has(Tag::Atomic);
            (!reads_of(location).any(is_atomic), !reads_of(location).any(is_pinned))
        });
        let may_be_unordered = self.judge.model.partial_coherence;
        for location in locations {
            let inspected =
                location.filter(|&it| self.inspected.contains(&Observable::Location(it)));
            decisions.extend(inspected.map(|location| Decision::LastWrite { location }));
            let writes: Vec<_> = skeleton.writes_to(location).collect();
            for (index, &b) in writes.iter().enumerate() {
                let pair = |&a: &usize| Decision::Pair { order: COHERENCE, a, b, may_be_unordered };
                decisions.extend(writes[..index].iter().rev().map(pair));
            }
            decisions.extend(reads_of(location).map(|read| Decision::Source { read }));
        }
        let reads =
            (0..skeleton.terms.len()).filter(|&it| matches!(skeleton.terms[it], Term::Read(_)));
        decisions.extend(reads.map(|term| Decision::Guess { term }));
    }
}

/// Zero, each constant of the test, and their neighbours.
fn guesses(test: &Test) -> Vec<i32> {
    let claims = test.condition.iter().map(|it| &it.proposition).chain(&test.filter);
    let claimed = claims.flat_map(|claim| claim.operands()).filter_map(|operand| match operand {
        Observable::Constant(value) => Some(value),
        _ => None,
    });
    let inputs = test.threads.iter().flat_map(|thread| &thread.code).flat_map(|it| it.op.inputs());
    let written = inputs.filter_map(|input| match input {
        Value::Constant(value) => Some(value),
        Value::Register(_) => None,
    });
    let near = |value: i32| [value.wrapping_sub(1), value, value.wrapping_add(1)];
    let mut guesses: Vec<_> = claimed.chain(written).chain([0]).flat_map(near).collect();
    guesses.sort_by_key(|&value| (value.unsigned_abs(), value < 0));
    guesses.dedup();
    guesses
}
