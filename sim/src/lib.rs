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
mod machine;
mod memory;
mod notes;
mod options;
mod order;
mod plan;
mod portion;
mod report;
mod simulator;
mod sync;
pub mod timeline;

pub use explain::rerun::Rerun;
pub use explore::{Profile, Spent};
pub use fast::{Doubt, first_doubt};
pub use fix::*;
pub use notes::NoteClass;
pub use options::*;
pub use portion::{Portion, Remark};
pub use report::*;
pub use simulator::Simulator;
pub use warpsift_arith::Level as SimdLevel;
