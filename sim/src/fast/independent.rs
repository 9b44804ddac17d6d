//! Spreads clusters that do not communicate over threads.
//!
//! Each worker commits a cluster's writes as soon as it ends. So what another cluster sees of them
//! is a matter of luck, but to read one is a race, whichever commits first. The number of threads
//! therefore cannot change a proof.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering::Relaxed};

use super::global::Buffers;
use super::setup::Setup;
use super::{Cluster, Doubt, Outcome, Pause, Proved};

/// Less work than this, in warp instructions, is not worth starting a thread for.
const STEPS_PER_THREAD: u64 = 1 << 15;
const GUESSED_REPEATS: usize = 4;
/// A worker claims this part of its fair share of what is left. Long claims keep workers out of
/// one another's pages, and the last, short ones let them all end together.
const CLAIMS_PER_SHARE: u32 = 3;

struct Pool<'a, 'm> {
    setup: &'a Setup<'a>,
    memory: &'a Buffers<'m>,
    /// The first cluster that no worker has claimed.
    next: AtomicU32,
    in_doubt: AtomicUsize,
    most_doubts: usize,
    has_stopped: AtomicBool,
}

pub fn run<'a>(setup: &'a Setup<'a>, memory: &Buffers, most_doubts: usize) -> Outcome {
    let (next, in_doubt, has_stopped) = Default::default();
    Pool { setup, memory, next, in_doubt, most_doubts, has_stopped }.lead()
}

/// Runs `work` on this thread and on more, and joins what each comes to.
pub fn on_threads(
    more: usize,
    work: impl Fn() -> Outcome + Sync,
    own: impl FnOnce() -> Outcome,
) -> Outcome {
    std::thread::scope(|scope| {
        // A thread that cannot be started leaves its share to the others.
        let spawn = |_| std::thread::Builder::new().spawn_scoped(scope, &work).ok();
        let helpers: Vec<_> = (0..more).map_while(spawn).collect();
        let own = Outcome { used_threads: !helpers.is_empty(), ..Outcome::default() }.join(own());
        helpers.into_iter().fold(own, |all, helper| {
            all.join(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        })
    })
}

impl<'a> Pool<'a, '_> {
    /// Works alone until there is enough left for more threads. That is guessed from the length of
    /// the code, and then judged after each cluster: later ones may do far more, as in causal
    /// attention.
    fn lead(&self) -> Outcome {
        let (total, jobs) = (self.setup.plan.clusters, self.setup.request.jobs as u64);
        let (mut worker, mut each, mut done) = (Cluster::new(self.setup), self.guess_steps(), 0);
        let threads = |each: u64, done: u32| {
            let left = u64::from(total - done);
            (each.saturating_mul(left) / STEPS_PER_THREAD).min(left).min(jobs)
        };
        while done < total
            && !self.has_stopped.load(Relaxed)
            && jobs > 1
            && threads(each, done) <= 1
        {
            self.run(&mut worker, done..done + 1);
            done += 1;
            each = worker.outcome.steps / u64::from(done);
        }
        self.next.store(done, Relaxed);
        // Idle threads cost little, and the estimate may be low.
        let threads = if self.has_stopped.load(Relaxed) {
            1
        } else {
            threads(each.saturating_mul(4), done).max(1)
        };
        let work = |worker| self.work(worker, threads as u32);
        on_threads(threads as usize - 1, || work(Cluster::new(self.setup)), || work(worker))
    }

    /// Of one cluster.
    fn guess_steps(&self) -> u64 {
        let (plan, code) = (self.setup.plan, &self.setup.plan.code);
        let looped: usize = code.loops.iter().map(|each| each.steps.len()).sum();
        let warps = plan.warps * plan.cluster_size as usize;
        (warps * (code.steps.len() / 2 + GUESSED_REPEATS * looped)) as u64
    }

    fn work(&self, mut worker: Cluster<'a>, threads: u32) -> Outcome {
        while let Some(clusters) = self.claim(threads).filter(|_| !self.has_stopped.load(Relaxed)) {
            self.run(&mut worker, clusters);
        }
        if let Err(stop) = worker.reductions.commit(self.memory) {
            worker.stop(stop, self.memory);
        }
        worker.into_outcome()
    }

    fn claim(&self, threads: u32) -> Option<Range<u32>> {
        let total = self.setup.plan.clusters;
        let end = |first: u32| first + (total - first).div_ceil(CLAIMS_PER_SHARE * threads);
        let first = self.next.fetch_update(Relaxed, Relaxed, |at| (at < total).then(|| end(at)));
        first.ok().map(|first| first..end(first))
    }

    fn run(&self, worker: &mut Cluster<'a>, clusters: Range<u32>) {
        let (size, total) = (self.setup.clusters_in_group(), self.setup.plan.clusters);
        let mut firsts =
            (clusters.start.next_multiple_of(size)..clusters.end).step_by(size as usize);
        while !self.has_stopped.load(Relaxed) {
            let unstarted = &mut worker.cancellations.unstarted;
            if unstarted.start == unstarted.end
                && let Some(first) = firsts.next()
            {
                *unstarted = first..total.min(first + size);
            }
            let Some(index) = unstarted.next() else { return };
            let suspects = worker.outcome.suspects.len();
            if let Err(stop) = worker.run_alone(index, self.memory) {
                worker.stop(stop, self.memory);
                return self.has_stopped.store(true, Relaxed);
            }
            let is_in_doubt = worker.outcome.suspects.len() > suspects;
            if is_in_doubt && self.in_doubt.fetch_add(1, Relaxed) + 1 >= self.most_doubts {
                worker.outcome.is_cut_short = true;
                self.has_stopped.store(true, Relaxed);
            }
        }
    }
}

impl Cluster<'_> {
    fn run_alone(&mut self, index: u32, memory: &Buffers) -> Proved {
        self.assign(index);
        if !self.try_trace(memory)? {
            self.begin();
            self.start_recording_if_due();
            loop {
                match self.run(memory)? {
                    Pause::Ended => break,
                    Pause::Waiting { is_idle: true } => return Err(Doubt::Barrier.into()),
                    Pause::Waiting { .. } | Pause::ForItsTurn | Pause::AfterItsTurn => {}
                }
            }
            self.end_recording();
        }
        self.end(memory)
    }
}
