//! Lanes of a warp that wait for one another: warp barriers, collectives and matrix instructions
//! (W1 to W5). Only the barrier orders memory.

use smallvec::SmallVec;
use warpsift_ir::{Barrier, Collective, CollectiveOp, OnExit, Op, Operand, Participants};

use super::Machine;
use super::state::{At, LaneGroup, State};
use crate::bits::{lowest, ones};
use crate::code::{Pc, Step, plane};
use crate::coverage::Reason;
use crate::detect::{Mark, Sink, Taint};
use crate::exec::{WarpWords, exchange};

/// The lanes that take part, by the step that each is at.
type Meeting = [(u64, Pc)];

impl<'a> Machine<'a, '_> {
    pub(super) fn op_at(&self, at: At, pc: Pc) -> &'a Op {
        match &self.plan(at).code.steps[pc as usize] {
            Step::Op(op, _) => op,
            _ => unreachable!("only an operation makes lanes wait"),
        }
    }

    /// Runs the step for the lanes whose partners are all here, and leaves the others waiting.
    pub(super) fn meet(&mut self, at: At, group: &mut LaneGroup, op: &Op) {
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
            .for_each(|&word| self.uses(at, pc, rest, plane(word), Sink::Synchronisation));
        while rest != 0 {
            let (mask, lanes) = self.next_group(at, pc, rest, members);
            rest &= !lanes;
            if mask & self.awaitable(at, op) == lanes {
                self.hold_meeting(at, &[(lanes, pc)]);
            } else {
                let waiting = LaneGroup { state: State::Meeting(mask), ..group.split(lanes) };
                self.warp_mut(at).put(waiting);
                is_anyone_waiting = true;
            }
        }
        if is_anyone_waiting {
            self.try_meetings(at);
        }
    }

    /// The mask of the lowest of these lanes, and those of them that have the same.
    fn next_group(
        &mut self,
        at: At,
        pc: Pc,
        lanes: u64,
        members: Option<&[Operand]>,
    ) -> (u64, u64) {
        let warp = self.warp(at);
        let words = match members {
            None => return (warp.all, lanes),
            Some([]) => {
                // Who is here together depends on the schedule, unless lanes run in lockstep.
                self.detector.depend_if(
                    !self.plan(at).target.lockstep && lanes != warp.live,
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
            let actor = self.actor(at, same & !mask, pc);
            self.misuse(actor, None, || {
                format!("lane {} is missing from its own mask, {mask:#x}", lowest(same & !mask))
            });
        }
        (mask | same, same)
    }

    /// The lanes that a mask can make anyone wait for.
    fn awaitable(&self, at: At, op: &Op) -> u64 {
        let warp = self.warp(at);
        if matches!(op, Op::Barrier(barrier) if barrier.on_exit == OnExit::Hangs) {
            warp.all
        } else {
            warp.live
        }
    }

    /// Completes every meeting whose last lane has come, or has exited.
    pub(super) fn try_meetings(&mut self, at: At) {
        let mut index = 0;
        while let Some(group) = self.warp(at).groups.get(index) {
            index += 1;
            let (State::Meeting(mask), pc) = (group.state.clone(), group.pc) else { continue };
            let op = self.op_at(at, pc);
            let is_partner = |other: &&LaneGroup| {
                other.state == State::Meeting(mask)
                    && match (op, self.op_at(at, other.pc)) {
                        (Op::Collective(a), Op::Collective(b)) => {
                            (a.op, a.inputs.len(), a.outputs.len())
                                == (b.op, b.inputs.len(), b.outputs.len())
                        }
                        (Op::Barrier(_), Op::Barrier(_)) => true,
                        _ => other.pc == pc,
                    }
            };
            let meeting: SmallVec<[(u64, Pc); 2]> = self
                .warp(at)
                .groups
                .iter()
                .filter(is_partner)
                .map(|other| (other.lanes, other.pc))
                .collect();
            let lanes = lanes_of(&meeting);
            if mask & self.awaitable(at, op) & !lanes == 0 {
                self.hold_meeting(at, &meeting);
                self.wake(at, 1, |group| group.lanes & lanes != 0);
                index = 0;
            }
        }
    }

    fn hold_meeting(&mut self, at: At, meeting: &Meeting) {
        let (lanes, pc) = (lanes_of(meeting), meeting[0].1);
        self.warp_mut(at).order.meeting = (self.ctas[at.slot].state.time, lanes);
        match self.op_at(at, pc) {
            Op::Barrier(barrier) => self.warp_barrier(at, meeting, barrier),
            Op::Collective(collective) => self.collective(at, meeting, collective),
            op if lanes == self.warp(at).all
                && self.plan(at).warp_width == lanes.count_ones() as usize =>
            {
                self.matrix_op(at, pc, op)
            }
            _ => self.misuse(self.actor(at, lanes, pc), None, || {
                "a matrix instruction needs every lane of its warp, and some have \
                 exited or do not exist"
                    .into()
            }),
        }
    }

    fn warp_barrier(&mut self, at: At, meeting: &Meeting, barrier: &Barrier) {
        let lanes = lanes_of(meeting);
        meeting.iter().for_each(|&(lanes, pc)| self.disclaim_scopes(at, pc, lanes));
        self.tick(at, lanes);
        self.party(at, lanes).warp_barrier(barrier.fences);
        meeting.iter().for_each(|&(lanes, pc)| self.disclaim_scopes(at, pc, lanes));
    }

    fn collective(&mut self, at: At, meeting: &Meeting, first: &Collective) {
        let lanes = lanes_of(meeting);
        let parts: SmallVec<[(u64, &Collective); 2]> = meeting
            .iter()
            .filter_map(|&(lanes, pc)| {
                if let Op::Collective(own) = self.op_at(at, pc) {
                    Some((lanes, &**own))
                } else {
                    None
                }
            })
            .collect();
        let (mut inputs, mut outputs) = ([[0; 64]; 3], [[0; 64]; 2]);
        let time = self.ctas[at.slot].state.time;
        let warp = &mut self.ctas[at.slot].warps[at.warp];
        warp.collective = (time, lanes);
        let mut is_marked = [false; 3];
        for &(lanes, own) in &parts {
            for (index, (words, &input)) in inputs.iter_mut().zip(&own.inputs).enumerate() {
                let plane_words = warp.registers.plane(plane(input));
                copy_lanes(words, plane_words, lanes);
                is_marked[index] |= warp.marks.lanes(plane(input)) & lanes != 0;
            }
        }
        exchange(
            first.op,
            lanes,
            &inputs[..first.inputs.len()],
            &mut outputs[..first.outputs.len()],
        );
        // A gather's fallback is mostly undefined, and mostly not needed.
        let falls_back = || {
            ones(lanes)
                .any(|lane| lanes.checked_shr(inputs[1][lane]).is_none_or(|from| from & 1 == 0))
        };
        let marks = (is_marked[0] || is_marked[1] || (is_marked[2] && falls_back()))
            .then(|| self.exchanged_marks(at, &parts, &inputs[1], meeting[0].1));
        let warp = self.warp_mut(at);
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
        &mut self,
        at: At,
        parts: &[(u64, &Collective)],
        peers: &WarpWords,
        pc: Pc,
    ) -> [[Mark; 64]; 2] {
        let (warp, taints) = (&self.ctas[at.slot].warps[at.warp], &mut self.detector.taints);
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
