//! Readers for each input language.

mod cursor;
mod declarations;
mod e8m0;
mod input;
pub mod launch;
pub mod litmus;
pub mod llvm;
mod names;
pub mod ptx;
pub mod sift;
pub mod statements;
mod toolkits;

pub use input::{Input, has_extension, refuse_utf16};
pub use toolkits::owner_of;
