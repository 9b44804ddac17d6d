//! Whether a case does what its `expect` lines claim.
//!
//! A finding that no claim names passes only as a consequence: its kind must come no earlier in
//! [`Kind`]'s order than a kind that is expected. So `clean` allows none, and `stale-read` no race.

use indexmap::IndexSet;
use warpsift_ir::{InputError, Origin};
use warpsift_readers::sift::{Expect, Fact, Label, Written};
use warpsift_sim::{Finding, Hazard, Kind, Options, Reason, Report, Simulator};

use super::Grade;
use crate::Case;
use crate::placement::{Baseline, Change, Harm, sites};

/// How many schedules a claim about some or all of them is held to: the fixed ones, and as many
/// random ones.
const SCHEDULES: u64 = 16;
/// The effect of a finding whose witness changes what a buffer ends with.
const OUTPUT: &str = "output";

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
    if let Some(error) = claims.iter().flat_map(parts).find_map(|claim| unknown_word(claim, case)) {
        return ("error".into(), vec![Problem::from(&error)]);
    }
    let run = Run::new(case, options);
    let problems = match claims {
        [] => vec![Problem::failed("no `expect` covers this case".into())],
        _ => run.problems(claims),
    };
    (run.summary(), problems)
}

/// A claim, and all those inside it.
fn parts(claim: &Expect) -> Vec<&Expect> {
    let inner = match claim {
        Expect::Strict(inner)
        | Expect::Maybe(inner)
        | Expect::InSchedules { finding: inner, .. } => parts(inner),
        Expect::Either(choices) => choices.iter().flat_map(parts).collect(),
        _ => Vec::new(),
    };
    [vec![claim], inner].concat()
}

/// The reader does not know the kinds of finding, nor their causes.
fn unknown_word(claim: &Expect, case: &Case) -> Option<InputError> {
    let kinds = Vec::from_iter(Kind::ALL.iter().map(|kind| kind.name()));
    let check = |word: &Written, noun: &str, plural: &str, known: &[&str]| {
        let error = InputError::new(format!("no {noun} is called `{}`", word.text))
            .with_help(format!("the {plural} are {}", known.join(", ")))
            .suggesting(
                &word.text,
                known.iter().copied().chain([
                    "clean",
                    "refused",
                    "redundant",
                    "unreached",
                    "maybe",
                ]),
            );
        let error = match case.program() {
            Some(program) => {
                error.at_origin(&program.sources, Origin::new(word.span.clone(), None))
            }
            None => error,
        };
        (!known.contains(&&*word.text)).then_some(error)
    };
    let (kind, facts) = match claim {
        Expect::Finding { kind, facts, .. } => (kind, &facts[..]),
        Expect::No(kind) => (kind, &[][..]),
        _ => return None,
    };
    check(kind, "finding", "kinds", &kinds).or_else(|| {
        facts.iter().find_map(|(fact, word)| match fact {
            Fact::Cause => check(
                word,
                "cause",
                "causes",
                &Vec::from_iter(Reason::ALL.iter().map(|it| it.name())),
            ),
            Fact::Effect => check(word, "effect", "effects", &[&kinds[..], &[OUTPUT]].concat()),
            Fact::Reads => None,
        })
    })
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
    let Expect::Finding { kind, hazard, stale, at, facts } = claim else { return false };
    let is_stale =
        finding.witness.as_ref().is_some_and(|w| w.value.is_some() || w.output.is_some());
    let is_at = |label: &Label| {
        finding
            .accesses
            .iter()
            .any(|a| a.origins.first().is_some_and(|it| label.covers(it.start as usize)))
    };
    is_of_kind(finding, kind)
        && hazard.is_none_or(|hazard| finding.hazard.map(hazard_name) == Some(hazard))
        && stale.is_none_or(|stale| stale == is_stale)
        && at.iter().all(is_at)
        && facts.iter().all(|(fact, word)| has_fact(finding, *fact, &word.text))
}

fn has_fact(finding: &Finding, fact: Fact, word: &str) -> bool {
    let witness = finding.witness.clone().unwrap_or_default();
    match fact {
        Fact::Cause => finding.cause.map(Reason::name) == Some(word),
        Fact::Effect if word == OUTPUT => witness.output.is_some(),
        Fact::Effect => finding
            .effects
            .iter()
            .map(|it| it.kind)
            .chain(witness.failure)
            .any(|it| it.name() == word),
        Fact::Reads => witness.value.is_some_and(|it| {
            it.got == word || it.got.parse::<f64>().is_ok_and(|got| word.parse() == Ok(got))
        }),
    }
}

/// The earliest kind that a claim expects of the default check.
fn cause(claim: &Expect) -> Option<Kind> {
    match claim {
        Expect::Finding { kind, .. } => Kind::named(&kind.text),
        Expect::InSchedules { finding, .. } => cause(finding),
        Expect::Either(choices) => choices.iter().filter_map(cause).min(),
        _ => None,
    }
}

impl<'a> Run<'a> {
    fn new(case: &'a Case, options: &'a Options) -> Self {
        // Only a cure tells which findings are the effects of another.
        let names_effect = |claim: &Expect| match claim {
            Expect::Finding { facts, .. } => facts.iter().any(|it| it.0 == Fact::Effect),
            _ => false,
        };
        let check = if case.expected.iter().flat_map(parts).any(names_effect) {
            Case::diagnose
        } else {
            Case::check
        };
        Run { case, options, result: check(&mut case.clone(), options).result }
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
        let mut parts: IndexSet<String> = report.all_findings().map(in_brief).collect();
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
        let is_optional = |finding: &Finding| {
            claims.iter().any(|it| matches!(it, Expect::Maybe(it) if meets(finding, it)))
        };
        let unexplained = report
            .all_findings()
            .filter(|f| cause.is_none_or(|cause| f.kind < cause) && !is_optional(f));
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
            Expect::Finding { .. } if !report.all_findings().any(|found| meets(found, claim)) => {
                vec![missing(claim, report)]
            }
            Expect::Note(class) if report.notes.iter().all(|note| note.class != Some(*class)) => {
                vec![missing(claim, report)]
            }
            Expect::No(kind) => {
                let found = report.all_findings().filter(|found| is_of_kind(found, kind));
                found.map(|found| Problem::failed(format!("found {}", with_lines(found)))).collect()
            }
            Expect::InSchedules { finding, is_in_all } => match self.unmet(finding) {
                unmet if unmet.is_empty() => self.in_schedules(finding, *is_in_all),
                unmet => unmet,
            },
            Expect::Unreached(label) => {
                let mut spans = report.unreached.iter().filter_map(|it| it.location.span.as_ref());
                let text = format!(
                    "no access or barrier labelled `{}` is listed as unreached",
                    label.name.text
                );
                Vec::from_iter(
                    (!spans.any(|span| label.covers(span.start))).then(|| Problem::failed(text)),
                )
            }
            Expect::Strict(inner) => self.when_strict(std::slice::from_ref(inner)),
            Expect::Redundant(label) => self.without(label, true),
            Expect::Needed(label) => self.without(label, false),
            _ => Vec::new(),
        }
    }

    /// The search as a whole has shown the finding.
    fn in_schedules(&self, finding: &Expect, is_in_all: bool) -> Vec<Problem> {
        let reports = match Simulator::default().check_each(
            &self.case.job,
            &self.case.options(self.options),
            SCHEDULES,
        ) {
            Ok(reports) => reports,
            Err(error) => return vec![Problem::from(&error)],
        };
        let mut plain = finding.clone();
        if let Expect::Finding { stale, facts, hazard, .. } = &mut plain {
            // Which way round a pair ran, and what came of it, is not what a schedule decides here.
            (*stale, *facts, *hazard) = Default::default();
        }
        let count = reports
            .iter()
            .filter(|it| it.findings.iter().any(|found| meets(found, &plain)))
            .count();
        let text = format!("{finding} shows in {count} of {SCHEDULES} schedules");
        Vec::from_iter(((count == reports.len()) != is_in_all).then(|| Problem::failed(text)))
    }

    fn when_strict(&self, claims: &[Expect]) -> Vec<Problem> {
        let mut case = self.case.clone();
        case.note_policy.strict = true;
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
    let found: Vec<String> = report.all_findings().map(with_lines).collect();
    match &report.stopped {
        Some(stopped) => Problem {
            grade: Grade::Inconclusive,
            text: format!("no {claim} so far: {}", stopped.reason),
        },
        None if found.is_empty() => Problem::failed(format!("no {claim}")),
        None => Problem::failed(format!("no {claim} among: {}", found.join("; "))),
    }
}
