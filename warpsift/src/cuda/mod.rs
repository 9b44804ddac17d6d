//! Runs a CUDA or HIP program with no GPU: its host code natively, and its launches in the simulator.
//!
//! The program loads a stand-in for NVIDIA's libraries (`stand-in/`), which forwards each call to a
//! [`api::Runtime`] in this process. That turns it into methods of a [`warpsift_device::Device`],
//! which reaches into the program through a [`host::Process`]. A call that is not modelled stops
//! the run.

mod api;
mod build_hip;
mod code;
mod host;
mod process;
mod selection;
mod server;
mod wire;

use std::sync::{Mutex, MutexGuard, PoisonError};

use warpsift_device::{Checked, MOST_GPUS};
use warpsift_ir::InputError;
use warpsift_sim::Options;

pub use process::{Ending, StandIn};
pub use selection::Selection;

use crate::command::print_to_stderr;
use crate::command::session::{Session, SessionFlags};
use crate::{Case, Heading, Loader, Outcome};

/// What sources are compiled for when no target is named.
const DEFAULT_ARCHITECTURE: u32 = 90;
/// A program has many kernels, so each gets this fraction of the search that `check` gives one.
const SEARCHES_PER_BUDGET: u64 = 16;

#[derive(clap::Args, Clone, Debug)]
#[command(next_help_heading = "Device", about = None, long_about = None)]
pub struct DeviceFlags {
    /// How many GPUs each process sees
    #[arg(long, value_name = "N", default_value_t = 1)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=i64::from(MOST_GPUS)))]
    devices: u32,
    /// Report each allocation that is never freed
    #[arg(long)]
    leak_check: bool,
}

/// What all the processes of one run share.
pub struct Settings {
    /// As the user named it.
    program: String,
    loader: Loader,
    options: Options,
    selection: Selection,
    device: DeviceFlags,
    saves: bool,
    pub session: Mutex<Session>,
}

/// A panic ends the run once its thread is joined, so what it leaves need only be fit to drop.
fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Settings {
    pub fn new(
        program: &str,
        flags: &SessionFlags,
        (selection, device): (Selection, DeviceFlags),
        options: Options,
    ) -> Result<Self, InputError> {
        let options =
            Options { budget: options.budget / SEARCHES_PER_BUDGET, ..flags.record.apply(options) };
        Ok(Settings {
            program: program.to_owned(),
            loader: flags.target.loader(),
            options,
            selection,
            device,
            saves: flags.save_launch.is_some(),
            session: Mutex::new(Session::new(flags)?),
        })
    }

    fn report(&self, checked: Checked) -> Result<(), InputError> {
        let Checked { name, result, launches, revised, before } = checked;
        let heading = Heading { name, ..Heading::of_file(&self.program) };
        let before = before.map(|job| Case::new(heading.clone(), job));
        let (outcome, mut session) = (Outcome { heading, result }, locked(&self.session));
        session.revise(&outcome, revised);
        let text = session.add_several(&outcome, before.as_ref(), launches)?;
        if !text.is_empty() {
            print_to_stderr(&format!("{text}\n"));
        }
        Ok(())
    }
}
