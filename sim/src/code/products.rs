//! The registers of asynchronous matrix products (A8).

use warpsift_ir::{MatrixInput, Op, Reg};

use super::graph::{asynchronous_product, register};

/// The accumulator and the left operand of an asynchronous product.
pub fn held_registers(op: &Op) -> impl Iterator<Item = Reg> {
    asynchronous_product(op).into_iter().flat_map(|product| {
        let left = match &product.a {
            MatrixInput::Registers { words, .. } => &words[..],
            MatrixInput::Shared { .. } => &[],
        };
        left.iter().filter_map(|&word| register(word)).chain(product.d.iter().copied())
    })
}
