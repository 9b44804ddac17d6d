//! `warpsift completions`.

use clap::CommandFactory;
use warpsift_ir::InputError;

use super::{Command, Output, Status};

/// Print a shell's completion script
#[derive(clap::Args)]
pub struct Arguments {
    shell: clap_complete::Shell,
}

pub fn run(arguments: Arguments) -> Result<Status, InputError> {
    let mut script = Vec::new();
    clap_complete::generate(arguments.shell, &mut Command::command(), "warpsift", &mut script);
    Output::stdout().write(&String::from_utf8_lossy(&script))?;
    Ok(Status::Clean)
}
