//! The launches of a whole program, reported as they come.
//!
//! A kernel in a loop repeats its findings and its notes, so each is shown once. Clean launches are
//! only counted. Running the program and checking its launches is the caller's job.

mod runner;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::num::{NonZeroU32, ParseIntError};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use warpsift_device::Checked;
use warpsift_ir::{InputError, NoteClass, Scope, counted};
use warpsift_sim::{Coverage, Finding, Kind, Note, Options, Report, Verdict};

pub use self::runner::SessionRunner;
use super::flags::{Format, OutputFlags, RecordFlag, SearchFlags, TargetFlags};
use super::printer::Printer;
use super::tally::Tally;
use super::{Status, print_to_stderr};
use crate::baseline::Recorder;
use crate::render::{self, Record};
use crate::{Case, Heading, Outcome};

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct SessionFlags {
    /// Write each launch that has a new finding as a folder in DIR, for `warpsift check`
    #[arg(long, value_name = "DIR")]
    pub save_launch: Option<PathBuf>,
    /// Save the clean launches too
    #[arg(long)]
    pub save_clean: bool,
    /// How many configurations of a Triton autotuner are checked for each key, or `all`
    #[arg(long, value_name = "N", default_value = "4", value_parser = parse_count)]
    pub autotune: u32,
    #[command(flatten)]
    pub target: TargetFlags,
    #[command(flatten)]
    pub search: SearchFlags,
    #[command(flatten)]
    pub record: RecordFlag,
    #[command(flatten)]
    pub output: OutputFlags,
}

fn parse_count(text: &str) -> Result<u32, ParseIntError> {
    if text == "all" { Ok(u32::MAX) } else { text.parse().map(NonZeroU32::get) }
}

/// A program has many kernels, so each gets this fraction of the search that `check` gives one.
const SEARCHES_PER_BUDGET: u64 = 16;

type Line = (String, u32);
pub type Shared = Arc<Mutex<Session>>;

/// A report, for a caller that shows it itself.
pub struct Reported {
    pub outcome: Outcome,
    /// The launch with its buffers as they were before it ran.
    pub before: Option<Case>,
    /// What is new in it, which may be nothing.
    pub text: String,
    pub is_of_launch: bool,
}

pub struct Session {
    /// What its launches are checked under.
    pub options: Options,
    pub launch_time_limit: Option<Duration>,
    autotune: u32,
    /// A framework has used the hooks.
    pub is_python: bool,
    /// With `Some`, reports are put here and not on stderr.
    pub kept: Option<Vec<Reported>>,
    /// Why the last launch could not be checked.
    failure: Option<InputError>,
    pub tally: Tally,
    program: String,
    settings: Vec<(String, String)>,
    saves_clean: bool,
    folder: Option<PathBuf>,
    replay_flags: Vec<String>,
    format: Format,
    /// `None` when text on stderr is all that was asked for.
    printer: Option<Printer>,
    recorder: Option<Recorder>,
    /// By id, effects too: how far apart its threads were, and the help that it was shown with.
    seen: HashMap<String, (Option<Scope>, Option<String>)>,
    /// Each note's class, and its files and lines.
    noted: HashSet<(Option<NoteClass>, BTreeSet<Line>)>,
    warnings: HashSet<String>,
    causes: u64,
    in_baseline: HashSet<String>,
    /// Of each launch, with whether its verdict is from a sample of schedules.
    statuses: Vec<(Status, bool)>,
    worst: Status,
}

impl Session {
    /// `program` is as the user named it.
    pub fn new(program: &str, flags: &SessionFlags, options: Options) -> Result<Self, InputError> {
        let OutputFlags { format, output } = &flags.output;
        let is_printed = *format != Format::Text || output.is_some();
        let budget = options.budget / SEARCHES_PER_BUDGET;
        let printer = Printer::new(*format, flags.output.open()?);
        Ok(Session {
            options: Options { budget, ..flags.record.apply(options) },
            launch_time_limit: None,
            autotune: flags.autotune,
            is_python: false,
            kept: None,
            failure: None,
            tally: Tally::default(),
            program: program.to_owned(),
            settings: flags.target.settings.clone(),
            saves_clean: flags.save_clean,
            folder: flags.save_launch.clone(),
            replay_flags: flags.search.for_replay(),
            format: *format,
            printer: is_printed.then_some(printer),
            recorder: flags.record.recorder()?,
            seen: HashMap::new(),
            noted: HashSet::new(),
            warnings: HashSet::new(),
            causes: 0,
            in_baseline: HashSet::new(),
            statuses: Vec::new(),
            worst: Status::Clean,
        })
    }

    /// Says it once.
    fn warn(&mut self, message: &str) {
        if self.warnings.insert(message.to_owned()) {
            print_to_stderr(&format!("warpsift: warning: {}\n", render::printable(message)));
        }
    }

    fn report(&mut self, checked: Checked) -> Result<(), InputError> {
        let Checked { name, file, kernels, elapsed, mut result, revised, before } = checked;
        let has_findings = result.as_ref().is_ok_and(|report| !report.findings.is_empty());
        if self.folder.is_some() && !name.is_empty() && has_findings && before.is_none() {
            self.warn(
                "overlapping kernels of several sources or devices cannot be saved as one launch",
            );
        }
        let heading = Heading { name, ..Heading::of_file(file.as_ref().unwrap_or(&self.program)) };
        let settings = self.settings.clone();
        let before = before.map(|job| Case { settings, ..Case::new(heading.clone(), job) });
        match &mut result {
            Ok(report) => {
                report.findings.iter_mut().for_each(quote_sources);
                self.tally.add(&kernels, elapsed);
            }
            Err(error) => self.failure = Some(error.clone()),
        }
        let outcome = Outcome { heading, result };
        self.revise(&outcome, revised);
        let text = self.add(&outcome, before.as_ref(), kernels.len())?;
        match &mut self.kept {
            Some(kept) => {
                kept.push(Reported { outcome, before, text, is_of_launch: !kernels.is_empty() })
            }
            None if text.is_empty() => {}
            None => print_to_stderr(&format!("{text}\n")),
        }
        Ok(())
    }

    /// Counts launches that were checked together, or none. Returns the text of what is new.
    fn add(
        &mut self,
        outcome: &Outcome,
        before: Option<&Case>,
        launches: usize,
    ) -> Result<String, InputError> {
        let (status, is_sampled) = match &outcome.result {
            Ok(report) => (report.verdict.into(), report.coverage == Coverage::Sampled),
            Err(_) => (Status::Error, false),
        };
        self.statuses.extend(std::iter::repeat_n((status, is_sampled), launches));
        self.worst = self.worst.max(status);
        self.recorder.iter_mut().for_each(|it| it.add(outcome.result.as_ref().ok()));
        let known = outcome.result.iter().flat_map(|it| &it.notes).filter(|it| it.is_in_baseline());
        self.in_baseline.extend(known.filter_map(|note| Some(note.waived.as_ref()?.id.clone())));
        let news = self.news(outcome);
        let is_new_fault =
            news.as_ref().is_some_and(|it| !it.result.as_ref().is_ok_and(has_only_notes));
        let saved = before.filter(|_| is_new_fault || self.saves_clean);
        let saved = saved.map(|case| self.save(case)).transpose()?.flatten();
        let text = match (&news, saved) {
            (None, _) => String::new(),
            (Some(Outcome { result: Ok(report), .. }), _) if !is_new_fault => {
                Vec::from_iter(report.notes.iter().map(render::note)).join("\n")
            }
            (Some(news), None) => render::outcome(&without_replay(news), &[]),
            (Some(news), Some(file)) => {
                let heading = Heading { file, flags: Vec::new(), ..news.heading.clone() };
                render::outcome(&Outcome { heading, ..news.clone() }, &self.replay_flags)
            }
        };
        let is_listed = self.format == Format::Json && launches > 0;
        let printed = if is_listed { Some(outcome) } else { news.as_ref() };
        if let Some((printer, printed)) = self.printer.as_mut().zip(printed) {
            printer.print(Record::from(printed), || text.clone())?;
        }
        Ok(text)
    }

    /// Counts so many launches, which were clean alone, by an outcome that they have together.
    fn revise(&mut self, outcome: &Outcome, launches: usize) {
        let Ok(report) = &outcome.result else { return };
        let worse = (report.verdict.into(), report.coverage == Coverage::Sampled);
        let clean =
            self.statuses.iter_mut().rev().filter(|it| it.0 == Status::Clean && **it != worse);
        clean.take(launches).for_each(|status| *status = worse);
    }

    /// The outcome with only what has not been seen before, unless that leaves nothing to say.
    fn news(&mut self, outcome: &Outcome) -> Option<Outcome> {
        let mut news = outcome.clone();
        if let Ok(report) = &mut news.result {
            report.findings.retain(|finding| self.is_new(finding));
            report.notes.retain(|note| self.is_new_note(note));
            report.unreached.clear();
            if has_only_notes(report) && report.notes.is_empty() {
                return None;
            }
        }
        Some(news)
    }

    fn is_new_note(&mut self, note: &Note) -> bool {
        let lines = note.places.iter().map(|it| (it.location.file.clone(), it.location.line));
        !note.is_in_baseline() && self.noted.insert((note.class, lines.collect()))
    }

    /// One that comes back between threads further apart is shown again if it needs another cure.
    fn is_new(&mut self, finding: &Finding) -> bool {
        let id = |it: &Finding| match it.id.is_empty() {
            // Two calls in a loop race on another buffer each time.
            true if it.kind == Kind::Race && !it.related.is_empty() => format!("{:?}", it.related),
            true => it.message.clone(),
            false => it.id.clone(),
        };
        let now = (finding.clues.distance, finding.help.clone());
        let before = self.seen.get(&id(finding));
        let is_new = before.is_none_or(|before| now.0 > before.0 && now.1 != before.1);
        self.causes += u64::from(before.is_none());
        if is_new {
            let entry = |it: &Finding| (id(it), (it.clues.distance, now.1.clone()));
            self.seen.extend(finding.with_effects().map(entry));
        }
        is_new
    }

    /// Returns its launch file, if there is a folder for those.
    fn save(&self, case: &Case) -> Result<Option<String>, InputError> {
        let Some(folder) = &self.folder else { return Ok(None) };
        let mut free = (1u64..).map(|number| folder.join(format!("launch-{number}")));
        let own = free.find(|path| !path.exists()).expect("the numbers outlast any folder");
        case.save(&own, false).map(|()| Some(own.join("launch.toml").display().to_string()))
    }

    pub fn has_launches(&self) -> bool {
        !self.statuses.is_empty()
    }

    pub fn status(&self) -> Status {
        self.worst
    }

    /// One line that counts the launches by their verdict.
    pub fn summary(&self) -> String {
        let is_from_a_launch = self.statuses.iter().any(|&(status, _)| status == self.worst);
        let rest = match self.worst {
            Status::Findings if !is_from_a_launch => "; the program's other calls have findings",
            Status::Error | Status::Inconclusive if !is_from_a_launch => "; the run is incomplete",
            _ => "",
        };
        let total = match self.statuses.len() {
            0 => {
                return format!("warpsift: no launch was checked{rest}\n");
            }
            1 => "1 launch".to_owned(),
            count => format!("{count} launches"),
        };
        let found = format!("with {}", counted(self.causes, "distinct finding"));
        let word = |&(status, is_sampled): &(Status, bool)| match status {
            Status::Clean if is_sampled => "clean in a sample of schedules",
            Status::Clean => "clean under all schedules",
            Status::Inconclusive => "inconclusive",
            Status::Findings => &found,
            Status::Error => "not checked",
        };
        let mut statuses = self.statuses.clone();
        statuses.sort_unstable();
        let groups = statuses.chunk_by(|one, other| word(one) == word(other));
        let parts = Vec::from_iter(groups.map(|all| format!("{} {}", all.len(), word(&all[0]))));
        let known = match self.in_baseline.len() {
            0 => String::new(),
            count => format!(", apart from {} in the baseline", counted(count as u64, "finding")),
        };
        format!("warpsift: {total}: {}{known}{rest}\n", parts.join(", "))
    }

    /// The program ended badly, so its findings may not be all.
    pub fn mark_incomplete(&mut self) {
        self.recorder.iter_mut().for_each(|recorder| recorder.add(None));
    }

    /// Completes the report that `--format` and `--output` ask for.
    pub fn finish(&mut self) -> Result<Status, InputError> {
        self.printer.take().map(Printer::finish).transpose()?;
        print_to_stderr(
            &self.recorder.take().map(Recorder::write).transpose()?.unwrap_or_default(),
        );
        Ok(self.status())
    }
}

fn has_only_notes(report: &Report) -> bool {
    report.findings.is_empty() && report.verdict != Verdict::Inconclusive
}

/// For a launch that is in no file, which `warpsift replay` would need.
pub fn without_replay(outcome: &Outcome) -> Outcome {
    let mut outcome = outcome.clone();
    outcome.result.iter_mut().flat_map(|it| &mut it.findings).for_each(Finding::drop_tokens);
    outcome
}

/// Gives each of a finding's places in the host's code the text of its file.
fn quote_sources(finding: &mut Finding) {
    let accesses = finding.accesses.iter_mut().map(|access| &mut access.location);
    let places = accesses.chain(finding.related.iter_mut().map(|label| &mut label.location));
    for place in places.filter(|place| place.text.is_none() && place.column == 0) {
        place.text = crate::Input::open(place.file.as_ref()).ok().map(|input| input.text);
    }
}
