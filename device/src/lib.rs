//! The GPUs that one process sees: allocations, modules, and one graph of tasks.
//!
//! It has no socket and no vendor's interface. A runtime library turns each call into methods of a
//! [`Device`], and gives it a [`Host`] through which it reaches the program and reports.
//!
//! Streams and graphs both lower to tasks, each with a [`Clock`] of those that it follows. Tasks
//! are queued until the host needs their results, and then run one at a time. What each touched is
//! kept until the host has waited for it. Tasks that may have met in memory, with no order between
//! them, are then run again together, and that run decides whether they race.
//!
//! This crate serves the `warpsift` command, and its items may change in any release.

mod area;
mod capture;
mod clock;
mod copier;
mod failure;
mod footprint;
mod graphs;
mod guards;
mod held;
mod history;
mod host;
mod jobs;
mod launches;
mod memory;
mod modules;
mod overlaps;
pub mod python;
mod queue;
mod repeats;
mod runner;
mod signals;
mod streams;
mod task;
mod transfers;
pub mod unwritten;
mod users;
mod wording;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use warpsift_ir::Target;
use warpsift_sim::Options;

pub use area::Area;
pub use clock::Clock;
pub use failure::{Answer, Code, Failure, not_modelled};
pub use graphs::{Graph, Graphs, Node, Step};
pub use guards::{Fault, Resume};
pub use host::{Callers, Guard, Host, UnitId};
pub use jobs::short_name;
pub use memory::{Allocation, CAPACITY, Contents, Kind, Memory, is_on_device};
pub use modules::Kernel;
pub use runner::{Checked, Runner};
pub use streams::{Capture, Event, Stream, Streams};
pub use task::{Callback, KernelId, KernelLaunch, Operation, Transfer, Work};

/// Names a stream, an event, a graph or a node. None is ever given out twice.
pub type Handle = u64;
/// Which of the GPUs, from 0.
pub type Ordinal = u32;

/// A set of GPUs is one word.
pub const MOST_GPUS: u32 = u32::BITS;

/// A panic ends the run or the call, and what it leaves is fit to go on or to drop.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub struct Device<H> {
    pub host: H,
    /// Of every GPU.
    pub target: Arc<Target>,
    pub memory: Memory,
    pub streams: Streams,
    pub graphs: Graphs,
    /// For each launch.
    time_limit: Option<Duration>,
    options: Options,
    modules: modules::Modules,
    queue: queue::Queue,
    history: history::History,
    guards: guards::Guards,
    held: held::Held,
    checker: jobs::Checker,
}

impl<H: Host> Device<H> {
    pub fn new(host: H, target: Arc<Target>) -> Self {
        Device {
            options: host.runner().options(),
            time_limit: host.runner().launch_time_limit(),
            host,
            target,
            memory: Default::default(),
            streams: Default::default(),
            graphs: Default::default(),
            modules: Default::default(),
            queue: Default::default(),
            history: Default::default(),
            guards: Default::default(),
            held: Default::default(),
            checker: Default::default(),
        }
    }

    /// Waits for all, and then goes on as if nothing had been checked or had failed, under the runner's
    /// present options.
    fn start_afresh(&mut self) -> Answer {
        self.time_limit = self.host.runner().launch_time_limit();
        let waited = loop {
            let (left, all) = (self.queue.len(), self.streams.all());
            match self.give_up_on_spinning_kernels().and_then(|()| self.wait_despite_faults(&all)) {
                Err(Failure::Ended) if self.queue.len() < left => {}
                waited => break waited,
            }
        };
        self.queue.faults.clear();
        self.checker.forget_launches();
        self.options = self.host.runner().options();
        waited
    }

    /// Frees all that a GPU holds, and forgets its fault. Returns the host's memory that went too.
    pub fn reset(&mut self, gpu: Ordinal) -> Answer<Vec<(u64, Allocation)>> {
        self.wait_despite_faults(&self.streams.all_on(gpu))?;
        self.queue.faults.retain(|fault| fault.gpu != gpu);
        self.modules.reset(gpu);
        Ok(self.memory.reset(gpu))
    }
}
