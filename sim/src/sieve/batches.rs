//! Spreads a launch's CTAs over threads, and commits their writes in between.
//!
//! A CTA sees global memory as it was when its batch began. That differs from the launch's start
//! only in bytes that other CTAs wrote, and to read one of those is a race. So neither the size of
//! a batch nor the number of threads can change a proof.

use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering};

use rayon::prelude::*;

use super::ledger::Ledger;
use super::overlay::Use;
use super::survey::Survey;
use super::worker::Worker;
use super::{Doubt, Proof, Proved};
use crate::Options;
use crate::memory::Global;
use crate::plan::Plan;

/// A lone worker commits while its lines are still in its cache.
const LONE_LINES: usize = 1 << 8;
/// One of several commits when it has this many lines, as all must then stop.
const BATCH_LINES: usize = 1 << 13;
/// Less work than this, in warp instructions, is not worth starting a thread for.
const STEPS_PER_THREAD: u64 = 1 << 17;
/// A worker claims about this much work at a time.
const STEPS_PER_CLAIM: u64 = 1 << 13;

pub struct Attempt<'a> {
    plan: &'a Plan,
    survey: &'a Survey,
    options: &'a Options,
    ledger: Ledger,
    ctas: u32,
    /// The first CTA that no worker has claimed.
    next: AtomicU32,
    pub ctas_done: AtomicU32,
}

impl<'a> Attempt<'a> {
    pub fn new(plan: &'a Plan, survey: &'a Survey, options: &'a Options, uses: Vec<Use>) -> Self {
        let (ledger, ctas) = (Ledger::new(uses), plan.ctas());
        Attempt { plan, survey, options, ledger, ctas, next: 0.into(), ctas_done: 0.into() }
    }

    /// The first CTAs run alone, to learn how the buffers are used and how much work there is. That
    /// is judged again after each commit, since later CTAs may do far more, as in causal attention.
    pub fn run(&mut self, memory: &mut Global) -> Proved<Proof> {
        let mut workers = vec![self.new_worker()];
        self.work(&mut workers[0], memory, 1, 0)?;
        self.ledger.commit(&mut workers[0].overlay, memory)?;
        while self.has_work() {
            let done = u64::from(self.ctas_done.load(Ordering::Relaxed));
            let (steps, left) = ((workers[0].steps / done).max(1), u64::from(self.ctas) - done);
            let threads = (steps * left / STEPS_PER_THREAD).min(left).min(self.options.jobs as u64);
            let claim = (STEPS_PER_CLAIM / steps).max(1) as u32;
            if threads > 1 {
                // Idle threads cost little, and the estimate may be low.
                let threads = (4 * threads).min(left).min(self.options.jobs as u64);
                workers.resize_with(threads as usize, || self.new_worker());
                let pool = rayon::ThreadPoolBuilder::new().num_threads(workers.len()).build();
                let pool = pool.map_err(|_| Doubt::Limit)?;
                pool.install(|| self.run_together(&mut workers, memory, claim))?;
            } else {
                self.work(&mut workers[0], memory, claim.min(8), LONE_LINES)?;
                self.ledger.commit(&mut workers[0].overlay, memory)?;
            }
        }
        for worker in &mut workers {
            self.ledger.commit_reductions(&mut worker.overlay, memory)?;
        }
        let is_reached = |pc| workers.iter().any(|worker| worker.reached[pc]);
        let reached = (0..self.plan.code.steps.len()).map(is_reached).collect();
        Ok(Proof { reached, steps: workers.iter().map(|worker| worker.steps).sum() })
    }

    fn new_worker(&self) -> Worker<'a> {
        Worker::new(self.plan, self.survey, self.options, self.ledger.uses.clone())
    }

    fn has_work(&self) -> bool {
        self.next.load(Ordering::Relaxed) < self.ctas
    }

    fn run_together(&mut self, workers: &mut [Worker], memory: &mut Global, claim: u32) -> Proved {
        while self.has_work() {
            let each = workers.par_iter_mut().with_max_len(1);
            each.try_for_each(|worker| self.work(worker, memory, claim, BATCH_LINES))?;
            for worker in workers.iter_mut() {
                self.ledger.commit(&mut worker.overlay, memory)?;
            }
        }
        Ok(())
    }

    fn claim(&self, count: u32) -> Range<u32> {
        let first = self.next.fetch_add(count, Ordering::Relaxed);
        first..self.ctas.min(first + count)
    }

    /// Runs CTAs until none are left, or the worker has this many lines to commit.
    fn work(&self, worker: &mut Worker, memory: &Global, claim: u32, lines: usize) -> Proved {
        loop {
            let ctas = self.claim(claim);
            if let Err(doubt) = ctas.clone().try_for_each(|cta| worker.run_cta(cta, memory)) {
                self.next.store(self.ctas, Ordering::Relaxed);
                return Err(doubt);
            }
            self.ctas_done.fetch_add(ctas.len() as u32, Ordering::Relaxed);
            self.options.monitor.ctas_done.fetch_add(ctas.len() as u64, Ordering::Relaxed);
            let overlay = &worker.overlay;
            if !self.has_work() || overlay.lines.len() >= lines || overlay.reductions.is_full() {
                return Ok(());
            }
        }
    }
}
