//! The bytes of global memory.

mod addresses;
mod global;
mod page;

pub use addresses::AddressMap;
pub use global::{Checkpoint, Global, is_written};
pub use page::{PAGE_BYTES, SavedPage, is_zero};
