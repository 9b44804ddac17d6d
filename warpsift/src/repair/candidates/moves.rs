//! Synchronisation that is there, but in the wrong place.

use indexmap::IndexSet;
use warpsift_ir::*;
use warpsift_readers::statements::Form;
use warpsift_sim::Kind;

use super::{Candidate, Proposer, alone};
use crate::repair::source::Node;

impl<'a> Proposer<'a> {
    /// Where an arrival or a wait stands next to an access, it is likelier to be on the wrong side
    /// of it than that a barrier is missing.
    pub(super) fn likely_moves(&self) -> Vec<Candidate> {
        let is_half = |op: &Op| {
            matches!(op, Op::Mbarrier(_)) || matches!(op, Op::Barrier(it) if it.half != Half::Both)
        };
        let has_halves = (0..2).any(|side| !self.near(side, is_half).is_empty());
        if has_halves || self.finding.clues.exits_early || self.moves_first {
            self.moves()
        } else {
            Vec::new()
        }
    }

    pub(super) fn moves(&self) -> Vec<Candidate> {
        let source = self.source();
        let mut edits = Vec::new();
        if self.finding.clues.exits_early {
            let barrier = self
                .near(1, |op| matches!(op, Op::Barrier(_)))
                .first()
                .and_then(|it| source.path(it).pop());
            let gaps = self.gaps_beside(self.access(0), true);
            edits.extend(gaps.iter().rev().filter_map(|gap| self.editor.relocation(barrier?, gap)));
        }
        if !source.outline.is_scenario() {
            edits.extend(self.editor.swaps(&[self.finding]));
            return alone(edits);
        }
        for (side, is_after) in [(0, true), (1, false)] {
            for node in source.path(self.access(side)).into_iter().rev() {
                let [before, after] = source.statements(node.file).neighbours(node.index);
                let others = [&before, &after][side].iter().map(|&index| Node { index, ..node });
                let others = others.filter(|&it| self.editor.removal(it).is_some()).take(2);
                edits.extend(others.filter_map(|other| {
                    self.editor.relocation(other, &source.gap(node, is_after)?)
                }));
            }
        }
        alone(edits)
    }

    /// Out of the branch that it is in, or else out of the kernel.
    pub(super) fn barriers_moved_out(&self) -> Vec<Candidate> {
        let source = self.source();
        let mut candidates = Vec::new();
        for access in &self.finding.accesses {
            let path = source.path(&access.origins);
            let Some(own) = path.iter().position(|&it| {
                source.node(it).form == Form::Simple && self.editor.removal(it).is_some()
            }) else {
                continue;
            };
            let outer = path[..own]
                .iter()
                .rev()
                .filter(|&&it| source.node(it).form == Form::Branch)
                .take(1);
            let gaps =
                outer.flat_map(|&it| [source.gap(it, true), source.gap(it, false)]).flatten();
            candidates.extend(alone(
                gaps.filter_map(|gap| self.editor.relocation(path[own], &gap))
                    .chain(self.editor.removal(path[own])),
            ));
        }
        candidates
    }

    pub(super) fn pairing_by_count(&self) -> Vec<Candidate> {
        let barriers = self
            .open
            .iter()
            .filter(|it| it.kind == Kind::DivergentBarrier)
            .flat_map(|it| &it.accesses);
        let mut seen = IndexSet::new();
        let edits = barriers.filter_map(|it| self.editor.pair_by_count(&it.origins));
        vec![edits.filter(|edit| seen.insert(edit.line)).collect()]
    }
}
