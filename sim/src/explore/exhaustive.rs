//! Exhaustive search by dynamic partial-order reduction, with source sets and sleep sets
//! (Abdulla, Aronis, Jonsson and Sagonas, POPL 2014).
//!
//! Two steps conflict when they touch the same bytes and one writes. Each pair that nothing else
//! orders is tried the other way round, so a read is also run after the writes that came later.
//! Which write it then returns is a further choice, and all of those are tried too.
//!
//! A poll that fails is not tried again in the same run. Reversing it with the write that it missed
//! gives the run in which it succeeds at once, and failed tries change nothing.

use smallvec::SmallVec;

use crate::order::{Clock, Epoch};
use crate::precise::{Candidate, Choice, Chooser, Thread, Touch};

type Touches = SmallVec<[Touch; 1]>;
type Threads = SmallVec<[Thread; 4]>;

/// One pick, with the state of the search at it.
#[derive(Default)]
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

    /// By index: the events that happen before it.
    before: bitvec::vec::BitVec,
}

/// Event 0 is no pick: it holds the choices made before the first.
pub struct Exhaustive {
    events: Vec<Event>,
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

    fn follows(&self, index: usize) -> bool {
        self.before.get(index).is_some_and(|bit| *bit)
    }
}

impl Exhaustive {
    /// Without reduction, every enabled thread is tried at every step.
    pub fn new(reduces: bool) -> Self {
        Exhaustive {
            events: vec![Event::default()],
            position: (0, 0),
            fresh_from: 0,
            floor: 1,
            is_open: false,
            reduces,
        }
    }

    /// Readies the next run, if there is one.
    pub fn advance(&mut self) -> bool {
        self.close_event();
        self.events.truncate(self.position.0 + 1);
        (self.position, self.floor) = ((0, 0), 1);
        while let Some(event) = self.events.last_mut() {
            let open = event.choices.iter().rposition(|(taken, count)| taken + 1 < *count);
            event.choices.truncate(open.map_or(0, |index| index + 1));
            if let Some((taken, _)) = event.choices.last_mut() {
                *taken += 1;
            } else if let Some(thread) = event.pending.pop() {
                event.asleep.push((
                    std::mem::replace(&mut event.thread, thread),
                    std::mem::take(&mut event.ever_touched),
                ));
            } else {
                self.events.pop();
                continue;
            }
            self.fresh_from = self.events.len() - 1;
            return true;
        }
        false
    }

    fn is_fresh(&self) -> bool {
        self.position.0 >= self.fresh_from
    }

    /// Makes an event happen after another, and after all before that.
    fn order(&mut self, earlier: usize, later: usize) {
        let (past, rest) = self.events.split_at_mut(later);
        let words =
            rest[0].before.as_raw_mut_slice().iter_mut().zip(past[earlier].before.as_raw_slice());
        words.for_each(|(word, other)| *word |= other);
        rest[0].before.set(earlier, true);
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
        let is_planned = |state: &Event, thread: &Thread| {
            state.thread == *thread
                || state.pending.contains(thread)
                || state.asleep.iter().any(|(asleep, _)| asleep == thread)
        };
        if leaders.iter().any(|thread| is_planned(state, thread)) {
            return;
        }
        // A thread that was blocked there is reached only by trying all that were not.
        let leader = leaders.iter().find(|thread| state.enabled.contains(thread));
        let unplanned = state.enabled.iter().filter(|&thread| {
            leader.is_none_or(|leader| leader == thread) && !is_planned(state, thread)
        });
        let unplanned: Threads = unplanned.copied().collect();
        state.pending.extend(unplanned);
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
        event.before.clear();
        event.before.resize(now.next_multiple_of(64), false);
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
