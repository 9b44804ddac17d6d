//! Shared bytes that asynchronous operations may be touching (A1), and the proxy fences that those
//! of the async proxy need (A12).
//!
//! The sieve moves an operation's bytes when it is issued, and keeps everything else away from
//! them until its completion is known to the whole CTA.

use warpsift_ir::Queue;

use super::footprint::{ByteSet, Footprint};
use super::lanes::Lanes;
use super::order::Kind;
use super::pattern::PatternId;
use super::survey::Survey;
use super::{Doubt, Proved, doubt_unless};
use crate::plan::Plan;

/// More operations in flight than any pipeline has. Each wait scans them all.
const MAX_PENDING: usize = 1 << 12;

pub enum Work {
    /// A copy through the generic proxy, by the lanes of a pattern.
    Write(PatternId),
    Read(Footprint),
}

/// An operation that a wait on its queue's groups completes.
pub struct Pending {
    pub work: Work,
    lanes: Lanes,
    queue: Queue,
    /// The commits since it was issued.
    age: u32,
}

#[derive(Default)]
struct Accesses {
    reads: ByteSet,
    writes: ByteSet,
}

#[derive(Default)]
pub struct Flight {
    /// The kernel has asynchronous operations. Nothing else here is set up without them.
    pub is_watching: bool,
    has_async_proxy: bool,
    pending: Vec<Pending>,
    /// Bytes that no one may touch: those being written, and memory barriers.
    pub busy: ByteSet,
    /// Bytes that no one may write: `pending`'s reads, and `held_until_barrier`.
    held: ByteSet,
    held_until_barrier: Vec<Footprint>,
    pub busy_until_barrier: Vec<Footprint>,
    /// Generic accesses since the last CTA barrier, and since the last proxy fence by every lane.
    recent: Accesses,
    unfenced: Accesses,
    has_recent: bool,
    /// Lanes with a proxy fence after every access that is not recent.
    fenced: Lanes,
}

impl Accesses {
    fn new(bytes: usize) -> Self {
        Accesses { reads: ByteSet::new(bytes), writes: ByteSet::new(bytes) }
    }

    fn clear(&mut self) {
        self.reads.clear();
        self.writes.clear();
    }

    fn insert(&mut self, bytes: &Footprint, kind: Kind) {
        if kind == Kind::Read { self.reads.insert(bytes) } else { self.writes.insert(bytes) }
    }

    fn conflict_with(&self, bytes: &Footprint, kind: Kind) -> bool {
        self.writes.meets(bytes) || (kind != Kind::Read && self.reads.meets(bytes))
    }
}

impl Flight {
    pub fn new(plan: &Plan, survey: &Survey) -> Self {
        let bytes = |is_needed| if is_needed { plan.shared_bytes } else { 0 };
        Flight {
            is_watching: survey.has_async_work,
            has_async_proxy: survey.has_async_proxy,
            busy: ByteSet::new(bytes(survey.has_async_work)),
            held: ByteSet::new(bytes(survey.has_async_proxy)),
            recent: Accesses::new(bytes(survey.has_async_proxy)),
            unfenced: Accesses::new(bytes(survey.has_async_proxy)),
            ..Flight::default()
        }
    }

    fn require_idle(&self, bytes: &Footprint, kind: Kind) -> Proved {
        let is_held = kind != Kind::Read && self.has_async_proxy && self.held.meets(bytes);
        doubt_unless(!is_held && !self.busy.meets(bytes), Doubt::InFlight)
    }

    /// An access through the generic proxy.
    pub fn admit(&mut self, bytes: &Footprint, kind: Kind) -> Proved {
        if self.has_async_proxy {
            self.recent.insert(bytes, kind);
            self.unfenced.insert(bytes, kind);
            self.has_recent = true;
        }
        self.require_idle(bytes, kind)
    }

    /// An access through the async proxy, issued by these lanes.
    pub fn admit_async(&mut self, bytes: &Footprint, kind: Kind, lanes: &Lanes) -> Proved {
        self.require_idle(bytes, kind)?;
        doubt_unless(!self.recent.conflict_with(bytes, kind), Doubt::Race)?;
        let is_fenced = self.fenced.covers(lanes) || !self.unfenced.conflict_with(bytes, kind);
        doubt_unless(is_fenced, Doubt::Proxy)
    }

    pub fn proxy_fence(&mut self, lanes: &Lanes, threads: &Lanes) {
        self.fenced = self.fenced | *lanes;
        if lanes == threads {
            self.unfenced.clear();
        }
    }

    pub fn issue(&mut self, work: Work, lanes: &Lanes, queue: Queue) -> Proved {
        if let Work::Read(bytes) = &work {
            self.held.insert(bytes);
        }
        self.pending.push(Pending { work, lanes: *lanes, queue, age: 0 });
        doubt_unless(self.pending.len() <= MAX_PENDING, Doubt::Limit)
    }

    pub fn needs(&self, pattern: PatternId) -> bool {
        self.pending.iter().any(|pending| matches!(pending.work, Work::Write(id) if id == pattern))
    }

    /// The lanes that issued an operation together must commit it and wait for it together.
    fn require_together(&self, queue: Queue, lanes: &Lanes) -> Proved {
        let is_split = |pending: &Pending| {
            pending.queue == queue && pending.lanes.meets(lanes) && !lanes.covers(&pending.lanes)
        };
        doubt_unless(!self.pending.iter().any(is_split), Doubt::Unsupported)
    }

    pub fn commit(&mut self, queue: Queue, lanes: &Lanes) -> Proved {
        self.require_together(queue, lanes)?;
        for pending in &mut self.pending {
            pending.age += u32::from(pending.queue == queue && pending.lanes.meets(lanes));
        }
        Ok(())
    }

    /// The writes that a wait completes. `ends_reads` says that no barrier need follow it.
    pub fn wait(
        &mut self,
        queue: Queue,
        keep: u32,
        lanes: &Lanes,
        ends_reads: bool,
    ) -> Proved<Vec<PatternId>> {
        self.require_together(queue, lanes)?;
        let is_over = |pending: &mut Pending| {
            pending.queue == queue && pending.age > keep && pending.lanes.meets(lanes)
        };
        let mut writes = Vec::new();
        for pending in self.pending.extract_if(.., is_over) {
            match pending.work {
                Work::Write(pattern) => writes.push(pattern),
                Work::Read(bytes) if !ends_reads => self.held_until_barrier.push(bytes),
                Work::Read(_) => {}
            }
        }
        if ends_reads {
            self.count_held_again();
        }
        Ok(writes)
    }

    /// Reads may overlap, so the end of one frees nothing by itself.
    fn count_held_again(&mut self) {
        self.held.clear();
        self.held_until_barrier.iter().for_each(|bytes| self.held.insert(bytes));
        for pending in &self.pending {
            if let Work::Read(bytes) = &pending.work {
                self.held.insert(bytes);
            }
        }
    }

    pub fn cta_barrier(&mut self) {
        self.busy_until_barrier.drain(..).for_each(|bytes| self.busy.remove(&bytes));
        if !self.held_until_barrier.is_empty() {
            self.held_until_barrier.clear();
            self.count_held_again();
        }
        if std::mem::take(&mut self.has_recent) {
            self.recent.clear();
            self.fenced = Lanes::NONE;
        }
    }

    pub fn end_cta(&mut self) -> Proved {
        if self.is_watching {
            self.busy.clear();
            self.unfenced.clear();
        }
        doubt_unless(self.pending.is_empty(), Doubt::InFlight)
    }
}
