//! `warpsift run`: a whole program, with its launches checked.

mod build_hip;
mod stand_in;

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use clap::Args;
use signal_hook::consts::{SIGHUP, SIGTERM};
use signal_hook::low_level;
use warpsift_cuda::{Selection, Settings};
use warpsift_device::{MOST_GPUS, locked, python};
use warpsift_ir::InputError;
use warpsift_readers::has_extension;

use self::stand_in::Ending;
pub use self::stand_in::StandIn;
use super::session::{Session, SessionFlags, SessionRunner};
use super::watch::Watch;
use super::{Status, print_to_stderr};
use crate::process;

const SOURCE_EXTENSIONS: [&str; 6] = ["cu", "hip", "cpp", "cc", "cxx", "c"];
/// A shell adds it to the number of the signal that ended a program.
const SIGNALLED: u8 = 128;

/// Run a CUDA or HIP program or a Python script with no GPU, and check its launches
#[derive(Args)]
#[command(
    override_usage = "warpsift run [OPTIONS] PROGRAM [SOURCES AND COMPILER OPTIONS] [-- ARGUMENTS]"
)]
pub struct Arguments {
    /// A CUDA or HIP source, a program that uses the shared CUDA runtime, or a Python script
    #[arg(required_unless_present = "arguments", default_value = "", hide_default_value = true)]
    #[arg(value_parser = clap::builder::OsStringValueParser::new())]
    program: OsString,
    /// Passed to the program, which is the first of them if none is named before
    #[arg(last = true)]
    arguments: Vec<OsString>,
    /// A word for the compiler; needed only where warpsift has an option of the same name
    #[arg(long, visible_alias = "hipcc", value_name = "WORD", allow_hyphen_values = true)]
    nvcc: Vec<OsString>,
    /// The exit status when there are findings; 0 keeps the program's own
    #[arg(long, value_name = "N", default_value_t = Status::Findings.code())]
    error_exitcode: u8,
    #[command(flatten)]
    launches: LaunchFlags,
    #[command(flatten)]
    device: DeviceFlags,
    #[command(flatten)]
    session: SessionFlags,
}

#[derive(Args)]
#[command(next_help_heading = "Launches", about = None, long_about = None)]
struct LaunchFlags {
    /// Check only kernels whose name or symbol holds this text; repeat it for several
    #[arg(long, value_name = "TEXT")]
    kernel: Vec<String>,
    /// Do not check kernels whose name or symbol holds this text; repeat it for several
    #[arg(long, value_name = "TEXT")]
    skip_kernel: Vec<String>,
    /// Do not check the first N launches of those kernels
    #[arg(long, value_name = "N", default_value_t = 0)]
    launch_skip: u64,
    /// Check at most N launches
    #[arg(long, value_name = "N")]
    launch_count: Option<u64>,
}

#[derive(Args)]
#[command(next_help_heading = "Device", about = None, long_about = None)]
struct DeviceFlags {
    /// How many GPUs each process sees
    #[arg(long, value_name = "N", default_value_t = 1)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=i64::from(MOST_GPUS)))]
    devices: u32,
    /// Report each allocation that is never freed
    #[arg(long)]
    leak_check: bool,
}

/// Turns each word after a source that is not one of our flags into `--nvcc=WORD`.
pub fn label_nvcc_words(mut line: Vec<OsString>) -> Vec<OsString> {
    if line.get(1).is_none_or(|subcommand| subcommand != "run") {
        return line;
    }
    let mut ours = Arguments::augment_args(clap::Command::new("run"));
    ours.build();
    let mut follows_source = false;
    let mut words = line[2..].iter_mut().take_while(|word| *word != "--");
    while let Some(word) = words.next() {
        let text = word.to_string_lossy();
        let name = text.split('=').next().unwrap_or_default();
        // nvcc has `-odir` and `-jtd`, but no option with a digit, a dot or a slash in its name.
        let is_joined = name.contains(|c: char| c.is_ascii_digit() || "./".contains(c));
        let flag = ours.get_arguments().find(|flag| {
            let value = flag.get_short().and_then(|it| name.strip_prefix('-')?.strip_prefix(it));
            let mut longs = flag.get_long_and_visible_aliases().into_iter().flatten();
            longs.any(|long| name.strip_prefix("--") == Some(long))
                || value.is_some_and(|value| value.is_empty() || is_joined)
        });
        match flag {
            Some(flag) if flag.get_action().takes_values() && name == text && !is_joined => {
                words.next();
            }
            Some(_) => {}
            None if follows_source => *word = ["--nvcc=".as_ref(), &**word].join("".as_ref()),
            None => follows_source = has_extension(&*word, &SOURCE_EXTENSIONS),
        }
    }
    line
}

pub fn run(mut arguments: Arguments) -> Result<u8, InputError> {
    // A test driver puts its launcher before a whole command line.
    if arguments.program.is_empty() && !arguments.arguments.is_empty() {
        arguments.program = arguments.arguments.remove(0);
    }
    let is_script = has_extension(&arguments.program, &["py"]);
    let file_name = Path::new(&arguments.program).file_name().unwrap_or_default();
    let is_python = is_script || file_name.as_encoded_bytes().starts_with(b"python");
    let flags = &arguments.session;
    if flags.target.targets.len() > 1 {
        return Err(InputError::new("a program runs on one target at a time"));
    }
    let options = flags.search.options();
    let (whole, each) =
        if is_script { (None, flags.search.time_limit) } else { (flags.search.time_limit, None) };
    let _watch = Watch::start(&options.monitor, whole);
    for signal in [SIGTERM, SIGHUP] {
        let monitor = options.monitor.clone();
        // SAFETY: the handler only stores to an atomic.
        unsafe { low_level::register(signal, move || monitor.stop.store(true, Relaxed)) }
            .map_err(|error| InputError::new(format!("cannot handle signals: {error}")))?;
    }
    let (name, mut loader) = (arguments.program.display().to_string(), flags.target.loader());
    if is_script && loader.targets.is_empty() {
        loader.targets.push(python::DEFAULT_TARGET.to_owned());
    }
    let mut session = Session::new(&name, flags, options)?;
    session.launch_time_limit = each;
    let session = Arc::new(Mutex::new(session));
    let runner = SessionRunner { loader, session: session.clone() };
    let (mut settings, launches) = (Settings::new(&name, Arc::new(runner)), &arguments.launches);
    (settings.devices, settings.leak_check) =
        (arguments.device.devices, arguments.device.leak_check);
    settings.selection = Selection {
        kernels: launches.kernel.clone(),
        skipped_kernels: launches.skip_kernel.clone(),
        skipped_launches: launches.launch_skip,
        most_launches: launches.launch_count,
    };
    let ending = build_and_run(&arguments, &settings)?;
    let (mut session, own) = (locked(&session), describe(&ending));
    if !matches!(ending, Ending::Exited(_)) {
        session.mark_incomplete();
    }
    // A wrapper, or `pytest`, is known for Python only once it has imported a framework.
    let is_python = is_python || session.is_python;
    if is_python {
        print_to_stderr(&session.tally.to_string());
    }
    print_to_stderr(&session.summary());
    // A script that finds no use for the GPU falls back to the CPU without a word. Other programs
    // may rightly launch nothing, as some tests of any suite do.
    let needs_a_launch = is_python || settings.selection != Selection::default();
    Ok(match session.finish()? {
        Status::Findings if arguments.error_exitcode != 0 => arguments.error_exitcode,
        Status::Clean if needs_a_launch && own == 0 && !session.has_launches() => {
            Status::Error.code()
        }
        Status::Findings | Status::Clean => own,
        Status::Inconclusive if matches!(ending, Ending::Killed { .. }) => own,
        status => status.code(),
    })
}

fn build_and_run(arguments: &Arguments, settings: &Settings) -> Result<Ending, InputError> {
    let stand_in = StandIn::install()?;
    let mut program = match Path::new(&arguments.program) {
        source if has_extension(source, &SOURCE_EXTENSIONS) => {
            match stand_in.build(source, &arguments.nvcc, settings)? {
                Some(built) => Command::new(built),
                None => return Ok(Ending::Stopped),
            }
        }
        script if has_extension(script, &["py"]) => {
            if !script.is_file() {
                let message = format!("cannot read {}: there is no such file", script.display());
                return Err(InputError::new(message));
            }
            let mut python = process::python();
            python.arg("--").arg(script);
            python
        }
        // The system would look for a bare name on `PATH` alone.
        built if built.is_file() && built.components().count() == 1 => {
            Command::new(Path::new(".").join(built))
        }
        built => Command::new(built),
    };
    program.args(&arguments.arguments);
    stand_in.run(program, settings)
}

/// Says how the program ended, unless it exited, and returns the status that stands for that.
fn describe(ending: &Ending) -> u8 {
    match *ending {
        Ending::Exited(status) => status,
        Ending::Killed { signal } => {
            let name = low_level::signal_name(signal).unwrap_or("a signal");
            print_to_stderr(&format!("warpsift: the program was ended by {name}\n"));
            SIGNALLED + signal as u8
        }
        Ending::Stopped => {
            print_to_stderr("warpsift: the run was stopped before the program ended\n");
            Status::Inconclusive.code()
        }
    }
}
