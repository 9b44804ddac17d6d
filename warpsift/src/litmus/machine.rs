//! Runs a litmus test on the machine that checks kernels, through every schedule.

use std::sync::Arc;

use warpsift_ir::{InputError, Target};
use warpsift_models::litmus::{Answer, Coverage, Outcomes, Progress, Question, Test, holds_in};
use warpsift_readers::litmus::{Placement, lower};
use warpsift_sim::{self as sim, Kind, Monitor, NotePolicy, Options, Search, Simulator};

pub struct MachineRun {
    pub outcomes: Outcomes,
    pub races: bool,
    pub hangs: bool,
}

pub fn run_on_machine(
    test: &Test,
    target: &Arc<Target>,
    placement: Placement,
    monitor: &Arc<Monitor>,
) -> Result<MachineRun, InputError> {
    let mut lowered = lower(test, target, placement)?;
    let options = Options {
        search: Search::Exhaustive,
        note_policy: NotePolicy { letter: true, ..NotePolicy::default() },
        witnesses: false,
        monitor: monitor.clone(),
        observed: (0..lowered.job.buffers.len()).collect(),
        ..Options::default()
    };
    let report = Simulator::default().check(&mut lowered.job, &options)?;
    let states = report.outcomes.iter().filter_map(|bytes| lowered.outcome(test, bytes)).collect();
    let coverage = match report.coverage {
        _ if report.stopped.is_some() => Coverage::Stopped,
        sim::Coverage::All => Coverage::All,
        sim::Coverage::Sampled => Coverage::Orders,
    };
    let found = |kind| report.findings.iter().any(|finding| finding.kind == kind);
    Ok(MachineRun {
        outcomes: Outcomes { states, coverage },
        races: found(Kind::Race),
        hangs: found(Kind::Deadlock),
    })
}

impl MachineRun {
    pub fn answer(&self, test: &Test, question: Question) -> Result<Answer, InputError> {
        let (is_settled, holds) = match question {
            Question::Condition => {
                let (condition, observed) = (test.required_condition()?, test.observed());
                let truth = |state: &Vec<i32>| holds_in(&condition.proposition, &observed, state);
                let is_settled =
                    self.outcomes.states.iter().any(|it| truth(it) == condition.decisive_truth());
                (is_settled, condition.holds(is_settled))
            }
            _ if test.filter.is_some() => {
                return Err(InputError::new("the machine applies a filter only to outcomes"));
            }
            Question::RaceFree => (self.races, !self.races),
            Question::Terminates(Progress::Fair) => (self.hangs, !self.hangs),
            Question::Terminates(_) => {
                return Err(InputError::new("the machine runs a litmus test's threads fairly")
                    .with_help("ask `terminates`, or ask a model"));
            }
        };
        let coverage = if is_settled { Coverage::All } else { self.outcomes.coverage };
        Ok(Answer { holds, coverage, witness: None })
    }
}
