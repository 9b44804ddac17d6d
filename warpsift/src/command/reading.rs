//! Reads inputs in a way that Ctrl-C and the time limit can cut short.
//!
//! Parsers, fills and nvcc never look at the monitor. They run on a thread of their own, which is
//! left behind when the command is stopped.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Duration;

use warpsift_ir::InputError;
use warpsift_sim::{Monitor, Options};

use crate::parallel::STACK_BYTES;
use crate::{Case, Heading, Loader, Outcome, Pending, in_order};

/// Work that ends this soon after a stop is still taken.
const TICK: Duration = Duration::from_millis(50);

/// What `work` sends, until it ends or the monitor says to stop.
fn until_stopped<T: Send + 'static>(
    monitor: &Monitor,
    work: impl FnOnce(Sender<T>) + Send + 'static,
) -> Result<Vec<T>, InputError> {
    let ((sender, results), (alive, ended)) = (mpsc::channel(), mpsc::channel::<()>());
    let work = move || {
        let _alive = alive;
        work(sender)
    };
    let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(work);
    let thread =
        thread.map_err(|error| InputError::new(format!("cannot start a thread: {error}")))?;
    while ended.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
        if monitor.should_stop() {
            return Ok(results.try_iter().collect());
        }
    }
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    Ok(results.into_iter().collect())
}

/// The cases of these files. A file that was not read in time counts as one.
pub fn list(
    loader: &Loader,
    files: &[String],
    options: &Options,
) -> Result<Vec<Pending>, InputError> {
    let (loader, own_files, own_options) = (loader.clone(), files.to_vec(), options.clone());
    let listed = until_stopped(&options.monitor, move |sender| {
        let list = |file: String, _: &Options| loader.list(&file);
        // It fails when no one listens any more.
        let _ = in_order(own_files, &own_options, list, |cases| sender.send(cases));
    })?;
    let unread = files[listed.len()..].iter().map(|file| {
        Pending::failed(Heading::of_file(file), InputError::new("stopped before it was read"))
    });
    Ok(listed.into_iter().flatten().chain(unread).collect())
}

/// As [`Pending::with_best_guess`], whose launches have buffers to fill.
pub fn best_guess(pending: Pending, options: &Options) -> Pending {
    if !pending.is_first_look() {
        return pending;
    }
    let (heading, own) = (pending.heading.clone(), options.clone());
    let work = move |sender: Sender<_>| drop(sender.send(pending.with_best_guess(&own)));
    let stopped = || InputError::new("stopped before its launch was chosen");
    until_stopped(&options.monitor, work)
        .and_then(|mut chosen| chosen.pop().ok_or_else(stopped))
        .unwrap_or_else(|error| Pending::failed(heading, error))
}

/// As [`Pending::load`], but a stop makes the outcome inconclusive.
pub fn load(pending: Pending, options: &Options) -> Result<Case, Box<Outcome>> {
    let (heading, monitor, jobs) = (pending.heading.clone(), &options.monitor, options.jobs);
    let loaded = match monitor.should_stop() {
        true => Ok(Vec::new()),
        false => until_stopped(monitor, move |sender| drop(sender.send(pending.read_on(jobs)))),
    };
    match loaded.map(|mut loaded| loaded.pop()).unwrap_or_else(|error| Some(Err(error))) {
        Some(Ok(case)) => Ok(case),
        // Ctrl-C ends nvcc too, which is no fault of the input.
        Some(Err(error)) if !monitor.should_stop() => {
            Err(Box::new(Outcome { heading, result: Err(error) }))
        }
        _ => Err(Box::new(Outcome::never_started(heading))),
    }
}

/// Every case of a file, or the outcome of the first that is not loaded.
pub fn load_all(loader: &Loader, file: &str, options: &Options) -> Result<Vec<Case>, Box<Outcome>> {
    let cases = list(loader, &[file.to_owned()], options)
        .map_err(|error| Outcome { heading: Heading::of_file(file), result: Err(error) })?;
    cases.into_iter().map(|pending| load(pending, options)).collect()
}
