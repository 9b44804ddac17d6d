//! For a program that runs inside warpsift's own process, as a Python script does.
//!
//! A reaper must be an ancestor, so the work goes on in a fork below one. The process that the user
//! started stands in for that fork: it passes signals on, and ends as the fork did.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;
use std::{io, mem, ptr};

use libc::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, c_int, c_void, siginfo_t};

use super::reaper::Reaper;

const PASSED_ON: [c_int; 6] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2];

static REAPER: AtomicI32 = AtomicI32::new(0);

/// Returns `Ok` only in the fork, which ends with all its descendants when this process does.
///
/// # Safety
/// The fork has only the calling thread, so no other may hold a lock that it will need.
pub unsafe fn continue_below_reaper() -> io::Result<()> {
    // SAFETY: the caller promises the same.
    let Some((reaper, id)) = (unsafe { Reaper::fork() })? else { return Ok(()) };
    REAPER.store(id, Relaxed);
    // SAFETY: every pointer is to a local value, and the handler makes only a system call.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        action.sa_sigaction = pass_on as *const () as libc::sighandler_t;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
        for signal in PASSED_ON {
            libc::sigaction(signal, &action, ptr::null_mut());
        }
        let mut reapers = 0;
        while libc::waitpid(id, &mut reapers, 0) < 0
            && io::Error::last_os_error().kind() == io::ErrorKind::Interrupted
        {}
        let status = reaper.programs_status().unwrap_or(ExitStatus::from_raw(reapers));
        if let Some(signal) = status.signal() {
            // Our core file would take the place of the fork's.
            libc::prctl(libc::PR_SET_DUMPABLE, 0);
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        }
        libc::_exit(status.code().unwrap_or(libc::EXIT_FAILURE))
    }
}

unsafe extern "C" fn pass_on(signal: c_int, about: *const siginfo_t, _: *mut c_void) {
    // SAFETY: the kernel gives a valid pointer.
    unsafe {
        // A terminal's keys reach the whole process group by themselves.
        let is_key = matches!(signal, SIGINT | SIGQUIT) && (*about).si_code == libc::SI_KERNEL;
        if !is_key {
            libc::kill(REAPER.load(Relaxed), signal);
        }
    }
}
