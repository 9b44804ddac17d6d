//! Spreads independent work over threads, and hands the results over in order.

use std::collections::BTreeMap;
use std::sync::{Mutex, mpsc};

use warpsift_sim::Options;

/// As the main thread has, so that nesting limits mean the same on every thread.
pub const STACK_BYTES: usize = 8 << 20;

/// Calls `work` on each item, on up to `options.jobs` threads, and `emit` on each result as soon as
/// those before it are out. Each item's options hold its share of the jobs. An error from `emit`
/// starts no more work.
pub fn in_order<T: Send, R: Send, E>(
    items: Vec<T>,
    options: &Options,
    work: impl Fn(T, &Options) -> R + Sync,
    mut emit: impl FnMut(R) -> Result<(), E>,
) -> Result<(), E> {
    let threads = options.jobs.min(items.len());
    if threads <= 1 {
        return items.into_iter().try_for_each(|item| emit(work(item, options)));
    }
    let share = Options { jobs: options.jobs.div_ceil(threads), ..options.clone() };
    let queue = Mutex::new(items.into_iter().enumerate());
    let take = || queue.lock().ok()?.next();
    std::thread::scope(|scope| {
        let (sender, results) = mpsc::channel();
        let mut started = 0;
        for sender in std::iter::repeat_n(sender, threads) {
            let (work, share) = (&work, &share);
            let worker = move || {
                std::iter::from_fn(take)
                    .try_for_each(|(i, item)| sender.send((i, work(item, share))))
            };
            let builder = std::thread::Builder::new().stack_size(STACK_BYTES);
            started += usize::from(builder.spawn_scoped(scope, worker).is_ok());
        }
        // The system may refuse threads, as under a cap on memory.
        if started == 0 {
            return std::iter::from_fn(take).try_for_each(|(_, item)| emit(work(item, options)));
        }
        let mut early = BTreeMap::new();
        let mut next = 0;
        for (index, result) in results {
            early.insert(index, result);
            while let Some(result) = early.remove(&next) {
                emit(result)?;
                next += 1;
            }
        }
        Ok(())
    })
}
