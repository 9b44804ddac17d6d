//! The machine, its detectors and the explorer. No I/O, and no vendor's name.

mod bits;
mod code;
mod coverage;
mod detect;
mod exec;
mod explain;
mod explore;
mod fast;
mod fix;
mod incident;
mod memory;
mod notes;
mod options;
mod order;
mod plan;
mod precise;
mod report;
mod run;
mod shard_result;
mod simulator;
mod sync;
mod tensor_memory;
pub mod timeline;

pub use explain::rerun::Rerun;
pub use explore::{Profile, Spent};
pub use fast::{Doubt, first_doubt};
pub use fix::*;
pub use memory::{Footprint, PAGE_BYTES, SavedPage};
pub use notes::NoteMeaning;
pub use options::*;
pub use report::*;
pub use shard_result::{Remark, ShardResult};
pub use simulator::Simulator;
pub use warpsift_arith::Level as SimdLevel;
