//! Targets, compiler passes and axiomatic memory models.

pub mod cat;
pub mod litmus;
pub mod passes;
pub mod targets;
