//! Tests a compiler's barrier-insertion pass on generated programs.
//!
//! The pass is given a [`Sequence`] with no barriers and returns it with some, or compiled. The
//! result must have no race on any path, and must gain one when any single barrier is taken out.
//!
//! ```
//! use warpsift::pass_fuzz::{Fault, Policy, Sequence, fuzz};
//!
//! let pass = |program: &Sequence| Ok(Policy::ClearEverything.insert_barriers(program));
//! let summary = fuzz(&pass, &Vec::from_iter(0..1000), &Default::default())?;
//! let failure = summary.failure.expect("this policy forgets the read");
//! assert!(matches!(failure.fault, Fault::Race(_)));
//! assert!(failure.program.operations() <= 3);
//! # Ok::<(), warpsift::ir::InputError>(())
//! ```

mod example;
mod generate;
mod lower;
mod process;
mod sequence;
mod shrink;

use std::mem::discriminant;

use warpsift_ir::{InputError, Language};
use warpsift_readers::launch::Code;
use warpsift_sim::{Finding, Options, Simulator};

pub use example::Policy;
pub use generate::Vocabulary;
pub use process::Process;
pub use sequence::{Operation, Reach, Sequence, Step};

use crate::{Input, Loader, in_order, stated_launches};

/// Programs that a thread takes at a time.
const BATCH: usize = 32;

/// A pass, which may be called from several threads.
pub type Pass<'a, A = Sequence> = dyn Fn(&Sequence) -> Result<A, InputError> + Sync + 'a;

/// What a pass makes of a program.
#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    /// It does not handle this program.
    Declined,
    /// The same, with barriers.
    Program(Sequence),
    /// PTX or LLVM IR, whose comments state a launch for each path.
    Code(String),
}

impl From<Sequence> for Answer {
    fn from(program: Sequence) -> Self {
        Answer::Program(program)
    }
}

/// What a pass is given, and held to.
#[derive(Clone, Debug, Default)]
pub struct Trial {
    pub vocabulary: Vocabulary,
    /// A needless barrier is no fault.
    pub races_only: bool,
}

#[derive(Clone, Debug)]
pub enum Fault {
    /// Its lines are those of the program's listing, or of the pass's code.
    Race(Box<Finding>),
    /// There is no race without the barrier on this line of the listing.
    NeedlessBarrier { line: usize },
}

#[derive(Clone, Debug)]
pub struct Failure {
    /// Of the program that was first found to fail.
    pub seed: u64,
    /// The smallest that still fails in this way, with the pass's barriers.
    pub program: Sequence,
    /// What the pass made of it, if that was code.
    pub code: Option<String>,
    pub fault: Fault,
}

#[derive(Clone, Debug, Default)]
pub struct Summary {
    /// Programs tried, the failing one included.
    pub programs: usize,
    pub declined: usize,
    /// Some answer was code, whose barriers were not asked to be needed.
    pub has_met_code: bool,
    pub failure: Option<Failure>,
}

/// [`Trial::run`], with the defaults.
pub fn fuzz(pass: &Pass, seeds: &[u64], options: &Options) -> Result<Summary, InputError> {
    Trial::default().run(pass, seeds, options)
}

impl Trial {
    /// Tries the program of each seed, up to the first failure or until the monitor says to stop.
    pub fn run<A: Into<Answer>>(
        &self,
        pass: &Pass<A>,
        seeds: &[u64],
        options: &Options,
    ) -> Result<Summary, InputError> {
        let work = |batch: &[u64], options: &Options| {
            let options = &Options { jobs: 1, witnesses: false, ..options.clone() };
            let mut part = Summary::default();
            for &seed in batch {
                let program = self.vocabulary.program(seed);
                let answer = ask(pass, &program, options)?;
                let is_declined = answer == Answer::Declined;
                let has_met_code = part.has_met_code || matches!(answer, Answer::Code(_));
                let failure = self.judge(seed, program, answer, options)?;
                if options.monitor.should_stop() {
                    break;
                }
                part = Summary {
                    programs: part.programs + 1,
                    declined: part.declined + usize::from(is_declined),
                    has_met_code,
                    failure,
                };
                if part.failure.is_some() {
                    break;
                }
            }
            Ok(part)
        };
        let mut summary = Summary::default();
        let ended = in_order(seeds.chunks(BATCH).collect(), options, work, |result| {
            let part = result.map_err(Some)?;
            summary.programs += part.programs;
            summary.declined += part.declined;
            summary.has_met_code |= part.has_met_code;
            summary.failure = part.failure;
            if summary.failure.is_some() || options.monitor.should_stop() {
                Err(None)
            } else {
                Ok(())
            }
        });
        if let Err(Some(error)) = ended {
            return Err(error);
        }
        summary.failure = summary.failure.map(|it| self.smallest(pass, it, options)).transpose()?;
        Ok(summary)
    }

    fn smallest<A: Into<Answer>>(
        &self,
        pass: &Pass<A>,
        mut failure: Failure,
        options: &Options,
    ) -> Result<Failure, InputError> {
        'shrinking: while !options.monitor.should_stop() {
            for smaller in failure.program.without_barriers().smaller(&self.vocabulary.operations) {
                let answer = ask(pass, &smaller, options)?;
                if let Some(found) = self.judge(failure.seed, smaller, answer, options)?
                    && discriminant(&found.fault) == discriminant(&failure.fault)
                {
                    failure = found;
                    continue 'shrinking;
                }
            }
            break;
        }
        Ok(failure)
    }

    fn judge(
        &self,
        seed: u64,
        given: Sequence,
        answer: Answer,
        options: &Options,
    ) -> Result<Option<Failure>, InputError> {
        let as_fault = |finding| Fault::Race(Box::new(finding));
        let (fault, program, code) = match answer {
            Answer::Declined => return Ok(None),
            Answer::Code(code) => (finding_in(&code, options)?.map(as_fault), given, Some(code)),
            Answer::Program(placed) if placed.without_barriers() != given => {
                return Err(InputError::new(
                    "the pass may only add barriers, but it changed the program",
                )
                .with_help(format!("it was given\n{given}and answered\n{placed}")));
            }
            Answer::Program(placed) if self.races_only => {
                (placed.race(options)?.map(as_fault), placed, None)
            }
            Answer::Program(placed) => (placed.fault(options)?, placed, None),
        };
        Ok(fault.map(|fault| Failure { seed, program, code, fault }))
    }
}

fn ask<A: Into<Answer>>(
    pass: &Pass<A>,
    program: &Sequence,
    options: &Options,
) -> Result<Answer, InputError> {
    match pass(program) {
        // Ctrl-C ends a pass that is another program too, which is not its fault.
        Err(_) if options.monitor.should_stop() => Ok(Answer::Declined),
        answer => answer.map(A::into),
    }
}

/// The first, in any of the launches that the code states.
fn finding_in(code: &str, options: &Options) -> Result<Option<Finding>, InputError> {
    let Code { mut input, language } = Code::unnamed(Input::new("answer", code));
    input.path += if language == Language::Ptx { ".ptx" } else { ".ll" };
    if stated_launches::of(&input)?.is_empty() {
        return Err(InputError::new("the pass answered with code that states no launch")
            .with_help(
                "add a comment such as `// warpsift: --grid 2 --block 64 --arg 0` for each path",
            ));
    }
    // The code is in no file that `replay` could load.
    let options = &Options { replays: false, ..options.clone() };
    for mut case in Loader::default().load_text(&input)? {
        let report = case.check(options).result?;
        if let Some(finding) = report.findings.into_iter().next() {
            return Ok(Some(finding));
        }
        if let Some(stopped) = report.stopped.filter(|_| !options.monitor.should_stop()) {
            return Err(InputError::new(format!(
                "the pass's code could not be checked: {}",
                stopped.reason
            )));
        }
    }
    Ok(None)
}

impl Sequence {
    /// A race on some path, if there is one.
    pub fn race(&self, options: &Options) -> Result<Option<Finding>, InputError> {
        let report = Simulator::default().check(&mut self.job()?, options)?;
        Ok(report.findings.into_iter().next())
    }

    /// A race, or else a needless barrier.
    pub fn fault(&self, options: &Options) -> Result<Option<Fault>, InputError> {
        if let Some(finding) = self.race(options)? {
            return Ok(Some(Fault::Race(Box::new(finding))));
        }
        // The example's analysis is exact for these programs, and far quicker than a run.
        for number in Policy::KeepTheRead.spare_barriers(self) {
            if self.replacing(number, &[]).race(options)?.is_none() {
                return Ok(Some(Fault::NeedlessBarrier { line: self.line_of(number) }));
            }
        }
        Ok(None)
    }
}
