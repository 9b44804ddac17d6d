//! `warpsift litmus`.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use warpsift_ir::InputError;
use warpsift_models::cat::library;
use warpsift_models::litmus::{Coverage, Question, Test};
use warpsift_models::targets;
use warpsift_readers::Input;
use warpsift_readers::launch::load_target;
use warpsift_sim::Options;

use super::flags::{Format, OutputFlags, Shard, TargetFlags, protect};
use super::page::PageFlag;
use super::{Status, print_to_stderr};
use crate::html::{self, Section};
use crate::litmus::{self, Failure, Judge, Record, Request, Ruling};
use crate::{Loader, files, in_order, render};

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
    /// Answer for every Nth file from the Ith
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    #[command(flatten)]
    target: TargetFlags,
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    page: PageFlag,
}

/// A test, or one case of a scenario.
struct Subject {
    case: String,
    test: Test,
    default_model: &'static str,
}

/// What one file gives.
#[derive(Default)]
struct Page {
    report: String,
    warnings: String,
    errors: Vec<InputError>,
    status: Status,
    sections: Vec<Section>,
}

struct Session<'a> {
    arguments: &'a Arguments,
    /// Those that were named.
    judges: Vec<Judge>,
    /// Each built-in model, read when a test first needs it.
    defaults: Vec<OnceLock<Result<Judge, InputError>>>,
}

pub fn run(arguments: Arguments) -> Result<Status, InputError> {
    let inputs = [&arguments.files[..], &arguments.models].concat();
    arguments.output.protect(&inputs)?;
    arguments.page.protect(&inputs, &arguments.output)?;
    protect(arguments.svg.as_deref(), &inputs)?;
    if arguments.output.format == Format::Sarif {
        return Err(InputError::new("a litmus test has no findings for SARIF; use text or json"));
    }
    let session = Session::new(&arguments)?;
    let is_ours = |position| arguments.shard.is_none_or(|shard| shard.holds(position));
    let files = arguments.files.iter().enumerate().filter(|&(position, _)| is_ours(position));
    let jobs = arguments.jobs.or_else(|| std::thread::available_parallelism().ok());
    let options =
        Options { jobs: jobs.map_or(1, NonZeroUsize::get).min(256), ..Options::default() };
    let (mut output, mut status) = (arguments.output.open(), Status::Clean);
    let mut sections = Vec::new();
    let work = |(_, file): (usize, &String), _: &Options| (file.clone(), session.page(file));
    in_order(files.collect(), &options, work, |(file, page)| {
        status = status.max(page.status);
        sections.extend(page.sections);
        sections.extend(page.errors.iter().map(|error| Section::of_text(&render::error(error))));
        print_to_stderr(&page.warnings);
        output.write(&page.report)?;
        page.errors.iter().try_for_each(|error| match arguments.output.format {
            Format::Text => output.write_error(&render::error(error)),
            _ => output.write_json(&Failure {
                file: &file,
                verdict: "error",
                message: error.to_string(),
            }),
        })
    })?;
    output.finish()?;
    arguments.page.write(|| html::Page::new("warpsift litmus", sections)).map(|()| status)
}

impl<'a> Session<'a> {
    fn new(arguments: &'a Arguments) -> Result<Self, InputError> {
        let mut judges: Vec<_> =
            arguments.models.iter().map(|name| Judge::named(name)).collect::<Result<_, _>>()?;
        if arguments.machine {
            judges.push(machine(&arguments.target)?);
        }
        if arguments.svg.is_some() && arguments.files.len().max(judges.len()) > 1 {
            return Err(one_picture());
        }
        Ok(Session {
            arguments,
            judges,
            defaults: library::MODELS.iter().map(|_| Default::default()).collect(),
        })
    }

    fn page(&self, file: &str) -> Page {
        let mut page = Page::default();
        let subjects = match subjects(file, &self.arguments.target.loader()) {
            subjects if subjects.len() > 1 && self.arguments.svg.is_some() => {
                vec![Err(one_picture())]
            }
            subjects => subjects,
        };
        for subject in subjects {
            if let Err(error) = subject.and_then(|subject| self.report(file, &subject, &mut page)) {
                page.errors.push(error);
                page.status = Status::Error;
            }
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
        let usual = if test.condition.is_some() { Question::Condition } else { Question::RaceFree };
        let request = Request {
            question: arguments.question.unwrap_or(usual),
            lists_outcomes: arguments.question.is_none(),
            explains: is_text && judges.len() == 1
                || arguments.svg.is_some()
                || arguments.page.is_given(),
        };
        let rulings: Vec<_> =
            judges.iter().map(|judge| judge.rule(test, request)).collect::<Result<_, _>>()?;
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
        if !rulings.iter().all(is_complete) {
            page.status = page.status.max(Status::Inconclusive);
        }
        let warnings = test.warnings.iter().filter(|_| is_text);
        page.warnings.extend(
            warnings.map(|it| format!("warning: {}\n", render::printable(&it.to_string()))),
        );
        let Some((path, ruling)) = arguments.svg.as_ref().zip(rulings.first()) else {
            return Ok(());
        };
        let execution = ruling.execution().ok_or_else(|| {
            InputError::new("no single execution explains this answer, so there is nothing to draw")
        })?;
        files::write_atomically(path, litmus::svg(test, ruling.question, execution).as_bytes())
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

fn is_complete(ruling: &Ruling) -> bool {
    let listed = ruling.outcomes.iter().map(|outcomes| outcomes.coverage);
    listed.chain([ruling.answer.coverage]).all(|coverage| coverage == Coverage::All)
}

fn one_picture() -> InputError {
    InputError::new("`--svg` draws one execution")
        .with_help("give one file and one model, and pick a scenario's case with `--set`")
}

fn subjects(file: &str, loader: &Loader) -> Vec<Result<Subject, InputError>> {
    if !file.ends_with(".sift") && warpsift_scenarios::find(file).is_none() {
        let test = Input::open(file.as_ref()).and_then(|input| litmus::read(&input));
        let subject =
            |test: Test| Subject { case: String::new(), default_model: test.dialect.model(), test };
        return vec![test.map(subject)];
    }
    let lifted = |case: crate::Case| {
        let name = Path::new(file).file_stem().unwrap_or_default().to_string_lossy();
        let default_model = library::model_for(&case.job.target);
        Ok(Subject {
            test: litmus::lift(&case.job, &name)?,
            case: case.heading.name,
            default_model,
        })
    };
    loader
        .load(file)
        .map_or_else(|error| vec![Err(error)], |cases| cases.into_iter().map(lifted).collect())
}
