//! Spreads a launch's CTAs over threads.
//!
//! Each worker commits a CTA's writes as soon as it ends. So what another CTA sees of them is a
//! matter of luck, but to read one is a race, whichever commits first. The number of threads
//! therefore cannot change a proof.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::ledger::Ledger;
use super::survey::Survey;
use super::worker::Worker;
use super::{Doubt, Proof, Proved};
use crate::Options;
use crate::plan::Plan;

/// Less work than this, in warp instructions, is not worth starting a thread for.
const STEPS_PER_THREAD: u64 = 1 << 15;
const GUESSED_REPEATS: usize = 4;
/// A worker tells the monitor of its progress after about this many.
const STEPS_PER_REPORT: u64 = 1 << 18;
/// A worker claims this part of its fair share of what is left. Long claims keep workers out of
/// one another's pages, and the last, short ones let them all end together.
const CLAIMS_PER_SHARE: u32 = 3;

pub struct Crew<'a, 'm> {
    plan: &'a Plan,
    survey: &'a Survey,
    options: &'a Options,
    memory: &'a Ledger<'m>,
    /// The first CTA that no worker has claimed.
    next: AtomicU32,
    /// As told to the monitor.
    ctas_done: AtomicU32,
    doubt: OnceLock<Doubt>,
}

impl<'a, 'm> Crew<'a, 'm> {
    pub fn prove(
        plan: &'a Plan,
        survey: &'a Survey,
        options: &'a Options,
        memory: &'a Ledger<'m>,
    ) -> Proved<Proof> {
        let (next, ctas_done, doubt) = Default::default();
        let crew = Crew { plan, survey, options, memory, next, ctas_done, doubt };
        let proof = crew.lead();
        crew.doubt.into_inner().map_or(Ok(proof), |doubt| {
            options.monitor.ctas_done.fetch_sub(crew.ctas_done.into_inner().into(), Relaxed);
            Err(doubt)
        })
    }

    /// Works alone until there is enough left for more threads. That is guessed from the length of
    /// the code, and then judged after each CTA: later ones may do far more, as in causal attention.
    fn lead(&self) -> Proof {
        let mut worker = Worker::new(self.plan, self.survey, self.options);
        let (mut each, mut done) = (self.guess_steps(), 0);
        let threads = |each: u64, done: u32| {
            let left = u64::from(self.plan.ctas() - done);
            (each.saturating_mul(left) / STEPS_PER_THREAD).min(left).min(self.options.jobs as u64)
        };
        let is_open = |done| done < self.plan.ctas() && self.doubt.get().is_none();
        while is_open(done) && self.options.jobs > 1 && threads(each, done) <= 1 {
            self.run(&mut worker, done..done + 1);
            done += 1;
            each = worker.steps / u64::from(done);
        }
        self.next.store(done, Relaxed);
        // Idle threads cost little, and the estimate may be low.
        let threads = threads(each.saturating_mul(4), done).max(1) as u32;
        std::thread::scope(|scope| {
            let help = || self.work(Worker::new(self.plan, self.survey, self.options), threads);
            // A thread that cannot be started leaves its share to the others.
            let spawn = |_| std::thread::Builder::new().spawn_scoped(scope, help).ok();
            let helpers: Vec<_> = (1..threads).map_while(spawn).collect();
            helpers.into_iter().fold(self.work(worker, threads), |all, helper| {
                let own = helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
                Proof { reached: all.reached | own.reached, steps: all.steps + own.steps }
            })
        })
    }

    /// Of one CTA.
    fn guess_steps(&self) -> u64 {
        let code = &self.plan.code;
        let looped: usize = code.loops.iter().map(|each| each.steps.len()).sum();
        (self.plan.warps * (code.steps.len() / 2 + GUESSED_REPEATS * looped)) as u64
    }

    /// Its share of a proof, which counts only if no one has a doubt.
    fn work(&self, mut worker: Worker, threads: u32) -> Proof {
        while let Some(ctas) = self.claim(threads).filter(|_| self.doubt.get().is_none()) {
            self.run(&mut worker, ctas);
        }
        self.unless_in_doubt(|| worker.overlay.reductions.commit(self.memory));
        Proof { reached: worker.reached.iter().collect(), steps: worker.steps }
    }

    fn claim(&self, threads: u32) -> Option<Range<u32>> {
        let total = self.plan.ctas();
        let end = |first: u32| first + (total - first).div_ceil(CLAIMS_PER_SHARE * threads);
        let first = self.next.fetch_update(Relaxed, Relaxed, |at| (at < total).then(|| end(at)));
        first.ok().map(|first| first..end(first))
    }

    fn run(&self, worker: &mut Worker, ctas: Range<u32>) {
        let (mut told, mut told_at) = (ctas.start, worker.steps);
        for cta in ctas.clone() {
            if !self.unless_in_doubt(|| worker.run_cta(cta, self.memory)) {
                return;
            }
            if cta + 1 == ctas.end || worker.steps - told_at >= STEPS_PER_REPORT {
                self.ctas_done.fetch_add(cta + 1 - told, Relaxed);
                self.options.monitor.ctas_done.fetch_add((cta + 1 - told).into(), Relaxed);
                (told, told_at) = (cta + 1, worker.steps);
            }
        }
    }

    /// Whether the work was done, and left no doubt.
    fn unless_in_doubt(&self, work: impl FnOnce() -> Proved) -> bool {
        self.doubt.get().is_none() && work().map_err(|doubt| self.doubt.set(doubt)).is_ok()
    }
}
