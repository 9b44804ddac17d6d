//! Asynchronous copies by lanes, and the groups that complete any asynchronous operation.
//!
//! Nothing else in the launch may write the global bytes that a copy reads, or touch those that it
//! writes, so only its shared ends need order.

use fearless_simd::dispatch;
use warpsift_ir::*;

use super::epochs::Kind;
use super::global::Buffers;
use super::lanes::Lanes;
use super::pattern::PatternId;
use super::pending::{Entry, LaneCopy};
use super::records::Role;
use super::regions::Reach;
use super::run::Run;
use super::{Cluster, Doubt, Proved, doubt_unless};
use crate::code::plane;
use crate::incident::Traits;
use crate::memory::{Location, Pointer, Region, is_written, pointer, resolve};
use crate::order::{Agent, Epoch};
use crate::sync::{Completed, Queues};

impl Cluster<'_> {
    pub fn copy(&mut self, copy: &AsyncCopy, lanes: &Lanes, memory: &Buffers) -> Proved {
        doubt_unless(copy.reduce.is_none(), Doubt::Unsupported)?;
        match (copy.proxy, &copy.source, &copy.destination, copy.completion) {
            (
                Proxy::Generic,
                CopyEnd::Memory(from),
                CopyEnd::Memory(to),
                Completion::Group(queue),
            ) => self.copy_by_lanes(copy, [from, to], queue, lanes, memory),
            _ => self.bulk_copy(copy, lanes, memory),
        }
    }

    /// One lane's bytes of global memory.
    #[inline(always)]
    pub fn global_run(
        &self,
        lane: usize,
        address: u64,
        bytes: usize,
        memory: &Buffers,
    ) -> Proved<Run> {
        match resolve((self.plan, 0), memory.addresses, Pointer::new(Space::Global, address), bytes)
        {
            Some(Location { region: Region::Buffer(buffer), offset, limit, .. }) => {
                doubt_unless(u32::try_from(limit).is_ok(), Doubt::Limit)?;
                Ok(Run::of_lane(buffer, lane, offset, bytes))
            }
            _ => Err(Doubt::OutOfBounds.into()),
        }
    }

    /// Reads a copy's source.
    pub fn fetch(&mut self, run: &Run, memory: &Buffers, into: &mut [u8]) -> Proved {
        let is_defined = match memory.will_read(run.buffer, self.setup)? {
            Some(buffer) => {
                into.copy_from_slice(&buffer.bytes[run.bytes.clone()]);
                is_written(buffer, run.bytes.clone())
            }
            None => self.read_tracked(run, Role::Frozen(false), &mut memory.cursor(), into)?,
        };
        doubt_unless(is_defined, Doubt::Uninitialised)
    }

    fn copy_by_lanes(
        &mut self,
        copy: &AsyncCopy,
        [from, to]: [&Address; 2],
        queue: Queue,
        lanes: &Lanes,
        memory: &Buffers,
    ) -> Proved {
        let bytes =
            self.setup.summary.constant(plane(copy.bytes)).ok_or(Doubt::Unsupported)? as usize;
        let (align, sizes) = (usize::from(copy.align), copy.bytes_read.unwrap_or(copy.bytes));
        let is_small = bytes > 0 && bytes <= 16 && bytes.is_multiple_of(align);
        doubt_unless(is_small && copy.multicast.is_none(), Doubt::Unsupported)?;
        self.require_address(from, lanes);
        let (pc, rank) = (self.pc, self.cta.rank);
        let id = self.own_pattern(Reach::new(pc, to, bytes, align), lanes, memory)?;
        let footprint = self.shareds[rank].patterns.get(id).footprint().clone();
        self.define_disjoint(id);
        // An mbarrier makes a copy known without its lanes, so it cannot stand as their own write.
        match self.setup.summary.uses.copy_arrivals {
            true => {
                self.judge_pending(rank, &footprint, Traits::WRITE | Traits::ASYNCHRONOUS, lanes)
            }
            false => self.record(rank, id, Kind::Write, false, lanes),
        }
        let whole = self.lanes_holding(sizes, bytes as u32, lanes);
        self.for_each_region(
            Reach::new(pc, from, bytes, align),
            &[],
            &whole,
            memory,
            |this, region, _, _| match region {
                Region::Buffer(buffer) => this.copy_placed(buffer, id, memory),
                _ => Err(Doubt::Unsupported.into()),
            },
        )?;
        for lane in (*lanes - whole).iter() {
            let (Pointer { space, address, .. }, size) =
                (pointer(&self.cta.registers, from, lane), self.word(sizes, lane) as usize);
            let mut data = [0; 16];
            if size > 0 {
                doubt_unless(size < bytes && space == Space::Global, Doubt::OutOfBounds)?;
                doubt_unless(address.is_multiple_of(align as u64), Doubt::Misaligned)?;
                self.fetch(
                    &self.global_run(lane, address, size, memory)?,
                    memory,
                    &mut data[..size],
                )?;
            }
            let shared = &mut self.shareds[rank];
            shared.bytes[shared.patterns.get(id).bytes_of(lane)].copy_from_slice(&data[..bytes]);
        }
        let (time, pending) = (self.clocks.tick(), &mut self.shareds[rank].pending);
        pending.busy.insert(&footprint);
        pending.copies.push(LaneCopy { pattern: id, lanes: *lanes, queue, time, pc });
        Ok(())
    }

    /// Copies from `self.places` in a buffer to a pattern.
    fn copy_placed(&mut self, buffer: usize, to: PatternId, memory: &Buffers) -> Proved {
        let (size, mut staged) =
            (self.shareds[self.cta.rank].patterns.get(to).bytes, std::mem::take(&mut self.staged));
        let from = match memory
            .will_read(buffer, self.setup)?
            .filter(|buffer| buffer.unwritten.is_none())
        {
            Some(buffer) => &buffer.bytes,
            None => {
                staged.resize(staged.len().max(self.plan.threads * size), 0);
                let places = self.take_places();
                places.for_each_run(size, |first_lane, count, offset| {
                    let run = Run::of_lanes(buffer, first_lane, count, offset, size);
                    self.fetch(&run, memory, &mut staged[first_lane * size..][..count * size])
                })?;
                let lanes = self.put_back_places(places);
                dispatch!(self.plan.code.level, simd => self.places.line_up(simd, &lanes, size));
                &staged
            }
        };
        let shared = &mut self.shareds[self.cta.rank];
        let (into, pattern) = (&mut shared.bytes[..], shared.patterns.get(to));
        self.places.for_each(&self.places.lanes, |lane, offset| {
            let (into, from) = (&mut into[pattern.places.offset(lane)..], &from[offset..]);
            match size {
                16 => into[..16].copy_from_slice(&from[..16]),
                _ => into[..size].copy_from_slice(&from[..size]),
            }
        });
        self.staged = staged;
        Ok(())
    }

    pub fn commit(&mut self, queue: Queue, lanes: &Lanes) {
        let time = self.clocks.tick();
        for (warp, lanes) in lanes.by_warp(self.plan.warp_width) {
            self.cta
                .queues
                .get_mut(warp)
                .into_iter()
                .for_each(|own| own.commit(queue, lanes, time));
        }
        self.changes += u64::from(queue == Queue::Matrix);
    }

    pub fn wait_for_groups(
        &mut self,
        queue: Queue,
        keep: usize,
        reads_only: bool,
        lanes: &Lanes,
    ) -> Proved {
        if self.cta.queues.is_empty() {
            return Ok(());
        }
        let (width, mut early) = (self.plan.warp_width, Lanes::NONE);
        let mut alike = Vec::<(Lanes, Completed)>::new();
        for (warp, members) in lanes.by_warp(width) {
            let own = Lanes::in_warp(warp, width, members);
            match (
                Queues::wait(&mut self.cta.queues, (warp, members), queue, keep, reads_only),
                alike.last_mut(),
            ) {
                (None, _) => early = early | own,
                (Some(completed), Some((lanes, last))) if *last == completed => {
                    *lanes = *lanes | own
                }
                (Some(completed), _) => alike.push((own, completed)),
            }
        }
        let is_by_lanes = matches!(queue, Queue::Copy | Queue::Warp);
        for (lanes, completed) in alike.iter().filter(|(_, it)| !it.operations.is_empty()) {
            doubt_unless(!completed.is_mismatched, Doubt::Barrier)?;
            if !is_by_lanes || self.setup.summary.uses.copy_arrivals {
                self.clocks.party(self.cta.rank, lanes).complete(
                    queue,
                    &completed.operations,
                    &completed.ran,
                );
            }
            for copy in
                self.shareds[self.cta.rank].pending.copies.iter_mut().filter(|it| it.queue == queue)
            {
                for (warp, _) in lanes.by_warp(width) {
                    let agent = Agent::of_queue(warp as u16, queue, true);
                    copy.lanes.remove_in_warp(
                        warp,
                        width,
                        completed.operations.known(agent, copy.time),
                    );
                }
            }
        }
        self.end_copies();
        self.block(&early);
        Ok(())
    }

    /// A copy by lanes ends as a write by each of them, which others must still be ordered after.
    fn end_copies(&mut self) {
        let rank = self.cta.rank;
        while let Some(index) =
            self.shareds[rank].pending.copies.iter().position(|copy| copy.lanes.is_empty())
        {
            let shared = &mut self.shareds[rank];
            let LaneCopy { pattern: id, pc, .. } = shared.pending.copies.remove(index);
            let pattern = shared.patterns.get(id);
            shared.pending.busy.remove(pattern.footprint());
            shared.interval.access(id, Kind::Write, false);
            let lanes = pattern.places.lanes;
            self.watch(rank, (id, pc), true, false, &lanes);
        }
    }

    /// These lanes' copies are left for an mbarrier to complete.
    pub fn hand_over_copies(&mut self, queue: Queue, lanes: &Lanes) -> Proved {
        let (epoch, shared) = (self.epoch(lanes), &mut self.shareds[self.cta.rank]);
        let is_theirs = |copy: &mut LaneCopy| copy.queue == queue && copy.lanes.meets(lanes);
        for copy in Vec::from_iter(shared.pending.copies.extract_if(.., is_theirs)) {
            let pattern = shared.patterns.get(copy.pattern);
            doubt_unless(lanes.covers(&pattern.places.lanes), Doubt::Unsupported)?;
            let (bytes, lanes) =
                (pattern.footprint().clone(), Some(Box::new((copy.lanes, Some(queue)))));
            shared.pending.busy.remove(&bytes);
            let epoch = Epoch { time: copy.time, ..epoch };
            shared.pending.add_asynchronous(Entry {
                bytes,
                pc: copy.pc,
                traits: Traits::WRITE,
                epoch,
                lanes,
            });
        }
        Ok(())
    }
}
