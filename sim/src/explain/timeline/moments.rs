//! A run's events as the moments of its participants: one for each barrier phase, and one for a step that
//! a loop repeats.

use warpsift_ir::{Barrier, Half, Op, Participants};

use super::participants::{Mark, ParticipantList};
use crate::incident::{Actor, ByteRange};
use crate::names::Names;
use crate::order::View;
use crate::precise::{Event, What};
use crate::timeline::Action;

#[derive(Clone)]
pub struct Moment<'e> {
    pub rows: Vec<usize>,
    pub actor: Actor,
    pub action: Action,
    /// `None` for a fault that left no event.
    pub event: Option<&'e Event>,
    pub mark: Option<usize>,
    /// How many times in a row it ran.
    pub times: usize,
    /// It arrived at a barrier that never completed.
    pub is_stuck: bool,
    /// What its lanes knew once it was done, by row.
    pub known: Vec<(usize, &'e View)>,
}

impl Moment<'_> {
    /// Its bytes, and the value that it read or left.
    pub fn access(&self) -> Option<(ByteRange, u128)> {
        match self.event?.what {
            What::Access { byte_range, value, .. } => Some((byte_range, value)),
            _ => None,
        }
    }

    pub fn is_strong(&self) -> bool {
        matches!(self.event.map(|event| &event.what), Some(What::Access { is_strong: true, .. }))
    }

    /// What memory held as it read, which a stale read does not return.
    pub fn newest(&self) -> Option<u128> {
        match self.event?.what {
            What::Access { value, before, .. } if !self.actor.writes() => before.or(Some(value)),
            _ => None,
        }
    }

    pub fn is_in(&self, row: usize) -> bool {
        self.rows.contains(&row)
    }
}

/// The write that left what a moment finds in its bytes.
pub fn last_write(moments: &[Moment], at: usize) -> Option<usize> {
    let (byte_range, _) = moments[at].access()?;
    moments[..at].iter().rposition(|moment| {
        moment.action == Action::Write && moment.access().is_some_and(|(own, _)| own == byte_range)
    })
}

struct Log<'a, 'e> {
    names: Names<'a>,
    participants: &'a ParticipantList,
    /// A moment with no rows left has been replaced by a later one.
    moments: Vec<Moment<'e>>,
    /// Each row's latest moment.
    latest: Vec<Option<usize>>,
    has_failure: bool,
}

pub fn moments<'e>(
    names: Names,
    participants: &ParticipantList,
    events: &'e [Event],
) -> Vec<Moment<'e>> {
    let latest = vec![None; participants.others() + 1];
    let mut log = Log { names, participants, moments: Vec::new(), latest, has_failure: false };
    events.iter().for_each(|event| log.add(event));
    let mut moments = log.moments;
    moments.retain(|moment| !moment.rows.is_empty());
    for (number, mark) in participants.marks.iter().enumerate() {
        if moments.iter().all(|moment| moment.mark != Some(number)) {
            place(&mut moments, participants, number, mark);
        }
    }
    moments
}

impl<'a, 'e> Log<'a, 'e> {
    fn barrier(&self, actor: Actor) -> Option<&'a Barrier> {
        if let Some(Op::Barrier(barrier)) = self.names.op(actor.site) {
            Some(barrier)
        } else {
            None
        }
    }

    fn add(&mut self, event: &'e Event) {
        let mark = self.participants.mark_of(event);
        let mut rows = mark.map_or_else(
            || self.participants.rows_of(event),
            |it| vec![self.participants.marks[it].row],
        );
        self.learn(&rows, event);
        let Some(action) = self.action(event, mark.is_some()) else { return };
        if rows.is_empty() && self.concerns_everyone(event, action) {
            rows.push(self.participants.others());
        }
        self.has_failure |= action == Action::Fault;
        let (actor, known) = (event.actor, Vec::new());
        let is_stuck =
            action == Action::Barrier && event.what == What::Runs && !self.is_of_warp(actor);
        let mut moment =
            Moment { rows, actor, action, event: Some(event), mark, times: 1, is_stuck, known };
        if moment.rows.is_empty() || self.is_rest_of_mark(&moment) {
            return;
        }
        match event.what {
            What::Departs => self.depart(&mut moment),
            _ if action == Action::Barrier => self.meet_in_warp(&mut moment),
            _ => self.repeat(&mut moment),
        }
        moment.rows.iter().for_each(|&row| self.latest[row] = Some(self.moments.len()));
        self.moments.push(moment);
    }

    fn action(&self, event: &Event, is_marked: bool) -> Option<Action> {
        let op = self.names.op(event.actor.site);
        Some(match (&event.what, op) {
            (What::Access { .. }, Some(Op::Mbarrier(_))) if !is_marked => return None,
            (What::Access { .. }, _) if event.actor.writes() => Action::Write,
            (What::Access { .. }, _) => Action::Read,
            (What::Runs | What::Departs, Some(Op::Barrier(barrier))) => {
                match (barrier.half, &event.what) {
                    (Half::Arrive, What::Departs) => return None,
                    (Half::Arrive, _) => Action::Synchronise,
                    _ => Action::Barrier,
                }
            }
            (What::Runs, Some(op)) if super::words::synchronisation(op).is_some() => {
                Action::Synchronise
            }
            (What::Exits, _) => Action::Exit,
            (What::Fails, _) => Action::Fault,
            _ => return None,
        })
    }

    /// A write of the focus explains what the participants reads there, whoever makes it, unless it only
    /// repeats what another lane has just stored.
    fn concerns_everyone(&self, event: &Event, action: Action) -> bool {
        match event.what {
            What::Access { byte_range, value, .. } => {
                let is_copy_of = |last: &Moment| {
                    (last.actor.site, last.access())
                        == (event.actor.site, Some((byte_range, value)))
                };
                let is_news = !self.moments.last().is_some_and(is_copy_of);
                action == Action::Write && self.participants.focus == Some(byte_range) && is_news
            }
            _ => action == Action::Fault && !self.has_failure,
        }
    }

    /// An event shows what its lanes knew as it began, and so what their last step taught them.
    fn learn(&mut self, rows: &[usize], event: &'e Event) {
        for &row in rows.iter().filter(|&&row| self.participants.members[row].started.is_none()) {
            let Some(moment) = self.latest[row].map(|index| &mut self.moments[index]) else {
                continue;
            };
            if moment.known.iter().all(|&(known, _)| known != row) {
                moment.known.push((row, event.views.of(self.participants.members[row].lane)));
            }
        }
    }

    /// A copy or a matrix row touches the focus in several pieces.
    fn is_rest_of_mark(&self, moment: &Moment) -> bool {
        let last = self.latest[moment.rows[0]].map(|index| &self.moments[index]);
        moment.mark.is_some() && last.is_some_and(|last| last.mark == moment.mark)
    }

    fn is_of_warp(&self, actor: Actor) -> bool {
        self.barrier(actor).is_some_and(|it| matches!(it.participants, Participants::Warp { .. }))
    }

    /// Replaces the rows' arrivals, and joins the warps that have just left the same phase.
    fn depart(&mut self, moment: &mut Moment<'e>) {
        for &row in &moment.rows {
            if let Some(arrival) = self.latest[row].filter(|&index| self.moments[index].is_stuck) {
                self.moments[arrival].rows.retain(|&other| other != row);
            }
        }
        let (actor, size) = (moment.actor, self.names.plans[moment.actor.site.launch].cluster_size);
        let participants = |actor| self.barrier(actor).map(|barrier| &barrier.participants);
        let group = |actor: Actor| match participants(actor) {
            Some(Participants::Cluster) => (actor.site.launch, actor.cta / size),
            _ => (actor.site.launch, actor.cta),
        };
        // Where different barriers are the fault, each warp is shown at its own.
        let is_fault =
            self.participants.marks.iter().any(|it| it.is_fault && it.actor.site == actor.site);
        let is_same_phase = |last: &Moment| {
            (!is_fault || last.actor.site == actor.site)
                && last.event.is_some_and(|event| event.what == What::Departs)
                && (participants(last.actor), group(last.actor))
                    == (participants(actor), group(actor))
                && !moment.rows.iter().any(|&row| last.is_in(row))
        };
        let last = self.moments.iter().rposition(|last| !last.rows.is_empty());
        if let Some(last) = last.filter(|&last| is_same_phase(&self.moments[last])) {
            self.join(last, moment);
        }
    }

    /// Lanes that reach a warp barrier apart leave it together.
    fn meet_in_warp(&mut self, moment: &mut Moment<'e>) {
        let is_waiting = |&index: &usize| {
            let other = &self.moments[index];
            self.is_of_warp(other.actor)
                && other.known.is_empty()
                && other.event.map(|event| event.warp) == moment.event.map(|event| event.warp)
                && !moment.rows.iter().any(|&row| other.is_in(row))
        };
        let waiting = self.latest.iter().flatten().copied().find(is_waiting);
        if let Some(waiting) = waiting.filter(|_| self.is_of_warp(moment.actor)) {
            self.join(waiting, moment);
        }
    }

    fn join(&mut self, earlier: usize, moment: &mut Moment<'e>) {
        moment.rows.append(&mut self.moments[earlier].rows);
        moment.rows.sort_unstable();
    }

    /// A poll that finds what it found before takes the place of the earlier one.
    fn repeat(&mut self, moment: &mut Moment<'e>) {
        let Some(last) = self.latest[moment.rows[0]].map(|index| &mut self.moments[index]) else {
            return;
        };
        let is_copy = matches!(self.names.op(moment.actor.site), Some(Op::Copy(_)));
        let is_same = (&last.rows, last.actor.site, last.action, last.access())
            == (&moment.rows, moment.actor.site, moment.action, moment.access());
        if is_same && last.mark.is_none() && moment.mark.is_none() && !is_copy {
            // A wait that is woken to look again is still one wait.
            moment.times += if moment.access().is_some() { last.times } else { 0 };
            last.rows.clear();
        }
    }
}

/// Finds a fault's step by its time, or adds it where that time falls.
fn place(moments: &mut Vec<Moment>, participants: &ParticipantList, number: usize, mark: &Mark) {
    let Actor { site, epoch, .. } = mark.actor;
    let is_earlier = |moment: &Moment| {
        let own = moment.actor;
        own.epoch.cta == epoch.cta && (own.epoch.time, own.site) <= (epoch.time, site)
    };
    let is_its_row = |moment: &Moment| moment.is_in(mark.row);
    let end = match participants.is_hang || !mark.is_fault {
        true => moments.len(),
        false => moments.iter().rposition(is_earlier).map_or(0, |last| last + 1),
    };
    let is_it = |moment: &Moment| moment.actor.site == site && moment.mark.is_none();
    let before = moments[..end].iter().rposition(is_its_row);
    let after = moments[end..].iter().position(is_its_row).map(|index| end + index);
    let action = match mark.actor.writes() {
        _ if mark.is_fault => Action::Fault,
        true => Action::Write,
        false => Action::Read,
    };
    let (rows, known) = (vec![mark.row], Vec::new());
    let (actor, mark) = (mark.actor, Some(number));
    let new = Moment { rows, actor, action, event: None, mark, times: 1, is_stuck: false, known };
    match before.into_iter().chain(after).find(|&index| is_it(&moments[index])) {
        // A hang is where each thread ends, and a barrier that others share stays theirs.
        Some(index) if participants.is_hang || moments[index].rows.len() > 1 => {
            moments[index].rows.retain(|row| !new.rows.contains(row));
            let at = if participants.is_hang { end } else { index + 1 };
            moments.insert(at, Moment { event: moments[index].event, ..new });
            moments.retain(|moment| !moment.rows.is_empty());
        }
        Some(index) => moments[index] = Moment { event: moments[index].event, ..new },
        None => moments.insert(end, new),
    }
}
