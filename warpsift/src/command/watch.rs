//! Watches a check: stops it at Ctrl-C or at the time limit, and shows progress on a terminal.
//!
//! A short run that is piped or has no time limit starts no thread. A second Ctrl-C ends the
//! process at once.

use std::io::IsTerminal;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use indicatif::{HumanCount, ProgressBar};
use signal_hook::consts::SIGINT;
use signal_hook::low_level;
use warpsift_sim::Monitor;

const QUIET_PERIOD: Duration = Duration::from_secs(1);
const TICK: Duration = Duration::from_millis(100);

/// The progress line, while one is on the screen.
static SPINNER: Mutex<Option<ProgressBar>> = Mutex::new(None);

/// Watches until it is dropped.
pub struct Watch {
    interrupt: Option<signal_hook::SigId>,
    timer: Option<(mpsc::Sender<()>, JoinHandle<()>)>,
}

impl Watch {
    pub fn start(monitor: &Arc<Monitor>, time_limit: Option<Duration>) -> Self {
        let stopper = monitor.clone();
        let on_interrupt = move || {
            if stopper.stop.swap(true, Relaxed) {
                low_level::exit(128 + SIGINT);
            }
        };
        // SAFETY: the handler swaps an atomic and calls `_exit`, which are safe in a signal.
        let interrupt = unsafe { low_level::register(SIGINT, on_interrupt) }.ok();
        let shows_progress = std::io::stderr().is_terminal();
        let timer = (shows_progress || time_limit.is_some()).then(|| {
            let (alive, ended) = mpsc::channel();
            let monitor = monitor.clone();
            (alive, std::thread::spawn(move || tick(&monitor, time_limit, &ended)))
        });
        Watch { interrupt, timer }
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.interrupt.map(low_level::unregister);
        if let Some((alive, thread)) = self.timer.take() {
            drop(alive);
            let _ = thread.join();
        }
    }
}

fn tick(monitor: &Monitor, time_limit: Option<Duration>, ended: &mpsc::Receiver<()>) {
    let start = Instant::now();
    let mut pause = time_limit.map_or(TICK, |limit| limit.min(TICK));
    while ended.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
        let left = time_limit.map(|limit| limit.saturating_sub(start.elapsed()));
        if left.is_some_and(|left| left.is_zero()) {
            monitor.stop.store(true, Relaxed);
        }
        pause = left.filter(|left| !left.is_zero()).map_or(TICK, |left| left.min(TICK));
        if start.elapsed() >= QUIET_PERIOD {
            show_progress(monitor, start.elapsed());
        }
    }
    without_progress(|| ());
}

fn show_progress(monitor: &Monitor, elapsed: Duration) {
    let Ok(mut spinner) = SPINNER.lock() else { return };
    spinner.get_or_insert_with(ProgressBar::new_spinner).set_message(format!(
        "{} s: {} CTAs run, {} schedules done (Ctrl-C shows what was found so far)",
        elapsed.as_secs(),
        HumanCount(monitor.ctas_done.load(Relaxed)),
        HumanCount(monitor.schedules_done.load(Relaxed)),
    ));
}

/// Takes the progress line off the screen while something else is printed.
pub(super) fn without_progress<T>(print: impl FnOnce() -> T) -> T {
    let mut spinner = SPINNER.lock();
    if let Some(shown) = spinner.as_mut().ok().and_then(|spinner| spinner.take()) {
        shown.finish_and_clear();
    }
    print()
}
