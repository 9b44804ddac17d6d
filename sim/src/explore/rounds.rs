//! The exhaustive search, for any number of threads.
//!
//! It is split among a fixed number of walks. In a round each does a fixed amount of work, on
//! whichever thread is free. Between rounds they tell each other what must still be tried, and are
//! split again. So the runs, and the order in which they count, do not depend on the threads.

use std::ops::ControlFlow;

use super::exhaustive::{Exhaustive, Walk};
use super::{Exploration, Extras, Runner, Schedule, add_reached};
use crate::Search;
use crate::precise::Halt;

/// The search may do this many times the work that the step limit allows one CTA.
const ALLOWANCE: u64 = 4;
const WALKS: usize = 128;
/// Each walk has a copy of the events above it, so a long run is split among fewer.
const MOST_EVENTS: usize = 1 << 18;
/// A walk's share of a round, in steps. It grows with the search, so that rounds stay few.
const LEAST_SHARE: u64 = 1 << 12;
const SHARES_IN_THE_WORK_SO_FAR: u64 = 16 * WALKS as u64;
/// For each round, every further thread copies the buffers.
const BYTES_COPIED_IN_A_STEP: u64 = 64;

impl Exploration {
    /// Returns whether it ran every schedule.
    pub(super) fn exhaust(&mut self, runner: &mut Runner, schedule: &Schedule) -> bool {
        self.keep_first_result(runner);
        self.schedules = 0;
        let allowance = runner.options.step_limit.saturating_mul(ALLOWANCE);
        let least = LEAST_SHARE.max(runner.buffer_bytes() as u64 / BYTES_COPIED_IN_A_STEP);
        let reduces = runner.options.search != Search::BruteForce;
        let mut walks = vec![Walk::new(Exhaustive::new(reduces))];
        while self.halt.is_none() && !self.is_exhausted {
            let affordable = allowance.saturating_sub(self.work) / walks.len() as u64;
            let share = least.max(self.work / SHARES_IN_THE_WORK_SO_FAR).min(affordable);
            self.run_round(runner, schedule, &mut walks, share);
            walks = regroup(walks);
            if walks.is_empty() {
                return self.halt.is_none();
            }
            self.is_exhausted = self.work > allowance;
        }
        false
    }

    /// A walk that teaches the runner something ends the round, and those after it stay as they were.
    fn run_round(
        &mut self,
        runner: &mut Runner,
        schedule: &Schedule,
        walks: &mut [Walk],
        share: u64,
    ) {
        let options = runner.options;
        let allowance = options.step_limit.saturating_mul(ALLOWANCE);
        let (before, mut reached) = (runner.learnt(), runner.reached.clone());
        let searches = Vec::from_iter(walks.iter().map(|walk| &walk.search));
        let work = |runner: &mut Runner, number: u64| {
            let (mut search, mut part) =
                (searches[number as usize].clone(), Exploration::default());
            let mut is_done = false;
            while !is_done && part.halt.is_none() && part.work <= share {
                let run = runner.run_with(schedule, &mut search, Extras::default());
                part.add(options, schedule, run);
                is_done = !search.advance();
            }
            let learnt = runner.has_learnt_since(&before).then(|| runner.learnt());
            ((search, is_done), part, runner.reached.clone(), learnt)
        };
        let (mut advanced, mut after) = (Vec::new(), None);
        let cost = share.max(self.open_work);
        runner.spread((walks.len() as u64, cost), work, |(search, part, own, learnt)| {
            advanced.push(search);
            self.absorb(part);
            add_reached(&mut reached, &own);
            after = learnt;
            let goes_on = after.is_none() && self.halt.is_none() && self.work <= allowance;
            if goes_on { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        if advanced.len() < walks.len() && options.monitor.should_stop() {
            self.halt.get_or_insert(Halt::Interrupted);
        }
        for (walk, (search, is_done)) in walks.iter_mut().zip(advanced) {
            walk.update(search, is_done);
        }
        runner.recall(after.as_ref().unwrap_or(&before));
        runner.reached = reached;
    }
}

/// The walks of the next round. There are none only when no fork has a branch left.
fn regroup(walks: Vec<Walk>) -> Vec<Walk> {
    let mut walks = Vec::from_iter(walks.into_iter().filter_map(Walk::or_next));
    let depth = walks.iter().map(|walk| walk.search.depth()).max().unwrap_or(1);
    let (mut count, most) = (0, (MOST_EVENTS / depth.max(1)).clamp(2, WALKS));
    while count < walks.len() {
        count = walks.len();
        for index in 0..count {
            if walks.len() < most {
                let other = walks[index].split();
                walks.extend(other);
            }
        }
    }
    walks.iter_mut().for_each(Walk::catch_up);
    walks
}
