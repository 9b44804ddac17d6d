//! The arrows between moments.

use std::collections::BTreeSet;

use warpsift_ir::Space;

use super::moments::{Moment, last_write};
use super::participants::ParticipantList;
use crate::incident::Traits;
use crate::order::{Channel, View};
use crate::precise::What;
use crate::timeline::{Action, EdgeKind};

/// From a moment to a moment, by index.
pub type Arrow = (usize, usize, EdgeKind);

/// The arrows that end at this moment.
pub fn into(participants: &ParticipantList, moments: &[Moment], to: usize) -> Vec<Arrow> {
    let sources: BTreeSet<usize> = learnt(participants, moments, to).collect();
    let is_implied = |from: usize| {
        let mut later = sources.range(from + 1..).flat_map(|&other| &moments[other].known);
        later.any(|(_, view)| knows(participants, view, &moments[from], moments[from].rows[0]))
    };
    let direct = sources.iter().filter(|&&from| !is_implied(from));
    let mut arrows = Vec::from_iter(direct.map(|&from| (from, to, EdgeKind::HappensBefore)));
    let source = source(moments, to).filter(|&from| arrows.iter().all(|arrow| arrow.0 != from));
    arrows.extend(source.map(|from| (from, to, EdgeKind::ReadsFrom)));
    arrows.extend(start(participants, moments, to).map(|from| (from, to, EdgeKind::Starts)));
    arrows
}

/// The latest moment of each other row that this one comes to know of.
fn learnt(
    participants: &ParticipantList,
    moments: &[Moment],
    to: usize,
) -> impl Iterator<Item = usize> {
    let pairs = moments[to].known.iter().flat_map(move |&(row, after)| {
        let others = (0..participants.others()).filter(move |&other| !moments[to].is_in(other));
        others.map(move |other| (row, after, other))
    });
    pairs.filter_map(move |(row, after, other)| {
        let earlier = &moments[..to];
        let before = earlier.iter().rev().flat_map(|it| &it.known).find(|known| known.0 == row);
        let from = earlier
            .iter()
            .rposition(|it| it.is_in(other) && knows(participants, after, it, other))?;
        let is_old = moments[from].is_in(row)
            || before
                .is_some_and(|&(_, before)| knows(participants, before, &moments[from], other));
        (!is_old).then_some(from)
    })
}

fn knows(participants: &ParticipantList, view: &View, moment: &Moment, row: usize) -> bool {
    let epoch = match moment.access() {
        Some(_) => moment.actor.epoch,
        // Such a step is logged before it advances the time.
        None => participants.members[row].epoch(moment.actor.epoch.time + 1),
    };
    let channels: &[Channel] = match participants.focus.map(|focus| focus.memory_id.space()) {
        Some(Space::Shared) => &[Channel::Shared],
        Some(_) => &[Channel::Global],
        None => &[Channel::Shared, Channel::Global],
    };
    channels.iter().any(|&channel| view[channel].knows(epoch))
}

/// The write by another row that a strong access follows.
fn source(moments: &[Moment], to: usize) -> Option<usize> {
    let reader = &moments[to];
    let (byte_range, value) = reader.access().filter(|_| reader.is_strong())?;
    let is_update = reader.actor.traits.has(Traits::ATOMIC);
    let from = last_write(moments, to)?;
    let is_seen =
        reader.action != Action::Write && moments[from].access() == Some((byte_range, value));
    let is_shown = reader.mark.is_none() && moments[from].rows != reader.rows;
    (is_shown && (is_update || is_seen)).then_some(from)
}

/// Where the copy that lands in this moment was issued.
fn start(participants: &ParticipantList, moments: &[Moment], to: usize) -> Option<usize> {
    let (site, thread) = participants.members.get(moments[to].rows[0])?.started?;
    let What::Access { point: Some(point), .. } = moments[to].event?.what else { return None };
    let issues = |&index: &usize| {
        let moment = &moments[index];
        moment.is_in(thread) && moment.actor.site == site && moment.action == Action::Synchronise
    };
    (0..to).filter(issues).nth((point.execution as usize).checked_sub(1)?)
}
