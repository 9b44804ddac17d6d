//! Logs the events of a run for its probe, and steers two of its accesses into the chosen order.

use warpsift_ir::Op;

use super::memory::Memory;
use super::position::At;
use super::probe::{Event, Point, Steer, What};
use super::region::Region;
use super::steering::Steering;
use super::threads::{LaneGroup, State, Threads};
use crate::bits::ones;
use crate::code::Pc;
use crate::detect::{LINE_BYTES, Record};
use crate::incident::{Actor, ByteRange, MemoryId, Site, Traits};
use crate::order::Epoch;
use crate::tensor_memory::{Access, cell_at};

const MOST_EVENTS: usize = 200_000;

/// What [`Steering::end_probed`] must undo.
pub(super) struct Probed {
    real_value: Option<u128>,
}

impl Steering<'_> {
    /// Must precede an operation. Returns the lanes that are not held back.
    #[cold]
    pub fn watch_op(
        &mut self,
        threads: &mut Threads,
        memory: &mut Memory,
        at: At,
        group: &mut LaneGroup,
        mut lanes: u64,
        op: &Op,
    ) -> (u64, Option<Probed>) {
        let (pc, name, plan) = (group.pc, threads.warp_name(at), threads.plan(at));
        let is_logged = !matches!(
            op,
            Op::Special { .. }
                | Op::Collective(_)
                | Op::Assert { .. }
                | Op::Require { .. }
                | Op::Print(_)
                | Op::Sleep
                | Op::MatrixFence
                | Op::Matrix(_)
                | Op::LoadMatrices { .. }
                | Op::StoreMatrices { .. }
                | Op::DeclareScope(_)
        ) && op.access().is_none()
            && !(op.tensor().is_some() && op.effects().completion.is_some());
        if is_logged {
            self.trace_group(threads, at, &LaneGroup { lanes, ..group.clone() }, What::Runs);
        }
        let probe = self.probe.as_deref_mut().expect("only a probe leads here");
        if !probe.sites.contains(&Site { launch: plan.index, pc }) {
            return (lanes, None);
        }
        let counts = probe.executions.entry((name.0, name.1, pc)).or_insert([0; 64]);
        if let Steer::Hold { held, until } = probe.steer
            && (held.cta, held.pc, held.execution) == (name.0, pc, counts[held.lane] + 1)
            // Against another CTA the whole of this one is slow, so that every reader is late.
            && (held.warp == name.1 || held.cta != until.cta)
            && lanes >> held.lane & 1 == 1
            && !probe.is_released
            && !matches!(op, Op::Copy(_))
        {
            // A slow warp is the likelier story, unless the other access is its own.
            let slow = if (until.cta, until.warp) == name && op.access().is_some() {
                1 << held.lane
            } else {
                group.lanes
            };
            lanes &= !slow;
            threads.ctas[at.slot].warps[at.warp]
                .put(LaneGroup { state: State::Held, ..group.split(slow) });
        }
        if lanes == 0 {
            return (0, None);
        }
        ones(lanes).for_each(|lane| counts[lane] += 1);
        probe.positions.insert((name.0, name.1, pc), group.position(&plan.code));
        let steered = match probe.steer {
            Steer::Hold { until: point, .. } | Steer::Show { reader: point, .. } => {
                Some(point).filter(|&point| probe.is_among(point, name, pc, lanes))
            }
            Steer::Freely => None,
        };
        let point = steered
            .or(probe.point(name, pc, crate::bits::lowest(lanes)))
            .filter(|_| !matches!(op, Op::Copy(_)));
        (lanes, self.begin_probed(threads, memory, point))
    }

    pub fn last_point(&self, threads: &Threads, at: At, pc: Pc, lane: usize) -> Option<Point> {
        self.probe.as_ref()?.point(threads.warp_name(at), pc, lane)
    }

    pub fn holds_copy(&self, point: Option<Point>) -> bool {
        self.probe.as_ref().is_some_and(|probe| {
            !probe.is_released
                && matches!(probe.steer, Steer::Hold { held, .. } if Some(held) == point)
        })
    }

    #[inline]
    fn focus(&self, threads: &Threads) -> Option<(Region, ByteRange)> {
        let focus = self.probe.as_ref()?.focus?;
        match focus.memory_id {
            MemoryId::Buffer(index) => Some((Region::Buffer(index), focus)),
            MemoryId::Shared(cta) => Some((Region::Shared(*threads.slots.get(&cta)?), focus)),
            MemoryId::Tensor(_) => None,
        }
    }

    /// The focus, if it is a cell of tensor memory.
    fn focused_cell<'m>(&self, threads: &Threads, memory: &'m mut Memory) -> Option<&'m mut u32> {
        let focus = self.probe.as_ref()?.focus?;
        let MemoryId::Tensor(cta) = focus.memory_id else { return None };
        memory.shareds[*threads.slots.get(&cta)?].tensor.cells.word_mut(cell_at(focus.offset))
    }

    fn peek_focus(&self, threads: &Threads, memory: &mut Memory) -> Option<u128> {
        let bytes = self.focus(threads).map(|(region, focus)| memory.peek(region, focus.range()));
        bytes.or_else(|| self.focused_cell(threads, memory).map(|word| (*word).into()))
    }

    /// Logs an access to a CTA's tensor memory that has just been made, if it touches the focus.
    pub fn trace_cells(
        &mut self,
        threads: &Threads,
        memory: &mut Memory,
        at: At,
        cta: u32,
        access: &Access,
    ) {
        let is_touched = |it: &ByteRange| {
            it.memory_id == MemoryId::Tensor(cta) && access.area.has(cell_at(it.offset))
        };
        let Some(probe) = self.probe.as_deref() else { return };
        let Some(byte_range) = probe.focus.filter(is_touched) else { return };
        let (warp, current) =
            (threads.warp_name(at), probe.current.filter(|it| it.0.pc == access.pc));
        let position =
            probe.positions.get(&(warp.0, warp.1, access.pc)).cloned().unwrap_or_default();
        let traits = Traits::WRITE.when(access.role.writes());
        let actor = Actor { traits, ..Actor::new(threads.topology, access.epoch, access.pc) };
        let (point, before) = (current.map(|it| it.0), current.and_then(|it| it.1));
        let value = self.peek_focus(threads, memory).unwrap_or(0);
        let what = What::Access { byte_range, value, before, is_strong: false, point };
        let views = threads.warp(at).order.views.clone();
        self.log(Event { actor, warp, lanes: actor.epoch.lanes, position, what, views });
    }

    fn poke_focus(&self, threads: &Threads, memory: &mut Memory, value: u128) {
        if let Some(word) = self.focused_cell(threads, memory) {
            return *word = value as u32;
        }
        let Some((region, focus)) = self.focus(threads) else { return };
        let bytes = match region {
            Region::Shared(slot) => &mut memory.shareds[slot].memory.bytes,
            Region::Buffer(index) => {
                memory.global.will_write(index as usize, focus.range());
                &mut memory.global.buffers[index as usize].bytes
            }
        };
        bytes[focus.range()].copy_from_slice(&value.to_le_bytes()[..focus.size]);
    }

    /// A counted step, or the landing of its copy, is about to run.
    pub fn begin_probed(
        &mut self,
        threads: &Threads,
        memory: &mut Memory,
        point: Option<Point>,
    ) -> Option<Probed> {
        let (point, before) = (point?, self.peek_focus(threads, memory));
        let probe = self.probe.as_deref_mut()?;
        probe.current = Some((point, before));
        match probe.steer {
            Steer::Show { reader, value } if reader == point => {
                self.poke_focus(threads, memory, value);
                Some(Probed { real_value: before })
            }
            _ => Some(Probed { real_value: None }),
        }
    }

    pub fn end_probed(
        &mut self,
        threads: &mut Threads,
        memory: &mut Memory,
        probed: Option<Probed>,
    ) {
        let Some((Probed { real_value }, probe)) = probed.zip(self.probe.as_deref_mut()) else {
            return;
        };
        match (probe.current.take(), probe.steer) {
            (Some((point, _)), Steer::Hold { until, .. }) if point == until => {
                _ = self.release_held(threads)
            }
            (_, Steer::Show { value, .. }) if self.peek_focus(threads, memory) == Some(value) => {
                real_value.into_iter().for_each(|value| self.poke_focus(threads, memory, value));
            }
            _ => {}
        }
    }

    /// Returns whether anything was being held.
    pub fn release_held(&mut self, threads: &mut Threads) -> bool {
        let Some(probe) = self.probe.as_deref_mut() else { return false };
        let Steer::Hold { held, .. } = probe.steer else { return false };
        if std::mem::replace(&mut probe.is_released, true) {
            return false;
        }
        if let Some(&slot) = threads.slots.get(&held.cta) {
            for warp in 0..threads.ctas[slot].warps.len() {
                threads.wake(At { slot, warp }, 0, |group| group.state == State::Held);
            }
        }
        true
    }

    fn log(&mut self, event: Event) {
        if let Some(probe) = self.probe.as_deref_mut().filter(|probe| {
            probe.events.len() < MOST_EVENTS
                || matches!(event.what, What::Access { point: Some(_), .. })
                    && probe.events.len() < 2 * MOST_EVENTS
        }) {
            probe.events.push(event);
        }
    }

    #[inline]
    pub fn trace(&mut self, threads: &Threads, at: At, group: usize, what: What) {
        if self.probe.is_some() {
            self.trace_group(threads, at, &threads.warp(at).groups[group].clone(), what);
        }
    }

    pub fn trace_group(&mut self, threads: &Threads, at: At, group: &LaneGroup, what: What) {
        let warp = threads.warp_name(at);
        if self
            .probe
            .as_ref()
            .is_some_and(|probe| probe.warps.contains(&warp) || what == What::Fails)
        {
            let position = group.position(&threads.plan(at).code);
            self.log(Event {
                actor: threads.actor(at, group.lanes, group.pc),
                warp,
                lanes: group.lanes,
                position,
                what,
                views: threads.warp(at).order.views.clone(),
            });
        }
    }

    /// The access just logged read this older value, and not the one in memory.
    pub fn trace_stale_value(&mut self, epoch: Epoch, stale: u128) {
        let last = self.probe.as_deref_mut().and_then(|probe| probe.events.last_mut());
        if let Some(Event { what: What::Access { value, before, .. }, .. }) =
            last.filter(|event| event.actor.epoch == epoch)
        {
            *before = Some(std::mem::replace(value, stale));
        }
    }

    pub fn trace_access(
        &mut self,
        threads: &Threads,
        memory: &Memory,
        at: At,
        (region, line): (Region, usize),
        record: &Record,
        is_strong: bool,
    ) {
        let (Some(probe), warp) = (self.probe.as_deref(), threads.warp_name(at)) else { return };
        let mut events = Vec::new();
        for (lane, bytes) in record.by_lane().filter(|&(_, bytes)| bytes != 0) {
            let first = crate::bits::lowest(bytes);
            let own = memory.byte_range(
                region,
                line * LINE_BYTES + first,
                LINE_BYTES - bytes.leading_zeros() as usize - first,
            );
            let focus = probe.focus.filter(|focus| focus.overlaps(own));
            let Some(byte_range) =
                focus.or((is_strong && probe.warps.contains(&warp)).then_some(own))
            else {
                continue;
            };
            let current =
                probe.current.filter(|(point, _)| point.pc == record.pc && focus.is_some());
            // A copy or a product is named by the lane that issued it, whenever it lands.
            let point = current.and_then(|(point, _)| {
                if record.agent.is_warp() {
                    probe.point(warp, record.pc, lane)
                } else {
                    Some(point)
                }
            });
            let what = What::Access {
                byte_range,
                value: memory.peek(region, byte_range.range()),
                before: current.and_then(|current| current.1),
                is_strong,
                point,
            };
            let actor = Actor {
                epoch: Epoch { lanes: 1 << lane, ..record.epoch() },
                ..record.actor(threads.topology, 1 << lane)
            };
            let position =
                probe.positions.get(&(warp.0, warp.1, record.pc)).cloned().unwrap_or_default();
            let views = threads.warp(at).order.views.clone();
            events.push(Event { actor, warp, lanes: 1 << lane, position, what, views });
        }
        events.into_iter().for_each(|event| self.log(event));
    }
}
