//! Finds the memory that each lane of an access means, and holds it to its bounds and alignment.

use fearless_simd::dispatch;
use fearless_simd::prelude::*;
use warpsift_arith::Chunk;
use warpsift_ir::address::{LOCAL_WINDOW, PARAM_WINDOW, SHARED_WINDOW};
use warpsift_ir::{Access, Address, Space};

use super::lanes::Lanes;
use super::ledger::Ledger;
use super::pattern::Request;
use super::places::{CHUNK_BYTES, Places};
use super::survey::Survey;
use super::worker::Worker;
use super::{Doubt, Proved, doubt_unless};
use crate::code::{Pc, plane};
use crate::exec::Registers;
use crate::exec::chunk::{ChunkMask, equal_lanes, high_of, vector};

#[derive(Clone, Copy, PartialEq)]
pub enum Region {
    Shared,
    Local,
    Param,
    Buffer(usize),
}

/// Where an access goes, and how much it moves.
#[derive(Clone, Copy)]
pub struct Reach<'a> {
    pub pc: Pc,
    pub address: &'a Address,
    pub bytes: usize,
    pub align: usize,
}

impl<'a> Reach<'a> {
    #[inline(always)]
    pub fn of(pc: Pc, access: &'a Access) -> Self {
        Reach { pc, address: &access.address, bytes: access.bytes(), align: access.align.into() }
    }

    #[inline(always)]
    pub fn request<'b>(
        self,
        registers: &'b Registers,
        survey: &Survey,
        lanes: &'b Lanes,
    ) -> Request<'b> {
        let (Reach { pc, bytes, align, .. }, low) = (self, plane(self.address.low));
        let (addresses, invariant) = (registers.chunks(low), survey.is_invariant(low));
        Request {
            pc,
            addresses,
            invariant,
            offset: self.address.offset as u32,
            lanes,
            bytes,
            align,
        }
    }
}

impl Worker<'_> {
    /// One lane's address as a generic one.
    #[inline(always)]
    pub fn address_of(&self, address: &Address, lane: usize) -> u64 {
        let word = |operand| self.registers.plane(plane(operand))[lane];
        let low = word(address.low);
        let window = match address.space {
            Space::Generic | Space::Global => {
                let base = u64::from(word(address.high)) << 32 | u64::from(low);
                return base.wrapping_add_signed(address.offset.into());
            }
            Space::Shared | Space::Cluster => SHARED_WINDOW,
            Space::Local => LOCAL_WINDOW,
            Space::Param => PARAM_WINDOW,
        };
        u64::from(window) << 32 | u64::from(low.wrapping_add_signed(address.offset))
    }

    #[inline(always)]
    pub fn require_address(&self, address: &Address, lanes: &Lanes) -> Proved {
        self.marks.require(plane(address.low), lanes)?;
        if address.space.is_wide() {
            self.marks.require(plane(address.high), lanes)
        } else {
            Ok(())
        }
    }

    /// Whether an address of shared memory with no rank in it is the CTA's own.
    pub fn means_own_shared_memory(&self, address: &Address) -> bool {
        let kernel =
            self.plan.launch.module.program.function(self.plan.launch.kernel).kernel.as_ref();
        address.space == Space::Shared
            || self.plan.cluster_size == 1
            || !kernel.is_some_and(|kernel| kernel.addresses_hold_rank)
    }

    /// Calls back once for each region that the lanes touch, with their offsets in `self.places`.
    /// It leaves no lane out of bounds or misaligned.
    #[inline(always)]
    pub fn for_each_region(
        &mut self,
        reach: Reach,
        lanes: &Lanes,
        memory: &Ledger,
        mut visit: impl FnMut(&mut Self, Region, &Lanes) -> Proved,
    ) -> Proved {
        self.require_address(reach.address, lanes)?;
        if reach.address.space == Space::Shared {
            return visit(self, Region::Shared, lanes);
        }
        let mut left = *lanes;
        while let Some(leader) = left.lowest() {
            let region = self.resolve(reach, &left, leader, memory)?;
            let found = self.places.lanes;
            doubt_unless(!found.is_empty(), Doubt::OutOfBounds)?;
            visit(self, region, &found)?;
            left = left - found;
        }
        Ok(())
    }

    /// Finds the leader's region, and places all the lanes that lie wholly inside it.
    #[inline(never)]
    fn resolve(
        &mut self,
        reach: Reach,
        lanes: &Lanes,
        leader: usize,
        memory: &Ledger,
    ) -> Proved<Region> {
        let address = self.address_of(reach.address, leader);
        let window = Some((address >> 32) as u32).filter(|_| reach.address.space != Space::Global);
        let (region, offset, size) = match window {
            Some(SHARED_WINDOW) => {
                doubt_unless(self.means_own_shared_memory(reach.address), Doubt::Unsupported)?;
                (Region::Shared, address as u32 as usize, self.plan.shared_bytes)
            }
            Some(LOCAL_WINDOW) => {
                (Region::Local, address as u32 as usize, self.plan.code.local_bytes)
            }
            Some(PARAM_WINDOW) => {
                (Region::Param, address as u32 as usize, self.plan.launch.arguments.len())
            }
            _ => {
                let (buffer, offset) =
                    memory.addresses.locate(address, reach.bytes).ok_or(Doubt::OutOfBounds)?;
                (Region::Buffer(buffer), offset, memory.extent(buffer).len())
            }
        };
        let last = size.checked_sub(reach.bytes).ok_or(Doubt::OutOfBounds)?;
        let last = u32::try_from(last).map_err(|_| Doubt::Limit)?;
        let (start, Address { low, high, .. }) = (address - offset as u64, *reach.address);
        let highs = reach.address.space.is_wide().then(|| self.registers.chunks(plane(high)));
        let (planes, places) = ((self.registers.chunks(plane(low)), highs), &mut self.places);
        let is_aligned = dispatch!(self.plan.code.level, simd => place(simd, places, reach, planes, lanes, start, last));
        if let Region::Buffer(buffer) = region {
            self.strides.follow(reach.pc, &self.places, reach.bytes, memory.extent(buffer));
        }
        doubt_unless(is_aligned, Doubt::Misaligned).map(|_| region)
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
            && highest as usize + CHUNK_BYTES - 4 <= last as usize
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
