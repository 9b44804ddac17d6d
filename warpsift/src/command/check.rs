//! `warpsift check`.

use std::path::PathBuf;

use warpsift_ir::InputError;
use warpsift_readers::launch::buffer_files;
use warpsift_sim::{Options, Report};

use super::flags::{Format, InputFlags, OutputFlags, SearchFlags, Shard};
use super::merge::{Part, Piece};
use super::printer::Printer;
use super::{Status, print_to_stderr};
use crate::files::refuse_existing;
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
    /// Check every Nth case from the Ith, and write JSON for `warpsift merge`
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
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
    let (options, _watch) = arguments.search.start();
    let loader = arguments.input.loader();
    let cases: Vec<Pending> = arguments.files.iter().flat_map(|file| loader.list(file)).collect();
    let total = cases.len();
    let mut cases: Vec<_> = cases.into_iter().enumerate().collect();
    cases.retain(|(position, _)| arguments.shard.is_none_or(|shard| shard.holds(*position)));
    let work = |(position, case): (usize, Pending), options: &Options| {
        (position, check(case, options, &arguments.folders.of_case(position, total)))
    };
    let flags = arguments.search.for_replay();
    let format = arguments.output.format;
    let mut output = arguments.output.open();
    let Some(shard) = arguments.shard else {
        let mut printer = Printer::new(format, output);
        in_order(cases, &options, work, |(_, outcome)| {
            printer.print(Record::from(&outcome), || render::outcome(&outcome, &flags))
        })?;
        return printer.finish();
    };
    let run = format!("{:?}", (&arguments.files, &loader, &flags, options.seed, options.search));
    let mut status = Status::Clean;
    in_order(cases, &options, work, |(position, outcome)| {
        let (record, text) = (Record::from(&outcome), render::outcome(&outcome, &flags));
        status = status.max(Status::from(&record));
        if format == Format::Text {
            print_to_stderr(&text);
        }
        let part = Part::new(&run, shard, position, total, format, text);
        output.write_json(&Piece { record, shard: part })
    })?;
    output.finish()?;
    Ok(status)
}

fn check(pending: Pending, options: &Options, folders: &Folders) -> Outcome {
    if options.monitor.should_stop() {
        return Outcome::never_started(pending.heading);
    }
    let mut case = match pending.load() {
        Ok(case) => case,
        Err(outcome) => return *outcome,
    };
    let result = check_and_save(&mut case, options, folders);
    Outcome { heading: case.heading, result }
}

/// Refuses to overwrite before the check, which may be long.
fn check_and_save(
    case: &mut Case,
    options: &Options,
    folders: &Folders,
) -> Result<Report, InputError> {
    if let Some(folder) = folders.save.as_ref().filter(|_| !folders.force) {
        refuse_existing(folder, &buffer_files(&case.job))?;
    }
    if let Some(folder) = &folders.save_launch {
        case.save(folder, folders.force)?;
    }
    let report = case.check(options).result?;
    if let Some(folder) = &folders.save {
        case.save_buffers(folder)?;
    }
    Ok(report)
}
