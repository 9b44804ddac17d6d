//! Whether a case does what its `expect` lines claim.
//!
//! A finding that no claim names passes only as a consequence: its kind must come no earlier in
//! [`Kind`]'s order than a kind that is expected. So `clean` allows none, and `stale-read` no race.

use indexmap::IndexSet;
use warpsift_ir::{InputError, Origin};
use warpsift_readers::sift::{Expect, Label, Written};
use warpsift_sim::{Finding, Hazard, Kind, Options, Report};

use super::Grade;
use crate::Case;
use crate::placement::{Baseline, Change, Harm, sites};

pub struct Problem {
    pub grade: Grade,
    pub text: String,
}

impl Problem {
    fn failed(text: String) -> Self {
        Problem { grade: Grade::Failed, text }
    }

    fn during(self, what: &str) -> Self {
        Problem { text: format!("{what}: {}", self.text), ..self }
    }
}

impl From<&InputError> for Problem {
    fn from(error: &InputError) -> Self {
        let help = error.help.as_ref().map(|help| format!("; {help}")).unwrap_or_default();
        Problem { grade: Grade::Error, text: format!("{error}{help}") }
    }
}

/// One check of a case.
struct Run<'a> {
    case: &'a Case,
    options: &'a Options,
    result: Result<Report, InputError>,
}

/// What the case gave, and how that departs from the claims.
pub fn judge(case: &Case, options: &Options) -> (String, Vec<Problem>) {
    let claims = &case.expected[..];
    if let Some(kind) = claims.iter().find_map(unknown_kind) {
        return ("error".into(), vec![Problem::from(&no_such_kind(kind, case))]);
    }
    let run = Run::new(case, options);
    let problems = match claims {
        [] => vec![Problem::failed("no `expect` covers this case".into())],
        _ => run.problems(claims),
    };
    (run.summary(), problems)
}

/// The reader does not know the kinds of finding.
fn unknown_kind(claim: &Expect) -> Option<&Written> {
    match claim {
        Expect::Finding { kind, .. } | Expect::No(kind) => {
            Kind::named(&kind.text).is_none().then_some(kind)
        }
        Expect::Strict(inner) => unknown_kind(inner),
        Expect::Either(choices) => choices.iter().find_map(unknown_kind),
        _ => None,
    }
}

fn no_such_kind(kind: &Written, case: &Case) -> InputError {
    let kinds: Vec<&str> = Kind::ALL.iter().map(|kind| kind.name()).collect();
    let error = InputError::new(format!("no finding is called `{}`", kind.text))
        .with_help(format!("the kinds are {}", kinds.join(", ")))
        .suggesting(&kind.text, kinds.into_iter().chain(["clean", "refused", "redundant"]));
    match case.program() {
        Some(program) => error.at_origin(&program.sources, Origin::new(kind.span.clone(), None)),
        None => error,
    }
}

fn hazard_name(hazard: Hazard) -> &'static str {
    match hazard {
        Hazard::Raw => "RAW",
        Hazard::War => "WAR",
        Hazard::Waw => "WAW",
    }
}

fn in_brief(finding: &Finding) -> String {
    match finding.hazard.filter(|_| finding.kind == Kind::Race) {
        Some(hazard) => format!("race({})", hazard_name(hazard)),
        None => finding.kind.name().to_owned(),
    }
}

fn with_lines(finding: &Finding) -> String {
    let lines: Vec<String> = finding.accesses.iter().map(|a| a.location.line.to_string()).collect();
    match &lines[..] {
        [] => in_brief(finding),
        [line] => format!("{} on line {line}", in_brief(finding)),
        _ => format!("{} on lines {}", in_brief(finding), lines.join(" and ")),
    }
}

fn is_of_kind(finding: &Finding, kind: &Written) -> bool {
    finding.kind.name() == kind.text
}

fn meets(finding: &Finding, claim: &Expect) -> bool {
    let Expect::Finding { kind, hazard, stale, at } = claim else { return false };
    let is_stale =
        finding.witness.as_ref().is_some_and(|w| w.value.is_some() || w.output.is_some());
    let is_at = |label: &Label| finding.accesses.iter().any(|a| label.covers(a.input_span.start));
    is_of_kind(finding, kind)
        && hazard.is_none_or(|hazard| finding.hazard.map(hazard_name) == Some(hazard))
        && stale.is_none_or(|stale| stale == is_stale)
        && at.iter().all(is_at)
}

/// The earliest kind that a claim expects of the default check.
fn cause(claim: &Expect) -> Option<Kind> {
    match claim {
        Expect::Finding { kind, .. } => Kind::named(&kind.text),
        Expect::Either(choices) => choices.iter().filter_map(cause).min(),
        _ => None,
    }
}

impl<'a> Run<'a> {
    fn new(case: &'a Case, options: &'a Options) -> Self {
        Run { case, options, result: case.clone().check(options).result }
    }

    /// An error at a launch is the target's refusal. Any other is something not modelled.
    fn is_refused(&self) -> bool {
        let mut launches = self.case.job.launches.iter().map(|launch| launch.written_at.as_ref());
        self.result.as_ref().is_err_and(|error| launches.any(|at| at == error.at.as_deref()))
    }

    fn summary(&self) -> String {
        let report = match &self.result {
            Ok(report) => report,
            Err(_) => return if self.is_refused() { "refused" } else { "error" }.to_owned(),
        };
        let mut parts: IndexSet<String> = report.findings.iter().map(in_brief).collect();
        if parts.is_empty() {
            parts.insert(if report.stopped.is_some() { "stopped" } else { "clean" }.to_owned());
            let classes = report.notes.iter().filter_map(|note| note.class);
            parts.extend(classes.map(|class| format!("note({})", class.name())));
        }
        Vec::from_iter(parts).join(", ")
    }

    fn problems(&self, claims: &[Expect]) -> Vec<Problem> {
        let mut problems: Vec<Problem> =
            claims.iter().flat_map(|claim| self.unmet(claim)).collect();
        problems.dedup_by(|a, b| a.text == b.text);
        let Ok(report) = &self.result else { return problems };
        let cause =
            claims.iter().filter_map(cause).min().filter(|_| !claims.contains(&Expect::Clean));
        let unexplained =
            report.findings.iter().filter(|f| cause.is_none_or(|cause| f.kind < cause));
        problems
            .extend(unexplained.map(|f| Problem::failed(format!("unexpected {}", with_lines(f)))));
        if let Some(stopped) = report.stopped.as_ref().filter(|_| cause.is_none()) {
            problems.push(Problem { grade: Grade::Inconclusive, text: stopped.reason.clone() });
        }
        problems
    }

    fn unmet(&self, claim: &Expect) -> Vec<Problem> {
        let report = match (&self.result, claim) {
            (_, Expect::Either(choices)) => {
                let unmet: Vec<_> = choices.iter().map(|choice| self.unmet(choice)).collect();
                let is_met = unmet.iter().any(Vec::is_empty);
                return unmet.into_iter().flatten().filter(|_| !is_met).collect();
            }
            (Err(_), Expect::Refused) if self.is_refused() => return Vec::new(),
            (Err(error), _) => {
                return vec![Problem::from(error)];
            }
            (Ok(report), _) => report,
        };
        match claim {
            Expect::Refused => vec![Problem::failed("the launch was not refused".into())],
            Expect::Finding { .. } if !report.findings.iter().any(|found| meets(found, claim)) => {
                vec![missing(claim, report)]
            }
            Expect::Note(class) if report.notes.iter().all(|note| note.class != Some(*class)) => {
                vec![missing(claim, report)]
            }
            Expect::No(kind) => {
                let found = report.findings.iter().filter(|found| is_of_kind(found, kind));
                found.map(|found| Problem::failed(format!("found {}", with_lines(found)))).collect()
            }
            Expect::Strict(inner) => self.when_strict(std::slice::from_ref(inner)),
            Expect::Redundant(label) => self.without(label, true),
            Expect::Needed(label) => self.without(label, false),
            _ => Vec::new(),
        }
    }

    fn when_strict(&self, claims: &[Expect]) -> Vec<Problem> {
        let mut case = self.case.clone();
        case.leniency.strict = true;
        let problems = Run::new(&case, self.options).problems(claims);
        problems.into_iter().map(|problem| problem.during("when strict")).collect()
    }

    /// Checks the case again with the labelled synchronisation taken out.
    fn without(&self, label: &Label, stays_clean: bool) -> Vec<Problem> {
        let name = &label.name.text;
        let mut sites = sites(self.case);
        sites.retain(|site| site.statements.iter().any(|&at| label.covers(at as usize)));
        let Some(mut program) = self.case.program().filter(|_| !sites.is_empty()).cloned() else {
            return vec![Problem::failed(format!(
                "`{name}` labels no barrier, fence or wait here"
            ))];
        };
        for site in &sites {
            Change::Remove.apply(site, &mut program, &self.case.job.target);
        }
        let problem = match Baseline::new(self.case, self.options) {
            Err(error) => Some(Problem::from(&error)),
            // Its own findings are reported already.
            Ok(baseline) if !baseline.is_clean() => None,
            Ok(baseline) => match baseline.compare(program, self.options) {
                Err(Harm::Undecided(text)) => Some(Problem { grade: Grade::Inconclusive, text }),
                Err(harm) => stays_clean.then(|| Problem::failed(harm.to_string())),
                Ok(_) => (!stays_clean).then(|| Problem::failed("still clean".into())),
            },
        };
        Vec::from_iter(problem.map(|problem| problem.during(&format!("without `{name}`"))))
    }
}

fn missing(claim: &Expect, report: &Report) -> Problem {
    let found: Vec<String> = report.findings.iter().map(with_lines).collect();
    match &report.stopped {
        Some(stopped) => Problem {
            grade: Grade::Inconclusive,
            text: format!("no {claim} so far: {}", stopped.reason),
        },
        None if found.is_empty() => Problem::failed(format!("no {claim}")),
        None => Problem::failed(format!("no {claim} among: {}", found.join("; "))),
    }
}
