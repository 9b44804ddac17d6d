//! Barriers, mbarriers and queues as state machines: what they count, when a phase ends, and what
//! is a misuse. The order that they give is in [`crate::order`]; who waits is each pass's own.

mod barrier;
mod mbarrier;
mod queues;
mod register_pool;

pub use barrier::{Arrival, Barrier, Clash, Tally, check_operands};
pub use mbarrier::{Change, MBARRIER_BYTES, Mbarrier};
pub use queues::{Completed, Queues, WARPGROUP};
pub use register_pool::{Refusal, RegisterPool};
