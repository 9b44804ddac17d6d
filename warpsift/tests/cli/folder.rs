//! A scratch folder that holds the example kernel, with and without its bug.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

pub struct Folder(tempfile::TempDir);

#[derive(Debug, PartialEq)]
pub struct Run {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Folder {
    /// `racy.toml` runs `racy.ptx`. `launch.toml` runs `kernel.ptx`, which has the barrier.
    pub fn new() -> Self {
        let folder = Folder(tempfile::tempdir().unwrap());
        let example = Path::new(env!("CARGO_MANIFEST_DIR")).join("../examples/reverse");
        let read = |name| std::fs::read_to_string(example.join(name)).unwrap();
        let (ptx, launch) = (read("kernel.ptx"), read("launch.toml"));
        folder.write("kernel.cu", read("kernel.cu"));
        folder.write("racy.ptx", &ptx);
        folder.write("racy.toml", launch.replace("\"kernel.ptx\"", "\"racy.ptx\""));
        folder.write("kernel.ptx", ptx);
        folder.write("launch.toml", launch);
        folder.edit("kernel.ptx", "\t.loc\t1 7 5", "\t.loc\t1 6 5\n\tbar.sync \t0;\n\t.loc\t1 7 5");
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn edit(&self, name: &str, from: &str, to: &str) {
        let text = self.read(name);
        assert!(text.contains(from), "{name} has no {from:?}");
        self.write(name, text.replacen(from, to, 1));
    }

    /// The number of the first line that holds this text.
    pub fn line_of(&self, name: &str, text: &str) -> usize {
        self.read(name).lines().position(|line| line.contains(text)).unwrap() + 1
    }

    /// The 32-bit elements of a `.npy` file.
    pub fn words(&self, name: &str) -> Vec<u32> {
        let array = warpsift_readers::launch::npy::Array::open(&self.path(name)).unwrap();
        array.read().unwrap().as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)).collect()
    }

    /// The words of `line` are separated by spaces.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_warpsift"));
        command.current_dir(self.0.path()).env_remove("CLICOLOR_FORCE").args(line.split(' '));
        command
    }

    pub fn run(&self, line: &str) -> Run {
        Run::of(&mut self.command(line))
    }

    /// In the script, `$0` is warpsift.
    #[cfg(unix)]
    pub fn shell(&self, script: &str) -> Run {
        let mut shell = Command::new("sh");
        shell.args(["-c", script, env!("CARGO_BIN_EXE_warpsift")]).env_remove("CLICOLOR_FORCE");
        Run::of(shell.current_dir(self.0.path()))
    }

    /// The exit status and the only case's JSON.
    pub fn json(&self, line: &str) -> (i32, Value) {
        let run = self.run(&format!("{line} --format json"));
        (run.status, serde_json::from_str(&run.stdout).unwrap_or_else(|_| panic!("{run:?}")))
    }
}

impl Run {
    pub fn of(command: &mut Command) -> Run {
        let output = command.output().unwrap();
        Run {
            status: output.status.code().unwrap(),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }
}

/// What the example computes from 0, 1, 2 and so on.
pub fn reversed() -> Vec<u32> {
    (0..64).rev().chain((64..128).rev()).collect()
}
