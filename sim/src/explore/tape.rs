//! Records a chooser's answers, so that part of a run can be made again exactly.

use crate::order::{Clock, Epoch};
use crate::precise::{Candidate, Choice, Chooser, Touch};

pub struct Tape<'a> {
    live: &'a mut dyn Chooser,
    pub choices: Vec<u32>,
    /// Below the end of `choices`, the answers come from there.
    pub position: usize,
    is_live: bool,
}

impl<'a> Tape<'a> {
    pub fn new(live: &'a mut dyn Chooser) -> Self {
        Tape { live, choices: Vec::new(), position: 0, is_live: true }
    }

    pub fn rewind(&mut self, position: usize) {
        (self.position, self.is_live) = (position, false);
    }

    /// For a run that will go another way, and so cannot use those answers.
    pub fn erase_from(&mut self, position: usize) {
        self.choices.truncate(position);
        self.rewind(position);
    }

    fn next(&mut self, ask: impl FnOnce(&mut dyn Chooser) -> Option<usize>) -> Option<usize> {
        self.is_live = self.position == self.choices.len();
        if self.is_live {
            self.choices.push(ask(self.live)? as u32);
        }
        self.position += 1;
        Some(self.choices[self.position - 1] as usize)
    }
}

impl Chooser for Tape<'_> {
    fn pick(&mut self, candidates: &[Candidate]) -> Option<usize> {
        self.next(|live| live.pick(candidates))
    }

    fn choose(&mut self, about: Choice, count: usize) -> usize {
        self.next(|live| Some(live.choose(about, count))).unwrap_or(0)
    }

    fn has_demoted(&mut self) -> bool {
        self.next(|live| Some(live.has_demoted().into())) != Some(0)
    }

    fn begins(&mut self, epoch: Epoch, after: &Clock) {
        if self.is_live {
            self.live.begins(epoch, after);
        }
    }

    fn touches(&mut self, touch: Touch) {
        if self.is_live {
            self.live.touches(touch);
        }
    }

    fn launches_ended(&mut self) {
        if self.position == self.choices.len() {
            self.live.launches_ended();
        }
    }
}
