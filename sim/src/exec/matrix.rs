//! Tile products: their operands come from registers by way of a layout, or from shared memory by
//! way of a descriptor.
//!
//! Who may read that memory, and when, is not decided here.

use std::cell::RefCell;

use warpsift_arith::{Factor, Level, MOST_WARPS, SLAB_LANES, Slab, Sums, Workspace, widen};
use warpsift_ir::{MatrixInput, MatrixProduct, Reg, SparseForm};

use super::Registers;
use super::multipliers::Multipliers;
use super::shared_operands::{SharedTile, Side, fetch};
use super::skipping::{are_finite, sum_kept, write_sums};
use super::sparse::expand;
use crate::code::plane;
use crate::plan::Plan;

/// A warp's first lane in its registers, and its index in the CTA.
type Warp = (usize, usize);

#[derive(Default)]
struct Scratch {
    multipliers: Multipliers,
    workspace: Workspace,
    /// The slabs of `a`, `b`, `c` and `d` that are in registers.
    listed: [Vec<usize>; 4],
    /// The rows of `a` and `b` that are in shared memory, and what they hold.
    rows: [Vec<u32>; 2],
    fetched: [Vec<Slab>; 2],
    /// A sparse `a`, with its zeros.
    expanded: Vec<Slab>,
    /// For each warp in turn: the places of a sparse `a` that take part.
    kept: Vec<bool>,
}

thread_local! {
    static SCRATCH: RefCell<Scratch> = RefCell::default();
}

/// Appends the offsets of the 16-byte rows of shared memory that a warp's product reads.
/// `first_lane` is that warp's first lane in `registers`, and `warp` its index in the CTA.
pub fn operand_rows(
    product: &MatrixProduct,
    registers: &Registers,
    first_lane: usize,
    warp: usize,
    rows: &mut Vec<u32>,
) {
    let tile = |side| SharedTile::of(product, side, registers, (first_lane, warp));
    [Side::A, Side::B].into_iter().filter_map(tile).for_each(|tile| tile.rows(rows));
}

/// Computes one warp's product. Rows that lie outside `shared` read as zero. Returns whether the
/// metadata of a sparse one is valid.
pub fn multiply(
    plan: &Plan,
    product: &MatrixProduct,
    registers: &mut Registers,
    first_lane: usize,
    warp: usize,
    shared: &[u8],
) -> bool {
    multiply_warps(plan, product, registers, [(first_lane, warp)].into_iter(), shared)
}

/// [`multiply`] for several warps, which is faster: above all, they share the work on one `b`.
pub fn multiply_warps(
    plan: &Plan,
    product: &MatrixProduct,
    registers: &mut Registers,
    mut warps: impl Iterator<Item = Warp> + Clone,
    shared: &[u8],
) -> bool {
    SCRATCH.with_borrow_mut(|scratch| {
        if plan.warp_width >= SLAB_LANES {
            return scratch.multiply(plan, product, registers, &mut warps, shared);
        }
        let mut is_valid = true;
        for (first_lane, warp) in warps {
            let lanes = first_lane..first_lane + plan.warp_width;
            let mut padded = registers.padded_to_slab(lanes.clone());
            is_valid &=
                scratch.multiply(plan, product, &mut padded, &mut [(0, warp)].into_iter(), shared);
            for &reg in &product.d {
                let result = &padded.plane(reg)[..lanes.len()];
                registers.plane_mut(reg)[lanes.clone()].copy_from_slice(result);
            }
        }
        is_valid
    })
}

impl Scratch {
    /// Each warp starts a slab.
    #[inline]
    fn multiply(
        &mut self,
        plan: &Plan,
        product: &MatrixProduct,
        registers: &mut Registers,
        warps: &mut impl Iterator<Item = Warp>,
        shared: &[u8],
    ) -> bool {
        let Scratch { multipliers, workspace, listed: [a, b, c, d], rows, fetched, expanded, kept } =
            self;
        let multiplier = multipliers.get(product, plan.code.level);
        let lister = Lister { registers, parts: plan.warp_width.div_ceil(SLAB_LANES) };
        lister.list(a, product.a.words(), plane);
        lister.list(b, product.b.words(), plane);
        lister.list(c, &product.c, plane);
        lister.list(d, &product.d, |reg| reg);

        let (mut next, mut is_valid) = (warps.next(), true);
        while let Some(first) = next {
            // Warps go together as long as they agree on this predicate and on `b`.
            let predicates = registers.plane(plane(product.accumulate));
            let adds = |(lane, _): Warp| predicates[lane] != 0;
            let tile = |side, warp| SharedTile::of(product, side, registers, warp);
            let (c, b_tile) = (adds(first).then_some(&c[..]), tile(Side::B, first));
            let (mut starts, mut count) = ([0; MOST_WARPS], 0);
            rows.iter_mut().for_each(Vec::clear);
            b_tile.inspect(|tile| tile.rows(&mut rows[1]));
            while let Some(warp) = next
                && count < MOST_WARPS
                && adds(warp) == c.is_some()
                && b_tile.is_none_or(|common| tile(Side::B, warp) == Some(common))
            {
                tile(Side::A, warp).inspect(|tile| tile.rows(&mut rows[0]));
                (starts[count], count, next) = (warp.0 / SLAB_LANES, count + 1, warps.next());
            }
            let mut factors = [Factor::Listed(a), Factor::Listed(b)];
            for ((factor, rows), room) in factors.iter_mut().zip(&*rows).zip(&mut *fetched) {
                if !rows.is_empty() {
                    *factor = Factor::Fetched(fetch(shared, rows, room));
                }
            }
            let (starts, mut exact) = (&starts[..count], Vec::new());
            if product.sparsity.is_some() {
                is_valid &= expand_warps(product, registers, starts, factors[0], expanded, kept);
                if product.is_compressed() {
                    factors[0] = Factor::Fetched(expanded);
                }
                let sums = Sums { file: registers.slabs_mut(), warps: starts, c, d };
                exact = sum_past_infinities(plan.code.level, product, factors, sums, kept);
            }
            let sums = Sums { file: registers.slabs_mut(), warps: starts, c, d };
            multiplier.multiply(workspace, factors, sums);
            for (start, sums) in exact {
                write_sums(product, &sums, registers, start * SLAB_LANES);
            }
        }
        is_valid
    }
}

/// `starts` are the warps' first slabs. Returns whether their metadata is valid.
#[inline(never)]
fn expand_warps(
    product: &MatrixProduct,
    registers: &Registers,
    starts: &[usize],
    stored: Factor,
    dense: &mut Vec<Slab>,
    kept: &mut Vec<bool>,
) -> bool {
    let Some(sparsity) = product.sparsity else { return true };
    let layout = match product.a {
        MatrixInput::Registers { ref layout, .. } => layout.clone(),
        MatrixInput::Shared { k_major, .. } => {
            SharedTile::layout(product, Side::A, product.k / 2, k_major)
        }
    };
    dense.clear();
    kept.clear();
    kept.resize(starts.len() * product.m * product.k, false);
    let mut is_valid = true;
    for (index, kept) in kept.chunks_mut(product.m * product.k).enumerate() {
        let of_warp = |word| &registers.plane(plane(word))[starts[index] * SLAB_LANES..];
        let metadata = of_warp(sparsity.metadata);
        let SparseForm::Compressed { selector, valid } = sparsity.form else {
            for (entry, &place) in layout.indices.iter().enumerate() {
                let (lane, item) = (entry / layout.per_lane, entry % layout.per_lane);
                kept[usize::from(place)] = metadata[lane] >> item & 1 == 1;
            }
            continue;
        };
        let word = |lane: usize, word: usize| match stored {
            Factor::Listed(_) => of_warp(product.a.words()[word])[lane],
            Factor::Fetched(all) => {
                bytemuck::cast_slice(&all[index * all.len() / starts.len() + word])[lane]
            }
        };
        is_valid &= expand(product, (selector, valid), &layout, word, metadata, dense, kept);
    }
    is_valid
}

/// The first slab and the `d` of each warp whose sparse product meets an infinity or a NaN in `b`.
#[inline(never)]
fn sum_past_infinities(
    level: Level,
    product: &MatrixProduct,
    factors: [Factor; 2],
    Sums { file, warps, c, .. }: Sums,
    kept: &[bool],
) -> Vec<(usize, Vec<f32>)> {
    let (mut exact, mut wide) = (Vec::new(), Vec::new());
    for (index, &start) in warps.iter().enumerate().filter(|_| product.b_type.is_float()) {
        let listed = |slabs: &[usize]| Vec::from_iter(slabs.iter().map(|it| file[start + it]));
        let b = match factors[1] {
            Factor::Listed(slabs) => &listed(slabs)[..],
            // The warps share it.
            Factor::Fetched(_) if index > 0 && exact.is_empty() => break,
            Factor::Fetched(all) => all,
        };
        widen(level, product.b_type, b, &mut wide);
        if !are_finite(&wide) {
            let a = match factors[0] {
                Factor::Listed(slabs) => &listed(slabs)[..],
                Factor::Fetched(all) => {
                    &all[index * all.len() / warps.len()..][..all.len() / warps.len()]
                }
            };
            let kept = &kept[index * product.m * product.k..];
            exact.push((start, sum_kept(level, product, [a, b], c.map(listed).as_deref(), kept)));
        }
    }
    exact
}

struct Lister<'a> {
    registers: &'a Registers,
    /// The slabs of a warp.
    parts: usize,
}

impl Lister<'_> {
    #[inline(always)]
    fn list<T: Copy>(&self, slabs: &mut Vec<usize>, words: &[T], reg: impl Fn(T) -> Reg) {
        slabs.clear();
        for part in 0..self.parts {
            slabs.extend(words.iter().map(|&word| self.registers.first_slab(reg(word)) + part));
        }
    }
}
