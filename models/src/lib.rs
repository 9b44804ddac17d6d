//! Targets, compiler passes and axiomatic memory models.

pub mod cat;
mod dialect;
mod label;
pub mod litmus;
pub mod passes;
pub mod targets;
