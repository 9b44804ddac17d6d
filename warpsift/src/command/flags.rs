//! Flags that several subcommands share. Each group is added with `#[command(flatten)]`.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use warpsift_ir::{InputError, NoteClass};
use warpsift_readers::launch::FirstLook;
pub use warpsift_sim::Shard;
use warpsift_sim::{Kind, Known, NotePolicy, Options, Search, SimdLevel, Waiver};

use super::Output;
use super::watch::Watch;
use crate::baseline::{BaselineFile, Recorder};
use crate::{Loader, parse_shape};

const MAX_JOBS: usize = 1024;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    #[default]
    Text,
    /// One object a line
    Json,
    /// SARIF 2.1.0, for code scanning; only for the findings of `check` and `run`
    Sarif,
}

impl Format {
    pub(super) fn refuse_sarif(self, command: &str) -> Result<(), InputError> {
        if self != Format::Sarif {
            return Ok(());
        }
        Err(InputError::new(format!("`{command}` prints text or JSON; `check` prints SARIF")))
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Output", about = None, long_about = None)]
pub struct OutputFlags {
    /// How to print the report
    #[arg(long, value_enum, default_value_t)]
    pub format: Format,
    /// Write the report to this file
    #[arg(long, short, value_name = "FILE")]
    pub output: Option<PathBuf>,
}

impl OutputFlags {
    pub fn open(&self) -> Result<Output, InputError> {
        Output::new(self.output.as_deref())
    }
}

#[derive(clap::Args, Clone, Debug, Default)]
#[command(next_help_heading = "Cases", about = None, long_about = None)]
pub struct TargetFlags {
    /// Run on this target instead of the input's own; repeat it for several
    #[arg(long = "target", value_name = "NAME|FILE.toml")]
    pub targets: Vec<String>,
    /// Override a field of the target, switch a compiler pass, or pick a scenario's option
    #[arg(long = "set", value_name = "KEY=VALUE", value_parser = parse_setting)]
    pub settings: Vec<(String, String)>,
}

impl TargetFlags {
    pub fn loader(&self) -> Loader {
        let TargetFlags { targets, settings } = self.clone();
        Loader { targets, settings, ..Loader::default() }
    }
}

/// Everything that decides which cases an input gives.
#[derive(clap::Args, Clone, Debug, Default)]
#[command(next_help_heading = "With no launch file", about = None, long_about = None)]
pub struct InputFlags {
    /// The kernel to run [default: each in turn]
    #[arg(long, value_name = "NAME")]
    kernel: Option<String>,
    /// CTAs in the grid
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = parse_shape)]
    grid: Option<[u32; 3]>,
    /// Threads in a CTA
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = parse_shape)]
    block: Option<[u32; 3]>,
    /// CTAs in a cluster
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = parse_shape)]
    cluster: Option<[u32; 3]>,
    /// Dynamic shared memory
    #[arg(long, value_name = "N")]
    shared_bytes: Option<u32>,
    /// Launch with all CTAs resident at once
    #[arg(long)]
    cooperative: bool,
    /// The next argument: a number, DTYPE[LEN], DTYPE[LEN]:FILL, FILE.npy, or _ to make it up
    #[arg(long = "arg", value_name = "[INDEX=]VALUE", allow_hyphen_values = true)]
    arguments: Vec<String>,
    #[command(flatten)]
    target: TargetFlags,
    /// Keep only the case with this name, as a report prints it
    #[arg(long, value_name = "NAME")]
    case: Option<String>,
}

impl InputFlags {
    pub fn loader(&self) -> Loader {
        let InputFlags {
            kernel,
            grid,
            block,
            cluster,
            shared_bytes,
            cooperative,
            arguments,
            target,
            case,
        } = self.clone();
        let first_look =
            FirstLook { kernel, grid, block, cluster, shared_bytes, cooperative, arguments };
        Loader { case, first_look, ..target.loader() }
    }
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
    pub deny: Vec<NoteClass>,
    /// Let the findings that this file records pass, and fail only on new ones
    #[arg(long, value_name = "FILE", value_parser = parse_baseline)]
    pub baseline: Option<BaselineFile>,
    /// Threads to use; the report does not depend on it [default: all cores]
    #[arg(long, short, value_name = "N")]
    pub jobs: Option<NonZeroUsize>,
    /// Stop a CTA after this many warp instructions
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    pub step_limit: Option<u64>,
    /// Stop after this long, and report what was found so far
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    pub time_limit: Option<Duration>,
    /// The widest vector instructions to use; the report does not depend on it
    #[arg(long, value_name = "LEVEL", value_parser = parse_simd, hide_short_help = true)]
    pub simd: Option<SimdLevel>,
    /// Skip the fast pass; a verdict that it would prove may then rest on a sample of schedules
    #[arg(long, hide_short_help = true)]
    pub no_sieve: bool,
    /// Say which pass ran each launch, why, and for how long
    #[arg(long, hide_short_help = true)]
    pub profile: bool,
}

#[derive(clap::Args, Clone, Debug)]
#[command(next_help_heading = "Search", about = None, long_about = None)]
pub struct RecordFlag {
    /// Record the findings in this file for --baseline, and let them pass
    #[arg(long, value_name = "FILE", conflicts_with = "baseline")]
    pub write_baseline: Option<PathBuf>,
}

impl RecordFlag {
    pub fn recorder(&self) -> Result<Option<Recorder>, InputError> {
        self.write_baseline.as_deref().map(Recorder::new).transpose()
    }

    pub fn apply(&self, mut options: Options) -> Options {
        if self.write_baseline.is_some() {
            options.note_policy.baseline = Known::All;
        }
        options
    }
}

#[derive(Clone, Debug)]
pub enum Allowance {
    Class(NoteClass),
    Place(Waiver),
}

impl SearchFlags {
    pub fn options(&self) -> Options {
        let defaults = Options::default();
        let mut note_policy =
            NotePolicy { strict: self.strict, denied: self.deny.clone(), ..NotePolicy::default() };
        note_policy.baseline =
            self.baseline.as_ref().map(|file| file.known.clone()).unwrap_or_default();
        for allowance in &self.allow {
            match allowance {
                Allowance::Class(class) => note_policy.allowed.push(*class),
                Allowance::Place(waiver) => note_policy.waivers.push(waiver.clone()),
            }
        }
        if self.profile {
            defaults.monitor.profiler.get_or_init(|| {
                |profile| super::print_to_stderr(&crate::render::profile(&profile))
            });
        }
        let jobs = self.jobs.or_else(|| std::thread::available_parallelism().ok());
        Options {
            seed: self.seed,
            search: match self.schedules {
                _ if self.exhaustive => Search::Exhaustive,
                Some(count) => Search::Schedules(count),
                None => Search::Budgeted,
            },
            note_policy,
            step_limit: self.step_limit.unwrap_or(defaults.step_limit),
            jobs: jobs.map_or(1, NonZeroUsize::get).min(MAX_JOBS),
            simd: self.simd.unwrap_or(defaults.simd),
            sieve: !self.no_sieve,
            ..defaults
        }
    }

    /// Those of the flags that change what a given schedule shows, one word each.
    pub fn for_replay(&self) -> Vec<String> {
        let allowed = self.allow.iter().map(|allowance| match allowance {
            Allowance::Class(class) => class.name().to_owned(),
            Allowance::Place(Waiver { kind: None, file, line }) => format!("{file}:{line}"),
            Allowance::Place(Waiver { kind: Some(kind), file, line }) => {
                format!("{}@{file}:{line}", kind.name())
            }
        });
        let valued = (allowed.map(|allowance| ("--allow", allowance)))
            .chain(self.deny.iter().map(|class| ("--deny", class.name().to_owned())))
            .chain(self.baseline.iter().map(|file| ("--baseline", file.path.display().to_string())))
            .chain(self.step_limit.map(|steps| ("--step-limit", steps.to_string())));
        let strict = self.strict.then(|| "--strict".to_owned());
        strict.into_iter().chain(valued.flat_map(|(flag, value)| [flag.into(), value])).collect()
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

fn parse_baseline(path: &str) -> Result<BaselineFile, String> {
    BaselineFile::open(path.as_ref()).map_err(|error| error.to_string())
}

fn parse_class(name: &str) -> Result<NoteClass, String> {
    NoteClass::named(name)
        .ok_or_else(|| unknown("class", name, NoteClass::ALL.iter().map(|class| class.name())))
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

fn parse_simd(name: &str) -> Result<SimdLevel, String> {
    let best = SimdLevel::new();
    let levels = [
        ("baseline", Some(SimdLevel::baseline())),
        #[cfg(target_arch = "x86_64")]
        ("sse4.2", best.as_sse4_2().map(SimdLevel::Sse4_2)),
        #[cfg(target_arch = "x86_64")]
        ("avx2", best.as_avx2().map(SimdLevel::Avx2)),
        #[cfg(target_arch = "x86_64")]
        ("avx512", best.as_avx512().map(SimdLevel::Avx512)),
        ("best", Some(best)),
    ];
    match levels.iter().find(|(known, _)| *known == name) {
        Some((_, level)) => level.ok_or_else(|| "this processor does not have it".to_owned()),
        None => Err(unknown("level", name, levels.iter().map(|(known, _)| *known))),
    }
}

pub(super) fn parse_seconds(text: &str) -> Result<Duration, String> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds.ok_or_else(|| "expected a number of seconds".to_owned())
}
