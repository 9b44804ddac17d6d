//! The rare products that must be summed term by term: where a scaled factor could overflow though
//! its product does not, and where a sparse factor's zeros could meet an infinity or a NaN.

use warpsift_arith::Slab;

use super::cells::words;
use super::description::Product;
use super::{Cells, QUARTER};
use crate::exec::are_finite;

impl Product {
    /// The sums of a quarter, by column, or `None` if the usual way gives them. The factors are not
    /// yet scaled, and the quarter's columns of `b` start at `first`. `kept` has, for each `k`, the
    /// lanes in which a sparse `a` has an element.
    pub(super) fn sum_one_by_one(
        &self,
        (quarter, first): (usize, usize),
        [a, b]: [&[Slab]; 2],
        kept: &[u32],
        cells: &Cells,
    ) -> Option<Vec<[f64; QUARTER]>> {
        let (rows, groups) = ((quarter, self.group_of(quarter)), self.columns().div_ceil(QUARTER));
        let could_overflow = self.scales.is_some_and(|it| {
            it.has_huge(it.a, cells, rows)
                || (0..groups).any(|group| it.has_huge(it.b, cells, (quarter, group)))
        });
        let is_sparse = self.metadata.is_some();
        let could_skip_infinity = is_sparse && self.sums.is_float() && !are_finite(b);
        if !could_overflow && !could_skip_infinity {
            return None;
        }
        let ones = || vec![[1.0; QUARTER]];
        let of_rows = self.scales.map_or_else(ones, |it| it.values(it.a, cells, rows));
        let element = |slab: &Slab, lane: usize| f64::from(f32::from_bits(words(slab)[lane]));
        let of_column = |column: usize| {
            let group = (quarter, column / QUARTER);
            let of_columns = self.scales.map_or_else(ones, |it| it.values(it.b, cells, group));
            let b = &b[(first + column) / QUARTER * a.len()..];
            std::array::from_fn(|lane| {
                let term = |k: usize| {
                    let block = k * of_rows.len() / a.len();
                    let scales = [of_rows[block][lane], of_columns[block][column % QUARTER]];
                    let [left, right] = scales.map(f64::from);
                    element(&a[k], lane) * left * element(&b[k], (first + column) % QUARTER) * right
                };
                (0..a.len()).filter(|&k| !is_sparse || kept[k] >> lane & 1 == 1).map(term).sum()
            })
        };
        Some((0..self.columns()).map(of_column).collect())
    }
}
