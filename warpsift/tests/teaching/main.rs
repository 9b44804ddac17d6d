//! Replays, pages, lessons and explanations.

mod replay;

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

/// Thread 32 reads 42, unless thread 0 has already written 7.
const REUSE: &str = "
global out: i32

kernel reuse block 64 {
    shared cell: i32
    if tid == 0 { cell = 42 }
    barrier cta
    if tid == 32 { out = cell }
    if tid == 0 { cell = 7 }
}
";
