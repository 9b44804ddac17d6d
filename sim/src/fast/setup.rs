//! What stays the same while one launch is attempted.

use std::ops::Range;

use warpsift_ir::{NoteClass, Op, Space};

use super::lanes::{Lanes, MAX_THREADS};
use super::{Doubt, Request, RerunSettings};
use crate::code::{Next, Pc, Placed, Step, Summary};
use crate::incident::Site;
use crate::order::{Channel, LaunchOrder, Topology};
use crate::plan::Plan;

/// For all the lanes of a CTA. Local memory is held whole, twice over.
const MAX_LOCAL_BYTES: usize = 32 << 20;
/// Epochs number a cluster's threads in sixteen bits.
const MAX_CLUSTER: u32 = (1 << 16) / MAX_THREADS as u32;

pub struct Setup<'a> {
    pub request: Request<'a>,
    pub plan: &'a Plan,
    pub summary: &'a Summary,
    pub topology: &'a Topology<'a>,
    /// Among those of the topology.
    pub launch: usize,
    pub order: &'a LaunchOrder,
    pub rerun_settings: &'a RerunSettings,
    pub threads: Lanes,
    /// Shared variables that start each CTA with these bytes, and then zeros.
    pub initialised_shared: Vec<(Range<usize>, Vec<u8>)>,
    pub accepts_equal_stores: bool,
    /// Each access to shared memory needs more than a place in its interval.
    pub watches_shared: bool,
    /// An asynchronous access may follow the lanes' own.
    pub keeps_generic: bool,
    /// Accesses to shared memory are judged by the lanes' views.
    pub orders_shared: bool,
    /// Something may ask the views what barriers of warps have ordered.
    pub follows_warps: bool,
}

impl<'a> Setup<'a> {
    pub fn new(
        request: Request<'a>,
        topology: &'a Topology<'a>,
        launch: usize,
        order: &'a LaunchOrder,
        rerun_settings: &'a RerunSettings,
    ) -> Self {
        let plan = &request.plans[launch];
        let initial = |placed: &Placed| {
            let variable = plan.launch.module.program.variable(placed.variable);
            Some((placed.bytes.clone(), variable.initial.clone()?))
        };
        let (summary, uses) = (&plan.code.summary, &plan.code.summary.uses);
        Setup {
            request,
            plan,
            summary,
            topology,
            launch,
            order,
            rerun_settings,
            threads: Lanes::first(plan.threads),
            initialised_shared: plan.code.shared.iter().filter_map(initial).collect(),
            accepts_equal_stores: request.options.note_policy.accepts(NoteClass::EqualStores),
            watches_shared: uses.async_operations || uses.phases || plan.addresses_hold_rank,
            keeps_generic: uses.async_proxy || (uses.async_operations && uses.phases),
            follows_warps: uses.async_proxy
                || uses.phases
                || plan.addresses_hold_rank
                || rerun_settings.orders_shared
                || !rerun_settings.recorded.is_empty(),
            orders_shared: rerun_settings.orders_shared || plan.addresses_hold_rank,
        }
    }

    pub fn admit(&self) -> Result<(), Doubt> {
        let (plan, code) = (self.plan, &self.plan.code);
        // Promises surely hold if each written byte is touched only once, as shared bytes never are.
        let restricts_shared = |(step, site): (&Step, &crate::code::Site)| {
            let is_global =
                |op: &Op| op.access().is_some_and(|it| it.address.space == Space::Global);
            site.aliases.as_ref().is_some_and(|aliases| !aliases.within.is_empty())
                && matches!(step, Step::Op(op, _) if !is_global(op))
        };
        if plan.threads > MAX_THREADS
            || plan.cluster_size > MAX_CLUSTER
            || !plan.warp_width.is_power_of_two()
        {
            Err(Doubt::Unsupported)
        } else if code.local_bytes * plan.threads > MAX_LOCAL_BYTES {
            Err(Doubt::Limit)
        } else if self.summary.uses.restrict_scopes
            && code.steps.iter().zip(&code.sites).any(restricts_shared)
        {
            Err(Doubt::RestrictScope)
        } else {
            Ok(())
        }
    }

    pub fn site(&self, pc: Pc) -> Site {
        Site { launch: self.plan.index, pc }
    }

    pub fn accepts(&self, class: NoteClass) -> bool {
        self.request.options.note_policy.accepts(class)
    }

    /// Whether a load or a store is strong, if only by an idiom.
    #[inline(always)]
    pub fn is_strong(&self, pc: Pc) -> bool {
        self.summary.next[pc as usize].0 == Next::Synchronisation
            && self.topology.next(self.plan, pc, &self.request.options.note_policy)
                != Next::PlainAccess
    }

    /// Whether a strong load or an atomic is one that a loop waits with.
    #[inline(always)]
    pub fn is_poll(&self, pc: Pc) -> bool {
        self.is_strong(pc) && self.plan.code.sites[pc as usize].is_poll
    }

    /// Whether a strong load may return any value, as a poll's or a guess's may (P30).
    #[inline(always)]
    pub fn is_unfollowed(&self, pc: Pc) -> bool {
        self.is_strong(pc) && !self.plan.code.sites[pc as usize].is_followed
    }

    /// Whether two equal stores of a step need no order, and no note (I1).
    #[inline(always)]
    pub fn accepts_equal_stores_of(&self, pc: Pc) -> bool {
        let is_assumed = || match &self.plan.code.steps[pc as usize] {
            Step::Op(Op::Store { access, .. }, _) => {
                access.assumed_strong.is_some() || access.elements > 1
            }
            _ => false,
        };
        self.accepts_equal_stores && !(self.is_strong(pc) && is_assumed())
    }

    /// Whether an earlier launch of the topology has surely ended before this one starts.
    pub fn follows(&self, launch: usize) -> bool {
        self.order.at_start[Channel::Global].cta_clock(self.topology.end_of(launch)).is_some()
    }
}
