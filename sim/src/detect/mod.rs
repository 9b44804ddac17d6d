//! The precise detectors: they judge each access against the earlier ones, and follow suspect
//! values to their uses.
//!
//! A racing read matters only if its value is used (I4, P30). When the read came first, its value
//! has gone by the time the race is seen, so the read is kept as a suspect and the same schedule is
//! run again with its value marked.

mod convergence;
mod excuse;
mod history;
mod maps;
mod marks;
mod overwrites;
mod race;
mod record;
mod restrict;
mod shadow;
mod strong;
mod uses;

use hashbrown::{HashMap, HashSet};
use smallvec::SmallVec;
use warpsift_ir::Idiom;

pub use crate::incident::*;
pub use convergence::Convergence;
pub use history::{History, Write};
pub use maps::TensorMaps;
pub use marks::{Mark, Taint, Taints};
pub use overwrites::{Overwrites, Recorded, class_of_overwrite};
pub use record::{LINE_BYTES, Record, words_of};
pub use restrict::Promises;
pub use shadow::{Line, Shadow, drop_repeats};
pub use strong::{Commutes, Strength, StrongAccess};
pub use uses::Sink;

use crate::Leniency;
use crate::code::Pc;
use crate::coverage::{Reason, Reasons};
use crate::order::{Agent, Channel, Cut, Stamp, Topology, View, Who};

/// The side of an access that is being made now.
pub struct Accessor<'a> {
    /// The warp that makes it, or that issued it.
    pub who: Who,
    pub view: &'a View,
    /// That warp's earlier events precede it in program order, lane by lane.
    pub issued: u32,
    /// So do the copies that each lane has waited for (A2).
    pub completed: &'a Cut,
    /// When the warp last ran a collective, and on which lanes (I12).
    pub collective: (u32, u64),
    pub convergence: &'a Convergence,
    /// The warp's lanes that have not exited.
    pub live: u64,
    pub home: Home,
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
pub struct Hindsight {
    suspects: HashMap<(u32, Pc, Home, usize), SmallVec<[Suspect; 1]>>,
    /// Follow the values of polls too, to learn why an assertion or an output is wrong.
    pub follows_polls: bool,
    /// A suspect has turned out harmless, so no pass may stop at one.
    pub is_wary: bool,
}

/// What earlier runs of these launches have shown to be needed.
#[derive(Clone, Default)]
pub struct Lessons {
    /// Large buffers that are written after they are read, so that their reads must be kept.
    pub written: HashSet<u32>,
    /// Equal stores turned up, so no access may stand in for the ones before it (I1).
    pub keep_every_access: bool,
    /// Answers of the slower analyses, by launch and load.
    settled: HashMap<(usize, Pc), crate::code::Settled>,
    pub touchers: HashMap<(usize, Pc), Option<Pc>>,
    guesses: HashMap<(usize, Pc), bool>,
    may_be_old: HashMap<(usize, Pc), bool>,
    /// A whole warp has run each of these loads, and one lane then the store (I10).
    pub converged: HashSet<(usize, Pc, Pc)>,
}

pub struct Detector<'a> {
    pub topology: &'a Topology<'a>,
    pub leniency: &'a Leniency,
    pub incidents: Incidents,
    pub taints: Taints,
    pub promises: Promises,
    pub maps: TensorMaps,
    pub lessons: &'a mut Lessons,
    /// From the pass before.
    pub hindsight: &'a Hindsight,
    /// For the pass after.
    pub foresight: Hindsight,
    /// A lesson was learnt too late for this run.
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

impl Hindsight {
    pub fn has_suspects(&self) -> bool {
        !self.suspects.is_empty()
    }
}

impl Accessor<'_> {
    fn is_shared(&self) -> bool {
        matches!(self.home, Home::Shared(_))
    }

    fn channel(&self, shared: Channel, global: Channel) -> Channel {
        if self.is_shared() { shared } else { global }
    }

    pub fn space(&self) -> Channel {
        self.channel(Channel::Shared, Channel::Global)
    }

    fn is_own_warp(&self, stamp: Stamp) -> bool {
        stamp.cta == self.who.cta && stamp.agent == self.who.agent()
    }

    /// Whether lanes that run in step would order a stamp before this lane (G15).
    fn is_in_step_with(&self, stamp: Stamp, lane: u64) -> bool {
        self.is_own_warp(stamp) && self.convergence.have_met(stamp.lanes | lane, stamp.time)
    }

    /// The lanes that the stamp precedes in program order.
    fn follows(&self, stamp: Stamp) -> u64 {
        match stamp.agent.is_warp() {
            true if self.is_own_warp(stamp) && stamp.time <= self.issued => stamp.lanes,
            false if stamp.cta == self.who.cta => {
                self.completed.known(stamp.agent, stamp.time) & stamp.lanes
            }
            _ => 0,
        }
    }
}

impl Detector<'_> {
    pub fn accepts(&self, idiom: Idiom) -> bool {
        self.leniency.accepts(idiom)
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

    fn unknown(&self, now: &Accessor, channel: Channel, stamp: Stamp) -> u64 {
        self.topology.unknown(&now.view[channel], stamp)
    }

    /// Whether all of a stamp happens before this one lane.
    fn precedes(&self, stamp: Stamp, now: &Accessor, lane: u64) -> bool {
        self.unknown(now, now.space(), stamp) & !(now.follows(stamp) & lane) == 0
    }
}
