//! `warpsift run`: a whole program, with its launches checked.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::PoisonError;
use std::sync::atomic::Ordering::Relaxed;

use clap::Args;
use signal_hook::consts::{SIGHUP, SIGTERM};
use signal_hook::low_level;
use warpsift_ir::InputError;
use warpsift_readers::has_extension;

use super::session::SessionFlags;
use super::{Status, print_to_stderr};
use crate::cuda::{DeviceFlags, Ending, Selection, Settings, StandIn};
use crate::process;

const SOURCE_EXTENSIONS: [&str; 6] = ["cu", "hip", "cpp", "cc", "cxx", "c"];
/// A shell adds it to the number of the signal that ended a program.
const SIGNALLED: u8 = 128;
/// Holds the id of a process that has become Python.
const HANDED_OVER: &str = "WARPSIFT_HANDED_OVER";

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
    selection: Selection,
    #[command(flatten)]
    device: DeviceFlags,
    #[command(flatten)]
    session: SessionFlags,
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
    let Arguments { program, session: flags, .. } = &arguments;
    if has_extension(program, &["py"]) {
        return Err(hand_to_python());
    }
    if flags.target.targets.len() > 1 {
        return Err(InputError::new("a program runs on one target at a time"));
    }
    let (options, _watch) = flags.search.start();
    for signal in [SIGTERM, SIGHUP] {
        let monitor = options.monitor.clone();
        // SAFETY: the handler only stores to an atomic.
        unsafe { low_level::register(signal, move || monitor.stop.store(true, Relaxed)) }
            .map_err(|error| InputError::new(format!("cannot handle signals: {error}")))?;
    }
    let name = program.display().to_string();
    let settings = Settings::new(
        &name,
        flags,
        (arguments.selection.clone(), arguments.device.clone()),
        options,
    )?;
    let ending = build_and_run(&arguments, &settings)?;
    let mut session = settings.session.into_inner().unwrap_or_else(PoisonError::into_inner);
    let own = describe(&ending);
    if !matches!(ending, Ending::Exited(_)) {
        session.mark_incomplete();
    }
    print_to_stderr(&session.summary());
    Ok(match session.finish()? {
        Status::Findings if arguments.error_exitcode != 0 => arguments.error_exitcode,
        Status::Findings | Status::Clean => own,
        Status::Inconclusive if matches!(ending, Ending::Killed { .. }) => own,
        status => status.code(),
    })
}

fn build_and_run(arguments: &Arguments, settings: &Settings) -> Result<Ending, InputError> {
    let stand_in = StandIn::install()?;
    let program = match Path::new(&arguments.program) {
        source if has_extension(source, &SOURCE_EXTENSIONS) => {
            stand_in.build(source, &arguments.nvcc, settings)?
        }
        // The system would look for a bare name on `PATH` alone.
        built if built.is_file() && built.components().count() == 1 => {
            Some(Path::new(".").join(built))
        }
        built => Some(built.to_owned()),
    };
    let run = |program: PathBuf| stand_in.run(&program, &arguments.arguments, settings);
    program.map_or(Ok(Ending::Stopped), run)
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

/// Replaces this process, and so returns only if it cannot.
fn hand_to_python() -> InputError {
    // The package hands back a command line that it does not understand.
    let own_id = std::process::id().to_string();
    if std::env::var(HANDED_OVER).is_ok_and(|handed| handed == own_id) {
        return InputError::new("one of these flags is for CUDA programs, not for Python scripts");
    }
    // Python's own status for a missing module is 1, which would read as a finding.
    let finds_package = "import importlib.util as u; raise SystemExit(not u.find_spec('warpsift'))";
    let mut probe = Command::new("python3");
    probe.args(["-c", finds_package]);
    if process::output(probe, None).is_ok_and(|(status, _)| !status.success()) {
        return InputError::new("python3 does not have the warpsift package")
            .with_help("install it with `pip install .` in a checkout");
    }
    let words = std::env::args_os().skip_while(|word| word != "run");
    let mut python = Command::new("python3");
    let error = python.args(["-m", "warpsift"]).args(words).env(HANDED_OVER, own_id).exec();
    InputError::new(format!("cannot run python3: {error}"))
}
