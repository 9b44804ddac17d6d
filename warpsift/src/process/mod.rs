//! Every program that warpsift starts. `clippy.toml` keeps all other modules from starting one.
//!
//! On Linux, a program and all that descend from it end when their [`Family`] is dropped, and when
//! this process ends in any way. Elsewhere, only the program itself ends, and only at a drop.
#![allow(clippy::disallowed_methods)]

#[cfg(target_os = "linux")]
mod reaper;

use std::io::{self, Read};
use std::process::{Child, ChildStdin, ChildStdout, Command, ExitStatus, Stdio};

use crate::files::Scratch;

/// The interpreter that scripts are run by. The package's own command names its interpreter.
pub fn python() -> Command {
    Command::new(std::env::var_os("WARPSIFT_PYTHON").unwrap_or_else(|| "python3".into()))
}

pub struct Family {
    child: Child,
    #[cfg(target_os = "linux")]
    reaper: reaper::Reaper,
}

impl Family {
    /// `folder` is kept until the last of them has ended.
    pub fn start(mut command: Command, folder: Option<&Scratch>) -> io::Result<Family> {
        #[cfg(not(target_os = "linux"))]
        let _ = folder;
        Ok(Family {
            #[cfg(target_os = "linux")]
            reaper: reaper::Reaper::interpose(&mut command, folder.and_then(Scratch::hold))?,
            child: command.spawn()?,
        })
    }

    /// If the command asked for both.
    pub fn take_pipes(&mut self) -> Option<(ChildStdin, ChildStdout)> {
        self.child.stdin.take().zip(self.child.stdout.take())
    }

    /// The program's status, once all have ended.
    #[cfg(target_os = "linux")]
    pub fn try_wait(&mut self) -> io::Result<Option<ExitStatus>> {
        Ok(self.child.try_wait()?.map(|status| self.programs_status(status)))
    }

    fn programs_status(&self, childs: ExitStatus) -> ExitStatus {
        cfg_select! {
            target_os = "linux" => self.reaper.programs_status().unwrap_or(childs),
            _ => childs,
        }
    }
}

impl Drop for Family {
    fn drop(&mut self) {
        // These fail only if it has ended already.
        let _ = cfg_select! {
            target_os = "linux" => self.reaper.hang_up(),
            _ => self.child.kill(),
        };
        let _ = self.child.wait();
    }
}

/// Runs a program to its end with no input, and gives what it printed on both streams.
pub fn output(mut command: Command, folder: Option<&Scratch>) -> io::Result<(ExitStatus, String)> {
    let (mut reader, writer) = io::pipe()?;
    command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
    let (mut family, mut printed) = (Family::start(command, folder)?, Vec::new());
    reader.read_to_end(&mut printed)?;
    let status = family.child.wait()?;
    Ok((family.programs_status(status), String::from_utf8_lossy(&printed).into_owned()))
}
