//! Runs the operations on tensor memory. All that is amiss with one is a doubt, or a note.

use std::ops::Range;
use std::sync::Arc;

use hashbrown::HashMap;
use smallvec::SmallVec;
use warpsift_ir::{Op, Operand, TensorCells, TensorOp};

use super::footprint::Footprint;
use super::global::Buffers;
use super::lanes::Lanes;
use super::{Cluster, Doubt, Proved, Stop, doubt_unless};
use crate::bits::low_bits;
use crate::code::{meets_tensor_loads, plane};
use crate::coverage::Reason;
use crate::incident::Traits;
use crate::order::Epoch;
use crate::tensor_memory::*;

/// A kernel has a few tiles for each stage of its pipeline.
const MOST_FOOTPRINTS: usize = 1 << 12;

#[derive(Default)]
pub struct TileCache(HashMap<Tile, Arc<Footprint>>);

impl From<Flaw> for Stop {
    fn from(_: Flaw) -> Self {
        Doubt::Restriction.into()
    }
}

impl Cluster<'_> {
    pub fn tensor_op(&mut self, op: &TensorOp, lanes: &Lanes, memory: &Buffers) -> Proved {
        doubt_unless(self.plan.warp_width == QUARTER, Doubt::Unsupported)?;
        match *op {
            TensorOp::Copy(_) | TensorOp::Shift { .. } | TensorOp::Multiply(_) => {
                lanes.iter().try_for_each(|lane| self.issue_pipelined(op, lane))
            }
            TensorOp::Commit { ref barrier, multicast } => lanes.iter().try_for_each(|lane| {
                self.require_address(barrier, &Lanes::only(lane));
                let (rank, offset) = self.place_of_mbarrier(barrier, lane, memory)?;
                let ranks =
                    multicast.map_or(Ok(1 << rank), |it| self.uniform(it, &Lanes::only(lane)))?;
                doubt_unless(u64::from(ranks) >> self.shareds.len() == 0, Doubt::Barrier)?;
                self.arrive_by_commit(ranks, offset, lane)
            }),
            TensorOp::Release => {
                self.cta.has_fenced = true;
                self.party(lanes).release_tensor_memory();
                Ok(())
            }
            TensorOp::Acquire => {
                self.clocks.party(self.cta.rank, lanes).acquire_tensor_memory();
                Ok(())
            }
            _ => {
                let (warps, _) = self.gather_warps(lanes, 1)?;
                warps.lanes().try_for_each(|warp| self.tensor_op_of_warp(op, warp))
            }
        }
    }

    fn tensor_op_of_warp(&mut self, op: &TensorOp, threads: Range<usize>) -> Proved {
        let (warp, all) = (threads.start / QUARTER, low_bits(QUARTER));
        let (lanes, rank) = (&Lanes::in_warp(warp, QUARTER, all), self.cta.rank);
        match op {
            TensorOp::Load { cells, outputs } => {
                let transfer = self.transfer(cells, outputs.len(), Role::Load, warp, lanes)?;
                let (cta, cells) = (&mut *self.cta, &self.shareds[rank].tensor.cells);
                for (word, &output) in outputs.iter().enumerate() {
                    let undefined = transfer.load(
                        cells,
                        word,
                        &mut cta.registers.plane_mut(output)[threads.clone()],
                    );
                    match lanes_undefined(&[undefined]) {
                        0 => cta.marks.clear(output, lanes),
                        marked => cta.marks.assign(
                            output,
                            lanes,
                            &Lanes::in_warp(warp, QUARTER, marked.into()),
                        ),
                    }
                }
                self.has_open_loads = true;
            }
            TensorOp::Store { cells, inputs } => {
                let transfer = self.transfer(cells, inputs.len(), Role::Store, warp, lanes)?;
                let (cta, cells) = (&*self.cta, &mut self.shareds[rank].tensor.cells);
                for (word, input) in inputs.iter().map(|&input| plane(input)).enumerate() {
                    let marked = if cta.marks.any(input) {
                        cta.marks.of(input).of_warp(&threads)
                    } else {
                        0
                    };
                    transfer.store(
                        cells,
                        word,
                        &cta.registers.plane(input)[threads.clone()],
                        [marked as u32; 4],
                    );
                }
            }
            &TensorOp::Wait { for_stores } => {
                if !for_stores {
                    self.shareds[rank].tensor.history.await_loads(warp);
                }
                self.clocks.party(rank, lanes).wait_for_transfers(for_stores);
            }
            _ => match self.change_columns(op, warp, lanes)? {
                true => self.changes += 1,
                false => self.block(lanes),
            },
        }
        Ok(())
    }

    fn transfer(
        &mut self,
        cells: &TensorCells,
        words: usize,
        role: Role,
        warp: usize,
        lanes: &Lanes,
    ) -> Proved<Transfer> {
        let mut verdicts = Verdicts::default();
        let transfer =
            Transfer::new(cells, words, self.uniform(cells.address, lanes)?, warp, &mut verdicts);
        let areas = transfer.areas().map(|area| (area, role));
        self.access_cells(self.cta.rank, (warp, low_bits(QUARTER)), areas, verdicts)?;
        Ok(transfer)
    }

    fn access_cells(
        &mut self,
        rank: usize,
        (warp, lanes): (usize, u64),
        areas: impl Iterator<Item = (Area, Role)>,
        mut verdicts: Verdicts,
    ) -> Proved {
        let (views, policy) = (self.clocks.views(), &self.setup.request.options.note_policy);
        let order = &views.warps(self.cta.rank)[warp];
        let issuer = &Issuer { warp: order, lanes, time: views.now, pc: self.pc, policy };
        for (area, role) in areas {
            self.shareds[rank].tensor.access(issuer.access(area, role), issuer, &mut verdicts);
        }
        self.take_verdicts(verdicts, &Lanes::in_warp(warp, QUARTER, lanes))
    }

    /// Returns whether the warp goes on.
    fn change_columns(&mut self, op: &TensorOp, warp: usize, lanes: &Lanes) -> Proved<bool> {
        let (rank, mut verdicts) = (self.cta.rank, Verdicts::default());
        let (address, count, is_paired) = match *op {
            TensorOp::Allocate { columns, is_paired, .. } => {
                (0, self.uniform(columns, lanes)?, is_paired)
            }
            TensorOp::Free { address, columns, is_paired } => {
                (self.uniform(address, lanes)?, self.uniform(columns, lanes)?, is_paired)
            }
            _ => (0, 0, false),
        };
        let ranks = ranks_reached(rank, self.shareds.len(), is_paired)?;
        let (views, policy) = (self.clocks.views(), &self.setup.request.options.note_policy);
        let (order, time) = (&views.warps(rank)[warp], views.now);
        let issuer = &Issuer { warp: order, lanes: low_bits(QUARTER), time, pc: self.pc, policy };
        let (own, peer) = own_and_peer(
            self.shareds[ranks.clone()].iter_mut().map(|it| &mut it.tensor),
            rank - ranks.start,
        );
        let goes_on = match *op {
            TensorOp::Allocate { address, .. } => {
                let peer = peer.map(|it| (it, views.first_cta + (rank as u32 ^ 1)));
                own.allocate(peer, count, issuer, &mut verdicts)
                    .inspect(|&it| self.fill(address, lanes, it))
                    .is_some()
            }
            TensorOp::Free { .. } => own.free(peer, (address, count), issuer, &mut verdicts),
            _ => {
                own.relinquish(issuer, &mut verdicts);
                true
            }
        };
        self.take_verdicts(verdicts, lanes).map(|()| goes_on)
    }

    fn issue_pipelined(&mut self, op: &TensorOp, lane: usize) -> Proved {
        let issuer = &Lanes::only(lane);
        let op = Pipelined::decode(op, |word: Operand| {
            self.cta.marks.require(plane(word), issuer);
            self.word(word, lane)
        })?;
        let ranks = ranks_reached(self.cta.rank, self.shareds.len(), op.is_paired())?;
        let (warp, own) = (lane / QUARTER, 1 << (lane % QUARTER));
        let (views, policy) = (self.clocks.views(), &self.setup.request.options.note_policy);
        let order = &views.warps(self.cta.rank)[warp];
        let read =
            Issuer { warp: order, lanes: own, time: views.now, pc: self.pc, policy }.pipelined();
        for (half, rank) in ranks.clone().enumerate() {
            self.visit(rank, issuer);
            op.tiles().try_for_each(|tile| self.read_tile(rank, tile, read, issuer))?;
            self.access_cells(rank, (warp, own), op.areas(half).into_iter(), Verdicts::default())?;
        }
        for (half, rank) in ranks.clone().enumerate() {
            let mut cells = std::mem::take(&mut self.shareds[rank].tensor.cells);
            let shared = self.shareds[ranks.clone()]
                .iter()
                .map(|it| SharedBytes { bytes: &it.bytes, is_undefined: None });
            let result = op.perform(
                self.plan.code.level,
                &SmallVec::<[_; 2]>::from_iter(shared),
                half,
                &mut cells,
            );
            self.shareds[rank].tensor.cells = cells;
            result?;
        }
        Ok(())
    }

    fn read_tile(&mut self, rank: usize, tile: Tile, read: Epoch, issuer: &Lanes) -> Proved {
        let bytes = match self.tiles.0.get(&tile) {
            Some(bytes) => bytes.clone(),
            None => {
                let bytes = Footprint::within(self.plan.shared_bytes, tile.pieces());
                let bytes = Arc::new(bytes.ok_or(Doubt::OutOfBounds)?);
                if self.tiles.0.len() < MOST_FOOTPRINTS {
                    self.tiles.0.insert(tile, bytes.clone());
                }
                bytes
            }
        };
        if !self.shareds[rank].defined.covers(&bytes) {
            self.doubt(Doubt::Uninitialised);
        }
        self.access_asynchronously(
            rank,
            bytes,
            Traits::ASYNCHRONOUS | Traits::ASYNC_PROXY,
            read,
            issuer,
        );
        Ok(())
    }

    /// Must come before each operation, while any load is open.
    #[inline(never)]
    pub fn settle_loads(&mut self, op: &Op, lanes: &Lanes) {
        if meets_tensor_loads(op) {
            let (history, summary) =
                (&mut self.shareds[self.cta.rank].tensor.history, self.setup.summary);
            for (warp, _) in lanes.by_warp(QUARTER) {
                history.settle(warp, self.clocks.now, |load| summary.has_settled(load, self.pc));
            }
            self.has_open_loads = self.shareds.iter().any(|it| it.tensor.history.has_open_loads());
        }
    }

    fn take_verdicts(&mut self, verdicts: Verdicts, lanes: &Lanes) -> Proved {
        if verdicts.depends_on_order {
            self.depend(Reason::TensorColumns);
        }
        for completion in verdicts.ahead_in_pipe {
            self.clocks.party(self.cta.rank, lanes).follow_in_pipe(completion);
        }
        verdicts
            .notes
            .into_iter()
            .for_each(|class| self.note(class, [Some(self.actor(lanes)), None]));
        for clash in verdicts.clashes {
            match clash.class {
                Some(class) => self.note(class, clash.actors(self.setup.topology).map(Some)),
                None => self.doubt(Doubt::InFlight),
            }
        }
        doubt_unless(verdicts.flaws.is_empty(), Doubt::Restriction)
    }
}
