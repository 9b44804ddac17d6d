//! What a run of the fast pass comes to.

use std::collections::{BTreeMap, BTreeSet};

use bitvec::vec::BitVec;
use warpsift_ir::{Buffer, NoteClass};

use crate::coverage::Reasons;
use crate::incident::{Actor, Incidents, Site};

/// What the fast pass could not rule out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Doubt {
    Race,
    Uninitialised,
    OutOfBounds,
    Misaligned,
    Assertion,
    /// An instruction is used against its rules.
    Restriction,
    /// A barrier or a collective is misused, or lacks a participant.
    Barrier,
    /// An asynchronous operation may still be under way.
    InFlight,
    /// A proxy fence may be missing.
    Proxy,
    /// A `restrict` promise, or a non-coherent load's, may be broken.
    RestrictScope,
    /// A value may depend on the schedule.
    Schedule,
    /// The code relies on something that gets a note.
    Note,
    Unsupported,
    Limit,
}

/// Something that costs time to follow, and that a launch has turned out to need.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RerunSetting {
    /// This buffer is written after it is read, so its reads must be tracked.
    Written(u32),
    /// This buffer has other accesses beside its atomics.
    Mixed(u32),
    /// Threads meet in this buffer, so it must say who made each access.
    Recorded(u32),
    /// The order of strong accesses to global memory matters, so clusters take turns at them.
    ContendsInGlobal,
    ContendsInShared,
    /// Some of those threads store blindly, so their blind writes must be in order (P32).
    OverwritesShared,
    /// Accesses to shared memory are ordered by more than barriers of the CTA and of warps.
    OrdersShared,
    /// Order is needed from releases that reach no further than a cluster, or from what a release
    /// passes on of other CTAs. Following that costs time for each CTA of the grid.
    AllReleases,
}

#[derive(Clone, Default, PartialEq)]
pub struct RerunSettings {
    pub(super) written: BTreeSet<u32>,
    pub(super) mixed: BTreeSet<u32>,
    pub(super) recorded: BTreeSet<u32>,
    pub(super) contends_in_global: bool,
    pub(super) contends_in_shared: bool,
    pub(super) overwrites_shared: bool,
    pub(super) orders_shared: bool,
    pub(super) follows_all_releases: bool,
}

/// Why a cluster cannot run on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stop {
    Doubt(Doubt),
    RerunSetting(RerunSetting),
    /// It is in doubt already, and has run long.
    Enough,
}

pub type Proved<T = ()> = Result<T, Stop>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Suspect {
    /// A launch's index in the job, and a cluster of it.
    pub cluster: (usize, u32),
    pub doubt: Doubt,
    /// The step at which the doubt arose.
    pub site: Site,
    /// Another cluster that it concerns.
    pub other: Option<(usize, u32)>,
}

/// An accepted idiom, and one or two threads that rely on it.
#[derive(Clone, Copy)]
pub struct Note {
    pub class: NoteClass,
    pub actors: [Option<Actor>; 2],
}

#[derive(Default)]
pub struct Outcome {
    /// By launch and step: some lane ran it, with its guard true. Only operations are marked.
    pub reached: Vec<BitVec>,
    /// Warp instructions, and the least that its operations would add in the precise pass.
    pub steps: u64,
    pub operations: u64,
    pub ctas_done: u64,
    pub reasons: Reasons,
    /// The first cluster in which a warp could have fallen into another phase of a barrier.
    pub first_with_open_phases: Option<(usize, u32)>,
    /// The earliest cluster's example of each.
    pub notes: BTreeMap<(NoteClass, [Option<Site>; 2]), Note>,
    pub suspects: BTreeSet<Suspect>,
    /// The doubt at which a cluster could not go on.
    pub halt: Option<Suspect>,
    /// Enough clusters were in doubt, and some others were not run.
    pub is_cut_short: bool,
    /// Clusters took turns, so none can be run without the others.
    pub communicates: bool,
    pub(super) rerun_settings: Vec<RerunSetting>,
    pub(super) used_threads: bool,
}

impl From<Doubt> for Stop {
    fn from(doubt: Doubt) -> Self {
        Stop::Doubt(doubt)
    }
}

impl From<RerunSetting> for Stop {
    fn from(setting: RerunSetting) -> Self {
        Stop::RerunSetting(setting)
    }
}

#[inline(always)]
pub fn doubt_unless(holds: bool, stop: impl Into<Stop>) -> Proved {
    if holds { Ok(()) } else { Err(stop.into()) }
}

impl Doubt {
    pub fn description(self) -> &'static str {
        match self {
            Doubt::Race => "two accesses may race",
            Doubt::Uninitialised => "an uninitialised value may be used",
            Doubt::OutOfBounds => "an access may be out of bounds",
            Doubt::Misaligned => "an access may be misaligned",
            Doubt::Restriction => "an instruction may be used against its rules",
            Doubt::Assertion => "an assertion fails",
            Doubt::Barrier => "threads may wait for ever, or misuse a barrier",
            Doubt::InFlight => "an asynchronous operation may still be under way",
            Doubt::Proxy => "a proxy fence may be missing",
            Doubt::RestrictScope => "a `restrict` promise may be broken",
            Doubt::Schedule => "a value may depend on the schedule",
            Doubt::Note => "the code relies on an idiom",
            Doubt::Unsupported => "only the precise pass runs this instruction",
            Doubt::Limit => "a limit was reached",
        }
    }
}

impl RerunSettings {
    pub fn descriptions(&self, buffers: &[Buffer]) -> impl Iterator<Item = String> {
        let name = |&buffer: &u32| &buffers[buffer as usize].name;
        let written = self
            .written
            .iter()
            .map(move |it| format!("`{}` is written after it is read", name(it)));
        let recorded = self.recorded.iter().map(move |it| {
            format!("threads meet in `{}`, so each access to it is recorded", name(it))
        });
        let others = [
            (self.contends_in_global, "clusters take turns at atomics and flags in global memory"),
            (self.contends_in_shared, "threads contend for atomics or flags in shared memory"),
            (
                self.orders_shared,
                "more than barriers order shared memory, so each access is judged",
            ),
        ];
        written
            .chain(recorded)
            .chain(others.into_iter().filter(|it| it.0).map(|it| it.1.to_owned()))
    }

    /// Returns whether another attempt could do better.
    pub(super) fn learn(&mut self, outcome: &Outcome) -> bool {
        let before = self.clone();
        for &setting in &outcome.rerun_settings {
            match setting {
                RerunSetting::Written(buffer) => _ = self.written.insert(buffer),
                RerunSetting::Mixed(buffer) => _ = self.mixed.insert(buffer),
                RerunSetting::Recorded(buffer) => _ = self.recorded.insert(buffer),
                RerunSetting::ContendsInGlobal => self.contends_in_global = true,
                RerunSetting::ContendsInShared => self.contends_in_shared = true,
                RerunSetting::OverwritesShared => self.overwrites_shared = true,
                RerunSetting::OrdersShared => self.orders_shared = true,
                RerunSetting::AllReleases => self.follows_all_releases = true,
            }
        }
        // What met in those buffers may have been strong accesses alone.
        if self.contends_in_global != before.contends_in_global {
            self.recorded.clear();
        }
        debug_assert!(
            *self != before || outcome.rerun_settings.is_empty(),
            "a setting is learnt once"
        );
        *self != before
    }
}

impl Outcome {
    pub fn all_suspects(&self) -> impl Iterator<Item = &Suspect> {
        self.suspects.iter().chain(&self.halt)
    }

    /// Every cluster ran to its end.
    pub fn is_complete(&self) -> bool {
        self.halt.is_none() && !self.is_cut_short && self.rerun_settings.is_empty()
    }

    pub fn is_free_of_doubt(&self) -> bool {
        self.is_complete() && self.suspects.is_empty()
    }

    /// The least that the precise pass would count.
    pub fn work(&self) -> u64 {
        self.steps + self.operations
    }

    /// Leaves the classes of note that the precise pass has met to it.
    pub fn without_notes_like(mut self, incidents: &Incidents) -> Self {
        let met = incidents
            .conflicts
            .keys()
            .map(|key| key.class)
            .chain(incidents.faults.keys().map(|key| key.class));
        let met = BTreeSet::from_iter(met.flatten());
        self.notes.retain(|(class, _), _| !met.contains(class));
        self
    }

    pub fn clusters_in_doubt(&self) -> usize {
        BTreeSet::from_iter(self.suspects.iter().map(|suspect| suspect.cluster)).len()
    }

    /// Whether a run on one thread could have named other clusters.
    pub(super) fn depends_on_timing_of_threads(&self) -> bool {
        let is_mutual = self.suspects.iter().any(|suspect| suspect.other.is_some());
        self.used_threads && (is_mutual || !self.is_complete())
    }

    pub fn first_doubt(&self) -> Option<Doubt> {
        let suspect = self.all_suspects().min_by_key(|it| (it.cluster, Some(**it) == self.halt));
        (suspect.map(|suspect| suspect.doubt))
            .or((!self.rerun_settings.is_empty()).then_some(Doubt::Unsupported))
            .or((!self.reasons.is_empty()).then_some(Doubt::Schedule))
            .or((!self.notes.is_empty()).then_some(Doubt::Note))
    }

    pub(super) fn stopped_by(self, doubt: Doubt, site: Site) -> Self {
        Outcome {
            halt: Some(Suspect { cluster: (site.launch, 0), doubt, site, other: None }),
            ..self
        }
    }

    pub(super) fn add_open_phases(&mut self, cluster: Option<(usize, u32)>) {
        self.first_with_open_phases = self.first_with_open_phases.into_iter().chain(cluster).min();
    }

    pub(super) fn add_note(&mut self, note: Note) {
        let key = (note.class, note.actors.map(|actor| actor.map(|actor| actor.site)));
        let ctas = |note: &Note| note.actors.map(|actor| actor.map(|actor| actor.epoch.cta));
        let known = self.notes.entry(key).or_insert(note);
        if ctas(&note) < ctas(known) {
            *known = note;
        }
    }

    /// Adds what other clusters of the same launch came to.
    pub(super) fn join(mut self, mut other: Outcome) -> Self {
        if let Some(own) = self.reached.first_mut() {
            other.reached.drain(..).for_each(|more| *own |= more);
        }
        self.append(other);
        self
    }

    /// Adds what a later launch came to.
    pub(super) fn append(&mut self, mut other: Outcome) {
        self.reached.append(&mut other.reached);
        self.steps += other.steps;
        self.operations += other.operations;
        self.ctas_done += other.ctas_done;
        self.reasons.join(&other.reasons);
        self.add_open_phases(other.first_with_open_phases);
        other.notes.into_values().for_each(|note| self.add_note(note));
        self.suspects.append(&mut other.suspects);
        self.halt = self.halt.or(other.halt);
        self.is_cut_short |= other.is_cut_short;
        self.communicates |= other.communicates;
        self.rerun_settings.append(&mut other.rerun_settings);
        self.used_threads |= other.used_threads;
    }
}
