//! Registers and bytes with their marks.

use std::ops::Range;

use warpsift_ir::Reg;

use crate::bits::{ones, span};
use crate::code::{Computation, Pc};
use crate::detect::{LINE_BYTES, Mark, Taints};

/// The marks of one warp's registers. Most warps have none, and pay one test.
pub(super) struct RegisterMarks {
    /// By plane: the lanes that hold a mark.
    lanes: Vec<u64>,
    /// By plane and lane, valid where `lanes` says. Allocated with the first mark.
    marks: Vec<Mark>,
    width: usize,
    marked_planes: usize,
    /// The selections that a racing read has steered, each with those lanes and that mark. What
    /// they compute there has it from then on, in whatever order their steps are run.
    steered: Vec<(Range<Pc>, u64, Mark)>,
}

impl RegisterMarks {
    pub fn new(planes: usize, width: usize) -> Self {
        let (marks, steered) = Default::default();
        RegisterMarks { lanes: vec![0; planes], marks, width, marked_planes: 0, steered }
    }

    pub fn reset(&mut self, undefined: &[Reg], lanes: u64) {
        self.steered.clear();
        if self.any() {
            self.lanes.fill(0);
            self.marked_planes = 0;
        }
        for &reg in undefined {
            self.set(reg, lanes, Mark::UNDEFINED);
        }
    }

    #[inline]
    pub fn any(&self) -> bool {
        self.marked_planes != 0
    }

    #[inline]
    pub fn any_among(&self, planes: &[u32]) -> bool {
        self.any() && planes.iter().any(|&plane| self.lanes[plane as usize] != 0)
    }

    #[inline]
    pub fn lanes(&self, reg: Reg) -> u64 {
        self.lanes[reg.0 as usize]
    }

    #[inline]
    pub fn get(&self, reg: Reg, lane: usize) -> Mark {
        if self.lanes(reg) >> lane & 1 == 1 {
            self.marks[reg.0 as usize * self.width + lane]
        } else {
            Mark::CLEAN
        }
    }

    pub fn is_uniform(&self, reg: Reg, lanes: u64) -> bool {
        let first = self.get(reg, crate::bits::lowest(lanes));
        self.lanes(reg) & lanes == 0 || ones(lanes).all(|lane| self.get(reg, lane) == first)
    }

    #[inline]
    pub fn set(&mut self, reg: Reg, lanes: u64, mark: Mark) {
        let before = self.lanes(reg);
        let after = if mark.is_clean() { before & !lanes } else { before | lanes };
        self.lanes[reg.0 as usize] = after;
        self.marked_planes =
            self.marked_planes + usize::from(after != 0) - usize::from(before != 0);
        if !mark.is_clean() {
            self.marks.resize(self.lanes.len() * self.width, Mark::CLEAN);
            ones(lanes).for_each(|lane| self.marks[reg.0 as usize * self.width + lane] = mark);
        }
    }

    pub fn add(&mut self, regs: &[Reg], lanes: u64, mark: Mark, taints: &mut Taints) {
        for (&reg, lane) in regs.iter().flat_map(|reg| ones(lanes).map(move |lane| (reg, lane))) {
            self.set(reg, 1 << lane, taints.union(self.get(reg, lane), mark));
        }
    }

    pub fn steer(&mut self, selection: Range<Pc>, lanes: u64, mark: Mark) {
        match self.steered.iter_mut().find(|it| it.0 == selection && it.2 == mark) {
            Some(known) => known.1 |= lanes,
            None => self.steered.push((selection, lanes, mark)),
        }
    }

    /// After a computation.
    #[inline(always)]
    pub fn follow_steering(&mut self, pc: Pc, step: &Computation, lanes: u64, taints: &mut Taints) {
        for index in 0..self.steered.len() {
            let (selection, steered, mark) = self.steered[index].clone();
            if selection.contains(&pc) {
                self.add(step.outputs(), lanes & steered, mark, taints);
            }
        }
    }
}

/// Up to a line of bytes on their way between registers and memory.
#[derive(Clone)]
pub(super) struct Value {
    pub words: [u32; LINE_BYTES / 4],
    pub marks: [Mark; LINE_BYTES / 4],
}

impl Value {
    pub const ZERO: Value =
        Value { words: [0; LINE_BYTES / 4], marks: [Mark::CLEAN; LINE_BYTES / 4] };

    pub fn scalar(bits: u128, marks: [Mark; 4]) -> Self {
        let mut value = Value::ZERO;
        value.bytes_mut()[..16].copy_from_slice(&bits.to_le_bytes());
        value.marks[..4].copy_from_slice(&marks);
        value
    }

    pub fn as_scalar(&self) -> (u128, [Mark; 4]) {
        (
            bytemuck::pod_read_unaligned(&self.bytes()[..16]),
            std::array::from_fn(|word| self.marks[word]),
        )
    }

    pub fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(&self.words)
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        bytemuck::cast_slice_mut(&mut self.words)
    }

    pub fn part(&self, start: usize, size: usize, taints: &mut Taints) -> Value {
        let mut part = Value::ZERO;
        copy((self.bytes(), &self.marks), start, &mut part, 0, size, taints);
        part
    }

    pub fn insert(&mut self, start: usize, size: usize, part: &Value, taints: &mut Taints) {
        copy((part.bytes(), &part.marks), 0, self, start, size, taints);
    }

    /// A mask of the first `size` bytes that are uninitialised.
    pub fn undefined(&self, size: usize) -> u64 {
        let words = self.marks[..size.div_ceil(4)].iter().enumerate();
        words.fold(0, |bytes, (word, mark)| bytes | u64::from(mark.undefined()) << (4 * word))
            & span(0, size)
    }
}

fn copy(
    source: (&[u8], &[Mark]),
    from: usize,
    target: &mut Value,
    to: usize,
    size: usize,
    taints: &mut Taints,
) {
    target.bytes_mut()[to..to + size].copy_from_slice(&source.0[from..from + size]);
    copy_marks(source.1, from, &mut target.marks, to, size, taints);
}

#[inline]
fn copy_marks(
    source: &[Mark],
    from: usize,
    target: &mut [Mark],
    to: usize,
    size: usize,
    taints: &mut Taints,
) {
    if (from | to | size).is_multiple_of(4) {
        return target[to / 4..][..size / 4]
            .iter_mut()
            .zip(&source[from / 4..])
            .for_each(|(mark, new)| *mark = *new);
    }
    for (from, to) in (from..from + size).zip(to..) {
        let rest = target[to / 4].keep(!(1 << (to % 4)));
        target[to / 4] = taints.union(rest, source[from / 4].byte(from % 4, to % 4));
    }
}

/// Writes bytes, and returns a mask of those that changed.
#[inline]
pub(super) fn overwrite(target: &mut [u8], new: &[u8]) -> u64 {
    let pairs = target.iter_mut().zip(new).enumerate();
    pairs.fold(0, |changed, (index, (old, &new))| {
        changed | u64::from(std::mem::replace(old, new) != new) << index
    })
}

/// Shared or local memory, which starts uninitialised.
#[derive(Clone, Default)]
pub(super) struct MarkedBytes {
    pub bytes: Vec<u8>,
    pub marks: Vec<Mark>,
}

impl MarkedBytes {
    pub fn reset(&mut self, size: usize) {
        self.bytes.clear();
        self.marks.clear();
        self.grow(size);
    }

    pub fn grow(&mut self, size: usize) {
        if size > self.bytes.len() {
            self.bytes.resize(size, 0);
            self.marks.resize(size.div_ceil(4), Mark::UNDEFINED);
        }
    }

    #[inline]
    pub fn read(&self, offset: usize, size: usize, taints: &mut Taints) -> Value {
        let mut value = Value::ZERO;
        copy((&self.bytes, &self.marks), offset, &mut value, 0, size, taints);
        value
    }

    #[inline]
    pub fn write(&mut self, offset: usize, size: usize, value: &Value, taints: &mut Taints) -> u64 {
        copy_marks(&value.marks, 0, &mut self.marks, offset, size, taints);
        overwrite(&mut self.bytes[offset..offset + size], value.bytes())
    }
}
