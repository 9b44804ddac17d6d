//! Atomics. One whose result is read, or that does not commute, must be ordered like a plain write.

use warpsift_ir::{Atomic, AtomicOp, Operand, Scope};

use super::lanes::Lanes;
use super::ledger::Ledger;
use super::order::Kind;
use super::overlay::Writing;
use super::reductions::Class;
use super::regions::{Reach, Region};
use super::run::Run;
use super::transfer::{put_word, word_at};
use super::worker::Worker;
use super::{Doubt, Proved, doubt_unless};
use crate::bits::little_endian;
use crate::code::{Pc, plane};
use crate::exec::Registers;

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

impl Worker<'_> {
    pub fn atomic(&mut self, pc: Pc, atomic: &Atomic, lanes: &Lanes, memory: &Ledger) -> Proved {
        let site = &self.plan.code.sites[pc as usize];
        doubt_unless(!site.is_poll, Doubt::Schedule)?;
        let mut inputs = atomic.value.iter().chain(&atomic.expected);
        inputs.try_for_each(|&input| self.marks.require(plane(input), lanes))?;
        let is_blind = atomic.old.is_empty() || !site.result_is_read;
        let class = Class::of(atomic).filter(|_| is_blind && atomic.access.scope >= Scope::Cta);
        let reach = Reach::of(pc, &atomic.access);
        self.for_each_region(reach, lanes, memory, |this, region, lanes| match region {
            Region::Shared => this.shared_atomic(reach, atomic, class, lanes),
            Region::Buffer(buffer) => this.global_atomic(buffer, atomic, class, lanes, memory),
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
            let operands = self.registers.chunks(plane(atomic.value[0]));
            class.fold_words(&pattern.places, operands, &mut shared.bytes);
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
        buffer: usize,
        atomic: &Atomic,
        class: Option<Class>,
        lanes: &Lanes,
        memory: &Ledger,
    ) -> Proved {
        doubt_unless(!self.survey.has_promises, Doubt::Promise)?;
        memory.will_write(buffer)?;
        let size = atomic.access.bytes();
        // An element of a buffer at an odd address could straddle two lines.
        let is_loggable = |class: &Class| {
            atomic.access.scope >= Scope::Device && self.places.are_multiples_of(class.bytes())
        };
        let logged = class.filter(is_loggable);
        if let Some(class) = logged.filter(|_| is_one_word(atomic) && self.overlay.is_untouched()) {
            let operands = self.registers.chunks(plane(atomic.value[0]));
            self.overlay.reductions.add_words(buffer, &self.places, class, operands);
        } else {
            let kind = class.map_or(Kind::Write, |class| Kind::reductions(class.number()));
            let mut cursor = memory.cursor();
            for lane in lanes.iter() {
                let run = Run::of_lane(buffer, lane, self.places.offset(lane), size);
                match logged.filter(|_| !self.overlay.has_written(buffer, run.bytes.start)) {
                    Some(class) => self.log_reduction(atomic, class, &run),
                    None => {
                        let data = &mut Data::default()[..size];
                        let is_defined = self.overlay.peek(&run, &mut cursor, data);
                        doubt_unless(is_defined, Doubt::Uninitialised)?;
                        update(atomic, &mut self.registers, lane, data, false);
                        self.overlay.write(&run, data, Writing::As(kind))?;
                    }
                }
            }
        }
        let log = &mut self.overlay.reductions;
        if log.is_full() { log.commit(memory) } else { Ok(()) }
    }

    #[inline(always)]
    fn log_reduction(&mut self, atomic: &Atomic, class: Class, run: &Run) {
        let data = data_of(&self.registers, &atomic.value, run.first_lane);
        let elements = run.bytes.clone().step_by(class.bytes()).zip(data.chunks(class.bytes()));
        for (offset, operand) in elements {
            let value = little_endian(operand) as u64;
            let value = if atomic.op == AtomicOp::Sub { value.wrapping_neg() } else { value };
            self.overlay.reductions.add(run.buffer, offset, class, value);
        }
    }
}
