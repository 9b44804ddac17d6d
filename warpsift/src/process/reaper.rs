//! A process between warpsift and a program, which ends the program's descendants.
//!
//! A process group would not do: the program must stay in ours to keep the terminal, its children
//! may leave any group, and nothing in this process runs after a `SIGKILL`. The reaper adopts every
//! orphan below it, and kills them all when its line to warpsift closes.
//!
//! It is a fork that never calls `exec`, so it makes only system calls: it must not allocate, lock
//! or panic.

use std::io::{self, Read};
use std::net::Shutdown;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};
use std::{mem, ptr};

use libc::{c_int, pid_t};

/// How long the others get after the program has ended, as for a `tee` to write its last lines.
const GRACE: Duration = Duration::from_secs(1);
/// The only descriptors that the reaper keeps.
const LINE: c_int = 0;
const HOLD: c_int = 1;

pub struct Reaper {
    line: UnixStream,
}

impl Reaper {
    /// Makes the command's child a reaper, whose own child is the program. It keeps `hold` open.
    pub fn interpose(command: &mut Command, hold: Option<BorrowedFd>) -> io::Result<Reaper> {
        stop_ignoring_children();
        let (line, far_end) = UnixStream::pair()?;
        line.set_nonblocking(true)?;
        let hold = hold.map(|it| it.try_clone_to_owned()).transpose()?;
        let split = move || {
            let line = far_end.as_raw_fd();
            // SAFETY: this is the child of a fork, and both descriptors are open.
            unsafe { split(line, hold.as_ref().map_or(line, AsRawFd::as_raw_fd)) }
        };
        // SAFETY: it makes only system calls.
        unsafe { command.pre_exec(split) };
        Ok(Reaper { line })
    }

    /// The reaper sends it just before it ends.
    pub fn programs_status(&self) -> Option<ExitStatus> {
        let mut status = [0; size_of::<c_int>()];
        (&self.line).read_exact(&mut status).ok()?;
        Some(ExitStatus::from_raw(c_int::from_ne_bytes(status)))
    }

    pub fn hang_up(&self) -> io::Result<()> {
        self.line.shutdown(Shutdown::Write)
    }
}

/// A launcher may leave `SIGCHLD` ignored. Nothing would then wake the reaper, or keep a status.
fn stop_ignoring_children() {
    // SAFETY: the pointer is to a local value, for which zeros are valid.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(libc::SIGCHLD, ptr::null(), &mut action);
        if action.sa_sigaction == libc::SIG_IGN {
            libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        }
    }
}

/// Returns only in the program.
unsafe fn split(line: c_int, hold: c_int) -> io::Result<()> {
    // SAFETY: every pointer is to a local value or a literal, and a set of signals is plain bits.
    unsafe {
        let (mut all, mut before) = (mem::zeroed(), mem::zeroed());
        libc::sigfillset(&mut all);
        libc::sigprocmask(libc::SIG_SETMASK, &all, &mut before);
        libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1);
        let warpsift = libc::getppid();
        let program = libc::fork();
        if program < 0 {
            return Err(io::Error::last_os_error());
        }
        if program == 0 {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
            libc::sigprocmask(libc::SIG_SETMASK, &before, ptr::null_mut());
            return Ok(());
        }
        // What kills warpsift by its group or by its name must miss the reaper.
        libc::setpgid(0, 0);
        libc::prctl(libc::PR_SET_NAME, c"reaper".as_ptr());
        libc::dup2(line, LINE);
        libc::dup2(hold, HOLD);
        if libc::syscall(libc::SYS_close_range, HOLD + 1, u32::MAX, 0) != 0 {
            (HOLD + 1..libc::sysconf(libc::_SC_OPEN_MAX) as c_int)
                .for_each(|it| _ = libc::close(it));
        }
        let status = watch(program, warpsift, libc::signalfd(-1, &all, 0));
        while kill_children() {}
        if let Some(status) = status {
            libc::write(LINE, ptr::from_ref(&status).cast(), size_of::<c_int>());
        }
        libc::_exit(0)
    }
}

/// Waits until all have ended, the grace is over or the line closes. Gives the program's status.
unsafe fn watch(program: pid_t, warpsift: pid_t, signals: c_int) -> Option<c_int> {
    let mut ended: Option<(c_int, Instant)> = None;
    // SAFETY: every pointer is to a local value of the size given.
    unsafe {
        loop {
            let mut status = 0;
            match libc::waitpid(-1, &mut status, libc::WNOHANG) {
                -1 => break,
                0 => {}
                child => {
                    ended = ended.or((child == program).then(|| (status, Instant::now())));
                    continue;
                }
            }
            let left = ended.map(|(_, at)| GRACE.saturating_sub(at.elapsed()).as_millis() as c_int);
            let mut events =
                [LINE, signals].map(|fd| libc::pollfd { fd, events: libc::POLLIN, revents: 0 });
            libc::poll(events.as_mut_ptr(), 2, left.unwrap_or(-1));
            if events[0].revents != 0 || left == Some(0) {
                break;
            }
            if events[1].revents != 0 {
                let mut signal: libc::signalfd_siginfo = mem::zeroed();
                libc::read(signals, ptr::from_mut(&mut signal).cast(), size_of_val(&signal));
                // What the program or warpsift sends here is meant for the other.
                let sender = (signal.ssi_code == libc::SI_USER).then_some(signal.ssi_pid as pid_t);
                if sender == Some(program) {
                    libc::kill(warpsift, signal.ssi_signo as c_int);
                } else if sender == Some(warpsift) && ended.is_none() {
                    libc::kill(program, signal.ssi_signo as c_int);
                }
            }
        }
    }
    ended.map(|(status, _)| status)
}

/// Their own children then become ours. Returns whether any child ended.
unsafe fn kill_children() -> bool {
    let (mut list, mut has_ended_any) = ([0u8; 4096], false);
    // SAFETY: the pointers are to a literal, and to a buffer of the size given.
    unsafe {
        let file = libc::open(c"/proc/thread-self/children".as_ptr(), libc::O_RDONLY);
        libc::read(file, list.as_mut_ptr().cast(), list.len());
        libc::close(file);
        let words = list.split(|&byte| byte == b' ');
        for child in words.filter_map(|word| str::from_utf8(word).ok()?.parse::<pid_t>().ok()) {
            // The first wait also refuses a number that the end of the buffer cut short.
            has_ended_any |= match libc::waitpid(child, ptr::null_mut(), libc::WNOHANG) {
                0 => {
                    libc::kill(child, libc::SIGKILL) == 0
                        && libc::waitpid(child, ptr::null_mut(), 0) == child
                }
                reaped => reaped == child,
            };
        }
    }
    has_ended_any
}
