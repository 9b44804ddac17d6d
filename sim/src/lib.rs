//! The machine, its detectors and the explorer. No I/O, and no vendor's name.

mod code;
mod exec;
mod memory;
mod options;
mod plan;
mod report;
mod sieve;
mod simulator;

pub use options::*;
pub use report::*;
pub use sieve::{Doubt, first_doubt};
pub use simulator::Simulator;
pub use warpsift_arith::Level as SimdLevel;
