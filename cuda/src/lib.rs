//! Answers a CUDA or HIP program that has no GPU: its host code runs natively, and its launches in
//! the simulator.
//!
//! The program loads a stand-in for the vendor's libraries (`stand-in/`), which forwards each call
//! over a socket to a `Runtime` in this process. That turns it into methods of a
//! [`warpsift_device::Device`], which reaches into the program through a `Process`. A call that is
//! not modelled stops the run.
//!
//! This crate serves the `warpsift` command, and its items may change in any release.

#![cfg(target_os = "linux")]

mod api;
mod code;
mod host;
mod server;
mod serving;
mod settings;
pub mod stand_in;
pub mod wire;

pub use code::{Unit, image};
pub use server::Server;
pub use serving::Threads;
pub use settings::{Selection, Settings};
