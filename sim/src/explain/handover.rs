//! Says why the mbarrier or the proxy fence that a pair relies on does not order it.

use warpsift_ir::{
    Completion, MbarrierAction, MbarrierOp, Op, ProxyFence, Queue, Scope, Space, TensorOp,
};

use super::conflict::{COMMIT_AND_WAIT, Pair};
use crate::incident::{Cause, Site};
use crate::precise::Event;

/// The instruction that falls short, what is wrong with it, and the order that is missing.
pub struct Shortfall {
    pub site: Site,
    pub label: &'static str,
    pub missing: &'static str,
}

fn is_arrive(barrier: &MbarrierOp) -> bool {
    matches!(barrier.op, MbarrierAction::Arrive { .. })
}

fn is_test(barrier: &MbarrierOp) -> bool {
    matches!(barrier.op, MbarrierAction::Test { .. })
}

impl<'a> Pair<'a> {
    fn first_of(
        &self,
        events: &[&Event],
        is_wanted: fn(&MbarrierOp) -> bool,
    ) -> Option<(Site, &MbarrierOp)> {
        events.iter().find_map(|event| match self.names.op(event.actor.site) {
            Some(Op::Mbarrier(barrier)) if is_wanted(barrier) => {
                Some((event.actor.site, &**barrier))
            }
            _ => None,
        })
    }

    /// `None` unless the second thread has waited at an mbarrier.
    pub(super) fn shortfall(&self) -> Option<Shortfall> {
        if !matches!(self.cause, Cause::Unordered | Cause::Unfenced) {
            return None;
        }
        let distance = self.distance().filter(|&distance| distance <= Scope::Cluster)?;
        let ([_, after_first], [before_second, _]) = (self.around(0), self.around(1));
        let (wait_site, wait) = self.first_of(&before_second, is_test)?;
        let at = |site, label, missing| Some(Shortfall { site, label, missing });
        if self.is_in_flight(0) {
            return match self.queue() {
                None if matches!(self.names.op(self.actors[0].site), Some(Op::Tensor(_))) => {
                    at(wait_site, "this wait can pass before (1) is complete", COMMIT_AND_WAIT)
                }
                None => at(
                    wait_site,
                    "this wait can pass before (1) has landed",
                    "a wait before (2) for the phase that (1) completes, with all its bytes",
                ),
                Some(_) if distance == Scope::Warp => None,
                Some(queue) => at(
                    self.arrive_in_flight(&after_first, queue)?,
                    "this arrive hands the buffer over while (1) is in flight",
                    "a wait for (1) before that arrival",
                ),
            };
        }
        if self.cause == Cause::Unordered {
            return None;
        }
        let arrive = self.first_of(&after_first, is_arrive);
        let widen = "cluster scope on both the arrival and the wait";
        match arrive {
            Some((site, arrive)) if !arrive.order.releases() => at(
                site,
                "this arrive is relaxed, so it publishes nothing",
                "release order on the arrival",
            ),
            _ if !wait.order.acquires() => at(
                wait_site,
                "this wait is relaxed, so it acquires nothing",
                "acquire order on the wait",
            ),
            Some((site, arrive)) if arrive.scope < distance => {
                at(site, "this arrive publishes only within its own CTA", widen)
            }
            Some(_) if wait.scope < distance => {
                at(wait_site, "this wait acquires only from its own CTA", widen)
            }
            _ => at(
                wait_site,
                "this wait acquires only the phase's copies, and what its arriving \
                 threads had done or acquired",
                "order from (1) to an arrival in that phase",
            ),
        }
    }

    /// The queue of the first access; `None` if it completes on an mbarrier.
    pub(super) fn queue(&self) -> Option<Queue> {
        match self.names.op(self.actors[0].site) {
            Some(Op::Copy(copy)) => match copy.completion {
                Completion::Group(queue) => Some(queue),
                Completion::Barrier(_) => None,
            },
            Some(Op::Tensor(op)) => matches!(**op, TensorOp::Load { .. } | TensorOp::Store { .. })
                .then_some(Queue::TensorTransfer),
            _ => Some(Queue::Matrix),
        }
    }

    /// The last arrive between the issue of the first access and the wait that completes it.
    fn arrive_in_flight(&self, after_issue: &[&Event], queue: Queue) -> Option<Site> {
        let (mut commits, mut last) = (0, None);
        for site in after_issue.iter().map(|event| event.actor.site) {
            match self.names.op(site) {
                Some(&Op::Commit(own)) if own == queue => commits += 1,
                Some(Op::Tensor(op))
                    if **op == (TensorOp::Wait { for_stores: self.actors[0].writes() })
                        && queue == Queue::TensorTransfer =>
                {
                    break;
                }
                Some(&Op::WaitGroups { queue: own, keep, .. })
                    if own == queue && commits > keep =>
                {
                    break;
                }
                Some(Op::Mbarrier(barrier)) if is_arrive(barrier) => last = Some(site),
                _ => {}
            }
        }
        last
    }

    /// A proxy fence near the pair that does not serve it, and why (A12).
    pub(super) fn idle_proxy_fence(&self) -> Option<(Site, &'static str)> {
        let ([_, after_first], [before_second, _]) = (self.around(0), self.around(1));
        let fence = |event: &&Event| match self.names.op(event.actor.site) {
            Some(&Op::ProxyFence(ProxyFence::Async(spaces))) => Some((event.actor.site, spaces)),
            _ => None,
        };
        let (site, spaces) = after_first.iter().chain(&before_second).find_map(fence)?;
        let label = match self.element.byte_range.memory_id.space() {
            Space::Shared if !spaces.shared => "this fence covers only global memory",
            Space::Global if !spaces.global => "this fence covers only shared memory",
            _ => "this fence is not on the way from (1) to (2)",
        };
        Some((site, label))
    }
}
