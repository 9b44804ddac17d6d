//! `warpsift merge`.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::path::PathBuf;

use serde::de::{DeserializeOwned, IgnoredAny};
use warpsift_ir::InputError;
use warpsift_readers::Input;

use super::flags::Format;
use super::printer::Printer;
use super::shards::{Command, Part, Piece, Share};
use super::{Output, Status, check, fuzz, litmus, test};

/// Join the outputs of `--shard` (of check, fuzz, test or litmus) into the report of one whole run
#[derive(clap::Args)]
pub struct Arguments {
    /// What each shard wrote, in any order
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// How to print the report [default: the format that the shards were given]
    #[arg(long, value_enum)]
    format: Option<Format>,
    /// Write to this file instead of stdout
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

/// What a shard wrote for one case, before it is known which command wrote it.
struct Line<'a> {
    input: &'a Input,
    start: usize,
    text: &'a str,
}

impl Line<'_> {
    fn error(&self, message: &str) -> InputError {
        self.input.error(self.start..self.start + 1, message)
    }

    fn read<R: DeserializeOwned>(&self) -> Result<Piece<R>, InputError> {
        serde_json::from_str(self.text).map_err(|cause| {
            self.error("`--shard` did not write this line").with_help(cause.to_string())
        })
    }
}

pub fn run(arguments: Arguments) -> Result<Status, InputError> {
    let inputs: Vec<_> =
        arguments.files.iter().map(|file| Input::open(file)).collect::<Result<_, _>>()?;
    let (share, cases) = in_run_order(&inputs)?;
    let format = arguments.format.unwrap_or(share.format);
    let mut output = Output::new(arguments.output.as_deref())?;
    let mut status = Status::Clean;
    match share.command {
        Command::Check => {
            let mut printer = Printer::new(format, output);
            for (record, text) in read(&cases)?.into_iter().map(check::join) {
                printer.print(record, || text)?;
            }
            return printer.finish();
        }
        Command::Test => {
            let mut printer = test::Printer::new(format, output)?;
            for (graded, text) in read(&cases)?.into_iter().flatten() {
                printer.print(graded, &text)?;
            }
            return printer.finish();
        }
        Command::Litmus if format != share.format => {
            return Err(InputError::new("these litmus shards were run for another format")
                .with_help("give `--format` to the shards, and not to `merge`"));
        }
        Command::Litmus => {
            for (verdict, text) in read::<litmus::Verdict>(&cases)?.into_iter().flatten() {
                status = status.max(verdict.status);
                verdict.print(&text, format, &mut output)?;
            }
        }
        Command::Mutants => {
            format.refuse_sarif("fuzz")?;
            for shards in read(&cases)? {
                status = status.max(fuzz::mutants::merge(shards, format, &mut output)?);
            }
        }
        Command::Pass => {
            format.refuse_sarif("fuzz")?;
            for shards in read(&cases)? {
                status = status.max(fuzz::pass::merge(shards, format, &mut output)?);
            }
        }
    }
    output.finish().map(|()| status)
}

/// Every record with its text, so that a damaged line is met before anything is printed.
fn read<R: DeserializeOwned>(cases: &[Vec<Line>]) -> Result<Vec<Vec<(R, String)>>, InputError> {
    let read = |line: &Line| line.read::<R>().map(|piece| (piece.record, piece.shard.text));
    cases.iter().map(|lines| lines.iter().map(read).collect()).collect()
}

/// The lines of each case, by shard.
fn in_run_order(inputs: &[Input]) -> Result<(Share, Vec<Vec<Line<'_>>>), InputError> {
    let (mut first, mut ordered) = (None, BTreeMap::new());
    for line in inputs.iter().flat_map(lines) {
        let Part { share, position, .. } = line.read::<BTreeMap<String, IgnoredAny>>()?.shard;
        if !first.get_or_insert_with(|| share.clone()).is_of_same_run(&share) {
            return Err(line.error("this shard belongs to another run").with_help(
                "give every shard the same flags and N, and the same files with the same contents",
            ));
        }
        match ordered.entry((position, share.shard.index)) {
            Entry::Occupied(_) => return Err(line.error("this case was given before")),
            Entry::Vacant(entry) => entry.insert(line),
        };
    }
    let share = first.ok_or_else(|| InputError::new("the files hold no case"))?;
    let count = share.shard.count.max(1);
    let case = |position: usize| {
        let owner = position % count + 1;
        let indices = if share.splits_cases { 1..=count } else { owner..=owner };
        let missing =
            |index| InputError::new(format!("shard {index}/{count} is missing or cut short"));
        indices
            .map(|index| ordered.remove(&(position, index)).ok_or_else(|| missing(index)))
            .collect()
    };
    let cases = (0..share.total).map(case).collect::<Result<_, _>>()?;
    Ok((share, cases))
}

/// Each JSON value, however it is laid out. What follows the last good one is a line too.
fn lines(input: &Input) -> impl Iterator<Item = Line<'_>> {
    let mut values = serde_json::Deserializer::from_str(&input.text).into_iter::<IgnoredAny>();
    let mut end = 0;
    std::iter::from_fn(move || {
        let start = input.text.len() - input.text[end..].trim_start().len();
        end = if values.next()?.is_ok() { values.byte_offset() } else { input.text.len() };
        Some(Line { input, start, text: &input.text[start..end] })
    })
}
