//! `warpsift merge`, and the lines that a shard writes for it.
//!
//! A shard's line is the case's JSON with one more field, which holds the case's place in the whole
//! run and its text. So a merge needs no input file, and can print any format.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use warpsift_ir::InputError;
use warpsift_readers::Input;

use super::flags::{Format, Shard, protect};
use super::printer::Printer;
use super::{Output, Status};
use crate::render::Record;

/// Join the outputs of `check --shard` into the report of one whole run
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

#[derive(Serialize, Deserialize)]
pub struct Piece {
    #[serde(flatten)]
    pub record: Record,
    pub shard: Part,
}

#[derive(Serialize, Deserialize)]
pub struct Part {
    #[serde(flatten)]
    shard: Shard,
    /// A hash of the version and of the arguments that decide the report.
    run: String,
    /// Among all the cases of the run, from 0.
    position: usize,
    total: usize,
    format: Format,
    text: String,
}

impl Part {
    /// `run` describes the arguments that decide the report.
    pub fn new(
        run: &str,
        shard: Shard,
        position: usize,
        total: usize,
        format: Format,
        text: String,
    ) -> Self {
        let mut hasher = fnv::FnvHasher::default();
        std::hash::Hasher::write(&mut hasher, [env!("CARGO_PKG_VERSION"), run].concat().as_bytes());
        let run = format!("{:016x}", std::hash::Hasher::finish(&hasher));
        Part { shard, run, position, total, format, text }
    }

    fn is_of_same_run(&self, other: &Part) -> bool {
        (&self.run, self.total, self.shard.count) == (&other.run, other.total, other.shard.count)
    }
}

pub fn run(arguments: Arguments) -> Result<Status, InputError> {
    protect(arguments.output.as_deref(), &arguments.files)?;
    let mut pieces = BTreeMap::new();
    for file in &arguments.files {
        read_pieces(&Input::open(file)?, &mut pieces)?;
    }
    let Some(Piece { shard: first, .. }) = pieces.values().next() else {
        return Err(InputError::new("the files hold no case"));
    };
    if let Some(missing) = (0..first.total).find(|position| !pieces.contains_key(position)) {
        let count = first.shard.count.max(1);
        let message = format!("shard {}/{count} is missing or cut short", missing % count + 1);
        return Err(InputError::new(message));
    }
    let output = Output::new(arguments.output.as_deref());
    let mut printer = Printer::new(arguments.format.unwrap_or(first.format), output);
    for Piece { record, shard } in pieces.into_values() {
        printer.print(record, || shard.text)?;
    }
    printer.finish()
}

fn read_pieces(input: &Input, pieces: &mut BTreeMap<usize, Piece>) -> Result<(), InputError> {
    let mut end = 0;
    for line in input.text.split_inclusive('\n') {
        let start = end;
        end += line.len();
        if line.trim().is_empty() {
            continue;
        }
        let error = |message: &str| input.error(start..start + 1, message);
        let piece: Piece = serde_json::from_str(line).map_err(|cause| {
            error("`check --shard` did not write this line").with_help(cause.to_string())
        })?;
        if pieces.values().next().is_some_and(|other| !other.shard.is_of_same_run(&piece.shard)) {
            return Err(error("this shard belongs to another run")
                .with_help("give every shard the same files and flags, and the same N"));
        }
        if pieces.insert(piece.shard.position, piece).is_some() {
            return Err(error("this case was given before"));
        }
    }
    Ok(())
}
