//! Tests a compiler's barrier-insertion pass on generated programs.
//!
//! The pass is given a [`Sequence`] with no barriers and returns it with some. The result must have
//! no race on any path, and must gain one when any single barrier is taken out.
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

use warpsift_ir::InputError;
use warpsift_sim::{Doubt, Finding, Options, Simulator, first_doubt};

pub use example::{Policy, placement_agrees};
pub use process::Process;
pub use sequence::{Operation, Reach, Sequence, Step};

use crate::in_order;

/// Programs that a thread takes at a time.
const BATCH: usize = 32;

/// A pass, which may be called from several threads.
pub type Pass<'a> = dyn Fn(&Sequence) -> Result<Sequence, InputError> + Sync + 'a;

#[derive(Clone, Debug)]
pub enum Fault {
    /// Its lines are those of the program's listing.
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
    pub fault: Fault,
}

#[derive(Clone, Debug, Default)]
pub struct Summary {
    /// Programs tried, the failing one included.
    pub programs: usize,
    pub failure: Option<Failure>,
}

/// Tries the program of each seed, up to the first failure or until the monitor says to stop.
pub fn fuzz(pass: &Pass, seeds: &[u64], options: &Options) -> Result<Summary, InputError> {
    let work = |batch: &[u64], options: &Options| {
        let options = &Options { jobs: 1, witnesses: false, ..options.clone() };
        let mut tried = 0;
        for &seed in batch {
            let fault = try_pass(pass, &Sequence::from_seed(seed), options)?;
            if options.monitor.should_stop() {
                break;
            }
            tried += 1;
            if let Some((program, fault)) = fault {
                return Ok((tried, Some(Failure { seed, program, fault })));
            }
        }
        Ok((tried, None))
    };
    let mut summary = Summary::default();
    let ended = in_order(seeds.chunks(BATCH).collect(), options, work, |result| {
        let (tried, failure) = result.map_err(Some)?;
        (summary.programs, summary.failure) = (summary.programs + tried, failure);
        if summary.failure.is_some() || options.monitor.should_stop() { Err(None) } else { Ok(()) }
    });
    if let Err(Some(error)) = ended {
        return Err(error);
    }
    summary.failure = summary.failure.map(|found| smallest(pass, found, options)).transpose()?;
    Ok(summary)
}

fn smallest(pass: &Pass, mut failure: Failure, options: &Options) -> Result<Failure, InputError> {
    'shrinking: while !options.monitor.should_stop() {
        for smaller in failure.program.without_barriers().smaller() {
            if let Some((program, fault)) = try_pass(pass, &smaller, options)?
                && discriminant(&fault) == discriminant(&failure.fault)
            {
                failure = Failure { program, fault, ..failure };
                continue 'shrinking;
            }
        }
        break;
    }
    Ok(failure)
}

fn try_pass(
    pass: &Pass,
    program: &Sequence,
    options: &Options,
) -> Result<Option<(Sequence, Fault)>, InputError> {
    let placed = match pass(program) {
        // Ctrl-C ends a pass that is another program too, which is not its fault.
        Err(_) if options.monitor.should_stop() => return Ok(None),
        answer => answer?,
    };
    if placed.without_barriers() != *program {
        return Err(InputError::new("the pass may only add barriers, but it changed the program")
            .with_help(format!("it was given\n{program}and answered\n{placed}")));
    }
    Ok(placed.fault(options)?.map(|fault| (placed, fault)))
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
        for (line, program) in self.with_one_barrier_less() {
            // In these programs the fast pass suspects a race only where there is one.
            let is_needed = match first_doubt(&mut program.job()?, options)? {
                None => false,
                Some(Doubt::Race) => true,
                Some(_) => program.race(options)?.is_some(),
            };
            if !is_needed {
                return Ok(Some(Fault::NeedlessBarrier { line }));
            }
        }
        Ok(None)
    }
}
