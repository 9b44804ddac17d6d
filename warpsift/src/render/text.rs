//! An outcome for a person: findings, notes, what no run reached, and what the verdict covers.

use annotate_snippets::{Group, Level};
use indexmap::{IndexMap, IndexSet};
use warpsift_ir::{counted, file_name};
use warpsift_sim::{
    Contents, Coverage, Dependence, Extent, Finding, Label, Location, Note, Remark, Report,
    Stopped, Verdict,
};

use super::printable;
use super::snippet::{self, Mark, draw};
use crate::{Heading, Outcome};

/// How many unreached lines of a file are listed.
const MOST_UNREACHED: usize = 8;
/// How many effects of a finding are.
const MOST_EFFECTS: usize = 4;

/// `flags` are those of the check that a replay needs too.
pub fn outcome(outcome: &Outcome, flags: &[String]) -> String {
    let heading = &outcome.heading;
    let report = match &outcome.result {
        Ok(report) => report,
        Err(error) => return format!("{}{}: not checked\n", super::error(error), title(heading)),
    };
    let findings = report.findings.iter().map(|found| with_replay(found, heading, flags));
    let remarks =
        findings.chain(report.notes.iter().map(note)).chain(report.stopped.as_ref().map(stopped));
    around_remarks(heading, report, remarks)
}

/// As [`outcome`] shows it.
pub fn remark(remark: &Remark, heading: &Heading, flags: &[String]) -> String {
    match remark {
        Remark::Finding(finding) => with_replay(finding, heading, flags),
        Remark::Note(it) => note(it),
        Remark::Stopped(it) => stopped(it),
    }
}

/// A report, given the text of each of its findings, its notes and its stop.
pub fn around_remarks(
    heading: &Heading,
    report: &Report,
    remarks: impl IntoIterator<Item = String>,
) -> String {
    let mut printed = printable(&report.printed).into_owned();
    if !printed.is_empty() && !printed.ends_with('\n') {
        printed.push('\n');
    }
    let blocks =
        assumptions(heading).into_iter().chain(remarks).chain(unreached(&report.unreached));
    let limit = limit(&report.extent);
    let blocks =
        blocks.chain(limit.map(|it| draw(&[Group::with_title(Level::NOTE.primary_title(it))])));
    let body: String = blocks.filter(|block| !block.is_empty()).map(|block| block + "\n").collect();
    format!("{printed}{body}{}: {}\n", title(heading), summary(report))
}

fn with_replay(found: &Finding, heading: &Heading, flags: &[String]) -> String {
    finding(found, replay_command(heading, flags, &found.replay).as_deref())
}

/// The file, and the case if it has a name.
pub fn title(heading: &Heading) -> String {
    match heading.name.as_str() {
        "" => printable(&heading.file).into_owned(),
        name => format!("{} [{}]", printable(&heading.file), printable(name)),
    }
}

/// The shell command that replays a finding's token, if it has one.
pub fn replay_command(heading: &Heading, flags: &[String], token: &str) -> Option<String> {
    let file = match heading.file.starts_with('-') && heading.file != "-" {
        true => format!("./{}", heading.file),
        false => heading.file.clone(),
    };
    let flags = heading.flags.iter().chain(flags).map(String::as_str);
    let words = ["warpsift", "replay", &file, token].into_iter().chain(flags);
    (!token.is_empty()).then(|| words.map(shell_word).collect::<Vec<_>>().join(" "))
}

fn shell_word(word: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./=:,@+".contains(c);
    if !word.is_empty() && word.chars().all(is_plain) {
        return word.to_owned();
    }
    format!("'{}'", word.replace('\'', r"'\''"))
}

fn context(label: &Label) -> Mark<'_> {
    Mark { location: &label.location, label: label.label.clone(), is_primary: false }
}

/// The message, with the hazard and the memory of a conflicting pair.
pub fn headline(finding: &Finding) -> String {
    let Some(hazard) = finding.hazard else { return finding.message.clone() };
    let hazard = format!("{hazard:?}").to_uppercase();
    let space = finding.space.map(|space| format!(", {space:?} memory").to_lowercase());
    format!("{} ({hazard}{})", finding.message, space.unwrap_or_default())
}

/// The access that a finding is placed at: of a conflicting pair, the one that should wait.
pub(super) fn primary_access(finding: &Finding) -> usize {
    usize::from(finding.hazard.is_some() && finding.accesses.len() == 2)
}

/// An effect in one line: its kind, what it is, and where.
pub fn effect(effect: &Finding) -> String {
    // The calls at which two accesses part say more than the accessors that they end in.
    let stacks = Vec::from_iter(effect.accesses.iter().take(2).map(|it| it.stack.iter().rev()));
    let parting = match &stacks[..] {
        [a, b] => a.clone().zip(b.clone()).find(|(a, b)| (a.line, &a.file) != (b.line, &b.file)),
        _ => None,
    };
    let places = match parting {
        Some((a, b)) => vec![a, b],
        None => effect.accesses.iter().take(2).map(|it| &it.location).collect(),
    };
    let places = places.into_iter().map(|at| format!("{}:{}", file_name(&at.file), at.line));
    let places = Vec::from_iter(IndexSet::<_>::from_iter(places)).join(" and ");
    let at = if places.is_empty() { places } else { format!(", at {places}") };
    format!("{}: {}{at}", effect.kind.name(), effect.message)
}

/// What stands in the place of help.
pub fn missing(finding: &Finding) -> Option<&str> {
    finding.missing.as_deref().filter(|_| finding.help.is_none())
}

pub fn finding(finding: &Finding, replay_command: Option<&str>) -> String {
    let count = finding.accesses.len();
    let accesses = finding.accesses.iter().zip(1..).map(|(access, number)| Mark {
        location: &access.location,
        label: match count {
            1 => access.label.clone(),
            _ => format!("({number}) {}", access.label),
        },
        is_primary: number == primary_access(finding) + 1,
    });
    let marks = accesses.chain(finding.related.iter().map(context)).collect();
    let witness = finding.witness.iter().map(|witness| witness.summary.clone());
    let class = finding
        .idiom
        .map(|class| format!("`--allow {}` accepts this: {}", class.name(), class.summary()));
    let notes = finding.details.iter().cloned().chain(witness).chain(class);
    let notes = notes.filter(|note| !note.is_empty());
    let headline = headline(finding);
    let title = Level::ERROR.primary_title(printable(&headline)).id(finding.kind.name());
    let more = finding.effects.len().saturating_sub(MOST_EFFECTS);
    let more = (more > 0).then(|| format!("and {more} more"));
    let effects = finding.effects.iter().take(MOST_EFFECTS).map(effect).chain(more);
    let named =
        |name, text: &str| Level::NOTE.with_name(name).message(printable(text).into_owned());
    let mut groups = Vec::new();
    let mut group = Group::with_title(title)
        .elements(snippet::of_marks(marks))
        .elements(notes.map(|note| named("note", &note)))
        .elements(effects.map(|effect| named("effect", &effect)))
        .elements(missing(finding).map(|order| named("missing", order)));
    let patches = snippet::of_edits(finding.fix.as_ref().map_or(&[], |fix| &fix.edits));
    match finding.help.as_deref().map(printable) {
        Some(help) if !patches.is_empty() => {
            let own = Group::with_title(Level::HELP.secondary_title(help)).elements(patches);
            groups.push(std::mem::replace(&mut group, own));
        }
        help => group = group.elements(help.map(|help| Level::HELP.message(help))),
    }
    groups.push(group.elements(replay_command.map(|command| named("replay", command))));
    draw(&groups)
}

/// Nothing, for a finding of the baseline: a large project has too many to read each time.
pub fn note(note: &Note) -> String {
    if note.is_in_baseline() {
        return String::new();
    }
    let class = note.class.map_or("allowed", |class| class.name());
    let mut marks: Vec<_> = note.places.iter().map(context).collect();
    if let Some(first) = marks.first_mut() {
        first.is_primary = true;
    }
    let title = Level::NOTE.primary_title(printable(&note.message)).id(class);
    draw(&[Group::with_title(title).elements(snippet::of_marks(marks))])
}

fn stopped(stopped: &Stopped) -> String {
    let here = |location| Mark { location, label: "stopped here".into(), is_primary: true };
    let marks = stopped.at.iter().map(here).collect();
    let title = Level::WARNING.primary_title(printable(&stopped.reason));
    draw(&[Group::with_title(title).elements(snippet::of_marks(marks))])
}

fn assumptions(heading: &Heading) -> Option<String> {
    let assumed = |text| Level::NOTE.with_name("assumed").message(printable(text));
    let title =
        Level::NOTE.primary_title("there is no launch file, so part of the launch is made up");
    let help = "a finding may come from these guesses; replace them with `--arg` or a launch file";
    let group = Group::with_title(title)
        .elements(heading.assumptions.iter().map(String::as_str).map(assumed))
        .element(Level::HELP.message(help));
    (!heading.assumptions.is_empty()).then(|| draw(&[group]))
}

fn unreached(labels: &[Label]) -> Option<String> {
    let mut files: IndexMap<&str, IndexSet<u32>> = IndexMap::new();
    for Label { location, .. } in labels {
        files.entry(&location.file).or_default().insert(location.line);
    }
    let describe = |(file, mut lines): (&str, IndexSet<u32>)| {
        lines.sort_unstable();
        let listed: Vec<_> = lines.iter().take(MOST_UNREACHED).map(u32::to_string).collect();
        let rest = match lines.len() - listed.len() {
            0 => String::new(),
            more => format!(" and {more} more"),
        };
        format!("{}:{}{rest}", printable(file), listed.join(", "))
    };
    let places: Vec<_> = files.into_iter().map(describe).collect();
    let message = format!("no run reached some barriers or accesses on {}", places.join("; "));
    (!labels.is_empty()).then(|| draw(&[Group::with_title(Level::NOTE.primary_title(message))]))
}

/// What keeps a clean verdict from all schedules, or from any contents.
pub fn limit(extent: &Extent) -> Option<String> {
    let line = |at: &Location| format!("{}:{}", printable(&at.file), at.line);
    let untried = extent.untried.as_deref().map(|Label { location, label }| {
        format!("no search tries all that can come of {}, where {label}", line(location))
    });
    let reason = |Label { location, label }: &Label| format!("{label} on {}", line(location));
    let reasons = Vec::from_iter(extent.reasons.iter().map(reason));
    let sampled = (!reasons.is_empty())
        .then(|| format!("other schedules were not checked: {}", reasons.join("; ")));
    untried.or(sampled).or(extent.depends_on.as_deref().map(|Dependence { at, read }| {
        let (read, effect, at) = (line(read), &at.label, line(&at.location));
        format!("other contents were not checked: a value read on {read} {effect} on {at}")
    }))
}

/// The verdict, and what it covers.
pub fn summary(report: &Report) -> String {
    let runs = counted(report.schedules, "schedule");
    let known = report.notes.iter().filter(|note| note.is_in_baseline()).count();
    let covered = |found: String| match report.coverage {
        _ if report.stopped.is_some() => format!("{found} before the check stopped"),
        Coverage::All => format!("{found}, over all schedules"),
        Coverage::Sampled => format!("{found}, in a sample of {runs}"),
    };
    let verdict = match (report.verdict, report.coverage) {
        (Verdict::Inconclusive, _) => "inconclusive: stopped early, with no finding so far".into(),
        (Verdict::Clean, _) if known > 0 => covered("no new finding".into()),
        (Verdict::Clean, Coverage::All) => match report.extent.contents {
            Contents::Any => "clean under all schedules, for any contents of the buffers".into(),
            Contents::Given => "clean under all schedules, for this input".into(),
        },
        (Verdict::Clean, Coverage::Sampled) => {
            format!("clean in a sample of {runs}, which is not all of them")
        }
        (Verdict::Findings, _) => {
            let found = counted(report.findings.len() as u64, "finding");
            match report.all_findings().count() - report.findings.len() {
                0 => covered(found),
                effects => covered(format!("{found} with {}", counted(effects as u64, "effect"))),
            }
        }
    };
    let notes =
        (report.notes.len() > known).then(|| counted((report.notes.len() - known) as u64, "note"));
    match Vec::from_iter(
        notes.into_iter().chain((known > 0).then(|| format!("{known} in the baseline"))),
    ) {
        others if others.is_empty() => verdict,
        others => format!("{verdict} ({})", others.join(", ")),
    }
}
