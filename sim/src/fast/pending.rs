//! Asynchronous operations on a CTA's shared memory, and what they may meet there (A1, A12 to A14).
//!
//! An operation's bytes move when it is issued. Each access is one entry with a footprint, so a
//! whole stage of a pipeline costs what one word would.

use std::sync::Arc;

use indexmap::IndexMap;
use smallvec::SmallVec;
use warpsift_ir::{NoteClass, Op, Purpose, Queue};

use super::footprint::{ByteSet, Footprint};
use super::lanes::Lanes;
use super::pattern::PatternId;
use super::{Cluster, Doubt};
use crate::code::{Pc, Step};
use crate::incident::{Actor, Traits};
use crate::order::{Agent, Channel, Epoch, View, WarpOrder};

#[derive(Default)]
pub struct Pending {
    /// Copies by lanes, which no wait has completed.
    pub copies: Vec<LaneCopy>,
    /// Bytes that no one may touch: those of `copies`, and mbarriers.
    pub busy: ByteSet,
    /// Accesses that only their own kind of completion makes known.
    asynchronous: Vec<Entry>,
    /// The lanes' own accesses, where an access through the async proxy may follow them. The key is
    /// a step, a rank, and a pattern unless that will not come back.
    generic: IndexMap<(Pc, usize, Option<PatternId>), Entry, hashbrown::DefaultHashBuilder>,
}

pub struct LaneCopy {
    pub pattern: PatternId,
    pub lanes: Lanes,
    pub queue: Queue,
    pub time: u32,
    pub pc: Pc,
}

#[derive(Clone)]
pub struct Entry {
    pub bytes: Arc<Footprint>,
    pub pc: Pc,
    /// Whether it writes, and whether it goes through the async proxy.
    pub traits: Traits,
    /// For several warps, only its CTA and its time count.
    pub epoch: Epoch,
    /// The lanes of several warps, and the queue that they issued it on, if any.
    pub lanes: Option<Box<(Lanes, Option<Queue>)>>,
}

/// The distinct views of the lanes that make an access; with the warp, if there is only one.
struct Viewpoint<'a>(SmallVec<[(&'a View, Option<LanesOfWarp<'a>>); 2]>);

type LanesOfWarp<'a> = (&'a WarpOrder, u64);

enum Verdict {
    Fine,
    Note(NoteClass),
    Doubt(Doubt),
}

impl Pending {
    pub fn new(bytes: usize) -> Self {
        Pending { busy: ByteSet::new(bytes), ..Pending::default() }
    }

    pub fn needs(&self, pattern: PatternId) -> bool {
        self.copies.iter().any(|copy| copy.pattern == pattern)
    }

    pub fn is_idle(&self) -> bool {
        self.asynchronous.is_empty() && self.copies.is_empty()
    }

    pub fn end(&mut self) -> Result<(), Doubt> {
        self.busy.clear();
        self.asynchronous.clear();
        self.generic.clear();
        if self.copies.drain(..).next().is_none() { Ok(()) } else { Err(Doubt::InFlight) }
    }

    /// It stands only for earlier accesses of its own agent, since a copy publishes itself alone (A11).
    pub fn add_asynchronous(&mut self, new: Entry) {
        let agent = |entry: &Entry| (entry.epoch.cta, entry.epoch.agent, entry.epoch.lanes);
        self.asynchronous.retain(|old| {
            let is_later = agent(old) == agent(&new)
                && old.lanes == new.lanes
                && (new.writes() || !old.writes());
            !(is_later && (Arc::ptr_eq(&new.bytes, &old.bytes) || new.bytes.covers(&old.bytes)))
        });
        self.asynchronous.push(new);
    }
}

impl Entry {
    fn writes(&self) -> bool {
        self.traits.has(Traits::WRITE)
    }

    fn conflicts_with(&self, bytes: &Footprint, writes: bool) -> bool {
        (writes || self.writes()) && self.bytes.meets(bytes)
    }

    fn epochs(&self, width: usize) -> impl Iterator<Item = Epoch> {
        let by_warp = self.lanes.iter().flat_map(move |it| {
            it.0.by_warp(width).map(|(warp, lanes)| {
                let agent = it
                    .1
                    .map_or(Agent(warp as u16), |queue| Agent::of_queue(warp as u16, queue, true));
                Epoch { lanes, agent, ..self.epoch }
            })
        });
        by_warp.chain(self.lanes.is_none().then_some(self.epoch))
    }

    /// It is made by lanes themselves, or is a copy that they have waited for.
    fn is_by_warps(&self) -> bool {
        self.lanes.as_ref().is_some_and(|lanes| lanes.1.is_none())
    }
}

impl<'a> Viewpoint<'a> {
    fn new(warps: &'a [WarpOrder], lanes: &Lanes, width: usize) -> Self {
        let mut views = SmallVec::<[_; 2]>::new();
        for (warp, lanes) in lanes.by_warp(width) {
            for (lanes, view) in warps[warp].views.among(lanes) {
                match views.iter_mut().find(|(known, _)| *known == view) {
                    Some((_, own)) => *own = None,
                    None => views.push((view, Some((&warps[warp], lanes)))),
                }
            }
        }
        Viewpoint(views)
    }

    fn knows(&self, channel: Channel, old: &Entry, width: usize) -> bool {
        self.0.iter().all(|(view, own)| {
            let floor = view[channel].cta_clock(old.epoch.cta).map_or(0, |clock| clock.floor);
            (old.is_by_warps() && old.epoch.time <= floor)
                || old.epochs(width).all(|epoch| {
                    let unknown = Epoch { lanes: view[channel].unknown(epoch), ..epoch };
                    let follows =
                        |(warp, lanes): (&WarpOrder, u64)| warp.follows((lanes, u32::MAX), unknown);
                    unknown.lanes == 0 || (channel == Channel::Shared && own.is_some_and(follows))
                })
        })
    }
}

impl Cluster<'_> {
    /// Judges an access by these lanes, or issued by them, against the asynchronous ones, and one
    /// through the async proxy against all.
    pub fn judge_pending(&mut self, rank: usize, bytes: &Footprint, traits: Traits, lanes: &Lanes) {
        let (writes, width) = (traits.has(Traits::WRITE), self.plan.warp_width);
        if self.shareds[rank].pending.busy.meets(bytes) {
            self.doubt(Doubt::InFlight);
        }
        let pending = &self.shareds[rank].pending;
        if pending.asynchronous.is_empty() && !traits.has(Traits::ASYNCHRONOUS) {
            return;
        }
        let (this, views) = self.with_views();
        let (pending, mut viewpoint) = (&this.shareds[rank].pending, None);
        let generic = pending.generic.values().take_while(|_| traits.has(Traits::ASYNCHRONOUS));
        let mut verdicts = SmallVec::<[(Verdict, Actor); 2]>::new();
        for old in pending
            .asynchronous
            .iter()
            .chain(generic)
            .filter(|old| old.conflicts_with(bytes, writes))
        {
            let warps = views.warps(this.cta.rank);
            let viewpoint = viewpoint.get_or_insert_with(|| Viewpoint::new(warps, lanes, width));
            match this.verdict(rank, old, traits, |channel| viewpoint.knows(channel, old, width)) {
                Verdict::Fine => {}
                verdict => {
                    let first = old.epochs(width).next().unwrap_or(old.epoch);
                    let actor = Actor::new(this.setup.topology, first, old.pc);
                    verdicts.push((verdict, Actor { traits: old.traits, ..actor }));
                }
            }
        }
        drop(viewpoint);
        if traits.has(Traits::WRITE)
            && traits.has(Traits::ASYNCHRONOUS)
            && self.setup.summary.uses.tensor_memory
        {
            let is_overwritten =
                |old: &Entry| old.traits.has(Traits::ALLOCATION_SLOT) && bytes.covers(&old.bytes);
            self.shareds[rank].pending.generic.retain(|_, old| !is_overwritten(old));
        }
        for (verdict, old) in verdicts {
            match verdict {
                Verdict::Fine => {}
                Verdict::Note(class) => {
                    self.note(class, [Some(old), Some(Actor { traits, ..self.actor(lanes) })])
                }
                Verdict::Doubt(doubt) => self.doubt(doubt),
            }
        }
    }

    fn verdict(
        &self,
        rank: usize,
        old: &Entry,
        new: Traits,
        knows: impl Fn(Channel) -> bool,
    ) -> Verdict {
        let op = |pc: Pc| match &self.plan.code.steps[pc as usize] {
            Step::Op(op, _) => Some(op),
            _ => None,
        };
        let owner = self.clocks.first_cta + rank as u32;
        // An operation of a pair reads each CTA's memory as that CTA (T20).
        let reuses_memory = new.has(Traits::WRITE) && old.epoch.can_free(old.writes(), owner)
            || matches!(op(self.pc), Some(Op::Tensor(_))) && old.epoch.cta == owner;
        let by_order = match knows(Channel::Shared) {
            true => Verdict::Fine,
            false if reuses_memory && knows(Channel::Freed) => {
                Verdict::Note(NoteClass::NarrowRemoteArrive)
            }
            false if old.is_by_warps() => return Verdict::Doubt(Doubt::Race),
            false => return Verdict::Doubt(Doubt::InFlight),
        };
        if !new.has(Traits::ASYNC_PROXY)
            || old.traits.has(Traits::ASYNC_PROXY)
            || knows(Channel::ProxyShared)
        {
            return by_order;
        }
        let class = match old.writes() {
            true if old.traits.has(Traits::ALLOCATION_SLOT) => Some(NoteClass::AllocationSlot),
            true => matches!(
                (op(old.pc), op(self.pc)),
                (Some(Op::Copy(_)), Some(Op::Matrix(_) | Op::Tensor(_)))
            )
            .then_some(NoteClass::UnfencedCopy),
            false => (knows(Channel::PastBarrier) || self.settles(old.pc))
                .then_some(NoteClass::SettledRead),
        };
        match (by_order, class) {
            (_, None) => Verdict::Doubt(Doubt::Proxy),
            (Verdict::Fine, Some(class)) => Verdict::Note(class),
            (narrow, Some(_)) => narrow,
        }
    }

    fn settles(&self, load: Pc) -> bool {
        *self
            .settles
            .borrow_mut()
            .entry(load)
            .or_insert_with(|| self.plan.code.settled(load).settles)
    }

    /// Keeps the lanes' own access, for asynchronous ones that may follow it.
    pub fn keep_generic(
        &mut self,
        rank: usize,
        (id, pc): (PatternId, Pc),
        writes: bool,
        lanes: &Lanes,
    ) {
        let (epoch, shared) = (self.epoch(lanes), &mut self.shareds[rank]);
        let pattern = shared.patterns.get(id);
        let is_slot = matches!(&self.plan.code.steps[pc as usize], Step::Op(Op::Store { access, .. }, _) if access.purpose == Purpose::AllocationSlot);
        let (bytes, traits) = (
            pattern.footprint(),
            Traits::WRITE.when(writes) | Traits::ALLOCATION_SLOT.when(is_slot),
        );
        let entry =
            shared.pending.generic.entry((pc, self.cta.rank, pattern.is_kept.then_some(id)));
        let known = entry.or_insert_with(|| Entry {
            bytes: bytes.clone(),
            pc,
            traits,
            epoch,
            lanes: Some(Box::new((*lanes, None))),
        });
        if !Arc::ptr_eq(&known.bytes, bytes) {
            Arc::make_mut(&mut known.bytes).extend(bytes);
        }
        known.lanes.iter_mut().for_each(|known| known.0 = known.0 | *lanes);
        known.epoch = epoch;
    }
}
