//! What a check found, as values. Their JSON form is the command's contract.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use warpsift_ir::{NoteClass, Origin, Place, Sources, Space};

use crate::{Clues, Fix};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub verdict: Verdict,
    pub coverage: Coverage,
    pub schedules: u64,
    #[serde(flatten)]
    pub extent: Extent,
    /// One for each cause; see [`Finding::effects`].
    pub findings: Vec<Finding>,
    pub notes: Vec<Note>,
    /// Barriers and accesses that no run reached, one for each source line.
    pub unreached: Vec<Label>,
    /// Why the check ended early.
    pub stopped: Option<Stopped>,
    /// What the kernels printed in the first schedule.
    pub printed: String,
    /// The distinct final contents of the observed buffers, sorted.
    #[serde(skip)]
    pub outcomes: Vec<Vec<u8>>,
    /// The offsets in the input of the synchronising instructions that some run reached, sorted.
    #[serde(skip)]
    pub reached: Vec<u32>,
    /// What joins with the other shards', if [`crate::Options::shard`] is set.
    #[serde(skip)]
    pub shard_result: Option<Box<crate::ShardResult>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    #[default]
    Clean,
    Findings,
    Inconclusive,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Coverage {
    #[default]
    All,
    Sampled,
}

/// How far a clean verdict reaches beyond the runs that were made.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Extent {
    pub contents: Contents,
    /// Why a verdict on all schedules is not one on any contents.
    pub depends_on: Option<Box<Dependence>>,
    /// Why one run did not stand for all schedules, if the verdict is on a sample.
    pub reasons: Vec<Label>,
    /// Why an exhaustive search is not one of all schedules.
    pub untried: Option<Box<Label>>,
}

/// Of the buffers, with the same bytes left uninitialised.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Contents {
    #[default]
    Given,
    Any,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dependence {
    /// Where a value matters, and how.
    #[serde(flatten)]
    pub at: Label,
    /// Where it is read from a buffer.
    pub read: Location,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stopped {
    pub reason: String,
    pub at: Option<Location>,
}

macro_rules! named {
    ($(#[$own:meta])* $type:ident { $($(#[$each:meta])* $variant:ident $name:literal,)* }) => {
        $(#[$own])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
        pub enum $type { #[default] $($(#[$each])* #[serde(rename = $name)] $variant,)* }

        impl $type {
            pub const ALL: &[$type] = &[$($type::$variant),*];

            pub const fn name(self) -> &'static str {
                match self { $($type::$variant => $name,)* }
            }

            pub fn named(name: &str) -> Option<$type> {
                Self::ALL.iter().copied().find(|it| it.name() == name)
            }
        }
    };
}

named! {
    /// Causes come before the findings that tend to follow from them.
    Kind {
        DivergentBarrier "divergent-barrier",
        Race "race",
        StaleRead "stale-read",
        LostWrite "lost-write",
        Restrict "restrict",
        BarrierMisuse "barrier-misuse",
        TensorMemoryMisuse "tensor-memory-misuse",
        InvalidOperation "invalid-operation",
        DeadCtaAccess "dead-cta-access",
        OutOfBounds "out-of-bounds",
        Misaligned "misaligned",
        Deadlock "deadlock",
        Uninitialised "uninitialised",
        Assertion "assertion",
        WrongOutput "wrong-output",
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Hazard {
    Raw,
    War,
    Waw,
}

named! {
    /// Why two accesses are in conflict.
    Reason {
        /// No barrier or flag lies between them.
        Unordered "unordered",
        /// The threads meet or pass a flag, but that does not order this memory.
        Unfenced "unfenced",
        /// The first is asynchronous, and its thread has not waited for it.
        InFlight "in-flight",
        NarrowScope "narrow-scope",
        MixedSize "mixed-size",
        Proxy "proxy",
        TensorMap "tensor-map",
        NonCoherent "non-coherent",
        Promise "promise",
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub kind: Kind,
    /// Names it in a baseline. It depends on the code of its lines, and not on their numbers.
    #[serde(default)]
    pub id: String,
    pub hazard: Option<Hazard>,
    pub cause: Option<Reason>,
    /// Shared, global, local or tensor.
    pub space: Option<Space>,
    pub message: String,
    /// The instructions at fault; for a pair, in the order that the program intends.
    pub accesses: Vec<Participant>,
    /// Other places that explain it, such as the nearest barriers.
    pub related: Vec<Label>,
    pub details: Vec<String>,
    /// The order that the program lacks, which is no advice on how to get it.
    pub missing: Option<String>,
    /// A change with which the finding was gone, in words and as edits.
    pub help: Option<String>,
    pub fix: Option<Fix>,
    /// The other findings that the change cures.
    #[serde(default)]
    pub effects: Vec<Finding>,
    /// The class that would have made it a note, had that not been denied.
    pub idiom: Option<NoteClass>,
    pub witness: Option<Witness>,
    /// A token for `warpsift replay`.
    pub replay: String,
    #[serde(skip)]
    pub clues: Clues,
}

impl Report {
    /// Each cause, and after it its effects.
    pub fn all_findings(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().flat_map(Finding::with_effects)
    }
}

impl Finding {
    pub fn with_effects(&self) -> impl Iterator<Item = &Finding> {
        [self].into_iter().chain(&self.effects)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Participant {
    #[serde(flatten)]
    pub location: Location,
    /// Such as "CTA 1, thread 0 reads here".
    pub label: String,
    pub launch: usize,
    /// Linear indices.
    pub cta: u32,
    pub thread: u32,
    #[serde(default)]
    pub device: u32,
    /// The access and each call that led to it, innermost first, libraries included.
    #[serde(default)]
    pub stack: Vec<Location>,
    /// In compiled code, its place in the input, labelled with its text.
    pub instruction: Option<Label>,
    /// The instruction in the input, then the calls that led to it.
    #[serde(skip)]
    pub origins: Vec<Origin>,
}

/// How a finding can change what the program computes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Witness {
    /// One sentence, which says so when no value can change.
    pub summary: String,
    pub value: Option<Change>,
    /// The first output that differs.
    pub output: Option<Change>,
    /// What else then goes wrong.
    pub failure: Option<Kind>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    /// Such as `out[3]`.
    pub element: String,
    pub intended: String,
    pub got: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Note {
    /// `None` for a finding that the user waived.
    pub class: Option<NoteClass>,
    pub message: String,
    pub places: Vec<Label>,
    pub waived: Option<Waived>,
}

/// The finding that a note stands for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Waived {
    pub kind: Kind,
    pub id: String,
    pub by: WaivedBy,
    /// For a pair in a baseline, the ways round that no barrier parts it, such as "RAW".
    #[serde(default)]
    pub directions: BTreeSet<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum WaivedBy {
    Flag,
    Comment,
    Baseline,
}

impl Note {
    pub fn is_in_baseline(&self) -> bool {
        self.waived.as_ref().is_some_and(|waived| waived.by == WaivedBy::Baseline)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Label {
    #[serde(flatten)]
    pub location: Location,
    pub label: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Location {
    pub file: String,
    pub line: u32,
    /// From 1; 0 when unknown.
    pub column: u32,
    /// Exact bytes, when the file is the input itself.
    #[serde(skip)]
    pub span: Option<Range<usize>>,
    /// The whole file, when it was found.
    #[serde(skip)]
    pub text: Option<Arc<str>>,
}

impl Location {
    pub fn new(sources: &Sources, place: Place) -> Self {
        let file = sources.files.get(place.file.0 as usize);
        Location {
            file: file.map(|file| file.path.clone()).unwrap_or_default(),
            line: place.line,
            column: place.column,
            span: place.span,
            text: file.and_then(|file| file.text.clone()),
        }
    }
}
