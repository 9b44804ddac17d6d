//! Loads and stores, in every region.

use fearless_simd::dispatch;
use warpsift_ir::address::PARAM_WINDOW;
use warpsift_ir::{Access, Buffer, Operand, Order, Reg, Space};

use super::lanes::Lanes;
use super::ledger::Ledger;
use super::order::Kind;
use super::overlay::Writing;
use super::regions::{Reach, Region};
use super::run::Run;
use super::shared::equal_store_kind;
use super::transfer::{Transfer, Word};
use super::worker::Worker;
use super::{Doubt, Proved, doubt_unless};
use crate::code::{Pc, plane};
use crate::memory::is_written;

impl Worker<'_> {
    #[inline(always)]
    pub fn load(
        &mut self,
        pc: Pc,
        access: &Access,
        outputs: &[Reg],
        lanes: &Lanes,
        memory: &Ledger,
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
        memory: &Ledger,
    ) -> Proved {
        self.for_each_region(Reach::of(pc, access), lanes, memory, |this, region, lanes| {
            match region {
                Region::Shared => return this.load_shared(pc, access, outputs, lanes),
                Region::Local => this.load_local(access.bytes(), outputs),
                Region::Param => this.load_from(&this.plan.launch.arguments, access, outputs),
                Region::Buffer(number) => match memory.will_read(number) {
                    Some(buffer) => this.load_untracked(buffer, access, outputs),
                    None => return this.load_tracked(number, access, outputs, memory),
                },
            }
            Ok(())
        })
    }

    /// From `self.places` in these bytes, which are all initialised.
    #[inline(always)]
    fn load_from(&mut self, contents: &[u8], access: &Access, outputs: &[Reg]) {
        let (places, level) = (&self.places, self.plan.code.level);
        let transfer = Transfer { places, lanes: &places.lanes, bytes: access.bytes(), level };
        transfer.load(contents, outputs, &mut self.registers);
        outputs.iter().for_each(|&output| self.marks.clear(output, &places.lanes));
    }

    fn load_local(&mut self, bytes: usize, outputs: &[Reg]) {
        for (index, &output) in outputs.iter().enumerate() {
            let (word, into) = (Word::of(index, bytes), self.registers.chunks_mut(output));
            let undefined = dispatch!(self.plan.code.level, simd => self.local.load(simd, &self.places, word, into));
            self.marks.assign(output, &self.places.lanes, &undefined);
        }
    }

    #[inline(always)]
    fn load_untracked(&mut self, buffer: &Buffer, access: &Access, outputs: &[Reg]) {
        self.load_from(&buffer.bytes, access, outputs);
        let size = access.bytes();
        let is_defined = |offset, count| is_written(buffer, offset..offset + count * size);
        let check =
            |_, count, offset| doubt_unless(is_defined(offset, count), Doubt::Uninitialised);
        if buffer.unwritten.is_some() && self.places.for_each_run(size, check).is_err() {
            let undefined =
                self.places.lanes.filter(|lane| !is_defined(self.places.offset(lane), 1));
            outputs.iter().for_each(|&output| self.marks.assign(output, &undefined, &undefined));
        }
    }

    fn load_tracked(
        &mut self,
        buffer: usize,
        access: &Access,
        outputs: &[Reg],
        memory: &Ledger,
    ) -> Proved {
        let (size, freezes) = (access.bytes(), access.non_coherent || self.survey.has_promises);
        let (mut staged, mut undefined) = (std::mem::take(&mut self.staged), Lanes::NONE);
        staged.resize(staged.len().max(self.plan.threads * size), 0);
        let (mut cursor, level) = (memory.cursor(), self.plan.code.level);
        dispatch!(level, _ => self.places.for_each_run(size, #[inline(always)] |first_lane, count, offset| {
            let run = Run::of_lanes(buffer, first_lane, count, offset, size);
            let into = &mut staged[first_lane * size..][..count * size];
            if !self.overlay.read(&run, freezes, &mut cursor, into)? {
                for (lane, into) in (first_lane..).zip(into.chunks_mut(size)) {
                    let own = Run::of_lane(buffer, lane, self.places.offset(lane), size);
                    if !self.overlay.peek(&own, &mut cursor, into) {
                        undefined.insert(lane);
                    }
                }
            }
            Ok(())
        }))?;
        drop(cursor);
        dispatch!(level, simd => self.places.line_up(simd, size));
        self.load_from(&staged, access, outputs);
        self.staged = staged;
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
        memory: &Ledger,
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
        memory: &Ledger,
    ) -> Proved {
        self.for_each_region(reach, lanes, memory, |this, region, lanes| match region {
            Region::Shared => this.store_shared(reach, inputs, lanes),
            Region::Buffer(buffer) => {
                memory.will_write(buffer)?;
                this.store_global(reach.pc, buffer, reach.bytes, inputs)
            }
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
        dispatch!(level, _ => places.for_each_run(size, #[inline(always)] |first_lane, count, offset| {
            let run = Run::of_lanes(buffer, first_lane, count, offset, size);
            self.overlay.write(&run, &data[first_lane * size..][..count * size], writing)
        }))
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
