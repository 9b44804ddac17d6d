//! Runs numbered pieces of a search on several threads, and takes their results in order.
//!
//! Each further thread has a runner and a copy of the buffers, so their size bounds the threads.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::Runner;
use crate::memory::Global;
use crate::{Options, Search};

/// Less work than this, in steps, is over before a thread has started.
const WORK_PER_THREAD: u64 = 10_000;
/// A budgeted search is short, and not worth much memory.
const COPIED_BYTES_WITHIN_A_BUDGET: usize = 32 << 20;
const COPIED_BYTES: usize = 4 << 30;

/// Results that wait for earlier ones.
struct Queue<T, F> {
    early: BTreeMap<u64, T>,
    /// `None` once no more are wanted.
    next: Option<u64>,
    take: F,
}

impl<T, F: FnMut(T) -> ControlFlow<()>> Queue<T, F> {
    /// Returns whether more are wanted.
    fn push(&mut self, number: u64, result: T) -> bool {
        self.early.insert(number, result);
        while let Some(next) = self.next
            && let Some(result) = self.early.remove(&next)
        {
            self.next = (self.take)(result).is_continue().then_some(next + 1);
        }
        self.next.is_some()
    }
}

impl Runner<'_, '_> {
    /// Calls `work` on 0 to `count`, each of about `cost` steps, until `take` breaks or the check
    /// is stopped. Work may have run beyond that point, on this runner too.
    pub(super) fn spread<T: Send>(
        &mut self,
        (count, cost): (u64, u64),
        work: impl Fn(&mut Runner, u64) -> T + Sync,
        take: impl FnMut(T) -> ControlFlow<()> + Send,
    ) {
        let claims = AtomicU64::new(0);
        let queue = Mutex::new(Queue { early: BTreeMap::new(), next: Some(0), take });
        let serve = |runner: &mut Runner| {
            while let number = claims.fetch_add(1, Relaxed)
                && number < count
            {
                let result = work(runner, number);
                let mut queue = queue.lock().expect("no thread panics while it holds this");
                if !queue.push(number, result) || runner.options.monitor.should_stop() {
                    claims.store(count, Relaxed);
                }
            }
        };
        let helpers = self.helpers(count, cost);
        if helpers == 0 {
            return serve(self);
        }
        self.roll_back();
        let (plans, expectations, learnt) = (self.plans, self.expectations, self.learnt());
        let options = Options { jobs: 1, ..self.options.clone() };
        std::thread::scope(|scope| {
            for _ in 0..helpers {
                let mut buffers = self.memory.buffers.to_vec();
                let (options, learnt, serve) = (&options, &learnt, &serve);
                let help = move || {
                    let memory = Global::new(&mut buffers);
                    let mut runner = Runner::new(plans, options, memory, expectations);
                    runner.recall(learnt);
                    serve(&mut runner);
                };
                // The others do the work of a thread that the system refuses.
                let _ = std::thread::Builder::new().spawn_scoped(scope, help);
            }
            serve(self);
        });
    }

    pub(super) fn buffer_bytes(&self) -> usize {
        self.memory.buffers.iter().map(|buffer| buffer.bytes.len()).sum()
    }

    fn helpers(&self, count: u64, cost: u64) -> usize {
        let room = match self.options.search {
            Search::Budgeted => COPIED_BYTES_WITHIN_A_BUDGET,
            _ => COPIED_BYTES,
        };
        let useful = count.min(count.saturating_mul(cost) / WORK_PER_THREAD);
        let threads = useful.min(self.options.jobs as u64) as usize;
        threads.saturating_sub(1).min(room / self.buffer_bytes().max(1))
    }
}
