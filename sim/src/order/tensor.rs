//! The order that the waits, commits and fences of tensor memory give (T11 to T14).
//!
//! Of a lane's two agents on [`Queue::TensorPipe`], the one that reads stands for the issue of its
//! operations, and the one that writes for their completion.

use warpsift_ir::{Covers, Queue, Scope, Spaces};

use super::*;

const TENSOR: Channels = Channels::of(&[Channel::Tensor]);

fn on_queue(step: Epoch, queue: Queue, writes: bool) -> Epoch {
    Epoch { agent: Agent::of_queue(step.agent.0, queue, writes), ..step }
}

impl Party<'_> {
    pub fn wait_for_transfers(&mut self, for_stores: bool) {
        for &(warp, lanes) in &self.lanes {
            let warp = &mut self.warps[warp];
            warp.completed.add(on_queue(
                warp.epoch(lanes, self.time),
                Queue::TensorTransfer,
                for_stores,
            ));
        }
    }

    /// Any synchronisation carries it, however relaxed.
    pub fn release_tensor_memory(&mut self) {
        for &(warp, lanes) in &self.lanes {
            let warp = &mut self.warps[warp];
            let (mut own, step) = (warp.own_past(lanes, self.time), warp.epoch(lanes, self.time));
            own.add(on_queue(step, Queue::TensorPipe, false));
            warp.views.update(lanes, |_, view| {
                view.plus(Channel::Tensor, &view[Channel::Shared].with(step.cta, &own))
            });
        }
        self.keep_release(|view, own| Release {
            view,
            own,
            only_at: None,
            scope: Scope::Cluster,
            channels: TENSOR,
            one_space: false,
            assumed: false,
            covers: Covers::Everything,
        });
    }

    pub fn acquire_tensor_memory(&mut self) {
        for &(warp, lanes) in &self.lanes {
            let WarpOrder { who, views, observed, at_tensor_fence, .. } = &mut self.warps[warp];
            for (lanes, seen) in observed.among(lanes) {
                views.update(lanes, |_, view| {
                    seen.all.acquire(view, *who, Scope::Cluster, false, |_| TENSOR)
                });
            }
            views
                .among(lanes)
                .for_each(|(lanes, view)| at_tensor_fence.set(lanes, Some(view.clone())));
        }
    }

    /// Its next commit also completes another thread's operation, which runs before its own.
    pub fn follow_in_pipe(&mut self, completion: Epoch) {
        for &(warp, lanes) in &self.lanes {
            self.warps[warp].ahead_in_pipe.update(lanes, |_, ahead| {
                let ahead = ahead.clone().unwrap_or_default();
                Some(ahead.with(Channels::PRIMARY, completion.cta, &CtaClock::of(completion)))
            });
        }
    }

    /// Of one lane: the completion of its copies and products, and all that its commit hands on.
    pub fn commit_tensor_operations(&self) -> (Epoch, View) {
        let (warp, lane) = self.lanes[0];
        let step = self.warps[warp].epoch(lane, self.time);
        let [issue, completion] =
            [false, true].map(|writes| on_queue(step, Queue::TensorPipe, writes));
        let past =
            self.past(Channels::of_spaces(Spaces::ALL)).plus(Channel::Execution, &self.ran());
        let mut view = past.with(Channels::PRIMARY, step.cta, &CtaClock::of(completion));
        if let Some(ahead) = self.warps[warp].ahead_in_pipe.of(crate::bits::lowest(lane)) {
            view = view.join(ahead, Channels::PRIMARY);
        }
        (
            completion,
            view.plus(Channel::Tensor, &view[Channel::Shared].with(step.cta, &CtaClock::of(issue))),
        )
    }
}
