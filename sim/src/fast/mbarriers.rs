//! Operations on mbarriers, for all the lanes that name one at once.

use warpsift_ir::{Address, MbarrierAction, MbarrierOp, NoteClass, Operand, Queue, Reg};

use super::epochs::Kind;
use super::global::Buffers;
use super::lanes::Lanes;
use super::regions::Reach;
use super::{Cluster, Doubt, Proved, doubt_unless};
use crate::coverage::Reason;
use crate::incident::Actor;
use crate::memory::{Location, Region};
use crate::order::{Clock, EarlyUse, Epoch, Party, Phases};
use crate::sync::{Change, MBARRIER_BYTES, Mbarrier};

pub struct Object {
    offset: usize,
    counts: Mbarrier,
    order: Phases,
}

/// The rank of an mbarrier's CTA, and its offset.
pub type Place = (usize, usize);

impl Cluster<'_> {
    pub fn mbarrier(&mut self, barrier: &MbarrierOp, lanes: &Lanes, memory: &Buffers) -> Proved {
        use MbarrierAction::*;
        let operands = match barrier.op {
            Init { count: word } | ExpectBytes(word) | CompleteBytes(word) => [Some(word), None],
            Test { parity, .. } => [Some(parity), None],
            Arrive { count, bytes, .. } => [Some(count), Some(bytes)],
            Invalidate | ArriveAfterCopies { .. } => [None, None],
        };
        let mut left = *lanes;
        while let Some(leader) = left.lowest() {
            let alike = self.lanes_at(&barrier.address, leader, &left);
            let alike = operands
                .iter()
                .flatten()
                .fold(alike, |alike, &it| self.lanes_like(it, leader, &alike));
            let place = self.place_of_mbarrier(&barrier.address, leader, memory)?;
            doubt_unless(place.0 == self.cta.rank || barrier.op.reaches_peers(), Doubt::Barrier)?;
            self.visit(place.0, &alike);
            match barrier.op {
                Init { count } => {
                    self.initialise(barrier, place, self.word(count, leader), &alike)?
                }
                Invalidate => self.invalidate(barrier, place, &alike)?,
                Test { parity, done } => self.test(barrier, place, (parity, done), &alike)?,
                Arrive { .. } | ExpectBytes(_) | CompleteBytes(_) | ArriveAfterCopies { .. } => {
                    self.change(barrier, place, &alike)?
                }
            }
            left = left - alike;
        }
        Ok(())
    }

    pub fn place_of_mbarrier(
        &self,
        address: &Address,
        lane: usize,
        memory: &Buffers,
    ) -> Proved<Place> {
        match self.locate(address, lane, MBARRIER_BYTES, memory) {
            Some(Location { region: Region::Shared(rank), offset, .. }) => {
                doubt_unless(offset % MBARRIER_BYTES == 0, Doubt::Misaligned)
                    .map(|()| (rank, offset))
            }
            _ => Err(Doubt::OutOfBounds.into()),
        }
    }

    fn index_of(&self, (rank, offset): Place) -> Proved<usize> {
        let mut objects = self.shareds[rank].mbarriers.iter();
        Ok(objects.position(|object| object.offset == offset).ok_or(Doubt::Barrier)?)
    }

    /// Initialising and invalidating are plain writes by one thread, after which nothing else may
    /// touch the bytes, or anything may.
    fn claim_bytes(
        &mut self,
        address: &Address,
        place: Place,
        lanes: &Lanes,
        is_live: bool,
    ) -> Proved {
        doubt_unless(lanes.count() == 1, Doubt::Unsupported)?;
        let reach =
            self.own_shared(Reach::new(self.pc, address, MBARRIER_BYTES, MBARRIER_BYTES), lanes);
        let (rank, id) = (place.0, self.pattern_in(place.0, reach, lanes)?);
        let shared = &mut self.shareds[rank];
        shared.undefine(place.1..place.1 + MBARRIER_BYTES);
        let bytes = shared.patterns.get(id).footprint().clone();
        if !is_live {
            shared.pending.busy.remove(&bytes);
        }
        self.record(rank, id, Kind::Write, false, lanes);
        if is_live {
            self.shareds[rank].pending.busy.insert(&bytes);
        }
        self.changes += 1;
        Ok(())
    }

    fn initialise(
        &mut self,
        barrier: &MbarrierOp,
        place: Place,
        count: u32,
        lanes: &Lanes,
    ) -> Proved {
        let (counts, misuse) = Mbarrier::new(count);
        doubt_unless(misuse.is_none() && self.index_of(place).is_err(), Doubt::Barrier)?;
        self.claim_bytes(&barrier.address, place, lanes, true)?;
        let epoch = self.epoch(lanes);
        let order = Phases::new(self.setup.topology.who(epoch.cta, epoch.agent), (epoch, self.pc));
        self.shareds[place.0].mbarriers.push(Object { offset: place.1, counts, order });
        Ok(())
    }

    fn invalidate(&mut self, barrier: &MbarrierOp, place: Place, lanes: &Lanes) -> Proved {
        let index = self.index_of(place)?;
        let mut object = self.shareds[place.0].mbarriers.swap_remove(index);
        self.claim_bytes(&barrier.address, place, lanes, false)?;
        if object.order.has_unawaited_commit() {
            self.note(NoteClass::CommitOrder, [Some(self.actor(lanes)), None]);
        }
        let (pc, party) = (self.pc, self.party(lanes));
        let is_open = |(warp, lanes)| object.order.open_use(warp, lanes, party.time).is_some();
        let is_idle = !party.members().any(is_open) && object.order.be_used(&party, pc).is_none();
        doubt_unless(is_idle, Doubt::Barrier)
    }

    fn test(
        &mut self,
        barrier: &MbarrierOp,
        place: Place,
        (parity, done): (Operand, Option<Reg>),
        lanes: &Lanes,
    ) -> Proved {
        let (index, parity) =
            (self.index_of(place)?, self.word(parity, lanes.lowest().unwrap_or(0)));
        let is_wait = done.is_none() || self.plan.code.sites[self.pc as usize].is_poll;
        self.judge_logged_accesses();
        let Object { counts, order, .. } = &mut self.shareds[place.0].mbarriers[index];
        let (passes, mut party) =
            (counts.has_passed(parity), self.clocks.party(self.cta.rank, lanes));
        let early = order.be_used(&party, self.pc);
        match passes {
            true => order.pass(
                &mut party,
                barrier,
                is_wait,
                (place.0 as u64) << 32 | place.1 as u64 | 1 << 63,
            ),
            false => order.fail(&party, is_wait),
        }
        drop(party);
        self.judge_phases(place.0, index, early);
        self.spins.has_polled |= !passes;
        match done {
            Some(done) => self.fill(done, lanes, passes.into()),
            None if !passes => self.block(lanes),
            None => {}
        }
        Ok(())
    }

    fn change(&mut self, barrier: &MbarrierOp, place: Place, lanes: &Lanes) -> Proved {
        let (index, leader) = (self.index_of(place)?, lanes.lowest().unwrap_or(0));
        let change = Change::of(&barrier.op, |word| self.word(word, leader));
        if let MbarrierAction::ArriveAfterCopies { .. } = barrier.op {
            self.hand_over_copies(Queue::Copy, lanes)?;
        }
        self.judge_logged_accesses();
        let Object { counts, order, .. } = &mut self.shareds[place.0].mbarriers[index];
        let before = *counts;
        // Only the last of the lanes may end the phase.
        let (is_partway, _) = { before }.apply(change.times(lanes.count() - 1));
        let (completes, misuse) = counts.apply(change.times(lanes.count()));
        doubt_unless(misuse.is_none() && !(is_partway && lanes.count() > 1), Doubt::Barrier)?;
        let mut party = self.clocks.party(self.cta.rank, lanes);
        let early = order.be_used(&party, self.pc);
        order.arrive(&mut party, barrier, &self.setup.request.options.note_policy);
        let is_unwaited = before.phase > 0 && order.is_unwaited(&party);
        drop(party);
        if completes {
            order.complete();
        }
        if is_unwaited {
            self.note(NoteClass::UnwaitedPhase, [Some(self.actor(lanes)), None]);
        }
        if let MbarrierAction::Arrive { token, .. } = &barrier.op
            && let &[phase, pending] = &token[..]
        {
            self.fill(phase, lanes, before.phase);
            self.fill(pending, lanes, 0);
            let (mut counts, words) = (before, self.cta.registers.plane_mut(pending));
            for lane in lanes.iter() {
                words[lane] = counts.token()[1];
                counts.apply(change);
            }
        }
        self.changes += 1;
        self.judge_phases(place.0, index, early);
        Ok(())
    }

    /// Counts the bytes of a copy that one lane has issued, which lands at once.
    pub fn land(&mut self, place: Place, lane: usize, landing: Epoch, bytes: usize) -> Proved {
        let index = self.index_of(place)?;
        let Object { counts, order, .. } = &mut self.shareds[place.0].mbarriers[index];
        let party = self.clocks.thread(self.cta.rank, lane);
        let (early, ran): (_, Clock) = (order.be_used(&party, self.pc), party.ran());
        drop(party);
        order.land(landing, self.pc, &ran);
        let (completes, misuse) = counts.apply(Change::of_copy(bytes));
        if completes {
            order.complete();
        }
        self.changes += 1;
        self.judge_phases(place.0, index, early);
        doubt_unless(misuse.is_none(), Doubt::Barrier)
    }

    /// One lane's commit of tensor memory, which arrives at once at an offset in these ranks.
    pub fn arrive_by_commit(&mut self, ranks: u32, offset: usize, lane: usize) -> Proved {
        let issuer = &Lanes::only(lane);
        crate::bits::ones(ranks).for_each(|rank| self.visit(rank, issuer));
        let (completion, view) = self.party(issuer).commit_tensor_operations();
        let history = &self.shareds[self.cta.rank].tensor.history;
        let last_issued =
            (ranks != 1 << self.cta.rank).then(|| history.last_issued(completion)).flatten();
        for rank in crate::bits::ones(ranks) {
            let (index, shared) = (self.index_of((rank, offset))?, &mut self.shareds[rank]);
            let Object { counts, order, .. } = &mut shared.mbarriers[index];
            let party =
                Party { time: completion.time, ..self.clocks.observe(self.cta.rank, issuer) };
            let early = order.be_used(&party, self.pc);
            drop(party);
            order.commit((completion, self.pc), &view);
            shared.lifetime.visit(completion, self.pc);
            if let Some(time) = last_issued {
                shared.lifetime.note_commit(completion, self.pc, time);
            }
            let (completes, misuse) = counts.apply(Change::of_commit());
            if completes {
                order.complete();
            }
            self.judge_phases(rank, index, early);
            doubt_unless(misuse.is_none(), Doubt::Barrier)?;
        }
        self.changes += 1;
        Ok(())
    }

    fn judge_phases(&mut self, rank: usize, index: usize, early: Option<EarlyUse>) {
        match early {
            Some(EarlyUse { by, class: Some(class) }) => {
                let steps = [self.shareds[rank].mbarriers[index].order.init, (by, self.pc)];
                self.note(
                    class,
                    steps.map(|(epoch, pc)| Some(Actor::new(self.setup.topology, epoch, pc))),
                )
            }
            Some(_) => self.doubt(Doubt::Race),
            None => {}
        }
        if std::mem::take(&mut self.shareds[rank].mbarriers[index].order.can_vary) {
            self.depend(Reason::MbarrierPhases);
        }
    }
}
