//! Loops that wait on memory, and give way to other lanes (F4).

use std::hash::BuildHasher;

use hashbrown::{DefaultHashBuilder, HashMap};

use super::lanes::Lanes;
use super::{Cluster, Doubt, Proved, Stop, doubt_unless};
use crate::code::{LoopId, Pc};
use crate::plan::Plan;

use super::step::insert;
/// How many repeats of loops pass between looks at the limits, and for a loop that nothing can end.
const REPEATS_PER_LOOK: u32 = 1 << 10;
/// A cluster that has run this long is left, if it is in doubt and its values are not wanted.
const STEPS_IN_DOUBT: u64 = 1 << 18;
/// A loop that polls lets others run at least this often.
const POLLS_PER_TURN: u32 = 64;

/// Tells a loop that waits from one that works.
pub struct Spins {
    repeats: u32,
    polls: u32,
    /// A poll has run since the last repeat of any loop.
    pub has_polled: bool,
    /// Some lanes have given way, though their loop was still changing.
    has_busy_loop: bool,
    /// By loop: a hash of its lanes and its state, at its last repeat.
    states: Vec<u64>,
    /// The same for the last loop that was looked at; `None` after any store.
    pub last: Option<(LoopId, u64)>,
    hasher: DefaultHashBuilder,
    /// By step: whether a clock's value matters.
    pub clocks: HashMap<Pc, bool>,
}

impl Spins {
    pub fn new(plan: &Plan) -> Self {
        let (hasher, clocks) = Default::default();
        let states = vec![0; plan.code.loops.len()];
        Spins {
            repeats: 0,
            polls: 0,
            has_polled: false,
            has_busy_loop: false,
            states,
            last: None,
            hasher,
            clocks,
        }
    }

    pub fn begin(&mut self) {
        (self.polls, self.has_polled, self.has_busy_loop, self.last) = Default::default();
        self.states.fill(0);
    }

    pub fn take_idleness(&mut self) -> bool {
        !std::mem::take(&mut self.has_busy_loop)
    }
}

impl Cluster<'_> {
    /// Whether lanes that are about to repeat a loop should let others run first.
    #[inline(always)]
    pub fn gives_way(&mut self, id: LoopId, lanes: &Lanes) -> Proved<bool> {
        self.spins.repeats = self.spins.repeats.wrapping_add(1);
        if self.spins.repeats % REPEATS_PER_LOOK < 2 {
            self.require_within_limits(self.steps)?;
            self.require_progress(id, lanes)?;
            let may_stop =
                self.setup.request.most_doubts != usize::MAX && self.steps > STEPS_IN_DOUBT;
            doubt_unless(!may_stop || self.doubts.is_empty(), Stop::Enough)?;
        }
        Ok(std::mem::take(&mut self.spins.has_polled) && self.is_spinning(id, lanes))
    }

    /// In lockstep, lanes that spin hold up the rest of their warps (F1).
    #[inline(never)]
    pub fn set_spinners_aside(&mut self, header: Pc, lanes: &Lanes) {
        insert(&mut self.cta.blocked, header, lanes);
        if self.plan.target.lockstep {
            let (warps, cta) = (self.warps_around(lanes), &mut *self.cta);
            cta.ready.retain_mut(|(pc, others)| {
                if others.meets(&warps) {
                    insert(&mut cta.blocked, *pc, &(*others & warps));
                    *others = *others - warps;
                }
                !others.is_empty()
            });
        }
    }

    fn state_of(&self, id: LoopId, lanes: &Lanes) -> Option<u64> {
        let state = self.plan.code.loops[id as usize].spin_state.as_ref()?;
        let words = state.iter().map(|&reg| self.cta.registers.plane(reg));
        let sum = words.fold(0u64, |sum, words| {
            lanes.iter().fold(sum, |sum, lane| sum.rotate_left(7).wrapping_add(words[lane].into()))
        });
        Some(self.spins.hasher.hash_one((lanes.0, self.cta.rank, sum)))
    }

    /// For a loop that has just polled.
    #[inline(never)]
    fn is_spinning(&mut self, id: LoopId, lanes: &Lanes) -> bool {
        let is_idle = match &self.plan.code.loops[id as usize].spin_state {
            None => false,
            Some(state) if state.is_empty() => true,
            Some(_) => {
                let state = self.state_of(id, lanes).unwrap_or(0);
                std::mem::replace(&mut self.spins.states[id as usize], state) == state
            }
        };
        self.spins.polls += 1;
        let is_overdue = !is_idle && self.spins.polls.is_multiple_of(POLLS_PER_TURN);
        self.spins.has_busy_loop |= is_overdue;
        is_idle || is_overdue
    }

    /// A loop that changes nothing and polls nothing can only end through a race.
    #[cold]
    fn require_progress(&mut self, id: LoopId, lanes: &Lanes) -> Proved {
        let state = self.state_of(id, lanes).filter(|_| !self.spins.has_polled).map(|it| (id, it));
        let last = std::mem::replace(&mut self.spins.last, state);
        let is_next_repeat = self.spins.repeats % REPEATS_PER_LOOK == 1;
        doubt_unless(!is_next_repeat || state.is_none() || state != last, Doubt::Schedule)
    }
}
