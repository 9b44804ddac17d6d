//! Whether a change to a clean case does harm.
//!
//! No finding is not enough. A note that was not there before means that an idiom now stands in for
//! the order that was taken out, and atomics can lose their order with no race at all. So a change
//! must also add no note, and leave alone every buffer that the schedule could not affect.

use warpsift_ir::{Buffer, InputError, NoteClass, Program};
use warpsift_sim::{Coverage, Finding, Note, Options, Report, Search, Verdict};

use crate::{Case, render};

/// A case, and what checking it gave.
pub struct Baseline<'a> {
    pub case: &'a Case,
    pub report: Report,
    /// The buffers that it writes and that end the same under every schedule, and those bytes.
    settled: Vec<usize>,
    result: Vec<u8>,
    /// The classes of its notes. A report lists only a few of each, but all once they are denied.
    classes: Vec<NoteClass>,
    when_denied: Vec<Finding>,
}

#[derive(Clone, Debug)]
pub enum Harm {
    Finding(Box<Finding>),
    Note(Note),
    /// The contents of a buffer can differ.
    Result,
    /// The check stopped early, or met something that is not modelled.
    Undecided(String),
}

impl Harm {
    /// One word: the kind of finding, `note`, `changed-result` or `undecided`.
    pub fn kind(&self) -> &'static str {
        match self {
            Harm::Finding(finding) => finding.kind.name(),
            Harm::Note(_) => "note",
            Harm::Result => "changed-result",
            Harm::Undecided(_) => "undecided",
        }
    }

    pub fn finding(&self) -> Option<&Finding> {
        if let Harm::Finding(finding) = self { Some(finding) } else { None }
    }

    fn of_note(finding: Finding) -> Self {
        let place = |it: warpsift_sim::Participant| warpsift_sim::Label {
            location: it.location,
            label: it.label,
        };
        let places = finding.accesses.into_iter().map(place).collect();
        Harm::Note(Note { class: finding.idiom, message: finding.message, places, waived: None })
    }
}

impl std::fmt::Display for Harm {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let lines: Vec<u32> = match self {
            Harm::Finding(finding) => {
                write!(f, "{}: {}", finding.kind.name(), render::headline(finding))?;
                finding.accesses.iter().map(|it| it.location.line).collect()
            }
            Harm::Note(note) => {
                let class = note.class.map_or("allowed", NoteClass::name);
                write!(f, "a new note, {class}: {}", note.message)?;
                note.places.iter().map(|it| it.location.line).collect()
            }
            Harm::Result => return write!(f, "no finding, but the result can change"),
            Harm::Undecided(reason) => return write!(f, "undecided: {reason}"),
        };
        match lines[..] {
            [] => Ok(()),
            [first, second] if first != second => write!(f, ", lines {first} and {second}"),
            [first, ..] => write!(f, ", line {first}"),
        }
    }
}

pub fn on_one_schedule(options: &Options) -> Options {
    Options { search: Search::Schedules(1), ..options.clone() }
}

/// Most faults show in the first schedule, which spares the search.
pub fn check_briefly_first(case: &Case, options: &Options) -> Result<Report, InputError> {
    let brief = on_one_schedule(options);
    let report = case.clone().check(&brief).result?;
    let is_final = report.verdict != Verdict::Clean || report.coverage == Coverage::All;
    if is_final || options.search == brief.search {
        return Ok(report);
    }
    case.clone().check(options).result
}

fn denying(classes: &[NoteClass], options: &Options) -> Options {
    let mut options = Options { witnesses: false, ..on_one_schedule(options) };
    options.note_policy.allowed.retain(|class| !classes.contains(class));
    options.note_policy.denied.extend(classes);
    options
}

impl<'a> Baseline<'a> {
    pub fn new(case: &'a Case, options: &Options) -> Result<Self, InputError> {
        case.require_one_source()?;
        let mut checked = case.clone();
        let mut report = checked.check(&on_one_schedule(options)).result?;
        let (before, after) = (&case.job.buffers, &checked.job.buffers);
        let written: Vec<usize> =
            (0..before.len()).filter(|&index| before[index].bytes != after[index].bytes).collect();
        if report.coverage != Coverage::All && report.stopped.is_none() {
            let observed =
                if report.verdict == Verdict::Clean { written.clone() } else { Vec::new() };
            let searched = case.clone().check(&Options { observed, ..options.clone() }).result?;
            // A search that is stopped may not get as far as the first run did.
            if searched.findings.len() >= report.findings.len() || searched.stopped.is_none() {
                report = searched;
            }
        }
        let classes: Vec<NoteClass> = report.notes.iter().filter_map(|note| note.class).collect();
        let (settled, result, when_denied) = Default::default();
        let mut baseline = Baseline { case, report, settled, result, classes, when_denied };
        if baseline.is_clean() {
            baseline.settle(written, after);
        }
        if baseline.is_clean() && !baseline.classes.is_empty() {
            let denied = denying(&baseline.classes, options);
            baseline.when_denied = case.clone().check(&denied).result?.findings;
        }
        Ok(baseline)
    }

    pub fn is_clean(&self) -> bool {
        self.report.verdict == Verdict::Clean
    }

    fn settle(&mut self, written: Vec<usize>, after: &[Buffer]) {
        let outcomes = std::mem::take(&mut self.report.outcomes);
        let mut start = 0;
        for index in written {
            let bytes = &after[index].bytes;
            if outcomes.iter().all(|outcome| outcome[start..].starts_with(bytes)) {
                self.settled.push(index);
                self.result.extend(bytes);
            }
            start += bytes.len();
        }
    }

    /// Checks an edit of the case's program. If it is harmless, says under which schedules.
    pub fn compare(&self, program: Program, options: &Options) -> Result<Coverage, Harm> {
        let undecided = |error: InputError| Harm::Undecided(error.message);
        let mut case = self.case.with_program(program);
        // One finding is enough, so a large grid need not be finished.
        let observing = Options {
            observed: self.settled.clone(),
            leaves_early: true,
            most_witnesses: 1,
            // A token would be for the edited program, which `replay` cannot load.
            replays: false,
            ..options.clone()
        };
        let report = check_briefly_first(&case, &observing).map_err(undecided)?;
        if let Some(finding) = report.findings.into_iter().next() {
            return Err(Harm::Finding(Box::new(finding)));
        }
        if let Some(stopped) = report.stopped {
            return Err(Harm::Undecided(stopped.reason));
        }
        let is_new = |note: &Note| match note.class {
            Some(class) => !self.classes.contains(&class),
            None => !self.report.notes.iter().any(|old| lines_of(old).eq(lines_of(note))),
        };
        if let Some(note) = report.notes.into_iter().find(is_new) {
            return Err(Harm::Note(note));
        }
        if report.outcomes.iter().any(|outcome| *outcome != self.result) {
            return Err(Harm::Result);
        }
        if !self.classes.is_empty() {
            let denied = case.check(&denying(&self.classes, options)).result.map_err(undecided)?;
            let is_new = |new: &Finding| !self.when_denied.iter().any(|old| is_alike(old, new));
            if let Some(finding) = denied.findings.into_iter().find(is_new) {
                return Err(Harm::of_note(finding));
            }
        }
        Ok(if self.report.coverage == Coverage::All { report.coverage } else { Coverage::Sampled })
    }
}

fn lines_of(note: &Note) -> impl Iterator<Item = (&str, u32)> {
    note.places.iter().map(|place| (place.location.file.as_str(), place.location.line))
}

fn is_alike(a: &Finding, b: &Finding) -> bool {
    let lines = |finding: &Finding| {
        std::collections::BTreeSet::from_iter(finding.accesses.iter().map(|it| it.location.line))
    };
    a.kind == b.kind && lines(a) == lines(b)
}
