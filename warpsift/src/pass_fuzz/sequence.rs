//! The programs that a pass is given. Their JSON form is the exchange format.

use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};

/// A word for each thread of a CTA. Operations take whole slots.
pub const SLOT_BYTES: u32 = 256;
pub const SLOTS: u32 = 4;

/// What two CTAs of two warps do, all threads alike.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sequence {
    /// CTAs in a cluster: 1 or 2.
    pub cluster: u32,
    pub steps: Vec<Step>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "op", rename_all = "kebab-case")]
pub enum Step {
    Barrier {
        scope: Reach,
    },
    /// Runs its body twice, or if it is `optional` perhaps not at all.
    Loop {
        body: Vec<Step>,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        optional: bool,
    },
    /// All threads take the same arm, and either may be taken each time.
    Branch {
        then: Vec<Step>,
        otherwise: Vec<Step>,
    },
    /// Each thread starts a copy to its own words, runs the body, and waits for that copy.
    Copy {
        bytes: Range<u32>,
        body: Vec<Step>,
    },
    /// All threads arrive on an mbarrier, run the body, and wait for that phase.
    Mbarrier {
        body: Vec<Step>,
    },
    /// The same, with a phase that also awaits a copy which thread 0 starts as it arrives.
    BulkCopy {
        bytes: Range<u32>,
        body: Vec<Step>,
    },
    #[serde(untagged)]
    Scratch {
        op: Operation,
        bytes: Range<u32>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reach {
    Cta,
    Cluster,
}

/// What an operation does to its bytes of the scratch. The simplest come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Operation {
    Read,
    Write,
    Exchange,
    RemoteRead,
    Broadcast,
    OwnRead,
    OwnWrite,
}

impl Operation {
    pub const ALL: [Self; 7] = {
        use Operation::*;
        [Read, Write, Exchange, RemoteRead, Broadcast, OwnRead, OwnWrite]
    };

    pub fn name(self) -> &'static str {
        ["read", "write", "exchange", "remote-read", "broadcast", "own-read", "own-write"]
            [self as usize]
    }

    /// It begins with a store to the CTA's own scratch.
    pub fn writes(self) -> bool {
        matches!(self, Self::Write | Self::Exchange | Self::Broadcast | Self::OwnWrite)
    }

    /// The barrier between its store and its load.
    pub fn inner_barrier(self) -> Option<Reach> {
        self.reads().filter(|_| self.writes())
    }

    /// It ends with a load from the CTA's own scratch, or from the other CTA's.
    pub fn reads(self) -> Option<Reach> {
        match self {
            Self::Write | Self::OwnWrite => None,
            Self::Read | Self::Exchange | Self::OwnRead => Some(Reach::Cta),
            Self::RemoteRead | Self::Broadcast => Some(Reach::Cluster),
        }
    }
}

impl Step {
    /// The lists of steps inside it.
    pub fn bodies(&self) -> impl Iterator<Item = &Vec<Step>> {
        let bodies = match self {
            Step::Loop { body, .. } | Step::Mbarrier { body } => [Some(body), None],
            Step::Copy { body, .. } | Step::BulkCopy { body, .. } => [Some(body), None],
            Step::Branch { then, otherwise } => [Some(then), Some(otherwise)],
            _ => [None, None],
        };
        bodies.into_iter().flatten()
    }

    /// Those of the scratch that it uses itself.
    pub fn bytes(&self) -> Option<&Range<u32>> {
        match self {
            Step::Scratch { bytes, .. }
            | Step::Copy { bytes, .. }
            | Step::BulkCopy { bytes, .. } => Some(bytes),
            _ => None,
        }
    }

    /// Its line of a listing, without the indentation.
    pub(super) fn heading(&self) -> String {
        match self {
            Step::Barrier { scope: Reach::Cta } => "barrier cta".into(),
            Step::Barrier { scope: Reach::Cluster } => "barrier cluster".into(),
            Step::Loop { optional: false, .. } => "loop".into(),
            Step::Loop { .. } => "optional loop".into(),
            Step::Copy { bytes, .. } => format!("copy {bytes:?}"),
            Step::BulkCopy { bytes, .. } => format!("bulk-copy {bytes:?}"),
            Step::Mbarrier { .. } => "mbarrier".into(),
            Step::Branch { .. } => "branch".into(),
            Step::Scratch { op, bytes } => format!("{} {bytes:?}", op.name()),
        }
    }
}

/// Rebuilds steps, each from what `change` makes of it and of its number in the listing's order.
fn rebuild(
    steps: &[Step],
    next: &mut usize,
    change: &mut impl FnMut(usize, Step) -> Vec<Step>,
) -> Vec<Step> {
    let mut rebuilt = Vec::with_capacity(steps.len());
    for step in steps {
        let number = std::mem::replace(next, *next + 1);
        let step = match step {
            &Step::Loop { ref body, optional } => {
                Step::Loop { body: rebuild(body, next, change), optional }
            }
            Step::Mbarrier { body } => Step::Mbarrier { body: rebuild(body, next, change) },
            Step::Copy { bytes, body } => {
                Step::Copy { bytes: bytes.clone(), body: rebuild(body, next, change) }
            }
            Step::BulkCopy { bytes, body } => {
                Step::BulkCopy { bytes: bytes.clone(), body: rebuild(body, next, change) }
            }
            Step::Branch { then, otherwise } => Step::Branch {
                then: rebuild(then, next, change),
                otherwise: rebuild(otherwise, next, change),
            },
            _ => step.clone(),
        };
        rebuilt.extend(change(number, step));
    }
    rebuilt
}

impl Sequence {
    /// Every step, outer ones before those inside them. A step's number is its place here.
    pub fn all_steps(&self) -> Vec<&Step> {
        let (mut all, mut pending) = (Vec::new(), Vec::from_iter(self.steps.iter().rev()));
        while let Some(step) = pending.pop() {
            all.push(step);
            pending.extend(Vec::from_iter(step.bodies().flatten()).into_iter().rev());
        }
        all
    }

    pub fn operations(&self) -> usize {
        self.all_steps().into_iter().filter(|step| step.bytes().is_some()).count()
    }

    /// A copy with each step replaced by what `change` makes of its number and of it.
    pub fn rebuilt(&self, mut change: impl FnMut(usize, Step) -> Vec<Step>) -> Sequence {
        Sequence { cluster: self.cluster, steps: rebuild(&self.steps, &mut 0, &mut change) }
    }

    /// A copy with these steps in place of the one with this number.
    pub fn replacing(&self, number: usize, steps: &[Step]) -> Sequence {
        self.rebuilt(|at, step| if at == number { steps.to_vec() } else { vec![step] })
    }

    pub fn without_barriers(&self) -> Sequence {
        self.rebuilt(
            |_, step| if let Step::Barrier { .. } = step { Vec::new() } else { vec![step] },
        )
    }

    /// The number of each.
    pub(super) fn barriers(&self) -> impl Iterator<Item = usize> {
        let steps = self.all_steps().into_iter().enumerate();
        steps.filter(|(_, step)| matches!(step, Step::Barrier { .. })).map(|(number, _)| number)
    }

    /// Of the step with this number, in the listing.
    pub(super) fn line_of(&self, number: usize) -> usize {
        let (listing, spans) = self.listing();
        listing[..spans[number].end].lines().count()
    }

    /// The text, and where each step stands in it.
    pub(super) fn listing(&self) -> (String, Vec<Range<usize>>) {
        fn list(steps: &[Step], indent: &str, text: &mut String, spans: &mut Vec<Range<usize>>) {
            for step in steps {
                *text += indent;
                let start = text.len();
                *text += &step.heading();
                spans.push(start..text.len());
                text.push('\n');
                for (arm, body) in step.bodies().enumerate() {
                    if arm > 0 && !body.is_empty() {
                        *text += &format!("{indent}otherwise\n");
                    }
                    list(body, &format!("{indent}    "), text, spans);
                }
            }
        }
        let (mut text, mut spans) = (format!("cluster {}\n", self.cluster), Vec::new());
        list(&self.steps, "", &mut text, &mut spans);
        (text, spans)
    }
}

impl fmt::Display for Sequence {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.listing().0)
    }
}
