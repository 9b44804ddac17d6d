//! What holds up no thread: fences, stronger orders, wider scopes and atomics.

use indexmap::IndexSet;
use warpsift_ir::*;
use warpsift_sim::Reason;

use super::{Candidate, MOST_FLAGS, Proposer, alone};
use crate::repair::edit::Edit;
use crate::repair::remedy::Remedy;
use crate::repair::roles::{arrives_in_phase, is_strong, waits_for_phase};
use crate::repair::strengthen::manner;

impl<'a> Proposer<'a> {
    pub(super) fn restrict_scopes(&self) -> Vec<Candidate> {
        let launch = self.finding.accesses[1].launch;
        let restrict_scopes = &self.source().outline.program.restrict_scopes;
        let side = usize::from(
            self.source().levels(self.access(1)).len()
                >= self.source().levels(self.access(0)).len(),
        );
        let drop = |id: RestrictScopeId| self.editor.drop_restrict(self.access(side), launch, id);
        let Some(own) = self.finding.clues.restrict_scope else {
            return alone((0..2).filter_map(|side| self.editor.make_coherent(self.access(side))));
        };
        // Two pointers of one call may be the two ways to the same bytes.
        let is_beside = |id: &RestrictScopeId| {
            restrict_scopes[id.0 as usize].domain == restrict_scopes[own.0 as usize].domain
        };
        let mut seen = IndexSet::new();
        let all = (0..restrict_scopes.len() as u32)
            .map(RestrictScopeId)
            .filter(is_beside)
            .filter_map(drop);
        vec![
            Vec::from_iter(drop(own)),
            all.filter(|edit| seen.insert(edit.words.clone())).collect(),
        ]
    }

    pub(super) fn proxy_fences(&self) -> Vec<Candidate> {
        let (first, second) =
            (self.access(0), self.access(self.finding.accesses.len().saturating_sub(1)));
        if self.finding.cause != Some(Reason::Proxy) {
            let release =
                self.put_beside(first, true, &Remedy::MapRelease).filter(|_| first != second);
            return vec![
                release
                    .into_iter()
                    .chain(self.put_beside(second, false, &Remedy::MapAcquire))
                    .collect(),
            ];
        }
        let signal =
            self.near(0, |op| matches!(op, Op::Barrier(_) | Op::Mbarrier(_))).first().copied();
        let before_signal = signal.map(|it| self.gaps_between(first, it)).unwrap_or_default();
        let gaps = before_signal
            .into_iter()
            .take(1)
            .chain(self.gaps_beside(first, true).into_iter().take(2))
            .chain(self.gaps_beside(second, false).into_iter().take(1));
        alone(gaps.filter_map(|gap| self.editor.insertion(&gap, &Remedy::ProxyFence)))
    }

    /// What holds up no thread: wider scopes, and a release and an acquire at the flags or the
    /// barrier between the accesses.
    pub(super) fn light_edits(&self) -> Vec<Edit> {
        let (editor, distance) = (&self.editor, self.distance().max(Scope::Cta));
        let mut edits = Vec::from_iter(
            (0..2)
                .filter(|_| self.finding.cause == Some(Reason::NarrowScope))
                .filter_map(|side| editor.widen_scope(self.access(side), distance)),
        );
        for (side, order) in [(0, Order::Release), (1, Order::Acquire)] {
            let gives = |it: Order| if side == 0 { it.releases() } else { it.acquires() };
            let is_flag = |op: &Op| match op {
                _ if op
                    .access()
                    .is_some_and(|it| it.order == Order::Weak && it.assumed_strong.is_none()) =>
                {
                    false
                }
                Op::Load { .. } => side == 1,
                Op::Store { .. } => side == 0,
                Op::Atomic(atomic) => side == 0 || !atomic.old.is_empty(),
                Op::Mbarrier(_) if side == 0 => arrives_in_phase(op),
                Op::Mbarrier(_) => waits_for_phase(op),
                Op::Barrier(it) => {
                    self.finding.cause == Some(Reason::Unfenced)
                        && it.fences != Spaces::ALL
                        && it.half != [Half::Wait, Half::Arrive][side]
                }
                _ => false,
            };
            let mut is_fenced = false;
            let mut flags = 0;
            for origins in self.near(side, |op| is_flag(op) || matches!(op, Op::Fence(_))) {
                let Some(op) = self
                    .op(origins)
                    .filter(|_| flags < MOST_FLAGS && origins != self.access(1 - side))
                else {
                    continue;
                };
                let own = manner(op).map_or(Order::Relaxed, |it| it.1);
                if let Op::Fence(fence) = op {
                    if gives(fence.order) && fence.assumed.is_none() && !fence.barrier_init_only {
                        let stronger = Vec::from_iter(
                            editor
                                .widen_scope(origins, distance)
                                .into_iter()
                                .chain(editor.order_all_spaces(origins)),
                        );
                        is_fenced |= !stronger.is_empty()
                            || fence.scope >= distance && fence.spaces == Spaces::ALL;
                        edits.extend(stronger);
                    }
                    continue;
                }
                flags += 1;
                edits.extend(editor.widen_scope(origins, distance));
                if !gives(own) && !is_fenced {
                    let fence = || self.put_fence(origins, side, &Remedy::Fence(order, distance));
                    edits.extend(editor.raise_order(origins, order).or_else(fence));
                }
                if matches!(op, Op::Barrier(_)) {
                    break;
                }
            }
        }
        // Two edits of one word cannot both be made.
        let mut spans = IndexSet::new();
        edits.retain(|edit| {
            edit.splices.iter().min_by_key(|it| it.span.start).is_none_or(|it| {
                spans.insert((it.span.clone(), it.span.is_empty().then(|| it.text.clone())))
            })
        });
        edits
    }

    /// Before a flag is written, or after it is read but not past the second access.
    pub(super) fn put_fence(&self, flag: &[Origin], side: usize, fence: &Remedy) -> Option<Edit> {
        let second = self.source().path(self.access(1));
        let mut gaps = self.gaps_beside(flag, side == 1);
        gaps.retain(|gap| side == 0 || gap.beside.is_none_or(|node| !second.contains(&node)));
        if gaps.is_empty() && side == 1 {
            gaps = self.gaps_beside(self.access(1), false);
        }
        gaps.iter().find_map(|gap| self.editor.insertion(gap, fence))
    }

    pub(super) fn stronger_orders(&self) -> Vec<Candidate> {
        let has_nothing_between =
            self.finding.cause == Some(Reason::Unordered) && self.distance() <= Scope::Cta;
        if has_nothing_between { Vec::new() } else { vec![self.light_edits()] }
    }

    /// A barrier of two CTAs' flags is made of two orders that a store and a later load keep.
    pub(super) fn ordered_fences(&self) -> Vec<Candidate> {
        let statements = &self.source().outline.statements;
        let origins = |is_wanted: fn(&Op) -> bool| {
            IndexSet::<_>::from_iter(
                statements.iter().filter(|it| it.op().is_some_and(is_wanted)).map(|it| it.origin),
            )
        };
        let fences = origins(
            |op| matches!(op, Op::Fence(it) if it.order == Order::AcqRel && it.assumed.is_none()),
        );
        let stores = origins(|op| matches!(op, Op::Store { .. }) && is_strong(op));
        let fence = Remedy::Fence(Order::SeqCst, self.distance().max(Scope::Cta));
        vec![
            fences
                .into_iter()
                .filter_map(|it| self.editor.raise_order(&[it], Order::SeqCst))
                .collect(),
            stores.into_iter().filter_map(|it| self.put_beside(&[it], true, &fence)).collect(),
        ]
    }

    /// Where one side is atomic already, or polls, or where the two are one update.
    pub(super) fn atomics(&self) -> Vec<Candidate> {
        let outline = &self.source().outline;
        let scope = if self.finding.space == Some(Space::Shared) {
            self.distance().max(Scope::Cta)
        } else {
            self.distance().max(Scope::Device)
        };
        let is_flag = |side: usize| {
            let is_strong = self.op(self.access(side)).and_then(manner).is_some();
            let statement = self.access(side).first().and_then(|&it| outline.statement_of(it));
            is_strong || statement.is_some_and(|it| outline.polls(it))
        };
        let mut candidates = alone(
            (0..2).filter_map(|side| self.editor.make_update_atomic(self.access(side))).take(1),
        );
        if (0..2).any(is_flag) {
            let relaxed = Vec::from_iter(
                (0..2).filter_map(|side| self.editor.make_atomic(self.access(side), scope)),
            );
            candidates.push(relaxed);
        }
        candidates
    }
}
