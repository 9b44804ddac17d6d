//! Lanes of a warp that wait for one another: warp barriers, collectives and matrix instructions
//! (W1 to W5). Only the barrier orders memory.

use smallvec::SmallVec;
use warpsift_ir::{Barrier, Collective, CollectiveOp, OnExit, Op, Operand, Participants};

use super::position::At;
use super::threads::{LaneGroup, State, Threads};
use super::{Context, operands, restrict, restrictions};
use crate::bits::{lowest, ones};
use crate::code::{Pc, plane};
use crate::coverage::Reason;
use crate::detect::{Mark, Sink, Taint};
use crate::exec::{WarpWords, exchange};

/// The lanes that take part, by the step that each is at.
type Meeting = [(u64, Pc)];

/// Runs the step for the lanes whose partners are all here, and leaves the others waiting.
/// Returns whether the whole warp has come to a matrix instruction, for the caller to run.
pub(super) fn meet(cx: &mut Context, at: At, group: &mut LaneGroup, op: &Op) -> bool {
    let members: Option<&[Operand]> = match op {
        Op::Collective(collective) => Some(&collective.members),
        Op::Barrier(barrier) => match &barrier.participants {
            Participants::Warp { members } => Some(members),
            _ => unreachable!("wider barriers count warps"),
        },
        _ => None,
    };
    let (pc, mut rest, mut is_anyone_waiting) = (group.pc, group.lanes, false);
    members
        .into_iter()
        .flatten()
        .for_each(|&word| operands::uses(cx, at, pc, rest, plane(word), Sink::Synchronisation));
    let mut is_whole = false;
    while rest != 0 {
        let (mask, lanes) = next_group(cx, at, pc, rest, members);
        rest &= !lanes;
        if mask & awaitable(&cx.threads, at, op) == lanes {
            is_whole |= hold_meeting(cx, at, &[(lanes, pc)]);
        } else {
            let waiting = LaneGroup { state: State::Meeting(mask), ..group.split(lanes) };
            cx.threads.warp_mut(at).put(waiting);
            is_anyone_waiting = true;
        }
    }
    is_whole | (is_anyone_waiting && try_meetings(cx, at))
}

/// The mask of the lowest of these lanes, and those of them that have the same.
fn next_group(
    cx: &mut Context,
    at: At,
    pc: Pc,
    lanes: u64,
    members: Option<&[Operand]>,
) -> (u64, u64) {
    let warp = cx.threads.warp(at);
    let words = match members {
        None => return (warp.all, lanes),
        Some([]) => {
            // Who is here together depends on the schedule, unless lanes run in lockstep.
            cx.detector.depend_if(
                !cx.threads.plan(at).target.lockstep && lanes != warp.live,
                Reason::WarpMembers,
            );
            return (lanes, lanes);
        }
        Some(words) => words,
    };
    let word_of = |word| u64::from(warp.word(word, lowest(lanes)));
    let mask = words.iter().rev().fold(0, |mask, &word| mask << 32 | word_of(word));
    let same = words.iter().fold(lanes, |same, &word| warp.lanes_alike(word, same));
    if same & !mask != 0 {
        let actor = cx.threads.actor(at, same & !mask, pc);
        restrictions::misuse(&mut cx.detector, actor, None, || {
            format!("lane {} is missing from its own mask, {mask:#x}", lowest(same & !mask))
        });
    }
    (mask | same, same)
}

/// The lanes that a mask can make anyone wait for.
fn awaitable(threads: &Threads, at: At, op: &Op) -> u64 {
    let warp = threads.warp(at);
    if matches!(op, Op::Barrier(barrier) if barrier.on_exit == OnExit::Hangs) {
        warp.all
    } else {
        warp.live
    }
}

/// Completes every meeting whose last lane has come, or has exited. Returns as [`meet`] does.
pub(super) fn try_meetings(cx: &mut Context, at: At) -> bool {
    let (mut index, mut is_whole) = (0, false);
    while let Some(group) = cx.threads.warp(at).groups.get(index) {
        index += 1;
        let (State::Meeting(mask), pc) = (group.state.clone(), group.pc) else { continue };
        let op = cx.threads.op_at(at, pc);
        let is_partner = |other: &&LaneGroup| {
            other.state == State::Meeting(mask)
                && match (op, cx.threads.op_at(at, other.pc)) {
                    (Op::Collective(a), Op::Collective(b)) => {
                        (a.op, a.inputs.len(), a.outputs.len())
                            == (b.op, b.inputs.len(), b.outputs.len())
                    }
                    (Op::Barrier(_), Op::Barrier(_)) => true,
                    _ => other.pc == pc,
                }
        };
        let meeting: SmallVec<[(u64, Pc); 2]> = cx
            .threads
            .warp(at)
            .groups
            .iter()
            .filter(is_partner)
            .map(|other| (other.lanes, other.pc))
            .collect();
        let lanes = lanes_of(&meeting);
        if mask & awaitable(&cx.threads, at, op) & !lanes == 0 {
            is_whole |= hold_meeting(cx, at, &meeting);
            cx.threads.wake(at, 1, |group| group.lanes & lanes != 0);
            index = 0;
        }
    }
    is_whole
}

fn hold_meeting(cx: &mut Context, at: At, meeting: &Meeting) -> bool {
    let (lanes, pc) = (lanes_of(meeting), meeting[0].1);
    cx.threads.warp_mut(at).order.meeting = (cx.threads.ctas[at.slot].state.time, lanes);
    match cx.threads.op_at(at, pc) {
        Op::Barrier(barrier) => warp_barrier(cx, at, meeting, barrier),
        Op::Collective(collective) => run_collective(cx, at, meeting, collective),
        _ if lanes == cx.threads.warp(at).all
            && cx.threads.plan(at).warp_width == lanes.count_ones() as usize =>
        {
            return true;
        }
        op => restrictions::misuse(&mut cx.detector, cx.threads.actor(at, lanes, pc), None, || {
            let what = match op {
                Op::Tensor(_) => "an instruction on tensor memory",
                _ => "a matrix instruction",
            };
            format!("{what} needs every lane of its warp, and some have exited or do not exist")
        }),
    }
    false
}

fn warp_barrier(cx: &mut Context, at: At, meeting: &Meeting, barrier: &Barrier) {
    let lanes = lanes_of(meeting);
    meeting.iter().for_each(|&(lanes, pc)| restrict::disclaim_scopes(cx, at, pc, lanes));
    cx.threads.tick(at, lanes);
    cx.threads.party(at, lanes).warp_barrier(barrier.fences);
    meeting.iter().for_each(|&(lanes, pc)| restrict::disclaim_scopes(cx, at, pc, lanes));
}

fn run_collective(cx: &mut Context, at: At, meeting: &Meeting, first: &Collective) {
    let lanes = lanes_of(meeting);
    let parts: SmallVec<[(u64, &Collective); 2]> = meeting
        .iter()
        .filter_map(|&(lanes, pc)| {
            if let Op::Collective(own) = cx.threads.op_at(at, pc) {
                Some((lanes, &**own))
            } else {
                None
            }
        })
        .collect();
    let (mut inputs, mut outputs) = ([[0; 64]; 3], [[0; 64]; 2]);
    let time = cx.threads.ctas[at.slot].state.time;
    let warp = &mut cx.threads.ctas[at.slot].warps[at.warp];
    warp.collective = (time, lanes);
    let mut is_marked = [false; 3];
    for &(lanes, own) in &parts {
        for (index, (words, &input)) in inputs.iter_mut().zip(&own.inputs).enumerate() {
            let plane_words = warp.registers.plane(plane(input));
            copy_lanes(words, plane_words, lanes);
            is_marked[index] |= warp.marks.lanes(plane(input)) & lanes != 0;
        }
    }
    exchange(first.op, lanes, &inputs[..first.inputs.len()], &mut outputs[..first.outputs.len()]);
    // A gather's fallback is mostly undefined, and mostly not needed.
    let falls_back = || {
        ones(lanes).any(|lane| lanes.checked_shr(inputs[1][lane]).is_none_or(|from| from & 1 == 0))
    };
    let marks = (is_marked[0] || is_marked[1] || (is_marked[2] && falls_back()))
        .then(|| exchanged_marks(cx, at, &parts, &inputs[1], meeting[0].1));
    let warp = cx.threads.warp_mut(at);
    for &(lanes, own) in &parts {
        for (word, &output) in own.outputs.iter().enumerate() {
            let plane_words = warp.registers.plane_mut(output);
            copy_lanes(plane_words, &outputs[word], lanes);
            match &marks {
                Some(marks) => ones(lanes)
                    .for_each(|lane| warp.marks.set(output, 1 << lane, marks[word][lane])),
                None => warp.marks.set(output, lanes, Mark::CLEAN),
            }
        }
    }
}

/// By output word and lane. `peers` is the second input.
fn exchanged_marks(
    cx: &mut Context,
    at: At,
    parts: &[(u64, &Collective)],
    peers: &WarpWords,
    pc: Pc,
) -> [[Mark; 64]; 2] {
    let (warp, taints) = (&cx.threads.ctas[at.slot].warps[at.warp], &mut cx.detector.taints);
    let (lanes, first) = (parts.iter().fold(0, |all, part| all | part.0), parts[0].1);
    let input = |index: usize, lane: usize| {
        let own = parts.iter().find(|(lanes, _)| lanes >> lane & 1 == 1);
        own.and_then(|(_, own)| own.inputs.get(index))
            .map_or(Mark::CLEAN, |&word| warp.mark(word, lane))
    };
    let peer = |lane: usize| {
        Some(peers[lane] as usize).filter(|&peer| peer < 64 && lanes >> peer & 1 == 1)
    };
    let mut marks = [[Mark::CLEAN; 64]; 2];
    let mut combined = [Mark::CLEAN; 2];
    for lane in ones(lanes) {
        match first.op {
            CollectiveOp::Gather => {
                let value = peer(lane).map_or_else(
                    || taints.explain(input(2, lane), Taint::AbsentLane(pc)),
                    |peer| input(0, peer),
                );
                marks[0][lane] = taints.union(value, input(1, lane).spread());
            }
            CollectiveOp::Scatter => peer(lane).into_iter().for_each(|peer| {
                marks[0][peer] = taints.union(input(0, lane), input(1, lane).spread())
            }),
            CollectiveOp::Ballot => {
                combined[lane / 32] = taints
                    .union(combined[lane / 32], input(0, lane).spread().byte(0, lane % 32 / 8))
            }
            CollectiveOp::Match | CollectiveOp::Reduce(..) => {
                let own = taints.union(input(0, lane), input(1, lane)).spread();
                combined = [taints.union(combined[0], own); 2];
            }
        }
    }
    if matches!(first.op, CollectiveOp::Gather | CollectiveOp::Scatter) {
        marks
    } else {
        combined.map(|mark| [mark; 64])
    }
}

#[inline]
fn copy_lanes(into: &mut [u32], from: &[u32], lanes: u64) {
    if lanes == u64::from(u32::MAX) {
        into[..32].copy_from_slice(&from[..32]);
    } else {
        ones(lanes).for_each(|lane| into[lane] = from[lane]);
    }
}

fn lanes_of(meeting: &Meeting) -> u64 {
    meeting.iter().fold(0, |all, (lanes, _)| all | lanes)
}
