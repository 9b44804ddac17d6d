//! Writes a trace by watching one CTA, which is checked as any other is.
//!
//! `None` gives the trace up. That happens at anything whose checks could come out differently in
//! another CTA, and that a trace does not repeat: a shared address that varies, or a value that
//! may be uninitialised.

use hashbrown::HashMap;
use smallvec::SmallVec;
use warpsift_arith::Kernel;
use warpsift_ir::*;

use super::optional::OptionalSteps;
use super::sources::Sources;
use super::steps::{LaneSet, LaneSetId, Trace, TraceStep, require_unmarked};
use super::{Recorder, Visit};
use crate::code::{Computation, Pc, Step, plane};
use crate::fast::Cluster;
use crate::fast::lanes::Lanes;
use crate::fast::pattern::PatternId;
use crate::fast::regions::Reach;
use crate::fast::setup::Setup;

const MAX_STEPS: usize = 1 << 14;
const MAX_LANE_SETS: usize = 1 << 10;

/// The planes that an operation reads, and those that it writes.
fn words_of(op: &Op) -> [SmallVec<[Reg; 8]>; 2] {
    let [mut inputs, mut outputs]: [SmallVec<_>; 2] = Default::default();
    op.clone().visit_words(|word| match word {
        Use::Read(operand) => inputs.push(plane(*operand)),
        Use::Write(reg) => outputs.push(*reg),
    });
    [inputs, outputs]
}

impl<'a> Recorder<'a> {
    pub(super) fn new(setup: &Setup) -> Self {
        let chosen = LaneSet::new(Lanes::NONE, Lanes::NONE);
        Recorder {
            trace: Trace { steps: Vec::new(), lane_sets: vec![chosen], instructions: 0 },
            sources: Sources::new(setup.plan.code.planes),
            optional: OptionalSteps::new(setup),
            lane_sets: HashMap::new(),
            may_have_reduced: false,
        }
    }

    pub(super) fn finish(mut self, cluster: &Cluster, steps: u64) -> Option<Trace<'a>> {
        self.optional.close_interval(&cluster.shareds[0])?;
        Some(Trace { instructions: steps - self.optional.steps_taken, ..self.trace })
    }

    pub(super) fn observe(&mut self, cluster: &mut Cluster<'a>, visit: &Visit) -> Option<()> {
        (self.trace.steps.len() < MAX_STEPS && self.lane_sets.len() < MAX_LANE_SETS)
            .then_some(())?;
        if self.optional.covers(visit) {
            return Some(());
        }
        let step = &cluster.plan.code.steps[visit.pc as usize];
        let lanes = match step.guard() {
            None => *visit.lanes,
            Some(guard) => {
                let passing = cluster.passing(guard, visit.lanes);
                if self.sources.varies(guard.predicate, visit.lanes) {
                    if let Some(steps) = self.optional_steps(cluster, visit) {
                        return self.choose(cluster, visit, guard, steps);
                    }
                    self.expect(cluster, guard, visit.lanes, &passing)?;
                }
                passing
            }
        };
        match step {
            _ if lanes.is_empty() => Some(()),
            Step::Compute(computation, _) => self.compute(cluster, computation, &lanes),
            Step::Op(op, _) => self.operate(cluster, visit.pc, op, &lanes),
            _ => Some(()),
        }
    }

    pub(super) fn lane_set(&mut self, cluster: &Cluster, lanes: &Lanes) -> LaneSetId {
        *self.lane_sets.entry([lanes.0, cluster.cta.live.0]).or_insert_with(|| {
            self.trace.lane_sets.push(LaneSet::new(*lanes, cluster.cta.live));
            self.trace.lane_sets.len() as LaneSetId - 1
        })
    }

    fn expect(
        &mut self,
        cluster: &Cluster,
        guard: Guard,
        lanes: &Lanes,
        passing: &Lanes,
    ) -> Option<()> {
        let among = self.sources.varying(guard.predicate, lanes);
        let (passing, among) =
            (self.lane_set(cluster, &(*passing & among)), self.lane_set(cluster, &among));
        self.trace.steps.push(TraceStep::Expect { guard, among, passing });
        (!self.may_have_reduced).then_some(())
    }

    fn any_varies(&self, cluster: &Cluster, inputs: &[Reg], lanes: &Lanes) -> Option<bool> {
        require_unmarked(cluster, inputs, lanes)?;
        Some(inputs.iter().any(|&input| self.sources.varies(input, lanes)))
    }

    /// Makes the trace hold the values that these planes have now.
    pub(super) fn supply(
        &mut self,
        cluster: &mut Cluster,
        regs: &[Reg],
        lanes: &Lanes,
    ) -> Option<()> {
        for &reg in regs {
            let missing = self.sources.left_out(reg, lanes);
            if !missing.is_empty() {
                let saved = self.sources.save(&mut cluster.cta.registers, reg, &missing)?;
                let (op, words) = (Arith::Move, [saved.0, reg.0][..].into());
                let kernel = Kernel::new(op, cluster.plan.code.level)?;
                let set = self.lane_set(cluster, &missing);
                self.trace.steps.push(TraceStep::Compute(Computation { op, kernel, words }, set));
                self.sources.set_restored(reg, &missing);
            }
        }
        Some(())
    }

    fn compute(&mut self, cluster: &mut Cluster, step: &Computation, lanes: &Lanes) -> Option<()> {
        if self.any_varies(cluster, step.inputs(), lanes)? {
            let (computation, set) =
                (self.adapt(cluster, step, lanes)?, self.lane_set(cluster, lanes));
            self.trace.steps.push(TraceStep::Compute(computation, set));
        } else {
            step.outputs().iter().for_each(|&output| self.sources.set_left_out(output, lanes));
        }
        Some(())
    }

    /// The computation as a step of these lanes has it, with saved planes for the inputs left out.
    pub(super) fn adapt(
        &mut self,
        cluster: &mut Cluster,
        step: &Computation,
        lanes: &Lanes,
    ) -> Option<Computation> {
        let mut words = step.words.clone();
        for (word, &input) in words.iter_mut().zip(step.inputs()) {
            if self.sources.left_out(input, lanes) == *lanes {
                *word = self.sources.save(&mut cluster.cta.registers, input, lanes)?.0;
            } else {
                self.supply(cluster, &[input], lanes)?;
            }
        }
        step.outputs().iter().for_each(|&output| self.sources.set_varying(output, lanes));
        Some(Computation { words, ..*step })
    }

    /// The pattern of an access to shared memory, if it is the same in every CTA.
    pub(super) fn pattern(
        &self,
        cluster: &mut Cluster,
        reach: Reach,
        lanes: &Lanes,
    ) -> Option<PatternId> {
        let varies = self.any_varies(cluster, &[plane(reach.address.low)], lanes)?;
        (reach.address.space == Space::Shared && !varies).then_some(())?;
        let request = reach.request(&cluster.cta.registers, cluster.setup.summary, lanes);
        let pattern = cluster.shareds[0].patterns.find(&request, cluster.plan).ok()?;
        cluster.shareds[0].patterns.get(pattern).is_kept.then_some(pattern)
    }

    fn operate(&mut self, cluster: &mut Cluster, pc: Pc, op: &'a Op, lanes: &Lanes) -> Option<()> {
        let [mut inputs, outputs] = words_of(op);
        let space = op.access().map(|access| access.address.space);
        if space.is_some_and(|space| space != Space::Global)
            || matches!(op, Op::LoadMatrices { .. })
        {
            // The high word of the address is not used.
            inputs.remove(1);
        }
        let varies = self.any_varies(cluster, &inputs, lanes)?;
        let traced = match (op, space) {
            (Op::Load { access, outputs }, Some(Space::Shared)) => {
                inputs.clear();
                TraceStep::LoadShared(self.pattern(cluster, Reach::of(pc, access), lanes)?, outputs)
            }
            (Op::Store { access, inputs: data }, Some(Space::Shared)) => {
                inputs.remove(0);
                let pattern = self.pattern(cluster, Reach::of(pc, access), lanes)?;
                (!varies || cluster.shareds[0].patterns.get(pattern).lanes_are_disjoint())
                    .then_some(())?;
                TraceStep::StoreShared(pattern, data, self.lane_set(cluster, lanes))
            }
            (Op::LoadMatrices { rows, outputs }, _) => {
                inputs.clear();
                let warps = cluster.whole_warps(lanes).ok()?;
                let (reach, givers) = warps.rows(pc, rows, outputs.len());
                let (transposed, rows) = (rows.transposed, self.pattern(cluster, reach, &givers)?);
                TraceStep::LoadMatrices { rows, transposed, outputs, warps }
            }
            (Op::Barrier(barrier), _) if barrier.vote.is_none() => {
                return (!varies).then(|| self.meet(cluster, pc, op, barrier, lanes))?;
            }
            _ if is_function_of_inputs(op) && !varies => {
                outputs.iter().for_each(|&output| self.sources.set_left_out(output, lanes));
                return Some(());
            }
            _ => {
                self.admit(cluster, pc, op, space)?;
                TraceStep::Op(pc, op, self.lane_set(cluster, lanes))
            }
        };
        self.supply(cluster, &inputs, lanes)?;
        self.trace.steps.push(traced);
        outputs.iter().for_each(|&output| self.sources.set_varying(output, lanes));
        Some(())
    }

    /// Whether the operation can be a [`TraceStep::Op`].
    fn admit(&mut self, cluster: &Cluster, pc: Pc, op: &Op, space: Option<Space>) -> Option<()> {
        let is_apart = matches!(space, Some(Space::Global | Space::Local | Space::Param));
        match op {
            // It may load what is not initialised, and so end the trace.
            Op::Load { .. } => (is_apart && !self.may_have_reduced).then_some(()),
            Op::Store { .. } => is_apart.then_some(()),
            Op::Atomic(_) => {
                self.may_have_reduced = true;
                is_apart.then_some(())
            }
            Op::Barrier(barrier) if barrier.half == Half::Both => self.pass_barrier(cluster, pc),
            Op::Special { which: Special::Clock(_) | Special::ActiveMask(_), .. } => None,
            Op::Special { .. } | Op::Matrix(_) => Some(()),
            _ => is_function_of_inputs(op).then_some(()),
        }
    }

    fn pass_barrier(&mut self, cluster: &Cluster, pc: Pc) -> Option<()> {
        let ends_interval = cluster.setup.summary.barrier_spaces[pc as usize].shared;
        if ends_interval { self.optional.close_interval(&cluster.shareds[0]) } else { Some(()) }
    }

    /// Of a barrier, only the order that it gives to global accesses is left.
    fn meet(
        &mut self,
        cluster: &mut Cluster,
        pc: Pc,
        op: &'a Op,
        barrier: &Barrier,
        lanes: &Lanes,
    ) -> Option<()> {
        if let Participants::Warp { .. } = barrier.participants {
            self.supply(cluster, &words_of(op)[0], lanes)?;
            let set = self.lane_set(cluster, lanes);
            self.trace.steps.push(TraceStep::Op(pc, op, set));
            return Some(());
        }
        if cluster.setup.summary.barrier_spaces[pc as usize].global {
            self.trace.steps.push(TraceStep::Meet);
        }
        self.pass_barrier(cluster, pc)
    }
}

/// It touches no memory, and its results and checks follow from its inputs and its lanes.
fn is_function_of_inputs(op: &Op) -> bool {
    use Op::*;
    matches!(
        op,
        Collective(_)
            | Assert { .. }
            | Require { .. }
            | BeginRestrict { .. }
            | EndRestrict(_)
            | DeclareScope(_)
            | Fence(_)
            | Sleep
            | LaunchDependents
            | WaitForEarlierLaunches
    )
}
