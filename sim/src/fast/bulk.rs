//! Bulk and tensor copies, and asynchronous stores: one lane moves many bytes, or signals an
//! mbarrier with them (A3 to A6, A10, A15).

use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;
use warpsift_ir::*;

use super::footprint::Footprint;
use super::global::Buffers;
use super::lanes::Lanes;
use super::overlay::Writing;
use super::pending::Entry;
use super::prefetch::prefetch;
use super::records::Role;
use super::run::{LINE_BYTES, Run};
use super::{Cluster, Doubt, Proved, RerunSetting, doubt_unless};
use crate::bits::ones;
use crate::exec::{
    Piece, box_flaw, box_lines, box_mismatch, fill_outside, round_to_tf32, swizzled_rows,
};
use crate::incident::{MemoryId, Traits};
use crate::memory::{Location, Pointer, Region, is_written, pointer};
use crate::order::{Agent, Epoch};

const TENSOR_ALIGN: usize = 128;
const BOXES_AHEAD: usize = 2;

/// What a copy moves between shared memory and its other end.
struct Moves {
    /// Before any swizzle.
    pieces: Vec<Piece>,
    map: Option<TensorMap>,
    /// The rank whose shared memory it names, and the bytes there.
    rank: usize,
    footprint: Arc<Footprint>,
}

impl Moves {
    /// Calls back with each stretch of a piece in shared memory, and its place within the piece.
    #[inline(always)]
    fn for_each_row(&self, piece: &Piece, visit: impl FnMut(usize, Range<usize>)) {
        swizzled_rows(piece, self.map.as_ref(), visit)
    }
}

/// Rows of a swizzle are spared a call to the C library.
#[inline(always)]
fn copy_row(into: &mut [u8], from: &[u8]) {
    match (into.first_chunk_mut::<16>(), from.try_into()) {
        (Some(into), Ok(row)) => *into = row,
        _ => copy_any(into, from),
    }
}

#[inline(never)]
fn copy_any(into: &mut [u8], from: &[u8]) {
    into[..from.len()].copy_from_slice(from);
}

impl Cluster<'_> {
    pub fn bulk_copy(&mut self, copy: &AsyncCopy, lanes: &Lanes, memory: &Buffers) -> Proved {
        let (traits, mut left) =
            (Traits::ASYNCHRONOUS | Traits::ASYNC_PROXY.when(copy.proxy == Proxy::Async), *lanes);
        while let Some(lane) = left.lowest() {
            let mut issuers = Lanes::only(lane);
            match copy.completion {
                Completion::Barrier(barrier) => {
                    self.copy_in(copy, &barrier, lane, traits, memory)?
                }
                Completion::Group(queue) => {
                    // A whole warp often issues one store, whose copies are equal stores (I1).
                    if self.setup.accepts_equal_stores {
                        issuers = self.lanes_copying_alike(
                            copy,
                            lane,
                            &(self.warps_around(&issuers) & left),
                        );
                    }
                    self.copy_out(copy, queue, (lane, &issuers), traits, memory)?
                }
            }
            left = left - issuers;
        }
        Ok(())
    }

    fn lanes_copying_alike(&self, copy: &AsyncCopy, leader: usize, lanes: &Lanes) -> Lanes {
        let like = |lanes: Lanes, words: &[Operand]| {
            words.iter().fold(lanes, |alike, &word| self.lanes_like(word, leader, &alike))
        };
        [&copy.source, &copy.destination].into_iter().fold(
            like(*lanes, &[copy.bytes]),
            |alike, end| match end {
                CopyEnd::Memory(address) => self.lanes_at(address, leader, &alike),
                CopyEnd::Tensor { map, coordinates } => {
                    like(self.lanes_at(map, leader, &alike), coordinates)
                }
                CopyEnd::Words(words) => like(alike, words),
                CopyEnd::Cancellation => Lanes::only(leader),
            },
        )
    }

    fn copy_in(
        &mut self,
        copy: &AsyncCopy,
        barrier: &Address,
        lane: usize,
        traits: Traits,
        memory: &Buffers,
    ) -> Proved {
        let issuer = &Lanes::only(lane);
        let moves = self.plan_moves(copy, &copy.destination, &copy.source, lane, memory)?;
        self.require_address(barrier, issuer);
        let (owner, offset) = self.place_of_mbarrier(barrier, lane, memory)?;
        let ranks =
            copy.multicast.map_or(Ok(1 << moves.rank), |mask| self.uniform(mask, issuer))?;
        let is_valid = u64::from(ranks) >> self.shareds.len() == 0
            && (copy.multicast.is_some()
                || owner == moves.rank
                || (copy.signals_pair && owner == moves.rank ^ 1));
        doubt_unless(is_valid, Doubt::Barrier)?;
        if copy.source == CopyEnd::Cancellation {
            self.cancel_cluster(lane)?;
        }
        let bytes: usize = moves.pieces.iter().map(|piece| piece.bytes as usize).sum();
        self.prefetch_pieces(&moves.pieces, memory);
        for rank in ones(ranks) {
            self.visit(rank, issuer);
            let signalled = if copy.signals_pair { rank & !1 | owner & 1 } else { rank };
            doubt_unless(signalled < self.shareds.len(), Doubt::Barrier)?;
            let cta = self.clocks.first_cta + signalled as u32;
            let landing = Epoch { cta, agent: Agent::of_barrier(offset), ..self.epoch(issuer) };
            let mut staged = std::mem::take(&mut self.staged);
            for piece in &moves.pieces {
                staged.resize(staged.len().max(piece.bytes as usize), 0);
                let into = &mut staged[..piece.bytes as usize];
                let from =
                    self.source_of(copy, (&moves, piece), (lane, landing, traits), into, memory)?;
                let shared = &mut self.shareds[rank].bytes;
                moves.for_each_row(piece, |at, row| copy_row(&mut shared[at..], &from[row]));
            }
            self.staged = staged;
            self.shareds[rank].defined.insert(&moves.footprint);
            self.shareds[rank].flags.forget_within(&moves.footprint);
            self.access_asynchronously(
                rank,
                moves.footprint.clone(),
                traits | Traits::WRITE,
                landing,
                issuer,
            );
            self.land((signalled, offset), lane, landing, bytes)?;
        }
        Ok(())
    }

    /// The lines of a box lie far apart, and a later box most often goes on along them.
    fn prefetch_pieces(&self, pieces: &[Piece], memory: &Buffers) {
        let first = pieces.iter().find_map(|piece| piece.global);
        let Some(run) = first.and_then(|address| self.global_run(0, address, 1, memory).ok())
        else {
            return;
        };
        let distance =
            memory.extent(run.buffer).start.wrapping_sub(memory.address(run.buffer) as usize);
        for (address, bytes) in
            pieces.iter().filter_map(|piece| Some((piece.global? as usize, piece.bytes as usize)))
        {
            (0..bytes.min(4 * LINE_BYTES)).step_by(LINE_BYTES).for_each(|at| {
                prefetch(distance.wrapping_add(address).wrapping_add(BOXES_AHEAD * bytes + at))
            });
        }
    }

    /// The bytes of one piece, which are left in `into` unless they can be lent.
    #[inline(always)]
    fn source_of<'b, 'm: 'b>(
        &mut self,
        copy: &AsyncCopy,
        (moves, piece): (&Moves, &Piece),
        (lane, landing, traits): (usize, Epoch, Traits),
        into: &'b mut [u8],
        memory: &Buffers<'m>,
    ) -> Proved<&'b [u8]> {
        match (piece.global, &moves.map, &copy.source) {
            (Some(address), Some(TensorMap { element: Type::Tf32, .. }), _) => {
                self.fetch(&self.global_run(lane, address, into.len(), memory)?, memory, into)?;
                round_to_tf32(into);
            }
            (Some(address), ..) => {
                let run = self.global_run(lane, address, into.len(), memory)?;
                match memory.will_read(run.buffer, self.setup)? {
                    Some(buffer) if is_written(buffer, run.bytes.clone()) => {
                        return Ok(&buffer.bytes[run.bytes]);
                    }
                    _ => self.fetch(&run, memory, into)?,
                }
            }
            (None, Some(map), _) => fill_outside(map, into),
            (None, None, CopyEnd::Words(words)) => {
                for (bytes, &word) in into.chunks_mut(4).zip(words) {
                    bytes.copy_from_slice(
                        &self.uniform(word, &Lanes::only(lane))?.to_le_bytes()[..bytes.len()],
                    );
                }
            }
            (None, None, CopyEnd::Cancellation) => {
                into.copy_from_slice(bytemuck::bytes_of(&self.answer_at(landing)))
            }
            (None, None, source) => {
                let (rank, start, _) =
                    self.shared_end(source, lane, (into.len(), copy.align.into()), memory)?;
                let footprint = Arc::new(Footprint::of(start..start + into.len()));
                doubt_unless(rank == self.cta.rank, Doubt::Unsupported)?;
                doubt_unless(self.shareds[rank].defined.covers(&footprint), Doubt::Uninitialised)?;
                into.copy_from_slice(&self.shareds[rank].bytes[start..start + into.len()]);
                self.access_asynchronously(rank, footprint, traits, landing, &Lanes::only(lane));
            }
        }
        Ok(into)
    }

    fn copy_out(
        &mut self,
        copy: &AsyncCopy,
        queue: Queue,
        (lane, issuer): (usize, &Lanes),
        traits: Traits,
        memory: &Buffers,
    ) -> Proved {
        let rank = self.cta.rank;
        let moves = self.plan_moves(copy, &copy.source, &copy.destination, lane, memory)?;
        let is_global = moves.map.is_some() || moves.pieces[0].global.is_some();
        let is_padded = moves.map.as_ref().is_some_and(TensorMap::is_padded);
        doubt_unless(
            is_global
                && !is_padded
                && moves.rank == rank
                && queue == Queue::Bulk
                && copy.multicast.is_none(),
            Doubt::Unsupported,
        )?;
        doubt_unless(self.shareds[rank].defined.covers(&moves.footprint), Doubt::Uninitialised)?;
        let (mut staged, mut cursor) = (std::mem::take(&mut self.staged), memory.cursor());
        for piece in &moves.pieces {
            let Some(address) = piece.global else { continue };
            let run = self.global_run(lane, address, piece.bytes as usize, memory)?;
            staged.resize(staged.len().max(run.lane_bytes), 0);
            let shared = &self.shareds[rank].bytes;
            moves.for_each_row(piece, |at, row| {
                copy_row(&mut staged[row.start..], &shared[at..at + row.len()])
            });
            memory.will_write(run.buffer)?;
            self.write_tracked(&run, &staged[..run.lane_bytes], Writing::Alone, &mut cursor)?;
        }
        self.staged = staged;
        let epoch = self.epoch(issuer);
        let lanes = issuer.by_warp(self.plan.warp_width).fold(0, |_, (_, lanes)| lanes);
        let reader = Epoch { agent: Agent::of_queue(epoch.agent.0, queue, false), lanes, ..epoch };
        self.access_asynchronously(rank, moves.footprint, traits, reader, issuer);
        self.clocks.tick();
        Ok(())
    }

    /// The memory must outlive the access, which only `epoch` makes known.
    pub fn access_asynchronously(
        &mut self,
        rank: usize,
        bytes: Arc<Footprint>,
        traits: Traits,
        epoch: Epoch,
        issuer: &Lanes,
    ) {
        self.judge_pending(rank, &bytes, traits, issuer);
        let shared = &mut self.shareds[rank];
        shared.lifetime.visit(epoch, self.pc);
        shared.pending.add_asynchronous(Entry { bytes, pc: self.pc, traits, epoch, lanes: None });
    }

    /// The rank, the offset and the limit of an end that must lie in shared memory.
    fn shared_end(
        &self,
        end: &CopyEnd,
        lane: usize,
        (bytes, align): (usize, usize),
        memory: &Buffers,
    ) -> Proved<(usize, usize, usize)> {
        let CopyEnd::Memory(address) = end else { return Err(Doubt::Unsupported.into()) };
        self.require_address(address, &Lanes::only(lane));
        match self.locate(address, lane, bytes, memory).ok_or(Doubt::OutOfBounds)? {
            Location { region: Region::Shared(rank), offset, limit, .. } => {
                doubt_unless((offset | bytes).is_multiple_of(align.max(1)), Doubt::Misaligned)
                    .map(|()| (rank, offset, limit))
            }
            _ => Err(Doubt::Unsupported.into()),
        }
    }

    fn plan_moves(
        &mut self,
        copy: &AsyncCopy,
        shared: &CopyEnd,
        other: &CopyEnd,
        lane: usize,
        memory: &Buffers,
    ) -> Proved<Moves> {
        let issuer = &Lanes::only(lane);
        let CopyEnd::Tensor { map, coordinates } = other else {
            let (bytes, align) = (self.uniform(copy.bytes, issuer)?, copy.align.max(1));
            doubt_unless(bytes > 0 && copy.bytes_read.is_none(), Doubt::Unsupported)?;
            let (rank, start, _) =
                self.shared_end(shared, lane, (bytes as usize, align.into()), memory)?;
            let global = match other {
                CopyEnd::Memory(address) => {
                    self.require_address(address, issuer);
                    let Pointer { space, address, .. } =
                        pointer(&self.cta.registers, address, lane);
                    (space == Space::Global).then_some(address)
                }
                _ => None,
            };
            doubt_unless(global.unwrap_or(0).is_multiple_of(align.into()), Doubt::Misaligned)?;
            let footprint = Arc::new(Footprint::of(start..start + bytes as usize));
            return Ok(Moves {
                pieces: vec![Piece { global, shared: start as u32, bytes }],
                map: None,
                rank,
                footprint,
            });
        };
        let map = self
            .read_tensor_map(map, lane, memory)?
            .filter(|map| box_mismatch(map, copy.mode, coordinates.len()).is_none());
        let (map, (rank, start, limit)) = (
            map.ok_or(Doubt::OutOfBounds)?,
            self.shared_end(shared, lane, (0, TENSOR_ALIGN), memory)?,
        );
        let coordinate = |&word| self.uniform(word, issuer).map(u32::cast_signed);
        let coordinates: SmallVec<[i32; 5]> =
            coordinates.iter().map(coordinate).collect::<Proved<_>>()?;
        doubt_unless(box_flaw(copy, &map, &coordinates).is_none(), Doubt::Restriction)?;
        let mut pieces = Vec::new();
        box_lines(&map, copy.mode, &coordinates, start as u32, |piece| pieces.push(piece));
        let end = pieces.last().map_or(start, |last| (last.shared + last.bytes) as usize);
        let bytes: usize = pieces.iter().map(|piece| piece.bytes as usize).sum();
        let footprint =
            match bytes == end - start && bytes.is_multiple_of(map.swizzle_bytes.max(1) as usize) {
                true => (end <= limit).then(|| Footprint::of(start..end)),
                false => {
                    let mut rows = Vec::new();
                    pieces.iter().for_each(|piece| {
                        swizzled_rows(piece, Some(&map), |at, row| rows.push(at..at + row.len()))
                    });
                    Footprint::within(limit, rows.into_iter())
                }
            };
        Ok(Moves {
            pieces,
            map: Some(map),
            rank,
            footprint: Arc::new(footprint.ok_or(Doubt::OutOfBounds)?),
        })
    }

    /// Only a map among the arguments needs no fence of its own (A15).
    fn read_tensor_map(
        &mut self,
        address: &Address,
        lane: usize,
        memory: &Buffers,
    ) -> Proved<Option<TensorMap>> {
        self.require_address(address, &Lanes::only(lane));
        let Location { region, offset, .. } =
            self.locate(address, lane, TensorMap::BYTES, memory).ok_or(Doubt::OutOfBounds)?;
        doubt_unless(offset.is_multiple_of(TensorMap::ALIGNMENT), Doubt::Misaligned)?;
        let buffer = match region {
            Region::Param => {
                return Ok(self.plan.launch.arguments[offset..]
                    .first_chunk()
                    .and_then(TensorMap::decode));
            }
            Region::Buffer(buffer) => buffer,
            Region::Shared(_) | Region::Local => return Err(Doubt::OutOfBounds.into()),
        };
        let (run, mut bytes) =
            (Run::of_lane(buffer, lane, offset, TensorMap::BYTES), [0; TensorMap::BYTES]);
        let untracked = memory.will_read(buffer, self.setup)?;
        match untracked {
            Some(buffer) => bytes.copy_from_slice(&buffer.bytes[run.bytes.clone()]),
            None => {
                doubt_unless(memory.is_recorded(buffer), RerunSetting::Recorded(buffer as u32))?;
                self.read_tracked(&run, Role::MapRead, &mut memory.cursor(), &mut bytes)?;
            }
        }
        let (width, step) = (self.plan.warp_width, self.clocks.epoch(self.cta.rank, lane));
        let warp = &self.clocks.views().warps(self.cta.rank)[lane / width];
        let is_acquired = |line| {
            self.maps.is_acquired(
                warp.who,
                step,
                warp.views.of(lane % width),
                (MemoryId::Buffer(buffer as u32), line),
            )
        };
        let is_written = untracked.is_none() || memory.written.contains(buffer);
        if !(offset / LINE_BYTES..run.bytes.end / LINE_BYTES).all(is_acquired)
            && self.plan.map_needs_an_acquire(memory.address(buffer), is_written)
        {
            self.doubt(Doubt::Proxy);
        }
        Ok(TensorMap::decode(&bytes))
    }
}
