//! Replays, pages, lessons and explanations.
#![allow(clippy::disallowed_methods)]

mod course;
mod pages;
mod replay;
#[path = "../../../readers/tests/support/skip.rs"]
mod skip;

use std::path::Path;
use std::process::Command;

struct Run {
    status: i32,
    stdout: String,
    stderr: String,
}

fn run(folder: &Path, words: &[&str]) -> Run {
    let mut command = Command::new(env!("CARGO_BIN_EXE_warpsift"));
    let output = command.current_dir(folder).args(words).output().unwrap();
    Run {
        status: output.status.code().unwrap(),
        stdout: String::from_utf8(output.stdout).unwrap(),
        stderr: String::from_utf8(output.stderr).unwrap(),
    }
}

/// A folder with one file.
fn folder_with(name: &str, text: &str) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(name), text).unwrap();
    folder
}

/// The launch files of the corpus that have a finding; none, where there is no corpus.
fn corpus_faults() -> Vec<String> {
    let Some(corpus) = skip::shared("kernels") else { return Vec::new() };
    let mut files = Vec::new();
    for family in ["cuda", "triton", "amd", "reports"].map(|name| corpus.join(name)) {
        let index = std::fs::read_to_string(family.join("index.tsv")).unwrap();
        let rows = index.lines().skip(1).map(|line| Vec::from_iter(line.split('\t')));
        let faulty = rows.filter(|row| row[2] != "clean");
        files.extend(faulty.map(|row| format!("{}/{}/launch.toml", family.display(), row[0])));
    }
    assert!(files.len() > 50);
    files
}

const REUSE: &str = include_str!("reuse.sift");
