//! What happens when a marked value is used (R3, I4, P30).

use warpsift_ir::Op;

use super::*;
use crate::Kind;
use crate::code::{BlindWrite, Code, Step};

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
    /// `undefined` says that more than padding is uninitialised.
    GlobalStore {
        byte_range: ByteRange,
        undefined: bool,
    },
    /// What becomes of a taint there is not followed.
    TensorMemory,
    Print,
}

impl Detector<'_> {
    pub fn used(&mut self, mark: Mark, sink: Sink, epoch: Epoch, pc: Pc) {
        let code = &self.topology.plan_of(epoch.cta).code;
        let (mut is_raced, mut read) = (false, None);
        let actor = Actor::new(self.topology, epoch, pc);
        for &taint in self.taints.members(mark.set()) {
            match taint {
                Taint::Conflict(index) => {
                    let (key, conflict) = self
                        .incidents
                        .conflicts
                        .get_index_mut(index as usize)
                        .expect("a taint names a conflict");
                    let (key, reach) = (*key, &mut conflict.reach);
                    is_raced |= key.class.is_none();
                    // What lanes have raced to store is used only once it leaves shared memory.
                    reach.used |= sink != Sink::SharedStore || key.sites[0] != key.sites[1];
                    match sink {
                        Sink::Assertion { failed } => {
                            (reach.escaped, reach.failed) = (true, reach.failed || failed)
                        }
                        Sink::GlobalStore { byte_range, .. }
                            if self.followed_reads.follows_polls =>
                        {
                            reach.stored.push(byte_range)
                        }
                        Sink::Print | Sink::TensorMemory => reach.escaped = true,
                        _ => {}
                    }
                    if key.cause == Cause::Stale {
                        follow_stale_value(
                            (code, self.rerun_settings),
                            key.sites,
                            (sink, actor.site),
                            reach,
                        );
                    }
                }
                Taint::Unwritten(index) => {
                    read = self.incidents.unwritten.get_index(index as usize).map(|(_, load)| *load)
                }
                Taint::AbsentLane(at) => {
                    read = read.or(Some((Actor::new(self.topology, epoch, at), None)))
                }
                // How long a wait sleeps changes nothing.
                Taint::Timing => {
                    if sink != Sink::Branch || !code.is_in_spin(pc) {
                        self.reasons.add(
                            Reason::Clock,
                            Site { launch: self.topology.plan_of(epoch.cta).index, pc },
                        );
                    }
                }
                Taint::RestrictScope(_) => {}
            }
        }
        let used_as = match sink {
            // A read that came too early is reported as the race that it is (R1).
            _ if mark.undefined() == 0 || is_raced => return,
            Sink::SharedStore | Sink::TensorMemory | Sink::Print => return,
            Sink::GlobalStore { undefined: false, .. } => {
                let class = Some(NoteClass::PaddingStored);
                return self.incidents.fault(
                    Kind::Uninitialised,
                    class,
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
        let problem =
            || Problem::Uninitialised { used_as, read: read.map(|(_, byte_range)| byte_range) };
        self.incidents.fault(Kind::Uninitialised, None, actors, problem);
    }

    /// Nothing is amiss with the value but that its reads race.
    pub fn is_only_raced(&self, mark: Mark) -> bool {
        let is_race = |taint: &Taint| {
            let Taint::Conflict(index) = *taint else { return false };
            let conflict = self.incidents.conflicts.get_index(index as usize);
            conflict.is_some_and(|(key, _)| key.cause != Cause::Stale)
        };
        mark.undefined() == 0 && self.taints.members(mark.set()).iter().all(is_race)
    }

    /// Ties the uninitialised bytes of a loaded word to its load.
    pub fn loaded_unwritten(
        &mut self,
        mark: Mark,
        epoch: Epoch,
        pc: Pc,
        byte_range: Option<ByteRange>,
    ) -> Mark {
        let actor = Actor::new(self.topology, epoch, pc);
        let entry = self.incidents.unwritten.entry(actor.site);
        let index = entry.index() as u32;
        entry.or_insert((actor, byte_range));
        self.taints.explain(mark, Taint::Unwritten(index))
    }
}

/// Adds a use to what has become of a value that a strong read need not have returned (P30).
fn follow_stale_value(
    (code, rerun_settings): (&Code, &mut RerunSettings),
    sites: [Site; 2],
    (sink, Site { launch, pc }): (Sink, Site),
    reach: &mut Reach,
) {
    let own = sites.into_iter().filter(|site| site.launch == launch).map(|site| site.pc);
    let is_load = |&pc: &Pc| {
        code.sites[pc as usize].is_followed
            || matches!(code.steps[pc as usize], Step::Op(Op::Load { .. }, _))
    };
    let mut loads = own.clone().filter(is_load);
    match sink {
        Sink::Branch if !reach.polled => {
            let is_guarded_store = |store: Pc| {
                matches!(code.sites[store as usize].blind_write, Some(BlindWrite::Store { .. }))
                    && code.decides(pc, store)
            };
            reach.branched = true;
            reach.polled = loads.any(|load| code.can_end_loop_around(pc, load));
            reach.guards_store = reach.guards_store || own.into_iter().any(is_guarded_store);
        }
        Sink::GlobalStore { .. } => {
            let may_be_old = |load: Pc| {
                *rerun_settings
                    .may_be_old
                    .entry((launch, load))
                    .or_insert_with(|| code.may_be_old(load))
            };
            // A sum that is read too early and added to another is short for good.
            let sums = |pc: Pc| code.sites[pc as usize].blind_write == Some(BlindWrite::Sum);
            let is_subtotal = sums(pc) && own.clone().any(|write| write != pc && sums(write));
            if code.is_declared_atomic(pc) && !is_subtotal && loads.clone().any(may_be_old) {
                reach.fed_atomics = true;
                return;
            }
            let works =
                |load: Pc| code.sites[load as usize].is_followed && code.is_in_loop_of(pc, load);
            reach.escaped = true;
            reach.drives_work |= !code.swaps(pc) && loads.any(works);
        }
        _ => {}
    }
}
