//! Readers for each input language.

mod cursor;
mod input;
pub mod launch;
pub mod litmus;
pub mod llvm;
pub mod ptx;
pub mod sift;

pub use input::Input;
