//! Checks a job without the interpreter's lock, and stops it at Ctrl-C or at the time limit.
//!
//! Only Python's main thread hears signals, so it waits while another thread does the work. A
//! signal handler of our own would be lost whenever a notebook installs Python's again.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use pyo3::prelude::*;
use warpsift::sim::Monitor;

const TICK: Duration = Duration::from_millis(20);
/// What the command's main thread has.
const STACK_BYTES: usize = 8 << 20;

/// `work` must end soon after `monitor` is told to stop.
pub fn interruptible<T: Send>(
    py: Python,
    monitor: &Monitor,
    time_limit: Option<Duration>,
    work: impl FnOnce() -> T + Send,
) -> PyResult<T> {
    let start = Instant::now();
    let (alive, ended) = mpsc::channel::<()>();
    let work = move || {
        let _alive = alive;
        work()
    };
    py.detach(move || {
        std::thread::scope(|scope| {
            let builder = std::thread::Builder::new().stack_size(STACK_BYTES);
            let worker = builder.spawn_scoped(scope, work)?;
            let mut signal = Ok(());
            while ended.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                signal = signal.and_then(|()| Python::attach(|py| py.check_signals()));
                if signal.is_err() || time_limit.is_some_and(|limit| start.elapsed() >= limit) {
                    monitor.stop.store(true, Relaxed);
                }
            }
            let result = worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            signal.map(|()| result)
        })
    })
}
