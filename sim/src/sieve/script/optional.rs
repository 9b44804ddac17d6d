//! A few steps that each lane takes or skips by its own data, as in a compare-and-swap of a sort.
//!
//! They may compute, and store to initialised shared memory. If no store would race even when every
//! lane took it, any choice of lanes is as good as the recorded one.

use std::ops::Range;

use warpsift_ir::{Guard, Op, Operand, Reg};

use super::cues::{CHOSEN, Cue};
use super::recorder::{Recorder, Turn, require_unmarked};
use crate::code::{Pc, Step, plane};
use crate::plan::Plan;
use crate::sieve::interval::Interval;
use crate::sieve::pattern::PatternId;
use crate::sieve::regions::Reach;
use crate::sieve::shared::Shared;
use crate::sieve::survey::Survey;
use crate::sieve::worker::Worker;

const MAX_STEPS: usize = 32;

pub struct OptionalSteps {
    /// Those that the recorded CTA may be running now. They are in the script already.
    current: Range<Pc>,
    /// The warp instructions that it has spent in all of them.
    pub steps_taken: u64,
    /// Since the last barrier, as if every lane made them. Each follows this many events.
    stores: Vec<(usize, PatternId)>,
    trial: Interval,
}

/// Steps that can be optional, with the pattern of each store among them.
pub struct Choice {
    steps: Range<Pc>,
    patterns: Vec<PatternId>,
}

fn planes(words: &[Operand]) -> Vec<Reg> {
    words.iter().map(|&word| plane(word)).collect()
}

impl OptionalSteps {
    pub fn new(plan: &Plan, survey: &Survey) -> Self {
        let trial = Interval::new(plan.warp_width, survey.shared_grain);
        OptionalSteps { current: 0..0, steps_taken: 0, stores: Vec::new(), trial }
    }

    pub fn covers(&mut self, turn: &Turn) -> bool {
        let is_current = self.current.contains(&turn.pc);
        match is_current {
            true => self.steps_taken += turn.warps,
            false => self.current = 0..0,
        }
        is_current
    }

    /// `None` if the stores since the last barrier could race.
    pub fn close_interval(&mut self, shared: &Shared) -> Option<()> {
        let stores = std::mem::take(&mut self.stores);
        (stores.is_empty() || shared.would_allow(&stores, &mut self.trial)).then_some(())
    }
}

impl<'a> Recorder<'a> {
    /// The steps that a guard decides, if they can be optional.
    pub(super) fn optional_steps(&self, worker: &mut Worker, turn: &Turn) -> Option<Choice> {
        let (code, lanes) = (&worker.plan.code.steps, turn.lanes);
        let steps = match code[turn.pc as usize] {
            // No other lane may join on the way, and all must meet again at the end.
            Step::Branch(_, end) if end > turn.next_parked => return None,
            Step::Branch(_, end) if matches!(code[end as usize], Step::Exit) => return None,
            Step::Branch(_, end) => turn.pc + 1..end,
            _ => turn.pc..turn.pc + 1,
        };
        (steps.len() <= MAX_STEPS).then_some(())?;
        let (mut patterns, mut written) = (Vec::new(), Vec::<Reg>::new());
        for pc in steps.clone() {
            let step = &code[pc as usize];
            (pc == turn.pc || step.guard().is_none()).then_some(())?;
            match step {
                Step::Compute(computation, _) => {
                    require_unmarked(worker, computation.inputs(), lanes)?;
                    require_unmarked(worker, computation.outputs(), lanes)?;
                    written.extend(computation.outputs());
                }
                // A script does not note which steps are reached, so this one must have been.
                Step::Op(Op::Store { access, inputs }, _) if worker.reached[pc as usize] => {
                    require_unmarked(worker, &planes(inputs), lanes)?;
                    (!written.contains(&plane(access.address.low))).then_some(())?;
                    let id = self.pattern(worker, Reach::of(pc, access), lanes)?;
                    let is_disjoint = worker.shared.patterns.get(id).lanes_are_disjoint();
                    patterns.push((is_disjoint && worker.shared.is_defined(id)).then_some(id)?);
                }
                _ => return None,
            }
        }
        Some(Choice { steps, patterns })
    }

    pub(super) fn choose(
        &mut self,
        worker: &mut Worker<'a>,
        turn: &Turn,
        guard: Guard,
        Choice { steps, patterns }: Choice,
    ) -> Option<()> {
        let (lanes, mut patterns, mut cues) = (turn.lanes, patterns.into_iter(), Vec::new());
        self.supply(worker, &[guard.predicate], lanes)?;
        for step in &worker.plan.code.steps[steps.start as usize..steps.end as usize] {
            cues.push(match step {
                Step::Op(Op::Store { inputs, .. }, _) => {
                    self.supply(worker, &planes(inputs), lanes)?;
                    let pattern = patterns.next()?;
                    self.optional.stores.push((worker.shared.events(), pattern));
                    Cue::StoreShared(pattern, inputs, CHOSEN)
                }
                Step::Compute(computation, _) => {
                    // The lanes that skip it keep their values.
                    self.supply(worker, computation.outputs(), lanes)?;
                    Cue::Compute(self.adapt(worker, computation, lanes)?, CHOSEN)
                }
                _ => return None,
            });
        }
        let is_branch = steps.start != turn.pc;
        let guard = Guard { negated: guard.negated != is_branch, ..guard };
        self.optional.current = if is_branch { steps } else { 0..0 };
        let (among, steps) = (self.cast(worker, lanes), self.optional.current.len() as u64);
        self.script.cues.push(Cue::Choose { guard, among, cues: cues.len(), steps });
        self.script.cues.append(&mut cues);
        Some(())
    }
}
