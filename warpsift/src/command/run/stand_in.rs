//! Builds a program against the stand-in, runs it, and leaves nothing of either behind.

use std::ffi::{OsStr, OsString};
use std::os::unix::net::UnixListener;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;
use std::{env, io, thread};

use warpsift_cuda::stand_in::{LIBRARIES, LINK_NAMES, hooks};
use warpsift_cuda::{Server, Settings, Threads, wire};
use warpsift_ir::InputError;
use warpsift_models::targets::{DEFAULT_ARCHITECTURE, capability};
use warpsift_readers::has_extension;

use super::build_hip;
use crate::files::Scratch;
use crate::process::Family;
use crate::{hipcc, nvcc};

const PYTHON_FOLDER: &str = "python";
const SOCKET: &str = "socket";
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

/// PTX alone, for the target if that names an architecture.
fn architecture_option(target: Option<&str>) -> String {
    let named = target.filter(|name| capability(name).is_some());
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
        for (path, text) in hooks() {
            folder.write(Path::new(PYTHON_FOLDER).join(path), text).map_err(&failed)?;
        }
        Ok(StandIn { folder })
    }

    /// Compiles a source with more of its compiler's arguments. `None` if the run was stopped meanwhile.
    pub fn build(
        &self,
        source: &Path,
        more: &[OsString],
        settings: &Settings,
    ) -> Result<Option<PathBuf>, InputError> {
        let runner = settings.runner();
        let (target, _) = runner.target();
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
            false => run(self.nvcc(source, more, target)?)?,
        };
        Ok(is_built.then(|| self.folder.path().join("program")))
    }

    fn nvcc(
        &self,
        source: &Path,
        more: &[OsString],
        target: Option<&str>,
    ) -> Result<Command, InputError> {
        let folder = &self.folder.plain_path();
        let mut nvcc = Command::new(nvcc::locate()?);
        nvcc.arg(nvcc::source_argument(source)?).arg("-L").arg(folder).args(more);
        let has = |option: &str| more.iter().any(|word| word.to_string_lossy().starts_with(option));
        if !ARCHITECTURE_OPTIONS.into_iter().any(has) {
            nvcc.arg(architecture_option(target));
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

    /// What a process needs in order to load the stand-in and the hooks, and to reach warpsift.
    pub fn environment(&self) -> Vec<(&'static str, OsString)> {
        let folder = self.folder.plain_path();
        // A search path inside the program would win over `LD_LIBRARY_PATH`.
        let preloaded = self.libraries().into_iter().map(PathBuf::into_os_string);
        let lists = [
            ("LD_PRELOAD", Vec::from_iter(preloaded)),
            ("LD_LIBRARY_PATH", vec![folder.clone().into()]),
            ("LIBRARY_PATH", vec![folder.clone().into()]),
            ("PYTHONPATH", vec![folder.join(PYTHON_FOLDER).into()]),
        ];
        let in_front = |(variable, mut entries): (&'static str, Vec<OsString>)| {
            entries.extend(env::var_os(variable).filter(|value| !value.is_empty()));
            (variable, entries.join(OsStr::new(":")))
        };
        let socket = (wire::SOCKET_VARIABLE, folder.join(SOCKET).into());
        lists.into_iter().map(in_front).chain([socket]).collect()
    }

    /// The driver comes first.
    pub fn libraries(&self) -> Vec<PathBuf> {
        LIBRARIES.iter().rev().map(|(name, _)| self.folder.plain_path().join(name)).collect()
    }

    pub fn listen(&self) -> Result<UnixListener, InputError> {
        UnixListener::bind(self.folder.plain_path().join(SOCKET)).map_err(cannot("open a socket"))
    }

    /// Runs a program, and answers each of its processes that uses the runtime.
    pub fn run(&self, mut program: Command, settings: &Settings) -> Result<Ending, InputError> {
        let listener = self.listen()?;
        listener.set_nonblocking(true).map_err(cannot("open a socket"))?;
        let name = program.get_program().display().to_string();
        program.envs(self.environment());
        let family = Family::start(program, Some(&self.folder));
        let mut family = family.map_err(cannot(&format!("run {name}")))?;
        let server = &Server::new(settings);
        thread::scope(|scope| {
            let mut threads = Threads::new(scope, server);
            let status = supervise(&mut family, settings, || {
                while let Ok((socket, _)) = listener.accept() {
                    threads.start(socket)?;
                }
                Ok(())
            });
            drop(family);
            threads.finish()?;
            Ok(match status.map_err(cannot("wait for the program"))? {
                None => Ending::Stopped,
                Some(_) if settings.monitor.should_stop() => Ending::Stopped,
                Some(status) => match status.signal() {
                    Some(signal) => Ending::Killed { signal },
                    None => Ending::Exited(status.code().unwrap_or(wire::ABANDONED) as u8),
                },
            })
        })
    }

    /// Answers this process itself, and its children, for as long as it lasts.
    pub fn serve_in_background(self, settings: Arc<Settings>) -> Result<(), InputError> {
        let listener = self.listen()?;
        let serve = move || {
            let (_kept, server) = (self, &Server::new(&settings));
            thread::scope(|scope| {
                let mut threads = Threads::new(scope, server);
                // A process whose thread cannot start finds its socket closed.
                listener.incoming().flatten().for_each(|socket| _ = threads.start(socket));
            })
        };
        thread::Builder::new().spawn(serve).map(drop).map_err(cannot("start a thread"))
    }
}

/// Waits for a program, with a chore at every tick. `None` if the run is stopped first.
fn supervise(
    family: &mut Family,
    settings: &Settings,
    mut chore: impl FnMut() -> io::Result<()>,
) -> io::Result<Option<ExitStatus>> {
    while !settings.monitor.should_stop() {
        chore()?;
        if let Some(status) = family.try_wait()? {
            // Ctrl-C reaches the program too, and is no fault of its own.
            return Ok(Some(status).filter(|_| !settings.monitor.should_stop()));
        }
        thread::sleep(TICK);
    }
    Ok(None)
}
