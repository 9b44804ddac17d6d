//! What instructions compute, shared by the sieve and the precise pass.

pub mod chunk;
mod descriptor;
mod exchange;
mod matrix;
mod multipliers;
mod registers;
pub mod shared_operands;
mod tensor;

pub use exchange::{WarpWords, exchange};
pub use matrix::{multiply, multiply_warps, operand_rows, rows_of_warps};
pub use registers::Registers;
pub use tensor::{Piece, box_lines, box_pieces, fill_outside, swizzled_rows};
