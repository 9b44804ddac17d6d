//! CTA and cluster barriers, which count warps (B1 to B9, C1, C2, G6 to G9).
//!
//! A warp arrives once all its live lanes have gathered. The arrivals' views are joined, and each
//! waiter takes from that join the address spaces that it and they fence. A warp that only arrives
//! takes nothing.

mod completion;

use smallvec::SmallVec;
use warpsift_ir::{
    Barrier, Half, Idiom, Instance, OnExit, Op, Participants, Scope, Spaces, VoteOp,
};

use super::state::{At, Cta, Life, State, Strand};
use super::{Machine, Touch, What};
use crate::Kind;
use crate::bits::{lowest, ones};
use crate::code::{Pc, Step};
use crate::detect::{Actor, Awaited, Mark, Problem};
use crate::order::{Channel, Channels, Cut, Message, Stamp, Via, View};

#[derive(Clone, Copy)]
struct Arrival {
    at: At,
    pc: Pc,
    stamp: Stamp,
    fences: Spaces,
    waits: bool,
}

#[derive(Default)]
pub(super) struct Counted {
    phase: u32,
    arrivals: Vec<Arrival>,
    /// In threads.
    count: Option<u32>,
    /// What the arrivers knew, and what their release fences left.
    known: Option<View>,
    carried: Message,
    /// The same for the last phase that completed, for a wait that comes later.
    last: Option<(View, Message)>,
    previous: Vec<Stamp>,
    vote: Tally,
}

#[derive(Clone, Copy, Default)]
struct Tally {
    yes: u32,
    no: u32,
    mark: Mark,
}

/// A barrier of the CTA in a slot, or with no number that of its cluster.
#[derive(Clone, Copy, PartialEq)]
struct Which {
    slot: usize,
    number: Option<u32>,
}

impl Life {
    #[inline]
    fn counted(&mut self, which: Which) -> &mut Counted {
        let Some(number) = which.number.map(|number| number as usize) else {
            return &mut self.cluster_barrier;
        };
        if self.barriers.len() <= number {
            self.barriers.resize_with(number + 1, Counted::default);
        }
        &mut self.barriers[number]
    }
}

impl<'a> Machine<'a, '_> {
    #[inline]
    fn barrier_at(&self, at: At, pc: Pc) -> &'a Barrier {
        match &self.plan(at).code.steps[pc as usize] {
            Step::Op(Op::Barrier(barrier), _) => barrier,
            _ => unreachable!("only a barrier makes lanes wait like this"),
        }
    }

    fn which(&self, at: At, strand: &Strand) -> Which {
        match self.barrier_at(at, strand.pc).participants {
            Participants::Cta { number, .. } => Which {
                slot: at.slot,
                number: Some(self.warp(at).word(number, lowest(strand.lanes))),
            },
            _ => Which { slot: self.cluster_of(at.slot).start, number: None },
        }
    }

    #[inline]
    fn counted(&mut self, which: Which) -> &mut Counted {
        self.ctas[which.slot].life.counted(which)
    }

    pub(super) fn misuse(
        &mut self,
        actor: Actor,
        other: Option<Actor>,
        text: impl FnOnce() -> String,
    ) {
        self.detector
            .incidents
            .fault(Kind::BarrierMisuse, None, [Some(actor), other], || Problem::Misuse(text()));
    }

    pub(super) fn reach_barrier(&mut self, at: At, strand: Strand, barrier: &Barrier) {
        let code = &self.plan(at).code;
        if barrier.instance != Instance::Any && strand.lanes != self.warp(at).live {
            let is_past = |other: &&Strand| {
                other.state == State::Ready
                    && other.pc > strand.pc
                    && other.position(code) > strand.position(code)
                    && code.skips_barrier(strand.pc, other.pc)
            };
            if let Some(other) = self.warp(at).strands.iter().find(is_past) {
                let actors = [Some(self.actor(at, strand.lanes, strand.pc)), None];
                let lanes = other.lanes;
                self.detector.incidents.fault(Kind::DivergentBarrier, None, actors, || {
                    Problem::SplitWarp { skipping: Some(lanes) }
                });
            }
        }
        self.disclaim_scopes(at, strand.pc, strand.lanes);
        self.warp_mut(at).put(Strand { state: State::Gathering, ..strand });
        self.try_to_arrive(at);
    }

    /// Counts a warp if all its live lanes have gathered (B2).
    pub(super) fn try_to_arrive(&mut self, at: At) {
        let warp = self.warp(at);
        let Some(first) = warp.strands.iter().min_by_key(|strand| strand.pc) else { return };
        let first = Strand { state: State::Gathering, turns: SmallVec::new(), ..*first };
        let barrier = self.barrier_at_if_gathered(at, &first);
        let Some(barrier) =
            barrier.filter(|barrier| barrier.on_exit == OnExit::Excused || warp.live == warp.all)
        else {
            return;
        };
        let which = self.which(at, &first);
        if let Some(other) = warp.strands.iter().find(|other| other.pc != first.pc).cloned() {
            let is_aligned = [barrier, self.barrier_at(at, other.pc)]
                .iter()
                .any(|barrier| barrier.instance != Instance::Any);
            if is_aligned {
                let actors =
                    [&first, &other].map(|strand| Some(self.actor(at, strand.lanes, strand.pc)));
                self.detector.incidents.fault(Kind::DivergentBarrier, None, actors, || {
                    Problem::SplitWarp { skipping: None }
                });
            } else if self.warp(at).strands.iter().any(|other| self.which(at, other) != which) {
                return;
            }
        }
        let count = match self.count_of(at, &first, barrier, which) {
            Ok(count) => count,
            Err(text) => {
                self.misuse(self.actor(at, first.lanes, first.pc), None, || text);
                return self.wake(at, 1, |_| true);
            }
        };
        self.warp_mut(at).strands.iter_mut().for_each(|strand| strand.state = State::AtBarrier);
        let level = usize::from(which.number.is_none());
        if barrier.half == Half::Wait {
            let phase = self.counted(which).phase;
            match self.warp(at).order.arrived[level] {
                Some(arrived) if arrived < phase => {
                    self.depart(at, which, Tally::default(), &mut None)
                }
                Some(_) => {}
                None => self.misuse(self.actor(at, first.lanes, first.pc), None, || {
                    "a warp waits at a barrier at which it has not arrived".into()
                }),
            }
            return;
        }
        self.arrive(at, first.pc, barrier, which, count);
        if barrier.half == Half::Arrive {
            self.wake(at, 1, |_| true);
        }
        self.try_to_complete(which);
    }

    fn barrier_at_if_gathered(&self, at: At, first: &Strand) -> Option<&'a Barrier> {
        self.warp(at)
            .strands
            .iter()
            .all(|strand| strand.state == State::Gathering)
            .then(|| self.barrier_at(at, first.pc))
    }

    /// B7.
    fn count_of(
        &mut self,
        at: At,
        strand: &Strand,
        barrier: &Barrier,
        which: Which,
    ) -> Result<Option<u32>, String> {
        let Participants::Cta { number, count } = barrier.participants else { return Ok(None) };
        let (plan, lane) = (self.plan(at), lowest(strand.lanes));
        let (most, width) = (plan.target.limits.barriers_per_cta, plan.warp_width as u32);
        let warp = self.warp(at);
        let is_uniform = |word| warp.lanes_alike(word, strand.lanes) == strand.lanes;
        if !(is_uniform(number) && count.is_none_or(is_uniform)) {
            return Err("the lanes of one warp give a barrier different numbers or counts".into());
        }
        if self.control_word(at, strand.pc, lane, number) >= most {
            return Err(format!(
                "there is no barrier {}: a CTA has {most}",
                which.number.unwrap_or(0)
            ));
        }
        match count.map(|count| self.control_word(at, strand.pc, lane, count)) {
            Some(count) if count == 0 || count % width != 0 => Err(format!(
                "a barrier's count must be a positive multiple of {width}, not {count}"
            )),
            count => Ok(count),
        }
    }

    fn arrive(&mut self, at: At, pc: Pc, barrier: &Barrier, which: Which, count: Option<u32>) {
        let lanes = self.warp(at).live;
        let stamp = self.tick(at, lanes);
        self.check_arrival(at, pc, barrier, which, count);
        if barrier.fences != Spaces::ALL {
            let mut carried = std::mem::take(&mut self.counted(which).carried);
            self.publish(at, stamp, None, None, Via::Barrier, &mut carried);
            self.counted(which).carried = carried;
        }
        let code = &self.plan(at).code;
        let (warps, life) = match &mut self.ctas[which.slot..=at.slot] {
            [Cta { warps, life, .. }] | [Cta { life, .. }, .., Cta { warps, .. }] => (warps, life),
            [] => unreachable!("a cluster's barrier is in its first slot"),
        };
        let (warp, counted) = (&mut warps[at.warp], life.counted(which));
        let channels = Channels::of_spaces(barrier.fences);
        for (_, view) in warp.order.views.among(lanes) {
            counted.known = Some(
                counted
                    .known
                    .as_ref()
                    .map_or_else(|| view.only(channels), |known| known.join(view, channels)),
            );
        }
        if count.is_some() {
            // Membership is fixed only if no warp could have taken another's place in the last phase.
            let view = &warp.order.views.of(lowest(lanes))[Channel::Execution];
            self.detector.depends_on_schedule |=
                counted.previous.iter().any(|&old| old.agent != stamp.agent && !view.knows(old));
            warp.made_progress(lanes);
        }
        for strand in &warp.strands {
            let Step::Op(Op::Barrier(own), _) = &code.steps[strand.pc as usize] else {
                continue;
            };
            for (vote, lane) in
                own.vote.iter().flat_map(|vote| ones(strand.lanes).map(move |lane| (vote, lane)))
            {
                *(if warp.word(vote.predicate, lane) != 0 {
                    &mut counted.vote.yes
                } else {
                    &mut counted.vote.no
                }) += 1;
                counted.vote.mark = self
                    .detector
                    .taints
                    .union(counted.vote.mark, warp.mark(vote.predicate, lane).spread());
            }
        }
        if count.is_none() {
            warp.order.arrived[usize::from(which.number.is_none())] = Some(counted.phase);
        }
        counted.count = counted.arrivals.first().map_or(count, |_| counted.count);
        counted.arrivals.push(Arrival {
            at,
            pc,
            stamp,
            fences: barrier.fences,
            waits: barrier.half == Half::Both,
        });
        if let Some(number) = which.number.filter(|_| count.is_some() && self.policy.is_exhaustive)
        {
            let number = number as usize;
            self.chooser.touches(Touch {
                object: 4 * u64::from(stamp.cta) + 3,
                bytes: number..number + 1,
                writes: true,
            });
        }
    }

    /// B7 and B9, against the arrivals so far.
    fn check_arrival(
        &mut self,
        at: At,
        pc: Pc,
        barrier: &Barrier,
        which: Which,
        count: Option<u32>,
    ) {
        let counted = self.counted(which);
        let (Some(&first), phase_count) = (counted.arrivals.first(), counted.count) else { return };
        let again = counted.arrivals.iter().find(|arrival| arrival.at == at).copied();
        if first.pc == pc && again.is_none() && count == phase_count {
            return;
        }
        let actor_of = |arrival: Arrival| Actor::new(self.topology, arrival.stamp, arrival.pc);
        let (actor, other, theirs) = (
            self.actor(at, self.warp(at).live, pc),
            actor_of(first),
            self.barrier_at(first.at, first.pc),
        );
        let whole = (self.plan(at).warps * self.plan(at).warp_width) as u32;
        if let Some(again) = again.map(actor_of) {
            self.misuse(actor, Some(again), || {
                "a warp arrives twice in one phase of a barrier".into()
            });
        } else if count.unwrap_or(whole) != phase_count.unwrap_or(whole) {
            self.misuse(actor, Some(other), || {
                "warps give one phase of a barrier different counts".into()
            });
        } else if barrier.vote.map(|vote| vote.op) != theirs.vote.map(|vote| vote.op) {
            self.misuse(actor, Some(other), || {
                "warps mix a voting barrier with another kind in one phase".into()
            });
        } else if count.or(phase_count).is_none()
            && [barrier, theirs].iter().any(|barrier| barrier.instance == Instance::Same)
        {
            let mut actors = [other, actor];
            actors.sort_by_key(|actor| actor.site);
            self.detector.incidents.fault(Kind::DivergentBarrier, None, actors.map(Some), || {
                Problem::DifferentBarriers
            });
        }
    }

    pub(super) fn awaited_at_barrier(&mut self, at: At, strand: &Strand) -> Awaited {
        let which = self.which(at, strand);
        Awaited::Warps {
            number: which.number,
            arrived: self.counted(which).arrivals.len(),
            expected: self.expected(which),
        }
    }
}
