//! What happens when a marked value is used (R3, I4, P30).

use super::*;
use crate::Kind;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sink {
    Address,
    /// A branch, or a guard.
    Branch,
    Assertion {
        failed: bool,
    },
    /// A count, a mask or a size.
    Synchronisation,
    SharedStore,
    /// `undefined` says that a whole element is uninitialised.
    GlobalStore {
        spot: Spot,
        undefined: bool,
    },
    Print,
}

impl Detector<'_> {
    pub fn used(&mut self, mark: Mark, sink: Sink, stamp: Stamp, pc: Pc) {
        let code = &self.topology.plan_of(stamp.cta).code;
        let (mut is_raced, mut read) = (false, None);
        let actor = Actor::new(self.topology, stamp, pc);
        for &taint in self.taints.members(mark.set()) {
            match taint {
                Taint::Conflict(index) => {
                    let (key, conflict) = self
                        .incidents
                        .conflicts
                        .get_index_mut(index as usize)
                        .expect("a taint names a conflict");
                    let reach = &mut conflict.reach;
                    is_raced |= key.idiom.is_none();
                    reach.used = true;
                    match sink {
                        Sink::Branch if key.cause == Cause::Stale && !reach.polled => {
                            reach.branched = true;
                            let is_poll_of = |site: &Site| {
                                site.launch == actor.site.launch
                                    && is_load(code, site.pc)
                                    && code.can_end_loop_around(pc, site.pc)
                            };
                            reach.polled = key.sites.iter().any(is_poll_of);
                        }
                        Sink::Assertion { failed } => {
                            (reach.escaped, reach.failed) = (true, reach.failed || failed)
                        }
                        Sink::GlobalStore { spot, .. } => {
                            reach.escaped = true;
                            reach.stored.extend(self.hindsight.follows_polls.then_some(spot));
                        }
                        Sink::Print => reach.escaped = true,
                        _ => {}
                    }
                }
                Taint::Unwritten(index) => {
                    read = self.incidents.unwritten.get_index(index as usize).map(|(_, load)| *load)
                }
                Taint::AbsentLane(at) => {
                    read = read.or(Some((Actor::new(self.topology, stamp, at), None)))
                }
                // How long a wait sleeps changes nothing.
                Taint::Timing => {
                    if sink != Sink::Branch || !code.is_in_spin(pc) {
                        self.reasons.add(
                            Reason::Clock,
                            Site { launch: self.topology.plan_of(stamp.cta).index, pc },
                        );
                    }
                }
                Taint::Promise(_) => {}
            }
        }
        let used_as = match sink {
            // A read that came too early is reported as the race that it is (R1).
            _ if mark.undefined() == 0 || is_raced => return,
            Sink::SharedStore | Sink::Print => return,
            Sink::GlobalStore { undefined: false, .. } => {
                let idiom = Some(Idiom::PaddingStored);
                return self.incidents.fault(
                    Kind::Uninitialised,
                    idiom,
                    [Some(actor), None],
                    || Problem::PartlyUninitialised,
                );
            }
            Sink::GlobalStore { .. } => Use::GlobalStore,
            Sink::Address => Use::Address,
            Sink::Branch => Use::Branch,
            Sink::Assertion { .. } => Use::Assertion,
            Sink::Synchronisation => Use::Synchronisation,
        };
        let actors = match read {
            Some((load, _)) => [Some(load), Some(actor)],
            None => [Some(actor), None],
        };
        let problem = || Problem::Uninitialised { used_as, read: read.map(|(_, spot)| spot) };
        self.incidents.fault(Kind::Uninitialised, None, actors, problem);
    }

    /// Ties the uninitialised bytes of a loaded word to its load.
    pub fn loaded_unwritten(
        &mut self,
        mark: Mark,
        stamp: Stamp,
        pc: Pc,
        spot: Option<Spot>,
    ) -> Mark {
        let actor = Actor::new(self.topology, stamp, pc);
        let entry = self.incidents.unwritten.entry(actor.site);
        let index = entry.index() as u32;
        entry.or_insert((actor, spot));
        self.taints.explain(mark, Taint::Unwritten(index))
    }
}

fn is_load(code: &crate::code::Code, pc: Pc) -> bool {
    matches!(
        code.steps.get(pc as usize),
        Some(crate::code::Step::Op(warpsift_ir::Op::Load { .. }, _))
    )
}
