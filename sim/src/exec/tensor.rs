//! Where the bytes of a tensor's box lie, in global and in shared memory.

use warpsift_ir::TensorMap;

/// Bytes that are adjacent at both ends of a copy.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Piece {
    /// `None` outside the tensor.
    pub global: Option<u64>,
    pub shared: u32,
    pub bytes: u32,
}

/// Appends the pieces of the box at `coordinates`, whose shared copy starts at offset `shared`.
pub fn box_pieces(_map: &TensorMap, _coordinates: &[i32], _shared: u32, _pieces: &mut Vec<Piece>) {
    todo!()
}

/// What a load puts in a piece that lies outside the tensor.
pub fn fill_outside(_map: &TensorMap, _bytes: &mut [u8]) {
    todo!()
}
