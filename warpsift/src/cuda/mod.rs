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
mod serving;
mod wire;

use std::sync::{Arc, Mutex};

use warpsift_device::MOST_GPUS;
use warpsift_sim::Monitor;

pub use process::{Ending, StandIn};
pub use selection::Selection;

use crate::Loader;
use crate::command::session::{Shared, locked};

/// What sources are compiled for when no target is named.
const DEFAULT_ARCHITECTURE: u32 = 90;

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

impl Default for DeviceFlags {
    fn default() -> Self {
        DeviceFlags { devices: 1, leak_check: false }
    }
}

/// What all the processes of one run share.
pub struct Settings {
    /// As the user named it.
    program: String,
    loader: Loader,
    monitor: Arc<Monitor>,
    selection: Selection,
    device: DeviceFlags,
    session: Mutex<Shared>,
}

impl Settings {
    pub fn new(
        program: &str,
        loader: Loader,
        (selection, device): (Selection, DeviceFlags),
        session: Shared,
    ) -> Self {
        let monitor = locked(&session).options.monitor.clone();
        let (program, session) = (program.to_owned(), Mutex::new(session));
        Settings { program, loader, monitor, selection, device, session }
    }

    fn session(&self) -> Shared {
        locked(&self.session).clone()
    }

    /// Later reports go there.
    pub fn report_to(&self, session: Shared) {
        *locked(&self.session) = session;
    }
}
