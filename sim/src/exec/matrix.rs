//! Tile products: their operands come from registers by way of a layout, or from shared memory by
//! way of a descriptor.
//!
//! Who may read that memory, and when, is not decided here.

use std::cell::RefCell;

use warpsift_arith::{Factor, MOST_WARPS, SLAB_LANES, Slab, Sums, Workspace};
use warpsift_ir::{MatrixInput, MatrixProduct, Reg};

use super::Registers;
use super::multipliers::Multipliers;
use super::shared_operands::{SharedTile, Side, fetch};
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

/// Computes one warp's product. Rows that lie outside `shared` read as zero.
pub fn multiply(
    plan: &Plan,
    product: &MatrixProduct,
    registers: &mut Registers,
    first_lane: usize,
    warp: usize,
    shared: &[u8],
) {
    multiply_warps(plan, product, registers, [(first_lane, warp)].into_iter(), shared);
}

/// [`multiply`] for several warps, which is faster: above all, they share the work on one `b`.
pub fn multiply_warps(
    plan: &Plan,
    product: &MatrixProduct,
    registers: &mut Registers,
    mut warps: impl Iterator<Item = Warp> + Clone,
    shared: &[u8],
) {
    SCRATCH.with_borrow_mut(|scratch| {
        if plan.warp_width >= SLAB_LANES {
            return scratch.multiply(plan, product, registers, &mut warps, shared);
        }
        for (first_lane, warp) in warps {
            let lanes = first_lane..first_lane + plan.warp_width;
            let mut padded = registers.padded_to_slab(lanes.clone());
            scratch.multiply(plan, product, &mut padded, &mut [(0, warp)].into_iter(), shared);
            for &reg in &product.d {
                let result = &padded.plane(reg)[..lanes.len()];
                registers.plane_mut(reg)[lanes.clone()].copy_from_slice(result);
            }
        }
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
    ) {
        let Scratch { multipliers, workspace, listed: [a, b, c, d], rows, fetched, expanded } =
            self;
        let multiplier = multipliers.get(product, plan.code.level);
        let lister = Lister { registers, parts: plan.warp_width.div_ceil(SLAB_LANES) };
        lister.list(a, product.a.words(), plane);
        lister.list(b, product.b.words(), plane);
        lister.list(c, &product.c, plane);
        lister.list(d, &product.d, |reg| reg);

        let mut next = warps.next();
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
            if product.sparsity.is_some() {
                expand_warps(product, registers, &starts[..count], factors[0], expanded);
                factors[0] = Factor::Fetched(expanded);
            }
            let sums = Sums { file: registers.slabs_mut(), warps: &starts[..count], c, d };
            multiplier.multiply(workspace, factors, sums);
        }
    }
}

/// `starts` are the warps' first slabs.
#[inline(never)]
fn expand_warps(
    product: &MatrixProduct,
    registers: &Registers,
    starts: &[usize],
    stored: Factor,
    dense: &mut Vec<Slab>,
) {
    let Some(sparsity) = product.sparsity else { return };
    let layout = match product.a {
        MatrixInput::Registers { ref layout, .. } => layout.clone(),
        MatrixInput::Shared { k_major, .. } => {
            SharedTile::layout(product, Side::A, product.k / 2, k_major)
        }
    };
    dense.clear();
    for (index, start) in starts.iter().enumerate() {
        let of_warp = |word| &registers.plane(plane(word))[start * SLAB_LANES..];
        let word = |lane: usize, word: usize| match stored {
            Factor::Listed(_) => of_warp(product.a.words()[word])[lane],
            Factor::Fetched(all) => {
                bytemuck::cast_slice(&all[index * all.len() / starts.len() + word])[lane]
            }
        };
        expand(product, sparsity, &layout, word, of_warp(sparsity.metadata), dense);
    }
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
