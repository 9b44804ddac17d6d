//! `restrict` across threads (N1 to N6).
//!
//! Each call's promise is an instance, with the view at its entry and the time of its exit. A
//! conflicting access from outside must precede the entry or follow the exit; a barrier in between
//! does not help. An alias scope lasts from its declaration to its last access. One that is never
//! declared has no ends, so the barriers that disclaim it stand in.

use warpsift_ir::{AliasScopes, RestrictScopeId};

use super::clash::{Clash, Verdict};
use super::*;
use crate::bits::ones;

/// Masks of lanes, each with a time or the index of a call.
type ByLanes = SmallVec<[(u64, u32); 1]>;

struct Call {
    restrict_scope: RestrictScopeId,
    /// Its warp, its lanes and when it began.
    begun: Epoch,
    /// `None` for an undeclared alias scope that no barrier has disclaimed yet.
    entry: Option<View>,
    /// When lanes left; for an alias scope, their last access or barrier that disclaims it.
    exits: ByLanes,
    is_scope: bool,
}

#[derive(Default)]
pub struct RestrictScopes {
    /// Some kernel makes one.
    are_made: bool,
    calls: Vec<Call>,
    /// The latest calls of each warp under each promise, each for other lanes.
    open: HashMap<(u32, Agent, RestrictScopeId), ByLanes>,
    /// What each launch knew as it started (P27).
    pub views_at_start: Vec<View>,
}

impl RestrictScopes {
    pub fn new(are_made: bool) -> Self {
        RestrictScopes { are_made, ..RestrictScopes::default() }
    }

    pub fn exist(&self) -> bool {
        self.are_made
    }

    /// With no view, an alias scope.
    pub fn begin(
        &mut self,
        restrict_scope: RestrictScopeId,
        begun: Epoch,
        entry: Option<View>,
    ) -> Taint {
        let index = self.calls.len() as u32;
        self.calls.push(Call {
            restrict_scope,
            begun,
            is_scope: entry.is_none(),
            entry,
            exits: SmallVec::new(),
        });
        let open = self.open.entry((begun.cta, begun.agent, restrict_scope)).or_default();
        open.retain(|(lanes, _)| {
            *lanes &= !begun.lanes;
            *lanes != 0
        });
        open.push((begun.lanes, index));
        Taint::RestrictScope(index)
    }

    pub fn declare_scope(&mut self, restrict_scope: RestrictScopeId, begun: Epoch, entry: View) {
        self.begin(restrict_scope, begun, None);
        let call = self.calls.last_mut().expect("it has just begun");
        call.entry = Some(entry);
    }

    /// Lanes make an access within an alias scope, which lasts at least until now.
    pub fn access_scope(&mut self, restrict_scope: RestrictScopeId, now: Epoch) {
        let is_declared = |&(_, index): &(u64, u32)| self.calls[index as usize].begun.time != 0;
        if self.open_calls(restrict_scope, now).iter().any(is_declared) {
            self.end(restrict_scope, now);
        }
    }

    fn open_calls(&self, restrict_scope: RestrictScopeId, now: Epoch) -> ByLanes {
        let open = self.open.get(&(now.cta, now.agent, restrict_scope)).into_iter().flatten();
        open.map(|&(lanes, index)| (lanes & now.lanes, index))
            .filter(|&(lanes, _)| lanes != 0)
            .collect()
    }

    pub fn end(&mut self, restrict_scope: RestrictScopeId, now: Epoch) {
        for (lanes, index) in self.open_calls(restrict_scope, now) {
            let exits = &mut self.calls[index as usize].exits;
            exits.retain(|(earlier, _)| *earlier & !lanes != 0);
            exits.push((lanes, now.time));
        }
    }

    /// One lane's instance of an alias scope, and all its lanes. One that is never declared spans the kernel.
    pub fn scope(&mut self, restrict_scope: RestrictScopeId, now: Epoch) -> (Taint, u64) {
        let open = self.open_calls(restrict_scope, Epoch { lanes: u64::MAX, ..now });
        match open.iter().find(|(lanes, _)| lanes & now.lanes != 0) {
            Some(&(lanes, index)) => (Taint::RestrictScope(index), lanes),
            None => {
                let lanes = open.iter().fold(u64::MAX, |rest, (lanes, _)| rest & !lanes);
                (self.begin(restrict_scope, Epoch { lanes, time: 0, ..now }, None), lanes)
            }
        }
    }

    /// Lanes that know `view` reach a barrier or a fence which claims not to touch a scope.
    pub fn disclaim(&mut self, restrict_scope: RestrictScopeId, now: Epoch, view: &View) {
        self.scope(restrict_scope, now);
        for (_, index) in self.open_calls(restrict_scope, now) {
            self.calls[index as usize].entry.get_or_insert_with(|| view.clone());
        }
        self.end(restrict_scope, now);
    }
}

impl Call {
    fn exit(&self, lane: u64) -> Option<u32> {
        self.exits.iter().rev().find(|(lanes, _)| lanes & lane != 0).map(|&(_, time)| time)
    }
}

impl Detector<'_> {
    fn calls_of(&self, record: &Record) -> impl Iterator<Item = (Taint, &Call)> {
        self.taints.members(record.restrict_scopes).iter().filter_map(|&taint| match taint {
            Taint::RestrictScope(index) => {
                Some((taint, &self.restrict_scopes.calls[index as usize]))
            }
            _ => None,
        })
    }

    /// A quick test, for all the lanes of two ordered accesses at once.
    pub(super) fn could_break_a_promise(&self, now: &Accessor, old: &Record, new: &Record) -> bool {
        let is_own_reuse = old.restrict_scopes == new.restrict_scopes
            && now.follows(old.epoch()) == old.lanes
            && old.is_private_twin(new);
        let is_undisclaimed =
            |record| self.calls_of(record).all(|(_, call)| call.is_scope && call.entry.is_none());
        let has_scopes =
            |record: &Record| self.code_of(record).sites[record.pc as usize].aliases.is_some();
        let may_be_apart = || now.is_own_warp(old.epoch()) && has_scopes(old) && has_scopes(new);
        if is_own_reuse {
            may_be_apart()
        } else {
            !(is_undisclaimed(old) && is_undisclaimed(new)) || may_be_apart()
        }
    }

    /// N3 and N6, for a pair that does not race.
    pub(super) fn judge_restrict_scopes(&self, now: &Accessor, clash: &Clash) -> Verdict {
        if clash.old.restrict_scopes == 0 && clash.new.restrict_scopes == 0 {
            return Verdict::Fine;
        }
        let broken = ones(clash.new_lanes).find_map(|lane| {
            let is_same_lane = now.is_own_warp(clash.old.epoch()) && clash.old_lane == 1 << lane;
            let entered = self.broken_at_entry(now, clash, lane, is_same_lane);
            entered.or_else(|| self.broken_before_exit(now, clash, is_same_lane))
        });
        let both_atomic = [clash.old, clash.new]
            .iter()
            .all(|record| self.code_of(record).is_declared_atomic(record.pc));
        broken.map_or(Verdict::Fine, |restrict_scope| {
            Verdict::Conflict(
                Cause::RestrictScope(restrict_scope),
                both_atomic.then_some(NoteClass::RestrictAtomics),
            )
        })
    }

    /// A promise of the new access, if the old one does not precede its entry.
    fn broken_at_entry(
        &self,
        now: &Accessor,
        clash: &Clash,
        lane: usize,
        is_same_lane: bool,
    ) -> Option<RestrictScopeId> {
        let Clash { old, new, old_lane, .. } = *clash;
        let is_broken = |&(taint, call): &(Taint, &Call)| {
            let is_over = !call.is_scope && call.exit(1 << lane).is_some();
            if is_over || !now.is_own_warp(call.begun) {
                false
            } else if is_same_lane {
                let is_apart =
                    !call.is_scope || self.are_promised_apart(new, old, call.restrict_scope);
                old.time > call.begun.time
                    && !self.taints.members(old.restrict_scopes).contains(&taint)
                    && is_apart
            } else {
                call.entry.as_ref().is_some_and(|entry| {
                    self.topology.unknown(&entry[now.space()], old.epoch()) & old_lane != 0
                })
            }
        };
        self.calls_of(new).find(is_broken).map(|(_, call)| call.restrict_scope)
    }

    /// A promise of the old access, if the new one does not follow its exit.
    fn broken_before_exit(
        &self,
        now: &Accessor,
        clash: &Clash,
        is_same_lane: bool,
    ) -> Option<RestrictScopeId> {
        let Clash { old, new, old_lane, .. } = *clash;
        let is_broken = |&(taint, call): &(Taint, &Call)| {
            let exit = call.exit(old_lane);
            let is_known = |time| {
                self.unknown(now, now.space(), Epoch { lanes: old_lane, time, ..call.begun }) == 0
            };
            let is_based = self.taints.members(new.restrict_scopes).contains(&taint);
            match (call.is_scope, is_same_lane) {
                _ if (call.begun.cta, call.begun.agent) != (old.cta, old.agent) => false,
                (false, true) => exit.is_none() && !is_based,
                (false, false) => exit.is_none_or(|time| time > old.time && !is_known(time)),
                (true, true) => {
                    let open = self
                        .restrict_scopes
                        .open_calls(call.restrict_scope, Epoch { lanes: old_lane, ..call.begun });
                    let is_current =
                        open.iter().any(|&(_, index)| Taint::RestrictScope(index) == taint);
                    is_current && self.are_promised_apart(old, new, call.restrict_scope)
                }
                (true, false) => exit.is_some_and(|time| time > old.time && !is_known(time)),
            }
        };
        self.calls_of(old).find(is_broken).map(|(_, call)| call.restrict_scope)
    }

    /// N5: in this promise's domain, every scope of one access is disclaimed by the other.
    fn are_promised_apart(
        &self,
        scoped: &Record,
        other: &Record,
        restrict_scope: RestrictScopeId,
    ) -> bool {
        let scopes =
            |record: &Record| self.code_of(record).sites[record.pc as usize].aliases.as_deref();
        let (Some(AliasScopes { within, .. }), Some(AliasScopes { apart_from, .. })) =
            (scopes(scoped), scopes(other))
        else {
            return false;
        };
        let restrict_scopes =
            &self.topology.plan_of(scoped.cta).launch.module.program.restrict_scopes;
        let domain = |id: &RestrictScopeId| restrict_scopes[id.0 as usize].domain;
        within
            .iter()
            .filter(|id| domain(id) == domain(&restrict_scope))
            .all(|id| apart_from.contains(id))
    }
}
