//! Who gets a row, and which of their steps the finding names.

use warpsift_ir::Op;

use crate::bits::lowest;
use crate::incident::{Actor, ByteRange, Site};
use crate::names::Names;
use crate::order::{Agent, Epoch};
use crate::precise::{Event, Point, Probe, Steer, What};
use crate::timeline::Row;

/// One lane, or the asynchronous operations that it starts at one step.
pub struct Participant {
    pub row: Row,
    warp: (u32, u16),
    pub lane: usize,
    /// For asynchronous operations: their step, and the row of the lane that starts them.
    pub started: Option<(Site, usize)>,
}

impl Participant {
    pub fn epoch(&self, time: u32) -> Epoch {
        Epoch { lanes: 1 << self.lane, cta: self.warp.0, time, agent: Agent(self.warp.1) }
    }
}

/// One of the finding's accesses.
pub struct Mark {
    pub row: usize,
    pub actor: Actor,
    /// Where the run is known to hold it.
    pub point: Option<Point>,
    pub is_fault: bool,
}

pub struct ParticipantList {
    /// The row after these stands for all other threads.
    pub members: Vec<Participant>,
    pub marks: Vec<Mark>,
    pub focus: Option<ByteRange>,
    /// What the order from the first mark to the second lacks.
    pub missing: Option<&'static str>,
    pub is_hang: bool,
    /// The row and the step of each end of the flag that passes between the marks' CTAs.
    pub signals: Vec<(usize, Site)>,
}

impl ParticipantList {
    pub(super) fn new(focus: Option<ByteRange>) -> Self {
        let (members, marks, signals) = Default::default();
        ParticipantList { members, marks, focus, missing: None, is_hang: false, signals }
    }

    pub fn others(&self) -> usize {
        self.members.len()
    }

    fn add(&mut self, participant: Participant) -> usize {
        let key =
            |participant: &Participant| (participant.warp, participant.lane, participant.started);
        self.members.iter().position(|known| key(known) == key(&participant)).unwrap_or_else(|| {
            self.members.push(participant);
            self.members.len() - 1
        })
    }

    pub(super) fn row_of_thread(&mut self, names: Names, actor: Actor) -> usize {
        let (warp, lane) = (actor.epoch.agent.warp().unwrap_or(0), lowest(actor.epoch.lanes));
        let row = Row { name: names.thread(actor), detail: format!("warp {warp}, lane {lane}") };
        self.add(Participant { row, warp: (actor.epoch.cta, warp), lane, started: None })
    }

    /// An access that runs beside its thread has a row of its own, under the thread's.
    pub(super) fn row_of_access(&mut self, names: Names, thread: Actor, access: Actor) -> usize {
        let own = self.row_of_thread(names, thread);
        if access.epoch.agent.is_warp() {
            return own;
        }
        let name = match names.op(access.site).map_or("copy", Op::asynchronous_name) {
            name if name.contains(' ') => name.to_owned(),
            name => format!("async {name}"),
        };
        let Participant { warp, lane, ref row, .. } = self.members[own];
        let row = Row { name, detail: format!("of {}", row.name) };
        self.add(Participant { row, warp, lane, started: Some((access.site, own)) })
    }

    /// Watches the participants, and steers nothing.
    pub fn probe(&self) -> Option<Probe> {
        let warps = self.members.iter().map(|participant| participant.warp).collect();
        let launch = self.marks.first()?.actor.site.launch;
        Some(Probe::new(launch, self.focus, Vec::new(), warps, Steer::Freely))
    }

    /// The mark whose very access this is.
    pub(super) fn mark_of(&self, event: &Event) -> Option<usize> {
        let What::Access { point: point @ Some(_), .. } = event.what else { return None };
        let is_it = |mark: &Mark| mark.point == point && mark.actor.site == event.actor.site;
        self.marks.iter().position(is_it)
    }

    pub(super) fn rows_of(&self, event: &Event) -> Vec<usize> {
        let step = (!event.actor.epoch.agent.is_warp()).then_some(event.actor.site);
        let takes_part = |&row: &usize| {
            let Participant { warp, lane, started, .. } = self.members[row];
            warp == event.warp
                && started.map(|(site, _)| site) == step
                && event.lanes >> lane & 1 == 1
        };
        (0..self.members.len()).filter(takes_part).collect()
    }
}
