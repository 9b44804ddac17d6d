//! The values of a product, a quarter of the lanes at a time.
//!
//! Factors are widened to the type of the sums, with a slab for each `k` and each 32 rows or
//! columns. Their scales go into them, and a sparse one gets its zeros.

use std::cell::RefCell;

use warpsift_arith::{Level, Slab, add_products, evaluate, widen};
use warpsift_ir::{Arith, FloatMode, Nibbles, Type};

use super::cells::{lanes_undefined, slabs_of, words, words_mut};
use super::description::{Left, Product};
use super::scales::scale;
use super::{Cells, Flaw, QUARTER, QUARTERS, SharedBytes, misuse_unless};
use crate::bits::ones;
use crate::exec::{BAD_METADATA, Chunking, bits_of_sum};

#[derive(Default)]
struct Scratch {
    packed: [Vec<Slab>; 2],
    a: Vec<Slab>,
    b: Vec<Slab>,
    /// A sparse `a` as it is stored, `b` with its scales, and sums that cannot be made in place.
    stored: Vec<Slab>,
    scaled: Vec<Slab>,
    sums: Vec<Slab>,
    /// For each `k`, the lanes in which a sparse `a` has an element.
    kept: Vec<u32>,
    has_bad_metadata: bool,
}

thread_local! {
static SCRATCH: RefCell<Scratch> = RefCell::default();
}

/// The lanes and the columns of a quarter whose sums depend on something uninitialised.
#[derive(Clone, Copy)]
struct Tainted {
    lanes: u32,
    columns: [u32; 8],
}

fn convert(from: Type, to: Type, bits: u32) -> u32 {
    evaluate(Arith::Convert { from, to, mode: FloatMode::default() }, &[bits]).map_or(0, |it| it[0])
}

impl Product {
    pub fn perform(
        &self,
        level: Level,
        shared: &[SharedBytes],
        half: usize,
        cells: &mut Cells,
    ) -> Result<(), Flaw> {
        SCRATCH.with_borrow_mut(|scratch| {
            scratch.has_bad_metadata = false;
            let columns = self.fetch_b(level, shared, scratch);
            let mut rows = [0; QUARTERS];
            if let Left::Shared(tile) = self.a {
                let place = |row: u32| match self.d.half_from {
                    Some(first) => row as usize / 16 * QUARTER + first + row as usize % 16,
                    None => row as usize,
                };
                scratch.packed[0].resize(QUARTERS * self.row_words, Slab::default());
                tile.gather(&shared[half], place, &mut scratch.packed[0], &mut rows);
            }
            for quarter in 0..QUARTERS {
                let lanes =
                    rows[self.group_of(quarter)] | self.fetch_a(level, quarter, cells, scratch);
                let mut tainted = Tainted { lanes, columns };
                let first = quarter / (QUARTERS / self.d.parts) * self.columns();
                let factors = [&scratch.a[..], &scratch.b];
                let exact = self.sum_one_by_one((quarter, first), factors, &scratch.kept, cells);
                let first = self.apply_scales(quarter, first, cells, scratch, &mut tainted);
                let written = self.d.lanes[half][quarter];
                self.add_up(level, (quarter, written), first, exact, cells, scratch);
                self.mark((quarter, written), first, tainted, cells);
            }
            misuse_unless(!scratch.has_bad_metadata, BAD_METADATA)
        })
    }

    /// Returns its columns that hold anything uninitialised.
    fn fetch_b(&self, level: Level, shared: &[SharedBytes], scratch: &mut Scratch) -> [u32; 8] {
        let (packed, n, mut undefined) = (&mut scratch.packed[1], self.n as usize, [0; 8]);
        packed.resize(n.div_ceil(QUARTER) * self.b.words_in_row(), Slab::default());
        for (first, shared) in (0..).step_by(n / shared.len()).zip(shared) {
            self.b.gather(shared, |column| first + column as usize, packed, &mut undefined);
        }
        for ((group, zeroed), undefined) in
            packed.chunks_mut(self.b.words_in_row()).zip(self.zeroed).zip(&mut undefined)
        {
            *undefined &= !zeroed;
            ones(zeroed)
                .for_each(|lane| group.iter_mut().for_each(|slab| words_mut(slab)[lane] = 0));
        }
        widen(level, self.types[1], packed, &mut scratch.b);
        undefined
    }

    /// Returns the lanes for which it has read anything uninitialised from tensor memory.
    fn fetch_a(&self, level: Level, quarter: usize, cells: &Cells, scratch: &mut Scratch) -> u32 {
        let (packed, mut undefined) = match self.a {
            Left::Shared(_) => {
                (&scratch.packed[0][self.group_of(quarter) * self.row_words..][..self.row_words], 0)
            }
            Left::Tensor(column) => {
                let slabs = slabs_of(quarter, column, self.row_words);
                let mut packed = &cells.slabs[slabs.clone()];
                if self.a_bits < 8 {
                    let bits = if self.a_bits == 6 { 0x3f3f_3f3f } else { 0x3c3c_3c3c };
                    let moved = &mut scratch.packed[0];
                    packed.clone_into(moved);
                    moved.iter_mut().flat_map(words_mut).for_each(|it| *it &= bits);
                    packed = moved;
                }
                (packed, lanes_undefined(&cells.undefined[slabs]))
            }
        };
        widen(level, self.types[0], packed, &mut scratch.a);
        if self.negates {
            scratch.a.iter_mut().for_each(|slab| scale(slab, &[-1.0; QUARTER]));
        }
        if let Some(column) = self.metadata {
            std::mem::swap(&mut scratch.a, &mut scratch.stored);
            let first = slabs_of(quarter, column, 1).start;
            undefined |= self.expand((cells, first), scratch);
        }
        undefined
    }

    /// Puts the elements of a sparse factor where its metadata says, which starts at this slab (T30).
    fn expand(&self, (cells, first): (&Cells, usize), scratch: &mut Scratch) -> u32 {
        let Scratch { stored, a: dense, kept, has_bad_metadata, .. } = scratch;
        let valid =
            if self.types[0] == Type::Tf32 { Nibbles::OF_TF32 } else { Nibbles::IN_TENSOR_MEMORY };
        let (chunking, mut undefined) = (Chunking::of(self.types[0]), 0);
        dense.clear();
        dense.resize(2 * stored.len(), Slab::default());
        kept.clear();
        kept.resize(dense.len(), 0);
        for (column, slab) in stored.iter().enumerate() {
            let chunk = chunking.chunk_of(column);
            for (row, &element) in words(slab).iter().enumerate() {
                let (lane, bit) = match self.metadata_columns() {
                    1 => {
                        (row / 16 * 16 + chunk / 4 * 8 + row % 8, row / 8 % 2 * 16 + chunk % 4 * 4)
                    }
                    _ => (row, 4 * chunk),
                };
                let (slab, bit) = (first + bit / 32, bit % 32);
                let nibble = words(&cells.slabs[slab])[lane] >> bit;
                let (k, is_undefined) = (
                    chunking.dense_column(column, nibble),
                    cells.undefined[slab][bit / 8] >> lane & 1,
                );
                words_mut(&mut dense[k])[row] = element;
                kept[k] |= 1 << row;
                undefined |= is_undefined << row;
                *has_bad_metadata |= !valid.has(nibble) && element << 1 != 0 && is_undefined == 0;
            }
        }
        undefined
    }

    /// The quarter's columns of `b` start at `first`. Returns where they do once scaled (T29).
    fn apply_scales(
        &self,
        quarter: usize,
        first: usize,
        cells: &Cells,
        scratch: &mut Scratch,
        tainted: &mut Tainted,
    ) -> usize {
        let Some(scales) = self.scales else { return first };
        tainted.lanes |=
            scales.apply(scales.a, cells, (quarter, self.group_of(quarter)), &mut scratch.a);

        let (k, groups) = (scratch.a.len(), self.columns().div_ceil(QUARTER));
        let Scratch { b: whole, scaled, .. } = scratch;
        scaled.clear();
        if first.is_multiple_of(QUARTER) {
            scaled.extend_from_slice(&whole[first / QUARTER * k..][..groups * k]);
        } else {
            scaled.resize(groups * k, Slab::default());
            for (column, at) in
                (0..self.columns()).flat_map(|column| (0..k).map(move |at| (column, at)))
            {
                let from =
                    words(&whole[(first + column) / QUARTER * k + at])[(first + column) % QUARTER];
                words_mut(&mut scaled[column / QUARTER * k + at])[column % QUARTER] = from;
            }
        }
        let whole = std::mem::take(&mut tainted.columns);
        for group in 0..groups {
            let (at, shift) = (first / QUARTER + group, first % QUARTER);
            let pair =
                u64::from(whole[at]) | u64::from(*whole.get(at + 1).unwrap_or(&0)) << QUARTER;
            tainted.columns[group] = (pair >> shift) as u32
                | scales.apply(scales.b, cells, (quarter, group), &mut scaled[group * k..][..k]);
        }
        0
    }

    fn add_up(
        &self,
        level: Level,
        (quarter, lanes): (usize, u32),
        first: usize,
        exact: Option<Vec<[f64; QUARTER]>>,
        cells: &mut Cells,
        scratch: &mut Scratch,
    ) {
        let factors =
            [&scratch.a[..], if self.scales.is_some() { &scratch.scaled } else { &scratch.b }];
        let d = &mut cells.slabs[slabs_of(quarter, self.d.column, self.columns())];
        let (is_float, of_halves) = (self.sums.is_float(), self.sums == Type::F16);
        if lanes == u32::MAX
            && !of_halves
            && !self.saturates
            && self.halvings == 0
            && exact.is_none()
        {
            return add_products(level, is_float, factors, first, self.accumulates, d);
        }
        let sums = &mut scratch.sums;
        sums.clear();
        sums.extend_from_slice(d);
        if of_halves {
            let all = sums.iter_mut().flat_map(words_mut);
            all.for_each(|word| *word = convert(Type::F16, Type::F32, *word & 0xffff));
        }
        if self.halvings > 0 {
            sums.iter_mut()
                .for_each(|slab| scale(slab, &[0.5f32.powi(self.halvings.into()); QUARTER]));
        }
        if let Some(exact) = exact {
            for (sum, &terms) in sums.iter_mut().flat_map(words_mut).zip(exact.as_flattened()) {
                let old = if self.accumulates { f32::from_bits(*sum) } else { 0.0 };
                *sum = bits_of_sum((f64::from(old) + terms) as f32);
            }
        } else {
            // A saturating product is summed from zero, and added last.
            add_products(
                level,
                is_float,
                factors,
                first,
                self.accumulates && !self.saturates,
                sums,
            );
        }
        for (d, sums) in d.iter_mut().map(words_mut).zip(sums.iter().map(words)) {
            for lane in ones(lanes) {
                d[lane] = match sums[lane] {
                    sum if of_halves => convert(Type::F32, Type::F16, sum),
                    sum if self.saturates && self.accumulates => {
                        sum.cast_signed().saturating_add(d[lane].cast_signed()).cast_unsigned()
                    }
                    sum => sum,
                };
            }
        }
    }

    fn mark(
        &self,
        (quarter, lanes): (usize, u32),
        first: usize,
        tainted: Tainted,
        cells: &mut Cells,
    ) {
        let (slabs, size) = (slabs_of(quarter, self.d.column, self.columns()), self.sums.bytes());
        let cells = &mut cells.undefined[slabs];
        if tainted.lanes == 0
            && tainted.columns == [0; 8]
            && size == 4
            && lanes_undefined(cells) & lanes == 0
        {
            return;
        }
        for (column, bytes) in (first..).zip(cells) {
            let old =
                if self.accumulates { bytes[..size].iter().fold(0, |all, it| all | it) } else { 0 };
            let is_tainted = tainted.columns[column / QUARTER] >> (column % QUARTER) & 1 == 1;
            let new = if is_tainted { u32::MAX } else { tainted.lanes | old };
            for (byte, undefined) in bytes.iter_mut().enumerate() {
                *undefined = *undefined & !lanes | if byte < size { new & lanes } else { lanes };
            }
        }
    }
}
