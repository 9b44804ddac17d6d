//! Builds a program against the stand-in, runs it, and leaves nothing of either behind.

use std::ffi::{OsStr, OsString};
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::time::Duration;
use std::{env, io, thread};

use warpsift_ir::InputError;
use warpsift_models::targets::capability;
use warpsift_readers::has_extension;

use super::server::Server;
use super::{DEFAULT_ARCHITECTURE, Settings, build_hip, wire};
use crate::files::Scratch;
use crate::process::Family;
use crate::{hipcc, nvcc};

macro_rules! library {
    ($name:literal) => {
        ($name, include_bytes!(concat!(env!("OUT_DIR"), "/", $name)))
    };
}

const LIBRARIES: [(&str, &[u8]); 8] = [
    library!("libamdhip64.so.6"),
    library!("libcudart.so.13"),
    library!("libcudart.so.12"),
    library!("libcublas.so.13"),
    library!("libcublas.so.12"),
    library!("libcublasLt.so.13"),
    library!("libcublasLt.so.12"),
    library!("libcuda.so.1"),
];
/// What the linker looks for, and the library that it finds.
const LINK_NAMES: [(&str, &str); 5] = [
    ("libamdhip64.so", "libamdhip64.so.6"),
    ("libcudart.so", "libcudart.so.13"),
    ("libcublas.so", "libcublas.so.13"),
    ("libcublasLt.so", "libcublasLt.so.13"),
    ("libcuda.so", "libcuda.so.1"),
];
const ARCHITECTURE_OPTIONS: [&str; 4] =
    ["-arch", "--gpu-architecture", "-gencode", "--generate-code"];
const TICK: Duration = Duration::from_millis(2);

/// A temporary folder that holds the stand-in, its socket, and the program if it is built here.
pub struct StandIn {
    folder: Scratch,
}

pub enum Ending {
    Exited(u8),
    Killed {
        signal: i32,
    },
    /// By an interrupt or the time limit.
    Stopped,
}

fn cannot(action: &str) -> impl Fn(io::Error) -> InputError {
    move |error| InputError::new(format!("cannot {action}: {error}"))
}

/// Puts an entry at the front of a list in the environment.
fn prepend(command: &mut Command, variable: &str, first: &OsStr) {
    let all = [Some(first.to_owned()), command_variable(command, variable)];
    command.env(variable, Vec::from_iter(all.into_iter().flatten()).join(OsStr::new(":")));
}

fn command_variable(command: &Command, variable: &str) -> Option<OsString> {
    let set = command.get_envs().find(|(name, _)| *name == variable).and_then(|(_, value)| value);
    set.map(OsStr::to_owned).or_else(|| env::var_os(variable)).filter(|value| !value.is_empty())
}

/// PTX alone, for the target if that names an architecture.
fn architecture_option(settings: &Settings) -> String {
    let named = settings.loader.targets.first().filter(|name| capability(name).is_some());
    let number = named.map_or(format!("{DEFAULT_ARCHITECTURE}"), |name| name.replace("sm_", ""));
    // Hopper's own instructions need the suffix, and it costs other code nothing.
    let suffix = if number == "90" { "a" } else { "" };
    format!("-gencode=arch=compute_{number}{suffix},code=compute_{number}{suffix}")
}

impl StandIn {
    pub fn install() -> Result<Self, InputError> {
        let (folder, failed) = (Scratch::new()?, cannot("write to the temporary folder"));
        LIBRARIES
            .iter()
            .try_for_each(|(name, bytes)| folder.write(name, bytes))
            .map_err(&failed)?;
        LINK_NAMES.iter().try_for_each(|(link, name)| folder.link(link, name)).map_err(&failed)?;
        Ok(StandIn { folder })
    }

    /// Compiles a source with more of its compiler's arguments. `None` if the run was stopped meanwhile.
    pub fn build(
        &self,
        source: &Path,
        more: &[OsString],
        settings: &Settings,
    ) -> Result<Option<PathBuf>, InputError> {
        let target = settings.loader.targets.first().map(String::as_str);
        let is_hip = has_extension(source, &["hip"])
            || hipcc::chip_named(target).is_some() && !has_extension(source, &["cu"]);
        let name = if is_hip { "hipcc" } else { "nvcc" };
        let run = |mut compiler: Command| {
            compiler
                .env("TMPDIR", self.folder.plain_path())
                .stdin(Stdio::null())
                .stdout(io::stderr());
            let started = Family::start(compiler, Some(&self.folder));
            let status = started.and_then(|mut it| supervise(&mut it, settings, || Ok(())));
            match status.map_err(cannot(&format!("run {name}")))? {
                Some(status) if !status.success() => {
                    Err(InputError::new(format!("{name} could not build {}", source.display())))
                }
                status => Ok(status.is_some()),
            }
        };
        let is_built = match is_hip {
            true => build_hip::build(source, more, target, &self.folder, run)?,
            false => run(self.nvcc(source, more, settings)?)?,
        };
        Ok(is_built.then(|| self.folder.path().join("program")))
    }

    fn nvcc(
        &self,
        source: &Path,
        more: &[OsString],
        settings: &Settings,
    ) -> Result<Command, InputError> {
        let folder = &self.folder.plain_path();
        let mut nvcc = Command::new(nvcc::locate()?);
        nvcc.arg(nvcc::source_argument(source)?).arg("-L").arg(folder).args(more);
        let has = |option: &str| more.iter().any(|word| word.to_string_lossy().starts_with(option));
        if !ARCHITECTURE_OPTIONS.into_iter().any(has) {
            nvcc.arg(architecture_option(settings));
        }
        if !has("-G") && !has("--device-debug") {
            nvcc.arg("-lineinfo");
        }
        if !has("-g") && !has("--debug") {
            // Line tables alone, to say where a buffer was allocated.
            nvcc.args(["-Xcompiler", "-g1"]);
        }
        nvcc.args(["-cudart=shared", "-cudadevrt=none", "-o"]).arg(folder.join("program"));
        Ok(nvcc)
    }

    fn command(&self, program: &Path, arguments: &[OsString], socket: &Path) -> Command {
        let (mut command, folder) = (Command::new(program), self.folder.plain_path());
        command.args(arguments).env(wire::SOCKET_VARIABLE, socket);
        prepend(&mut command, "LD_LIBRARY_PATH", folder.as_os_str());
        // A search path inside the program would otherwise win.
        for (name, _) in LIBRARIES {
            prepend(&mut command, "LD_PRELOAD", folder.join(name).as_os_str());
        }
        command
    }

    /// Runs a program, and answers each of its processes that uses the runtime.
    pub fn run(
        &self,
        program: &Path,
        arguments: &[OsString],
        settings: &Settings,
    ) -> Result<Ending, InputError> {
        let socket = self.folder.plain_path().join("socket");
        let listener = UnixListener::bind(&socket).map_err(cannot("open a socket"))?;
        listener.set_nonblocking(true).map_err(cannot("open a socket"))?;
        let family = Family::start(self.command(program, arguments, &socket), Some(&self.folder));
        let mut family = family.map_err(cannot(&format!("run {}", settings.program)))?;
        let answerer = &Server::new(settings);
        thread::scope(|scope| {
            let (mut servers, mut results) = (Vec::new(), Vec::new());
            let status = supervise(&mut family, settings, || {
                while let Ok((socket, _)) = listener.accept() {
                    let connection = Connection(socket.try_clone()?);
                    let own = Connection(socket.try_clone()?);
                    let server = thread::Builder::new().stack_size(STACK_BYTES);
                    let server = server.spawn_scoped(scope, move || {
                        let _hangs_up = own;
                        answerer.serve(socket)
                    })?;
                    servers.push((connection, server));
                }
                // A program may start any number of threads, one after another.
                let ended = servers.extract_if(.., |(_, server)| server.is_finished());
                results.extend(
                    ended.map(|(_, server)| server.join()).filter(|it| !matches!(it, Ok(Ok(())))),
                );
                Ok(())
            });
            drop(family);
            let servers = Vec::from_iter(servers.into_iter().map(|(_, server)| server));
            for result in results.into_iter().chain(servers.into_iter().map(|it| it.join())) {
                result.unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
            }
            Ok(match status.map_err(cannot("wait for the program"))? {
                None => Ending::Stopped,
                Some(_) if settings.options.monitor.should_stop() => Ending::Stopped,
                Some(status) => match status.signal() {
                    Some(signal) => Ending::Killed { signal },
                    None => Ending::Exited(status.code().unwrap_or(wire::ABANDONED) as u8),
                },
            })
        })
    }
}

/// As much as the main thread has, which the limits on nesting are set for.
const STACK_BYTES: usize = 8 << 20;

/// Hangs up when it is dropped, whoever else holds the socket.
struct Connection(UnixStream);

impl Drop for Connection {
    fn drop(&mut self) {
        // It fails only if the other end has gone already.
        let _ = self.0.shutdown(Shutdown::Both);
    }
}

/// Waits for a program, with a chore at every tick. `None` if the run is stopped first.
fn supervise(
    family: &mut Family,
    settings: &Settings,
    mut chore: impl FnMut() -> io::Result<()>,
) -> io::Result<Option<ExitStatus>> {
    while !settings.options.monitor.should_stop() {
        chore()?;
        if let Some(status) = family.try_wait()? {
            // Ctrl-C reaches the program too, and is no fault of its own.
            return Ok(Some(status).filter(|_| !settings.options.monitor.should_stop()));
        }
        thread::sleep(TICK);
    }
    Ok(None)
}
