//! How much of one CTA's past is known.

use smallvec::SmallVec;
use warpsift_ir::Queue;

/// A warp, or an asynchronous stream of operations with a clock of its own (A1).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Agent(pub u16);

impl Agent {
    const WARPS: u16 = 1024;
    const FIRST_BARRIER: u16 = (1 + 2 * Queue::COUNT) * Self::WARPS;

    /// A warp's operations on one queue. Their reads can complete before their writes (A4).
    pub fn of_queue(warp: u16, queue: Queue, writes: bool) -> Self {
        Agent((1 + 2 * queue as u16 + u16::from(writes)) * Self::WARPS + warp)
    }

    /// The operations that complete on the mbarrier at this offset.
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
pub struct Epoch {
    pub lanes: u64,
    pub cta: u32,
    pub time: u32,
    pub agent: Agent,
}

impl Epoch {
    /// Whether an arrive can hand the shared memory of the CTA `owner` back to a writer after this
    /// access, though its scope is too narrow. The access must be the owner's, or a copy's read of
    /// its source: a copy to another CTA counts as that one's, whose mbarrier says that it has read.
    #[inline]
    pub fn can_free(self, writes: bool, owner: u32) -> bool {
        self.cta == owner || !writes && self.agent.warp().is_none()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Span {
    lanes: u64,
    time: u32,
    agent: Agent,
}

#[derive(Debug, Default, PartialEq)]
pub struct CtaClock {
    /// Every warp is known up to this time, so a CTA barrier is one assignment. Time starts at 1.
    pub floor: u32,
    /// Lanes known further than the floor: by agent, then latest first, with no lane twice.
    spans: SmallVec<[Span; 2]>,
}

impl Clone for CtaClock {
    /// The derived one copies span by span.
    fn clone(&self) -> Self {
        CtaClock { floor: self.floor, spans: SmallVec::from_slice(&self.spans) }
    }
}

impl CtaClock {
    pub fn up_to(floor: u32) -> Self {
        CtaClock { floor, spans: SmallVec::new() }
    }

    pub fn of(epoch: Epoch) -> Self {
        let mut cta_clock = CtaClock::default();
        cta_clock.add(epoch);
        cta_clock
    }

    pub fn is_empty(&self) -> bool {
        self.floor == 0 && self.spans.is_empty()
    }

    /// Latest first.
    #[inline]
    fn spans_of(&self, agent: Agent) -> impl Iterator<Item = &Span> {
        let first = self.spans.partition_point(|span| span.agent < agent);
        self.spans[first..].iter().take_while(move |span| span.agent == agent)
    }

    fn floor_of(&self, agent: Agent) -> u32 {
        if agent.is_warp() { self.floor } else { 0 }
    }

    /// The lanes of an agent whose events at `time` are known.
    #[inline]
    pub fn known(&self, agent: Agent, time: u32) -> u64 {
        if time <= self.floor && agent.is_warp() {
            return u64::MAX;
        }
        let later = self.spans_of(agent).take_while(|span| span.time >= time);
        later.fold(0, |lanes, span| lanes | span.lanes)
    }

    /// The latest time up to which all these lanes are known.
    pub fn horizon(&self, agent: Agent, mut lanes: u64) -> u32 {
        let last = self.spans_of(agent).find(|span| {
            lanes &= !span.lanes;
            lanes == 0
        });
        last.map_or(self.floor_of(agent), |span| span.time)
    }

    pub fn covers(&self, other: &CtaClock) -> bool {
        let mut mine = &self.spans[..];
        let knows = |span: &Span| {
            while let [first, rest @ ..] = mine
                && first.agent < span.agent
            {
                mine = rest;
            }
            let later =
                mine.iter().take_while(|own| own.agent == span.agent && own.time >= span.time);
            later.fold(span.lanes, |unknown, own| unknown & !own.lanes) == 0
                || span.time <= self.floor_of(span.agent)
        };
        self.floor >= other.floor && other.spans.iter().all(knows)
    }

    pub fn add(&mut self, Epoch { lanes, time, agent, .. }: Epoch) {
        let span = Span { lanes, time, agent };
        if lanes == 0 || time <= self.floor_of(agent) {
            return;
        }
        if self.spans.last().is_none_or(|last| last.agent < agent) {
            self.spans.push(span);
        } else {
            *self = CtaClock::merge(self.floor, &self.spans, &[span]);
        }
    }

    /// Only these lanes of each agent, and no floor.
    pub fn only(&self, lanes: u64) -> CtaClock {
        let spans = self.spans.iter().map(|span| Span { lanes: span.lanes & lanes, ..*span });
        CtaClock { floor: 0, spans: spans.filter(|span| span.lanes != 0).collect() }
    }

    pub fn join(&mut self, other: &CtaClock) {
        let follows = |last: &Span| other.spans.first().is_some_and(|next| last.agent < next.agent);
        if self.floor == other.floor && self.spans.last().is_none_or(follows) {
            self.spans.extend_from_slice(&other.spans);
        } else if other.floor > self.floor || !other.spans.is_empty() {
            *self = self.joined(other);
        }
    }

    pub fn joined(&self, other: &CtaClock) -> CtaClock {
        CtaClock::merge(self.floor.max(other.floor), &self.spans, &other.spans)
    }

    fn merge(floor: u32, mut mine: &[Span], mut theirs: &[Span]) -> CtaClock {
        let mut spans = SmallVec::<[Span; 64]>::new();
        let (mut taken, mut last) = (0, Span { lanes: 0, time: 0, agent: Agent(u16::MAX) });
        loop {
            let span = match (mine, theirs) {
                ([a, ..], [b, ..]) if b.order() < a.order() => theirs.split_off_first(),
                ([], _) => theirs.split_off_first(),
                _ => mine.split_off_first(),
            };
            let Some(&span) = span else { break };
            taken = if last.agent == span.agent { taken } else { 0 };
            let lanes = span.lanes & !taken;
            if lanes == 0 || (span.time <= floor && span.agent.is_warp()) {
                continue;
            } else if last.order() == span.order() {
                spans.last_mut().into_iter().for_each(|last| last.lanes |= lanes);
            } else {
                spans.push(Span { lanes, ..span });
            }
            (taken, last) = (taken | lanes, span);
        }
        CtaClock { floor, spans: SmallVec::from_slice(&spans) }
    }
}

impl Span {
    /// By agent, and then latest first.
    #[inline(always)]
    fn order(&self) -> u64 {
        u64::from(self.agent.0) << 32 | u64::from(!self.time)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn epoch(agent: Agent, lanes: u64, time: u32) -> Epoch {
        Epoch { lanes, cta: 0, time, agent }
    }

    #[test]
    fn each_lane_is_known_up_to_its_own_latest_time() {
        let mut cta_clock = CtaClock::of(epoch(Agent(1), 0b011, 5));
        cta_clock.join(&CtaClock::of(epoch(Agent(1), 0b110, 9)));
        assert_eq!([5, 6, 10].map(|time| cta_clock.known(Agent(1), time)), [0b111, 0b110, 0]);
        assert_eq!(
            [0b011, 0b110, 0b1000].map(|lanes| cta_clock.horizon(Agent(1), lanes)),
            [5, 9, 0]
        );
    }

    #[test]
    fn a_barrier_does_not_complete_a_copy() {
        let copies = Agent::of_queue(0, Queue::Copy, true);
        assert_eq!(CtaClock::up_to(9).known(Agent(0), 4), u64::MAX);
        assert_eq!(CtaClock::up_to(9).known(copies, 4), 0);
    }
}
