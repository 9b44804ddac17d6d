//! Exhaustive search by dynamic partial-order reduction, with source sets and sleep sets
//! (Abdulla, Aronis, Jonsson and Sagonas, POPL 2014).
//!
//! Two steps conflict when they touch the same bytes and one writes. Each pair that nothing else
//! orders is tried the other way round, so a read is also run after the writes that came later.
//! Which write it then returns is a further choice, and all of those are tried too.
//!
//! A poll that fails is not tried again in the same run. Reversing it with the write that it missed
//! gives the run in which it succeeds at once, and failed tries change nothing.
//!
//! One [`Exhaustive`] walks one subtree depth first. It can give away the branches near its root,
//! and the events there then become forks that several walks share.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use bitvec::vec::BitVec;
use smallvec::SmallVec;

use crate::order::{Clock, Epoch};
use crate::precise::{Candidate, Choice, Chooser, Thread, Touch};

type Touches = SmallVec<[Touch; 1]>;
type Threads = SmallVec<[Thread; 4]>;

/// One pick, with the state of the search at it.
#[derive(Clone, Default)]
struct Event {
    enabled: Threads,
    thread: Thread,
    /// Still to be tried here.
    pending: Threads,
    /// Tried here or covered elsewhere, with what each would touch.
    asleep: Vec<(Thread, Touches)>,
    /// The choices made within its step: the one taken, and how many there were.
    choices: SmallVec<[(usize, usize); 2]>,
    touches: Touches,
    /// What it touched under any of those choices.
    ever_touched: Touches,
    epoch: Epoch,
    /// By index: the events that happen before it. Walks share the sets of the events above them.
    before: Arc<BitVec>,
}

/// Event 0 is no pick: it holds the choices made before the first.
#[derive(Clone)]
pub struct Exhaustive {
    events: Vec<Event>,
    /// Events before this one are forks. It adds to what is pending there, and takes none of it.
    root: usize,
    /// The running event, and its next choice.
    position: (usize, usize),
    /// Events before this one repeat the last run's, and have been analysed.
    fresh_from: usize,
    /// Events before this one belong to launches that have ended.
    floor: usize,
    is_open: bool,
    reduces: bool,
}

fn conflict(a: &[Touch], b: &[Touch]) -> bool {
    a.iter().any(|a| b.iter().any(|b| a.conflicts(b)))
}

impl Event {
    /// Program order: the same lane, or the same copy.
    fn shares_lanes(&self, other: &Event) -> bool {
        let warp = |event: &Event| (event.thread.cta, event.thread.warp, event.thread.copy);
        warp(self) == warp(other) && self.epoch.lanes & other.epoch.lanes != 0
    }

    fn is_planned(&self, thread: &Thread) -> bool {
        self.thread == *thread
            || self.pending.contains(thread)
            || self.asleep.iter().any(|(asleep, _)| asleep == thread)
    }

    fn has_next_branch(&self) -> bool {
        !self.pending.is_empty() || self.choices.iter().any(|(taken, count)| taken + 1 < *count)
    }

    /// Moves on to its next choice, or else to its next thread. Returns whether there is one.
    fn take_next_branch(&mut self) -> bool {
        if let Some(open) = self.choices.iter().rposition(|(taken, count)| taken + 1 < *count) {
            self.choices.truncate(open + 1);
            self.choices[open].0 += 1;
            return true;
        }
        let Some(thread) = self.pending.pop() else { return false };
        self.choices.clear();
        let tried = std::mem::replace(&mut self.thread, thread);
        self.asleep.push((tried, std::mem::take(&mut self.ever_touched)));
        true
    }

    fn follows(&self, index: usize) -> bool {
        self.before.get(index).is_some_and(|bit| *bit)
    }
}

impl Exhaustive {
    /// Without reduction, every enabled thread is tried at every step.
    pub fn new(reduces: bool) -> Self {
        Exhaustive {
            events: vec![Event::default()],
            root: 0,
            position: (0, 0),
            fresh_from: 0,
            floor: 1,
            is_open: false,
            reduces,
        }
    }

    /// Readies the next run of its subtree, if there is one.
    pub fn advance(&mut self) -> bool {
        self.close_event();
        self.events.truncate(self.root.max(self.position.0 + 1));
        (self.position, self.floor) = ((0, 0), 1);
        while let Some(event) = self.events[self.root..].last_mut() {
            if event.take_next_branch() {
                self.fresh_from = self.events.len() - 1;
                return true;
            }
            self.events.pop();
        }
        false
    }

    /// How many events it holds.
    pub fn depth(&self) -> usize {
        self.events.len()
    }

    fn is_fresh(&self) -> bool {
        self.position.0 >= self.fresh_from
    }

    /// Makes an event happen after another, and after all before that.
    fn order(&mut self, earlier: usize, later: usize) {
        let (past, rest) = self.events.split_at_mut(later);
        let before = Arc::make_mut(&mut rest[0].before);
        let words = before.as_raw_mut_slice().iter_mut().zip(past[earlier].before.as_raw_slice());
        words.for_each(|(word, other)| *word |= other);
        before.set(earlier, true);
    }

    /// The running event has touched all that it will.
    fn close_event(&mut self) {
        let now = self.position.0;
        if !std::mem::take(&mut self.is_open) || !self.reduces {
            return;
        }
        for earlier in (self.floor..now).rev() {
            if !self.events[now].follows(earlier)
                && conflict(&self.events[earlier].touches, &self.events[now].touches)
            {
                self.reverse(earlier, now);
                self.order(earlier, now);
            }
        }
    }

    /// Sees to it that some run has `later` before `earlier`.
    fn reverse(&mut self, earlier: usize, later: usize) {
        let events = &self.events;
        let between: SmallVec<[usize; 16]> =
            (earlier + 1..later).filter(|&index| !events[index].follows(earlier)).collect();

        let depends = |index: usize, other: usize| {
            events[index].follows(other)
                || (index == later && conflict(&events[other].touches, &events[later].touches))
        };
        let can_lead =
            |&index: &usize| between.iter().all(|&other| other >= index || !depends(index, other));
        let leaders: Threads = [later]
            .into_iter()
            .chain(between.iter().copied())
            .filter(can_lead)
            .map(|index| events[index].thread)
            .collect();
        let state = &mut self.events[earlier];
        if leaders.iter().any(|thread| state.is_planned(thread)) {
            return;
        }
        // A thread that was blocked there is reached only by trying all that were not.
        let leader = leaders.iter().find(|thread| state.enabled.contains(thread));
        let unplanned = state.enabled.iter().filter(|&thread| {
            leader.is_none_or(|leader| leader == thread) && !state.is_planned(thread)
        });
        let unplanned: Threads = unplanned.copied().collect();
        state.pending.extend(unplanned);
    }
}

/// An event that several walks have on their way, as its latest branch left it.
struct Fork {
    latest: Event,
    /// That branch has yet to run. The next one must wait, to know what this one touches.
    is_busy: bool,
}

/// A walk, and the forks above its subtree.
pub struct Walk {
    pub search: Exhaustive,
    forks: Vec<Rc<RefCell<Fork>>>,
    /// Its last fork is busy with it.
    is_new: bool,
    is_done: bool,
}

impl Walk {
    pub fn new(search: Exhaustive) -> Self {
        Walk { search, forks: Vec::new(), is_new: false, is_done: false }
    }

    /// Takes a copy of its search that has run on, and tells the forks what that found.
    pub fn update(&mut self, search: Exhaustive, is_done: bool) {
        (self.search, self.is_done) = (search, is_done);
        for (fork, own) in self.forks.iter().zip(&self.search.events) {
            let latest = &mut fork.borrow_mut().latest;
            for thread in &own.pending {
                latest.pending.extend((!latest.is_planned(thread)).then_some(*thread));
            }
        }
        if let Some(fork) = self.forks.last().filter(|_| std::mem::take(&mut self.is_new)) {
            let (fork, own) = (&mut *fork.borrow_mut(), &self.search.events[self.forks.len() - 1]);
            fork.latest.choices.clone_from(&own.choices);
            fork.latest.ever_touched.clone_from(&own.ever_touched);
            fork.is_busy = false;
        }
    }

    /// Learns what other walks have planned at its forks, so as not to ask for more than is needed.
    pub fn catch_up(&mut self) {
        for (fork, own) in self.forks.iter().zip(&mut self.search.events) {
            let latest = &fork.borrow().latest;
            let planned = latest.enabled.iter().filter(|thread| latest.is_planned(thread));
            own.pending = planned.copied().collect();
        }
    }

    /// Itself, or once it is done, a walk of the nearest open branch above it. A fork that is busy
    /// is left to the walk that made it so.
    pub fn or_next(mut self) -> Option<Walk> {
        if !self.is_done {
            return Some(self);
        }
        let depth = (0..self.forks.len()).rfind(|&depth| self.is_open(depth))?;
        Some(self.branch_at(depth))
    }

    /// A walk of the open branch that is nearest to the start, and so probably the largest.
    pub fn split(&mut self) -> Option<Walk> {
        // Its last event is a branch that has yet to run.
        let depth = (0..self.search.events.len() - 1).find(|&depth| self.is_open(depth))?;
        Some(self.branch_at(depth))
    }

    fn is_open(&self, depth: usize) -> bool {
        match self.forks.get(depth).map(|fork| fork.borrow()) {
            Some(fork) => !fork.is_busy && fork.latest.has_next_branch(),
            None => self.search.events[depth].has_next_branch(),
        }
    }

    fn branch_at(&mut self, depth: usize) -> Walk {
        while self.forks.len() <= depth {
            let latest = self.search.events[self.forks.len()].clone();
            self.forks.push(Rc::new(RefCell::new(Fork { latest, is_busy: false })));
        }
        self.search.root = self.forks.len();
        let mut fork = self.forks[depth].borrow_mut();
        fork.is_busy = fork.latest.take_next_branch();
        let events = self.search.events[..depth].iter().chain([&fork.latest]).cloned().collect();
        let search = Exhaustive { events, root: depth + 1, fresh_from: depth, ..self.search };
        Walk { search, forks: self.forks[..=depth].to_vec(), is_new: true, is_done: false }
    }
}

impl Chooser for Exhaustive {
    fn pick(&mut self, candidates: &[Candidate]) -> Option<usize> {
        self.close_event();
        let index = self.position.0 + 1;
        if index == self.events.len() {
            let last = &self.events[index - 1];
            let sleeps_on = |(_, touches): &&(Thread, Touches)| {
                self.reduces && index > self.floor && !conflict(touches, &last.touches)
            };
            let asleep: Vec<(Thread, Touches)> =
                last.asleep.iter().filter(sleeps_on).cloned().collect();
            let enabled: Threads = candidates.iter().map(|candidate| candidate.thread).collect();
            let awake = || {
                enabled
                    .iter()
                    .copied()
                    .filter(|thread| asleep.iter().all(|(other, _)| other != thread))
            };
            let thread =
                awake().find(|&thread| thread == last.thread).or_else(|| awake().next())?;
            let pending = awake().filter(|&other| !self.reduces && other != thread).collect();
            self.events.push(Event { enabled, thread, pending, asleep, ..Event::default() });
        }
        self.position = (index, 0);
        candidates.iter().position(|candidate| candidate.thread == self.events[index].thread)
    }

    fn choose(&mut self, _: Choice, count: usize) -> usize {
        let (event, index) = self.position;
        let choices = &mut self.events[event].choices;
        choices.extend((index == choices.len()).then_some((0, count)));
        self.position.1 += 1;
        choices[index].0
    }

    fn begins(&mut self, epoch: Epoch, after: &Clock) {
        let now = self.position.0;
        if !self.is_fresh() {
            return;
        }
        self.is_open = true;
        let event = &mut self.events[now];
        event.epoch = epoch;
        event.touches.clear();
        let before = Arc::make_mut(&mut event.before);
        before.clear();
        before.resize(now.next_multiple_of(64), false);
        for earlier in (if self.reduces { self.floor } else { now }..now).rev() {
            let (past, event) = (&self.events[earlier], &self.events[now]);
            if !event.follows(earlier) && (past.shares_lanes(event) || after.knows(past.epoch)) {
                self.order(earlier, now);
            }
        }
    }

    fn touches(&mut self, touch: Touch) {
        if self.is_open {
            let event = &mut self.events[self.position.0];
            for touches in [&mut event.touches, &mut event.ever_touched] {
                touches.extend((!touches.contains(&touch)).then(|| touch.clone()));
            }
        }
    }

    fn launches_ended(&mut self) {
        self.close_event();
        self.floor = self.position.0 + 1;
    }
}
