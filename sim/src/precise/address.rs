//! From addresses to bytes: bounds, alignment, and the lifetime of another CTA's memory (R4, C3).

use warpsift_ir::address::RANK_SHIFT;
use warpsift_ir::{Address, Op, Space};

use super::Machine;
use super::marked::{Value, overwrite};
use super::state::At;
use crate::Kind;
use crate::bits::{little_endian, ones, span};
use crate::code::{Pc, Step, plane};
use crate::detect::{Actor, ByteRange, Mark, MemoryId, Problem, Sink};
use crate::memory::{self, Pointer};
use crate::order::{Epoch, Lifetime};

/// Memory that threads share.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Region {
    Buffer(u32),
    /// By slot.
    Shared(usize),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Target {
    Memory(Region, usize),
    Local(usize),
    Param(usize),
    /// It has been reported. A load gives zero and a store is dropped (R1).
    Nowhere,
}

impl Machine<'_, '_> {
    #[inline]
    pub(super) fn use_address(&mut self, at: At, pc: Pc, lanes: u64, address: &Address) {
        if self.warp(at).marks.any() {
            [address.low, address.high]
                .into_iter()
                .for_each(|word| self.uses(at, pc, lanes, plane(word), Sink::Address));
        }
    }

    #[inline]
    pub(super) fn address_of(&self, at: At, lane: usize, address: &Address) -> Pointer {
        memory::pointer(&self.warp(at).registers, address, lane)
    }

    /// Where some bytes lie, with nothing reported.
    #[inline]
    pub(super) fn locate(&self, at: At, address: Pointer, size: usize) -> Option<Target> {
        let rank = self.ctas[at.slot].rank;
        let memory::Location { region, offset, .. } =
            memory::resolve((self.plan(at), rank), &self.memory.addresses, address, size)?;
        Some(match region {
            memory::Region::Buffer(index) => Target::Memory(Region::Buffer(index as u32), offset),
            memory::Region::Shared(of) => {
                Target::Memory(Region::Shared(at.slot - rank + of), offset)
            }
            memory::Region::Local => Target::Local(offset),
            memory::Region::Param => Target::Param(offset),
        })
    }

    /// Where a lane's access goes, if it is aligned and in bounds.
    #[inline]
    pub(super) fn resolve(
        &mut self,
        at: At,
        pc: Pc,
        lane: usize,
        address: Pointer,
        size: usize,
        align: usize,
    ) -> Target {
        match self.locate(at, address, size) {
            Some(target) if address.address as usize & (align - 1) == 0 => target,
            found => self.refuse(at, pc, lane, address, size, found.map(|_| align)),
        }
    }

    #[cold]
    pub(super) fn refuse(
        &mut self,
        at: At,
        pc: Pc,
        lane: usize,
        Pointer { space, address, variable }: Pointer,
        size: usize,
        align: Option<usize>,
    ) -> Target {
        let actors = [Some(self.actor(at, 1 << lane, pc)), None];
        let as_peers = Pointer { space: Space::Cluster, address, variable };
        if space == Space::Shared && align.is_none() && self.locate(at, as_peers, size).is_some() {
            let text = format!(
                "an instruction that reaches only its own CTA's shared memory is given an address \
                 in that of rank {}",
                address >> RANK_SHIFT
            );
            self.break_rule(at, pc, 1 << lane, Kind::InvalidOperation, &text);
            return Target::Nowhere;
        }
        let space = if space == Space::Cluster { Space::Shared } else { space };
        if let Some(align) = align {
            self.detector.incidents.fault(Kind::Misaligned, None, actors, || Problem::Misaligned {
                address,
                align,
                space,
            });
            return Target::Nowhere;
        }
        let (cta, plan, buffers) =
            (self.warp(at).order.who.cta, self.plan(at), &self.memory.buffers);
        self.detector.incidents.fault(Kind::OutOfBounds, None, actors, || {
            // A shared address loses its rank, and a negative offset keeps its sign.
            let rank_bits = if space == Space::Shared { 32 - RANK_SHIFT } else { 0 };
            let offset = i64::from((address as i32) << rank_bits >> rank_bits);
            if let Some(placed) = plan.code.variable(space, variable) {
                let bounds = plan.bounds(space, variable);
                let (bytes, offset) = (bounds.len(), offset - bounds.start as i64);
                if offset < 0 || offset as usize + size > bytes {
                    return Problem::Overrun { variable: placed.variable, bytes, offset, size };
                }
            }
            let within = match space {
                Space::Shared => Some((MemoryId::Shared(cta), plan.shared_bytes, offset)),
                Space::Global => {
                    let offsets = (0..).zip(buffers.iter()).map(|(index, buffer)| {
                        (
                            MemoryId::Buffer(index),
                            buffer.bytes.len(),
                            address.wrapping_sub(buffer.address) as i64,
                        )
                    });
                    let distance = |&(_, bytes, offset): &(MemoryId, usize, i64)| {
                        offset.abs_diff(offset.clamp(0, bytes as i64))
                    };
                    offsets.min_by_key(distance).filter(|nearest| distance(nearest) < 1 << 36)
                }
                _ => None,
            };
            Problem::OutOfBounds { address, size, space, within }
        });
        Target::Nowhere
    }

    /// An access to a CTA's shared memory that is not its own warps', and so may outlive it (C3).
    pub(super) fn visit(&mut self, at: At, slot: usize, epoch: Epoch, pc: Pc, lanes: u64) {
        if slot == at.slot && epoch.agent.is_warp() {
            return;
        }
        let target = self.ctas[slot].state.id;
        let early = Lifetime::too_early(&self.party(at, lanes), target);
        if let Some(Epoch { lanes, .. }) = early {
            self.report_dead_cta(self.actor(at, lanes, pc), slot, true);
        }
        self.shareds[slot].lifetime.visit(epoch, pc);
    }

    pub(super) fn report_dead_cta(&mut self, actor: Actor, slot: usize, before_start: bool) {
        let cta = &self.ctas[slot];
        let target = cta.warps[0].order.who.cta - self.topology.first_cta(cta.launch);
        let actors = [Some(actor), cta.state.last_exit.filter(|_| !before_start)];
        self.detector
            .incidents
            .fault(Kind::DeadCtaAccess, None, actors, || Problem::DeadCta { target, before_start });
    }

    #[inline]
    pub(super) fn memory_id(&self, region: Region) -> MemoryId {
        match region {
            Region::Buffer(index) => MemoryId::Buffer(index),
            Region::Shared(slot) => MemoryId::Shared(self.ctas[slot].state.id),
        }
    }

    pub(super) fn byte_range(&self, region: Region, offset: usize, size: usize) -> ByteRange {
        ByteRange { memory_id: self.memory_id(region), offset, size }
    }

    #[inline]
    pub(super) fn bytes(&self, region: Region) -> &[u8] {
        match region {
            Region::Buffer(index) => &self.memory.buffers[index as usize].bytes,
            Region::Shared(slot) => &self.shareds[slot].memory.bytes,
        }
    }

    /// The first sixteen bytes at most, as a number.
    pub(super) fn peek(&self, region: Region, bytes: std::ops::Range<usize>) -> u128 {
        little_endian(&self.bytes(region)[bytes])
    }

    #[inline]
    pub(super) fn read(&mut self, region: Region, offset: usize, size: usize) -> Value {
        let buffer = match region {
            Region::Shared(slot) => {
                return self.shareds[slot].memory.read(offset, size, &mut self.detector.taints);
            }
            Region::Buffer(index) => &self.memory.buffers[index as usize],
        };
        let mut value = Value::ZERO;
        value.bytes_mut()[..size].copy_from_slice(&buffer.bytes[offset..offset + size]);
        if let Some(unwritten) = &buffer.unwritten {
            let bytes: u64 = bitvec::field::BitField::load_le(&unwritten[offset..offset + size]);
            (0..size.div_ceil(4)).for_each(|word| {
                value.marks[word] = Mark::undefined_at((bytes >> (4 * word)) as u32)
            });
        }
        value
    }

    /// Stores a value of elements of this size, as a use of its marks. Returns the bytes changed.
    #[inline]
    pub(super) fn write(
        &mut self,
        by: (Epoch, Pc),
        region: Region,
        offset: usize,
        size: usize,
        element: usize,
        value: &Value,
    ) -> u64 {
        let is_marked = value.marks[..size.div_ceil(4)].iter().any(|mark| !mark.is_clean());
        let undefined = if is_marked {
            self.use_stored(by, self.byte_range(region, offset, size), element, value)
        } else {
            0
        };
        let is_copied = is_marked && self.topology.plan_of(by.0.cta).launch.is_copy;
        let undefined = if is_copied { value.undefined(size) } else { undefined };
        let changed = match region {
            Region::Shared(slot) => {
                self.shareds[slot].memory.write(offset, size, value, &mut self.detector.taints)
            }
            Region::Buffer(index) => {
                self.memory.will_write(index as usize, offset..offset + size);
                let buffer = &mut self.memory.buffers[index as usize];
                if undefined != 0 {
                    buffer.unwritten.get_or_insert_with(|| {
                        bitvec::vec::BitVec::repeat(false, buffer.bytes.len())
                    });
                }
                if let Some(unwritten) = &mut buffer.unwritten {
                    bitvec::field::BitField::store_le(
                        &mut unwritten[offset..offset + size],
                        undefined,
                    );
                }
                overwrite(&mut buffer.bytes[offset..offset + size], value.bytes())
            }
        };
        self.has_changed |= changed != 0;
        changed
    }

    /// Returns the bytes that stay uninitialised in global memory: padding, which is not reported.
    fn use_stored(
        &mut self,
        (epoch, pc): (Epoch, Pc),
        byte_range: ByteRange,
        element: usize,
        value: &Value,
    ) -> u64 {
        let undefined = value.undefined(byte_range.size);
        // An unwritten field of a vector is padding too, if a lane copies it with written ones.
        let is_copied = matches!(
            self.topology.plan_of(epoch.cta).code.steps[pc as usize],
            Step::Op(Op::Store { .. }, _)
        );
        let element = if is_copied { byte_range.size } else { element };
        let elements = (0..byte_range.size).step_by(element).map(|start| span(start, element));
        let words =
            (0..byte_range.size.div_ceil(4)).filter(|&word| value.marks[word].is_computed());
        let computed = words.map(|word| span(4 * word, 4) & undefined);
        let wholly = elements.filter(|bytes| bytes & !undefined == 0).chain(computed);
        let wholly = wholly.fold(0, |all, bytes| all | bytes);
        for word in ones(span(0, byte_range.size.div_ceil(4))) {
            let mark = value.marks[word].keep((span(0, byte_range.size) >> (4 * word)) as u32);
            let sink = match byte_range.memory_id {
                MemoryId::Shared(_) => Sink::SharedStore,
                MemoryId::Buffer(_) => {
                    Sink::GlobalStore { byte_range, undefined: wholly >> (4 * word) & 15 != 0 }
                }
            };
            if !mark.is_clean() {
                self.detector.used(mark, sink, epoch, pc);
            }
        }
        undefined & !wholly
    }
}
