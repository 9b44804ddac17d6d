//! Chooses the moments to show: the finding's own, their neighbours, and what explains them.

use std::collections::BTreeSet;

use super::edges::{self, Arrow};
use super::moments::{Moment, last_write};
use super::participants::ParticipantList;
use crate::timeline::{Action, EdgeKind};

/// How many of a row's moments are kept next to its access: on the side of the other access, and
/// before both.
const TOWARDS: usize = 3;
const BEFORE: usize = 2;

/// The indices of the moments to show, and the arrows among them.
pub fn fold(
    participants: &ParticipantList,
    moments: &[Moment],
    shows_failure: bool,
) -> (BTreeSet<usize>, Vec<Arrow>) {
    let marked: Vec<usize> = (0..moments.len()).filter(|&at| moments[at].mark.is_some()).collect();
    let (first, last) = (marked.first().map_or(0, |at| *at), marked.last().map_or(0, |at| *at));
    let mut kept = BTreeSet::from_iter(marked.iter().copied());
    let thread_of =
        |row: usize| participants.members[row].started.map_or(row, |(_, thread)| thread);
    let holds_all = |moment: &Moment| {
        moment.action == Action::Barrier
            && participants.marks.iter().all(|mark| moment.is_in(thread_of(mark.row)))
    };
    for &at in &marked {
        let (row, thread) = (moments[at].rows[0], thread_of(moments[at].rows[0]));
        let mut earlier = neighbours(moments, thread, (0..at).rev());
        // Nothing behind a barrier that comes before both can matter.
        let is_common = |&it: &usize| it < first && holds_all(&moments[it]);
        earlier.truncate(earlier.iter().position(is_common).map_or(TOWARDS, |common| common + 1));
        let is_close = |rank, it: usize| rank < BEFORE || it > first || moments[it].is_strong();
        let ranked = earlier.into_iter().enumerate();
        kept.extend(ranked.filter(|&(rank, it)| is_close(rank, it)).map(|(_, it)| it));
        // What comes after both shows a barrier or a wait that is too late.
        let is_late = |moment: &Moment| {
            let is_wait = moment.action == Action::Synchronise && row != thread;
            participants.missing.is_some() && (is_wait || holds_all(moment))
        };
        let is_telling = |rank, it| it < last || rank == 0 && is_late(&moments[it]);
        let later = neighbours(moments, thread, at + 1..moments.len()).into_iter().enumerate();
        kept.extend(later.filter(|&(rank, it)| is_telling(rank, it)).map(|(_, it)| it));
        kept.extend(last_write(moments, at).filter(|_| moments[at].action != Action::Write));
    }
    // The value that an early write takes from a read is as telling as the one that it leaves.
    let has_read = marked.iter().any(|&at| moments[at].action == Action::Read);
    kept.extend(has_read.then(|| last_write(moments, first)).flatten());
    kept.extend(other_halves(moments, &marked).into_iter().flatten());
    for &(row, site) in &participants.signals {
        let is_signal = |&at: &usize| moments[at].is_in(row) && moments[at].actor.site == site;
        if let Some(at) = (first..last).rfind(is_signal) {
            let before = neighbours(moments, row, (first..at).rev()).first().copied();
            let after = neighbours(moments, row, at + 1..last).first().copied();
            let fences = before.into_iter().chain(after);
            kept.extend(fences.filter(|&it| moments[it].action == Action::Synchronise).chain([at]));
        }
    }
    if participants.is_hang {
        let ends =
            (0..participants.others()).map(|row| moments.iter().rposition(|it| it.is_in(row)));
        kept.extend(ends.flatten());
    } else if shows_failure {
        kept.extend(moments.iter().position(|moment| moment.action == Action::Fault));
    }
    let mut arrows =
        Vec::from_iter(kept.iter().flat_map(|&to| edges::into(participants, moments, to)));
    // What was passed on before either access says nothing about their order.
    arrows.retain(|&(from, _, kind)| {
        from >= first || kind != EdgeKind::HappensBefore || moments[from].action == Action::Write
    });
    kept.extend(arrows.iter().map(|arrow| arrow.0));
    (kept, arrows)
}

/// Where both threads load and then store, and so can lose an update: the writer's load, and the
/// reader's store.
fn other_halves(moments: &[Moment], marked: &[usize]) -> Option<[usize; 2]> {
    let marked_as = |action| marked.iter().copied().find(|&at| moments[at].action == action);
    let (read, write) = (marked_as(Action::Read)?, marked_as(Action::Write)?);
    let is_like = |at: usize, own: usize, other: usize| {
        moments[at].rows == moments[own].rows && moments[at].actor.site == moments[other].actor.site
    };
    let load = (0..write).rfind(|&at| is_like(at, write, read))?;
    Some([load, (read + 1..moments.len()).find(|&at| is_like(at, read, write))?])
}

/// The first few of a row's moments in this direction. Barriers in a row count as one.
fn neighbours(
    moments: &[Moment],
    row: usize,
    direction: impl Iterator<Item = usize>,
) -> Vec<usize> {
    let mut found: Vec<usize> = Vec::new();
    for at in direction.filter(|&at| moments[at].is_in(row) && !is_aside(&moments[at])) {
        let is_same_band = |&last: &usize| {
            let pair = [&moments[last], &moments[at]];
            pair.iter().all(|it| it.action == Action::Barrier) && pair[0].rows == pair[1].rows
        };
        if found.len() == TOWARDS {
            break;
        } else if !found.last().is_some_and(is_same_band) {
            found.push(at);
        }
    }
    found
}

/// An exit or a plain read neither orders nor changes anything.
fn is_aside(moment: &Moment) -> bool {
    moment.action == Action::Exit || moment.action == Action::Read && !moment.is_strong()
}
