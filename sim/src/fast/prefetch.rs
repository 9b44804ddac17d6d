//! Asks for the memory that a step will likely touch when it next runs.
//!
//! A CTA touches a buffer in short bursts, which the processor's own prefetcher does not follow.

use warpsift_arith::CHUNK_LANES;

use super::epochs::bits_of;
use super::places::Places;
use super::run::LINE_BYTES;
use super::setup::Setup;
use crate::bits::ones;
use crate::code::Pc;

/// A smaller buffer stays in the cache.
const SMALLEST_BUFFER: usize = 2 << 20;

const NEAR_BYTES: u32 = 256;

/// By `Pc`: the first offset that the step last touched, and how far that had moved.
/// Clusters that take turns do not follow one another, so they expect only the next lines.
pub struct Strides(Option<Vec<(u32, u32)>>);

impl Strides {
    pub fn new(setup: &Setup) -> Self {
        Strides(
            (!setup.rerun_settings.contends_in_global)
                .then(|| vec![(0, 0); setup.plan.code.steps.len()]),
        )
    }

    /// Expects the step to move as far again. `buffer` is the host's addresses of its bytes.
    #[inline(always)]
    pub fn follow(
        &mut self,
        pc: Pc,
        places: &Places,
        bytes: usize,
        buffer: &std::ops::Range<usize>,
    ) {
        if buffer.len() < SMALLEST_BUFFER {
            return;
        }
        let first = places.starts[places.chunks.start];
        let (mut stride, mut last_stride) = (NEAR_BYTES, 0);
        if let Some(known) = &mut self.0 {
            (stride, last_stride) =
                (first.wrapping_sub(known[pc as usize].0), known[pc as usize].1);
            known[pc as usize] = (first, stride);
        }
        let ahead =
            |offset: u32| prefetch(buffer.start.wrapping_add(offset.wrapping_add(stride) as usize));
        if places.shapes.runs == bits_of(places.chunks.clone()) {
            places.starts[places.chunks.clone()].iter().copied().for_each(ahead);
        } else if stride == last_stride {
            // Without that test, a gather would fetch lines that it never reads.
            let step = (LINE_BYTES / bytes).clamp(1, CHUNK_LANES - 1);
            for chunk in ones(places.shapes.all()) {
                places.offsets[chunk].0.iter().step_by(step).for_each(|&offset| ahead(offset));
            }
        }
    }
}

#[inline(always)]
pub fn prefetch(address: usize) {
    cfg_select! {
        target_arch = "x86_64" => {
            use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
            // SAFETY: every x86-64 processor has SSE, and a prefetch of any address is harmless.
            unsafe { _mm_prefetch::<_MM_HINT_T1>(std::ptr::without_provenance(address)) }
        }
        _ => { let _ = address; }
    }
}
