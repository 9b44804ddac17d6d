//! Writes a script by watching one CTA, which is checked as any other is.
//!
//! `None` gives the script up. That happens at anything whose checks could come out differently in
//! another CTA, and that a script does not repeat: a shared address that varies, or a value that
//! may be uninitialised.

use hashbrown::HashMap;
use smallvec::SmallVec;
use warpsift_arith::Kernel;
use warpsift_ir::*;

use super::cues::{Cast, CastId, Cue, Script};
use super::optional::OptionalSteps;
use super::sources::Sources;
use crate::code::{Computation, Pc, Step, plane};
use crate::fast::cluster::Cluster;
use crate::fast::lanes::{LaneWords, Lanes};
use crate::fast::pattern::PatternId;
use crate::fast::regions::Reach;
use crate::fast::setup::Setup;

const MAX_CUES: usize = 1 << 14;
const MAX_CASTS: usize = 1 << 10;

/// A step that is about to run.
pub struct Visit<'l> {
    pub pc: Pc,
    pub lanes: &'l Lanes,
    pub warps: u64,
    /// The lowest `Pc` of any other lane.
    pub next_ready: Pc,
}

pub struct Recorder<'a> {
    pub(super) script: Script<'a>,
    pub(super) sources: Sources,
    pub(super) optional: OptionalSteps,
    /// By their lanes, and those that were live.
    casts: HashMap<[LaneWords; 2], CastId>,
    /// Logged reductions cannot be undone, so from the first on, the script must run to its end.
    may_have_reduced: bool,
}

/// The planes that an operation reads, and those that it writes.
fn words_of(op: &Op) -> [SmallVec<[Reg; 8]>; 2] {
    let [mut inputs, mut outputs]: [SmallVec<_>; 2] = Default::default();
    op.clone().visit_words(|word| match word {
        Use::Read(operand) => inputs.push(plane(*operand)),
        Use::Write(reg) => outputs.push(*reg),
    });
    [inputs, outputs]
}

/// A script follows no marks, so it may use no value that could be uninitialised.
pub(super) fn require_unmarked(cluster: &Cluster, regs: &[Reg], lanes: &Lanes) -> Option<()> {
    (!cluster.cta.marks.of_any(regs.iter().copied()).meets(lanes)).then_some(())
}

impl<'a> Recorder<'a> {
    pub(super) fn new(setup: &Setup) -> Self {
        let chosen = Cast::new(Lanes::NONE, Lanes::NONE);
        Recorder {
            script: Script { cues: Vec::new(), casts: vec![chosen], steps: 0 },
            sources: Sources::new(setup.plan.code.planes),
            optional: OptionalSteps::new(setup),
            casts: HashMap::new(),
            may_have_reduced: false,
        }
    }

    pub(super) fn finish(mut self, cluster: &Cluster, steps: u64) -> Option<Script<'a>> {
        self.optional.close_interval(&cluster.shareds[0])?;
        Some(Script { steps: steps - self.optional.steps_taken, ..self.script })
    }

    pub(super) fn observe(&mut self, cluster: &mut Cluster<'a>, visit: &Visit) -> Option<()> {
        (self.script.cues.len() < MAX_CUES && self.casts.len() < MAX_CASTS).then_some(())?;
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

    pub(super) fn cast(&mut self, cluster: &Cluster, lanes: &Lanes) -> CastId {
        *self.casts.entry([lanes.0, cluster.cta.live.0]).or_insert_with(|| {
            self.script.casts.push(Cast::new(*lanes, cluster.cta.live));
            self.script.casts.len() as CastId - 1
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
            (self.cast(cluster, &(*passing & among)), self.cast(cluster, &among));
        self.script.cues.push(Cue::Expect { guard, among, passing });
        (!self.may_have_reduced).then_some(())
    }

    fn any_varies(&self, cluster: &Cluster, inputs: &[Reg], lanes: &Lanes) -> Option<bool> {
        require_unmarked(cluster, inputs, lanes)?;
        Some(inputs.iter().any(|&input| self.sources.varies(input, lanes)))
    }

    /// Makes the script hold the values that these planes have now.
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
                let cast = self.cast(cluster, &missing);
                self.script.cues.push(Cue::Compute(Computation { op, kernel, words }, cast));
                self.sources.set_restored(reg, &missing);
            }
        }
        Some(())
    }

    fn compute(&mut self, cluster: &mut Cluster, step: &Computation, lanes: &Lanes) -> Option<()> {
        if self.any_varies(cluster, step.inputs(), lanes)? {
            let (computation, cast) =
                (self.adapt(cluster, step, lanes)?, self.cast(cluster, lanes));
            self.script.cues.push(Cue::Compute(computation, cast));
        } else {
            step.outputs().iter().for_each(|&output| self.sources.set_left_out(output, lanes));
        }
        Some(())
    }

    /// The computation as a cue of these lanes has it, with saved planes for the inputs left out.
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
        let pattern = cluster.shareds[0].patterns.find(&request).ok()?;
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
        let cue = match (op, space) {
            (Op::Load { access, outputs }, Some(Space::Shared)) => {
                inputs.clear();
                Cue::LoadShared(self.pattern(cluster, Reach::of(pc, access), lanes)?, outputs)
            }
            (Op::Store { access, inputs: data }, Some(Space::Shared)) => {
                inputs.remove(0);
                let pattern = self.pattern(cluster, Reach::of(pc, access), lanes)?;
                (!varies || cluster.shareds[0].patterns.get(pattern).lanes_are_disjoint())
                    .then_some(())?;
                Cue::StoreShared(pattern, data, self.cast(cluster, lanes))
            }
            (Op::LoadMatrices { rows, outputs }, _) => {
                inputs.clear();
                let warps = cluster.whole_warps(lanes).ok()?;
                let (reach, givers) = warps.rows(pc, rows, outputs.len());
                let (transposed, rows) = (rows.transposed, self.pattern(cluster, reach, &givers)?);
                Cue::LoadMatrices { rows, transposed, outputs, warps }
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
                Cue::Op(pc, op, self.cast(cluster, lanes))
            }
        };
        self.supply(cluster, &inputs, lanes)?;
        self.script.cues.push(cue);
        outputs.iter().for_each(|&output| self.sources.set_varying(output, lanes));
        Some(())
    }

    /// Whether the operation can be a [`Cue::Op`].
    fn admit(&mut self, cluster: &Cluster, pc: Pc, op: &Op, space: Option<Space>) -> Option<()> {
        let is_apart = matches!(space, Some(Space::Global | Space::Local | Space::Param));
        match op {
            // It may load what is not initialised, and so end the script.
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
            let cast = self.cast(cluster, lanes);
            self.script.cues.push(Cue::Op(pc, op, cast));
            return Some(());
        }
        if cluster.setup.summary.barrier_spaces[pc as usize].global {
            self.script.cues.push(Cue::Meet);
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
            | BeginRestrict { .. }
            | EndRestrict(_)
            | DeclareScope(_)
            | Fence(_)
            | Sleep
            | LaunchDependents
            | WaitForEarlierLaunches
    )
}
