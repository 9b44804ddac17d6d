//! Atomics. One whose result is read, or that does not commute, must be ordered like a plain write.

use warpsift_ir::{Atomic, AtomicOp, Buffer, Operand, Scope};

use super::access::{Reach, Region};
use super::lanes::Lanes;
use super::order::Kind;
use super::overlay::{Run, Writing};
use super::places::Places;
use super::reductions::{Class, Reduction};
use super::transfer::{put_word, word_at};
use super::worker::Worker;
use super::{Doubt, Proved, doubt_unless};
use crate::bits::{little_endian, low_bits};
use crate::code::{Pc, plane};
use crate::exec::Registers;

use crate::memory::Global;

/// A lane's data words, as they would lie in memory.
type Data = [u8; 32];

#[inline(always)]
fn data_of(registers: &Registers, words: &[Operand], lane: usize) -> Data {
    let mut data = [0; 32];
    for (bytes, &word) in data.chunks_exact_mut(4).zip(words) {
        put_word(bytes, 4, registers.plane(plane(word))[lane]);
    }
    data
}

/// Performs one lane's atomic on these bytes.
fn update(atomic: &Atomic, registers: &mut Registers, lane: usize, bytes: &mut [u8], shared: bool) {
    let [values, expected] = [&atomic.value, &atomic.expected].map(|x| data_of(registers, x, lane));
    for (index, &output) in atomic.old.iter().enumerate() {
        registers.plane_mut(output)[lane] = word_at(bytes, 4 * index);
    }
    let size = usize::from(atomic.access.element_bytes);
    let operands = values.chunks(size).zip(expected.chunks(size));
    for (element, (value, expected)) in bytes.chunks_mut(size).zip(operands) {
        if atomic.op != AtomicOp::CompareExchange || element == expected {
            let (old, value) = (little_endian(element), little_endian(value));
            let new = warpsift_arith::combine(atomic.op, atomic.ty, old, value, shared);
            element.copy_from_slice(&new.to_le_bytes()[..size]);
        }
    }
}

/// The commonest reductions, which need no unpacking.
fn is_one_word(atomic: &Atomic) -> bool {
    (atomic.access.element_bytes, atomic.access.elements) == (4, 1) && atomic.op != AtomicOp::Sub
}

#[inline(never)]
fn reduce_words(places: &Places, memory: &mut [u8], values: &[u32], op: impl Fn(u32, u32) -> u32) {
    places.for_each(&places.lanes, |lane, offset| {
        let word = &mut memory[offset..offset + 4];
        put_word(word, 4, op(word_at(word, 0), values[lane]));
    });
}

impl Worker<'_> {
    pub fn atomic(&mut self, pc: Pc, atomic: &Atomic, lanes: &Lanes, memory: &Global) -> Proved {
        let site = &self.plan.code.sites[pc as usize];
        doubt_unless(!site.is_poll, Doubt::Schedule)?;
        let mut inputs = atomic.value.iter().chain(&atomic.expected);
        inputs.try_for_each(|&input| self.marks.require(plane(input), lanes))?;
        let is_blind = atomic.old.is_empty() || !site.result_is_read;
        let class = Class::of(atomic).filter(|_| is_blind && atomic.access.scope >= Scope::Cta);
        let reach = Reach::of(pc, &atomic.access);
        self.for_each_region(reach, lanes, memory, |this, region, lanes| match region {
            Region::Shared => this.shared_atomic(reach, atomic, class, lanes),
            Region::Buffer(number) => {
                this.global_atomic(number, &memory.buffers[number], atomic, class, lanes)
            }
            Region::Local | Region::Param => Err(Doubt::Unsupported),
        })?;
        atomic.old.iter().for_each(|&output| self.marks.clear(output, lanes));
        Ok(())
    }

    fn shared_atomic(
        &mut self,
        reach: Reach,
        atomic: &Atomic,
        class: Option<Class>,
        lanes: &Lanes,
    ) -> Proved {
        let shared = &mut self.shared;
        let id = shared.find(&reach.request(&self.registers, self.survey, lanes))?.pattern;
        doubt_unless(shared.is_defined(id), Doubt::Uninitialised)?;
        match class {
            Some(class) => shared.record(id, Kind::reductions(class.number()), false)?,
            None => shared.record_disjoint_write(id, false)?,
        }
        let pattern = shared.patterns.get(id);
        if let Some(class) = class.filter(|_| is_one_word(atomic)) {
            let (values, bytes) = (self.registers.plane(plane(atomic.value[0])), &mut shared.bytes);
            let places = &pattern.places;
            match atomic.op {
                AtomicOp::Add => reduce_words(places, bytes, values, u32::wrapping_add),
                _ => reduce_words(places, bytes, values, |a, b| {
                    class.combine(a.into(), b.into()) as u32
                }),
            }
            return Ok(());
        }
        for lane in lanes.iter() {
            update(
                atomic,
                &mut self.registers,
                lane,
                &mut shared.bytes[pattern.bytes_of(lane)],
                true,
            );
        }
        Ok(())
    }

    fn global_atomic(
        &mut self,
        number: usize,
        buffer: &Buffer,
        atomic: &Atomic,
        class: Option<Class>,
        lanes: &Lanes,
    ) -> Proved {
        doubt_unless(!self.survey.has_promises, Doubt::Promise)?;
        self.overlay.will_write(number)?;
        let size = atomic.access.bytes();
        let is_wide_enough = atomic.access.scope >= Scope::Device;
        if let Some(class) = class.filter(|_| is_wide_enough && is_one_word(atomic))
            && self.overlay.is_untouched()
        {
            let (values, log) =
                (self.registers.plane(plane(atomic.value[0])), &mut self.overlay.reductions);
            self.places.for_each(lanes, |lane, offset| {
                let (buffer, offset) = (number as u32, offset as u32);
                log.add(Reduction { buffer, offset, class, value: values[lane].into() });
            });
            return Ok(());
        }
        let kind = class.map_or(Kind::Write, |class| Kind::reductions(class.number()));
        for lane in lanes.iter() {
            let offset = self.places.offset(lane);
            match class {
                Some(class) if is_wide_enough && !self.overlay.has_written(number, offset) => {
                    self.log_reduction(number, atomic, class, lane, offset);
                }
                _ => {
                    let (run, mut data) =
                        (Run::of_lane(number, lane, offset, size), Data::default());
                    let data = &mut data[..size];
                    doubt_unless(self.overlay.peek(buffer, &run, data), Doubt::Uninitialised)?;
                    update(atomic, &mut self.registers, lane, data, false);
                    self.overlay.write(&run, data, Writing::As(kind))?;
                }
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn log_reduction(
        &mut self,
        buffer: usize,
        atomic: &Atomic,
        class: Class,
        lane: usize,
        at: usize,
    ) {
        let (data, size) = (data_of(&self.registers, &atomic.value, lane), class.bytes());
        for start in (0..atomic.access.elements).map(|element| usize::from(element) * size) {
            let value = u64::from(word_at(&data, start))
                | if size == 8 { u64::from(word_at(&data, start + 4)) << 32 } else { 0 };
            let value = if atomic.op == AtomicOp::Sub { value.wrapping_neg() } else { value };
            let (buffer, offset) = (buffer as u32, (at + start) as u32);
            let value = value & low_bits(8 * size);
            self.overlay.reductions.add(Reduction { buffer, offset, class, value });
        }
    }
}
