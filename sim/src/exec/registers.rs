//! The registers of a run of threads: one warp, or a whole CTA.
//!
//! A mask has one bit for each of those threads, from the first.

use std::cell::Cell;
use std::ops::Range;

use fearless_simd::{Simd, dispatch};
use warpsift_arith::{CHUNK_LANES, Chunk, Level, Planes, SLAB_LANES, Slab};
use warpsift_ir::{Guard, Reg, Special, coordinates};

use super::chunk::{ChunkMask, blend, chunk_masks, chunk_span, equal_lanes, vector};
use crate::code::{Computation, Invariant};
use crate::plan::Plan;

/// Cloning is cheaper than computing the launch's invariants again.
#[derive(Clone)]
pub struct Registers {
    file: Vec<Chunk>,
    /// Chunks in each plane, which is padded to whole warps.
    stride: usize,
    /// A plane past the kernel's own.
    scratch: Reg,
    threads: Range<usize>,
    level: Level,
}

impl Registers {
    /// With the launch's invariants computed.
    pub fn new(plan: &Plan, threads: Range<usize>) -> Self {
        let stride = threads.len().next_multiple_of(plan.warp_width).div_ceil(CHUNK_LANES);
        let mut registers = Registers {
            file: vec![Chunk::default(); (plan.code.planes + 1) * stride],
            stride,
            scratch: Reg(plan.code.planes as u32),
            threads,
            level: plan.code.level,
        };
        plan.code.invariants.iter().for_each(|invariant| registers.establish(plan, invariant));
        registers
    }

    fn establish(&mut self, plan: &Plan, invariant: &Invariant) {
        match invariant {
            Invariant::Constant { value, output } => self.plane_mut(*output).fill(*value),
            Invariant::Argument { bytes, output } => {
                let given = plan.launch.arguments.iter().skip(bytes.start).take(bytes.len());
                let value = given.rev().fold(0, |word, &byte| word << 8 | u32::from(byte));
                self.plane_mut(*output).fill(value);
            }
            Invariant::Special { which, output } => self.fill_special(plan, 0, *which, *output),
            Invariant::Compute(computation) => {
                self.compute_chunks(computation, 0..self.stride, None)
            }
        }
    }

    /// Readies them for another CTA of the same launch.
    pub fn reset(&mut self, plan: &Plan) {
        plan.code.undefined.iter().for_each(|&reg| self.plane_mut(reg).fill(0));
    }

    /// One word for each thread, then padding up to a whole warp.
    #[inline(always)]
    pub fn plane(&self, reg: Reg) -> &[u32] {
        bytemuck::cast_slice(self.chunks(reg))
    }

    #[inline(always)]
    pub fn plane_mut(&mut self, reg: Reg) -> &mut [u32] {
        bytemuck::cast_slice_mut(self.chunks_mut(reg))
    }

    #[inline(always)]
    pub fn chunks(&self, reg: Reg) -> &[Chunk] {
        &self.file[reg.0 as usize * self.stride..][..self.stride]
    }

    #[inline(always)]
    pub fn chunks_mut(&mut self, reg: Reg) -> &mut [Chunk] {
        &mut self.file[reg.0 as usize * self.stride..][..self.stride]
    }

    /// Every plane, each from its [`Self::first_slab`], if warps are whole slabs.
    #[inline(always)]
    pub fn slabs_mut(&mut self) -> &mut [Slab] {
        self.file.as_chunks_mut().0
    }

    #[inline(always)]
    pub fn first_slab(&self, reg: Reg) -> usize {
        reg.0 as usize * (self.stride * CHUNK_LANES / SLAB_LANES)
    }

    /// A copy of these lanes alone, with zeros after them.
    pub fn padded_to_slab(&self, lanes: Range<usize>) -> Registers {
        let mut file = vec![Slab::default(); self.file.len() / self.stride];
        for (slab, reg) in file.iter_mut().zip((0..).map(Reg)) {
            bytemuck::cast_slice_mut(slab)[..lanes.len()]
                .copy_from_slice(&self.plane(reg)[lanes.clone()]);
        }
        let (file, stride) = (file.into_flattened(), SLAB_LANES / CHUNK_LANES);
        Registers { file, stride, threads: lanes, ..*self }
    }

    /// Adds a plane of these words, past all the others.
    pub fn add_plane(&mut self, words: &[u32]) -> Reg {
        let reg = Reg((self.file.len() / self.stride) as u32);
        self.file.extend(words.as_chunks().0.iter().map(|&chunk| Chunk(chunk)));
        reg
    }

    pub fn drop_added_planes(&mut self) {
        self.file.truncate((self.scratch.0 as usize + 1) * self.stride);
    }

    /// Lanes outside the mask keep their values. `all` says that no other lane's values matter.
    #[inline]
    pub fn compute(&mut self, computation: &Computation, mask: &[u64], all: bool) {
        let span = chunk_span(mask);
        let masks = &chunk_masks(mask)[span.clone()];
        let is_whole = all || masks.iter().all(|&lanes| lanes == ChunkMask::MAX);
        self.compute_chunks(computation, span, (!is_whole).then_some(masks));
    }

    /// `masks` has the lanes of each of these chunks; without it, all are computed.
    #[inline(always)]
    pub fn compute_chunks(
        &mut self,
        computation: &Computation,
        chunks: Range<usize>,
        masks: Option<&[ChunkMask]>,
    ) {
        let file = Cell::from_mut(&mut self.file[chunks.start..]).as_slice_of_cells();
        let planes = Planes { file, stride: self.stride, count: chunks.end - chunks.start, masks };
        computation.kernel.run(planes, &computation.words);
    }

    /// Clears the lanes for which the guard does not hold.
    #[inline]
    pub fn narrow(&self, guard: Guard, mask: &mut [u64]) {
        let flip = if guard.negated { 0 } else { u64::MAX };
        let predicates = self.chunks(guard.predicate);
        dispatch!(self.level, simd => keep_zeros(simd, predicates, flip, mask));
    }

    /// Gives the lanes of a mask one value.
    pub fn fill(&mut self, reg: Reg, word: u32, mask: &[u64]) {
        let (level, chunks) = (self.level, self.chunks_mut(reg));
        dispatch!(level, simd => for (chunk, &lanes) in chunks.iter_mut().zip(chunk_masks(mask)) {
            blend(simd, chunk, lanes, vector(simd, &Chunk([word; CHUNK_LANES])));
        });
    }

    /// Gives the lanes of a mask their words from these bytes.
    pub fn copy_in(&mut self, reg: Reg, bytes: &[u8], mask: &[u64]) {
        let (level, chunks) = (
            self.level,
            self.chunks_mut(reg).iter_mut().zip(bytes.as_chunks::<{ size_of::<Chunk>() }>().0),
        );
        dispatch!(level, simd => for ((chunk, bytes), &lanes) in chunks.zip(chunk_masks(mask)) {
            blend(simd, chunk, lanes, vector(simd, &bytemuck::cast(*bytes)));
        });
    }

    /// Any value but `Clock` and `ActiveMask`, which only the scheduler knows.
    pub fn read_special(
        &mut self,
        plan: &Plan,
        cta: u32,
        which: Special,
        output: Reg,
        mask: &[u64],
    ) {
        let count: u32 = mask.iter().map(|word| word.count_ones()).sum();
        if count as usize == self.threads.len() {
            return self.fill_special(plan, cta, which, output);
        }
        self.fill_special(plan, cta, which, self.scratch);
        let (planes, from) = self.file.split_at_mut(self.scratch.0 as usize * self.stride);
        let into = &mut planes[output.0 as usize * self.stride..];
        dispatch!(self.level, simd => blend_chunks(simd, into, from, chunk_masks(mask)));
    }

    fn fill_special(&mut self, plan: &Plan, cta: u32, which: Special, output: Reg) {
        let first = self.threads.start as u32;
        if matches!(which, Special::ThreadId(_) | Special::Lane | Special::Warp) {
            for (thread, word) in (first..).zip(self.plane_mut(output)) {
                *word = special(plan, cta, thread, which);
            }
        } else {
            let value = special(plan, cta, first, which);
            let chunks = self.chunks_mut(output);
            dispatch!(plan.code.level, _ => chunks.fill(Chunk([value; CHUNK_LANES])));
        }
    }
}

#[inline(always)]
fn blend_chunks<S: Simd>(simd: S, into: &mut [Chunk], from: &[Chunk], masks: &[ChunkMask]) {
    for ((into, from), &lanes) in into.iter_mut().zip(from).zip(masks) {
        blend(simd, into, lanes, vector(simd, from));
    }
}

/// Keeps the lanes whose word is zero, or with `flip` all ones, the others.
#[inline(always)]
fn keep_zeros<S: Simd>(simd: S, words: &[Chunk], flip: u64, mask: &mut [u64]) {
    let (fours, rest) = words.as_chunks::<4>();
    for (lanes, chunks) in mask.iter_mut().zip(fours) {
        *lanes &= zero_lanes(simd, chunks) ^ flip;
    }
    if let Some(lanes) = mask.get_mut(fours.len()).filter(|_| !rest.is_empty()) {
        *lanes &= zero_lanes(simd, rest) ^ flip;
    }
}

#[inline(always)]
fn zero_lanes<S: Simd>(simd: S, chunks: &[Chunk]) -> u64 {
    let mut zeros = 0;
    for (index, chunk) in chunks.iter().enumerate() {
        zeros |= u64::from(equal_lanes(vector(simd, chunk), 0)) << (CHUNK_LANES * index);
    }
    zeros
}

#[inline(always)]
fn special(plan: &Plan, cta: u32, thread: u32, which: Special) -> u32 {
    let launch = &plan.launch;
    let multiprocessors = plan.target.limits.multiprocessors;
    match which {
        Special::ThreadId(axis) => coordinates(thread, launch.block)[usize::from(axis)],
        Special::BlockDim(axis) => launch.block[usize::from(axis)],
        Special::CtaId(axis) if plan.cluster_size == 1 => {
            coordinates(cta, launch.grid)[usize::from(axis)]
        }
        Special::CtaId(axis) => plan.cta_coordinates(cta)[usize::from(axis)],
        Special::GridDim(axis) => launch.grid[usize::from(axis)],
        Special::ClusterDim(axis) => launch.cluster[usize::from(axis)],
        Special::ClusterRank => cta % plan.cluster_size,
        Special::Lane => thread % plan.warp_width as u32,
        Special::Warp => thread / plan.warp_width as u32,
        Special::WarpWidth => plan.warp_width as u32,
        Special::Multiprocessor => cta % multiprocessors,
        Special::Multiprocessors => multiprocessors,
        Special::DynamicSharedBytes => launch.dynamic_shared_bytes,
        Special::TotalSharedBytes => plan.shared_bytes as u32,
        Special::LaunchIndex => plan.index as u32,
        Special::Workspace(word) => (launch.workspace >> (32 * word)) as u32,
        Special::Clock(_) | Special::ActiveMask(_) => unreachable!("the scheduler supplies these"),
    }
}
