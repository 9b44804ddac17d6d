//! The launches of a whole program, reported as they come.
//!
//! A kernel in a loop repeats its findings and its notes, so each is shown once. Clean launches are
//! only counted. Running the program and checking its launches is the caller's job.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::PathBuf;

use warpsift_ir::{InputError, NoteClass, Scope};
use warpsift_readers::launch::counted;
use warpsift_sim::{Coverage, Finding, Note, Report, Verdict};

use super::flags::{Format, OutputFlags, RecordFlag, SearchFlags, TargetFlags};
use super::printer::Printer;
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
    #[command(flatten)]
    pub target: TargetFlags,
    #[command(flatten)]
    pub search: SearchFlags,
    #[command(flatten)]
    pub record: RecordFlag,
    #[command(flatten)]
    pub output: OutputFlags,
}

type Line = (String, u32);

pub struct Session {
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
    causes: u64,
    in_baseline: HashSet<String>,
    /// Of each launch, with whether its verdict is from a sample of schedules.
    statuses: Vec<(Status, bool)>,
    worst: Status,
}

impl Session {
    pub fn new(flags: &SessionFlags) -> Result<Self, InputError> {
        let OutputFlags { format, output } = &flags.output;
        let is_printed = *format != Format::Text || output.is_some();
        let printer = Printer::new(*format, flags.output.open()?);
        Ok(Session {
            folder: flags.save_launch.clone(),
            replay_flags: flags.search.for_replay(),
            format: *format,
            printer: is_printed.then_some(printer),
            recorder: flags.record.recorder()?,
            seen: HashMap::new(),
            noted: HashSet::new(),
            causes: 0,
            in_baseline: HashSet::new(),
            statuses: Vec::new(),
            worst: Status::Clean,
        })
    }

    /// Counts a launch, and returns the text of what is new in it, which is empty if nothing is.
    /// `before` is the launch with its buffers as they were before it ran.
    pub fn add(&mut self, outcome: &Outcome, before: Option<&Case>) -> Result<String, InputError> {
        self.add_several(outcome, before, 1)
    }

    /// As [`Self::add`], for launches that were checked together, or for none.
    pub fn add_several(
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
        let text = match &news {
            Some(Outcome { result: Ok(report), .. }) if has_only_notes(report) => {
                Vec::from_iter(report.notes.iter().map(render::note)).join("\n")
            }
            Some(news) => self.save_and_render(news, before)?,
            None => String::new(),
        };
        let is_listed = self.format == Format::Json && launches > 0;
        let printed = if is_listed { Some(outcome) } else { news.as_ref() };
        if let Some((printer, printed)) = self.printer.as_mut().zip(printed) {
            printer.print(Record::from(printed), || text.clone())?;
        }
        Ok(text)
    }

    /// Counts so many launches, which were clean alone, by an outcome that they have together.
    pub fn revise(&mut self, outcome: &Outcome, launches: usize) {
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
        let id = |it: &Finding| if it.id.is_empty() { it.message.clone() } else { it.id.clone() };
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

    fn save_and_render(&self, news: &Outcome, before: Option<&Case>) -> Result<String, InputError> {
        let Some((folder, case)) = self.folder.as_ref().zip(before) else {
            return Ok(render::outcome(&without_replay(news), &[]));
        };
        let mut free = (1u64..).map(|number| folder.join(format!("launch-{number}")));
        let own = free.find(|path| !path.exists()).expect("the numbers outlast any folder");
        case.save(&own, false)?;
        let file = own.join("launch.toml").display().to_string();
        let heading = Heading { file, flags: Vec::new(), ..news.heading.clone() };
        Ok(render::outcome(&Outcome { heading, result: news.result.clone() }, &self.replay_flags))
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
    for finding in outcome.result.iter_mut().flat_map(|report| &mut report.findings) {
        finding.replay.clear();
        finding.effects.iter_mut().for_each(|effect| effect.replay.clear());
    }
    outcome
}
