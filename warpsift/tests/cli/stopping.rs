//! However a command ends, it leaves no process and no temporary file.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use crate::folder::{Folder, Run};

/// It has a child, and an orphan in a session of its own that ignores polite signals.
const SPREADS: &str = r#"#!/bin/sh
case $TMPDIR in /proc/*) touch "$TMPDIR/intermediate";; esac
sleep 600 & echo $$ $! >started
(trap '' HUP INT TERM; setsid env -i sleep 600 & echo $! >>started)
mv started pids
"#;
const STARTERS: [&str; 4] =
    ["run ./bin/nvcc", "run kernel.cu", "check kernel.cu", "fuzz --pass bin/nvcc"];

/// The script is `bin/nvcc`, and so serves as the compiler too.
fn folder_with(script: &str) -> Folder {
    let folder = Folder::new();
    ["bin", "tmp"].into_iter().for_each(|name| std::fs::create_dir(folder.path(name)).unwrap());
    folder.write("bin/nvcc", script);
    std::fs::set_permissions(folder.path("bin/nvcc"), PermissionsExt::from_mode(0o755)).unwrap();
    folder
}

fn command(folder: &Folder, line: &str) -> Command {
    let path = format!("{}:{}", folder.path("bin").display(), std::env::var("PATH").unwrap());
    let mut command = folder.command(line);
    command.env("PATH", path).env("TMPDIR", folder.path("tmp")).process_group(0);
    command.stdout(Stdio::null()).stderr(Stdio::null());
    // The tests may run under `nohup`.
    set_action(&mut command, libc::SIGHUP, libc::SIG_DFL);
    command
}

fn set_action(command: &mut Command, signal: libc::c_int, action: libc::sighandler_t) {
    // SAFETY: the child makes one system call, which installs no handler.
    unsafe {
        command.pre_exec(move || {
            libc::signal(signal, action);
            Ok(())
        })
    };
}

#[track_caller]
fn await_that(what: &str, holds: impl Fn() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(60), "{what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

#[track_caller]
fn assert_nothing_is_left(folder: &Folder, line: &str) {
    // A time limit may come before the script has written them.
    let pids = std::fs::read_to_string(folder.path("pids")).unwrap_or_default();
    let is_gone = |pid| !Path::new("/proc").join(pid).exists();
    await_that(&format!("{line} left a process"), || pids.split_whitespace().all(is_gone));
    let is_empty = || folder.path("tmp").read_dir().unwrap().count() == 0;
    await_that(&format!("{line} left a file"), is_empty);
}

#[test]
fn a_signal_to_warpsift_or_to_its_group_leaves_nothing() {
    for line in STARTERS {
        for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGKILL] {
            for sign in [1, -1] {
                let folder = folder_with(&format!("{SPREADS}wait"));
                let mut child = command(&folder, line).spawn().unwrap();
                await_that("the script did not start", || folder.path("pids").exists());
                // SAFETY: it takes no pointer, and the child has not been waited for.
                unsafe { libc::kill(sign * child.id() as libc::pid_t, signal) };
                assert!(!child.wait().unwrap().success());
                assert_nothing_is_left(&folder, &format!("{line}, at signal {signal},"));
            }
        }
    }
}

#[test]
fn the_time_limit_leaves_nothing() {
    for line in STARTERS {
        let folder = folder_with(&format!("{SPREADS}wait"));
        let run = Run::of(&mut command(&folder, &format!("{line} --time-limit 0.5")));
        assert_eq!(run.status, 3, "{line}");
        assert_nothing_is_left(&folder, line);
    }
}

#[test]
fn a_program_that_ends_keeps_its_status_and_its_last_output_but_no_descendant() {
    let folder = folder_with(&format!("{SPREADS}(sleep 0.05; echo late >late) &\nexit 7"));
    assert_eq!(Run::of(&mut command(&folder, STARTERS[0])).status, 7);
    assert_eq!(folder.read("late"), "late\n");
    assert_nothing_is_left(&folder, STARTERS[0]);
}

#[test]
fn a_program_s_end_is_seen_when_the_launcher_ignores_sigchld() {
    let folder = folder_with("#!/bin/sh\nsleep 0.05; exit 7");
    let mut command = command(&folder, &format!("{} --time-limit 60", STARTERS[0]));
    set_action(&mut command, libc::SIGCHLD, libc::SIG_IGN);
    assert_eq!(Run::of(&mut command).status, 7);
}

#[test]
fn a_signal_from_the_program_to_its_parent_reaches_warpsift() {
    let folder = folder_with(&format!("{SPREADS}kill -TERM $PPID; wait"));
    assert_eq!(Run::of(&mut command(&folder, STARTERS[0])).status, 3);
    assert_nothing_is_left(&folder, STARTERS[0]);
}

#[test]
fn a_kill_in_the_middle_of_a_write_leaves_no_draft() {
    let folder = folder_with("");
    // The draft of `in.npy` waits while nothing reads the second file.
    folder.shell("mkfifo tmp/out.npy");
    let mut child = command(&folder, "check launch.toml --save tmp --force").spawn().unwrap();
    let entries = || walkdir::WalkDir::new(folder.path("tmp")).min_depth(1).into_iter().count();
    await_that("no draft was made", || entries() == 3);
    child.kill().and_then(|()| child.wait()).unwrap();
    await_that("a draft was left", || entries() == 1);
}

#[test]
fn the_temporary_folder_is_private_under_any_umask() {
    for line in &STARTERS[..3] {
        let folder = folder_with("#!/bin/sh\nstat -c %a tmp/* >mode");
        folder.shell(&format!("umask 0; TMPDIR=tmp PATH=$PWD/bin:$PATH \"$0\" {line}"));
        assert_eq!(folder.read("mode"), "700\n", "{line}");
    }
}
