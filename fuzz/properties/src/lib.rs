//! What must hold of every program, for property tests and fuzzers.
//!
//! Each check turns arbitrary bytes into a scenario, so a failure prints a file that
//! `warpsift check` runs as it stands.

#[cfg(target_os = "linux")]
pub mod containers;
mod handovers;
mod kernels;
#[cfg(target_os = "linux")]
pub mod messages;
mod placements;
mod programs;
mod protocols;
mod readers;
mod template;

use std::collections::BTreeSet;

use arbitrary::Unstructured;
use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};
use warpsift::ir::Job;
use warpsift::sim::{Contents, Coverage, Doubt, Options, Report, Search, Verdict, first_doubt};
use warpsift::{Case, Input, Loader};

pub use kernels::kernel;
pub use placements::placement_agrees;
pub use programs::program;
pub use protocols::protocol;
pub use readers::reader_survives;

/// Of the precise pass, against a claim that all schedules are clean.
const SCHEDULES: u64 = 12;

/// What a program that passed turned out to be, so that a test can see that both kinds occur.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Passed {
    pub is_clean: bool,
    /// The fast pass proved it, or one run covered all schedules.
    pub took_shortcut: bool,
}

/// What stands in for a fuzzer's input where the run must be repeatable.
pub fn seeded_bytes(seed: u64) -> [u8; 2048] {
    let mut bytes = [0; 2048];
    ChaCha8Rng::seed_from_u64(seed).fill_bytes(&mut bytes);
    bytes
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
        if is_proved {
            require_same_values(&fast, &precise.job)?;
        }
        Ok(Passed { is_clean, took_shortcut: is_proved })
    })
}

/// The fast pass changes no verdict, class of note or value of a program that synchronises, and
/// the number of jobs changes nothing.
pub fn routes_agree(bytes: &[u8]) -> Result<Passed, String> {
    holds(program(&mut Unstructured::new(bytes)), |case| {
        let base = case.options(&Options { witnesses: false, jobs: 1, ..Options::default() });
        let doubt = first_doubt(&mut case.job.clone(), &base).map_err(|error| error.to_string())?;
        // With no budget every launch counts as large, and the fast pass is trusted furthest.
        let large = Options { budget: 0, ..base.clone() };
        let (fast, with_fast) = check(case, &large)?;
        let is_for_all = fast.coverage == Coverage::All;
        let like_it = match is_for_all {
            true => Options { search: Search::Schedules(SCHEDULES), ..base },
            false => large.clone(),
        };
        let (precise, with_precise) = check(case, &Options { sieve: false, ..like_it })?;
        let is_clean = precise.verdict == Verdict::Clean;
        let classes =
            |report: &Report| BTreeSet::from_iter(report.notes.iter().map(|note| note.class));
        if fast.verdict != precise.verdict
            || (is_clean && is_for_all && classes(&fast) != classes(&precise))
        {
            return Err(format!(
                "with the fast pass: {}\nwithout it: {}",
                summary(&fast),
                summary(&precise)
            ));
        }
        if is_clean && is_for_all {
            require_same_values(&with_fast.job, &with_precise.job)?;
        }
        if check(case, &Options { jobs: 2, ..large })?.0 != fast {
            return Err("the report depends on the number of jobs".into());
        }
        let is_cleared = matches!(doubt, None | Some(Doubt::Note | Doubt::Schedule));
        Ok(Passed { is_clean, took_shortcut: is_clean && is_cleared })
    })
}

/// A kernel that is called clean for any contents of its buffers, when they hold zeros and so its
/// values are most often equal, is as clean when they hold others.
pub fn other_contents_agree(bytes: &[u8]) -> Result<Passed, String> {
    let source = &mut Unstructured::new(bytes);
    let (sieve, synchronises) = source.arbitrary().unwrap_or_default();
    holds(if synchronises { program(source) } else { kernel(source) }, |case| {
        let options = Options { witnesses: false, sieve, budget: 0, ..Options::default() };
        let with = |contents: &[u8]| {
            let mut case = case.clone();
            let all = case.job.buffers.iter_mut().flat_map(|buffer| &mut buffer.bytes);
            all.zip(contents.iter().cycle()).for_each(|(byte, new)| *byte = *new);
            check(&case, &options).map(|(report, _)| report)
        };
        let zeros = with(&[0])?;
        let is_for_any = zeros.extent.contents == Contents::Any;
        if is_for_any {
            let other = with(bytes)?;
            if (other.verdict, other.coverage) != (Verdict::Clean, Coverage::All) {
                return Err(format!("other contents give {}", summary(&other)));
            }
        }
        Ok(Passed { is_clean: zeros.verdict == Verdict::Clean, took_shortcut: is_for_any })
    })
}

fn require_same_values(fast: &Job, precise: &Job) -> Result<(), String> {
    let differs = fast.buffers.iter().zip(&precise.buffers).find(|(a, b)| a.bytes != b.bytes);
    differs.map_or(Ok(()), |(buffer, _)| {
        Err(format!("the two passes leave `{}` differently", buffer.name))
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
        let is_hang = finding.kind == warpsift::sim::Kind::Deadlock;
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
