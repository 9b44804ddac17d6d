//! What the code around a racing pair says of the author's intent: the barriers, waits, fences and
//! flags that lie near it, and why each falls short.

use hashbrown::HashSet;
use indexmap::IndexSet;
use warpsift_ir::{Barrier, Fence, Op, Participants, Scope, Space, Spaces, counted};

use super::conflict::Pair;
use crate::incident::{Cause, Site};
use crate::names::scope_name;
use crate::precise::{Event, Point, What};
use crate::{Clues, Finding, Label};

/// How many of the steps that synchronise after the first access, or before the second, are kept.
const MOST_CLUES: usize = 16;

fn is_strong(event: &Event) -> bool {
    matches!(event.what, What::Access { is_strong: true, .. })
}

impl<'a> Pair<'a> {
    pub(super) fn clues(&self) -> Clues {
        let origins = |site: Site| self.names.origins(site).to_vec();
        let devices = self.actors.map(|actor| self.names.plans[actor.site.launch].launch.device);
        let between_launches = if devices[0] == devices[1] { Scope::Device } else { Scope::System };
        let [after_first, before_second] =
            [0, 1].map(|side| self.in_cta(side).into_iter().map(origins).collect());
        Clues {
            distance: Some(self.distance().unwrap_or(between_launches)),
            after_first,
            before_second,
            wait: self.completing_wait().map(origins),
            exits_early: self.barrier_left_by_exit().is_some(),
            restrict_scope: if let Cause::RestrictScope(restrict_scope) = self.cause {
                Some(restrict_scope)
            } else {
                None
            },
            ..Clues::default()
        }
    }

    /// What synchronises after the first access or before the second: in its warp, and then, if the
    /// other is in another CTA, in the warp that may pass a flag for it.
    fn in_cta(&self, side: usize) -> Vec<Site> {
        let Some(evidence) = self.evidence else { return Vec::new() };
        let (point, trial) = (evidence.sides[side].point, &evidence.intended);
        let (before, after) = trial.events.split_at(trial.find(point).map_or(0, |found| found.0));
        let is_apart = evidence.sides[0].point.cta != evidence.sides[1].point.cta;
        let synchronises = |event: &&Event| {
            let is_near = event.warp.0 == point.cta && (is_apart || event.warp.1 == point.warp);
            is_near && (event.what == What::Runs || is_strong(event))
        };
        let events: Box<dyn Iterator<Item = &Event>> =
            if side == 0 { Box::new(after.iter().skip(1)) } else { Box::new(before.iter().rev()) };
        let sites =
            IndexSet::<Site>::from_iter(events.filter(synchronises).map(|it| it.actor.site));
        sites.into_iter().take(MOST_CLUES).collect()
    }

    /// Whether a flag is written after the first access and read before the second, each by the
    /// access's own thread or across a barrier from it.
    pub(super) fn has_flag(&self) -> bool {
        let Some(evidence) = self.evidence else { return false };
        let (points, trial) = (evidence.sides.each_ref().map(|it| it.point), &evidence.intended);
        let ends = trial.find(points[0]).zip(trial.find(points[1]));
        let Some(between) = ends.and_then(|(a, b)| trial.events.get(a.0 + 1..b.0)) else {
            return false;
        };
        let is_own = |side: usize, event: &Event| {
            let Point { cta, warp, lane, .. } = points[side];
            event.warp == (cta, warp) && event.lanes >> lane & 1 == 1
        };
        let meets =
            |side: usize, event: &Event| is_own(side, event) && self.barrier(event).is_some();
        let first_meeting = between.iter().position(|it| meets(0, it)).unwrap_or(usize::MAX);
        let last_meeting = between.iter().rposition(|it| meets(1, it)).unwrap_or(0);
        let mut written = HashSet::new();
        between.iter().enumerate().any(|(index, event)| {
            let What::Access { byte_range, is_strong: true, .. } = event.what else { return false };
            let Site { launch, pc } = event.actor.site;
            // Within a CTA, atomics that nothing waits on are data.
            let is_flag = points[0].cta != points[1].cta
                || self.names.plans[launch].code.sites[pc as usize].is_poll;
            let reaches_second =
                is_own(1, event) || event.warp.0 == points[1].cta && index < last_meeting;
            if is_flag && reaches_second && written.contains(&byte_range) {
                return true;
            }
            let follows_first =
                is_own(0, event) || event.warp.0 == points[0].cta && index > first_meeting;
            written.extend(
                (follows_first && event.actor.writes() && byte_range != evidence.byte_range)
                    .then_some(byte_range),
            );
            false
        })
    }

    /// Whether a barrier or a wait is there, and only a fence beside it is not.
    pub(super) fn lacks_fence(&self) -> bool {
        let [before_second, _] = self.around(1);
        let last = before_second.iter().find_map(|event| self.barrier(event));
        let is_bare = last.is_some_and(|it| !self.covers(it.fences)) && !self.fences()[1];
        !self.is_unfinished() && (self.cause == Cause::Unfenced || self.is_in_flight(0) && is_bare)
    }

    fn barrier(&self, event: &Event) -> Option<&'a Barrier> {
        match self.names.op(event.actor.site) {
            Some(Op::Barrier(barrier)) if event.what == What::Runs => Some(barrier),
            _ => None,
        }
    }

    fn covers(&self, spaces: Spaces) -> bool {
        if self.element.byte_range.memory_id.space() == Space::Shared {
            spaces.shared
        } else {
            spaces.global
        }
    }

    /// Whether a release comes before the first thread's next barrier, and an acquire after the
    /// second one's last.
    fn fences(&self) -> [bool; 2] {
        let ([_, after_first], [before_second, _]) = (self.around(0), self.around(1));
        let has = |events: &[&Event], orders: fn(&Fence) -> bool| {
            let mut near = events.iter().take_while(|event| self.barrier(event).is_none());
            near.any(|event| {
                let Some(Op::Fence(fence)) = self.names.op(event.actor.site) else { return false };
                let reaches = self.covers(fence.spaces) && Some(fence.scope) >= self.distance();
                orders(fence) && fence.assumed.is_none() && reaches
            })
        };
        [has(&after_first, |it| it.order.releases()), has(&before_second, |it| it.order.acquires())]
    }

    pub(super) fn missing_fences(&self) -> &'static str {
        match self.fences().into() {
            (true, false) => "an acquire fence between the barrier and (2)",
            (false, true) => "a release fence between (1) and the barrier",
            _ => "a release fence before the barrier and an acquire fence after it",
        }
    }

    /// The second thread's last barrier, if the first one exits and never comes to it.
    fn barrier_left_by_exit(&self) -> Option<Site> {
        let ([before_first, after_first], [before_second, _]) = (self.around(0), self.around(1));
        let last = before_second.iter().find(|event| self.barrier(event).is_some())?;
        let lane = 1 << self.evidence?.sides[0].point.lane;
        let is_own = |event: &&&Event| event.lanes & lane != 0;
        let passes = |event: &&Event| {
            (event.actor.site, &event.position) == (last.actor.site, &last.position)
        };
        let next = after_first
            .iter()
            .filter(is_own)
            .find(|it| it.what == What::Exits || self.barrier(it).is_some())?;
        let is_left = next.what == What::Exits && !before_first.iter().any(passes);
        (is_left && self.distance().is_some_and(|it| it <= Scope::Cta)).then_some(last.actor.site)
    }

    /// The barriers and waits nearest to the pair, and why they do not order it.
    pub(super) fn explain_synchronisation(&self, finding: &mut Finding) {
        let ([before_first, after_first], [before_second, _]) = (self.around(0), self.around(1));
        if self.is_in_flight(0) && self.cause != Cause::Proxy {
            self.explain_wait(finding);
        }
        if let Some((site, label)) = self.idle_proxy_fence().filter(|_| self.cause == Cause::Proxy)
        {
            finding.related.push(self.names.label(site, label.to_owned()));
        }
        finding.related.extend(self.narrow_fence());
        let Some((last, op)) = before_second.iter().find_map(|it| Some((it, self.barrier(it)?)))
        else {
            return;
        };
        let same =
            |event: &&Event| event.actor.site == last.actor.site && event.position == last.position;
        let holds = match op.participants {
            Participants::Warp { .. } => Scope::Warp,
            Participants::Cta { .. } => Scope::Cta,
            Participants::Cluster => Scope::Cluster,
        };
        let reason = if self.barrier_left_by_exit().is_some() {
            "does not order them, since the thread of (1) exits without coming to it".to_owned()
        } else if self.lacks_fence() && !self.covers(op.fences) {
            format!("orders no {} memory without {}", self.space_name(), self.missing_fences())
        } else if self.is_in_flight(0) {
            return;
        } else if before_first.iter().any(same) {
            if self.second_is_a_repeat(last.actor.site) {
                finding.details.push("(2) runs in a later iteration or call than (1)".into());
            }
            if self.distance().is_some_and(|distance| distance > holds.max(Scope::Cta)) {
                return;
            }
            "comes before both, so it does not order them".to_owned()
        } else if self.cause == Cause::Proxy || !after_first.iter().any(same) {
            return;
        } else if self.distance().is_some_and(|distance| distance > holds) {
            format!("lies between them, but holds only the threads of one {}", scope_name(holds))
        } else {
            "lies between them, but the two threads do not meet in one phase of it".to_owned()
        };
        finding.details.push(format!("the barrier {} {reason}", self.at(last.actor.site)));
    }

    /// The first access's waits for its queue until the second runs: each with whether it completes
    /// the access, and what can be said of it.
    fn waits(&self) -> Vec<(Site, bool, String)> {
        let Some((queue, evidence)) =
            self.queue().zip(self.evidence).filter(|_| self.is_in_flight(0))
        else {
            return Vec::new();
        };
        let (trial, second) = (&evidence.intended, &evidence.sides[1]);
        let ran = trial.find(second.point).map(|found| std::ptr::from_ref(&trial.events[found.0]));
        // A thread that runs the same code may be slower than the second, and still be before it.
        let is_earlier = |event: &&Event| {
            Some(std::ptr::from_ref(*event)) < ran || event.position < second.position
        };
        let [_, after_issue] = self.around(0);
        let (mut commits, mut waits) = (0, Vec::new());
        for site in after_issue.into_iter().take_while(is_earlier).map(|event| event.actor.site) {
            match self.names.op(site) {
                Some(&Op::Commit(own)) if own == queue => commits += 1,
                Some(Op::Tensor(op))
                    if let warpsift_ir::TensorOp::Wait { for_stores } = **op
                        && queue == warpsift_ir::Queue::TensorTransfer =>
                {
                    let (completes, label) =
                        match (for_stores == self.actors[0].writes(), for_stores) {
                            (true, _) => (true, "this wait completes it for its own warp only"),
                            (false, true) => (false, "this wait is only for stores"),
                            (false, false) => (false, "this wait is only for loads"),
                        };
                    waits.push((site, completes, label.to_owned()));
                }
                Some(&Op::WaitGroups { queue: own, keep, reads_only }) if own == queue => {
                    let (completes, label) = match commits {
                        0 => (
                            false,
                            "misses it: it has not been committed to a group yet".to_owned(),
                        ),
                        _ if commits <= keep => (
                            false,
                            format!(
                                "misses it: it leaves the newest {} in flight",
                                counted(keep as u64, "group")
                            ),
                        ),
                        _ if reads_only && self.actors[0].writes() => {
                            (false, "frees only the copy's source".to_owned())
                        }
                        _ => (true, "completes it for its own thread only".to_owned()),
                    };
                    waits.push((site, completes, format!("this wait {label}")));
                }
                _ => {}
            }
        }
        waits
    }

    pub(super) fn completing_wait(&self) -> Option<Site> {
        self.waits().into_iter().find(|wait| wait.1).map(|wait| wait.0)
    }

    fn explain_wait(&self, finding: &mut Finding) {
        let waits = self.waits();
        match waits.iter().find(|wait| wait.1).or(waits.last()) {
            Some((site, _, label)) => finding.related.push(self.names.label(*site, label)),
            None if self.queue().is_some() && self.evidence.is_some() => {
                finding.details.push("its thread has not waited for it by then".into())
            }
            None => {}
        }
    }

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
    fn narrow_fence(&self) -> Option<Label> {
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
    fn second_is_a_repeat(&self, barrier: Site) -> bool {
        let line = |site: Site| {
            let frame = self.names.program(site).sources.shown_frame(self.names.origins(site))?;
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
