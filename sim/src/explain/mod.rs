//! Turns what a search found into a report: one finding for each pair of source lines, with its
//! witness and its replay token.

mod advice;
mod clues;
mod conflict;
mod fault;
mod handover;
mod names;
pub mod replay;
mod timeline;
mod witness;

use hashbrown::{HashMap, HashSet};
use indexmap::IndexMap;
use warpsift_ir::{Idiom, Language, Op, Remark, Space};

use crate::bits::Digest;
use crate::code::Step;
use crate::detect::{Instance, Site};
use crate::explore::{Exploration, Found, Grade, Incident, Runner, Strategy, Token};
use crate::machine::Halt;
use crate::{Coverage, Finding, Kind, Label, Location, Note, Report, Stopped, Verdict, Witness};
use names::Names;
use witness::{Evidence, Search};

const NOTES_PER_CLASS: usize = 4;
/// Findings beyond these are reported without a witness.
const MOST_WITNESSES: usize = 32;

/// A file's path and a line.
type Line = (String, u32);

/// The incidents that one finding or note stands for.
pub struct Group<'a> {
    kind: Kind,
    grade: Grade,
    lines: Vec<Line>,
    members: Vec<&'a Found>,
}

impl Group<'_> {
    /// Names it among the findings of one schedule, wherever its files lie.
    pub fn id(&self) -> u16 {
        (self
            .lines
            .iter()
            .fold(Digest(self.kind as u64), |digest, (_, line)| digest.word((*line).into()))
            .0
            >> 48) as u16
    }
}

fn names<'a>(runner: &'a Runner) -> Names<'a> {
    Names { plans: runner.plans, buffers: runner.memory.buffers }
}

/// Compiled code with no line information has no lines to tell its unrolled accesses apart by, so
/// the loads, or the stores, that follow one barrier count as the first of them.
fn line_of(names: Names, site: Site) -> Line {
    let program = names.program(site);
    let is_bare = |site| program.sources.users_frame(names.origins(site)).is_none();
    let kind = |site| {
        names
            .op(site)
            .filter(|op| what_it_is(op) == Some(ACCESS))
            .map(|op| (std::mem::discriminant(op), op.access().map(|access| access.address.space)))
    };
    let mut first = site;
    if program.language != Language::Scenario && kind(site).is_some() && is_bare(site) {
        let earlier = (0..site.pc).rev().map(|pc| Site { pc, ..site });
        let stretch = earlier.take_while(|&other| {
            names.op(other).and_then(what_it_is).is_none_or(|what| what == ACCESS)
        });
        first = stretch
            .filter(|&other| kind(other) == kind(site) && is_bare(other))
            .last()
            .unwrap_or(site);
    }
    let Location { file, line, .. } = names.location(first);
    (file, line)
}

/// Findings first, causes before their effects.
pub fn groups<'a>(runner: &Runner, exploration: &'a Exploration) -> Vec<Group<'a>> {
    let mut lines_of: HashMap<Site, Line> = HashMap::new();
    let mut groups: IndexMap<(Kind, Option<Idiom>, Vec<Line>), Group> = IndexMap::new();
    for found in exploration.found.values() {
        let sites: Vec<Site> = match &found.incident {
            Incident::Conflict(key, _) => key.sites.into(),
            Incident::Fault(key, _)
                if key.kind == Kind::DivergentBarrier && key.idiom.is_none() =>
            {
                key.sites.into_iter().flatten().collect()
            }
            Incident::Fault(key, _) => key.sites[0].into_iter().collect(),
        };
        let line = |site: Site| {
            lines_of.entry(site).or_insert_with(|| line_of(names(runner), site)).clone()
        };
        let mut lines: Vec<Line> = sites.into_iter().map(line).collect();
        lines.sort();
        let (kind, class) = (
            found.incident.kind(),
            if let Grade::Note(idiom) = found.grade { Some(idiom) } else { None },
        );
        let group = groups.entry((kind, class, lines.clone())).or_insert(Group {
            kind,
            grade: found.grade,
            lines,
            members: Vec::new(),
        });
        // A pair that is wrong outright says more than one that is only denied.
        let is_plainer = found.grade == Grade::Finding(None) && group.grade != found.grade;
        group.grade = if is_plainer { found.grade } else { group.grade };
        group.members.insert(if is_plainer { 0 } else { group.members.len() }, found);
    }
    let mut groups: Vec<Group> = groups.into_values().collect();
    groups.sort_by_key(|group| (!group.grade.is_finding(), group.kind, group.lines.clone()));
    let needs_company = groups.iter().any(|group| {
        matches!(
            group.grade,
            Grade::Note(Idiom::CoResidency) | Grade::Finding(Some(Idiom::CoResidency))
        )
    });
    let mut pairs = HashSet::new();
    groups.retain(|group| match (&group.members[0].incident, group.grade) {
        (Incident::Conflict(..), Grade::Finding(_)) => pairs.insert(group.lines.clone()),
        (Incident::Conflict(..), _) => !pairs.contains(&group.lines),
        (_, grade) => !(needs_company && grade == Grade::Note(Idiom::LaunchOrder)),
    });
    groups
}

/// A group's finding, without its token, and the runs that bear it out.
pub fn describe(
    runner: &mut Runner,
    group: &Group,
    wants_witness: bool,
) -> (Finding, Option<Evidence>) {
    let first = group.members[0];
    let (mut finding, evidence) = match &first.incident {
        Incident::Fault(key, fault) => (fault::finding(names(runner), key, fault), None),
        Incident::Conflict(key, _) => {
            let examples = examples(group);
            let evidence = if wants_witness { Search::new(runner).best(&examples) } else { None };
            (
                conflict::Pair::new(names(runner), key.cause, &examples[0].1, evidence.as_ref())
                    .finding(),
                evidence,
            )
        }
    };
    if wants_witness && finding.witness.is_none() {
        let summary = match (&first.incident, first.schedule.strategy) {
            (Incident::Conflict(..), _) => {
                Some("the two orders were not compared, so no value is shown".to_owned())
            }
            (_, _) if !first.depends_on_schedule => None,
            (_, strategy) => Some(format!("it shows when {}", strategy.description()))
                .filter(|_| strategy != Strategy::Forward),
        };
        finding.witness = summary.map(|summary| Witness { summary, ..Witness::default() });
    }
    if let Grade::Finding(Some(idiom)) = group.grade {
        finding.idiom = Some(idiom);
    }
    let launch = finding.accesses.first().map_or(0, |access| access.launch);
    if let Some(program) = runner.plans.get(launch).map(|plan| &plan.launch.module.program) {
        let is_own = |remark: &&Remark| {
            finding.accesses.iter().any(|access| access.input_span == remark.origin.span())
        };
        // A folded barrier lies at neither access.
        let has_own = program.rewrites.iter().any(|remark| is_own(&remark));
        let concerned = program
            .rewrites
            .iter()
            .filter(|remark| is_own(remark) || !(has_own || finding.kind == Kind::Restrict));
        let remarks: indexmap::IndexSet<String> =
            concerned.map(|remark| remark.text.clone()).collect();
        finding.details.extend(remarks.into_iter().take(4));
    }
    (finding, evidence)
}

/// Examples with the first member's cause and schedule, a few of each member before more of any.
fn examples<'a>(group: &Group<'a>) -> Vec<(&'a Found, Instance)> {
    let Incident::Conflict(first, _) = &group.members[0].incident else { return Vec::new() };
    let mut examples = Vec::new();
    for &found in group.members.iter().filter(|found| found.schedule == group.members[0].schedule) {
        if let Incident::Conflict(key, conflict) = &found.incident
            && key.cause == first.cause
        {
            examples.extend(
                conflict
                    .instances
                    .iter()
                    .enumerate()
                    .map(|(rank, &instance)| (rank, found, instance)),
            );
        }
    }
    let widest = examples.iter().map(|example| example.2.separation()).max();
    examples.retain(|example| Some(example.2.separation()) == widest);
    examples.sort_by_key(|example| example.0);
    examples.into_iter().map(|(_, found, instance)| (found, instance)).take(24).collect()
}

fn is_waived(runner: &Runner, finding: &Finding) -> bool {
    let leniency = &runner.options.leniency;
    finding.accesses.iter().any(|access| leniency.waives(finding.kind, &access.location))
}

/// Whether an incident at these sites will be printed as a note, because the user allows it there.
pub fn is_waived_at(runner: &Runner, kind: Kind, sites: impl IntoIterator<Item = Site>) -> bool {
    let leniency = &runner.options.leniency;
    !leniency.waivers.is_empty()
        && sites.into_iter().any(|site| leniency.waives(kind, &names(runner).location(site)))
}

fn note(finding: Finding, class: Option<Idiom>) -> Note {
    let message = class.map_or_else(
        || format!("allowed here: {}", finding.message),
        |class| class.summary().to_owned(),
    );
    Note {
        class,
        message,
        places: finding
            .accesses
            .into_iter()
            .map(|access| Label { location: access.location, label: access.label })
            .collect(),
    }
}

pub fn report(runner: &mut Runner, exploration: &mut Exploration) -> Report {
    let mut report = Report {
        coverage: exploration.coverage,
        schedules: exploration.schedules,
        stopped: stopped(runner, exploration),
        printed: std::mem::take(&mut exploration.printed),
        outcomes: std::mem::take(&mut exploration.outcomes).into_iter().collect(),
        ..Report::default()
    };
    list_reached(runner, &mut report);
    let mut input = 0;
    if exploration.has_finding() {
        exploration.keep_first_result(runner);
        runner.roll_back();
        input = Token::fingerprint(runner);
    }
    for group in groups(runner, exploration) {
        if let Grade::Note(class) = group.grade
            && report.notes.iter().filter(|note| note.class == Some(class)).count()
                >= NOTES_PER_CLASS
        {
            continue;
        }
        let (plain, _) = describe(runner, &group, false);
        match group.grade {
            Grade::Note(class) => report.notes.push(note(plain, Some(class))),
            Grade::Finding(_) if is_waived(runner, &plain) => {
                // These end threads, so whatever those would have done next was not checked.
                if matches!(plain.kind, Kind::Deadlock | Kind::Assertion) {
                    report.coverage = Coverage::Sampled;
                }
                report.notes.push(note(plain, None))
            }
            Grade::Finding(_) => {
                let wants_witness =
                    runner.options.witnesses && report.findings.len() < MOST_WITNESSES;
                let finding = if wants_witness { describe(runner, &group, true).0 } else { plain };
                let token = Token {
                    input,
                    finding: group.id(),
                    schedule: group.members[0].schedule.clone(),
                };
                report.findings.push(Finding { replay: token.encode(), ..finding });
            }
            _ => {}
        }
    }
    report.verdict = match (&report.findings[..], &report.stopped) {
        ([], None) => Verdict::Clean,
        ([], Some(_)) => Verdict::Inconclusive,
        _ => Verdict::Findings,
    };
    report
}

fn stopped(runner: &Runner, exploration: &Exploration) -> Option<Stopped> {
    let (reason, at) = match exploration.halt {
        Some(Halt::StepLimit(actor)) => {
            let (limit, thread) = (runner.options.step_limit, names(runner).thread(actor));
            (
                format!(
                    "the limit of {limit} steps was reached, with {thread} still going \
                     round this loop"
                ),
                Some(names(runner).location(actor.site)),
            )
        }
        Some(Halt::Enough(part)) => {
            let plan = &runner.plans[part.launch];
            let [run, all] =
                [part.count, plan.clusters].map(|clusters| clusters * plan.cluster_size);
            (
                format!(
                    "the first {run} of {all} CTAs showed a race, so the rest were not run; \
                     `--whole-grid` runs them"
                ),
                None,
            )
        }
        Some(_) => ("the check was stopped before it ended".to_owned(), None),
        None if exploration.is_exhausted => (
            format!(
                "the exhaustive search reached its limit of steps after {} schedules",
                exploration.schedules
            ),
            None,
        ),
        None => return None,
    };
    Some(Stopped { reason, at })
}

/// A source line counts as reached if any of its barriers or accesses was.
fn list_reached(runner: &Runner, report: &mut Report) {
    let mut kernels: IndexMap<*const crate::code::Code, (usize, bitvec::vec::BitVec<u64>)> =
        IndexMap::new();
    for (plan, reached) in runner.plans.iter().zip(&runner.reached) {
        kernels
            .entry(std::sync::Arc::as_ptr(&plan.code))
            .and_modify(|(_, all)| *all |= reached)
            .or_insert_with(|| (plan.index, reached.clone()));
    }
    for (launch, reached) in kernels.into_values() {
        let (code, sources) =
            (&runner.plans[launch].code, &runner.plans[launch].launch.module.program.sources);
        let listed = (0..).zip(&code.steps).filter_map(|(pc, step)| {
            if let Step::Op(op, _) = step { Some((pc, what_it_is(op)?)) } else { None }
        });
        let (hit, missed): (Vec<_>, Vec<_>) = listed.partition(|&(pc, _)| reached[pc as usize]);
        let origins = |pc| names(runner).origins(Site { launch, pc });
        report.reached.extend(
            hit.iter()
                .filter(|(_, what)| *what != ACCESS)
                .filter_map(|&(pc, _)| Some(origins(pc).first()?.start)),
        );
        if missed.is_empty() {
            continue;
        }
        // Working out a line in the input scans it, so those are told apart by their offset.
        let key = |&(pc, what): &(u32, &'static str)| match sources.users_frame(origins(pc)) {
            Some(frame) => (Some(frame.file), frame.line, what),
            None => (None, origins(pc).first().map_or(0, |origin| origin.start), what),
        };
        let mut seen: HashSet<_> = hit.iter().map(key).collect();
        for &(pc, what) in
            missed.iter().filter(|missed| seen.insert(key(missed))).take(MOST_UNREACHED)
        {
            report.unreached.push(Label {
                location: Location::new(sources, sources.place(origins(pc))),
                label: what.to_owned(),
            });
        }
    }
    report.reached.sort_unstable();
    report.reached.dedup();
    report.unreached.sort_by(|a, b| {
        (&a.location.file, a.location.line).cmp(&(&b.location.file, b.location.line))
    });
    report.unreached.dedup_by(|a, b| {
        (&a.location.file, a.location.line, &a.label)
            == (&b.location.file, b.location.line, &b.label)
    });
}

const ACCESS: &str = "access";
const MOST_UNREACHED: usize = 200;

fn what_it_is(op: &Op) -> Option<&'static str> {
    match op {
        Op::Barrier(_) | Op::MemoryBarrier(_) => Some("barrier"),
        Op::Fence(_) | Op::ProxyFence(_) => Some("fence"),
        Op::WaitGroups { .. } | Op::WaitForEarlierLaunches => Some("wait"),
        Op::Copy(_) | Op::LoadMatrices { .. } | Op::StoreMatrices { .. } => Some(ACCESS),
        _ => op
            .access()
            .filter(|access| !matches!(access.address.space, Space::Local | Space::Param))
            .map(|_| ACCESS),
    }
}
