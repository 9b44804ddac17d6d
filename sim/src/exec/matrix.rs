//! Tile products.

use warpsift_ir::MatrixProduct;

use super::Registers;
use crate::plan::Plan;

/// Appends the offsets of the 16-byte rows of shared memory that a warp's product reads.
/// `first_lane` is that warp's first lane in `registers`, and `warp` its index in the CTA.
pub fn operand_rows(
    _product: &MatrixProduct,
    _registers: &Registers,
    _first_lane: usize,
    _warp: usize,
    _rows: &mut Vec<u32>,
) {
    todo!()
}

/// Computes one warp's product. Rows that lie outside `shared` read as zero.
pub fn multiply(
    _plan: &Plan,
    _product: &MatrixProduct,
    _registers: &mut Registers,
    _first_lane: usize,
    _warp: usize,
    _shared: &[u8],
) {
    todo!()
}
