//! The precise detectors: they judge each access against the earlier ones, and follow suspect
//! values to their uses.
//!
//! A racing read matters only if its value is used (I4, P30). When the read came first, its value
//! has gone by the time the race is seen, so the read is kept as a suspect and the same schedule is
//! run again with its value marked.

mod clash;
mod compaction;
mod convergence;
mod history;
mod location;
mod maps;
mod marks;
mod notes;
mod overwrites;
mod race;
mod record;
mod restrict;
mod shadow;
mod strong;
mod uses;

use hashbrown::{HashMap, HashSet};
use smallvec::SmallVec;
use warpsift_ir::NoteClass;

pub use compaction::drop_repeats;
pub use convergence::Convergence;
pub use history::{History, Write};
pub use location::{Commutes, Strength, StrongAccess};
pub use maps::TensorMaps;
pub use marks::{Mark, Taint, Taints};
pub use overwrites::{Overwrites, Recorded, class_of_overwrite};
pub use record::{LINE_BYTES, Record, words_of};
pub use restrict::RestrictScopes;
pub use shadow::{Line, Shadow};
pub use uses::Sink;

use crate::NotePolicy;
use crate::code::Pc;
use crate::coverage::{Reason, Reasons};
use crate::incident::*;
use crate::order::{Agent, Channel, CtaClock, Epoch, Topology, View, Who};

/// The side of an access that is being made now.
pub struct Accessor<'a> {
    /// The warp that makes it, or that issued it.
    pub who: Who,
    pub view: &'a View,
    /// That warp's earlier events precede it in program order, lane by lane.
    pub issued: u32,
    /// So do the copies that each lane has waited for (A2).
    pub completed: &'a CtaClock,
    /// When the warp last ran a collective, and on which lanes (I12).
    pub collective: (u32, u64),
    pub convergence: &'a Convergence,
    /// The warp's lanes that have not exited.
    pub live: u64,
    pub memory_id: MemoryId,
    pub line: usize,
    /// The time up to which every possible accessor knows the warps of the CTA that owns it.
    pub retired: u32,
}

/// Bytes of a line whose values, as some lanes read them, carry a taint.
pub type Tainted = SmallVec<[(u64, u64, Taint); 2]>;

/// Reads that a later write was found to conflict with.
#[derive(Clone, PartialEq)]
struct Suspect {
    agent: Agent,
    lanes: u64,
    bytes: u64,
    /// Earlier reads of the same instruction were ordered.
    after: u32,
    until: u32,
    taint: Taint,
}

/// What one pass over a schedule hands to the next.
#[derive(Default)]
pub struct ReadsToFollow {
    suspects: HashMap<(u32, Pc, MemoryId, usize), SmallVec<[Suspect; 1]>>,
    /// Follow the values of polls too, to learn why an assertion or an output is wrong.
    pub follows_polls: bool,
    /// A suspect has turned out harmless, so no pass may stop at one.
    pub is_wary: bool,
}

/// What earlier runs of these launches have shown to be needed.
#[derive(Clone, Default)]
pub struct RerunSettings {
    /// Large buffers that are written after they are read, so that their reads must be kept.
    pub written: HashSet<u32>,
    /// Equal stores turned up, so no access may stand in for the ones before it (I1).
    pub keep_every_access: bool,
    /// Answers of the slower analyses, by launch and load.
    settled: HashMap<(usize, Pc), crate::code::Settled>,
    pub touchers: HashMap<(usize, Pc), Option<Pc>>,
    pub overtakable: HashMap<Site, bool>,
    guesses: HashMap<(usize, Pc), bool>,
    may_be_old: HashMap<(usize, Pc), bool>,
    /// Pairs of steps that were excused since their lanes ran together: a whole warp's load and one
    /// lane's store (I10), or one store twice (I4). A schedule that parts the lanes keeps the excuse.
    pub converged: HashSet<(usize, Pc, Pc)>,
}

pub struct Detector<'a> {
    pub topology: &'a Topology<'a>,
    pub note_policy: &'a NotePolicy,
    pub incidents: Incidents,
    pub taints: Taints,
    pub restrict_scopes: RestrictScopes,
    pub maps: TensorMaps,
    pub rerun_settings: &'a mut RerunSettings,
    /// From the pass before.
    pub followed_reads: &'a ReadsToFollow,
    /// For the pass after.
    pub reads_to_follow: ReadsToFollow,
    /// A rerun setting was learnt too late for this run.
    pub must_restart: bool,
    /// Some race will be reported, whatever else this run shows.
    pub has_sure_race: bool,
    pub unordered_pairs: u64,
    /// This schedule parts lanes that no branch has parted.
    pub splits_lanes: bool,
    pub reasons: Reasons,
    /// The operation at hand.
    pub site: Site,
}

impl ReadsToFollow {
    pub fn has_suspects(&self) -> bool {
        !self.suspects.is_empty()
    }
}

impl Accessor<'_> {
    fn is_shared(&self) -> bool {
        matches!(self.memory_id, MemoryId::Shared(_))
    }

    fn channel(&self, shared: Channel, global: Channel) -> Channel {
        if self.is_shared() { shared } else { global }
    }

    pub fn space(&self) -> Channel {
        self.channel(Channel::Shared, Channel::Global)
    }

    fn is_own_warp(&self, epoch: Epoch) -> bool {
        epoch.cta == self.who.cta && epoch.agent == self.who.agent()
    }

    /// Whether lanes that run in step would order an epoch before this lane (G15).
    fn is_in_step_with(&self, epoch: Epoch, lane: u64) -> bool {
        self.is_own_warp(epoch) && self.convergence.have_met(epoch.lanes | lane, epoch.time)
    }

    /// The lanes that the epoch precedes in program order.
    fn follows(&self, epoch: Epoch) -> u64 {
        match epoch.agent.is_warp() {
            true if self.is_own_warp(epoch) && epoch.time <= self.issued => epoch.lanes,
            false if epoch.cta == self.who.cta => {
                self.completed.known(epoch.agent, epoch.time) & epoch.lanes
            }
            _ => 0,
        }
    }
}

impl Detector<'_> {
    pub fn accepts(&self, class: NoteClass) -> bool {
        self.note_policy.accepts(class)
    }

    /// If the condition holds, another schedule could do something else.
    #[inline]
    pub fn depend_if(&mut self, condition: bool, reason: Reason) {
        if condition {
            self.reasons.add(reason, self.site);
        }
    }

    /// A search could find another order of some steps.
    pub fn depends_on_order(&self) -> bool {
        self.reasons.iter().any(|(reason, _)| !reason.is_beyond_search())
    }

    fn unknown(&self, now: &Accessor, channel: Channel, epoch: Epoch) -> u64 {
        self.topology.unknown(&now.view[channel], epoch)
    }

    /// Whether all of an epoch happens before this one lane.
    fn precedes(&self, epoch: Epoch, now: &Accessor, lane: u64) -> bool {
        self.unknown(now, now.space(), epoch) & !(now.follows(epoch) & lane) == 0
    }
}
