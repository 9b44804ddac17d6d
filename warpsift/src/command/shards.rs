//! The lines that a shard writes for `warpsift merge`.
//!
//! A shard's line is the case's JSON with one more field, which holds the case's place in the whole
//! run and its text. So a merge needs no input file, and can print any format. A litmus shard
//! holds only the format that it was given, since the other takes more searching. Where schedules,
//! mutants or programs are dealt out, every shard has a line for every case.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::fingerprint;
use super::flags::{Format, Shard};
use crate::Loader;

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Command {
    Check,
    Test,
    Litmus,
    Mutants,
    Pass,
}

/// One shard of a run.
#[derive(Clone, Serialize, Deserialize)]
pub struct Share {
    #[serde(flatten)]
    pub shard: Shard,
    pub command: Command,
    /// A hash of the version, the inputs and the arguments that decide the report.
    run: String,
    pub total: usize,
    pub format: Format,
    /// Each shard does a part of every case.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub splits_cases: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Piece<R> {
    #[serde(flatten)]
    pub record: R,
    pub shard: Part,
}

#[derive(Serialize, Deserialize)]
pub struct Part {
    #[serde(flatten)]
    pub share: Share,
    /// Among all the cases of the run, from 0.
    pub position: usize,
    pub text: String,
}

impl Share {
    /// `arguments` are those that decide the report, and `total` counts the cases of all shards.
    pub fn new(
        command: Command,
        (files, loader): (&[impl AsRef<Path>], &Loader),
        arguments: impl std::fmt::Debug,
        shard: Shard,
        total: usize,
        format: Format,
    ) -> Self {
        let files = files.iter().map(AsRef::as_ref).chain(loader.files()).map(PathBuf::from);
        let run = fingerprint::of_run((loader, arguments), &Vec::from_iter(files));
        let splits_cases = matches!(command, Command::Mutants | Command::Pass);
        Share { shard, command, run, total, format, splits_cases }
    }

    pub fn piece<R>(&self, position: usize, record: R, text: String) -> Piece<R> {
        Piece { record, shard: Part { share: self.clone(), position, text } }
    }

    pub fn is_of_same_run(&self, other: &Share) -> bool {
        (self.command, &self.run, self.total, self.shard.count, self.splits_cases)
            == (other.command, &other.run, other.total, other.shard.count, other.splits_cases)
    }
}
