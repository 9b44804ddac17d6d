//! A CTA's shared memory lives from its start to its exit, and others may visit it only then
//! (C3, A18).

use super::*;
use crate::code::Pc;

#[derive(Default)]
pub struct Lifetime {
    /// Accesses by anything but its own warps.
    visits: Vec<(Stamp, Pc)>,
    /// What its exited threads knew had run.
    known_at_exit: Clock,
}

impl Lifetime {
    /// Lanes that do not know that a CTA has started, if there are any.
    pub fn too_early(party: &Party, cta: u32) -> Option<Stamp> {
        let mut views = party.views().filter(|(warp, ..)| warp.who.cta != cta);
        let early =
            views.find(|(.., view)| view[Channel::Execution].cut(cta).is_none_or(Cut::is_empty));
        early.map(|(warp, lanes, _)| warp.stamp(lanes, party.time))
    }

    pub fn visit(&mut self, stamp: Stamp, pc: Pc) {
        let stands_for = |(old, at): &&mut (Stamp, Pc)| {
            (*at, old.cta, old.agent) == (pc, stamp.cta, stamp.agent)
                && (old.time == stamp.time || old.lanes & !stamp.lanes == 0)
        };
        match self.visits.iter_mut().rev().find(stands_for) {
            Some((old, _)) => *old = Stamp { lanes: old.lanes | stamp.lanes, ..stamp },
            None => self.visits.push((stamp, pc)),
        }
    }

    pub fn exit(&mut self, party: &Party) {
        let past = party.past(Channels::of(&[Channel::Execution]));
        self.known_at_exit = self.known_at_exit.join(&past[Channel::Execution]);
    }

    /// Once the whole cluster has ended: the visits that may have come after the CTA's exit.
    pub fn late_visits(self) -> impl Iterator<Item = (Stamp, Pc)> {
        let unknown =
            move |(stamp, pc)| (Stamp { lanes: self.known_at_exit.unknown(stamp), ..stamp }, pc);
        self.visits.into_iter().map(unknown).filter(|(stamp, _)| stamp.lanes != 0)
    }
}
