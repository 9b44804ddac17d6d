//! Where a command's report goes: stdout as it is made, or a file once it is whole.
//!
//! Text may hold colour codes, which only a terminal receives. A reader that closes the pipe has
//! seen enough, so the command goes on quietly to its exit status.

use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use warpsift_ir::InputError;

use crate::files::{self, Kind};

pub struct Output {
    file: Option<(PathBuf, String)>,
}

impl Output {
    pub fn stdout() -> Self {
        Output { file: None }
    }

    /// To this file, or else to stdout. A file that may not be replaced is refused at once.
    pub fn new(path: Option<&Path>) -> Result<Self, InputError> {
        path.map(files::check_report).transpose()?;
        Ok(Output { file: path.map(|path| (path.to_owned(), String::new())) })
    }

    pub fn write(&mut self, text: &str) -> Result<(), InputError> {
        if let Some((_, pending)) = &mut self.file {
            pending.extend(anstream::adapter::strip_str(text));
            return Ok(());
        }
        let mut stdout = anstream::stdout().lock();
        let print = || stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush());
        match super::watch::without_progress(print) {
            Err(error) if error.kind() != ErrorKind::BrokenPipe => {
                Err(InputError::new(format!("cannot write the output: {error}")))
            }
            _ => Ok(()),
        }
    }

    /// Prints to stderr, and to the file too, which would otherwise look complete.
    pub fn write_error(&mut self, text: &str) -> Result<(), InputError> {
        super::print_to_stderr(text);
        if self.file.is_some() { self.write(text) } else { Ok(()) }
    }

    /// Writes a value as one line of JSON.
    pub fn write_json(&mut self, value: &impl serde::Serialize) -> Result<(), InputError> {
        self.write(&crate::render::json_line(value))
    }

    /// Puts the file in place. Without this call, it is left as it was.
    pub fn finish(self) -> Result<(), InputError> {
        match self.file {
            Some((path, text)) => files::write(&path, Kind::Report, text.as_bytes()),
            None => Ok(()),
        }
    }
}

/// For a flag that writes a second report: each of the `others` would count as an earlier one.
pub(super) fn check_beside(
    flag: &str,
    path: Option<&Path>,
    others: &[(&str, Option<&Path>)],
) -> Result<(), InputError> {
    let Some(path) = path else { return Ok(()) };
    match others.iter().find(|(_, other)| other.is_some_and(|it| files::are_same(path, it))) {
        Some((other, _)) => {
            Err(InputError::new(format!("`{flag}` and `{other}` name the same file")))
        }
        None => files::check_report(path),
    }
}
