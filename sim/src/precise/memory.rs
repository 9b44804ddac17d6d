//! Global memory and each CTA's shared memory: their bytes, their marks and their shadows.

use warpsift_ir::{Op, Purpose};

use super::cycles::Chains;
use super::marked::{MarkedBytes, Value, overwrite};
use super::position::At;
use super::region::{Region, Target};
use super::steering::Steering;
use super::threads::Threads;
use crate::bits::{little_endian, ones, span};
use crate::code::{Pc, Step};
use crate::detect::{Detector, LINE_BYTES, Mark, Shadow, Sink, Tainted};
use crate::incident::{ByteRange, MemoryId};
use crate::memory::{self, Global, Pointer};
use crate::order::{Epoch, Gathering, Lifetime, Message, Phases};
use crate::plan::Plan;
use crate::sync;
use crate::sync::Mbarrier;
use crate::tensor_memory::TensorMemory;

/// A buffer up to this size has a shadow even if it is only read.
const SMALL_BUFFER: usize = 1 << 16;

/// A CTA's or a cluster's barrier.
#[derive(Default)]
pub(super) struct BarrierState {
    pub counts: sync::Barrier,
    pub order: Gathering,
    /// Of the predicates of the open phase's vote, and of the last one's.
    pub marks: [Mark; 2],
}

/// An mbarrier.
pub(super) struct MbarrierState {
    pub offset: usize,
    pub is_live: bool,
    pub counts: Mbarrier,
    pub order: Phases,
    /// By warp: the phase during which its test last passed.
    pub seen: Vec<u32>,
}

/// What a CTA's warps have in common, and other CTAs can reach.
#[derive(Default)]
pub(super) struct Shared {
    /// As [`CtaState::id`].
    pub cta: u32,
    pub memory: MarkedBytes,
    pub shadow: Shadow,
    pub barriers: Vec<BarrierState>,
    /// Used in the CTA of rank 0.
    pub cluster_barrier: BarrierState,
    pub mbarriers: Vec<MbarrierState>,
    pub lifetime: Lifetime,
    pub tensor: TensorMemory,
}

#[derive(Default)]
pub(super) struct WatchedBuffer {
    watching: Watching,
    pub shadow: Shadow,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Watching {
    #[default]
    Untouched,
    ReadUnrecorded,
    Shadowed,
}

pub(super) struct Memory<'a, 'm> {
    pub global: &'a mut Global<'m>,
    /// By slot.
    pub shareds: &'a mut Vec<Shared>,
    pub buffers: &'a mut Vec<WatchedBuffer>,
    pub chains: Chains,
    /// What sequentially consistent fences have left for later ones (P22), and how many there were.
    pub fence_order: Message,
    pub fences_ordered: u32,
    /// Some byte has changed since parked lanes were last looked at.
    pub has_changed: bool,
}

impl<'a, 'm> Memory<'a, 'm> {
    /// Reuses the shadows that earlier runs have made.
    pub fn new(
        global: &'a mut Global<'m>,
        shareds: &'a mut Vec<Shared>,
        buffers: &'a mut Vec<WatchedBuffer>,
    ) -> Self {
        buffers.resize_with(global.buffers.len(), Default::default);
        buffers.iter_mut().for_each(|buffer| buffer.watching = Watching::Untouched);
        let (chains, fence_order, fences_ordered, has_changed) = Default::default();
        Memory { global, shareds, buffers, chains, fence_order, fences_ordered, has_changed }
    }

    pub fn start_cta(&mut self, slot: usize, cta: u32, plan: &Plan) {
        self.shareds.resize_with(self.shareds.len().max(slot + 1), Default::default);
        let shared = &mut self.shareds[slot];
        shared.memory.reset(plan.shared_bytes);
        shared.shadow.clear(plan.shared_bytes);
        shared.barriers.clear();
        shared.mbarriers.clear();
        shared.tensor.reset();
        (shared.cta, shared.cluster_barrier, shared.lifetime) =
            (cta, BarrierState::default(), Lifetime::default());
        // A few shared variables are set by the driver.
        for placed in &plan.code.shared {
            let variable = plan.launch.module.program.variable(placed.variable);
            let Some(initial) = &variable.initial else { continue };
            let MarkedBytes { bytes, marks } = &mut shared.memory;
            bytes[placed.bytes.clone()].iter_mut().zip(initial).for_each(|(to, from)| *to = *from);
            marks[placed.bytes.start / 4..placed.bytes.end.div_ceil(4)].fill(Mark::CLEAN);
        }
    }

    /// Where some bytes lie, with nothing reported.
    #[inline]
    pub fn locate(
        &self,
        threads: &Threads,
        at: At,
        address: Pointer,
        size: usize,
    ) -> Option<Target> {
        let rank = threads.ctas[at.slot].rank;
        let memory::Location { region, offset, .. } =
            memory::resolve((threads.plan(at), rank), &self.global.addresses, address, size)?;
        Some(match region {
            memory::Region::Buffer(index) => Target::Memory(Region::Buffer(index as u32), offset),
            memory::Region::Shared(of) => {
                Target::Memory(Region::Shared(at.slot - rank + of), offset)
            }
            memory::Region::Local => Target::Local(offset),
            memory::Region::Param => Target::Param(offset),
        })
    }

    #[inline]
    pub fn memory_id(&self, region: Region) -> MemoryId {
        match region {
            Region::Buffer(index) => MemoryId::Buffer(index),
            Region::Shared(slot) => MemoryId::Shared(self.shareds[slot].cta),
        }
    }

    pub fn byte_range(&self, region: Region, offset: usize, size: usize) -> ByteRange {
        ByteRange { memory_id: self.memory_id(region), offset, size }
    }

    #[inline]
    pub fn bytes(&self, region: Region) -> &[u8] {
        match region {
            Region::Buffer(index) => &self.global.buffers[index as usize].bytes,
            Region::Shared(slot) => &self.shareds[slot].memory.bytes,
        }
    }

    /// The first sixteen bytes at most, as a number.
    pub fn peek(&self, region: Region, bytes: std::ops::Range<usize>) -> u128 {
        little_endian(&self.bytes(region)[bytes])
    }

    #[inline]
    pub fn read(
        &self,
        detector: &mut Detector,
        region: Region,
        offset: usize,
        size: usize,
    ) -> Value {
        let buffer = match region {
            Region::Shared(slot) => {
                return self.shareds[slot].memory.read(offset, size, &mut detector.taints);
            }
            Region::Buffer(index) => &self.global.buffers[index as usize],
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
    pub fn write(
        &mut self,
        detector: &mut Detector,
        by: (Epoch, Pc),
        (region, offset): (Region, usize),
        size: usize,
        element: usize,
        value: &Value,
    ) -> u64 {
        let is_marked = value.marks[..size.div_ceil(4)].iter().any(|mark| !mark.is_clean());
        let discards = is_marked && is_discard(detector.topology.plan_of(by.0.cta), by.1);
        let undefined = if is_marked && !discards {
            use_stored(detector, by, self.byte_range(region, offset, size), element, value)
        } else {
            0
        };
        let is_copied =
            discards || (is_marked && detector.topology.plan_of(by.0.cta).launch.is_copy);
        let undefined = if is_copied { value.undefined(size) } else { undefined };
        let changed = match region {
            Region::Shared(slot) => {
                self.shareds[slot].memory.write(offset, size, value, &mut detector.taints)
            }
            Region::Buffer(index) => {
                self.global.will_write(index as usize, offset..offset + size);
                let buffer = &mut self.global.buffers[index as usize];
                if undefined != 0 {
                    buffer.unwritten.get_or_insert_with(|| {
                        warpsift_ir::ByteMask::repeat(false, buffer.bytes.len())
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

    /// A number for a place in memory.
    pub fn place(&self, region: Region, offset: usize) -> u64 {
        self.object(region).rotate_right(27) ^ offset as u64
    }

    /// Marks the bytes of shared memory that lanes have raced to store.
    #[inline]
    pub fn taint_stored(
        &mut self,
        detector: &mut Detector,
        region: Region,
        line: usize,
        tainted: &Tainted,
    ) {
        let Region::Shared(slot) = region else { return };
        for &(bytes, _, taint) in tainted {
            let marks = &mut self.shareds[slot].memory.marks[line * LINE_BYTES / 4..];
            for (word, mark) in marks.iter_mut().take(LINE_BYTES / 4).enumerate() {
                *mark = detector.taints.taint(*mark, (bytes >> (4 * word)) as u32, taint);
            }
        }
    }

    /// Whether a memory is large and is taken not to be written, so that its reads go unrecorded.
    pub fn stays_unwritten(
        &mut self,
        detector: &mut Detector,
        steering: &Steering,
        region: Region,
    ) -> bool {
        let Region::Buffer(index) = region else { return false };
        let (buffer, bytes) =
            (&mut self.buffers[index as usize], self.global.buffers[index as usize].bytes.len());
        if buffer.watching == Watching::Untouched
            && bytes > SMALL_BUFFER
            && !steering.policy.is_exhaustive
            && !detector.rerun_settings.written.contains(&index)
        {
            buffer.watching = Watching::ReadUnrecorded;
        }
        buffer.watching == Watching::ReadUnrecorded
    }

    /// Gives a memory its shadow. If reads have gone unrecorded, the run must start again.
    #[inline]
    pub fn shadow(&mut self, detector: &mut Detector, region: Region) -> &mut Shadow {
        let index = match region {
            Region::Shared(slot) => return &mut self.shareds[slot].shadow,
            Region::Buffer(index) => index,
        };
        let buffer = &mut self.buffers[index as usize];
        if buffer.watching == Watching::ReadUnrecorded {
            detector.rerun_settings.written.insert(index);
            detector.must_restart = true;
        }
        if std::mem::replace(&mut buffer.watching, Watching::Shadowed) != Watching::Shadowed {
            buffer.shadow.clear(self.global.buffers[index as usize].bytes.len());
        }
        &mut buffer.shadow
    }

    /// A number for a memory that is the same in every schedule.
    pub fn object(&self, region: Region) -> u64 {
        object_of(self.memory_id(region))
    }
}

pub(super) fn object_of(memory_id: MemoryId) -> u64 {
    match memory_id {
        MemoryId::Buffer(index) => 4 * u64::from(index),
        MemoryId::Shared(cta) => 4 * u64::from(cta) + 1,
        MemoryId::Tensor(cta) => 4 * u64::from(cta) + 3,
    }
}

/// Returns the bytes that stay uninitialised in global memory: padding, which is not reported.
fn use_stored(
    detector: &mut Detector,
    (epoch, pc): (Epoch, Pc),
    byte_range: ByteRange,
    element: usize,
    value: &Value,
) -> u64 {
    let undefined = value.undefined(byte_range.size);
    // An unwritten field of a vector is padding too, if a lane copies it with written ones.
    let is_copied = matches!(
        detector.topology.plan_of(epoch.cta).code.steps[pc as usize],
        Step::Op(Op::Store { .. }, _)
    );
    let element = if is_copied { byte_range.size } else { element };
    let elements = (0..byte_range.size).step_by(element).map(|start| span(start, element));
    let words = (0..byte_range.size.div_ceil(4)).filter(|&word| value.marks[word].is_computed());
    let computed = words.map(|word| span(4 * word, 4) & undefined);
    let wholly = elements.filter(|bytes| bytes & !undefined == 0).chain(computed);
    let wholly = wholly.fold(0, |all, bytes| all | bytes);
    for word in ones(span(0, byte_range.size.div_ceil(4))) {
        let mark = value.marks[word].keep((span(0, byte_range.size) >> (4 * word)) as u32);
        let sink = match byte_range.memory_id {
            MemoryId::Shared(_) | MemoryId::Tensor(_) => Sink::SharedStore,
            MemoryId::Buffer(_) => {
                Sink::GlobalStore { byte_range, undefined: wholly >> (4 * word) & 15 != 0 }
            }
        };
        if !mark.is_clean() {
            detector.used(mark, sink, epoch, pc);
        }
    }
    undefined & !wholly
}

fn is_discard(plan: &Plan, pc: Pc) -> bool {
    let Step::Op(Op::Store { access, .. }, _) = &plan.code.steps[pc as usize] else { return false };
    access.purpose == Purpose::Discard
}
