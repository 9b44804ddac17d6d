//! Asynchronous copies, and the groups that complete them (A1 to A11, G16).
//!
//! A copy's accesses are stamped by an agent of their own, which only its wait makes known. So a
//! copy may land at once: whatever touches its bytes before the wait is unordered all the same.

use smallvec::SmallVec;
use warpsift_ir::{AsyncCopy, AtomicOp, Completion, CopyEnd, Proxy, Queue, Space, TensorMap, Type};

use super::address::{Region, Target};
use super::marked::Value;
use super::plain::{Viewpoint, line_parts};
use super::probe::Point;
use super::state::{At, State, Strand};
use super::{Machine, Thread};
use crate::bits::{lowest, ones};
use crate::code::Pc;
use crate::detect::{LINE_BYTES, Record, Traits};
use crate::exec::{box_pieces, fill_outside};
use crate::order::{Agent, Channel, Channels, Cut, Stamp, View};

/// No wait can keep more groups than this, so older ones need not be told apart.
const GROUPS_KEPT: usize = 256;

/// Warps whose matrix products complete together (A8).
const WARPGROUP: usize = 4;

#[derive(Clone)]
enum Source {
    Memory(Region, usize),
    /// These bytes, over and over.
    Bytes(Box<Value>),
    Zeros,
}

#[derive(Clone)]
struct Move {
    source: Source,
    /// `None` drops the bytes.
    destination: Option<(Region, usize)>,
    bytes: usize,
}

/// One lane's copy to one destination.
#[derive(Clone)]
pub(super) struct InFlight {
    pub at: At,
    pub thread: Thread,
    pub issued: Stamp,
    pub pc: Pc,
    pub view: View,
    /// The probe keeps it from landing.
    pub is_held: bool,
    pub point: Option<Point>,
    completed: Cut,
    /// What its warp had run at its issue.
    ran: Cut,
    moves: SmallVec<[Move; 2]>,
    traits: Traits,
    reduce: Option<(AtomicOp, Type)>,
    signal: Signal,
}

#[derive(Clone, Copy)]
enum Signal {
    Group(Queue),
    /// A slot and an offset.
    Barrier(usize, usize),
}

impl Machine<'_, '_> {
    pub(super) fn issue_copies(&mut self, at: At, pc: Pc, lanes: u64, copy: &AsyncCopy) {
        let stamp = self.tick(at, lanes);
        self.warp_mut(at).made_progress(lanes);
        if copy.completion == Completion::Group(Queue::Copy) {
            self.warp_mut(at).order.last_copy = Some((stamp, pc));
        }
        for lane in ones(lanes) {
            let issued = Stamp { lanes: 1 << lane, ..stamp };
            let mut reduce = copy.reduce;
            let moves = self.plan_moves(at, issued, pc, copy, &mut reduce);
            let signal = match &copy.completion {
                Completion::Group(queue) => Signal::Group(*queue),
                Completion::Barrier(address) => {
                    self.use_address(at, pc, 1 << lane, address);
                    let Some((slot, offset)) =
                        self.barrier_place(at, pc, lane, self.address_of(at, lane, address))
                    else {
                        continue;
                    };
                    Signal::Barrier(slot, offset)
                }
            };
            if let Signal::Barrier(owner, _) = signal
                && copy.multicast.is_none()
                && let Some((Region::Shared(slot), _)) =
                    moves.iter().find_map(|part| part.destination)
                && slot != owner
            {
                self.misuse(self.actor(at, 1 << lane, pc), None, || {
                    "a copy's memory barrier must lie in the CTA that it writes to".into()
                });
            }
            let warp = self.warp(at);
            let in_flight = InFlight {
                at,
                thread: Thread { cta: stamp.cta, warp: warp.who.warp, lane: lane as u8, copy: 0 },
                issued,
                pc,
                view: warp.order.views.of(lane).clone(),
                is_held: false,
                point: self.last_point(at, pc, lane),
                completed: warp.order.completed.only(1 << lane),
                ran: warp.ran_before(1 << lane, issued.time),
                moves,
                traits: Traits::ASYNC_PROXY.when(copy.proxy == Proxy::Async),
                reduce,
                signal,
            };
            let Some(mask) = copy.multicast else {
                self.launch_copy(in_flight);
                continue;
            };
            let (mask, cluster) = (self.control_word(at, pc, lane, mask), self.cluster_of(at.slot));
            if u64::from(mask) >> cluster.len() != 0 {
                self.misuse(self.actor(at, 1 << lane, pc), None, || {
                    format!("the multicast mask {mask:#x} names a CTA outside the cluster")
                });
            }
            ones(mask.into())
                .filter(|&rank| rank < cluster.len())
                .for_each(|rank| self.launch_copy(in_flight.aimed_at(cluster.start + rank)));
        }
    }

    fn launch_copy(&mut self, mut copy: InFlight) {
        let order = &mut self.warp_mut(copy.at).order;
        order.copies_issued += 1;
        copy.thread.copy = order.copies_issued;
        if let Signal::Barrier(slot, offset) = copy.signal {
            self.use_barrier(copy.at, copy.issued, copy.pc, slot, offset, false);
        }
        copy.is_held = self.holds_copy(copy.point);
        if copy.is_held || (self.policy.delays_copies && matches!(copy.signal, Signal::Barrier(..)))
        {
            self.copies.push(copy);
        } else {
            self.land(&copy);
        }
    }

    fn plan_moves(
        &mut self,
        at: At,
        issued: Stamp,
        pc: Pc,
        copy: &AsyncCopy,
        reduce: &mut Option<(AtomicOp, Type)>,
    ) -> SmallVec<[Move; 2]> {
        let (lane, align) = (lowest(issued.lanes), usize::from(copy.align.max(1)));
        let (tensor, other, is_load) = match (&copy.source, &copy.destination) {
            (CopyEnd::Tensor { map, coordinates }, CopyEnd::Memory(shared)) => {
                ((map, coordinates), shared, true)
            }
            (CopyEnd::Memory(shared), CopyEnd::Tensor { map, coordinates }) => {
                ((map, coordinates), shared, false)
            }
            (source, destination) => {
                return self.plan_linear(at, pc, lane, copy, source, destination);
            }
        };
        let Some(map) = self.read_tensor_map(at, issued, pc, tensor.0) else {
            return SmallVec::new();
        };
        let coordinates: SmallVec<[i32; 5]> =
            tensor.1.iter().map(|&word| self.control_word(at, pc, lane, word) as i32).collect();
        if coordinates.len() != map.rank {
            self.misuse(self.actor(at, issued.lanes, pc), None, || {
                format!(
                    "a copy gives {} coordinates for a tensor of {} dimensions",
                    coordinates.len(),
                    map.rank
                )
            });
            return SmallVec::new();
        }
        *reduce = reduce.map(|(op, _)| (op, map.element));
        self.use_address(at, pc, issued.lanes, other);
        let (space, start) = self.address_of(at, lane, other);
        if self.resolve(at, pc, lane, (space, start), 0, align) == Target::Nowhere {
            return SmallVec::new();
        }
        let (mut pieces, mut fill) = (Vec::new(), Value::ZERO);
        let rank_bits = start & !u64::from(warpsift_ir::address::SHARED_OFFSET_MASK);
        box_pieces(&map, &coordinates, (start - rank_bits) as u32, &mut pieces);
        fill_outside(&map, fill.bytes_mut());
        let mut moves = SmallVec::with_capacity(pieces.len());
        for piece in pieces.into_iter().filter(|piece| is_load || piece.global.is_some()) {
            let bytes = piece.bytes as usize;
            let shared =
                self.copy_end(at, pc, lane, (space, rank_bits + u64::from(piece.shared)), bytes, 1);
            let global = piece.global.and_then(|address| {
                self.copy_end(at, pc, lane, (Space::Global, address), bytes, 1)
            });
            let (source, destination) = if is_load { (global, shared) } else { (shared, global) };
            let outside = || {
                if map.fills_with_nan {
                    Source::Bytes(Box::new(fill.clone()))
                } else {
                    Source::Zeros
                }
            };
            moves.push(Move {
                source: source
                    .map_or_else(outside, |(region, offset)| Source::Memory(region, offset)),
                destination,
                bytes,
            });
        }
        moves
    }

    fn plan_linear(
        &mut self,
        at: At,
        pc: Pc,
        lane: usize,
        copy: &AsyncCopy,
        source: &CopyEnd,
        destination: &CopyEnd,
    ) -> SmallVec<[Move; 2]> {
        let align = usize::from(copy.align.max(1));
        let bytes = self.control_word(at, pc, lane, copy.bytes) as usize;
        let read =
            copy.bytes_read.map_or(bytes, |read| self.control_word(at, pc, lane, read) as usize);
        if read > bytes || !bytes.is_multiple_of(align) {
            self.misuse(self.actor(at, 1 << lane, pc), None, || format!("a copy of {bytes} bytes must be a multiple of {align} and read no more, but reads {read}"));
        }
        let mut place = |end: &CopyEnd, bytes: usize| match end {
            CopyEnd::Memory(address) if bytes > 0 => {
                self.use_address(at, pc, 1 << lane, address);
                self.copy_end(at, pc, lane, self.address_of(at, lane, address), bytes, align)
            }
            _ => None,
        };
        let read = read.min(bytes);
        let (from, to) = (place(source, read), place(destination, bytes));
        let source = match (source, from) {
            (CopyEnd::Words(words), _) => Source::Bytes(Box::new(self.warp(at).value(words, lane))),
            (_, from) => {
                from.map_or(Source::Zeros, |(region, offset)| Source::Memory(region, offset))
            }
        };
        let padding = Move {
            source: Source::Zeros,
            destination: to.map(|(region, offset)| (region, offset + read)),
            bytes: bytes - read,
        };
        [Move { source, destination: to, bytes: read }, padding]
            .into_iter()
            .filter(|part| part.bytes > 0)
            .collect()
    }

    fn copy_end(
        &mut self,
        at: At,
        pc: Pc,
        lane: usize,
        address: (Space, u64),
        bytes: usize,
        align: usize,
    ) -> Option<(Region, usize)> {
        match self.resolve(at, pc, lane, address, bytes, align) {
            Target::Memory(region, offset) => return Some((region, offset)),
            Target::Nowhere => {}
            _ => _ = self.refuse(at, pc, lane, address, bytes, None),
        }
        None
    }

    /// A15.
    fn read_tensor_map(
        &mut self,
        at: At,
        issued: Stamp,
        pc: Pc,
        address: &warpsift_ir::Address,
    ) -> Option<TensorMap> {
        let lane = lowest(issued.lanes);
        self.use_address(at, pc, issued.lanes, address);
        let bytes = match self.resolve(
            at,
            pc,
            lane,
            self.address_of(at, lane, address),
            TensorMap::BYTES,
            1,
        ) {
            Target::Param(offset) => &self.plan(at).launch.arguments[offset..],
            Target::Memory(region, offset) => {
                let view = &self.warp(at).order.views.of(lane).clone();
                let viewpoint = Viewpoint { at, view, issued: issued.time, completed: None };
                for (start, size) in line_parts(offset, TensorMap::BYTES) {
                    self.judge(
                        &viewpoint,
                        region,
                        start / LINE_BYTES,
                        Record::new(issued, pc, start, size, Traits::TENSOR_MAP),
                    );
                }
                &self.bytes(region)[offset..]
            }
            Target::Local(_) => &[],
            Target::Nowhere => return None,
        };
        let map = bytes.first_chunk().and_then(TensorMap::decode);
        if map.is_none() {
            self.misuse(self.actor(at, issued.lanes, pc), None, || {
                "a copy is given bytes that are not a valid tiled tensor map".into()
            });
        }
        map
    }

    pub(super) fn land(&mut self, copy: &InFlight) {
        let InFlight { at, issued, pc, .. } = *copy;
        let [reader, writer] = match copy.signal {
            Signal::Group(queue) => [false, true].map(|writes| Stamp {
                agent: Agent::of_queue(copy.thread.warp, queue, writes),
                ..issued
            }),
            Signal::Barrier(slot, offset) => {
                [Stamp {
                    agent: Agent::of_barrier(offset),
                    ..self.tick(At { slot, warp: 0 }, issued.lanes)
                }; 2]
            }
        };
        let viewpoint = &Viewpoint {
            at,
            view: &copy.view,
            issued: issued.time,
            completed: Some(&copy.completed),
        };
        let probed = self.begin_probed(copy.point);
        let mut visited = None;
        for part in &copy.moves {
            self.move_bytes(viewpoint, copy, part, [reader, writer]);
            let source =
                if let Source::Memory(region, _) = part.source { Some(region) } else { None };
            let ends = [(source, reader), (part.destination.map(|(region, _)| region), writer)];
            // What is pending on these queues at an exit is no more than a note (A18).
            if !matches!(copy.signal, Signal::Group(Queue::Copy | Queue::Warp | Queue::Matrix))
                && visited.replace(ends) != Some(ends)
            {
                for (region, stamp) in ends {
                    if let Some(Region::Shared(slot)) = region {
                        self.visit(at, slot, stamp, pc, issued.lanes);
                    }
                }
            }
        }
        self.end_probed(probed);
        let Signal::Barrier(slot, offset) = copy.signal else { return };
        self.touch_barrier(slot, offset, true);
        if let Some(handle) = self.find_barrier(slot, offset) {
            let after = copy.view[Channel::Execution].with(issued.cta, &copy.ran);
            self.complete_bytes(
                handle,
                (writer, pc),
                copy.moves.iter().map(|part| part.bytes).sum(),
                &after,
            );
        }
    }

    fn move_bytes(
        &mut self,
        viewpoint: &Viewpoint,
        copy: &InFlight,
        part: &Move,
        [reader, writer]: [Stamp; 2],
    ) {
        let mut done = 0;
        while done < part.bytes
            && (part.destination.is_some() || matches!(part.source, Source::Memory(..)))
        {
            let room = |offset: usize| LINE_BYTES - (offset + done) % LINE_BYTES;
            let mut size = (part.bytes - done)
                .min(part.destination.map_or(LINE_BYTES, |(_, offset)| room(offset)));
            let value = match &part.source {
                &Source::Memory(region, offset) => {
                    size = size.min(room(offset));
                    let mut value = self.read_judged(
                        viewpoint,
                        region,
                        offset + done,
                        Record::new(reader, copy.pc, offset + done, size, copy.traits),
                    );
                    for mark in value.marks.iter_mut().filter(|mark| mark.undefined() != 0) {
                        *mark = self.detector.loaded_unwritten(
                            *mark,
                            copy.issued,
                            copy.pc,
                            Some(self.spot(region, offset + done, size)),
                        );
                    }
                    value
                }
                Source::Bytes(value) => (**value).clone(),
                Source::Zeros => Value::ZERO,
            };
            if let Some((region, offset)) = part.destination {
                let record = |offset, size| {
                    Record::new(writer, copy.pc, offset, size, copy.traits | Traits::WRITE)
                };
                match copy.reduce {
                    None => self.write_judged(
                        viewpoint,
                        region,
                        offset + done,
                        record(offset + done, size),
                        size.min(4),
                        &value,
                    ),
                    Some(reduction @ (_, ty)) => {
                        for start in (0..size - size % ty.bytes()).step_by(ty.bytes()) {
                            let operand = value.part(start, ty.bytes(), &mut self.detector.taints);
                            let place = offset + done + start;
                            self.reduce_element(
                                viewpoint,
                                region,
                                place,
                                record(place, ty.bytes()),
                                reduction,
                                &operand,
                            );
                        }
                    }
                }
            }
            done += size;
        }
    }

    /// Lands what the probe holds back of a warp's groups, since a wait is about to complete them.
    pub(super) fn land_held_copies(&mut self, at: At) {
        while let Some(index) = self
            .copies
            .iter()
            .position(|copy| copy.at == at && matches!(copy.signal, Signal::Group(_)))
        {
            let copy = self.copies.remove(index);
            self.land(&copy);
        }
    }

    pub(super) fn commit(&mut self, at: At, lanes: u64, queue: Queue) {
        let time = self.tick(at, lanes).time;
        let order = &mut self.warp_mut(at).order;
        match queue {
            Queue::Copy | Queue::Bulk => order.groups[queue as usize].update(lanes, |_, groups| {
                groups
                    .iter()
                    .copied()
                    .skip((groups.len() + 1).saturating_sub(GROUPS_KEPT))
                    .chain([time])
                    .collect()
            }),
            Queue::Matrix | Queue::Warp => order.commits[queue as usize - 2].push(time),
        }
        if queue == Queue::Matrix {
            order.products.1.push(order.products.0);
            self.warpgroup_of(at)
                .for_each(|at| self.wake(at, 0, |strand| strand.state == State::ForWarpgroup));
        }
    }

    pub(super) fn warpgroup_of(&self, at: At) -> impl Iterator<Item = At> + use<> {
        let first = at.warp - at.warp % WARPGROUP;
        (first..self.plan(at).warps.min(first + WARPGROUP)).map(move |warp| At { warp, ..at })
    }

    /// A8: up to the end of a group, the four warps must have run the same products.
    fn check_warpgroup(&mut self, at: At, strand: &Strand, group: usize) {
        let products = |at: At| self.warp(at).order.products.1[group];
        if self.warpgroup_of(at).any(|other| products(other) != products(at)) {
            self.misuse(self.actor(at, strand.lanes, strand.pc), None, || {
                "the warps of a warpgroup wait for different matrix products".into()
            });
        }
    }

    /// Returns whether the strand goes on; if not, it has been left waiting for its warpgroup.
    pub(super) fn wait_for_groups(
        &mut self,
        at: At,
        strand: &Strand,
        queue: Queue,
        keep: usize,
        reads_only: bool,
    ) -> bool {
        let done = |warp: usize, lanes: u64, time: u32| {
            let agents =
                [false, !reads_only].map(|writes| Agent::of_queue(warp as u16, queue, writes));
            let mut cut = Cut::default();
            agents.into_iter().for_each(|agent| cut.add(Stamp { lanes, cta: 0, time, agent }));
            cut
        };
        let mut completed = Cut::default();
        if let Queue::Copy | Queue::Bulk = queue {
            let order = &mut self.warp_mut(at).order;
            order.groups[queue as usize].update(strand.lanes, |lanes, groups| {
                let Some(last) = groups.len().checked_sub(keep + 1) else { return groups.clone() };
                completed.join(&done(at.warp, lanes, groups[last]));
                // Their writes are still in flight, so a later wait must find these groups.
                groups[if reads_only { 0 } else { last }..].into()
            });
            order.completed.join(&completed);
        } else if let Some(last) =
            self.warp(at).order.commits[queue as usize - 2].len().checked_sub(keep + 1)
        {
            for other in
                self.warpgroup_of(at).filter(|&other| queue == Queue::Matrix || other == at)
            {
                match self.warp(other).order.commits[queue as usize - 2].get(last) {
                    Some(&time) => completed.join(&done(other.warp, u64::MAX, time)),
                    None => {
                        self.warp_mut(at)
                            .put(Strand { state: State::ForWarpgroup, ..strand.clone() });
                        return false;
                    }
                }
            }
            if queue == Queue::Matrix {
                self.check_warpgroup(at, strand, last);
            }
            let warp = self.warp_mut(at);
            let cta = warp.who.cta;
            warp.order
                .views
                .update(strand.lanes, |_, view| view.with(Channels::PRIMARY, cta, &completed));
        }
        let is_due = |copy: &InFlight| match copy.signal {
            Signal::Group(own) if copy.at.slot == at.slot => {
                completed.known(Agent::of_queue(copy.thread.warp, own, false), copy.issued.time)
                    & copy.issued.lanes
                    != 0
            }
            _ => false,
        };
        while let Some(index) = self.copies.iter().position(is_due) {
            let copy = self.copies.remove(index);
            self.land(&copy);
        }
        true
    }
}

impl InFlight {
    /// The same copy to the same offsets of another CTA (A10).
    fn aimed_at(&self, slot: usize) -> InFlight {
        let mut copy = self.clone();
        copy.moves
            .iter_mut()
            .filter_map(|part| part.destination.as_mut())
            .for_each(|(region, _)| *region = Region::Shared(slot));
        if let Signal::Barrier(_, offset) = copy.signal {
            copy.signal = Signal::Barrier(slot, offset);
        }
        copy
    }
}
