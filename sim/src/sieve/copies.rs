//! Asynchronous copies between global memory and the CTA's own shared memory.
//!
//! Nothing else in the launch may write the global bytes that a copy reads, or touch those that it
//! writes, so only its shared end needs order.

use std::ops::Range;

use fearless_simd::dispatch;
use warpsift_ir::address::{PARAM_WINDOW, SHARED_WINDOW};
use warpsift_ir::*;

use super::flight::Work;
use super::footprint::Footprint;
use super::lanes::Lanes;
use super::ledger::Ledger;
use super::order::Kind;
use super::overlay::{Overlay, Writing};
use super::pattern::PatternId;
use super::regions::{Reach, Region};
use super::run::Run;
use super::tiles::WARPS_PER_GROUP;
use super::worker::Worker;
use super::{Doubt, Proved, doubt_unless};
use crate::code::{Pc, plane};
use crate::exec::chunk::{equal_lanes, vector};
use crate::exec::{Piece, box_pieces, fill_outside};
use crate::memory::is_written;

const TENSOR_ALIGN: u32 = 128;

fn locate(memory: &Ledger, lane: usize, address: u64, bytes: usize) -> Proved<Run> {
    let (buffer, offset) = memory.addresses.locate(address, bytes).ok_or(Doubt::OutOfBounds)?;
    doubt_unless(u32::try_from(offset + bytes).is_ok(), Doubt::Limit)?;
    Ok(Run::of_lane(buffer, lane, offset, bytes))
}

/// Reads a copy's source.
fn fetch(overlay: &mut Overlay, memory: &Ledger, run: &Run, into: &mut [u8]) -> Proved {
    let is_defined = match memory.will_read(run.buffer) {
        Some(buffer) => {
            into.copy_from_slice(&buffer.bytes[run.bytes.clone()]);
            is_written(buffer, run.bytes.clone())
        }
        None => overlay.read(run, true, &mut memory.cursor(), into)?,
    };
    doubt_unless(is_defined, Doubt::Uninitialised)
}

fn shared_bytes(piece: &Piece) -> Range<usize> {
    piece.shared as usize..piece.shared as usize + piece.bytes as usize
}

impl Worker<'_> {
    pub fn copy(&mut self, pc: Pc, copy: &AsyncCopy, lanes: &Lanes, memory: &Ledger) -> Proved {
        doubt_unless(copy.reduce.is_none() && copy.multicast.is_none(), Doubt::Unsupported)?;
        match (copy.proxy, &copy.source, &copy.destination, copy.completion) {
            (
                Proxy::Generic,
                CopyEnd::Memory(from),
                CopyEnd::Memory(to),
                Completion::Group(queue),
            ) => self.copy_by_lanes(pc, copy, [from, to], queue, lanes, memory),
            (Proxy::Async, ..) => {
                lanes.iter().try_for_each(|lane| self.bulk_copy(pc, copy, lane, memory))
            }
            _ => Err(Doubt::Unsupported),
        }
    }

    fn copy_by_lanes(
        &mut self,
        pc: Pc,
        copy: &AsyncCopy,
        [from, to]: [&Address; 2],
        queue: Queue,
        lanes: &Lanes,
        memory: &Ledger,
    ) -> Proved {
        let bytes = self.survey.constant(plane(copy.bytes)).ok_or(Doubt::Unsupported)? as usize;
        let (align, sizes) =
            (usize::from(copy.align), plane(copy.bytes_read.unwrap_or(copy.bytes)));
        doubt_unless(bytes > 0 && bytes <= 16 && bytes.is_multiple_of(align), Doubt::Unsupported)?;
        self.require_address(from, lanes)?;
        self.marks.require(sizes, lanes)?;
        let id = self.find_shared(Reach { pc, address: to, bytes, align }, lanes)?;
        self.shared.record_disjoint_write(id, false)?;
        let whole = self.lanes_holding(sizes, bytes as u32) & *lanes;
        let reach = Reach { pc, address: from, bytes, align };
        self.for_each_region(reach, &whole, memory, |this, region, _| match region {
            Region::Buffer(buffer) => this.copy_placed(buffer, id, memory),
            _ => Err(Doubt::Unsupported),
        })?;
        for lane in (*lanes - whole).iter() {
            let (address, size) = (self.address_of(from, lane), self.registers.plane(sizes)[lane]);
            let into = &mut self.shared.bytes[self.shared.patterns.get(id).bytes_of(lane)];
            let (into, padding) =
                into.split_at_mut_checked(size as usize).ok_or(Doubt::OutOfBounds)?;
            padding.fill(0);
            if size > 0 {
                doubt_unless(address & (align as u64 - 1) == 0, Doubt::Misaligned)?;
                let run = locate(memory, lane, address, into.len())?;
                fetch(&mut self.overlay, memory, &run, into)?;
            }
        }
        self.shared.flight.busy.insert(self.shared.patterns.get(id).footprint());
        self.shared.flight.issue(Work::Write(id), lanes, queue)
    }

    fn lanes_holding(&self, reg: Reg, value: u32) -> Lanes {
        let mut lanes = Lanes::NONE;
        dispatch!(self.plan.code.level, simd => {
            for (mask, chunk) in lanes.chunks_mut().iter_mut().zip(self.registers.chunks(reg)) {
                *mask = equal_lanes(vector(simd, chunk), value);
            }
        });
        lanes
    }

    /// Copies from `self.places` in a buffer to a pattern.
    fn copy_placed(&mut self, buffer: usize, to: PatternId, memory: &Ledger) -> Proved {
        let pattern = self.shared.patterns.get(to);
        let (size, places, staged) = (pattern.bytes, &mut self.places, &mut self.staged);
        let from = match memory.will_read(buffer).filter(|buffer| buffer.unwritten.is_none()) {
            Some(buffer) => &buffer.bytes,
            None => {
                staged.resize(staged.len().max(self.plan.threads * size), 0);
                places.for_each_run(size, |first_lane, count, offset| {
                    let run = Run::of_lanes(buffer, first_lane, count, offset, size);
                    let into = &mut staged[first_lane * size..][..count * size];
                    fetch(&mut self.overlay, memory, &run, into)
                })?;
                dispatch!(self.plan.code.level, simd => places.line_up(simd, size));
                staged
            }
        };
        let into = &mut self.shared.bytes[..];
        places.for_each(&places.lanes, |lane, offset| {
            let (into, from) = (&mut into[pattern.places.offset(lane)..], &from[offset..]);
            match size {
                16 => into[..16].copy_from_slice(&from[..16]),
                _ => into[..size].copy_from_slice(&from[..size]),
            }
        });
        Ok(())
    }

    /// A copy by lanes ends as a write by each of them, which others must still be ordered after.
    pub fn wait_for_groups(&mut self, queue: Queue, keep: u32, lanes: &Lanes) -> Proved {
        let is_only_group = self.plan.warps == WARPS_PER_GROUP && *lanes == self.survey.threads;
        let ends_reads = queue == Queue::Matrix && is_only_group;
        for id in self.shared.flight.wait(queue, keep, lanes, ends_reads)? {
            self.shared.flight.busy.remove(self.shared.patterns.get(id).footprint());
            self.shared.record(id, Kind::Write, false)?;
        }
        Ok(())
    }

    fn bulk_copy(&mut self, pc: Pc, copy: &AsyncCopy, lane: usize, memory: &Ledger) -> Proved {
        let issuer = Lanes::only(lane);
        let (global, shared, kind) = match copy.completion {
            Completion::Barrier(_) => (&copy.source, &copy.destination, Kind::Write),
            Completion::Group(_) => (&copy.destination, &copy.source, Kind::Read),
        };
        let (pieces, map) = self.pieces(copy, global, shared, lane)?;
        let bytes = Footprint::within(self.plan.shared_bytes, pieces.iter().map(shared_bytes));
        let bytes = bytes.ok_or(Doubt::OutOfBounds)?;
        self.shared.flight.admit_async(&bytes, kind, &issuer)?;
        for piece in &pieces {
            let data = &mut self.shared.bytes[shared_bytes(piece)];
            let run = piece.global.map(|at| locate(memory, lane, at, data.len())).transpose()?;
            match (run, &map) {
                (Some(run), _) if kind == Kind::Write => {
                    fetch(&mut self.overlay, memory, &run, data)?;
                }
                (Some(run), _) => {
                    memory.will_write(run.buffer)?;
                    self.overlay.write(&run, data, Writing::Alone)?;
                }
                (None, Some(map)) if kind == Kind::Write => fill_outside(map, data),
                (None, _) => {}
            }
        }
        match copy.completion {
            Completion::Barrier(address) => {
                self.shared.defined.insert(&bytes);
                self.land_copy(pc, &address, bytes, &issuer)
            }
            Completion::Group(queue) => {
                doubt_unless(self.shared.defined.covers(&bytes), Doubt::Uninitialised)?;
                self.shared.flight.issue(Work::Read(bytes), &issuer, queue)
            }
        }
    }

    fn pieces(
        &self,
        copy: &AsyncCopy,
        global: &CopyEnd,
        shared: &CopyEnd,
        lane: usize,
    ) -> Proved<(Vec<Piece>, Option<TensorMap>)> {
        let issuer = Lanes::only(lane);
        let CopyEnd::Memory(shared) = shared else { return Err(Doubt::Unsupported) };
        doubt_unless(self.means_own_shared_memory(shared), Doubt::Unsupported)?;
        let start = self.offset_in(SHARED_WINDOW, shared, lane)?;
        match global {
            CopyEnd::Memory(address) if copy.bytes_read.is_none() => {
                self.require_address(address, &issuer)?;
                let (at, bytes) =
                    (self.address_of(address, lane), self.uniform(copy.bytes, &issuer)?);
                let is_aligned = (at as u32 | start | bytes).is_multiple_of(copy.align.into());
                doubt_unless(is_aligned && bytes > 0, Doubt::Misaligned)?;
                Ok((vec![Piece { global: Some(at), shared: start, bytes }], None))
            }
            CopyEnd::Tensor { map, coordinates } => {
                // Only a map among the arguments needs no fence of its own (A15).
                let at = self.offset_in(PARAM_WINDOW, map, lane)? as usize;
                let map = self.plan.launch.arguments.get(at..).and_then(<[u8]>::first_chunk);
                let map =
                    map.and_then(TensorMap::decode).filter(|map| map.rank == coordinates.len());
                let map = map.ok_or(Doubt::OutOfBounds)?;
                doubt_unless(
                    start.is_multiple_of(TENSOR_ALIGN) && at.is_multiple_of(64),
                    Doubt::Misaligned,
                )?;
                let coordinate = |&word| self.uniform(word, &issuer).map(u32::cast_signed);
                let coordinates: Vec<i32> =
                    coordinates.iter().map(coordinate).collect::<Proved<_>>()?;
                let mut pieces = Vec::new();
                box_pieces(&map, &coordinates, start, &mut pieces);
                Ok((pieces, Some(map)))
            }
            _ => Err(Doubt::Unsupported),
        }
    }

    fn offset_in(&self, window: u32, address: &Address, lane: usize) -> Proved<u32> {
        self.require_address(address, &Lanes::only(lane))?;
        let address = self.address_of(address, lane);
        doubt_unless(address >> 32 == window.into(), Doubt::Unsupported).map(|_| address as u32)
    }
}
