//! Gathers a warp's lanes at a CTA's or a cluster's barrier, and brings it there (B2, B5, B9).

mod completion;

use smallvec::SmallVec;
use warpsift_ir::{Barrier, Half, Instance, NoteClass, OnExit, Op, Participants, Scope};

use super::state::{At, LaneGroup, Shared, State};
use super::{Machine, Touch, What};
use crate::Kind;
use crate::bits::{lowest, ones};
use crate::code::Pc;
use crate::coverage::Reason;
use crate::detect::{Actor, Awaited, Mark, Problem};
use crate::order::{Channel, Gathering};
use crate::sync::{self, Arrival, Clash};

#[derive(Default)]
pub(super) struct Counted {
    counts: sync::Barrier,
    order: Gathering,
    /// Of the predicates of the open phase's vote, and of the last one's.
    marks: [Mark; 2],
}

/// A barrier of the CTA in a slot, or with no number that of its cluster.
#[derive(Clone, Copy, PartialEq)]
struct Which {
    slot: usize,
    number: Option<u32>,
}

impl Which {
    fn scope(self) -> Scope {
        if self.number.is_some() { Scope::Cta } else { Scope::Cluster }
    }

    /// Its index in `Warp::arrived`.
    fn level(self) -> usize {
        usize::from(self.number.is_none())
    }

    fn of(self, shareds: &mut [Shared]) -> &mut Counted {
        let shared = &mut shareds[self.slot];
        let Some(number) = self.number.map(|number| number as usize) else {
            return &mut shared.cluster_barrier;
        };
        if shared.barriers.len() <= number {
            shared.barriers.resize_with(number + 1, Counted::default);
        }
        &mut shared.barriers[number]
    }
}

impl<'a> Machine<'a, '_> {
    #[inline]
    fn barrier_at(&self, at: At, pc: Pc) -> &'a Barrier {
        match self.op_at(at, pc) {
            Op::Barrier(barrier) => barrier,
            _ => unreachable!("only a barrier makes lanes wait like this"),
        }
    }

    fn which(&self, at: At, group: &LaneGroup) -> Which {
        match self.barrier_at(at, group.pc).participants {
            Participants::Cta { number, .. } => Which {
                slot: at.slot,
                number: Some(self.warp(at).word(number, lowest(group.lanes))),
            },
            _ => Which { slot: self.cluster_of(at.slot).start, number: None },
        }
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

    pub(super) fn reach_barrier(&mut self, at: At, group: LaneGroup, barrier: &Barrier) {
        let code = &self.plan(at).code;
        if barrier.instance != Instance::Any && group.lanes != self.warp(at).live {
            let is_past = |other: &&LaneGroup| {
                other.state == State::Ready
                    && other.pc > group.pc
                    && other.position(code) > group.position(code)
                    && code.skips_barrier(group.pc, other.pc)
            };
            if let Some(other) = self.warp(at).groups.iter().find(is_past) {
                let actors = [Some(self.actor(at, group.lanes, group.pc)), None];
                let lanes = other.lanes;
                self.detector.incidents.fault(Kind::DivergentBarrier, None, actors, || {
                    Problem::SplitWarp { skipping: Some(lanes) }
                });
            }
        }
        self.disclaim_scopes(at, group.pc, group.lanes);
        self.warp_mut(at).put(LaneGroup { state: State::Gathering, ..group });
        self.try_to_arrive(at);
    }

    /// Counts a warp if all its live lanes have gathered (B2).
    pub(super) fn try_to_arrive(&mut self, at: At) {
        let warp = self.warp(at);
        let Some(first) = warp.groups.iter().min_by_key(|group| group.pc) else { return };
        if warp.groups.iter().any(|group| group.state != State::Gathering) {
            return;
        }
        let first = LaneGroup { state: State::Gathering, turns: SmallVec::new(), ..*first };
        let (barrier, which) = (self.barrier_at(at, first.pc), self.which(at, &first));
        if barrier.on_exit == OnExit::Hangs && warp.live != warp.all {
            return;
        }
        if let Some(other) = warp.groups.iter().find(|other| other.pc != first.pc).cloned() {
            let is_aligned = [barrier, self.barrier_at(at, other.pc)]
                .iter()
                .any(|barrier| barrier.instance != Instance::Any);
            if is_aligned {
                let actors =
                    [&first, &other].map(|group| Some(self.actor(at, group.lanes, group.pc)));
                self.detector.incidents.fault(Kind::DivergentBarrier, None, actors, || {
                    Problem::SplitWarp { skipping: None }
                });
            } else if self.warp(at).groups.iter().any(|other| self.which(at, other) != which) {
                return;
            }
        }
        let count = match self.count_of(at, &first, barrier) {
            Ok(count) => count,
            Err(text) => {
                self.misuse(self.actor(at, first.lanes, first.pc), None, || text);
                return self.wake(at, 1, |_| true);
            }
        };
        self.warp_mut(at).groups.iter_mut().for_each(|group| group.state = State::AtBarrier);
        if barrier.half == Half::Wait {
            let phase = which.of(self.shareds).counts.phase;
            match self.warp(at).arrived[which.level()] {
                Some(arrived) if arrived < phase => self.depart(at, which),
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

    /// B7.
    fn count_of(
        &mut self,
        at: At,
        group: &LaneGroup,
        barrier: &Barrier,
    ) -> Result<Option<u32>, String> {
        let Participants::Cta { number, count } = barrier.participants else { return Ok(None) };
        let is_uniform = |word| self.warp(at).lanes_alike(word, group.lanes) == group.lanes;
        if !(is_uniform(number) && count.is_none_or(is_uniform)) {
            return Err("the lanes of one warp give a barrier different numbers or counts".into());
        }
        let mut word = |operand| self.control_word(at, group.pc, lowest(group.lanes), operand);
        let (number, count) = (word(number), count.map(word));
        sync::check_operands(number, count, &self.plan(at).target).map(|()| count)
    }

    fn arrive(&mut self, at: At, pc: Pc, barrier: &Barrier, which: Which, count: Option<u32>) {
        let (plan, lanes) = (self.plan(at), self.warp(at).live);
        let Barrier { instance, fences, half, vote, .. } = *barrier;
        let (epoch, vote) = (self.tick(at, lanes), vote.map(|vote| vote.op));
        let arrival =
            Arrival { epoch, pc, count, instance, vote, fences, waits: half == Half::Both };
        self.count_votes(at, which);
        let (cta, counted) = (&mut self.ctas[at.slot], which.of(self.shareds));
        counted.order.arrive(&mut cta.party(self.topology, at.warp, lanes), fences);
        let warp = &mut cta.warps[at.warp];
        // Membership is fixed only if no warp could have taken another's place in the last phase.
        let view = &warp.order.views.of(lowest(lanes))[Channel::Execution];
        self.detector.depend_if(
            counted.counts.replaceable().any(|old| old.agent != epoch.agent && !view.knows(old)),
            Reason::BarrierMembers,
        );
        if count.is_some() {
            warp.made_progress(lanes);
        } else {
            warp.arrived[which.level()] = Some(counted.counts.phase);
        }
        if let Some((clash, other)) = counted.counts.arrive(arrival, plan.padded_threads()) {
            self.report_clash(clash, [arrival, other]);
        }
        if let Some(number) = which.number.filter(|_| count.is_some() && self.policy.is_exhaustive)
        {
            let number = number as usize;
            self.chooser.touches(Touch {
                object: 4 * u64::from(epoch.cta) + 3,
                bytes: number..number + 1,
                writes: true,
            });
        }
    }

    fn count_votes(&mut self, at: At, which: Which) {
        for index in 0..self.warp(at).groups.len() {
            let LaneGroup { pc, lanes, .. } = self.warp(at).groups[index];
            let Some(vote) = self.barrier_at(at, pc).vote else { continue };
            let warp = &self.ctas[at.slot].warps[at.warp];
            let Counted { counts: sync::Barrier { tally, .. }, marks: [mark, _], .. } =
                which.of(self.shareds);
            for lane in ones(lanes) {
                let is_yes = warp.word(vote.predicate, lane) != 0;
                *(if is_yes { &mut tally.yes } else { &mut tally.no }) += 1;
                *mark = self.detector.taints.union(*mark, warp.mark(vote.predicate, lane).spread());
            }
        }
    }

    /// B7 and B9.
    fn report_clash(&mut self, clash: Clash, arrivals: [Arrival; 2]) {
        let [actor, other] = arrivals.map(|it| Actor::new(self.topology, it.epoch, it.pc));
        let text = match clash {
            Clash::Twice => "a warp arrives twice in one phase of a barrier",
            Clash::Counts => "warps give one phase of a barrier different counts",
            Clash::Votes => "warps mix a voting barrier with another kind in one phase",
            Clash::Instances => {
                let mut actors = [other, actor];
                actors.sort_by_key(|actor| actor.site);
                let (kind, actors) = (Kind::DivergentBarrier, actors.map(Some));
                return self
                    .detector
                    .incidents
                    .fault(kind, None, actors, || Problem::DifferentBarriers);
            }
        };
        self.misuse(actor, Some(other), || text.into());
    }

    pub(super) fn awaited_at_barrier(&mut self, at: At, group: &LaneGroup) -> Awaited {
        let which = self.which(at, group);
        Awaited::Warps {
            number: which.number,
            arrived: which.of(self.shareds).counts.arrivals.len(),
            expected: self.expected(which),
        }
    }
}
