//! Races in a buffer in which threads meet. Each line lists who touched it and when, and accesses
//! go straight to memory.

use std::ops::Range;

use smallvec::SmallVec;
use warpsift_ir::NoteClass;

use super::epochs::bits_of;
use super::lanes::by_warp;
use super::run::{LINE_BYTES, Run};
use super::{Cluster, Doubt};
use crate::bits::lowest;
use crate::code::{Pc, Step};
use crate::detect::drop_repeats;
use crate::incident::{Actor, MemoryId, Traits};
use crate::order::{Agent, Channel, Epoch};

/// A list that has grown to a power of two this long is searched for repeats.
const LONG_LIST: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Read,
    /// A strong load that is followed. It too must follow every write (P30).
    Followed,
    /// A read of bytes that nothing in its launch may write; `true` if only the start of the launch
    /// can order an earlier one (P27).
    Frozen(bool),
    /// A copy's read of its tensor map. Nothing in its launch may write the map afterwards (A15).
    MapRead,
    Write,
    /// A write of bytes that nothing else in its launch may touch.
    Sealed,
    /// The same bytes again, by the same step (I1).
    EqualStore,
    Poll,
    StrongStore,
    /// An atomic; `true` if it reads what it replaces (P20).
    Update(bool),
}

/// An access to one line by adjacent threads: the `n`th has the `stride` bytes from `start` plus
/// `n` strides, or with no stride, each has them all.
#[derive(Clone, Copy)]
pub struct Record {
    pub bytes: u64,
    pub cta: u32,
    time: u32,
    pub pc: Pc,
    first: u16,
    last: u16,
    start: i8,
    stride: u8,
    role: Role,
}

#[derive(Default)]
pub struct Line {
    plain: SmallVec<[Record; 1]>,
    /// Strong accesses and equal stores, in the order in which they ran. They need not follow others
    /// of their kind, so those never scan this list.
    joint: Vec<Record>,
    /// The bytes that each of those two kinds has.
    equal: u64,
    strong: u64,
    /// Bytes whose last write stands for earlier accesses too, which no equal store would follow.
    absorbed: u64,
    /// Bytes with a strong store that stands for others too. To have seen it is not to follow those (P20).
    merged: u64,
    /// Two clusters seem to race here. The precise pass will report that, or judge all again.
    is_contested: bool,
}

impl Role {
    pub fn writes(self) -> bool {
        use Role::*;
        matches!(self, Write | Sealed | EqualStore | StrongStore | Update(_))
    }

    fn is_strong(self) -> bool {
        matches!(self, Role::Poll | Role::StrongStore | Role::Update(_))
    }
}

impl Record {
    /// The threads that touch any of these bytes.
    fn threads(&self, bytes: u64) -> Range<usize> {
        let (first, bytes) = (usize::from(self.first), bytes & self.bytes);
        let thread = |byte: usize| {
            first + (byte as isize - isize::from(self.start)) as usize / usize::from(self.stride)
        };
        match self.stride {
            0 => first..usize::from(self.last) + 1,
            _ => thread(lowest(bytes))..thread(bytes.ilog2() as usize) + 1,
        }
    }

    fn bytes_of(&self, thread: usize) -> u64 {
        let start = isize::from(self.start)
            + (thread - usize::from(self.first)) as isize * isize::from(self.stride);
        let clamp = |byte: isize| byte.clamp(0, LINE_BYTES as isize) as usize;
        self.bytes
            & bits_of(clamp(start).min(LINE_BYTES - 1)..clamp(start + isize::from(self.stride)))
    }

    /// Each byte of both belongs to the same thread in both.
    fn has_the_owners_of(&self, other: &Record) -> bool {
        let origin = |it: &Record| i32::from(it.start) - i32::from(it.first) * i32::from(it.stride);
        (self.cta, self.stride, origin(self)) == (other.cta, other.stride, origin(other))
            && self.stride != 0
    }

    /// Takes in the next thread of the same instruction, if its bytes continue the pattern.
    pub fn extend(&mut self, new: &Record) -> bool {
        let step = |it: &Record| (it.cta, it.time, it.pc, it.role);
        let (count, distance) =
            (self.last - self.first + 1, i16::from(new.start) - i16::from(self.start));
        if step(self) != step(new) || new.first != self.last + 1 || new.first != new.last {
            return false;
        } else if self.bytes == new.bytes && (count == 1 || self.stride == 0) {
            self.stride = 0;
        } else if count == 1 && distance >= self.stride.into() {
            self.stride = distance as u8;
        } else if self.stride == 0 || distance != count as i16 * i16::from(self.stride) {
            return false;
        }
        (self.last, self.bytes) = (new.last, self.bytes | new.bytes);
        true
    }

    /// Records with equal keys differ only in time, and the later stands for both.
    pub fn key(&self) -> (u32, u16, u16, u64, i8, u8, Role) {
        (self.cta, self.first, self.last, self.bytes, self.start, self.stride, self.role)
    }
}

impl Line {
    /// Whether these bytes were last written by a plain store of this step.
    fn was_stored_by(&self, pc: Pc, bytes: u64) -> bool {
        let mut writes =
            self.plain.iter().filter(|old| old.role.writes() && old.bytes & bytes != 0);
        let is_own = |old: &Record| (old.role, old.pc) == (Role::Write, pc);
        writes.clone().fold(0, |all, old| all | old.bytes) & bytes == bytes
            && (self.strong | self.absorbed) & bytes == 0
            && writes.all(is_own)
    }

    fn add(&mut self, new: Record) {
        /// Returns the bytes of the strong stores in a list that it has shortened.
        fn push(list: &mut Vec<Record>, new: Record) -> u64 {
            let length = list.len();
            drop_repeats(list, LONG_LIST, Record::key);
            list.push(new);
            let stores = list.iter().take_while(|_| list.len() <= length);
            stores.filter(|it| it.role == Role::StrongStore).fold(0, |all, it| all | it.bytes)
        }
        let is_joint = new.role.is_strong() || new.role == Role::EqualStore;
        self.equal |= if new.role == Role::EqualStore { new.bytes } else { 0 };
        self.strong |= if new.role.is_strong() { new.bytes } else { 0 };
        let list = if is_joint { &mut self.joint[..] } else { &mut self.plain[..] };
        let replaces = |old: &&mut Record| {
            let is_observed = new.role == Role::Update(true) && matches!(old.role, Role::Update(_));
            old.key() == new.key() || (is_observed && old.bytes == new.bytes)
        };
        if let Some(old) = list.last_mut().filter(replaces) {
            *old = new;
            self.merged |= if new.role == Role::StrongStore { new.bytes } else { 0 };
        } else if new.role == Role::Update(true)
            || !list.last_mut().is_some_and(|last| last.extend(&new))
        {
            match is_joint {
                true => self.merged |= push(&mut self.joint, new),
                false if self.plain.len() < LONG_LIST => self.plain.push(new),
                false => {
                    let mut list = std::mem::take(&mut self.plain).into_vec();
                    push(&mut list, new);
                    self.plain = SmallVec::from_vec(list);
                }
            }
        }
    }
}

impl Cluster<'_> {
    /// Of a run's piece in one line, now.
    pub fn record_of(
        &self,
        run: &Run,
        (line, piece): (usize, &Range<usize>),
        role: Role,
    ) -> Record {
        let part = run.part(line, piece);
        let (first, last) = (part.start / run.lane_bytes, (part.end - 1) / run.lane_bytes);
        Record {
            bytes: bits_of(piece.clone()),
            cta: self.clocks.first_cta + self.cta.rank as u32,
            time: self.clocks.now,
            pc: self.pc,
            first: (run.first_lane + first) as u16,
            last: (run.first_lane + last) as u16,
            start: (piece.start as isize - (part.start % run.lane_bytes).min(LINE_BYTES) as isize)
                as i8,
            stride: if run.lane_bytes > LINE_BYTES { 0 } else { run.lane_bytes as u8 },
            role,
        }
    }

    /// Whether a store of the bytes that memory already holds repeats one of the same step that it
    /// does not follow.
    pub fn is_equal_store(
        &mut self,
        line: &Line,
        run: &Run,
        place: (usize, &Range<usize>),
    ) -> bool {
        let new = self.record_of(run, place, Role::Write);
        let is_twin = |old: &&Record| old.role.writes() && old.bytes & new.bytes != 0;
        let is_own_launch =
            |old: &Record| self.setup.topology.launch_of(old.cta) == self.setup.launch;
        line.was_stored_by(self.pc, new.bytes)
            && line.plain.iter().filter(is_twin).all(is_own_launch)
            && !line
                .plain
                .iter()
                .filter(is_twin)
                .all(|old| self.follows(old, &new, Channel::Global))
    }

    /// Judges an access against the earlier ones to its line, and adds it to them.
    pub fn judge_record(&mut self, line: &mut Line, place: (usize, usize), new: Record) {
        if line.is_contested {
            return;
        }
        let (writes, mut observed) = (new.role.writes(), 0);
        let conflicts = |old: &Record| old.bytes & new.bytes != 0 && (writes || old.role.writes());
        let is_twin = |old: &Record| new.role == Role::EqualStore && old.role == Role::Write;
        let (floor, is_ordinary) = (self.clocks.global_floor(self.cta.rank), |it: &Record| {
            matches!(it.role, Role::Read | Role::Write)
        });
        let is_settled = |old: &Record| {
            old.cta == new.cta && old.time <= floor && is_ordinary(old) && is_ordinary(&new)
        };
        for old in
            line.plain.iter().filter(|old| conflicts(old) && !is_settled(old) && !is_twin(old))
        {
            line.is_contested |= self.judge_pair(old, &new, place);
        }
        let is_of_a_kind = match new.role {
            Role::EqualStore => line.strong & new.bytes == 0,
            role => role.is_strong() && line.equal & new.bytes == 0,
        };
        let observes = self.plan.target.memory.observing_orders_location;
        for old in line
            .joint
            .iter()
            .rev()
            .take_while(|_| !is_of_a_kind)
            .filter(|old| old.bytes & new.bytes != 0)
        {
            let is_several_stores = old.role == Role::StrongStore && old.stride == 0;
            let is_observed = old.role.writes()
                && old.role.is_strong()
                && !is_several_stores
                && old.bytes & new.bytes & (!observed | line.merged) == 0;
            let may_observe = observes && matches!(old.role, Role::Poll | Role::Update(true));
            if conflicts(old) && !is_observed {
                line.is_contested |= self.judge_pair(old, &new, place);
            }
            if may_observe
                && observed & old.bytes != old.bytes
                && self.follows(old, &new, Channel::Global)
            {
                observed |= old.bytes;
            } else if matches!(old.role, Role::StrongStore | Role::EqualStore) {
                observed &= !old.bytes;
            }
        }
        if new.role == Role::Write {
            line.absorbed |=
                line.plain.iter().chain(&line.joint).fold(0, |all, old| all | old.bytes)
                    & new.bytes;
            let remains = |old: &mut Record| {
                old.bytes &= if matches!(old.role, Role::Frozen(_) | Role::Sealed | Role::MapRead) {
                    u64::MAX
                } else {
                    !new.bytes
                };
                old.bytes != 0
            };
            line.plain.retain(remains);
            line.joint.retain_mut(remains);
            line.merged &= !new.bytes;
            (line.equal, line.strong) = (line.equal & !new.bytes, line.strong & !new.bytes);
        } else if line.plain.len() + line.joint.len() >= LONG_LIST / 4 {
            self.forget_forerunner(line, &new);
        }
        line.add(new);
    }

    /// Accesses under a lock follow one another, so the latest of each kind stands for the rest.
    fn forget_forerunner(&mut self, line: &mut Line, new: &Record) {
        const LOOKED_AT: usize = 16;
        if !matches!(new.role, Role::Followed | Role::StrongStore) {
            return;
        }
        let list = if new.role == Role::Followed { &line.plain[..] } else { &line.joint };
        let last = list
            .iter()
            .enumerate()
            .rev()
            .take(LOOKED_AT)
            .find(|(_, old)| old.bytes & new.bytes != 0);
        let is_alike = |old: &Record| (old.role, old.bytes) == (new.role, new.bytes);
        match last.filter(|(_, old)| is_alike(old) && self.follows(old, new, Channel::Global)) {
            Some((index, _)) if new.role == Role::Followed => _ = line.plain.remove(index),
            Some((index, _)) => line.merged |= line.joint.remove(index).bytes,
            None => {}
        }
    }

    /// Returns whether they leave a doubt between two clusters.
    fn judge_pair(&mut self, old: &Record, new: &Record, place: (usize, usize)) -> bool {
        let (topology, width) = (self.setup.topology, self.plan.warp_width);
        let (this, views) = self.with_views();
        let warps = views.warps(this.cta.rank);
        let warp = &warps[usize::from(new.first) / width];
        let view = warp.views.of(usize::from(new.first) % width);
        let has_ended = || {
            by_warp(new.threads(old.bytes), width)
                .flat_map(|(warp, lanes)| warps[warp].views.among(lanes))
                .all(|(_, view)| topology.has_ended(&view[Channel::Global], old.cta))
        };
        let (is_fine, doubt) = match (old.role, new.role) {
            (_, Role::Frozen(true)) => (
                topology.has_ended(&this.setup.order.at_start[Channel::Global], old.cta),
                Doubt::RestrictScope,
            ),
            (Role::Write, Role::MapRead) => {
                let step = views.epoch(this.cta.rank, new.first.into());
                let line = (MemoryId::Buffer(place.0 as u32), place.1);
                let is_acquired =
                    |write| this.maps.covers(topology, (warp.who, step, view), line, write);
                (this.epochs_of(old, old.threads(new.bytes)).all(is_acquired), Doubt::Proxy)
            }
            (Role::Frozen(_) | Role::Sealed | Role::MapRead, _)
            | (_, Role::Frozen(_) | Role::Sealed | Role::MapRead) => {
                (has_ended(), Doubt::RestrictScope)
            }
            _ => (self.follows(old, new, Channel::Global), Doubt::Race),
        };
        if is_fine {
            return false;
        }
        self.clocks.read_all();
        let is_stale =
            |load: &Record, write: &Record| load.role == Role::Followed && write.role.is_strong();
        if (is_stale(new, old) || is_stale(old, new))
            && self.are_morally_strong(old, new)
            && self.follows(old, new, Channel::Unacquired)
        {
            self.note_pair(
                NoteClass::MissingAcquire,
                [old, new].map(|it| (it, Traits::WRITE.when(it.role.writes()))),
            );
            return false;
        }
        self.doubt_with(doubt, Some(old.cta))
    }

    /// P13, for two strong accesses that overlap.
    fn are_morally_strong(&self, a: &Record, b: &Record) -> bool {
        let topology = self.setup.topology;
        let distance = topology.who(a.cta, Agent(0)).distance(topology.who(b.cta, Agent(0)));
        let sizes = [a, b].map(|it| match &topology.plan_of(it.cta).code.steps[it.pc as usize] {
            Step::Op(op, _) => {
                op.access().filter(|it| it.scope >= distance).map(|it| it.element_bytes)
            }
            _ => None,
        });
        sizes[0].is_some() && sizes[0] == sizes[1]
    }

    pub fn note_pair(&mut self, class: NoteClass, pair: [(&Record, Traits); 2]) {
        let actors = pair.map(|(record, traits)| {
            let epoch =
                self.epochs_of(record, record.threads(pair[0].0.bytes & pair[1].0.bytes)).next();
            epoch.map(|epoch| Actor { traits, ..Actor::new(self.setup.topology, epoch, record.pc) })
        });
        self.note(class, actors);
    }

    /// Whether each thread of the new access follows some thread of a read, where the two overlap.
    pub fn follows_any(&mut self, read: &Record, new: &Record, channel: Channel) -> bool {
        let (readers, writers) = (read.threads(new.bytes), new.threads(read.bytes));
        let is_own = read.cta == new.cta
            && read.stride == 0
            && readers.start <= writers.start
            && writers.end <= readers.end;
        is_own || self.follows(read, new, channel)
    }

    fn epochs_of(
        &self,
        record: &Record,
        threads: Range<usize>,
    ) -> impl Iterator<Item = Epoch> + use<> {
        let Record { cta, time, .. } = *record;
        by_warp(threads, self.plan.warp_width).map(move |(warp, lanes)| Epoch {
            lanes,
            cta,
            time,
            agent: Agent(warp as u16),
        })
    }

    /// Whether each thread of the new access follows the old one, where the two overlap.
    pub fn follows(&mut self, old: &Record, new: &Record, channel: Channel) -> bool {
        let (this, views) = self.with_views();
        let (rank, overlap) = (this.cta.rank, old.bytes & new.bytes);
        if old.cta == new.cta
            && (old.time <= views.floor(rank, channel) || old.has_the_owners_of(new))
        {
            return true;
        }
        let all_follow = |olds: Range<usize>, bytes: u64| {
            let follows =
                |epoch| views.all_follow(rank, (new.threads(bytes), new.time), channel, epoch);
            bytes == 0 || this.epochs_of(old, olds).all(follows)
        };
        let mut olds = old.threads(overlap);
        all_follow(olds.clone(), overlap)
            || (old.stride != 0
                && olds.all(|it| all_follow(it..it + 1, old.bytes_of(it) & overlap)))
    }
}
