//! A temporary folder that only its owner can enter, and that goes however this process ends.

use std::io;
use std::path::{Path, PathBuf};
use std::process::Child;

use tempfile::TempDir;
use warpsift_ir::InputError;

pub struct Scratch {
    folder: TempDir,
    /// Removes the folder once no process holds its stdin any more. It is dropped after it.
    sweeper: Sweeper,
    #[cfg(target_os = "linux")]
    handle: std::fs::File,
}

impl Scratch {
    /// In the system's temporary folder.
    pub fn new() -> Result<Scratch, InputError> {
        let parent = std::env::temp_dir();
        Scratch::inside(&parent, "warpsift-").map_err(|error| {
            InputError::new(format!("cannot make a folder in {}: {error}", parent.display()))
                .with_help("set `TMPDIR` to a folder that you can write to")
        })
    }

    pub(super) fn inside(parent: &Path, prefix: &str) -> io::Result<Scratch> {
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let folder = builder.prefix(prefix).tempdir_in(parent)?;
        Ok(Scratch {
            sweeper: Sweeper(start_sweeper(folder.path()).ok()),
            #[cfg(target_os = "linux")]
            handle: std::fs::File::open(&folder)?,
            folder,
        })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// A path to it that is short and plain whatever `TMPDIR` is. A socket's path is limited to 107
    /// bytes, the loader splits paths at spaces and colons, and nvcc passes them through a shell.
    pub fn plain_path(&self) -> PathBuf {
        cfg_select! {
            target_os = "linux" => {
                use std::os::fd::AsRawFd;
                format!("/proc/{}/fd/{}", std::process::id(), self.handle.as_raw_fd()).into()
            }
            _ => self.path().to_owned(),
        }
    }

    /// While any process has this open, the folder outlives this one.
    #[cfg(target_os = "linux")]
    pub fn hold(&self) -> Option<std::os::fd::BorrowedFd<'_>> {
        Some(std::os::fd::AsFd::as_fd(self.sweeper.0.as_ref()?.stdin.as_ref()?))
    }

    #[cfg(target_os = "linux")]
    pub fn write(&self, name: impl AsRef<Path>, bytes: &[u8]) -> io::Result<()> {
        let path = self.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap_or(&path))?;
        std::fs::write(path, bytes)
    }

    #[cfg(target_os = "linux")]
    pub fn link(&self, name: &str, target: &str) -> io::Result<()> {
        std::os::unix::fs::symlink(target, self.path().join(name))
    }
}

/// `None` on a system with no shell, where only an orderly end removes the folder.
struct Sweeper(Option<Child>);

/// It keeps our stderr, so that whoever reads that to its end finds the folder gone.
#[cfg(unix)]
fn start_sweeper(folder: &Path) -> io::Result<Child> {
    use std::os::unix::process::CommandExt;
    use std::process::{Command, Stdio};

    const SCRIPT: &str = "trap '' HUP INT QUIT TERM; read -r _; command -p rm -rf -- \"$FOLDER\"";
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", SCRIPT]).env_clear().env("FOLDER", folder).process_group(0);
    shell.stdin(Stdio::piped()).stdout(Stdio::null()).spawn()
}

#[cfg(not(unix))]
fn start_sweeper(_: &Path) -> io::Result<Child> {
    Err(io::ErrorKind::Unsupported.into())
}

impl Drop for Sweeper {
    fn drop(&mut self) {
        if let Some(child) = &mut self.0 {
            // Either fails only if it has ended already.
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}
