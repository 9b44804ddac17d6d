//! Runs the second schedule of a large launch beside the first, on a copy of the buffers.
//!
//! Such a launch mostly gets no third, so a second core would otherwise have nothing to do. The run
//! is kept only if nothing that the first one taught could have changed it.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use warpsift_ir::{Buffer, Op, Order};

use super::*;
use crate::Search;
use crate::code::{Site, Step};
use crate::memory::is_zero;

/// A launch with fewer threads is over too soon.
const LARGE_LAUNCH: usize = 1 << 15;
/// Each run may save all the bytes that are not zero. This many, and a quarter of the buffers, keep
/// the whole within three times the buffers.
const SAVED_BYTES: usize = 32 << 20;

/// The second schedule's run, and what it had learnt before and after.
pub struct Early {
    run: Run,
    reached: Reached,
    before: Learnt,
    after: Learnt,
}

/// Whether its code has anything that mostly makes a run depend on its schedule.
fn may_contend(plan: &Plan) -> bool {
    let contends = |(step, site): (&Step, &Site)| match step {
        Step::Op(Op::Atomic(atomic), _) => {
            atomic.ty.is_float() || (site.result_is_read && !atomic.old.is_empty())
        }
        Step::Op(op, _) => op.access().is_some_and(|it| it.order != Order::Weak || it.volatile),
        _ => false,
    };
    plan.code.steps.iter().zip(&plan.code.sites).any(contends)
}

impl Runner<'_, '_> {
    /// The next run is the first of a search.
    pub fn expect_second_schedule(&mut self) {
        let samples = matches!(self.options.search, Search::Budgeted | Search::Schedules(2..));
        self.may_run_early = samples && self.options.jobs > 1;
    }

    /// A copy of the buffers, if a second run of this phase is worth one. Zeros take no room yet.
    fn copy_for(&mut self, phase: usize) -> Option<Vec<Buffer>> {
        let plans = &self.plans[self.phases[phase].launches.clone()];
        let is_large = |plan: &Plan| plan.threads * plan.ctas() as usize >= LARGE_LAUNCH;
        if !((self.first_open, self.phases.len()) == (phase, phase + 1)
            && std::mem::take(&mut self.may_run_early)
            && plans.iter().any(|plan| is_large(plan) && may_contend(plan)))
        {
            return None;
        }
        let buffers = Vec::from_iter(self.memory.buffers.iter().map(|it| (it, is_zero(&it.bytes))));
        let bytes = |zeros| -> usize {
            buffers.iter().filter(|it| it.1 == zeros).map(|(buffer, _)| buffer.bytes.len()).sum()
        };
        let copy = |&(buffer, is_zero): &(&Buffer, bool)| Buffer {
            bytes: if is_zero { vec![0; buffer.bytes.len()] } else { buffer.bytes.clone() },
            name: buffer.name.clone(),
            unwritten: buffer.unwritten.clone(),
            description: Default::default(),
            ..*buffer
        };
        let fits = bytes(false) <= SAVED_BYTES + (bytes(false) + bytes(true)) / 4;
        fits.then(|| buffers.iter().map(copy).collect())
    }

    /// Runs the passes of a phase, which has yet to change memory.
    pub(super) fn beside_second_schedule(
        &mut self,
        phase: usize,
        passes: impl FnOnce(&mut Self) -> Pass,
    ) -> Pass {
        let Some(mut buffers) = self.copy_for(phase) else { return passes(self) };
        let (plans, expectations, before) = (self.plans, self.expectations, self.learnt());
        let options = &Options { jobs: 1, monitor: Default::default(), ..self.options.clone() };
        let waiter = std::thread::current();
        let second = move || {
            let mut runner = Runner::new(plans, options, Global::new(&mut buffers), expectations);
            runner.recall(&before);
            let run = runner.run(&Schedule::numbered(0, options.seed, 0), Extras::default());
            let early = Early { run, after: runner.learnt(), reached: runner.reached, before };
            waiter.unpark();
            early
        };
        std::thread::scope(|scope| {
            // Without the thread, the schedule is run in its turn.
            let Ok(thread) = std::thread::Builder::new().spawn_scoped(scope, second) else {
                return passes(self);
            };
            let pass = passes(self);
            let is_wanted = pass.depends_on_schedule && pass.halt.is_none();
            while is_wanted && !thread.is_finished() && !self.options.monitor.should_stop() {
                std::thread::park_timeout(Duration::from_millis(1));
            }
            options.monitor.stop.store(true, Relaxed);
            let early = thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            self.early = (early.run.halt != Some(Halt::Interrupted)).then_some(early);
            pass
        })
    }

    /// The second schedule's run, as if this runner had just made it. Memory is left as it was.
    pub fn take_second_run(&mut self) -> Option<Run> {
        let Early { run, reached, before, mut after } = self.early.take()?;
        // What is settled decides only which reads are followed, and how conflicts are graded.
        let is_alike = |(key, conflict, grade): &(ConflictKey, Conflict, Grade)| {
            !(conflict.has_suspects || key.cause == Cause::Stale)
                && self.settled.get(key).is_none_or(|settled| settled == grade)
        };
        let ignores_settled = run.faults.is_empty() && run.conflicts.iter().all(is_alike);
        let before = if ignores_settled {
            Learnt { settled: self.settled.clone(), ..before }
        } else {
            before
        };
        if self.has_learnt_since(&before) {
            return None;
        }
        after.settled.extend(self.settled.drain());
        self.recall(&after);
        crate::explore::add_reached(&mut self.reached, &reached);
        Some(run)
    }
}
