//! CTA and cluster barriers. One that holds a whole CTA is a single step; the others count warps.

use warpsift_ir::*;

use super::lanes::Lanes;
use super::{Cluster, Doubt, Proved, doubt_unless};
use crate::code::{Pc, Step, plane};
use crate::coverage::Reason;
use crate::incident::Actor;
use crate::order::{Channel, Epoch, Gathering, Party};
use crate::sync::{self, Arrival, Tally};

#[derive(Default)]
pub struct Barriers {
    /// Those of a CTA by rank and number, and with neither, the cluster's.
    counted: Vec<(Option<(usize, u32)>, Counted)>,
    /// By rank, then warp. Empty until a barrier counts them.
    warps: Vec<Standing>,
}

#[derive(Default)]
struct Counted {
    counts: sync::Barrier,
    order: Gathering,
}

#[derive(Clone, Copy, Default)]
struct Standing {
    /// It waits at a CTA barrier with a count, or has been let past one with this vote.
    is_waiting: bool,
    released: Option<Tally>,
    /// The phase of the cluster's barrier at which it has arrived, and whether that step waits too.
    arrived: Option<u32>,
    waits_for_cluster: bool,
    has_exited: bool,
}

impl Barriers {
    pub fn begin(&mut self) {
        self.counted.clear();
        self.warps.clear();
    }

    fn find(&mut self, which: Option<(usize, u32)>) -> usize {
        self.counted.iter().position(|(known, _)| *known == which).unwrap_or_else(|| {
            self.counted.push((which, Counted::default()));
            self.counted.len() - 1
        })
    }
}

/// Membership is fixed only if no warp could have taken another's place in the last phase.
fn is_fixed(counts: &sync::Barrier, party: &Party) -> bool {
    let mut known = None;
    party.views().all(|(warp, _, view)| {
        let mut unknown = counts
            .replaceable()
            .filter(|&old| known != Some(view) && !view[Channel::Execution].knows(old))
            .peekable();
        let knows_all = unknown.peek().is_none();
        let is_fixed = unknown.all(|old| old.agent == warp.who.agent());
        known = if knows_all { Some(view) } else { known };
        is_fixed
    })
}

impl Cluster<'_> {
    #[inline(always)]
    pub fn barrier(&mut self, barrier: &Barrier, lanes: &Lanes) -> Proved {
        let (number, count) = match &barrier.participants {
            Participants::Cta { number, count } => (*number, *count),
            Participants::Warp { members } => return self.warp_barrier(barrier, members, lanes),
            Participants::Cluster => return self.cluster_barrier(barrier, lanes),
        };
        match count {
            None if *lanes == self.setup.threads => self.whole_barrier(barrier, number, lanes),
            None => self.partial_barrier(barrier, number, lanes),
            Some(count) => self.counted_barriers(barrier, [number, count], lanes),
        }
    }

    #[inline(always)]
    fn whole_barrier(&mut self, barrier: &Barrier, number: Operand, lanes: &Lanes) -> Proved {
        let number = self.uniform(number, lanes)?;
        let had_arrived =
            std::mem::replace(&mut self.cta.has_arrived, barrier.half == Half::Arrive);
        let is_in_turn = had_arrived == (barrier.half == Half::Wait);
        doubt_unless(is_in_turn && (barrier.half == Half::Both || number == 0), Doubt::Barrier)?;
        self.require_free(number, lanes)?;
        self.meet_as_a_cta(self.setup.summary.barrier_spaces[self.pc as usize]);
        self.vote_at_once(barrier, lanes);
        Ok(())
    }

    /// These lanes are all that take part.
    #[inline]
    fn vote_at_once(&mut self, barrier: &Barrier, lanes: &Lanes) {
        if let Some(vote) = barrier.vote {
            let result = self.tally(vote, lanes).result(vote.op);
            self.fill(vote.result, lanes, result);
        }
    }

    /// For a phase of all the live lanes, which is not counted.
    #[inline(always)]
    fn require_free(&mut self, number: u32, lanes: &Lanes) -> Proved {
        let exists = number < self.plan.target.limits.barriers_per_cta;
        let is_free =
            self.barriers.counted.is_empty() || self.follows_counted_phases(number, lanes);
        doubt_unless(exists && is_free, Doubt::Barrier)
    }

    /// Whether none of these lanes could fall into an earlier phase of the barrier, which had a count.
    #[inline(never)]
    fn follows_counted_phases(&mut self, number: u32, lanes: &Lanes) -> bool {
        let own = Some((self.cta.rank, number));
        let Some(index) = self.barriers.counted.iter().position(|it| it.0 == own) else {
            return true;
        };
        let counts = &mut self.barriers.counted[index].1.counts;
        let is_free = counts.arrivals.is_empty()
            && (counts.last.0.is_empty()
                || is_fixed(counts, &self.clocks.observe(self.cta.rank, lanes)));
        counts.complete();
        is_free
    }

    fn has_arrivals(&self, number: u32) -> bool {
        let own = self.barriers.counted.iter().find(|it| it.0 == Some((self.cta.rank, number)));
        own.is_some_and(|(_, counted)| !counted.counts.arrivals.is_empty())
    }

    #[inline(always)]
    fn meet_as_a_cta(&mut self, spaces: Spaces) {
        if spaces.global {
            self.cta.overlay.order.cta_meets();
        }
        match spaces.shared {
            true => self.close_interval(),
            false if self.clocks.is_uneven(self.cta.rank) => self.judge_logged_accesses(),
            false => {}
        }
        self.clocks.cta_barrier(self.cta.rank, spaces);
    }

    #[inline(never)]
    fn tally(&mut self, vote: Vote, lanes: &Lanes) -> Tally {
        let yes = self.passing(Guard { predicate: plane(vote.predicate), negated: false }, lanes);
        Tally { yes: yes.count() as u32, no: (*lanes - yes).count() as u32 }
    }

    /// Those of the lanes whose whole warp is here. The others wait for theirs (B2).
    fn gather(&mut self, barrier: &Barrier, lanes: &Lanes) -> Proved<Lanes> {
        let whole = self.whole_warps_among(lanes);
        let partial = *lanes - whole;
        if !partial.is_empty() && barrier.instance != Instance::Any {
            let (code, warps) = (&self.plan.code, self.warps_around(&partial));
            let skips =
                |(pc, other): &(Pc, Lanes)| other.meets(&warps) && code.skips_barrier(self.pc, *pc);
            doubt_unless(!self.cta.ready.iter().any(skips), Doubt::Barrier)?;
        }
        let is_short = self.warps_around(lanes) & self.setup.threads
            != self.warps_around(lanes) & self.cta.live;
        doubt_unless(barrier.on_exit == OnExit::Excused || !is_short, Doubt::Barrier)?;
        self.block(&partial);
        Ok(whole)
    }

    /// A barrier with no count, which some lanes have not reached, or have exited before.
    #[inline(never)]
    fn partial_barrier(&mut self, barrier: &Barrier, number: Operand, lanes: &Lanes) -> Proved {
        let whole = self.gather(barrier, lanes)?;
        let elsewhere = match whole == *lanes && *lanes != self.cta.live {
            true => self.groups_at_like_barriers(barrier, self.uniform(number, lanes)?),
            false => Vec::new(),
        };
        let all = elsewhere.iter().fold(whole, |all, (_, lanes)| all | *lanes);
        if all != self.cta.live {
            self.block(&whole);
            return Ok(());
        }
        for (pc, _) in &elsewhere {
            self.cta.ready.retain(|(other, _)| other != pc);
            self.cta.blocked.retain(|(other, _)| other != pc);
            self.reached[*pc as usize] = true;
        }
        if !elsewhere.is_empty() {
            // Some may now be behind this group, so all start again from the list.
            self.leave(lanes);
            elsewhere
                .iter()
                .chain([&(self.pc, *lanes)])
                .for_each(|(pc, lanes)| self.resume(pc + 1, lanes));
        }
        self.changes += 1;
        doubt_unless(!self.cta.has_arrived, Doubt::Barrier)?;
        self.require_free(self.uniform(number, lanes)?, &all)?;
        if all == self.setup.threads {
            self.meet_as_a_cta(barrier.fences);
            return Ok(());
        }
        self.meet_without_the_exited(barrier, &all)
    }

    /// Other groups that stand at another instruction of the same barrier, where that is allowed.
    fn groups_at_like_barriers(&self, barrier: &Barrier, number: u32) -> Vec<(Pc, Lanes)> {
        let is_loose = |it: &Barrier| {
            it.instance != Instance::Same && it.half == Half::Both && it.vote.is_none()
        };
        let is_like = |(pc, lanes): &&(Pc, Lanes)| match &self.plan.code.steps[*pc as usize] {
            Step::Op(Op::Barrier(other), None) if *pc != self.pc && is_loose(other) => {
                matches!(other.participants, Participants::Cta { number: theirs, count: None }
                    if self.uniform(theirs, lanes) == Ok(number))
                    && other.fences == barrier.fences
                    && self.whole_warps_among(lanes) == *lanes
            }
            _ => false,
        };
        let groups = self.cta.ready.iter().chain(&self.cta.blocked).filter(|_| is_loose(barrier));
        groups.filter(is_like).copied().collect()
    }

    /// B6: what the exited threads wrote is not published.
    fn meet_without_the_exited(&mut self, barrier: &Barrier, lanes: &Lanes) -> Proved {
        let is_plain = barrier.on_exit == OnExit::Excused && barrier.half == Half::Both;
        doubt_unless(is_plain, Doubt::Barrier)?;
        let (pc, thread) = self.cta.last_exit;
        let exit = Actor::new(self.setup.topology, self.clocks.epoch(self.cta.rank, thread), pc);
        self.note(NoteClass::EarlyExit, [Some(self.actor(lanes)), Some(exit)]);
        let spaces = self.setup.summary.barrier_spaces[self.pc as usize];
        let (mut gathering, topology) = (Gathering::default(), self.setup.topology);
        let party = &mut self.party(lanes);
        gathering.arrive(party, spaces);
        gathering.complete(topology, Scope::Cta, |_| 0);
        gathering.depart(party, spaces, Scope::Cta);
        self.vote_at_once(barrier, lanes);
        Ok(())
    }

    fn standing(&mut self, rank: usize, warp: usize) -> &mut Standing {
        let warps = self.plan.warps;
        self.barriers.warps.resize(self.shareds.len() * warps, Standing::default());
        &mut self.barriers.warps[rank * warps + warp]
    }

    #[inline(never)]
    fn counted_barriers(
        &mut self,
        barrier: &Barrier,
        operands: [Operand; 2],
        lanes: &Lanes,
    ) -> Proved {
        let mut left = self.gather(barrier, lanes)?;
        while let Some(leader) = left.lowest() {
            let alike =
                operands.iter().fold(left, |alike, &it| self.lanes_like(it, leader, &alike));
            let [number, count] = operands.map(|operand| self.word(operand, leader));
            let is_valid = sync::check_operands(number, Some(count), &self.plan.target).is_ok();
            let is_uniform = self.whole_warps_among(&alike) == alike;
            doubt_unless(is_valid && is_uniform && barrier.half != Half::Wait, Doubt::Barrier)?;
            let is_whole = count == self.plan.padded_threads() && alike == self.setup.threads;
            match is_whole && barrier.half == Half::Both && self.is_undisturbed(number) {
                true => self.whole_barrier(barrier, operands[0], &alike)?,
                false => self.counted_barrier(barrier, number, count, &alike)?,
            }
            left = left - alike;
        }
        Ok(())
    }

    /// No warp of the CTA is partway through a barrier with a count.
    fn is_undisturbed(&self, number: u32) -> bool {
        let warps = self.barriers.warps.iter().skip(self.cta.rank * self.plan.warps);
        !self.has_arrivals(number)
            && warps.take(self.plan.warps).all(|warp| !warp.is_waiting && warp.released.is_none())
    }

    fn arrival(
        &self,
        barrier: &Barrier,
        (warp, lanes): (usize, u64),
        count: Option<u32>,
    ) -> Arrival {
        let epoch =
            Epoch { lanes, ..self.clocks.epoch(self.cta.rank, warp * self.plan.warp_width) };
        let Barrier { instance, fences, half, vote, .. } = *barrier;
        let is_wait = |step: &Step| {
            matches!(step, Step::Op(Op::Barrier(next), None) if next.half == Half::Wait
                && next.participants == barrier.participants)
        };
        let waits = half == Half::Both || is_wait(&self.plan.code.steps[self.pc as usize + 1]);
        Arrival { epoch, pc: self.pc, count, instance, vote: vote.map(|it| it.op), fences, waits }
    }

    fn counted_barrier(
        &mut self,
        barrier: &Barrier,
        number: u32,
        count: u32,
        lanes: &Lanes,
    ) -> Proved {
        let (rank, width) = (self.cta.rank, self.plan.warp_width);
        let (index, mut batch) = (self.barriers.find(Some((rank, number))), Lanes::NONE);
        self.recorder = None;
        for (warp, members) in lanes.by_warp(width) {
            let standing = self.standing(rank, warp);
            if standing.is_waiting || standing.released.is_some() {
                continue;
            }
            standing.is_waiting = barrier.half == Half::Both;
            let arrival = self.arrival(barrier, (warp, members), Some(count));
            let counts = &mut self.barriers.counted[index].1.counts;
            if let Some((clash, other)) = counts.arrive(arrival, self.plan.padded_threads()) {
                doubt_unless(clash == sync::Clash::ArrivesAndWaits, Doubt::Barrier)?;
                let actor = |it: Arrival| Some(Actor::new(self.setup.topology, it.epoch, it.pc));
                self.note(NoteClass::DoubleArrival, [arrival, other].map(actor));
            }
            let counts = &self.barriers.counted[index].1.counts;
            batch.insert_in_warp(&(warp * width..(warp + 1) * width), members);
            if Some(counts.arrivals.len()) == counts.counted_warps(width) {
                self.arrive(index, barrier, &std::mem::take(&mut batch));
                self.release(index);
            }
        }
        if !batch.is_empty() {
            self.arrive(index, barrier, &batch);
        }
        let mut waiting = Lanes::NONE;
        for (warp, members) in lanes.by_warp(width) {
            let (mut own, standing) = (Lanes::NONE, self.standing(rank, warp));
            own.insert_in_warp(&(warp * width..(warp + 1) * width), members);
            match (standing.released.take(), barrier.vote) {
                (None, _) if standing.is_waiting => waiting = waiting | own,
                (Some(tally), Some(vote)) => self.fill(vote.result, &own, tally.result(vote.op)),
                _ => {}
            }
        }
        self.block(&waiting);
        Ok(())
    }

    /// Adds the order and the votes of warps that have been counted.
    fn arrive(&mut self, index: usize, barrier: &Barrier, lanes: &Lanes) {
        let Tally { yes, no } =
            barrier.vote.map(|vote| self.tally(vote, lanes)).unwrap_or_default();
        self.judge_logged_accesses();
        let Counted { counts, order } = &mut self.barriers.counted[index].1;
        counts.tally = Tally { yes: counts.tally.yes + yes, no: counts.tally.no + no };
        let mut party = self.clocks.party(self.cta.rank, lanes);
        let is_fixed = is_fixed(counts, &party);
        order.arrive(&mut party, barrier.fences);
        drop(party);
        self.changes += 1;
        if !is_fixed {
            self.depend(Reason::BarrierMembers);
        }
    }

    /// Ends a phase. A CTA whose threads have all been waiting in it is known up to now.
    fn complete(&mut self, index: usize, scope: Scope) {
        let (Counted { counts, order }, time) =
            (&mut self.barriers.counted[index].1, self.clocks.tick());
        counts.complete();
        let floor = |cta: u32| {
            let waiting = counts.last.0.iter().filter(|it| it.epoch.cta == cta && it.waits);
            let threads: u32 = waiting.map(|arrival| arrival.epoch.lanes.count_ones()).sum();
            if threads as usize == self.plan.threads { time } else { 0 }
        };
        order.complete(self.setup.topology, scope, floor);
        self.changes += 1;
    }

    /// The waiters take their order at once, as another phase may end before they run.
    fn release(&mut self, index: usize) {
        self.complete(index, Scope::Cta);
        let (Counted { counts, order }, rank) =
            (&mut self.barriers.counted[index].1, self.cta.rank);
        let (width, (arrivals, tally)) = (self.plan.warp_width, &counts.last);
        for alike in arrivals.chunk_by(|a, b| a.fences == b.fences) {
            let mut lanes = Lanes::NONE;
            for arrival in alike.iter().filter(|arrival| arrival.waits) {
                let warp = usize::from(arrival.epoch.agent.0);
                lanes.insert_in_warp(&(warp * width..(warp + 1) * width), arrival.epoch.lanes);
                let standing = &mut self.barriers.warps[rank * self.plan.warps + warp];
                (standing.is_waiting, standing.released) = (false, Some(*tally));
            }
            if !lanes.is_empty() {
                order.depart(&mut self.clocks.party(rank, &lanes), alike[0].fences, Scope::Cta);
            }
        }
    }

    #[inline(never)]
    fn cluster_barrier(&mut self, barrier: &Barrier, lanes: &Lanes) -> Proved {
        let is_plain = barrier.vote.is_none() && barrier.on_exit == OnExit::Excused;
        doubt_unless(is_plain, Doubt::Unsupported)?;
        let (lanes, rank, width) =
            (self.gather(barrier, lanes)?, self.cta.rank, self.plan.warp_width);
        let (index, mut batch) = (self.barriers.find(None), Lanes::NONE);
        for (warp, members) in lanes.by_warp(width).filter(|_| barrier.half != Half::Wait) {
            let phase = self.barriers.counted[index].1.counts.phase;
            let standing = self.standing(rank, warp);
            if standing.arrived.is_some() {
                // A warp that waits comes here again; one that has only arrived must not.
                doubt_unless(standing.waits_for_cluster, Doubt::Barrier)?;
                continue;
            }
            (standing.arrived, standing.waits_for_cluster) =
                (Some(phase), barrier.half == Half::Both);
            let arrival = self.arrival(barrier, (warp, members), None);
            let clash =
                self.barriers.counted[index].1.counts.arrive(arrival, self.plan.padded_threads());
            doubt_unless(clash.is_none(), Doubt::Barrier)?;
            batch.insert_in_warp(&(warp * width..(warp + 1) * width), members);
        }
        if !batch.is_empty() {
            self.arrive(index, barrier, &batch);
            self.complete_cluster_barrier();
        }
        if barrier.half == Half::Arrive {
            return Ok(());
        }
        let (phase, mut leaving) = (self.barriers.counted[index].1.counts.phase, Lanes::NONE);
        for (warp, members) in lanes.by_warp(width) {
            let standing = self.standing(rank, warp);
            if standing.arrived.ok_or(Doubt::Barrier)? < phase {
                standing.arrived = None;
                leaving.insert_in_warp(&(warp * width..(warp + 1) * width), members);
            }
        }
        if !leaving.is_empty() {
            self.judge_logged_accesses();
            let party = &mut self.clocks.party(rank, &leaving);
            self.barriers.counted[index].1.order.depart(party, barrier.fences, Scope::Cluster);
        }
        self.block(&(lanes - leaving));
        Ok(())
    }

    fn complete_cluster_barrier(&mut self) {
        let index = self.barriers.find(None);
        let counts = &self.barriers.counted[index].1.counts;
        let is_done = |warp: &Standing| warp.has_exited || warp.arrived == Some(counts.phase);
        if !counts.arrivals.is_empty() && self.barriers.warps.iter().all(is_done) {
            self.complete(index, Scope::Cluster);
        }
    }

    /// Lanes have exited, in a kernel in which others may wait for them or visit their memory.
    #[inline(never)]
    pub fn exit_watched(&mut self, lanes: &Lanes) {
        let (uses, rank) = (&self.setup.summary.uses, self.cta.rank);
        if uses.async_proxy || uses.phases || self.plan.addresses_hold_rank {
            self.shareds[rank].lifetime.exit(&self.clocks.party(rank, lanes));
        }
        if uses.phases {
            for (warp, _) in (self.warps_around(lanes) - self.warps_around(&self.cta.live))
                .by_warp(self.plan.warp_width)
            {
                self.standing(rank, warp).has_exited = true;
            }
            self.complete_cluster_barrier();
        }
    }
}
