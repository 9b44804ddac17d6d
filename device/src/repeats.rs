//! A launch that has been run before on the same inputs, as in a timing loop, is not simulated again.
//!
//! Its inputs are its arguments and the buffers that it touched, which are compared by digest.

use std::hash::Hash;
use std::sync::Arc;

use hashbrown::HashMap;
use warpsift_ir::{Launch, volume};
use warpsift_sim::{PAGE_BYTES, Report, SavedPage};
use xxhash_rust::xxh3::Xxh3;

use crate::footprint::Footprint;
use crate::history::Undo;
use crate::task::Task;
use crate::{Device, Host};

/// Past either, all is forgotten.
const MOST_LAUNCHES: usize = 1 << 14;
const MOST_BYTES: usize = 512 << 20;
/// For one launch, as a loop may go round several buffers' contents.
const MOST_RESULTS: usize = 4;
/// After so many launches in a row on new inputs, most are not looked up.
const MOST_MISSES: u64 = 8;
/// A small launch is simulated sooner than a large buffer is read.
const DIGESTED_BYTES_PER_THREAD: u64 = 16 << 10;

/// What a run of some kernels has done.
pub struct Ran {
    pub report: Report,
    pub footprint: Arc<Footprint>,
    pub undo: Undo,
}

#[derive(Default)]
pub struct Repeats {
    launches: HashMap<u128, Known>,
    bytes: usize,
}

#[derive(Default)]
struct Known {
    /// Those that it touched when it last ran.
    buffers: Vec<u64>,
    misses: u64,
    results: Vec<Outcome>,
}

struct Outcome {
    digests: Vec<u128>,
    report: Report,
    footprint: Arc<Footprint>,
    /// As the launch left them, in the buffers that it changed.
    pages: Undo,
}

/// A launch that must be run: its key, and the digests of its inputs if they were taken.
pub struct Miss(Option<(u128, Option<Vec<u128>>)>);

impl<H: Host> Device<H> {
    /// Repeats the effects of a launch, if they are known.
    pub(crate) fn look_up_repeat(&mut self, tasks: &[&Task]) -> Result<Ran, Miss> {
        let [task] = tasks else { return Err(Miss(None)) };
        let kernel = task.kernel().ok_or(Miss(None))?;
        let Launch { grid, block, cluster, dynamic_shared_bytes, cooperative, .. } = kernel.launch;
        let mut hasher = Xxh3::new();
        (kernel.kernel, grid, block, cluster, dynamic_shared_bytes, cooperative).hash(&mut hasher);
        (&kernel.launch.arguments, task.is_checked, self.target.limits.stack_bytes)
            .hash(&mut hasher);
        let (key, memory) = (hasher.digest128(), &mut self.memory);
        let known = self.checker.repeats.launches.get_mut(&key).ok_or(Miss(Some((key, None))))?;
        known.misses += 1;
        let bytes: u64 = known.buffers.iter().map(|&start| memory.bytes_to_digest(start)).sum();
        let is_worth_it = bytes / DIGESTED_BYTES_PER_THREAD
            <= volume(grid).saturating_mul(volume(block))
            && (known.misses <= MOST_MISSES || known.misses % (MOST_MISSES * MOST_MISSES) < 2);
        let digests =
            is_worth_it.then(|| known.buffers.iter().map(|&it| memory.digest(it)).collect());
        let digests: Option<Vec<u128>> = digests.flatten();
        let found = known.results.iter().find(|it| Some(&it.digests) == digests.as_ref());
        let outcome = found.ok_or(Miss(Some((key, digests))))?;
        known.misses = 0;
        let replace = |(start, page): &(u64, SavedPage)| {
            let index = memory.index_of(*start)?;
            let old = SavedPage::of(index, &mut memory.buffers[index], page.bytes.start);
            page.restore(&mut memory.buffers[index]);
            memory.has_changed(index);
            Some((*start, old))
        };
        let undo = outcome.pages.iter().filter_map(replace).collect();
        Ok(Ran { report: outcome.report.clone(), footprint: outcome.footprint.clone(), undo })
    }

    pub(crate) fn store_repeat(&mut self, Miss(miss): Miss, ran: &Ran) {
        let Some((key, digests)) = miss else { return };
        let (repeats, memory) = (&mut self.checker.repeats, &mut self.memory);
        if repeats.launches.len() > MOST_LAUNCHES || repeats.bytes > MOST_BYTES {
            *repeats = Repeats::default();
        }
        let known = repeats.launches.entry(key).or_default();
        let touched = Vec::from_iter(ran.footprint.buffers.iter().map(|&(start, _)| start));
        if known.buffers != touched {
            return *known = Known { buffers: touched, ..Known::default() };
        }
        // A stray access touches nothing, until something is allocated there.
        let is_stray =
            ran.report.all_findings().any(|it| it.kind == warpsift_sim::Kind::OutOfBounds);
        let Some(digests) = digests.filter(|_| !is_stray) else { return };
        let mut pages = Undo::new();
        for (&start, &before) in touched.iter().zip(&digests) {
            let mut own = ran.undo.iter().filter(|(at, _)| *at == start).peekable();
            if own.peek().is_some() && memory.digest(start) != Some(before) {
                let now = |old: &SavedPage| {
                    SavedPage::of(old.buffer, &mut memory.buffers[old.buffer], old.bytes.start)
                };
                pages.extend(std::iter::repeat(start).zip(own.map(|(_, old)| old).map(now)));
            }
        }
        repeats.bytes += pages.len() * PAGE_BYTES;
        if known.results.len() == MOST_RESULTS {
            repeats.bytes -= known.results.remove(0).pages.len() * PAGE_BYTES;
        }
        let (report, footprint) = (ran.report.clone(), ran.footprint.clone());
        known.results.push(Outcome { digests, report, footprint, pages });
    }
}
