//! Requests to cancel a cluster that has not started (T39, T40).

use warpsift_ir::AsyncCopy;

use super::position::At;
use super::{Machine, copy, restrictions};
use crate::bits::ones;
use crate::code::Pc;
use crate::coverage::Reason;
use crate::order::Channel;

impl Machine<'_, '_> {
    pub(super) fn request_cancellations(&mut self, at: At, pc: Pc, lanes: u64, answer: &AsyncCopy) {
        let cx = &mut self.cx;
        cx.detector.depend_if(cx.threads.plan(at).clusters > 1, Reason::Cancellation);
        for lane in ones(lanes) {
            let cta = &cx.threads.ctas[at.slot];
            let known = &cta.warps[at.warp].order.views.of(lane)[Channel::Execution];
            if cta.state.failed_cancellation.is_some_and(|failure| known.knows(failure)) {
                let text = "a CTA asks to cancel a cluster after it has seen a request fail";
                restrictions::misuse(
                    &mut cx.detector,
                    cx.threads.actor(at, 1 << lane, pc),
                    None,
                    || text.into(),
                );
            }
            let cancelled = self.launches.cancel(cta.launch, &mut cx.steering);
            if cancelled.is_some() {
                self.steps_at_last_finish = self.steps;
            }
            copy::issue_copies(cx, &mut self.copies, (at, pc), 1 << lane, answer, cancelled);
        }
    }
}
