//! `warpsift dump`.

use std::path::PathBuf;

use warpsift_ir::InputError;

use super::flags::InputFlags;
use super::{Output, Status};
use crate::render;

/// Print the IR that an input is read into
#[derive(clap::Args)]
pub struct Arguments {
    /// Anything that `check` takes
    file: String,
    /// Write to this file instead of stdout
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    input: InputFlags,
}

pub fn run(arguments: Arguments) -> Result<Status, InputError> {
    let mut output = Output::new(arguments.output.as_deref())?;
    for (heading, program) in arguments.input.loader().programs(&arguments.file)? {
        output.write(&format!("// {}\n", render::title(&heading)))?;
        output.write(&render::printable(&program.to_string()))?;
    }
    output.finish()?;
    Ok(Status::Clean)
}
