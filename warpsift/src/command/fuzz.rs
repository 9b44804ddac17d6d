//! `warpsift fuzz`.

pub(super) mod mutants;
pub(super) mod pass;
#[cfg(target_os = "linux")]
mod triton;

use std::path::PathBuf;

use warpsift_ir::InputError;
use warpsift_sim::Options;

use super::flags::{Format, InputFlags, OutputFlags, SearchFlags, Shard};
use super::shards::{Command, Share};
use super::{Output, Status, print_to_stderr};
use crate::pass_fuzz::Vocabulary;

/// Mutate an input's barriers and fences and report what survives, or test a compiler's barriers
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("saved").args(["mutant", "triton"]))]
pub struct Arguments {
    /// A launch file, a scenario, PTX, LLVM IR, a CUDA source, or a name from `warpsift scenarios`
    #[arg(value_name = "FILE", required_unless_present_any = ["pass", "triton"])]
    file: Option<String>,
    /// The most mutants to try of each case
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    mutants: u32,
    /// Run only the mutant with this seed, and show its finding in full
    #[arg(long, value_name = "SEED", conflicts_with_all = ["mutants", "shard"])]
    mutant: Option<u64>,
    /// Feed generated programs to this shell command, which inserts barriers
    #[arg(long, value_name = "COMMAND", conflicts_with_all = ["file", "mutants", "mutant"])]
    pass: Option<String>,
    /// What the pass's programs are made of: names with commas between them, or `all`
    #[arg(long, value_name = "LIST", requires = "pass", conflicts_with_all = ["file", "triton"])]
    operations: Option<Vocabulary>,
    /// Let the pass add barriers that are not needed
    #[arg(long, requires = "pass", conflicts_with_all = ["file", "triton"])]
    races_only: bool,
    /// Generate Triton and Gluon programs, and look for bugs of the installed Triton
    #[arg(long, conflicts_with_all = ["file", "mutants", "mutant", "pass"])]
    triton: bool,
    /// How many programs to try [default: 10000 for --pass, 2000 for --triton]
    #[arg(long, value_name = "N", default_value_t = 10_000, hide_default_value = true, conflicts_with = "file", value_parser = clap::value_parser!(u32).range(1..=100_000_000))]
    programs: u32,
    /// Write the one --mutant here; or each bug of --triton, whose campaign resumes from here
    #[arg(long, value_name = "DIR", requires = "saved", conflicts_with = "pass")]
    save: Option<PathBuf>,
    /// Let the bugs in this file pass: the bugs.toml of an earlier campaign
    #[arg(long, value_name = "FILE", requires = "triton", conflicts_with_all = ["file", "pass"])]
    known: Vec<PathBuf>,
    /// Try every Nth mutant or program from the Ith; without --triton, write JSON for `merge`
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    #[command(flatten)]
    input: InputFlags,
    #[command(flatten)]
    search: SearchFlags,
    #[command(flatten)]
    output: OutputFlags,
}

impl Arguments {
    /// Each with its position among all.
    fn own_share<T>(&self, all: impl IntoIterator<Item = T>) -> impl Iterator<Item = (usize, T)> {
        let shard = self.shard;
        all.into_iter().enumerate().filter(move |(at, _)| shard.is_none_or(|it| it.holds(*at)))
    }

    fn share(&self, command: Command, options: &Options, cases: usize) -> Option<Share> {
        let asked = (
            &self.file,
            self.mutants,
            &self.pass,
            self.programs,
            &self.operations,
            self.races_only,
        );
        let run = (asked, self.search.for_replay(), options.seed, options.search);
        let inputs = (self.file.as_slice(), &self.input.loader());
        self.shard.map(|shard| Share::new(command, inputs, run, shard, cases, self.output.format))
    }

    /// A shard's output is JSON, so its text goes to stderr.
    fn show(&self, text: &str, output: &mut Output) -> Result<(), InputError> {
        match (self.output.format, self.shard) {
            (Format::Text, None) => return output.write(text),
            (Format::Text, Some(_)) => print_to_stderr(text),
            _ => {}
        }
        Ok(())
    }
}

pub fn run(arguments: Arguments) -> Result<Status, InputError> {
    arguments.output.format.refuse_sarif("fuzz")?;
    if arguments.triton {
        #[cfg(target_os = "linux")]
        return Err(triton::hand_to_python());
        #[cfg(not(target_os = "linux"))]
        return Err(InputError::new("Triton runs only on Linux"));
    }
    let (options, _watch) = arguments.search.start();
    let mut output = arguments.output.open()?;
    let status = match &arguments.pass {
        Some(command) => pass::run(command, &arguments, &options, &mut output),
        None => mutants::run(&arguments, &options, &mut output),
    }?;
    output.finish().map(|()| status)
}
