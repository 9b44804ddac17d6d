//! Which barrier events of a set of paths meet, and whether the paths can pass them as they claim.
//!
//! A thread's n-th arrival at an instance meets the others' n-th. Ids that were read from memory,
//! and the subsets that quorums leave open, give several ways to meet. A thread outside the quorum
//! came late: it is ordered after those who formed it, and they do not wait for it.

use warpsift_ir::Half;

use super::paths::{Ending, Path};
use super::terms::Symbol;
use super::{Barrier, Op, Tag, Test, Value};

/// An event, as its thread and its place in that thread's path.
pub type Position = (usize, usize);

#[derive(Default)]
pub struct Meeting {
    /// From an arrival to a wait.
    pub edges: Vec<(Position, Position)>,
    /// Pairs of barriers, and whether their ids are taken to be equal.
    pub equal_ids: Vec<(Position, Position, bool)>,
}

struct Stop {
    at: Position,
    barrier: Barrier,
    phase: usize,
    id: Symbol,
    quorum: Option<usize>,
    passed: bool,
}

pub struct Meetings<'a> {
    test: &'a Test,
    paths: &'a [&'a Path],
    stops: Vec<Stop>,
    /// Pairs of stops whose ids may or may not be equal.
    open_ids: Vec<(usize, usize)>,
    /// Stops that may or may not be among those that form the quorum.
    open_members: Vec<usize>,
}

impl<'a> Meetings<'a> {
    pub fn new(test: &'a Test, paths: &'a [&'a Path]) -> Self {
        let stops = paths.iter().enumerate().flat_map(|(thread, path)| stops(test, thread, path));
        let mut all = Meetings {
            test,
            paths,
            stops: stops.collect(),
            open_ids: Vec::new(),
            open_members: Vec::new(),
        };
        for (a, first) in all.stops.iter().enumerate() {
            for (b, second) in all.stops.iter().enumerate().skip(a + 1) {
                let known = matches!((first.id, second.id), (Symbol::Known(_), Symbol::Known(_)));
                if !known && all.same_phase(first, second) {
                    all.open_ids.push((a, b));
                }
            }
            if first.quorum.is_some() && first.passed {
                all.open_members.push(a);
            }
        }
        all
    }

    /// How many values [`Self::way`] takes.
    pub fn ways(&self) -> u64 {
        1 << (self.open_ids.len() + self.open_members.len()).min(63)
    }

    /// One bit of `way` settles each open point. `None` if the paths cannot happen so.
    pub fn way(&self, way: u64) -> Option<Meeting> {
        let bit = |index: usize| way.unbounded_shr(index as u32) & 1 == 0;
        let equal_ids = |a: usize, b: usize| {
            let open = self.open_ids.iter().position(|&pair| pair == (a.min(b), a.max(b)));
            open.map_or(self.stops[a].id == self.stops[b].id, bit)
        };
        let is_member = |stop: usize| {
            let open = self.open_members.iter().position(|&member| member == stop);
            open.is_none_or(|index| bit(self.open_ids.len() + index))
        };
        let peers_of = |(wait, stop): (usize, &Stop)| -> Vec<usize> {
            let arrivals = self.arrivals_for(stop);
            arrivals.filter(|&arrival| equal_ids(arrival, wait)).collect()
        };
        let peers: Vec<_> = self.stops.iter().enumerate().map(peers_of).collect();
        if !self.can_be_passed(&peers) {
            return None;
        }
        let mut meeting = Meeting::default();
        for (wait, stop) in self.stops.iter().enumerate() {
            let members = peers[wait].iter().filter(|&&peer| is_member(peer));
            if stop.passed && stop.barrier.half != Half::Arrive {
                if members.clone().count() < stop.quorum.unwrap_or(0) {
                    return None;
                }
                let others =
                    members.map(|&peer| self.stops[peer].at).filter(|at| at.0 != stop.at.0);
                meeting.edges.extend(others.map(|at| (at, stop.at)));
            }
        }
        let settled = self.open_ids.iter().enumerate();
        meeting.equal_ids = settled
            .map(|(index, &(a, b))| (self.stops[a].at, self.stops[b].at, bit(index)))
            .collect();
        Some(meeting)
    }

    fn same_phase(&self, a: &Stop, b: &Stop) -> bool {
        (a.barrier.instance, a.phase) == (b.barrier.instance, b.phase)
            && self.test.common_scope(a.at.0, b.at.0) <= a.barrier.among
    }

    /// The arrivals in the phase of a stop, whatever their ids.
    fn arrivals_for(&self, stop: &Stop) -> impl Iterator<Item = usize> {
        let arrives =
            |other: &Stop| other.barrier.half != Half::Wait && self.same_phase(stop, other);
        (0..self.stops.len()).filter(move |&other| arrives(&self.stops[other]))
    }

    /// Whether a thread that never arrives is waited for.
    fn lacks_a_participant(&self, stop: &Stop) -> bool {
        let may_join = |barrier: Barrier| {
            let other_id =
                matches!((barrier.id, stop.id), (Value::Constant(a), Symbol::Known(b)) if a != b);
            barrier.instance == stop.barrier.instance && !other_id
        };
        self.test.threads.iter().enumerate().any(|(index, thread)| {
            self.test.common_scope(index, stop.at.0) <= stop.barrier.among
                && thread.barriers().any(may_join)
                && !(stop.barrier.excuses_exit && self.paths[index].ending == Ending::Finished)
                && self.arrivals_for(stop).all(|arrival| self.stops[arrival].at.0 != index)
        })
    }

    /// Lets each thread go as far as it can, and compares that with what its path says.
    fn can_be_passed(&self, peers: &[Vec<usize>]) -> bool {
        let needed = |(stop, peers): (&Stop, &Vec<usize>)| match stop.quorum {
            _ if stop.barrier.half == Half::Arrive => 0,
            Some(quorum) => quorum,
            None => peers.len() + usize::from(self.lacks_a_participant(stop)),
        };
        let needed: Vec<_> = self.stops.iter().zip(peers).map(needed).collect();
        let mut passed = vec![false; self.stops.len()];
        loop {
            let is_first =
                |stop: usize| stop == 0 || self.stops[stop - 1].at.0 != self.stops[stop].at.0;
            let reached = |stop: usize| is_first(stop) || passed[stop - 1];
            let arrived = |stop: usize| peers[stop].iter().filter(|&&peer| reached(peer)).count();
            let opens =
                |&stop: &usize| !passed[stop] && reached(stop) && arrived(stop) >= needed[stop];
            match (0..passed.len()).find(opens) {
                Some(stop) => passed[stop] = true,
                None => return self.stops.iter().map(|stop| stop.passed).eq(passed),
            }
        }
    }
}

fn stops(test: &Test, thread: usize, path: &Path) -> Vec<Stop> {
    let mut stops: Vec<Stop> = Vec::new();
    for (index, event) in
        path.events.iter().enumerate().filter(|(_, it)| it.label.has(Tag::Barrier))
    {
        let Op::Barrier(barrier) = test.threads[thread].code[event.instruction].op else {
            continue;
        };
        let last = stops.iter().rfind(|stop| stop.barrier.instance == barrier.instance);
        stops.push(Stop {
            at: (thread, index),
            barrier,
            phase: last.map_or(0, |stop| stop.phase) + usize::from(barrier.half != Half::Wait),
            id: event.value,
            quorum: event.quorum,
            passed: path.ending != Ending::Blocked || index + 1 < path.events.len(),
        });
    }
    stops
}
