//! Runs a CTA from the trace of an earlier one.
//!
//! Most of what a CTA does is the same in every CTA: loop counts, which lanes take a branch, and
//! which bytes of shared memory each touches. A trace leaves all that out, with the proof that
//! shared memory has no race, and keeps only the steps whose values can differ. Where such a value
//! steered the recorded CTA, the trace checks that it steers this one the same way. If it does not,
//! the CTA starts again without a trace. Global accesses are checked in full either way.

mod optional;
mod recorder;
mod sources;
mod steps;

use hashbrown::HashMap;

use self::optional::OptionalSteps;
use self::sources::Sources;
use self::steps::{LaneSetId, Trace};
use super::global::Buffers;
use super::lanes::{LaneWords, Lanes};
use super::setup::Setup;
use super::{Cluster, Proved};
use crate::code::Pc;

/// With fewer CTAs for each thread, recording costs more than it saves.
const FEWEST_CTAS: usize = 32;
/// A trace is dropped once it has failed this many more times than it lately succeeded.
const MOST_CREDIT: u32 = 3;
/// One that ran fewer CTAs was not worth recording.
const FEWEST_HITS: u32 = 8;

/// Decides when to record, and when to give up a trace.
pub struct Traces<'a> {
    trace: Option<Trace<'a>>,
    credit: u32,
    hits: u32,
    /// CTAs to run before the next recording, and how many that was last time.
    wait: u32,
    patience: u32,
    /// A recording has begun, though it may have been given up since.
    is_recording: bool,
}

pub struct Recorder<'a> {
    trace: Trace<'a>,
    sources: Sources,
    optional: OptionalSteps,
    /// By their lanes, and those that were live.
    lane_sets: HashMap<[LaneWords; 2], LaneSetId>,
    /// Logged reductions cannot be undone, so from the first on, the trace must run to its end.
    may_have_reduced: bool,
}

/// A step that is about to run.
pub struct Visit<'l> {
    pub pc: Pc,
    pub lanes: &'l Lanes,
    pub warps: u64,
    /// The lowest `Pc` of any other lane.
    pub next_ready: Pc,
}

impl<'a> Traces<'a> {
    /// The first CTA is not recorded, as it is often at an edge of the data.
    pub fn new(setup: &Setup) -> Self {
        let (plan, rerun_settings) = (setup.plan, setup.rerun_settings);
        // A trace that fails is undone, so its accesses must not go straight to memory.
        let is_plain = !(setup.watches_shared
            || rerun_settings.contends_in_global
            || rerun_settings.contends_in_shared
            || rerun_settings.orders_shared)
            && rerun_settings.recorded.is_empty()
            && plan.cluster_size == 1;
        let is_worthwhile = is_plain && plan.ctas() as usize >= FEWEST_CTAS * setup.request.jobs;
        let wait = if is_worthwhile { 1 } else { u32::MAX };
        Traces { trace: None, credit: 0, hits: 0, wait, patience: 1, is_recording: false }
    }

    fn adopt(&mut self, trace: Trace<'a>) {
        (self.trace, self.credit, self.hits) = (Some(trace), MOST_CREDIT, 0);
    }

    fn back_off(&mut self) {
        self.patience = self.patience.saturating_mul(4);
        self.wait = self.patience;
    }
}

impl<'a> Cluster<'a> {
    /// Returns whether the trace could run the current CTA.
    pub fn try_trace(&mut self, memory: &Buffers) -> Proved<bool> {
        let Some(mut trace) = self.traces.trace.take() else { return Ok(false) };
        let (steps, traces) = (self.perform(&mut trace, memory)?, &mut self.traces);
        if steps.is_some() {
            traces.credit = MOST_CREDIT.min(traces.credit + 1);
            traces.hits += 1;
        } else {
            traces.credit -= 1;
        }
        if traces.credit > 0 {
            traces.trace = Some(trace);
        } else if traces.hits < FEWEST_HITS {
            traces.back_off();
        }
        self.steps = steps.unwrap_or(0);
        Ok(steps.is_some())
    }

    pub fn start_recording_if_due(&mut self) {
        if self.traces.wait > 0 {
            self.traces.wait -= 1;
        } else if self.traces.trace.is_none() {
            self.cta.registers.drop_added_planes();
            self.recorder = Some(Box::new(Recorder::new(self.setup)));
            self.traces.is_recording = true;
        }
    }

    /// Must come before the CTA's last interval is closed.
    pub fn end_recording(&mut self) {
        if std::mem::take(&mut self.traces.is_recording) {
            let recorder = self.recorder.take();
            let trace = recorder.and_then(|recorder| recorder.finish(self, self.steps));
            self.close_interval();
            match trace.filter(|_| self.doubts.is_empty()) {
                Some(trace) => self.traces.adopt(trace),
                None => self.traces.back_off(),
            }
        }
    }

    /// Must come before each step of a CTA that is being recorded.
    #[inline(never)]
    pub fn record_step(&mut self, visit: &Visit) {
        let Some(mut recorder) = self.recorder.take() else { return };
        self.recorder = recorder.observe(self, visit).map(|()| recorder);
    }
}
