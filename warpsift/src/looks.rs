//! Tries several made-up launches of a kernel that has no launch file, and picks the one to report.
//!
//! A launch that does not suit the kernel shows as an access out of bounds or the like. Only the
//! plainest launch is reported for those; a guess must show threads that disagree, and nothing else.

use std::sync::Arc;

use warpsift_ir::{FunctionId, InputError, Space, Target};
use warpsift_readers::launch::{FirstLook, Guess, Guesser, Kernels};
use warpsift_sim::{Finding, Hazard, Kind, Options, Search, Simulator, Verdict};

use crate::{Case, Heading};

/// A guess may nest loops whose counts the kernel expects to be small.
const STEPS_FOR_A_GUESS: u64 = 300_000;

/// One kernel, and what is given or guessed of its launch.
#[derive(Clone)]
pub(crate) struct Look {
    pub kernels: Arc<Kernels>,
    pub kernel: FunctionId,
    pub target: Arc<Target>,
    pub given: FirstLook,
    /// The guesses among what is given, and what else was tried.
    pub assumptions: Vec<String>,
}

enum Trial {
    Clean,
    Faulty,
    /// With why it says nothing of the kernel.
    Unsuited(&'static str),
}

/// Two stores meet in global memory, or two updates in place.
fn is_between_outputs(finding: &Finding) -> bool {
    let is_one_line = matches!(&finding.accesses[..], [a, b] if a.location.line == b.location.line);
    finding.space == Some(Space::Global) && (finding.hazard == Some(Hazard::Waw) || is_one_line)
}

impl Look {
    pub fn case(&self, mut heading: Heading, threads: usize) -> Result<Case, InputError> {
        let Look { kernels, kernel, target, given, .. } = self;
        given.preview(kernels, *kernel, target, Simulator::admit)?;
        let (job, assumptions) = given.job(kernels, *kernel, target.clone(), threads)?;
        heading.assumptions = [assumptions, self.assumptions.clone()].concat();
        Ok(Case::new(heading, job))
    }

    pub fn flags(&self) -> Vec<String> {
        let shape = |axes: [u32; 3]| {
            let used = axes.iter().rposition(|&extent| extent != 1).unwrap_or(0);
            Vec::from_iter(axes[..=used].iter().map(u32::to_string)).join(",")
        };
        let look = &self.given;
        let flags = [
            ("--kernel", look.kernel.clone()),
            ("--grid", look.grid.map(shape)),
            ("--block", look.block.map(shape)),
            ("--cluster", look.cluster.map(shape)),
            ("--shared-bytes", look.shared_bytes.map(|bytes| bytes.to_string())),
        ];
        let arguments = look.arguments.iter().map(|argument| ("--arg", Some(argument.clone())));
        let flags = flags.into_iter().chain(arguments);
        let words = flags.filter_map(|(flag, value)| Some([flag.to_owned(), value?])).flatten();
        words.chain(look.cooperative.then(|| "--cooperative".to_owned())).collect()
    }

    fn with(&self, guess: &Guess) -> Look {
        let assumptions = [&self.assumptions[..], &guess.assumptions].concat();
        Look { given: guess.look.clone(), assumptions, ..self.clone() }
    }

    /// The launch that shows a fault, or else the plainest that suits the kernel.
    pub fn most_telling(&self, options: &Options) -> Look {
        let options = Options {
            search: Search::Budgeted,
            step_limit: options.step_limit.min(STEPS_FOR_A_GUESS),
            witnesses: false,
            leaves_early: true,
            shard: None,
            ..options.clone()
        };
        let mut simulator = Simulator::default();
        let mut run = |look: &Look, may_overlap| look.trial(&mut simulator, &options, may_overlap);
        let guesser = Guesser::new(&self.kernels, self.kernel, &self.target);
        // The wrong shape can make threads collide, so a fault counts only if no shape is clean.
        let (mut clean, mut faulty) = (None, None);
        for guess in guesser.shapes(&self.given) {
            let look = self.with(&guess);
            match run(&look, guess.may_overlap) {
                Trial::Clean => {
                    clean = Some(look);
                    break;
                }
                Trial::Faulty => faulty = faulty.or(Some(look)),
                Trial::Unsuited(_) => {}
            }
        }
        if let (None, Some(faulty)) = (&clean, faulty) {
            return faulty;
        }
        let mut plain = clean.clone().unwrap_or_else(|| self.clone());
        let guesses = guesser.arguments(&plain.given);
        if guesses.is_empty() || (clean.is_none() && !matches!(run(&plain, false), Trial::Clean)) {
            return plain;
        }
        let mut tried = Vec::new();
        for guess in guesses {
            let (mut look, what) = (plain.with(&guess), guess.assumptions.join(", "));
            tried.push(match run(&look, guess.may_overlap) {
                Trial::Faulty => {
                    look.assumptions.extend(guess.caveat);
                    return look;
                }
                Trial::Clean => format!("it is also clean if {what}"),
                Trial::Unsuited(why) => {
                    format!("a launch where {what} is not judged, as it {why}")
                }
            });
        }
        plain.assumptions.append(&mut tried);
        plain
    }

    fn trial(&self, simulator: &mut Simulator, options: &Options, may_overlap: bool) -> Trial {
        let case = self.case(Heading::default(), options.jobs);
        let Ok(report) = case.and_then(|mut case| simulator.check(&mut case.job, options)) else {
            return Trial::Unsuited("cannot be run");
        };
        let misfit = |finding: &Finding| match finding.kind {
            Kind::OutOfBounds | Kind::Misaligned => Some("goes out of bounds"),
            Kind::Uninitialised => Some("reads what nothing has written"),
            Kind::Assertion => Some("fails an assertion"),
            _ if may_overlap && is_between_outputs(finding) => {
                Some("lays outputs over one another")
            }
            _ => None,
        };
        match report.verdict {
            Verdict::Clean => Trial::Clean,
            Verdict::Inconclusive => Trial::Unsuited("runs long"),
            Verdict::Findings => {
                report.findings.iter().find_map(misfit).map_or(Trial::Faulty, Trial::Unsuited)
            }
        }
    }
}
