//! Where addresses lead, and the bytes of global memory.

mod addresses;
mod global;
mod page;
mod resolve;

pub use addresses::AddressMap;
pub use global::{Checkpoint, Footprint, Global, Written, is_written};
pub use page::{PAGE_BYTES, SavedPage};
pub use resolve::{Location, Pointer, Region, generic, pointer, resolve};
