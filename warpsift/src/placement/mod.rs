//! Where a program synchronises, how to change that, and whether a change does harm.
//!
//! The audit, the repair and the mutation of barriers are all built from these three.

mod baseline;
mod change;
mod site;

pub use baseline::{Baseline, Harm, check_briefly_first, on_one_schedule};
pub use change::Change;
pub(crate) use change::{Words, whole_barrier};
pub use site::{Role, Site, functions_from, is_visible, launched_functions, sites};
