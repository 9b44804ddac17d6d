//! Targets, compiler passes and axiomatic memory models.

pub mod cat;
pub mod passes;
pub mod targets;
