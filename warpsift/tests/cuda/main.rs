//! `warpsift run` on programs that nvcc builds. Without nvcc, each test says that it is skipped.
#![cfg(target_os = "linux")]
#![allow(clippy::disallowed_methods)]

mod answers;
mod building;
mod ending;
mod libraries;
mod maps;
mod ordering;
mod reports;
mod runtime;
#[path = "../../../readers/tests/support/skip.rs"]
mod skip;
mod tasks;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use serde_json::Value;
use tempfile::TempDir;

/// Returns from the test if the value is `None`, for want of nvcc.
macro_rules! or_skip {
    ($value:expr) => {
        match $crate::skip::unless_lacking($value, "nvcc") {
            Some(value) => value,
            None => return,
        }
    };
}
use or_skip;

struct Program {
    source: PathBuf,
    binary: PathBuf,
}

#[derive(Debug)]
struct Run {
    status: i32,
    stdout: String,
    stderr: String,
}

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap().join(path)
}

/// Builds a source as a user would, against NVIDIA's own libraries.
fn build(source: &str, name: &str, options: &[&str]) -> Option<Program> {
    build_without_lines(source, name, &[options, &["-lineinfo"]].concat())
}

fn build_without_lines(source: &str, name: &str, options: &[&str]) -> Option<Program> {
    let nvcc = warpsift::nvcc::locate().ok()?;
    let (source, binary) =
        (in_repository(source), Path::new(env!("CARGO_TARGET_TMPDIR")).join(name));
    let mut command = Command::new(&nvcc);
    command.arg("-L").arg(nvcc.with_file_name("../lib")).arg(&source).args(options);
    let built = Run::of(command.arg("-o").arg(&binary));
    assert_eq!(built.status, 0, "{}", built.stderr);
    Some(Program { source, binary })
}

/// PyPI's packages have no `libcudart.so`, which `-cudart shared` needs.
const SHARED: [&str; 2] = ["-cudart=none", "-l:libcudart.so.13"];

fn calls() -> Option<&'static Program> {
    static BUILT: OnceLock<Option<Program>> = OnceLock::new();
    let options = [SHARED[0], SHARED[1], "-arch=compute_90"];
    BUILT.get_or_init(|| build("warpsift/tests/cuda/calls.cu", "calls", &options)).as_ref()
}

fn warpsift() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_warpsift"));
    command.env_remove("CLICOLOR_FORCE");
    command
}

fn folder() -> TempDir {
    tempfile::tempdir().unwrap()
}

impl Run {
    fn of(command: &mut Command) -> Run {
        let output = command.output().unwrap();
        Run {
            status: output.status.code().unwrap(),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }
}

/// Each finding of a JSON report: its kind, and its sorted lines in the file with this name.
fn findings(report: &str, file: &Path) -> Vec<(String, Vec<u64>)> {
    let name = file.file_name().unwrap().to_str().unwrap();
    let summarise = |finding: Value| {
        let accesses = finding["accesses"].as_array().unwrap().iter();
        let own = accesses.filter(|access| access["file"].as_str().unwrap().ends_with(name));
        let mut lines = Vec::from_iter(own.map(|access| access["line"].as_u64().unwrap()));
        lines.sort_unstable();
        lines.dedup();
        (finding["kind"].as_str().unwrap().to_owned(), lines)
    };
    let records = report.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    records
        .flat_map(|record| record["findings"].as_array().unwrap().clone())
        .map(summarise)
        .collect()
}

impl Program {
    /// The words of `line` are separated by spaces.
    fn command(&self, line: &str) -> Command {
        let mut command = warpsift();
        command.arg("run").arg(&self.binary).args(line.split_whitespace());
        command
    }

    fn run(&self, line: &str) -> Run {
        Run::of(&mut self.command(line))
    }

    /// The lines whose closing comments name one of these marks.
    fn lines(&self, marks: &[&str]) -> Vec<u64> {
        let text = std::fs::read_to_string(&self.source).unwrap();
        let is_marked = |line: &str| {
            let comment = line.split_once(";  // ").map_or("", |(_, comment)| comment);
            comment.split(", ").any(|mark| marks.contains(&mark))
        };
        text.lines().zip(1..).filter(|(line, _)| is_marked(line)).map(|(_, line)| line).collect()
    }

    /// The case has this one finding at the marked lines, and its repair has none.
    fn finds(&self, case: &str, kind: &str, marks: &[&str]) {
        let folder = folder();
        let run =
            Run::of(self.command(&format!("--format json -o out -- {case}")).current_dir(&folder));
        let report = std::fs::read_to_string(folder.path().join("out")).unwrap();
        assert_eq!(findings(&report, &self.source), [(kind.into(), self.lines(marks))], "{run:?}");
        assert_eq!(run.status, 1);
        let fixed = self.run(&format!("-- {case} fixed"));
        assert_eq!(fixed.status, 0, "{}", fixed.stderr);
    }
}
