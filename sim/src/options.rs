//! How hard to search, and how strictly to judge.

use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};
use warpsift_ir::NoteClass;

use crate::{Kind, Profile, SimdLevel};

#[derive(Clone, Debug)]
pub struct Options {
    pub seed: u64,
    pub search: Search,
    /// The work, in steps, after which [`Search::Budgeted`] starts no further schedule.
    pub budget: u64,
    pub note_policy: NotePolicy,
    /// The most warp instructions that one CTA may run.
    pub step_limit: u64,
    /// Threads to use. The report does not depend on it.
    pub jobs: usize,
    pub simd: SimdLevel,
    /// Try the fast pass first. Without it, a verdict that it would prove may rest on a sample.
    pub sieve: bool,
    /// Look for a witness of each finding.
    pub witnesses: bool,
    /// Only the first so many findings of a report get one.
    pub most_witnesses: usize,
    /// Give each finding a replay token. Binding it to the input reads every buffer.
    pub replays: bool,
    /// Where witnesses are slow, [`crate::Simulator::examine`] first sees if one cause explains all.
    pub spares_effects: bool,
    /// The work, in steps, after which no further example of a finding is tried for a witness that
    /// changes an output. A report's findings share it.
    pub witness_budget: u64,
    /// Leave a large grid of independent CTAs once its first ones have shown a race. The buffers
    /// are then unfinished, and the report says so.
    pub leaves_early: bool,
    /// Once a large grid has shown a fault, still give the precise pass every CTA that is in doubt,
    /// and not just a few of each kind.
    pub whole_grid: bool,
    /// Buffers whose final contents make up an outcome; see [`crate::Report::outcomes`].
    pub observed: Vec<usize>,
    /// Of [`Search::Schedules`], run the first schedules and only this share of the rest. The reports of
    /// all the shares join through [`crate::ShardResult::join`].
    pub shard: Option<Shard>,
    pub monitor: Arc<Monitor>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Search {
    /// As many schedules as a fixed number of steps allows.
    #[default]
    Budgeted,
    Schedules(u64),
    /// Every schedule that differs in the order of conflicting operations.
    Exhaustive,
    /// Every schedule, with no reduction: an oracle for tiny programs.
    BruteForce,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct NotePolicy {
    /// Denies every idiom that is not allowed by name.
    pub strict: bool,
    /// Follows the model alone, as litmus tests do: strict, and without the rule on stale reads.
    pub letter: bool,
    pub allowed: Vec<NoteClass>,
    pub denied: Vec<NoteClass>,
    pub waivers: Vec<Waiver>,
    pub baseline: Known,
    /// A `warpsift: allow` in the source counts for nothing.
    pub ignores_comments: bool,
}

/// The findings that pass as notes because a baseline has them.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Known {
    #[default]
    None,
    /// The [`crate::Waived::directions`] of each [`crate::Finding::id`].
    These(Arc<BTreeMap<String, BTreeSet<String>>>),
    /// A baseline is being recorded. One finding can hide another until it is let pass.
    All,
}

/// Lets findings at one place pass as notes.
#[derive(Clone, Debug, PartialEq)]
pub struct Waiver {
    /// Any kind, when `None`.
    pub kind: Option<Kind>,
    /// The last components of the file's path.
    pub file: String,
    pub line: u32,
}

/// Lets another thread watch a check and stop it.
#[derive(Debug, Default)]
pub struct Monitor {
    pub stop: AtomicBool,
    pub ctas_done: AtomicU64,
    pub schedules_done: AtomicU64,
    /// Is told how each phase was run, once its check has ended.
    pub profiler: OnceLock<fn(Profile)>,
}

impl Default for Options {
    fn default() -> Self {
        Options {
            seed: 0,
            search: Search::default(),
            budget: 8_000_000,
            note_policy: NotePolicy::default(),
            step_limit: 100_000_000,
            jobs: 1,
            simd: SimdLevel::new(),
            sieve: true,
            witnesses: true,
            most_witnesses: 32,
            replays: true,
            spares_effects: false,
            witness_budget: 3_000_000,
            leaves_early: false,
            whole_grid: false,
            observed: Vec::new(),
            shard: None,
            monitor: Arc::default(),
        }
    }
}

impl NotePolicy {
    pub fn accepts(&self, class: NoteClass) -> bool {
        let by_default = !self.strict && !self.letter;
        !self.denied.contains(&class) && (by_default || self.allowed.contains(&class))
    }

    pub fn waives(&self, kind: Kind, file: &str, line: u32) -> bool {
        self.waivers.iter().any(|waiver| {
            waiver.kind.is_none_or(|waived| waived == kind)
                && line == waiver.line
                && std::path::Path::new(file).ends_with(&waiver.file)
        })
    }
}

impl Monitor {
    pub fn should_stop(&self) -> bool {
        self.stop.load(Ordering::Relaxed)
    }

    /// The time, if a profile is wanted. WebAssembly has no clock to read.
    pub(crate) fn now(&self) -> Option<std::time::Instant> {
        self.profiler.get().map(|_| std::time::Instant::now())
    }

    pub(crate) fn add_ctas(&self, count: u64) {
        self.ctas_done.fetch_add(count, Ordering::Relaxed);
    }

    /// Of a run that has been undone.
    pub(crate) fn take_back_ctas(&self, count: u64) {
        self.ctas_done.fetch_sub(count, Ordering::Relaxed);
    }
}

/// One of N equal parts of a list of work, counted from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shard {
    pub index: usize,
    pub count: usize,
}

impl Shard {
    /// Whether the item at this position, counted from 0, is this shard's.
    pub fn holds(self, position: usize) -> bool {
        position % self.count == self.index - 1
    }
}

impl FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (index, count) = text.split_once('/').unwrap_or_default();
        match (index.parse(), count.parse()) {
            (Ok(index), Ok(count)) if (1..=count).contains(&index) => Ok(Shard { index, count }),
            _ => Err("expected I/N, with I from 1 to N"),
        }
    }
}
