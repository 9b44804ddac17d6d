//! Resolves each kind of product once.

use std::hash::{Hash, Hasher};
use std::mem::{Discriminant, discriminant};

use hashbrown::HashMap;
use warpsift_arith::{Level, Multiplier};
use warpsift_ir::{Layout, MatrixInput, MatrixProduct, Type};

use super::shared_operands::{SharedTile, Side};

/// Past this many, the cache starts again.
const MAX_CACHED: usize = 4096;

/// Each keeps its product, so that the addresses of its layouts are not reused.
#[derive(Default)]
pub struct Multipliers(HashMap<Kind, (Multiplier, MatrixProduct)>);

impl Multipliers {
    #[inline]
    pub fn get(&mut self, product: &MatrixProduct, level: Level) -> &Multiplier {
        if self.0.len() > MAX_CACHED {
            self.0.clear();
        }
        let resolve = || {
            let [a, b] = dense_layouts(product);
            (Multiplier::new(product, [&a, &b], level), product.clone())
        };
        &self.0.entry(Kind::of(product, level)).or_insert_with(resolve).0
    }
}

/// Of `a` and `b`, once they have been fetched and expanded.
pub fn dense_layouts(product: &MatrixProduct) -> [Layout; 2] {
    [Side::A, Side::B].map(|side| match side.input(product) {
        _ if side.stored_k(product) != product.k => {
            SharedTile::layout(product, side, product.k, true)
        }
        MatrixInput::Registers { layout, .. } => layout.clone(),
        &MatrixInput::Shared { k_major, .. } => {
            SharedTile::layout(product, side, product.k, k_major)
        }
    })
}

/// All that a [`Multiplier`] depends on.
#[derive(PartialEq, Eq)]
struct Kind {
    /// By their addresses. A factor in shared memory has its major here instead.
    layouts: [usize; 4],
    shape: [usize; 3],
    types: [Type; 4],
    modes: [bool; 3],
    level: Discriminant<Level>,
}

impl Kind {
    #[inline]
    fn of(product: &MatrixProduct, level: Level) -> Self {
        let address = |layout: &Layout| layout.indices.as_ptr().addr();
        let factor = |input: &MatrixInput| match input {
            MatrixInput::Registers { layout, .. } => address(layout),
            &MatrixInput::Shared { k_major, .. } => k_major.into(),
        };
        let (c, d) = (address(&product.c_layout), address(&product.d_layout));
        Kind {
            layouts: [factor(&product.a), factor(&product.b), c, d],
            shape: [product.m, product.n, product.k],
            types: [product.a_type, product.b_type, product.c_type, product.d_type],
            modes: [product.negate_product, product.saturate, product.is_compressed()],
            level: discriminant(&level),
        }
    }
}

/// Few kinds share the layouts of both `a` and `d`.
impl Hash for Kind {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.layouts[0], self.layouts[3]).hash(state);
    }
}
