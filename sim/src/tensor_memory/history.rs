//! The accesses to tensor memory, and whether each is ordered after the earlier ones (T10 to T22).
//!
//! A warp makes its loads and stores as one, so to know of one of its lanes is to know of all.

use warpsift_ir::{NoteClass, Queue};

use super::{Area, Verdicts};
use crate::NotePolicy;
use crate::code::Pc;
use crate::incident::{Actor, Traits};
use crate::order::{Agent, Channel, Clock, Epoch, Topology, WarpOrder};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Load,
    Store,
    Copy,
    Shift,
    /// A product's read of a factor, its scales or its metadata.
    Factor,
    /// With what two products must share to run in order: the address, the shape and the kind.
    Accumulator([u32; 2]),
    Free,
    FreeByPeer,
}

#[derive(Clone, Debug)]
pub struct Access {
    pub area: Area,
    pub role: Role,
    /// That of its completion.
    pub epoch: Epoch,
    pub pc: Pc,
    progress: Progress,
}

/// Of a load.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Progress {
    Open,
    /// Its warp had used its value by this time (T16).
    Settled(u32),
    Awaited,
}

/// Two accesses that lack order, the earlier first, each with whether it writes.
pub struct Clash {
    pub steps: [(Epoch, Pc, bool); 2],
    pub cell: (u32, u32),
    pub class: Option<NoteClass>,
}

/// The lanes that run an operation.
pub struct Issuer<'a> {
    pub warp: &'a WarpOrder,
    pub lanes: u64,
    pub time: u32,
    pub pc: Pc,
    pub policy: &'a NotePolicy,
}

#[derive(Default)]
pub struct History {
    accesses: Vec<Access>,
    /// The warps that have an open load.
    loading: u64,
}

impl Role {
    fn is_pipelined(self) -> bool {
        matches!(self, Role::Copy | Role::Shift | Role::Factor | Role::Accumulator(_))
    }

    pub fn writes(self) -> bool {
        !matches!(self, Role::Load | Role::Factor)
    }
}

impl Access {
    pub(super) fn step(&self) -> (Epoch, Pc, bool) {
        (self.epoch, self.pc, self.role.writes())
    }

    fn has_agent_of(&self, other: &Access) -> bool {
        Epoch { time: other.epoch.time, ..self.epoch } == other.epoch
    }

    fn warp(&self) -> u16 {
        self.epoch.agent.warp().unwrap_or(0)
    }
}

impl Clash {
    pub fn actors(&self, topology: &Topology) -> [Actor; 2] {
        self.steps.map(|(epoch, pc, writes)| Actor {
            traits: Traits::WRITE.when(writes),
            ..Actor::new(topology, epoch, pc)
        })
    }
}

fn has(clock: &Clock, epoch: Epoch) -> bool {
    clock.unknown(epoch) != epoch.lanes
}

impl Issuer<'_> {
    pub(super) fn epoch(&self) -> Epoch {
        self.warp.epoch(self.lanes, self.time)
    }

    /// What a commit makes known of its copies and products.
    pub fn pipelined(&self) -> Epoch {
        Epoch {
            agent: Agent::of_queue(self.warp.who.warp, Queue::TensorPipe, true),
            ..self.epoch()
        }
    }

    pub fn access(&self, area: Area, role: Role) -> Access {
        let epoch = match role {
            Role::Load | Role::Store => {
                let agent =
                    Agent::of_queue(self.warp.who.warp, Queue::TensorTransfer, role.writes());
                Epoch { agent, ..self.epoch() }
            }
            Role::Free | Role::FreeByPeer => self.epoch(),
            Role::Copy | Role::Shift | Role::Factor | Role::Accumulator(_) => self.pipelined(),
        };
        let progress = if role == Role::Load { Progress::Open } else { Progress::Awaited };
        Access { area, role, epoch, pc: self.pc, progress }
    }

    fn has_passed(&self, epoch: Epoch) -> bool {
        epoch.cta == self.warp.who.cta
            && (epoch.agent == self.warp.who.agent()
                || self.warp.completed.known(epoch.agent, epoch.time) != 0)
    }

    pub(super) fn knows(&self, channel: Channel, epoch: Epoch) -> bool {
        self.has_passed(epoch)
            || self.warp.views.among(self.lanes).any(|(_, view)| has(&view[channel], epoch))
    }

    pub(super) fn knows_started(&self, cta: u32) -> bool {
        let mut views = self.warp.views.among(self.lanes);
        views.any(|(_, view)| {
            view[Channel::Execution].cta_clock(cta).is_some_and(|it| !it.is_empty())
        })
    }

    /// Whether both of the fences of tensor memory lie on the way from an epoch.
    fn has_acquired(&self, epoch: Epoch) -> bool {
        let mut views = self.warp.at_tensor_fence.among(self.lanes).filter_map(|it| it.1.as_ref());
        self.has_passed(epoch) || views.any(|view| has(&view[Channel::Tensor], epoch))
    }

    /// Whether two operations run in the order of their issue, and this one was issued later (T13).
    fn follows_in_pipe(&self, old: &Access, new: &Access) -> bool {
        let is_listed = match (old.role, new.role) {
            (Role::Copy | Role::Shift, Role::Factor | Role::Accumulator(_)) => true,
            (Role::Factor | Role::Accumulator(_), Role::Shift) => true,
            // Only a copy of four rows.
            (Role::Shift, Role::Copy) => new.area.lanes != u128::MAX,
            (Role::Accumulator(first), Role::Accumulator(second)) => first == second,
            _ => false,
        };
        let issue = Agent::of_queue(old.warp(), Queue::TensorPipe, false);
        is_listed
            && (old.has_agent_of(new) || self.has_acquired(Epoch { agent: issue, ..old.epoch }))
    }

    /// `Err` if they lack order, with the class of note that accepts it, if any.
    fn judge(&self, old: &Access, new: &Access) -> Result<(), Option<NoteClass>> {
        if old.role == Role::FreeByPeer {
            return Err(Some(NoteClass::PairAllocation));
        } else if self.has_acquired(old.epoch) {
            return Ok(());
        }
        let is_own_pipe = old.role.is_pipelined() && old.has_agent_of(new);
        if is_own_pipe && !self.knows(Channel::Shared, old.epoch) {
            return Err(Some(NoteClass::TensorPipeOrder));
        }
        let has_settled = |channel| match old.progress {
            Progress::Settled(time) => {
                let used = Epoch { agent: Agent(old.warp()), time, ..old.epoch };
                self.knows(channel, used) || self.has_acquired(used)
            }
            Progress::Open | Progress::Awaited => false,
        };
        if self.knows(Channel::Shared, old.epoch) {
            let class = NoteClass::UnfencedTensor;
            return if self.policy.accepts(class) { Ok(()) } else { Err(Some(class)) };
        }
        // Only its own CTA's warps load and store a cell. A pair's leader gives up what it wrote too.
        let may_be_freed = !old.role.is_pipelined() || new.role == Role::Free;
        Err(if may_be_freed && self.knows(Channel::Freed, old.epoch) {
            Some(NoteClass::NarrowRemoteArrive)
        } else if has_settled(Channel::Shared) || has_settled(Channel::Freed) {
            Some(NoteClass::SettledRead)
        } else {
            (new.role == Role::FreeByPeer).then_some(NoteClass::PairAllocation)
        })
    }
}

impl History {
    pub(super) fn add(&mut self, new: Access, issuer: &Issuer, verdicts: &mut Verdicts) {
        let concerns =
            |a: Role, b: Role| a != Role::FreeByPeer || matches!(b, Role::Load | Role::Store);
        let mut repeated = None;
        for (index, old) in self.accesses.iter().enumerate() {
            let Some(cell) = old.area.first_shared_with(&new.area) else { continue };
            let is_same_agent = old.has_agent_of(&new);
            if issuer.follows_in_pipe(old, &new) {
                verdicts.ahead_in_pipe.extend((!is_same_agent).then_some(old.epoch));
            } else if (old.role.writes() || new.role.writes())
                && concerns(old.role, new.role)
                && concerns(new.role, old.role)
                && let Err(class) = issuer.judge(old, &new)
            {
                verdicts.clashes.push(Clash { steps: [old.step(), new.step()], cell, class });
            }
            // An agent's accesses complete in order, so the later of two alike stands for both.
            let may_go = old.progress != Progress::Open || old.pc == new.pc;
            if is_same_agent && may_go && (&old.area, old.role) == (&new.area, new.role) {
                repeated = Some(index);
            }
        }
        if new.role == Role::Load {
            self.loading |= 1 << (new.warp() % 64);
        }
        match repeated {
            Some(index) => self.accesses[index] = new,
            None => self.accesses.push(new),
        }
    }

    pub(super) fn forget(&mut self, freed: &Area) {
        let is_inside = |it: &Area| {
            freed.columns.start <= it.columns.start && it.columns.end <= freed.columns.end
        };
        self.accesses.retain(|old| !is_inside(&old.area));
    }

    /// When the last copy or product that a commit completes was issued, unless its cells are freed.
    pub fn last_issued(&self, commit: Epoch) -> Option<u32> {
        let epochs = self.accesses.iter().map(|it| it.epoch);
        epochs.filter(|it| (it.cta, it.agent) == (commit.cta, commit.agent)).map(|it| it.time).max()
    }

    #[inline]
    pub fn has_open_loads(&self) -> bool {
        self.loading != 0
    }

    fn close_loads(&mut self, warp: usize, close: impl Fn(Pc) -> Progress) {
        if self.loading >> (warp % 64) & 1 == 0 {
            return;
        }
        self.loading &= !(1 << (warp % 64));
        for load in self
            .accesses
            .iter_mut()
            .filter(|it| it.progress == Progress::Open && usize::from(it.warp()) == warp)
        {
            load.progress = close(load.pc);
            self.loading |= u64::from(load.progress == Progress::Open) << (warp % 64);
        }
    }

    /// A warp is about to take a step, before which some of its loads have surely been used.
    pub fn settle(&mut self, warp: usize, time: u32, is_used: impl Fn(Pc) -> bool) {
        self.close_loads(
            warp,
            |load| if is_used(load) { Progress::Settled(time) } else { Progress::Open },
        )
    }

    pub fn await_loads(&mut self, warp: usize) {
        self.close_loads(warp, |_| Progress::Awaited)
    }
}
