//! The end of a phase: when it comes, and who leaves it.

use super::*;
use crate::precise::threads::Threads;
use crate::precise::{Context, barrier, restrict, spin};

fn warp_of(threads: &Threads, which: Which, arrival: &Arrival) -> At {
    let slot = which.slot + (arrival.epoch.cta - threads.ctas[which.slot].state.id) as usize;
    At { slot, warp: arrival.epoch.agent.0.into() }
}

/// How many warps a phase needs, counting those that have arrived.
pub(super) fn expected(cx: &mut Context, which: Which) -> usize {
    let plan = cx.threads.plan(At { slot: which.slot, warp: 0 });
    if let Some(warps) = which.of(cx.memory.shareds).counts.counted_warps(plan.warp_width) {
        return warps;
    }
    let slots = match which.number {
        Some(_) => which.slot..which.slot + 1,
        None => cx.threads.cluster_of(which.slot),
    };
    let all = slots.len() * plan.warps;
    let live: usize = cx.threads.ctas[slots].iter().map(|cta| cta.state.live_warps).sum();
    if live == all {
        return all;
    }
    let arrivals = which.of(cx.memory.shareds).counts.arrivals.clone();
    let on_exit = |first: &Arrival| {
        barrier::barrier_at(&cx.threads, warp_of(&cx.threads, which, first), first.pc).on_exit
    };
    match arrivals.first().map(on_exit) {
        Some(OnExit::Hangs) => all,
        _ => {
            live + arrivals
                .iter()
                .filter(|it| cx.threads.warp(warp_of(&cx.threads, which, it)).live == 0)
                .count()
        }
    }
}

/// A warp has ended, which may be all that some barrier lacked (B6, G8).
pub(in crate::precise) fn leave_barriers(cx: &mut Context, slot: usize) {
    let numbers = (0..cx.memory.shareds[slot].barriers.len() as u32)
        .map(|number| Which { slot, number: Some(number) });
    let cluster = Which { slot: cx.threads.cluster_of(slot).start, number: None };
    numbers.chain([cluster]).for_each(|which| try_to_complete(cx, which));
}

pub(super) fn try_to_complete(cx: &mut Context, which: Which) {
    let arrived = which.of(cx.memory.shareds).counts.arrivals.len();
    if arrived == 0 || arrived < expected(cx, which) {
        return;
    }
    let counted = which.of(cx.memory.shareds);
    counted.counts.complete();
    counted.marks = [Mark::CLEAN, counted.marks[0]];
    let mut arrivals = SmallVec::<[Arrival; 8]>::from_slice(&counted.counts.last.0);
    let is_counted = arrivals[0].count.is_some();
    arrivals.sort_by_key(|it| (it.epoch.cta, it.fences.shared, it.fences.global));
    let alike = arrivals.chunk_by(|a, b| (a.epoch.cta, a.fences) == (b.epoch.cta, b.fences));
    let floors: SmallVec<[(u32, u32); 2]> =
        alike.filter_map(|alike| floor_of(cx, which, alike)).collect();
    let floor = |cta| floors.iter().find(|floor| floor.0 == cta).map_or(0, |floor| floor.1);
    which.of(cx.memory.shareds).order.complete(cx.threads.topology, which.scope(), floor);

    let is_waiting = |arrival: &&Arrival| {
        let at = warp_of(&cx.threads, which, arrival);
        let is_here = |group: &LaneGroup| {
            group.state == State::AtBarrier && barrier::barrier_of(&cx.threads, at, group) == which
        };
        arrival.waits || (!is_counted && cx.threads.warp(at).groups.iter().any(is_here))
    };
    let mut waiters: SmallVec<[At; 8]> = arrivals
        .iter()
        .filter(is_waiting)
        .map(|arrival| warp_of(&cx.threads, which, arrival))
        .collect();
    // A warp that has wrongly arrived twice still leaves once.
    waiters.sort_unstable_by_key(|at| (at.slot, at.warp));
    waiters.dedup();
    let idle = (!is_counted).then(|| spin::idle_together(cx, &waiters, which.number.is_none()));
    for &at in &waiters {
        depart(cx, at, which);
        idle.iter().flatten().for_each(|watches| spin::park_warp(cx, at, watches));
    }
}

/// The CTA of some arrivals and its time, if they are all its threads and have all waited.
fn floor_of(cx: &mut Context, which: Which, alike: &[Arrival]) -> Option<(u32, u32)> {
    let (first, at) = (alike[0], warp_of(&cx.threads, which, &alike[0]));
    let (plan, uses) = (cx.threads.plan(at), &cx.threads.topology.uses);
    let is_whole =
        |it: &Arrival| it.epoch.lanes == cx.threads.warp(warp_of(&cx.threads, which, it)).all;
    let is_everyone = alike.len() == plan.warps && alike.iter().all(is_whole);
    let state = &mut cx.threads.ctas[at.slot].state;
    if !is_everyone && first.count.is_none() && which.number.is_some() {
        let actors =
            [Some(Actor::new(cx.threads.topology, first.epoch, first.pc)), Some(state.last_exit?)];
        cx.detector.incidents.note(NoteClass::EarlyExit, actors);
    }
    (is_everyone && alike.iter().all(|arrival| arrival.waits)).then_some(())?;
    let outlasts_barriers = uses.async_proxy || uses.restrict_scopes || uses.aliases;
    if first.fences.shared && plan.cluster_size == 1 && !outlasts_barriers {
        state.retired = state.time;
    }
    Some((state.id, state.time))
}

/// Lets a warp past the last phase.
pub(super) fn depart(cx: &mut Context, at: At, which: Which) {
    for index in 0..cx.threads.warp(at).groups.len() {
        let LaneGroup { lanes, pc, .. } = cx.threads.warp(at).groups[index];
        let barrier = barrier::barrier_at(&cx.threads, at, pc);
        let (cta, counted) = (&mut cx.threads.ctas[at.slot], which.of(cx.memory.shareds));
        let party = &mut cta.party(cx.threads.topology, at.warp, lanes);
        counted.order.depart(party, barrier.fences, which.scope());
        if let Some(vote) = barrier.vote {
            let (result, mark) = (counted.counts.last.1.result(vote.op), counted.marks[1]);
            ones(lanes).for_each(|lane| cta.warps[at.warp].set(vote.result, lane, result, mark));
        }
        restrict::disclaim_scopes(cx, at, pc, lanes);
        cx.steering.trace(&cx.threads, at, index, What::Departs);
    }
    cx.threads.warp_mut(at).arrived[which.level()] = None;
    cx.threads.wake(at, 1, |_| true);
}
