//! Flags that several subcommands share. Each group is added with `#[command(flatten)]`.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use warpsift_ir::{Idiom, InputError};
use warpsift_sim::{Kind, Leniency, Options, Search, Waiver};

use super::Output;
use super::watch::Watch;

const MAX_JOBS: usize = 1024;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    /// One object a line
    Json,
    /// SARIF 2.1.0, for code scanning
    Sarif,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Output", about = None, long_about = None)]
pub struct OutputFlags {
    /// How to print the report
    #[arg(long, value_enum, default_value_t)]
    pub format: Format,
    /// Write to this file instead of stdout
    #[arg(long, short, value_name = "FILE")]
    pub output: Option<PathBuf>,
}

impl OutputFlags {
    pub fn open(&self) -> Output {
        Output::new(self.output.as_deref())
    }
}

#[derive(clap::Args, Clone, Debug, Default)]
#[command(next_help_heading = "Target", about = None, long_about = None)]
pub struct TargetFlags {
    /// Run on this target instead of the input's own; repeat it for several
    #[arg(long = "target", value_name = "NAME|FILE.toml")]
    pub targets: Vec<String>,
    /// Override a field of the target, or switch a compiler pass
    #[arg(long = "set", value_name = "KEY=VALUE", value_parser = parse_setting)]
    pub settings: Vec<(String, String)>,
}

fn parse_setting(text: &str) -> Result<(String, String), String> {
    let (key, value) = text.split_once('=').ok_or("expected KEY=VALUE")?;
    Ok((key.trim().to_owned(), value.trim().to_owned()))
}

#[derive(clap::Args, Clone, Debug)]
#[command(next_help_heading = "Search", about = None, long_about = None)]
pub struct SearchFlags {
    /// Seed of the random schedules
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
    /// Try this many schedules, instead of as many as a fixed budget of steps allows
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    pub schedules: Option<u64>,
    /// Try every schedule that can differ
    #[arg(long, conflicts_with = "schedules")]
    pub exhaustive: bool,
    /// Report every accepted idiom as a finding
    #[arg(long)]
    pub strict: bool,
    /// Accept a class of idiom, or the findings at one place
    #[arg(long, value_name = "CLASS|[KIND@]FILE:LINE", value_parser = parse_allowance)]
    pub allow: Vec<Allowance>,
    /// Report a class of idiom as a finding
    #[arg(long, value_name = "CLASS", value_parser = parse_class)]
    pub deny: Vec<Idiom>,
    /// Threads to use; the report does not depend on it [default: all cores]
    #[arg(long, short, value_name = "N")]
    pub jobs: Option<NonZeroUsize>,
    /// Stop a CTA after this many warp instructions
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    pub step_limit: Option<u64>,
    /// Stop after this long, and report what was found so far
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    pub time_limit: Option<Duration>,
}

#[derive(Clone, Debug)]
pub enum Allowance {
    Class(Idiom),
    Place(Waiver),
}

impl SearchFlags {
    pub fn options(&self) -> Options {
        let defaults = Options::default();
        let mut leniency =
            Leniency { strict: self.strict, denied: self.deny.clone(), ..Leniency::default() };
        for allowance in &self.allow {
            match allowance {
                Allowance::Class(idiom) => leniency.allowed.push(*idiom),
                Allowance::Place(waiver) => leniency.waivers.push(waiver.clone()),
            }
        }
        let jobs = self.jobs.or_else(|| std::thread::available_parallelism().ok());
        Options {
            seed: self.seed,
            search: match self.schedules {
                _ if self.exhaustive => Search::Exhaustive,
                Some(count) => Search::Schedules(count),
                None => Search::Budgeted,
            },
            leniency,
            step_limit: self.step_limit.unwrap_or(defaults.step_limit),
            jobs: jobs.map_or(1, NonZeroUsize::get).min(MAX_JOBS),
            ..defaults
        }
    }

    /// The options, and the watch that stops them at Ctrl-C or the time limit while it is kept.
    pub fn start(&self) -> (Options, Watch) {
        let options = self.options();
        let watch = Watch::start(&options.monitor, self.time_limit);
        (options, watch)
    }
}

fn unknown<'a>(what: &str, written: &str, known: impl Iterator<Item = &'a str> + Clone) -> String {
    let help = InputError::new("").suggesting(written, known.clone()).help;
    let help = help.unwrap_or_else(|| format!("use one of {}", Vec::from_iter(known).join(", ")));
    format!("no such {what}; {help}")
}

fn parse_class(name: &str) -> Result<Idiom, String> {
    Idiom::named(name)
        .ok_or_else(|| unknown("class", name, Idiom::ALL.iter().map(|idiom| idiom.name())))
}

fn parse_allowance(text: &str) -> Result<Allowance, String> {
    let Some((place, line)) = text.rsplit_once(':') else {
        return parse_class(text).map(Allowance::Class);
    };
    let line = line.parse().map_err(|_| format!("`{line}` is not a line number"))?;
    let kinds = Kind::ALL.iter().map(|kind| kind.name());
    let (kind, file) = match place.split_once('@') {
        Some((name, file)) if !name.contains(['/', '.']) => {
            (Some(Kind::named(name).ok_or_else(|| unknown("kind of finding", name, kinds))?), file)
        }
        _ => (None, place),
    };
    Ok(Allowance::Place(Waiver { kind, file: file.to_owned(), line }))
}

fn parse_seconds(text: &str) -> Result<Duration, String> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds.ok_or_else(|| "expected a number of seconds".to_owned())
}

/// One of N equal parts of a list of work, counted from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Shard {
    pub index: usize,
    pub count: usize,
}

impl Shard {
    /// Whether the item at this position, counted from 0, is this shard's.
    pub fn holds(self, position: usize) -> bool {
        position % self.count == self.index - 1
    }
}

impl FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (index, count) = text.split_once('/').unwrap_or_default();
        match (index.parse(), count.parse()) {
            (Ok(index), Ok(count)) if (1..=count).contains(&index) => Ok(Shard { index, count }),
            _ => Err("expected I/N, with I from 1 to N"),
        }
    }
}
