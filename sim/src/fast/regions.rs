//! Finds the memory that each lane of an access means, and holds it to its bounds and alignment.

use fearless_simd::dispatch;
use fearless_simd::prelude::*;
use warpsift_arith::Chunk;
use warpsift_ir::address::{RANK_SHIFT, SHARED_OFFSET_MASK};
use warpsift_ir::{Access, Address, Reg, Space};

use super::global::Buffers;
use super::lanes::Lanes;
use super::pattern::Request;
use super::places::{CHUNK_BYTES, Places};
use super::{Cluster, Doubt, Proved, doubt_unless};
use crate::code::{Pc, Summary, plane};
use crate::exec::Registers;
use crate::exec::chunk::{ChunkMask, equal_lanes, high_of, vector};
use crate::memory::{Location, Region, pointer, resolve};

/// Where an access goes, and how much it moves.
#[derive(Clone, Copy)]
pub struct Reach<'a> {
    pub pc: Pc,
    pub address: &'a Address,
    pub bytes: usize,
    pub align: usize,
    /// The bits of a shared address that name its CTA.
    pub rank_bits: u32,
}

impl<'a> Reach<'a> {
    #[inline(always)]
    pub fn new(pc: Pc, address: &'a Address, bytes: usize, align: usize) -> Self {
        Reach { pc, address, bytes, align, rank_bits: 0 }
    }

    #[inline(always)]
    pub fn of(pc: Pc, access: &'a Access) -> Self {
        Reach::new(pc, &access.address, access.bytes(), access.align.into())
    }

    #[inline(always)]
    pub fn request<'b>(
        self,
        registers: &'b Registers,
        summary: &Summary,
        lanes: &'b Lanes,
    ) -> Request<'b> {
        let (Reach { pc, bytes, align, .. }, low) = (self, plane(self.address.low));
        let (addresses, invariant) = (registers.chunks(low), summary.is_invariant(low));
        let offset = (self.address.offset as u32).wrapping_sub(self.rank_bits);
        let variable = self.address.variable;
        Request { pc, addresses, invariant, offset, variable, lanes, bytes, align }
    }
}

impl Cluster<'_> {
    /// Where one lane's bytes lie, unless they are out of bounds.
    #[inline(always)]
    pub fn locate(
        &self,
        address: &Address,
        lane: usize,
        size: usize,
        memory: &Buffers,
    ) -> Option<Location> {
        let pointer = pointer(&self.cta.registers, address, lane);
        resolve((self.plan, self.cta.rank), memory.addresses, pointer, size)
    }

    #[inline(always)]
    pub fn require_address(&self, address: &Address, lanes: &Lanes) {
        self.cta.marks.require(plane(address.low), lanes);
        if address.space.is_wide() {
            self.cta.marks.require(plane(address.high), lanes)
        }
    }

    /// For an address that is the CTA's own shared memory. Its lanes are held to their bounds later.
    #[inline(always)]
    pub fn own_shared<'r>(&self, reach: Reach<'r>, lanes: &Lanes) -> Reach<'r> {
        self.require_address(reach.address, lanes);
        if self.plan.cluster_size == 1 {
            return reach;
        } else if self.plan.own_addresses_hold_rank {
            return Reach { rank_bits: (self.cta.rank as u32) << RANK_SHIFT, ..reach };
        }
        let address =
            pointer(&self.cta.registers, reach.address, lanes.lowest().unwrap_or(0)).address;
        let named = (address as u32 >> RANK_SHIFT).min(self.plan.cluster_size - 1);
        Reach { rank_bits: named << RANK_SHIFT, ..reach }
    }

    /// Calls back once for each region that the lanes touch, with their offsets in `self.places`
    /// unless it is shared memory. Lanes that are out of bounds get zeros in their `outputs`.
    #[inline(always)]
    pub fn for_each_region(
        &mut self,
        reach: Reach,
        outputs: &[Reg],
        lanes: &Lanes,
        memory: &Buffers,
        mut visit: impl FnMut(&mut Self, Region, Reach, &Lanes) -> Proved,
    ) -> Proved {
        if reach.address.space == Space::Shared {
            return visit(
                self,
                Region::Shared(self.cta.rank),
                self.own_shared(reach, lanes),
                lanes,
            );
        }
        self.require_address(reach.address, lanes);
        let mut left = *lanes;
        while let Some(leader) = left.lowest() {
            let Some((region, rank_bits)) = self.place_lanes(reach, &left, leader, memory)? else {
                self.doubt(Doubt::OutOfBounds);
                outputs.iter().for_each(|&output| self.fill(output, &Lanes::only(leader), 0));
                left = left - Lanes::only(leader);
                continue;
            };
            let found = self.places.lanes;
            doubt_unless(!found.is_empty(), Doubt::OutOfBounds)?;
            visit(self, region, Reach { rank_bits, ..reach }, &found)?;
            left = left - found;
        }
        Ok(())
    }

    /// Finds the leader's region and its rank bits, and places all the lanes that lie wholly inside.
    #[inline(never)]
    fn place_lanes(
        &mut self,
        reach: Reach,
        lanes: &Lanes,
        leader: usize,
        memory: &Buffers,
    ) -> Proved<Option<(Region, u32)>> {
        let Some(Location { region, offset, first, limit }) =
            self.locate(reach.address, leader, reach.bytes, memory)
        else {
            return Ok(None);
        };
        let last = u32::try_from(limit - reach.bytes).map_err(|_| Doubt::Limit)?;
        let (registers, Address { low, high, space, .. }) = (&self.cta.registers, *reach.address);
        let (lows, highs) =
            (registers.chunks(plane(low)), space.is_wide().then(|| registers.chunks(plane(high))));
        let word = |chunks: &[Chunk]| u64::from(bytemuck::cast_slice::<_, u32>(chunks)[leader]);
        let address = (highs.map_or(0, word) << 32 | word(lows))
            .wrapping_add_signed(reach.address.offset.into());
        let (start, places) = (address.wrapping_sub(offset as u64), &mut self.places);
        let is_aligned = dispatch!(self.plan.code.level, simd => place(simd, places, reach, (lows, highs), lanes, start, last));
        if region == Region::Local {
            doubt_unless(self.places.are_from(first), Doubt::OutOfBounds)?;
        } else if let Region::Buffer(buffer) = region {
            self.strides.follow(reach.pc, &self.places, reach.bytes, memory.extent(buffer));
        }
        doubt_unless(is_aligned, Doubt::Misaligned)
            .map(|_| Some((region, start as u32 & !SHARED_OFFSET_MASK)))
    }
}

/// Places the lanes whose addresses lie from `start` to `start + last`; says if they are aligned.
#[inline(always)]
fn place<S: Simd>(
    simd: S,
    places: &mut Places,
    reach: Reach,
    (lows, highs): (&[Chunk], Option<&[Chunk]>),
    lanes: &Lanes,
    start: u64,
    last: u32,
) -> bool {
    let base = start.wrapping_sub(i64::from(reach.address.offset) as u64);
    let base_low = base as u32;
    let (mut misaligned, low_bits) = (0, reach.align as u32 - 1);
    if let Some(highs) = highs.filter(|_| reach.align <= 4) {
        let runs = places.set_runs(
            simd,
            lanes,
            (lows, base_low),
            #[inline(always)]
            |chunk| vector(simd, &highs[chunk]) ^ high_of(simd, vector(simd, &lows[chunk]), base),
        );
        if let Some((highest, any_bits)) = runs
            && u64::from(highest) + CHUNK_BYTES as u64 - 4 <= u64::from(last)
            && (any_bits | start as u32) & low_bits == 0
        {
            return true;
        }
    }
    places.set(
        simd,
        lanes.chunk_span(simd),
        reach.bytes,
        #[inline(always)]
        |chunk| {
            let low = vector(simd, &lows[chunk]);
            let offsets = low - base_low;
            let mut inside =
                lanes.chunks()[chunk] & offsets.simd_le(last).to_bitmask() as ChunkMask;
            if let Some(highs) = highs {
                inside &= equal_lanes(vector(simd, &highs[chunk]), high_of(simd, low, base));
            }
            misaligned |= inside & !equal_lanes((offsets + start as u32) & low_bits, 0);
            (inside, offsets)
        },
    );
    misaligned == 0
}
