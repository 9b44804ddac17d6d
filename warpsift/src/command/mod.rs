//! The `warpsift` command.
//!
//! Each subcommand is one file with an `Arguments` struct, whose doc comment is its help, and a
//! `run` function. Reports go to an `Output`; an error that ends the command goes to stderr.

mod barriers;
mod check;
mod completions;
mod dump;
mod explain;
mod fingerprint;
mod fix;
mod flags;
mod fuzz;
mod learn;
mod litmus;
mod merge;
mod output;
mod page;
mod printer;
mod reading;
mod replay;
#[cfg(target_os = "linux")]
pub mod run;
mod scenarios;
pub mod session;
mod shards;
pub mod tally;
mod targets;
mod test;
mod watch;

use std::ffi::OsString;
use std::io::Write;

use clap::Parser;
use warpsift_ir::InputError;

use crate::Status;
use output::Output;

macro_rules! subcommands {
    ($($(#[$only:meta])? $variant:ident $module:ident,)*) => {
        #[derive(clap::Subcommand)]
        enum Subcommand { $($(#[$only])? $variant(Box<$module::Arguments>),)* }

        impl Subcommand {
            /// Returns the exit status.
            fn run(self) -> Result<u8, InputError> {
                match self {
                    $($(#[$only])? Subcommand::$variant(given) => $module::run(*given).map(u8::from),)*
                }
            }
        }
    };
}

subcommands! {
    Check check,
    #[cfg(target_os = "linux")]
    Run run,
    Test test,
    Barriers barriers,
    Fuzz fuzz,
    Replay replay,
    Dump dump,
    Scenarios scenarios,
    Targets targets,
    Litmus litmus,
    Learn learn,
    Explain explain,
    Merge merge,
    Completions completions,
}

/// Finds races, stale values and deadlocks in GPU kernels, with no GPU.
#[derive(Parser)]
#[command(name = "warpsift", bin_name = "warpsift", version, after_help = EXIT_STATUS_HELP)]
struct Command {
    #[command(subcommand)]
    subcommand: Subcommand,
}

const EXIT_STATUS_HELP: &str = "Exit status: 0 clean, 1 findings, 2 bad or unsupported input, \
    3 stopped at a limit with no finding.";

/// Runs a command line, whose first word is the program's name, and returns its exit status.
pub fn main(arguments: impl IntoIterator<Item = impl Into<OsString> + Clone>) -> u8 {
    // With a handler, passing `ulimit -f` fails the write, and does not end the process.
    // SAFETY: the handler does nothing.
    #[cfg(unix)]
    let _ = unsafe { signal_hook::low_level::register(signal_hook::consts::SIGXFSZ, || {}) };
    let arguments = arguments.into_iter().map(Into::<OsString>::into);
    #[cfg(target_os = "linux")]
    let arguments = run::label_nvcc_words(arguments.collect());
    let command = match Command::try_parse_from(arguments) {
        Ok(command) => command,
        Err(usage) => {
            // With nowhere to print, the status is all that is left to give.
            let _ = usage.print();
            return usage.exit_code() as u8;
        }
    };
    command.subcommand.run().unwrap_or_else(|error| {
        print_to_stderr(&crate::render::error(&error));
        Status::Error.code()
    })
}

/// Unlike `eprint!`, it survives a closed stderr, and drops colour off a terminal.
fn print_to_stderr(text: &str) {
    let _ = watch::without_progress(|| anstream::stderr().write_all(text.as_bytes()));
}
