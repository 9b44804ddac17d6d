//! A deterministic GPU memory-model simulator.

pub mod command;
pub mod files;
pub mod render;
