//! Load buffering: a lane runs on past a relaxed read, and comes back for it (P31).
//!
//! The read waits in a queue with its operands, and so does each later step that needs its result
//! or touches the same bytes. At a step that the queue may not pass, the lane jumps back to each
//! queued step in turn and runs it in the ordinary way, and then takes up where it left off.

use warpsift_ir::{Access, Op, Order, Reg, Scope, Use};

use super::delayed::{Bytes, CatchingUp, Delayed, Fencers, Planes, Queued, Words};
use super::position::At;
use super::region::Target;
use super::threads::{LaneGroup, Threads, Warp};
use super::{Choice, Context, Halt};
use crate::bits::{lowest, ones};
use crate::code::{Next, Pc, Step, plane};
use crate::coverage::Reason;
use crate::incident::Site;

const LONGEST_QUEUE: usize = 32;

enum Meeting {
    /// The step goes before the queue.
    Overtakes,
    Joins,
    /// The queue goes first, as a dependency or the lane's end requires.
    Waits,
    /// The queue goes first, though the model may not require that.
    Hurries,
}

/// What a step reads and writes.
fn planes_of(step: &Step) -> (Planes, Planes) {
    let (mut inputs, mut outputs) = (Planes::new(), Planes::new());
    match step {
        Step::Compute(computation, _) => {
            (inputs, outputs) = (computation.inputs().into(), computation.outputs().into())
        }
        Step::Op(op, _) => op.clone().visit_words(|word| match word {
            Use::Read(operand) => inputs.push(plane(*operand)),
            Use::Write(reg) => outputs.push(*reg),
        }),
        _ => {}
    }
    inputs.extend(step.guard().map(|guard| guard.predicate));
    (inputs, outputs)
}

impl Warp {
    fn words(&self, planes: impl IntoIterator<Item = Reg>, lane: usize) -> Words {
        let word = |reg: Reg| (reg, self.word(reg.into(), lane), self.mark(reg.into(), lane));
        planes.into_iter().map(word).collect()
    }

    fn delayed_of(&self, lane: usize) -> Option<usize> {
        self.delayed.iter().position(|delayed| delayed.lane == lane)
    }
}

fn bytes_of(cx: &Context, at: At, lane: usize, access: &Access) -> Option<Bytes> {
    let size = access.bytes();
    match cx.memory.locate(
        &cx.threads,
        at,
        cx.threads.address_of(at, lane, &access.address),
        size,
    )? {
        Target::Memory(region, offset) => Some((Some(region), offset..offset + size)),
        Target::Local(offset) => Some((None, offset..offset + size)),
        Target::Param(_) | Target::Nowhere => None,
    }
}

/// What an idiom takes to run in program order stays in it.
fn keeps_its_place(threads: &Threads, at: At, access: &Access) -> bool {
    access.assumed_strong.is_some() || (access.volatile && threads.plan(at).target.lockstep)
}

fn may_be_delayed(cx: &Context, at: At, access: &Access) -> bool {
    let is_tracked = cx.steering.policy.plain_is_weak && access.order == Order::Weak;
    (access.order == Order::Relaxed || is_tracked) && !keeps_its_place(&cx.threads, at, access)
}

fn precedes_independent_write(cx: &mut Context, at: At, pc: Pc) -> bool {
    let plan = cx.threads.plan(at);
    let answer = cx.detector.rerun_settings.overtakable.entry(Site { launch: plan.index, pc });
    *answer.or_insert_with(|| plan.code.precedes_independent_write(pc))
}

/// Whether the model lets a write overtake the read at hand, and no run of this search does.
pub(super) fn reads_early(cx: &mut Context, at: At, pc: Pc, lane: usize, access: &Access) -> bool {
    let warp = cx.threads.warp(at);
    let delayed = warp.delayed_of(lane).map(|index| &warp.delayed[index]);
    let is_early = match delayed.filter(|delayed| delayed.catching_up.is_some()) {
        Some(delayed) => delayed.is_hurried,
        None => !(cx.steering.policy.reorders && may_be_delayed(cx, at, access)),
    };
    is_early && precedes_independent_write(cx, at, pc)
}

/// These lanes are about to run an operation. Returns those that put it off.
pub(super) fn delay(cx: &mut Context, at: At, pc: Pc, lanes: u64, op: &Op) -> u64 {
    let orders = |access: &Access| access.order.acquires() || access.order.releases();
    if matches!(op, Op::Fence(_)) || op.access().is_some_and(orders) {
        count_fencers(cx, at, pc, lanes, op);
    }
    let read = op.access().filter(|access| {
        !matches!(op, Op::Store { .. })
            && cx.threads.next(at, pc) != Next::Private
            && may_be_delayed(cx, at, access)
    });
    let Some(access) = read else { return 0 };
    let busy = cx.threads.warp(at).delayed.iter().filter(|delayed| delayed.catching_up.is_some());
    let lanes = busy.fold(lanes, |lanes, delayed| lanes & !(1 << delayed.lane));
    if lanes == 0
        || !precedes_independent_write(cx, at, pc)
        || cx.steering.chooser.choose(Choice::Delay, 2) == 0
    {
        return 0;
    }
    cx.detector.reasons.add(Reason::LoadBuffering, Site { launch: cx.threads.plan(at).index, pc });
    for lane in ones(lanes) {
        let (bytes, warp) = (bytes_of(cx, at, lane, access), cx.threads.warp_mut(at));
        let index = warp.delayed_of(lane).unwrap_or_else(|| {
            warp.delayed.push(Delayed { lane, ..Delayed::default() });
            warp.delayed.len() - 1
        });
        enqueue(&mut cx.threads, at, index, pc, bytes);
    }
    lanes
}

/// A read passes a fence of its CTA only if no other thread there could pair with the fence.
/// A run in which one turns up is none of the model's.
fn count_fencers(cx: &mut Context, at: At, pc: Pc, lanes: u64, op: &Op) {
    let is_passed = (matches!(op, Op::Fence(_)) || op.effects().releases)
        && cx.threads.warp(at).delayed_of(lowest(lanes)).is_some();
    let (own, fencers) = ((at.warp, lanes), &mut cx.threads.ctas[at.slot].state.fencers);
    let before = *fencers;
    *fencers = match before {
        Fencers::None if lanes.is_power_of_two() => Fencers::One(own, is_passed),
        Fencers::One(first, passed) if first == own => Fencers::One(own, passed || is_passed),
        _ => Fencers::Several,
    };
    if matches!((before, *fencers), (Fencers::One(_, true), Fencers::Several))
        && cx.steering.probe.is_none()
    {
        let site = Site { launch: cx.threads.plan(at).index, pc };
        cx.detector.reasons.add(Reason::UntriedLoadBuffering, site);
        cx.steering.halt = Some(Halt::Redundant);
    }
}

fn fences_alone(threads: &Threads, at: At, lanes: u64, scope: Scope) -> bool {
    scope <= Scope::Cta
        && match threads.ctas[at.slot].state.fencers {
            Fencers::None => lanes.is_power_of_two(),
            Fencers::One(first, _) => first == (at.warp, lanes),
            Fencers::Several => false,
        }
}

fn enqueue(threads: &mut Threads, at: At, index: usize, pc: Pc, bytes: Option<Bytes>) {
    let (code, warp) = (&threads.plan(at).code, threads.warp_mut(at));
    let step = &code.steps[pc as usize];
    let (mut inputs, outputs) = planes_of(step);
    // Where its guard is false, it leaves its outputs as they are.
    inputs.extend(outputs.iter().copied().filter(|_| step.guard().is_some()));
    let Delayed { lane, pending, queue, .. } = &warp.delayed[index];
    let is_dependent = inputs.iter().any(|reg| pending.contains(reg));
    let reads = matches!(step, Step::Op(Op::Load { .. } | Op::Atomic(_), _));
    // The queue keeps an order that only a dependency calls for.
    let is_hurried = !queue.is_empty() && (reads || !is_dependent);
    inputs.retain(|reg| !pending.contains(reg) && !code.summary.is_invariant(*reg));
    let known = warp.words(inputs, *lane);
    let delayed = &mut warp.delayed[index];
    delayed.is_hurried |= is_hurried;
    delayed.pending.extend_from_slice(&outputs);
    delayed.queue.push_back(Queued { pc, known, outputs, bytes });
}

/// Looks at the step that a lane group has come to, for those of its lanes that have put some
/// off. Returns whether any have left it for another step.
pub(super) fn divert(cx: &mut Context, at: At, group: &mut LaneGroup) -> bool {
    let delaying = cx.threads.warp(at).delayed.iter().fold(0, |lanes, it| lanes | 1 << it.lane);
    let before = group.lanes;
    for lane in ones(delaying & before) {
        if let Some(pc) = diverted(cx, at, lane, group.pc, before) {
            let mut moved = LaneGroup { pc, ..group.split(1 << lane) };
            // What the read is to see can come only from the others.
            moved.has_yielded |= pc < group.pc && !cx.steering.policy.is_exhaustive;
            cx.threads.warp_mut(at).put(moved);
        }
    }
    group.lanes != before
}

/// Where one of the lanes at a step goes instead.
fn diverted(cx: &mut Context, at: At, lane: usize, pc: Pc, lanes: u64) -> Option<Pc> {
    let index = cx.threads.warp(at).delayed_of(lane)?;
    if let Some(catching_up) = &cx.threads.warp(at).delayed[index].catching_up {
        return (catching_up.at != Some(pc)).then(|| catch_up(&mut cx.threads, at, index));
    }
    let (step, warp) = (&cx.threads.plan(at).code.steps[pc as usize], cx.threads.warp(at));
    let delayed = &warp.delayed[index];
    if let Some(guard) = step.guard().filter(|it| !delayed.pending.contains(&it.predicate))
        && (warp.word(guard.predicate.into(), lane) != 0) == guard.negated
    {
        return None;
    }
    let (inputs, outputs) = planes_of(step);
    let access = if let Step::Op(op, _) = step { op.access() } else { None };
    let bytes = access.and_then(|access| bytes_of(cx, at, lane, access));
    let is_dependent = inputs.iter().any(|reg| delayed.pending.contains(reg));
    match meeting_of(&cx.threads, at, lanes, delayed, step, is_dependent, bytes.as_ref()) {
        Meeting::Overtakes => {
            cx.threads.warp_mut(at).delayed[index].pending.retain(|reg| !outputs.contains(reg));
            None
        }
        Meeting::Joins => {
            enqueue(&mut cx.threads, at, index, pc, bytes);
            Some(pc + 1)
        }
        meeting @ (Meeting::Waits | Meeting::Hurries) => {
            let known = delayed.queue.iter().flat_map(|it| it.known.iter().map(|word| word.0));
            let written = delayed.queue.iter().flat_map(|it| it.outputs.iter().copied());
            let kept = known.chain(written).filter(|reg| !delayed.pending.contains(reg));
            let saved = warp.words(kept, lane);
            let delayed = &mut cx.threads.warp_mut(at).delayed[index];
            delayed.is_hurried |= matches!(meeting, Meeting::Hurries);
            delayed.catching_up = Some(CatchingUp { at: None, resume: pc, saved });
            Some(catch_up(&mut cx.threads, at, index))
        }
    }
}

fn meeting_of(
    threads: &Threads,
    at: At,
    lanes: u64,
    delayed: &Delayed,
    step: &Step,
    is_dependent: bool,
    bytes: Option<&Bytes>,
) -> Meeting {
    let overtakes_if = |may: bool| if may { Meeting::Overtakes } else { Meeting::Hurries };
    let access = match step {
        Step::Exit => return Meeting::Waits,
        Step::Branch(..) if is_dependent => return Meeting::Waits,
        _ if delayed.queue.len() >= LONGEST_QUEUE => return Meeting::Hurries,
        Step::Compute(..) if is_dependent => return Meeting::Joins,
        Step::Compute(..)
        | Step::Branch(..)
        | Step::Jump(_)
        | Step::Op(Op::Special { .. } | Op::Sleep, _) => return Meeting::Overtakes,
        Step::Op(Op::Fence(fence), _) => {
            return overtakes_if(
                fence.assumed.is_none() && fences_alone(threads, at, lanes, fence.scope),
            );
        }
        Step::Op(op, _) => op.access(),
        Step::Enter(_) | Step::Repeat(_) => None,
    };
    let has_address = |access: &&Access| {
        let words = [access.address.low, access.address.high];
        words.iter().all(|&word| !delayed.pending.contains(&plane(word)))
    };
    let access = access.filter(has_address).filter(|it| !keeps_its_place(threads, at, it));
    let Some(&Access { order, scope, .. }) = access else { return Meeting::Hurries };
    let overlaps = |queued: &Queued| {
        let both = queued.bytes.as_ref().zip(bytes);
        both.is_some_and(|(a, b)| a.0 == b.0 && a.1.start < b.1.end && b.1.start < a.1.end)
    };
    if !is_dependent && !delayed.queue.iter().any(overlaps) {
        overtakes_if(!order.releases() || fences_alone(threads, at, lanes, scope))
    } else if order.acquires() || order.releases() {
        Meeting::Hurries
    } else {
        Meeting::Joins
    }
}

/// Readies a lane's registers for the next queued step, or for where it left off.
fn catch_up(threads: &mut Threads, at: At, index: usize) -> Pc {
    let warp = threads.warp_mut(at);
    let Delayed { lane, queue, catching_up, .. } = &mut warp.delayed[index];
    let (lane, state) = (*lane, catching_up.as_mut().expect("the lane is catching up"));
    let (pc, words) = match queue.pop_front() {
        Some(queued) => (*state.at.insert(queued.pc), queued.known),
        None => {
            let ending = (state.resume, std::mem::take(&mut state.saved));
            warp.delayed.swap_remove(index);
            ending
        }
    };
    words.into_iter().for_each(|(reg, word, mark)| warp.set(reg, lane, word, mark));
    pc
}
