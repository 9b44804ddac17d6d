//! Matrix products, and the loads and stores of their tiles. Whole warps must run them (W5).

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{dispatch, u16x32};
use warpsift_arith::{CHUNK_LANES, Chunk};
use warpsift_ir::address::SHARED_WINDOW;
use warpsift_ir::*;

use super::flight::Work;
use super::footprint::Footprint;
use super::lanes::Lanes;
use super::order::Kind;
use super::pattern::PatternId;
use super::regions::Reach;
use super::survey::reads_shared_memory;
use super::transfer::four_rows;
use super::worker::Worker;
use super::{Doubt, Proved, doubt_unless};
use crate::bits::{low_bits, ones};
use crate::code::{Pc, plane};
use crate::exec::{multiply_warps, rows_of_warps};

const ROWS: usize = 8;
const ROW_BYTES: usize = 16;
/// Enough for the operands of most products.
const ROWS_AT_FIRST: usize = 1 << 10;
/// The warps that share a queue of products (A8).
pub const WARPS_PER_GROUP: usize = 4;

/// Whole warps of a CTA.
#[derive(Clone, Copy)]
pub struct Warps {
    /// A bit for each.
    indices: u64,
    width: usize,
}

impl Warps {
    #[inline(always)]
    fn lanes(self) -> impl Iterator<Item = Range<usize>> + Clone {
        ones(self.indices).map(move |index| index * self.width..(index + 1) * self.width)
    }

    /// The access to rows of so many tiles, and the lanes that give its addresses.
    pub fn rows(self, pc: Pc, rows: &MatrixRows, tiles: usize) -> (Reach<'_>, Lanes) {
        let mut givers = Lanes::NONE;
        self.lanes().for_each(|warp| givers.insert_in_warp(&warp, low_bits(ROWS * tiles)));
        (Reach { pc, address: &rows.address, bytes: ROW_BYTES, align: ROW_BYTES }, givers)
    }

    /// The first lane and the index of each.
    fn numbered(self) -> impl Iterator<Item = (usize, usize)> + Clone {
        ones(self.indices).map(move |index| (index * self.width, index))
    }
}

/// An 8 by 8 matrix of 16-bit elements, row by row: lane `l` holds word `l`.
type Tile = [u32; 32];

#[inline(always)]
fn transpose<S: Simd>(simd: S, tile: Tile) -> Tile {
    let [top, bottom]: [[u16; 32]; 2] = bytemuck::cast(tile);
    let mut halves = (u16x32::load_array(simd, top), u16x32::load_array(simd, bottom));
    // Each perfect shuffle rotates the six bits of an element's index by one.
    for _ in 0..ROWS.ilog2() {
        halves = halves.0.interleave(halves.1);
    }
    bytemuck::cast([halves.0.to_array(), halves.1.to_array()])
}

impl Worker<'_> {
    pub fn whole_warps(&self, lanes: &Lanes) -> Proved<Warps> {
        let width = self.plan.warp_width;
        doubt_unless(self.plan.warps <= 64, Doubt::Unsupported)?;
        let mut indices = 0;
        for index in 0..self.plan.warps {
            let present = lanes.of_warp(&(index * width..(index + 1) * width));
            doubt_unless(present == 0 || present == low_bits(width), Doubt::Barrier)?;
            indices |= (present & 1) << index;
        }
        Ok(Warps { indices, width })
    }

    pub fn multiply(&mut self, product: &MatrixProduct, lanes: &Lanes) -> Proved {
        let warps = self.whole_warps(lanes)?;
        self.marks.require(plane(product.accumulate), lanes)?;
        let mut accumulating = *lanes;
        let guard = Guard { predicate: plane(product.accumulate), negated: false };
        self.registers.narrow(guard, &mut accumulating.0);
        let mut inputs =
            self.marks.of_any(product.c.iter().map(|&word| plane(word))) & accumulating;
        for input in [&product.a, &product.b] {
            match input {
                MatrixInput::Registers { words, .. } => {
                    inputs = inputs | self.marks.of_any(words.iter().map(|&word| plane(word)));
                }
                MatrixInput::Shared { descriptor, .. } => {
                    descriptor
                        .iter()
                        .try_for_each(|&word| self.marks.require(plane(word), lanes))?;
                }
            }
        }
        if reads_shared_memory(product) {
            self.issue_operand_reads(product, warps, lanes)?;
        }
        let (mut marked, shared) = (Lanes::NONE, &self.shared.bytes[..self.plan.shared_bytes]);
        multiply_warps(self.plan, product, &mut self.registers, warps.numbered(), shared);
        for warp in warps.lanes() {
            if inputs.of_warp(&warp) != 0 {
                marked.insert_in_warp(&warp, low_bits(warp.len()));
            }
        }
        match marked.is_empty() {
            true => product.d.iter().for_each(|&output| self.marks.clear(output, lanes)),
            false => product.d.iter().for_each(|&output| self.marks.assign(output, lanes, &marked)),
        }
        Ok(())
    }

    fn issue_operand_reads(
        &mut self,
        product: &MatrixProduct,
        warps: Warps,
        lanes: &Lanes,
    ) -> Proved {
        let whole = low_bits(WARPS_PER_GROUP);
        let mut groups = (0..64).step_by(WARPS_PER_GROUP).map(|at| warps.indices >> at & whole);
        doubt_unless(groups.all(|group| group == 0 || group == whole), Doubt::Barrier)?;
        let mut rows = Vec::with_capacity(ROWS_AT_FIRST);
        rows_of_warps(product, &self.registers, warps.numbered(), &mut rows);
        let rows = rows.iter().map(|&row| row as usize..row as usize + ROW_BYTES);
        let bytes = Footprint::within(self.plan.shared_bytes, rows).ok_or(Doubt::OutOfBounds)?;
        doubt_unless(self.shared.defined.covers(&bytes), Doubt::Uninitialised)?;
        self.shared.flight.admit_async(&bytes, Kind::Read, lanes)?;
        self.shared.flight.issue(Work::Read(bytes), lanes, Queue::Matrix)
    }

    /// The pattern of an access that only shared memory can take.
    pub fn find_shared(&mut self, reach: Reach, lanes: &Lanes) -> Proved<PatternId> {
        self.require_address(reach.address, lanes)?;
        let is_shared = |lane| self.address_of(reach.address, lane) >> 32 == SHARED_WINDOW.into();
        let is_own = reach.address.space == Space::Shared
            || (self.means_own_shared_memory(reach.address) && lanes.iter().all(is_shared));
        doubt_unless(is_own, Doubt::Unsupported)?;
        Ok(self.shared.find(&reach.request(&self.registers, self.survey, lanes))?.pattern)
    }

    /// The pattern of the lanes that give the addresses of rows.
    fn find_rows(
        &mut self,
        pc: Pc,
        rows: &MatrixRows,
        tiles: usize,
        warps: Warps,
    ) -> Proved<PatternId> {
        doubt_unless(self.plan.warp_width == 32, Doubt::Unsupported)?;
        let (reach, givers) = warps.rows(pc, rows, tiles);
        self.find_shared(reach, &givers)
    }

    pub fn load_matrices(
        &mut self,
        pc: Pc,
        rows: &MatrixRows,
        outputs: &[Reg],
        lanes: &Lanes,
    ) -> Proved {
        let warps = self.whole_warps(lanes)?;
        let id = self.find_rows(pc, rows, outputs.len(), warps)?;
        self.shared.record(id, Kind::Read, true)?;
        self.move_matrices(id, rows.transposed, outputs, warps);
        match self.shared.is_defined(id) {
            true => outputs.iter().for_each(|&output| self.marks.clear(output, lanes)),
            false => outputs.iter().for_each(|&output| self.marks.assign(output, lanes, lanes)),
        }
        Ok(())
    }

    /// From the rows of a pattern to registers.
    pub fn move_matrices(
        &mut self,
        rows: PatternId,
        transposed: bool,
        outputs: &[Reg],
        warps: Warps,
    ) {
        let offsets = bytemuck::cast_slice(&self.shared.patterns.get(rows).places.offsets);
        let (bytes, registers) = (&self.shared.bytes[..], &mut self.registers);
        dispatch!(self.plan.code.level, simd => {
            for (index, &output) in outputs.iter().enumerate() {
                let (words, givers) = (registers.chunks_mut(output), &offsets[ROWS * index..]);
                for warp in warps.lanes() {
                    let top = four_rows(simd, bytes, givers, warp.start).to_array();
                    let bottom = four_rows(simd, bytes, givers, warp.start + 4).to_array();
                    let tile: Tile = bytemuck::cast([top, bottom]);
                    let tile = if transposed { transpose(simd, tile) } else { tile };
                    let tile: [Chunk; 2] = bytemuck::cast(tile);
                    words[warp.start / CHUNK_LANES..][..2].copy_from_slice(&tile);
                }
            }
        });
    }

    pub fn store_matrices(
        &mut self,
        pc: Pc,
        rows: &MatrixRows,
        inputs: &[Operand],
        lanes: &Lanes,
    ) -> Proved {
        inputs.iter().try_for_each(|&input| self.marks.require(plane(input), lanes))?;
        let warps = self.whole_warps(lanes)?;
        let id = self.find_rows(pc, rows, inputs.len(), warps)?;
        self.shared.record_disjoint_write(id, true)?;
        let pattern = self.shared.patterns.get(id);
        for (index, &input) in inputs.iter().enumerate() {
            let words = self.registers.plane(plane(input));
            for warp in warps.lanes() {
                let tile: Tile = std::array::from_fn(|lane| words[warp.start + lane]);
                let tile = if rows.transposed {
                    dispatch!(self.plan.code.level, simd => transpose(simd, tile))
                } else {
                    tile
                };
                let from = bytemuck::cast_slice(&tile).chunks_exact(ROW_BYTES);
                for (giver, from) in (warp.start + ROWS * index..).zip(from) {
                    self.shared.bytes[pattern.places.offset(giver)..][..ROW_BYTES]
                        .copy_from_slice(from);
                }
            }
        }
        Ok(())
    }
}
