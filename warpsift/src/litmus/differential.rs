//! Holds the machine to the axioms.
//!
//! The machine must produce no outcome that the model forbids, and every outcome that it allows
//! apart from some named gaps. The `-machine` models state those as further axioms, so each excuses
//! exactly the executions that it describes. Where the machine finds no race and claims every
//! schedule, no gap excuses it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use arbitrary::Unstructured;
use warpsift_ir::{InputError, Target};
use warpsift_models::cat::{Model, library};
use warpsift_models::litmus::{Coverage, Question, Test};
use warpsift_models::targets;
use warpsift_readers::Input;

use super::generate::generate;
use super::{MachineRun, Placement, built_in_model, read, run_on_machine};

/// A target, its model, and that model without the gaps.
pub struct Oracle {
    target: Arc<Target>,
    model: Model,
    gapless: Model,
}

impl Oracle {
    pub fn new(target: &str) -> Result<Oracle, InputError> {
        let target = targets::named(target)?;
        let name = library::model_for(&target);
        let gapless = built_in_model(&format!("{name}-machine"))?;
        Ok(Oracle { target: Arc::new(target), model: built_in_model(name)?, gapless })
    }

    /// Makes a test from a fuzzer's bytes and compares the two on it. The error is a report that
    /// ends with the test.
    pub fn fuzz(&self, bytes: &[u8]) -> Result<(), String> {
        let bytes = &mut Unstructured::new(bytes);
        let (Ok(in_lanes), Ok(text)) = (bytes.ratio(1, 4), generate(bytes)) else { return Ok(()) };
        let test = read(&Input::new("generated.litmus", &text))
            .map_err(|error| format!("{error}\n{text}"))?;
        let has_barriers = test.threads.iter().any(|thread| thread.barriers().next().is_some());
        let fits_in_lanes = !has_barriers && !self.target.lockstep;
        let placement = if in_lanes && fits_in_lanes { Placement::Lanes } else { Placement::Warps };
        match self.disagreement(&test, placement).unwrap_or_else(|error| Some(error.to_string())) {
            Some(fault) => {
                Err(format!("on {}, in {placement:?}: {fault}\n{text}", self.target.name))
            }
            None => Ok(()),
        }
    }

    /// The first way in which the machine departs from the axioms on a test.
    pub fn disagreement(
        &self,
        test: &Test,
        placement: Placement,
    ) -> Result<Option<String>, InputError> {
        self.judge(test, &run_on_machine(test, &self.target, placement, &Arc::default())?)
    }

    /// The same for a search that the caller has made, as of a scenario that the test was lifted from.
    pub fn judge(&self, test: &Test, run: &MachineRun) -> Result<Option<String>, InputError> {
        let stop = &AtomicBool::new(false);
        let (allowed, required) =
            (test.outcomes(&self.model, stop)?, test.outcomes(&self.gapless, stop)?);
        let may_race = !test.answer(&self.model, Question::RaceFree, stop)?.holds;
        let must_race = !test.answer(&self.gapless, Question::RaceFree, stop)?.holds;
        let names: Vec<_> = test.observed().into_iter().map(|it| test.name_of(it)).collect();
        let first_of = |some: &BTreeSet<Vec<i32>>, not: &BTreeSet<Vec<i32>>| {
            let values = names.iter().zip(some.difference(not).next()?);
            Some(values.map(|(name, value)| format!(" {name}={value};")).collect::<String>())
        };
        let produced = &run.outcomes.states;
        let claims_all = run.outcomes.coverage == Coverage::All && !run.races;
        let (required, must_race) =
            if claims_all { (&allowed, may_race) } else { (&required, must_race) };
        Ok(if run.outcomes.coverage == Coverage::Stopped {
            Some("the machine did not finish its search".to_owned())
        } else if allowed.coverage != Coverage::All {
            None
        } else if let Some(state) = first_of(produced, &allowed.states) {
            Some(format!("the machine produces the forbidden outcome{state}"))
        } else if run.races && !may_race {
            Some("the machine finds a race, and the axioms none".to_owned())
        } else if must_race && !run.races {
            Some("the machine misses a race".to_owned())
        } else {
            first_of(&required.states, produced)
                .map(|it| format!("the machine misses the outcome{it}"))
        })
    }
}
