//! The machine, its detectors and the explorer. No I/O, and no vendor's name.

mod bits;
mod code;
mod detect;
mod exec;
mod explain;
mod explore;
mod fix;
mod machine;
mod memory;
mod options;
mod order;
mod plan;
mod portion;
mod report;
mod sieve;
mod simulator;
pub mod timeline;

pub use explain::rerun::Rerun;
pub use fix::*;
pub use options::*;
pub use portion::{Portion, Remark};
pub use report::*;
pub use sieve::{Doubt, first_doubt};
pub use simulator::Simulator;
pub use warpsift_arith::Level as SimdLevel;
