//! A deterministic GPU memory-model simulator.

pub mod command;
pub mod files;
pub mod nvcc;
pub mod render;

mod case;
mod load;
mod parallel;

pub use case::{Case, Heading, Outcome};
pub use load::{Loader, Pending};
pub use parallel::in_order;
