//! How much of one CTA's past is known.

use smallvec::SmallVec;
use warpsift_ir::Queue;

/// A warp, or an asynchronous stream of operations with a clock of its own (A1).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Agent(pub u16);

impl Agent {
    const WARPS: u16 = 1024;
    const FIRST_BARRIER: u16 = 9 * Self::WARPS;

    /// A warp's operations on one queue. Their reads can complete before their writes (A4).
    pub fn of_queue(warp: u16, queue: Queue, writes: bool) -> Self {
        Agent((1 + 2 * queue as u16 + u16::from(writes)) * Self::WARPS + warp)
    }

    /// The operations that complete on the memory barrier at this offset.
    pub fn of_barrier(offset: usize) -> Self {
        Agent(Self::FIRST_BARRIER.saturating_add((offset / 8) as u16))
    }

    pub fn is_warp(self) -> bool {
        self.0 < Self::WARPS
    }

    /// The warp that it is, or whose queue it is.
    pub fn warp(self) -> Option<u16> {
        (self.0 < Self::FIRST_BARRIER).then_some(self.0 % Self::WARPS)
    }
}

/// Something that some lanes of one agent did together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Stamp {
    pub lanes: u64,
    pub cta: u32,
    pub time: u32,
    pub agent: Agent,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Span {
    lanes: u64,
    time: u32,
    agent: Agent,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Cut {
    /// Every warp is known up to this time, so a CTA barrier is one assignment. Time starts at 1.
    pub floor: u32,
    /// Lanes known further than the floor: by agent, then latest first, with no lane twice.
    spans: SmallVec<[Span; 2]>,
}

impl Cut {
    pub fn up_to(floor: u32) -> Self {
        Cut { floor, spans: SmallVec::new() }
    }

    pub fn of(stamp: Stamp) -> Self {
        let mut cut = Cut::default();
        cut.add(stamp);
        cut
    }

    pub fn is_empty(&self) -> bool {
        self.floor == 0 && self.spans.is_empty()
    }

    /// The lanes of an agent whose events at `time` are known.
    #[inline]
    pub fn known(&self, agent: Agent, time: u32) -> u64 {
        if time <= self.floor && agent.is_warp() {
            return u64::MAX;
        }
        let later = self.spans.iter().filter(|span| span.agent == agent && span.time >= time);
        later.fold(0, |lanes, span| lanes | span.lanes)
    }

    /// The latest time up to which all these lanes are known.
    pub fn horizon(&self, agent: Agent, lanes: u64) -> u32 {
        let times = self.spans.iter().filter(|span| span.agent == agent).map(|span| span.time);
        let floor = if agent.is_warp() { self.floor } else { 0 };
        times.filter(|&time| lanes & !self.known(agent, time) == 0).fold(floor, u32::max)
    }

    pub fn covers(&self, other: &Cut) -> bool {
        let knows = |span: &Span| span.lanes & !self.known(span.agent, span.time) == 0;
        self.floor >= other.floor && other.spans.iter().all(knows)
    }

    pub fn add(&mut self, stamp: Stamp) {
        let Stamp { agent, time, .. } = stamp;
        let lanes = stamp.lanes & !self.known(agent, time);
        if lanes == 0 {
            return;
        }
        self.spans.retain(|span| {
            span.lanes &= if span.agent == agent { !lanes } else { u64::MAX };
            span.lanes != 0
        });
        let at = self.spans.partition_point(|span| {
            span.agent < agent || (span.agent == agent && span.time > time)
        });
        match self.spans.get_mut(at).filter(|span| span.agent == agent && span.time == time) {
            Some(span) => span.lanes |= lanes,
            None => self.spans.insert(at, Span { lanes, time, agent }),
        }
    }

    /// Only these lanes of each agent, and no floor.
    pub fn only(&self, lanes: u64) -> Cut {
        let spans = self.spans.iter().map(|span| Span { lanes: span.lanes & lanes, ..*span });
        Cut { floor: 0, spans: spans.filter(|span| span.lanes != 0).collect() }
    }

    pub fn join(&mut self, other: &Cut) {
        if other.floor > self.floor {
            self.floor = other.floor;
            self.spans.retain(|span| span.time > other.floor || !span.agent.is_warp());
        }
        for &Span { lanes, time, agent } in &other.spans {
            self.add(Stamp { lanes, cta: 0, time, agent });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stamp(agent: Agent, lanes: u64, time: u32) -> Stamp {
        Stamp { lanes, cta: 0, time, agent }
    }

    #[test]
    fn each_lane_is_known_up_to_its_own_latest_time() {
        let mut cut = Cut::of(stamp(Agent(1), 0b011, 5));
        cut.join(&Cut::of(stamp(Agent(1), 0b110, 9)));
        assert_eq!([5, 6, 10].map(|time| cut.known(Agent(1), time)), [0b111, 0b110, 0]);
        assert_eq!([0b011, 0b110, 0b1000].map(|lanes| cut.horizon(Agent(1), lanes)), [5, 9, 0]);
    }

    #[test]
    fn a_barrier_does_not_complete_a_copy() {
        let copies = Agent::of_queue(0, Queue::Copy, true);
        assert_eq!(Cut::up_to(9).known(Agent(0), 4), u64::MAX);
        assert_eq!(Cut::up_to(9).known(copies, 4), 0);
    }
}
