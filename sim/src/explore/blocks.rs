//! Many random schedules, on all cores.
//!
//! They fall into fixed blocks. Each block starts from what the adversarial schedules taught, and
//! blocks are joined in order, so the result does not depend on which thread ran which.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use super::{Exploration, Extras, Runner, Schedule};
use crate::Options;
use crate::memory::Global;

const BLOCK: u64 = 256;

impl Exploration {
    /// Runs the schedules with these indices.
    pub(super) fn sample_blocks(
        &mut self,
        runner: &mut Runner,
        indices: std::ops::Range<u64>,
        schedule: impl Fn(u64) -> Schedule + Sync,
    ) {
        let blocks = (indices.end - indices.start).div_ceil(BLOCK);
        let (next, done) = (AtomicU64::new(0), Mutex::new(Vec::new()));
        let learnt = runner.learnt();
        let work = |runner: &mut Runner| {
            let claimed = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
            for block in
                claimed.take_while(|&block| block < blocks && !runner.options.monitor.should_stop())
            {
                let (first, mut part) = (indices.start + block * BLOCK, Exploration::default());
                runner.recall(&learnt);
                for schedule in (first..indices.end.min(first + BLOCK)).map(&schedule) {
                    let run = runner.run(&schedule, Extras::default());
                    part.add(runner, &schedule, run);
                    if part.halt.is_some() {
                        next.store(blocks, Ordering::Relaxed);
                        break;
                    }
                }
                done.lock().expect("no thread panics while it holds this").push((block, part));
            }
        };
        runner.roll_back();
        let (plans, expectations) = (runner.plans, runner.expectations);
        let options = Options { jobs: 1, ..runner.options.clone() };
        let others = (runner.options.jobs as u64).min(blocks).saturating_sub(1);
        std::thread::scope(|scope| {
            let spawn = |_| {
                let mut buffers = runner.memory.buffers.to_vec();
                let (options, work) = (&options, &work);
                scope.spawn(move || {
                    let mut runner =
                        Runner::new(plans, options, Global::new(&mut buffers), expectations);
                    work(&mut runner);
                    runner.reached
                })
            };
            let threads: Vec<_> = (0..others).map(spawn).collect();
            work(runner);
            for reached in threads.into_iter().map(|thread| {
                thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            }) {
                runner.reached.iter_mut().zip(reached).for_each(|(all, own)| *all |= own);
            }
        });
        runner.recall(&learnt);
        let mut done = done.into_inner().expect("every thread has ended");
        done.sort_by_key(|(block, _)| *block);
        for (_, part) in done {
            if self.halt.is_none() {
                self.absorb(part);
            }
        }
        if self.schedules <= indices.end && runner.options.monitor.should_stop() {
            self.halt.get_or_insert(crate::machine::Halt::Interrupted);
        }
    }

    fn absorb(&mut self, part: Exploration) {
        self.schedules += part.schedules;
        self.halt = part.halt;
        self.outcomes.extend(part.outcomes);
        for (key, found) in part.found {
            if self.is_better(&key, found.grade, found.work) {
                self.found.insert(key, found);
            }
        }
    }
}
