//! Collects a cluster's doubts and notes, and picks the rerun setting that could clear them.

use warpsift_ir::NoteClass;

use super::global::Buffers;
use super::{Cluster, Doubt, Note, Proved, RerunSetting, Stop, Suspect};
use crate::code::Pc;
use crate::coverage::Reason;
use crate::incident::Actor;

/// More doubts about one cluster add nothing.
const MOST_DOUBTS: usize = 8;

impl Cluster<'_> {
    /// What may order the accesses that seem to race.
    pub fn cure(&self) -> Option<RerunSetting> {
        let (rerun_settings, uses) = (self.setup.rerun_settings, &self.setup.topology.uses);
        let contends = rerun_settings.contends_in_global || rerun_settings.contends_in_shared;
        let cures = [
            (RerunSetting::OrdersShared, self.has_unused_order),
            (
                RerunSetting::AllReleases,
                contends
                    && (uses.narrow_releases || !self.setup.rerun_settings.recorded.is_empty())
                    && !rerun_settings.follows_all_releases,
            ),
            (
                RerunSetting::ContendsInShared,
                self.has_shared_flags && !rerun_settings.contends_in_shared,
            ),
        ];
        let races = self.doubts.iter().any(|suspect| suspect.doubt == Doubt::Race);
        cures.into_iter().find_map(|(setting, may_help)| (races && may_help).then_some(setting))
    }

    /// It is of no more use after this.
    pub fn stop(&mut self, stop: Stop, memory: &Buffers) {
        match stop {
            Stop::RerunSetting(setting) => self.outcome.rerun_settings.push(setting),
            Stop::Enough => {
                self.outcome.is_cut_short = true;
                self.outcome.rerun_settings.extend(self.cure());
            }
            Stop::Doubt(doubt) => {
                self.check_marks();
                self.halt(doubt);
                // It may have gone astray for want of a rerun setting, which its last accesses would teach.
                for _ in 0..self.shareds.len() {
                    self.close_interval();
                    if let Err(Stop::RerunSetting(setting)) =
                        self.cta.overlay.commit(memory, self.plan.code.level)
                    {
                        self.outcome.rerun_settings.push(setting);
                    }
                    self.next_cta();
                }
                self.outcome.rerun_settings.extend(self.cure());
            }
        }
    }

    pub fn halt(&mut self, doubt: Doubt) {
        self.outcome.halt = Some(self.suspect(doubt, None));
    }

    /// A lane that waits, if any does.
    pub fn waiter(&self) -> Option<Actor> {
        let (cta, (pc, lanes)) = [&self.cta]
            .into_iter()
            .chain(&self.others)
            .find_map(|cta| Some((cta, cta.blocked.last()?)))?;
        Some(Actor::new(self.setup.topology, self.clocks.epoch(cta.rank, lanes.lowest()?), *pc))
    }

    /// Any doubt so far may be cured by the rerun setting.
    pub fn learn_all(&mut self, rerun_settings: impl IntoIterator<Item = RerunSetting>) -> Proved {
        self.outcome.rerun_settings.extend(rerun_settings);
        self.outcome.rerun_settings.last().map_or(Ok(()), |&setting| Err(setting.into()))
    }

    fn suspect(&self, doubt: Doubt, other: Option<(usize, u32)>) -> Suspect {
        Suspect {
            cluster: (self.plan.index, self.index),
            doubt,
            site: self.setup.site(self.pc),
            other,
        }
    }

    /// The cluster goes on, so that its results and its global accesses are known.
    #[cold]
    pub fn doubt(&mut self, doubt: Doubt) {
        self.doubt_with(doubt, None);
    }

    /// A race with an access whose cluster is not known.
    #[cold]
    pub fn doubt_unknown_party(&mut self) {
        self.outcome.communicates = true;
        self.doubt(Doubt::Race);
    }

    /// `other` is a CTA, as the topology numbers them. Returns whether it is of another cluster.
    #[cold]
    pub fn doubt_with(&mut self, doubt: Doubt, other: Option<u32>) -> bool {
        let other = other.map(|cta| self.setup.topology.cluster_of(cta));
        let new = self.suspect(doubt, other.filter(|&it| it != (self.plan.index, self.index)));
        let key = |it: &Suspect| (it.doubt, it.site, it.other.is_some());
        let has_room =
            self.doubts.iter().filter(|old| key(old).2 == key(&new).2).count() < MOST_DOUBTS;
        if has_room && self.doubts.iter().all(|old| key(old) != key(&new)) {
            self.doubts.push(new);
        }
        self.recorder = None;
        new.other.is_some()
    }

    #[inline(always)]
    pub fn judge(&mut self, verdict: Result<(), Doubt>) {
        if let Err(doubt) = verdict {
            self.doubt(doubt);
        }
    }

    #[inline(always)]
    pub fn check_marks(&mut self) {
        if self.cta.marks.take_use() {
            self.doubt(Doubt::Uninitialised);
        }
    }

    /// An idiom that is denied is left for the precise pass to report.
    pub fn note(&mut self, class: NoteClass, actors: [Option<Actor>; 2]) {
        match self.setup.accepts(class) {
            true => self.outcome.add_note(Note { class, actors }),
            false => self.doubt(Doubt::Note),
        }
        self.recorder = None;
    }

    pub fn rest_on_values(&mut self, pc: Pc) {
        self.outcome.reasons.rest_on_values(self.setup.site(pc));
    }

    pub fn depend(&mut self, reason: Reason) {
        self.outcome.reasons.add(reason, self.setup.site(self.pc));
        if matches!(reason, Reason::MbarrierPhases | Reason::BarrierMembers) {
            self.outcome.add_open_phases(Some((self.plan.index, self.index)));
        }
        self.recorder = None;
    }
}
