//! Requests to cancel a cluster (T39, T40).
//!
//! In the first run a cluster takes all that it can of the few after it. In the run that
//! interleaves, no request succeeds.

use std::ops::Range;

use super::setup::Setup;
use super::{Cluster, Doubt, Proved, doubt_unless};
use crate::coverage::Reason;
use crate::order::{Channel, Epoch};

/// Enough to go round every ring of stages, and few enough to leave work for each core.
const CLUSTERS_IN_GROUP: u32 = 16;

#[derive(Default)]
pub struct Cancellations {
    /// The rest of the running cluster's group.
    pub unstarted: Range<u32>,
    /// What the request at hand has taken.
    cancelled: Option<u32>,
    /// The first answer to each CTA that there was none to take.
    failures: Vec<Epoch>,
}

impl Cancellations {
    pub fn begin(&mut self) {
        self.failures.clear();
    }
}

impl Setup<'_> {
    /// How many adjacent clusters one worker must run, since each may cancel those after it.
    pub fn clusters_in_group(&self) -> u32 {
        if self.summary.uses.cancellations && !self.request.interleaves {
            CLUSTERS_IN_GROUP
        } else {
            1
        }
    }
}

impl Cluster<'_> {
    pub fn cancel_cluster(&mut self, lane: usize) -> Proved {
        // Clusters that take turns are not run in groups.
        doubt_unless(!self.setup.rerun_settings.contends_in_global, Doubt::Unsupported)?;
        let (rank, width) = (self.cta.rank, self.plan.warp_width);
        let warp = &self.clocks.views().warps(rank)[lane / width];
        let known = &warp.views.of(lane % width)[Channel::Execution];
        let is_seen = |it: &Epoch| it.cta == warp.who.cta && known.knows(*it);
        doubt_unless(!self.cancellations.failures.iter().any(is_seen), Doubt::Barrier)?;
        if self.plan.clusters > 1 {
            self.depend(Reason::Cancellation);
        }
        self.cancellations.cancelled = self.cancellations.unstarted.next();
        Ok(())
    }

    /// The answer to the request at hand, which lands at this epoch.
    pub fn answer_at(&mut self, landing: Epoch) -> [u32; 4] {
        let Cancellations { cancelled, failures, .. } = &mut self.cancellations;
        if cancelled.is_none() && failures.iter().all(|it| it.cta != landing.cta) {
            failures.push(landing);
        }
        self.plan.answer_to_cancellation(*cancelled)
    }
}
