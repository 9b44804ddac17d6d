//! What instructions compute, shared by the sieve and the precise pass.

pub mod chunk;
mod exchange;
mod matrix;
mod registers;
mod tensor;

pub use exchange::{WarpWords, exchange};
pub use matrix::{multiply, operand_rows};
pub use registers::Registers;
pub use tensor::{Piece, box_pieces, fill_outside};
