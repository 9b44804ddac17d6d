//! The results of warp collectives.

use warpsift_ir::CollectiveOp;

pub type WarpWords = [u32; 64];

/// Fills the outputs of the lanes that take part.
pub fn exchange(_op: CollectiveOp, _lanes: u64, _inputs: &[WarpWords], _outputs: &mut [WarpWords]) {
    todo!()
}
