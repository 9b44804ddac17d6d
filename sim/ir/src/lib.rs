//! What warpsift simulates: programs, the targets they run on, and their launches.
//!
//! A program is a register machine over basic blocks. Every register is one 32-bit word per
//! lane. A wider value is several words, lowest first; a narrower one sits in the low bits with
//! zeros above it; a predicate is 0 or 1. Registers may be assigned more than once.
//!
//! Readers lower each vendor's synchronisation to fences, barriers and asynchronous operations,
//! so nothing here or in the machine knows a vendor. Ids such as `P13` name the rules in the
//! manual's page on semantics.

pub mod address;
mod arith;
mod asynchronous;
mod builder;
mod byte_mask;
pub mod cfg;
mod description;
mod display;
mod effects;
mod error;
mod job;
mod matrix;
mod memory;
mod note_class;
mod op;
mod program;
mod source;
mod sync;
mod target;
mod tensor_map;
mod tensor_memory;
mod types;

pub use arith::*;
pub use asynchronous::*;
pub use builder::*;
pub use byte_mask::*;
pub use description::*;
pub use effects::*;
pub use error::*;
pub use job::*;
pub use matrix::*;
pub use memory::*;
pub use note_class::*;
pub use op::*;
pub use program::*;
pub use source::*;
pub use sync::*;
pub use target::*;
pub use tensor_map::*;
pub use tensor_memory::*;
pub use types::*;
