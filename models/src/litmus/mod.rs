//! Litmus tests, and the search for the executions of one that a model allows.
//!
//! Each thread is first run alone, with unknowns for what it reads, to give its paths. One path of
//! each thread makes a skeleton. The search then chooses what each read sees and how the writes
//! are ordered, and asks the model after each choice whether to go on.

mod candidate;
mod execution;
mod interleave;
mod liveness;
mod meetings;
mod operator;
mod paths;
mod progress;
mod proposition;
mod questions;
mod search;
mod skeleton;
mod terms;
mod test;

pub use crate::dialect::Dialect;
pub use crate::label::{Label, Tag};
pub use execution::*;
pub use operator::Operator;
pub use progress::*;
pub use proposition::*;
pub use questions::*;
pub use test::*;
