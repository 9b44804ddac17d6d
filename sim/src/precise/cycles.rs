//! Tells an exhaustive search when a read could have seen a write that came of what its own lane
//! did next: a cycle of program order and reads-from that no happens-before forbids (P31).

use std::collections::BTreeSet;

use hashbrown::HashMap;

use super::Context;
use super::position::At;
use super::region::Region;
use crate::coverage::Reason;
use crate::incident::Site;
use crate::order::{Channel, Epoch};

/// Indices of early reads.
type Causes = BTreeSet<usize>;

#[derive(Default)]
pub(super) struct Chains {
    /// Reads that a later write may overtake, each with its place.
    early: Vec<(Epoch, u64, Site)>,
    /// Reads of writes that have causes.
    reads: Vec<(Epoch, Causes)>,
    /// By write and place: the early reads that lead to it through some other place.
    writes: HashMap<(Epoch, u64), Causes>,
}

/// One lane's access to one element.
pub(super) struct Link {
    pub epoch: Epoch,
    pub region: Region,
    pub offset: usize,
    pub read_from: Option<Epoch>,
    pub writes: bool,
    pub is_early: bool,
}

pub(super) fn extend_chains(cx: &mut Context, at: At, link: Link) {
    let (epoch, place) = (link.epoch, cx.memory.place(link.region, link.offset));
    if let Some(causes) = link.read_from.and_then(|it| cx.memory.chains.writes.get(&(it, place))) {
        cx.memory.chains.reads.push((epoch, causes.clone()));
    }
    if link.writes && !cx.memory.chains.early.is_empty() {
        add_write(cx, at, &link, place);
    }
    if link.is_early {
        cx.memory.chains.early.push((epoch, place, cx.detector.site));
    }
}

fn add_write(cx: &mut Context, at: At, &Link { epoch, region, .. }: &Link, place: u64) {
    let order = &cx.threads.ctas[at.slot].warps[at.warp].order;
    let view = order.views.of(crate::bits::lowest(epoch.lanes));
    let own = order.own_past(epoch.lanes, epoch.time);
    let past = |channel| view[channel].with(epoch.cta, &own);
    let ordered =
        past(if matches!(region, Region::Shared(_)) { Channel::Shared } else { Channel::Global });
    let pasts = [Channel::Execution, Channel::Shared, Channel::Global, Channel::Coherent];
    let pasts = pasts.map(past);
    let topology = cx.threads.topology;
    // These wait for a step and order no memory. Only a warp's last collective is known, so all of
    // its lanes are taken to have come.
    let is_awaited = |old: Epoch| {
        let is_own_warp = (old.cta, old.agent) == (epoch.cta, epoch.agent);
        let is_overtaken = topology.plan_of(epoch.cta).launch.dependent
            && topology.launch_of(old.cta) < topology.launch_of(epoch.cta);
        pasts[0].knows(old) || (is_own_warp && old.time <= order.meeting.0) || is_overtaken
    };
    let has_run = |old: Epoch| is_awaited(old) || pasts.iter().any(|past| past.knows(old));
    let Chains { early, reads, writes } = &mut cx.memory.chains;
    let known = reads.iter().filter(|(read, _)| has_run(*read));
    let mut causes: Causes = known.flat_map(|(_, causes)| causes).copied().collect();
    let reason = match cx.steering.policy.reorders {
        true => Reason::UntriedLoadBuffering,
        false => Reason::LoadBuffering,
    };
    // Such a wait leads from a read to a write as a flag does.
    let awaited = early.iter().filter(|(read, ..)| is_awaited(*read));
    for &(read, own_place, site) in causes.iter().map(|&index| &early[index]).chain(awaited) {
        if own_place == place && topology.unknown(&ordered, read) != 0 {
            cx.detector.reasons.add(reason, site);
        }
    }
    let is_cause = |&index: &usize| early[index].1 != place && has_run(early[index].0);
    causes.extend((0..early.len()).filter(is_cause));
    if !causes.is_empty() {
        writes.insert((epoch, place), causes);
    }
}
