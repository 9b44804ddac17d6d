//! A few steps that each lane takes or skips by its own data, as in a compare-and-swap of a sort.
//!
//! They may compute, and store to initialised shared memory. If no store would race even when every
//! lane took it, any choice of lanes is as good as the recorded one.

use std::ops::Range;

use warpsift_ir::{Guard, Op, Operand, Reg};

use super::steps::{CHOSEN, TraceStep, require_unmarked};
use super::{Recorder, Visit};
use crate::code::{Pc, Step, plane};
use crate::fast::Cluster;
use crate::fast::interval::Interval;
use crate::fast::pattern::PatternId;
use crate::fast::regions::Reach;
use crate::fast::setup::Setup;
use crate::fast::shared::Shared;

const MAX_STEPS: usize = 32;

pub struct OptionalSteps {
    /// Those that the recorded CTA may be running now. They are in the trace already.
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
    pub fn new(setup: &Setup) -> Self {
        let trial = Interval::new(setup.plan.warp_width, setup.summary.shared_grain);
        OptionalSteps { current: 0..0, steps_taken: 0, stores: Vec::new(), trial }
    }

    pub fn covers(&mut self, visit: &Visit) -> bool {
        let is_current = self.current.contains(&visit.pc);
        match is_current {
            true => self.steps_taken += visit.warps,
            false => self.current = 0..0,
        }
        is_current
    }

    /// `None` if the stores since the last barrier could race.
    pub fn close_interval(&mut self, shared: &Shared) -> Option<()> {
        let stores = std::mem::take(&mut self.stores);
        (stores.is_empty()
            || shared.interval.would_allow(&stores, &mut self.trial, &shared.patterns))
        .then_some(())
    }
}

impl<'a> Recorder<'a> {
    /// The steps that a guard decides, if they can be optional.
    pub(super) fn optional_steps(&self, cluster: &mut Cluster, visit: &Visit) -> Option<Choice> {
        let (code, lanes) = (&cluster.plan.code.steps, visit.lanes);
        let steps = match code[visit.pc as usize] {
            // No other lane may join on the way, and all must meet again at the end.
            Step::Branch(_, end) if end > visit.next_ready => return None,
            Step::Branch(_, end) if matches!(code[end as usize], Step::Exit) => return None,
            Step::Branch(_, end) => visit.pc + 1..end,
            _ => visit.pc..visit.pc + 1,
        };
        (steps.len() <= MAX_STEPS).then_some(())?;
        let (mut patterns, mut written) = (Vec::new(), Vec::<Reg>::new());
        for pc in steps.clone() {
            let step = &code[pc as usize];
            (pc == visit.pc || step.guard().is_none()).then_some(())?;
            match step {
                Step::Compute(computation, _) => {
                    require_unmarked(cluster, computation.inputs(), lanes)?;
                    require_unmarked(cluster, computation.outputs(), lanes)?;
                    written.extend(computation.outputs());
                }
                // A trace does not note which steps are reached, so this one must have been.
                Step::Op(Op::Store { access, inputs }, _) if cluster.reached[pc as usize] => {
                    require_unmarked(cluster, &planes(inputs), lanes)?;
                    (!written.contains(&plane(access.address.low))).then_some(())?;
                    let id = self.pattern(cluster, Reach::of(pc, access), lanes)?;
                    let is_disjoint = cluster.shareds[0].patterns.get(id).lanes_are_disjoint();
                    patterns
                        .push((is_disjoint && cluster.shareds[0].is_defined(id)).then_some(id)?);
                }
                _ => return None,
            }
        }
        Some(Choice { steps, patterns })
    }

    pub(super) fn choose(
        &mut self,
        cluster: &mut Cluster<'a>,
        visit: &Visit,
        guard: Guard,
        Choice { steps, patterns }: Choice,
    ) -> Option<()> {
        let (lanes, mut patterns, mut traced) = (visit.lanes, patterns.into_iter(), Vec::new());
        self.supply(cluster, &[guard.predicate], lanes)?;
        for step in &cluster.plan.code.steps[steps.start as usize..steps.end as usize] {
            traced.push(match step {
                Step::Op(Op::Store { inputs, .. }, _) => {
                    self.supply(cluster, &planes(inputs), lanes)?;
                    let pattern = patterns.next()?;
                    self.optional.stores.push((cluster.shareds[0].interval.events.len(), pattern));
                    TraceStep::StoreShared(pattern, inputs, CHOSEN)
                }
                Step::Compute(computation, _) => {
                    // The lanes that skip it keep their values.
                    self.supply(cluster, computation.outputs(), lanes)?;
                    TraceStep::Compute(self.adapt(cluster, computation, lanes)?, CHOSEN)
                }
                _ => return None,
            });
        }
        let is_branch = steps.start != visit.pc;
        let guard = Guard { negated: guard.negated != is_branch, ..guard };
        self.optional.current = if is_branch { steps } else { 0..0 };
        let (among, steps) = (self.lane_set(cluster, lanes), self.optional.current.len() as u64);
        self.trace.steps.push(TraceStep::Choose {
            guard,
            among,
            count: traced.len(),
            instructions: steps,
        });
        self.trace.steps.append(&mut traced);
        Some(())
    }
}
