//! Loads and stores: finds the memory that each lane means, and moves the words.

use fearless_simd::prelude::*;
use fearless_simd::{dispatch, u32x16};
use warpsift_ir::address::{LOCAL_WINDOW, PARAM_WINDOW, SHARED_WINDOW};
use warpsift_ir::{Access, Address, Buffer, Operand, Order, Reg, Space};

use super::footprint::words_of;
use super::lanes::Lanes;
use super::order::Kind;
use super::overlay::{Run, Writing, unwritten_in};
use super::pattern::Request;
use super::shared::equal_store_kind;
use super::survey::Survey;
use super::transfer::{Word, put_word, word_at};
use super::worker::Worker;
use super::{Doubt, Proved, doubt_unless};
use crate::code::{Pc, plane};
use crate::exec::Registers;
use crate::exec::chunk::{ChunkMask, chunk_span, equal_lanes, vector};
use crate::memory::Global;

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

fn is_wide(address: &Address) -> bool {
    matches!(address.space, Space::Generic | Space::Global)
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
        if is_wide(address) { self.marks.require(plane(address.high), lanes) } else { Ok(()) }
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
        memory: &Global,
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
        memory: &Global,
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
                    memory.locate(address, reach.bytes).ok_or(Doubt::OutOfBounds)?;
                (Region::Buffer(buffer), offset, memory.buffers[buffer].bytes.len())
            }
        };
        let last = size.checked_sub(reach.bytes).ok_or(Doubt::OutOfBounds)?;
        let last = u32::try_from(last).map_err(|_| Doubt::Limit)?;
        self.place(reach, lanes, address - offset as u64, last).map(|_| region)
    }

    /// Places the lanes whose addresses lie from `start` to `start + last`.
    #[inline(always)]
    fn place(&mut self, reach: Reach, lanes: &Lanes, start: u64, last: u32) -> Proved {
        let (address, places) = (reach.address, &mut self.places);
        let base = start.wrapping_sub(i64::from(address.offset) as u64);
        let (base_low, base_high) = (base as u32, (base >> 32) as u32);
        let chunks = chunk_span(&lanes.0[..self.plan.threads.div_ceil(64)]);
        places.begin(chunks.clone());
        let lows = &self.registers.chunks(plane(address.low))[chunks.clone()];
        let high = if is_wide(address) { address.high } else { address.low };
        let highs = &self.registers.chunks(plane(high))[chunks.clone()];
        let any_high = if is_wide(address) { 0 } else { ChunkMask::MAX };
        let is_aligned = dispatch!(self.plan.code.level, simd => {
            let mut any_bits = u32x16::splat(simd, 0);
            for (chunk, (low, high)) in chunks.zip(lows.iter().zip(highs)) {
                let (low, high) = (vector(simd, low), vector(simd, high));
                let expected = u32x16::splat(simd, base_high);
                let expected = low.simd_lt(base_low).select(expected + 1, expected);
                let offsets = low - base_low;
                let inside = lanes.chunks()[chunk]
                    & (equal_lanes(high, expected) | any_high)
                    & offsets.simd_le(last).to_bitmask() as ChunkMask;
                if inside != 0 {
                    let offsets = places.add(simd, chunk, inside, offsets, reach.bytes as u32);
                    any_bits |= offsets + start as u32;
                }
            }
            equal_lanes(any_bits & (reach.align as u32 - 1), 0) == ChunkMask::MAX
        });
        doubt_unless(is_aligned, Doubt::Misaligned)
    }

    #[inline(always)]
    pub fn load(
        &mut self,
        pc: Pc,
        access: &Access,
        outputs: &[Reg],
        lanes: &Lanes,
        memory: &Global,
    ) -> Proved {
        let is_strong = access.order != Order::Weak;
        doubt_unless(!(is_strong && self.plan.code.sites[pc as usize].is_poll), Doubt::Schedule)?;
        let reach = Reach::of(pc, access);
        self.for_each_region(
            reach,
            lanes,
            memory,
            #[inline(always)]
            |this, region, lanes| {
                if region != Region::Shared {
                    return this.load_placed(region, access, outputs, memory);
                }
                doubt_unless(!access.non_coherent, Doubt::Promise)?;
                let found =
                    this.shared.find(&reach.request(&this.registers, this.survey, lanes))?;
                this.shared.load(found, lanes, outputs, &mut this.registers, &mut this.marks)
            },
        )
    }

    #[inline(never)]
    fn load_placed(
        &mut self,
        region: Region,
        access: &Access,
        outputs: &[Reg],
        memory: &Global,
    ) -> Proved {
        let (places, level) = (&self.places, self.plan.code.level);
        for (index, &output) in outputs.iter().enumerate() {
            let (word, into) = (Word::of(index, access.bytes()), self.registers.chunks_mut(output));
            let bytes = match region {
                Region::Buffer(buffer) => &memory.buffers[buffer].bytes,
                Region::Param => &self.plan.launch.arguments,
                _ => {
                    let undefined = self.local.load(places, word, into);
                    self.marks.assign(output, &places.lanes, &undefined);
                    continue;
                }
            };
            places.load(level, bytes, word, &places.lanes, into);
            self.marks.clear(output, &places.lanes);
        }
        match region {
            Region::Buffer(number) => {
                self.track_load(number, &memory.buffers[number], access, outputs)
            }
            _ => Ok(()),
        }
    }

    /// Puts right the lanes that loaded bytes which the CTA has written, or which nothing has.
    fn track_load(
        &mut self,
        number: usize,
        buffer: &Buffer,
        access: &Access,
        outputs: &[Reg],
    ) -> Proved {
        let is_tracked = self.overlay.will_read(number);
        if !is_tracked && buffer.unwritten.is_none() {
            return Ok(());
        }
        let (size, freezes) = (access.bytes(), access.non_coherent || self.survey.has_promises);
        let (mut unusual, mut undefined) = (Lanes::NONE, Lanes::NONE);
        self.places.for_each_run(size, |first_lane, count, offset| {
            let bytes = offset..offset + count * size;
            let run = Run { buffer: number, bytes, first_lane, lane_bytes: size };
            let is_unwritten = |(line, bits)| bits & unwritten_in(buffer, line) != 0;
            if (is_tracked && self.overlay.read(&run, freezes)?)
                || words_of(run.bytes).any(is_unwritten)
            {
                (first_lane..first_lane + count).for_each(|lane| unusual.insert(lane));
            }
            Ok(())
        })?;
        for lane in unusual.iter() {
            let mut data = [0; 32];
            let run = Run::of_lane(number, lane, self.places.offset(lane), size);
            if !self.overlay.peek(buffer, &run, &mut data[..size]) {
                undefined.insert(lane);
            }
            for (index, &output) in outputs.iter().enumerate() {
                self.registers.plane_mut(output)[lane] = word_at(&data, 4 * index);
            }
        }
        if !undefined.is_empty() {
            outputs.iter().for_each(|&output| self.marks.assign(output, &undefined, &undefined));
        }
        Ok(())
    }

    #[inline(never)]
    pub fn store(
        &mut self,
        pc: Pc,
        access: &Access,
        inputs: &[Operand],
        lanes: &Lanes,
        memory: &Global,
    ) -> Proved {
        let reach = Reach::of(pc, access);
        self.for_each_region(reach, lanes, memory, |this, region, lanes| match region {
            Region::Shared => {
                let is_constant = reach.align >= reach.bytes
                    && inputs.iter().all(|&input| this.survey.constant(plane(input)).is_some());
                let if_equal =
                    this.survey.accepts_equal_stores.then(|| equal_store_kind(pc, is_constant));
                let request = reach.request(&this.registers, this.survey, lanes);
                let found = this.shared.find_for_store(&request)?;
                this.shared.store(found, lanes, inputs, if_equal, &this.registers, &this.marks)
            }
            Region::Buffer(buffer) => this.store_global(pc, buffer, reach.bytes, inputs),
            Region::Local => {
                for (index, input) in inputs.iter().map(|&input| plane(input)).enumerate() {
                    let (word, from) = (Word::of(index, reach.bytes), this.registers.chunks(input));
                    this.local.store(&this.places, word, from, &this.marks.of(input));
                }
                Ok(())
            }
            Region::Param => Err(Doubt::OutOfBounds),
        })
    }

    fn store_global(&mut self, pc: Pc, buffer: usize, size: usize, inputs: &[Operand]) -> Proved {
        self.overlay.will_write(buffer)?;
        inputs
            .iter()
            .try_for_each(|&input| self.marks.require(plane(input), &self.places.lanes))?;
        let writing = match (self.survey.has_promises, self.survey.accepts_equal_stores) {
            (true, _) => Writing::Alone,
            (false, true) => Writing::EqualTo(pc),
            (false, false) => Writing::As(Kind::Write),
        };
        let data = match size {
            4 => bytemuck::cast_slice(self.registers.plane(plane(inputs[0]))),
            _ => interleave(&self.registers, inputs, size, &mut self.staged),
        };
        self.places.for_each_run(size, |first_lane, count, offset| {
            let bytes = offset..offset + count * size;
            let run = Run { buffer, bytes, first_lane, lane_bytes: size };
            self.overlay.write(&run, &data[first_lane * size..][..count * size], writing)
        })
    }

    /// Only promises about global memory can be proved; see [`Survey::has_promises`].
    pub fn begin_restrict(
        &mut self,
        pointer: &[Operand],
        outputs: &[Reg],
        lanes: &Lanes,
    ) -> Proved {
        let &[_, high] = pointer else { return Err(Doubt::Promise) };
        let highs = self.registers.plane(plane(high));
        let is_global = |lane: usize| (1..PARAM_WINDOW).contains(&highs[lane]);
        doubt_unless(lanes.iter().all(is_global), Doubt::Promise)?;
        pointer.iter().try_for_each(|&word| self.marks.require(plane(word), lanes))?;
        for lane in lanes.iter() {
            let words = [0, 1].map(|word| self.registers.plane(plane(pointer[word]))[lane]);
            for (&output, word) in outputs.iter().zip(words) {
                self.registers.plane_mut(output)[lane] = word;
            }
        }
        outputs.iter().for_each(|&output| self.marks.clear(output, lanes));
        Ok(())
    }
}

/// Each lane's bytes in turn, as they would lie in memory.
fn interleave<'a>(
    registers: &Registers,
    inputs: &[Operand],
    size: usize,
    staged: &'a mut Vec<u8>,
) -> &'a [u8] {
    for (index, &input) in inputs.iter().enumerate() {
        let (word, values) = (Word::of(index, size), registers.plane(plane(input)));
        staged.resize(values.len() * size, 0);
        for (bytes, &value) in staged.chunks_exact_mut(size).zip(values) {
            put_word(&mut bytes[word.at..], word.width, value);
        }
    }
    staged
}
