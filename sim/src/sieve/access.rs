//! Loads and stores: finds the memory that each lane means, and moves the words.

use fearless_simd::prelude::*;
use fearless_simd::{dispatch, u32x16};
use warpsift_arith::Chunk;
use warpsift_ir::address::{LOCAL_WINDOW, PARAM_WINDOW, SHARED_WINDOW};
use warpsift_ir::{Access, Address, Buffer, Operand, Order, Reg, Space};

use super::footprint::words_of;
use super::lanes::Lanes;
use super::order::Kind;
use super::overlay::{Run, Writing, unwritten_in};
use super::pattern::Request;
use super::places::Places;
use super::shared::equal_store_kind;
use super::survey::Survey;
use super::transfer::{Transfer, Word, word_at};
use super::worker::Worker;
use super::{Doubt, Proved, doubt_unless};
use crate::code::{Pc, plane};
use crate::exec::Registers;
use crate::exec::chunk::{ChunkMask, equal_lanes, vector};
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
        let (start, Address { low, high, .. }) = (address - offset as u64, *reach.address);
        let highs = is_wide(reach.address).then(|| self.registers.chunks(plane(high)));
        let (planes, places) = ((self.registers.chunks(plane(low)), highs), &mut self.places);
        let is_aligned = dispatch!(self.plan.code.level, simd => place(simd, places, reach, planes, lanes, start, last));
        doubt_unless(is_aligned, Doubt::Misaligned).map(|_| region)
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
        if access.address.space == Space::Shared {
            self.require_address(&access.address, lanes)?;
            return self.load_shared(pc, access, outputs, lanes);
        }
        self.load_anywhere(pc, access, outputs, lanes, memory)
    }

    #[inline(always)]
    fn load_shared(&mut self, pc: Pc, access: &Access, outputs: &[Reg], lanes: &Lanes) -> Proved {
        doubt_unless(!access.non_coherent, Doubt::Promise)?;
        let request = Reach::of(pc, access).request(&self.registers, self.survey, lanes);
        let found = self.shared.find(&request)?;
        self.shared.load(found, lanes, outputs, &mut self.registers, &mut self.marks)
    }

    #[inline(never)]
    fn load_anywhere(
        &mut self,
        pc: Pc,
        access: &Access,
        outputs: &[Reg],
        lanes: &Lanes,
        memory: &Global,
    ) -> Proved {
        let (bytes, level) = (access.bytes(), self.plan.code.level);
        self.for_each_region(Reach::of(pc, access), lanes, memory, |this, region, lanes| {
            let (contents, number) = match region {
                Region::Shared => return this.load_shared(pc, access, outputs, lanes),
                Region::Local => {
                    this.load_local(bytes, outputs);
                    return Ok(());
                }
                Region::Param => (&this.plan.launch.arguments, None),
                Region::Buffer(number) => (&memory.buffers[number].bytes, Some(number)),
            };
            let transfer = Transfer { places: &this.places, lanes, bytes, level };
            transfer.load(contents, outputs, &mut this.registers);
            outputs.iter().for_each(|&output| this.marks.clear(output, lanes));
            number.map_or(Ok(()), |number| {
                this.track_load(number, &memory.buffers[number], access, outputs)
            })
        })
    }

    fn load_local(&mut self, bytes: usize, outputs: &[Reg]) {
        for (index, &output) in outputs.iter().enumerate() {
            let (word, into) = (Word::of(index, bytes), self.registers.chunks_mut(output));
            let undefined = dispatch!(self.plan.code.level, simd => self.local.load(simd, &self.places, word, into));
            self.marks.assign(output, &self.places.lanes, &undefined);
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
                || (buffer.unwritten.is_some() && words_of(run.bytes).any(is_unwritten))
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

    #[inline(always)]
    pub fn store(
        &mut self,
        pc: Pc,
        access: &Access,
        inputs: &[Operand],
        lanes: &Lanes,
        memory: &Global,
    ) -> Proved {
        let reach = Reach::of(pc, access);
        if access.address.space == Space::Shared {
            self.require_address(&access.address, lanes)?;
            return self.store_shared(reach, inputs, lanes);
        }
        self.store_anywhere(reach, inputs, lanes, memory)
    }

    #[inline(always)]
    fn store_shared(&mut self, reach: Reach, inputs: &[Operand], lanes: &Lanes) -> Proved {
        let is_constant = reach.align >= reach.bytes
            && inputs.iter().all(|&input| self.survey.constant(plane(input)).is_some());
        let if_equal =
            self.survey.accepts_equal_stores.then(|| equal_store_kind(reach.pc, is_constant));
        let found =
            self.shared.find_for_store(&reach.request(&self.registers, self.survey, lanes))?;
        self.shared.store(found, lanes, inputs, if_equal, &self.registers, &self.marks)
    }

    #[inline(never)]
    fn store_anywhere(
        &mut self,
        reach: Reach,
        inputs: &[Operand],
        lanes: &Lanes,
        memory: &Global,
    ) -> Proved {
        self.for_each_region(reach, lanes, memory, |this, region, lanes| match region {
            Region::Shared => this.store_shared(reach, inputs, lanes),
            Region::Buffer(buffer) => this.store_global(reach.pc, buffer, reach.bytes, inputs),
            Region::Local => {
                for (index, input) in inputs.iter().map(|&input| plane(input)).enumerate() {
                    let (word, from) = (Word::of(index, reach.bytes), this.registers.chunks(input));
                    let (local, places, marked) = (&mut this.local, &this.places, this.marks.of(input));
                    dispatch!(this.plan.code.level, simd => local.store(simd, places, word, from, &marked));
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
        let (places, level) = (&self.places, self.plan.code.level);
        let transfer = Transfer { places, lanes: &places.lanes, bytes: size, level };
        let data = transfer.pack(inputs, &self.registers, &mut self.staged);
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
    let (base_low, base_high) = (base as u32, u32x16::splat(simd, (base >> 32) as u32));
    let (mut misaligned, low_bits) = (0, reach.align as u32 - 1);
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
                let expected = low.simd_lt(base_low).select(base_high + 1, base_high);
                inside &= equal_lanes(vector(simd, &highs[chunk]), expected);
            }
            misaligned |= inside & !equal_lanes((offsets + start as u32) & low_bits, 0);
            (inside, offsets)
        },
    );
    misaligned == 0
}
