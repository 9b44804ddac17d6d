//! Memory barriers whose phases cannot be overtaken.
//!
//! A phase must be over when a wait for it runs, and a CTA barrier must lie between those waits and
//! the next phase. Every schedule then sees the same phases. The only order taken from them is that
//! the phase's copies have landed.

use warpsift_ir::{Address, MemoryBarrier, MemoryBarrierOp, Operand, Scope};

use super::footprint::Footprint;
use super::lanes::Lanes;
use super::order::Kind;
use super::pattern::PatternId;
use super::regions::Reach;
use super::worker::Worker;
use super::{Doubt, Proved, doubt_unless};
use crate::code::Pc;

const OBJECT_BYTES: usize = 8;
/// Counts of arrivals and of bytes stay below this (M1).
const COUNT_LIMIT: u32 = 1 << 20;

#[derive(Default)]
pub struct Phases {
    objects: Vec<Object>,
}

#[derive(Default)]
struct Object {
    offset: usize,
    expected: u32,
    phase: u32,
    arrived: u32,
    bytes_expected: u32,
    bytes_landed: u32,
    /// Lanes that expect bytes and have yet to arrive. The phase cannot end before they do.
    owing: Lanes,
    /// The destinations of this phase's copies, or of the last phase's until it is waited for.
    copies: Vec<Footprint>,
    is_unwaited: bool,
    was_tested_since_barrier: bool,
}

impl Phases {
    fn find(&mut self, offset: usize) -> Proved<&mut Object> {
        self.objects.iter_mut().find(|object| object.offset == offset).ok_or(Doubt::Barrier)
    }

    #[inline]
    pub fn cta_barrier(&mut self) {
        self.objects.iter_mut().for_each(|object| object.was_tested_since_barrier = false);
    }

    pub fn end_cta(&mut self) -> Proved {
        doubt_unless(self.objects.drain(..).all(|object| object.copies.is_empty()), Doubt::InFlight)
    }
}

impl Object {
    fn is_untouched(&self) -> bool {
        self.arrived | self.bytes_expected | self.bytes_landed == 0
    }

    fn advance(&mut self, arrivals: u64, expected: u64, landed: u64) -> Proved {
        doubt_unless(!self.is_unwaited && !self.was_tested_since_barrier, Doubt::Schedule)?;
        let add = |old: u32, more: u64| match u64::from(old) + more {
            sum if sum < COUNT_LIMIT.into() => Ok(sum as u32),
            _ => Err(Doubt::Barrier),
        };
        self.arrived = add(self.arrived, arrivals)?;
        self.bytes_expected = add(self.bytes_expected, expected)?;
        self.bytes_landed = add(self.bytes_landed, landed)?;
        doubt_unless(self.arrived <= self.expected, Doubt::Barrier)?;
        if self.arrived == self.expected && self.bytes_expected == self.bytes_landed {
            doubt_unless(self.owing.is_empty(), Doubt::Schedule)?;
            (self.arrived, self.bytes_expected, self.bytes_landed) = (0, 0, 0);
            (self.phase, self.is_unwaited) = (self.phase + 1, true);
        }
        Ok(())
    }
}

impl Worker<'_> {
    /// The pattern and offset of the one object that all the lanes name.
    fn find_object(
        &mut self,
        pc: Pc,
        address: &Address,
        lanes: &Lanes,
    ) -> Proved<(PatternId, usize)> {
        let reach = Reach { pc, address, bytes: OBJECT_BYTES, align: OBJECT_BYTES };
        let id = self.find_shared(reach, lanes)?;
        let hull = &self.shared.patterns.get(id).hull;
        doubt_unless(hull.len() == OBJECT_BYTES, Doubt::Unsupported).map(|_| (id, hull.start))
    }

    /// The sum of an operand over the lanes.
    fn total(&self, operand: Operand, lanes: &Lanes) -> Proved<u64> {
        Ok(u64::from(self.uniform(operand, lanes)?) * lanes.count() as u64)
    }

    pub fn memory_barrier(&mut self, pc: Pc, barrier: &MemoryBarrier, lanes: &Lanes) -> Proved {
        let (id, offset) = self.find_object(pc, &barrier.address, lanes)?;
        match barrier.op {
            MemoryBarrierOp::Init { count } => return self.begin_object(id, offset, count, lanes),
            MemoryBarrierOp::Invalidate => return self.end_object(id, offset, lanes),
            // As a read, each use must be ordered against the object's beginning and its end.
            _ => self.shared.record_unwatched(id, Kind::Read),
        }
        doubt_unless(barrier.scope >= Scope::Cta, Doubt::Unsupported)?;
        match barrier.op {
            MemoryBarrierOp::Arrive {
                count,
                bytes,
                drop: false,
                must_not_complete: false,
                ref token,
            } => {
                let is_read = self.plan.code.sites[pc as usize].result_is_read;
                doubt_unless(token.is_empty() || !is_read, Doubt::Unsupported)?;
                let (count, bytes) = (self.total(count, lanes)?, self.total(bytes, lanes)?);
                doubt_unless(count > 0, Doubt::Barrier)?;
                let object = self.phases.find(offset)?;
                object.owing = object.owing - *lanes;
                object.advance(count, bytes, 0)
            }
            MemoryBarrierOp::ExpectBytes(bytes) => {
                let (bytes, object) = (self.total(bytes, lanes)?, self.phases.find(offset)?);
                object.owing = object.owing | *lanes;
                object.advance(0, bytes, 0)
            }
            MemoryBarrierOp::Test { parity, done } if barrier.order.acquires() => {
                self.wait_for_phase(offset, self.uniform(parity, lanes)?, lanes)?;
                if let Some(done) = done {
                    let words = self.registers.plane_mut(done);
                    lanes.iter().for_each(|lane| words[lane] = 1);
                    self.marks.clear(done, lanes);
                }
                Ok(())
            }
            _ => Err(Doubt::Unsupported),
        }
    }

    fn begin_object(
        &mut self,
        id: PatternId,
        offset: usize,
        count: Operand,
        lanes: &Lanes,
    ) -> Proved {
        let expected = self.uniform(count, lanes)?;
        doubt_unless((1..COUNT_LIMIT).contains(&expected), Doubt::Barrier)?;
        self.shared.record_disjoint_write(id, false)?;
        self.shared.undefine(offset..offset + OBJECT_BYTES);
        self.shared.flight.busy.insert(self.shared.patterns.get(id).footprint());
        self.phases.objects.push(Object { offset, expected, ..Object::default() });
        Ok(())
    }

    fn end_object(&mut self, id: PatternId, offset: usize, lanes: &Lanes) -> Proved {
        let is_idle = self.phases.find(offset)?.copies.is_empty();
        doubt_unless(is_idle && lanes.count() == 1, Doubt::Barrier)?;
        self.phases.objects.retain(|object| object.offset != offset);
        self.shared.flight.busy.remove(self.shared.patterns.get(id).footprint());
        self.shared.record(id, Kind::Write, false)
    }

    fn wait_for_phase(&mut self, offset: usize, parity: u32, lanes: &Lanes) -> Proved {
        let (object, flight) = (self.phases.find(offset)?, &mut self.shared.flight);
        doubt_unless((object.phase ^ parity) & 1 == 1 && object.is_untouched(), Doubt::Schedule)?;
        (object.is_unwaited, object.was_tested_since_barrier) = (false, true);
        if *lanes == self.survey.threads {
            object.copies.drain(..).for_each(|bytes| flight.busy.remove(&bytes));
        } else {
            flight.busy_until_barrier.append(&mut object.copies);
        }
        Ok(())
    }

    /// Counts a copy's bytes on the barrier at an address.
    pub fn land_copy(
        &mut self,
        pc: Pc,
        address: &Address,
        bytes: Footprint,
        issuer: &Lanes,
    ) -> Proved {
        let (id, offset) = self.find_object(pc, address, issuer)?;
        self.shared.record_unwatched(id, Kind::Read);
        self.shared.flight.busy.insert(&bytes);
        let object = self.phases.find(offset)?;
        object.advance(0, 0, bytes.count() as u64)?;
        object.copies.push(bytes);
        Ok(())
    }
}
