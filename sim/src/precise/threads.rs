//! Resident CTAs, their warps, and the lane groups of lanes within a warp.

use std::ops::Range;
use std::rc::Rc;

use hashbrown::HashMap;
use smallvec::SmallVec;
use warpsift_ir::{Address, Op};

use super::Candidate;
use super::delayed::{Delayed, Fencers};
use super::marked::{MarkedBytes, RegisterMarks};
use super::position::{At, Position};
use super::watch::{Spin, Watch};
use crate::bits::span;
use crate::code::{Code, LoopId, Next, Pc, Step};
use crate::exec::Registers;
use crate::incident::Actor;
use crate::memory::{self, Pointer};
use crate::order::{Agent, Epoch, Party, Topology, View, WarpOrder, Who};
use crate::plan::Plan;
use crate::{NotePolicy, sync};

/// Beyond this many, the CTAs of other launches are not kept for reuse.
const MOST_IDLE_CTAS: usize = 256;

/// Lanes of one warp that are at the same step.
#[derive(Clone)]
pub(super) struct LaneGroup {
    pub lanes: u64,
    pub pc: Pc,
    pub state: State,
    /// The loops that it has gone round, and how often.
    pub turns: SmallVec<[(LoopId, u32); 2]>,
    /// It has had its turn, and lets all others go first.
    pub has_yielded: bool,
}

#[derive(Clone, PartialEq)]
pub(super) enum State {
    Ready,
    /// For these lanes, at a warp barrier or a collective.
    Meeting(u64),
    /// For the rest of its warp, at a CTA or cluster barrier.
    Gathering,
    /// For the other warps.
    AtBarrier,
    /// For one of these values to change.
    Parked(Rc<[Watch]>),
    ForWarpgroup,
    ForEarlierLaunch,
    ForRegisters,
    ForColumns,
    /// By the probe.
    Held,
}

/// How many warps can run, and how many have lanes that could if they had not yielded.
#[derive(Clone, Copy, Default)]
pub(super) struct Offers {
    pub ready: u32,
    /// Those of the ready that are not demoted.
    pub favoured: u32,
    pub yielded: u32,
}

pub(super) struct Warp {
    pub registers: Registers,
    pub marks: RegisterMarks,
    pub locals: Vec<MarkedBytes>,
    /// For each byte of local memory, the lanes in which it lies outside their allocations.
    pub red_zones: Vec<u64>,
    pub groups: Vec<LaneGroup>,
    pub spins: Vec<Spin>,
    pub delayed: Vec<Delayed>,
    /// The lane that falls behind at mbarriers, and how often it has.
    pub laggard: Option<(usize, u32)>,
    /// Lanes whose atomic met a release, and whose result is unused. Such atomics may commute, but
    /// their order decides what a later fence acquires.
    pub blind_readers: u64,
    pub all: u64,
    pub live: u64,
    pub order: WarpOrder,
    pub offers: Offers,
    /// The chooser has picked it for an ordered fence.
    pub is_demoted: bool,
    /// The last copy on the plain queue, until it is waited for (A18).
    pub last_copy: Option<(Epoch, Pc)>,
    pub copies_issued: u32,
    /// When it last ran a collective, and on which lanes (I12).
    pub collective: (u32, u64),
    pub convergence: crate::detect::Convergence,
    /// The phases of the CTA's and the cluster's split barriers at which it has arrived.
    pub arrived: [Option<u32>; 2],
}

pub(super) struct Cta {
    /// Among the launches that are being run.
    pub launch: usize,
    pub rank: usize,
    pub warps: Vec<Warp>,
    /// By warp.
    pub queues: Vec<sync::Queues>,
    pub state: CtaState,
}

/// The part of a CTA that starts afresh.
#[derive(Default)]
pub(super) struct CtaState {
    /// Its number among the CTAs of all the launches that are being run.
    pub id: u32,
    pub time: u32,
    pub retired: u32,
    pub live_warps: usize,
    /// It is in the list of CTAs that may have something to run.
    pub is_listed: bool,
    /// The sum over its warps.
    pub offers: Offers,
    pub last_exit: Option<Actor>,
    pub has_signalled: bool,
    pub fencers: Fencers,
    pub registers: sync::RegisterPool,
    /// The landing of the first answer that it could cancel no cluster (T39).
    pub failed_cancellation: Option<Epoch>,
}

#[derive(Default)]
pub(super) struct Queues {
    /// First slots of clusters that can be reused, each with its launch's index in the job.
    free: Vec<(usize, usize)>,
    /// Every cluster that has been made, likewise.
    made: Vec<(usize, usize)>,
    /// Slots that may have something to run.
    pub listed: std::collections::VecDeque<usize>,
    /// Warps whose `offers` may be out of date.
    pub changed_warps: Vec<At>,
    pub parked: Vec<At>,
    pub candidates: Vec<Candidate>,
}

/// The resident CTAs, by slot.
pub(super) struct Threads<'a> {
    pub topology: &'a Topology<'a>,
    note_policy: &'a NotePolicy,
    pub ctas: &'a mut Vec<Cta>,
    pub queues: &'a mut Queues,
    /// The slot of each.
    pub slots: HashMap<u32, usize>,
}

impl<'a> Threads<'a> {
    /// Reuses the CTAs that earlier runs have made.
    pub fn new(
        topology: &'a Topology<'a>,
        note_policy: &'a NotePolicy,
        ctas: &'a mut Vec<Cta>,
        queues: &'a mut Queues,
    ) -> Self {
        let launches = topology.plans[0].index..topology.plans[0].index + topology.plans.len();
        let is_current = |made: &&(usize, usize)| launches.contains(&made.0);
        queues.free.clear();
        queues.free.extend(queues.made.iter().rev().filter(is_current));
        if ctas.len() > MOST_IDLE_CTAS && queues.free.is_empty() {
            ctas.clear();
            queues.made.clear();
        }
        queues.listed.clear();
        queues.changed_warps.clear();
        queues.parked.clear();
        Threads { topology, note_policy, ctas, queues, slots: HashMap::new() }
    }

    /// Returns its slots.
    pub fn start_cluster(&mut self, launch: usize, cluster: u32, view: &View) -> Range<usize> {
        let plan = &self.topology.plans[launch];
        let first = self.free_slots(plan);
        let slots = first..first + plan.cluster_size as usize;
        let ids = self.topology.first_cta(launch) + cluster * plan.cluster_size..;
        for (slot, id) in slots.clone().zip(ids) {
            let (cta, who) = (&mut self.ctas[slot], self.topology.who(id, Agent(0)));
            let is_listed = cta.state.is_listed && self.queues.listed.contains(&slot);
            cta.launch = launch;
            cta.state = CtaState { id, live_warps: plan.warps, is_listed, ..CtaState::default() };
            for (state, warp) in cta.warps.iter_mut().zip(0..) {
                state.start(plan, Who { warp, ..who }, view);
            }
            cta.queues.fill_with(Default::default);
            self.queues.changed_warps.extend((0..plan.warps).map(|warp| At { slot, warp }));
            self.slots.insert(id, slot);
            self.list(slot);
        }
        slots
    }

    fn free_slots(&mut self, plan: &Plan) -> usize {
        let free = &mut self.queues.free;
        if let Some(index) = free.iter().rposition(|&(launch, _)| launch == plan.index) {
            return free.swap_remove(index).1;
        }
        let first = self.ctas.len();
        for rank in 0..plan.cluster_size as usize {
            let warps = (0..plan.warps).map(|warp| Warp::new(plan, warp)).collect();
            let queues = (0..plan.warps).map(|_| Default::default()).collect();
            self.ctas.push(Cta { launch: 0, rank, warps, queues, state: CtaState::default() });
        }
        self.queues.made.push((plan.index, first));
        first
    }

    pub fn retire(&mut self, cluster: Range<usize>) {
        let launch = self.topology.plans[self.ctas[cluster.start].launch].index;
        self.queues.free.push((launch, cluster.start));
        cluster.for_each(|slot| _ = self.slots.remove(&self.ctas[slot].state.id));
    }

    #[inline]
    pub fn address_of(&self, at: At, lane: usize, address: &Address) -> Pointer {
        memory::pointer(&self.warp(at).registers, address, lane)
    }

    /// By rising CTA.
    pub fn resident_warps(&self) -> Vec<At> {
        let mut resident: Vec<(u32, usize)> =
            self.slots.iter().map(|(&cta, &slot)| (cta, slot)).collect();
        resident.sort_unstable();
        resident
            .into_iter()
            .flat_map(|(_, slot)| {
                (0..self.ctas[slot].warps.len()).map(move |warp| At { slot, warp })
            })
            .collect()
    }

    #[inline(always)]
    pub fn warp(&self, at: At) -> &Warp {
        &self.ctas[at.slot].warps[at.warp]
    }

    #[inline(always)]
    pub fn warp_mut(&mut self, at: At) -> &mut Warp {
        &mut self.ctas[at.slot].warps[at.warp]
    }

    #[inline]
    pub fn epoch(&self, at: At, lanes: u64) -> Epoch {
        self.warp(at).order.epoch(lanes, self.ctas[at.slot].state.time)
    }

    pub fn party(&mut self, at: At, lanes: u64) -> Party<'_> {
        self.ctas[at.slot].party(self.topology, at.warp, lanes)
    }

    /// Advances the CTA's time, and gives these lanes their epoch.
    #[inline]
    pub fn tick(&mut self, at: At, lanes: u64) -> Epoch {
        self.ctas[at.slot].state.time += 1;
        self.epoch(at, lanes)
    }

    /// The slots of a CTA's cluster.
    pub fn cluster_of(&self, slot: usize) -> std::ops::Range<usize> {
        let cta = &self.ctas[slot];
        let first = slot - cta.rank;
        first..first + self.topology.plans[cta.launch].cluster_size as usize
    }

    /// Makes the matching lane groups of a warp ready, `advance` steps on.
    pub fn wake(&mut self, at: At, advance: Pc, is_woken: impl Fn(&LaneGroup) -> bool) {
        let warp = self.warp_mut(at);
        if let [only] = &mut warp.groups[..]
            && only.state != State::Ready
            && is_woken(only)
        {
            (only.pc, only.state) = (only.pc + advance, State::Ready);
        }
        while let Some(index) =
            warp.groups.iter().position(|group| group.state != State::Ready && is_woken(group))
        {
            let group = warp.groups.swap_remove(index);
            warp.put(LaneGroup { pc: group.pc + advance, state: State::Ready, ..group });
        }
        self.queues.changed_warps.push(at);
        self.list(at.slot);
    }

    fn list(&mut self, slot: usize) {
        if !std::mem::replace(&mut self.ctas[slot].state.is_listed, true) {
            self.queues.listed.push_back(slot);
        }
    }

    #[inline]
    pub fn plan(&self, at: At) -> &'a Plan {
        &self.topology.plans[self.ctas[at.slot].launch]
    }

    /// The lowest of these lanes, at a step, now.
    pub fn actor(&self, at: At, lanes: u64, pc: Pc) -> Actor {
        Actor::new(self.topology, self.epoch(at, lanes), pc)
    }

    pub fn op_at(&self, at: At, pc: Pc) -> &'a Op {
        match &self.plan(at).code.steps[pc as usize] {
            Step::Op(op, _) => op,
            _ => unreachable!("only an operation makes lanes wait"),
        }
    }

    #[inline]
    pub fn next(&self, at: At, pc: Pc) -> Next {
        self.topology.next(self.plan(at), pc, self.note_policy)
    }

    pub fn warp_name(&self, at: At) -> (u32, u16) {
        (self.warp(at).order.who.cta, self.warp(at).order.who.warp)
    }
}

impl LaneGroup {
    pub fn position(&self, code: &Code) -> Position {
        let mut position = Position::from_slice(&[self.pc]);
        let innermost = code.sites[self.pc as usize].innermost_loop;
        for id in std::iter::successors(innermost, |&id| code.loops[id as usize].parent) {
            position.push(self.turns.iter().find(|turn| turn.0 == id).map_or(0, |turn| turn.1));
            position.push(code.loops[id as usize].steps.start);
        }
        position.reverse();
        position
    }

    /// Moves some of its lanes to a lane group of their own.
    #[inline]
    pub fn split(&mut self, lanes: u64) -> LaneGroup {
        self.lanes &= !lanes;
        LaneGroup {
            lanes,
            state: self.state.clone(),
            turns: SmallVec::from_slice(&self.turns),
            ..*self
        }
    }
}

impl Warp {
    pub fn new(plan: &Plan, index: usize) -> Self {
        let threads = index * plan.warp_width..plan.threads.min((index + 1) * plan.warp_width);
        Warp {
            all: span(0, threads.len()),
            marks: RegisterMarks::new(plan.code.planes, threads.len()),
            red_zones: Vec::new(),
            locals: vec![
                MarkedBytes::default();
                if plan.code.local_bytes > 0 { threads.len() } else { 0 }
            ],
            registers: Registers::new(plan, threads),
            groups: Vec::new(),
            spins: Vec::new(),
            delayed: Vec::new(),
            laggard: None,
            blind_readers: 0,
            live: 0,
            order: WarpOrder::default(),
            offers: Offers::default(),
            is_demoted: false,
            last_copy: None,
            copies_issued: 0,
            collective: (0, 0),
            convergence: Default::default(),
            arrived: [None; 2],
        }
    }

    pub fn start(&mut self, plan: &Plan, who: Who, view: &View) {
        (self.live, self.offers, self.is_demoted) = (self.all, Offers::default(), false);
        (self.last_copy, self.copies_issued, self.collective, self.arrived) = Default::default();
        self.convergence = Default::default();
        self.registers.reset(plan);
        self.marks.reset(&plan.code.undefined, self.all);
        self.locals.iter_mut().for_each(|local| local.reset(0));
        self.red_zones.clear();
        self.spins.clear();
        self.delayed.clear();
        self.laggard = None;
        self.blind_readers = 0;
        self.groups.clear();
        self.groups.push(LaneGroup {
            lanes: self.all,
            pc: 0,
            state: State::Ready,
            turns: SmallVec::new(),
            has_yielded: false,
        });
        self.order = WarpOrder::new(who, crate::bits::low_bits(plan.warp_width), view);
    }

    /// Adds a lane group, as part of a ready one at the same step if there is one.
    #[inline]
    pub fn put(&mut self, group: LaneGroup) {
        let joins = |other: &&mut LaneGroup| {
            other.pc == group.pc && other.state == State::Ready && group.state == State::Ready
        };
        match self.groups.iter_mut().find(joins) {
            _ if group.lanes == 0 => {}
            Some(other) => {
                other.lanes |= group.lanes;
                other.has_yielded &= group.has_yielded;
            }
            None => self.groups.push(group),
        }
    }
}

impl Cta {
    /// Some lanes of one of its warps, now.
    pub fn party<'a>(&'a mut self, topology: &'a Topology, warp: usize, lanes: u64) -> Party<'a> {
        Party::of_warp(topology, &mut self.warps[warp].order, lanes, self.state.time)
    }
}
