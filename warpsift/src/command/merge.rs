//! `warpsift merge`, and the lines that a shard writes for it.
//!
//! A shard's line is the case's JSON with one more field, which holds the case's place in the whole
//! run and its text. So a merge needs no input file, and can print any format. A litmus shard
//! holds only the format that it was given, since the other takes more searching.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use warpsift_ir::InputError;
use warpsift_readers::Input;

use super::flags::{Format, Shard, protect};
use super::printer::Printer;
use super::{Output, Status, litmus, test};
use crate::render::Record;

/// Join the outputs of `--shard` (of check, test or litmus) into the report of one whole run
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

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Command {
    Check,
    Test,
    Litmus,
}

/// One shard of a run.
#[derive(Clone, Serialize, Deserialize)]
pub struct Share {
    #[serde(flatten)]
    shard: Shard,
    command: Command,
    /// A hash of the version and of the arguments that decide the report.
    run: String,
    total: usize,
    format: Format,
}

#[derive(Serialize, Deserialize)]
pub struct Piece<R> {
    #[serde(flatten)]
    record: R,
    shard: Part,
}

#[derive(Serialize, Deserialize)]
struct Part {
    #[serde(flatten)]
    share: Share,
    /// Among all the cases of the run, from 0.
    position: usize,
    text: String,
}

impl Share {
    /// `arguments` are those that decide the report, and `total` counts the cases of all shards.
    pub fn new(
        command: Command,
        arguments: impl std::fmt::Debug,
        shard: Shard,
        total: usize,
        format: Format,
    ) -> Self {
        let mut hasher = fnv::FnvHasher::default();
        let run = format!("{}{arguments:?}", env!("CARGO_PKG_VERSION"));
        std::hash::Hasher::write(&mut hasher, run.as_bytes());
        let run = format!("{:016x}", std::hash::Hasher::finish(&hasher));
        Share { shard, command, run, total, format }
    }

    pub fn piece<R>(&self, position: usize, record: R, text: String) -> Piece<R> {
        Piece { record, shard: Part { share: self.clone(), position, text } }
    }

    fn is_of_same_run(&self, other: &Share) -> bool {
        (self.command, &self.run, self.total, self.shard.count)
            == (other.command, &other.run, other.total, other.shard.count)
    }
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
    protect(arguments.output.as_deref(), &arguments.files)?;
    let inputs: Vec<_> =
        arguments.files.iter().map(|file| Input::open(file)).collect::<Result<_, _>>()?;
    let (share, lines) = in_run_order(&inputs)?;
    let format = arguments.format.unwrap_or(share.format);
    let mut output = Output::new(arguments.output.as_deref());
    match share.command {
        Command::Check => {
            let mut printer = Printer::new(format, output);
            each(&lines, |record: Record, text| printer.print(record, || text))?;
            printer.finish()
        }
        Command::Test => {
            let mut printer = test::Printer::new(format, output)?;
            each(&lines, |graded, text| printer.print(graded, &text))?;
            printer.finish()
        }
        Command::Litmus if format != share.format => {
            Err(InputError::new("these litmus shards were run for another format")
                .with_help("give `--format` to the shards, and not to `merge`"))
        }
        Command::Litmus => {
            let mut status = Status::Clean;
            each(&lines, |verdict: litmus::Verdict, text| {
                status = status.max(verdict.status);
                verdict.print(&text, format, &mut output)
            })?;
            output.finish().map(|()| status)
        }
    }
}

/// Reads every line before it prints one.
fn each<R: DeserializeOwned>(
    lines: &[Line],
    mut print: impl FnMut(R, String) -> Result<(), InputError>,
) -> Result<(), InputError> {
    let pieces: Vec<Piece<R>> = lines.iter().map(Line::read).collect::<Result<_, _>>()?;
    pieces.into_iter().try_for_each(|piece| print(piece.record, piece.shard.text))
}

fn in_run_order(inputs: &[Input]) -> Result<(Share, Vec<Line<'_>>), InputError> {
    let (mut first, mut ordered) = (None, BTreeMap::new());
    for line in inputs.iter().flat_map(lines) {
        let Part { share, position, .. } = line.read::<BTreeMap<String, IgnoredAny>>()?.shard;
        if !first.get_or_insert_with(|| share.clone()).is_of_same_run(&share) {
            return Err(line
                .error("this shard belongs to another run")
                .with_help("give every shard the same files and flags, and the same N"));
        }
        if ordered.contains_key(&position) {
            return Err(line.error("this case was given before"));
        }
        ordered.insert(position, line);
    }
    let share = first.ok_or_else(|| InputError::new("the files hold no case"))?;
    if let Some(missing) = (0..share.total).find(|position| !ordered.contains_key(position)) {
        let count = share.shard.count.max(1);
        let message = format!("shard {}/{count} is missing or cut short", missing % count + 1);
        return Err(InputError::new(message));
    }
    Ok((share, ordered.into_values().collect()))
}

fn lines(input: &Input) -> impl Iterator<Item = Line<'_>> {
    let located = input.text.split_inclusive('\n').scan(0, move |end, text| {
        let start = *end;
        *end += text.len();
        Some(Line { input, start, text })
    });
    located.filter(|line| !line.text.trim().is_empty())
}
