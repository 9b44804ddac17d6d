//! Litmus tests: asks models or the machine about one, and words and draws the answers.

pub mod differential;
mod generate;
mod machine;
mod record;
mod svg;
mod text;

use std::path::Path;
use std::sync::Arc;

use warpsift_ir::{InputError, Target};
use warpsift_models::cat::{Model, library};
use warpsift_models::litmus::{Answer, Coverage, Execution, Outcomes, Question, Test};
use warpsift_readers::Input;
use warpsift_sim::Monitor;

use crate::Case;

pub use machine::{MachineRun, run_on_machine};
pub use record::{Failure, Record};
pub use svg::svg;
pub use text::{comparison, describe, verdict};
pub(crate) use text::{reasons, state_line};
pub use warpsift_readers::litmus::{Placement, built_in_model, lift, read};

/// A test, or one case of a scenario.
pub struct Subject {
    pub case: String,
    pub test: Test,
    pub default_model: &'static str,
}

impl Subject {
    pub fn of_text(input: &Input) -> Result<Subject, InputError> {
        let test = read(input)?;
        Ok(Subject { case: String::new(), default_model: test.dialect.model(), test })
    }

    pub fn of_case(case: Case) -> Result<Subject, InputError> {
        let name = Path::new(&case.heading.file).file_stem().unwrap_or_default().to_string_lossy();
        let (test, default_model) = (lift(&case.job, &name)?, library::model_for(&case.job.target));
        Ok(Subject { test, case: case.heading.name, default_model })
    }

    /// What is asked when the user names no question.
    pub fn usual_question(&self) -> Question {
        if self.test.condition.is_some() { Question::Condition } else { Question::RaceFree }
    }
}

/// Who is asked.
pub enum Judge {
    Model(Box<Model>),
    Machine(Arc<Target>),
}

#[derive(Clone, Copy)]
pub struct Request {
    pub question: Question,
    pub lists_outcomes: bool,
    /// Also look for the forbidden execution that explains an answer with no witness.
    pub explains: bool,
}

/// What one judge says about one test.
pub struct Ruling {
    pub judge: String,
    pub question: Question,
    pub answer: Answer,
    pub outcomes: Option<Outcomes>,
    pub near_miss: Option<Execution>,
}

impl Judge {
    /// A built-in model, or a `.cat` file.
    pub fn named(name: &str) -> Result<Judge, InputError> {
        let model = match warpsift_readers::has_extension(name, &["cat"]) {
            true => warpsift_readers::litmus::read_model(&Input::open(name.as_ref())?)?,
            false => built_in_model(name)?,
        };
        Ok(Judge::Model(Box::new(model)))
    }

    pub fn name(&self) -> &str {
        match self {
            Judge::Model(model) => &model.name,
            Judge::Machine(_) => "machine",
        }
    }

    pub fn rule(
        &self,
        test: &Test,
        request: Request,
        monitor: &Arc<Monitor>,
    ) -> Result<Ruling, InputError> {
        let Request { question, lists_outcomes, explains } = request;
        let (answer, outcomes, near_miss) = match self {
            Judge::Machine(target) => {
                let run = run_on_machine(test, target, Placement::Warps, monitor)?;
                (run.answer(test, question)?, lists_outcomes.then_some(run.outcomes), None)
            }
            Judge::Model(model) => {
                check_dialect(model, test)?;
                let stop = &monitor.stop;
                let answer = test.answer(model, question, stop)?;
                let is_answered = answer.coverage != Coverage::Stopped;
                let is_unexplained = answer.witness.is_none() && is_answered;
                let wants_miss = explains && is_unexplained && question == Question::Condition;
                let near_miss = if wants_miss { test.near_miss(model, stop)? } else { None };
                let outcomes = (lists_outcomes && is_answered).then(|| test.outcomes(model, stop));
                (answer, outcomes.transpose()?, near_miss)
            }
        };
        Ok(Ruling { judge: self.name().to_owned(), question, answer, outcomes, near_miss })
    }
}

impl Ruling {
    /// The execution that explains the answer, allowed or not.
    pub fn execution(&self) -> Option<&Execution> {
        self.answer.witness.as_ref().or(self.near_miss.as_ref())
    }

    /// Whether no limit was met.
    pub fn is_complete(&self) -> bool {
        let listed = self.outcomes.iter().map(|outcomes| outcomes.coverage);
        listed.chain([self.answer.coverage]).all(|coverage| coverage == Coverage::All)
    }

    /// `None` if the search was stopped first.
    pub fn holds(&self) -> Option<bool> {
        (self.answer.coverage != Coverage::Stopped).then_some(self.answer.holds)
    }
}

/// Under a model for another dialect every access would look weak, and the answer would mislead.
fn check_dialect(model: &Model, test: &Test) -> Result<(), InputError> {
    let mut unfit =
        library::MODELS.iter().filter(|(_, dialects)| !dialects.contains(&test.dialect));
    if !unfit.any(|(name, _)| *name == model.name) {
        return Ok(());
    }
    let fitting = library::MODELS.iter().filter(|(_, dialects)| dialects.contains(&test.dialect));
    let names: Vec<_> = fitting.map(|(name, _)| *name).collect();
    Err(test
        .error(0..0, format!("the model `{}` is not for this dialect", model.name))
        .with_help(format!("use one of {}", names.join(", "))))
}

/// `a` to `z`, then `aa`, and so on.
fn step_name(index: usize) -> String {
    let letter = char::from(b'a' + (index % 26) as u8);
    if index < 26 { letter.into() } else { format!("{}{letter}", step_name(index / 26 - 1)) }
}

/// The text of an instruction, on one line.
fn written(test: &Test, span: std::ops::Range<usize>) -> String {
    test.text[span].split_whitespace().collect::<Vec<_>>().join(" ")
}
