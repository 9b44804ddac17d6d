//! `warpsift litmus`.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde::{Deserialize, Serialize};
use warpsift_ir::InputError;
use warpsift_models::cat::library;
use warpsift_models::litmus::Question;
use warpsift_models::targets;
use warpsift_readers::Input;
use warpsift_readers::launch::load_target;
use warpsift_sim::{Monitor, Options};

use super::flags::{Format, OutputFlags, Shard, TargetFlags, parse_seconds};
use super::output::check_beside;
use super::page::{PageFlag, title};
use super::shards::{Command, Share};
use super::watch::Watch;
use super::{Output, Status, print_to_stderr};
use crate::html::{self, Section};
use crate::litmus::{self, Failure, Judge, Record, Request, Ruling, Subject};
use crate::{Loader, Pending, files, in_order, render};

/// The target of `--machine` when none is given: the first that has every scope.
const MACHINE_TARGET: &str = "sm_90";

/// List what a small program can do under a memory model, and say why
#[derive(clap::Args)]
pub struct Arguments {
    /// Litmus tests in the PTX, Vulkan or OpenCL dialect, or small scenarios
    #[arg(required = true, value_name = "FILE")]
    files: Vec<String>,
    /// ptx, ptx-v6.0, ptx-v7.5, vulkan, vulkan-nochains, opencl, amdgpu, sc, or your own; several
    /// give a table of where they differ [default: the dialect's]
    #[arg(long = "model", value_name = "NAME|FILE.cat")]
    models: Vec<String>,
    /// Answer only this, and list no outcomes [default: condition; race-free if there is none]
    #[arg(long, value_parser = PossibleValuesParser::new(Question::NAMED.map(|(name, _)| name))
        .try_map(|name| Question::named(&name).ok_or("no such question")))]
    question: Option<Question>,
    /// Run a PTX test through every schedule of the machine that checks kernels
    #[arg(long)]
    machine: bool,
    /// Draw the execution that explains the answer, for one test and one model
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
    /// Threads to use; the report does not depend on it [default: all cores]
    #[arg(long, short, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Stop after this long; what is still open is then unknown
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    time_limit: Option<Duration>,
    /// Answer for every Nth test from the Ith, and write JSON for `warpsift merge`
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    #[command(flatten)]
    target: TargetFlags,
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    page: PageFlag,
}

/// What one test gives.
#[derive(Default)]
struct Page {
    report: String,
    verdict: Verdict,
    sections: Vec<Section>,
}

/// What is printed about a test besides its report.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Verdict {
    pub status: Status,
    warnings: String,
    error: String,
}

impl Verdict {
    pub fn print(
        &self,
        report: &str,
        format: Format,
        output: &mut Output,
    ) -> Result<(), InputError> {
        print_to_stderr(&self.warnings);
        output.write(report)?;
        match format {
            Format::Text => output.write_error(&self.error),
            _ => output.write(&self.error),
        }
    }
}

struct Session<'a> {
    arguments: &'a Arguments,
    monitor: Arc<Monitor>,
    /// Those that were named.
    judges: Vec<Judge>,
    /// Each built-in model, read when a test first needs it.
    defaults: Vec<OnceLock<Result<Judge, InputError>>>,
}

pub fn run(arguments: Arguments) -> Result<Status, InputError> {
    let inputs = [&arguments.files[..], &arguments.models].concat();
    arguments.page.check(&arguments.output)?;
    let others =
        [("--output", arguments.output.output.as_deref()), ("--html", arguments.page.path())];
    check_beside("--svg", arguments.svg.as_deref(), &others)?;
    arguments.output.format.refuse_sarif("litmus")?;
    let jobs = arguments.jobs.or_else(|| std::thread::available_parallelism().ok());
    let options =
        Options { jobs: jobs.map_or(1, NonZeroUsize::get).min(256), ..Options::default() };
    let _watch = Watch::start(&options.monitor, arguments.time_limit);
    let (loader, format) = (arguments.target.loader(), arguments.output.format);
    let mut tests: Vec<_> =
        arguments.files.iter().flat_map(|file| list(file, &loader)).enumerate().collect();
    let session = Session::new(&arguments, tests.len(), options.monitor.clone())?;
    let run = (&inputs, arguments.question, arguments.machine, format);
    let share = arguments
        .shard
        .map(|it| Share::new(Command::Litmus, (&inputs, &loader), run, it, tests.len(), format));
    tests.retain(|(position, _)| arguments.shard.is_none_or(|shard| shard.holds(*position)));
    let (mut output, mut status) = (arguments.output.open()?, Status::Clean);
    let mut sections = Vec::new();
    let work = |(position, (file, case)), _: &Options| (position, session.page(file, case));
    in_order(tests, &options, work, |(position, page): (usize, Page)| {
        status = status.max(page.verdict.status);
        sections.extend(page.sections);
        match &share {
            Some(share) => output.write_json(&share.piece(position, page.verdict, page.report)),
            None => page.verdict.print(&page.report, format, &mut output),
        }
    })?;
    output.finish()?;
    let page = || html::Page::new(&title("litmus", &arguments.files), sections);
    arguments.page.write(page).map(|()| status)
}

impl<'a> Session<'a> {
    fn new(
        arguments: &'a Arguments,
        tests: usize,
        monitor: Arc<Monitor>,
    ) -> Result<Self, InputError> {
        let mut judges: Vec<_> =
            arguments.models.iter().map(|name| Judge::named(name)).collect::<Result<_, _>>()?;
        if arguments.machine {
            judges.push(machine(&arguments.target)?);
        }
        if arguments.svg.is_some() && tests.max(judges.len()) > 1 {
            return Err(one_picture());
        }
        Ok(Session {
            arguments,
            judges,
            monitor,
            defaults: library::MODELS.iter().map(|_| Default::default()).collect(),
        })
    }

    fn page(&self, file: &str, case: Option<Pending>) -> Page {
        let mut page = Page::default();
        let reported = subject(file, case).and_then(|it| self.report(file, &it, &mut page));
        if let Err(error) = reported {
            let text = render::error(&error);
            page.sections.push(Section::of_text(&text));
            page.verdict.status = Status::Error;
            let failure = Failure { file, verdict: "error", message: error.to_string() };
            page.verdict.error = match self.arguments.output.format {
                Format::Text => text,
                _ => render::json_line(&failure),
            };
        }
        page
    }

    fn judges_of(&self, subject: &Subject) -> Result<Vec<&Judge>, InputError> {
        let mut defaults = library::MODELS.iter().zip(&self.defaults);
        match defaults
            .find(|((name, _), _)| self.judges.is_empty() && *name == subject.default_model)
        {
            Some(((name, _), judge)) => {
                Ok(vec![judge.get_or_init(|| Judge::named(name)).as_ref().map_err(Clone::clone)?])
            }
            None => Ok(self.judges.iter().collect()),
        }
    }

    fn report(&self, file: &str, subject: &Subject, page: &mut Page) -> Result<(), InputError> {
        let (arguments, test) = (self.arguments, &subject.test);
        let (judges, is_text) = (self.judges_of(subject)?, arguments.output.format == Format::Text);
        let request = Request {
            question: arguments.question.unwrap_or(subject.usual_question()),
            lists_outcomes: arguments.question.is_none(),
            explains: is_text && judges.len() == 1
                || arguments.svg.is_some()
                || arguments.page.is_given(),
        };
        let rulings: Vec<_> = judges
            .iter()
            .map(|judge| judge.rule(test, request, &self.monitor))
            .collect::<Result<_, _>>()?;
        let heading = [file, &subject.case].join(" ");
        page.report += &match &rulings[..] {
            [only] if is_text => litmus::describe(heading.trim_end(), test, only) + "\n",
            _ if is_text => litmus::comparison(heading.trim_end(), test, &rulings) + "\n",
            _ => rulings
                .iter()
                .map(|it| render::json_line(&Record::new(file, &subject.case, test, it)))
                .collect(),
        };
        if arguments.page.is_given() {
            let section = |ruling| Section::of_litmus(heading.trim_end(), test, ruling);
            page.sections.extend(rulings.iter().map(section));
        }
        if !rulings.iter().all(Ruling::is_complete) {
            page.verdict.status = Status::Inconclusive;
        }
        let warnings = test.warnings.iter().filter(|_| is_text);
        page.verdict.warnings.extend(
            warnings.map(|it| format!("warning: {}\n", render::printable(&it.to_string()))),
        );
        let Some((path, ruling)) = arguments.svg.as_ref().zip(rulings.first()) else {
            return Ok(());
        };
        let execution = ruling.execution().ok_or_else(|| {
            InputError::new("no single execution explains this answer, so there is nothing to draw")
        })?;
        let drawing = litmus::svg(test, ruling.question, execution);
        files::write(path, files::Kind::Report, drawing.as_bytes())
    }
}

fn machine(flags: &TargetFlags) -> Result<Judge, InputError> {
    let mut target = match &flags.targets[..] {
        [] => targets::named(MACHINE_TARGET)?,
        [name] => load_target(name, Path::new(""))?,
        _ => return Err(InputError::new("`--machine` takes one `--target`")),
    };
    flags.settings.iter().try_for_each(|(key, value)| targets::set(&mut target, key, value))?;
    Ok(Judge::Machine(target.into()))
}

fn one_picture() -> InputError {
    InputError::new("`--svg` draws one execution")
        .with_help("give one file and one model, and pick a scenario's case with `--set`")
}

/// A litmus file is one test, and a scenario has one for each case.
fn list<'a>(file: &'a str, loader: &Loader) -> Vec<(&'a str, Option<Pending>)> {
    match crate::load::is_scenario(file) {
        true => loader.list(file).into_iter().map(|case| (file, Some(case))).collect(),
        false => vec![(file, None)],
    }
}

fn subject(file: &str, case: Option<Pending>) -> Result<Subject, InputError> {
    match case {
        Some(pending) => Subject::of_case(pending.read()?),
        None => Subject::of_text(&Input::open(file.as_ref())?),
    }
}
