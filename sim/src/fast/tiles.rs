//! Matrix products, and the loads and stores of their tiles. Whole warps must run them (W5).

use std::ops::Range;
use std::sync::Arc;

use fearless_simd::prelude::*;
use fearless_simd::{dispatch, u16x32};
use hashbrown::HashMap;
use warpsift_arith::{CHUNK_LANES, Chunk};
use warpsift_ir::*;

use super::epochs::Kind;
use super::footprint::Footprint;
use super::global::Buffers;
use super::lanes::Lanes;
use super::pattern::PatternId;
use super::pending::Entry;
use super::regions::Reach;
use super::transfer::four_rows;
use super::{Cluster, Doubt, Proved, doubt_unless};
use crate::bits::{low_bits, ones};
use crate::code::{Pc, plane};
use crate::exec::{SharedTile, Side, multiply_warps};
use crate::incident::{Actor, Traits};
use crate::order::{Agent, Epoch};
use crate::sync::WARPGROUP;

const ROWS: usize = 8;
const ROW_BYTES: usize = 16;
/// A kernel has a few descriptors for each stage of its pipeline.
const MOST_FOOTPRINTS: usize = 1 << 10;

/// What is known of the products that read shared memory.
#[derive(Default)]
pub struct OperandCache {
    /// By step, factor and the words of its descriptor: the bytes that a warpgroup reads.
    footprints: HashMap<(Pc, bool, [u32; 2]), Arc<Footprint>>,
    /// By step: another that touches its registers while it may be under way (A7).
    touchers: HashMap<Pc, Option<Pc>>,
}

/// Whole warps of a CTA.
#[derive(Clone, Copy)]
pub struct Warps {
    /// A bit for each.
    indices: u64,
    width: usize,
}

impl Warps {
    #[inline(always)]
    pub fn lanes(self) -> impl Iterator<Item = Range<usize>> + Clone {
        ones(self.indices).map(move |index| index * self.width..(index + 1) * self.width)
    }

    /// The access to rows of so many tiles, and the lanes that give its addresses.
    pub fn rows(self, pc: Pc, rows: &MatrixRows, tiles: usize) -> (Reach<'_>, Lanes) {
        let mut givers = Lanes::NONE;
        self.lanes().for_each(|warp| givers.insert_in_warp(&warp, low_bits(ROWS * tiles)));
        (Reach::new(pc, &rows.address, ROW_BYTES, ROW_BYTES), givers)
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

impl Cluster<'_> {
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

    /// The lanes of the groups of so many warps that are all here. The others wait for theirs.
    pub fn gather_warps(&mut self, lanes: &Lanes, count: usize) -> Proved<(Warps, Lanes)> {
        let mut here = self.whole_warps_among(lanes);
        if count > 1 && here != self.cta.live {
            let size = count * self.plan.warp_width;
            for (warp, _) in (self.cta.live - here).by_warp(self.plan.warp_width) {
                let first = warp / count * size;
                here = here - (Lanes::first(first + size) - Lanes::first(first));
            }
        }
        self.block(&(*lanes - here));
        Ok((self.whole_warps(&here)?, here))
    }

    pub fn multiply(&mut self, product: &MatrixProduct, lanes: &Lanes) -> Proved {
        let reads_shared =
            [&product.a, &product.b].iter().any(|it| matches!(it, MatrixInput::Shared { .. }));
        let (warps, ref lanes) =
            self.gather_warps(lanes, if reads_shared { WARPGROUP } else { 1 })?;
        if lanes.is_empty() {
            return Ok(());
        }
        self.cta.marks.require(plane(product.accumulate), lanes);
        let mut accumulating = *lanes;
        let guard = Guard { predicate: plane(product.accumulate), negated: false };
        self.cta.registers.narrow(guard, &mut accumulating.0);
        let mut inputs =
            self.cta.marks.of_any(product.c.iter().map(|&word| plane(word))) & accumulating;
        for input in [&product.a, &product.b] {
            match input {
                MatrixInput::Registers { words, .. } => {
                    inputs = inputs | self.cta.marks.of_any(words.iter().map(|&word| plane(word)));
                }
                MatrixInput::Shared { .. } => {}
            }
        }
        inputs = inputs | self.cta.marks.of_any(product.sparsity.map(|it| plane(it.metadata)));
        if reads_shared {
            self.issue_operand_reads(product, warps)?;
        }
        let (mut marked, shared) =
            (Lanes::NONE, &self.shareds[self.cta.rank].bytes[..self.plan.shared_bytes]);
        let is_valid =
            multiply_warps(self.plan, product, &mut self.cta.registers, warps.numbered(), shared);
        doubt_unless(is_valid, Doubt::Restriction)?;
        for warp in warps.lanes() {
            if inputs.of_warp(&warp) != 0 {
                marked.insert_in_warp(&warp, low_bits(warp.len()));
            }
        }
        match marked.is_empty() {
            true => product.d.iter().for_each(|&output| self.cta.marks.clear(output, lanes)),
            false => {
                product.d.iter().for_each(|&output| self.cta.marks.assign(output, lanes, &marked))
            }
        }
        Ok(())
    }

    /// Each warpgroup's reads stand as one, by its first warp, since one wait ends them all (A8).
    fn issue_operand_reads(&mut self, product: &MatrixProduct, warps: Warps) -> Proved {
        let (pc, rank, width) = (self.pc, self.cta.rank, warps.width);
        for first in ones(warps.indices).step_by(WARPGROUP) {
            let group = Warps { indices: low_bits(WARPGROUP) << first, width };
            doubt_unless(
                first % WARPGROUP == 0 && group.indices & !warps.indices == 0,
                Doubt::Barrier,
            )?;
            let lanes = &(Lanes::first((first + WARPGROUP) * width) - Lanes::first(first * width));
            let epoch = Epoch {
                agent: Agent::of_queue(first as u16, Queue::Matrix, false),
                ..self.epoch(lanes)
            };
            for side in [Side::A, Side::B] {
                let Some(bytes) = self.operand_bytes(product, side, group, lanes)? else {
                    continue;
                };
                if !self.shareds[rank].defined.covers(&bytes) {
                    self.doubt(Doubt::Uninitialised);
                }
                let traits = Traits::ASYNCHRONOUS | Traits::ASYNC_PROXY;
                self.judge_pending(rank, &bytes, traits, lanes);
                self.shareds[rank].pending.add_asynchronous(Entry {
                    bytes,
                    pc,
                    traits,
                    epoch,
                    lanes: None,
                });
            }
            ones(group.indices).for_each(|warp| self.cta.queues[warp].issue_product(pc));
            let code = &self.plan.code;
            if let Some(other) = *self
                .operands
                .touchers
                .entry(pc)
                .or_insert_with(|| code.touches_product_registers(pc))
            {
                let actors = [pc, other]
                    .map(|pc| Some(Actor::new(self.setup.topology, self.epoch(lanes), pc)));
                self.note(NoteClass::MatrixRegisters, actors);
            }
        }
        Ok(())
    }

    /// `None` for a factor in registers.
    fn operand_bytes(
        &mut self,
        product: &MatrixProduct,
        side: Side,
        group: Warps,
        lanes: &Lanes,
    ) -> Proved<Option<Arc<Footprint>>> {
        let MatrixInput::Shared { descriptor: [low, high], .. } = *side.input(product) else {
            return Ok(None);
        };
        let key =
            (self.pc, side == Side::A, [self.uniform(low, lanes)?, self.uniform(high, lanes)?]);
        if let Some(bytes) = self.operands.footprints.get(&key) {
            return Ok(Some(bytes.clone()));
        }
        let mut rows = Vec::new();
        group
            .numbered()
            .filter_map(|warp| SharedTile::of(product, side, &self.cta.registers, warp))
            .for_each(|tile| tile.rows(&mut rows));
        let rows = rows.iter().map(|&row| row as usize..row as usize + ROW_BYTES);
        let bytes =
            Arc::new(Footprint::within(self.plan.shared_bytes, rows).ok_or(Doubt::OutOfBounds)?);
        if self.operands.footprints.len() < MOST_FOOTPRINTS {
            self.operands.footprints.insert(key, bytes.clone());
        }
        Ok(Some(bytes))
    }

    /// Finds and records the rows of so many tiles, for the warps that are here.
    fn find_rows(
        &mut self,
        rows: &MatrixRows,
        (tiles, kind): (usize, Kind),
        lanes: &Lanes,
        memory: &Buffers,
    ) -> Proved<Option<(PatternId, Warps, Lanes)>> {
        doubt_unless(self.plan.warp_width == 32, Doubt::Unsupported)?;
        let (warps, lanes) = self.gather_warps(lanes, 1)?;
        if lanes.is_empty() {
            return Ok(None);
        }
        let (reach, givers) = warps.rows(self.pc, rows, tiles);
        let id = self.own_pattern(reach, &givers, memory)?;
        self.record(self.cta.rank, id, kind, true, &lanes);
        Ok(Some((id, warps, lanes)))
    }

    pub fn load_matrices(
        &mut self,
        rows: &MatrixRows,
        outputs: &[Reg],
        lanes: &Lanes,
        memory: &Buffers,
    ) -> Proved {
        let Some((id, warps, ref lanes)) =
            self.find_rows(rows, (outputs.len(), Kind::Read), lanes, memory)?
        else {
            return Ok(());
        };
        self.move_matrices(id, rows.transposed, outputs, warps);
        match self.shareds[self.cta.rank].is_defined(id) {
            true => outputs.iter().for_each(|&output| self.cta.marks.clear(output, lanes)),
            false => outputs.iter().for_each(|&output| self.cta.marks.assign(output, lanes, lanes)),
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
        let shared = &self.shareds[self.cta.rank];
        let offsets = bytemuck::cast_slice(&shared.patterns.get(rows).places.offsets);
        let (bytes, registers) = (&shared.bytes[..], &mut self.cta.registers);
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
        rows: &MatrixRows,
        inputs: &[Operand],
        lanes: &Lanes,
        memory: &Buffers,
    ) -> Proved {
        let Some((id, warps, ref lanes)) =
            self.find_rows(rows, (inputs.len(), Kind::Write), lanes, memory)?
        else {
            return Ok(());
        };
        inputs.iter().for_each(|&input| self.cta.marks.require(plane(input), lanes));
        self.define_disjoint(id);
        let shared = &mut self.shareds[self.cta.rank];
        let pattern = shared.patterns.get(id);
        for (index, &input) in inputs.iter().enumerate() {
            let words = self.cta.registers.plane(plane(input));
            for warp in warps.lanes() {
                let tile: Tile = std::array::from_fn(|lane| words[warp.start + lane]);
                let tile = if rows.transposed {
                    dispatch!(self.plan.code.level, simd => transpose(simd, tile))
                } else {
                    tile
                };
                let from = bytemuck::cast_slice(&tile).chunks_exact(ROW_BYTES);
                for (giver, from) in (warp.start + ROWS * index..).zip(from) {
                    shared.bytes[pattern.places.offset(giver)..][..ROW_BYTES].copy_from_slice(from);
                }
            }
        }
        Ok(())
    }
}
