//! Chooses the moments to show: the finding's own, their neighbours, and what explains them.

use std::collections::BTreeSet;

use super::cast::Cast;
use super::edges::{self, Arrow};
use super::moments::{Moment, last_write};
use crate::machine::What;
use crate::timeline::{Action, EdgeKind};

/// How many of a row's moments are kept next to its access: on the side of the other access, and
/// before both.
const TOWARDS: usize = 3;
const BEFORE: usize = 2;

/// The indices of the moments to show, and the arrows among them.
pub fn fold(cast: &Cast, moments: &[Moment]) -> (BTreeSet<usize>, Vec<Arrow>) {
    let marked: Vec<usize> = (0..moments.len()).filter(|&at| moments[at].mark.is_some()).collect();
    let (first, last) = (marked.first().map_or(0, |at| *at), marked.last().map_or(0, |at| *at));
    let mut kept = BTreeSet::from_iter(marked.iter().copied());
    for &at in &marked {
        let row = moments[at].rows[0];
        let thread = cast.roles[row].started.map_or(row, |(_, thread)| thread);
        let is_near = |&other: &usize| moments[other].is_in(thread) && !is_aside(&moments[other]);
        let earlier = (0..at).rev().filter(is_near).take(TOWARDS).enumerate();
        kept.extend(earlier.filter(|&(rank, it)| rank < BEFORE || it > first).map(|(_, it)| it));
        // What comes after both shows a barrier or a wait that is too late.
        let later = (at + 1..moments.len()).filter(is_near).take(TOWARDS).enumerate();
        let is_late = |moment: &Moment| {
            let is_wait = moment.action == Action::Synchronise && row != thread;
            cast.missing.is_some() && (is_wait || moment.rows.len() > 1)
        };
        let is_telling = |rank, it| it < last || rank == 0 && is_late(&moments[it]);
        kept.extend(later.filter(|&(rank, it)| is_telling(rank, it)).map(|(_, it)| it));
        kept.extend(last_write(moments, at).filter(|_| moments[at].action != Action::Write));
    }
    if cast.is_hang {
        let ends = (0..cast.others()).map(|row| moments.iter().rposition(|it| it.is_in(row)));
        kept.extend(ends.flatten());
    } else if cast.marks.iter().all(|mark| !mark.is_fault) {
        kept.extend(moments.iter().position(|moment| moment.action == Action::Fault));
    }
    let mut arrows = Vec::from_iter(kept.iter().flat_map(|&to| edges::into(cast, moments, to)));
    // What was passed on before either access says nothing about their order.
    arrows.retain(|&(from, _, kind)| {
        from >= first || kind != EdgeKind::HappensBefore || moments[from].action == Action::Write
    });
    kept.extend(arrows.iter().map(|arrow| arrow.0));
    (kept, arrows)
}

/// An exit or a plain read neither orders nor changes anything.
fn is_aside(moment: &Moment) -> bool {
    match moment.event.map(|event| &event.what) {
        Some(What::Access { is_strong, .. }) => !is_strong && moment.action == Action::Read,
        _ => moment.action == Action::Exit,
    }
}
