//! The opening of a sampled search: the adversarial schedules, and the first random ones.
//!
//! Each starts from what the ones before it taught. Most teach nothing, so threads run ahead, and
//! what they ran beyond a schedule that did teach something is run again. The result is that of
//! running them one by one.

use std::ops::ControlFlow;

use super::{Exploration, Extras, Runner, Schedule, Strategy, add_reached};
use crate::Options;
use crate::coverage::Reason;

const MOST_SCHEDULES: u64 = 128;
/// Once there is a finding, further schedules only look for others.
const MOST_SCHEDULES_AFTER_A_FINDING: u64 = 48;
const ADVERSARIAL: u64 = Strategy::ADVERSARIAL.len() as u64;

/// How far the first schedules have come.
struct FirstSchedules<'a> {
    options: &'a Options,
    /// How many schedules it has, unless the budget decides.
    wanted: Option<u64>,
    /// The work of the first run.
    cost: u64,
    next: u64,
    /// About how many choices a run makes.
    length: u32,
    has_finding: bool,
    phases_vary: bool,
}

impl FirstSchedules<'_> {
    /// How many more schedules it expects to run.
    fn left(&self, exploration: &Exploration) -> u64 {
        let is_decided = self.has_finding && self.options.note_policy.waivers.is_empty();
        let most = if is_decided { MOST_SCHEDULES_AFTER_A_FINDING } else { MOST_SCHEDULES };
        let affordable = match self.wanted {
            _ if exploration.halt.is_some() => 0,
            Some(_) => u64::MAX,
            None if exploration.has_left_early => 0,
            None => {
                let unspent = self.options.budget.saturating_sub(exploration.work);
                // Whatever they cost, the schedules that reverse warps must settle such a doubt.
                let least = match exploration.has_open_doubt && !self.has_finding {
                    true => Strategy::LastWarpsAhead as u64,
                    false => 1,
                };
                (unspent / self.cost.max(1)).max(least.saturating_sub(self.next))
            }
        };
        affordable.min(self.wanted.unwrap_or(most).saturating_sub(self.next + 1))
    }
}

impl Exploration {
    /// Runs this many schedules in all, or as many as the budget allows.
    pub(super) fn sample(&mut self, runner: &mut Runner, wanted: Option<u64>) {
        let options = runner.options;
        let longest =
            (options.budget / self.open_work.max(1)).clamp(1 + ADVERSARIAL, MOST_SCHEDULES);
        let mut first_schedules = FirstSchedules {
            options,
            wanted: wanted.map(|wanted| wanted.min(longest)),
            cost: self.work,
            next: 0,
            length: 0,
            has_finding: self.has_finding(),
            phases_vary: false,
        };
        while first_schedules.left(self) > 0 {
            self.keep_first_result(runner);
            self.run_ahead(runner, &mut first_schedules);
        }
        if let Some(wanted) = wanted.filter(|&wanted| wanted > longest && self.halt.is_none()) {
            let schedule = |number| {
                Schedule::numbered(
                    number - 1,
                    options.seed,
                    first_schedules.length,
                    first_schedules.phases_vary,
                )
            };
            self.sample_blocks(runner, longest..wanted, schedule);
        }
    }

    /// Runs schedules, up to the first that teaches something.
    fn run_ahead(&mut self, runner: &mut Runner, first_schedules: &mut FirstSchedules) {
        if first_schedules.next <= ADVERSARIAL {
            first_schedules.phases_vary = self.reasons.contains(Reason::MbarrierPhases);
        }
        let FirstSchedules { options, next: first, length, cost, phases_vary, .. } =
            *first_schedules;
        // The random ones need the length that an adversarial one measures.
        let alike = if first < ADVERSARIAL { ADVERSARIAL - first } else { u64::MAX };
        let count = first_schedules.left(self).min(alike);
        let (before, mut reached) = (runner.learnt(), runner.reached.clone());
        let mut after = None;
        let work = |runner: &mut Runner, number| {
            let schedule = Schedule::numbered(first + number, options.seed, length, phases_vary);
            let run = runner.run(&schedule, Extras::default());
            let learnt = runner.has_learnt_since(&before).then(|| runner.learnt());
            (schedule, run, runner.reached.clone(), learnt)
        };
        runner.spread((count, cost), work, |(schedule, run, own, learnt)| {
            if schedule.strategy == Strategy::RoundRobin {
                first_schedules.length = run.choices.len() as u32;
            }
            first_schedules.has_finding |= run.has_finding();
            first_schedules.next += 1;
            self.add(options, &schedule, run);
            add_reached(&mut reached, &own);
            after = learnt;
            let goes_on = after.is_none() && first_schedules.left(self) > 0;
            if goes_on { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        runner.recall(after.as_ref().unwrap_or(&before));
        runner.reached = reached;
    }
}
