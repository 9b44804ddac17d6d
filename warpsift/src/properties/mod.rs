//! What must hold of every program, for property tests and fuzzers.
//!
//! Each check turns arbitrary bytes into a scenario, so a failure prints a file that
//! `warpsift check` runs as it stands.

mod kernels;
mod protocols;
mod readers;

use arbitrary::Unstructured;

use crate::sim::{Coverage, Options, Report, Search, Verdict, first_doubt};
use crate::{Case, Input, Loader};

pub use kernels::kernel;
pub use protocols::protocol;
pub use readers::reader_survives;

/// What a program that passed turned out to be, so that a test can see that both kinds occur.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Passed {
    pub is_clean: bool,
    /// The fast pass proved it, or one run covered all schedules.
    pub took_shortcut: bool,
}

fn load(text: &str) -> Result<Case, String> {
    let cases = Loader::default().load_text(&Input::new("generated.sift", text));
    cases.map(|mut cases| cases.remove(0)).map_err(|error| error.to_string())
}

fn check(case: &Case, options: &Options) -> Result<(Report, Case), String> {
    let mut case = case.clone();
    let report = case.check(options).result.map_err(|error| error.to_string())?;
    Ok((report, case))
}

fn holds(
    text: arbitrary::Result<String>,
    property: impl Fn(&Case) -> Result<Passed, String>,
) -> Result<Passed, String> {
    let text = text.map_err(|error| error.to_string())?;
    load(&text).and_then(|case| property(&case)).map_err(|problem| format!("{problem}\n\n{text}"))
}

/// Whatever the fast pass proves, the precise pass finds clean under all schedules, with the same notes
/// and the same final memory.
pub fn fast_pass_agrees(bytes: &[u8]) -> Result<Passed, String> {
    holds(kernel(&mut Unstructured::new(bytes)), |case| {
        let options =
            case.options(&Options { witnesses: false, sieve: false, ..Options::default() });
        let mut fast = case.job.clone();
        let is_proved =
            first_doubt(&mut fast, &options).map_err(|error| error.to_string())?.is_none();
        let (report, precise) = check(case, &options)?;
        let is_clean = report.verdict == Verdict::Clean;
        if is_proved && !(is_clean && report.notes.is_empty() && report.coverage == Coverage::All) {
            return Err(format!(
                "the fast pass passed what the precise pass did not: {}",
                summary(&report)
            ));
        }
        let differs =
            fast.buffers.iter().zip(&precise.job.buffers).find(|(a, b)| a.bytes != b.bytes);
        match differs.filter(|_| is_proved) {
            Some((buffer, _)) => Err(format!("the two passes leave `{}` differently", buffer.name)),
            None => Ok(Passed { is_clean, took_shortcut: is_proved }),
        }
    })
}

/// The reduced search finds the outcomes and findings of brute force, sampling finds no others,
/// and a single run that claims all schedules is right.
pub fn reduction_agrees(bytes: &[u8]) -> Result<Passed, String> {
    holds(protocol(&mut Unstructured::new(bytes)), |case| {
        let observed = (0..case.job.buffers.len()).collect();
        let base =
            Options { witnesses: false, observed, step_limit: 1_000_000, ..Options::default() };
        let searched =
            |search| check(case, &Options { search, ..base.clone() }).map(|(report, _)| report);
        let (sampled, reduced, brute) = (
            searched(Search::Schedules(12))?,
            searched(Search::Exhaustive)?,
            searched(Search::BruteForce)?,
        );
        let passed = Passed {
            is_clean: brute.verdict == Verdict::Clean,
            took_shortcut: sampled.coverage == Coverage::All,
        };
        if brute.stopped.is_some() {
            return Ok(passed);
        }
        let seen = |report: &Report| (report.outcomes.clone(), findings(report));
        let differs = |name: &str, report: &Report| {
            Err(format!("{name} saw {:?}\nbrute force saw {:?}", seen(report), seen(&brute)))
        };
        if seen(&reduced) != seen(&brute) {
            return differs("the reduced search", &reduced);
        }
        if passed.took_shortcut && seen(&sampled) != seen(&brute) {
            return differs("one run, which claimed all schedules,", &sampled);
        }
        let is_subset = sampled.outcomes.iter().all(|outcome| brute.outcomes.contains(outcome));
        if !is_subset || (passed.is_clean && sampled.verdict != Verdict::Clean) {
            differs("sampling", &sampled)
        } else {
            Ok(passed)
        }
    })
}

/// Each finding's kind and lines. Where a hang is reported, and which way round a pair is named
/// with no witness, depends on the schedule that found it.
fn findings(report: &Report) -> Vec<(&'static str, Vec<u32>)> {
    let described = report.findings.iter().map(|finding| {
        let is_hang = finding.kind == crate::sim::Kind::Deadlock;
        let mut lines: Vec<u32> = finding
            .accesses
            .iter()
            .filter(|_| !is_hang)
            .map(|access| access.location.line)
            .collect();
        lines.sort_unstable();
        (finding.kind.name(), lines)
    });
    described.collect()
}

fn summary(report: &Report) -> String {
    let notes: Vec<_> = report.notes.iter().map(|note| note.class).collect();
    format!("{:?}, notes {notes:?}, coverage {:?}", findings(report), report.coverage)
}
