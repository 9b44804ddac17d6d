//! `--html FILE`, for the subcommands that can draw what they report.

use std::path::{Path, PathBuf};

use warpsift_ir::InputError;

use super::flags::OutputFlags;
use super::output::check_beside;
use crate::files::{self, Kind};
use crate::html::Page;

#[derive(clap::Args)]
#[command(next_help_heading = "Output", about = None, long_about = None)]
pub struct PageFlag {
    /// Also write the report as one page, with timelines to step through
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

impl PageFlag {
    pub fn is_given(&self) -> bool {
        self.html.is_some()
    }

    pub fn path(&self) -> Option<&Path> {
        self.html.as_deref()
    }

    /// Refuses at once to write the page over a user's file, or over the report.
    pub fn check(&self, output: &OutputFlags) -> Result<(), InputError> {
        check_beside("--html", self.path(), &[("--output", output.output.as_deref())])
    }

    /// Makes the page only if it is wanted.
    pub fn write(&self, page: impl FnOnce() -> Page) -> Result<(), InputError> {
        let write = |path| files::write(path, Kind::Report, page().render().as_bytes());
        self.path().map_or(Ok(()), write)
    }
}

/// Names the inputs first, since a browser's tab shows only the start.
pub(super) fn title(command: &str, files: &[String]) -> String {
    let inputs = match files {
        [] => "the built-in scenarios".to_owned(),
        [first, second, rest @ ..] if rest.len() > 1 => {
            format!("{first}, {second} and {} more", rest.len())
        }
        _ => files.join(", "),
    };
    format!("{inputs} – warpsift {command}")
}
