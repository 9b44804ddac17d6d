//! Programs that crash, hang or are interrupted.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Stdio;

use crate::{Run, calls, folder, or_skip};

#[test]
fn a_launch_before_a_crash_is_still_checked() {
    let (calls, temporary) = (or_skip!(calls()), folder());
    let run = Run::of(calls.command("-- crash").env("TMPDIR", temporary.path()));
    assert!(run.stderr.contains("error[race]") && run.stderr.contains("SIGSEGV"), "{run:?}");
    assert_eq!((run.status, temporary.path().read_dir().unwrap().count()), (1, 0));
    assert_eq!(calls.run("--skip-kernel collide -- crash").status, 128 + libc::SIGSEGV);
}

#[test]
fn an_interrupt_ends_the_program_and_keeps_its_findings() {
    let calls = or_skip!(calls());
    for signal in [libc::SIGINT, libc::SIGTERM] {
        let temporary = folder();
        let mut command = calls.command("-- hang");
        command.env("TMPDIR", temporary.path()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let program = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        // SAFETY: it takes no pointer, and the child has not been waited for.
        assert_eq!(unsafe { libc::kill(child.id() as libc::pid_t, signal) }, 0);
        let output = child.wait_with_output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        assert!(String::from_utf8_lossy(&output.stderr).contains("1 with 1 distinct finding"));
        assert!(!Path::new("/proc").join(program).exists());
        assert_eq!(temporary.path().read_dir().unwrap().count(), 0);
    }
}

#[test]
fn a_program_does_not_go_on_past_a_deadlock() {
    let run = or_skip!(calls()).run("-- deadlock");
    assert_eq!((run.status, &*run.stdout), (1, ""));
    assert!(run.stderr.contains("error[deadlock]"), "{run:?}");
}
