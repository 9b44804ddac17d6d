//! The bytes of global memory.

mod global;

pub use global::{Checkpoint, Global};
