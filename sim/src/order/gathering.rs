//! The order that a CTA's or a cluster's barrier gives (B3, C1, C2, G7).
//!
//! The arrivals' views are joined, and each waiter takes from that join the spaces that it and they
//! fence. A warp that only arrives takes nothing.

use smallvec::SmallVec;
use warpsift_ir::{Scope, Spaces};

use super::*;

#[derive(Default)]
pub struct Gathering {
    /// What the arrivers knew, and what their release fences left.
    known: Option<View>,
    carried: Message,
    /// What they had done themselves, by CTA and by the spaces that they fence.
    own: SmallVec<[(u32, Spaces, CtaClock); 1]>,
    /// The same of the last phase that completed.
    last: Option<(View, Message)>,
    /// A view, what its lanes fence, and what they made of the last phase.
    memo: Option<(View, Spaces, View)>,
}

impl Gathering {
    pub fn arrive(&mut self, party: &mut Party, fences: Spaces) {
        if fences != Spaces::ALL {
            party.publish(None, None, Via::Barrier, &mut self.carried);
        }
        let (channels, cta) = (Channels::of_spaces(fences), party.who().cta);
        for (_, _, view) in party.views() {
            let known = self.known.as_ref().map(|known| known.join(view, channels));
            self.known = Some(known.unwrap_or_else(|| view.only(channels)));
        }
        if self.own.last().is_none_or(|last| (last.0, last.1) != (cta, fences)) {
            self.own.push((cta, fences, CtaClock::default()));
        }
        let (.., own) = self.own.last_mut().expect("it has just been added");
        party.members().for_each(|(warp, lanes)| own.join(&warp.own_past(lanes, party.time)));
    }

    /// `floor` gives a time, for a CTA whose threads have all been waiting here until then.
    pub fn complete(&mut self, topology: &Topology, scope: Scope, floor: impl Fn(u32) -> u32) {
        let mut known = self.known.take().unwrap_or_default();
        self.own.sort_by_key(|&(cta, fences, _)| (cta, fences.shared, fences.global));
        for alike in self.own.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)) {
            let (cta, fences, _) = alike[0];
            let is_whole = self.own.iter().all(|other| other.0 != cta || other.1 == fences);
            let mut own = CtaClock::up_to(if is_whole { floor(cta) } else { 0 });
            alike.iter().for_each(|(.., more)| own.join(more));
            known = known.with(Channels::of_spaces(fences) & Channels::PRIMARY, cta, &own);
        }
        let fences_all = self.own.first().is_some_and(|first| first.1 == Spaces::ALL);
        if if fences_all { topology.uses.async_proxy } else { scope == Scope::Cta } {
            known = known.plus(Channel::PastBarrier, &known[Channel::Execution]);
        }
        if scope == Scope::Cluster && self.own.iter().any(|own| !own.1.shared) {
            known = known.plus(Channel::PastRelaxedCluster, &known[Channel::Execution]);
        }
        self.own.clear();
        (self.last, self.memo) = (Some((known, std::mem::take(&mut self.carried))), None);
    }

    /// Lets a party past the last phase.
    pub fn depart(&mut self, party: &mut Party, fences: Spaces, scope: Scope) {
        let Some((known, carried)) = &self.last else { return };
        let channels = Channels::of_spaces(fences);
        for &(warp, lanes) in &party.lanes {
            let WarpOrder { who, views, .. } = &mut party.warps[warp];
            views.update(lanes, |_, view| match &self.memo {
                Some((before, same, after))
                    if before == view && *same == fences && carried.is_empty() =>
                {
                    after.clone()
                }
                _ => {
                    let mut learnt = view.join(known, channels);
                    if fences != Spaces::NONE {
                        learnt = carried.acquire(&learnt, *who, scope, false, |_| channels);
                    }
                    self.memo.insert((view.clone(), fences, learnt)).2.clone()
                }
            });
        }
        if fences != Spaces::ALL {
            party.observe_barrier(carried, scope, known);
        }
    }
}
