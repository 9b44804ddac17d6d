//! `warpsift fuzz`.

mod mutants;
mod pass;

use warpsift_ir::InputError;

use super::Status;
use super::flags::{Format, InputFlags, OutputFlags, SearchFlags, Shard};

/// Mutate an input's barriers and fences and report what survives, or test a barrier-insertion pass
#[derive(clap::Args)]
pub struct Arguments {
    /// A launch file, a scenario, PTX, LLVM IR, a CUDA source, or a name from `warpsift scenarios`
    #[arg(value_name = "FILE", required_unless_present = "pass")]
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
    /// How many programs to give the pass; their seeds count up from --seed
    #[arg(long, value_name = "N", default_value_t = 10_000, conflicts_with = "file", value_parser = clap::value_parser!(u32).range(1..=100_000_000))]
    programs: u32,
    /// Try every Nth mutant or program from the Ith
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
    fn own_share<T>(&self, all: impl IntoIterator<Item = T>) -> Vec<T> {
        let is_own = |(position, _): &(usize, T)| self.shard.is_none_or(|it| it.holds(*position));
        all.into_iter().enumerate().filter(is_own).map(|(_, item)| item).collect()
    }
}

pub fn run(arguments: Arguments) -> Result<Status, InputError> {
    if arguments.output.format == Format::Sarif {
        return Err(InputError::new("`fuzz` prints text or JSON; `check` prints SARIF"));
    }
    arguments.output.protect(arguments.file.as_slice())?;
    let (options, _watch) = arguments.search.start();
    let mut output = arguments.output.open();
    let status = match (&arguments.pass, &arguments.file) {
        (Some(command), _) => pass::run(command, &arguments, &options, &mut output)?,
        (None, file) => {
            let mut status = Status::Clean;
            for case in file.iter().flat_map(|file| arguments.input.loader().list(file)) {
                status = status.max(mutants::run(case, &arguments, &options, &mut output)?);
            }
            status
        }
    };
    output.finish()?;
    let was_stopped = options.monitor.should_stop();
    Ok(status.max(if was_stopped { Status::Inconclusive } else { Status::Clean }))
}
