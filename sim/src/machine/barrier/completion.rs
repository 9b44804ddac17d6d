//! The end of a phase: when it comes, and what each waiter takes from it.

use super::*;

impl Machine<'_, '_> {
    /// How many warps a phase needs, counting those that have arrived.
    pub(super) fn expected(&mut self, which: Which) -> usize {
        let slots = if which.number.is_some() {
            which.slot..which.slot + 1
        } else {
            self.cluster_of(which.slot)
        };
        let counted = self.counted(which);
        let (first, count) =
            (counted.arrivals.first().map(|first| (first.at, first.pc)), counted.count);
        let plan = self.plan(At { slot: which.slot, warp: 0 });
        if let Some(count) = count {
            return count as usize / plan.warp_width;
        }
        let all = slots.len() * plan.warps;
        let live: usize = self.ctas[slots].iter().map(|cta| cta.life.live_warps).sum();
        if live == all
            || first.is_some_and(|(at, pc)| self.barrier_at(at, pc).on_exit == OnExit::Hangs)
        {
            return all;
        }
        let arrivals = std::mem::take(&mut self.counted(which).arrivals);
        let left = arrivals.iter().filter(|arrival| self.warp(arrival.at).live == 0).count();
        self.counted(which).arrivals = arrivals;
        live + left
    }

    /// A warp has ended, which may be all that some barrier lacked (B6, G8).
    pub(in crate::machine) fn excuse_from_barriers(&mut self, slot: usize) {
        let numbers = (0..self.ctas[slot].life.barriers.len() as u32)
            .map(|number| Which { slot, number: Some(number) });
        let cluster = Which { slot: self.cluster_of(slot).start, number: None };
        numbers.chain([cluster]).for_each(|which| self.try_to_complete(which));
    }

    pub(super) fn try_to_complete(&mut self, which: Which) {
        let arrived = self.counted(which).arrivals.len();
        if arrived == 0 || arrived < self.expected(which) {
            return;
        }
        let counted = self.counted(which);
        let (mut arrivals, count, tally) = (
            std::mem::take(&mut counted.arrivals),
            counted.count,
            std::mem::take(&mut counted.vote),
        );
        let (mut known, carried) =
            (counted.known.take().unwrap_or_default(), std::mem::take(&mut counted.carried));
        arrivals
            .sort_by_key(|arrival| (arrival.at.slot, arrival.fences.shared, arrival.fences.global));
        for group in arrivals.chunk_by(|a, b| (a.at.slot, a.fences) == (b.at.slot, b.fences)) {
            let own = self.past_of(group, which, count);
            known = known.with(
                Channels::of_spaces(group[0].fences) & Channels::PRIMARY,
                group[0].stamp.cta,
                &own,
            );
        }
        if self.facts.has_async_proxy || arrivals[0].fences != Spaces::ALL {
            let is_full = which.number.is_some() || arrivals[0].fences == Spaces::ALL;
            known = if is_full {
                known.plus(Channel::PastBarrier, &known[Channel::Execution])
            } else {
                known
            };
        }
        let counted = self.counted(which);
        counted.phase += 1;
        counted.last = Some((known, carried));
        counted.previous.clear();
        counted
            .previous
            .extend(arrivals.iter().filter(|_| count.is_some()).map(|arrival| arrival.stamp));
        let is_waiting = |arrival: &&Arrival| {
            let is_here = |strand: &Strand| {
                strand.state == State::AtBarrier && self.which(arrival.at, strand) == which
            };
            arrival.waits || (count.is_none() && self.warp(arrival.at).strands.iter().any(is_here))
        };
        let mut waiters: SmallVec<[At; 8]> =
            arrivals.iter().filter(is_waiting).map(|arrival| arrival.at).collect();
        // A warp that has wrongly arrived twice still leaves once.
        waiters.sort_unstable_by_key(|at| (at.slot, at.warp));
        waiters.dedup();
        let idle = if count.is_none() {
            self.idle_together(&waiters, which.number.is_none())
        } else {
            None
        };
        let mut memo = None;
        for &at in &waiters {
            self.depart(at, which, tally, &mut memo);
            idle.iter().for_each(|watches| self.park_warp(at, watches));
        }
        arrivals.clear();
        self.counted(which).arrivals = arrivals;
    }

    /// The own past of some arrivals from one CTA: one number, if they are all its threads.
    fn past_of(&mut self, group: &[Arrival], which: Which, count: Option<u32>) -> Cut {
        let (first, plan) = (group[0], self.plan(group[0].at));
        let is_whole = |arrival: &Arrival| arrival.stamp.lanes == self.warp(arrival.at).all;
        let is_everyone = group.len() == plan.warps && group.iter().all(is_whole);
        let mut own = Cut::default();
        if is_everyone && group.iter().all(|arrival| arrival.waits) {
            let life = &mut self.ctas[first.at.slot].life;
            own.floor = life.time;
            if first.fences.shared
                && plan.cluster_size == 1
                && !self.facts.has_async_proxy
                && !self.facts.makes_promises
            {
                life.retired = life.time;
            }
        }
        for arrival in group {
            own.add(arrival.stamp);
            own.join(&self.warp(arrival.at).order.completed.only(arrival.stamp.lanes));
        }
        if let Some(exit) = self.ctas[first.at.slot]
            .life
            .last_exit
            .filter(|_| count.is_none() && which.number.is_some() && !is_everyone)
        {
            let actors = [Some(Actor::new(self.topology, first.stamp, first.pc)), Some(exit)];
            self.detector.incidents.fault(
                Kind::DivergentBarrier,
                Some(Idiom::EarlyExit),
                actors,
                || Problem::Idiom,
            );
        }
        own
    }

    /// Lets a warp past the last phase. `memo` holds what the warp before made of the same view.
    pub(super) fn depart(
        &mut self,
        at: At,
        which: Which,
        tally: Tally,
        memo: &mut Option<(View, Spaces, View)>,
    ) {
        let Some((known, carried)) = self.counted(which).last.clone() else { return };
        let scope = if which.number.is_some() { Scope::Cta } else { Scope::Cluster };
        for index in 0..self.warp(at).strands.len() {
            let Strand { lanes, pc, .. } = self.warp(at).strands[index];
            let barrier = self.barrier_at(at, pc);
            let (fences, channels) = (barrier.fences, Channels::of_spaces(barrier.fences));
            let warp = self.warp_mut(at);
            let who = warp.who;
            warp.order.views.update(lanes, |_, view| match memo {
                Some((before, same, after))
                    if before == view && *same == fences && carried.is_empty() =>
                {
                    after.clone()
                }
                _ => {
                    let learnt = view.join(&known, channels);
                    let learnt = if fences == Spaces::NONE {
                        learnt
                    } else {
                        carried.acquire(&learnt, who, scope, false, |_| channels)
                    };
                    memo.insert((view.clone(), fences, learnt)).2.clone()
                }
            });
            if fences != Spaces::ALL {
                warp.order.observed.update(lanes, |_, observed| {
                    let mut observed = observed.clone();
                    observed.all.observe(&carried, who);
                    observed.all.give(who, scope, Via::Barrier, known.clone());
                    observed
                });
            }
            for (vote, lane) in
                barrier.vote.iter().flat_map(|vote| ones(lanes).map(move |lane| (vote, lane)))
            {
                let result = match vote.op {
                    VoteOp::Count => tally.yes,
                    VoteOp::All => u32::from(tally.no == 0),
                    VoteOp::Any => u32::from(tally.yes > 0),
                };
                warp.set(vote.result, lane, result, tally.mark);
            }
            self.disclaim_scopes(at, pc, lanes);
            self.trace(at, index, What::Departs);
        }
        self.warp_mut(at).order.arrived[usize::from(which.number.is_none())] = None;
        self.wake(at, 1, |_| true);
    }
}
