//! Runs a CTA from the script of an earlier one.
//!
//! Most of what a CTA does is the same in every CTA: loop counts, which lanes take a branch, and
//! which bytes of shared memory each touches. A script leaves all that out, with the proof that
//! shared memory has no race, and keeps only the steps whose values can differ. Where such a value
//! steered the recorded CTA, the script checks that it steers this one the same way. If it does not,
//! the CTA starts again without a script. Global accesses are checked in full either way.

mod cues;
mod optional;
mod recorder;
mod sources;

use self::cues::Script;
pub use self::recorder::{Recorder, Turn};
use super::Proved;
use super::ledger::Ledger;
use super::survey::Survey;
use super::worker::Worker;
use crate::plan::Plan;

/// With fewer CTAs for each thread, recording costs more than it saves.
const FEWEST_CTAS: usize = 32;
/// A script is dropped once it has failed this many more times than it lately succeeded.
const MOST_CREDIT: u32 = 3;
/// One that ran fewer CTAs was not worth recording.
const FEWEST_HITS: u32 = 8;

/// Decides when to record, and when to give up a script.
pub struct Scripts<'a> {
    script: Option<Script<'a>>,
    credit: u32,
    hits: u32,
    /// CTAs to run before the next recording, and how many that was last time.
    wait: u32,
    patience: u32,
}

impl<'a> Scripts<'a> {
    /// The first CTA is not recorded, as it is often at an edge of the data.
    pub fn new(plan: &Plan, survey: &Survey, threads: usize) -> Self {
        let is_worthwhile = !survey.has_async_work && plan.ctas() as usize >= FEWEST_CTAS * threads;
        let wait = if is_worthwhile { 1 } else { u32::MAX };
        Scripts { script: None, credit: 0, hits: 0, wait, patience: 1 }
    }

    fn adopt(&mut self, script: Script<'a>) {
        (self.script, self.credit, self.hits) = (Some(script), MOST_CREDIT, 0);
    }

    fn back_off(&mut self) {
        self.patience = self.patience.saturating_mul(4);
        self.wait = self.patience;
    }
}

impl<'a> Worker<'a> {
    /// The warp instructions of the current CTA, if the script could run it.
    pub fn try_script(&mut self, memory: &Ledger) -> Proved<Option<u64>> {
        let Some(mut script) = self.scripts.script.take() else { return Ok(None) };
        let (steps, scripts) = (self.perform(&mut script, memory)?, &mut self.scripts);
        if steps.is_some() {
            scripts.credit = MOST_CREDIT.min(scripts.credit + 1);
            scripts.hits += 1;
        } else {
            scripts.credit -= 1;
        }
        if scripts.credit > 0 {
            scripts.script = Some(script);
        } else if scripts.hits < FEWEST_HITS {
            scripts.back_off();
        }
        Ok(steps)
    }

    pub fn start_recording_if_due(&mut self) {
        if self.scripts.wait > 0 {
            self.scripts.wait -= 1;
        } else if self.scripts.script.is_none() {
            self.registers.drop_added_planes();
            self.recorder = Some(Box::new(Recorder::new(self.plan, self.survey)));
        }
    }

    /// Must come before the CTA's last interval is closed.
    pub fn end_recording(&mut self, steps: u64) {
        let Some(recorder) = self.recorder.take() else { return };
        match recorder.finish(self, steps) {
            Some(script) => self.scripts.adopt(script),
            None => self.scripts.back_off(),
        }
    }

    /// Must come before each step of a CTA that is being recorded.
    #[inline(never)]
    pub fn record_step(&mut self, turn: &Turn) {
        let Some(mut recorder) = self.recorder.take() else { return };
        match recorder.observe(self, turn) {
            Some(()) => self.recorder = Some(recorder),
            None => self.scripts.back_off(),
        }
    }
}
