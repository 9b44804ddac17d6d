use warpsift_arith::{Level, Multiplier, Tile, Tiles};
use warpsift_ir::{Layout, MatrixInput, MatrixProduct, Operand, Type};

use crate::inputs::{Values, levels};

fn product([m, n, k]: [usize; 3], input: Type, sum: Type) -> MatrixProduct {
    let layout = Layout { per_lane: 0, indices: [].into() };
    let operand = MatrixInput::Registers { words: Default::default(), layout: layout.clone() };
    MatrixProduct {
        m,
        n,
        k,
        a: operand.clone(),
        a_type: input,
        b: operand,
        b_type: input,
        c: Default::default(),
        c_type: sum,
        c_layout: layout.clone(),
        accumulate: Operand::Constant(1),
        d: Default::default(),
        d_type: sum,
        d_layout: layout,
        negate_product: false,
        saturate: false,
    }
}

/// Every word of the result, with every operand filled from `word`.
fn multiply(product: &MatrixProduct, level: Level, mut word: impl FnMut() -> u32) -> Vec<u32> {
    let (mut tiles, multiplier) = (Tiles::default(), Multiplier::new(product, level));
    for tile in [Tile::A, Tile::B, Tile::Sums] {
        (0..2).for_each(|half| tiles.words(tile, half)[..512].fill_with(&mut word));
        multiplier.prepare(&mut tiles, tile);
    }
    multiplier.multiply(&mut tiles);
    let half = |half| tiles.words(Tile::Sums, half)[..product.m * product.n].to_vec();
    (0..product.d_type.words()).flat_map(half).collect()
}

#[test]
fn inexact_products_are_the_same_at_every_level() {
    use Type::*;
    let types = [(F16, F16), (Bf16, F32), (Tf32, F32), (E4m3Fnuz, F32), (F64, F64), (I4, I32)];
    for shape in [[16, 24, 4], [8, 8, 16], [4, 4, 4]] {
        for (input, sum) in types {
            let at = |level| {
                let mut values = Values::new();
                multiply(&product(shape, input, sum), level, || values.word())
            };
            let baseline = at(Level::baseline());
            assert!(levels().into_iter().all(|level| at(level) == baseline), "{shape:?} {input:?}");
        }
    }
}

#[test]
fn an_integer_sum_wraps_unless_it_saturates() {
    let (wrapping, near_limit) = (product([8, 8, 16], Type::I8, Type::I32), 0x7fff_ff7f);
    let saturating = MatrixProduct { saturate: true, ..wrapping.clone() };
    let negated = MatrixProduct { negate_product: true, ..saturating.clone() };
    let sums = |product| multiply(&product, Level::new(), || near_limit);
    assert_eq!(sums(wrapping), [near_limit + 16 * 127 * 127; 64]);
    assert_eq!(sums(saturating), [i32::MAX as u32; 64]);
    assert_eq!(sums(negated), [near_limit - 16 * 127 * 127; 64]);
}
