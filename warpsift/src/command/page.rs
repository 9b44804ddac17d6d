//! `--html FILE`, for the subcommands that can draw what they report.

use std::path::{Path, PathBuf};

use warpsift_ir::InputError;

use super::flags::{OutputFlags, protect_sources};
use crate::files::write_atomically;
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

    /// Refuses to write the page over one of these inputs, or over the report.
    pub fn protect(
        &self,
        inputs: &[impl AsRef<Path>],
        output: &OutputFlags,
    ) -> Result<(), InputError> {
        if self.is_given() && self.html == output.output {
            return Err(InputError::new("`--html` and `--output` name the same file"));
        }
        protect_sources(self.html.as_deref(), inputs)
    }

    /// Makes the page only if it is wanted.
    pub fn write(&self, page: impl FnOnce() -> Page) -> Result<(), InputError> {
        self.html.as_ref().map_or(Ok(()), |path| write_atomically(path, page().render().as_bytes()))
    }
}
