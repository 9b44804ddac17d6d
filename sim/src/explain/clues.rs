//! What the code around a racing pair says of the author's intent: a flag, a fence that falls short,
//! or a line that runs twice.

use warpsift_ir::{Op, Scope};

use super::advice::scope_name;
use super::conflict::Pair;
use crate::Label;
use crate::detect::Site;
use crate::machine::{Event, What};

fn is_strong(event: &Event) -> bool {
    matches!(event.what, What::Access { is_strong: true, .. })
}

impl Pair<'_> {
    /// Whether a flag lies between two CTAs' accesses, but other warps than theirs write or read it.
    pub(super) fn has_flag_elsewhere(&self) -> bool {
        let Some(evidence) = self.evidence else { return false };
        let touches_flag = |side: usize| {
            let point = evidence.sides[side].point;
            let warps = evidence.intended.events.iter().filter(|event| is_strong(event));
            let warps: Vec<_> = warps.map(|event| event.warp).collect();
            (warps.iter().any(|warp| warp.0 == point.cta), warps.contains(&(point.cta, point.warp)))
        };
        matches!([0, 1].map(touches_flag), [(true, a), (true, b)] if !(a && b))
    }

    /// The fence after the first access or before the second, if none there reaches the other thread.
    pub(super) fn narrow_fence(&self) -> Option<Label> {
        let distance = self.distance().filter(|&distance| distance > Scope::Cta)?;
        let ([_, after_first], [before_second, _]) = (self.around(0), self.around(1));
        [after_first, before_second].iter().find_map(|events| {
            let fences = events.iter().filter_map(|event| match self.names.op(event.actor.site) {
                Some(Op::Fence(fence)) if fence.assumed.is_none() => {
                    Some((event.actor.site, fence.scope))
                }
                _ => None,
            });
            let (site, scope) = fences.min_by_key(|&(_, scope)| std::cmp::Reverse(scope))?;
            let label = format!("this fence reaches only the threads of one {}", scope_name(scope));
            (scope < distance).then(|| self.names.label(site, label))
        })
    }

    /// Whether the second access stands above this barrier in the source and yet runs after it,
    /// because the compiler unrolled its loop or inlined its function twice.
    pub(super) fn second_is_a_repeat(&self, barrier: Site) -> bool {
        let line = |site: Site| {
            let frame = self.names.program(site).sources.users_frame(self.names.origins(site))?;
            Some((frame.file, frame.line))
        };
        let second = self.actors[1].site;
        let is_twin = |pc| {
            let site = Site { pc, ..barrier };
            line(site) == line(second)
                && self.names.op(site).is_some_and(|op| op.access().is_some())
        };
        self.evidence.is_some_and(|evidence| evidence.sides[1].position.len() < 2)
            && line(second).zip(line(barrier)).is_some_and(|(a, b)| a.0 == b.0 && a.1 < b.1)
            && (0..barrier.pc).any(is_twin)
    }
}
