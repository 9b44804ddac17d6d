//! `warpsift check`.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use warpsift_ir::InputError;
use warpsift_readers::launch::buffer_files;
use warpsift_sim::timeline::Replay;
use warpsift_sim::{Options, Report, ShardResult};

use super::flags::{Format, InputFlags, OutputFlags, RecordFlag, SearchFlags, Shard};
use super::page::{PageFlag, title};
use super::printer::Printer;
use super::shards::{Command, Share};
use super::{Status, print_to_stderr, reading};
use crate::baseline::Recorder;
use crate::html::Page;
use crate::render::{self, Record};
use crate::{Case, Heading, Outcome, Pending, files, in_order};

/// Find what can go wrong: races, stale values, deadlocks and bad accesses
#[derive(clap::Args)]
pub struct Arguments {
    /// Launch files, scenarios, PTX, LLVM IR, CUDA or HIP sources, names from `warpsift scenarios`,
    /// or - for PTX or LLVM IR on stdin
    #[arg(required = true, value_name = "FILE")]
    files: Vec<String>,
    #[command(flatten)]
    input: InputFlags,
    #[command(flatten)]
    search: SearchFlags,
    #[command(flatten)]
    record: RecordFlag,
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    page: PageFlag,
    /// Check every Nth case from the Ith, and write JSON for `warpsift merge`
    ///
    /// With --schedules and fewer than N cases, each shard runs its share of every case's
    /// schedules instead.
    #[arg(long, value_name = "I/N", conflicts_with = "write_baseline")]
    shard: Option<Shard>,
    /// Check every CTA of a large grid in full, even once some have shown a fault
    #[arg(long)]
    whole_grid: bool,
    #[command(flatten)]
    folders: Folders,
}

#[derive(clap::Args, Default)]
struct Folders {
    /// Write each final buffer as DIR/NAME.npy
    #[arg(long, value_name = "DIR")]
    save: Option<PathBuf>,
    /// Write the code, the inputs and a launch file that reproduce the check
    #[arg(long, value_name = "DIR")]
    save_launch: Option<PathBuf>,
    /// Let --save and --save-launch overwrite files
    #[arg(long)]
    force: bool,
}

impl Folders {
    /// Each of several cases has a folder of its own.
    fn of_case(&self, position: usize, total: usize) -> Folders {
        let own = |folder: &PathBuf| match total {
            1 => folder.clone(),
            _ => folder.join(format!("case-{}", position + 1)),
        };
        Folders {
            save: self.save.as_ref().map(own),
            save_launch: self.save_launch.as_ref().map(own),
            force: self.force,
        }
    }
}

pub fn run(arguments: Arguments) -> Result<Status, InputError> {
    arguments.page.check(&arguments.output)?;
    let mut page = Page::new(&title("check", &arguments.files), Vec::new());
    let status = check_all(&arguments, &mut page)?;
    arguments.page.write(|| page).map(|()| status)
}

fn check_all(arguments: &Arguments, page: &mut Page) -> Result<Status, InputError> {
    let mut output = arguments.output.open()?;
    let mut recorder = arguments.record.recorder()?;
    let (options, _watch) = arguments.search.start();
    let mut options = arguments.record.apply(options);
    options.leaves_early = !arguments.whole_grid && arguments.folders.save.is_none();
    options.whole_grid = arguments.whole_grid;
    let loader = arguments.input.loader();
    let cases = reading::list(&loader, &arguments.files, &options)?;
    let total = cases.len();
    let mut cases: Vec<_> = cases.into_iter().enumerate().collect();
    let is_own = |position| arguments.shard.is_none_or(|shard| shard.holds(position));
    options.shard =
        arguments.shard.filter(|shard| arguments.search.schedules.is_some() && total < shard.count);
    cases.retain(|(position, _)| options.shard.is_some() || is_own(*position));
    let work = |(position, case): (usize, Pending), options: &Options| {
        let folders = is_own(position).then(|| arguments.folders.of_case(position, total));
        let (folders, mut replays) = (folders.unwrap_or_default(), Vec::new());
        let drawn = arguments.page.is_given().then_some(&mut replays);
        (position, check(case, options, &folders, drawn), replays)
    };
    let flags = arguments.search.for_replay();
    let mut draw = |outcome: &Outcome, replays: &[Replay]| {
        if arguments.page.is_given() {
            page.add_check(outcome, replays, &flags);
        }
    };
    let format = arguments.output.format;
    let Some(shard) = arguments.shard else {
        let mut printer = Printer::new(format, output);
        in_order(cases, &options, work, |(_, outcome, replays)| {
            draw(&outcome, &replays);
            recorder.iter_mut().for_each(|it| it.add(outcome.result.as_ref().ok()));
            printer.print(Record::from(&outcome), || render::outcome(&outcome, &flags))
        })?;
        let status = printer.finish()?;
        print_to_stderr(&recorder.map(Recorder::write).transpose()?.unwrap_or_default());
        return Ok(status);
    };
    let run = (&arguments.files, &flags, options.seed, options.search);
    let mut share =
        Share::new(Command::Check, (&arguments.files, &loader), run, shard, total, format);
    share.splits_cases = options.shard.is_some();
    let mut status = Status::Clean;
    in_order(cases, &options, work, |(position, outcome, replays)| {
        draw(&outcome, &replays);
        let (record, text) = (Record::from(&outcome), render::outcome(&outcome, &flags));
        status = status.max(Status::from(&record));
        if format == Format::Text {
            print_to_stderr(&text);
        }
        let shard_result = shard_result_of(&outcome, &flags).filter(|_| share.splits_cases);
        output.write_json(&share.piece(position, Line { record, shard_result }, text))
    })?;
    output.finish()?;
    Ok(status)
}

/// What a shard writes of a case.
#[derive(Serialize, Deserialize)]
pub struct Line {
    #[serde(flatten)]
    record: Record,
    /// If the shard ran a share of its schedules.
    #[serde(default, rename = "portion", skip_serializing_if = "Option::is_none")]
    shard_result: Option<ShardResult>,
}

fn shard_result_of(outcome: &Outcome, flags: &[String]) -> Option<ShardResult> {
    let report = outcome.result.as_ref().ok()?;
    let ran = report.shard_result.as_deref().cloned();
    let mut shard_result = ran.or_else(|| report.stopped.clone().map(ShardResult::of_no_run))?;
    shard_result.show(|remark| render::remark(remark, &outcome.heading, flags));
    Some(shard_result)
}

/// The record and the text of a case, from each shard's line and text for it.
pub fn join(mut shards: Vec<(Line, String)>) -> (Record, String) {
    // The case was not split, or a shard could not check it.
    if let Some(index) = shards.iter().position(|(line, _)| line.shard_result.is_none()) {
        let (line, text) = shards.swap_remove(index);
        return (line.record, text);
    }
    let shard_results = shards.iter_mut().filter_map(|(line, _)| line.shard_result.take());
    let (report, remarks) = ShardResult::join(shard_results.collect());
    let records = shards.into_iter().map(|(line, _)| line.record);
    // A shard that was stopped before it began has made nothing up.
    let record = records.max_by_key(|it| it.assumptions.len()).expect("a case has a line");
    let Record { file, case, assumptions, .. } = record;
    let heading = Heading { file, name: case, assumptions, flags: Vec::new() };
    let text = render::around_remarks(&heading, &report, remarks);
    (Record::from(&Outcome { heading, result: Ok(report) }), text)
}

/// Fills `replays`, if they are wanted.
fn check(
    pending: Pending,
    options: &Options,
    folders: &Folders,
    replays: Option<&mut Vec<Replay>>,
) -> Outcome {
    let mut case = match reading::load(reading::best_guess(pending, options), options) {
        Ok(case) => case,
        Err(outcome) => return *outcome,
    };
    let result = check_and_save(&mut case, options, folders, replays);
    Outcome { heading: case.heading, result }
}

/// Refuses to overwrite before the check, which may be long.
fn check_and_save(
    case: &mut Case,
    options: &Options,
    folders: &Folders,
    replays: Option<&mut Vec<Replay>>,
) -> Result<Report, InputError> {
    if let Some(folder) = folders.save.as_ref().filter(|_| !folders.force) {
        buffer_files(&case.job).iter().try_for_each(|(name, _)| files::check_free(folder, name))?;
    }
    if let Some(folder) = &folders.save_launch {
        case.save(folder, folders.force)?;
    }
    let outcome = match replays {
        Some(replays) => {
            let (outcome, drawn) = case.illustrate(options);
            *replays = drawn;
            outcome
        }
        None => case.diagnose(options),
    };
    let report = outcome.result?;
    if let Some(folder) = &folders.save {
        case.save_buffers(folder, folders.force)?;
    }
    Ok(report)
}
