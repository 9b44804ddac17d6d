//! What instructions compute, shared by the fast pass and the precise one.

pub mod chunk;
mod descriptor;
mod exchange;
mod matrix;
mod multipliers;
mod registers;
mod rounding;
mod shared_operands;
mod skipping;
mod sparse;
mod tensor;

pub use descriptor::Descriptor;
pub use exchange::{WarpWords, exchange};
pub use matrix::{multiply, multiply_warps, operand_rows};
pub use registers::Registers;
pub use rounding::rounded_away;
pub use shared_operands::{SharedTile, Side};
pub use skipping::{are_finite, bits_of_sum};
pub use sparse::{BAD_METADATA, Chunking};
pub use tensor::{
    Piece, box_flaw, box_lines, box_mismatch, box_pieces, fill_outside, round_to_tf32,
    swizzled_rows,
};
