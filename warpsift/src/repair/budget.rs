//! How many trials the help of one report may take. It counts steps, so it is the same on any machine.

use std::cell::Cell;

/// The work of all the trials, in steps. It is what keeps a small check quick.
const EFFORT: u64 = 2_000_000;
/// Reading this many bytes of code takes about as long as a step.
const BYTES_PER_STEP: u64 = 2;
/// However large a job is, and however small.
const FEWEST_TRIALS: usize = 3;
const MOST_TRIALS: usize = 128;
const MOST_TRIALS_FOR_ONE: usize = 48;

pub struct Budget {
    is_limited: bool,
    /// Of reading the code again.
    reading: u64,
    /// What a trial is likely to take.
    cost: u64,
    made: Cell<usize>,
    spent: Cell<u64>,
}

impl Budget {
    /// `work` is that of one run of the job.
    pub fn new(code_bytes: usize, work: u64, is_limited: bool) -> Self {
        let reading = code_bytes as u64 / BYTES_PER_STEP;
        let (made, spent) = Default::default();
        Budget { is_limited, reading, cost: reading + work, made, spent }
    }

    pub fn made(&self) -> usize {
        self.made.get()
    }

    /// How many more trials are likely to fit.
    pub fn left(&self) -> usize {
        if !self.is_limited {
            return usize::MAX;
        }
        let fitting = (EFFORT.saturating_sub(self.spent.get()) / self.cost.max(1)) as usize;
        (self.made() + fitting).clamp(FEWEST_TRIALS, MOST_TRIALS).saturating_sub(self.made())
    }

    /// The true cause may be any of the open findings, so each gets a share.
    pub fn share(&self, open: usize) -> usize {
        match self.is_limited {
            true => (self.left() / open.max(1)).clamp(FEWEST_TRIALS, MOST_TRIALS_FOR_ONE),
            false => usize::MAX,
        }
    }

    /// `None` if there is no room for one.
    pub fn begin_trial(&self) -> Option<()> {
        self.left().checked_sub(1)?;
        self.made.set(self.made() + 1);
        self.spend(self.reading);
        Some(())
    }

    /// A job that hung early, or that searches, takes more with an edit than its first run did.
    pub fn spend(&self, work: u64) {
        self.spent.set(self.spent.get().saturating_add(work));
    }
}
