//! Gathers a warp's lanes at a CTA's or a cluster's barrier, and brings it there (B2, B5, B9).

pub(super) mod completion;

use smallvec::SmallVec;
use warpsift_ir::{Barrier, Half, Instance, NoteClass, OnExit, Op, Participants, Scope};

use super::memory::{BarrierState, Shared};
use super::position::At;
use super::threads::{LaneGroup, State, Threads};
use super::{Context, What, operands, restrict, restrictions};
use crate::Kind;
use crate::bits::{lowest, ones};
use crate::code::Pc;
use crate::coverage::Reason;
use crate::detect::{Detector, Mark};
use crate::incident::{Actor, Awaited, Problem};
use crate::order::Channel;
use crate::sync::{self, Arrival, Clash};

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

    fn of(self, shareds: &mut [Shared]) -> &mut BarrierState {
        let shared = &mut shareds[self.slot];
        let Some(number) = self.number.map(|number| number as usize) else {
            return &mut shared.cluster_barrier;
        };
        if shared.barriers.len() <= number {
            shared.barriers.resize_with(number + 1, BarrierState::default);
        }
        &mut shared.barriers[number]
    }
}

#[inline]
fn barrier_at<'a>(threads: &Threads<'a>, at: At, pc: Pc) -> &'a Barrier {
    match threads.op_at(at, pc) {
        Op::Barrier(barrier) => barrier,
        _ => unreachable!("only a barrier makes lanes wait like this"),
    }
}

fn barrier_of(threads: &Threads, at: At, group: &LaneGroup) -> Which {
    match barrier_at(threads, at, group.pc).participants {
        Participants::Cta { number, .. } => Which {
            slot: at.slot,
            number: Some(threads.warp(at).word(number, lowest(group.lanes))),
        },
        _ => Which { slot: threads.cluster_of(at.slot).start, number: None },
    }
}

pub(super) fn reach_barrier(cx: &mut Context, at: At, group: LaneGroup, barrier: &Barrier) {
    let code = &cx.threads.plan(at).code;
    if barrier.instance != Instance::Any && group.lanes != cx.threads.warp(at).live {
        let is_past = |other: &&LaneGroup| {
            other.state == State::Ready
                && other.pc > group.pc
                && other.position(code) > group.position(code)
                && code.skips_barrier(group.pc, other.pc)
        };
        if let Some(other) = cx.threads.warp(at).groups.iter().find(is_past) {
            let actors = [Some(cx.threads.actor(at, group.lanes, group.pc)), None];
            let lanes = other.lanes;
            cx.detector.incidents.fault(Kind::DivergentBarrier, None, actors, || {
                Problem::SplitWarp { skipping: Some(lanes) }
            });
        }
    }
    restrict::disclaim_scopes(cx, at, group.pc, group.lanes);
    cx.threads.warp_mut(at).put(LaneGroup { state: State::Gathering, ..group });
    try_to_arrive(cx, at);
}

/// Counts a warp if all its live lanes have gathered (B2).
pub(super) fn try_to_arrive(cx: &mut Context, at: At) {
    let warp = cx.threads.warp(at);
    let Some(first) = warp.groups.iter().min_by_key(|group| group.pc) else { return };
    if warp.groups.iter().any(|group| group.state != State::Gathering) {
        return;
    }
    let first = LaneGroup { state: State::Gathering, turns: SmallVec::new(), ..*first };
    let (barrier, which) =
        (barrier_at(&cx.threads, at, first.pc), barrier_of(&cx.threads, at, &first));
    if barrier.on_exit == OnExit::Hangs && warp.live != warp.all {
        return;
    }
    if let Some(other) = warp.groups.iter().find(|other| other.pc != first.pc).cloned() {
        let is_aligned = [barrier, barrier_at(&cx.threads, at, other.pc)]
            .iter()
            .any(|barrier| barrier.instance != Instance::Any);
        if is_aligned {
            let actors =
                [&first, &other].map(|group| Some(cx.threads.actor(at, group.lanes, group.pc)));
            cx.detector.incidents.fault(Kind::DivergentBarrier, None, actors, || {
                Problem::SplitWarp { skipping: None }
            });
        } else if cx
            .threads
            .warp(at)
            .groups
            .iter()
            .any(|other| barrier_of(&cx.threads, at, other) != which)
        {
            return;
        }
    }
    let count = match count_of(cx, at, &first, barrier) {
        Ok(count) => count,
        Err(text) => {
            restrictions::misuse(
                &mut cx.detector,
                cx.threads.actor(at, first.lanes, first.pc),
                None,
                || text,
            );
            return cx.threads.wake(at, 1, |_| true);
        }
    };
    cx.threads.warp_mut(at).groups.iter_mut().for_each(|group| group.state = State::AtBarrier);
    if barrier.half == Half::Wait {
        let phase = which.of(cx.memory.shareds).counts.phase;
        match cx.threads.warp(at).arrived[which.level()] {
            Some(arrived) if arrived < phase => completion::depart(cx, at, which),
            Some(_) => {}
            None => restrictions::misuse(
                &mut cx.detector,
                cx.threads.actor(at, first.lanes, first.pc),
                None,
                || "a warp waits at a barrier at which it has not arrived".into(),
            ),
        }
        return;
    }
    arrive(cx, at, first.pc, barrier, which, count);
    if barrier.half == Half::Arrive {
        cx.threads.wake(at, 1, |_| true);
    }
    completion::try_to_complete(cx, which);
}

/// B7.
fn count_of(
    cx: &mut Context,
    at: At,
    group: &LaneGroup,
    barrier: &Barrier,
) -> Result<Option<u32>, String> {
    let Participants::Cta { number, count } = barrier.participants else { return Ok(None) };
    let is_uniform = |word| cx.threads.warp(at).lanes_alike(word, group.lanes) == group.lanes;
    if !(is_uniform(number) && count.is_none_or(is_uniform)) {
        return Err("the lanes of one warp give a barrier different numbers or counts".into());
    }
    let mut word = |operand| operands::control_word(cx, at, group.pc, lowest(group.lanes), operand);
    let (number, count) = (word(number), count.map(word));
    sync::check_operands(number, count, &cx.threads.plan(at).target).map(|()| count)
}

fn arrive(cx: &mut Context, at: At, pc: Pc, barrier: &Barrier, which: Which, count: Option<u32>) {
    let (plan, lanes) = (cx.threads.plan(at), cx.threads.warp(at).live);
    let Barrier { instance, fences, half, vote, .. } = *barrier;
    let (epoch, vote) = (cx.threads.tick(at, lanes), vote.map(|vote| vote.op));
    let arrival = Arrival { epoch, pc, count, instance, vote, fences, waits: half == Half::Both };
    count_votes(cx, at, which);
    let (cta, counted) = (&mut cx.threads.ctas[at.slot], which.of(cx.memory.shareds));
    counted.order.arrive(&mut cta.party(cx.threads.topology, at.warp, lanes), fences);
    let warp = &mut cta.warps[at.warp];
    // Membership is fixed only if no warp could have taken another's place in the last phase.
    let view = &warp.order.views.of(lowest(lanes))[Channel::Execution];
    cx.detector.depend_if(
        counted.counts.replaceable().any(|old| old.agent != epoch.agent && !view.knows(old)),
        Reason::BarrierMembers,
    );
    // With no wait since its last arrival, that phase may still be open in another schedule (C1).
    let skips_wait = matches!(barrier.participants, Participants::Cluster)
        && warp.arrived[which.level()].is_some();
    cx.detector.depend_if(skips_wait, Reason::BarrierMembers);
    if count.is_some() {
        warp.made_progress(lanes);
    } else {
        warp.arrived[which.level()] = Some(counted.counts.phase);
    }
    if let Some((clash, other)) = counted.counts.arrive(arrival, plan.padded_threads()) {
        report_clash(&mut cx.detector, clash, [arrival, other]);
    }
    if let Some(number) = which.number.filter(|_| count.is_some()) {
        let number = number as usize;
        cx.steering.touch(4 * u64::from(epoch.cta) + 3, number..number + 1, true);
    }
}

fn count_votes(cx: &mut Context, at: At, which: Which) {
    for index in 0..cx.threads.warp(at).groups.len() {
        let LaneGroup { pc, lanes, .. } = cx.threads.warp(at).groups[index];
        let Some(vote) = barrier_at(&cx.threads, at, pc).vote else { continue };
        let warp = &cx.threads.ctas[at.slot].warps[at.warp];
        let BarrierState { counts: sync::Barrier { tally, .. }, marks: [mark, _], .. } =
            which.of(cx.memory.shareds);
        for lane in ones(lanes) {
            let is_yes = warp.word(vote.predicate, lane) != 0;
            *(if is_yes { &mut tally.yes } else { &mut tally.no }) += 1;
            *mark = cx.detector.taints.union(*mark, warp.mark(vote.predicate, lane).spread());
        }
    }
}

/// B7 and B9.
fn report_clash(detector: &mut Detector, clash: Clash, arrivals: [Arrival; 2]) {
    let [actor, other] = arrivals.map(|it| Actor::new(detector.topology, it.epoch, it.pc));
    let text = match clash {
        Clash::Twice => "a warp arrives twice in one phase of a barrier",
        Clash::ArrivesAndWaits => {
            return detector.incidents.note(NoteClass::DoubleArrival, [Some(actor), Some(other)]);
        }
        Clash::Counts => "warps give one phase of a barrier different counts",
        Clash::Votes => "warps mix a voting barrier with another kind in one phase",
        Clash::Instances => {
            let mut actors = [other, actor];
            actors.sort_by_key(|actor| actor.site);
            let (kind, actors) = (Kind::DivergentBarrier, actors.map(Some));
            return detector.incidents.fault(kind, None, actors, || Problem::DifferentBarriers);
        }
    };
    restrictions::misuse(detector, actor, Some(other), || text.into());
}

pub(super) fn awaited_at_barrier(cx: &mut Context, at: At, group: &LaneGroup) -> Awaited {
    let which = barrier_of(&cx.threads, at, group);
    Awaited::Warps {
        number: which.number,
        arrived: which.of(cx.memory.shareds).counts.arrivals.len(),
        expected: completion::expected(cx, which),
    }
}
