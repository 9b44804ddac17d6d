//! Runs the operations on mbarriers, lane by lane (M1 to M18).

use warpsift_ir::{MbarrierAction, MbarrierOp, NoteClass, Op, Operand};

use super::lifetime::{Handle, state_of};
use super::marked::Value;
use super::memory::{MbarrierState, Memory};
use super::position::At;
use super::region::{Region, Target};
use super::threads::{LaneGroup, State};
use super::transfer::Viewpoint;
use super::{Choice, Context, address, judging, lifetime, operands, restrictions, spin};
use crate::Kind;
use crate::bits::{lowest, ones};
use crate::code::Pc;
use crate::coverage::Reason;
use crate::detect::{Mark, Record};
use crate::incident::{Actor, Awaited, Traits};
use crate::memory::Pointer;
use crate::order::{Clock, Epoch, Phases, View};
use crate::sync::{Change, MBARRIER_BYTES as BYTES, Mbarrier};

/// How often a lane falls behind. Without a bound, lanes that spin could starve it.
const MOST_LAGS: u32 = 64;

/// Runs the step for the active lanes of a lane group, and parks those whose blocking test fails.
pub(super) fn operate(
    cx: &mut Context,
    at: At,
    group: &mut LaneGroup,
    mut rest: u64,
    barrier: &MbarrierOp,
) {
    let (pc, time) = (group.pc, cx.threads.tick(at, rest));
    operands::use_address(cx, at, pc, rest, &barrier.address);
    while rest != 0 {
        let address = cx.threads.address_of(at, lowest(rest), &barrier.address);
        let lanes = ones(rest)
            .filter(|&lane| cx.threads.address_of(at, lane, &barrier.address) == address)
            .fold(0, |same, lane| same | 1 << lane);
        rest &= !lanes;
        let epoch = Epoch { lanes, ..time };
        let place = barrier_place(cx, at, pc, lowest(lanes), address);
        if place.is_some_and(|(slot, _)| slot != at.slot) && !barrier.op.reaches_peers() {
            let text = "another CTA's mbarrier takes only counts of bytes, and arrivals \
                        with no result";
            restrictions::break_rule(cx, at, pc, lanes, Kind::BarrierMisuse, text);
        }
        place.into_iter().for_each(|(slot, _)| address::visit(cx, at, slot, epoch, pc, lanes));
        let writes = !matches!(barrier.op, MbarrierAction::Test { .. });
        let handle = place.and_then(|(slot, offset)| match barrier.op {
            MbarrierAction::Init { .. } => Some(claim_bytes(cx, at, epoch, pc, slot, offset)),
            _ => lifetime::use_barrier(cx, at, epoch, pc, slot, offset, writes),
        });
        let MbarrierAction::Test { parity, done } = barrier.op else {
            handle.into_iter().for_each(|it| change_barrier(cx, at, epoch, pc, it, barrier));
            continue;
        };
        // A broken barrier has been reported, and holds no one up.
        let failed = handle.map_or(0, |it| test(cx, at, epoch, pc, it, barrier, parity));
        if let Some(done) = done {
            for lane in ones(lanes) {
                cx.threads.warp_mut(at).set(
                    done,
                    lane,
                    u32::from(failed >> lane & 1 == 0),
                    Mark::CLEAN,
                );
            }
        } else if let Some((slot, offset)) = place.filter(|_| failed != 0) {
            let watch =
                spin::watch_of(&cx.memory, Region::Shared(slot), offset..offset + BYTES, pc);
            spin::park(
                cx,
                at,
                LaneGroup { state: State::Parked([watch].into()), ..group.split(failed) },
            );
        }
    }
}

/// Keeps one lane from a test until no other thread can run, so that it misses its phase if
/// anything lets it (M12). Returns that lane.
pub(super) fn lag(cx: &mut Context, at: At, group: &mut LaneGroup, lanes: u64, op: &Op) -> u64 {
    let is_test = matches!(op, Op::Mbarrier(it) if matches!(it.op, MbarrierAction::Test { .. }));
    if !(is_test && cx.steering.policy.lags)
        || cx.threads.plan(at).target.lockstep
        || lanes.is_power_of_two()
    {
        return 0;
    }
    let (lane, lags) = cx.threads.warp(at).laggard.unwrap_or_else(|| {
        let choice = cx.steering.chooser.choose(Choice::Laggard, lanes.count_ones() as usize);
        (ones(lanes).nth(choice).expect("it is one of them"), 0)
    });
    let late = if lags < MOST_LAGS { lanes & 1 << lane } else { 0 };
    let warp = cx.threads.warp_mut(at);
    warp.laggard = Some((lane, lags + u32::from(late != 0)));
    warp.put(LaneGroup { has_yielded: true, ..group.split(late) });
    late
}

pub(super) fn barrier_place(
    cx: &mut Context,
    at: At,
    pc: Pc,
    lane: usize,
    address: Pointer,
) -> Option<(usize, usize)> {
    match address::resolve(cx, at, pc, lane, address, BYTES, BYTES) {
        Target::Memory(Region::Shared(slot), offset) => return Some((slot, offset)),
        Target::Nowhere => {}
        _ => restrictions::misuse(
            &mut cx.detector,
            cx.threads.actor(at, 1 << lane, pc),
            None,
            || "an mbarrier must lie in shared memory".into(),
        ),
    }
    None
}

/// Initialising is a plain write to the barrier's bytes.
fn claim_bytes(
    cx: &mut Context,
    at: At,
    epoch: Epoch,
    pc: Pc,
    slot: usize,
    offset: usize,
) -> Handle {
    let view = &cx.threads.warp(at).order.views.of(lowest(epoch.lanes)).clone();
    let viewpoint = Viewpoint { at, view, issued: epoch.time, completed: None };
    let record = Record::new(epoch, pc, offset, BYTES, Traits::WRITE);
    judging::write_judged(
        cx,
        &viewpoint,
        Region::Shared(slot),
        offset,
        record,
        BYTES,
        &Value::ZERO,
    );
    let order = Phases::new(cx.threads.ctas[slot].warps[0].order.who, (epoch, pc));
    let (barriers, counts) = (&mut cx.memory.shareds[slot].mbarriers, Mbarrier::default());
    barriers.retain(|barrier| barrier.offset != offset);
    barriers.push(MbarrierState { offset, is_live: true, counts, order, seen: Vec::new() });
    Handle(slot, barriers.len() - 1)
}

fn change_barrier(
    cx: &mut Context,
    at: At,
    epoch: Epoch,
    pc: Pc,
    handle: Handle,
    barrier: &MbarrierOp,
) {
    use MbarrierAction::*;
    cx.threads.warp_mut(at).made_progress(epoch.lanes);
    let actor = cx.threads.actor(at, epoch.lanes, pc);
    match barrier.op {
        Init { count } => {
            let count = operands::control_word(cx, at, pc, lowest(epoch.lanes), count);
            let (counts, misuse) = Mbarrier::new(count);
            state_of(&mut cx.memory, handle).counts = counts;
            return misuse
                .into_iter()
                .for_each(|text| restrictions::misuse(&mut cx.detector, actor, None, || text));
        }
        Invalidate => {
            if lifetime::end_barrier(cx, at, handle, actor, epoch.lanes)
                && state_of(&mut cx.memory, handle).order.has_unawaited_commit()
            {
                cx.detector.incidents.note(NoteClass::CommitOrder, [Some(actor), None]);
            }
            return;
        }
        ArriveAfterCopies { .. } => cx.threads.warp_mut(at).last_copy = None,
        Arrive { .. } | ExpectBytes(_) | CompleteBytes(_) | Test { .. } => {}
    }
    // Lanes arrive one by one, and those that fall in one phase publish together.
    let mut batch = 0;
    for lane in ones(epoch.lanes) {
        let change = Change::of(&barrier.op, |word| operands::control_word(cx, at, pc, lane, word));
        let before = state_of(&mut cx.memory, handle).counts;
        let (completes, misuse) = state_of(&mut cx.memory, handle).counts.apply(change);
        misuse
            .into_iter()
            .for_each(|text| restrictions::misuse(&mut cx.detector, actor, None, || text.into()));
        if let Arrive { ref token, .. } = barrier.op {
            for (&reg, word) in token.iter().zip(before.token()) {
                cx.threads.warp_mut(at).set(reg, lane, word, Mark::CLEAN);
            }
        }
        batch |= 1 << lane;
        if !(completes || epoch.lanes >> lane == 1) {
            continue;
        }
        let lanes = std::mem::take(&mut batch);
        let order = &mut cx.memory.shareds[handle.0].mbarriers[handle.1].order;
        let mut party = cx.threads.ctas[at.slot].party(cx.threads.topology, at.warp, lanes);
        order.arrive(&mut party, barrier, cx.detector.note_policy);
        let is_unwaited = before.phase > 0 && order.is_unwaited(&party);
        drop(party);
        if is_unwaited {
            let (actors, class) =
                ([Some(cx.threads.actor(at, lanes, pc)), None], NoteClass::UnwaitedPhase);
            cx.detector.incidents.note(class, actors);
        }
        settle_phase(cx, handle, completes);
    }
}

/// A copy has landed. `ran` is what had run at its issue.
pub(super) fn complete_bytes(
    cx: &mut Context,
    handle: Handle,
    (epoch, pc): (Epoch, Pc),
    bytes: usize,
    ran: &Clock,
) {
    let state = state_of(&mut cx.memory, handle);
    let (completes, _) = state.counts.apply(Change::of_copy(bytes));
    state.order.land(epoch, pc, ran);
    settle_phase(cx, handle, completes);
}

pub(super) fn arrive_by_commit(cx: &mut Context, handle: Handle, commit: (Epoch, Pc), view: &View) {
    let state = state_of(&mut cx.memory, handle);
    let (completes, misuse) = state.counts.apply(Change::of_commit());
    state.order.commit(commit, view);
    if let Some(text) = misuse {
        let actor = Actor::new(cx.threads.topology, commit.0, commit.1);
        restrictions::misuse(&mut cx.detector, actor, None, || text.into());
    }
    settle_phase(cx, handle, completes);
}

fn settle_phase(cx: &mut Context, handle: Handle, completes: bool) {
    let shared = &mut cx.memory.shareds[handle.0];
    let MbarrierState { offset, counts, order, .. } = &mut shared.mbarriers[handle.1];
    if completes {
        order.complete();
        // Parked lanes watch bytes, so the phase is kept in the barrier's own.
        shared.memory.bytes[*offset..][..4].copy_from_slice(&counts.phase.to_le_bytes());
        cx.memory.has_changed = true;
    }
    judge_phases(cx, handle);
}

fn judge_phases(cx: &mut Context, handle: Handle) {
    let Phases { can_vary, lanes_can_differ, .. } = state_of(&mut cx.memory, handle).order;
    cx.detector.depend_if(can_vary, Reason::MbarrierPhases);
    cx.detector
        .depend_if(lanes_can_differ && cx.steering.policy.is_exhaustive, Reason::LanesAtWait);
}

/// Returns the lanes for which the phase is not over (M12).
fn test(
    cx: &mut Context,
    at: At,
    epoch: Epoch,
    pc: Pc,
    handle: Handle,
    barrier: &MbarrierOp,
    parity: Operand,
) -> u64 {
    let MbarrierState { counts, offset, .. } = *state_of(&mut cx.memory, handle);
    let failed = ones(epoch.lanes)
        .filter(|&lane| !counts.has_passed(operands::control_word(cx, at, pc, lane, parity)))
        .fold(0, |failed, lane| failed | 1 << lane);
    let (region, passed) = (Region::Shared(handle.0), epoch.lanes & !failed);
    let record = Record::new(epoch, pc, offset, BYTES, Traits::READ);
    spin::watch_access(cx, at, region, offset..offset + BYTES, &record, true);
    let is_wait = matches!(barrier.op, MbarrierAction::Test { done: None, .. })
        || cx.threads.plan(at).code.sites[pc as usize].is_poll;
    let place = cx.memory.place(region, offset);
    let (cta, state) =
        (&mut cx.threads.ctas[at.slot], &mut cx.memory.shareds[handle.0].mbarriers[handle.1]);
    if failed != 0 {
        state.order.fail(&cta.party(cx.threads.topology, at.warp, failed), is_wait);
    }
    if passed != 0 {
        state.seen.resize(state.seen.len().max(at.warp + 1), 0);
        state.seen[at.warp] = counts.phase;
        state.order.pass(
            &mut cta.party(cx.threads.topology, at.warp, passed),
            barrier,
            is_wait,
            place,
        );
    }
    judge_phases(cx, handle);
    failed
}

pub(super) fn awaited_phase(
    memory: &Memory,
    at: At,
    slot: usize,
    offset: usize,
) -> Option<Awaited> {
    let state = &memory.shareds[slot].mbarriers[lifetime::find_barrier(memory, slot, offset)?.1];
    let Mbarrier { phase, pending, bytes, .. } = state.counts;
    let is_late = state.seen.get(at.warp).copied().unwrap_or(0) + 2 <= phase;
    let byte_range = memory.byte_range(Region::Shared(slot), offset, BYTES);
    Some(Awaited::Phase { byte_range, phase, pending, bytes, is_late })
}
