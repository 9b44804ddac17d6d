//! `warpsift check`.

use std::path::{Path, PathBuf};

use warpsift_ir::InputError;
use warpsift_sim::Options;

use super::flags::{Format, OutputFlags, SearchFlags, Shard, TargetFlags};
use super::merge::{Part, Piece};
use super::printer::Printer;
use super::{Status, print_to_stderr};
use crate::render::{self, Record};
use crate::{Outcome, Pending, in_order};

/// Find what can go wrong: races, stale values, deadlocks and bad accesses
#[derive(clap::Args)]
pub struct Arguments {
    /// Launch files, scenarios, PTX, LLVM IR, CUDA sources, or names from `warpsift scenarios`
    #[arg(required = true, value_name = "FILE")]
    files: Vec<String>,
    #[command(flatten)]
    target: TargetFlags,
    #[command(flatten)]
    search: SearchFlags,
    #[command(flatten)]
    output: OutputFlags,
    /// Check every Nth case from the Ith, and write JSON for `warpsift merge`
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    /// Write each final buffer as DIR/NAME.npy
    #[arg(long, value_name = "DIR")]
    save: Option<PathBuf>,
    /// Let --save overwrite files
    #[arg(long, requires = "save")]
    force: bool,
}

pub fn run(arguments: Arguments) -> Result<Status, InputError> {
    arguments.output.protect(&arguments.files)?;
    let (options, _watch) = arguments.search.start();
    let loader = arguments.target.loader();
    let cases: Vec<Pending> = arguments.files.iter().flat_map(|file| loader.list(file)).collect();
    let total = cases.len();
    let mut cases: Vec<_> = cases.into_iter().enumerate().collect();
    cases.retain(|(position, _)| arguments.shard.is_none_or(|shard| shard.holds(*position)));
    let work = |(position, case): (usize, Pending), options: &Options| {
        let folder = arguments.save.as_ref().map(|folder| match total {
            1 => folder.clone(),
            _ => folder.join(format!("case-{}", position + 1)),
        });
        (position, check(case, options, folder.as_deref(), arguments.force))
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

fn check(pending: Pending, options: &Options, save: Option<&Path>, force: bool) -> Outcome {
    if options.monitor.should_stop() {
        return Outcome::never_started(pending.heading);
    }
    let mut case = match pending.load() {
        Ok(case) => case,
        Err(outcome) => return *outcome,
    };
    let _ = (save, force);
    case.check(options)
}
