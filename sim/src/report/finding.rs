//! Findings and notes.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use warpsift_ir::{NoteClass, Origin, Space};

use super::kinds::{Hazard, Kind, Reason};
use super::location::{Label, Location};
use crate::{Clues, Fix};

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

impl Finding {
    /// For a finding whose input `replay` could not load.
    pub fn drop_tokens(&mut self) {
        self.replay.clear();
        self.effects.iter_mut().for_each(Finding::drop_tokens);
    }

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

impl Note {
    pub fn is_in_baseline(&self) -> bool {
        self.waived.as_ref().is_some_and(|waived| waived.by == WaivedBy::Baseline)
    }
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
