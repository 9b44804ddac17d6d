//! `warpsift check`.

use std::path::PathBuf;

use warpsift_ir::InputError;
use warpsift_readers::launch::buffer_files;
use warpsift_sim::timeline::Replay;
use warpsift_sim::{Options, Report};

use super::flags::{Format, InputFlags, OutputFlags, SearchFlags, Shard};
use super::merge::{Command, Share};
use super::page::PageFlag;
use super::printer::Printer;
use super::{Status, print_to_stderr};
use crate::files::refuse_existing;
use crate::html::{Page, Section};
use crate::render::{self, Record};
use crate::{Case, Outcome, Pending, in_order};

/// Find what can go wrong: races, stale values, deadlocks and bad accesses
#[derive(clap::Args)]
pub struct Arguments {
    /// Launch files, scenarios, PTX, LLVM IR, CUDA sources, or names from `warpsift scenarios`
    #[arg(required = true, value_name = "FILE")]
    files: Vec<String>,
    #[command(flatten)]
    input: InputFlags,
    #[command(flatten)]
    search: SearchFlags,
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    page: PageFlag,
    /// Check every Nth case from the Ith, and write JSON for `warpsift merge`
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    /// Run every CTA of a large grid, even when the first ones have shown a race
    #[arg(long)]
    whole_grid: bool,
    #[command(flatten)]
    folders: Folders,
}

#[derive(clap::Args)]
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
    arguments.output.protect(&arguments.files)?;
    arguments.page.protect(&arguments.files, &arguments.output)?;
    let mut page = Page::new("warpsift check", Vec::new());
    let status = check_all(&arguments, &mut page)?;
    arguments.page.write(|| page).map(|()| status)
}

fn check_all(arguments: &Arguments, page: &mut Page) -> Result<Status, InputError> {
    let (mut options, _watch) = arguments.search.start();
    options.leaves_early = !arguments.whole_grid && arguments.folders.save.is_none();
    let loader = arguments.input.loader();
    let cases: Vec<Pending> = arguments.files.iter().flat_map(|file| loader.list(file)).collect();
    let total = cases.len();
    let mut cases: Vec<_> = cases.into_iter().enumerate().collect();
    cases.retain(|(position, _)| arguments.shard.is_none_or(|shard| shard.holds(*position)));
    let work = |(position, case): (usize, Pending), options: &Options| {
        let (folders, mut replays) = (arguments.folders.of_case(position, total), Vec::new());
        let drawn = arguments.page.is_given().then_some(&mut replays);
        (position, check(case, options, &folders, drawn), replays)
    };
    let flags = arguments.search.for_replay();
    let mut draw = |outcome: &Outcome, replays: &[Replay]| match total {
        _ if !arguments.page.is_given() => {}
        1 => page.add(Section::of_check(outcome, replays, &flags)),
        _ => page.add_check(outcome, replays, &flags),
    };
    let format = arguments.output.format;
    let mut output = arguments.output.open();
    let Some(shard) = arguments.shard else {
        let mut printer = Printer::new(format, output);
        in_order(cases, &options, work, |(_, outcome, replays)| {
            draw(&outcome, &replays);
            printer.print(Record::from(&outcome), || render::outcome(&outcome, &flags))
        })?;
        return printer.finish();
    };
    let run = (&arguments.files, &loader, &flags, options.seed, options.search);
    let share = Share::new(Command::Check, run, shard, total, format);
    let mut status = Status::Clean;
    in_order(cases, &options, work, |(position, outcome, replays)| {
        draw(&outcome, &replays);
        let (record, text) = (Record::from(&outcome), render::outcome(&outcome, &flags));
        status = status.max(Status::from(&record));
        if format == Format::Text {
            print_to_stderr(&text);
        }
        output.write_json(&share.piece(position, record, text))
    })?;
    output.finish()?;
    Ok(status)
}

/// Fills `replays`, if they are wanted.
fn check(
    pending: Pending,
    options: &Options,
    folders: &Folders,
    replays: Option<&mut Vec<Replay>>,
) -> Outcome {
    if options.monitor.should_stop() {
        return Outcome::never_started(pending.heading);
    }
    let mut case = match pending.load() {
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
        refuse_existing(folder, &buffer_files(&case.job))?;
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
        None => case.check(options),
    };
    let report = outcome.result?;
    if let Some(folder) = &folders.save {
        case.save_buffers(folder)?;
    }
    Ok(report)
}
