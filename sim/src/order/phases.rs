//! The order that an mbarrier gives, and whether every schedule sees the same phases (M10 to M18).
//!
//! A successful test acquires what the arrivers of that phase and of all before it released.

use warpsift_ir::{MbarrierAction, MbarrierOp, NoteClass, Queue, Scope};

use super::*;
use crate::NotePolicy;
use crate::code::Pc;

#[derive(Default)]
pub struct Phases {
    owner: Who,
    pub init: (Epoch, Pc),
    /// What has been released to it, and what is known to have run before an arrival.
    open: (Message, Clock),
    /// The same when the last phase completed.
    closed: (Message, Clock),
    /// What other CTAs have released, so far and when the last phase completed, if only a test of
    /// cluster scope may see that (M16).
    remote: [Message; 2],
    /// The arrivals of this phase and of the two before it.
    arrivals: [Vec<Epoch>; 3],
    /// Bytes that are expected by no arrival, until one is known to follow them.
    expectations: Vec<Epoch>,
    /// Tests that have passed since the last phase completed.
    passes: Vec<Epoch>,
    /// Of those, the first of each lane.
    first_passes: Vec<Epoch>,
    /// The latest use by each lane, and the latest copy to signal it.
    uses: Vec<(Epoch, Pc)>,
    /// In another schedule, an arrival or a test could fall into another phase.
    pub can_vary: bool,
    /// That is so of a test that several lanes made together, so that some of them could.
    pub lanes_can_differ: bool,
    /// Its last arrival was a commit's.
    was_committed: bool,
}

/// Lanes that may use an mbarrier too early, and the class of note that accepts it, if any.
pub struct EarlyUse {
    pub by: Epoch,
    pub class: Option<NoteClass>,
}

fn add_epoch(epochs: &mut Vec<Epoch>, new: Epoch) {
    match epochs.iter_mut().rfind(|old| (old.cta, old.agent) == (new.cta, new.agent)) {
        Some(old) if old.time == new.time || old.lanes & !new.lanes == 0 => {
            *old = Epoch { lanes: old.lanes | new.lanes, ..new }
        }
        _ => epochs.push(new),
    }
}

impl Phases {
    /// `owner` is a warp of the CTA that it lies in.
    pub fn new(owner: Who, init: (Epoch, Pc)) -> Self {
        Phases { owner, init, ..Phases::default() }
    }

    fn add_use(&mut self, new: Epoch, pc: Pc) {
        self.uses.retain_mut(|(old, _)| {
            if (old.cta, old.agent) == (new.cta, new.agent) {
                old.lanes &= !new.lanes;
            }
            old.lanes != 0
        });
        self.uses.push((new, pc));
    }

    /// Returns lanes that the initialisation is not ordered before, if there are any (M17).
    pub fn be_used(&mut self, party: &Party, pc: Pc) -> Option<EarlyUse> {
        party.epochs().for_each(|epoch| self.add_use(epoch, pc));
        let channels = [Channel::Shared, Channel::BarrierInit, Channel::PastRelaxedCluster];
        let by = self.not_following_init(party, &channels[..2])?;
        Some(match self.not_following_init(party, &channels) {
            Some(by) => EarlyUse { by, class: None },
            // `ptxas` makes a `NOP` of the fence that is missing.
            None => EarlyUse { by, class: Some(NoteClass::UnfencedInit) },
        })
    }

    fn not_following_init(&self, party: &Party, channels: &[Channel]) -> Option<Epoch> {
        let (init, mut known) = (self.init.0, None);
        party.views().find_map(|(warp, lanes, view)| {
            if known == Some(view)
                || channels.iter().any(|&it| view[it].unknown(init) != init.lanes)
            {
                known = Some(view);
                return None;
            }
            let own = match (init.cta, init.agent) == (warp.who.cta, warp.who.agent()) {
                true if init.time <= warp.barrier => u64::MAX,
                true => init.lanes,
                false => 0,
            };
            (lanes & !own != 0).then(|| warp.epoch(lanes & !own, party.time))
        })
    }

    /// A use that may come after these lanes end its life, if there is one (M18).
    pub fn open_use(&self, warp: &WarpOrder, lanes: u64, time: u32) -> Option<(Epoch, Pc)> {
        let view = warp.views.of(crate::bits::lowest(lanes));
        let known = view[Channel::Execution].with(warp.who.cta, &warp.ran_before(lanes, time));
        let is_open = |(epoch, _): &&(Epoch, Pc)| {
            // Another warp's lanes may be spoken for by a leader that they have met since.
            let is_own = (epoch.cta, epoch.agent) == (warp.who.cta, warp.who.agent());
            !known.knows(*epoch)
                && (is_own || known.unknown(Epoch { lanes: u64::MAX, ..*epoch }) == u64::MAX)
        };
        let &(epoch, pc) = self.uses.iter().find(is_open)?;
        Some((Epoch { lanes: known.unknown(epoch), ..epoch }, pc))
    }

    /// Whether some of these lanes can come before all the tests that pass on the last phase (M14).
    /// That a test happened to run first in this schedule says nothing of the others.
    pub fn is_unwaited(&self, party: &Party) -> bool {
        party.views().any(|(warp, lanes, view)| {
            let is_known = |&pass: &Epoch| {
                let has_run =
                    |lane: usize| warp.knows_ran(lanes, Epoch { lanes: 1 << lane, ..pass });
                view[Channel::Execution].unknown(pass) != pass.lanes
                    || crate::bits::ones(pass.lanes).any(has_run)
            };
            lanes & !self.lanes_that_passed(warp.epoch(lanes, party.time)) != 0
                && !self.first_passes.iter().any(is_known)
        })
    }

    fn lanes_that_passed(&self, of: Epoch) -> u64 {
        let own = self.first_passes.iter().filter(|it| (it.cta, it.agent) == (of.cta, of.agent));
        own.fold(0, |lanes, pass| lanes | pass.lanes)
    }

    /// Any operation that changes its counts, by lanes that all fall in the open phase.
    pub fn arrive(&mut self, party: &mut Party, barrier: &MbarrierOp, policy: &NotePolicy) {
        use MbarrierAction::*;
        let (message, cta) = (&mut self.open.0, party.who().cta);
        match barrier.op {
            ArriveAfterCopies { .. } => {
                let mut copies = CtaClock::default();
                for (epoch, writes) in party.epochs().flat_map(|it| [(it, false), (it, true)]) {
                    let agent = Agent::of_queue(epoch.agent.0, Queue::Copy, writes);
                    copies.add(Epoch { agent, ..epoch });
                }
                let view = View::default().with(Channels::PRIMARY, cta, &copies);
                message.give(self.owner, Scope::Cta, Via::SharedFlag, view);
            }
            Arrive { .. } => {
                let release = barrier.order.releases().then_some((barrier.scope, false));
                // Only the owner's threads can test it, so a narrower release reaches none of them.
                let in_scope =
                    release.filter(|_| cta == self.owner.cta || barrier.scope > Scope::Cta);
                if cta == self.owner.cta || policy.accepts(NoteClass::NarrowRemoteArrive) {
                    party.publish(in_scope, None, Via::SharedFlag, message);
                } else {
                    // By the letter, a fence makes up for no narrow arrive or test (P17).
                    let mut released = Message::default();
                    party.publish(in_scope, None, Via::SharedFlag, &mut released);
                    message.join_channels(&released, Channels::of(&[Channel::Tensor]));
                    if barrier.scope > Scope::Cta {
                        self.remote[0].join(&released);
                    }
                }
                if cta != self.owner.cta && release.is_some() {
                    use Channel::*;
                    let past = party.past(Channels::of(&[Shared, Freed, ProxyShared, PastBarrier]));
                    let freed = past.plus(Freed, &past[Shared]);
                    let freed = freed.only(Channels::of(&[Freed, ProxyShared, PastBarrier]));
                    message.give(self.owner, Scope::Cta, Via::SharedFlag, freed);
                }
            }
            Init { .. } | Invalidate | ExpectBytes(_) | CompleteBytes(_) | Test { .. } => {}
        }
        let ran = party.ran();
        match barrier.op {
            ExpectBytes(_) => self.expectations.extend(party.epochs()),
            _ => self.expectations.retain(|&epoch| !ran.knows(epoch)),
        }
        self.count(party.epochs(), &ran);
    }

    /// An arrival that does not follow the whole of the last phase could have been part of it.
    fn count(&mut self, epochs: impl Iterator<Item = Epoch>, ran: &Clock) {
        (self.open.1, self.was_committed) = (ran.join(&self.open.1), false);
        self.can_vary |= self.arrivals[1].iter().any(|&old| !ran.knows(old));
        epochs.for_each(|epoch| add_epoch(&mut self.arrivals[0], epoch));
    }

    /// A copy has landed, and publishes itself alone (A11). `ran` is what had run at its issue.
    pub fn land(&mut self, epoch: Epoch, pc: Pc, ran: &Clock) {
        let own = CtaClock::of(Epoch { lanes: u64::MAX, ..epoch });
        let view = View::default().with(Channels::PRIMARY, epoch.cta, &own);
        self.open.0.give(self.owner, Scope::Cta, Via::SharedFlag, view);
        self.add_use(epoch, pc);
        self.count(std::iter::once(epoch), ran);
        self.open.1 = self.open.1.with(epoch.cta, &own);
    }

    /// A commit arrives, as if in the mbarrier's own CTA (T12).
    pub fn commit(&mut self, (completion, pc): (Epoch, Pc), view: &View) {
        let ran = &view[Channel::Execution];
        self.open.0.give(self.owner, Scope::Cta, Via::SharedFlag, view.clone());
        self.expectations.retain(|&epoch| !ran.knows(epoch));
        self.add_use(completion, pc);
        self.count(std::iter::once(completion), ran);
        self.was_committed = true;
    }

    /// Whether only a later commit can have told anyone that the last has arrived (T22a).
    pub fn has_unawaited_commit(&self) -> bool {
        self.was_committed && self.passes.is_empty()
    }

    pub fn complete(&mut self) {
        // A test that this phase does not follow could have come after it, and missed its own.
        for pass in self.passes.drain(..).filter(|&pass| !self.open.1.knows(pass)) {
            self.can_vary = true;
            self.lanes_can_differ |= !pass.lanes.is_power_of_two();
        }
        // Had the arrivals come first, it would have ended with no bytes expected.
        self.can_vary |= !self.expectations.is_empty();
        self.expectations.clear();
        self.first_passes.clear();
        self.closed = self.open.clone();
        self.remote[1] = self.remote[0].clone();
        self.arrivals.rotate_right(1);
        self.arrivals[0].clear();
    }

    /// Whether each lane follows the arrivals of the phase so many back.
    fn is_followed(&self, party: &Party, back: usize) -> bool {
        let (arrivals, mut known) = (&self.arrivals[back], None);
        party.views().all(|(warp, lanes, view)| {
            if known == Some(view)
                || arrivals.iter().all(|&old| view[Channel::Execution].knows(old))
            {
                known = Some(view);
                return true;
            }
            arrivals.iter().all(|&old| warp.knows_ran(lanes, old))
        })
    }

    /// A test has failed. A wait that does not follow the phase before its own could have passed
    /// on that one's parity.
    pub fn fail(&mut self, party: &Party, is_wait: bool) {
        if !(is_wait && self.is_followed(party, 1)) {
            self.test_can_vary(party);
        }
    }

    fn test_can_vary(&mut self, party: &Party) {
        self.can_vary = true;
        self.lanes_can_differ |= party.epochs().any(|epoch| !epoch.lanes.is_power_of_two());
    }

    /// A test has passed. `place` is a number for the mbarrier's bytes.
    pub fn pass(&mut self, party: &mut Party, barrier: &MbarrierOp, is_wait: bool, place: u64) {
        if !self.is_followed(party, 1 + usize::from(is_wait)) {
            self.test_can_vary(party);
        }
        for epoch in party.epochs() {
            add_epoch(&mut self.passes, epoch);
            let lanes = epoch.lanes & !self.lanes_that_passed(epoch);
            self.first_passes.extend((lanes != 0).then_some(Epoch { lanes, ..epoch }));
        }
        let (mut message, ran) = (self.closed.0.clone(), &self.closed.1);
        if barrier.scope > Scope::Cta {
            message.join(&self.remote[1]);
        }
        let acquire = barrier.order.acquires().then_some((barrier.scope, false));
        party.read_message(Reading { place, acquire, can_be_passed: false }, &message);
        party.update_views(|_, view| view.plus(Channel::Execution, ran));
    }
}
