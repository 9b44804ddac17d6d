//! The machine, its detectors and the explorer. No I/O, and no vendor's name.

mod bits;
mod code;
mod coverage;
mod detect;
mod exec;
mod explain;
mod explore;
mod fast;
mod identity;
mod incident;
mod memory;
mod names;
mod notes;
mod options;
mod order;
mod plan;
mod precise;
mod profile;
mod report;
mod run;
mod simulator;
mod sync;
mod tensor_memory;
pub mod timeline;

pub use fast::{Doubt, first_doubt};
pub use memory::{Footprint, PAGE_BYTES, SavedPage};
pub use notes::NoteMeaning;
pub use options::*;
pub use profile::{Profile, Spent};
pub use report::*;
pub use simulator::{Rerun, Simulator};
pub use warpsift_arith::Level as SimdLevel;
